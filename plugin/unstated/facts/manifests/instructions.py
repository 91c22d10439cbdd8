"""This module splits a Dockerfile into its instructions, by the rules of BuildKit's parser."""

from __future__ import annotations

import json
import re
from typing import Iterator, NamedTuple

from unstated.facts.manifests.excerpts import Character, Excerpt, characters_at, json_characters
from unstated.model.source import Place, Source

_WORD = re.compile(r"""(?:\d*<<-?[ \t]*)?(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
_HERE_DOCUMENT = re.compile(r"(\d*)<<(-?)([ \t]*)([^<]+)")


class HereDocument(NamedTuple):
    """A here-document is text that an instruction holds in the lines that follow it."""

    name: str
    span: tuple[int, int]  # of its `<<NAME` in the instruction's arguments
    body: Excerpt


class Instruction(NamedTuple):
    """An instruction is one command of a Dockerfile, with its continuation lines joined."""

    keyword: str  # in capitals; empty if the line starts with no word
    flags: list[str]  # such as --from=build
    arguments: Excerpt
    documents: list[HereDocument]

    def json_arguments(self) -> list[tuple[Excerpt, Place]] | None:
        """Return each argument, with its place including the quotes, or None if the arguments are no JSON list."""
        arguments = self.arguments
        try:
            listed = json.loads(arguments.text)
        except (ValueError, RecursionError):
            return None
        if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
            return None
        strings = []
        for found in re.finditer(r'"((?:\\.|[^"\\])*)"', arguments.text):
            decoded = json_characters(arguments.text, *found.span(1))
            characters = (each for character in decoded for each in arguments.standing_for(*character))
            strings.append((Excerpt.of(arguments.source, characters), arguments.place(*found.span())))
        return strings


def instructions(source: Source) -> Iterator[Instruction]:
    """Yield the instructions of a Dockerfile in their order."""
    escape = "`" if re.match(r"(?i)(#.*\s+)*?#\s*escape\s*=\s*`", source.text[:1000]) else "\\"
    lines = [source.line_at(start) for start in source.line_starts]
    last_with = {line.text.strip(): number for number, line in enumerate(lines)}
    last = max((number for text, number in last_with.items() if text[:1] not in ("", "#")), default=0)
    pending: list[Character] = []
    number = 0
    while number < len(lines):
        line = lines[number]
        number += 1
        text = line.text.rstrip()
        if not text or text.lstrip().startswith("#"):
            continue
        pending += characters_at(source, line.start, line.start + len(text.removesuffix(escape)))
        if text.endswith(escape) and number <= last:
            continue
        instruction = _instruction(Excerpt.of(source, pending))
        pending = []
        for name, span in _announced_documents(instruction):
            if last_with.get(name, -1) < number:  # with no end it is none, as in `$(( 1 << 3 ))`
                continue
            end = next(each for each in range(number, len(lines)) if lines[each].text.strip() == name)
            instruction.documents.append(HereDocument(name, span, _joined(source, lines[number:end])))
            number = end + 1
        yield instruction


def _instruction(line: Excerpt) -> Instruction:
    head = re.match(r"\s*(\w+(?![\w=]))?\s*((?:--\S+\s+)*)", line.text)
    assert head  # each of its parts is optional
    return Instruction((head[1] or "").upper(), head[2].split(), line.part(head.end()), [])


def _announced_documents(instruction: Instruction) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the name and span of each `<<NAME` that starts a word. In quotes or mid-word, it is left to the shell."""
    if instruction.keyword in ("RUN", "COPY", "ADD"):
        for word in _WORD.finditer(instruction.arguments.text):
            found = _HERE_DOCUMENT.fullmatch(word[0])
            if found:
                yield re.sub(r"""['"\\]""", "", found[4]), word.span()


def _joined(source: Source, lines: list[Place]) -> Excerpt:
    characters: list[Character] = []
    for line in lines:
        characters += [*characters_at(source, line.start, line.end), Character("\n", line.end, line.end)]
    return Excerpt.of(source, characters)
