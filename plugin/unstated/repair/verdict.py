"""This module decides whether an environment counts as fixed, from the checks that have run on it after the fix."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.executor.actions import pending
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome, is_success
from unstated.model.findings import Finding
from unstated.planner.actions import Build, Require, RunStep, Supply


class Unfinished(UnstatedError):
    """This error says that the run itself went well, but that a required check has not passed."""

    def __init__(self, session: Session, checks: Sequence[Check], advice: str = "") -> None:
        self.checks = [check for check in checks if not is_success([check])]
        lines = [f"  {check.outcome.value}: {check}" for check in self.checks]
        super().__init__("\n".join(filter(None, [f"{session.environment.prefix} is not fixed:", *lines, advice])))


def conclude(session: Session, checks: Sequence[Check]) -> None:
    """Name each check that was not run, and raise Unfinished unless every required check has passed."""
    for check in checks:
        if check.outcome is Outcome.NOT_RUN and not check.is_required:
            session.console.say(f"not checked: {check}")
    if not is_success(checks):
        raise Unfinished(session, checks)


def rule_checks(session: Session) -> Iterator[Check]:
    """Yield a check for each step, build, package or need that a rule asks for and that is still not in place."""
    if not session.environment.is_writable:
        session = replace(session, dry_run=True)  # a dry run writes no log
    for step in pending(session, RunStep):
        yield Check(f"the step to {step.describe()}", Outcome.NOT_RUN)
    for build in pending(session, Build):
        yield Check(f"the build of {build.match.package}", Outcome.NOT_RUN)
    lacking = [(action.match, action.spec) for action in pending(session, Require) if not action.met]
    lacking += [(action.match, action.need) for action in pending(session, Supply)]
    for (rule, package), wanted in lacking:
        if not (rule.soft or rule.partial):
            yield Check(f"{wanted} for {package}", Outcome.FAILED, "it is not installed")


def import_checks(results: Mapping[str, Finding | None]) -> Iterator[Check]:
    """Yield a check for each package's import.

    An import that wants a display or a setting can't be checked, which does not count against the environment.
    """
    for name, failure in results.items():
        subject = f"the import of {name}"
        if not failure:
            yield Check(subject, Outcome.PASSED)
        elif failure.sure:
            yield Check(subject, Outcome.FAILED, failure.message)
        else:
            yield Check(subject, Outcome.NOT_RUN, failure.message, is_required=not failure.error)
