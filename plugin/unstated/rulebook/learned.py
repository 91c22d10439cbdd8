"""This module makes inferred rules, and saves those that have worked as ordinary rule files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from unstated.base.console import json_without_secrets
from unstated.base.storage import write_atomically
from unstated.model.facts import Package
from unstated.model.rule_json import as_json
from unstated.model.rules import Rule, rules_of
from unstated.model.versions import NEWEST, overlap, parse_version
from unstated.rulebook.files import read_document


def inferred_rule(package: Package, topic: str, why: str, **keys: Any) -> Rule:
    """Return a new inferred rule, which applies only to this release of the package and never stops an install."""
    id = re.sub(r"[^A-Za-z0-9.]+", "-", f"inferred-{package.name}-{package.version}-{topic}")
    versions = "" if NEWEST in package.version else f"=={parse_version(package.version).public}"
    return Rule(id, package.name, why, versions=versions, soft=True, inferred=True, **keys)


def about(package: Package, rule: Rule) -> Rule:
    """Convert a rule that was derived from an error message into an inferred rule for the package that failed."""
    keys = {key: getattr(rule, key) for key in ("source", "requires", "constrains", "needs", "build")}
    return inferred_rule(package, rule.id, rule.why, **keys)


def is_about_the_same(rule: Rule, other: Rule) -> bool:
    """Return whether two rules for one package both have a requirement on the same package, program or library."""

    def topics(each: Rule) -> set[str]:
        return {
            *(part.name for part in (*each.requires, *each.constrains)),
            *(n.name for n in each.needs),
            *each.conflicts,
        }

    return (
        rule.package == other.package and overlap(rule.versions, other.versions) and bool(topics(rule) & topics(other))
    )


def without_commands(rule: Rule) -> Rule:
    """Return a learned rule without the parts that could run something, since anybody might have written its file."""
    build = rule.build and rule.build._replace(check=(), cuda=None)
    return rule._replace(
        soft=True, inferred=True, steps=(), shims=(), build=build, download=None, conflicts=(), covers=()
    )


def save_rule(rule: Rule, folder: Path) -> Rule:
    """Write a rule into a folder, and return the rule as written.

    The bounds of a saved rule with the same id are kept, unless they conflict with the new rule's bounds.
    """
    path = folder / f"{rule.id}.toml"
    document, _ = read_document(path)
    saved = rules_of(document, path) if document else []
    for earlier in saved:
        agreeing = [
            old for old in earlier.constrains if all(overlap(old.versions, new.versions) for new in rule.constrains)
        ]
        rule = rule._replace(constrains=tuple({str(spec): spec for spec in (*rule.constrains, *agreeing)}.values()))
    write_atomically(path, as_toml(rule))
    return rule


def delete_rule(rule_id: str, folder: Path) -> None:
    """Remove the file that `save_rule` wrote for this id, if there is one."""
    (folder / f"{rule_id}.toml").unlink(missing_ok=True)


def as_toml(rule: Rule) -> str:
    """Return the text of a rule file, which can say all that an inferred rule holds, and the rule's proof."""
    import tomlkit  # not to be had inside pip, which only reads rules

    def picked(table: Any, *keys: str) -> dict[str, Any]:
        return {key: table[key] for key in keys if table and table[key]}

    whole = json_without_secrets(as_json(rule))
    whole["when"] = picked(whole["when"], "python", "present", "origin", "platform")
    whole["build"] = picked(whole["build"], "requires", "against", "needs", "env")
    whole["proof"] = picked(whole["proof"], "installer", "python", "install", "check")
    keys = ("id", "versions", "why", "error", "source", "soft", "requires", "constrains", "needs", "conflicts")
    return tomlkit.dumps({"package": rule.package, "rule": [picked(whole, *keys, "when", "build", "proof")]})
