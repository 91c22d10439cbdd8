"""What a project's own code uses of other packages, read without running it."""

from __future__ import annotations

import ast
import json
import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Iterator, NamedTuple

from unstated.storage import digest, read_text, sha256_of

MOST_FILES, LARGEST = 5000, 20 << 20  # beyond these, a project's code is passed over
_ASIDE = re.compile(r"(^|/)(docs?|examples?|demos?|bench\w*|scripts|tools|old|legacy|archive|third_party|vendor\w*)/")
_NEWER_SYNTAX = {"NamedExpr": "3.8", "Match": "3.10", "TryStar": "3.11", "TypeAlias": "3.12"}
_NEWER_MODULES = {"dataclasses": "3.7", "zoneinfo": "3.9", "graphlib": "3.9", "tomllib": "3.11"}


class Use(NamedTuple):
    """A module that is imported whatever happens, or a name that is taken from one."""

    module: str
    name: str
    place: str
    is_main: bool  # it runs when the main code starts, so success depends on it
    steers: bool = False  # its failure is worth another date or Python, as `np.float` in a function is; true if main


class Unread(NamedTuple):
    """A file of the project's code could not be read, so its imports are unchecked."""

    place: str
    why: str
    is_main: bool


class Code(NamedTuple):
    """All that is known from the project's Python files and notebooks."""

    uses: list[Use]
    installing: list[Path]  # the notebooks that call pip
    oldest_python: str
    is_python_2: bool
    has_pytest_tests: bool
    unread: list[Unread]
    digest: str  # of the contents of all the code that was read


def read_code(folder: Path) -> Code:
    """Its own modules are those that any of its files or folders could be."""
    files = list(_files(folder))[:MOST_FILES]
    own = {
        part.partition(".")[0] for path in files for part in path.relative_to(folder).parts if path.suffix != ".ipynb"
    }
    uses: dict[tuple[str, str], Use] = {}
    installing: list[Path] = []
    floors, unparsed, has_tests = ["3.6"], 0, False
    for path in (path for path in files if path.suffix != ".pyx" and path.name != "setup.py"):
        name = path.relative_to(folder).as_posix()
        cells = _cells(path) if path.suffix == ".ipynb" else [read_text(path).lstrip("\ufeff")]
        installing += [path] if path.suffix == ".ipynb" and re.search(r"pip3? install", "".join(cells)) else []
        trees = [_parse(re.sub(r"(?m)^\s*[!%].*", "", cell) if path.suffix == ".ipynb" else cell) for cell in cells]
        unparsed += path.suffix == ".py" and not trees[0]
        tree = ast.Module([statement for each in trees if each for statement in each.body], [])
        has_tests |= path.name.startswith("test") and any(
            getattr(node, "name", "").startswith("test") for node in tree.body
        )
        is_main = not _ASIDE.search(name) and path.suffix == ".py"
        floors += _floors(tree) if is_main else []
        for use in _uses(tree, name, is_main):
            top = use.module.partition(".")[0]
            if top not in own and (use.is_main or use[:2] not in uses):
                uses[use[:2]] = use._replace(steers=use.is_main)
    oldest = max(floors, key=lambda version: int(version[2:]))
    scripts = sum(path.suffix == ".py" for path in files)
    contents = digest([[path.relative_to(folder).as_posix(), sha256_of(path)] for path in files])
    return Code(list(uses.values()), installing, oldest, 2 * unparsed > scripts, has_tests, [], contents)


def is_standard(module: str) -> bool:
    """In this Python."""
    return module.partition(".")[0] in sys.stdlib_module_names


def _files(folder: Path) -> Iterator[Path]:
    for root, folders, names in os.walk(folder):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = sorted(
            name for name in folders if name[0] != "." and name not in ("node_modules", "build", "site-packages")
        )
        if is_environment:
            folders.clear()
        paths = (Path(root, name) for name in sorted(names) if name.endswith((".py", ".pyx", ".ipynb")))
        yield from (path for path in paths if path.is_file() and path.stat().st_size < LARGEST)


def _cells(path: Path) -> list[str]:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return [
            "".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"
        ]
    return []


def _parse(text: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
    return None


def _floors(tree: ast.Module) -> Iterator[str]:
    yield from filter(None, (_NEWER_SYNTAX.get(type(node).__name__) for node in ast.walk(tree)))
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            yield from ("3.7" for alias in node.names if alias.name == "annotations")
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            yield from filter(None, [_NEWER_MODULES.get(getattr(node, "module", "") or node.names[0].name)])


def _uses(tree: ast.Module, file: str, is_main: bool) -> Iterator[Use]:
    rebound = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    rebound.update(node.arg for node in ast.walk(tree) if isinstance(node, ast.arg))
    aliases: dict[str, str] = {}
    for node, at_top, is_sure in _unguarded(tree):
        place = f"{file}:{getattr(node, 'lineno', 0)}" if file.endswith(".py") else file
        if isinstance(node, ast.Import) and is_sure:
            yield from (Use(alias.name, "", place, is_main and at_top) for alias in node.names)
            aliases.update({alias.asname or alias.name: alias.name for alias in node.names})
        elif isinstance(node, ast.ImportFrom) and is_sure and not node.level and node.module:
            yield from (Use(node.module, alias.name.strip("*"), place, is_main and at_top) for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            owner = getattr(node.value, "id", "")
            yield from [Use(aliases[owner], node.attr, place, is_main)] if owner in aliases.keys() - rebound else []


def _unguarded(tree: ast.AST) -> Iterator[tuple[ast.AST, bool, bool]]:
    """Each node outside a `try` or a test of versions, with whether it is outside functions, and outside any `if`."""
    stack = [(tree, True, True)]
    while stack:
        node, at_top, is_sure = stack.pop()
        yield node, at_top, is_sure
        test = ast.dump(node.test) if isinstance(node, (ast.If, ast.IfExp)) else ""
        if not isinstance(node, ast.Try) and not re.search("(?i)version|hasattr|platform|TYPE_CHECKING|PY[23]", test):
            inside = at_top and not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
            sure = is_sure and (not test or "__main__" in test)
            stack += [(child, inside, sure) for child in reversed(list(ast.iter_child_nodes(node)))]
