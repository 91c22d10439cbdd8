"""This module reads setup.cfg, and what setup.py says without being run."""

from __future__ import annotations

import configparser
import re
from dataclasses import replace
from typing import Iterator

from unstated.facts.machine.sources import read_project
from unstated.facts.manifests.entries import INDENTED, UNEDITABLE, Entry, Manifest, Reading
from unstated.facts.manifests.ini_file import sections_of
from unstated.facts.manifests.requirements import included, pip_entry
from unstated.facts.manifests.source import Unreadable, check_count
from unstated.model.source import Place, Source


def read_setup_py(source: Source, reading: Reading) -> list[Manifest]:
    """Return the requirements in a setup.py, each placed where its name first stands in the file."""
    words = {found[0].lower(): found.span() for found in [*re.finditer(r"[\w.-]+", source.text)][::-1]}
    lines = (line for line in read_project(source.path.parent).requires if "extra ==" not in line)
    entries = [
        pip_entry(line, Place(source, *words.get(re.split(r"[^\w.-]", line)[0].lower(), ())), UNEDITABLE)
        for line in lines
    ]
    python = re.search(r"""python_requires\s*=\s*["']([<>=!~][^"'\n]*)""", source.text)
    return [Manifest(source, pip=entries, python=python[1].strip() if python else "", is_library=True)]


def read_setup_cfg(source: Source, reading: Reading) -> list[Manifest]:
    """Return the `install_requires` of a setup.cfg, and then each extra as a manifest on top of them."""
    try:
        configparser.ConfigParser(interpolation=None).read_string(source.text)
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [[1]])[0][0]
        place = source.line_at(source.line_starts[line - 1])
        raise Unreadable(place, f"not a valid setup.cfg: {type(error).__name__}") from None
    sections = sections_of(source)
    values = {(name, key): places for name, keys in sections.items() for key, places in keys.items() if places}

    def entries(places: list[Place]) -> Iterator[Entry]:
        for place in places:
            if place.text.startswith("file:"):
                for name in filter(None, map(str.strip, place.text[5:].split(","))):
                    yield from included(source.path.parent / name, place, reading.read)
            elif "%(" not in place.text:  # another key's value, which is read in its own place
                yield pip_entry(place.text, place, INDENTED)

    python = "".join(place.text for place in values.get(("options", "python_requires"), ()))
    own = [*entries(values.get(("options", "install_requires"), []))]
    main = Manifest(source, pip=own, python=python, is_library=True)
    extras = [places for (section, _), places in values.items() if section == "options.extras_require"]
    check_count(len(extras), source)
    return [main, *(replace(main, pip=[*entries(places)], base=main) for places in extras)]
