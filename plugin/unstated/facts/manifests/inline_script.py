"""This module reads the metadata that a script holds in a `# /// script` comment, as PEP 723 defines it."""

from __future__ import annotations

import re
from dataclasses import replace

from unstated.facts.manifests.dependency_tables import listed
from unstated.facts.manifests.entries import UNEDITABLE, Manifest, Reading
from unstated.facts.manifests.origins import finished, unhonoured
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import TomlFile
from unstated.facts.manifests.uv_tables import UvTables
from unstated.model.source import Place, Source

OPENING = re.compile(r"(?m)^# /// script[ \t]*\r?$")
_BLOCK = re.compile(r"(?m)^# /// script[ \t]*\r?\n((?:#(?: .*)?\r?\n)*)# ///[ \t]*\r?$")
_ONLY_FOR_UV = ("override-dependencies", "exclude-dependencies", "dependency-metadata")


def read_script(source: Source, reading: Reading) -> list[Manifest]:
    """Return the script's requirements, with the sources that its [tool.uv] table gives them."""
    opening, block = OPENING.search(source.text), _BLOCK.search(source.text)
    if not opening:
        raise Unreadable(Place(source), "this is none of the formats that can be read here")
    if not block:
        raise Unreadable(Place(source, *opening.span()), "no `# ///` ends this block of comments")
    second = OPENING.search(source.text, opening.end())
    if second:
        raise Unreadable(Place(source, *second.span()), "a script can have only one block of metadata")
    blank = re.sub(r"[^\n]", " ", source.text[: block.start(1)])
    root = TomlFile(source, blank + re.sub(r"(?m)^#", " ", block[1])).root
    uv = UvTables(root, reading, is_script=True)
    entries = [*uv.applied(listed(root.get("dependencies"))), *uv.bounds(), *uv.options()]
    manifest = Manifest(
        source,
        pip=[replace(entry, layout=UNEDITABLE) for entry in entries],
        indexes=uv.indexes,
        index_strategy=uv.strategy,
        refusals=unhonoured(root.get("tool", "uv"), _ONLY_FOR_UV, "run the script with `uv run`"),
        python=root.get("requires-python").text,
        is_dated=uv.is_dated,
    )
    return [finished(manifest)]
