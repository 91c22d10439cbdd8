"""This module finds the commands that `make` would run for some targets, as far as a Makefile's text shows them."""

from __future__ import annotations

import re
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.model.source import Place, Source

_LINE = re.compile(r"(?:\\\r?\n|[^\r\n])+")
_VARIABLE = re.compile(r"(?:export +)?(\w+) *(\+|\?|:{0,2})= *(.*)")
_RULE = re.compile(r"([^\s:#=][^:#=]*)::?(?!=)([^#;]*)")
_REFERENCE = re.compile(r"\$\$|\$[({](\w+)[)}]")
_LONGEST = 10_000  # a line, once its variables are filled in


class _Rule(NamedTuple):
    """A rule holds a target's prerequisites and the lines of its recipe."""

    prerequisites: list[str]
    lines: list[tuple[str, Place]]


def recipe_lines(source: Source, arguments: Sequence[str]) -> Iterator[tuple[str, Place]]:
    """Yield the shell text of each line that `make` with these arguments runs, with its place."""
    rules, variables = _read(source)
    variables.update({found[1]: found[2] for word in arguments if (found := re.match(r"(\w+)=(.*)", word))})
    default = [name for name in rules if not name.startswith(".")][:1]
    targets = [word for word in arguments if word in rules] or default
    for target in targets:
        targets += [
            each for each in dict.fromkeys(rules[target].prerequisites) if each in rules and each not in targets
        ]
    for target in reversed(targets):
        for text, place in rules[target].lines:
            yield _expanded(text, variables).lstrip("@-+ \t"), place


def _read(source: Source) -> tuple[dict[str, _Rule], dict[str, str]]:
    rules: dict[str, _Rule] = {}
    variables = {"MAKE": "make"}
    current: list[_Rule] = []
    for line in _LINE.finditer(source.text):
        text = re.sub(r"\\\r?\n\s*", " ", line[0])
        if text.startswith("\t"):
            for rule in current:
                rule.lines.append((text.strip(), Place(source, *line.span())))
        elif assigned := _VARIABLE.match(text):
            name, sign, value = assigned.groups()
            before = variables.get(name, "") if sign == "+" else ""
            variables[name] = f"{before} {value.partition('#')[0]}".strip()
        elif found := _RULE.match(text):
            current = [rules.setdefault(name, _Rule([], [])) for name in found[1].split()[:20]]
            for rule in current:
                rule.prerequisites.extend(found[2].split())
    return rules, variables


def _expanded(text: str, variables: Mapping[str, str], depth: int = 0) -> str:
    """Fill in make's variables. One that the file does not set, or that a function computes, is left to the shell."""
    room = _LONGEST

    def value(found: re.Match[str]) -> str:
        nonlocal room
        if not found[1]:
            return "$"
        known = variables.get(found[1])
        if known is None or "$(shell" in known or depth > 3 or room < 0:
            return f"${{{found[1]}}}"
        filled = _expanded(known, variables, depth + 1)
        room -= len(filled) + 1
        return filled

    return _REFERENCE.sub(value, text)
