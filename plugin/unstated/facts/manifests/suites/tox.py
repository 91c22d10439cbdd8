"""This module reads tox's environments, from tox.ini, setup.cfg, tox.toml or pyproject.toml."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.ini_file import Sections, sections_of
from unstated.facts.manifests.pyproject import Part
from unstated.facts.manifests.source import VARIANT_LIMIT, check_count
from unstated.facts.manifests.suites.dependency_list import Call, DependencyList, words_in
from unstated.facts.manifests.suites.steps import Steps
from unstated.facts.manifests.toml_file import Node, toml_at
from unstated.model.source import Place, Source
from unstated.model.specs import canonical

_CONDITION = re.compile(r"((?:[\w.!,{}-]|(?<=,) )+) ?:(?:\s+(.*)|$)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\]([\w-]+)\}")
_SUBSTITUTION = re.compile(r"\{([^{}]*)\}")
_PYTHON_FACTOR = re.compile(r"(?:py|cpython|python)([23])\.?(\d+)t?|([23])\.(\d+)t?")
_PLAIN_NAME = re.compile(r"py[\d.]*|3\.\d+")
_FIXED = {"toxinidir": ".", "toxroot": ".", "envpython": "python", "/": "/", ":": ":", "packages": "", "opts": ""}
_UNKNOWN = "${UNKNOWN}"
_TRIED_FOR_A_PYTHON = 12  # environments, at most
_MOST_REFERENCES = 200


class _Line(NamedTuple):
    """A line is one item of a setting: a requirement, an extra or a command."""

    text: str
    place: Place


# This function returns the lines of a setting in an environment, by the environment's name and the setting's key.
_Setting = Callable[[str, str], Sequence[_Line]]


def read_tox(folder: Path, reading: Reading) -> list[DependencyList]:
    """Return, for each Python, tox's most ordinary environment that runs tests. Raise Unreadable."""
    for name in ("tox.ini", "setup.cfg"):
        if (folder / name).is_file():
            source = reading.read(folder / name)
            if re.search(r"(?m)^\[(testenv|tox[\]:])", source.text):
                return _of_ini(source, folder, reading)
    table = toml_at(folder / "pyproject.toml", reading).get("tool", "tox") or toml_at(folder / "tox.toml", reading)
    legacy = table.get("legacy_tox_ini")
    if legacy:
        source = Source(legacy.file.source.path, legacy.text, first_line=legacy.place.line + 1)
        return _of_ini(source, folder, reading)
    if not table:
        return []
    names = [each.text for each in table.get("env_list").items() if isinstance(each.value, str)]
    others = [name for name, _ in table.get("env").pairs()]
    return _best(names, others, lambda name, key: _toml_lines(table, name, key), folder, reading)


def pythons_asked_for(arguments: Sequence[str]) -> set[str]:
    """Return the Pythons of the environments that tox's arguments select, as `-e py39-unit` selects 3.9."""
    words = re.findall(r"(?:^| )-e[ =]?(\S+)", " ".join(arguments).partition(" -- ")[0])
    return {_python_of(name) for word in words for name in _names_in(word)} - {""}


def _of_ini(source: Source, folder: Path, reading: Reading) -> list[DependencyList]:
    ini = _Ini(sections_of(source))
    core = ini.sections.get("tox") or ini.sections.get("tox:tox", {})
    listed = ",".join(place.text for key in ("envlist", "env_list") for place in core.get(key, []))
    names = _names_in(listed)
    check_count(len(names) + len(ini.of_environments), source)
    return _best(names, list(ini.of_environments), ini.lines, folder, reading)


def _best(
    listed: Sequence[str], others: Sequence[str], setting: _Setting, folder: Path, reading: Reading
) -> list[DependencyList]:
    """Choose among the environments that tox runs by default, or else among the others."""
    for names in (listed, ["py", *others]):
        by_python: dict[str, list[str]] = {}
        for name in sorted(names, key=_rank):
            by_python.setdefault(_python_of(name), []).append(name)
        found = []
        for alike in by_python.values():
            environments = (_environment(name, setting, folder, reading) for name in alike[:_TRIED_FOR_A_PYTHON])
            found += sorted((each for each in environments if each.runs_tests), key=lambda each: each.oddity)[:1]
        if found:
            return found
    return []


def _rank(name: str) -> tuple[object, ...]:
    """Return a key that puts the plainest name first, and among like names the one with the newest releases."""
    numbers = [[-int(digit) for digit in word if digit.isdigit()] for word in words_in(name)]
    return DependencyList(name, "").oddity, name.count("-"), [[*each, 1] for each in numbers]


def _python_of(name: str) -> str:
    found = next(filter(None, map(_PYTHON_FACTOR.fullmatch, name.split("-"))), None)
    return ".".join(filter(None, found.groups())) if found else ""


def _environment(name: str, setting: _Setting, folder: Path, reading: Reading) -> DependencyList:
    found = DependencyList(name, f"tox's {name}", python=_python_of(name))
    commands = [*setting(name, "commands_pre"), *setting(name, "commands")]
    if not commands:
        return found
    steps = Steps(found, folder, reading, commands[0].place)
    assigned = (line.text.partition("=") for key in ("setenv", "set_env") for line in setting(name, key))
    variables = {key.strip(): value.strip() for key, _, value in assigned}
    for text, place in commands:
        steps.run_text(_substituted(text, variables).lstrip("-! "), place)
    if not found.calls and _PLAIN_NAME.fullmatch(name):  # such an environment is for tests, whatever runs them
        found.calls.append(Call("", "", (), commands[0].place, runs_tests=True))
    if not found.runs_tests:
        return found
    for text, place in setting(name, "deps"):
        filled = _substituted(text, variables)
        if filled and _UNKNOWN not in filled:
            steps.require(filled, place)
    for variable, address in variables.items():
        if re.fullmatch(r"(PIP|UV)_\w*INDEX\w*", variable) and not variable.endswith("_STRATEGY"):
            steps.require(f"--extra-index-url {shlex.quote(address)}", commands[0].place)
    for line in setting(name, "extras"):
        found.parts += [Part("extra", each) for each in _part_names(_substituted(line.text, variables))]
    for line in setting(name, "dependency_groups"):
        found.parts += [Part("group", each) for each in _part_names(line.text)]
    return steps.finish()


def _part_names(text: str) -> list[str]:
    return [canonical(name) for name in re.findall(r"[\w.-]+", text)]


def _substituted(text: str, variables: Mapping[str, str]) -> str:
    """Fill in tox's substitutions, the innermost first. What only a run can know becomes an unset shell variable."""

    def value(found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        if kind == "env":
            name, has_default, default = rest.partition(":")
            return variables.get(name, default if has_default else "\0")[:1000]
        if kind == "posargs":
            return rest
        return _FIXED.get(found[1].replace("_", ""), "\0")

    for _ in range(4):
        text = _SUBSTITUTION.sub(value, text, count=50)
    return text.replace("\0", _UNKNOWN).strip()


def _names_in(text: str) -> list[str]:
    """Return the names in a list such as `py{38,39}-django{22,32}, docs`. It stops soon after `VARIANT_LIMIT`."""
    pending = re.findall(r"(?:\{[^{}]*\}|[^,{}\s])+", text)[::-1]
    names: list[str] = []
    while pending and len(names) <= VARIANT_LIMIT:
        name = pending.pop()
        braces = _SUBSTITUTION.search(name)
        if braces:
            pending += [name[: braces.start()] + each + name[braces.end() :] for each in _choices(braces[1])][::-1]
        else:
            names.append(name)
    return [name for name in names if name]


def _choices(text: str) -> Iterator[str]:
    for choice in map(str.strip, text.split(",")):
        numbers = re.fullmatch(r"(\d\d?)-(\d\d?)", choice)
        if numbers:
            yield from map(str, range(int(numbers[1]), int(numbers[2]) + 1))
        else:
            yield choice


class _Ini:
    """This class looks settings up in tox's ini format, with their factor conditions and references decided."""

    def __init__(self, sections: Sections) -> None:
        self.sections = sections
        self.of_environments: dict[str, str] = {}  # the section of each environment that has one
        self._conditions: dict[str, list[list[str]]] = {}
        for section in sections:
            if section.startswith("testenv:") and len(self.of_environments) <= VARIANT_LIMIT:
                self.of_environments.update(dict.fromkeys(_names_in(section.partition(":")[2]), section))

    def lines(self, name: str, key: str) -> list[_Line]:
        """Return the lines of an environment's setting, from its own section or else from `[testenv]`."""
        own = self.of_environments.get(name, "")
        section = own if key in self.sections.get(own, {}) else "testenv"
        factors = {*name.split("-"), "linux"}
        pending = self._written(section, key, factors)[::-1]
        found = []
        followed = 0
        while pending:
            line = pending.pop()
            reference = _REFERENCE.search(line.text)
            if not reference:
                found.append(line)
            elif followed < _MOST_REFERENCES:
                followed += 1
                others = self._written(reference[1], reference[2].lower().replace("-", "_"), factors)
                if reference[0] != line.text:
                    joined = " ".join(other.text for other in others)[:1000]
                    others = [line._replace(text=line.text.replace(reference[0], joined, 1))]
                pending += others[::-1]
        return found

    def _written(self, section: str, key: str, factors: set[str]) -> list[_Line]:
        """Return a setting's lines whose conditions hold, with continued lines joined."""
        found: list[_Line] = []
        for place in self.sections.get(section, {}).get(key, ()):
            condition = _CONDITION.fullmatch(place.text)
            text = (condition[2] or "") if condition else place.text
            if condition and not self._holds(condition[1], factors):
                continue
            if found and found[-1].text.endswith("\\"):
                found[-1] = found[-1]._replace(text=f"{found[-1].text[:-1]} {text}")
            elif text:
                found.append(_Line(text, place))
        return found

    def _holds(self, condition: str, factors: set[str]) -> bool:
        """Return whether a condition such as `py{38,39}-!django, pypy` holds for an environment's factors."""
        if condition not in self._conditions:
            self._conditions[condition] = [name.split("-") for name in _names_in(condition)]
        return any(
            all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in choice)
            for choice in self._conditions[condition]
        )


def _toml_lines(table: Node, name: str, key: str) -> list[_Line]:
    """Return the lines of an environment's setting in tox's TOML format."""
    own = table.get("env", name, key)
    node = table.get("env_run_base", key) if own.value is None else own
    if isinstance(node.value, dict):
        return [_Line(f"{variable}={each.value}", each.place) for variable, each in node.pairs()]
    return list(_toml_items(table, node, depth=0))


def _toml_items(table: Node, node: Node, depth: int) -> Iterator[_Line]:
    for item in node.one_or_more():
        if isinstance(item.value, str):
            yield _Line(item.text, item.place)
        elif isinstance(item.value, list):
            words = (word for word in item.value if isinstance(word, str))
            yield _Line(" ".join(f"'{word}'" for word in words if "'" not in word), item.place)
        elif isinstance(item.value, dict) and item.get("replace").value == "ref" and depth < 2:
            path = item.get("of").texts or ["env", item.get("env").text, item.get("key").text]
            inside = path[2:] if path[:2] == ["tool", "tox"] else path
            yield from _toml_items(table, table.get(*inside), depth + 1)
