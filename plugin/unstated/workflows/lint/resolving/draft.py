"""A draft gathers what the resolves of conda's packages and of pip's find, until it becomes a solution."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Iterable, Mapping, NamedTuple, Sequence

from unstated.facts.manifests.entries import Entry
from unstated.model.findings import Finding
from unstated.workflows.lint.installs.solution import Pin


class Failure(NamedTuple):
    """A failure is a finding that an install would not get through, with all the lines that have a part in that."""

    finding: Finding
    entries: Sequence[Entry]


class Gap(NamedTuple):
    """A gap is a reason why the resolve could not see something, such as an outage."""

    cause: str
    is_outage: bool  # a later run may see it


@dataclass
class Draft:
    """A draft holds the pins so far, what has failed, and what has not been seen."""

    pins: dict[str, Pin] = field(default_factory=dict)
    from_conda: dict[str, Pin] = field(default_factory=dict)
    hidden_from_pip: set[str] = field(default_factory=set)  # the keys of the conda packages that are no distributions
    unseen: dict[str, str] = field(default_factory=dict)
    stand_ins: set[str] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)
    gaps: dict[Gap, dict[str, Entry]] = field(default_factory=dict)  # the packages that each is about, with their lines
    has_conflict: bool = False

    def copy(self) -> Draft:
        """Return a draft that can go on without changing this one."""
        return replace(
            self,
            pins=dict(self.pins),
            hidden_from_pip=set(self.hidden_from_pip),
            unseen=dict(self.unseen),
            stand_ins=set(self.stand_ins),
            failures=list(self.failures),
            gaps={gap: dict(lines) for gap, lines in self.gaps.items()},
        )

    def add_gap(self, gap: Gap, key: str, entry: Entry) -> None:
        """Note that something was not seen of one package, or of no package in particular if `key` is empty."""
        self.gaps.setdefault(gap, {}).setdefault(key, entry)

    def assume(self, pins: Mapping[str, Pin], gap: Gap | None) -> None:
        """Add pins that were not resolved. With no gap, a failure tells the user why."""
        for key, pin in pins.items():
            self.pins[key] = pin
            self.unseen[key] = gap.cause if gap else "it was not resolved"
            if gap:
                self.add_gap(gap, key, pin.entry)


def traced(roots: Iterable[tuple[str, Entry]], children: Mapping[str, Iterable[str]]) -> dict[str, tuple[Entry, str]]:
    """Return, for each package that the roots lead to, the nearest line and the package that it is reached through."""
    found: dict[str, tuple[Entry, str]] = {}
    for name, entry in roots:
        found.setdefault(name, (entry, ""))
    pending = list(found)
    for name in pending:
        entry, _ = found[name]
        for child in children.get(name, ()):
            if child not in found:
                found[child] = entry, name
                pending.append(child)
    return found
