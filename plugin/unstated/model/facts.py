"""What is known of a machine and of the packages that an environment has, or would have."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple

from unstated.model.specs import Need, Spec
from unstated.model.versions import NEWEST

CONDA, WHEEL, SOURCE = "conda", "wheel", "source"


class Package(NamedTuple):
    name: str
    version: str
    origin: str = WHEEL
    requested: bool = False
    build: str = ""
    conda_name: str = ""

    def __str__(self) -> str:
        name = self.conda_name or self.name
        return name if NEWEST in self.version else f"{name} {self.version}"


class Facts(NamedTuple):
    platform: str  # a conda subdir
    python: str | None
    packages: Mapping[str, Package]
    in_conda: bool = False
    host_has: Callable[[Need], bool] = lambda need: False

    def has(self, spec: Spec) -> bool:
        package = self.packages.get(spec.name)
        return package is not None and spec.admits(package.version)

    def on(self, platform: str) -> bool:
        """`platform` is a subdir or an operating system."""
        return platform in (self.platform, self.platform.partition("-")[0])
