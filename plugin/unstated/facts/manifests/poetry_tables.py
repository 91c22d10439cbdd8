"""This module reads [tool.poetry]: its dependencies, its sources and its groups."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterable, Iterator

from unstated.facts.manifests.dependency_tables import field_of, marked, row_entry, rows_of
from unstated.facts.manifests.entries import POETRY, DeclaredIndex, Entry, IndexStrategy, Refusal
from unstated.facts.manifests.markers import all_of, settled
from unstated.facts.manifests.origins import PUBLIC_INDEX, ending_in_default, located, tied
from unstated.facts.manifests.poetry_ranges import poetry_range
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import Node
from unstated.model.specs import canonical
from unstated.model.versions import intersect

_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")


def poetry_indexes(poetry: Node) -> tuple[list[DeclaredIndex], IndexStrategy]:
    """Return Poetry's sources in its order, and its strategy. A primary source switches the public index off."""
    ranked = []
    for source in poetry.get("source").items():
        name = source.get("name").text
        older = next((key for key in _PRIORITIES if source.get(key)), "primary")  # once, a priority was a flag
        address = source.get("url").text or (PUBLIC_INDEX if name.lower() == "pypi" else "")
        priority = source.get("priority").text.lower() or older
        if not address or priority not in _PRIORITIES:
            cause = f"Poetry knows no priority `{priority}`" if address else f"the source `{name}` has no url"
            raise Unreadable((source.get("priority") or source.get("name")).place, cause)
        ranked.append((priority, DeclaredIndex(address, source.get("name").place, name, priority == "explicit")))
    if ranked and not any(priority in _PRIORITIES[:2] or each.name.lower() == "pypi" for priority, each in ranked):
        ranked.append(("primary", DeclaredIndex(PUBLIC_INDEX, poetry.get("source").place, "PyPI")))
    ranked.sort(key=lambda pair: _PRIORITIES.index(pair[0]))
    # Poetry takes the highest release of all primary sources, and asks a supplemental one only if they have none.
    has_supplemental = any(priority == "supplemental" for priority, _ in ranked)
    strategy: IndexStrategy = "unsafe-first-match" if has_supplemental else "unsafe-best-match"
    return ending_in_default([index for _, index in ranked]), strategy


def poetry_python(node: Node) -> tuple[str, list[Refusal]]:
    """Return Poetry's range of Pythons. A range that PEP 440 can't express is widened, and comes with a refusal."""
    try:
        versions, is_exact = poetry_range(node.text, of_python=True)
    except ValueError:
        raise Unreadable(node.place, f"Poetry can't parse the range `{node.text}`") from None
    return versions, [] if is_exact else [Refusal(node.place, _unsayable("python", node.text))]


def poetry_entries(table: Node, indexes: list[DeclaredIndex], *, optional: bool | None = False) -> list[Entry]:
    """Return a table's dependencies: the optional ones, the others, or all of them if `optional` is None."""
    rows = ((name, row) for name, row in rows_of(table) if optional in (None, bool(field_of(row, "optional"))))
    known = [*indexes, DeclaredIndex(PUBLIC_INDEX, table.place, "PyPI")]
    return [tied(poetry_entry(name, row), field_of(row, "source").text, known) for name, row in rows]


def poetry_entry(name: str, row: Node) -> Entry:
    """Return the entry of one dependency of Poetry's, without the index that its `source` names."""
    written = field_of(row, "version").text
    python, platform = field_of(row, "python").text, field_of(row, "platform").text
    try:
        versions, is_exact = poetry_range(written)
        marker = row_marker(field_of(row, "markers").text, python, platform)
    except ValueError as error:
        return replace(row_entry(name, row, POETRY, "", ""), text=f"{name} {written}", fault=str(error))
    entry = row_entry(name, row, POETRY, versions, marker)
    return entry if is_exact else replace(entry, refusal=_unsayable(name, written))


def row_marker(markers: str, python: str, platform: str) -> str:
    """Return the marker that a dependency's `markers`, `python` and `platform` amount to. Raise ValueError."""
    return all_of(markers, python_marker(python), _platform_marker(platform))


def python_marker(written: str) -> str:
    """Turn a range of Pythons into a marker, as Poetry does. Raise ValueError if Poetry rejects the range."""
    if written in ("", "*"):
        return ""
    from poetry.core.constraints.version import parse_constraint
    from poetry.core.packages.utils.utils import create_nested_marker

    constraint = parse_constraint(written)
    return 'python_version < "0"' if constraint.is_empty() else create_nested_marker("python_version", constraint)


def enriched(entries: Iterable[Entry], details: list[Entry], extra: str = "") -> Iterator[Entry]:
    """Yield the requirements of the standard tables, with the `details` that Poetry's own table adds to them."""
    for entry in entries:
        own = (each for each in details if canonical(each.name) == canonical(entry.name))
        fitting = [(each, marker) for each in own for marker in [settled(each.marker, [extra])] if marker is not None]
        for detail, marker in fitting:
            whole = replace(marked(entry, marker), versions=intersect(entry.versions, detail.versions))
            whole = replace(whole, index=detail.index, refusal=detail.refusal, fault=entry.fault or detail.fault)
            yield located(whole, entry.location or detail.location, is_editable=detail.is_editable)
        if not fitting:
            yield entry


def installs_itself(root: Node) -> bool:
    """Return whether Poetry finds a package of the project's own to install."""
    poetry = root.get("tool", "poetry")
    name = root.get("project", "name").text or poetry.get("name").text
    module = re.sub(r"[-_.]+", "_", name.lower())
    paths = (root.folder / folder / f"{module}{suffix}" for folder in (".", "src") for suffix in ("", ".py"))
    is_found = bool(poetry.get("packages")) or any(path.exists() for path in paths)
    return bool(name) and poetry.get("package-mode").value is not False and is_found


def _platform_marker(written: str) -> str:
    if written in ("", "*"):
        return ""
    from poetry.core.constraints.generic import parse_constraint
    from poetry.core.packages.utils.utils import create_nested_marker

    return create_nested_marker("sys_platform", parse_constraint(written))


def _unsayable(name: str, written: str) -> str:
    return f"no range of PEP 440 equals `{written}`, which is asked of {name}; keep one alternative, or make a lock"
