"""This module reads the lists that a project declares by name: extras, groups, Hatch's environments and files."""

from __future__ import annotations

import ast
import re
from pathlib import Path
from typing import Iterable, Iterator

from unstated.facts.machine.setup_script import called
from unstated.facts.manifests.dependency_tables import listed, marked
from unstated.facts.manifests.entries import UNEDITABLE, Entry, Reading
from unstated.facts.manifests.ini_file import sections_of
from unstated.facts.manifests.markers import is_valid
from unstated.facts.manifests.pipenv import read_pipfile
from unstated.facts.manifests.pyproject import Part, Pyproject
from unstated.facts.manifests.requirements import included, pip_entry
from unstated.facts.manifests.source import check_count
from unstated.facts.manifests.suites.dependency_list import DependencyList
from unstated.facts.manifests.suites.python_values import Text, Values, parsed, unconditional
from unstated.facts.manifests.suites.steps import Steps
from unstated.facts.manifests.toml_file import Node, toml_at
from unstated.model.source import Place
from unstated.model.specs import canonical

TESTS_REQUIRE = Part("group", "tests-require")  # stands for setuptools' key of that name
Parts = dict[Part, list[Entry]]
_FILES = (
    *("*[Rr]eq*.txt", "*[Rr]eq*.pip", "*req*/*.txt", "*req*/*.pip", "test*/*req*.txt", "ci/*req*.txt"),
    *(".ci/*req*.txt", "dev*/*req*.txt", "*[Rr]eq*.in", "*req*/*.in"),
)


def parts_of_pyproject(folder: Path, reading: Reading) -> Parts:
    """Return the extras and groups of pyproject.toml, whichever tool's table has them. Raise Unreadable."""
    root = toml_at(folder / "pyproject.toml", reading)
    project = Pyproject(root, reading)
    check_count(len(project.parts), root.file.source)
    found = {part: project.entries(part) for part in project.parts}
    for name, node in root.get("tool", "flit", "metadata", "requires-extra").pairs():
        found[Part("extra", canonical(name))] = listed(node)
    for name, node in root.get("tool", "setuptools", "dynamic", "optional-dependencies").pairs():
        files = node.get("file").one_or_more()
        entries = (included(folder / file.text, file.place, reading.read) for file in files)
        found[Part("extra", canonical(name))] = [entry for each in entries for entry in each]
    found.setdefault(Part("group", "dev"), []).extend(listed(root.get("tool", "rye", "dev-dependencies")))
    return found


def parts_of_setup_cfg(folder: Path, reading: Reading) -> Parts:
    """Return the extras and the `tests_require` of setup.cfg, also in pbr's spelling. Raise Unreadable."""
    if not (folder / "setup.cfg").is_file():
        return {}
    sections = sections_of(reading.read(folder / "setup.cfg"))
    extras = {**sections.get("extras", {}), **sections.get("options.extras_require", {})}
    written = {Part("extra", canonical(name)): places for name, places in extras.items()}
    written[TESTS_REQUIRE] = sections.get("options", {}).get("tests_require", [])

    def texts(places: Iterable[Place], may_refer: bool) -> Iterator[Text]:
        for place in places:
            other = re.fullmatch(r"%\(([\w.-]+)\)s", place.text)
            if other and may_refer:
                yield from texts(extras.get(other[1].replace("-", "_"), ()), may_refer=False)
            elif place.text.startswith("file:"):
                yield from (Text(name.strip(), place, is_file=True) for name in place.text[5:].split(","))
            else:
                yield Text(place.text, place)

    return {part: _entries(texts(places, may_refer=True), folder, reading) for part, places in written.items()}


def parts_of_setup_py(folder: Path, reading: Reading) -> Parts:
    """Return the extras and the `tests_require` that the text of setup.py shows. Raise Unreadable."""
    if not (folder / "setup.py").is_file():
        return {}
    source = reading.read(folder / "setup.py")
    if not re.search("(?i)extras_require|tests_require", source.text):
        return {}
    tree = parsed(source)
    values = Values(source)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and _setup_calls(node)]
    for body in (tree.body, *(function.body for function in functions)):
        for statement in unconditional(body):
            values.note(statement)
    found: Parts = {}
    for call in _setup_calls(tree):
        given = values.arguments_of(call).items
        if "tests_require" in given:
            found[TESTS_REQUIRE] = _entries(given["tests_require"].texts, folder, reading)
        extras = given["extras_require"].items if "extras_require" in given else {}
        check_count(len(extras), source)
        for heading, value in extras.items():
            name, _, marker = heading.partition(":")
            if name and (not marker or is_valid(marker)):
                entries = [marked(entry, marker) for entry in _entries(value.texts, folder, reading)]
                found.setdefault(Part("extra", canonical(name)), []).extend(entries)
    return found


def parts_of_pipfile(folder: Path, reading: Reading) -> Parts:
    """Return the categories of a Pipfile beside its `packages`. Raise Unreadable."""
    if not (folder / "Pipfile").is_file():
        return {}
    categories = [each.pip for each in read_pipfile(reading.read(folder / "Pipfile"), reading)[1:] if each.pip]
    return {Part("group", canonical(each[0].group).removesuffix("-packages")): each for each in categories}


def hatch_environments(folder: Path, reading: Reading) -> list[DependencyList]:
    """Return Hatch's environments that are named for tests or whose scripts run them. Raise Unreadable."""
    table = toml_at(folder / "hatch.toml", reading).get("envs")
    table = table or toml_at(folder / "pyproject.toml", reading).get("tool", "hatch", "envs")
    check_count(len(list(table.pairs())), table.file.source)
    found = []
    for name, node in table.pairs():
        environment = DependencyList(name, f"Hatch's environment {name}")
        stands_alone = name == "hatch-test" or bool(node.get("detached"))
        template = node if stands_alone else table.get(node.get("template").text or "default")

        def setting(key: str, node: Node = node, template: Node = template) -> Node:
            return template.get(key) if node.get(key).value is None else node.get(key)

        environment.entries += [*listed(setting("dependencies")), *listed(setting("extra-dependencies"))]
        environment.parts += [Part("extra", canonical(each)) for each in setting("features").texts]
        environment.parts += [Part("group", canonical(each)) for each in setting("dependency-groups").texts]
        steps = Steps(environment, folder, reading, node.place)
        if name == "hatch-test":  # Hatch supplies the runner and the script itself
            steps.run_words(["pytest", *node.get("extra-args").texts], node.place)
        for _, script in node.get("scripts").pairs():
            for line in script.one_or_more():
                steps.run_text(re.sub(r"\{args:?([^{}]*)\}", r"\1", line.text).lstrip("- "), line.place)
        if environment.runs_tests or name in ("test", "tests"):
            found.append(steps.finish())
    return sorted(found, key=lambda each: (each.oddity, "test" not in each.name))[:1]


def requirements_files(folder: Path) -> list[Path]:
    """Return the files that may list a project's test dependencies. A `.in` file counts only if it has no `.txt`."""
    paths = dict.fromkeys(path for pattern in _FILES for path in sorted(folder.glob(pattern)))
    return [
        path for path in paths if path.is_file() and not (path.suffix == ".in" and path.with_suffix(".txt") in paths)
    ]


def _setup_calls(node: ast.AST) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call) and called(each) == "setup"]


def _entries(texts: Iterable[Text], folder: Path, reading: Reading) -> list[Entry]:
    found = []
    for text, place, is_file in texts:
        if is_file:
            beside = (home / text for home in (folder, folder / "requirements", folder / "requirements" / "extras"))
            path = next((each for each in beside if len(text) < 200 and "\0" not in text and each.is_file()), None)
            found += included(path, place, reading.read) if path else []
        else:
            lines = filter(None, map(str.strip, text.splitlines()))
            found += [pip_entry(line, place, UNEDITABLE) for line in lines]
    return found
