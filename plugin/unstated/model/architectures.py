"""This module tells which cards a build's GPU code runs on."""

from __future__ import annotations

from typing import Iterable, NamedTuple

from unstated.model.versions import parse_version

# The system-on-chip GPUs of Jetson boards. Before CUDA 13, they run no other GPU's machine code.
_TEGRA = ("3.2", "5.3", "6.2", "7.2", "8.7")
_UNIFIED = 13  # the first CUDA with one toolkit for Jetsons and for Arm servers


class Architectures(NamedTuple):
    """The architectures of a build are the GPUs that it has code for.

    They are compute capabilities such as 8.6, 9.0a or 10.0f, or for a ROCm build AMD's names such as gfx90a.
    """

    sass: tuple[str, ...] = ()  # machine code
    ptx: tuple[str, ...] = ()  # what the driver can compile for a later card
    cuda: str = ""  # of the compiler that wrote the PTX, which an older driver can't read

    def has_code_for(self, card: str) -> bool:
        """Return whether the build has machine code for a card.

        Machine code runs on cards of the same major version, and of the same or a later minor version.
        """
        if is_amd(card) or is_tegra(card):
            return card in (target.partition(":")[0] for target in self.sass)
        return self._has_code_in_major_of(card)

    def _has_code_in_major_of(self, card: str) -> bool:
        same_major = (t for t in self.sass if not is_tegra(t) and t.partition(".")[0] == card.partition(".")[0])
        return any(_reaches(target, card) for target in same_major)

    def has_ptx_for(self, card: str) -> bool:
        return any(_reaches(target, card) for target in self.ptx)

    def runs_on(self, card: str, driver: str) -> bool:
        """Return whether the build runs on a card. `driver` is the newest CUDA that the driver knows."""
        takes_a_servers_code = is_tegra(card) and is_unified(driver) and is_unified(self.cuda or driver)
        if takes_a_servers_code and self._has_code_in_major_of(card):
            return True
        return self.has_code_for(card) or (self.has_ptx_for(card) and knows(driver, self.cuda))

    def __str__(self) -> str:
        return ", ".join([*self.sass, *(f"{target} PTX" for target in self.ptx)])


def _reaches(target: str, card: str) -> bool:
    """Return whether code for a target runs on a card.

    A target such as 9.0a runs only on that exact card, and a target such as 10.0f only within its major version.
    """
    ours, theirs = capability(target), capability(card)
    if target.endswith("a"):
        return ours == theirs
    return ours <= theirs and (not target.endswith("f") or ours[0] == theirs[0])


def knows(driver: str, cuda: str) -> bool:
    """Return whether a driver can read the PTX of a CUDA version.

    If `driver` has no minor version, the driver is taken to support every CUDA of that major version.
    """
    level = parse_version(driver).release[:2]
    return parse_version(cuda or "0").release[: len(level)] <= level


def capability(target: str) -> tuple[int, ...]:
    """Return a compute capability as numbers that can be compared: 9.0a gives (9, 0)."""
    return parse_version(target.rstrip("af")).release


def in_order(targets: Iterable[str]) -> tuple[str, ...]:
    """Return the compute capabilities without repeats, the oldest first."""
    return tuple(sorted(set(targets), key=lambda target: (capability(target), target)))


def is_amd(card: str) -> bool:
    """Return whether a card's name is that of an AMD architecture."""
    return card.startswith("gfx")


def is_unified(cuda: str) -> bool:
    """Return whether a build of this CUDA for Arm servers also runs on a Jetson."""
    return parse_version(cuda).major >= _UNIFIED


def is_tegra(card: str) -> bool:
    """Return whether a card is a Jetson's GPU, for which only JetPack has CUDA libraries."""
    return card in _TEGRA
