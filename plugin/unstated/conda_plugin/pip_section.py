"""The packages that an environment.yml's `pip:` section will bring."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from conda.base.context import context

from unstated.conda_plugin.command import Command
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import releases
from unstated.facts.manifests.selection import applies, index_arguments
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import NEWEST, newest_in


def with_pip_sections(facts: Facts, command: Command) -> Facts:
    """The index is asked only about packages that have rules, to learn whether they will be built."""
    book, python = command.book, facts.python or ""
    coming: dict[str, Package] = {}
    for manifest in command.pip_sections:
        for entry in manifest.pip:
            spec = Spec(canonical(entry.name) or book.package_at(entry.location) or "", entry.versions)
            if not spec.name or entry.constraint or not applies(entry, facts.platform, python):
                continue
            version, origin = newest_in(spec.versions) or NEWEST, WHEEL if ".whl" in entry.location else SOURCE
            if not entry.location and book.rules_for(spec.name):
                with suppress(Unreachable):  # then assume the worst: pip will say what is wrong with its index
                    files = _index(book.settings.cache_dir, index_arguments(manifest)).files(spec.name)
                    file = next(iter(releases(files, facts.platform, python, spec.versions)), None)
                    if file:
                        version, origin = file.version, WHEEL if file.is_wheel else SOURCE
            coming[spec.name] = Package(spec.name, version, origin, True)
    kept = {name: package for name, package in facts.packages.items() if package.origin == CONDA}
    return facts._replace(packages={**facts.packages, **coming, **kept})


@lru_cache(maxsize=None)
def _index(cache_dir: Path, options: tuple[str, ...]) -> Index:
    return Index(cache_dir, offline=context.offline, options=options)
