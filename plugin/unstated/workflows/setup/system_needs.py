"""This module meets the needs behind the system packages that a project's instructions install, without root."""

from __future__ import annotations

from typing import NamedTuple

from unstated.base.errors import UnstatedError
from unstated.executor.packages import supply_needs
from unstated.executor.shims import show_to_ctypes
from unstated.facts.manifests.entries import CONDA, Manifest
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.installers.runner import without_retry
from unstated.installers.session import Session
from unstated.model.facts import THE_COMMAND, Package
from unstated.model.source import Place
from unstated.model.specs import Need
from unstated.model.versions import NEWEST
from unstated.planner.actions import Match, Supply
from unstated.rulebook.learned import inferred_rule
from unstated.workflows.setup.requirements import Requirements


class StatedNeed(NamedTuple):
    """A stated need is a program, library or header that the instructions get from a package manager."""

    need: Need
    package: str
    place: Place


def stated_needs(manifest: Manifest, requirements: Requirements) -> list[StatedNeed]:
    """Return each need once: those of the system's packages, and of conda's where the attempt does without conda."""
    vocabulary = Vocabulary(requirements.book)
    packages = [(each.name, each.place) for each in manifest.system]
    if not requirements.conda:
        packages += [(f"{CONDA}:{entry.name}", entry.place) for entry in manifest.conda if entry.is_instructed]
    found: dict[Need, StatedNeed] = {}
    for written, place in packages:
        name = written.removeprefix(f"{CONDA}:")
        needs = vocabulary.needs_of(name) if name == written else vocabulary.needs_of_conda(name, requirements.platform)
        for need in needs or ():
            found.setdefault(need, StatedNeed(need, name, place))
    return list(found.values())


def supply_stated_needs(session: Session, manifest: Manifest, requirements: Requirements) -> None:
    """Meet each need that the host lacks. One that can't be met gets a note, since the project may run without it."""
    project = Package(THE_COMMAND, NEWEST)
    by_package: dict[str, list[StatedNeed]] = {}
    for stated in stated_needs(manifest, requirements):
        by_package.setdefault(stated.package, []).append(stated)
    for package, own in by_package.items():
        why = f"{requirements.name_of(own[0].place)} installs {package}."
        rule = inferred_rule(project, package, why, needs=tuple(each.need for each in own))
        try:
            supply_needs(session, [Supply(Match(rule, project), need) for need in rule.needs])
        except UnstatedError as error:
            note = " ".join(without_retry(error).split())
            requirements.notes += [] if note in requirements.notes else [note]
        show_to_ctypes(session, rule.id, rule.needs)
        for need in rule.needs:
            _put_on_the_path(session, need)


def _put_on_the_path(session: Session, need: Need) -> None:
    """Link a side prefix's program into the environment, since no import of a package will put it on the path."""
    environment = session.environment
    found = session.snapshot.needs.find(need)
    provider = session.book.provider(need)
    if found and provider.kind == "program" and not provider.variable and found.is_relative_to(environment.side):
        link = environment.prefix / "bin" / found.name
        if not link.is_symlink() and not link.exists():
            link.symlink_to(found)
