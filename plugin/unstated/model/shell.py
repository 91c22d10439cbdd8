"""This module writes a command as it is typed in the shell of a platform, such as win-64 or linux-64."""

from __future__ import annotations

import re
import shlex
from typing import Iterable, Mapping


def typed(words: Iterable[str], platform: str) -> str:
    """Return a command with each word quoted as the platform's shell needs it."""
    return " ".join(map(_quoted_for_windows, words)) if platform.startswith("win") else shlex.join(words)


def typed_with(variables: Mapping[str, str], words: Iterable[str], platform: str) -> str:
    """Return a command that runs with some variables set. For Windows, it is in cmd's form."""
    if platform.startswith("win"):
        return " && ".join([*(f'set "{name}={value}"' for name, value in variables.items()), typed(words, platform)])
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), typed(words, platform)])


def _quoted_for_windows(word: str) -> str:
    """Quote a word for cmd and PowerShell, which treat `<`, `>`, `|` and `&` outside quotes as operators."""
    if re.fullmatch(r"[\w.:/\\=+~-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|$)', lambda found: found[1] * 2 + (found[2] and '\\"'), word) + '"'
