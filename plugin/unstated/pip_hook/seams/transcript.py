"""This module keeps what pip's builds print, which pip shows and then forgets."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from pip._internal import wheel_builder
from pip._internal.utils.subprocess import subprocess_logger

from unstated.pip_hook.seams.check import patched


class Transcript:
    """A transcript records the output of pip's subprocesses, and keeps the output of each failed wheel build."""

    def __init__(self, patches: ExitStack) -> None:
        self.lines: list[str] = []
        self._wheels: dict[int, str] = {}
        log = subprocess_logger.verbose
        build = wheel_builder._build_one

        def verbose(message: Any, *args: Any, **kwargs: Any) -> None:
            if not args:  # a line of the child's; pip's own remarks have arguments
                self.lines.append(str(message))
            log(message, *args, **kwargs)

        def build_one(requirement: Any, *args: Any, **kwargs: Any) -> Any:
            self.lines.clear()
            wheel = build(requirement, *args, **kwargs)
            self._wheels[id(requirement)] = "" if wheel else "\n".join(self.lines)
            return wheel

        patches.enter_context(patched(subprocess_logger, "verbose", verbose))
        patches.enter_context(patched(wheel_builder, "_build_one", build_one))

    def of_wheel(self, requirement: Any) -> str:
        """Return the output of a requirement's failed wheel build, or an empty string."""
        return self._wheels.get(id(requirement), "")
