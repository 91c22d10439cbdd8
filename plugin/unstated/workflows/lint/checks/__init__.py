"""This package holds lint's checks. Each module has its codes, and a `check` that takes a file's LintContext."""

from __future__ import annotations

from unstated.model.findings import Code
from unstated.workflows.lint.checks import (
    builds,
    code,
    contents,
    cuda,
    in_use,
    indexes,
    lines,
    needs,
    packages,
    sections,
    tools,
    wheels,
)

UNREADABLE = Code(
    "U001",
    "unreadable-file",
    """The file can't be read at all: broken YAML, TOML or JSON, a value of the wrong type, files that include each
    other, or more than the limits of size and nesting in docs/lint.md. The exit status is 2. This code can't be
    switched off.""",
)
UNSOLVED = Code(
    "U002",
    "unsolved",
    """conda or pip finds no set of packages that meets the file: a name or a version that no index or channel has, or
    lines that collide, which the message names. It is a note where it rests on something that was not seen. Under
    --solve, each part that the resolve could not see is such a note too.""",
)
UNREAD = Code(
    "U003",
    "unread-part",
    """The file installs from a list that could not be read, so nothing is known of its packages: a `-r` or `-c` that
    is on the network, holds a variable or is none of the project's files, a table that `conda list` printed, a computed
    `install_requires`, YAML that is no environment, or an install in text that is no valid shell. `--select` leaves
    this code on; `--ignore` and a comment silence it.""",
)
MODULES = (sections, lines, indexes, packages, wheels, builds, needs, tools, cuda, contents, code, in_use)
_FOUND = [
    UNREADABLE,
    UNSOLVED,
    UNREAD,
    *(value for module in MODULES for value in vars(module).values() if isinstance(value, Code)),
]
CODES = {code.id: code for code in sorted(_FOUND)}
