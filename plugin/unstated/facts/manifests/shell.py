"""This module splits shell text into commands, with tree-sitter's grammar of bash. Nothing is run."""

from __future__ import annotations

import posixpath
import re
from collections import ChainMap
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, Iterator, Mapping, NamedTuple

from unstated.facts.manifests.excerpts import Excerpt
from unstated.facts.manifests.words import Word, words_of

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SIMPLE = ("command", "declaration_command", "variable_assignment", "variable_assignments")
_BRANCHES = ("if_statement", "case_statement", "function_definition")
_REDIRECTIONS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_RANGE = re.compile(r"(?<=[\w\],*])[<>](=[\d$]|\d)")


class Runs(Enum):
    """This enum says whether a command in a script always runs, may run, or could not be parsed."""

    ALWAYS = auto()
    PERHAPS = auto()  # in a branch or a function, or after ||
    UNPARSED = auto()  # the grammar rejects the text, which is the command's one word


class Command(NamedTuple):
    """A command is a program with its arguments, as a shell would start it."""

    words: list[Word]
    variables: Mapping[str, str]  # those that it is started with; PWD is its folder
    runs: Runs = Runs.ALWAYS
    document: Excerpt | None = None  # the here-document that it reads
    output: str = ""  # the file that it overwrites with `>`


@dataclass
class _Written:
    """This class holds a simple command as written, until the values of its variables are known."""

    scope: ChainMap[str, str]
    runs: Runs
    spans: list[tuple[int, int]] = field(default_factory=list)
    document: Excerpt | None = None
    output: Excerpt | None = None


def commands(
    excerpt: Excerpt, variables: Mapping[str, str], documents: Mapping[int, Excerpt] | None = None
) -> Iterator[Command]:
    """Yield a shell text's commands in order. `documents` maps the offset of a `<` to the text that it reads."""
    # One byte for each character keeps the offsets of the tree and of the text the same.
    root = _parser().parse(excerpt.text.encode("ascii", "replace") + b"\n").root_node
    for written in _Walk(excerpt, documents or {}).through(root, ChainMap(dict(variables))):
        command = _evaluated(written, excerpt)
        if command.words:
            yield command
    if root.has_error and excerpt.text:
        yield Command([Word(excerpt, excerpt.place(0, len(excerpt.text)))], variables, Runs.UNPARSED)


def folder_after(folder: str, path: str) -> str:
    """Return where a path leads from a folder. A path that starts at an unknown place starts with `/${NAME}`."""
    path = re.sub(r"^\$\{?(\w+)\}?", r"/${\1}", re.sub(r"^~(?=/|$)", "$HOME", path))
    return posixpath.normpath(re.sub(r"^/+", "/", posixpath.join(folder, path)))


@lru_cache(maxsize=None)
def _parser() -> Parser:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


class _Walk:
    """A walk gathers a tree's simple commands. It does not recurse, since a chain of `&&` is as deep as it is long."""

    def __init__(self, excerpt: Excerpt, documents: Mapping[int, Excerpt]) -> None:
        self._excerpt, self._documents = excerpt, documents
        self._found: list[_Written] = []

    def through(self, root: Node, scope: ChainMap[str, str]) -> list[_Written]:
        pending = [(root, scope, Runs.ALWAYS)]
        while pending:
            node, scope, runs = pending.pop()
            if node.type in _SIMPLE:
                self._found.append(_Written(scope, runs))
                if not node.has_error:
                    self._simple(node)
                continue
            if node.type in _REDIRECTIONS and self._found:
                self._redirection(node)
            if node.type in ("file_redirect", "herestring_redirect", "heredoc_body"):
                continue
            scope = scope.new_child() if node.type in ("subshell", "command_substitution") else scope
            runs = Runs.PERHAPS if node.type in _BRANCHES else runs
            children = node.children
            after = [previous.type == "||" for previous in [node, *children]]
            pending += reversed(
                [(each, scope, Runs.PERHAPS if is_or else runs) for each, is_or in zip(children, after)]
            )
        return self._found

    def _simple(self, node: Node) -> None:
        children = [node] if node.type == "variable_assignment" else node.children
        for child in children:
            if child.type in _REDIRECTIONS:
                self._redirection(child)
            elif child.type != "comment":
                self._add(child.start_byte, child.end_byte)

    def _redirection(self, node: Node) -> None:
        """Note a redirection of the last command. The grammar counts the arguments after it as a part of it."""
        last, start = self._found[-1], node.start_byte
        if node.type == "heredoc_redirect":
            bodies = [child for child in node.children if child.type == "heredoc_body"]
            last.document = self._excerpt.part(bodies[0].start_byte, bodies[0].end_byte) if bodies else None
        parts = node.children_by_field_name("destination")
        if parts and _RANGE.match(self._excerpt.text, start):  # `flask>=2` stays one word, for the linter to report
            self._add(start, parts.pop(0).end_byte)
        elif parts:
            target = parts.pop(0)
            end = target.end_byte
            while parts and parts[0].start_byte == end:
                end = parts.pop(0).end_byte
            if node.children[0].type == ">":
                last.output = self._excerpt.part(target.start_byte, end)
            last.document = self._documents.get(start, last.document)
        for part in [*parts, *node.children_by_field_name("argument")]:
            self._add(part.start_byte, part.end_byte)

    def _add(self, start: int, end: int) -> None:
        """Add a piece of a word to the last command. The grammar splits some words, and overlooks some line ends."""
        last, text = self._found[-1], self._excerpt.text
        end = min(end, len(text))
        while start < end and text[start].isspace():
            start += 1
        if start >= end:
            return
        gap = text[last.spans[-1][1] : start].replace("\\\n", "") if last.spans else " "
        if not gap:
            last.spans[-1] = (last.spans[-1][0], end)
        elif "\n" in gap:
            self._found.append(_Written(last.scope, last.runs, [(start, end)]))
        else:
            last.spans.append((start, end))


def _evaluated(written: _Written, excerpt: Excerpt) -> Command:
    """Return the command with its variables filled in, and let `export` and `cd` take effect on later commands."""
    scope = written.scope
    words: list[Word] = []
    assigned: dict[str, str] = {}
    for start, end in written.spans:
        part = excerpt.part(start, end)
        if not words and ASSIGNMENT.match(part.text):
            name, _, value = words_of(part, ChainMap(assigned, scope), is_assignment=True)[0].text.partition("=")
            assigned[name] = value
        elif words or part.text != "export":
            words += words_of(part, scope)
    texts = [word.text for word in words]
    if texts[:1] in (["cd"], ["pushd"], ["popd"]):
        argument = texts[-1] if texts[1:] else "~"
        target = "-" if texts[0] == "popd" else argument
        here = scope.get("PWD", ".")
        scope["PWD"] = scope.get("OLDPWD", "/${OLDPWD}") if target == "-" else folder_after(here, target)
        scope["OLDPWD"] = here
    elif not words or excerpt.text[slice(*written.spans[0])] == "export":
        is_sure = written.runs is Runs.ALWAYS
        scope.update({name: value if is_sure else f"${{{name}}}" for name, value in assigned.items()})
    output = (
        "".join(word.text for word in words_of(written.output, scope)) if written.output and written.output.text else ""
    )
    return Command(words, {**scope, **assigned}, written.runs, written.document, output)
