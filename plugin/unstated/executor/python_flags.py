"""This module lets a conda Python compile extensions although its path has a space or a quote in it."""

from __future__ import annotations

import ast
import re
from pathlib import Path
from pprint import pformat

from unstated.base.storage import read_text, write_atomically

_SPLIT_INTO_WORDS = re.compile(r"\w*FLAGS\w*|\w*SHARED|(LINK)?CC|CXX|OPT")
_SPECIAL = re.compile(r"""[\s"']""")


def escape_prefix_in_flags(prefix: Path) -> None:
    """Escape a conda prefix's path in the compiler flags of its Python, where conda has put that path as it is.

    setuptools splits those flags as a shell would, and no variable replaces them in all of its releases.
    """
    plain = str(prefix)
    if not _SPECIAL.search(plain):
        return
    escaped = _SPECIAL.sub(r"\\\g<0>", plain)
    for path in prefix.glob("lib/python*/_sysconfigdata*.py"):
        head, assignment, table = read_text(path).partition("build_time_vars = ")
        try:
            settings = ast.literal_eval(table)
        except (SyntaxError, ValueError):  # it computes its values, so it is not as conda-forge has built it
            continue
        flags = {
            name: value.replace(plain, escaped)
            for name, value in settings.items()
            if isinstance(value, str) and plain in value and _SPLIT_INTO_WORDS.fullmatch(name)
        }
        if flags:
            write_atomically(path, f"{head}{assignment}{pformat({**settings, **flags}, width=10**6)}\n")
