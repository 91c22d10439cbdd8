"""This module runs the checks for a repair: those that read the installed files, and the imports."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from unstated.base import budget
from unstated.checks.change import Change
from unstated.checks.checker import Purpose
from unstated.checks.imports import Import, ImportCheck
from unstated.checks.registry import run_checks
from unstated.checks.snapshot import Snapshot
from unstated.checks.survey import Survey
from unstated.checks.tracebacks import frames
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.findings import WARNING, Finding
from unstated.repair.selection import InstalledSelection, Research
from unstated.rulebook.learned import is_about_the_same

Look = Callable[[Survey], "list[Finding]"]
Imports = dict[str, "Finding | None"]  # each package's failure, or None where its import has passed


def look_at(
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


def with_arrivals(change: Change, before: Mapping[str, Package], snapshot: Snapshot) -> Change:
    """Return an install's `Change` with the packages that are new since `before` added to its `arrived`."""
    return change._replace(arrived=[*change.arrived, *(snapshot.facts.packages.keys() - before.keys())])


def _is_told(finding: Finding, snapshot: Snapshot) -> bool:
    """Return whether a finding repeats an unmet written rule, about which the user is warned separately."""
    from unstated.planner.actions import Supply

    lacking = [each for each in snapshot.plan.of(Supply) if not each.for_build and not snapshot.needs.met(each.need)]
    rules = [each.match.rule for each in (*snapshot.plan.unmet, *lacking) if not each.match.rule.inferred]
    return any(finding.rule and is_about_the_same(finding.rule, rule) for rule in rules)


@contextmanager
def importing(session: Session, survey: Survey, names: Sequence[str]) -> Iterator[Callable[[], Imports]]:
    """Run the import check on some packages during the block, and yield the function that waits for its result.

    A failure's `sure` flag is cleared if the user has switched off a rule of a package in its traceback.
    """
    known = survey.owners.packages
    packages = [known[name] for name in names if name in known] if session.book.settings.verify else []
    if not packages:
        yield dict
        return
    imports = [Import(package, survey.importable(package)) for package in packages]
    check = ImportCheck(session.environment, session.book, session.runner.variables)

    def result() -> Imports:
        failures = running.result()
        lifted = {name for name, package in known.items() if failures and session.book.has_lifted(package)}
        found: Imports = {each.package.name: None for each in imports if each.modules}
        for each in failures:
            is_sure = each.sure and lifted.isdisjoint(involved(each, session.snapshot))
            found[each.package.name] = each._replace(sure=is_sure)
        return found

    pool = ThreadPoolExecutor(1)
    running = pool.submit(check.failures, imports)
    try:
        yield result
    finally:
        with budget.limit(0):  # this kills the imports that nobody has waited for, as after Ctrl-C
            pool.shutdown()


def imports_of(session: Session, survey: Survey, names: Sequence[str]) -> Imports:
    """Run the import check on some packages, and return its result."""
    with importing(session, survey, names) as result:
        return result()


def sure_ones(imports: Imports) -> list[Finding]:
    """Return the failed imports that nothing excuses."""
    return [failure for failure in imports.values() if failure and failure.sure]


def import_failures(session: Session, survey: Survey, names: Sequence[str]) -> list[Finding]:
    """Run the import check on some packages, and return the failures that nothing excuses."""
    return sure_ones(imports_of(session, survey, names))


def involved(failure: Finding, snapshot: Snapshot) -> set[str]:
    """Name the package whose import has failed, and the packages that have a frame in its traceback."""
    paths = [Path(file) for file, _ in frames(failure.error)]
    sites = snapshot.environment.sites
    below = (path.relative_to(site).as_posix() for path in paths for site in sites if site in path.parents)
    return {failure.package.name, *(package.name for package in map(snapshot.owners.owner, below) if package)}
