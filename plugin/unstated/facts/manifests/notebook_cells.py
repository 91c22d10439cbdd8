"""This module takes the cells out of a Jupyter notebook's JSON, in format 4 or the older format 3."""

from __future__ import annotations

from typing import Any, NamedTuple


class NotANotebook(ValueError):
    """This error means that a JSON document does not have the shape of a notebook."""

    def __init__(self) -> None:
        super().__init__("it does not have the shape of a notebook")


class Cell(NamedTuple):
    """A cell of a notebook holds code or prose, as the JSON strings that make up its text."""

    is_code: bool
    strings: list[Any]  # the very objects that the JSON decoder made

    @property
    def text(self) -> str:
        """Return the cell's text in one piece."""
        return "".join(self.strings)


class Notebook(NamedTuple):
    """A notebook is a list of cells, with what it records of the kernel that ran them."""

    cells: list[Cell]
    is_python: bool  # true unless the kernel is known to be of another language
    language_version: str


def notebook_in(document: Any) -> Notebook:
    """Return the notebook that a decoded JSON document holds. Raise NotANotebook if it has another shape."""
    try:
        rows = document["cells"] if "cells" in document else document["worksheets"][0]["cells"]
        metadata = document.get("metadata", {})
        language = (metadata.get("kernelspec") or {}).get("language") or "python"
        version = (metadata.get("language_info") or {}).get("version", "")
        return Notebook([_cell(row) for row in rows], "python" in language.lower(), str(version))
    except (LookupError, TypeError, AttributeError):
        raise NotANotebook from None


def _cell(row: Any) -> Cell:
    source = row.get("source", row.get("input", []))
    strings = [source] if isinstance(source, str) else list(source)
    if not all(isinstance(string, str) for string in strings):
        raise NotANotebook
    return Cell(row["cell_type"] == "code", strings)
