"""This module finds and reads a project's Python files and notebooks, whichever Python they are written for."""

from __future__ import annotations

import ast
import json
import os
import re
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, Iterator

from unstated.checks.guards import FUNCTIONS
from unstated.checks.outline import decoded, parse, top_level_statements
from unstated.checks.project.dialect import oldest_syntax, python_2_builtin
from unstated.checks.project.references import References
from unstated.checks.project.suite_file import SuiteFile, read_suite_file
from unstated.facts.manifests.notebook_cells import NotANotebook, notebook_in
from unstated.model.python_2 import as_python_3
from unstated.model.versions import parse_version

LARGEST_SCRIPT = 20 << 20
LARGEST_NOTEBOOK = 500 << 20  # most of a large notebook is pictures, which are soon read
_NOT_CODE = ("node_modules", "build", "site-packages", "__pycache__")
_OF_AN_ENVIRONMENT = ("bin", "include", "lib", "lib64", "share", "Lib", "Scripts")
_NEWER_NODES = {"NamedExpr": "3.8", "Match": "3.10", "TryStar": "3.11", "TemplateStr": "3.14"}
_NEWER_NODES.update(dict.fromkeys(("TypeAlias", "TypeVar", "TypeVarTuple", "ParamSpec"), "3.12"))
# How a line looks at which an older Python's parser stops, and the first Python that takes it.
_NEWER_LINES = {
    r"\bexcept\s*\*|\[[^\]]*\*\w|: *\*\w": "3.11",
    r"""^\s*type\s+\w+\s*[=\[]|\b(def|class)\s+\w+\s*\[|(?i:\b(r?f|fr))["']""": "3.12",
    r"\b(def|class|type)\s+\w+\s*\[[^\]]*=": "3.13",
    r"""(?i:\b(r?t|tr))["']|^\s*except\s+[\w.]+(\s*,\s*[\w.]*[A-Z]\w\w+)+\s*:""": "3.14",
    r"^\s*lazy\s+(import|from)\b": "3.15",
}
_PYTHON_2 = re.compile(
    r"""(^|[:;])\s*(print|exec)(\s+[^\s(=]|["'])|^\s*except\b.*,\s*[a-z_]\w*\s*:|^\s*raise\s+[\w.]+\s*,|`|<>"""
    r"""|\b(0\d+|\d+L|0x[\da-fA-F]+L)\b|\b[uU][rR]["']|\b(lambda\s*|def\s+\w+\s*\((.*,\s*)?)\(\w+,"""
)
_ASYNC_AS_A_NAME = re.compile(r"\b(async|await)\b(?=\s*[=,.)]|\s*$|\s+import\b)|\.(async|await)\b")
_CELL_MAGIC = re.compile(r"\s*%%(?!(capture|time|timeit|prun|debug)\b)")  # the rest of such a cell is not the kernel's
_ESCAPE = re.compile(r"(?m)^([ \t]*)(?:(?:\w+ *= *)?(?:!(?!=)|%%?[A-Za-z])|(?:pip|conda) install )(?:\\\n|.)*")


@dataclass
class CodeFile:
    """A code file holds what could be read of one file. `why_unread` says why some of its imports may be unknown."""

    references: References
    why_unread: str = ""
    oldest_python: str = "3.6"
    newest_python: str = ""
    is_doubtful: bool = False  # only the environment's own Python can tell whether it compiles
    is_python_2: bool = False
    oldest_syntax: str = "2.7"  # among 2.7, 3.5 and 3.6
    python_2_builtin: tuple[str, int] | None = None  # the first that it uses, with the line
    has_tests: bool = False
    suite: SuiteFile | None = None  # only for a file with "test" in its name
    calls_pip: bool = False
    lists_its_own: bool = False  # it is a script with its requirements in a comment


def is_notebook(path: Path) -> bool:
    """Return whether a file's name ends in .ipynb, in upper or lower case."""
    return path.suffix.lower() == ".ipynb"


def list_files(folder: Path, errors: list[OSError]) -> list[Path]:
    """Return the code files below a folder, the shallowest first. A folder that can't be listed adds to `errors`."""
    found = [root / name for root, _, names in walk(folder, errors) for name in names if is_code(name)]
    return shallowest_first(found)


def shallowest_first(paths: Iterable[Path]) -> list[Path]:
    """Return the paths in the order of their depth, and then of their names."""
    return sorted(paths, key=lambda path: (len(path.parts), path.parts))


def is_code(name: str) -> bool:
    """Return whether a file's name is that of a script or a notebook that is not hidden."""
    return name.lower().endswith((".py", ".ipynb")) and name[0] != "."


def walk(folder: Path, errors: list[OSError]) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Yield a project's folders as `os.walk` does, without environments, builds and hidden folders."""
    for root, folders, names in os.walk(folder, onerror=errors.append):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        if is_environment and root != str(folder):
            folders.clear()
            continue
        skipped = (*_NOT_CODE, *(_OF_AN_ENVIRONMENT if is_environment else ()))
        folders[:] = [name for name in folders if name[0] != "." and name not in skipped]
        yield Path(root), folders, names


def read_file(path: Path, platform: str, old_python: str = "") -> CodeFile:
    """Read one script or notebook for a platform. What is wrong with the file is in the result, and is not raised.

    With `old_python`, which is 2.7 or 3.5, the file is read as that Python would read it.
    """
    nothing = References(ast.Module([], []), platform)
    largest = LARGEST_NOTEBOOK if is_notebook(path) else LARGEST_SCRIPT
    try:
        if path.stat().st_size > largest:
            return CodeFile(nothing, why_unread=f"it is larger than {largest >> 20} MB")
        if not path.is_file():
            return CodeFile(nothing, why_unread="it is not a plain file")
        data = path.read_bytes()
    except OSError as error:
        return CodeFile(nothing, why_unread=f"it can't be read: {error.strerror}")
    file = CodeFile(nothing, lists_its_own=bool(re.search(rb"(?m)^# /// script\r?$", data)))
    adapt = as_python_3 if old_python == "2.7" else str
    tree = _read_notebook(data, file, adapt) if is_notebook(path) else _read_script(adapt(decoded(data)), file)
    try:
        file.references = References(tree, platform, old_python)
    except RecursionError:
        file.why_unread = "its blocks are nested too deeply"
    file.oldest_python = max([file.oldest_python, *_floors(tree)], key=parse_version)
    if old_python:
        file.is_doubtful = True
    elif file.oldest_python != "3.6":
        file.oldest_syntax = "3.6"
    else:
        file.oldest_syntax = oldest_syntax(tree)
        file.python_2_builtin = python_2_builtin(tree) if file.oldest_syntax == "2.7" else None
    file.has_tests = any(isinstance(node, FUNCTIONS) and node.name.startswith("test") for node in tree.body)
    if "test" in path.name:
        file.suite = read_suite_file(tree)
    return file


def _read_script(text: str, file: CodeFile) -> ast.Module:
    """Return a script's syntax tree. If our own Python can't parse the script, its imports are parsed one by one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        _explain(error, text, file)
    except ValueError as error:
        file.why_unread = f"it is not Python: {error}"
    except (RecursionError, MemoryError):
        file.is_doubtful = True
    body, lost = _salvage(text)
    if lost and not file.why_unread:
        file.why_unread = f"line {lost} can't be parsed by the Python that runs unstated"
    return ast.Module(body, [])


def _explain(error: SyntaxError, text: str, file: CodeFile) -> None:
    """Note in `file` whether a syntax error's line is meant for a newer Python than ours, an older one, or none."""
    line = "".join(text.split("\n")[(error.lineno or 1) - 1 :][:1])
    code = re.sub(r"""("(\\.|[^"\\])*"|'(\\.|[^'\\])*')|#.*""", lambda found: '""' if found[1] else "", line)
    # The quotes of a newer f-string nest, so there the strings can't be told from the code.
    ours = parse_version(f"{sys.version_info[0]}.{sys.version_info[1]}")
    newer = [
        python
        for pattern, python in _NEWER_LINES.items()
        if parse_version(python) > ours and re.search(pattern, line if "{" in line else code)
    ]
    if newer and "Missing parentheses" not in error.msg:
        file.oldest_python = newer[-1]
        file.is_doubtful = True
    elif _ASYNC_AS_A_NAME.search(code):
        file.newest_python = "3.6"
        file.is_doubtful = True
    elif _PYTHON_2.search(code) or isinstance(error, TabError):
        file.is_python_2 = True
        file.why_unread = f"line {error.lineno} is Python 2's"
    else:
        file.why_unread = f"line {error.lineno or 1} is not valid Python: {error.msg}"


def _salvage(text: str) -> tuple[list[ast.stmt], int]:
    """Return a text's import statements that parse, and the line of the first that does not, or else 0."""
    body: list[ast.stmt] = []
    lost = 0
    for line, statement in top_level_statements(text):
        tree = parse(statement)
        if tree:
            body += ast.increment_lineno(tree, line - 1).body
        elif not lost and re.search(r"(?m)^\s*(from \S+ )?import ", statement):
            lost = line
    return body, lost


def _read_notebook(data: bytes, file: CodeFile, adapt: Callable[[str], str]) -> ast.Module:
    cells = []
    try:
        cells = _python_cells(data)
    except NotANotebook as error:
        file.why_unread = str(error)
    except (ValueError, RecursionError):
        file.why_unread = "it is not valid JSON"
    file.calls_pip = any(re.search(r"pip[\d.]* install", cell) for cell in cells)
    body: list[ast.stmt] = []
    for cell in (adapt(_ESCAPE.sub(r"\1pass", cell)) for cell in cells if not _CELL_MAGIC.match(cell)):
        tree = parse(cell)
        if tree:
            body += tree.body
        else:
            imports, _ = _salvage(cell)
            body += imports
    # An error ends its own cell, and the next may be run all the same.
    return ast.Module([each for each in body if not isinstance(each, (ast.Raise, ast.Assert))], [])


def _python_cells(data: bytes) -> list[str]:
    notebook = notebook_in(json.loads(data))
    return [cell.text for cell in notebook.cells if cell.is_code and notebook.is_python]


def _floors(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if type(node).__name__ in _NEWER_NODES:
            yield _NEWER_NODES[type(node).__name__]
        elif isinstance(node, ast.arguments) and node.posonlyargs:
            yield "3.8"
