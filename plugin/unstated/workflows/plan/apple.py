"""This module makes the notes of a plan for macOS, from the index's lists of files and the wheels' load commands."""

from __future__ import annotations

from typing import Iterator

from unstated.checks.faults import MISSING_LIBRARY
from unstated.checks.survey import Survey
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.index.availability import only_for_intel
from unstated.facts.index.client import Index
from unstated.model.facts import SOURCE
from unstated.model.pythons import absence
from unstated.model.target_python import TargetPython
from unstated.workflows.plan.request import Planned


def with_notes_on_macos(planned: Planned) -> Planned:
    """Return a plan for macOS with notes on a Python that is not to be had, on Intel's wheels and on libraries."""
    facts = planned.plan.facts
    notes = [absence(facts.python or "", facts.platform)]
    if planned.client:
        notes += [*_built_for_want_of_a_wheel(planned, planned.client), *_missing_libraries(planned, planned.client)]
    return planned._replace(notes=[*planned.notes, *filter(None, notes)])


def _built_for_want_of_a_wheel(planned: Planned, index: Index) -> Iterator[str]:
    for name in sorted(planned.resolved.files):
        package = planned.resolved.packages[name]
        if package.origin == SOURCE:
            files = [file for file in index.files(name) if file.version == package.version]
            remark = only_for_intel(files, planned.plan.facts.platform)
            yield remark and f"{package} is built from source, since {remark}"


def _missing_libraries(planned: Planned, index: Index) -> Iterator[str]:
    """Yield a note for each library that the import of a compiled wheel would load, and that no wheel ships."""
    facts, resolved = planned.plan.facts, planned.resolved
    wheels = {name: file for name, file in resolved.files.items() if file.filename.endswith(".whl")}
    compiled = [name for name, file in wheels.items() if not file.filename.endswith("-any.whl")]
    if not compiled or not planned.book.settings.infer:
        return
    with Fetcher(index) as fetcher:
        opened = fetcher.open_all((resolved.packages[name], wheels[name]) for name in compiled)
        survey = Survey.of_uninstalled(
            opened.distributions, TargetPython(facts.python or "", facts.platform), planned.book
        )
        for finding in survey.findings(compiled):
            needs = finding.rule.needs if finding.rule else ()
            if finding.code == MISSING_LIBRARY and not any(map(facts.host_has, needs)):
                message = finding.message.replace("the loader would not find", "no wheel of the plan ships")
                yield f"{message}. {finding.advice}"
        for name, cause in fetcher.unread.items():
            yield f"the libraries of {name} were not read: {cause}"
