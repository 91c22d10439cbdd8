"""This module finds the environments that one file describes, each with the Python that its project names."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Iterator

from unstated.facts.manifests.entries import Entry, Manifest, Reading
from unstated.facts.manifests.projects import read_all
from unstated.facts.manifests.pythons import OWN, named_pythons
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook
from unstated.workflows.lint.context import LintContext
from unstated.workflows.target import Machine

_FEW = 200  # of a longer list, an extra is judged with only the packages that something is known of


def contexts_of(path: Path, reading: Reading, book: Rulebook, machine: Machine) -> Iterator[LintContext]:
    """Yield a context for each environment that a file describes. Raise Unreadable if the file can't be read."""
    manifests = read_all(path, reading)
    main = manifests[0]
    locked = main.locked
    if path.suffix.lower() == ".toml" or path.name.lower() == "pipfile":
        from unstated.facts.manifests.locks import locked_beside

        locked = locked_beside(path, reading)
    has_its_own = main.image or main.is_environment or main.source.cells
    folder = path.parent.parent if path.parent.name == "requirements" else path.parent
    named = {} if has_its_own else named_pythons(folder, OWN)
    base = main.pip if len(main.pip) < _FEW else [entry for entry in main.pip if _is_known(entry, book)]
    for manifest in manifests:
        whole: Manifest = replace(manifest, pip=[*base, *manifest.pip] if manifest.base else manifest.pip)
        whole.locked = manifest.locked or locked
        platform = manifest.platform if manifest.image else machine.platform or manifest.platform or reading.platform
        yield LintContext(whole, book, platform, machine.python_version, machine.cuda, machine.gpu, named)


def _is_known(entry: Entry, book: Rulebook) -> bool:
    name = canonical(entry.name)
    return bool(not name or book.rules_for(name) or book.releases(name) or book.cuda.knows(name))
