"""This module tells how strong the evidence for each rule is. A folder's evidence.json records the passed proofs."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Mapping, NamedTuple

from unstated.base.storage import digest, read_json, write_atomically
from unstated.model.rule_json import as_json
from unstated.model.rules import Rule

FORMAT = 2  # format 1 has no `breaks`, `open_edges` and `by`
FILE = "evidence.json"
PROVEN = "proven"
REFUSED = "refusal"
LEVELS = (PROVEN, REFUSED, "not-run", "reported", "inferred")  # the best founded first
INSTALL = "install"
IMPORT = "import"
FEATURE = "feature"
BREAKS = {INSTALL: "it can't be installed", IMPORT: "it can't be imported", FEATURE: "it imports, and a feature fails"}
MACHINES = {"gpu": "a GPU", "windows": "Windows", "macos": "macOS", "internet": "hosts beyond the package registries"}


class Level(NamedTuple):
    """A level says how strong the evidence for a rule is."""

    name: Literal["proven", "refusal", "not-run", "reported", "inferred"]
    in_words: str


def fingerprint(rule: Rule) -> str:
    """Return a digest that changes with what a rule does and with its proof, but not with its wording."""

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: Path(part).name if key == "file" else filled(part) for key, part in value.items() if part}
        return [*map(filled, value)] if isinstance(value, list) else value

    table = filled(as_json(rule._replace(why="", source="")))
    return digest({key: value for key, value in table.items() if key not in ("soft", "partial", "derived", "file")})


def on_record(rule: Rule) -> Mapping[str, Any]:
    """Return the recorded result of a rule's proof, which is empty if the rule has changed since."""
    entry = {} if rule.inferred or rule.derived else _recorded(rule.file.parent).get(rule.id, {})
    return entry if entry and entry.get("fingerprint") == fingerprint(rule) else {}


def breaks(rule: Rule) -> str | None:
    """Return the stage at which the package fails without the rule, as a key of BREAKS, or None if unproven."""
    return next((key for key in BREAKS if key == on_record(rule).get("breaks")), None)


def edges(rule: Rule) -> str | None:
    """Return "proven" if tests have confirmed the rule at both ends of its version range and at each of its bounds.

    Return "partly" if some of those tests were inconclusive, and None if none was conclusive.
    """
    entry = on_record(rule)
    if not entry.get("edges") or "open_edges" not in entry or entry["open_edges"] == entry["edges"]:
        return None
    return "partly" if entry["open_edges"] else PROVEN


def level(rule: Rule) -> Level:
    """Return how strong the evidence for a rule is."""
    if rule.inferred:
        return Level("inferred", "inferred on this machine, and checked when it was applied")
    entry = on_record(rule)
    if entry and rule.proof and rule.proof.refused:
        return Level("refusal", "a real run shows the fault, and that the install is refused; no install with it works")
    if entry:
        return Level("proven", f"proven by a real run on {entry.get('platform')}, {entry.get('date')}")
    if not rule.proof:
        return Level("reported", "reported; it has no proof")
    if rule.proof.only_on:
        return Level("not-run", f"not run: its proof needs {MACHINES[rule.proof.only_on]}")
    return Level("not-run", "its proof has not passed on record")


def record(folder: Path, entries: Mapping[str, Any], known: set[str]) -> None:
    """Merge results of proofs into a folder's evidence.json.

    An entry of None withdraws a rule's record. The records of rules that are not `known` are dropped too.
    """
    merged = {**_recorded(folder), **entries}
    rows = [f"  {json.dumps(id)}: {json.dumps(merged[id])}" for id in sorted(merged) if merged[id] and id in known]
    write_atomically(folder / FILE, f'{{"format": {FORMAT}, "rules": {{\n' + ",\n".join(rows) + "\n}}\n")
    _recorded.cache_clear()


@lru_cache(maxsize=None)
def _recorded(folder: Path) -> dict[str, Any]:
    rules = read_json(folder / FILE).get("rules")
    return {id: entry for id, entry in rules.items() if isinstance(entry, dict)} if isinstance(rules, dict) else {}
