"""This module types the tables that turn a need into a package, and a PyPI name into a conda name."""

from __future__ import annotations

from typing import Any, Literal, Mapping, NamedTuple

from unstated.model.specs import Spec, canonical


class Provider(NamedTuple):
    """A provider says how to recognise one need on the host, and which conda, PyPI or system package supplies it."""

    name: str
    kind: Literal["library", "program", "header", "pkg-config"]
    names: tuple[str, ...]  # any one of these on the host meets the need
    beside: tuple[str, ...]  # the other programs that those who run this one count on
    variable: str
    conda: str | Mapping[str, str]
    wheel: str
    system: Mapping[str, str]  # by package manager
    library_folder: str
    prefer_host: bool
    assumed_on: tuple[str, ...]
    note: str  # on apt's package, where not every release has it
    versions: str = ""  # of the wheel and of conda's package, where only some have the file

    @classmethod
    def of(cls, name: str, row: Mapping[str, Any]) -> Provider:
        return cls(
            name=name,
            kind=row["kind"],
            names=tuple(row.get("names", [name])),
            beside=tuple(row.get("beside", ())),
            variable=row.get("variable", ""),
            conda=row.get("conda", ""),
            wheel=row.get("wheel", ""),
            system={manager: row[manager] for manager in ("apt", "dnf", "brew", "winget") if manager in row},
            library_folder=row.get("library_folder", "lib"),
            prefer_host=row.get("prefer_host", False),
            assumed_on=tuple(row.get("assumed_on", ())),
            note=row.get("note", ""),
            versions=row.get("versions", ""),
        )

    @property
    def is_a_dll(self) -> bool:
        return self.kind == "library" and self.name.endswith(".dll")

    def conda_package(self, platform: str) -> str:
        return self.conda if isinstance(self.conda, str) else self.conda.get(platform, "")

    def packages(self, platform: str) -> dict[str, str]:
        """Return the package that meets the need under each installer or system package manager that has one."""
        names = {"conda": self.conda_package(platform), "pip": self.wheel, **self.system}
        return {manager: name for manager, name in names.items() if name}

    def packages_on(self, platform: str) -> dict[str, str]:
        """Return `packages`, less those of the package managers that the platform does not have."""
        managers = ("conda", "pip", *managers_on(platform))
        return {manager: name for manager, name in self.packages(platform).items() if manager in managers}


def managers_on(platform: str) -> tuple[str, ...]:
    """Return the package managers that a platform's system may have, the most usual first."""
    return {"osx": ("brew",), "win": ("winget",)}.get(platform.partition("-")[0], ("apt", "dnf", "brew"))


class Names:
    """This table maps between PyPI's and conda's names.

    Packages are keyed by their PyPI name. A conda package whose name means another project on PyPI has the key
    `conda:NAME`.
    """

    def __init__(self, to_conda: Mapping[str, str]) -> None:
        self._to_conda = {canonical(name): conda for name, conda in to_conda.items()}
        self._to_pypi: dict[str, list[str]] = {}
        for name, conda in self._to_conda.items():
            self._to_pypi.setdefault(conda, []).append(name)

    def conda(self, spec: Spec) -> str:
        """Return conda's name for the package of a spec."""
        return self._to_conda.get(spec.name) or (spec.written or spec.name).partition("[")[0].lower()

    def keys(self, conda_name: str) -> list[str]:
        """Return the keys of all the PyPI projects that a conda package stands for, the main one first."""
        name = canonical(conda_name)
        if canonical(self._to_conda.get(name, name)) != name:
            return self._to_pypi.get(conda_name, [f"conda:{conda_name}"])
        return list(dict.fromkeys([*self._to_pypi.get(conda_name, []), name]))

    def spec(self, conda_name: str, versions: str = "") -> Spec:
        return Spec(self.keys(conda_name)[0], versions, conda_name)
