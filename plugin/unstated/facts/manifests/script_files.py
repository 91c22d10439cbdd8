"""A script names files by their paths where it runs. This module finds the project's files behind those paths."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from unstated.facts.manifests.excerpts import Excerpt

_LONGEST_PATH = 1000


class OtherStage(NamedTuple):
    """This class is a path in another stage of a Dockerfile, from which the present stage copies."""

    files: ScriptFiles
    path: str


@dataclass
class ScriptFiles:
    """This class records the files that an install script, such as a Dockerfile, has put at each path.

    None stands for a file whose content can't be known without running the script.
    """

    placed: list[tuple[str, Path | Excerpt | OtherStage | None]] = field(default_factory=list)
    has_others: bool = False  # a download, an archive or a program may have brought more

    def copy(self) -> ScriptFiles:
        """Return a copy of the record, which later changes to the original leave alone."""
        return ScriptFiles([*self.placed], self.has_others)

    def put(self, path: str, content: Path | Excerpt | OtherStage | None) -> None:
        """Record a file or a folder at a path, where it hides what was there before."""
        self.placed.append((path, content))
        self.has_others |= content is None

    def find(self, path: str) -> Path | Excerpt | None:
        """Return the project's file at a path, or the text that the script itself has written there, or None."""
        if len(path) > _LONGEST_PATH or "\0" in path:
            return None
        return self._find(PurePosixPath(path), is_exact=True) or (
            None if self.has_others else self._find(PurePosixPath(path), is_exact=False)
        )

    def _find(self, path: PurePosixPath, *, is_exact: bool) -> Path | Excerpt | None:
        for target, content in reversed(self.placed):
            for head in (path, *path.parents):
                if not (str(head) == target if is_exact else _may_be_the_same(str(head), target)):
                    continue
                rest = path.relative_to(head)
                if isinstance(content, OtherStage):
                    found = content.files._find(content.path / rest, is_exact=is_exact)
                elif isinstance(content, Path):
                    found = content / rest if _is_file(content / rest) else None
                elif head == path:
                    return content
                else:
                    continue
                if found:
                    return found
        return None


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _may_be_the_same(first: str, second: str) -> bool:
    """Return whether two paths may be equal, where one starts at an unknown folder such as `$HOME`."""
    for one, other in ((first, second), (second, first)):
        unknown = re.match(r"/\$\{\w+\}", one)
        if unknown and not other.startswith(unknown[0]) and other.endswith(one[unknown.end() :]):
            return True
    return False
