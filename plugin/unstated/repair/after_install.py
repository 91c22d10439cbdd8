"""This module runs the executor and the checks after an install, and starts the repair if they find a fault.

Most installs are sound, so the repair is imported only then.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.base.storage import write_if_possible
from unstated.checks.change import Change, end, is_worth_a_look
from unstated.checks.checker import Purpose
from unstated.checks.post_install import aged, roots_of
from unstated.checks.registry import run_checks
from unstated.executor.run import execute
from unstated.installers.session import Session
from unstated.model.rules import CudaTopic
from unstated.repair.looking import Look, import_failures, importing, look_at, sure_ones, with_arrivals
from unstated.repair.selection import Research


def finish_install(
    session: Session, change: Change, mark: Path | None, deferred: Mapping[str, dict[str, Any]] | None = None
) -> None:
    """Carry out the rules after an install, then check the packages that it has brought and repair them.

    A fault that can't be repaired gives a warning. If the checks find nothing, the `mark` file is written, so that they
    are skipped the next time that the same files are installed into an equivalent environment.
    """
    before = session.snapshot.facts.packages
    execute(session, deferred)
    change = with_arrivals(change, before, session.snapshot)
    if _warn(session, change._replace(arrived=[*change.arrived, *(deferred or ())])):
        mark = None
    if not is_worth_a_look(session.environment, session.book, change) or (mark and mark.exists()):
        end(session.environment)
        return
    survey = session.snapshot.survey()
    research = Research(session, change) if change.may_read_uses else None
    look = partial(look_at, session, change=change, research=research)
    roots = roots_of(change, survey.owners) if change.may_import else []
    old = aged(roots, change, survey)
    # The imports run beside the other checks, but no code is run whose import is already seen to fail.
    early = [] if any(finding.sure for finding in survey.findings(roots)) else old
    with importing(session, survey, early) as imports:
        has_faults = bool(look(survey) or sure_ones(imports()))
    to_import = roots if survey.is_unsure() else old
    if research and (research.gaps or research.has_lost_index):
        mark = None
        for gap in research.gaps:
            session.console.say(gap)
    if has_faults or import_failures(session, survey, [name for name in to_import if name not in early]):
        _repair(session, change, look, to_import)
        return
    if mark and not any(package.sonames for package in before.values()):
        write_if_possible(mark, "")
    end(session.environment)


def check_cheaply(session: Session, change: Change) -> bool:
    """Run only the cheap checks after an install, repair what they find, and return whether they found anything."""
    _warn(session, change)
    look = partial(look_at, session, change=change, only_cheap=True)
    if not is_worth_a_look(session.environment, session.book, change) or not look(session.snapshot.survey()):
        return False
    _repair(session, change, look, to_import=())
    return True


def _repair(session: Session, change: Change, look: Look, to_import: Sequence[str]) -> None:
    from unstated.repair.run import repair_install

    repair_install(session, change, look, to_import)


def _warn(session: Session, change: Change) -> bool:
    """Print the findings of the checks that only warn, and return whether there are any.

    A finding is skipped if the user was already warned of an unmet rule about the CUDA driver, for that package or for
    the package that it is compiled against, such as torch for torchvision.
    """
    plan, book = session.snapshot.plan, session.book
    if not book.settings.infer:
        return False
    told = {each.spec.name for each in (*plan.unmet, *plan.given_up) if each.match.rule.cuda_topic is CudaTopic.DRIVER}
    findings = run_checks(session.snapshot.survey(), Purpose.WARN, change)
    findings = [each for each in findings if told.isdisjoint([each.package.name, book.cuda.follows(each.package.name)])]
    for finding in findings:
        session.console.warn("\n  ".join(filter(None, [f"{finding.message} [{finding.code}]", finding.advice])))
    return bool(findings)
