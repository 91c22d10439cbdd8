"""The executor, then what reading finds, then the import check: after an install, and under `unstated fix`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import write_if_possible
from unstated.checks.change import Change, end, is_inspectable, is_worth_a_look
from unstated.checks.imports import Import, ImportCheck
from unstated.checks.kernels import kernel_findings
from unstated.checks.post_install import aged, findings_after, roots_of
from unstated.checks.survey import Survey
from unstated.checks.tracebacks import frames
from unstated.executor import history
from unstated.executor.lock import locked
from unstated.executor.run import execute, pending
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome
from unstated.model.findings import Finding
from unstated.planner import wording
from unstated.planner.actions import RunStep, Supply
from unstated.repair.changes import policy_after, policy_on_request
from unstated.repair.findings import FindingsRepair
from unstated.repair.imports import advice_on, fix_import
from unstated.repair.verdict import conclude, import_checks, rule_checks
from unstated.rulebook.learned import is_about_the_same


def finish_install(
    session: Session, change: Change, mark: Path | None, deferred: Mapping[str, dict[str, Any]] | None = None
) -> None:
    """What can't be fixed earns a warning. Where nothing is found it leaves the `mark`, to save the next look."""
    before = session.snapshot.facts.packages
    execute(session, deferred)
    change = change._replace(arrived=[*change.arrived, *(session.snapshot.facts.packages.keys() - before.keys())])
    if session.book.settings.infer and _warn_of_kernels(session, [*change.arrived, *(deferred or ())]):
        mark = None
    if not is_worth_a_look(session.environment, session.book, change) or (mark and mark.exists()):
        end(session.environment)
        return

    def look(survey: Survey) -> list[Finding]:
        return [finding for finding in findings_after(survey, change) if not _is_told(finding, session)]

    def to_import(survey: Survey) -> list[str]:
        roots = roots_of(change, survey.owners) if change.may_import else []
        return roots if survey.is_unsure() else aged(roots, change, survey)

    survey = session.snapshot.survey()
    if not look(survey) and not _import_failures(session, survey, to_import(survey)):
        if mark and not any(package.sonames for package in before.values()):
            write_if_possible(mark, "")
        end(session.environment)
        return
    try:
        with locked(session), history.recorded(session):
            repairer = FindingsRepair(session, policy_after(change, session), look, may_change=change.may_fix)
            unfixed = repairer.run(look(session.snapshot.survey()))
            left = repairer.messages(unfixed)
            policy = policy_after(
                change._replace(arrived=[*change.arrived, *session.snapshot.facts.packages.keys() - before.keys()]),
                session,
            )
            failures = _fix_imports(
                session, to_import(survey), [each for each in unfixed if each.sure], policy if change.may_fix else None
            )
    except UnstatedError as error:  # the disk has got in the way, so the next install takes this one up
        session.console.warn(str(error))
        return
    for message in left:
        session.console.warn(message)
    if not repairer.has_lost_index:
        end(session.environment)
    _report(session, failures)


def _warn_of_kernels(session: Session, names: Sequence[str]) -> bool:
    """A package whose rule has given way has had its warning, and so has one that follows it."""
    plan, book = session.snapshot.plan, session.book
    told = {each.spec.name for each in (*plan.unmet, *plan.given_up) if each.match.rule.id.startswith("cuda-driver-")}
    names = [name for name in set(names) if told.isdisjoint([name, book.cuda.follows(name)])]
    found = [*kernel_findings(names, session.snapshot.facts, session.environment, book)]
    for finding in found:
        session.console.warn(f"{finding.message} [{finding.code}]\n  {finding.advice}")
    return bool(found)


def _report(session: Session, failures: Sequence[Finding]) -> None:
    """The install fails only where a pin has overruled a rule, and the import has shown that rule to be right."""
    pinned = []
    for failure in failures:
        causes = [
            each for each in session.snapshot.plan.unmet if each.match.package.name in _involved(failure, session)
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
    """Returns the checks that it has ended with, and raises UnstatedError unless they show the environment fixed.

    `allowed` names packages that may move though the user asked for them.
    """
    # Even to look takes the lock: another run may be halfway through a change.
    with locked(session) if session.environment.is_writable else nullcontext():
        history.recover(session)
        if not session.dry_run and session.book.declined:
            (session.environment.state / "declined").unlink(missing_ok=True)
        session.book.reconsider()
        session.refresh()
        with history.recorded(session):
            execute(session)
            may_look = is_inspectable(session.environment, session.book)
            left, imports = _infer_everything(session, allowed) if may_look else ([], {})
        if left:
            raise UnstatedError("\n".join(left))
        if session.dry_run and session.announced:
            return []
        checks = [*rule_checks(session), *import_checks(imports), *_left_unchecked(session)]
    conclude(session, checks)
    return checks


def _left_unchecked(session: Session) -> Iterator[Check]:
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


def _infer_everything(session: Session, allowed: Sequence[str]) -> tuple[list[str], dict[str, Finding | None]]:
    """Returns what could not be repaired, and how each import goes in the end."""

    def look(survey: Survey) -> list[Finding]:
        wanted = survey.owners.wanted()
        sure = [finding for finding in survey.findings(wanted) if finding.sure]
        inside = [finding for finding in survey.beyond_the_import(wanted) if finding.entry]
        return [finding for finding in (*sure, *survey.shared(), *inside) if not _is_told(finding, session)]

    survey = session.snapshot.survey()
    if not look(survey):
        imports = _imports(session, survey, survey.owners.wanted())
        if not any(failure and failure.sure for failure in imports.values()):
            return [], imports
    with locked(session):
        repairer = FindingsRepair(session, policy_on_request(session, allowed), look, may_change=True)
        unfixed = repairer.run(look(session.snapshot.survey()))
        left = repairer.messages(unfixed)
        failures = _fix_imports(
            session,
            session.snapshot.owners.wanted(),
            [each for each in unfixed if each.sure or session.dry_run],
            policy_on_request(session, allowed),
        )
    left = [*left, *(advice_on(each, session) for each in failures if not _lacks_by_rule(each, session))]
    # The repair of one import may have broken another, which had passed by then.
    return left, {} if left else _imports(session, session.snapshot.survey(), session.snapshot.owners.wanted())


def _is_told(finding: Finding, session: Session) -> bool:
    """A written rule that is not kept has had its own say."""
    lacking = [
        each
        for each in session.snapshot.plan.of(Supply)
        if not each.for_build and not session.snapshot.needs.met(each.need)
    ]
    rules = [each.match.rule for each in (*session.snapshot.plan.unmet, *lacking) if not each.match.rule.inferred]
    return any(finding.rule and is_about_the_same(finding.rule, rule) for rule in rules)


def _imports(session: Session, survey: Survey, names: Sequence[str]) -> dict[str, Finding | None]:
    """Runs the import check. Where the user has lifted a rule of a package in the traceback, a failure is no news."""
    if not session.book.settings.verify:
        return {}
    packages = [survey.owners.packages[name] for name in names if name in survey.owners.packages]
    imports = [Import(package, survey.importable(package)) for package in packages]
    failures = ImportCheck(session.environment, session.book, session.runner.variables).failures(imports)
    lifted = {name for name, package in survey.owners.packages.items() if failures and session.book.has_lifted(package)}
    found: dict[str, Finding | None] = {each.package.name: None for each in imports if each.modules}
    for each in failures:
        found[each.package.name] = each._replace(sure=each.sure and lifted.isdisjoint(_involved(each, session)))
    return found


def _import_failures(session: Session, survey: Survey, names: Sequence[str]) -> list[Finding]:
    return [failure for failure in _imports(session, survey, names).values() if failure and failure.sure]


def _fix_imports(
    session: Session, names: Sequence[str], known: Sequence[Finding], policy: UpgradePolicy | None
) -> list[Finding]:
    """Returns the failures that are left, and that none of the `known` findings explains."""
    explained = {name for finding in known for name in finding.reached_from}
    left = []
    for name in (name for name in names if name not in explained):
        for failure in _import_failures(session, session.snapshot.survey(), [name]):
            if not policy or _lacks_by_rule(failure, session) or not fix_import(session, failure, policy):
                left.append(failure)
    return [each for each in left if not _lacks_a_need(each, session)]


def _involved(failure: Finding, session: Session) -> set[str]:
    paths = (Path(file) for file, _ in frames(failure.error))
    below = (
        path.relative_to(site).as_posix()
        for path in paths
        for site in session.environment.sites
        if site in path.parents
    )
    return {failure.package.name, *(package.name for package in map(session.snapshot.owners.owner, below) if package)}


def _lacks_by_rule(failure: Finding, session: Session) -> bool:
    names = _involved(failure, session)
    return any(each.match.package.name in names for each in session.snapshot.plan.unmet) or _lacks_a_need(
        failure, session
    )


def _lacks_a_need(failure: Finding, session: Session) -> bool:
    """Or a step that the user has put off. Either has had its warning."""
    names = _involved(failure, session)
    return any(each.match.package.name in names for kind in (Supply, RunStep) for each in pending(session, kind))
