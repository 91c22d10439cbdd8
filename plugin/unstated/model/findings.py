"""A finding is something that is wrong, or worth knowing. Every check yields findings, whatever it reads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple

from unstated.model.facts import Package
from unstated.model.source import Place

if TYPE_CHECKING:
    from unstated.model.rules import Rule

Severity = Literal["error", "warning", "note"]
ERROR: Final[Severity] = "error"
WARNING: Final[Severity] = "warning"
NOTE: Final[Severity] = "note"
SEVERITIES = (ERROR, WARNING, NOTE)


class Edit(NamedTuple):
    """An edit is new text for a place in a user's file."""

    place: Place
    text: str


class Fix(NamedTuple):
    """A fix is the set of edits that settles a finding in a user's file."""

    edits: tuple[Edit, ...]
    safe: bool  # it does what the file already meant, and overrules nothing that the file says


def fix(*edits: Edit | None, safe: bool) -> Fix | None:
    """Return the fix that makes all of the edits, or None if any edit can't be made in this file's layout."""
    return None if None in edits else Fix(tuple(filter(None, edits)), safe)


class Finding(NamedTuple):
    """A finding reports one fault. Its `message` and `advice` are for people, and code decides by the other fields."""

    code: str
    message: str
    severity: Severity = ERROR
    place: Place = Place.at("")
    package: Package = Package("", "")  # whose fault it is
    rule: Rule | None = None  # the one that is broken, or an inferred one that would put an environment right
    fix: Fix | None = None  # what would put a file right
    advice: str = ""
    error: str = ""  # what the user would meet
    source: str = ""
    sure: bool = True
    reached_from: tuple[str, ...] = ()  # the packages whose import runs into it
    entry: str = ""  # the module to import in order to run into it, where that is known
    module: str = ""  # the module, library or file that is missing, or that lacks `symbol`
    symbol: str = ""
    provider: Package | None = None  # another release of this would do; its releases have yet to be searched
    companion: Package | None = None  # an optional dependency whose release the package's extras exclude
    platforms: tuple[str, ...] = ()  # those that a file was linted for, and on which the finding holds

    @property
    def key(self) -> tuple[str, ...]:
        """Return a value that is equal for two findings of the same fault, such as before and after a repair."""
        return self.package.name, self.module or self.code, self.symbol

    def advice_after(self, said: str) -> str:
        """Return the advice, or "" if it quotes commands and each of them is a "Type:" line of what has been said."""
        commands = self.advice.split("`")[1::2]
        return "" if commands and all(f"Type: {command}" in said for command in commands) else self.advice


class Code(NamedTuple):
    """A code names a kind of finding, and holds what `unstated explain` says of that kind."""

    id: str
    name: str
    explanation: str

    def at(self, place: Place, message: str, severity: Severity = ERROR, **facts: Any) -> Finding:
        """Return a finding of this kind at a place. `facts` are further fields of the finding."""
        return Finding(self.id, message, severity, place, **facts)
