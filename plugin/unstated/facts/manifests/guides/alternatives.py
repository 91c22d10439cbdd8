"""This module chooses among the ways that instructions offer: by tool, by system and by hardware."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple, Sequence

from unstated.facts.manifests.guides.cues import GPU, OTHER_HARDWARE, Label, Necessity
from unstated.facts.manifests.guides.steps import CONDITIONAL, Step
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.model.cuda import CPU
from unstated.model.versions import parse_version

_VARIANT = re.compile(r"(?i)[-_.]?(cpu|gpu|cu(da)?[-_]?[\d.]*\dx?|cuda|rocm)")
_MAIN_FILE = re.compile(r"(?i)requirements\.txt|environment\.ya?ml|.*\.lock|pyproject\.toml|pipfile")


class Machine(NamedTuple):
    """This record describes the machine for which alternatives are chosen."""

    platform: str
    cuda: str = ""  # the newest that its driver runs; empty with no GPU


class Way(NamedTuple):
    """A way is the steps of one passage, with what its label says of its place among its neighbours."""

    label: Label
    steps: list[Step]


def one_way(ways: Sequence[Way], machine: Machine) -> list[Step]:
    """Return the steps of neighbouring passages. Of two that are alternatives, only the better one counts."""
    kept: list[Way] = []
    last = None  # the position of the latest that installs anything here
    for way in ways:
        if not any(_counts(step, machine) for step in way.steps):
            kept.append(way)
        elif last is None or not _are_rivals(kept[last], way):
            last = len(kept)
            kept.append(way)
        elif _merit(way, machine) > _merit(kept[last], machine):
            kept[last] = Way(way.label, [*_remains(kept[last]), *way.steps])
    return [step for way in kept for step in way.steps]


def _counts(step: Step, machine: Machine) -> bool:
    is_for_here = step.label.suits(machine.platform) and step.label.hardware != OTHER_HARDWARE
    return is_for_here and (step.installs or step.installs_itself)


def _remains(way: Way) -> Iterator[Step]:
    """Yield those steps of a way that is not taken which hold for every way: its Python and its system's packages."""
    for step in way.steps:
        if not step.installs and not step.left:
            yield step


def _are_rivals(first: Way, second: Way) -> bool:
    if all(any(step.label.hardware for step in way.steps if step.installs) for way in (first, second)):
        hardware = [{step.label.hardware for step in way.steps if step.installs} for way in (first, second)]
        if hardware[0] != hardware[1] and not _subjects(first.steps).isdisjoint(_subjects(second.steps)):
            return False  # `for_machine` chooses between these
    if second.label.is_alternative:
        return True
    if not (first.label.names_a_tool and second.label.names_a_tool):
        return False
    is_whole = [any(step.uses_the_checkout or step.installs_itself for step in way.steps) for way in (first, second)]
    return all(is_whole) or not _subjects(first.steps).isdisjoint(_subjects(second.steps))


def _merit(way: Way, machine: Machine) -> tuple[bool, bool, bool]:
    """Rank a way. It should set the checkout up and not install a published release, and suit the hardware."""
    steps = [step for step in way.steps if _counts(step, machine) and step.label.necessity < Necessity.OPTIONAL]
    is_misfit = any(step.label.hardware and (step.label.hardware == CPU) == bool(machine.cuda) for step in steps)
    uses_the_checkout = any(step.uses_the_checkout for step in steps)
    return uses_the_checkout, not any(step.installs_itself for step in steps), not is_misfit


def _subjects(steps: Sequence[Step]) -> set[str]:
    return {subject for step in steps if (subject := _subject(step))}


def _subject(step: Step) -> str:
    """Return what a step is mainly about, whatever the hardware: its first file, or else its first package."""
    names = [*(file.name for file in step.files), *(entry.name or entry.location for entry in (*step.conda, *step.pip))]
    return _VARIANT.sub("", names[0]).lower().removeprefix("py") if names else ""


def for_machine(steps: Sequence[Step], machine: Machine, vocabulary: Vocabulary) -> list[Step]:
    """Return the steps for this machine. Those that are optional, or for a second environment, become leftovers."""
    steps = _for_system(steps, machine)
    steps = _for_hardware(_without_optional(steps), machine)
    return _without_needless(_in_one_environment(steps), machine, vocabulary)


def _for_system(steps: Sequence[Step], machine: Machine) -> list[Step]:
    """Drop the steps for other systems. Of the system's packages, one manager's are kept, whichever that may be.

    If every install is for another system, those are left to the user, who would otherwise not hear of them.
    """
    if not any(_counts(step, machine) for step in steps):
        steps = [step if step.label.suits(machine.platform) else _of_another_system(step) for step in steps]
    order = ["brew", "apt", "dnf", "yum"] if machine.platform.startswith("osx") else ["apt", "dnf", "yum", "brew"]
    manager = next((each for each in order if any(step.manager == each for step in steps)), "")
    return [
        step
        for step in steps
        if (step.manager == manager if step.manager else step.label.suits(machine.platform))
        if step.label.hardware != OTHER_HARDWARE
    ]


def _of_another_system(step: Step) -> Step:
    if not step.installs:
        return step
    left = step.left_out("it is for another system")
    left.label = step.label._replace(systems=frozenset())
    return left


def _without_optional(steps: Sequence[Step]) -> list[Step]:
    """Leave the optional installs to the user. An optional build stays, and is marked as such."""
    has_stated = any(step.uses_the_checkout and step.label.necessity is Necessity.STATED for step in steps)
    conditional = [step for step in steps if step.uses_the_checkout and step.label.necessity is Necessity.CONDITIONAL]
    # "If you want to run the code" is no condition where nothing else sets the checkout up.
    first = conditional[0] if conditional and not has_stated else None
    promoted = [each for each in conditional if first and (each.label, each.section) == (first.label, first.section)]
    # Nor is there a condition on the environment with which the instructions begin.
    opening = next((step for step in steps if step.installs), None)
    promoted += [step for step in conditional if step is opening and step.creates]
    kept = []
    for step in steps:
        necessity = step.label.necessity
        is_basic = bool(step.system) or any(_MAIN_FILE.fullmatch(file.name) for file in step.files)
        is_only_python = step.creates and not step.installs
        if (
            necessity is Necessity.STATED
            or is_only_python
            or step in promoted
            or (necessity is Necessity.CONDITIONAL and (step.system or (is_basic and not has_stated)))
        ):
            kept.append(step)
        elif step.builds and not step.pip and not step.files:
            step.builds = [build._replace(is_optional=True) for build in step.builds]
            kept.append(step)
        else:
            kept.append(step.left_out("optional" if necessity is Necessity.OPTIONAL else CONDITIONAL))
    return kept


def _for_hardware(steps: Sequence[Step], machine: Machine) -> list[Step]:
    """Keep one of the steps that install the same thing for different hardware."""
    groups: dict[str, list[Step]] = {}
    for step in steps:
        if _subject(step):
            groups.setdefault(_subject(step), []).append(step)
    dropped: set[Step] = set()
    for group in groups.values():
        if any(step.label.hardware for step in group):
            best = max(group, key=lambda step: _fit(step.label.hardware, machine))
            dropped.update(step for step in group if step.label.hardware != best.label.hardware)
    return [step for step in steps if step not in dropped]


def _fit(hardware: str, machine: Machine) -> tuple[int, tuple[int, ...]]:
    """Rank a step's hardware for a machine. Among CUDA versions that the driver runs, the newest is the best."""
    if not machine.cuda:
        return {CPU: 2, "": 1}.get(hardware, 0), ()
    if hardware in (CPU, "", GPU):
        return {CPU: 0, "": 2, GPU: 3}[hardware], ()
    version = parse_version(hardware)
    return (4, version.release) if version <= parse_version(machine.cuda) else (1, ())


def _in_one_environment(steps: Sequence[Step]) -> list[Step]:
    """Leave to the user each further environment, from the command that makes it to the end of its section."""
    kept: list[Step] = []
    is_made = is_filled = False
    files: set[object] = set()
    elsewhere: list[object] = []
    for step in steps:
        if step.creates and step.files and files.issuperset(step.files):
            continue
        if step.creates and ((is_made and is_filled) or (step.files and files)):
            elsewhere.append(step.section)
        if step.section in elsewhere:
            kept.append(step.left_out("it is for another environment"))
            continue
        is_made |= step.creates
        is_filled |= is_made and step.installs
        files.update(step.files)
        kept.append(step)
    return kept


def _without_needless(steps: list[Step], machine: Machine, vocabulary: Vocabulary) -> list[Step]:
    """Drop the installers themselves from the steps, and with no GPU what can't be built without one."""
    for step in steps:
        step.conda = [entry for entry in step.conda if not vocabulary.is_installer(entry.name)]
        step.pip = [entry for entry in step.pip if not vocabulary.is_installer(entry.name)]
        for entry in [] if machine.cuda else [*step.pip]:
            name = entry.name or re.sub(r".*/|(\.git)?([@#].*)?$", "", entry.location.partition("#")[0])
            if vocabulary.needs_a_gpu(name):
                step.pip.remove(entry)
                step.leave(f"{name} needs a GPU")
    return steps
