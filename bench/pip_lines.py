"""Compares our reading of `pip install` lines with pip's own: ./dev python bench/pip_lines.py LINES.jsonl

Each row has a `line` and its `source`. The control takes the words from shlex and gives them to pip's parser. No line
is run. shlex knows no command substitutions, so it is shown an unknown variable in place of each.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple
from unittest import mock

from packaging.utils import canonicalize_name
from pip._internal.cli.main_parser import parse_command
from pip._internal.commands import create_command
from pip._internal.req.constructors import install_req_from_line

from unstated.facts.manifests.entries import WORD, Reading
from unstated.facts.manifests.excerpts import Excerpt, characters_at
from unstated.facts.manifests.invocations import pip_command, unwrapped, without_interpreter
from unstated.facts.manifests.scripts import Script, ScriptManifest
from unstated.facts.manifests.shell import Runs, commands
from unstated.facts.manifests.source import read_source
from unstated.model.source import Source

# pip must neither read this machine's settings nor start the interpreter of a `--python`.
ISOLATED = {"PIP_CONFIG_FILE": os.devnull, "_PIP_RUNNING_IN_SUBPROCESS": "1"}


class Install(NamedTuple):
    """One `pip install` is read in this way."""

    options: dict[str, Any]  # every setting, as pip's parser leaves it
    arguments: list[str]
    packages: set[tuple[str, str, tuple[str, ...]]]  # the name, range and extras of those that come from an index


def parsed_by_pip(words: list[str]) -> tuple[dict[str, Any], list[str]] | None:
    """Returns the options and arguments of the words after `pip`, or None if pip rejects them."""
    with mock.patch.dict(os.environ, ISOLATED, clear=True), contextlib.redirect_stderr(io.StringIO()):
        try:
            name, rest = parse_command(words)
            options, arguments = create_command(name).parse_args(rest)
        except SystemExit:
            return None
    return vars(options), arguments


def normalised(extras: Iterable[str]) -> tuple[str, ...]:
    """Spells extras in the form by which they are compared."""
    return tuple(sorted(map(canonicalize_name, extras)))


def without_substitutions(text: str) -> str:
    """Puts an unknown variable in place of each `$(…)`."""
    count = 1
    while count:
        text, count = re.subn(r"\$\(\([^()]*\)\)|\$\([^()]*\)|`[^`]*`", "${_}", text)
    return text


def simple_commands(line: str) -> Iterator[list[str]]:
    """Splits a line with shlex, and drops its redirections."""
    lexer = shlex.shlex(re.sub(r"(?<=\s)\d(?=>)|\\\n", "", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    for token in lexer:
        if token.startswith("#"):
            break
        if re.fullmatch(r"&?[<>]+&?", token):
            next(lexer, None)
        elif re.fullmatch(r"[;&|()]+", token):
            yield words
            words = []
        else:
            words.append(token)
    yield words


def theirs(line: str) -> Iterator[Install | None]:
    """Yields pip's reading of each install on the line."""
    aliases: dict[str, list[str]] = {}  # as in `INSTALL="pip install" && $INSTALL numpy`
    for written in simple_commands(without_substitutions(line)):
        assigned = re.fullmatch(r"(\w+)=(.*)", written[0]) if len(written) == 1 else None
        aliases.update({f"${assigned[1]}": assigned[2].split()} if assigned else {})
        words = [each for word in written for each in aliases.get(word, [word])]
        start = next((n for n, word in enumerate(words) if re.fullmatch(r"(.*/)?pip[\d.]*", word)), len(words))
        if "install" not in words[start:] or {"uv", "echo"}.intersection(words[:start]):
            continue
        parsed = parsed_by_pip(words[start + 1 :])
        named = [word for word in parsed[1] if not re.search(r"[/$@{]|^\.|\.(whl|gz|zip)$", word)] if parsed else []
        requirements = map(install_req_from_line, named)
        packages = {(each.name, str(each.specifier), normalised(each.extras)) for each in requirements}
        yield parsed and Install(*parsed, packages)


def ours(line: str) -> Iterator[Install | None]:
    """Yields our reading of each. Our options are spelled out in full for pip, so that the settings can be compared."""
    source = Source(Path("line"), line)
    for command in commands(Excerpt.of(source, characters_at(source, 0, len(line))), {"PWD": "/"}):
        pip = pip_command(without_interpreter(unwrapped(command).words))
        if not pip or (pip.program, pip.subcommand) != ("pip", "install"):
            continue
        script = Script(ScriptManifest(source), Reading(read_source, "linux-64"))
        script.run(command._replace(runs=Runs.ALWAYS), WORD)
        entries = [entry for entry in script.finish().pip if entry.name and not entry.location]
        # Where we report that a range lacks its quotes, we also say that pip gets only what stands before its sign.
        packages = {
            (entry.name, "" if entry.redirects else entry.versions, normalised(entry.extras)) for entry in entries
        }
        words = [pip.words[position] for position in pip.arguments.positions]
        arguments = [re.split("[<>]", word.text)[0] if word.redirects else word.text for word in words]
        options = [f"{each.name}={each.value}" if each.value else each.name for each in pip.arguments.options]
        arguments, options = [*map(without_substitutions, arguments)], [*map(without_substitutions, options)]
        parsed = None if pip.arguments.unknown or pip.arguments.fault else parsed_by_pip(["install", *options])
        yield parsed and Install(parsed[0], arguments, packages)


def main() -> int:
    """Prints each line that is read differently, and the count."""
    rows = [json.loads(row) for row in Path(sys.argv[1]).read_text().splitlines()]
    equal = without_install = 0
    for row in rows:
        expected, found = list(theirs(row["line"])), list(ours(row["line"]))
        if expected == found:
            equal, without_install = equal + bool(expected), without_install + (not expected)
        else:
            shown = [[each and (each.arguments, each.packages) for each in reading] for reading in (expected, found)]
            print(f"{row['source']}\n  {row['line']}\n  pip: {shown[0]}\n  ours: {shown[1]}")
    compared = len(rows) - without_install
    print(f"{equal} of {compared} lines are read as pip reads them; {without_install} more have no install to compare.")
    return int(equal < compared)


if __name__ == "__main__":
    sys.exit(main())
