"""This module lists the members that a module may use of other packages, without parsing the module.

The list holds all that `members_used` in calls.py finds, and some more. So only a module that seems to use a member
which does not exist has to be parsed.
"""

from __future__ import annotations

import re
from functools import lru_cache, partial, reduce
from typing import Callable, Iterator

from unstated.checks.long_strings import without_long_strings

_STRING_OR_COMMENT = re.compile(r"""\#.*|"[^"\\\n]*(?:\\[\s\S][^"\\\n]*)*"|'[^'\\\n]*(?:\\[\s\S][^'\\\n]*)*'""")
_FIELD = re.compile(r"\{[^{}\n(]*\([^{}\n]*\}")  # of an f-string, with a call in it
_FROM = re.compile(r"from +([\w.]+) +import\b *(\([^)]*|[^;\n]*)")
_IMPORT = re.compile(r"import +([^;\n]*)")
_TAKEN = re.compile(r"([\w.]+)(?:\s+as\s+(\w+))?")
_ATTRIBUTES = re.compile(r"(?!\w)((?:\s*\.\s*\w+)*) *")
_DEEPEST = 12  # of parentheses inside one another
_GROUP = re.compile(reduce(lambda inner, _: rf"\([^()]*(?:{inner}[^()]*)*\)", range(_DEEPEST), r"\([^()]*\)"))
_KEYWORD = re.compile(r",\s*(\w+)\s*=(?!=)")
_METHOD = re.compile(r"[\s)]*\.\s*(\w+)\s*\(")
_ENDS_A_STATEMENT = re.compile(r"[ )]*[\n;]")
_ENDS_A_BASE = re.compile(r"\s*[,)]")
_CLASS = re.compile(r"class +(\w+)[^(]*$")
_TARGET = re.compile(r"(?:^|[;:=])\s*(\w+)\s*(?==)")
_MOST_MEANINGS = 2000


def members_hinted(source: str, is_watched: Callable[[str], bool]) -> list[tuple[str, str]] | None:
    """Return each module and member that a source may use of the watched modules, or None if that is not evident."""
    text = without_long_strings(source)
    code = "\n".join([_STRING_OR_COMMENT.sub("", text), *_FIELD.findall(text)]).replace("\\\n", " ")
    mentions = lru_cache(maxsize=None)(partial(_mentions, code))
    methods_of = lru_cache(maxsize=None)(partial(_methods_called_on, code))
    imported = {pair for pair in _imports_in(code) if is_watched(pair[1].partition(".")[0])}
    known = set(imported)
    found: set[tuple[str, str]] = set()
    waiting = list(imported)
    for name, meaning in waiting:  # it grows by the aliases and subclasses that are met
        is_imported = (name, meaning) in imported  # of any other name, only a plain call's keywords count
        for start, attributes, end in mentions(name):
            if attributes and not is_imported:
                continue
            callee = meaning + attributes
            if not code.startswith("(", end):
                more = {(each, callee) for each in _named_by(code, start, end)} - known
                known |= more
                waiting += more
                continue
            call = _GROUP.match(code, end)
            if not call or len(known) > _MOST_MEANINGS:
                return None
            members = [f"({keyword}=)" for keyword in _keywords_in(call[0])]
            if is_imported:
                chained = _METHOD.match(code, call.end())
                members += [f".{chained[1]}"] if chained else []
                members += [member for each in _targets(_lead(code, start)) for member in methods_of(each)]
            module, _, owner = callee.rpartition(".")
            found.update((module, owner + member) for member in members if module)
    return sorted(found)


def _imports_in(code: str) -> Iterator[tuple[str, str]]:
    """Yield each name that an absolute import binds, with its full name."""
    for module, names in _FROM.findall(code):
        if not module.startswith("."):
            yield from ((alias or name, f"{module}.{name}") for name, alias in _TAKEN.findall(names))
    for found in _IMPORT.finditer(code):
        if code[code.rfind("\n", 0, found.start()) + 1 : found.start()].rstrip()[-1:] in ("", ";", ":"):
            for name, alias in _TAKEN.findall(found[1]):
                top = name.partition(".")[0]
                yield (alias, name) if alias else (top, top)


def _mentions(code: str, name: str) -> list[tuple[int, str, int]]:
    """Return the start of each dotted name that begins with a name, its attributes, and where the next word starts."""
    found = []
    start = code.find(name)
    while start >= 0:
        before = code[start - 1 : start]
        chain = None if before == "." or before.isidentifier() else _ATTRIBUTES.match(code, start + len(name))
        if chain:
            found.append((start, "".join(chain[1].split()), chain.end()))
        start = code.find(name, start + len(name))
    return found


def _methods_called_on(code: str, variable: str) -> set[str]:
    called = (name for _, name, end in _mentions(code, variable) if code.startswith("(", end))
    return {name for name in called if name.count(".") == 1}


def _keywords_in(arguments: str) -> list[str]:
    return _KEYWORD.findall("," + _GROUP.sub("", arguments[1:-1])) if "=" in arguments else []


def _named_by(code: str, start: int, end: int) -> list[str]:
    """Return the variables that are set to the dotted name between two places, or the class whose base it is."""
    if _ENDS_A_STATEMENT.match(code, end) and (targets := _targets(_lead(code, start))):
        return targets
    return _CLASS.findall(_lead(code, start)) if _ENDS_A_BASE.match(code, end) else []


def _targets(lead: str) -> list[str]:
    return _TARGET.findall(lead) if lead.endswith("=") else []


def _lead(code: str, start: int) -> str:
    """Return the line of code before a place, up to its last character that is no blank and opens no parenthesis."""
    while start and code[start - 1] in " (\n\t":
        start -= 1
    return code[code.rfind("\n", 0, start) + 1 : start]
