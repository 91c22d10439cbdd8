"""This module defines the two ecosystems. pip and uv install from PyPI, and conda, mamba and pixi from channels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from unstated.model.specs import Need, Spec
from unstated.model.versions import conda_spec

if TYPE_CHECKING:
    from unstated.model.tables import Names, Provider


class Ecosystem(Protocol):
    """An ecosystem is what the planner may know of an installer: how its packages are named, and what they bring."""

    name: str
    builds_from_source: bool
    solves_needs: bool  # the programs and libraries that its packages need are packages in the same solve

    def spell(self, spec: Spec, names: Names) -> str:
        """Return the spec as a user of this ecosystem would type it."""

    def supplier(self, need: Need, provider: Provider, platform: str, names: Names) -> Spec | None:
        """Return this ecosystem's package that meets the need, or None."""


class _Pypi:
    name, builds_from_source, solves_needs = "pip", True, False

    def spell(self, spec: Spec, names: Names) -> str:
        return str(spec)

    def supplier(self, need: Need, provider: Provider, platform: str, names: Names) -> Spec | None:
        return Spec.parse(provider.wheel + (need.versions or provider.versions)) if provider.wheel else None


class _CondaChannels:
    name, builds_from_source, solves_needs = "conda", False, True

    def spell(self, spec: Spec, names: Names) -> str:
        return conda_spec(names.conda(spec), spec.versions, spec.build)

    def supplier(self, need: Need, provider: Provider, platform: str, names: Names) -> Spec | None:
        name = provider.conda_package(platform)
        return names.spec(name, need.versions or provider.versions) if name else None


PYPI: Ecosystem = _Pypi()
CONDA_CHANNELS: Ecosystem = _CondaChannels()
ECOSYSTEMS = {each.name: each for each in (PYPI, CONDA_CHANNELS)}
