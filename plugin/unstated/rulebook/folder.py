"""A folder of rule files, compiled to JSON once and read back package by package."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from unstated import __version__
from unstated._compat import parse_toml
from unstated.model.rules import Rule, rules_of
from unstated.model.specs import canonical
from unstated.rulebook.files import Problem, problem_at, read_document
from unstated.rulebook.schema import SCHEMA_FILE
from unstated.storage import digest, write_atomically


class Folder:
    """`path` may also be a single rule file."""

    def __init__(self, path: Path, cache_dir: Path) -> None:
        compiled = _load(path, cache_dir)
        self._documents: dict[str, list[tuple[str, str]]] = compiled["documents"]
        self.ids: dict[str, str] = compiled["ids"]  # rule id to package
        self.urls: dict[str, str] = compiled["urls"]
        self.coverers: dict[str, list[str]] = compiled["coverers"]
        self.pypi_only: list[str] = compiled["pypi_only"]
        self.instead: dict[str, list[str]] = compiled["instead"]
        self.problems = [Problem(*problem) for problem in compiled["problems"]]

    def rules_for(self, package: str) -> list[Rule]:
        documents = self._documents.get(package, ())
        return [rule for file, text in documents for rule in rules_of(json.loads(text), Path(file))]


def read_table(path: Path, cache_dir: Path) -> Any:
    """A shipped table, which the tests have checked."""
    return _cached(path, [str(path)], cache_dir, lambda: parse_toml(path.read_text(encoding="utf-8")))


def _load(path: Path, cache_dir: Path) -> Any:
    try:
        files = [str(path)] if path.is_file() else [os.path.join(path, name) for name in sorted(os.listdir(path))]
    except OSError as error:
        return _compile([], [Problem(str(path), 0, "", f"can't read this rule folder: {error.strerror}")])
    files = [file for file in files if file.endswith(".toml") or file == str(path)]
    return _cached(path, [str(SCHEMA_FILE), *files], cache_dir, lambda: _compile(files, []))


def _cached(path: Path, files: list[str], cache_dir: Path, read: Callable[[], Any]) -> Any:
    stamp = digest([__version__, [_stamp(file) for file in files]])
    cache = cache_dir / "rules" / f"{digest(str(path))}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        cached = json.loads(cache.read_bytes())
        if cached["stamp"] == stamp:
            return cached["content"]
    content = read()
    with suppress(OSError):
        write_atomically(cache, json.dumps({"stamp": stamp, "content": content}))
    return content


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return file
    return file, status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _compile(files: list[str], problems: list[Problem]) -> dict[str, Any]:
    compiled: dict[str, Any] = {"documents": {}, "ids": {}, "urls": {}, "coverers": {}, "pypi_only": [], "instead": {}}
    for file in files:
        document, found = read_document(Path(file))
        rules = rules_of(document, Path(file)) if document else []
        for index, rule in enumerate(rules):
            if rule.id in compiled["ids"] or rule.id in [earlier.id for earlier in rules[:index]]:
                found.append(problem_at(Path(file), ("rule", index, "id"), f"another rule is also called {rule.id}"))
        problems += found
        if found:
            continue
        package = canonical(document["package"])
        compiled["documents"].setdefault(package, []).append((file, json.dumps(document)))
        if "instead" in document:
            compiled["instead"][package] = [*map(canonical, document["instead"])]
        if document.get("pypi_only"):
            compiled["pypi_only"].append(package)
        for rule in rules:
            compiled["ids"][rule.id] = package
            compiled["urls"].update(dict.fromkeys(rule.urls, package))
            for covered in rule.covers:
                compiled["coverers"].setdefault(covered, []).append(package)
    return {**compiled, "problems": problems}
