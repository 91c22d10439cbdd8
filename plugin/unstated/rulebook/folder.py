"""This module compiles a folder of rule files to JSON once, and reads the rules back package by package."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Collection

from unstated import __version__
from unstated._compat import parse_toml
from unstated.base.storage import RULE_SCHEMA, digest, stamp_of, write_if_possible
from unstated.model.specs import canonical
from unstated.rulebook.problem import Problem

if TYPE_CHECKING:
    from unstated.model.rules import Rule


class Folder:
    """A folder holds the compiled rules of one directory, or of a single rule file.

    An install decodes only the index and the rules of its own packages.
    """

    def __init__(self, path: Path, cache_dir: Path) -> None:
        index, _, self._documents = _load(path, cache_dir).partition(b"\n")
        compiled = json.loads(index)
        self._spans: dict[str, list[int]] = compiled["spans"]
        self.urls: dict[str, str] = compiled["urls"]
        self.coverers: dict[str, list[str]] = compiled["coverers"]
        self.pypi_only: list[str] = compiled["pypi_only"]
        self.instead: dict[str, list[str]] = compiled["instead"]
        self.problems = [Problem(*problem) for problem in compiled["problems"]]

    @property
    def packages(self) -> Collection[str]:
        """Return the names of the packages that have a rule file here."""
        return self._spans.keys()

    def rules_for(self, package: str) -> list[Rule]:
        """Decode and return the rules of one package."""
        if package not in self._spans:
            return []
        from unstated.model.rules import rules_of

        documents = json.loads(self._documents[slice(*self._spans[package])])
        return [rule for file, document in documents for rule in rules_of(document, Path(file))]


def read_table(path: Path, cache_dir: Path) -> Any:
    """Return a shipped table through the cache. It is not validated, since the tests have checked it."""
    text = _cached(path, [str(path)], cache_dir, lambda: json.dumps(parse_toml(path.read_text(encoding="utf-8"))))
    return json.loads(text)


def _load(path: Path, cache_dir: Path) -> bytes:
    try:
        names = [] if path.is_file() else sorted(os.listdir(path))
    except OSError as error:
        return _compile([], [Problem(str(path), 0, "", f"can't read this rule folder: {error.strerror}")]).encode()
    files = [f"{path}{os.sep}{name}" for name in names if name.endswith(".toml")] if path.is_dir() else [str(path)]
    return _cached(path, [str(RULE_SCHEMA), *files], cache_dir, lambda: _compile(files, []))


def _cached(path: Path, files: list[str], cache_dir: Path, read: Callable[[], str]) -> bytes:
    """Return the text that `read` makes from some files, from the cache unless those files have changed.

    The cache file's first line identifies the source files, and shows whether the rest of the cache file is complete.
    """
    stamp = hashlib.sha256(f"{__version__}{files}{[*map(stamp_of, files)]}".encode(errors="replace")).hexdigest()
    cache = cache_dir / "rules" / f"{digest(str(path))}.json"
    with suppress(OSError):
        first, _, content = cache.read_bytes().partition(b"\n")
        if first == f"{stamp} {zlib.crc32(content)}".encode():
            return content
    content = read().encode()
    write_if_possible(cache, f"{stamp} {zlib.crc32(content)}\n".encode() + content)
    return content


def _compile(files: list[str], problems: list[Problem]) -> str:
    """Return the compiled form of some rule files: a line of JSON that indexes them, and then their documents."""
    from unstated.model.rules import rules_of
    from unstated.rulebook.files import problem_at, read_document

    ids: set[str] = set()
    documents: dict[str, list[object]] = {}
    compiled: dict[str, Any] = {"spans": {}, "urls": {}, "coverers": {}, "pypi_only": [], "instead": {}}
    for file in files:
        document, found = read_document(Path(file))
        rules = rules_of(document, Path(file)) if document else []
        for index, rule in enumerate(rules):
            if rule.id in ids or rule.id in [earlier.id for earlier in rules[:index]]:
                found.append(problem_at(Path(file), ("rule", index, "id"), f"another rule is also called {rule.id}"))
        problems += found
        if found:
            continue
        package = canonical(document["package"])
        documents.setdefault(package, []).append((file, document))
        if "instead" in document:
            compiled["instead"][package] = [*map(canonical, document["instead"])]
        if document.get("pypi_only"):
            compiled["pypi_only"].append(package)
        for rule in rules:
            ids.add(rule.id)
            compiled["urls"].update(dict.fromkeys(rule.urls, package))
            for covered in rule.covers:
                compiled["coverers"].setdefault(covered, []).append(package)
    texts = []
    end = 0
    for package, listed in documents.items():
        text = json.dumps(listed)
        texts.append(text)
        compiled["spans"][package] = (end, end + len(text))
        end += len(text)
    return json.dumps({**compiled, "problems": problems}) + "\n" + "".join(texts)
