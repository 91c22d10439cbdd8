"""This module types the rows of the tables under metadata/cuda/, whose comments say what each column means."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Literal, Mapping, NamedTuple

from unstated.model.architectures import Architectures, capability
from unstated.model.specs import Spec


class CudaBuild(NamedTuple):
    """A CUDA build gives the CUDA and cuDNN that some releases are built for, and how they get those libraries."""

    versions: str  # the releases that are built the same way
    cuda: str
    libraries: Literal["bundled", "required", "none"]  # inside the wheel, declared as NVIDIA's wheels, or neither
    source: str
    cudnn: int | None = None
    needs: tuple[str, ...] = ()
    min_compute: str = ""
    architectures: Architectures | None = None

    @property
    def major(self) -> int:
        return int(self.cuda.partition(".")[0])

    @property
    def shared_cudnn(self) -> int | None:
        """Return the major version of cuDNN that the build loads from its environment.

        Return None for a build that bundles cuDNN, since a private copy conflicts with no other package.
        """
        return None if self.libraries == "bundled" else self.cudnn

    def clashes_with(self, cudnn: int | None) -> bool:
        """Return whether the build needs another major of cuDNN than the one that the environment shares."""
        return bool(self.shared_cudnn) and cudnn not in (None, self.shared_cudnn)


class Library(NamedTuple):
    """A library is one of NVIDIA's libraries for one CUDA major, with the wheel and the conda packages that have it."""

    key: str
    cuda: int
    sonames: tuple[str, ...]
    wheel: Spec
    conda: tuple[Spec, ...]
    cudnn: int | None
    opened_by: str  # another library, which uses this one if it is loaded
    opens: tuple[str, ...] = ()  # patterns for files beside it, which it opens by name and may not find
    files: tuple[str, ...] = ()  # of a part of the toolkit that is no library
    shim: Path | None = None  # shows its users where those are


class Limit(NamedTuple):
    """A limit names releases of NVIDIA's own packages that do not run on every card."""

    packages: list[str]
    versions: str
    source: str
    min_compute: str = "0"
    max_compute: str = "99"

    def lacking(self, cards: Iterable[str]) -> list[str]:
        """Return those of the cards that these releases do not run on."""
        low, high = capability(self.min_compute), capability(self.max_compute)
        return [card for card in cards if not low <= capability(card) <= high]


class VendorIndex(NamedTuple):
    """A vendor index is a vendor's own index or find-links page, which has builds that the main index lacks."""

    name: str
    packages: list[str]
    kind: Literal["simple", "page", "file"]
    base: str
    path: str
    source: str
    follows: str = ""
    cxx11_abi_from: str = ""
    cxx11_abi_early: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()

    def address(self, mirrors: Mapping[str, str], **fields: object) -> str:
        return f"{mirrors.get(self.name, self.base).rstrip('/')}/{self.path.format(**fields)}"


class GpuChannel(NamedTuple):
    """A GPU channel is a vendor's conda channel whose builds of one package go with the CUDA that is asked for."""

    package: str
    channel: str
    rivals: list[str]  # the channels that displace its builds if they come first
    brings: str  # the package by which rules know its builds
    mutex: str
    mutex_from: str
    cpu_only: list[str]
    source: str
