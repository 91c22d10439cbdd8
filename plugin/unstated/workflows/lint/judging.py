"""This module resolves one install, runs every check on the result, and gathers what went unseen."""

from __future__ import annotations

from types import ModuleType
from typing import Callable, Iterator, NamedTuple, Sequence

from unstated.facts.index.errors import OutOfTime
from unstated.facts.manifests.entries import Entry
from unstated.model.checks import Check, Outcome
from unstated.model.facts import SOURCE
from unstated.model.findings import ERROR, NOTE, Code, Finding
from unstated.model.obstacles import Kind
from unstated.model.pythons import RELEASED
from unstated.model.source import Place
from unstated.workflows.lint.checks import MODULES, UNSOLVED, code, contents, cuda, in_use, indexes, packages, wheels
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.installs.environments import Described
from unstated.workflows.lint.installs.network import Network, Reach
from unstated.workflows.lint.installs.pythons import ChosenPython
from unstated.workflows.lint.merging import is_read, merged
from unstated.workflows.lint.resolving.draft import Failure, Gap
from unstated.workflows.lint.resolving.solving import Solver
from unstated.workflows.lint.uncertainty import downgrade_uncertain
from unstated.workflows.progress import reporting

_COSTLY = (code, in_use)  # these are not run unless one of their codes is selected
_READING = {contents: "the packages' imports", code: "any code beside the file", in_use: "failures in use"}
_TO_FINISH = 2  # seconds past the deadline, in which a search that has stopped there can report what it has found
_NO_SOLUTION = "there is no solution, so no package was read; more may show once that is mended"
_NAMED = 3  # of the packages that a gap is about
# An error of one of these on a line says better than the resolver why that line can't be had.
_EXPLAINING = {
    indexes.LOCAL_VERSION.id,
    indexes.REPLACED_INDEX.id,
    indexes.MISSING_CHANNEL.id,
    indexes.ABSENT_BUILD.id,
    packages.UNUSABLE_PACKAGE.id,
    packages.OTHER_PLATFORM.id,
    packages.CONTRADICTION.id,
    cuda.TORCH_MISMATCH.id,
}


class Judgement(NamedTuple):
    """A judgement holds what was found of one install, and what was not seen of it."""

    python: ChosenPython
    findings: list[Finding]
    checks: list[Check]
    gaps: dict[Gap, dict[str, Entry]]


def judge(described: Described, network: Network, deadline: float, is_selected: Callable[[Finding], bool]) -> Judgement:
    """Resolve an install, and run the checks on it. Both stop at the deadline, and report what is left undone."""
    solver = Solver(described.install, network, deadline)
    if described.unresolved_since:
        install, draft, condas_python = solver.assume(Gap(described.unresolved_since, is_outage=False))
    else:
        with reporting(lambda: f"resolving {described.install.manifest.source.path}{network.progress}"):
            install, draft, condas_python = solver.resolve()
    expected = solver.solution()
    is_resolved = not draft.has_conflict and any(pin.file for pin in expected.pins.values())
    context = LintContext(
        *(install.manifest, install.book, install.platform, install.chosen_python),
        *(install.driver, install.cards, install.as_of),
        expected=expected,
        solution=expected if is_resolved else None,
        network=network,
        supplies=solver.supplies,
        deadline=deadline,
        condas_python=condas_python,
    )
    if draft.has_conflict and draft.failures:
        context.not_checked(draft.failures[-1].finding.place, _NO_SOLUTION)
    if install.python not in RELEASED:
        unknown = f"Python {install.python} is not one that lint knows, so what it has changed is not seen"
        context.not_checked(Place(install.manifest.source), unknown)
    modules = [each for each in MODULES if each not in _COSTLY or _has_a_selected_code(each, context, is_selected)]
    with network.reading_until(deadline + _TO_FINISH):
        found = _findings_of(modules, context, is_selected)
    # What the rules say of a release that can't be had here is beside the point.
    unavailable = {failure.finding.place for failure in draft.failures if failure.finding.code == wheels.NO_WHEEL.id}
    found = [finding for finding in found if not (finding.rule and finding.place in unavailable)]
    explaining = [each for each in found if each.code in _EXPLAINING and each.severity == ERROR and is_selected(each)]
    found += [failure.finding for failure in draft.failures if not _is_explained(failure, explaining, context)]
    for key, pin in expected.pins.items():
        if key in network.unread and pin.file and key not in draft.unseen:
            cause = network.unread[key].replace(pin.file.url, "a file")
            # An sdist is in no outage, since the resolve has read it already.
            is_outage = pin.package.origin != SOURCE and pin.file.url not in network.fetcher.declined
            draft.add_gap(Gap(cause, is_outage), key, pin.entry)
        if install.as_of and pin.file and not pin.date and not pin.package.is_direct and not pin.package.conda_name:
            draft.add_gap(Gap("its index gives no dates, so --exclude-newer does not hold", False), key, pin.entry)
    return Judgement(install.chosen_python, [*downgrade_uncertain(found, context)], context.gaps, draft.gaps)


def _findings_of(
    modules: Sequence[ModuleType], context: LintContext, is_selected: Callable[[Finding], bool]
) -> list[Finding]:
    """Return the merged findings of some checks. Once the time is up, those that read packages are left out."""
    found = []
    unfinished: list[str] = []
    for module in modules:
        if unfinished and module in _READING:
            unfinished.append(_READING[module])
            continue
        try:
            for finding in module.check(context):
                found.append(finding)
        except OutOfTime:
            unfinished.append(_READING.get(module, "what the rules say"))
            context.stop_reading()
    if unfinished:
        context.not_checked(Place(context.manifest.source), f"{'; '.join(unfinished)}: {OutOfTime()}")
    # Joined to a rule's finding that is not selected, a selected one would take its code, and go unreported.
    found = [each for each in found if is_selected(each) or is_read(each)]
    try:
        return merged(found, context)
    except OutOfTime:
        context.stop_reading()
        return merged(found, context)


def _has_a_selected_code(module: ModuleType, context: LintContext, is_selected: Callable[[Finding], bool]) -> bool:
    codes = (value for value in vars(module).values() if isinstance(value, Code))
    return any(is_selected(each.at(Place(context.manifest.source), "")) for each in codes)


def _is_explained(failure: Failure, explaining: Sequence[Finding], context: LintContext) -> bool:
    places = {finding.place for finding in explaining}
    is_of_another_platform = any(finding.code == packages.OTHER_PLATFORM.id for finding in explaining) and any(
        context.obstacles_to(entry, Kind.OTHER_PLATFORM) for entry in failure.entries
    )
    return is_of_another_platform or any(entry.place in places for entry in failure.entries)


def reports_of(gaps: dict[Gap, dict[str, Entry]], reach: Reach) -> Iterator[Check | Finding]:
    """Yield a "not run" check for each gap, which is a part that the resolve could not see.

    Under --solve, an outage fails the run, and a gap is reported as a note too.
    """
    for gap, lines in gaps.items():
        place = next(iter(lines.values())).place
        names = [name.removeprefix("conda:") for name in lines if name]
        if len(names) > _NAMED + 1:
            names[_NAMED:] = [f"{len(names) - _NAMED} more"]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
        if not listed:
            detail = gap.cause
        elif gap.is_outage:
            detail = f"{gap.cause}; only the rules have judged {listed}"
        else:
            detail = f"{listed}: {gap.cause}"
        yield Check(str(place), Outcome.NOT_RUN, detail, is_required=gap.is_outage and reach is Reach.NAMED)
        if reach is Reach.NAMED:
            yield UNSOLVED.at(place, detail, NOTE)
