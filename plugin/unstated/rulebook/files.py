"""This module reads one TOML file of rules or tables, and says where the file is wrong."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from unstated._compat import parse_toml
from unstated.base.storage import read_text
from unstated.base.toml_positions import line_of
from unstated.rulebook.problem import Problem
from unstated.rulebook.schema import KeyPath, faults


def read_document(path: Path, definition: str = "") -> tuple[dict[str, Any], list[Problem]]:
    """Return a TOML file's document and its problems. The document is empty if there is any problem."""
    try:
        document = parse_toml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        return {}, [Problem(str(path), 1, "", "TOML must be saved as UTF-8")]
    except OSError as error:
        return {}, [Problem(str(path), 0, "", error.strerror or str(error))]
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        number = int(line.group(1)) if line else len(path.read_bytes().splitlines())
        return {}, [Problem(str(path), number, "", f"not valid TOML: {error}")]
    tables = document.get("rule") if not definition else None
    rules = []
    positions = []  # of each rule's table in the file, since a table with rows stands for several rules
    if isinstance(tables, list):
        for position, table in enumerate(tables):
            for rule in _expanded(table):
                rules.append(rule)
                positions.append(position)
    if rules:
        document["rule"] = rules
    problems = []
    for keys, cause in faults(document, definition):
        if rules and len(keys) > 1 and keys[0] == "rule":
            _, index, *inner = keys
            keys = ("rule", positions[int(index)], *inner)
        problems.append(problem_at(path, keys, cause))
    return ({} if problems else document), list(dict.fromkeys(problems))


def _expanded(table: Any) -> list[Any]:
    """Return the rules that one `[[rule]]` table stands for, which is one for each of its `rows` if it has any.

    A row's text fills in each `{column}` of the rule, and a row's flags replace the rule's.
    """

    def filled(value: Any, row: dict[str, Any], key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: filled(part, row, key) for key, part in value.items() if key != "rows"}
        if isinstance(value, list):
            return [filled(part, row) for part in value]
        if isinstance(value, str):
            return re.sub(r"\{(\w+)\}", lambda column: str(row.get(column[1], column[0])), value)
        return row.get(key, value)

    rows = table.get("rows") if isinstance(table, dict) else None
    if rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return [filled(table, row) for row in rows]
    return [table]


def problem_at(path: Path, keys: KeyPath, cause: str) -> Problem:
    """Return a problem with a key, placed on the line of the file that comes closest to that key."""
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in keys).lstrip(".")
    return Problem(str(path), line_of(keys, read_text(path)), key, cause)
