"""This module reads a block of statements, and lists what the block uses and what it binds.

A *term* is an expression, simplified to what tells which module, class or function it stands for (`terms.py`). A use is
*usual* if it runs when its function is called with the default arguments.
"""

from __future__ import annotations

import ast
import re
from contextlib import contextmanager
from typing import Any, Callable, Collection, Iterator, NamedTuple, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.guards import FUNCTIONS, Manager, catches, caught_by, exception_raised_by, is_probe, manager_of
from unstated.checks.in_use.keywords import addition_in, keys_of, left_by
from unstated.checks.in_use.terms import (
    Annotated,
    Arguments,
    Attribute,
    Defaulted,
    Global,
    Imported,
    Result,
    Super,
    Term,
    Use,
)
from unstated.checks.outline import Scope, parse

IsAbsent = Callable[[str], bool]  # whether importing a top-level module is sure to fail
_LONGEST_CHAIN = 40  # of attributes and calls that make up one term
_IMPORTER = re.compile(r"_?(import_module|import_optional(_dependency)?|(attempt|lazy|soft)_import)")
_FLAG = re.compile(r"_*[A-Z][A-Z\d_]+|(?i:.*(legacy|compat|support|(?<![a-z])(old|new)(?![a-z])).*)")


class _Circumstances(NamedTuple):
    """The circumstances of a statement say when it runs. The fields are the same as in `terms.Use`."""

    is_usual: bool = True
    is_guarded: bool = False
    caught: tuple[str, ...] = ()
    assumes: tuple[str, ...] = ()


def annotated(annotation: ast.expr | None) -> Term:
    """Return the term of a value whose annotation names one class, or one class and None."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        tree = parse(annotation.value.strip())
        first = tree.body[0] if tree and tree.body else None
        return annotated(first.value) if isinstance(first, ast.Expr) else None
    if isinstance(annotation, ast.BinOp) and dotted(annotation.left) and _is_none(annotation.right):
        return annotated(annotation.left)
    if isinstance(annotation, ast.Subscript):
        is_optional = dotted(annotation.value).endswith("Optional")
        return annotated(annotation.slice if is_optional else annotation.value)
    named = named_term(annotation) if annotation else None
    return Annotated(named) if named else None


def named_term(node: ast.expr) -> Term:
    """Return the term of a dotted name whose first part is a name of the module, or None for any other expression."""
    return named_text(dotted(node))


def named_text(name: str) -> Term:
    """Return the term of a dotted name that is given as text."""
    first, *rest = name.split(".")
    term: Term = Global(first) if first else None
    for part in rest:
        term = Attribute(term, part)
    return term


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


class Body:
    """A body follows statements in order, and keeps each variable's simplified expression (its term) as it goes.

    `names` are the variables that are bound before the first statement, and `defaults` the parameters' constant
    defaults. `owner` is the class of a method. `define` gives the term of a `def` or `class`, whose own block is then
    left unread.
    """

    def __init__(
        self,
        conditions: Conditions,
        is_absent: IsAbsent,
        *,
        names: dict[str, Term] | None = None,
        defaults: dict[str, Any] | None = None,
        owner: Term = None,
        flags: Collection[str] = (),
        define: Callable[[Any, bool], None] | None = None,
    ) -> None:
        self.names = names or {}
        self.flags = set(flags)  # the variables that hold the outcome of a probe
        self.uses: list[Use] = []
        self.optional_imports: list[
            tuple[Use, ...]
        ] = []  # those of each `try` that has no other import to fall back on
        self.stars: list[str] = []
        self.attributes: dict[str, list[Term]] = {}  # what is assigned to each attribute of `self`
        self.returns: list[Term] = []
        self.raises = ""  # the exception that the block is sure to raise
        self.first_call: Term = None  # what the block begins by calling, in a statement of its own
        self._conditions = conditions
        self._is_absent = is_absent
        self._defaults = defaults or {}
        self._owner = owner
        self._define = define
        self._now = _Circumstances()
        self._depth = 0  # of inner functions and classes
        self._inner_uses: dict[str, list[int]] = {}  # the positions of those that a call of each inner function runs
        self._keys: dict[str, tuple[str, ...]] = {}  # that the dictionary in each variable is known to have

    def read(self, statements: Sequence[ast.stmt]) -> None:
        """Follow a block of statements."""
        for statement in statements:
            addition = addition_in(statement)
            known = self._keys.get(addition.variable, ()) if addition and not addition.is_fresh else ()
            self._statement(statement)
            if addition:
                self._keys[addition.variable] = (*known, *addition.keys)

    def read_function(self, statements: Sequence[ast.stmt]) -> None:
        """Follow the block of a function, and note whether it does nothing but raise an error or begins with a call."""
        self.read(statements)
        acts = [each for each in statements if not isinstance(getattr(each, "value", None), ast.Constant)]
        if _raises(acts) and all(isinstance(each, (ast.Expr, ast.Assign)) for each in acts[:-1]):
            self.raises = exception_raised_by(acts[-1]) or ""
        if acts and isinstance(acts[0], ast.Expr) and isinstance(acts[0].value, ast.Call):
            self.first_call = named_term(acts[0].value.func)

    @contextmanager
    def _under(
        self,
        *,
        is_usual: bool = True,
        is_guarded: bool = False,
        caught: Sequence[str] = (),
        test: ast.expr | None = None,
    ) -> Iterator[None]:
        """Add to the circumstances for a block. `test` is what decides whether the block runs."""
        is_by_default = test is not None and self._by_default(test) is not None
        assumes = [each.id for each in ast.walk(test) if isinstance(each, ast.Name)] if test and is_by_default else []
        before = self._now
        self._now = _Circumstances(
            before.is_usual and is_usual,
            before.is_guarded or is_guarded,
            (*before.caught, *caught),
            (*before.assumes, *assumes),
        )
        keys = dict(self._keys)
        yield
        self._now = before
        if is_guarded or caught or test or not is_usual:  # the keys that such a block adds may be absent after it
            self._keys = {name: known for name, known in keys.items() if set(known) <= set(self._keys.get(name, ()))}

    def _note(self, node: ast.expr | ast.stmt, term: Term, arguments: Arguments | None = None) -> None:
        if term:
            self.uses.append(Use(node.lineno, term, arguments, *self._now))

    def _bind(self, name: str, term: Term) -> None:
        self.names[name] = term if _length(term) <= _LONGEST_CHAIN else None
        self._defaults.pop(name, None)
        self._keys.pop(name, None)
        self._inner_uses.pop(name, None)

    def _statement(self, node: Any) -> None:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            self._import(node)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            self._assign(node)
        elif isinstance(node, ast.If):
            self._if(node)
        elif hasattr(node, "handlers"):
            self._try(node)
        elif isinstance(node, (ast.With, ast.AsyncWith)):
            self._children(node.items)
            with self._under(is_guarded=manager_of(node) is Manager.LENIENT):
                self.read(node.body)
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            self._definition(node)
        elif isinstance(node, ast.Return):
            self.returns.append(self._term(node.value))
        elif isinstance(node, (ast.For, ast.AsyncFor)):
            self._children([node.iter, node.target, *node.body, *node.orelse])
        else:
            with self._under(is_usual=isinstance(node, (ast.Expr, ast.AugAssign, ast.While))):
                self._children(ast.iter_child_nodes(node))

    def _children(self, nodes: Any) -> None:
        for node in nodes:
            if isinstance(node, ast.stmt):
                self._statement(node)
            elif isinstance(node, ast.expr):
                self._term(node)
            else:
                self._children(ast.iter_child_nodes(node))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                top = alias.name.partition(".")[0]
                self._note(node, Imported(alias.name))
                self._bind(alias.asname or top, Imported(alias.name if alias.asname else top))
                continue
            module = "." * node.level + (node.module or "")
            if alias.name == "*":
                self.stars.append(module)
            else:
                self._note(node, Imported(module, alias.name))
                self._bind(alias.asname or alias.name, Imported(module, alias.name))

    def _assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        term = self._term(node.value)
        if isinstance(node, ast.AnnAssign):
            term = term or annotated(node.annotation)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Name):
                self._bind(target.id, term)
                if isinstance(node.value, (ast.Compare, ast.BoolOp, ast.Call)) and self._holds_a_probe(node.value):
                    self.flags.add(target.id)
            elif isinstance(target, ast.Attribute) and dotted(target.value) == "self":
                if not (node.value and _is_none(node.value)):
                    self.attributes.setdefault(target.attr, []).append(term)
            else:
                self._term(target)

    def _holds_a_probe(self, value: ast.Compare | ast.BoolOp | ast.Call) -> bool:
        return is_probe(value.func if isinstance(value, ast.Call) else value)

    def _definition(self, node: Any) -> None:
        for decorator in node.decorator_list:
            if isinstance(decorator, ast.Call):
                self._term(decorator)
            else:
                self._note(decorator, self._term(decorator, is_noted=False), Arguments(1))
        if self._define:
            self._define(node, self._now.is_guarded)
            self._bind(node.name, Global(node.name))
            return
        self._bind(node.name, None)
        usual = self._inner(node, node.body)
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            self._inner_uses[node.name] = usual

    def _inner(self, node: ast.AST, body: Sequence[ast.AST]) -> list[int]:
        """Follow the block of an inner function or class, which may never run and has its own variables.

        Return the positions of the uses that are usual once it does run.
        """
        outer = self.names, self.returns, self.attributes, self._owner
        self._keys = {}
        parameters = ast.walk(node.args) if isinstance(node, (*FUNCTIONS, ast.Lambda)) else ()
        self.names = {**self.names, **{each.arg: None for each in parameters if isinstance(each, ast.arg)}}
        self.returns = []
        self.attributes = {}
        self._owner = None
        start = len(self.uses)
        self._depth += 1
        with self._under():
            self._children(body)
        self._depth -= 1
        self.names, self.returns, self.attributes, self._owner = outer
        self._keys = {}
        usual = [position for position, use in enumerate(self.uses[start:], start) if use.is_usual]
        self._make_usual(usual, is_usual=False)
        return usual

    def _make_usual(self, positions: Sequence[int], *, is_usual: bool = True) -> None:
        for position in positions:
            self.uses[position] = self.uses[position]._replace(is_usual=is_usual)

    def _if(self, node: ast.If) -> None:
        truth = self._conditions.truth(node.test)
        if truth is not None:
            if dotted(node.test).endswith("TYPE_CHECKING"):  # its imports tell what annotations and lazy names mean
                with self._under(is_guarded=True):
                    self.read([each for each in node.body if isinstance(each, (ast.Import, ast.ImportFrom))])
            self._keeping_imports(node.body if truth else node.orelse)
            return
        probes = self._probes(node.test)
        self._term(node.test)
        usually = self._by_default(node.test)
        if usually is None and (_raises(node.body) or _raises(node.orelse)):
            usually = _raises(node.orelse)
        is_guarded = probes and not (_raises(node.body) or _raises(node.orelse))
        before = self.names
        defaulted = self._given_a_default(node) if usually and not is_guarded else None
        outcomes = []
        starts = []
        for block, is_taken in ((node.body, usually is True), (node.orelse, usually is False)):
            self.names = dict(before)
            starts.append(len(self.uses))
            with self._under(is_usual=is_taken, is_guarded=is_guarded, test=node.test):
                self.read(block)
            if not _leaves(block):
                outcomes.append(self.names)
        self.names = _merged(outcomes) if outcomes else before
        if defaulted:
            self.names[defaulted.name] = defaulted
        if self._now.is_usual and node.orelse and usually is None:
            self._on_either_branch(*starts)
        if is_guarded and (_leaves(node.body) or _leaves(node.orelse)):
            self._now = self._now._replace(is_guarded=True)
        elif _leaves(node.body) and usually:
            self._now = self._now._replace(is_usual=False)

    def _given_a_default(self, node: ast.If) -> Defaulted | None:
        """Return the term of the parameter that a statement such as `if kind is None: kind = Plain` fills in."""
        first = node.body[0]
        if node.orelse or len(node.body) > 1 or not isinstance(first, ast.Assign):
            return None
        name = dotted(first.targets[0])
        value = dotted(first.value)
        is_tested = any(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node.test))
        if not is_tested or not value or value.partition(".")[0] in self.names:
            return None
        return Defaulted(name, named_text(value))

    def _on_either_branch(self, first: int, second: int) -> None:
        """Count as usual the calls that both branches make. The branches' uses begin at the two positions."""
        in_first = {use.term for use in self.uses[first:second] if use.arguments}
        for position, use in enumerate(self.uses[second:], second):
            if use.arguments and use.term in in_first:
                self.uses[position] = use._replace(is_usual=True)

    def _keeping_imports(self, block: Sequence[ast.stmt]) -> None:
        """Follow a block that is sure to run. An imported name keeps its meaning if it is assigned a placeholder."""
        imports = {name: term for name, term in self.names.items() if isinstance(term, Imported)}
        self.read(block)
        self.names.update({name: term for name, term in imports.items() if self.names.get(name) is None})

    def _probes(self, test: ast.expr) -> bool:
        """Return whether a test looks at a version or a feature, or at a flag that may hold the outcome of that."""
        if isinstance(test, ast.BoolOp):
            return any(map(self._probes, test.values))
        if isinstance(test, ast.UnaryOp):
            return self._probes(test.operand)
        if dotted(test).startswith("self.") and "version" not in dotted(test).lower():
            return False  # an object's own state, whatever it is called
        name = dotted(test.func if isinstance(test, ast.Call) else test).rpartition(".")[2]
        return name in self.flags or bool(_FLAG.fullmatch(name)) or is_probe(test)

    def _by_default(self, test: ast.expr) -> bool | None:
        """Return whether a test of one parameter holds when the parameter has its default, or None if unknown."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            truth = self._by_default(test.operand)
            return None if truth is None else not truth
        if isinstance(test, ast.Name) and test.id in self._defaults:
            return bool(self._defaults[test.id])
        if isinstance(test, ast.Compare) and dotted(test.left) in self._defaults and len(test.ops) == 1:
            other = test.comparators[0]
            if isinstance(other, ast.Constant) and isinstance(test.ops[0], (ast.Is, ast.Eq, ast.IsNot, ast.NotEq)):
                is_equal = self._defaults[dotted(test.left)] == other.value
                return bool(is_equal == isinstance(test.ops[0], (ast.Is, ast.Eq)))
        return None

    def _try(self, node: Any) -> None:
        """Follow a `try`. A name keeps the meaning that the body gives it, whatever a handler puts in its place."""
        fallback = next((each for each in node.handlers if catches(caught_by(each), "ImportError")), None)
        if fallback and not _raises(fallback.body) and self._imports_what_is_absent(node.body[0]):
            self._read_in_place_of(node.body, fallback)
            self.read(node.finalbody)
            return
        lenient = [each for each in node.handlers if not _only_raises(each.body)]
        start = len(self.uses)
        with self._under(caught=[name for handler in lenient for name in caught_by(handler)]):
            caught = self._now.caught
            self.read(node.body)
        own = (use for use in self.uses[start:] if use.caught == caught)  # an inner `try` sees to its own
        imports = tuple(use for use in own if isinstance(use.term, Imported) and not use.arguments)
        with self._under(is_guarded=bool(lenient and imports)):
            self.read(node.orelse)
        after = self.names
        start = len(self.uses)
        for handler in node.handlers:
            self.names = {**after, handler.name or "": None}
            with self._under(is_usual=False, is_guarded=True):
                self.read(handler.body)
            self.flags.update(_constants_assigned(handler.body))
            after = {**self.names, **after}
        self.names = after
        if imports and lenient and not any(isinstance(use.term, Imported) for use in self.uses[start:]):
            self.optional_imports.append(imports)
        self.read(node.finalbody)
        if lenient and _leaves(node.body) and not self._define:  # what follows is the fallback
            self._now = self._now._replace(is_guarded=True)

    def _imports_what_is_absent(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.ImportFrom):
            return not node.level and self._is_absent((node.module or "").partition(".")[0])
        return isinstance(node, ast.Import) and self._is_absent(node.names[0].name.partition(".")[0])

    def _read_in_place_of(self, body: Sequence[ast.stmt], handler: ast.ExceptHandler) -> None:
        """Follow a handler that is sure to run. The names that the failed block was to bind are unknown."""
        self.names.update(dict.fromkeys(Scope(ast.Module(list(body), [])).names))
        self.read(handler.body)
        self.flags.update(_constants_assigned(handler.body))

    def _term(self, node: ast.expr | None, *, is_noted: bool = True) -> Term:
        """Return an expression's term, and note the uses in the expression."""
        if node is None or isinstance(node, ast.Constant):
            return None
        if isinstance(node, ast.Call):
            return self._call(node)
        if not isinstance(node, (ast.Name, ast.Attribute)):
            return self._compound(node)
        if not isinstance(node.ctx, ast.Load):
            if isinstance(node, ast.Name):
                self._bind(node.id, None)
            return None
        if isinstance(node, ast.Name):
            self._keys.pop(node.id, None)  # whatever gets hold of a dictionary may take keys out of it
            term = self.names.get(node.id, Global(node.id))
            is_noted = is_noted and isinstance(term, Global)
        else:
            term = Attribute(self._term(node.value, is_noted=not isinstance(node.value, ast.Name)), node.attr)
        if is_noted:
            self._note(node, term)
        return term

    def _call(self, node: ast.Call) -> Term:
        name = dotted(node.func)
        if name == "super":
            return Super(self._owner) if not node.args or named_term(node.args[0]) == self._owner else None
        if self._now == _Circumstances() and not self._depth:
            self._make_usual(self._inner_uses.get(name, ()))
        kept = {**self._spread_in(node), **left_by(node, self._keys)}
        callee = self._term(node.func, is_noted=False)
        spread_keys = [key for each in node.keywords if not each.arg for key in self._keys_in(each.value)]
        self._children([*node.args, *node.keywords])
        self._keys.update(kept)
        if name == "isinstance" and node.args and isinstance(node.args[0], ast.Name):
            narrowed = node.args[0].id
            if narrowed in self.names and narrowed != "self":
                self.names[narrowed] = None
        starred = sum(isinstance(each, ast.Starred) for each in node.args)
        spread = [dotted(each.value) for each in node.keywords if not each.arg]
        keywords = (*(each.arg for each in node.keywords if each.arg), *spread_keys)
        same = (each.arg for each in node.keywords if each.arg and each.arg == dotted(each.value))
        defaulted = tuple(name for name in same if name in self._defaults)
        arguments = Arguments(
            len(node.args) - starred, keywords, bool(starred or spread), "".join(spread[:1]), defaulted
        )
        self._note(node, callee, arguments)
        return _imported_by(node) or (Result(callee) if callee else None)

    def _spread_in(self, node: ast.Call) -> dict[str, tuple[str, ...]]:
        """Return the keys of each dictionary that a call only spreads, since the callee gets a copy of that."""
        spread = (dotted(each.value) for each in node.keywords if not each.arg)
        known = [name for name in spread if name in self._keys]
        names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)] if known else []
        return {name: self._keys[name] for name in known if names.count(name) == 1}

    def _keys_in(self, node: ast.expr) -> tuple[str, ...]:
        return self._keys.get(node.id, ()) if isinstance(node, ast.Name) else keys_of(node)

    def _compound(self, node: ast.expr) -> Term:
        if isinstance(node, ast.Lambda):
            self._inner(node, [node.body])
        elif isinstance(node, (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)):
            before = dict(self.names)
            results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            tests = [test for each in node.generators for test in each.ifs]
            self._children(part for each in node.generators for part in (each.iter, each.target))
            with self._under(is_guarded=any(map(self._probes, tests))):
                self._children([*tests, *results])
            self.names = before
        elif isinstance(node, ast.IfExp):
            self._term(node.test)
            usually = self._by_default(node.test)
            for branch, is_taken in ((node.body, usually is True), (node.orelse, usually is False)):
                with self._under(is_usual=is_taken, is_guarded=self._probes(node.test), test=node.test):
                    self._term(branch)
        elif isinstance(node, ast.BoolOp):
            first, *rest = node.values
            self._term(first)
            goes_on = self._by_default(first) is isinstance(node.op, ast.And)
            with self._under(is_usual=goes_on, is_guarded=any(map(self._probes, node.values[:-1])), test=first):
                self._children(rest)
        else:
            self._children(ast.iter_child_nodes(node))
        return None


def _imported_by(node: ast.Call) -> Term:
    """Return the module that a call such as `import_optional_dependency("zarr")` gives, or None for any other call."""
    first = node.args[0].value if node.args and isinstance(node.args[0], ast.Constant) else None
    is_an_import = _IMPORTER.fullmatch(dotted(node.func).rpartition(".")[2])
    return Imported(first) if is_an_import and isinstance(first, str) and first.isidentifier() else None


def _length(term: Term) -> int:
    length = 0
    while isinstance(term, (Attribute, Result)):
        length += 1
        term = term.of
    return length


def _raises(block: Sequence[ast.stmt]) -> bool:
    return bool(block) and exception_raised_by(block[-1]) is not None


def _only_raises(block: Sequence[ast.stmt]) -> bool:
    """Return whether a block ends by raising an error, and has no branch by which it could end otherwise."""
    return _raises(block) and not any(isinstance(each, (ast.If, ast.Try)) for each in block)


def _leaves(block: Sequence[ast.stmt]) -> bool:
    return _raises(block) or (bool(block) and isinstance(block[-1], (ast.Return, ast.Continue, ast.Break)))


def _merged(outcomes: Sequence[dict[str, Term]]) -> dict[str, Term]:
    """Return the variables after some branches. One to which the branches give different terms is unknown."""
    merged = outcomes[0]
    for outcome in outcomes[1:]:
        for name, term in outcome.items():
            known = merged.setdefault(name, term)
            if known is not term and known != term:
                merged[name] = None
    return merged


def _constants_assigned(block: Sequence[ast.stmt]) -> list[str]:
    """Return the variables to which a block assigns True or False, as a handler does that notes a missing feature."""
    assignments = (each for each in block if isinstance(each, ast.Assign))
    return [dotted(each.targets[0]) for each in assignments if isinstance(getattr(each.value, "value", None), bool)]
