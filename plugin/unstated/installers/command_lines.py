"""A command of uv, Poetry, pixi or mamba is split into its parts. Which options take a value is asked of the tool."""

from __future__ import annotations

import re
import shutil
from functools import lru_cache
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.base.processes import query
from unstated.facts.machine.project import PIXI, POETRY, UV

MAMBAS = ("mamba", "micromamba")
_OF_MAMBA = [f"{group}{verb}" for group in ("", "env ") for verb in ("create", "install", "update")]
_INSTALLING = {
    UV: ["add", "sync", "pip install"],
    POETRY: ["add", "install", "sync", "update"],
    PIXI: ["add", "install", "update", "a", "i"],
    **dict.fromkeys(MAMBAS, _OF_MAMBA),
}
_IN_HELP = re.compile(r"(?m)^ {1,10}(?:(-\w), +)?(--[\w-]+)(?:,--[\w-]+)*([ =][<A-Z])?")


class Option(NamedTuple):
    """A tool has an option with this long name."""

    name: str
    takes_value: bool


# uv takes these spellings, and its help leaves them out.
_UNLISTED = {
    "--requirement": Option("--requirements", True),
    "--constraint": Option("--constraints", True),
    "--override": Option("--overrides", True),
    "--build-constraint": Option("--build-constraints", True),
    "--config-settings": Option("--config-setting", True),
    "--trusted-host": Option("--allow-insecure-host", True),
    "--no-cache-dir": Option("--no-cache", False),
    **{name: Option(name, True) for name in ("--python-preference", "--python-fetch", "--preview-features")},
}


class Argument(NamedTuple):
    """It is an option by its long name, or a plain word, which has no name."""

    name: str
    value: str | None = None

    @property
    def word(self) -> str:
        """Returns it as one word."""
        return "=".join(part for part in (self.name or None, self.value) if part is not None)


class ToolCommand(NamedTuple):
    """A tool is told to install. The `arguments` are those from both sides of the `verb`."""

    program: str
    verb: str
    arguments: Sequence[Argument]

    @property
    def tool(self) -> str:
        """Returns the tool's name."""
        return Path(self.program).stem

    def has(self, *names: str) -> str:
        """Returns the first of these options that is given, or nothing."""
        return next((each.name for each in self.arguments if each.name in names), "")

    def values(self, *names: str) -> list[str]:
        """Returns the values of these options. The empty name gives the plain words."""
        return [each.value for each in self.arguments if each.name in names and each.value is not None]

    def value(self, *names: str) -> str:
        """Returns the last value of these options, or nothing."""
        return "".join(self.values(*names)[-1:])

    def words(self, *names: str) -> tuple[str, ...]:
        """Returns these options, to be given to another run."""
        return tuple(each.word for each in self.arguments if each.name in names)

    def without(self, *names: str) -> ToolCommand:
        """Returns the command without these options."""
        return self._replace(arguments=[each for each in self.arguments if each.name not in names])

    def plus(self, *arguments: Argument) -> ToolCommand:
        """Returns the command with more arguments."""
        return self._replace(arguments=[*self.arguments, *arguments])

    @property
    def argv(self) -> list[str]:
        """Returns words that mean the same to uv as those that the user typed."""
        return [self.program, *self.verb.split(), *(each.word for each in self.arguments)]


def install_in(command: Sequence[str]) -> ToolCommand | None:
    """Reads a command, if it is an install of a tool that we know."""
    program, words = str(Path(shutil.which(command[0]) or command[0]).absolute()), iter(command[1:])
    verbs = _INSTALLING.get(Path(program).stem, [])
    if not any(verb.split()[-1] in command[1:] for verb in verbs):
        return None
    verb = ""
    arguments: list[Argument] = []
    for word in words:
        if word.startswith("-"):
            arguments += _options_in(word, words, options_of(program, verb))
            continue
        verb = f"{verb} {word}".lstrip()
        if verb in verbs:
            return ToolCommand(program, verb, [*arguments, *_arguments_in(words, options_of(program, verb))])
        if not any(each.startswith(f"{verb} ") for each in verbs):
            break
    return None


@lru_cache(maxsize=None)
def options_of(program: str, verb: str) -> Mapping[str, Option]:
    """Returns the options of a subcommand, by each of their spellings."""
    found = dict(_UNLISTED) if Path(program).stem == UV else {}
    for short, name, value in _IN_HELP.findall(
        re.sub(r"\x1b\[[\d;]*m", "", query(program, *verb.split(), "-h").stdout)
    ):
        option = found.setdefault(name, Option(name, bool(value)))
        found.update({short: option} if short else {})
    return found


def _arguments_in(words: Iterator[str], options: Mapping[str, Option]) -> Iterator[Argument]:
    for word in words:
        if word == "--":
            yield from (Argument("", each) for each in words)
        elif word.startswith("-") and word != "-":
            yield from _options_in(word, words, options)
        else:
            yield Argument("", word)


def _options_in(word: str, following: Iterator[str], options: Mapping[str, Option]) -> Iterator[Argument]:
    """One word can hold several short options, and the last one's value."""
    if word.startswith("--"):
        spelling, equals, value = word.partition("=")
        option = options.get(spelling, Option(spelling, False))
        yield Argument(option.name, value if equals else next(following, None) if option.takes_value else None)
        return
    for number, letter in enumerate(word[1:], 2):
        option = options.get(f"-{letter}", Option(f"-{letter}", False))
        if option.takes_value:
            yield Argument(option.name, word[number:].removeprefix("=") or next(following, None))
            return
        yield Argument(option.name)
