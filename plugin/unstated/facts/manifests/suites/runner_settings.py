"""This module reads the settings of pytest and nose in a project's files."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple

from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.ini_file import sections_of
from unstated.facts.manifests.toml_file import Node, toml_at
from unstated.model.source import Place

# Each file with the section or table that holds a runner's settings. The runner reads the first that it finds.
_PLACES = {
    "pytest": (
        *(("pytest.toml", "pytest"), (".pytest.toml", "pytest"), ("pytest.ini", "pytest"), (".pytest.ini", "pytest")),
        *(("pyproject.toml", "tool.pytest.ini_options"), ("pyproject.toml", "tool.pytest"), ("tox.ini", "pytest")),
        *(("setup.cfg", "tool:pytest"), ("setup.cfg", "pytest")),
    ),
    "nose": (("setup.cfg", "nosetests"), (".noserc", "nosetests"), ("nose.cfg", "nosetests")),
}


class Line(NamedTuple):
    """A line is one line of a setting's value, or one item of its list."""

    text: str
    place: Place


class RunnerSettings(NamedTuple):
    """This record holds the settings of one runner. The keys are in lower case, with `_` for `-`."""

    runner: str
    values: Mapping[str, list[Line]]

    def words(self, key: str) -> Iterator[Line]:
        """Yield the words of a setting, split as a shell would."""
        for text, place in self.values.get(key, ()):
            try:
                words = shlex.split(text)
            except ValueError:  # a quote goes on over several lines
                words = text.split()
            yield from (Line(word, place) for word in words)


def read_runner_settings(folder: Path, reading: Reading) -> list[RunnerSettings]:
    """Return the settings of each runner that has any, the default runner's first. Raise Unreadable."""
    found = []
    for runner, places in _PLACES.items():
        sections = (_section(folder / file, name, reading) for file, name in places if (folder / file).is_file())
        values = next((each for each in sections if each is not None), None)
        if values is not None:
            found.append(RunnerSettings(runner, values))
    return found


def _section(path: Path, name: str, reading: Reading) -> dict[str, list[Line]] | None:
    if path.suffix == ".toml":
        table = toml_at(path, reading).get(*name.split("."))
        if table.value is None:
            return None
        return {key.lower().replace("-", "_"): _lines(node) for key, node in table.pairs()}
    section = sections_of(reading.read(path)).get(name)
    if section is None:
        return {} if path.name == "pytest.ini" else None
    return {key: [Line(place.text, place) for place in places] for key, places in section.items()}


def _lines(node: Node) -> list[Line]:
    return [Line(text, item.place) for item in node.one_or_more() for text in str(item.value).splitlines()]
