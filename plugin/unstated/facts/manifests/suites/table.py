"""This module gives access to metadata/testing.toml, the table of test runners and their plugins."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, Mapping, NamedTuple

from unstated._compat import parse_toml
from unstated.base.storage import METADATA, read_text
from unstated.model.specs import canonical

# What a plugin adds to its runner. These are the keys of a plugin's row.
Feature = Literal["options", "keys", "marks", "fixtures", "common", "names"]


class Tool(NamedTuple):
    """A tool is a program that a test run starts. It has no package if it comes with Python."""

    package: str = ""
    runs_tests: bool = False
    makes_environments: bool = False  # it runs its commands in environments of its own


@lru_cache(maxsize=None)
def _table() -> Mapping[str, Any]:
    return parse_toml(read_text(METADATA / "testing.toml"))


def default_runner() -> str:
    """Return the package that runs tests that are plain functions."""
    return str(_table()["default_runner"])


def tool_named(name: str) -> Tool | None:
    """Return the tool that a program's or a module's name stands for, if the table has it."""
    row = _table()["tools"].get(name)
    return None if row is None else Tool(**row)


def is_a_runner(package: str) -> bool:
    """Return whether a package runs tests."""
    tools = (Tool(**row) for row in _table()["tools"].values())
    return any(tool.runs_tests and canonical(tool.package) == canonical(package) for tool in tools)


def is_a_plugin(package: str) -> bool:
    """Return whether a package is a plugin of a runner, by the table or by the way in which plugins are named."""
    name = canonical(package)
    return name.startswith(f"{default_runner()}-") or name in map(canonical, _table()["plugins"])


def is_not_for_tests(package: str) -> bool:
    """Return whether a package only checks style, builds documents, publishes or makes environments."""
    return any(fnmatchcase(canonical(package), pattern) for pattern in _table()["not_for_tests"])


def plugins_with(feature: Feature, name: str, runner: str = "") -> list[str]:
    """Return the packages that give a runner an option, a key, a mark or a fixture, the likeliest first."""
    return [
        package
        for package, row in _table()["plugins"].items()
        if row.get("runner", default_runner()) == (runner or default_runner())
        and any(fnmatchcase(name, pattern) for pattern in row.get(feature, ()))
    ]


def plugins_missed_in(output: str) -> list[str]:
    """Return the plugins whose absence a runner's output describes in words."""
    rows = _table()["plugins"].items()
    return [package for package, row in rows if any(error in output for error in row.get("errors", ()))]


def runners_with_plugins() -> list[str]:
    """Return the runners whose plugins the table lists, the default runner first."""
    return [*dict.fromkeys(row.get("runner", default_runner()) for row in _table()["plugins"].values())]


def knows(package: str) -> bool:
    """Return whether the table lists a package as a tool or a plugin."""
    tools = (row.get("package", "") for row in _table()["tools"].values())
    return bool(package) and canonical(package) in map(canonical, (*tools, *_table()["plugins"]))
