"""A distribution is one package's files and metadata, whether or not the package is installed."""

from __future__ import annotations

import hashlib
import io
import re
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterable, NamedTuple, Sequence

from unstated.model.facts import Package

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dll|pyd)$")
_ANY_MODULE = re.compile(r"\n([^/.\n]+)[^\n]*\.(?:py|so|pyd)(?=\n)")
_PLAIN_MODULE = re.compile(r"\n([A-Za-z_]\w*)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))(?=\n)")
_PACKAGE = re.compile(r"\n((?:[A-Za-z_]\w*/){1,4})__init__\.")
_NOT_AS_SHIPPED = (".pyc", "../", ".data/", ".dist-info/")  # an installer adds or moves such files
_MANY_MODULES = 150
TEST_MODULES = ("test", "tests")  # many distributions ship these by mistake


class Content(NamedTuple):
    """This record identifies the bytes of one file in a distribution, by their hash and size."""

    sha256: str  # in hexadecimal
    size: int


class Distribution(ABC):
    """A distribution gives a package's name, version, requirements, files and modules, and reads its files.

    A file's path is relative to site-packages and has forward slashes. A path outside that folder begins with "../".
    """

    is_local = True  # whether reading all of its files is affordable; a large wheel on an index is read by ranges

    def __init__(self, package: Package) -> None:
        self.package = package

    @property
    def name(self) -> str:
        """Return the package's canonical name on PyPI."""
        return self.package.name

    @property
    def version(self) -> str:
        """Return the package's version."""
        return self.package.version

    @abstractmethod
    def list_files(self) -> Sequence[str]:
        """Return the path of each file. Callers use `files`, which keeps the list."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Return the bytes of one of the files. Raise OSError if the file is absent or can't be read."""

    @abstractmethod
    def place(self, path: str) -> str:
        """Return the name by which a message refers to one of the files."""

    @cached_property
    def files(self) -> Sequence[str]:
        """Return the path of each file."""
        return self.list_files()

    @cached_property
    def listing(self) -> str:
        """Return the files' paths as one text that is quick to search, with a line break around each path."""
        return "\n".join(["", *self.files, ""])

    @cached_property
    def code_digest(self) -> str:
        """Return a value that tells builds of a release apart, and is the same for a wheel and for its install."""
        rows = self.metadata_file("RECORD").splitlines() or self.files
        shipped = sorted(row for row in rows if not any(map(row.__contains__, _NOT_AS_SHIPPED)))
        return hashlib.sha256("\n".join(shipped).encode(errors="replace")).hexdigest()[:24]

    def has(self, path: str) -> bool:
        """Return whether the distribution has a file, or has any file below a folder whose path ends in a slash."""
        start = f"\n{path}" if path.endswith("/") else f"\n{path}\n"
        return start in self.listing

    def text(self, path: str) -> str:
        """Return a file's text as UTF-8, or "" if the file can't be read."""
        try:
            return self.read(path).decode(errors="replace").replace("\r\n", "\n")
        except OSError:
            return ""

    def open(self, path: str) -> BinaryIO:
        """Open one of the files, for a reader that seeks. Raise OSError if the file can't be read."""
        return io.BytesIO(self.read(path))

    def remembered(self, path: str, question: str, answer: Callable[[BinaryIO], Any]) -> Any:
        """Open a file and return `answer(file)`. A distribution on an index caches the result, to save a download.

        `question` names the result in the cache, and must change whenever the meaning of `answer` does. The result must
        depend on the file alone, and be serializable as JSON. Raise OSError if the file can't be read.
        """
        with self.open(path) as file:
            return answer(file)

    def checksum(self, path: str) -> int | None:
        """Return a file's CRC-32 if that is known without reading the file, and otherwise None."""
        return None

    def cost(self, path: str) -> int:
        """Return about how many bytes must be fetched to read a file to its end, which is 0 for a file on disk."""
        return 0

    def prefetch(self, paths: Iterable[str]) -> None:  # noqa: B027 - only a package on an index has anything to do
        """Announce that some files will be read in full, so that a remote distribution can download them together."""

    def size(self, path: str) -> int:
        """Return a file's size in bytes, or 0 if the file can't be read."""
        try:
            with self.open(path) as file:
                return file.seek(0, io.SEEK_END)
        except OSError:
            return 0

    def content(self, path: str) -> Content | None:
        """Return the hash and size of a file as the distribution ships it, or None if they are unknown."""
        try:
            data = self.read(path)
        except OSError:
            return None
        return Content(hashlib.sha256(data).hexdigest(), len(data))

    def metadata_file(self, name: str) -> str:
        """Return the text of a file in the .dist-info folder, such as METADATA, or "" if there is no such file."""
        found = re.search(rf"\n([^/\n]+\.dist-info/{re.escape(name)})\n", self.listing)
        return self.text(found[1]) if found else ""

    @property
    def requirements(self) -> list[str]:
        """Return the requirements that the Python metadata declares, with their markers."""
        return requirements_in(self.metadata_file("METADATA"))

    @property
    def conda_depends(self) -> Sequence[str]:
        """Return the match specs that a conda package depends on."""
        return ()

    @property
    def was_requested(self) -> bool | None:
        """Return whether the user has named the package, or None if its installer keeps no record of that."""
        return self.package.requested

    @property
    def is_from_a_url(self) -> bool:
        """Return whether the package comes from an address or a folder, and not from an index or a channel."""
        return self.package.is_direct

    @property
    def editable_folders(self) -> list[Path]:
        """Return the folders outside site-packages from which an editable install's modules are imported."""
        return []

    @property
    def is_large(self) -> bool:
        """Return whether the distribution has so many modules that reading or fetching it takes long."""
        return self.listing.count(".py\n") > _MANY_MODULES

    @property
    def libraries(self) -> list[str]:
        """Return the paths of the shared libraries and extension modules."""
        return [path for path in self.files if is_library(path)]

    @property
    def top_level_modules(self) -> list[str]:
        """Return the first part of the name of every module, less the tests. A namespace package counts."""
        names = set(_ANY_MODULE.findall(self.listing))
        return sorted(name for name in names if name.isidentifier() and name not in TEST_MODULES)

    @property
    def outermost_modules(self) -> list[str]:
        """Return the modules and regular packages that lie in no regular package, such as `google.protobuf`."""
        outermost: list[str] = []
        for folder in sorted({folder[:-1] for folder in _PACKAGE.findall(self.listing)}):
            if not (outermost and folder.startswith(f"{outermost[-1]}/")):
                outermost.append(folder)
        return [*(folder.replace("/", ".") for folder in outermost), *_PLAIN_MODULE.findall(self.listing)]

    def code_of(self, path: str) -> str:
        """Return a Python file's text without its comments and docstrings."""
        return re.sub(r'#.*|"""[\s\S]*?"""', "", self.text(path)).strip()


def is_library(path: str) -> bool:
    """Return whether a file is named as a shared library or an extension module is."""
    return not path.endswith((".py", ".pyc")) and bool(_LIBRARY.search(path))


def declares_a_namespace(code: str) -> bool:
    """Return whether the code of an `__init__.py` opens its package to other distributions' modules."""
    return "declare_namespace" in code or "extend_path" in code


def requirements_in(metadata: str) -> list[str]:
    """Return the Requires-Dist values among the headers of a METADATA or PKG-INFO text."""
    headers = metadata.replace("\r\n", "\n").partition("\n\n")[0]
    return re.findall(r"^Requires-Dist: *(.+)", headers, re.MULTILINE)
