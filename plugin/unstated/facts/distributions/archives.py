"""This module reads wheels and source archives as distributions, without unpacking them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Callable, Iterable, Mapping
from zipfile import ZipFile

from unstated.facts.distributions.base import Distribution, requirements_in
from unstated.model.facts import Package

if TYPE_CHECKING:
    from tarfile import TarFile

_INSTALLED_AT_THE_TOP = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


class _Archive(Distribution):
    """An archive reads each member on first use. `members` maps each path, as installed, to its member's name."""

    def __init__(self, package: Package, members: Mapping[str, str], read_member: Callable[[str], bytes]) -> None:
        super().__init__(package)
        self._members = members
        self._read_member = read_member
        self._contents: dict[str, bytes] = {}

    def list_files(self) -> list[str]:
        return list(self._members)

    def read(self, path: str) -> bytes:
        if path not in self._members:
            raise FileNotFoundError(self.place(path))
        if path in self._contents:
            return self._contents[path]
        data = self._read_member(self._members[path])
        if path.endswith((".py", ".pyi")):  # a binary may be huge, and is seldom read twice
            self._contents[path] = data
        return data

    def place(self, path: str) -> str:
        return f"{self.name}-{self.version}/{path}"


class Wheel(_Archive):
    """A wheel is read from an open zip file, which must stay open while the wheel is in use."""

    def __init__(self, package: Package, archive: ZipFile, *, is_local: bool = True) -> None:
        members = {as_installed(name): name for name in archive.namelist() if not name.endswith("/")}
        super().__init__(package, members, archive.read)
        self.is_local = is_local
        self._archive = archive

    def size(self, path: str) -> int:
        return self._archive.getinfo(self._members[path]).file_size if path in self._members else 0

    def checksum(self, path: str) -> int | None:
        return self._archive.getinfo(self._members[path]).CRC if path in self._members else None


class SourceArchive(_Archive):
    """A source archive is read as if the folder that holds its top-level module `top` were site-packages."""

    def __init__(self, package: Package, names: Iterable[str], read_member: Callable[[str], bytes], top: str) -> None:
        names = [name for name in names if not name.endswith("/")]
        root = _folder_of(top, names)
        super().__init__(package, {name[len(root) :]: name for name in names if name.startswith(root)}, read_member)
        self._pkg_info = next((name for name in names if re.fullmatch(r"[^/]+/PKG-INFO", name)), "")

    @classmethod
    def of_zip(cls, package: Package, archive: ZipFile, top: str, *, is_local: bool = True) -> SourceArchive:
        """Return the distribution in a zip file, which must stay open while the distribution is in use."""
        distribution = cls(package, archive.namelist(), archive.read, top)
        distribution.is_local = is_local
        return distribution

    @classmethod
    def of_tar(cls, package: Package, archive: TarFile, top: str) -> SourceArchive:
        """Return the distribution in a tar file. A compressed tar can't seek, so the sources are read at once."""
        contents = {}
        for member in archive:
            is_wanted = member.isfile() and member.name.endswith((".py", "/PKG-INFO"))
            stream = archive.extractfile(member) if is_wanted else None
            if stream:
                contents[member.name] = stream.read()
        return cls(package, contents, contents.__getitem__, top)

    @property
    def requirements(self) -> list[str]:
        """Return the requirements in PKG-INFO. An old archive lists none there, and only its build would tell."""
        if not self._pkg_info:
            return []
        return requirements_in(self._read_member(self._pkg_info).decode(errors="replace"))


def as_installed(name: str) -> str:
    """Return the path, relative to site-packages, at which a member of a wheel is installed."""
    return _INSTALLED_AT_THE_TOP.sub("", name) if ".data/" in name else name


def _folder_of(top: str, names: list[str]) -> str:
    """Return the shallowest folder of an archive that holds the top-level module, or "" if there is no such folder."""
    if any(name.startswith((f"{top}/", f"{top}.")) for name in names):
        return ""
    matches = (re.match(rf"(.*/|){re.escape(top)}(/__init__)?\.(py|.*\.so)$", name) for name in names)
    return min((match[1] for match in matches if match), key=len, default="")
