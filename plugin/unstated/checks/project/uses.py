"""This module gives a project's uses of other packages to the import check. None of the project's own code is run.

A use that does not pass becomes a finding with these fields:

| severity | an error in the main code; a warning where it is worth another date or Python; else a note |
| code | `undeclared-import` if the imported module is not there at all, and else `import-fails` |
| place, entry, symbol | the importing line, the module that the line imports, and the name that it takes |
| module | the module that was not found, if that is the cause |
| rule | requires the package that has that module, where the table of modules knows the package |
| sure | false if the use could not be tried, or is excused |
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from unstated.checks.import_process import Ending, Probe, Result
from unstated.checks.imports import IMPORT_FAILS, ImportCheck
from unstated.checks.judge import UNDECLARED
from unstated.checks.project.code import Use
from unstated.checks.standard_library import is_standard, standard_modules
from unstated.checks.verdicts import Verdicts
from unstated.facts.machine.host import job_count
from unstated.model.facts import THE_COMMAND, Package
from unstated.model.findings import ERROR, NOTE, WARNING, Finding, Severity
from unstated.model.module_table import ModuleTable
from unstated.model.rules import Rule
from unstated.model.source import Place
from unstated.model.target_python import TargetPython
from unstated.model.versions import NEWEST, minor
from unstated.rulebook.learned import inferred_rule

PROJECT = Package(THE_COMMAND, NEWEST)  # stands for the user's own code as the package at fault
_SECONDS_EACH = 180  # the first import of a large package also compiles it
_SECONDS_IN_ALL = 900


def uses_worth_trying(uses: Sequence[Use], target: TargetPython, table: ModuleTable) -> list[Use]:
    """Return the uses less those of the standard library in code that matters little, such as an example.

    A standard module that the target's Python has removed is tried everywhere, since a backport may supply it.
    """
    present = standard_modules(target, table)

    def is_left_to_python(module: str) -> bool:
        row = table.row(module)
        return module.partition(".")[0] in present or (is_standard(module) and not (row and row.package))

    return [use for use in uses if use.steers or not is_left_to_python(use.module)]


def failing_uses(
    uses: Sequence[Use],
    check: ImportCheck,
    python: str,
    table: ModuleTable,
    seconds_each: float = _SECONDS_EACH,
    seconds_in_all: float = _SECONDS_IN_ALL,
    verdicts: Verdicts | None = None,
) -> list[Finding]:
    """Return a finding for each use that has not passed on a Python of the given version, in the order given.

    The main code's uses have a process of their own, so that an example can neither use up their time nor disturb them.
    A use for another Python is left out, and so is a fallback that is not needed.
    """
    due = [use for use in uses if use.runs_on(minor(python))]
    preferred = [use._replace(module=module, name=name) for use in due for module, name in use.unless]
    main = dict.fromkeys(_probe_of(use) for use in (*preferred, *due) if use.is_main)
    others = dict.fromkeys(probe for probe in map(_probe_of, (*preferred, *due)) if probe not in main)

    def results_of(probes: list[Probe]) -> dict[Probe, Result]:
        found = verdicts.load(probes) if verdicts else None
        if found is None:
            found = check.run(probes, seconds_each, seconds_in_all, is_own_environment=True)
            if verdicts:
                verdicts.save(probes, found)
        return dict(zip(probes, found))

    with ThreadPoolExecutor(job_count()) as pool:
        of_main, of_others = pool.map(results_of, [list(main), list(others)])
    results = {**of_main, **of_others}
    passed = {(probe.module, probe.name) for probe, result in results.items() if result.ending is Ending.PASSED}
    findings = []
    for use in due:
        result = results[_probe_of(use)]
        if result.ending is not Ending.PASSED and passed.isdisjoint(use.unless):
            findings.append(_finding(use, result, table))
    return findings


def rule_that_supplies(module: str, why: str, table: ModuleTable, *, even_if_large: bool = True) -> Rule | None:
    """Return a rule by which the project requires a module's package, or None if the table knows no such package."""
    row = table.row(module)
    if not row or not row.package or (row.by_hand and not even_if_large):
        return None
    return inferred_rule(PROJECT, row.package.name, why, requires=(row.package,))


def _probe_of(use: Use) -> Probe:
    return Probe(use.module, use.name, use.source)


def _finding(use: Use, result: Result, table: ModuleTable) -> Finding:
    is_absent = result.absent == use.module.partition(".")[0]
    return Finding(
        UNDECLARED if is_absent else IMPORT_FAILS,
        _headline(result),
        _severity(use, result),
        Place.at(use.file, use.line),
        PROJECT,
        rule_that_supplies(result.absent, f"{use.place} imports {use.module}", table, even_if_large=use.steers),
        error=(result.output or result.trace or result.error) if result.was_tried else "",
        sure=result.was_tried and not result.is_excused,
        entry=use.module,
        module=result.absent,
        symbol=use.name,
    )


def _severity(use: Use, result: Result) -> Severity:
    if use.is_main:
        return ERROR
    is_optional = use.is_lazy and bool(result.absent)
    return WARNING if use.steers and not is_optional else NOTE


def _headline(result: Result) -> str:
    """Return the first line of a result's error, and the second too if the first ends in a colon."""
    if result.ending is Ending.WANTS_ARGUMENTS:
        return "it wants a command line, which it reads as it is imported"
    first, *more = [line.strip() for line in result.error.splitlines() if line.strip()]
    return " ".join([first, *more[:1]] if first.endswith(":") else [first])[:200]
