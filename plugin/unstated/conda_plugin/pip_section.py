"""The packages that an environment.yml's `pip:` section will bring, as far as they have rules."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from conda.base.context import context

from unstated.conda_plugin.command import Command
from unstated.index.client import Index, Unreachable
from unstated.index.files import applicable, releases
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Package
from unstated.model.specs import Spec
from unstated.model.versions import NEWEST, newest_in


def with_pip_sections(facts: Facts, command: Command) -> Facts:
    book, python = command.book, facts.python or ""
    coming: list[Package] = []
    for section in command.pip_sections:
        for requirement in applicable(section.requirements, facts.platform, python):
            spec = Spec.parse(f"{requirement.name}{requirement.specifier}")
            version, origin = newest_in(spec.versions) or NEWEST, SOURCE
            if requirement.url:
                origin = WHEEL if ".whl" in requirement.url else SOURCE
            elif book.rules_for(spec.name):
                with suppress(Unreachable):  # then assume the worst: pip will say what is wrong with its index
                    files = _index(book.settings.cache_dir, tuple(section.options)).files(spec.name)
                    file = next((f for f in releases(files, facts.platform, python) if spec.admits(f.version)), None)
                    if file:
                        version, origin = file.version, WHEEL if file.is_wheel else SOURCE
            coming.append(Package(spec.name, version, origin, True))
        coming += [Package(name, NEWEST, SOURCE, True) for name in map(book.package_at, section.locations) if name]
    kept = {name: package for name, package in facts.packages.items() if package.origin == CONDA}
    return facts._replace(packages={**facts.packages, **{package.name: package for package in coming}, **kept})


@lru_cache(maxsize=None)
def _index(cache_dir: Path, options: tuple[str, ...]) -> Index:
    return Index(cache_dir, offline=context.offline, options=options)
