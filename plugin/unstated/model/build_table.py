"""This module types metadata/builds.toml, which says what the build of a user's own project is given."""

from __future__ import annotations

from typing import Iterable, Literal, Mapping, NamedTuple, Sequence

from unstated.model.rules import CudaParts
from unstated.model.specs import Need

# How a local project is built: as by `pip install -e`, by `pip install`, or by `setup.py build_ext --inplace`.
BuildMode = Literal["editable", "install", "in place"]


class BuildTable(NamedTuple):
    """The build table has one field for each key of the file, whose comments explain them."""

    of_its_day: Sequence[str]
    linked: Sequence[str]
    cython: str
    cimports: Mapping[str, str]
    headers: Mapping[str, str]
    wheel_builder: str
    editable_since: str
    cxxflags_since: str
    memory_per_job: float
    stands_for: Mapping[str, str]
    backends: Mapping[str, Sequence[str]]
    cuda: Mapping[str, Mapping[str, str]]
    compilers: Mapping[str, str]
    libraries: Mapping[str, str]
    older_compilers: Sequence[Mapping[str, str]]

    @property
    def cuda_parts(self) -> CudaParts:
        """Return the variables that switch a build's CUDA code on and off."""
        return CudaParts(self.cuda["on"], self.cuda["off"])

    def needs_of_libraries(self, libraries: Iterable[str]) -> list[Need]:
        """Return the needs that bring the given libraries, leaving out a library that the table does not know."""
        needs = (Need.parse(self.libraries[name]) for name in libraries if name in self.libraries)
        return list(dict.fromkeys(needs))

    def compiler_of(self, day: str) -> Need | None:
        """Return the need for a compiler that is no newer than a date's, or None if the date is a recent one."""
        return next((Need.parse(row["need"]) for row in self.older_compilers if day < row["since"]), None)
