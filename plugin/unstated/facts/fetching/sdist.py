"""This module reads an sdist on an index as the distribution that building it would give, as far as that is evident."""

from __future__ import annotations

import posixpath
import re

from unstated.facts.distributions.base import TEST_MODULES
from unstated.facts.fetching.fetched import Fetched, Report
from unstated.facts.index.errors import Unreachable
from unstated.facts.index.remote import RemoteFile
from unstated.facts.index.sdists import Sdist, SourceTree
from unstated.model.facts import Package

_NOT_INSTALLED = re.compile(r"(^|/)(tests?|docs?|examples?|build|benchmarks?)/")


class FetchedSdist(Fetched):
    """A fetched sdist has the Python files of its top-level modules, but none that its build would generate.

    A module whose code is known only after the build is listed as bytecode, so that the checks conclude only that it
    exists.
    """

    def __init__(self, package: Package, remote: RemoteFile, report: Report, sdist: Sdist) -> None:
        super().__init__(package, remote, report)
        self._sdist = sdist
        self._tree = SourceTree(remote)
        self._names: dict[str, str] = {}  # each file's path in the archive, by its path as installed
        is_converted = "2to3" in self._tree.text("setup.py")
        for top in self._tops():
            folders = self._folders_with(top)
            if len(folders) == 1 and not is_converted:
                self._add(top, folders[0])
            else:
                self._names[f"{top}.pyc"] = ""
        if not self._names and any(name.endswith(".py") and name != "setup.py" for name in self._tree.names):
            raise Unreachable(f"only a build of {remote.file.filename} can tell which modules it installs")

    def _tops(self) -> list[str]:
        """Return the top-level modules that the egg-info lists, or else those that the archive's layout shows."""
        names = self._tree.names
        listings = sorted((name for name in names if name.endswith(".egg-info/top_level.txt")), key=len)
        if listings:
            listed = {line.partition("/")[0] for line in self._tree.text(listings[0]).split()}
            return sorted(top for top in listed if top.isidentifier() and top not in TEST_MODULES)
        own = self.name.replace("-", "_")
        patterns = rf"(?:src/|lib/|python/)?(\w+)/__init__\.py|(?i:(?:src/)?({re.escape(own)})\.py)"
        found = (re.fullmatch(patterns, name) for name in names if not _NOT_INSTALLED.search(name))
        return sorted({each[1] or each[2] for each in found if each})

    def _folders_with(self, top: str) -> list[str]:
        """Return the shallowest folders that hold a top-level module. There may be one for each major Python."""
        pattern = re.compile(rf"((?:[^/]+/){{,2}}?){re.escape(top)}(?:/.*)?\.py")
        found = {each[1] for each in map(pattern.fullmatch, self._tree.names) if each}
        outside = [each for each in found if f"{each}__init__.py" not in self._tree.names or not each]
        folders = [each for each in outside if not _NOT_INSTALLED.search(each)]
        least = min((each.count("/") for each in folders), default=0)
        return [each for each in folders if each.count("/") == least]

    def _add(self, top: str, folder: str) -> None:
        for name in sorted(self._tree.names):
            path = name[len(folder) :]
            if name.startswith(folder) and (path.startswith(f"{top}/") or path == f"{top}.py"):
                stem, ending = posixpath.splitext(path)
                if ending in (".py", ".pyi"):
                    self._names[path] = name
                elif ending == ".pyx":
                    self._names[f"{stem}.pyc"] = ""

    def list_files(self) -> list[str]:
        return list(self._names)

    def read(self, path: str) -> bytes:
        with self._reporting():
            data = self._tree.read(self._names[path]) if self._names.get(path) else None
        if data is None:
            raise FileNotFoundError(self.place(path))
        return data

    @property
    def requirements(self) -> list[str]:
        return list(self._sdist.likely_requires if self._sdist.requires is None else self._sdist.requires)
