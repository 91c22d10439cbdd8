"""A solution lists the packages that conda and pip would install from a file, and says why each is there."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Mapping, NamedTuple, Protocol, Sequence

from unstated.facts.manifests.entries import Entry
from unstated.model.ecosystems import Ecosystem
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.planner.resolution import PackageFile

if TYPE_CHECKING:
    from unstated.installers.protocol import Release


class Pin(NamedTuple):
    """A pin is one release that would be installed, with the user's line that brings it in."""

    package: Package
    file: PackageFile | None  # None for a folder, a repository, and a package whose index was not read
    entry: Entry
    requires: tuple[Spec, ...] = ()  # what it declares for this target, named by the keys of `Solution.pins`
    parent: str = ""  # the key of the package that brings it in; "" if `entry` names the package itself
    date: str = ""  # when its file was uploaded, as an ISO date and time, where the index or channel tells

    @property
    def ecosystem(self) -> Ecosystem:
        return self.package.ecosystem


class Range(NamedTuple):
    """A range is the bound that a line of the file, or another package, puts on a package."""

    spec: Spec
    entry: Entry  # the line itself, or the line that brings `by` in
    by: Package | None = None  # None for a line of the file


class Origin(Protocol):
    """An origin is the resolver that made a solution, and that can be asked about others like it."""

    def releases(self, pin: Pin) -> list[Release]:
        """Return the releases of a pin's package that suit the target, newest first."""

    def resolve_with(self, specs: Sequence[Spec], instead: Sequence[Spec]) -> Solution | None:
        """Resolve the file again with more bounds, and return None unless that finds a solution."""


@dataclass(frozen=True)
class Solution:
    """A solution holds the pins of one environment, by the names under which the rules know their packages.

    The pins are in the order of their install, so conda's come first. A conda package with several such names has a
    pin under each of them.
    """

    pins: Mapping[str, Pin]
    origin: Origin
    from_conda: Mapping[str, Pin] = field(default_factory=dict)  # before pip's half has replaced any
    lines: Mapping[str, Sequence[Entry]] = field(default_factory=dict)  # those that name each package
    # The cause for each package whose own requirements are unknown. Anything may come with such a package.
    unseen: Mapping[str, str] = field(default_factory=dict)
    # The packages that a real install may take another release or build of, as where a channel did not answer.
    stand_ins: frozenset[str] = frozenset()

    @cached_property
    def packages(self) -> dict[str, Package]:
        return {key: pin.package for key, pin in self.pins.items()}

    def chain(self, key: str) -> list[Package]:
        """Return the shortest chain of packages from a line of the file down to a package, which ends the chain."""
        found: list[Package] = []
        while key in self.pins and self.pins[key].package not in found:
            found.insert(0, self.pins[key].package)
            key = self.pins[key].parent
        return found

    def ranges_on(self, key: str) -> list[Range]:
        """Return each line and each package that asks for a package, the lines first. A range may be empty."""
        own = [Range(Spec(key, entry.versions, entry.name), entry) for entry in self.lines.get(key, ())]
        return [*own, *self._declared.get(key, ())]

    @cached_property
    def _declared(self) -> dict[str, list[Range]]:
        found: dict[str, list[Range]] = {}
        for pin in self.pins.values():
            for spec in pin.requires:
                found.setdefault(spec.name, []).append(Range(spec, pin.entry, pin.package))
        return found

    def releases(self, key: str) -> list[Release]:
        """Return a package's releases that suit the target and the date, newest first, the pinned one among them.

        They are from where the pin is from. Raise Unreachable if they can't be listed.
        """
        return self.origin.releases(self.pins[key])

    def resolve_with(self, extra_specs: Sequence[Spec] = (), *, instead: Sequence[Spec] = ()) -> Solution | None:
        """Return the solution of the file with more lines, or None unless one is found.

        Each spec goes to the installer that its package comes from. A package that is absent is added, by pip if the
        file has lines for pip and `Spec.build` is empty, and otherwise by conda. The specs of `instead` replace the
        file's own lines on their packages.
        """
        return self.origin.resolve_with(extra_specs, instead)
