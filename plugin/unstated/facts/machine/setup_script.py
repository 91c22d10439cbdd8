"""This module reads what a setup.py is sure to do whenever it is run, without running it."""

from __future__ import annotations

import ast
import re
import threading
import warnings
from typing import Iterable, Iterator

_PARSING = threading.Lock()  # the warning filters are the process's
_BRANCHING = (
    *(ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.For, ast.While, ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)
_PYTHON_2 = re.compile("Missing parentheses in call to|leading zeros in decimal|exception types must be parenthesized")
_ON_PYTHON_3 = re.compile(r"sys\.version_info(\[0\]|\.major|\[:\d\])? (>=|==|>(?= \()) \(?3(,( 0)?\))?|PY3")
_IS_MAIN = "__name__ == '__main__'"
_DOCUMENT = re.compile(r"(?i)[\w./-]+\.(txt|md|rst|in)|README|LICENSE|VERSION|CHANGES")
_EXTENSIONS = {
    "Extension": "c",
    "cythonize": "c",
    "Pybind11Extension": "c++",
    "CppExtension": "c++",
    "CUDAExtension": "c++",
    "RustExtension": "rust",
}
_LANGUAGES = {"c++": r"c\+\+|.*\.(cpp|cc|cxx)", "fortran": r".*\.[fF](77|90|95)?"}


def parse_quietly(text: str) -> ast.Module | SyntaxError:
    """Return a script's syntax tree, or the error that keeps it from being parsed."""
    try:
        with _PARSING, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of its own escapes
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError()


def is_python_2(error: SyntaxError) -> bool:
    """Return whether a syntax error shows code that was written for Python 2, and not for a Python newer than ours."""
    return bool(_PYTHON_2.search(error.msg or ""))


def always_run(tree: ast.Module) -> Iterator[ast.AST]:
    """Yield the nodes of a script that run under every Python 3 on every machine, including in called functions."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef) and not node.decorator_list}
    pending: list[ast.AST] = [*reversed(tree.body)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and _always_holds(node.test):
            pending += node.body[::-1]
        elif not isinstance(node, _BRANCHING) and not _is_guarded_block(node):
            yield node
            pending += list(ast.iter_child_nodes(node))[::-1]
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in functions:
                pending += _before_any_return(functions.pop(node.func.id))[::-1]


def _before_any_return(function: ast.FunctionDef) -> list[ast.stmt]:
    """Return a function's statements up to the first that may leave the function early."""
    statements = []
    for statement in function.body:
        may_leave = any(isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom)) for node in ast.walk(statement))
        if may_leave and not isinstance(statement, ast.Return):
            break
        statements.append(statement)
    return statements


def _always_holds(test: ast.expr) -> bool:
    text = ast.unparse(test)
    return text == _IS_MAIN or bool(_ON_PYTHON_3.fullmatch(text))


def _is_guarded_block(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        return any(called(item.context_expr) == "suppress" for item in node.items)
    return type(node).__name__ in ("Match", "TryStar")


def called(node: ast.AST) -> str:
    """Return the last name of the function that a node calls, or "" if the node is no such call."""
    return str(getattr(node.func, "id", getattr(node.func, "attr", ""))) if isinstance(node, ast.Call) else ""


def strings_in(nodes: Iterable[ast.AST]) -> list[str]:
    """Return the string literals in and below some nodes."""
    parts = (part for node in nodes for part in ast.walk(node))
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


class SetupScript:
    """This class answers questions about what a setup.py does on every machine. Conditional code is not counted."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._always = list(always_run(tree))
        self._setups = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and called(node) == "setup"]

    def _given(self, keyword: str) -> list[ast.expr]:
        return [each.value for call in self._setups for each in call.keywords if each.arg == keyword]

    def leaves_out(self, keyword: str) -> bool:
        """Return whether the script calls `setup()` and certainly does not pass the given keyword argument."""
        is_spread = any(each.arg is None for call in self._setups for each in call.keywords)
        return bool(self._setups) and not is_spread and not self._given(keyword)

    def varies(self, keyword: str) -> bool:
        """Return whether the value of a keyword argument of `setup()` visibly depends on a condition."""
        given = self._given(keyword)
        if any(isinstance(node, ast.IfExp) for value in given for node in ast.walk(value)):
            return True
        names = {keyword, *(node.id for value in given for node in ast.walk(value) if isinstance(node, ast.Name))}
        always = set(self._always)
        branches = (node for node in ast.walk(self._tree) if isinstance(node, (ast.If, ast.Try)))
        changes = (node for branch in branches for node in ast.walk(branch) if node not in always)
        return any(names.intersection(_changed_by(node)) for node in changes)

    def is_literal(self, keyword: str) -> bool:
        """Return whether a keyword argument of `setup()` is a list of constants, inline or in a variable set once."""
        given = self._given(keyword)
        if len(given) != 1:
            return False
        value = given[0]
        if isinstance(value, ast.Name):
            changes = [node for node in ast.walk(self._tree) if value.id in _changed_by(node)]
            if len(changes) != 1 or changes[0] not in self._tree.body or not isinstance(changes[0], ast.Assign):
                return False
            value = changes[0].value
        return isinstance(value, (ast.List, ast.Tuple)) and all(isinstance(each, ast.Constant) for each in value.elts)

    def uses_2to3(self) -> bool:
        """Return whether the script always turns on setuptools' `use_2to3`."""
        settings: list[tuple[str, ast.AST]] = []
        for node in self._always:
            if isinstance(node, ast.keyword):
                settings.append((node.arg or "", node.value))
            elif isinstance(node, ast.Assign):
                settings += [(name, node.value) for name in strings_in(node.targets)]
            elif isinstance(node, ast.Dict):
                settings += [(getattr(key, "value", ""), value) for key, value in zip(node.keys, node.values)]
        values = [value for name, value in settings if name == "use_2to3"]
        is_named_again = strings_in([self._tree]).count("use_2to3") > 1
        return len(values) == 1 and getattr(values[0], "value", None) is True and not is_named_again

    def imports_feature(self) -> bool:
        """Return whether the script always imports setuptools' `Feature`."""
        imports = (node for node in self._always if isinstance(node, ast.ImportFrom) and node.module == "setuptools")
        return any(alias.name == "Feature" for node in imports for alias in node.names)

    def spells(self, text: str) -> bool:
        """Return whether the script always evaluates a string literal that equals `text`, ignoring spaces."""
        literals = (node.value for node in self._always if isinstance(node, ast.Constant))
        return any(isinstance(each, str) and each.replace(" ", "") == text.replace(" ", "") for each in literals)

    def documents_read(self) -> list[str]:
        """Return the names of the text files that the script always opens to read, and mentions nowhere else."""
        readers = {"open"}
        for node in self._tree.body:
            if isinstance(node, ast.FunctionDef) and _only_opens_its_argument(node):
                readers.add(node.name)
        everywhere = strings_in([self._tree])
        names = []
        for call in self._always:
            if isinstance(call, ast.Call) and called(call) in readers and call.args and not _writes(call):
                names += strings_in(call.args[:1] if called(call) == "open" else call.args)[-1:]
            elif isinstance(call, ast.Call) and called(call) == "read_text":
                names += strings_in([call.func])[-1:]
        return [name for name in names if _DOCUMENT.fullmatch(name) and everywhere.count(name) == 1]

    def extensions(self) -> list[ast.Call]:
        """Return the calls that declare mandatory extension modules, whose failure to compile fails the build."""
        keywords = [each for each in ("ext_modules", "rust_extensions") if self._given(each)]
        is_one_plain_call = len(self._setups) == 1 and self._setups[0] in self._always
        if not is_one_plain_call or not keywords or any(map(self.varies, keywords)) or self._forgives_a_failed_build():
            return []
        calls = [node for node in self._always if isinstance(node, ast.Call) and called(node) in _EXTENSIONS]
        options = [each for node in ast.walk(self._tree) if isinstance(node, ast.Call) for each in node.keywords]
        is_any_optional = any(each.arg == "optional" and ast.unparse(each.value) != "False" for each in options)
        is_set_later = any(getattr(node, "attr", "") == "optional" for node in ast.walk(self._tree))
        return [] if is_any_optional or is_set_later else calls

    def _forgives_a_failed_build(self) -> bool:
        for node in ast.walk(self._tree):
            if isinstance(node, ast.ClassDef) and "build_ext" in " ".join(map(ast.unparse, node.bases)):
                tries = [each for each in ast.walk(node) if isinstance(each, ast.Try) and _builds(each)]
                handlers = [handler for each in tries for handler in each.handlers]
                if any(not isinstance(handler.body[-1], ast.Raise) for handler in handlers):
                    return True
        commands = " ".join(map(ast.unparse, self._given("cmdclass")))
        return bool(re.search(r"(?i)optional|allow|fail", commands))

    def languages(self) -> list[str]:
        """Return the languages that the build must compile."""
        found = set()
        for call in self.extensions():
            texts = strings_in([call])
            named = {each for each, sign in _LANGUAGES.items() if any(re.fullmatch(sign, text) for text in texts)}
            found |= named or {_EXTENSIONS[called(call)]}
        return sorted(found)

    def config_programs(self) -> list[str]:
        """Return the programs such as pg_config that the script names, by which builds ask where a library is."""
        words = (text.partition(" ")[0] for text in strings_in([self._tree]))
        return sorted({word for word in words if re.fullmatch(r"[a-z]\w*[-_]config", word)})


def _changed_by(node: ast.AST) -> list[str]:
    """Return the variables and the keys that a statement sets or adds to."""
    targets: list[ast.expr] = []
    if isinstance(node, ast.Assign):
        targets = node.targets
    elif isinstance(node, (ast.AugAssign, ast.AnnAssign)):
        targets = [node.target]
    elif isinstance(node, ast.Call) and called(node) in ("append", "extend", "insert", "remove", "pop", "clear"):
        targets = [node.func]
    names = [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
    return [*names, *strings_in(targets)]


def _writes(call: ast.Call) -> bool:
    modes = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "mode")]
    return any(re.fullmatch(r"[wax][bt+]*", mode) for mode in strings_in(modes))


def _only_opens_its_argument(function: ast.FunctionDef) -> bool:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    opens = [node for node in nodes if isinstance(node, ast.Call) and called(node) == "open" and node.args]
    if len(opens) != 1 or _writes(opens[0]) or any(isinstance(node, (ast.If, ast.IfExp, ast.Try)) for node in nodes):
        return False
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    is_passed_on = any(getattr(node, "id", "") in parameters for node in ast.walk(opens[0].args[0]))
    return is_passed_on and not strings_in(opens[0].args[:1])


def _builds(block: ast.Try) -> bool:
    calls = (called(node) for statement in block.body for node in ast.walk(statement))
    return any(name in ("run", "build_extension", "build_extensions") for name in calls)
