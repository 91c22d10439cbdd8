"""The import check, for a whole environment."""

from __future__ import annotations

from unstated.checks.imports import Import, ImportCheck
from unstated.installers.session import Session
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.repair.imports import next_steps
from unstated.workflows.doctor.files import Inspected


def with_imports(session: Session, files: Inspected, seconds: float, *, everything: bool) -> list[Finding]:
    """Imports the packages that are there for their own sake, or `everything`; and the submodules under suspicion."""
    owners, check = session.snapshot.owners, ImportCheck(session.environment, session.book, session.runner.variables)
    explained = {name for each in files.findings if each.severity == ERROR for name in each.reached_from}
    names = [
        name
        for name in owners.packages
        if everything or (owners.is_wanted(owners.packages[name]) and name not in explained)
    ]
    imports = [Import(owners.packages[name], files.importable.get(name, ())) for name in names]
    failures = {each.package.name: each for each in check.failures(imports, seconds, files.stamp)}
    found = files.findings
    if everything:  # what a real import has shown outweighs what was read
        passed = {each.package.name for each in imports if each.modules} - failures.keys()
        found = [
            f for f in found if f.entry or not (f.place.line and f.reached_from and passed.issuperset(f.reached_from))
        ]
    suspected = {each.entry: Import(each.package, [each.entry]) for each in found if each.entry}
    broken = {each.entry for each in check.failures(list(suspected.values()), seconds, files.stamp) if each.sure}
    found = [_confirmed(each, session) if each.entry in broken else each for each in found]
    return [*found, *(_graded(each, session) for name, each in failures.items() if name not in explained)]


def _confirmed(finding: Finding, session: Session) -> Finding:
    message = f"{finding.message}, so `import {finding.entry}` fails"
    return finding._replace(severity=WARNING, sure=True, message=message, advice=next_steps(finding, session)[-1])


def _graded(failure: Finding, session: Session) -> Finding:
    """One that is not sure may be the confinement's doing, or only slow."""
    is_wanted = session.snapshot.owners.is_wanted(failure.package)
    severity = ERROR if is_wanted and failure.sure else WARNING if is_wanted and not failure.error else NOTE
    return failure._replace(severity=severity, advice="\n".join(next_steps(failure, session)) if failure.sure else "")
