"""A scope says which of an environment's packages a command is responsible for, and what the user has asked for."""

from __future__ import annotations

from enum import Enum
from typing import Collection, Iterable, NamedTuple, Sequence


class Extent(Enum):
    """An extent says whether a command is responsible for the whole environment, or only for the changed packages."""

    WHOLE_ENVIRONMENT = "whole environment"  # as `fix` and `doctor` do
    CHANGED_PACKAGES = "changed packages"  # as an install does


class Scope(NamedTuple):
    """A scope holds the parts of the user's request, such as pins, that still apply after the installer finishes."""

    extent: Extent = Extent.WHOLE_ENVIRONMENT
    changed: frozenset[str] = frozenset()  # the packages that an install has just touched
    pins: Sequence[str] = ()  # the install's pins, which also hold for the installers that we start
    no_deps: bool = False
    excused: Collection[str] = ()  # the rules that have given way to the install's request, with a warning

    @classmethod
    def of_install(
        cls,
        changed: Iterable[str] = (),
        *,
        pins: Sequence[str] = (),
        no_deps: bool = False,
        excused: Collection[str] = (),
    ) -> Scope:
        """Return the scope of an install that has touched the named packages."""
        return cls(Extent.CHANGED_PACKAGES, frozenset(changed), pins, no_deps, excused)

    @property
    def is_whole(self) -> bool:
        """Return whether the command is responsible for every package in the environment."""
        return self.extent is Extent.WHOLE_ENVIRONMENT

    def concerns(self, *names: str) -> bool:
        """Return whether the command is responsible for any of the named packages."""
        return self.is_whole or not self.changed.isdisjoint(names)
