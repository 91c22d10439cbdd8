"""This module finds the modules that two distributions both own, with different contents."""

from __future__ import annotations

import re
from typing import Collection, Iterator

from unstated.checks.judge import OWNED_TWICE
from unstated.checks.owners import NOT_PUBLIC, Owners
from unstated.facts.distributions.base import Distribution, declares_a_namespace
from unstated.model.findings import Finding
from unstated.model.source import Place
from unstated.rulebook import Rulebook
from unstated.rulebook.learned import inferred_rule

_LARGEST_STUB = 1200  # bytes, for an __init__.py that a namespace's packages are meant to share
# Two builds of one project may differ in nothing but their compiled modules.
_OUTERMOST = re.compile(r"\n([A-Za-z]\w*(?:(?:/__init__)?\.py|(?:/\w+)?(?:\.[\w-]+)?\.(?:so|pyd)))(?=\n)")


def shared_files(owners: Owners, concerned: Collection[str], book: Rulebook) -> Iterator[Finding]:
    """Yield a finding for each pair of distributions that overwrite each other, where either is `concerned`.

    Only the files at the top are compared, since two owners of a package collide there.
    """
    if not concerned:
        return
    claims: dict[str, list[Distribution]] = {}
    reported: set[tuple[str, str]] = set()
    for second in owners.by_name.values():
        for path in _OUTERMOST.findall(second.listing):
            for first in claims.setdefault(path, []):
                pair = first.name, second.name
                if pair in reported or not _is_news(pair, concerned, book):
                    continue
                if _collide(first, second, path):
                    reported.add(pair)
                    yield _finding(first, second, path)
                    break
            claims[path].append(second)


def _is_news(pair: tuple[str, str], concerned: Collection[str], book: Rulebook) -> bool:
    """Return whether a pair of packages is to be compared.

    It is not if a written rule covers the pair, as a conflict or as variants of one package, since that rule decides.
    """
    first, second = pair
    if first == second or (first not in concerned and second not in concerned):
        return False
    rivals = [rival for name in pair for rule in book.rules_for(name) for rival in rule.conflicts]
    return second not in book.variants(first) and first not in rivals and second not in rivals


def _collide(first: Distribution, second: Distribution, path: str) -> bool:
    """Return whether two distributions ship different contents for a public module that is no namespace stub."""
    if NOT_PUBLIC.fullmatch(re.split(r"[/.]", path)[0]):
        return False
    ours = first.content(path)
    theirs = second.content(path)
    if not ours or not theirs or ours.sha256 == theirs.sha256:
        return False
    if max(ours.size, theirs.size) > _LARGEST_STUB or not path.endswith("/__init__.py"):
        return True
    codes = (each.code_of(path) for each in (first, second))
    return any(code and not declares_a_namespace(code) for code in codes)


def _finding(first: Distribution, second: Distribution, path: str) -> Finding:
    why = f"Owns {path}, as {second.name} does."
    return Finding(
        OWNED_TWICE,
        f"{first.package} and {second.package} both own {path}",
        place=Place.at(first.place(path)),
        package=first.package,
        rule=inferred_rule(first.package, second.name, why, conflicts=(second.name,)),
        advice=f"Keep one of them: uninstall both, then install either {first.name} or {second.name}.",
        reached_from=(first.name, second.name),
        module=path,
    )
