"""This module stops an install before one wheel overwrites the main module of an unrelated distribution."""

from __future__ import annotations

import os
import re
from typing import Mapping
from zipfile import ZipFile

from unstated.base.errors import UnstatedError
from unstated.facts.distributions.archives import Wheel
from unstated.facts.distributions.base import TEST_MODULES, Distribution, declares_a_namespace
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.installed_files import DistInfo
from unstated.model.facts import Package
from unstated.model.specs import name_in
from unstated.rulebook import Rulebook

_TOP_FILE = re.compile(r"\n([A-Za-z]\w*(?:/__init__)?\.py)(?=\n)")


def refuse_overwrites(wheels: Mapping[Package, str], environment: Environment, book: Rulebook) -> None:
    """Raise UnstatedError if one of the wheel files that are about to be installed would overwrite another package.

    Two builds of one project may overwrite each other. They only earn a warning after the install.
    """
    if not book.settings.infer:
        return
    installed = distributions(environment)
    replaced = {package.name for package in wheels}
    staying = [
        DistInfo(Package(name, version), folder)
        for name, (version, folder) in installed.items()
        if name not in replaced and folder.parent == environment.site
    ]
    claims: dict[str, Package] = {}
    for package, file in wheels.items():
        with ZipFile(file) as archive:  # one at a time: a process may have only so many open files
            new = Wheel(package, archive)
            for path in _TOP_FILE.findall(new.listing):
                if path in claims:
                    with ZipFile(wheels[claims[path]]) as earlier:
                        _refuse_if_unrelated(Wheel(claims[path], earlier), new, path, book)
                claims[path] = package
                if package.name not in installed and os.path.exists(environment.site / path):
                    for old in staying:
                        if old.has(path):
                            _refuse_if_unrelated(old, new, path, book)


def _refuse_if_unrelated(old: Distribution, new: Distribution, path: str, book: Rulebook) -> None:
    from unstated.rulebook.learned import inferred_rule

    rule = inferred_rule(old.package, new.name, "", conflicts=(new.name,))
    if _are_unrelated(old, new, path, book) and not book.is_skipped(rule):
        raise UnstatedError(
            f"nothing was changed: {old.package} and {new.package} would overwrite each other's files, such as "
            f"{path}.\nKeep just one of them, or go ahead at your own risk with UNSTATED_SKIP={rule.id}"
        )


def _are_unrelated(old: Distribution, new: Distribution, path: str, book: Rulebook) -> bool:
    """Return whether two distributions that ship the same file are unrelated projects with the same main module.

    They are related if one is a fork or a variant build of the other, or requires the other.
    """
    module = re.split(r"[/.]", path)[0]
    shorter, longer = sorted((old.name, new.name), key=len)
    if _is_a_fork(old, new, module) or longer.startswith(f"{shorter}-") or longer in book.variants(shorter):
        return False
    if not (_is_main(module, old) and _is_main(module, new)):
        return False
    if any(name_in(line) in (old.name, new.name) for line in (*old.requirements, *new.requirements)):
        return False
    codes = {old.code_of(path), new.code_of(path)}
    return len(codes) == 2 and not any(map(declares_a_namespace, codes))


def _is_a_fork(old: Distribution, new: Distribution, module: str) -> bool:
    """Return whether at least three, and at least half, of a package's source files are in both distributions."""

    def sources(distribution: Distribution) -> set[str]:
        return {path for path in distribution.files if path.startswith(f"{module}/") and path.endswith(".py")}

    return len(sources(old) & sources(new)) >= max(3, len(sources(old) | sources(new)) / 2)


def _is_main(module: str, distribution: Distribution) -> bool:
    """Return whether a module is the distribution's only public one, or is named after the distribution."""
    public = {name for name in distribution.outermost_modules if name[0] != "_" and "." not in name}
    if public.difference(TEST_MODULES) == {module}:
        return True
    return module.lower().replace("_", "") in distribution.name.replace("-", "")
