"""This module finds a checkout's files behind the paths in its instructions, which seldom say where they start."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path, PurePosixPath

from unstated.base.storage import read_text
from unstated.facts.machine.sources import read_project
from unstated.facts.manifests.excerpts import Excerpt
from unstated.facts.manifests.script_files import ScriptFiles
from unstated.model.specs import canonical

TOP = "/checkout/top"  # the folder in which the instructions are taken to start
BUILD_FILES = ("setup.py", "pyproject.toml")
_RELEASE = re.compile(r"(?i)-(master|main|v?[\dx]+(\.[\dxyz]+)+)$")
_STANDS_FOR_THE_TOP = re.compile(r"(?i)[$~{]|^(path|to|your)$|(root|repo|project|dir|folder|path)")


def repository_name(address: str) -> str:
    """Return the name of the folder that `git clone` makes for an address, or for a requirement's `git+` address."""
    path = re.sub(r"^[\w+]+://[^/]*|^\w+@[^:]*:", "", address).partition("#")[0].partition("@")[0]
    return path.rstrip("/").rpartition("/")[2].removesuffix(".git")


class Checkout:
    """A checkout is the project's folder, with the names by which its instructions may refer to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def is_a_package(self) -> bool:
        """Return whether a package is built at the top, where a pyproject.toml may hold only the settings of tools."""
        return (self.folder / "setup.py").is_file() or bool(read_project(self.folder).name)

    @cached_property
    def package_names(self) -> set[str]:
        """Return the names of the packages that are built from this tree: its own, and those one folder down."""
        below = sorted({path.parent for name in BUILD_FILES for path in self.folder.glob(f"*/{name}")})
        names = {read_project(folder).name or folder.name for folder in below[:100]}
        if self.is_a_package:
            stated = read_project(self.folder).name
            names.update([stated] if stated else self.names)
        return {*map(canonical, names)}

    @cached_property
    def names(self) -> set[str]:
        """Return the names that the repository is likely to have."""
        remotes = re.findall(
            r"(?m)^\s*url *= *(\S+)", read_text(self.folder / ".git" / "config").split("[submodule")[0]
        )
        names = [self.folder.name, read_project(self.folder).name, *map(repository_name, remotes)]
        return {canonical(name) for name in names if name}

    @cached_property
    def absent_submodules(self) -> list[Path]:
        """Return the folders of the submodules that are not checked out."""
        paths = re.findall(r"(?m)^\s*path *= *(.*\S)", read_text(self.folder / ".gitmodules"))
        folders = (Path(os.path.normpath(self.folder / path)) for path in paths)
        return [each for each in folders if self.folder in each.parents and not any(each.glob("*"))]

    def is_called(self, name: str) -> bool:
        """Return whether a folder's name is the repository's, or that of its unpacked archive."""
        return not self.names.isdisjoint(map(canonical, (name, _RELEASE.sub("", name))))

    def holds(self, path: Path) -> bool:
        """Return whether a path is inside the checkout, even once its links are followed."""
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder))

    def is_absent(self, folder: Path) -> bool:
        """Return whether a folder lies in a submodule that is not checked out."""
        return any(folder.is_relative_to(each) for each in self.absent_submodules)


class CheckoutFiles(ScriptFiles):
    """These are the files that the commands of a document or a script see, which start in the checkout."""

    def __init__(self, checkout: Checkout) -> None:
        super().__init__([(TOP, checkout.folder)])
        self._checkout = checkout

    def find(self, path: str) -> Path | Excerpt | None:
        """Return the file at a path, or else at the same path from the top, to which instructions forget to return."""
        written = super().find(path)
        folder = self.folder_at(str(PurePosixPath(path).parent))
        if isinstance(written, Excerpt) or not folder:
            return written if isinstance(written, Excerpt) else None
        candidates = [each / PurePosixPath(path).name for each in (folder, self._checkout.folder)]
        if self._checkout.is_absent(folder):
            return None
        return next((each for each in candidates if os.path.isfile(each) and self._checkout.holds(each)), None)

    def folder_at(self, path: str) -> Path | None:
        """Return the checkout's folder that a path leads to, or None if it leads elsewhere."""
        top = self._checkout.folder
        whole = PurePosixPath(path)
        roots = [target for target, content in self.placed if content == top and whole.is_relative_to(target)]
        start = max(roots, key=len, default="/")
        here = top if roots else None
        for part in whole.relative_to(start).parts if whole.is_absolute() else ():
            if here and (os.path.isdir(here / part) or self._checkout.is_absent(here / part)):
                here = here / part
            elif here and os.path.isdir(top / part):
                here = top / part
            elif self._checkout.is_called(part) or _STANDS_FOR_THE_TOP.search(part):
                here = top
            else:
                here = None
        return here if here and self._checkout.holds(here) else None
