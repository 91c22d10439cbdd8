"""This module finds the program that a command really starts, and reads the command lines of pip and uv."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from unstated.facts.manifests import other_options, pip_options
from unstated.facts.manifests.arguments import Arguments, Given
from unstated.facts.manifests.shell import ASSIGNMENT, Command
from unstated.facts.manifests.words import Word, is_computed

SHELL = re.compile(r"(ba|da|a|z)?sh")
_WRAPPER = re.compile(
    r"(sudo|env|time|timeout|exec|command|nohup|nice|gosu|su-exec|retry) "
    r"|(conda|(micro)?mamba|poetry|pipenv|pdm|pixi|uv) run "
    r"|\$(?!\S*(?i:install))\S+ (?=(\S*/)?(pip[\d.]*|python[\d.]*|apt(-get)?|apk) )"  # such as $SUDO
)
_PROGRAM = re.compile(
    rf"(pip|python|pypy)[\d.]*|uv|conda|(micro)?mamba|apt(-get)?|apk|poetry|pdm|pipenv|{SHELL.pattern}"
)
# `python -m pip`, with the interpreter's own options before it.
_MODULE = re.compile(
    r"(?:-[WX] ?\S+ |-[A-Za-ln-z]+ |-3[\d.]* )*-[A-Za-ln-z]*m ?(pip|uv|pipenv|poetry|pdm|conda)(?= |$)"
)


class PipCommand(NamedTuple):
    """A pip command is a parsed run of `pip` or of `uv pip`."""

    program: Literal["pip", "uv"]
    subcommand: str
    words: list[Word]  # those that `arguments` counts, which are all but the program and its subcommand
    arguments: Arguments

    def value_of(self, option: Given) -> Word:
        """Return an option's value as a word, which has its place in the file."""
        return self.words[option.position].tail(option.value)


def program_of(word: Word) -> str:
    """Return the name of the program that a word names, without its folder."""
    return PurePosixPath(word.text.replace("\\", "/")).name.removesuffix(".exe")


def line_of(words: list[Word]) -> str:
    """Return a command's first words as one text for patterns to match, with spaces only between the words."""
    texts = [*map(program_of, words[:1]), *(word.text for word in words[1:20])]
    return " ".join(re.sub(r"\s", "_", text) for text in texts)


def unwrapped(command: Command) -> Command:
    """Return the command without a program that only starts another, such as `sudo -H` or `conda run -n x`."""
    words = command.words
    wrapper = _WRAPPER.match(line_of(words))
    if not wrapper:
        return command
    own = wrapper[0].count(" ")
    known = (n for n, word in enumerate(words) if n >= own and _PROGRAM.fullmatch(program_of(word)))
    plain = (n for n, word in enumerate(words) if n >= own and not re.match(r"-|\w+=|\d", word.text))
    start = next((n for n in known if not ASSIGNMENT.match(words[n].text)), None) or next(plain, 0)
    assigned = {found[1]: found[2] for word in words[:start] if (found := ASSIGNMENT.match(word.text))}
    return command._replace(words=words[start:], variables={**command.variables, **assigned})


def without_interpreter(words: list[Word]) -> list[Word]:
    """Turn `python -m pip …` into `pip …`, and do the same for other installers."""
    is_python = re.fullmatch(r"(python|pypy|py)[\d.]*t?", program_of(words[0])) or is_computed(words[0].text)
    module = _MODULE.match(line_of(words).partition(" ")[2]) if is_python else None
    if not module:
        return words
    position = module[0].count(" ") + 1
    return [words[position].tail(module[1]), *words[position + 1 :]]


def pip_command(words: list[Word]) -> PipCommand | None:
    """Parse `pip [options] SUBCOMMAND …` or `uv [options] pip SUBCOMMAND …`. Return None for any other command."""
    program, rest = program_of(words[0]), words[1:]
    if program == "uv":
        texts = [word.text for word in rest]
        first = _subcommand_position(other_options.UV.parse(texts, until_argument=True), texts, "pip")
        if first is None or texts[first] != "pip":
            return None
        del rest[first]
    elif not re.fullmatch(r"pip-?[\d.]*|\$\{?(?i:\w*pip[\d_]*(cmd|bin|exe)?)\}?", program):
        return None
    texts = [word.text for word in rest]
    table = other_options.UV if program == "uv" else pip_options.general_options()
    position = _subcommand_position(table.parse(texts, until_argument=True), texts, "install")
    if position is None:
        return None
    subcommand = texts.pop(position)
    del rest[position]
    if program == "uv":
        return PipCommand("uv", subcommand, rest, table.parse(texts))
    if subcommand in ("install", "wheel", "uninstall", "config"):
        table = pip_options.command_options(subcommand)
    return PipCommand("pip", subcommand, rest, table.parse(texts))


def _subcommand_position(arguments: Arguments, texts: list[str], usual: str) -> int | None:
    """Return the position of the subcommand among a command's words, if there is one.

    A word that may be the value of an unknown option is skipped, unless it is the `usual` subcommand.
    """
    return next((n for n in arguments.positions if n not in arguments.in_doubt or texts[n] == usual), None)
