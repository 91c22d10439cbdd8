"""This module types metadata/slow_builds.toml, and estimates from it how long a source build takes."""

from __future__ import annotations

from typing import Any, Mapping

LONG = 60  # seconds from which a build is announced, and is worth some trouble to avoid


class SlowBuilds:
    """This table knows the packages that are slow to build, and the rates at which other sources compile."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._serial: Mapping[str, float] = table["serial"]
        self._parallel: Mapping[str, float] = table["parallel"]
        self._rates: Mapping[str, float] = table["seconds_per_megabyte"]
        self.names = {*self._serial, *self._parallel}

    def seconds_for(self, name: str, jobs: int) -> float:
        """Return how long a known package takes to build with some compilers at once, and 0 for any other."""
        return 60 * (self._serial.get(name) or self._parallel.get(name, 0) / jobs)

    def seconds_for_sources(self, sizes: Mapping[str, int]) -> float:
        """Return how long an sdist takes to build, given the size in bytes of each of its files by path."""
        seconds = 0.0
        for path, size in sizes.items():
            stem, _, ending = path.rpartition(".")
            is_translated = ending == "pyx" and (f"{stem}.c" in sizes or f"{stem}.cpp" in sizes)
            is_aside = not {"test", "tests", "doc", "docs", "examples"}.isdisjoint(path.split("/"))
            if not is_translated and not is_aside:
                seconds += self._rates.get(ending.lower(), 0) * size / 1e6
        return seconds


def in_minutes(seconds: float) -> str:
    """Return an estimate in words, such as `about 12 minutes`."""
    minutes = max(1, round(seconds / 60))
    return "about a minute" if minutes == 1 else f"about {minutes} minutes"
