"""This module keeps what reading a solution's packages has shown, so that a later run need not open them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from unstated.base.storage import METADATA, PACKAGE, digest, stamp_of
from unstated.checks.stamps import host_stamp
from unstated.facts.index import store
from unstated.facts.index.remote import without_login
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.installs.solution import Pin, Solution

_FORMAT = "1"
_READERS = ("workflows/lint", "facts/distributions", "facts/fetching", "facts/machine")


class Memory:
    """A memory holds the answer to one question about a solution.

    It lasts until a resolved file, a line, the target, a table, a setting or our own code changes.
    """

    def __init__(self, context: LintContext, solution: Solution, question: str) -> None:
        self._context = context
        self._path: Path | None = None
        if all(pin.file.sha256 for pin in solution.pins.values() if pin.file):
            name = f"{question}-{_stamp(context, solution)}"
            self._path = context.book.settings.cache_dir / "findings" / _FORMAT / name

    def recall(self) -> Any:
        """Return the answer that an earlier run has kept, or None."""
        return store.load(self._path) if self._path else None

    def keep(self, answer: Any) -> None:
        """Keep an answer that fits into JSON, unless some file could not be read."""
        if self._path and not self._context.network.unread:
            store.save(self._path, answer)


def _stamp(context: LintContext, solution: Solution) -> str:
    book = context.book
    code = [file for folder in _READERS for file in (PACKAGE / folder).rglob("*.py")]
    folders = {METADATA, book.bundle, *(folder / "tables" for folder in book.settings.rules)}
    tables = [file for folder in folders for pattern in ("*.toml", "cuda/*.toml") for file in folder.glob(pattern)]
    lines = {key: [[line.versions, line.constraint] for line in each] for key, each in solution.lines.items()}
    numbers = {entry: number for number, entry in enumerate(dict.fromkeys(pin.entry for pin in solution.pins.values()))}
    pins = [[key, numbers[pin.entry], *_described(pin)] for key, pin in solution.pins.items()]
    target = [context.platform, context.chosen_python.in_full, context.driver, context.cards, str(context.as_of)]
    files = [stamp_of(file) for file in sorted([*code, *tables])]
    return digest([host_stamp(book), files, target, pins, lines, list(solution.from_conda)])


def _described(pin: Pin) -> list[object]:
    """Return what the checks know of a pin. An index can state any hash, so the file's address counts too."""
    file = [without_login(pin.file.url).partition("?")[0], pin.file.sha256] if pin.file else None
    return [repr(pin.package), file, repr(pin.requires), pin.date]
