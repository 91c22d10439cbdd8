"""This module gathers the requirements that a project's code states itself, in scripts' comments and in notebooks."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from unstated.base.storage import read_text
from unstated.checks.project.code import Code, Unread
from unstated.checks.project.code_files import list_files
from unstated.facts.manifests.entries import Entry, Manifest
from unstated.facts.manifests.inline_script import OPENING
from unstated.facts.manifests.origins import is_address, is_public
from unstated.facts.manifests.projects import read_any
from unstated.facts.manifests.source import Unreadable
from unstated.model.pythons import pythons_within
from unstated.model.source import Place
from unstated.model.versions import intersect

_SETS_AN_INDEX = re.compile(
    r"\b(PIP|UV)_\w*(INDEX|FIND_LINKS)\w*\W*[= ]|pip3? config [^\n]{0,40}(index.url|find.links)"
)


class InlineRequirements:
    """This class reads a project's PEP 723 blocks and notebook installs. `unread` collects what it can't follow."""

    def __init__(self, folder: Path, code: Code) -> None:
        self._folder = folder
        self._code = code
        self.unread: list[Unread] = []

    def of_main_scripts(self) -> list[Manifest]:
        """Return the PEP 723 blocks of the scripts that run when the project starts.

        They add to the project's own list of requirements. Any other script is taken to be run by itself.
        """
        main = {use.place.partition(":")[0] for use in self._code.uses if use.is_main}
        return self._without_own_indexes(self._read([self._folder / name for name in sorted(main)]))

    def merged(self) -> Manifest:
        """Return one manifest for all the scripts and notebooks of a project that has no list of requirements."""
        scripts = self._read(list_files(self._folder, []))  # `code.unread` has the folders that can't be listed
        first, *others = scripts or [Manifest(Place.at(self._folder).source)]
        others = self._without_own_indexes(others, first)
        python = first.python
        for other in others:
            if pythons_within([python, other.python]):
                python = intersect(python, other.python)
        entries = [entry for path in self._code.installing for entry in self._of_notebook(path)]
        return replace(
            first,
            source=Place.at(self._folder).source if others or entries else first.source,
            pip=[*first.pip, *(entry for other in others for entry in other.pip), *entries],
            indexes=[*first.indexes, *(index for other in others for index in other.indexes if index.is_explicit)],
            refusals=[refusal for each in (first, *others) for refusal in each.refusals],
            python=python,
        )

    def _read(self, paths: list[Path]) -> list[Manifest]:
        """Return the PEP 723 block of each script that has one, and note the blocks that can't be read."""
        found = []
        for path in paths:
            if path.suffix != ".py" or path.name == "setup.py":
                continue
            try:
                if path.is_file() and OPENING.search(read_text(path)):
                    found.append(read_any(path))
            except Unreadable as error:
                self._note(error.place, error.cause, is_main=True)
        return found

    def _without_own_indexes(self, scripts: list[Manifest], like: Manifest | None = None) -> list[Manifest]:
        """Return the scripts that name no index, or the same indexes as `like`. Record the others as unread.

        One script's index must not be searched for the packages of another file.
        """
        allowed = _searched(like) if like else []
        kept = []
        for script in scripts:
            if _searched(script) in ([], allowed):
                kept.append(script)
            else:
                why = "its packages come from indexes of its own; give it an environment with --file"
                self._note(Place(script.source), why, is_main=True)
        return kept

    def _of_notebook(self, path: Path) -> Iterator[Entry]:
        """Yield what a notebook's `pip install` commands ask for, and note those that can't be followed."""
        try:
            manifest = read_any(path)
        except Unreadable as error:
            self._note(error.place, error.cause, is_main=False)
            return
        for place, what in manifest.refusals:
            self._note(place, what, is_main=False)
        if _SETS_AN_INDEX.search(manifest.source.text):
            self._note(Place(manifest.source), "only a run can say where its packages come from", is_main=False)
            return
        for step in dict.fromkeys(entry.step for entry in manifest.pip):
            yield from self._of_command([entry for entry in manifest.pip if entry.step == step and not entry.fault])

    def _of_command(self, entries: list[Entry]) -> Iterator[Entry]:
        """Yield the entries of one install command. Its `--index-url` holds only for its own packages."""
        packages = [entry for entry in entries if entry.name or entry.location]
        options = [(entry, option) for entry in entries if entry not in packages for option in entry.options]
        sources = [(entry, option) for entry, option in options if re.search("index-url|find-links", option.name)]
        for entry, option in sources:
            if not _is_known_source(entry, option.value):
                self._note(entry.place, "only a run can say where this command's packages come from", is_main=False)
                return
        main = [option.value for _, option in sources if option.name == "--index-url"]
        if main and len(main) == len(sources) and not is_public(main[-1]):
            yield from (
                entry if entry.index or entry.location else replace(entry, index=main[-1]) for entry in packages
            )
            return
        yield from packages
        for entry, option in sources:
            if not is_public(option.value):
                name = "--extra-index-url" if option.name == "--index-url" else option.name
                yield replace(entry, options=(option._replace(name=name),))

    def _note(self, place: Place, why: str, *, is_main: bool) -> None:
        self.unread.append(unread_at(place, why, self._folder, is_main=is_main))


def unread_at(place: Place, why: str, folder: Path, *, is_main: bool) -> Unread:
    """Return the record of a place that can't be read, with its path relative to the project's folder."""
    name = Path(os.path.relpath(place.source.path, folder)).as_posix()
    return Unread(f"{name}:{place.line}" if place.source.text and not place.cell else name, why, is_main)


def _is_known_source(entry: Entry, source: str) -> bool:
    """Return whether an index or a find-links folder can be used without running the notebook that names it."""
    is_there = is_address(source) or os.path.exists(entry.place.source.path.parent / source)
    return is_there and "${_}" not in source


def _searched(script: Manifest) -> list[str]:
    """Return the indexes that a script searches for any package, less those that serve only certain packages."""
    tied = {entry.index for entry in script.pip} - {index.address for index in script.indexes if not index.is_explicit}
    return [option.value for _, option in script.index_options() if option.value not in tied]
