"""This module finds the programs and libraries of the provider table that a package's source may start or open."""

from __future__ import annotations

import re

from unstated.checks.libraries import library_stem
from unstated.model.tables import Provider
from unstated.rulebook import Rulebook

_SIGNS = {"library": r"ctypes|cffi", "program": r"subprocess|shutil\.which|import which|os\.system\("}


def providers_named(text: str, book: Rulebook) -> list[Provider]:
    """Return the providers whose names a source text quotes. Any quoted word counts, so this is a lead and no proof."""
    kinds = [kind for kind, sign in _SIGNS.items() if re.search(sign, text)]
    quoted = {library_stem(word) for word in re.findall(r"""['"]([\w+.-]{3,40})['"]""", text)} if kinds else set()
    rows = [row for kind in kinds for row in book.providers.values() if row.kind == kind]
    return [row for row in rows if quoted.intersection(map(library_stem, row.names))]


def is_wrapped_by(provider: Provider, package: str, platform: str) -> bool:
    """Return whether a package is named after a program, as pytesseract is, or after the conda package that has it."""
    names = [*provider.names, provider.conda_package(platform)]
    words = {re.sub(r"^py(thon)?|py(thon)?$", "", word) for word in package.split("-")} - {"", "wrapper"}
    return len(words) == 1 and words <= set(names)
