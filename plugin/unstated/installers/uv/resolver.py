"""This module resolves a request with uv down to the files, and installs exactly those files."""

from __future__ import annotations

import platform
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping, NamedTuple, Protocol, Sequence

import tomlkit

from unstated.base.processes import Ended, end_of, query, run_logged
from unstated.base.storage import scratch_folder, stamp_of
from unstated.facts.index.client import local_path
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repositories, Repository, bare
from unstated.installers.failures import BuildFailure, InstallerFailure
from unstated.installers.runner import Runner
from unstated.installers.uv.answers import Pin, compiled_pins, malformed_releases, undated_packages, unfinished_build
from unstated.installers.uv.recent import RecentAnswer, settled_sources
from unstated.installers.uv.settings import uv_settings
from unstated.installers.uv_errors import distrusts_certificate, read_failure
from unstated.model.facts import Package
from unstated.model.specs import name_in

_LONGEST_FOR_METADATA = 40  # seconds, after which a resolve that is building an sdist is given its static metadata
_PROJECT = "unstated-request"
_FIXED = {"UV_NO_WRAP": "1", "NO_COLOR": "1", "UV_PYTHON_DOWNLOADS": "never"}  # a dry run must fetch no Python
# These variables would override our config file, which already holds what they say.
_REPLACED = re.compile(
    r"UV_((DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL|FIND_LINKS|INDEX_STRATEGY|CONFIG_FILE|EXCLUDE_NEWER|NO_SOURCES"
    r"|(BUILD_)?CONSTRAINT|OVERRIDE|REQUIRE_HASHES|SYSTEM_PYTHON|PYTHON|WORKING_DIR(ECTORY)?)"
)


class Request(NamedTuple):
    """A request says what uv is to resolve, on top of the user's settings."""

    requirements: Sequence[str]  # lines of a requirements file
    tied: Sequence[tuple[str, Repository]] = ()  # lines that each come from one repository, and from no other
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    settings: Mapping[str, Any] = {}  # more keys of uv.toml; lists and tables add to the user's; None removes
    no_deps: bool = False
    no_build: bool = False


class Answer(NamedTuple):
    """An answer is how one resolve has ended. The resolve has succeeded if there is no `failure`."""

    pins: Mapping[str, Pin]
    failure: InstallerFailure | None
    undated: Collection[str]  # the packages of which uv passed over a file, for want of an upload time
    malformed: Sequence[Package]  # the releases that uv passed over for a requirement such as `pytz>=2011k`


class Resolver(Protocol):
    """A resolver answers requests and installs their pins. It is uv, unless the Python is too old for uv."""

    @property
    def users_cutoff(self) -> object:
        """Return the time after which the user wants no uploads, if the caller must apply that."""

    def resolve(self, request: Request) -> Answer:
        """Resolve a request, and install nothing."""

    def install(self, pins: Sequence[Pin], settings: Mapping[str, Any], installed: Collection[str]) -> None:
        """Install the pins and nothing else. Raise InstallerFailure."""


class UvResolver:
    """A uv resolver runs `uv pip` for one environment, with a request's repositories and all the user's settings."""

    def __init__(self, program: str, repositories: Repositories, root: Path, runner: Runner) -> None:
        self._program = program
        self._repositories = repositories
        self._runner = runner
        self.settings = uv_settings(repositories.index, root, runner.settings.cache_dir)
        inherited = {name: value for name, value in runner.variables.items() if not _REPLACED.fullmatch(name)}
        self._variables = {**inherited, **self.settings.variables, **_FIXED}

    @property
    def users_cutoff(self) -> object:
        """Return the time after which the user wants no uploads, from their settings for uv or for pip, if any."""
        return (
            self._runner.variables.get("UV_EXCLUDE_NEWER")
            or self.settings.table.get("exclude-newer")
            or self._repositories.index.pip.uploaded_prior_to
        )

    def resolve(self, request: Request) -> Answer:
        """Resolve a request, and install nothing.

        Unless the request says `no_build`, uv builds each source package that does not state its requirements.
        """
        recent = self._recent_answer(request)
        ended = recent.load() if recent else None
        if ended is None:
            ended = self._compile(request, None if request.no_build else _LONGEST_FOR_METADATA)
            if ended.stopped:
                if slow := unfinished_build(ended.stderr, request.settings):
                    message = f"{slow} is still being built, only to learn what it requires"
                    return Answer({}, BuildFailure(message, slow, output=message), (), ())
                ended = self._compile(request)
            if self._comes_to_trust(ended.stderr):
                ended = self._compile(request)
            if recent and (ended or _is_plain_conflict(ended.stderr)):
                recent.save(ended)
        undated = undated_packages(ended.stderr)
        malformed = malformed_releases(ended.stderr)
        if ended:
            return Answer(compiled_pins(ended.stdout), None, undated, malformed)
        output = ended.stderr.strip() or f"uv ended with status {ended.status}"
        lines = [*request.requirements, *request.constraints, *request.overrides, *(line for line, _ in request.tied)]
        requested = {name_in(line) for line in lines}
        failure = read_failure(output.replace(f"{_PROJECT} depends on", "you require"), requested=requested)
        return Answer({}, failure, undated, malformed)

    def install(
        self, pins: Sequence[Pin], settings: Mapping[str, Any], installed: Collection[str], target: Path | None = None
    ) -> None:
        """Install the pins and nothing else, each file checked against its hash. Raise InstallerFailure.

        `installed` names the packages that the environment has already. A `target` folder takes the pins in its place.
        """
        listed = [pin for pin in pins if pin.files]
        located = [pin for pin in pins if not pin.files]
        # uv would reuse its build of a folder whose code has changed, and keep a namesake of the same version.
        replaced = [*located, *(pin for pin in listed if pin.name in installed)]
        log = self._runner.log("uv")
        with self._command("install", settings) as (argv, folder):
            argv += ["--no-deps", *(f"--reinstall-package={pin.name}" for pin in replaced)]
            if target:
                argv.append(f"--target={target}")
            files = []
            if listed:
                lock = {"lock-version": "1.0", "created-by": "unstated", "packages": [*map(self._row, listed)]}
                files.append(_write(folder / "pylock.toml", tomlkit.dumps(lock)))
            if located:
                files.append(_write(folder / "located.txt", "\n".join(pin.line for pin in located)))
            for file in files:
                command = [*argv, "-r", file]
                if not self._run(command, log) and not (self._comes_to_trust(end_of(log)) and self._run(command, log)):
                    raise logged_failure(self._runner, "uv could not install the packages", log)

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
        """Install a project's folder as editable, without its requirements. Raise BuildFailure if its build fails."""
        with self._command("install", {}) as (argv, scratch):
            argv += editable_arguments(
                folder, scratch, build_constraints, is_isolated=is_isolated, is_editable=is_editable
            )
            if not self._run(argv, log, variables):
                raise logged_failure(self._runner, f"uv could not install {folder}", log)

    def _comes_to_trust(self, output: str) -> bool:
        """Have uv trust the system's certificates as pip does, if it has failed for want of them, and say if so."""
        if not distrusts_certificate(output) or "UV_NATIVE_TLS" in self._variables:
            return False
        self._variables.update(UV_NATIVE_TLS="1", UV_SYSTEM_CERTS="1")
        return True

    def _recent_answer(self, request: Request) -> RecentAnswer | None:
        """Return where the cache keeps the answer to a request, or None if that answer may change at any time."""
        environment = self._runner.environment
        lines = [*request.requirements, *request.constraints, *request.overrides]
        sources = settled_sources(
            self._repositories, lines, self.settings.arguments, {**self.settings.table, **request.settings}
        )
        if sources is None or request.tied or "UV_NO_CACHE" in self._variables:
            return None
        own = {name: value for name, value in self._variables.items() if name.startswith("UV_")}
        machine = environment.python_version, environment.platform(), platform.libc_ver(), stamp_of(self._program)
        inputs = [request, self.settings, self._repositories.strategy, own, machine, sources]
        return RecentAnswer(self._runner.settings.cache_dir / "resolves", inputs)

    def _run(self, argv: Sequence[str], log: Path, variables: Mapping[str, str] | None = None) -> bool:
        runner = self._runner
        merged = {**self._variables, **(variables or {})}
        return bool(run_logged(argv, merged, log, runner.console, None, Path.cwd(), runner.settings.patience))

    def _compile(self, request: Request, seconds: float | None = None) -> Ended:
        """Run `uv pip compile` on a request, and return how it ended. The output is a pylock.toml."""
        # An override loses the index of the requirement that it replaces.
        tied = {name_in(line) for line, _ in request.tied}
        theirs = [line for line in self.settings.table.get("override-dependencies", ()) if isinstance(line, str)]
        overrides = [*request.overrides, *(line for line in theirs if name_in(line) not in tied)]
        constraints = [*request.constraints, *self.settings.table.get("constraint-dependencies", ())]
        # A package under `no-binary` would be built in spite of `--only-binary :all:`.
        unbuilt = {"no-binary-package": None, "pip": None} if request.no_build else {}
        with self._command("compile", {**request.settings, **unbuilt}) as (argv, folder):
            argv += ["--format=pylock.toml", "-v"]
            if request.no_deps:
                argv.append("--no-deps")
            if request.no_build:
                argv = [word for word in argv if not word.startswith(("--no-binary", "--only-binary"))]
                argv.append("--only-binary=:all:")
            for flag, lines in (("constraint", constraints), ("override", overrides)):
                argv += _file_option(folder, flag, lines)
            argv.append(_write(folder / "requirements.in", "\n".join(request.requirements or ["#"])))
            if request.tied:
                argv.append(_write(folder / "pyproject.toml", _project_of(request.tied)))
            # Only this module's log tells which sdist's setup.py is running.
            logged = "warn,uv_distribution::source=debug" if seconds else "warn"
            ended = query(*argv, variables={**self._variables, "RUST_LOG": logged}, seconds=seconds)
        if ended.stopped:
            return ended
        return Ended(ended.status, ended.stdout, re.sub(r"(?m)^DEBUG .*\n", "", ended.stderr))

    @contextmanager
    def _command(self, name: str, settings: Mapping[str, Any]) -> Iterator[tuple[list[str], Path]]:
        """Yield the first words of a `uv pip` command, and a private folder for the command's files."""
        environment = self._runner.environment
        table = {**self.settings.table, **self._indexes()}
        for key in ("constraint-dependencies", "override-dependencies", "build-constraint-dependencies"):
            table.pop(key, None)
        for key, value in settings.items():
            earlier = table.pop(key, None)
            if isinstance(value, list):
                table[key] = [*(earlier or ()), *value]
            elif isinstance(value, dict):
                table[key] = {**value, **(earlier or {})}
            elif value is not None:
                table[key] = value
        with scratch_folder() as folder:
            argv = [self._program, "pip", name, f"--config-file={_write(folder / 'uv.toml', tomlkit.dumps(table))}"]
            for_builds = self.settings.table.get("build-constraint-dependencies", ())
            argv += _file_option(folder, "build-constraint", for_builds)
            # What is installed has been resolved under the constraints already.
            argv += [
                word
                for word in self.settings.arguments
                if name == "compile" or not word.startswith(("--constraint", "--override"))
            ]
            if environment.python:
                argv.append(f"--python={environment.python}")
            else:  # told no interpreter, uv would start each one on the PATH in its search for that version
                argv += [f"--python={sys.executable}", f"--python-version={environment.python_version}"]
            yield argv, folder

    def _indexes(self) -> dict[str, Any]:
        """Return the repositories as uv.toml settings. The last index is made the default, since uv asks that last."""
        repositories = self._repositories
        indexes = [_index_row(each) for each in repositories.shared if each.kind != "links"]
        links = [each.address for each in repositories.shared if each.kind == "links"]
        if indexes:
            indexes[-1]["default"] = True
        elif repositories.ties:
            indexes = [{**_index_row(next(iter(repositories.ties.values()))), "default": True, "explicit": True}]
        found = {"index": indexes, "index-strategy": repositories.strategy} if indexes else {"no-index": True}
        return {**found, "find-links": links}

    def _row(self, pin: Pin) -> dict[str, Any]:
        def described(file: File) -> dict[str, Any]:
            hashes = {"sha256": file.sha256} if file.sha256 else {}
            return {"name": file.filename, "url": self._repositories.with_credentials(file.url), "hashes": hashes}

        row = {"name": pin.name, "version": pin.version}
        if index := self._index_of(pin):
            row["index"] = index
        wheels = [described(file) for file in pin.files if file.is_wheel]
        return {**row, "wheels": wheels} if wheels else {**row, "sdist": described(pin.files[0])}

    def _index_of(self, pin: Pin) -> str:
        """Return the address of the index that has served a pin, if that is certain.

        uv looks in its cache only for a file whose index it is told. The hash tells whether the cached file will do.
        """
        servers = [each for each in self._repositories.ordered if not local_path(each.address)]
        is_served = all(file.sha256 and not local_path(file.url) for file in pin.files)
        return bare(servers[0].address) if is_served and [each.kind for each in servers] == ["simple"] else ""


def editable_arguments(
    project: Path, scratch: Path, build_constraints: Sequence[str], *, is_isolated: bool, is_editable: bool
) -> list[str]:
    """Return the arguments of `uv pip install` that install a project as editable. Files go into `scratch`."""
    arguments = ["--no-deps", "-e", str(project)] if is_editable else ["--no-deps", str(project)]
    if not is_isolated:
        return [*arguments, "--no-build-isolation"]
    (folder := scratch / "editable").mkdir()
    return [*arguments, *_file_option(folder, "build-constraint", build_constraints)]


def logged_failure(runner: Runner, what: str, log: Path) -> InstallerFailure:
    """Return the typed failure of a log's last uv command, with a message that shows the log's end."""
    output = end_of(log).rpartition("\n$ ")[2].partition("\n")[2]
    return read_failure(output, message=str(runner.failure(what, log)), log=log)


def _is_plain_conflict(output: str) -> bool:
    """Return whether a resolve has failed on ranges alone, and not for an absent package, which may be an outage."""
    conflict = read_failure(output).conflict
    return bool(conflict and not conflict.absent)


def _index_row(repository: Repository) -> dict[str, Any]:
    row: dict[str, Any] = {"url": repository.address}
    if repository.kind != "simple":
        row["format"] = "flat"
    if 403 in repository.absent:
        row["ignore-error-codes"] = [403]
    return row


def _project_of(tied: Sequence[tuple[str, Repository]]) -> str:
    """Return a pyproject.toml that requires the lines which name their own index.

    Only in such a file can uv be told a package's index.
    """
    names = {repository: f"tied-{number}" for number, (_, repository) in enumerate(tied)}
    own = {
        "workspace": {"members": []},
        "sources": {name_in(line): {"index": names[repository]} for line, repository in tied},
        "index": [{**_index_row(repository), "name": name, "explicit": True} for repository, name in names.items()],
    }
    project = {"name": _PROJECT, "version": "0", "dependencies": [line for line, _ in tied]}
    return tomlkit.dumps({"project": project, "tool": {"uv": own}})


def _file_option(folder: Path, flag: str, lines: Sequence[str]) -> list[str]:
    """Write the lines to a file, and return the option that names it by address, since uv splits a path at spaces."""
    if not lines:
        return []
    _write(folder / f"{flag}.txt", "\n".join(lines))
    return [f"--{flag}={(folder / f'{flag}.txt').as_uri()}"]


def _write(path: Path, text: str) -> str:
    path.write_text(text, encoding="utf-8")
    return str(path)
