"""This module reads one README or guide into the steps of its install, and what its prose adds to them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterator

from unstated.facts.manifests.entries import Entry, NamedPython, Reading
from unstated.facts.manifests.guides.alternatives import Machine, Way, for_machine, one_way
from unstated.facts.manifests.guides.checkout import TOP, Checkout, CheckoutFiles, repository_name
from unstated.facts.manifests.guides.cues import OTHER_HARDWARE, Label, Necessity, Topic
from unstated.facts.manifests.guides.documents import blocks_of
from unstated.facts.manifests.guides.following import Follower
from unstated.facts.manifests.guides.passages import Passage, passages_of
from unstated.facts.manifests.guides.prose import Prose
from unstated.facts.manifests.guides.steps import DOWNLOAD, UNKNOWN, Step
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.scripts import ScriptManifest
from unstated.model.source import Place, Source
from unstated.model.specs import canonical


@dataclass
class Instructions:
    """Instructions are what one file says of a project's install, with the alternatives chosen for this machine."""

    source: Source
    steps: list[Step] = field(default_factory=list)
    python: NamedPython | None = None  # as the prose or a base image names it
    packages: list[Entry] = field(default_factory=list)  # likewise
    files: list[tuple[str, Place]] = field(default_factory=list)  # the lists of requirements that the prose names

    @property
    def installs(self) -> bool:
        """Return whether any command that is not optional installs a package."""
        return any(step.installs and step.label.necessity < Necessity.OPTIONAL for step in self.steps)

    @property
    def installs_itself(self) -> bool:
        """Return whether the instructions offer the project's published release, as a library's do."""
        return any(step.installs_itself for step in self.steps)


@dataclass
class Reader:
    """A reader reads the instructions of one checkout for one machine."""

    checkout: Checkout
    machine: Machine
    vocabulary: Vocabulary
    reading: Reading

    def follower(self, source: Source) -> Follower:
        """Return a follower for a file's commands, which start at the top of the checkout."""
        follower = Follower(ScriptManifest(source), self.reading, CheckoutFiles(self.checkout), TOP)
        follower.checkout = self.checkout
        cloned = [repository_name(each) for each in re.findall(r"git clone .{0,80}?(\S+[:/]\S+/[\w.-]+)", source.text)]
        is_named = not self.checkout.names.isdisjoint(map(canonical, cloned))
        is_a_dependency = bool(cloned) and (
            self.vocabulary.is_used(cloned[0]) or self.vocabulary.is_well_known(cloned[0])
        )
        follower.is_first_clone_its_own = not is_named and not is_a_dependency
        return follower

    def document(self, source: Source, *, is_all_on_installing: bool) -> Instructions:
        """Read a README or a guide. Raise Unreadable for a script that it starts and that can't be read."""
        root = passages_of(blocks_of(source))
        if is_all_on_installing:
            root.topic = Topic.INSTALL
        walk = _Walk(self.follower(source), self.machine)
        walk.follow(root, Label(), root)
        chosen = walk.install_sections(root)
        steps = for_machine(walk.steps_of(root, chosen), self.machine, self.vocabulary)
        prose = Prose(self.vocabulary)
        # What a section on installing says comes before what any other says.
        for section in sorted(root.sections(), key=lambda each: each not in chosen):
            label = walk.labels[section]
            if label.necessity is Necessity.STATED and label.suits(self.machine.platform):
                for block in section.prose if label.hardware != OTHER_HARDWARE else []:
                    prose.read(block, is_on_installing=section in chosen)
        instructions = Instructions(source, steps, prose.python, [*prose.packages.values()], prose.files)
        if any(step.installs_itself for step in walk.all_steps) and not instructions.installs_itself:
            instructions.steps.append(Step(Place(source), Label(), installs_itself=True))
        return instructions


class _Walk:
    """A walk follows the commands of a document in order, and then picks those that make up its install."""

    def __init__(self, follower: Follower, machine: Machine) -> None:
        self._follower = follower
        self._machine = machine
        self._steps: dict[Passage, list[Step]] = {}
        self.labels: dict[Passage, Label] = {}

    @property
    def all_steps(self) -> list[Step]:
        return self._follower.steps

    def follow(self, passage: Passage, outer: Label, section: Passage) -> None:
        """Follow the commands of a passage, and of all below it."""
        follower = self._follower
        label = passage.label.under(outer)
        self.labels[passage] = label
        if passage.level:
            section = passage
        elif passage in section.children:
            follower.start_a_block()
        start = len(follower.steps)
        follower.label = label
        for command in passage.commands:
            follower.type_in(command)
        self._steps[passage] = follower.steps[start:]
        for step in self._steps[passage]:
            step.section = section
        for child in passage.children:
            if child.topic is not Topic.OTHER:
                self.follow(child, label, section)

    def install_sections(self, root: Passage) -> set[Passage]:
        """Return the sections that state the install.

        Those are the ones whose headings say so, up to the first that has an install and its neighbours. A later
        one under another heading is for one feature. With no such heading, the first that sets a checkout up counts.
        """
        chosen: set[Passage] = set()
        anchor: Passage | None = None
        for parent, section in _announced(root, root):
            if anchor and parent is not anchor and parent is not root and parent.level > 1:
                continue
            inside = [*_without_data(section)]
            chosen.update(inside)
            if not anchor and any(step.installs or step.installs_itself for each in inside for step in self._own(each)):
                anchor = parent
        if not anchor:
            others = [each for each in root.sections() if each not in chosen and each.topic is not Topic.DATA]
            chosen.update([each for each in others if self._sets_up(each)][:1])
        return chosen

    def steps_of(self, passage: Passage, chosen: set[Passage], section: Passage | None = None) -> list[Step]:
        """Return the steps of a passage, with one way chosen wherever it offers several."""
        if passage not in self._steps:
            return []
        if passage.level or not section:
            section = passage
        steps = self._steps[passage]
        if section not in chosen:
            steps = [*filter(None, map(_as_aside, steps))]
        elif not self._is_strictly_on_installing(section):
            for step in steps:
                step.left = [left for left in step.left if left.why != UNKNOWN]  # it shows how to use the project
        ways = [Way(child.label, self.steps_of(child, chosen, section)) for child in passage.children]
        return [*steps, *one_way(ways, self._machine)]

    def _is_strictly_on_installing(self, section: Passage) -> bool:
        return section.topic is Topic.INSTALL and any(step.installs or step.system for step in self._own(section))

    def _own(self, section: Passage) -> Iterator[Step]:
        """Yield the steps of a section, less those of the sections below it."""
        yield from self._steps[section]
        for child in section.children:
            if not child.level:
                yield from self._own(child)

    def _sets_up(self, section: Passage) -> bool:
        """Return whether a section that has no telling heading is the install, and no remark on one feature."""
        steps = [step for step in self._own(section) if step.label.necessity is not Necessity.OPTIONAL]
        if any(step.creates or step.uses_the_checkout or step.installs_itself for step in steps):
            return True
        return sum(len(step.pip) + len(step.conda) for step in steps) > 2


def _announced(section: Passage, parent: Passage) -> Iterator[tuple[Passage, Passage]]:
    """Yield each outermost section whose heading announces the install, after the section that it is in."""
    if section.topic in (Topic.INSTALL, Topic.START):
        inner = [
            each for child in section.children if child.topic is Topic.INSTALL for each in _announced(child, parent)
        ]
        if section.topic is Topic.START and inner:
            yield from inner
        else:
            yield parent, section
        return
    for child in section.children:
        if child.level and child.topic not in (Topic.OTHER, Topic.DATA):
            yield from _announced(child, section)


def _without_data(section: Passage) -> Iterator[Passage]:
    """Yield a section and those below it, less the ones on data and on other topics."""
    yield section
    for child in section.children:
        if child.level and child.topic not in (Topic.OTHER, Topic.DATA):
            yield from _without_data(child)


def _as_aside(step: Step) -> Step | None:
    """Return what counts of a step outside the install: a download, a build in the checkout, or a mention."""
    aside = Step(step.place, step.label, step.section, left=[left for left in step.left if left.why == DOWNLOAD])
    if step.builds:
        aside.builds = [build._replace(is_optional=build.mode != "in place") for build in step.builds]
    elif step.installs or step.system:
        aside.leave("it is not in the section on installing")
    return aside if aside.left or aside.builds else None
