"""This module finds where code tests another package's version, and raises an error for the release that is there."""

from __future__ import annotations

import ast
import operator
import re
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from unstated.checks.conditions import dotted
from unstated.checks.guards import FUNCTIONS, exception_raised_by, taken_statements
from unstated.checks.modules import Module
from unstated.checks.outline import Scope, with_class_bodies
from unstated.checks.skeleton import parse_function
from unstated.checks.survey import Survey
from unstated.model.facts import Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import parse_version

_TESTS_A_VERSION = re.compile(
    r"\n[ \t]*(?:assert\b[^\n]*(?i:ver)|(?:el)?if\b(?![^\n]*sys\.version)(?=[^\n]*(?i:ver))"
    r"(?=[^\n]*(?:\n[^\n]*)?[<>])(?:[^\n]*\n){1,9}?[ \t]*raise\b)"
)
_NAMES_A_VERSION = ("__version__", ".VERSION", "version_info", "version(", "get_distribution(")
_MAY_RAISE = re.compile("raise|assert|require|exit|quit")
_MAY_TEST = re.compile("<|(?<!-)>|_version")
_REQUIRES = re.compile(r"require\w*_version")
_OF_A_MODULE = re.compile(r"(\w+)\.(?:(?:_?version\.)?__version__|VERSION|version_info|__version_info__)(?:\.\w+)?")
_BY_NAME = ("version", "get_distribution")  # of importlib.metadata and pkg_resources
_PARSER = re.compile(r"(?i).*(vers|pars).*")
_READS_A_MODULE = re.compile(r"_?(get|extract|parse)_((module|package|pkg)_)?version(_tuple)?")
_NEUTRAL = ("tuple", "list", "map", "int", "str", "split", "partition")
_SAME_VERSION = ("version", "base_version", "release", "public", "parsed_version", "major")
_HOLDS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_DEEPEST = 6  # of variables that stand for one another


class Refusal(NamedTuple):
    """A refusal is a test that raises an error for the release of another package."""

    line: int
    function_line: int  # that of the function around it, or 0 at the top level
    provider: Package
    bound: str  # the releases that pass the comparison that has failed
    raises: str
    is_usual: bool  # no other test stands before it


class _Outcome(NamedTuple):
    """An outcome is a test's truth, with the package that decides it and the releases that would reverse it."""

    truth: bool
    provider: Package
    otherwise: str


def may_refuse(text: str) -> bool:
    """Return whether a module's text may hold a refusal. This quick test saves parsing most files."""
    if "_version(" in text and _REQUIRES.search(text):
        return True
    return any(word in text for word in _NAMES_A_VERSION) and bool(_TESTS_A_VERSION.search(text))


def refusals_in(module: Module, survey: Survey) -> list[Refusal]:
    """Return the refusals at a module's top level, and in its functions and methods."""
    tree = survey.modules.skeleton(module)
    if not tree:
        return []
    lines = survey.modules.text(module).split("\n")
    try:
        top = _Tests(tree, survey, None)
        found = top.refusals()
        for function in (each for each in with_class_bodies(tree.body) if isinstance(each, FUNCTIONS)):
            text = "\n".join(lines[function.lineno - 1 : function.end_lineno])
            whole = (
                parse_function(text, function.lineno) if _MAY_RAISE.search(text) and _MAY_TEST.search(text) else None
            )
            found += _Tests(whole, survey, top).refusals() if whole else []
    except RecursionError:
        return []
    return found if found and survey.modules.syntax(module) else []  # or else it is code for another Python


class _Tests:
    """This class evaluates the version tests of a module's top level, or of one function."""

    def __init__(self, scope: Any, survey: Survey, outer: _Tests | None) -> None:
        self._scope = scope
        self._survey = survey
        self._line = scope.lineno if outer else 0
        own = Scope(scope)
        shadowed = own.names | {each.arg for each in ast.walk(scope.args) if isinstance(each, ast.arg)} if outer else ()
        self._imports: dict[str, str] = {}
        self._variables: dict[str, ast.expr | None] = {}
        if outer:
            self._imports = {name: meaning for name, meaning in outer._imports.items() if name not in shadowed}
            self._variables = {name: value for name, value in outer._variables.items() if name not in shadowed}
        self._imports.update(own.modules)

    def refusals(self) -> list[Refusal]:
        """Return the scope's refusals."""
        return list(self._in_block(self._scope.body, is_usual=True))

    def _in_block(self, block: Sequence[ast.stmt], *, is_usual: bool) -> Iterator[Refusal]:
        for node in taken_statements(block, self._survey.modules.conditions):
            if isinstance(node, ast.Assign):
                self._variables.update(dict.fromkeys(Scope(ast.Module([node], [])).names))
                if isinstance(node.targets[0], ast.Name) and is_usual:
                    self._variables[node.targets[0].id] = node.value
            elif isinstance(node, ast.Assert):
                outcome = self._outcome(node.test)
                if outcome and not outcome.truth:
                    yield self._refusal(node, outcome, "AssertionError", is_usual)
            elif isinstance(node, ast.If):
                yield from self._in_branches(node, is_usual=is_usual)
                is_usual = is_usual and not any(isinstance(each, ast.Return) for each in ast.walk(node))
            elif isinstance(node, ast.Try):
                if all(exception_raised_by(handler.body[-1]) is not None for handler in node.handlers):
                    yield from self._in_block([*node.body, *node.orelse], is_usual=is_usual)
                else:
                    self._variables.update(dict.fromkeys(Scope(node).names))
            elif isinstance(node, ast.Expr) and (outcome := self._required(node.value)):
                yield self._refusal(node, outcome, "ImportError", is_usual)

    def _in_branches(self, node: ast.If, *, is_usual: bool) -> Iterator[Refusal]:
        outcome = self._outcome(node.test)
        if not outcome:
            self._variables.update(dict.fromkeys(Scope(node).names))
            return
        taken = node.body if outcome.truth else node.orelse
        raises = exception_raised_by(taken[-1]) if taken else None
        if raises is None or any(isinstance(each, (ast.If, ast.Try)) for each in taken):
            yield from self._in_block(taken, is_usual=is_usual)
        else:
            yield self._refusal(node, outcome, raises or "RuntimeError", is_usual)

    def _refusal(self, node: ast.stmt, outcome: _Outcome, raises: str, is_usual: bool) -> Refusal:
        return Refusal(node.lineno, self._line, outcome.provider, outcome.otherwise, raises, is_usual)

    def _required(self, node: ast.expr) -> _Outcome | None:
        """Return the failure of a call such as `require_version("name>=1")`, and None for anything else."""
        if not (isinstance(node, ast.Call) and _REQUIRES.fullmatch(dotted(node.func).rpartition(".")[2]) and node.args):
            return None
        text = getattr(node.args[0], "value", None)
        if not (isinstance(text, str) and re.fullmatch(r"[\w.-]+(,?(<|>|<=|>=|==|!=)\d+(\.\d+)*)+", text)):
            return None
        spec = Spec.parse(text)
        package = self._survey.owners.packages.get(spec.name)
        return _Outcome(False, package, spec.versions) if package and not spec.contains(package.version) else None

    def _outcome(self, test: ast.expr) -> _Outcome | None:
        """Return the outcome of a test that versions alone decide, and None for any other."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            inner = self._outcome(test.operand)
            return inner._replace(truth=not inner.truth) if inner else None
        if isinstance(test, ast.BoolOp):
            return _joined([self._outcome(each) for each in test.values], decisive=isinstance(test.op, ast.Or))
        if isinstance(test, ast.Compare):
            sides = [test.left, *test.comparators]
            pairs = zip(sides, test.ops, sides[1:])
            return _joined([self._compared(left, type(op), right) for left, op, right in pairs], decisive=False)
        return None

    def _compared(self, left: ast.expr, comparison: type, right: ast.expr) -> _Outcome | None:
        if comparison not in _HOLDS:
            return None
        package = self._whose(left)
        limit = self._limit(right)
        if not package:
            package = self._whose(right)
            limit = self._limit(left)
            comparison = _MIRRORED[comparison]
        if not package or not limit or parse_version(package.version).is_prerelease:
            return None
        is_a_number = any(isinstance(getattr(self._value(side), "value", None), int) for side in (left, right))
        if is_a_number and not (self._is_major(left) or self._is_major(right)):
            return None  # a helper may have folded the version into one number
        # A helper may keep only as many parts as the limit has, so both readings must agree.
        release = parse_version(package.version).release
        truth = _HOLDS[comparison]((*release, 0, 0, 0)[: len(limit)], limit)
        padded = (*limit, 0, 0, 0)[: len(release)]
        if len(release) > len(limit) and truth != _HOLDS[comparison](release, padded):
            return None
        is_inclusive = comparison in (ast.LtE, ast.Gt)
        edge = ".".join(map(str, (*limit[:-1], limit[-1] + 1) if is_inclusive else limit))
        is_below = truth == (comparison in (ast.Lt, ast.LtE))
        return _Outcome(truth, package, f">={edge}" if is_below else f"<{edge}")

    def _value(self, node: ast.expr) -> ast.expr:
        """Return what was assigned to a variable, or else the expression itself."""
        for _ in range(_DEEPEST):
            node = self._variables.get(dotted(node)) or node
        return node

    def _is_major(self, node: ast.expr) -> bool:
        node = self._value(node)
        if isinstance(node, ast.Call) and dotted(node.func) == "int" and node.args:
            node = node.args[0]
        if isinstance(node, ast.Subscript):
            return getattr(node.slice, "value", None) == 0
        return isinstance(node, ast.Attribute) and node.attr == "major"

    def _limit(self, node: ast.expr | None, *, is_parsed: bool = False, depth: int = 0) -> tuple[int, ...]:
        """Return the numbers of a constant version. A bare string has none, since strings compare by their letters."""
        if isinstance(node, ast.Name) and depth < _DEEPEST:
            return self._limit(self._variables.get(node.id), is_parsed=is_parsed, depth=depth + 1)
        if isinstance(node, ast.Call) and len(node.args) == 1 and _PARSER.fullmatch(dotted(node.func)):
            return self._limit(node.args[0], is_parsed=True, depth=depth)
        if isinstance(node, (ast.Tuple, ast.List)):
            numbers = [getattr(each, "value", None) for each in node.elts]
            integers = [each for each in numbers if isinstance(each, int)]
            return tuple(integers) if integers == numbers else ()
        value = node.value if isinstance(node, ast.Constant) else None
        if isinstance(value, str) and is_parsed and re.fullmatch(r"\d+(\.\d+)*", value):
            return tuple(map(int, value.split(".")))
        return (value,) if isinstance(value, int) else ()

    def _whose(self, node: ast.expr | None, depth: int = 0) -> Package | None:
        """Return the package whose version, or the first numbers of whose version, an expression holds."""
        if node is None or depth > 3 * _DEEPEST:
            return None
        if isinstance(node, ast.Name) and node.id in self._variables:
            return self._whose(self._variables[node.id], depth + 1)
        of_a_module = _OF_A_MODULE.fullmatch(self._meaning(node))
        if of_a_module and not self._meaning(node).endswith((".minor", ".micro", ".patch")):
            return self._owner(of_a_module[1])
        if isinstance(node, ast.Attribute):
            return self._whose(node.value, depth + 1) if node.attr in _SAME_VERSION else None
        if isinstance(node, ast.Subscript):
            start = node.slice.lower if isinstance(node.slice, ast.Slice) else node.slice
            is_a_start = start is None or getattr(start, "value", None) == 0
            return self._whose(node.value, depth + 1) if is_a_start else None
        if isinstance(node, (ast.GeneratorExp, ast.ListComp)):
            return self._whose(node.generators[0].iter, depth + 1)
        return self._of_a_call(node, depth) if isinstance(node, ast.Call) else None

    def _of_a_call(self, call: ast.Call, depth: int) -> Package | None:
        name = call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)
        if name in ("split", "partition") and isinstance(call.func, ast.Attribute):
            return self._whose(call.func.value, depth + 1)
        if not call.args or not (name in _NEUTRAL or name in _BY_NAME or _PARSER.fullmatch(name)):
            return None
        argument = call.args[-1] if name == "map" else call.args[0]
        if name in _BY_NAME and isinstance(argument, ast.Constant):
            return self._survey.owners.packages.get(canonical(str(argument.value)))
        if _READS_A_MODULE.fullmatch(name) and isinstance(argument, ast.Name) and argument.id in self._imports:
            return self._owner(self._imports[argument.id]) or self._whose(argument, depth + 1)
        return self._whose(argument, depth + 1)

    def _meaning(self, node: ast.expr) -> str:
        alias, dot, rest = dotted(node).partition(".")
        return self._imports[alias] + dot + rest if alias in self._imports else ""

    def _owner(self, top: str) -> Package | None:
        """Return the package of a top-level module, unless the module gives itself another version."""
        module = self._survey.modules.find(top) if "." not in top else None
        owner = self._survey.owners.owner(module.path, module.file) if module and module.family else None
        if not module or not owner:
            return None
        stated = re.search(r"""^__version__ *= *['"]([\d.]+)['"]""", self._survey.modules.text(module), re.MULTILINE)
        return None if stated and parse_version(stated[1]).release != parse_version(owner.version).release else owner


def _joined(outcomes: Sequence[_Outcome | None], *, decisive: bool) -> _Outcome | None:
    """Return the outcome of an `or`, whose decisive truth is True, or of an `and`."""
    deciding = [each for each in outcomes if each and each.truth is decisive]
    if deciding:
        return deciding[0]
    return outcomes[0] if all(outcomes) else None
