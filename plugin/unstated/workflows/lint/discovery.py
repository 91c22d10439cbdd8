"""This module finds the files in a folder that are ours to lint."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterator

from unstated.facts.manifests import YAML_SUFFIXES
from unstated.facts.manifests.projects import DOCKERFILE
from unstated.facts.manifests.source import Unreadable, read_source

_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")
_INSTALLS = re.compile(
    r"(install|extras)[_-]require|(pip[\d.]*|conda|mamba|uv|poetry)[ \\'].{0,200}?(install|create|update|sync)",
    re.IGNORECASE,
)


def files_under(path: Path) -> Iterator[Path]:
    """Yield the path if it is a file, or else the files to lint under it, outside hidden folders and environments.

    A file or a folder that may be ours and can't be read is yielded too, so that the linter names it.
    """
    if not path.is_dir():
        yield path
        return
    errors: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=errors.append):
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = [name for name in sorted(folders) if name[0] != "." and name not in _NOT_THE_PROJECTS]
        yield from filter(_is_ours, (Path(folder, name) for name in sorted(names)))
    yield from (Path(error.filename) for error in errors)


def _is_ours(file: Path) -> bool:
    name, stem, suffix = file.name.lower(), file.stem.lower(), file.suffix.lower()
    if re.fullmatch(rf"pyproject\.toml|pixi\.toml|pipfile|{DOCKERFILE}", name):
        return True
    if name == "setup.cfg" or suffix == ".ipynb":
        text = _text_of(file)
        return text is None or bool(_INSTALLS.search(text))
    if suffix in YAML_SUFFIXES:
        text, is_named = _text_of(file), bool(re.search("env|conda", stem))
        has = {key for key in ("dependencies", "channels") if re.search(rf"(?m)^[^\w\n]*{key} *:", text or "")}
        return len(has) == 2 or (is_named and (text is None or "dependencies" in has))
    return suffix in (".txt", ".in") and bool(
        re.search("requirements|constraints", f"{file.parent.name.lower()}/{stem}")
    )


def _text_of(file: Path) -> str | None:
    try:
        return read_source(file).text
    except Unreadable:
        return None
