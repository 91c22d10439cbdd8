"""This module declares what the planner asks of the rulebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping, Protocol

if TYPE_CHECKING:
    from unstated.model.cuda import CudaTables
    from unstated.model.obstacles import Obstacles
    from unstated.model.rules import Rule
    from unstated.model.specs import Need
    from unstated.model.tables import Names, Provider


class Knowledge(Protocol):
    """This protocol is the part of Rulebook that the planner uses, so that it need not import code that reads files."""

    @property
    def names(self) -> Names: ...
    @property
    def cuda(self) -> CudaTables: ...
    @property
    def obstacles(self) -> Obstacles: ...
    @property
    def providers(self) -> Mapping[str, Provider]: ...
    def provider(self, need: Need) -> Provider: ...
    def rules_for(self, package: str) -> list[Rule]: ...
    def coverers(self, package: str) -> list[str]: ...
    def is_skipped(self, rule: Rule) -> bool: ...
