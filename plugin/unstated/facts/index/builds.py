"""This module tells what building an sdist needs, and why the build is sure to fail, without running anything."""

from __future__ import annotations

import ast
import posixpath
import re
from typing import Any, Callable, Collection, Iterator, NamedTuple

from unstated._compat import InvalidRequirement, Requirement, parse_toml
from unstated.facts.machine.setup_script import SetupScript, always_run, is_python_2, parse_quietly, strings_in
from unstated.model.specs import name_in
from unstated.model.versions import contains

_SETUPTOOLS = ("setuptools.build_meta", "setuptools.build_meta:__legacy__")
# setuptools has these, or has copies of them that it puts on the path.
_WITH_SETUPTOOLS = re.compile(
    "setuptools|distutils|_distutils_hack|wheel|packaging|more_itertools|jaraco|platformdirs|tomli|importlib_metadata"
    "|zipp|backports|typing_extensions|__main__"
)
_BRING_ONLY_THEMSELVES = {"setuptools", "wheel", "cython", "numpy", "pybind11"}  # and each is its module's name
_SUPPLIES_ITS_OWN = re.compile(r"fetch_build_eggs|sys\.modules|meta_path|['\" ]pip['\" ].*install|pip\.main|os\.exec")
_CMAKE_LANGUAGES = {"C": "c", "CXX": "c++", "Fortran": "fortran"}
_MESON_LANGUAGES = {"c": "c", "cython": "c", "cpp": "c++", "fortran": "fortran", "rust": "rust"}
_MOST_MODULES = 200


class BuildFailure(NamedTuple):
    """A build failure is one reason for which an sdist can't be built."""

    cause: str  # it reads on from the package's name, as in "its setup.py is written for Python 2"
    advice: str
    module: str = ""  # the module that the build lacks, which a build without isolation would find if it is installed


class Build(NamedTuple):
    """A build holds what is evident of how an sdist is built. Whatever depends on the machine is left out."""

    requires: tuple[str, ...] = ()  # what is installed for an isolated build
    languages: tuple[str, ...] = ()  # those that must be compiled: c, c++, fortran or rust
    needs: tuple[str, ...] = ()  # the headers that it always includes and lacks, and the *-config programs it names
    imports: tuple[str, ...] = ()  # what setup.py always imports from outside the archive
    is_python_2: bool = False
    uses_2to3: bool = False
    uses_feature: bool = False
    absent_files: tuple[str, ...] = ()
    invalid_requirements: tuple[str, ...] = ()

    def failures(self, python: str, setuptools: str, standard: Collection[str]) -> list[BuildFailure]:
        """Return why an isolated build fails with a Python, the setuptools it gets, and its `standard` modules."""
        if python.startswith("2"):
            return []
        newer = "take a release that has a wheel"
        if self.is_python_2:
            return [BuildFailure("its setup.py is written for Python 2", newer)]
        found = [
            BuildFailure(f"its setup.py reads {name}, which the archive lacks", newer) for name in self.absent_files
        ]
        older = f"{newer}, or build it with --no-build-isolation and setuptools"
        if self.uses_2to3 and setuptools and contains(">=58.0.2", setuptools):
            found.append(BuildFailure("its setup.py sets use_2to3, which setuptools 58 removed", f"{older}<58"))
        if self.uses_feature and setuptools and contains(">=46", setuptools):
            found.append(BuildFailure("its setup.py imports Feature, which setuptools 46 removed", f"{older}<46"))
        if self.invalid_requirements and setuptools and contains(">=67", setuptools):
            cause = f"its setup.py requires `{self.invalid_requirements[0]}`, which setuptools 67 and later reject"
            found.append(BuildFailure(cause, f"{older}<66"))
        if "pkg_resources" in self.imports and setuptools and contains(">=82", setuptools):
            cause = "its setup.py imports pkg_resources, which setuptools 82 removed"
            found.append(BuildFailure(cause, f"{older}<82", "pkg_resources"))
        for module in self._undeclared(standard):
            cause = f"its setup.py imports {module}, which its build does not get on Python {python}"
            found.append(BuildFailure(cause, f"{newer}, or supply {module} and use --no-build-isolation", module))
        return found

    def _undeclared(self, standard: Collection[str]) -> list[str]:
        declared = set(map(name_in, self.requires))
        if not declared <= _BRING_ONLY_THEMSELVES:
            return []
        supplied = {"pkg_resources", *standard, *(["Cython", "pyximport"] if "cython" in declared else []), *declared}
        return [name for name in self.imports if name not in supplied and not _WITH_SETUPTOOLS.fullmatch(name)]


def read_build(names: Collection[str], text: Callable[[str], str]) -> Build:
    """Return the build of a source tree, given the paths of its files and a way to read them."""
    system = _build_system(text("pyproject.toml"))
    requires = tuple(map(str, system.get("requires", ["setuptools"])))
    backend = system.get("build-backend", _SETUPTOOLS[1])
    if backend == "maturin":
        return Build(requires, ("rust",))
    if backend == "mesonpy":
        return Build(requires, _declared_languages(text("meson.build"), _MESON_LANGUAGES))
    if backend == "scikit_build_core.build" and "cmake = false" not in text("pyproject.toml"):
        return Build(requires, _declared_languages(text("CMakeLists.txt"), _CMAKE_LANGUAGES))
    if backend not in _SETUPTOOLS or "setup.py" not in names:
        return Build(requires)
    tree = parse_quietly(text("setup.py"))
    if isinstance(tree, SyntaxError):
        return Build(requires, is_python_2=is_python_2(tree))
    script = SetupScript(tree)
    languages = script.languages()
    present = {posixpath.basename(name).lower() for name in names}
    return Build(
        requires,
        languages=tuple(languages),
        needs=(*script.config_programs(), *_headers(script, names, text)) if languages else (),
        imports=tuple(_outside_imports(names, text)),
        uses_2to3=script.uses_2to3(),
        uses_feature=script.imports_feature(),
        invalid_requirements=tuple(filter(script.spells, _invalid_requirements(names, text))),
        absent_files=tuple(each for each in script.documents_read() if posixpath.basename(each).lower() not in present),
    )


def _invalid_requirements(names: Collection[str], text: Callable[[str], str]) -> Iterator[str]:
    """Yield the requirements that the author's setuptools has recorded, and that PEP 508 does not allow."""
    for name in sorted(name for name in names if name.endswith(".egg-info/requires.txt") and name.count("/") < 3):
        for line in filter(None, map(str.strip, text(name).splitlines())):
            try:
                Requirement(line)
            except InvalidRequirement:
                if not line.startswith("["):
                    yield line


def _build_system(text: str) -> dict[str, Any]:
    try:
        system = dict(parse_toml(text).get("build-system", {}))
    except (ValueError, TypeError):
        return {"requires": [], "build-backend": ""}
    return system if isinstance(system.get("requires", []), list) else {"requires": [], "build-backend": ""}


def _declared_languages(text: str, known: dict[str, str]) -> tuple[str, ...]:
    """Return the languages that the `project(...)` line of a meson.build or a CMakeLists.txt names after its name."""
    found = re.search(r"(?im)^project *\(\s*\S+([^)]*)", text)
    words = re.findall(r"(?<![\w=-])\w+(?![\w=-])", found[1]) if found else []
    return tuple(sorted({known[word] for word in words if word in known}))


def _headers(script: SetupScript, names: Collection[str], text: Callable[[str], str]) -> list[str]:
    """Return the headers that the extensions' sources include outside any #if, and that the archive does not have."""
    present = {posixpath.basename(name) for name in names}
    found = set()
    for source in strings_in(script.extensions()):
        depth = 0
        code = re.sub(r"(?s)/\*.*?(\*/|\Z)", "", text(posixpath.normpath(source)))
        for directive, header in re.findall(r"""(?m)^[ \t]*#[ \t]*(if|endif|include)[ \t]*[<"]?([\w./+-]*)""", code):
            depth += {"if": 1, "endif": -1}.get(directive, 0)
            if directive == "include" and not depth and posixpath.basename(header) not in present:
                found.add(header)
    return sorted(found)


def _outside_imports(names: Collection[str], text: Callable[[str], str]) -> list[str]:
    """Return the top-level modules that setup.py always imports, also through the archive's own modules."""
    own = {part.partition(".")[0] for name in names for part in name.split("/")}
    outside: dict[str, None] = {}
    reached = ["setup.py"]
    for path in reached:
        tree = parse_quietly(text(path))
        if isinstance(tree, SyntaxError) or _SUPPLIES_ITS_OWN.search(text(path)) or len(reached) > _MOST_MODULES:
            return []
        for module in _imported(tree, posixpath.dirname(path)):
            parts = module.split("/")
            if parts[0] not in own:
                outside[parts[0]] = None
            for end in range(1, len(parts) + 1):
                files = (f"{'/'.join(parts[:end])}{ending}" for ending in ("/__init__.py", ".py"))
                reached += [file for file in files if file in names and file not in reached][:1]
    return list(outside)


def _imported(tree: ast.Module, folder: str) -> Iterator[str]:
    """Yield the modules that a file in a folder always imports, each as a path with no ending."""
    for node in always_run(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.replace(".", "/") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = folder.split("/")
            start = parents[: max(0, len(parents) + 1 - node.level)] if node.level else []
            module = "/".join(filter(None, [*start, (node.module or "").replace(".", "/")]))
            if module:
                yield module
