"""Where an environment's Python looks for modules."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from unstated.base.processes import query
from unstated.base.storage import read_text
from unstated.checks.owners import mapped_by
from unstated.checks.tracebacks import last_error
from unstated.checks.trees import Folder
from unstated.facts.machine.environment import Environment

# Runs in any Python 3.
_STANDARD = """
import os, sys
home = os.path.dirname(os.__file__)
folders = [home] + [p for p in sys.path if os.path.basename(p) in ("lib-dynload", "DLLs") and os.path.isdir(p)]
print("\\n".join(list(sys.builtin_module_names) + [n.partition(".")[0] for f in folders for n in os.listdir(f)]))
"""


class SearchPath(NamedTuple):
    """The folders that an environment imports from, its standard modules, and its .pth import hooks."""

    folders: list[Folder]
    standard: frozenset[str]  # the top-level modules of the standard library
    hooked: str  # the text of the .pth files and of the finders that they start: these can supply any module they name


def search_path(environment: Environment) -> SearchPath:
    """PYTHONPATH counts: the user's commands run with it."""
    places = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    hooked = ""
    for site in environment.sites:
        places.append(str(site))
        names = sorted(Folder(str(site)).entries(""))
        for line in (
            line.strip() for name in names if name.endswith(".pth") for line in read_text(site / name).splitlines()
        ):
            if line.startswith(("import ", "import\t")):
                started = re.findall(r"(?:import |__import__\(')(\w+)", line)
                texts = [read_text(site / f"{name}.py") or read_text(site / name / "__init__.py") for name in started]
                places += [os.path.dirname(folder) for text in texts for folder in mapped_by(text).values()]
                hooked += "\n".join([line, *(text for text in texts if "meta_path" in text), ""])
            elif line and not line.startswith("#"):
                places.append(os.path.normpath(site / line))
    return SearchPath([*map(Folder, dict.fromkeys(places))], _standard_modules(environment), hooked)


def _standard_modules(environment: Environment) -> frozenset[str]:
    """Raises OSError if that Python does not run."""
    result = query(environment.python, "-I", "-S", "-c", _STANDARD)
    if not result:
        raise OSError(f"{environment.python} does not run: {last_error(result.stderr)}")
    return frozenset([*result.stdout.split(), "__main__"])
