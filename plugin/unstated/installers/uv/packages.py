"""This module words what uv is told of single packages: their metadata, and their builds' config settings."""

from __future__ import annotations

import re
from typing import Any, Iterable, Mapping

from unstated._compat import InvalidRequirement, Requirement
from unstated.model.facts import Package
from unstated.model.specs import name_in


def package_settings(
    metadata: Iterable[Mapping[str, Any]], config_settings: Iterable[tuple[str, str]]
) -> Mapping[str, Any]:
    """Return the keys of uv.toml that give uv some releases' metadata, and each named package's `KEY=VALUE` settings.

    A resolve and the install that follows it both need them.
    """
    values: dict[tuple[str, str], list[str]] = {}
    for name, setting in config_settings:
        key, _, value = setting.partition("=")
        values.setdefault((name, key), []).append(value)
    tables: dict[str, dict[str, object]] = {}
    for (name, key), given in values.items():
        tables.setdefault(name, {})[key] = given[0] if len(given) == 1 else given
    settings: dict[str, Any] = {"dependency-metadata": list(metadata)}
    if tables:
        settings["config-settings-package"] = tables
    return settings


def lenient_metadata(package: Package, requirements: Iterable[str]) -> Mapping[str, Any]:
    """Return a release's metadata for uv, with each malformed range dropped from its requirements."""
    requires = []
    for line in requirements:
        try:
            requires.append(str(Requirement(line)))
        except InvalidRequirement:
            head, separator, marker = line.partition(";")
            requires.append(f"{name_in(head)}{separator}{marker}")
    extras = sorted(set(re.findall(r"extra *== *['\"](.+?)['\"]", " ".join(requires))))
    return {"name": package.name, "version": package.version, "requires-dist": requires, "provides-extra": extras}
