"""This module binds the indexes and pages that one command of the instructions names to that command's packages."""

from __future__ import annotations

from dataclasses import replace

from unstated.base.console import some_of, without_secrets
from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repository
from unstated.facts.manifests.entries import Entry, Option
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.origins import is_public
from unstated.facts.manifests.words import is_computed
from unstated.installers.addresses import at
from unstated.installers.failures import Unavailable
from unstated.model.versions import contains
from unstated.workflows.setup.requirements import Requirements


def bind_command_sources(requirements: Requirements) -> None:
    """Tie each package to the index or the page of its own command, where pip would have taken it from there.

    If that source does not answer, a well-known package comes from the user's index. Raise Unavailable for any other,
    since a package of the same name there may be a stranger's.
    """
    vocabulary = Vocabulary(requirements.book)
    outages = requirements.sources.outages
    moved: dict[str, list[Entry]] = {}
    for name, (entry, *_) in requirements.pip.items():
        for option in (each for each in entry.command_sources if _is_usable(each, vocabulary)):
            repository = _repository(requirements, entry, option)
            try:
                if option.value not in outages:
                    files = requirements.repositories.index.files_now_at(repository.page(name), name, repository.absent)
                    if _serves(requirements, name, entry, files, is_only=option.name == "--index-url"):
                        requirements.repositories.ties[name] = repository
                        break
                    continue
            except Unreachable as outage:
                outages[option.value] = str(outage)
            if repository.is_private and not vocabulary.is_well_known(name):
                cause = f"{name} can't be looked up where the instructions say: {outages[option.value]}"
                raise Unavailable(at(entry.place, f"{cause}. With --file, setup does not read them"))
            moved.setdefault(option.value, []).append(entry)
    for address, entries in moved.items():
        names = some_of([entry.name for entry in entries])
        requirements.depart(f"took {names} from the index, since {without_secrets(address)} did not answer", entries[0])


def _is_usable(option: Option, vocabulary: Vocabulary) -> bool:
    is_the_usual = is_public(option.value) or vocabulary.is_mirror(option.value)
    return "://" in option.value and not is_computed(option.value) and not is_the_usual


def _repository(requirements: Requirements, entry: Entry, option: Option) -> Repository:
    repository = requirements.sources.of_entry(replace(entry, index=option.value))
    return repository._replace(kind="flat") if option.name == "--find-links" else repository


def _serves(requirements: Requirements, name: str, entry: Entry, files: list[File], *, is_only: bool) -> bool:
    """Return whether a source is to serve a package: as its only index, or by having what the user's index lacks."""
    if not any(contains(entry.versions, file.version) for file in files):
        return False
    if is_only or "+" in entry.versions:
        return True
    return not any(
        file.is_wheel and contains(entry.versions, file.version) for file in requirements.repositories.files(name)
    )
