"""This module splits a command of uv, Poetry, pixi or mamba into its parts.

The tool's own help tells which options take a value.
"""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.base.processes import query

_IN_HELP = re.compile(r"(?m)^ {1,10}(?:(-\w), +)?(--[\w-]+)(?:,--[\w-]+)*([ =][<A-Z])?")


class Option(NamedTuple):
    """An option is known by its long name, whichever spelling the user has typed."""

    name: str
    takes_value: bool


class Argument(NamedTuple):
    """An argument is an option with its long name and its value, or a plain word, whose name is empty."""

    name: str
    value: str | None = None

    @property
    def word(self) -> str:
        """Return the argument as one word, such as `--name=value`."""
        return "=".join(part for part in (self.name or None, self.value) if part is not None)


class ToolCommand(NamedTuple):
    """A ToolCommand is a user's install command. Its `arguments` are those from both sides of the `verb`."""

    program: str
    verb: str
    arguments: Sequence[Argument]

    @property
    def tool(self) -> str:
        """Return the name of the command's tool, such as `uv`."""
        return Path(self.program).stem

    def has(self, *names: str) -> str:
        """Return the name of the first of these options that the command has, or an empty string."""
        return next((each.name for each in self.arguments if each.name in names), "")

    def values(self, *names: str) -> list[str]:
        """Return the values of these options. The empty name gives the plain words."""
        return [each.value for each in self.arguments if each.name in names and each.value is not None]

    def value(self, *names: str) -> str:
        """Return the last value of these options, or an empty string."""
        return "".join(self.values(*names)[-1:])

    def words(self, *names: str) -> tuple[str, ...]:
        """Return these options with their values, as words for another run of the tool."""
        return tuple(each.word for each in self.arguments if each.name in names)

    def without(self, *names: str) -> ToolCommand:
        """Return the command without these options."""
        return self._replace(arguments=[each for each in self.arguments if each.name not in names])

    def plus(self, *arguments: Argument) -> ToolCommand:
        """Return the command with more arguments."""
        return self._replace(arguments=[*self.arguments, *arguments])

    @property
    def argv(self) -> list[str]:
        """Return words that mean the same to uv as the words that the user typed."""
        return [self.program, *self.verb.split(), *(each.word for each in self.arguments)]


def read_command(
    program: str, arguments: Sequence[str], verbs: Sequence[str], unlisted: Mapping[str, Option]
) -> ToolCommand | None:
    """Split a tool's arguments into a verb and the rest, or return None if the verb is not one of `verbs`.

    `unlisted` has the spellings of options that the tool takes, and that its help leaves out.
    """
    if not any(verb.split()[-1] in arguments for verb in verbs):  # this saves asking the tool for its help
        return None

    def options(verb: str) -> Mapping[str, Option]:
        return {**options_of(program, verb), **unlisted}

    words = iter(arguments)
    verb = ""
    before: list[Argument] = []
    for word in words:
        if word.startswith("-"):
            before += _options_in(word, words, options(verb))
            continue
        verb = f"{verb} {word}".lstrip()
        if verb in verbs:
            return ToolCommand(program, verb, [*before, *_arguments_in(words, options(verb))])
        if not any(each.startswith(f"{verb} ") for each in verbs):
            break
    return None


@lru_cache(maxsize=None)
def options_of(program: str, verb: str) -> Mapping[str, Option]:
    """Return the options that a subcommand's help lists, by each of their spellings."""
    text = re.sub(r"\x1b\[[\d;]*m", "", query(program, *verb.split(), "-h").stdout)
    found: dict[str, Option] = {}
    for short, name, value in _IN_HELP.findall(text):
        option = found.setdefault(name, Option(name, bool(value)))
        if short:
            found[short] = option
    return found


def _arguments_in(words: Iterator[str], options: Mapping[str, Option]) -> Iterator[Argument]:
    """Yield the arguments in the words that follow a verb."""
    for word in words:
        if word == "--":
            yield from (Argument("", each) for each in words)
        elif word.startswith("-") and word != "-":
            yield from _options_in(word, words, options)
        else:
            yield Argument("", word)


def _options_in(word: str, following: Iterator[str], options: Mapping[str, Option]) -> Iterator[Argument]:
    """Yield the options in one word, which can hold several short options and the value of the last.

    A value that the word lacks is taken from `following`.
    """
    if word.startswith("--"):
        spelling, equals, value = word.partition("=")
        option = options.get(spelling, Option(spelling, False))
        if equals:
            yield Argument(option.name, value)
        else:
            yield Argument(option.name, next(following, None) if option.takes_value else None)
        return
    for number, letter in enumerate(word[1:], 2):
        option = options.get(f"-{letter}", Option(f"-{letter}", False))
        if option.takes_value:
            yield Argument(option.name, word[number:].removeprefix("=") or next(following, None))
            return
        yield Argument(option.name)
