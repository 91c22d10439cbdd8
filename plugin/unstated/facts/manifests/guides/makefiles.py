"""This module finds the shell commands that `make` would run for a target. Nothing is run."""

from __future__ import annotations

import os
import re
from typing import Iterator, NamedTuple

from unstated.facts.manifests.excerpts import Excerpt, characters_at
from unstated.model.source import Source

_LINE = re.compile(r"(?:\\\r?\n|[^\r\n])+")
_VARIABLE = re.compile(r"(?:export +)?(\w+) *([:?+]{0,2})= *(.*)")
_CONDITION = re.compile(r" *(?:(else) *)?(ifeq|ifneq|ifdef|ifndef|endif|$)")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?!=)([^#;]*)")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
_DEEPEST = 20  # targets that depend on each other


class _Rule(NamedTuple):
    prerequisites: list[str]
    recipe: list[tuple[int, int]]


def _lines_for_this_system(text: str) -> Iterator[re.Match[str]]:
    """Yield the logical lines, less those of a branch that a test for Windows rules out. Other branches all count."""
    branches: list[bool | None] = []  # whether each open branch is taken, if that is known
    for line in _LINE.finditer(text):
        condition = _CONDITION.match(line[0].partition("#")[0].rstrip()) if line[0].strip(" ")[:1] != "#" else None
        is_else, test = condition.groups() if condition else (None, "")
        if is_else and branches:
            branches[-1] = None if branches[-1] is None else not branches[-1]
        elif test == "endif":
            del branches[-1:]
        elif test:
            branches.append((test == "ifeq") == (os.name == "nt") if "Windows_NT" in line[0] else None)
        elif False not in branches:
            yield line


class Makefile:
    """A Makefile has rules and plain variables. Its functions and patterns are not evaluated."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._rules: dict[str, _Rule] = {}
        self.variables = {"MAKE": "make", "CURDIR": "."}
        rule = None
        for line in _lines_for_this_system(source.text):
            if line[0].startswith("\t"):
                if rule:
                    rule.recipe.append(line.span())
            elif variable := _VARIABLE.fullmatch(" ".join(re.sub(r"\\\r?\n", " ", line[0]).partition(" #")[0].split())):
                name, kind, value = variable.groups()
                if kind == "+":
                    self.variables[name] = self._expanded(f"{self.variables.get(name, '')} {value}".strip())
                else:
                    self.variables.setdefault(name, self._expanded(value))
            elif heading := _RULE.match(line[0]):
                rule = _Rule(self._expanded(heading[2]).split(), [])
                self._rules.update(dict.fromkeys(self._expanded(heading[1]).split(), rule))

    @property
    def default(self) -> str:
        """Return the target that a bare `make` builds."""
        return next((target for target in self._rules if not target.startswith(".")), "")

    def has(self, target: str) -> bool:
        return target in self._rules

    def commands(self, target: str) -> Iterator[Excerpt]:
        """Yield the text of each shell that is started for a target, those of its prerequisites first."""
        return self._commands(target, set(), 0)

    def _commands(self, target: str, made: set[str], depth: int) -> Iterator[Excerpt]:
        if target in made or target not in self._rules or depth > _DEEPEST:
            return
        made.add(target)
        for prerequisite in self._rules[target].prerequisites:
            yield from self._commands(prerequisite, made, depth + 1)
        for start, end in self._rules[target].recipe:
            line = Excerpt.of(self._source, characters_at(self._source, start, end))
            line = line.substituted(re.compile(r"^[\s@+-]+|\r"), "")
            yield line.substituted(_REFERENCE, r"${\1}").substituted(re.compile(r"\$\$"), "$")

    def _expanded(self, text: str) -> str:
        """Fill in the variables that are known. A value that a function computes stays unknown."""
        if "$(shell" in text:
            return "${_}"
        return _REFERENCE.sub(lambda found: self.variables.get(found[1], found[0]), text[:2000])[:2000]
