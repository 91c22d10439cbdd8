"""This module finds the environments that one file describes, each with the Python that its project names."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Iterator, NamedTuple

from unstated.facts.manifests.entries import Entry, Manifest, Reading
from unstated.facts.manifests.projects import read_all
from unstated.facts.manifests.pythons import OWN, named_pythons
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook
from unstated.workflows.lint.installs.image import Container
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.pythons import first_choice
from unstated.workflows.target import Machine

_FEW = 200  # of a longer list, an extra is judged with only the packages that something is known of
_MOST_RESOLVED = 25  # of a file's environments, extras and groups


class Described(NamedTuple):
    """This value holds one of a file's installs, and why it is judged by the rules alone, if it is."""

    install: Install
    unresolved_since: str = ""


def installs_in(
    path: Path, reading: Reading, book: Rulebook, machine: Machine, as_of: date | None
) -> Iterator[Described]:
    """Yield each environment that a file describes. Raise Unreadable if the file can't be read."""
    manifests = read_all(path, reading)
    main = manifests[0]
    locked = main.locked
    if path.suffix.lower() == ".toml" or path.name.lower() == "pipfile":
        from unstated.facts.manifests.locks import locked_beside

        locked = locked_beside(path, reading)
    has_its_own = main.image or main.is_environment or main.source.cells
    folder = path.parent.parent if path.parent.name == "requirements" else path.parent
    named = {} if has_its_own else named_pythons(folder, OWN)
    is_long = len(main.pip) >= _FEW
    base = [entry for entry in main.pip if _is_known(entry, book)] if is_long else main.pip
    for number, manifest in enumerate(manifests):
        whole: Manifest = replace(manifest, pip=[*base, *manifest.pip] if manifest.base else manifest.pip)
        whole.locked = manifest.locked or locked
        platform = manifest.platform if manifest.image else machine.platform or manifest.platform or reading.platform
        python = first_choice(whole, Container(whole, book), machine.python_version, named, as_of)
        install = Install(whole, book, platform, python, machine.cuda, machine.gpu, as_of)
        if number >= _MOST_RESOLVED:
            yield Described(install, f"no more than {_MOST_RESOLVED} of a file's environments or groups are resolved")
        elif manifest.base and is_long:
            yield Described(install, f"a group is not resolved on top of a list of {_FEW} lines or more")
        else:
            yield Described(install)


def _is_known(entry: Entry, book: Rulebook) -> bool:
    name = canonical(entry.name)
    return bool(not name or book.rules_for(name) or book.cuda.knows(name) or name in book.assumptions.capped_by)
