"""This module describes a Dockerfile's machine: its base image, from metadata/images.toml, and what the file adds."""

from __future__ import annotations

import re
from typing import Any

from unstated.facts.manifests.entries import Manifest
from unstated.rulebook import Rulebook


class Container:
    """A container is the system that a Dockerfile's stage installs into.

    Nothing is known of an image that the table lacks, nor of a file that names no image.
    """

    def __init__(self, manifest: Manifest, book: Rulebook) -> None:
        self._manifest, self._book = manifest, book
        self._row: dict[str, Any] = {}
        image = manifest.image
        rows = book.table("images")["image"] if image else ()
        for row in rows:
            found = image and image.name in row["names"] and re.fullmatch(row["tag"], image.tag)
            if found:
                self._row = {**row, **{key: value for key, value in found.groupdict().items() if value}}
                break
        by_id = {row.get("id"): row for row in rows}
        row = self._row
        while "like" in row:
            row = by_id[row["like"]]
            self._row["packages"] = [*self._row.get("packages", ()), *row.get("packages", ())]
        self.name = f"{image.name}:{image.tag}" if image else ""
        self.python: str = self._row.get("python", "")
        self.cuda: str = self._row.get("cuda", "")
        self.user: str = self._row.get("user", "")
        self.is_musl = self._row.get("system") == "apk"
        self.has_python_packages = bool(image) and bool(not self._row or self._row.get("python_packages"))

    @property
    def toolkit(self) -> str | None:
        """Return the CUDA whose libraries are on the loader's path, "" for none, and None if that is not known."""
        if self._row.get("cuda_libraries"):
            return self.cuda or None
        adds_some = any(re.match("cuda|libcu(?!rl|ps)|nvidia", each.name) for each in self._manifest.system)
        return None if adds_some or self.has_python_packages or self._manifest.has_unseen_system else ""

    @property
    def cudnn(self) -> int | None:
        """Return the major of the image's cuDNN, if the image has one and no line adds another."""
        is_changed = any("cudnn" in each.name for each in self._manifest.system) or self._manifest.has_unseen_system
        return int(self._row["cudnn"]) if "cudnn" in self._row and self.toolkit and not is_changed else None

    def has(self, need: str, before: int | None = None) -> bool | None:
        """Return whether a need is met at the end of the stage, or else `before` a step.

        None means that it is not known.
        """
        if not self.name:
            return None
        table = self._book.table("system_packages")["apk" if self.is_musl else "apt"]
        added = [each for each in self._manifest.system if before is None or each.step < before]
        names = {_plain(name) for name in [*self._row.get("packages", ()), *(each.name for each in added)]}
        with_recommended = {_plain(each.name) for each in added if each.with_recommended}
        if names.intersection(table["brings"].get(need, ())):
            return True
        if with_recommended.intersection(table.get("recommends", {}).get(need, ())):
            return True
        unknown = {_plain(each.name) for each in added}.difference(table["known"])
        is_sure = "packages" in self._row and need in table["brings"] and not self._manifest.has_unseen_system
        return False if is_sure and not unknown else None

    def package_for(self, need: str) -> str:
        """Return the name of the package that meets a need under this system's package manager."""
        if self.is_musl:
            return "".join(self._book.table("system_packages")["apk"]["brings"].get(need, ())[:1])
        return self._book.providers[need].system.get("apt", "")


def _plain(name: str) -> str:
    """Return a system package's name without its version suffix, as the table for one release of Debian has it."""
    return re.sub(r"t64$|(?<=python3)\.\d+|(?<=^gcc)-\d+|(?<=^g\+\+)-\d+|(?<=^clang)-\d+", "", name)
