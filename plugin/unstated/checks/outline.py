"""This module outlines what a Python module is sure to do when it is imported, as steps that JSON can hold.

Parsing is most of the cost of a check. So a *quick* outline parses only the import statements and the blocks around
them. The *exact* outline parses all but functions' blocks, and is made only where the quick one shows a fault.
"""

from __future__ import annotations

import ast
import re
import warnings
from functools import lru_cache
from importlib.util import decode_source
from typing import Any, Callable, Final, Iterator, List, NamedTuple, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.guards import FUNCTIONS, Manager, caught_by, exception_raised_by, manager_of
from unstated.checks.long_strings import NEWLINE, with_strings_on_one_line, without_long_strings
from unstated.checks.nodes import children_of
from unstated.checks.trees import UNREADABLE
from unstated.checks.version_tests import VersionTests

IMPORT: Final = "import"
USE: Final = "use"
TRY: Final = "try"
RAISE: Final = "raise"
IF_VERSION: Final = "if"
# A step is a plain list, so that JSON can hold it. It has one of these forms:
# [IMPORT, line, module, names or None], [USE, line, "module.name"], [RAISE, line, exception],
# [TRY, body, [[exceptions caught, steps], ...], else], [IF_VERSION, module, range, body, else]
Steps = List[List[Any]]

_TOP_LEVEL = re.compile(
    r"\n((?:from|import)\b[^\n(\\#]*(?:\\\n[^\n(\\#]*)*(?:\((?:[^)#]|#.*\n)*\))?.*"
    r"|\w+ = .*\.__version__.*"
    r"|raise\b(?: \w+)?"
    r"|(?:if|try|with)\b.*(?:\n(?:(?:[ \t#)\]}]|(?:else|elif|except|finally)\b).*|(?=\n)))*)"
)
_HAS_AN_ENCODING = re.compile(rb"\xef|(?:.*\n)?.*coding[:=]")
_DEFINED = re.compile(r"\n(?:(?:async +)?def +|class +|(?=\w+ *(?:=|:[^\n]*=)))(\w+)")


class Outline(NamedTuple):
    """An outline holds the steps that importing a module is sure to take, and the names that it binds and mentions."""

    steps: Steps
    names: Sequence[str]  # bound at the top level. A quick outline may lack some
    stars: Sequence[str]  # the modules of its `import *` statements; "?" for one that may not run
    chains: Sequence[str]  # each `module.name` that it mentions, wherever
    opens_libraries: bool = False

    @property
    def imports(self) -> list[tuple[str, list[str]]]:
        """Return each module that is imported outside any `try` or `if`, with the names that are taken from it."""
        return [(module, names or []) for _, module, names in _fields_of(IMPORT, self.steps)]

    @property
    def refuses_import(self) -> bool:
        """Return whether importing the module is sure to raise an error."""
        return bool(_fields_of(RAISE, self.steps))


def _fields_of(wanted: str, steps: Steps) -> list[list[Any]]:
    return [fields for kind, *fields in steps if kind == wanted]


def uses_in(steps: Steps) -> Iterator[str]:
    """Yield each `module.name` that some steps use, on any branch."""
    for kind, *fields in steps:
        if kind == USE:
            yield fields[1]
        elif kind == TRY:
            body, handlers, orelse = fields
            yield from uses_in([*body, *(step for _, block in handlers for step in block), *orelse])
        elif kind == IF_VERSION:
            yield from uses_in([*fields[2], *fields[3]])


def with_class_bodies(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Return the statements, with each class replaced by the statements of its body."""
    found: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            found += statement.body
        else:
            found.append(statement)
    return found


def parse(source: str) -> ast.Module | None:
    """Return the syntax tree of some source, or None if our own Python can't parse it. Warnings are silenced."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def decoded(data: bytes) -> str:
    """Decode source as Python does, by its byte-order mark or its coding line. A byte that does not fit is replaced."""
    try:
        if b"\r" in data or _HAS_AN_ENCODING.match(data):
            return decode_source(data)
        return data.decode()  # the same, at half the cost
    except (SyntaxError, ValueError, LookupError):  # Python itself lets such a byte pass in a comment
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def top_level_statements(source: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the text of each top-level statement that may import or raise, without parsing the source."""
    return _statements(with_strings_on_one_line(source))


def _statements(text: str) -> Iterator[tuple[int, str]]:
    line = 1
    end = 1
    for found in _TOP_LEVEL.finditer(text):
        statement = found.group(1)
        start = found.start(1)
        if "import" in statement or "raise" in statement or "__version__" in statement:
            line += text.count("\n", end, start) + text.count(NEWLINE, end, start)
            end = start
            yield line, statement.replace(NEWLINE, "\n")


def quick_outline(source: str, conditions: Conditions, is_watched: Callable[[str], bool]) -> Outline | None:
    """Return a module's outline from its import statements alone, or None if the source does not parse.

    `is_watched` tells which top-level modules' attributes are worth checking.
    """
    if source == UNREADABLE.decode():  # it has no import statement, and must not pass for an empty module
        return None
    text = without_long_strings(source)
    kept = []
    end = 1
    for line, statement in _statements(text):
        kept += ["\n" * (line - end), statement]
        end = line + statement.count("\n")
    tree = parse("".join(kept)) or parse(source)
    if not tree:
        return None
    scope = Scope(tree)
    chains = {
        module + attributes
        for alias, module in scope.modules.items()
        if is_watched(module.partition(".")[0]) and f"{alias}." in text
        for attributes in _attributes_of(alias).findall(text)
    }
    opens = any(word in text for word in ("CDLL(", "LoadLibrary(", "dlopen(", "find_library("))
    steps = _Steps(conditions, {}, False, VersionTests(tree, scope.modules)).of(tree.body)
    return Outline(steps, sorted(scope.names.union(_DEFINED.findall(text))), scope.stars, sorted(chains), opens)


def exact_outline(tree: ast.Module, conditions: Conditions) -> Outline:
    """Return a module's outline from its syntax tree. Its steps also hold each `module.name` used on import."""
    scope = Scope(tree)
    futures = [a.name for s in tree.body if isinstance(s, ast.ImportFrom) and s.module == "__future__" for a in s.names]
    with_annotations = conditions.has_eager_annotations and "annotations" not in futures
    steps = _Steps(conditions, scope.modules, with_annotations, VersionTests(tree, scope.modules))
    return Outline(steps.of(tree.body), sorted(scope.names), scope.stars, ())


def later_uses(source: str, conditions: Conditions, names: Sequence[str]) -> list[tuple[int, str]]:
    """Return the line and text of each `module.name` that is surely used by the functions which spell some names."""
    lines = [number for number, text in enumerate(source.split("\n"), 1) if any(name in text for name in names)]
    tree = parse(source)
    if not tree:
        return []
    modules = Scope(tree).modules
    found = []
    for function in with_class_bodies(tree.body):
        if isinstance(function, FUNCTIONS) and any(function.lineno <= n <= (function.end_lineno or 0) for n in lines):
            parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
            local = Scope(function).names | parameters
            visible = {alias: module for alias, module in modules.items() if alias not in local}
            steps = _Steps(conditions, visible, False).of(function.body)
            found += [(line, chain) for line, chain in _fields_of(USE, steps)]
    return found


@lru_cache(maxsize=None)
def _attributes_of(alias: str) -> re.Pattern[str]:
    return re.compile(rf"{alias}(?<![\w.]{alias})((?:\.[A-Za-z_]\w*)+)")


class Scope:
    """A scope holds the names that a module or a function binds, on any branch."""

    def __init__(self, node: ast.AST) -> None:
        self.names: set[str] = set()
        self.stars: list[str] = []
        self._meanings: dict[str, set[str]] = {}
        self._visit(node)

    @property
    def modules(self) -> dict[str, str]:
        """Return the absolute import that each name stands for, where the scope gives the name no other meaning."""
        return {alias: min(found) for alias, found in self._meanings.items() if len(found) == 1 and min(found)}

    def _bind(self, name: str, meaning: str = "") -> None:
        self.names.add(name)
        self._meanings.setdefault(name, set()).add(meaning)

    def _visit(self, parent: ast.AST, under_if: bool = False) -> None:
        for node in children_of(parent):
            if isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store):
                continue
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._bind(alias.asname or top, alias.name if alias.asname else top)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if alias.name == "*":  # one under an `if` may stand for a lazy module's thousands of files
                        self.stars.append("?" if under_if else "." * node.level + (node.module or ""))
                    else:
                        self._bind(alias.asname or alias.name, "" if node.level else f"{node.module}.{alias.name}")
            elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                self._bind(node.name)
            elif isinstance(node, ast.Name):
                self._bind(node.id)
            else:
                self._visit(node, under_if or isinstance(node, ast.If))


class _Steps:
    """This class turns statements into an outline's steps.

    A branch that depends on anything but the Python, the platform or a package's version is left out.
    """

    def __init__(
        self,
        conditions: Conditions,
        modules: dict[str, str],
        with_annotations: bool,
        versions: VersionTests | None = None,
    ) -> None:
        self._versions = versions
        self._conditions = conditions
        self._modules = modules
        self._with_annotations = with_annotations

    def of(self, body: Sequence[ast.stmt]) -> Steps:
        """Return the steps that a block of statements is sure to take."""
        steps: Steps = []
        for statement in body:
            steps += self._statement(statement)
        return steps

    def _statement(self, node: Any) -> Steps:
        if isinstance(node, ast.Import):
            return [[IMPORT, node.lineno, alias.name, None] for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            return [[IMPORT, node.lineno, "." * node.level + (node.module or ""), [a.name for a in node.names]]]
        if isinstance(node, ast.If):
            return self._if(node)
        if isinstance(node, ast.Try):
            handlers = [[caught_by(handler), self.of(handler.body)] for handler in node.handlers]
            return [[TRY, self.of(node.body), handlers, self.of(node.orelse)], *self.of(node.finalbody)]
        if isinstance(node, ast.With):
            return self.of(node.body) if manager_of(node) is Manager.TRANSPARENT else []
        exception = exception_raised_by(node)
        if exception is not None:
            return [[RAISE, node.lineno, exception]]
        return self._evaluated(node) if self._modules else []

    def _if(self, node: ast.If) -> Steps:
        truth = self._conditions.truth(node.test)
        if truth is not None:
            return self.of(node.body if truth else node.orelse)
        on_version = self._versions.read(node.test) if self._versions else None
        if on_version:
            return [[IF_VERSION, *on_version, self.of(node.body), self.of(node.orelse)]]
        return self._uses(node.test)

    def _evaluated(self, node: Any) -> Steps:
        if isinstance(node, ast.ClassDef):
            own = Scope(node).names
            inner = _Steps(
                self._conditions, {a: m for a, m in self._modules.items() if a not in own}, self._with_annotations
            )
            return [*self._uses(*node.decorator_list, *node.bases), *inner.of(node.body)]
        if isinstance(node, FUNCTIONS):
            arguments = node.args
            annotations = [*(a.annotation for a in ast.walk(arguments) if isinstance(a, ast.arg)), node.returns]
            defaults = [*arguments.defaults, *arguments.kw_defaults]
            return self._uses(*node.decorator_list, *defaults, *(annotations if self._with_annotations else ()))
        if isinstance(node, ast.AnnAssign):
            return self._uses(node.value, node.annotation if self._with_annotations else None)
        if isinstance(node, (ast.Expr, ast.Assign, ast.AugAssign, ast.Return)):
            return self._uses(node.value)
        return self._uses(node.iter) if isinstance(node, ast.For) else []

    def _uses(self, *nodes: ast.AST | None) -> Steps:
        found: Steps = []
        stack = [node for node in reversed(nodes) if node] if self._modules else []
        while stack:  # a long sum is nested more deeply than Python's calls may be
            node = stack.pop()
            alias, dot, rest = dotted(node).partition(".")
            if dot:
                if alias in self._modules and isinstance(node, ast.Attribute):
                    found.append([USE, node.lineno, f"{self._modules[alias]}.{rest}"])
            elif isinstance(node, ast.IfExp):
                stack.append(node.test)
            elif isinstance(node, ast.BoolOp):
                stack.append(node.values[0])
            elif not isinstance(node, ast.Lambda) and not hasattr(node, "generators"):
                stack += reversed(children_of(node))
        return found
