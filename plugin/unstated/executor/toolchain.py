"""This module finds an nvcc that matches torch's CUDA, and a gcc that this nvcc accepts, for a build or a step."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.executor.placeholders import expand
from unstated.facts.machine.needs import output_of, program_version, toolkits
from unstated.installers import installers_of
from unstated.installers.session import Session
from unstated.model.architectures import knows
from unstated.model.facts import Gpu, Package
from unstated.model.rules import PLACEHOLDER, CudaParts
from unstated.model.specs import Need, Spec
from unstated.model.versions import minor, parse_version
from unstated.planner.actions import Match
from unstated.planner.cuda.stack import conda_stack
from unstated.planner.effects import suppliers

NO_DRIVER = "no NVIDIA driver found. To build for another machine's cards, set UNSTATED_GPU, such as 8.0,9.0"
_COMPILER = "g++"


class _Tools(NamedTuple):
    """These are a CUDA toolkit, its release, and the host compiler to use with it."""

    toolkit: Path
    release: str
    compiler: Path | None

    def variables(self) -> dict[str, str]:
        """Return the variables that select these tools. torch goes by CUDA_HOME, and CMake by CUDACXX."""
        variables = {"CUDA_HOME": str(self.toolkit), "CUDACXX": str(shutil.which("nvcc", path=self.toolkit / "bin"))}
        if self.compiler:
            variables.update(dict.fromkeys(("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), str(self.compiler)))
        # conda's toolkit keeps its headers below targets/, where only conda's own compilers look.
        if not (self.toolkit / "include/cuda_runtime.h").exists():
            for name, part in (("CPATH", "include"), ("LIBRARY_PATH", "lib")):
                folders = [os.environ.get(name), *map(str, self.toolkit.glob(f"targets/*/{part}"))]
                variables[name] = os.pathsep.join(filter(None, folders))
        return variables


def _release_of(toolkit: Path) -> str:
    """Return a toolkit's CUDA release, or nothing unless it has both nvcc and the headers."""
    has_headers = any(toolkit.glob("include/cuda_runtime.h")) or any(toolkit.glob("targets/*/include/cuda_runtime.h"))
    found = has_headers and re.search(r"release (\d+\.\d+)", output_of(str(toolkit / "bin" / "nvcc"), "--version"))
    return found[1] if found else ""


def switched_by_user(session: Session, parts: CudaParts | None = None) -> list[str]:
    """Name the variables that the user has set to say how GPU code is to be built."""
    names = [*session.book.cuda.toolkits["switches"], *((*parts.on, *parts.off) if parts else ())]
    return [name for name in dict.fromkeys(names) if os.environ.get(name) and name != "CUDA_VISIBLE_DEVICES"]


class Toolchain:
    """A toolchain finds or installs nvcc and g++ for one build or step, and gives the variables that select them."""

    def __init__(self, session: Session, match: Match, parts: CudaParts | None, against: Sequence[str]) -> None:
        self._session = session
        self._match = match
        self._parts = parts
        facts, tables = session.snapshot.facts, session.book.cuda
        self._leaders = [each for each in map(facts.packages.get, against) if each and tables.knows(each.name)]
        self._is_foreign = any(map(tables.is_foreign, self._leaders))
        self._switched = switched_by_user(session, parts) if parts else []
        # `cuda` is the release that the leaders have. `version` is the one to compile for, where a GPU can use that.
        self.cuda = next(filter(None, map(self._cuda_of, self._leaders)), "") if parts else ""
        gpu = facts.gpu() if parts and not self._is_foreign else None
        self.version = ""
        if gpu:
            self.version = self.cuda if against else self._for_the_driver(gpu)
        self.identity: list[object] = []  # what `variables` has chosen, for the cache's key

    def _cuda_of(self, package: Package) -> str:
        facts, book = self._session.snapshot.facts, self._session.book
        stack = conda_stack(facts, book) if not package.is_wheel and "cuda" in package.build else None
        build = stack.build if stack else book.cuda.build_of(package, facts.platform)
        return minor(build.cuda) if build else ""

    def _for_the_driver(self, gpu: Gpu) -> str:
        """Return the newest CUDA that the driver and the cards support, for a build that need not match a package."""
        tables = self._session.book.cuda
        usable = [row["cuda"] for row in tables.toolkits["drivers"] if knows(gpu.cuda, row["cuda"])]
        return min([*usable[-1:], *map(tables.newest_cuda_for, gpu.cards)], key=parse_version, default="")

    def variables(self) -> dict[str, str]:
        """Return the variables for the build or the step, after installing the tools if need be.

        The CUDA parts are switched off only where we know that they can't be built or used, and the user is told.
        """
        if not self._parts:
            return {}
        found = self._find() if self.version else None
        if self.version and not found and self._install():
            found = self._find()
        if self._is_foreign or self._switched:
            chosen = self._as_it_is(self._parts, found)
        else:
            chosen = self._expanded(self._parts.on if found else self._parts.off, found)
            self._announce(self._parts, is_on=bool(found))
        self.identity = [self.available(), chosen, *map(os.environ.get, self._switched)]
        return {**(found.variables() if found else {}), **chosen}

    def _as_it_is(self, parts: CudaParts, found: _Tools | None) -> dict[str, str]:
        """Return the variables for a build whose CUDA settings we leave to the user, and tell the user so.

        If the user has switched CUDA off, there are none. Otherwise they select the toolkit only if UNSTATED_GPU is
        set. Failing that, they are only CUDA_HOME and the variables that our own build scripts need to enable CUDA.
        """
        why = f"your {self._switched[0]} says" if self._switched else f"it would be for {self._leaders[0]} without us"
        self._session.console.say(f"  its GPU code is built as {why}")
        if any(name in parts.off or os.environ[name] == "0" for name in self._switched):
            return {}
        if found and self._session.book.settings.gpu:
            return self._expanded(parts.on, found)
        ours = {name: value for name, value in parts.on.items() if not parts.off and not PLACEHOLDER.search(value)}
        if not ours:
            return {}
        home = found.toolkit if found else next(filter(_release_of, self._folders()), None)
        return self._expanded({**ours, "CUDA_HOME": str(home)}, None) if home else {}

    def _expanded(self, switches: Mapping[str, str], found: _Tools | None) -> dict[str, str]:
        session, tables = self._session, self._session.book.cuda
        values = {name: expand(session.snapshot, value, self._match.rule) for name, value in switches.items()}
        gpu = session.snapshot.facts.gpu()
        if found and gpu and gpu.cards:
            targets = ";".join(dict.fromkeys(tables.compile_for(card, found.release) for card in gpu.cards))
            values.update({name: targets for name, value in switches.items() if value == "{architectures}"})
            values["CUDAARCHS"] = re.sub(r"\.|\+PTX", "", targets)  # CMake's
        return {name: value for name, value in values.items() if name not in os.environ}

    def _announce(self, parts: CudaParts, *, is_on: bool) -> None:
        session, package = self._session, self._match.package
        if self.version and not is_on:
            newest = session.book.cuda.nvcc(self.version).get("max_gcc")
            gcc = f" and a gcc no newer than {newest}" if newest and not session.snapshot.facts.on("win") else ""
            session.console.warn(
                f"{package} is built without its CUDA parts: they need the nvcc and headers of CUDA "
                f"{self.version}{gcc}. Install those, set CUDA_HOME, and run: {session.runner.retry}"
            )
        elif not is_on and (parts.on or parts.off):
            session.console.say(f"  {package} is built for the CPU only: {self.why_off()}")

    def why_off(self) -> str:
        """Return why there is no CUDA to compile for, or "" if there is one or the choice is not ours."""
        if self.version or self._switched or self._is_foreign:
            return ""
        return f"{self._leaders[0]} is a CPU build" if self._leaders and not self.cuda else NO_DRIVER

    def available(self) -> str:
        """Return the CUDA that a build would be compiled for now, or nothing if it would be for the CPU only."""
        if self._switched:
            return self.cuda
        return self.version if self.version and self._find() else ""

    def _folders(self) -> list[Path]:
        prefix = self._session.environment.prefix
        on_path = shutil.which("nvcc", path=self._session.runner.variables["PATH"])
        return [prefix, prefix / "Library", *toolkits(), *([Path(on_path).resolve().parents[1]] if on_path else [])]

    def _find(self) -> _Tools | None:
        for folder in self._folders():
            release = _release_of(folder)
            if release and self._suits(release):
                if self._session.snapshot.needs.is_assumed(Need(_COMPILER)):  # nvcc and setuptools find MSVC themselves
                    return _Tools(folder, release, None)
                compiler = self._compiler(self._session.book.cuda.nvcc(release).get("max_gcc", 99))
                if compiler:
                    return _Tools(folder, release, compiler)
        return None

    def _suits(self, release: str) -> bool:
        """Return whether a toolkit's release will do. An extension of torch needs the major release of torch's CUDA."""
        major, wanted = parse_version(release).major, parse_version(self.version).major
        return major <= wanted if not self._leaders else major == wanted

    def _compiler(self, newest: int) -> Path | None:
        """Return a g++ that is no newer than a major release: the usual one, or one such as g++-11."""
        usual = self._session.snapshot.needs.find(Need(_COMPILER, f"<{newest + 1}"))
        numbered = (shutil.which(f"{_COMPILER}-{major}") for major in range(min(newest, 20), 6, -1))
        return usual or next((Path(path) for path in numbered if path and program_version(Path(path))), None)

    def _install(self) -> bool:
        """Install nvcc and g++ with the first backend that the CUDA table has them for, and return whether it did."""
        session, book = self._session, self._session.book
        row = book.cuda.nvcc(self.version)
        for ecosystem, installer in installers_of(session).items():
            if ecosystem.name in row:
                cuda = book.names.spec(book.cuda.toolkits[ecosystem.name]["cuda"][0], f"=={self.version}.*")
                compiler = suppliers(
                    [Need(_COMPILER, f"<{row['max_gcc'] + 1}")], ecosystem, session.snapshot.facts, book
                )
                return installer.add(
                    [*map(Spec.parse, book.cuda.toolkits["toolchain"]), cuda, *compiler], self._match.reason()
                )
        return False
