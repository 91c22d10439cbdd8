"""This package holds all use of pip's internals. Each seam is checked before the first is patched."""

from __future__ import annotations

from typing import Any


def attach(module: Any) -> None:
    """Patch a module of pip's that has just been loaded. The hook files in users' environments call this by name."""
    if module.__name__.endswith(".main_parser"):
        from unstated.pip_hook.seams.other_python import reach_other_python

        reach_other_python(module)
    else:
        from unstated.pip_hook.seams.commands import wrap_command

        wrap_command(module)
