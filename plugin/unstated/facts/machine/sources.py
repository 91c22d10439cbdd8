"""This module reads what a source tree says of itself, without running its code.

A package that is built against torch can't even be asked for its metadata until torch is installed. What is read here
stands in for that metadata during the resolve, and the build then checks it against the real metadata.
"""

from __future__ import annotations

import ast
import configparser
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple

from unstated._compat import InvalidRequirement, InvalidVersion, Requirement, Version, parse_toml
from unstated.base.storage import read_text
from unstated.facts.distributions.base import requirements_in
from unstated.facts.machine.setup_script import SetupScript, parse_quietly
from unstated.model.versions import NEWEST

COMPILES = re.compile(r"ext_modules|cythonize\(|cffi_modules|rust_extensions|add_extension\(|\bskbuild\b")
COMPILING_BACKENDS = ("mesonpy", "scikit_build_core.build", "maturin")


class Project(NamedTuple):
    """This class holds the core metadata that a source tree's files give. A field that they don't give is empty."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    requires_python: str = ""

    def metadata(self) -> str:
        """Return the text of a METADATA file with these fields."""
        extras = dict.fromkeys(re.findall(r"""extra == ["'](.+?)["']""", " ".join(self.requires)))
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        if self.requires_python:
            lines.append(f"Requires-Python: {self.requires_python}")
        lines += [f"Provides-Extra: {extra}" for extra in extras]
        return "\n".join([*lines, *(f"Requires-Dist: {requirement}" for requirement in self.requires), ""])


def read_project(folder: Path) -> Project:
    """Return a source tree's metadata, each field from the first of its files that has the field."""
    found = [reader(folder) for reader in (_pkg_info, _pyproject, _setup_cfg, _setup_py)]
    name = next((project.name for project in found if project.name), "")
    versions = [*(project.version for project in found), _module_version(folder, name), NEWEST]
    return Project(
        name,
        next(version for version in map(_valid_version, versions) if version),
        next((project.requires for project in found if project.requires), ()),
        next((project.requires_python for project in found if project.requires_python), ""),
    )


def is_compiled(folder: Path) -> bool:
    """Return whether the files of a source tree show that its build starts a compiler."""
    with suppress(ValueError, AttributeError):
        tables = parse_toml(read_text(folder / "pyproject.toml"))
        backend = tables.get("build-system", {}).get("build-backend")
        if backend in COMPILING_BACKENDS or tables.get("tool", {}).get("setuptools", {}).get("ext-modules"):
            return True
    return bool(COMPILES.search(read_text(folder / "setup.py")))


def static_requirements(folder: Path) -> tuple[str, ...] | None:
    """Return what a source tree requires on any machine, with markers, or None if only a build can tell."""
    headers = read_text(folder / "PKG-INFO").partition("\n\n")[0]
    is_binding = re.match(r"Metadata-Version: *(2\.[2-9]|[3-9])", headers)  # PEP 643
    if is_binding and not re.search(r"(?im)^Dynamic: *Requires-Dist", headers):
        return _joined(requirements_in(headers), {})
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if "dependencies" not in parse_toml(read_text(folder / "pyproject.toml"))["project"].get("dynamic", ()):
            return _pyproject(folder).requires
    recorded = _pkg_info(folder).requires  # as they were on the author's machine
    has_egg_info = any(folder.glob("*.egg-info")) or any(folder.glob("*/*.egg-info"))
    tree = parse_quietly(read_text(folder / "setup.py"))
    if isinstance(tree, SyntaxError):
        return None
    script = SetupScript(tree)
    if script.varies("install_requires"):
        return None
    if script.is_literal("install_requires"):
        return _setup_py(folder).requires or recorded
    if recorded or has_egg_info:
        return recorded
    return _setup_cfg(folder).requires if script.leaves_out("install_requires") else None


def _pkg_info(folder: Path) -> Project:
    text = read_text(folder / "PKG-INFO")
    headers = dict(re.findall(r"^([\w-]+): *(.*)", text.partition("\n\n")[0], re.MULTILINE))
    sections: dict[str, list[str]] = {}
    egg_files = [*folder.glob("*.egg-info/requires.txt"), *folder.glob("*/*.egg-info/requires.txt")]
    if text and egg_files:
        heading = ""
        for line in filter(None, map(str.strip, read_text(egg_files[0]).splitlines())):
            if line.startswith("["):
                heading = line.strip("[]")
            else:
                sections.setdefault(heading, []).append(line)
    requires = _joined(requirements_in(text), {}) or _joined([], sections)
    return Project(headers.get("Name", ""), headers.get("Version", ""), requires, headers.get("Requires-Python", ""))


def _pyproject(folder: Path) -> Project:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        table = parse_toml(read_text(folder / "pyproject.toml"))["project"]
        requires = _joined(table.get("dependencies", []), table.get("optional-dependencies", {}))
        return Project(table["name"], table.get("version", ""), requires, table.get("requires-python", ""))
    return Project()


def _setup_cfg(folder: Path) -> Project:
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        parser.read_string(read_text(folder / "setup.cfg"))
        requires = _joined(parser.get("options", "install_requires", fallback="").splitlines(), {})
        return Project(parser.get("metadata", "name"), parser.get("metadata", "version", fallback=""), requires)
    return Project()


def _setup_py(folder: Path) -> Project:
    tree = parse_quietly(read_text(folder / "setup.py"))
    if isinstance(tree, SyntaxError):
        return Project()
    assignments = [node for node in tree.body if isinstance(node, ast.Assign)]
    constants = {
        target.id: node.value for node in assignments for target in node.targets if isinstance(target, ast.Name)
    }
    given: dict[str, Any] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) == "setup":
            for keyword in node.keywords:
                with suppress(ValueError, TypeError):
                    given[keyword.arg or ""] = ast.literal_eval(
                        constants.get(getattr(keyword.value, "id", ""), keyword.value)
                    )
    with suppress(TypeError, AttributeError):
        requires = _joined(given.get("install_requires", []), given.get("extras_require", {}))
        return Project(str(given.get("name", "")), str(given.get("version", "")), requires)
    return Project()


def _module_version(folder: Path, name: str) -> str:
    files = [
        path for stem in ("__init__", "version") for path in folder.glob(f"{name.replace('-', '_') or '_'}/{stem}.py")
    ]
    found = re.search(r"""^__version__\s*=\s*["'](.+?)["']""", "\n".join(map(read_text, files)), re.MULTILINE)
    return found.group(1) if found else ""


def _joined(plain: Iterable[str], sections: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Return the `plain` requirements and those of each section, with the section's heading turned into a marker.

    A section is headed `extra`, `:marker` or `extra:marker`, as in setuptools.
    """
    lines = []
    for heading, requirements in [("", plain), *sections.items()]:
        extra, _, marker = heading.partition(":")
        texts = [requirements] if isinstance(requirements, str) else requirements
        for text in texts:
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                own, requirement.marker = requirement.marker, None
                markers = [f"({part})" for part in (own, marker, extra and f'extra == "{extra}"') if part]
                lines.append(f"{requirement} ; {' and '.join(markers)}" if markers else str(requirement))
    return tuple(lines)


def _valid_version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        return ""
