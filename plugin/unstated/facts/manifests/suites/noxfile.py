"""This module reads the sessions of a noxfile.py, without running the file."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Iterable, Iterator

from unstated.facts.machine.setup_script import called, strings_in
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.pyproject import Part
from unstated.facts.manifests.source import check_count
from unstated.facts.manifests.suites.dependency_list import DependencyList, words_in
from unstated.facts.manifests.suites.python_values import UNKNOWN, Values, parsed, unconditional
from unstated.facts.manifests.suites.steps import Steps
from unstated.model.source import Place, Source
from unstated.model.specs import canonical

_RUNS = ("run", "run_install", "run_always")


def read_noxfile(folder: Path, reading: Reading) -> list[DependencyList]:
    """Return the most ordinary session that runs tests, if there is one. Raise Unreadable."""
    if not (folder / "noxfile.py").is_file():
        return []
    source = reading.read(folder / "noxfile.py")
    noxfile = _Noxfile(source)
    check_count(len(noxfile.functions), source)
    sessions = []
    for name, function in noxfile.functions.items():
        if any("session" in ast.unparse(each).partition("(")[0] for each in function.decorator_list):
            found = DependencyList(name, f"nox's session {name}")
            steps = Steps(found, folder, reading, Place(source))
            noxfile.follow(function, found, steps, set())
            sessions.append(steps.finish())
    testing = [each for each in sessions if each.runs_tests]
    return sorted(testing, key=lambda each: (each.oddity, len(words_in(each.name))))[:1]


class _Noxfile:
    """This class holds a noxfile's constants and functions."""

    def __init__(self, source: Source) -> None:
        self._source = source
        tree = parsed(source)
        self._constants = Values(source)
        for statement in unconditional(tree.body):
            self._constants.note(statement)
        self.functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}

    def follow(self, function: ast.FunctionDef, found: DependencyList, steps: Steps, seen: set[str]) -> None:
        """Follow a session, or a function that it calls. An install that depends on a condition is left out."""
        seen.add(function.name)
        values = Values(self._source, self._constants.known)
        always = list(unconditional(function.body))
        for statement in always:
            values.note(statement)
        sure = {node.value for node in always if isinstance(node, (ast.Expr, ast.Assign, ast.Return))}
        for call in _calls_in(function):
            name = called(call)
            words = [*_words(call.args, values)]
            if isinstance(call.func, ast.Name) and name in self.functions:
                if call in sure and name not in seen and len(seen) < 50:
                    self.follow(self.functions[name], found, steps, seen)
                if name.startswith("install"):  # such a helper passes its arguments on to pip
                    steps.run_words(["pip", "install", *words[1:]], values.place(call))
            elif name == "install" and call in sure:
                steps.run_words(["pip", "install", *words], values.place(call))
            elif name == "dependency_groups":
                found.parts += [Part("group", canonical(each)) for each in strings_in(call.args[1:])]
            elif name in _RUNS and words and (call in sure or "install" not in words):
                steps.run_words(words, values.place(call))


def _calls_in(function: ast.FunctionDef) -> list[ast.Call]:
    calls = [node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return sorted(calls, key=lambda call: (call.lineno, call.col_offset))


def _words(arguments: Iterable[ast.expr], values: Values) -> Iterator[str]:
    for argument in arguments:
        texts = [each.text for each in values.of(argument).texts]
        if texts or isinstance(argument, ast.Starred):
            yield from texts
        else:
            yield UNKNOWN
