"""This module runs the executor, the checks and the repair in order, after an install and under `unstated fix`."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import write_if_possible
from unstated.checks.change import Change, end, is_inspectable, is_worth_a_look
from unstated.checks.checker import Purpose
from unstated.checks.imports import Import, ImportCheck
from unstated.checks.post_install import aged, roots_of
from unstated.checks.registry import run_checks
from unstated.checks.snapshot import Snapshot
from unstated.checks.survey import Survey
from unstated.checks.tracebacks import frames
from unstated.executor import history
from unstated.executor.lock import locked
from unstated.executor.run import execute, pending
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome
from unstated.model.facts import Package
from unstated.model.findings import WARNING, Finding
from unstated.model.rules import CudaTopic
from unstated.planner import wording
from unstated.planner.actions import RunStep, Supply
from unstated.repair.changes import policy_after, policy_on_request
from unstated.repair.findings import FindingsRepair
from unstated.repair.imports import advice_on, fix_import
from unstated.repair.selection import InstalledSelection, Research
from unstated.repair.verdict import conclude, import_checks, rule_checks
from unstated.rulebook.learned import is_about_the_same

_Look = Callable[[Survey], "list[Finding]"]


class _Left(NamedTuple):
    """These are the faults that a repair has left."""

    messages: list[str]  # for the findings
    imports: list[Finding]  # the failed imports
    has_lost_index: bool  # whether an index did not answer, so that a later run may do better


def finish_install(
    session: Session, change: Change, mark: Path | None, deferred: Mapping[str, dict[str, Any]] | None = None
) -> None:
    """Carry out the rules after an install, then check the packages that it has brought and repair them.

    A fault that can't be repaired gives a warning. If the checks find nothing, the `mark` file is written, so that they
    are skipped the next time that the same files are installed into an equivalent environment.
    """
    before = session.snapshot.facts.packages
    execute(session, deferred)
    change = _with_arrivals(change, before, session.snapshot)
    if _warn(session, change._replace(arrived=[*change.arrived, *(deferred or ())])):
        mark = None
    if not is_worth_a_look(session.environment, session.book, change) or (mark and mark.exists()):
        end(session.environment)
        return
    survey = session.snapshot.survey()
    research = Research(session, change) if change.may_read_uses else None
    look = partial(_look, session, change=change, research=research)
    has_findings = bool(look(survey))
    roots = roots_of(change, survey.owners) if change.may_import else []
    to_import = roots if survey.is_unsure() else aged(roots, change, survey)
    if research and (research.gaps or research.has_lost_index):
        mark = None
        for gap in research.gaps:
            session.console.say(gap)
    if has_findings or _import_failures(session, survey, to_import):
        _repair_install(session, change, look, to_import)
        return
    if mark and not any(package.sonames for package in before.values()):
        write_if_possible(mark, "")
    end(session.environment)


def check_cheaply(session: Session, change: Change) -> bool:
    """Run only the cheap checks after an install, repair what they find, and return whether they found anything."""
    _warn(session, change)
    look = partial(_look, session, change=change, only_cheap=True)
    if not is_worth_a_look(session.environment, session.book, change) or not look(session.snapshot.survey()):
        return False
    _repair_install(session, change, look, to_import=())
    return True


def _repair_install(session: Session, change: Change, look: _Look, to_import: Sequence[str]) -> None:
    """Repair an install's findings and failed imports, and warn of those that remain.

    The repair follows `policy_after`, so it may change the packages that the install has brought.
    """
    before = session.snapshot.facts.packages

    def policy() -> UpgradePolicy:
        return policy_after(_with_arrivals(change, before, session.snapshot), session)

    try:
        with locked(session), history.recorded(session):
            left = _repair(session, look, lambda: to_import, policy, may_change=change.may_fix)
    except UnstatedError as error:  # the disk has got in the way, so the next install takes this one up
        session.console.warn(str(error))
        return
    for message in left.messages:
        session.console.warn(message)
    if not left.has_lost_index:
        end(session.environment)
    _report(session, left.imports)


def _repair(
    session: Session,
    look: _Look,
    to_import: Callable[[], Sequence[str]],
    policy: Callable[[], UpgradePolicy],
    *,
    may_change: bool = True,
) -> _Left:
    """Repair the findings of the checks that read files, and then each failing import that they do not explain.

    `to_import` and `policy` are called again for the imports, since the first part may have added packages.
    """
    repair = FindingsRepair(session, policy(), look, partial(_import_failures, session), may_change=may_change)
    findings = repair.run(look(session.snapshot.survey()))
    explained = {name for each in findings if each.sure or session.dry_run for name in each.reached_from}
    for_imports = policy()
    failures = []
    for name in (name for name in to_import() if name not in explained):
        for failure in _import_failures(session, session.snapshot.survey(), [name]):
            may_search = may_change and not _lacks_by_rule(failure, session)
            if not (may_search and fix_import(session, failure, for_imports)):
                failures.append(failure)
    unexplained = [failure for failure in failures if not _lacks_a_need(failure, session)]
    return _Left(repair.messages(findings), unexplained, repair.has_lost_index)


def _look(
    session: Session,
    survey: Survey,
    change: Change | None = None,
    only_cheap: bool = False,
    research: Research | None = None,
) -> list[Finding]:
    """Run the checks that read the installed files, and return the findings that repeat no unmet written rule.

    With `research`, the failures in use count too. Only an install warns of those that are merely likely.
    """
    selection = InstalledSelection(research, survey) if research else None
    findings = run_checks(survey, Purpose.REPAIR, change, only_cheap=only_cheap, selection=selection)
    if not change:
        findings = [finding for finding in findings if finding.sure or finding.severity != WARNING]
    return [finding for finding in findings if not _is_told(finding, session.snapshot)]


def _with_arrivals(change: Change, before: Mapping[str, Package], snapshot: Snapshot) -> Change:
    """Return an install's `Change` with the packages that are new since `before` added to its `arrived`."""
    return change._replace(arrived=[*change.arrived, *(snapshot.facts.packages.keys() - before.keys())])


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


def _report(session: Session, failures: Sequence[Finding]) -> None:
    """Warn of the imports that still fail after an install.

    Raise UnstatedError only if a package in a failed import has a rule left unmet because of the user's pin, since the
    failure then shows that the rule was needed.
    """
    pinned = []
    for failure in failures:
        causes = [
            each
            for each in session.snapshot.plan.unmet
            if each.match.package.name in _involved(failure, session.snapshot)
        ]
        if any(each.match.rule.id in session.scope.excused for each in causes):
            lines = [f"{failure.package} is installed as you pinned it, and {failure.message}"]
            lines += [f"  {each.shortfall(session.book)}" for each in causes]
            pinned.append("\n".join([*lines, f"Change that pin, {wording.lifting(each.match for each in causes)}"]))
        elif not causes:
            session.console.warn(advice_on(failure, session))
    if pinned:
        raise UnstatedError("\n".join(pinned))


def fix_everything(session: Session, allowed: Sequence[str] = ()) -> list[Check]:
    """Carry out the rules and repair every package, and return the checks that show the environment fixed.

    Raise UnstatedError if they do not. `allowed` names packages that may move though the user has asked for them.
    """
    # Even to look takes the lock: another run may be halfway through a change.
    with locked(session) if session.environment.is_writable else nullcontext():
        history.recover(session)
        if not session.dry_run and session.book.declined:
            session.environment.state_files.declined.unlink(missing_ok=True)
        session.book.reconsider()
        session.refresh()
        research = Research(session, None)
        with history.recorded(session):
            execute(session)
            may_look = is_inspectable(session.environment, session.book)
            left, imports = _infer_everything(research, allowed) if may_look else ([], {})
        if left:
            raise UnstatedError("\n".join(left))
        if session.dry_run and session.announced:
            return []
        checks = [*rule_checks(session), *import_checks(imports), *_left_unchecked(session)]
        checks += [Check("the failures in use", Outcome.NOT_RUN, gap, is_required=False) for gap in research.gaps[:1]]
    conclude(session, checks)
    return checks


def _left_unchecked(session: Session) -> Iterator[Check]:
    """Yield a NOT_RUN result for the import check, if a setting or the platform has prevented that check."""
    settings = session.book.settings
    if not session.environment.python:
        return
    if not settings.infer:
        cause = "UNSTATED_INFER=0 leaves only the rules"
    elif not is_inspectable(session.environment, session.book):
        cause = f"a Python for {session.snapshot.facts.platform} does not run here"
    else:
        cause = "" if settings.verify else "UNSTATED_VERIFY=0 forbids them"
    if cause:
        yield Check("the imports", Outcome.NOT_RUN, cause, is_required=False)


def _infer_everything(research: Research, allowed: Sequence[str]) -> tuple[list[str], dict[str, Finding | None]]:
    """Check and repair every package. Return a message for each fault that is left, and the result of each import."""
    session = research.session
    look = partial(_look, session, research=research)

    def wanted() -> list[str]:
        return session.snapshot.owners.wanted()

    survey = session.snapshot.survey()
    if not look(survey):
        imports = _imports(session, survey, wanted())
        if not any(failure and failure.sure for failure in imports.values()):
            return [], imports
    with locked(session):
        left = _repair(session, look, wanted, partial(policy_on_request, session, allowed))
    advice = [advice_on(failure, session) for failure in left.imports if not _lacks_by_rule(failure, session)]
    if left.messages or advice:
        return [*left.messages, *advice], {}
    # The repair of one import may have broken another, which had passed by then.
    return [], _imports(session, session.snapshot.survey(), wanted())


def _is_told(finding: Finding, snapshot: Snapshot) -> bool:
    """Return whether a finding repeats an unmet written rule, about which the user is warned separately."""
    lacking = [each for each in snapshot.plan.of(Supply) if not each.for_build and not snapshot.needs.met(each.need)]
    rules = [each.match.rule for each in (*snapshot.plan.unmet, *lacking) if not each.match.rule.inferred]
    return any(finding.rule and is_about_the_same(finding.rule, rule) for rule in rules)


def _imports(session: Session, survey: Survey, names: Sequence[str]) -> dict[str, Finding | None]:
    """Run the import check on some packages, and return each one's failure, or None where it has passed.

    A failure's `sure` flag is cleared if the user has switched off a rule of a package in its traceback.
    """
    if not session.book.settings.verify:
        return {}
    packages = [survey.owners.packages[name] for name in names if name in survey.owners.packages]
    imports = [Import(package, survey.importable(package)) for package in packages]
    failures = ImportCheck(session.environment, session.book, session.runner.variables).failures(imports)
    lifted = {name for name, package in survey.owners.packages.items() if failures and session.book.has_lifted(package)}
    found: dict[str, Finding | None] = {each.package.name: None for each in imports if each.modules}
    for each in failures:
        found[each.package.name] = each._replace(
            sure=each.sure and lifted.isdisjoint(_involved(each, session.snapshot))
        )
    return found


def _import_failures(session: Session, survey: Survey, names: Sequence[str]) -> list[Finding]:
    return [failure for failure in _imports(session, survey, names).values() if failure and failure.sure]


def _involved(failure: Finding, snapshot: Snapshot) -> set[str]:
    """Name the package whose import has failed, and the packages that have a frame in its traceback."""
    paths = [Path(file) for file, _ in frames(failure.error)]
    sites = snapshot.environment.sites
    below = (path.relative_to(site).as_posix() for path in paths for site in sites if site in path.parents)
    return {failure.package.name, *(package.name for package in map(snapshot.owners.owner, below) if package)}


def _lacks_by_rule(failure: Finding, session: Session) -> bool:
    """Return whether a package in a failed import lacks anything that a rule asks for."""
    names = _involved(failure, session.snapshot)
    lacks_a_package = any(each.match.package.name in names for each in session.snapshot.plan.unmet)
    return lacks_a_package or _lacks_a_need(failure, session)


def _lacks_a_need(failure: Finding, session: Session) -> bool:
    """Return whether a package in a failed import has a pending step, or lacks a program or library it needs.

    Those are reported separately, so the failed import needs no warning of its own.
    """
    names = _involved(failure, session.snapshot)
    return any(each.match.package.name in names for kind in (Supply, RunStep) for each in pending(session, kind))
