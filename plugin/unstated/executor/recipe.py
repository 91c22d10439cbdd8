"""A recipe merges the build rules of one package, and hands the build to the environment's installer."""

from __future__ import annotations

import os
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import Sequence

from unstated.base.storage import read_json, read_text, scratch_folder, write_if_possible
from unstated.executor.fingerprint import cache_key, fingerprint, scripts_in
from unstated.executor.lock import turn_at
from unstated.executor.outputs import make_relocatable
from unstated.executor.packages import variables_for
from unstated.executor.placeholders import expand, expand_command
from unstated.executor.toolchain import Toolchain
from unstated.facts.machine.installed_files import files_of
from unstated.installers import wheel_installer
from unstated.installers.protocol import SourceBuild
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.specs import name_in
from unstated.planner.actions import Build, Match, Supply
from unstated.planner.effects import actions_of
from unstated.planner.plan import matches_for

_JOBS = {"MAX_JOBS": "{jobs}", "CMAKE_BUILD_PARALLEL_LEVEL": "{jobs}", "MAKEFLAGS": "-j{jobs}"}
_ADDED_UP = ("CFLAGS", "CXXFLAGS", "FFLAGS")


class Recipe:
    """A recipe holds all the Build actions of one package, and the variables and cache entry that they lead to."""

    def __init__(self, session: Session, package: Package, own: Sequence[Match] = ()) -> None:
        """Gather the rules that apply to a package. `own` are matches that the caller has made for this one build."""
        self._session = session
        self._package = package
        facts, book = session.snapshot.facts, session.book
        matches = [*own, *matches_for(package, facts, book)]
        actions = [action for match in matches for action in actions_of(match, facts, book)]
        self.builds = [action for action in actions if isinstance(action, Build)]
        self.needs = [action for action in actions if isinstance(action, Supply) and action.for_build]
        self._settings = [(build.match, build.settings) for build in self.builds]
        self.requires = [requirement for _, build in self._settings for requirement in build.requires]
        self.against = sorted({name for _, build in self._settings for name in build.against})
        self._toolchains = [Toolchain(session, match, b.cuda, self.against) for match, b in self._settings if b.cuda]
        self._cache: Path | None = None

    def present(self) -> list[Package]:
        """Return the installed packages that the rules say to build against."""
        return [package for package in map(self._session.snapshot.facts.packages.get, self.against) if package]

    def why_no_cuda(self) -> str:
        """Return why the build can't compile CUDA code for this environment, or "" if it may."""
        return next(filter(None, (each.why_off() for each in self._toolchains)), "")

    @property
    def fingerprint(self) -> str:
        """Return a digest of all that a build made now would depend on."""
        return self._fingerprint([each.available() for each in self._toolchains])

    def is_current(self, recorded: object) -> bool:
        """Return whether a build with the recorded fingerprint is up to date.

        A build that was compiled with CUDA support still counts as up to date if there is no GPU or toolkit now.
        """
        return recorded in (self.fingerprint, self._fingerprint([each.cuda for each in self._toolchains]))

    def _fingerprint(self, cuda: list[str]) -> str:
        rules = [[b.requires, dict(b.env), scripts_in(b.env.values(), match.rule)] for match, b in self._settings]
        return fingerprint(self._session.snapshot, [rules, cuda], self.against)

    def passes(self, log: Path) -> bool:
        """Run the checks of the build rules, and return whether all of them pass."""
        checks = [
            expand_command(self._session.snapshot, build.check, match.rule)
            for match, build in self._settings
            if build.check
        ]
        return all(self._session.runner.run(argv, log) for argv in checks)

    def build(self, source: Sequence[str], log: Path) -> bool:
        """Build and install the package, and return whether that has worked.

        pip keeps the wheel in a cache folder that is named for what the package was built against.
        """
        session, name = self._session, self._package.name
        variables = self.variables()
        if "PIP_NO_CACHE_DIR" not in session.runner.variables:
            own = {
                key: value for key, value in os.environ.items() if key.startswith(f"{name.upper().replace('-', '_')}_")
            }
            inputs = [self.fingerprint, source, own, [toolchain.identity for toolchain in self._toolchains]]
            key = cache_key(session.snapshot, session.runner.variables, inputs, [action.need for action in self.needs])
            self._cache = session.book.settings.cache_dir / "builds" / key
        with turn_at(self._cache, session.console), scratch_folder() as folder:
            builder = self._builder(self._cache) if self._cache else None
            cache = self._cache if self._cache and (builder or os.access(self._cache, os.W_OK)) else None
            stand_ins = {package.name: self._stand_in(package, folder) for package in self.present()}
            built = wheel_installer(session).build(
                SourceBuild(name, source, [*self.requires, *self._launchers()], stand_ins, variables, cache), log
            )
        if built and builder and builder != session.environment.prefix:
            self._rehome(builder)
        return built

    def _launchers(self) -> list[str]:
        """Return a requirement for each installed wheel that supplies a needed program as a console script.

        Such a script imports its package, which an isolated build hides unless it has a copy of its own.
        """
        providers = filter(None, (self._session.book.providers.get(action.need.name) for action in self.needs))
        names = sorted({name_in(provider.wheel) for provider in providers if provider.wheel})
        installed = filter(None, map(self._session.snapshot.owners.by_name.get, names))
        return [
            f"{each.name}=={each.package.version}"
            for each in installed
            if not each.package.conda_name and "[console_scripts]" in each.metadata_file("entry_points.txt")
        ]

    def forget_wheel(self) -> None:
        """Delete the cached wheel, so that the next try builds a new one."""
        if self._cache:
            shutil.rmtree(self._cache, ignore_errors=True)

    def _builder(self, cache: Path) -> Path | None:
        """Return the prefix of the environment that built the cached wheel.

        If the cache has no complete wheel, reserve the entry for this environment and return None.
        """
        wheels, builder = [*cache.glob("wheels/**/*.whl")], read_text(cache / "prefix")
        origins = map(read_json, cache.glob("wheels/**/origin.json"))  # an older pip stops at a damaged one
        if wheels and builder and all(map(_is_sound, wheels)) and all(origins):
            return Path(builder)
        shutil.rmtree(cache / "wheels", ignore_errors=True)
        write_if_possible(cache / "prefix", str(self._session.environment.prefix))
        return None

    def _rehome(self, builder: Path) -> None:
        """Point the libraries of a cached wheel at this environment, in place of the one that built it."""
        environment = self._session.environment
        for path in files_of(environment, self._package):
            if ".so" in path.name:
                make_relocatable(environment, path, built_in=builder)

    def _stand_in(self, package: Package, folder: Path) -> str:
        """Write a wheel that only points at an installed package, and return the requirement for that wheel.

        An isolated build then compiles against the environment's own copy.
        """
        stem = f"{package.name.replace('-', '_')}-{package.version}"
        files = {
            f"~{stem}.pth": "".join(f"{site}\n" for site in self._session.environment.sites),
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{stem}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{stem}.dist-info/RECORD"])
        path = folder / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)
        return f"{package.name} @ {path.as_uri()}"

    def variables(self) -> dict[str, str]:
        """Return the environment variables of the build. What the user has set wins over the rules."""
        session = self._session
        memory = max((build.memory_per_job for _, build in self._settings), default=1)
        variables: dict[str, str] = {}
        for match, build in self._settings:
            for name, value in {**_JOBS, **build.env}.items():
                value = expand(session.snapshot, value, match.rule, memory)
                if name in _ADDED_UP:
                    variables[name] = f"{variables.get(name) or session.runner.variables.get(name, '')} {value}".strip()
                elif name not in os.environ:
                    variables[name] = value
        for toolchain in self._toolchains:
            variables.update(toolchain.variables())
        return {**variables, **variables_for(session, (action.need for action in self.needs), variables)}


def _is_sound(wheel: Path) -> bool:
    """Return whether a cached wheel is whole. pip copies it in place, so a kill can leave only a part."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
