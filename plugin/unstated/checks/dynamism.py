"""This module tells whether a Python module can have names that its statements do not bind."""

from __future__ import annotations

import ast
import re
from typing import Final, Literal, Sequence

from unstated.checks.conditions import dotted
from unstated.checks.guards import FUNCTIONS
from unstated.checks.nodes import children_of, nodes_in

Dynamism = Literal["static", "listed", "open"]
STATIC: Final = "static"  # it has only the names that its statements bind
LISTED: Final = "listed"  # its __getattr__ serves only names that are spelled out somewhere
OPEN: Final = "open"  # it may have any name
_WORDS = ("globals()", "vars()", "locals()", "exec(", "setattr(", "global_enum", "__getattr__", "__package__")
_SETS_ALIASES = "_aliases("  # a helper of such a name reaches into its caller's namespace
_OWN_NAME = re.compile(r"__name__(?<!\.__name__)(?! *==)")
_HOOKS = ("__getattr__", "__dir__")
_FORWARDING = ("getattr", "hasattr", "dir", "import_module", "__import__")


def dynamism(tree: ast.Module, names: set[str]) -> Dynamism:
    """Return how freely a module can gain names as it runs. `names` are the names that its statements bind."""
    if _writes_own_namespace(tree, set(), at_top=True):
        spelled = [] if "__getattr__" in names else _spelled_out(tree)
        return LISTED if spelled and not _writes_own_namespace(tree, set(), at_top=True, but=spelled) else OPEN
    if "__getattr__" not in names:
        calls = (node.value for node in nodes_in(tree) if isinstance(node, ast.Expr))
        helpers = (dotted(call.func) for call in calls if isinstance(call, ast.Call))
        return LISTED if any(f"{name}(".endswith(_SETS_ALIASES) for name in helpers) else STATIC
    functions = (node for node in nodes_in(tree) if isinstance(node, FUNCTIONS))
    hooks = [each for each in functions if each.name == "__getattr__" and len(each.args.args) == 1]
    refuses = all(any(isinstance(node, ast.Raise) for node in nodes_in(hook)) for hook in hooks)
    return LISTED if hooks and refuses and not any(map(_forwards, hooks)) else OPEN


def may_be_dynamic(text: str) -> bool:
    """Return whether a module's text has any sign of making names as it runs.

    This quick test saves parsing most files.
    """
    return any(word in text for word in (*_WORDS, _SETS_ALIASES)) or bool(
        _OWN_NAME.search(text.replace("Logger(__name__", ""))
    )


def declared_global(text: str) -> set[str]:
    """Return the names in a module's `global` statements, which its functions may bind."""
    return {name for names in re.findall(r"global +([\w, ]+)", text) for name in re.findall(r"\w+", names)}


def _writes_own_namespace(parent: ast.AST, imported: set[str], *, at_top: bool, but: Sequence[ast.AST] = ()) -> bool:
    for node in children_of(parent):
        if node in but or (isinstance(node, FUNCTIONS) and node.name in _HOOKS):
            continue
        if isinstance(node, ast.Assign) and _assigns(node, "__getattr__"):
            continue
        if isinstance(node, ast.alias):
            imported.add(node.asname or node.name)
        if isinstance(node, ast.Subscript) and dotted(node.value).endswith("modules") and _mentions_itself(node):
            return True
        if isinstance(node, ast.Call) and _is_writing_call(node, imported, at_top):
            return True
        stays_at_top = at_top and not isinstance(node, (*FUNCTIONS, ast.Lambda))
        if _writes_own_namespace(node, imported, at_top=stays_at_top, but=but):
            return True
    return False


def _assigns(assignment: ast.Assign, name: str) -> bool:
    parts = (part for target in assignment.targets for part in nodes_in(target))
    return any(isinstance(part, ast.Name) and part.id == name for part in parts)


def _is_writing_call(call: ast.Call, imported: set[str], at_top: bool) -> bool:
    name = dotted(call.func)
    if name == "globals" or name.endswith("global_enum"):
        return True
    if name == "setattr" and len(call.args) > 1:  # on a module, which may be this one
        return dotted(call.args[0]) in imported and not isinstance(call.args[1], ast.Constant)
    if name in ("exec", "vars", "locals"):
        return at_top and (name == "exec" or not call.args)
    given_its_name = any(dotted(part) == "__name__" for part in [*call.args, *(each.value for each in call.keywords)])
    may_write = at_top or name.endswith(("modules.get", "import_module"))
    return given_its_name and may_write and not re.search("log|version|distribution|warn", name, re.I)


def _spelled_out(tree: ast.Module) -> list[ast.AST]:
    """Return the parts of a module that bind only names which a string of the module spells out."""
    setters = [each for each in tree.body if isinstance(each, ast.FunctionDef) and _sets_given_names(each, tree)]
    calls = (node for node in nodes_in(tree) if isinstance(node, ast.Call))
    executed = [call for call in calls if dotted(call.func) == "exec" and _is_plain_text(call.args[:1])]
    return [*setters, *executed, *filter(_is_a_named_global, nodes_in(tree))]


def _is_a_named_global(node: ast.AST) -> bool:
    """Return whether a node is `globals()["name"]`, with a literal for its key."""
    if not isinstance(node, ast.Subscript) or not isinstance(node.slice, ast.Constant):
        return False
    return isinstance(node.value, ast.Call) and dotted(node.value.func) == "globals"


def _is_plain_text(arguments: list[ast.expr]) -> bool:
    texts = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
    return len(texts) == len(arguments) > 0 and not re.search(r"import \*|globals|setattr", " ".join(texts))


def _sets_given_names(function: ast.FunctionDef, tree: ast.Module) -> bool:
    """Return whether a function uses `globals()` only as `globals()[parameter]`, and is called only with literals."""
    parameters = {each.arg for each in function.args.args}
    inside = nodes_in(function)
    uses = [node for node in inside if isinstance(node, ast.Call) and dotted(node.func) == "globals"]
    keyed = [node.value for node in inside if isinstance(node, ast.Subscript) and dotted(node.slice) in parameters]
    if not uses or not all(use in keyed for use in uses):
        return False
    mentions = [node for node in nodes_in(tree) if isinstance(node, ast.Name) and node.id == function.name]
    called = [node.func for node in nodes_in(tree) if isinstance(node, ast.Call) and _is_plain_text(node.args)]
    return bool(mentions) and all(mention in called for mention in mentions)


def _mentions_itself(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Name) and part.id in ("__name__", "__package__") for part in nodes_in(node))


def _forwards(parent: ast.AST) -> bool:
    """Return whether a module's `__getattr__` can look up a name that it has not first found in a list."""
    for node in children_of(parent):
        if (
            isinstance(node, ast.If)
            and isinstance(node.test, ast.Compare)
            and isinstance(node.test.ops[0], (ast.In, ast.Eq))
        ):
            if any(isinstance(part, (ast.Call, ast.Attribute)) for part in nodes_in(node.test)):
                return True
            if _forwards(ast.Module(node.orelse, [])):
                return True
        elif (
            (isinstance(node, ast.Return) and node.value and not isinstance(node.value, ast.Subscript))
            or (isinstance(node, ast.Call) and dotted(node.func).rpartition(".")[2] in _FORWARDING)
            or _forwards(node)
        ):
            return True
    return False
