"""This module finds what one package re-exports from another: a whole module under a second name, or one name."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Mapping

from unstated.checks.in_use.searching import at_line_starts
from unstated.checks.modules import SOURCE, Module, Modules

_FROM = re.compile(r"from +(\w[\w.]*) +import +(\([^)]*|[^\n]*)")
_DOTTED = re.compile(r"import +(\w+\.[\w.]+)")


def behind_an_alias(name: str, modules: Modules) -> Module | None:
    """Return the module that a dotted name stands for, where a plain module lists another package as its own part.

    That is how `requests.packages.urllib3.util` comes to be `urllib3.util`.
    """
    parts = name.split(".")
    for length in range(1, len(parts)):
        outer = modules.find(".".join(parts[:length]))
        if not outer:
            return None
        if not outer.folders:
            real = modules.find(".".join(parts[length:])) if outer.kind == SOURCE else None
            is_listed = real and _lists(modules.text(outer), parts[length])
            return real if is_listed else None
    return None


def _lists(text: str, top: str) -> bool:
    return "sys.modules[" in text and bool(re.search(rf"""['"]{top}['"]""", text))


def handed_on(texts: Iterable[str], imported: Mapping[str, Module], modules: Modules) -> Iterator[tuple[Module, str]]:
    """Yield each module that re-exports a third package's part to some source texts, with that package's top module.

    Names are followed only through the `imported` modules, which have been read already.
    """
    wanted: dict[str, set[str]] = {}
    for text in texts:
        for found in at_line_starts(_FROM, text):
            wanted.setdefault(found[1], set()).update(re.findall(r"\w+", found[2]))
        for found in at_line_starts(_DOTTED, text):
            wanted.setdefault(found[1], set())
    for name, names in wanted.items():
        top = modules.find(name.partition(".")[0])
        if not top:
            continue
        if name in imported:
            yield from ((imported[name], each) for each in _origins(imported[name], names, modules))
        elif real := behind_an_alias(name, modules):
            yield top, real.family


def _origins(module: Module, names: set[str], modules: Modules) -> Iterator[str]:
    outline = modules.outline(module)
    for written, taken in outline.imports if outline else ():
        top = module.absolute(written).partition(".")[0]
        if top != module.family and not names.isdisjoint(taken):
            yield top
