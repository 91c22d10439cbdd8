"""This module works out the lists of texts in a setup.py or a noxfile.py, without running the file."""

from __future__ import annotations

import ast
from typing import Iterable, Iterator, NamedTuple

from unstated.facts.machine.setup_script import called, parse_quietly, strings_in
from unstated.facts.manifests.source import Unreadable
from unstated.model.source import Place, Source

UNKNOWN = "${UNKNOWN}"  # the text of a value that only a run can know
_MOST_TEXTS = 2000  # in one value
_DEEPEST = 30


class Text(NamedTuple):
    """A text is a string of the file. With `is_file`, it stands for the lines of the file that it names."""

    text: str
    place: Place
    is_file: bool = False


class Value(NamedTuple):
    """A value is a string, a list of strings, or a dictionary of such lists. What is unknown of it is left out."""

    texts: list[Text]
    items: dict[str, Value]


def parsed(source: Source) -> ast.Module:
    """Return a script's syntax tree. Raise Unreadable if it has a syntax error."""
    tree = parse_quietly(source.text)
    if isinstance(tree, SyntaxError):
        start = source.line_starts[min(tree.lineno or 1, len(source.line_starts)) - 1]
        raise Unreadable(Place(source, start, start), f"it can't be parsed as Python: {tree.msg}")
    return tree


def unconditional(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield a block's statements, with those under `with`, `try` and the test of `__main__`, but no other test."""
    for statement in body:
        is_main = isinstance(statement, ast.If) and "__main__" in strings_in([statement.test])
        if isinstance(statement, (ast.With, ast.Try, ast.If)) and (is_main or not isinstance(statement, ast.If)):
            yield statement
            yield from unconditional(statement.body)
        else:
            yield statement


class Values:
    """This class keeps the values of a script's variables, as its statements assign them."""

    def __init__(self, source: Source, known: dict[str, Value] | None = None) -> None:
        self._source = source
        self.known = dict(known or {})

    def place(self, node: ast.expr | ast.stmt) -> Place:
        """Return the line at which a node starts."""
        starts = self._source.line_starts
        return self._source.line_at(starts[min(node.lineno, len(starts)) - 1])

    def note(self, statement: ast.stmt) -> None:
        """Take in what a statement assigns or appends, if anything."""
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                self._assign(target, self.of(statement.value))
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            self._assign(statement.target, self.of(statement.value))
        elif isinstance(statement, ast.AugAssign):
            self._assign(statement.target, _joined([self.of(statement.target), self.of(statement.value)]))
        elif isinstance(statement, ast.With):
            for item in statement.items:
                if item.optional_vars:
                    self._assign(item.optional_vars, self.of(item.context_expr))
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            call = statement.value
            if isinstance(call.func, ast.Attribute) and call.func.attr in ("append", "extend", "update"):
                self._assign(call.func.value, _joined([self.of(call.func.value), self.arguments_of(call)]))

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.known[target.id] = value
        elif isinstance(target, ast.Subscript):
            keys = {key.text: value for key in self.of(target.slice).texts}
            self._assign(target.value, _joined([self.of(target.value), Value([], keys)]))

    def arguments_of(self, call: ast.Call, depth: int = 0) -> Value:
        """Return a call's positional arguments as texts, and its keyword arguments as items."""
        parts = [self.of(each, depth + 1) for each in call.args]
        for keyword in call.keywords:
            value = self.of(keyword.value, depth + 1)
            parts.append(Value([], {keyword.arg: value}) if keyword.arg else value)
        return _joined(parts)

    def of(self, node: ast.expr, depth: int = 0) -> Value:
        """Return as much of an expression's value as the text shows."""
        if depth > _DEEPEST:
            return Value([], {})
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return Value([Text(node.value, self.place(node))], {})
        if isinstance(node, ast.JoinedStr):
            return Value([Text("".join(self._formatted(part, depth) for part in node.values), self.place(node))], {})
        if isinstance(node, ast.Name):
            return self.known.get(node.id, Value([], {}))
        if isinstance(node, ast.Subscript):
            items = self.of(node.value, depth + 1).items
            return _joined(items[key.text] for key in self.of(node.slice, depth + 1).texts if key.text in items)
        if isinstance(node, ast.Dict):
            return _joined(self._item(key, value, depth) for key, value in zip(node.keys, node.values))
        if isinstance(node, ast.Call):
            return self._of_call(node, depth)
        return _joined(self.of(each, depth + 1) for each in self._operands(node))

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        """Return the expressions whose texts make up an expression's texts."""
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return node.elts
        if isinstance(node, ast.Starred):
            return [node.value]
        if isinstance(node, ast.ListComp):
            return [node.generators[0].iter]
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.BitOr)):
            sides = [node.left, node.right]
            return [] if any(isinstance(each, (ast.Constant, ast.JoinedStr)) for each in sides) else sides
        return []

    def _formatted(self, part: ast.expr, depth: int) -> str:
        texts = self.of(part.value if isinstance(part, ast.FormattedValue) else part, depth + 1).texts
        return texts[0].text[:1000] if len(texts) == 1 else UNKNOWN

    def _item(self, key: ast.expr | None, value: ast.expr, depth: int) -> Value:
        found = self.of(value, depth + 1)
        return Value([], {each.text: found for each in self.of(key, depth + 1).texts}) if key else found

    def _of_call(self, call: ast.Call, depth: int) -> Value:
        """Return the value of a call that converts a list, splits a string or reads a requirements file."""
        name = called(call)
        if name in ("dict", "list", "tuple", "set", "sorted"):
            return self.arguments_of(call, depth)
        strings = strings_in([call])
        if any(each.endswith((".txt", ".in")) for each in strings):
            path = "/".join(each for each in strings if each.strip() and each not in ("r", "rt", "utf-8", "utf8", "#"))
            return Value([Text(path, self.place(call), is_file=True)], {})
        if isinstance(call.func, ast.Attribute) and name in (
            "read",
            "readlines",
            "split",
            "splitlines",
            "strip",
            "copy",
        ):
            whole = self.of(call.func.value, depth + 1)
            if name == "split" and not call.args:
                return Value([each._replace(text=word) for each in whole.texts for word in each.text.split()], {})
            return whole
        return Value([], {})


def _joined(values: Iterable[Value]) -> Value:
    found = Value([], {})
    for value in values:
        found.texts.extend(value.texts[: _MOST_TEXTS - len(found.texts)])
        found.items.update(value.items)
    return found
