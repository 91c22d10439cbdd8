"""This package reads users' lists of requirements, and runs nothing from them.

This module reads the two formats that pip and conda take. projects.py registers the readers of all other formats.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable

from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import LINE, PIP, UNEDITABLE, Entry, Manifest
from unstated.facts.manifests.requirements import Unread, entries_of, logical_lines, unread_includes, with_includes
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.model.source import Place, Source

YAML_SUFFIXES = (".yml", ".yaml")
_OTHER_FORMATS = re.compile(
    r"(?i).*\.(toml|cfg|ini|py|ipynb|json|md|rst|sh|dockerfile)|(pipfile|dockerfile|containerfile).*|(poetry|uv|pixi|pdm)\.lock"
)


def read_manifest(path: Path, read: Callable[[Path], Source] = read_source) -> Manifest:
    """Read a requirements file, an environment.yml or a list of conda's. Raise Unreadable for any other file."""
    source = read(path)
    if _OTHER_FORMATS.fullmatch(path.name):
        raise Unreadable(Place(source), "this is none of the formats that can be read here")
    if path.suffix.lower() in YAML_SUFFIXES or re.search(r"^dependencies *:", source.text, re.MULTILINE):
        from unstated.facts.manifests.environment import read_environment

        manifest = read_environment(source)
        last = manifest.pip_sections[-1].items if manifest.pip_sections else []  # conda keeps no other
        manifest.pip = with_includes(last, path, read)
        manifest.refusals += unread_includes(manifest.pip)
        return manifest
    if re.search(r"^(@EXPLICIT|# \$ conda create .*--file)", source.text, re.MULTILINE):  # from `conda list`
        lines = ((text, place) for text, place in logical_lines(source) if text != "@EXPLICIT")
        return Manifest(source, conda=[conda_entry(text, place, LINE) for text, place in lines])
    table = _printed_table(source)
    if table:
        rejected = Entry(PIP, table.place, UNEDITABLE, table.place.text, fault="this is a row of a table")
        return Manifest(source, pip=[rejected], refusals=[table])
    entries = with_includes(entries_of(source), path, read)
    return Manifest(source, pip=entries, refusals=unread_includes(entries))


def _printed_table(source: Source) -> Unread | None:
    """Return a refusal if the file is the saved output of `conda list` or `pip list`, whose lines are columns."""
    lines = list(logical_lines(source))
    rows = [(text.split(), place) for text, place in lines if re.fullmatch(r"[\w.-]+\s+\d[\w.!+]*(\s+\S+){0,2}", text)]
    has_heading = re.search(r"(?m)^[#\s]{0,9}(Name|Package) +Version\b", source.text)
    if not rows or not (has_heading or len(rows) > max(1, len(lines) / 2)):
        return None
    if sum(len(columns) > 2 for columns, _ in rows) > len(rows) / 2:
        command, instead = "conda list", "conda env export > environment.yml"
    else:
        command, instead = "pip list", "pip freeze > requirements.txt"
    what = f"this is the table that `{command}` prints, which no installer reads; save it with `{instead}`"
    return Unread(rows[0][1], what)
