"""This module looks for a program, a library or a header: first in the environment, and then on the host."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from unstated.base.processes import query
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import host_platform
from unstated.facts.machine.journal import Journal
from unstated.facts.machine.msvc import lacks_msvc
from unstated.model.specs import Need
from unstated.model.tables import Provider
from unstated.model.versions import contains
from unstated.rulebook import Rulebook

LAUNCHERS = "launchers"  # in a side prefix; its bin/ holds much else, such as a Python
_OFF_THE_PATH = ("/opt/homebrew/lib", "/opt/local/lib")  # only their own Pythons search these, so a shim must


class Needs:
    """This class tells whether a need is met for one environment, and by which file."""

    def __init__(self, environment: Environment, book: Rulebook, user: str = "") -> None:
        """Prepare to search an environment. `user` optionally names the package that has the needs.

        With `user`, a side prefix is searched only if the prefix serves that package.
        """
        self._environment, self._book, self._user = environment, book, user

    def met(self, need: Need) -> bool:
        """Return whether the environment, the host or a side prefix has what is needed."""
        if need.cuda:
            return host_cuda_library(need.name, need.cuda) is not None
        return self.is_assumed(need) or self.find(need) is not None

    def is_assumed(self, need: Need) -> bool:
        """Return whether this operating system is taken to meet the need. Windows has a compiler only with MSVC."""
        provider = self._book.provider(need)
        is_usual = host_platform().partition("-")[0] in provider.assumed_on
        return is_usual and not (provider.variable in ("CC", "CXX") and lacks_msvc())

    def find(self, need: Need) -> Path | None:
        """Return the file that meets a need, if any.

        The environment's or the host's copy goes before a side prefix's.
        """
        in_side = (self.find_in(prefix, need) for prefix in self._sides.get(need.name, ()))
        in_keg = (self.find_in(keg, need, "bin") for keg in _kegs(self._book.provider(need)))
        return self._find_here(need) or next(filter(None, chain(in_keg, in_side)), None)

    def find_in(self, prefix: Path, need: Need, programs: str = LAUNCHERS) -> Path | None:
        """Return the file that meets a need in a side prefix or a Homebrew keg, if any.

        A program is looked for in the folder `programs`, which by default holds a side prefix's launchers.
        """
        provider = self._book.provider(need)
        if provider.kind == "program":
            return next((p for p in (prefix / programs / n for n in provider.names) if _fits(p, need.versions)), None)
        if provider.kind == "pkg-config":
            return _first([f"{name}.pc" for name in provider.names], prefix.glob("*/pkgconfig"))
        return _first(provider.names, [prefix / ("include" if provider.kind == "header" else provider.library_folder)])

    def prefix_of(self, found: Path | None) -> Path | None:
        """Return the side prefix, keg or environment that holds a file, or None for a file on the host's own paths."""
        parents = found.parents if found else ()
        side = next((folder for folder in parents if folder.parent in (self._environment.side, *_keg_folders())), None)
        return side or (self._environment.prefix if self._environment.prefix in parents else None)

    @cached_property
    def _sides(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        if not self._environment.side.is_dir():
            return found
        for key, entry in Journal(self._environment).system.items():
            if not self._user or any(package == self._user for _, package in entry["users"]):
                for name in entry["needs"]:
                    found.setdefault(name, []).append(self._environment.side / key)
        return found

    def _find_here(self, need: Need) -> Path | None:
        provider = self._book.provider(need)
        if provider.kind == "program":
            fitting = (path for path in self._programs(provider) if _fits(path, need.versions))
            return next((path for path in fitting if not provider.variable or _starts(path)), None)
        if provider.is_a_dll:
            from unstated.facts.machine.dll_search import DllSearch  # no hook on Linux should load it

            search = DllSearch(self._environment)
            return search.find(provider.name, [*search.searched, *search.supplied])
        if provider.kind == "library":
            brewed = _first(provider.names, map(Path, _OFF_THE_PATH if sys.platform == "darwin" else ()))
            return self.own_library(provider.names) or host_library(provider.names) or brewed
        if provider.kind == "header":
            return _first(provider.names, self._header_folders)
        return _first([f"{name}.pc" for name in provider.names], self._pkg_config_folders)

    def own_library(self, sonames: Sequence[str]) -> Path | None:
        """Return the environment's own copy of a library that has one of these sonames, if any."""
        folders = {"lib", *(provider.library_folder for provider in self._book.providers.values())}
        return _first(sonames, [self._environment.prefix / folder for folder in sorted(folders)])

    def cuda_library(self, soname: str, major: int) -> Path | None:
        """Return a CUDA library from NVIDIA's wheels, conda's packages or a toolkit, searched in that order."""
        wheels = [folder for site in self._environment.sites for folder in sorted(site.glob("nvidia/*/lib"))]
        wheels.sort(key=lambda folder: folder.parent.name != f"cu{major}")
        return _first([soname], [*wheels, self._environment.prefix / "lib"]) or host_cuda_library(soname, major)

    def _programs(self, provider: Provider) -> Iterator[Path]:
        own = self._environment.programs
        for name in provider.names:
            # Conda's compilers carry a triplet; activation puts them into the variable.
            yield from (path for folder in own for path in sorted(folder.glob(f"*-conda-*-{name}")))
        named = os.environ.get(provider.variable, "") if provider.variable else ""
        chosen = shlex.split(named.replace("\\", "/") if os.name == "nt" else named)
        search = os.pathsep.join([*map(str, own), *os.get_exec_path()])
        for name in [*chosen[-1:], *provider.names]:
            for where in (search, None):
                found = shutil.which(name, path=where)
                if found:
                    yield Path(found)

    @cached_property
    def _header_folders(self) -> list[Path]:
        flags = " ".join(os.environ.get(name, "") for name in ("CPPFLAGS", "CFLAGS"))
        folders = [self._environment.prefix / "include", *_path_list("CPATH"), *_path_list("C_INCLUDE_PATH")]
        folders += map(Path, re.findall(r"(?:-I|-isystem)\s*(\S+)", flags))
        roots = [Path("/usr/local/include"), Path("/usr/include"), Path("/opt/homebrew/include")]
        return [*folders, *roots, *Path("/usr/include").glob("*-linux-*")]

    @cached_property
    def _pkg_config_folders(self) -> list[Path]:
        system = output_of("pkg-config", "--variable", "pc_path", "pkg-config").strip().split(os.pathsep)
        own = [self._environment.prefix / folder / "pkgconfig" for folder in ("lib", "share")]
        return [*own, *_path_list("PKG_CONFIG_PATH"), *map(Path, filter(None, system))]


def _keg_folders() -> list[Path]:
    usual = ["/opt/homebrew", "/usr/local"] if sys.platform == "darwin" else []
    return [Path(prefix, "opt") for prefix in filter(None, [os.environ.get("HOMEBREW_PREFIX"), *usual])]


def _kegs(provider: Provider) -> list[Path]:
    """Return the Homebrew folders of a provider's formulas.

    Homebrew links a keg-only formula, such as libpq, into no folder that is searched.
    """
    return [folder / name for folder in _keg_folders() for name in provider.system.get("brew", "").split()]


def host_library(sonames: Sequence[str]) -> Path | None:
    """Return the file that the system's loader would find for one of these sonames, if any."""
    if sys.platform == "darwin":
        named = [*_path_list("DYLD_LIBRARY_PATH"), *_path_list("DYLD_FALLBACK_LIBRARY_PATH")]
        return _first(sonames, [*named, Path("/usr/local/lib")])
    found = _first(sonames, _path_list("LD_LIBRARY_PATH"))
    cached = (loader_cache()[name] for name in sonames if name in loader_cache())
    return found or next(cached, None) or _first(sonames, map(Path, ("/lib", "/usr/lib", "/lib64", "/usr/lib64")))


def toolkits() -> list[Path]:
    """Return the folders of the host's CUDA toolkits: CUDA_HOME and CUDA_PATH first, and then the usual places."""
    variables = ["CUDA_HOME", *sorted(name for name in os.environ if name.startswith("CUDA_PATH"))]  # CUDA_PATH_V12_4
    named = [Path(os.environ[name]) for name in variables if os.environ.get(name)]
    usual = [Path("/usr/local/cuda"), *sorted(Path("/usr/local").glob("cuda-*"), reverse=True), Path("/opt/cuda")]
    return [folder for folder in [*named, *usual] if folder.is_dir()]


def host_cuda_library(soname: str, major: int) -> Path | None:
    """Return the host's copy of a CUDA library for a CUDA major version, if any.

    Some sonames are the same in every CUDA, so the runtime beside the library must be of the right major version.
    """
    if host_platform().startswith("win"):  # libcublas.so.12 is cublas64_12.dll
        stem, number = re.findall(r"^(?:lib)?([\w/]+)(?:\.so\.(\d+))?", soname)[0]
        patterns = [f"{folder}/{stem}*_{number}*.dll" for folder in ("bin", "bin/x64")]
        fitting = [toolkit for toolkit in toolkits() if any(toolkit.glob(f"bin/**/cudart64_{major}*.dll"))]
        return next((path for toolkit in fitting for pattern in patterns for path in toolkit.glob(pattern)), None)
    if "/" in soname:  # another file of a toolkit
        return _first([soname], [each for each in toolkits() if any(each.glob(f"lib*/libcudart.so.{major}*"))])
    inside = ("lib64", "lib", "targets/*/lib", "extras/CUPTI/lib64")
    found = [path for toolkit in toolkits() for folder in inside for path in toolkit.glob(f"{folder}/{soname}")]
    for path in filter(None, [*found, host_library([soname])]):
        runtimes = {runtime.name.split(".")[2] for runtime in path.parent.glob("libcudart.so.*")}
        if path.exists() and (not runtimes or str(major) in runtimes):
            return path
    return None


@lru_cache(maxsize=None)
def loader_cache() -> dict[str, Path]:
    """Return the libraries in the ld.so cache by soname. The first entry for a soname, the native one, is kept."""
    listing = output_of("/sbin/ldconfig", "-p") if sys.platform == "linux" else ""
    return {name: Path(path) for name, path in reversed(re.findall(r"^\s+(\S+) \(.*\) => (.+)", listing, re.M))}


def program_version(program: Path) -> str | None:
    """Return the version in the first line that a program prints for `--version`, or None if it has none."""
    first_line = re.sub(r"\(.*?\)", "", output_of(str(program), "--version").partition("\n")[0])
    found = re.search(r"(?<![\w.-])\d+(\.\d+)+", first_line)
    return found.group() if found else None


def _fits(program: Path, versions: str) -> bool:
    if not versions or not program.exists():
        return program.exists()
    version = program_version(program)
    return version is not None and contains(versions, version)


@lru_cache(maxsize=None)
def _starts(compiler: Path) -> bool:
    """Return whether a compiler runs. On a cluster it may be a stub that asks for a module to be loaded."""
    return bool(query(compiler, "--version", seconds=20))


def output_of(*argv: str) -> str:
    """Return what a quick command prints on stdout, or "" if it can't be run."""
    return query(*argv, seconds=20).stdout


def _path_list(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _first(names: Sequence[str], folders: Iterable[Path]) -> Path | None:
    return next((folder / name for folder in folders for name in names if (folder / name).exists()), None)
