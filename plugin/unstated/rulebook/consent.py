"""This module lists what a new bundle of rules could run or install that the current rules could not.

The user has to agree to that list.
"""

from __future__ import annotations

import json
import os
import shlex
from typing import Any, Iterator, Mapping, Sequence

from unstated.base.storage import sha256_of
from unstated.model.rules import BuildSettings, Rule, Step
from unstated.rulebook import evidence
from unstated.rulebook.book import Rulebook

# Any other column can name a program to run, or a package to install here or in a Dockerfile.
_ADVICE = ("note", "removed")


def new_powers(book: Rulebook, trusted: Rulebook) -> Iterator[str]:
    """Yield a line for each thing that `book` could run or install, and that the `trusted` book could not.

    A package counts as code, since its build and its import check run it.
    """
    known = {(_scope(rule), line) for rule in trusted.all_rules() for line in _powers(rule)}
    powers = [(rule, line) for rule in book.all_rules() for line in _powers(rule)]
    yield from (f"[{rule.id}] {line}" for rule, line in powers if (_scope(rule), line) not in known)
    yield from (f"conda may take {name} from PyPI" for name in sorted(book.pypi_only - trusted.pypi_only))
    rows = set(_table_rows(trusted))
    yield from (row for row in _table_rows(book) if row not in rows)
    for path in sorted(book.bundle.glob("*/*")):
        name = path.relative_to(book.bundle)
        is_data = name.parts[0] == "rules" and (name.suffix == ".toml" or name.name == evidence.FILE)
        is_code = not is_data or any(name.name in line for _, line in powers)
        earlier = trusted.bundle / name
        if is_code and not (earlier.is_file() and sha256_of(earlier) == sha256_of(path)):
            yield f"{name.as_posix()} is new, or has changed"


def _scope(rule: Rule) -> tuple[object, ...]:
    """Return the fields that decide which installs a rule applies to.

    The user's consent to a rule's command covers only those installs.
    """
    return rule.id, rule.package, rule.versions, rule.when, rule.urls


def _powers(rule: Rule) -> Iterator[str]:
    """Yield a line for each thing that a rule can install, set, run or load."""
    build = rule.build or BuildSettings()
    yield from (f"installs {each}" for each in (*rule.requires, *rule.needs))
    yield from (f"installs {each} for the build" for each in (*build.requires, *build.needs))
    parts: list[Step | BuildSettings] = [*rule.steps, build]
    for part in parts:
        for variables in (part.env, *(part.cuda or ())):  # one can name the compiler
            yield from _settings(variables)
        yield from (f"runs {_shown(argv)}" for argv in (getattr(part, "run", ()), part.check) if argv)
    yield from (f"suggests {_shown([step.by_hand])}" for step in rule.steps if step.by_hand)
    if rule.download:
        yield f"offers {_shown(rule.download.run)}"
    for shim in rule.shims:
        files = [*shim.preload, *([os.path.relpath(shim.file, rule.file.parent)] if shim.file else [])]
        yield f"loads {_shown(files)} {'before' if shim.before else 'after'} {shim.before or shim.after}"
    if rule.proof:
        proof = rule.proof
        lines = [f"installs {_shown(argv)} with {proof.installer}" for argv in (proof.before, proof.install) if argv]
        lines += [*_settings(proof.env), f"runs {_shown(['python', '-c', proof.check])}"]
        yield from (f"under `rules prove`, {line}" for line in lines)


def _settings(variables: Mapping[str, str]) -> Iterator[str]:
    return (f"sets {_shown([f'{name}={value}'])}" for name, value in variables.items())


def _shown(words: Sequence[str]) -> str:
    """Join words for display, escaping what could start a line or move the cursor and so hide part of the list."""
    return " ".join(shlex.quote(word) if word.isprintable() else ascii(word) for word in words)


def _table_rows(book: Rulebook) -> Iterator[str]:
    """Yield a line for each row of the tables, with the columns that can lead to an install."""
    tables: dict[str, Mapping[str, Any]] = {
        "providers": book.table("providers"),
        "names": book.table("names").get("conda", {}),
        "modules": book.table("modules").get("modules", {}),
    }
    for table, rows in tables.items():
        for key, row in rows.items():
            acted_on = (
                {column: row[column] for column in row if column not in _ADVICE} if isinstance(row, dict) else row
            )
            if acted_on:
                yield f"{table}.toml has {json.dumps(key)}: {json.dumps(acted_on, sort_keys=True)}"
