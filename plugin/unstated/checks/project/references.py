"""This module reads what one file of a project imports, takes and calls, and how sure each of these is to happen."""

from __future__ import annotations

import ast
import re
from collections import Counter
from enum import Enum, IntEnum
from typing import Any, Iterable, NamedTuple, Sequence

from unstated.checks.conditions import dotted
from unstated.checks.guards import FUNCTIONS, Manager, catches, caught_by, exception_raised_by, is_probe, manager_of
from unstated.checks.project.branches import PYTHONS, Branches

# A scope is one of these, or the name of a top-level function.
ON_IMPORT = ""
AS_SCRIPT = "__main__"
_ELSEWHERE = "<elsewhere>"
_EXTENDS_PATH = re.compile(r"(os\.|_)?sys\.path(\.(append|insert|extend))?|path\.(append|insert)|site\.addsitedir")
_HOOKS = {"sys.modules", "sys.meta_path", "__path__"}


class Reach(IntEnum):
    """A reach says how sure a statement is to run, once its module or function runs."""

    NEVER = 0  # it is for another platform, for Python 2 or for type checkers
    GUARDED = 1  # the code is prepared for it to fail
    MAYBE = 2  # it is under a test that only running the code would decide
    LIKELY = 3  # it is in a loop, or after a `return` under such a test
    SURE = 4


class When(NamedTuple):
    """This record holds the conditions under which a statement runs."""

    scope: str = ON_IMPORT
    reach: Reach = Reach.SURE
    pythons: frozenset[str] = PYTHONS
    unless: tuple[tuple[str, str], ...] = ()  # it is the fallback for these modules and names

    def at_most(self, reach: Reach) -> When:
        """Return the same conditions, made no surer than `reach`."""
        return self._replace(reach=min(self.reach, reach))

    def only_on(self, pythons: frozenset[str]) -> When:
        """Return the same conditions, limited to the given Pythons."""
        left = self.pythons & pythons
        return self._replace(pythons=left) if left else self.at_most(Reach.NEVER)


class Kind(Enum):
    """A kind says how a file refers to a module: by an import, by an attribute or by a call."""

    IMPORT = "import"
    ATTRIBUTE = "attribute"
    CALL = "call"


class Reference(NamedTuple):
    """A reference is a file's mention of a module, or of a name in a module.

    A relative module's name begins with dots, and the file's own module is "".
    """

    kind: Kind
    module: str
    name: str
    line: int
    when: When


class Chain(NamedTuple):
    """A chain is a dotted name that starts at an imported name, such as `Image.ANTIALIAS`, or a keyword of its call."""

    start: Reference  # its first link, by which the project's own modules are told from others
    name: str  # in full, as `PIL.Image.ANTIALIAS`
    keyword: str = ""


class References:
    """This class collects the references in a file's syntax tree. It uses no recursion where real code nests deeply."""

    def __init__(self, tree: ast.Module, platform: str, old_python: str = "") -> None:
        self.found: list[Reference] = []
        self.chains: list[Chain] = []
        self.launched: set[str] = set()  # the modules that it is sure to hand to a server or a framework by name
        self.words: set[str] = set()  # of its short strings, which may name a module or a folder
        self.patched: set[str] = set()  # the attributes that it sets, and the items, as in `sys.modules[name]`
        self.patched_outside: set[str] = set()  # the attributes that it sets on anything but `self`
        self._altered: set[str] = set()
        self.extending_path: set[str] = set()  # the scopes in which it adds to `sys.path`
        self.has_import_hook = False
        self.is_script = False
        self._bindings: Counter[str] = Counter()
        self._meanings: dict[str, str] = {}
        self._modules: dict[str, tuple[str, When]] = {}
        self._taken: dict[str, tuple[str, str]] = {}
        self._surely_imported: dict[str, When] = {}
        self._defined: set[str] = set()  # by a `def` or a `class`, in any scope
        self._functions = {node.name: node for node in tree.body if isinstance(node, FUNCTIONS)}
        self._waiting: list[tuple[Sequence[ast.stmt], When]] = [(tree.body, When())]
        self._branches = Branches(platform, self._meanings, old_python)
        self._survey(tree)
        for body, when in self._waiting:  # a function sees the imports and constants below it too
            self._block(body, when)

    @property
    def altered(self) -> set[str]:
        """Return the modules to which the file may add any name, by `setattr` or through `__dict__`."""
        parts = (name.partition(".") for name in self._altered)
        return {self._meanings[alias] + dot + rest for alias, dot, rest in parts if alias in self._meanings}

    def _survey(self, tree: ast.Module) -> None:
        """Note the names that the file binds, the attributes that it sets and its short strings."""
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                self._bindings[node.id] += isinstance(node.ctx, ast.Store)
                self.has_import_hook |= node.id in _HOOKS
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                if len(node.value) < 200:
                    self.words.update(re.split(r"[/\\.:]", node.value))
            elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                self._defined.add(node.name)
            elif isinstance(node, ast.arg):
                self._bindings[node.arg] += 1
            elif isinstance(node, ast.Attribute):
                if isinstance(node.ctx, ast.Store):
                    self.patched.add(node.attr)
                    if dotted(node.value) != "self":
                        self.patched_outside.add(node.attr)
                elif node.attr == "__dict__":
                    self._altered.add(dotted(node.value))
                self.has_import_hook |= node.attr in ("modules", "meta_path") and dotted(node) in _HOOKS
            elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                self.patched.update(f"{dotted(node.value)}[{key}]" for key in _strings([node.slice]))
            elif isinstance(node, ast.Call) and dotted(node.func) == "setattr":
                self.patched.update(_strings(node.args[1:2]))
                self._altered.update(map(dotted, node.args[:1]))

    def _block(self, body: Sequence[ast.stmt], when: When) -> When:
        """Read some statements, and return the conditions under which the code after them runs."""
        for statement in body:
            when = self._statement(statement, when)
        return when

    def _statement(self, node: Any, when: When) -> When:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            self._import(node, when)
        elif isinstance(node, ast.If):
            return self._if(node, when)
        elif hasattr(node, "handlers"):
            self._try(node, when)
        elif isinstance(node, FUNCTIONS):
            self._function(node, when)
        elif isinstance(node, (ast.With, ast.AsyncWith)):
            managers = [item.context_expr for item in node.items]
            self._expressions(managers, when)
            if manager_of(node) is not Manager.LENIENT:
                return self._block(node.body, when)
            self._block(node.body, when.at_most(Reach.GUARDED))
        elif isinstance(node, ast.ClassDef):
            self._expressions([*node.decorator_list, *node.bases], when)
            self._block(node.body, when)
        elif isinstance(node, ast.AnnAssign):
            self._expressions([node.value], when)
        else:
            return self._other(node, when)
        return when

    def _other(self, node: Any, when: When) -> When:
        self._expressions([each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)], when)
        inside = when.at_most(Reach.MAYBE if hasattr(node, "cases") else Reach.LIKELY)
        if when.reach is not Reach.NEVER and _extends_the_path(node):
            self.extending_path.add(when.scope)
        for part in (node, *getattr(node, "cases", ())):
            self._block([*getattr(part, "body", ()), *getattr(part, "orelse", ())], inside)
        if isinstance(node, ast.Assign) and when == When() and self._bindings[dotted(node.targets[0])] == 1:
            self._branches.assign(dotted(node.targets[0]), node.value)
        if isinstance(node, ast.Assert) and (pythons := self._branches.pythons_for(node.test)) is not None:
            return when.only_on(pythons)
        return when.at_most(Reach.NEVER) if _ends(node) else when

    def _import(self, node: ast.Import | ast.ImportFrom, when: When) -> None:
        for alias, (module, name) in zip(node.names, _imported(node)):
            self.found.append(Reference(Kind.IMPORT, module, name, node.lineno, when))
            bound = alias.asname or alias.name.partition(".")[0]
            meaning = module if alias.asname else bound
            if name:
                meaning = f"{module}.{name}"
            if when.reach is Reach.NEVER:
                continue
            is_plain = when.reach >= Reach.LIKELY and not when.unless and when.pythons == PYTHONS
            if is_plain:
                self._surely_imported.setdefault(bound, when)
            if self._meanings.setdefault(bound, meaning) != meaning:
                self._bindings[bound] += 1
            elif name:
                self._taken[bound] = module, name
            elif is_plain:
                self._modules.setdefault(bound, (meaning, when))

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, when: When) -> None:
        self._expressions([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults], when)
        scope = node.name if self._functions.get(node.name) is node else _ELSEWHERE
        self._waiting.append((node.body, when._replace(scope=scope)))

    def _if(self, node: ast.If, before: When) -> When:
        """Read an `if` with its chain of `elif`s, and return the conditions under which the code after it runs.

        That code stays sure to run after a branch that exits, but not after a branch that returns.
        """
        when = after = before
        rest: Sequence[ast.stmt] = [node]
        while len(rest) == 1 and isinstance(branch := rest[0], ast.If):
            self._expressions([branch.test], when)
            inside, when = self._split(branch.test, when)
            if inside.scope != before.scope:
                self.is_script = True
                self._block(branch.body, inside)
            else:
                after = self._after(branch.body, inside, after)
            rest = branch.orelse
        return self._after(rest, when, after)

    def _after(self, body: Sequence[ast.stmt], inside: When, after: When) -> When:
        """Read one branch of an `if`, and return the conditions under which the code after the `if` still runs."""
        end = self._block(body, inside)
        if inside.reach is Reach.NEVER or end == inside:
            return after
        if inside.reach is Reach.SURE and end.reach is Reach.NEVER:
            return after.only_on(PYTHONS - inside.pythons)
        returns = any(isinstance(each, (ast.Return, ast.Continue, ast.Break)) for s in body for each in ast.walk(s))
        if not returns:
            return after
        return after.at_most(Reach.GUARDED if inside.reach is Reach.GUARDED else Reach.LIKELY)

    def _split(self, test: ast.expr, when: When) -> tuple[When, When]:
        """Return the conditions of the code that runs if a test holds, and of the code that runs if it does not."""
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.In)):
            sides = [test.left, *test.comparators]
            if "__name__" in map(dotted, sides) and "__main__" in _strings(sides):
                return when._replace(scope=AS_SCRIPT if when.scope == ON_IMPORT else when.scope), when
        pythons = self._branches.pythons_for(test)
        if pythons is not None:
            return when.only_on(pythons), when.only_on(PYTHONS - pythons)
        either = when.at_most(Reach.GUARDED if is_probe(test) else Reach.MAYBE)
        return either, either

    def _try(self, node: ast.Try, when: When) -> None:
        """Read a `try` statement. An import counts as unguarded if its handler ends the program."""
        catching = [each for each in node.handlers if catches(caught_by(each), "ImportError")]
        tried = [each for statement in node.body for each in _imported(statement)]
        instead = [each for handler in catching for statement in handler.body for each in _imported(statement)]
        is_fatal = not catching or any(map(_ends_the_program, catching[0].body))
        # A relative import is repeated as an absolute one, for when the file is run as a script.
        are_relative = [module.startswith(".") for module, _ in tried]
        is_repeated = any(are_relative[:1]) and _tails(tried) == _tails(instead)
        inside = when if is_fatal or is_repeated else when.at_most(Reach.GUARDED)
        start = len(self.found)
        first_chain = len(self.chains)
        self._block(node.body, inside)
        if node.handlers:
            del self.chains[first_chain:]
        if any("AttributeError" in caught_by(each) for each in node.handlers):
            self.found[start:] = [each for each in self.found[start:] if each.kind is not Kind.ATTRIBUTE]
        has_fallback = tried and not any(are_relative)
        for handler in node.handlers:
            is_fallback = has_fallback and not is_fatal and handler is catching[0]
            fallback = when._replace(unless=(*when.unless, tried[-1])) if is_fallback else when.at_most(Reach.GUARDED)
            self._block(handler.body, fallback)
        self._block(node.orelse, inside)
        self._block(node.finalbody, when)

    def _expressions(self, nodes: Iterable[ast.AST | None], start: When) -> None:
        stack = [(node, start) for node in nodes if node][::-1]
        inner_links: set[ast.AST] = set()
        while stack:
            node, when = stack.pop()
            if when.reach <= Reach.GUARDED:
                continue
            if isinstance(node, ast.IfExp):
                stack += [*zip((node.body, node.orelse), self._split(node.test, when)), (node.test, when)]
            elif isinstance(node, ast.BoolOp):
                for value in node.values:
                    stack.append((value, when))
                    if_true, if_false = self._split(value, when)
                    when = if_false if isinstance(node.op, ast.Or) else if_true
            else:
                self._note(node, when)
                if node not in inner_links:
                    self._note_chain(node, when)
                if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Attribute):
                    inner_links.add(node.value)
                is_deferred = isinstance(node, ast.Lambda) or hasattr(node, "generators")
                inner = when.at_most(Reach.MAYBE) if is_deferred else when
                stack += [(child, inner) for child in ast.iter_child_nodes(node)]

    def _note(self, node: ast.AST, when: When) -> None:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and isinstance(node.value, ast.Name):
            if node.value.id in self._modules and not self._bindings[node.value.id]:
                module, imported = self._modules[node.value.id]
                is_in_sight = imported.scope in (ON_IMPORT, when.scope)
                when = when if is_in_sight else when.at_most(Reach.MAYBE)
                self.found.append(Reference(Kind.ATTRIBUTE, module, node.attr, node.lineno, when))
        elif isinstance(node, ast.Call) and when.reach is Reach.SURE:
            self._call(node, when)

    def _note_chain(self, node: ast.AST, when: When) -> None:
        if isinstance(node, ast.Call):
            keywords = [each.arg for each in node.keywords if each.arg]
            written = dotted(node.func)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            keywords = [""]
            written = dotted(node)
        else:
            return
        alias, *links = written.split(".")
        imported = self._surely_imported.get(alias)
        if not imported or self._bindings[alias] or alias in self._defined:
            return
        if imported.scope not in (ON_IMPORT, when.scope):
            when = when.at_most(Reach.MAYBE)
        meaning = self._meanings[alias]
        module, name = self._taken.get(alias, (meaning, "".join(links[:1])))
        start = Reference(Kind.ATTRIBUTE, module, name, node.lineno, when)
        self.chains += [Chain(start, ".".join([meaning, *links]), keyword) for keyword in keywords]

    def _call(self, node: ast.Call, when: When) -> None:
        first, _, rest = dotted(node.func).partition(".")
        self.launched.update(_launched_by(rest, _strings(node.args)))
        if (rest or first) in ("import_module", "__import__") and len(node.args) == 1 and not node.keywords:
            names = (name for name in _strings(node.args) if re.fullmatch(r"\w[\w.]*", name))
            self.found += [Reference(Kind.IMPORT, name, "", node.lineno, when) for name in names]
        elif first in self._functions and not rest:
            self.found.append(Reference(Kind.CALL, "", first, node.lineno, when))
        elif first in self._taken and not rest:
            self.found.append(Reference(Kind.CALL, *self._taken[first], node.lineno, when))
        elif first in self._meanings and rest:
            module, _, name = f"{self._meanings[first]}.{rest}".rpartition(".")
            self.found.append(Reference(Kind.CALL, module, name, node.lineno, when))


def _imported(node: ast.stmt) -> list[tuple[str, str]]:
    if isinstance(node, ast.ImportFrom):
        return [("." * node.level + (node.module or ""), alias.name.strip("*")) for alias in node.names]
    return [(alias.name, "") for alias in node.names] if isinstance(node, ast.Import) else []


def _tails(imports: Iterable[tuple[str, str]]) -> list[str]:
    return [".".join(filter(None, [module.lstrip("."), name])) for module, name in imports]


def _strings(nodes: Iterable[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _launched_by(method: str, strings: Sequence[str]) -> list[str]:
    """Return the module that a call such as `uvicorn.run("app.api:app")` will import, if it names one."""
    if method == "run":
        return [text.partition(":")[0] for text in strings[:1] if re.fullmatch(r"[\w.]+:\w+", text)]
    is_for_settings = method.endswith("environ.setdefault") and "".join(strings[:1]).endswith("_SETTINGS_MODULE")
    return list(strings[1:]) if is_for_settings else []


def _extends_the_path(node: ast.stmt) -> bool:
    """Return whether a statement assigns to `sys.path`, or calls a function that adds a folder to it."""
    changed = [*getattr(node, "targets", ())]
    if hasattr(node, "target"):
        changed.append(node.target)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        changed.append(node.value.func)
    names = (dotted(each.value if isinstance(each, ast.Subscript) else each) for each in changed)
    return any(map(_EXTENDS_PATH.fullmatch, names))


def _ends_the_program(node: ast.stmt) -> bool:
    return exception_raised_by(node) is not None


def _ends(node: ast.stmt) -> bool:
    return isinstance(node, (ast.Return, ast.Continue, ast.Break)) or _ends_the_program(node)
