"""A term is an expression, cut down to what tells which module, class or function it stands for.

An expression that tells nothing of the kind has None for its term.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Union


@dataclass(frozen=True)
class Global:
    """This term is a name at the top level of the module in which it is written."""

    name: str


@dataclass(frozen=True)
class Imported:
    """This term is a module, or a name that is imported from one. The module's name may begin with dots."""

    module: str
    name: str = ""


@dataclass(frozen=True)
class Attribute:
    """This term is an attribute of another term."""

    of: Term
    name: str


@dataclass(frozen=True)
class Result:
    """This term is what a call of another term returns."""

    of: Term


@dataclass(frozen=True)
class Annotated:
    """This term is an instance of a class or of a subclass, as `self` and an annotated parameter are."""

    of: Term


@dataclass(frozen=True)
class Super:
    """This term is `super()` in a method of a class."""

    of: Term


@dataclass(frozen=True)
class Parameter:
    """This term is a function's parameter that has no annotation. A hook's specification may still give its type."""

    function: str
    name: str


@dataclass(frozen=True)
class Defaulted:
    """This term is a parameter that stands for another term, unless the caller gives it a value."""

    name: str
    of: Term


Term = Union[Global, Imported, Attribute, Result, Annotated, Super, Parameter, Defaulted, None]


class Arguments(NamedTuple):
    """The arguments of a call, without their values."""

    positional: int = 0
    keywords: tuple[str, ...] = ()
    is_open: bool = False  # `*` or `**` may supply more
    passes_on: str = ""  # the variable that follows `**`
    defaulted: tuple[
        str, ...
    ] = ()  # the keywords that pass on the caller's parameter of that name, which has a default


class Use(NamedTuple):
    """A use is a place where code reads, imports or calls something."""

    line: int
    term: Term
    arguments: Arguments | None  # None if it is no call
    is_usual: bool  # it runs when the function is called with its defaults, as far as reading can tell
    is_guarded: bool  # a test of a version or a feature decides whether it runs, or it is a fallback
    caught: tuple[str, ...]  # the exceptions that a handler around it makes up for
    assumes: tuple[str, ...]  # the parameters on whose defaults `is_usual` rests


class Signature(NamedTuple):
    """A signature holds the names of a function's parameters."""

    positional: tuple[str, ...]
    positional_only: int
    keyword_only: tuple[str, ...]
    required: frozenset[str]
    takes_more_positional: bool
    more_keywords: str  # the name of the `**` parameter, if there is one

    @property
    def keywords(self) -> tuple[str, ...]:
        """Return the parameters that can be given by name."""
        return (*self.positional[self.positional_only :], *self.keyword_only)

    def bound(self) -> Signature:
        """Return the signature without its first parameter, as a bound method has it."""
        return self._replace(
            positional=self.positional[1:],
            positional_only=max(self.positional_only - 1, 0),
            required=self.required.difference(self.positional[:1]),
        )

    def unknown_keywords(self, arguments: Arguments) -> list[str]:
        """Return the keywords of a call that name no parameter. A `**` parameter would take them."""
        return [keyword for keyword in arguments.keywords if keyword not in self.keywords]

    def is_overfilled(self, arguments: Arguments) -> bool:
        """Return whether a call has more positional arguments than there is room for."""
        return arguments.positional > len(self.positional) and not self.takes_more_positional

    def unfilled(self, arguments: Arguments) -> list[str]:
        """Return the required parameters to which a call is sure to give no value."""
        if arguments.is_open:
            return []
        return sorted(self.required.difference(self.positional[: arguments.positional], arguments.keywords))

    def supplied(self, arguments: Arguments) -> set[str]:
        """Return the parameters to which a call gives a value of its own."""
        return {*self.positional[: arguments.positional], *arguments.keywords}.difference(arguments.defaulted)

    def accepts(self, arguments: Arguments) -> bool:
        """Return whether Python could bind a call's arguments to the parameters."""
        has_strays = bool(self.unknown_keywords(arguments)) and not self.more_keywords
        return not (has_strays or self.is_overfilled(arguments) or self.unfilled(arguments))
