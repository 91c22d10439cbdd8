"""This module reads the `%pip`, `!pip`, `%conda` and `%%bash` installs of a Jupyter notebook."""

from __future__ import annotations

import json
import json.scanner
import re
from dataclasses import replace
from typing import Any, Iterator

from unstated.facts.manifests.entries import CELL, Manifest, Reading
from unstated.facts.manifests.excerpts import Character, Excerpt, json_characters
from unstated.facts.manifests.notebook_cells import NotANotebook, notebook_in
from unstated.facts.manifests.scripts import Script, ScriptManifest, Unchecked
from unstated.facts.manifests.shell import folder_after
from unstated.facts.manifests.source import Unreadable
from unstated.model.source import Place, Source

# IPython looks for these at the start of a statement, so never inside a string or brackets.
_ESCAPE = re.compile(
    r"[ \t]*(?:(?:\w+ *= *)?(?P<shell>!+|%(?:sx|system) |%(?=(?:pip|uv|conda|(?:micro)?mamba)\s)|(?=pip install ))"
    r"|%(?P<magic>\w+)[ \t]*)(?P<rest>(?:\\\n|.)*)"
)
_PYTHON = re.compile(
    r"""#.*|(?P<long>"{3}|'{3})(?:\\[\s\S]|[^\\])*?(?:(?P=long)|\Z)|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\[\s\S]|[^'\\\n])*'"""
    r"""|\\\n|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<end>\n)|[^\n#"'\\()\[\]{}]+|."""
)
_STARTS_INSTALLER = re.compile(
    r"(?m)^[^#\n]{0,200}?(?P<call>\b(?:os\.system|subprocess\.\w+|check_call|get_ipython\(\)\.\w+))"
    r"\([^)]{0,200}?\b(?:pip[\d.]*|conda|mamba)\b[^)]{0,40}?\binstall\b"
)
_CELL_MAGIC = re.compile(r"\s*%%(\w+)[ \t]*(.*)\n?")
_RUN_PYTHON = ("capture", "time", "timeit", "prun", "debug")  # the cell magics whose body is still the kernel's


class _Placed(str):
    """This class is a decoded JSON string that knows the span between its quotes in the file."""

    span: tuple[int, int]


def read_notebook(source: Source, reading: Reading) -> list[Manifest]:
    """Return what a notebook installs. Its kernel's own packages are unknown, so nothing counts as missing."""
    try:
        notebook = notebook_in(_load(source))
    except NotANotebook as error:
        raise Unreadable(Place(source), str(error)) from None
    starts = [cell.strings[0].span[0] if cell.strings else 0 for cell in notebook.cells]
    source = replace(source, cells=tuple(starts))
    python = "".join(re.findall(r"^3\.\d+", notebook.language_version))
    manifest = ScriptManifest(source, has_unseen=True, python_hint=python)
    script = Script(manifest, reading)
    for path in (".", "..", "../..", "../../.."):
        script.files.put(path, source.path.parent / path)
    for cell in notebook.cells:
        if cell.is_code and re.search("[!%]|install", cell.text):
            characters = (each for string in cell.strings for each in json_characters(source.text, *string.span))
            _follow_cell(Excerpt.of(source, (each for each in characters if each.text != "\r")), script)
    return [script.finish()]


def _follow_cell(cell: Excerpt, script: Script) -> None:
    magic = _CELL_MAGIC.match(cell.text)
    name, arguments = (magic[1], magic[2].split()) if magic else ("", [])
    body = cell.part(magic.end()) if magic else cell
    if re.fullmatch(r"(ba)?sh|shell|sx|system", "".join(arguments[:1]) if name == "script" else name):
        script.run_shell(body, CELL)
    elif name in ("writefile", "file") and arguments:
        script.files.put(folder_after(script.folder, arguments[-1].strip("\"'")), body if len(arguments) == 1 else None)
    elif name in ("", *_RUN_PYTHON):
        for call in _STARTS_INSTALLER.finditer(body.text):
            what = "what Python code installs here is not followed"
            script.manifest.unchecked.append(Unchecked(body.place(*call.span("call")), what))
        for escape in _escapes(body.text):
            rest = escape["rest"].strip().strip("\"'")
            if escape["shell"] is not None:
                script.run_shell(Excerpt.of(cell.source, _for_a_shell(body.part(*escape.span("rest")))), CELL)
            elif escape["magic"] == "cd":
                script.folder = folder_after(script.folder, rest.removeprefix("-q").strip() or "~")
                script.files.has_others = True
            elif escape["magic"] in ("env", "set_env") and (assigned := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", rest)):
                script.manifest.variables[assigned[1]] = assigned[2]


def _escapes(code: str) -> Iterator[re.Match[str]]:
    """Yield the lines of a cell that IPython handles itself and does not give to Python."""
    offset = 0
    depth = 0  # of brackets
    starts_statement = True
    while token := (starts_statement and _ESCAPE.match(code, offset)) or _PYTHON.match(code, offset):
        if token.re is _ESCAPE:
            yield token
        depth = max(0, depth + (token.lastgroup == "open") - (token.lastgroup == "close"))
        offset = token.end()
        starts_statement = token.lastgroup == "end" and not depth


def _for_a_shell(line: Excerpt) -> Iterator[Character]:
    """Yield a line's characters, with each `{expression}` that IPython fills in shown as an unknown variable."""
    for found in re.finditer(r"(?s)(?<!\$)(\{[^{}]+\})|.", line.text):
        yield from line.standing_for("${_}" if found[1] else found[0], *found.span())


def _load(source: Source) -> Any:
    def string(text: str, start: int, strict: bool) -> tuple[str, int]:
        value, end = scan(text, start, strict)
        placed = _Placed(value)
        placed.span = start, end - 1
        return placed, end

    decoder: Any = json.JSONDecoder()
    scan, decoder.parse_string = decoder.parse_string, string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(source.text)
    except json.JSONDecodeError as error:
        raise Unreadable(Place(source, error.pos, error.pos), f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise Unreadable(Place(source), "the JSON is nested too deeply") from None
