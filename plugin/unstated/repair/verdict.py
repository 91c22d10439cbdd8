"""Whether an environment counts as fixed follows from the checks that have run on it afterwards."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.executor.run import pending
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome, is_success
from unstated.model.findings import Finding
from unstated.planner.actions import Build, Require, RunStep, Supply


class Unfinished(UnstatedError):
    """Nothing has gone wrong in the run, but a check that the fix depends on has not passed."""

    def __init__(self, session: Session, checks: Sequence[Check], advice: str = "") -> None:
        self.checks = [check for check in checks if not is_success([check])]
        lines = [f"  {check.outcome.value}: {check}" for check in self.checks]
        super().__init__("\n".join(filter(None, [f"{session.environment.prefix} is not fixed:", *lines, advice])))


def conclude(session: Session, checks: Sequence[Check]) -> None:
    """Names what has gone unchecked, and raises Unfinished unless each required check has passed."""
    for check in checks:
        if check.outcome is Outcome.NOT_RUN and not check.is_required:
            session.console.say(f"not checked: {check}")
    if not is_success(checks):
        raise Unfinished(session, checks)


def rule_checks(session: Session) -> Iterator[Check]:
    """Yields a check for each thing that a rule asks for and that is still not in place."""
    session = session if session.environment.is_writable else replace(session, dry_run=True)  # which writes no log
    for step in pending(session, RunStep):
        yield Check(f"the step to {step.title} for {step.match.package}", Outcome.NOT_RUN)
    for build in pending(session, Build):
        yield Check(f"the build of {build.match.package}", Outcome.NOT_RUN)
    for each in [*pending(session, Require), *pending(session, Supply)]:
        rule, wanted = each.match.rule, each.spec if isinstance(each, Require) else each.need
        if not (rule.soft or rule.partial or (isinstance(each, Require) and each.met)):
            yield Check(f"{wanted} for {each.match.package}", Outcome.FAILED, "it is not installed")


def import_checks(results: Mapping[str, Finding | None]) -> Iterator[Check]:
    """Yields a check for each package. One that wants a display or a setting can't be checked, and that is no fault."""
    for name, failure in results.items():
        subject = f"the import of {name}"
        if not failure:
            yield Check(subject, Outcome.PASSED)
        elif failure.sure:
            yield Check(subject, Outcome.FAILED, failure.message)
        else:
            yield Check(subject, Outcome.NOT_RUN, failure.message, is_required=not failure.error)
