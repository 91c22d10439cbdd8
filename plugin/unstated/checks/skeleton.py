"""This module parses a module without the blocks of its functions, which are most of the cost of parsing it."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from unstated.checks.guards import FUNCTIONS
from unstated.checks.long_strings import NEWLINE, with_strings_on_one_line
from unstated.checks.outline import parse

_DEF = re.compile(r"\n( *)(?:async )?def [^\n]*")
_LINE = re.compile(r"\n[^\n]*")
_OPENS_A_BLOCK = re.compile(r"[^#]*:[ \t]*(?:#[^\n]*)?")
_LONGEST_SIGNATURE = 200  # lines


@lru_cache(maxsize=128)  # several checks, and the reading ahead of them, want the same few modules
def parse_skeleton(source: str) -> ast.Module | None:
    """Return a syntax tree in which most functions hold only `pass`, or None if the source does not parse.

    Every other statement keeps its lines, and so does each `def`. An error of syntax in a function may go unnoticed.
    """
    if NEWLINE in source:
        return parse(source)
    text = with_strings_on_one_line(source)
    kept = []
    copied = searched = 0
    while found := _DEF.search(text, searched):
        start = _end_of_signature(text, found)
        end = _end_of_block(text, start, len(found[1])) if start else 0
        if end > start:
            lines = text.count("\n", start, end) + text.count(NEWLINE, start, end)
            kept += [text[copied:start], "\n" * lines, f"{found[1]} pass"]
            copied = end
        searched = max(end, found.end())
    kept.append(text[copied:])
    return parse("".join(kept)[1:].replace(NEWLINE, "\n")) or parse(source)


def parse_function(text: str, line: int) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    """Return the syntax tree of one function, given the text of its lines and the number of the first."""
    lead = "if 1:" if text[:1].isspace() else ""
    tree = parse(lead + "\n" * (line - 1) + text)
    node = tree.body[0] if tree and tree.body else None
    if isinstance(node, ast.If):
        node = node.body[0]
    return node if isinstance(node, FUNCTIONS) else None


def _end_of_signature(text: str, first: re.Match[str]) -> int:
    """Return where the line ends that opens a function's block, or 0 if that is not evident."""
    line: re.Match[str] | None = first
    depth = 0
    for _ in range(_LONGEST_SIGNATURE):
        if not line:
            break
        depth += line[0].count("(") + line[0].count("[") - line[0].count(")") - line[0].count("]")
        if depth <= 0:
            return line.end() if not depth and _OPENS_A_BLOCK.fullmatch(line[0]) else 0
        line = _LINE.match(text, line.end())
    return 0


def _end_of_block(text: str, start: int, indent: int) -> int:
    """Return where a block's last line of code ends. A line that goes on in a shallower one leaves the block whole."""
    shallower = re.compile(rf"\n {{0,{indent}}}[^ \t\n#]").search(text, start)
    end = shallower.start() if shallower else len(text)
    while end > start:
        before = text.rfind("\n", start, end)
        line = text[before:end].strip()
        if line and not line.startswith("#"):
            return start if line.endswith("\\") else end
        end = before
    return start
