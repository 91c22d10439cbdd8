"""This module checks the CUDA version that a file or an image declares against the packages' CUDA builds."""

from __future__ import annotations

from enum import Enum, auto
from typing import Collection, NamedTuple

from unstated.model.cuda_rows import CudaBuild
from unstated.model.facts import Facts
from unstated.model.versions import parse_version, within
from unstated.planner.cuda.stack import neighbours
from unstated.planner.knowledge import Knowledge

_LAST_WITH_MINOR_SONAMES = 10  # until CUDA 11, each minor release had sonames of its own


class Libraries(Enum):
    """This enum tells which wheels supply the CUDA libraries for a build that does not include them."""

    FROM_A_NEIGHBOUR = auto()  # another wheel requires NVIDIA's wheels of the same major
    LISTED = auto()  # some of NVIDIA's wheels are among the packages
    NOWHERE = auto()


class CpuBuild(NamedTuple):
    """This verdict says why conda may take a build that does not use the CUDA that was asked for."""

    cause: str
    advice: str


def differ(cuda: str, other: str, *, by_minor: bool = False) -> bool:
    """Return whether the libraries of one CUDA version can't stand in for those of another.

    `by_minor` is for vendors' builds, which must agree in the minor version too.
    """
    ours = parse_version(cuda).release
    theirs = parse_version(other).release
    by_minor = by_minor or ours[0] <= _LAST_WITH_MINOR_SONAMES
    depth = min(len(ours), len(theirs), 2 if by_minor else 1)
    return ours[:depth] != theirs[:depth]


def cudnn_major(versions: str, book: Knowledge) -> int | None:
    """Return the major of cuDNN to which a range confines conda's package, or None if the range leaves that open."""
    majors = book.cuda.toolkits["conda"]["cudnn"]["majors"]
    return next((int(major) for major in majors if within(versions, f"=={major}.*")), None)


def libraries_for(name: str, build: CudaBuild, facts: Facts, book: Knowledge) -> Libraries:
    """Return which other wheels, if any, give a package's build the CUDA libraries that it does not bring."""
    others = [neighbour.build for neighbour in neighbours(facts, book, but=name)]
    if any(other.libraries == "required" and other.major == build.major for other in others):
        return Libraries.FROM_A_NEIGHBOUR
    if any(row.wheel.name in facts.packages for row in book.cuda.libraries_of(build)):
        return Libraries.LISTED
    return Libraries.NOWHERE


def cpu_build(
    spec: str, versions: str, channel: str, toolkit: str, listed: Collection[str], book: Knowledge
) -> CpuBuild | None:
    """Return why conda may take a CPU build of the GPU channel's package although a toolkit is listed, or None.

    `spec` and `versions` are the package as asked for, and `channel` is the first channel that has it.
    `toolkit` names the conda package that asks for CUDA, and `listed` names all the conda packages.
    """
    vendor = book.cuda.gpu_channel
    cpu_only = next((name for name in listed if name in vendor.cpu_only), None)
    if cpu_only:
        return CpuBuild(f"{cpu_only} is listed too", f"drop {cpu_only}")
    if channel != vendor.channel:
        return CpuBuild(f"{channel} comes before the {vendor.channel} channel", f"write `{vendor.channel}::{spec}`")
    if vendor.mutex not in listed and within(versions, vendor.mutex_from):
        return CpuBuild(
            f"its CUDA builds go by {vendor.mutex}, not {toolkit}", f"add `{vendor.mutex}`, and the nvidia channel"
        )
    return None
