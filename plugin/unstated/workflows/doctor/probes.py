"""This module runs the import check over a whole environment, and compares its results with the static checks'."""

from __future__ import annotations

from unstated.checks.imports import Import, is_excused
from unstated.installers.session import Session
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.repair.imports import next_steps
from unstated.workflows.doctor.files import Inspected
from unstated.workflows.doctor.trials import Trials


def with_imports(session: Session, files: Inspected, trials: Trials, *, everything: bool) -> list[Finding]:
    """Return the static checks' findings, corrected and extended by really importing the packages.

    Import the packages that the user has named or that nothing requires, or with `everything` all packages. Also import
    each submodule in which the static checks have found a fault.
    """
    owners = session.snapshot.owners
    explained = {name for each in files.findings if each.severity == ERROR for name in each.reached_from}
    names = list(owners.packages) if everything else [name for name in owners.wanted() if name not in explained]
    imports = [Import(owners.packages[name], files.importable.get(name, ())) for name in names]
    failures = {each.package.name: each for each in trials.failures(imports, files.stamp)}
    found = files.findings
    if everything:
        passed = {each.package.name for each in imports if each.modules} - failures.keys()
        found = [finding for finding in found if not _is_disproved(finding, passed)]
    suspected = {each.entry: Import(each.package, [each.entry]) for each in found if each.entry}
    broken = {each.entry for each in trials.failures(list(suspected.values()), files.stamp) if each.sure}
    found = [_confirmed(each, session) if each.entry in broken else each for each in found]
    return [*found, *(_graded(each, session) for name, each in failures.items() if name not in explained)]


def _is_disproved(finding: Finding, passed: set[str]) -> bool:
    """Return whether a finding predicts that some packages fail to import, and all of them are among the `passed`."""
    is_on_import = bool(finding.place.line and finding.reached_from) and not finding.entry
    return is_on_import and passed.issuperset(finding.reached_from)


def _confirmed(finding: Finding, session: Session) -> Finding:
    message = f"{finding.message}, so `import {finding.entry}` fails"
    return finding._replace(severity=WARNING, sure=True, message=message, advice=next_steps(finding, session)[-1])


def _graded(failure: Finding, session: Session) -> Finding:
    """Return a failed import with its severity and advice.

    A failure that is not `sure` may only mean that the import is slow, or needs something that the import check blocks.
    """
    is_wanted = session.snapshot.owners.is_wanted(failure.package)
    if failure.sure:
        return failure._replace(severity=ERROR if is_wanted else NOTE, advice="\n".join(next_steps(failure, session)))
    return failure._replace(severity=WARNING if is_wanted and not is_excused(failure) else NOTE)
