"""This module reads the two ways in which TOML files list packages: a list of requirements, or a table by name."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from typing import Iterable, Iterator
from urllib.parse import unquote

from unstated.facts.manifests.entries import ARRAY, PIP, POETRY, UNEDITABLE, Entry, Layout, Option
from unstated.facts.manifests.markers import all_of
from unstated.facts.manifests.origins import file_location, located, location_in
from unstated.facts.manifests.requirements import argument_entry
from unstated.facts.manifests.toml_file import Node
from unstated.model.source import Place

# How pdm and Hatch write the project's own folder.
_OWN_FOLDER = r"(?:file:///\$\{PROJECT_ROOT\}|\{root:uri\})/?"


def listed(node: Node) -> list[Entry]:
    """Return the entries of a TOML list of PEP 508 requirements."""
    return [listed_entry(item) for item in node.items()]


def listed_entry(item: Node) -> Entry:
    """Return the entry of one requirement in a TOML list, which pdm allows to begin with `-e`."""
    text = re.sub(r"^-e\s+", "", item.text.strip())
    is_editable = text != item.text.strip()
    layout: Layout = UNEDITABLE if is_editable else ARRAY
    entry = argument_entry(re.sub(_OWN_FOLDER, "file:///./", text), item.place, layout, is_editable)
    location = entry.location
    if location.startswith("file:///./"):
        location = file_location(unquote(re.sub(r"#egg=[^&]*$", "", location.removeprefix("file:///./"))))
    return located(replace(entry, text=item.text), location, is_editable=is_editable)


def named_entry(
    name: str, place: Place, layout: Layout, versions: str = "", extras: Iterable[str] = (), marker: str = ""
) -> Entry:
    """Return the entry of a package whose name, range, extras and marker a file gives separately."""
    joined = ",".join(extras)
    text = f"{name}{joined and f'[{joined}]'}{versions}{marker and f' ; {marker}'}"
    entry = argument_entry(text, place, layout, is_editable=False)
    if entry.location or (entry.name != name and not entry.fault):
        return Entry(PIP, place, layout, text, name, fault=f"`{name}{versions}` is not a name and a range of versions")
    return entry


def marked(entry: Entry, marker: str) -> Entry:
    """Return the entry with one more marker that must hold for it to be installed."""
    return replace(entry, marker=all_of(entry.marker, marker)) if marker else entry


def under(entry: Entry, marker: str, group: str) -> Entry:
    """Return a lock's entry with the given environment marker and dependency group."""
    parsed = named_entry(entry.name, entry.place, entry.layout, entry.versions, marker=marker) if marker else entry
    return replace(entry, text=parsed.text, marker=parsed.marker, fault=entry.fault or parsed.fault, group=group)


def option_entry(place: Place, name: str, value: str = "") -> Entry:
    """Return the entry of a tool's setting that means the same as one of pip's options."""
    text = f"{name} {shlex.quote(value)}" if value else name
    return Entry(PIP, place, UNEDITABLE, text, options=(Option(name, value),))


def rows_of(table: Node) -> Iterator[tuple[str, Node]]:
    """Yield each package in a table of Poetry's, pipenv's or pixi's, once for each of its constraints."""
    return ((name, each) for name, node in table.pairs() if name != "python" for each in node.one_or_more())


def field_of(row: Node, key: str) -> Node:
    """Return a field of a package's row in such a table. A row that is a plain string has only a `version`."""
    if isinstance(row.value, dict):
        return row.get(key)
    return row if key == "version" else Node(row.file, row.path, None)


def row_entry(name: str, row: Node, layout: Layout, versions: str, marker: str) -> Entry:
    """Return the entry of a package's row, with the fields that Poetry, pipenv and pixi write alike."""
    entry = named_entry(name, row.place, layout, versions, field_of(row, "extras").texts, marker)
    location = location_in(row) if isinstance(row.value, dict) else ""
    return located(entry, location, is_editable=bool(field_of(row, "develop" if layout == POETRY else "editable")))
