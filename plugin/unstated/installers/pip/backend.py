"""This module is the pip backend. It runs the environment's pip, or ours if that has none, always with the hook."""

from __future__ import annotations

import importlib.util
import json
import os
import platform
import shutil
import sys
import tarfile
import zipfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Sequence

from unstated.base.console import command_line
from unstated.base.errors import UnstatedError
from unstated.base.processes import end_of, query
from unstated.base.settings import BUILD_RECIPE, TOOL_PYTHON, UNREQUESTED, WITHOUT_RULES
from unstated.base.state import HookFiles
from unstated.base.storage import PACKAGE, read_json, read_text, scratch_folder
from unstated.checks.trees import Site, Tree
from unstated.facts.distributions.archives import SourceArchive, Wheel
from unstated.facts.index.client import SMALL
from unstated.facts.index.files import File, releases
from unstated.facts.machine.installed import source_of
from unstated.facts.machine.leftovers import unregister
from unstated.installers.addresses import absent_statuses
from unstated.installers.declared import claims
from unstated.installers.declared.precedence import index_ranks
from unstated.installers.failures import InstallerFailure
from unstated.installers.hints import pip_command
from unstated.installers.pip.errors import read_failure
from unstated.installers.pip.fetching import WheelFetcher
from unstated.installers.pip.metadata import delete_scratch, folders_of, restore_origin
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Backend, Fetched, Release, SourceBuild, Staged, WheelInstaller
from unstated.installers.pythons import base_python
from unstated.installers.session import Session
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.history import Installed
from unstated.model.specs import Need, Spec, canonical
from unstated.model.versions import minor
from unstated.planner.actions import Match
from unstated.planner.effects import suppliers
from unstated.rulebook.schema import has_format

_PRECEDENCE = "UNSTATED_INDEX_PRECEDENCE"  # pip_hook/seams/precedence.py reads it
_UNCONSTRAINED = {"PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_HASHES": "0"}
_LONGEST_TRIAL = 180  # seconds, for an install into a scratch folder


class Pip(Backend, WheelInstaller):
    """Pip is the backend for Python packages in every environment that no other backend owns."""

    ecosystem = PYPI
    name = "pip"

    def __init__(self, session: Session) -> None:
        self._session = session

    @classmethod
    def owns(cls, session: Session) -> bool:
        return True

    def create(self, python: str) -> None:
        prefix = self._session.environment.prefix
        ours = Path(sys.executable) if minor(platform.python_version()) == python else None
        argv = [base_python(self._session.runner, python, ours), "-m", "venv", prefix]
        made = query(*argv, variables={**os.environ, **WITHOUT_RULES})
        if not made:
            raise read_failure(made.stderr, message=f"could not make {prefix}: {(made.stderr or made.stdout)[-500:]}")

    def command(self, specs: Sequence[Spec]) -> str:
        return pip_command(self._session, specs)

    def pins(self) -> list[Spec]:
        return []

    def install(
        self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None, *, causes: Sequence[Match] = ()
    ) -> None:
        is_part_of_an_install = policy is not None and not self._session.scope.is_whole
        if self._go_ahead(specs, reason, ask=not is_part_of_an_install):
            with self._request(specs, policy) as arguments:
                self._change(["install", *arguments], f"install {_listed(specs)}", {})

    def add(self, specs: Sequence[Spec], reason: str, *, causes: Sequence[Match] = ()) -> bool:
        if self._go_ahead(specs, reason, ask=True):
            with self._request(specs, None) as arguments:
                self._change(["install", *arguments], f"install {_listed(specs)}", WITHOUT_RULES)
        return True

    def remove(self, packages: Sequence[Package]) -> None:
        names = [package.name for package in packages if not claims.is_kept(self._session, package.name)]
        if names:
            self._change(["uninstall", "-y", *names], f"remove {_listed(names)}", WITHOUT_RULES)

    def put_back(self, packages: Sequence[Package]) -> None:
        due = [package for package in packages if not claims.is_kept(self._session, package.name, package)]
        claims.refuse_tied(self._session, [package.name for package in due])
        self.install_again({package: [f"{package.name}=={package.version}"] for package in due})

    def install_again(self, sources: Mapping[Package, Sequence[str]]) -> None:
        """Reinstall packages without their dependencies. `sources` gives the pip arguments for each one's source."""
        words = [word for source in sources.values() for word in source]
        variables = {**WITHOUT_RULES, UNREQUESTED: _listed(package.name for package in sources if package.requested)}
        if words:
            self._change(["install", "--no-deps", *words], f"put back {_listed(words)}", variables)

    def fetch_again(self, packages: Sequence[Installed], folder: Path) -> list[Fetched]:
        def run(arguments: Sequence[str]) -> None:
            log = self._session.runner.log("pip")
            if not self._run(arguments, log, {**WITHOUT_RULES, **_UNCONSTRAINED}):
                raise UnstatedError(f"its build fails; see {log}")

        fetched = []
        lacking = []
        for package in packages:
            try:
                fetched.append(WheelFetcher(self._session, package, folder / package.name, run).fetch())
            except UnstatedError as error:
                lacking.append(f"\n  {package}: {error}")
        if lacking:
            raise UnstatedError(f"these can no longer be had:{''.join(lacking)}")
        return fetched

    def exchange(self, gone: Sequence[Installed], fetched: Sequence[Fetched]) -> None:
        if gone:
            names = [package.name for package in gone]
            self._change(["uninstall", "-y", *names], f"remove {_listed(names)}", WITHOUT_RULES)
        wheels = [each for each in fetched if not each.package.is_editable]
        if wheels:
            self._install_wheels([each.location for each in wheels])
        for package, location, _ in fetched:
            if package.is_editable:
                log = self._session.runner.log(self.name)
                self.install_editable(Path(location), log, is_isolated=True, variables={}, build_constraints=())
                continue
            for folder in folders_of(self._session.environment, [package.name]):
                restore_origin(folder, package)
        self._session.refresh()

    def _install_wheels(self, paths: Sequence[str]) -> None:
        """Install wheels as they are. The user's constraints and hashes choose files, and these are chosen."""
        arguments = ["install", "--no-deps", "--no-index", "--force-reinstall", *paths]
        self._change(arguments, "put the earlier wheels back", {**WITHOUT_RULES, **_UNCONSTRAINED})

    def forget(self, packages: Sequence[Installed], since: int) -> None:
        environment = self._session.environment
        delete_scratch(environment, since)
        for folder in folders_of(environment, [package.name for package in packages]):
            if read_text(folder / "INSTALLER").strip() != "conda":
                shutil.rmtree(folder)
        self._session.refresh()

    def restore_files(self, package: Package, damaged: Sequence[Path]) -> None:
        if not self._session.snapshot.owners.is_from_a_url(package):
            claims.refuse_tied(self._session, [package.name])
        arguments = ["install", "--force-reinstall", "--no-deps", *source_of(self._session.environment, package)]
        self._change(arguments, f"reinstall {package}", WITHOUT_RULES)

    def recover(self) -> None:
        """Install again the wheels that an interrupted pip has left half written.

        A package that needs a source build is skipped, since the journal already lists that build. For a package from a
        folder or a URL, the user is told to run the original command again.
        """
        session = self._session
        marker = HookFiles(session.environment.site).installing
        with marker.abandoned() as is_abandoned:
            if not is_abandoned or not session.begin("finish an install that was interrupted"):
                return
            variables = {**WITHOUT_RULES, UNREQUESTED: _listed(marker.read().get("named", ()))}
            absent = unregister(session.environment.site)
            session.refresh()
            absent = {name: spec for name, spec in absent.items() if name not in session.snapshot.journal.builds}
            specs = list(filter(None, absent.values()))
            if specs and session.console.confirm(f"Install {_listed(specs)}?", unattended=True):
                self._change(["install", "--no-deps", *specs], f"install {_listed(specs)}", variables)
            for name, spec in absent.items():
                if not spec:
                    session.console.warn(f"the install of {name} was interrupted; run that command again")
            marker.clear()

    def build(self, build: SourceBuild, log: Path) -> bool:
        cache = ["--cache-dir", str(build.cache)] if build.cache else ["--no-cache-dir"]
        arguments = ["--no-deps", "--force-reinstall", "--no-binary", build.name, "--verbose", *build.source, *cache]
        recipe = json.dumps({"requires": build.requires, "stand_ins": build.stand_ins})
        return self._run_here(
            ["install", *arguments], log, {**build.variables, "PIP_USE_PEP517": "1", BUILD_RECIPE: recipe}
        )

    def install_editable(
        self,
        folder: Path,
        log: Path,
        *,
        is_isolated: bool,
        variables: Mapping[str, str],
        build_constraints: Sequence[str],
        is_editable: bool = True,
    ) -> None:
        arguments = ["install", "--no-deps", "--editable" if is_editable else "--force-reinstall", str(folder)]
        variables = {**WITHOUT_RULES, **variables}
        with scratch_folder() as scratch:
            if not is_isolated:
                arguments.append("--no-build-isolation")
            elif build_constraints:
                (file := scratch / "constraints.txt").write_text("\n".join(build_constraints), encoding="utf-8")
                for name in ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"):  # pip has the second from 25.3 on
                    earlier = variables.get(name) or self._session.runner.variables.get(name, "")
                    variables[name] = f"{earlier} {file.as_uri()}".strip()
            if not self._run_here(arguments, log, variables):
                raise self._failure(f"pip could not install {folder}", log)

    def install_as_typed(self, arguments: Sequence[str]) -> None:
        session = self._session
        log = session.runner.log("pip")
        if session.begin(
            f"run `pip install {command_line(arguments)}` with the rules, and with cures for builds that fail"
        ):
            done = self._run(["install", *arguments], log, {_PRECEDENCE: ""}, cwd=Path.cwd())
            session.refresh()
            if not done:
                raise self._failure("pip could not install that", log)

    def install_file(self, file: File, log: Path) -> bool:
        location = f"{file.url}#sha256={file.sha256}" if file.sha256 else file.url
        return self._run_here(["install", "--no-deps", "--force-reinstall", location], log, WITHOUT_RULES)

    def releases(self, package: Package) -> list[Release]:
        if package.name in claims.tied(self._session):
            return []
        facts = self._session.snapshot.facts
        files = self._session.index.files(package.name)
        is_compiled = any(file.is_wheel and not file.filename.endswith("-any.whl") for file in files)
        is_quick = not is_compiled or max((file.size for file in files if not file.is_wheel), default=0) < SMALL
        dated = sorted((file for file in files if file.uploaded), key=lambda file: file.uploaded, reverse=True)
        dates = {file.version: file.uploaded for file in dated}
        return [
            Release(file, file.version, dates.get(file.version, ""), file.is_wheel or is_quick, self.ecosystem)
            for file in releases(files, facts.platform, facts.python or "", self._session.index.versions())
        ]

    @contextmanager
    def opened(self, release: Release, top: str) -> Iterator[Tree]:
        index = self._session.index
        file = release.file
        package = Package(file.name, release.version)
        is_local = file.size < SMALL
        try:
            if file.is_wheel:
                with index.opened(file) as stream, zipfile.ZipFile(stream) as archive:
                    yield Site([Wheel(package, archive, is_local=is_local)])
            elif file.filename.endswith(".zip"):
                with index.opened(file) as stream, zipfile.ZipFile(stream) as archive:
                    yield Site([SourceArchive.of_zip(package, archive, top, is_local=is_local)])
            else:
                with index.downloaded(file) as path, tarfile.open(path) as tar:
                    sdist = SourceArchive.of_tar(package, tar, top)
                yield Site([sdist])
        except (zipfile.BadZipFile, tarfile.TarError, EOFError):
            yield Site([])

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        session = self._session
        where = ["--no-deps", "--no-compile", "--prefer-binary", "--target"]
        if isinstance(wanted, Need):
            specs = suppliers([wanted], self.ecosystem, session.snapshot.facts, session.book)
            if not specs:
                raise UnstatedError("only the system's package manager can install that")
            if session.book.provider(wanted).kind != "program":
                where = ["--ignore-installed", "--prefix"]  # --target would drop its lib/
            wanted = specs[0]
        spec = f"{wanted.file.name}=={wanted.version}" if isinstance(wanted, Release) else str(wanted)
        claims.refuse_tied(session, [Spec.parse(spec).name])
        self._try([*where, str(folder), spec], WITHOUT_RULES)
        return Staged(folder)

    def resolve(self, specs: Sequence[Spec], policy: UpgradePolicy, folder: Path) -> list[Spec]:
        with self._request(specs, policy, is_trial=True) as arguments:
            self._try(["--dry-run", "--report", str(folder / "report.json"), *arguments], {})
        found = (entry["metadata"] for entry in read_json(folder / "report.json")["install"])
        return [Spec(canonical(each["name"]), f"=={each['version']}") for each in found]

    def _go_ahead(self, specs: Sequence[Spec], reason: str, *, ask: bool) -> bool:
        """Announce an install and return whether to carry it out. Raise UnstatedError if the user declines."""
        claims.refuse_tied(self._session, [spec.name for spec in specs])
        if not self._session.begin(f"install {_listed(specs)} with {self.name} {reason}"):
            return False
        if ask and not self._session.console.confirm("Go ahead?", unattended=True):
            raise UnstatedError(f"not installed. To do that later: {self._session.runner.retry}")
        return True

    @contextmanager
    def _request(
        self, specs: Sequence[Spec], policy: UpgradePolicy | None, *, is_trial: bool = False
    ) -> Iterator[list[str]]:
        """Yield pip's arguments for installing the specs.

        pip respects only the requirements of the packages that it is asked to install, so the limits that other
        installed packages set are passed in a constraints file.
        """
        asked = [spec.name for spec in specs]
        affected: list[str] = []
        if policy:
            limits, affected = self._limits_under(policy, asked, is_trial=is_trial)
        else:
            limits = self._usual_limits()
        with scratch_folder() as folder:
            file = folder / "constraints.txt"
            file.write_text("\n".join(line for line in limits if has_format(line, "requirement")), encoding="utf-8")
            yield ["-c", str(file), *map(str, specs), *(name for name in affected if name not in asked)]

    def _usual_limits(self) -> list[str]:
        """Return the constraints for an install: the user's pins, and pins that protect packages from other sources.

        An installed package is pinned to its version if it came from a URL or the project's file specifies its source.
        Otherwise pip might replace it with the index's package of that name.
        """
        owners = self._session.snapshot.owners
        tied = claims.tied(self._session)
        held = [
            package for package in owners.packages.values() if package.name in tied or owners.is_from_a_url(package)
        ]
        return [*self._session.scope.pins, *(f"{package.name}=={package.version}" for package in held)]

    def _limits_under(
        self, policy: UpgradePolicy, asked: Sequence[str], *, is_trial: bool
    ) -> tuple[list[str], list[str]]:
        """Return the constraints that make pip obey a policy, and the installed packages that pip must re-resolve."""
        session = self._session
        owners = session.snapshot.owners
        free = {
            name
            for name, package in owners.packages.items()
            if name in policy.movable and (is_trial or package.ecosystem is PYPI)
        }
        free.update(name for name in asked if is_trial or name in policy.movable)
        free -= claims.tied(session)
        affected = [name for name in asked if name in owners.packages]
        for name in affected:  # the list grows, until it holds every dependent that may move
            affected += sorted((owners.dependents[name] & free).difference(affected))
        limits = [
            f"{name}=={version}" for name, (version, _) in session.snapshot.metadata_folders.items() if name not in free
        ]
        of_the_others = policy._replace(movable=frozenset(affected)).limits(session.snapshot)
        for spec in (*map(Spec.parse, session.scope.pins), *of_the_others):
            if spec.name in free or spec.name not in owners.packages:
                limits.append(spec.name + spec.versions)
        return limits, affected

    def _precedence(self, *, takes_dependencies: bool) -> dict[str, str]:
        """Return the variable that makes pip search the indexes in the same order as the environment's own tool.

        With `takes_dependencies`, the variable also lists the packages that no index may serve, because the project's
        file specifies their source. The result is empty if neither applies.
        """
        session = self._session
        ranks = [{url: absent_statuses(url, session.book) for url in rank} for rank in index_ranks(session)]
        tied = sorted(claims.tied(session)) if takes_dependencies else []
        if len(ranks) < 2 and not tied:
            return {}
        return {_PRECEDENCE: json.dumps({"ranks": ranks, "tied": tied})}

    def _change(self, arguments: Sequence[str], action: str, variables: Mapping[str, str]) -> None:
        log = self._session.runner.log("pip")
        if not self._run_here(arguments, log, {UNREQUESTED: "-", **variables}):
            raise self._failure(f"pip could not {action}", log)

    def _failure(self, what: str, log: Path) -> InstallerFailure:
        """Return the typed failure that a log tells of, with a message that shows the log's end."""
        return read_failure(end_of(log), message=str(self._session.runner.failure(what, log)), log=log)

    def _try(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        """Run a `pip install` that leaves the environment alone. Raise InstallerFailure if it fails."""
        with scratch_folder() as folder:
            if not self._run(["install", *arguments], folder / "log", variables, _LONGEST_TRIAL):
                raise read_failure(read_text(folder / "log"))

    def _run_here(self, arguments: Sequence[str], log: Path, variables: Mapping[str, str]) -> bool:
        """Run a pip that changes the environment, refresh the session, and return whether it succeeded."""
        scheme = list(self._session.environment.scheme) if arguments[0] == "install" else []
        replacing = ["--upgrade"] if "--target" in scheme else []  # or pip keeps a folder that is there
        done = self._run([*arguments, *scheme, *replacing], log, variables)
        self._session.refresh()
        return done

    def _pip_to_run(self) -> str:
        """Return the variable that offers our own pip to the runner: as a spare, or in place of the environment's."""
        return "UNSTATED_SPARE_PIP"

    def _run(
        self,
        arguments: Sequence[str],
        log: Path,
        variables: Mapping[str, str],
        seconds: float | None = None,
        cwd: Path | None = None,
    ) -> bool:
        """Run a hooked pip in the environment's Python, and return whether it succeeded."""
        argv = [str(self._session.environment.python), str(PACKAGE / "pip_hook" / "seams" / "runner.py"), *arguments]
        fixed = {TOOL_PYTHON: sys.executable, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_ROOT_USER_ACTION": "ignore"}
        fixed.update(self._precedence(takes_dependencies="--no-deps" not in arguments))
        ours = importlib.util.find_spec("pip")
        if ours and ours.origin:
            fixed[self._pip_to_run()] = str(Path(ours.origin).with_name("__pip-runner__.py"))
        return bool(self._session.runner.run(argv, log, {**fixed, **variables}, seconds, cwd))


def install_program(name: str, versions: str, folder: Path, variables: Mapping[str, str]) -> None:
    """Install a program's wheel into a private folder, with the pip of the Python that we run in."""
    argv = [sys.executable, "-m", "pip", "install", "-qU", "--only-binary=:all:", "--target", folder, name + versions]
    result = query(*argv, variables={**variables, **WITHOUT_RULES})
    if not result:
        advice = f"Put {name}{versions} on PATH, or let pip reach an index that has it."
        message = f"could not install {name}: {result.stderr.strip()[-500:]}\n{advice}"
        raise read_failure(result.stderr, message=message)


def _listed(specs: Iterable[object]) -> str:
    return " ".join(map(str, specs))
