"""This module edits one entry in the layout that the entry is written in.

Each function returns None where its edit can't be made cleanly.
"""

from __future__ import annotations

import json
import re
import shlex

from unstated.facts.manifests.entries import (
    ARRAY,
    BLOCK,
    CELL,
    CONDA,
    FLOW,
    INDENTED,
    LINE,
    PIPFILE,
    PIXI,
    POETRY,
    WORD,
    Entry,
    Manifest,
)
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import TomlFile, read_toml
from unstated.model.findings import Edit
from unstated.model.source import Place
from unstated.model.specs import canonical, name_in
from unstated.model.versions import conda_spec
from unstated.workflows.lint.installs.image import Container

_TABLES = (POETRY, PIPFILE, PIXI)
# What stands before an entry that has its line to itself.
_LEADS = {LINE: r"\s*", BLOCK: r" *- +", INDENTED: r"\s+", ARRAY: r"\s*", **dict.fromkeys(_TABLES, r"\s*")}
_REMARKS = re.compile(r"(\r?\n[ \t]+#[^\r\n]*)+")  # they belong to the line above, as pip-compile's `# via` does
_KEY = r"""(?:[\w-]+|"[^"\\]*"|'[^']*')"""
_PAIR = re.compile(rf"(?P<tables>(?:{_KEY}[ \t]*\.[ \t]*)*){_KEY}[ \t]*=")


def _written(text: str, like: Entry) -> str | None:
    layout, quote = like.layout, like.place.text[:1]
    if layout in (WORD, CELL):
        words = text.split() if text.startswith("-") else [text]
        quoted = " ".join(map(_for_a_shell, words))
        return json.dumps(quoted, ensure_ascii=False)[1:-1] if layout == CELL else quoted
    if layout == LINE or (layout == INDENTED and not text.startswith("-")):
        return text
    if layout in (ARRAY, *_TABLES) and not text.startswith("-"):
        return _quoted(text, quote) if layout == ARRAY else _as_pair(text, like)
    if layout in (BLOCK, FLOW):
        special = r"[,\[\]{}:#'\"]" if layout == FLOW else r": |:$| #|^[\[\]{}&*!|>'\"%@`]"
        return _quoted(text, quote) if quote in "\"'" or re.search(special, text) else text
    return None


def _quoted(text: str, quote: str) -> str:
    return f"'{text}'" if quote == "'" and "'" not in text else json.dumps(text, ensure_ascii=False)


def _for_a_shell(word: str) -> str:
    """Quote a word for a shell, in double quotes where those will do, since Windows knows no others."""
    return f'"{word}"' if shlex.quote(word) != word and not re.search(r'["$`\\!]', word) else shlex.quote(word)


def _as_pair(text: str, like: Entry) -> str | None:
    found = re.fullmatch(r"([\w.-]+) *([^;@\[]*?) *(?:; *(.*))?", text)
    pair = _PAIR.match(like.place.text)
    if not found or not pair or (found[3] and like.layout == PIXI):
        return None
    name, versions, marker = found.groups()
    value = json.dumps(re.sub(r"^=(\d[\d.]*)$", r"\1.*", versions) or "*")
    fields = [f"markers = {json.dumps(marker)}"] if marker else []
    if _is_poetrys_optional(like):
        fields.append("optional = true")
    value = f"{{ version = {value}, {', '.join(fields)} }}" if fields else value
    return f"{pair['tables']}{json.dumps(name) if '.' in name else name} = {value}"


def _is_poetrys_optional(entry: Entry) -> bool:
    return entry.layout == POETRY and bool(re.search(r"""[{,]\s*["']?optional["']?\s*=\s*true""", entry.place.text))


def _if_sound(edit: Edit, like: Entry) -> Edit | None:
    """Return the edit, or None if it would make a TOML table invalid, as a repeated key does."""
    place, source = edit.place, edit.place.source
    if like.layout in _TABLES:
        try:
            read_toml(source, source.text[: place.start] + edit.text + source.text[place.end :])
        except Unreadable:
            return None
    return edit


def _is_plain(entry: Entry) -> bool:
    """Return whether an entry is on one line, and has no YAML anchor, tag or block indicator."""
    text = entry.place.text
    return not re.search("[\r\n]", text) and (entry.layout not in (BLOCK, FLOW) or text[:1] not in "&*!|>")


def _lead(entry: Entry) -> str | None:
    """Return the text before an entry on its line, or None unless the entry has that line to itself."""
    place, lines = entry.place, entry.place.lines
    lead, rest = place.source.text[lines.start : place.start], place.source.text[place.end : lines.end]
    if entry.layout in _TABLES and not _PAIR.match(place.text):
        return None
    if entry.layout == ARRAY and not re.fullmatch(r"\s*,?\s*(#.*)?", rest):
        return None
    return lead if entry.layout in _LEADS and re.fullmatch(_LEADS[entry.layout], lead) else None


def replace(entry: Entry, text: str) -> Edit | None:
    """Return the edit that puts `text` in the entry's place, quoted if the format needs that or the entry was."""
    if entry.layout in _TABLES and not re.fullmatch(r"""[^={]+= *["'].*""", entry.place.text):
        return None  # it has other fields, which would be lost
    written = _written(text, entry) if _is_plain(entry) else None
    return None if written is None else _if_sound(Edit(entry.place, written), entry)


def respell(entry: Entry, *, name: str = "", versions: str | None = None) -> Edit | None:
    """Return the edit that gives an entry another name or range.

    There is none for an entry with a location, a hash or a build string, since those would no longer fit.
    """
    if entry.location or entry.options or entry.build:
        return None
    if versions is None:
        return replace(
            entry, re.sub(f"{re.escape(entry.name)}(?!.*::)", name, entry.text, count=1, flags=re.IGNORECASE)
        )
    if entry.installer == CONDA:
        if "|" in entry.text or "[" in entry.text:
            return None
        return replace(entry, (entry.channel and f"{entry.channel}::") + conda_spec(entry.name, versions))
    extras = f"[{','.join(entry.extras)}]" if entry.extras else ""
    return replace(entry, f"{entry.name}{extras}{versions}" + "".join(entry.text.partition(";")[1:]))


def add_after(entry: Entry, text: str) -> Edit | None:
    """Return the edit that adds `text` after an entry, or before the entry where nothing may follow its line."""
    place, source, lines = entry.place, entry.place.source, entry.place.lines
    written, lead = _written(text, entry), _lead(entry)
    if written is None:
        return None
    if entry.layout in (WORD, CELL, FLOW) or (entry.layout == ARRAY and lead is None):
        return Edit(Place(source, place.end, place.end), f"{' ' if entry.layout in (WORD, CELL) else ', '}{written}")
    if lead is None or (entry.layout == BLOCK and not _is_plain(entry)):
        return None
    line = f"{lead}{written}{',' if entry.layout == ARRAY else ''}"
    lacks_comma = entry.layout == ARRAY and not source.text[place.end : lines.end].lstrip().startswith(",")
    if lacks_comma or lines.text.endswith("\\"):
        return Edit(Place(source, lines.start, lines.start), line + source.newline)
    remarks = _REMARKS.match(source.text, lines.end) if entry.layout == LINE and not lead else None
    end = remarks.end() if remarks else lines.end
    return _if_sound(Edit(Place(source, end, end), source.newline + line), entry)


def add_with(entry: Entry, text: str) -> list[Edit | None]:
    """Return the edits that add a package so that it is installed whenever the entry is.

    Poetry has to name an optional package in each of the entry's extras.
    """
    added = add_after(entry, text)
    name = name_in(text)
    if not added or entry.layout not in _TABLES:
        return [added]
    file = TomlFile(entry.place.source)
    table = next((path[:-1] for path, place in file.places.items() if place == entry.place), None)
    if any(path[:-1] == table and canonical(str(path[-1])) == name for path in file.places):
        return [None]  # under another spelling
    extras = file.root.get("tool", "poetry", "extras").pairs() if _is_poetrys_optional(entry) else ()
    naming = [item.place for _, extra in extras for item in extra.items() if name_in(item.text) == name_in(entry.name)]
    return [added, *(Edit(Place(at.source, at.end, at.end), f", {_quoted(name, at.text[:1])}") for at in naming)]


def comment_out(entry: Entry) -> Edit | None:
    """Return the edit that puts a `#` before an entry that has its line to itself."""
    lead, lines = _lead(entry), entry.place.lines
    if lead is None or not _is_plain(entry):
        return None
    start = lines.start + len(lead) - len(lead.lstrip())
    return Edit(Place(lines.source, start, start), "# ")


def add_system_package(manifest: Manifest, container: Container, name: str, before: int | None) -> Edit | None:
    """Return the edit that adds a system package to a Dockerfile.

    The package joins the last install that comes in time and is not removed again, or else gets a line of its own after
    FROM.
    """
    source = manifest.source
    kept = before is not None or not re.search(r"apk del|apt(-get)? .*(purge|remove)", source.text)
    earlier = [each for each in manifest.system if each.layout == WORD and (before is None or each.step < before)]
    if earlier and kept:
        return Edit(Place(source, earlier[-1].place.end, earlier[-1].place.end), f" {name}")
    line = manifest.image.place.lines if manifest.image else None
    if not line or line.text.rstrip().endswith(("\\", "`")):
        return None
    apt = f"apt-get update && apt-get install -y {name} && rm -rf /var/lib/apt/lists/*"
    run = f"RUN {f'apk add --no-cache {name}' if container.is_musl else apt}"
    lines = ["USER root", run, f"USER {container.user}"] if container.user else [run]
    return Edit(Place(source, line.end, line.end), "".join(source.newline + each for each in lines))
