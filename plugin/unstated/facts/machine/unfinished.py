"""The markers by their earlier names."""

from __future__ import annotations

from pathlib import Path

from unstated.base import state
from unstated.facts.machine.environment import Environment


class Marker(state.Marker):
    """A marker, by its earlier constructors."""

    @classmethod
    def arriving(cls, environment: Environment) -> Marker:
        return cls(environment.state_files.arriving.path, 1)

    @classmethod
    def writing(cls, site: Path) -> Marker:
        return cls(state.HookFiles(site).installing.path, 1)

    def set(self, **fields: object) -> None:
        self.write(**fields)
