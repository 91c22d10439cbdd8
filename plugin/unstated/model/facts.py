"""The facts are what is known of a machine and of the packages that an environment has, or would have."""

from __future__ import annotations

from fnmatch import fnmatch
from typing import Callable, Iterable, Mapping, NamedTuple

from unstated.model.ecosystems import CONDA_CHANNELS, PYPI, Ecosystem
from unstated.model.specs import Need, Spec
from unstated.model.versions import NEWEST

CONDA, WHEEL, SOURCE = "conda", "wheel", "source"
REPACKED = "pypi"  # how the build string of a repacked wheel begins
PYPI_CHANNEL = "unstated-pypi"  # the folder of repacked wheels, in the cache
THE_COMMAND = "the command"  # stands for the package at fault, where it is the user's own code
THE_PROJECT = "the project"  # stands for the package that is built from the user's own tree


class Package(NamedTuple):
    """A package is one release, installed or about to be, that comes from conda, a wheel or a source build."""

    name: str
    version: str
    origin: str = WHEEL
    requested: bool = False
    build: str = ""  # a conda package's build string
    conda_name: str = ""
    # What its libraries ask for and the loader would not find, where that was looked into.
    sonames: tuple[str, ...] = ()
    # Which of a vendor's builds a wheel is, such as cu121, where its version does not say. See also model.cuda.CUSTOM.
    variant: str = ""
    is_direct: bool = False  # it comes from an address or a folder, and not from an index

    @property
    def ecosystem(self) -> Ecosystem:
        return CONDA_CHANNELS if self.origin == CONDA else PYPI

    @property
    def is_wheel(self) -> bool:
        """Return whether the package's files are a wheel's. Those of a wheel that we repacked for conda are."""
        return self.origin != CONDA or self.build.startswith(REPACKED)

    def as_conda(self, conda_name: str, *, repacked: bool = False) -> Package:
        """Return the same release as conda would install it."""
        return self._replace(origin=CONDA, conda_name=conda_name, build=REPACKED if repacked else "", variant="")

    def __str__(self) -> str:
        name = self.conda_name or self.name
        return name if NEWEST in self.version else f"{name} {self.version}"


class Gpu(NamedTuple):
    """This value gives the CUDA that the NVIDIA driver runs, and the visible cards' compute capabilities."""

    cuda: str  # the newest CUDA that the driver knows
    cards: tuple[str, ...] = ()  # each kind once, the oldest first


class Facts(NamedTuple):
    """The facts are all that a rule's conditions are tested against: the platform, Python, packages and host."""

    platform: str  # a conda subdir
    python: str | None
    packages: Mapping[str, Package]
    in_conda: bool = False
    host_has: Callable[[Need], bool] = lambda need: False
    gpu: Callable[[], Gpu | None] = lambda: None  # asked only when a package cares
    amd_cards: Callable[[], tuple[str, ...]] = tuple  # those that ROCm can use, where there is no NVIDIA GPU
    side_prefix: bool = False  # conda's libraries and programs may be put beside an environment that is not conda's
    # Each installed package with each requirement that it declares. Asked only when a rule would move a package.
    declared: Callable[[], Iterable[tuple[Package, Spec]]] = tuple

    @property
    def ecosystems(self) -> tuple[Ecosystem, ...]:
        """Return the ecosystems that this environment can install from, the preferred one first."""
        return (CONDA_CHANNELS, PYPI) if self.in_conda else (PYPI,)

    def has(self, spec: Spec) -> bool:
        """Return whether a package that meets the spec is among the packages."""
        package = self.packages.get(spec.name)
        if package and spec.build and package.conda_name and not fnmatch(package.build, spec.build):
            return False
        return package is not None and spec.contains(package.version)

    def on(self, platform: str) -> bool:
        """Return whether the machine is of a platform, which is given as a conda subdir or as an operating system."""
        return platform in (self.platform, self.platform.partition("-")[0])
