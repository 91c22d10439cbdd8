"""This module reads a package's page on an index: PEP 691 JSON, PEP 503 HTML, a find-links page or a folder."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Iterable
from urllib.parse import unquote, urljoin

from unstated.facts.index.anchors import anchors_in
from unstated.facts.index.files import SDIST_ENDINGS, File

_DISTRIBUTIONS = (".whl", ".egg", *SDIST_ENDINGS)
_EMPTY_PAGE = r"(?i)links for|pypi:repository-version|index of|directory listing|<body>\s*</body>"


def read_page(text: str, address: str) -> list[File]:
    """Return the files that a JSON or HTML page lists, with their URLs made absolute against `address`."""
    if text.lstrip().startswith("{"):
        return [
            File(
                entry["filename"],
                _absolute(entry["url"], address),
                entry.get("hashes", {}).get("sha256", ""),
                entry.get("size") or 0,
                entry.get("requires-python") or "",
                bool(entry.get("yanked")),
                bool(entry.get("core-metadata") or entry.get("dist-info-metadata")),
                entry.get("upload-time") or "",
            )
            for entry in json.loads(text)["files"]
        ]
    files = []
    anchors, base = anchors_in(text, address)
    for link in anchors:
        url, fragment = _absolute(link.get("href") or "", base).partition("#")[::2]
        files.append(
            File(
                unquote(url.partition("?")[0].rpartition("/")[2]),
                url,
                fragment[len("sha256=") :] if fragment.startswith("sha256=") else "",
                requires_python=link.get("data-requires-python") or "",
                yanked="data-yanked" in link,
                has_metadata="data-core-metadata" in link or "data-dist-info-metadata" in link,
                uploaded=link.get("data-upload-time") or "",
            )
        )
    if not any(file.filename.endswith(_DISTRIBUTIONS) for file in files) and not re.search(_EMPTY_PAGE, text):
        raise ValueError(address)  # such as a proxy's login page
    return files


def _absolute(link: str, base: str) -> str:
    return link if link.startswith("https://") else urljoin(base, link)  # joining takes most of a large page's time


def read_folder(folder: Path) -> list[File]:
    """Return every file directly in a --find-links folder, whichever package it belongs to."""
    return [
        File(path.name, path.as_uri(), size=path.stat().st_size) for path in sorted(folder.iterdir()) if path.is_file()
    ]


def of_project(files: Iterable[File], name: str) -> list[File]:
    """Return the wheels and sdists among `files` that belong to the package with this canonical name."""
    found = []
    for file in files:
        try:
            if file.name == name and "/" not in file.filename:
                found.append(file)
        except ValueError:  # an egg, an installer, or a version that no pip takes
            continue
    return found
