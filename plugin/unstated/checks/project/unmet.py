"""This module tries a project's demands on a survey of packages that are not installed. Nothing is run.

`checks/judge.py` makes each finding. Its package is the project, unless the fault is inside a package that the project
imports.
"""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from unstated.checks.calls import has_member
from unstated.checks.faults import MISSING_NAME, Fault
from unstated.checks.modules import SOURCE, Module
from unstated.checks.outline import IMPORT, USE
from unstated.checks.project.demands import Demand
from unstated.checks.project.references import Kind
from unstated.checks.standard_library import is_standard
from unstated.checks.survey import Survey
from unstated.checks.trees import Site
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.versions import NEWEST, minor

THE_CODE = Package("the code", NEWEST)  # stands for the project as the package at fault
# This empty module stands for each file of the project, whose guards and patches have been read already.
_IMPORTER = Module("<project>", SOURCE, Site(()), "<project>", family="<project>")


class Unmet(NamedTuple):
    """This record holds a demand, and what it is sure to run into."""

    demand: Demand
    finding: Finding


def unmet_demands(demands: Iterable[Demand], survey: Survey) -> list[Unmet]:
    """Return the first demand that runs into each fault, in the order given. Those for other Pythons are left out."""
    python = minor(survey.target.version)
    distinct: dict[object, Demand] = {}
    for demand in (each for each in demands if python in each.pythons):
        distinct.setdefault((demand.kind, demand.subject, demand.name, demand.unless), demand)
    # All are followed before any is judged, since one package may supply a module in another's name.
    failing = [demand for demand in distinct.values() if list(_faults(demand, survey))]
    found: dict[tuple[str, ...], Unmet] = {}
    for demand in failing:
        preferred = (demand._replace(kind=Kind.IMPORT, subject=module, name=name) for module, name in demand.unless)
        if all(_findings(each, survey) for each in preferred):
            for finding in _findings(demand, survey):
                found.setdefault(finding.key, Unmet(demand, finding))
    return list(found.values())


def _findings(demand: Demand, survey: Survey) -> list[Finding]:
    return [finding for finding in survey.judged(_faults(demand, survey), THE_CODE) if finding.sure]


def _faults(demand: Demand, survey: Survey) -> Iterator[Fault]:
    as_a_use = [USE, demand.line, demand.subject]
    if demand.kind is Kind.IMPORT:
        names = [demand.name] if demand.name else None
        yield from survey.faults_in(_IMPORTER, [[IMPORT, demand.line, demand.subject, names]])
        if not is_standard(demand.subject) and not survey.modules.find(demand.subject):
            # A package with an import hook may make any submodule, but none that the table says it has lost.
            yield from (each for each in survey.faults_in(_IMPORTER, [as_a_use]) if each.tabled)
        return
    yield from survey.faults_in(_IMPORTER, [as_a_use])
    module_name, _, callee = demand.subject.rpartition(".")
    module = survey.modules.find(module_name) if demand.name and not is_standard(module_name) else None
    member = f"{callee}({demand.name}=)"
    if module and has_member(survey.modules, module, member) is False:
        yield Fault(MISSING_NAME, _IMPORTER, demand.line, module_name, member, "TypeError")
