"""This module predicts the packages of an environment.yml's `pip:` section, so that conda can supply their needs.

Only the named packages are predicted. A real resolve would read the metadata of every dependency during conda's solve,
and the pip hook applies the rules to those later anyway.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from conda.base.context import context

from unstated.conda_plugin.command import Command
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import releases
from unstated.facts.manifests.entries import Entry, Manifest
from unstated.facts.manifests.selection import applies, index_arguments
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Package
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST, newest_in
from unstated.rulebook import Rulebook


def with_pip_sections(facts: Facts, command: Command) -> Facts:
    """Return the facts with the packages that the command's `pip:` sections name, unless conda provides them."""
    coming: dict[str, Package] = {}
    for manifest in command.pip_sections:
        for entry in manifest.pip:
            name = canonical(entry.name) or command.book.package_at(entry.location)
            if name and not entry.constraint and applies(entry, facts.platform, facts.python or ""):
                coming[name] = _expected(name, entry, manifest, facts, command.book)
    kept = {name: package for name, package in facts.packages.items() if package.origin == CONDA}
    return facts._replace(packages={**facts.packages, **coming, **kept})


def _expected(name: str, entry: Entry, manifest: Manifest, facts: Facts, book: Rulebook) -> Package:
    """Return the release that pip is expected to take for a line, and whether pip will have to build it.

    Only a package that has rules is looked up on the index. If the index does not answer, a build is assumed.
    """
    if not entry.location and book.rules_for(name):
        with suppress(Unreachable):  # pip itself will say what is wrong with its index
            files = _index(book.settings.cache_dir, index_arguments(manifest)).files(name)
            if file := next(iter(releases(files, facts.platform, facts.python or "", entry.versions)), None):
                return Package(name, file.version, WHEEL if file.is_wheel else SOURCE, requested=True)
    origin = WHEEL if ".whl" in entry.location else SOURCE
    return Package(name, newest_in(entry.versions) or NEWEST, origin, requested=True)


@lru_cache(maxsize=None)
def _index(cache_dir: Path, options: tuple[str, ...]) -> Index:
    return Index(cache_dir, offline=context.offline, options=options)
