"""This module works out where a Python looks for modules, in an environment or among uninstalled distributions."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Iterable, NamedTuple, Sequence

from unstated.base.processes import query
from unstated.checks.tracebacks import last_error
from unstated.checks.trees import UNREADABLE, Folder, Site, Subfolder, Tree
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed_files import mapped_by

# Runs in any Python from 2.7 on.
_STANDARD = """
import sys
sys.path = [p for p in sys.path if p]
import os
home = os.path.dirname(os.__file__)
folders = [home] + [p for p in sys.path if os.path.basename(p) in ("lib-dynload", "DLLs") and os.path.isdir(p)]
print("\\n".join(list(sys.builtin_module_names) + [n.partition(".")[0] for f in folders for n in os.listdir(f)]))
"""


class SearchPath(NamedTuple):
    """A search path holds the trees that a Python imports from, its standard modules, and its .pth import hooks."""

    trees: Sequence[Tree]
    standard: frozenset[str]  # the top-level modules of the standard library
    hooked: str  # the text of the .pth files and of the finders that they start: these can supply any module they name


def installed_search_path(environment: Environment) -> SearchPath:
    """Return an environment's search path. PYTHONPATH counts, since the user's commands run with it."""
    places = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    hooked = ""
    for site in environment.sites:
        hooks = _read_pth_files(Folder(str(site)))
        places += [str(site), *(os.path.normpath(site / folder) for folder in hooks.folders)]
        hooked += hooks.text
    return SearchPath([*map(Folder, dict.fromkeys(places))], _standard_modules(environment), hooked)


def uninstalled_search_path(distributions: Iterable[Distribution], standard: frozenset[str]) -> SearchPath:
    """Return the search path that the distributions would have if they were installed together."""
    site = Site(distributions)
    hooks = _read_pth_files(site)
    inside = [Subfolder(site, f"{_spelled_as_in(site, folder)}/") for folder in hooks.folders]
    return SearchPath([site, *inside], standard, hooks.text)


def _spelled_as_in(site: Tree, folder: str) -> str:
    """Return a .pth file's folder as a site spells it. For Windows it may have backslashes, and another case."""
    first, slash, rest = posixpath.normpath(folder.replace("\\", "/")).partition("/")
    names = site.entries("")
    if first not in names:
        first = next((name for name in names if name.lower() == first.lower()), first)
    return first + slash + rest


class _PthFiles(NamedTuple):
    """The .pth files of a site-packages folder add folders to the path, and start import hooks."""

    folders: list[str]
    text: str


def _read_pth_files(site: Tree) -> _PthFiles:
    folders: list[str] = []
    text = ""
    names = sorted(name for name in site.entries("") if name.endswith(".pth"))
    for line in (line.strip() for name in names for line in _text(site, name).splitlines()):
        if line.startswith(("import ", "import\t")):
            started = re.findall(r"(?:import |__import__\(')(\w+)", line)
            sources = [_text(site, f"{name}.py") or _text(site, f"{name}/__init__.py") for name in started]
            folders += [os.path.dirname(folder) for source in sources for folder in mapped_by(source).values()]
            text += "\n".join([line, *(source for source in sources if "meta_path" in source), ""])
        elif line and not line.startswith("#"):
            folders.append(line)
    return _PthFiles(folders, text)


def _text(tree: Tree, path: str) -> str:
    data = tree.read(path)
    return "" if data == UNREADABLE else data.decode(errors="replace")


def _standard_modules(environment: Environment) -> frozenset[str]:
    """Return the top-level standard modules of an environment's Python. Raise OSError if that Python does not run."""
    result = query(environment.python, "-E", "-s", "-S", "-c", _STANDARD)
    if not result:
        raise OSError(f"{environment.python} does not run: {last_error(result.stderr)}")
    return frozenset([*result.stdout.split(), "__main__"])
