"""Resolves a request with uv to the very files, and installs those."""

from __future__ import annotations

import os
import re
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping, NamedTuple, Sequence
from urllib.parse import unquote, urlsplit

import tomlkit

from unstated._compat import parse_toml
from unstated.base.processes import Ended, end_of, query, run_logged
from unstated.base.storage import scratch_folder
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repositories, Repository
from unstated.facts.machine.sources import read_project
from unstated.installers.failures import InstallerFailure
from unstated.installers.runner import Runner
from unstated.installers.session import Session
from unstated.installers.uv.settings import uv_settings
from unstated.installers.uv_errors import read_failure
from unstated.model.facts import Package
from unstated.model.specs import canonical, name_in
from unstated.model.versions import NEWEST

_PROJECT = "unstated-request"
_FIXED = {"UV_NO_WRAP": "1", "NO_COLOR": "1", "UV_PYTHON_DOWNLOADS": "never"}  # a dry run must fetch no Python
# What these say reaches uv in our own file, where they would otherwise replace it.
_REPLACED = re.compile(
    r"UV_((DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL|FIND_LINKS|INDEX_STRATEGY|CONFIG_FILE|EXCLUDE_NEWER|NO_SOURCES"
    r"|(BUILD_)?CONSTRAINT|OVERRIDE|REQUIRE_HASHES|SYSTEM_PYTHON|PYTHON|WORKING_DIR(ECTORY)?)"
)


class Pin(NamedTuple):
    """uv has chosen this release from an index, or has found it at a location."""

    name: str
    version: str
    files: Sequence[File] = ()  # those of an index that it may be installed from
    location: str = ""  # as pip writes it: a folder's or a file's address, or `git+URL@COMMIT`
    is_editable: bool = False

    @property
    def has_wheel(self) -> bool:
        return any(file.is_wheel for file in self.files) or urlsplit(self.location).path.endswith(".whl")

    @property
    def line(self) -> str:
        """Returns the requirement for one that has a location."""
        return f"-e {self.location}" if self.is_editable else f"{self.name} @ {self.location}"


class Request(NamedTuple):
    """uv is to resolve these, under the user's settings."""

    requirements: Sequence[str]  # lines of a requirements file
    tied: Sequence[tuple[str, Repository]] = ()  # each of these comes from its own repository, and from no other
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    settings: Mapping[str, Any] = {}  # more keys of uv.toml; lists and tables add to the user's; None removes
    no_deps: bool = False
    no_build: bool = False


class Answer(NamedTuple):
    """A resolve has ended so. It has succeeded if it has no `error`."""

    pins: Mapping[str, Pin]
    error: str
    undated: Collection[str]  # the packages of which uv passed over a file, for want of an upload time
    malformed: Sequence[Package]  # the releases that it passed over for a requirement such as `pytz>=2011k`


class UvResolver:
    """Runs `uv pip` for one environment, with the request's repositories and all of the user's settings."""

    def __init__(self, program: str, repositories: Repositories, root: Path, session: Session) -> None:
        self._program, self._repositories, self._session = program, repositories, session
        self.settings = uv_settings(repositories.index, root, session.book.settings.cache_dir)
        inherited = {name: value for name, value in session.runner.variables.items() if not _REPLACED.fullmatch(name)}
        self._variables = {**inherited, **self.settings.variables, **_FIXED}

    def resolve(self, request: Request) -> Answer:
        """Installs nothing. Unless the request says `no_build`, uv builds what does not state its requirements."""
        ended, pins = self._compile(request)
        if "invalid peer certificate" in ended.stderr and "UV_NATIVE_TLS" not in self._variables:
            self._variables.update(UV_NATIVE_TLS="1", UV_SYSTEM_CERTS="1")  # pip trusts the system's store too
            ended, pins = self._compile(request)
        said = ended.stderr
        error = "" if ended else said[max(0, said.find("error: ")) :].strip() or f"uv ended with status {ended.status}"
        undated = re.findall(r"(?m)^warning: (\S+?)-\d\S* is missing an upload date", said)
        malformed = re.findall(r"([\w.-]+)==([\w.!+]+)`? has (?:an )?invalid (?:metadata|package format)", said)
        return Answer(
            pins,
            error.replace(f"{_PROJECT} depends on", "you require"),
            {*map(canonical, undated)},
            [Package(name, version) for name, version in dict(reversed(malformed)).items()],
        )

    def install(self, pins: Sequence[Pin], settings: Mapping[str, Any], log: Path) -> bool:
        """Installs these and nothing else. uv checks each file against its hash."""
        listed, located = [pin for pin in pins if pin.files], [pin for pin in pins if not pin.files]
        with self._command("install", settings) as (argv, folder):
            # uv would reuse its build of a folder whose code has changed, and keep a namesake of the same version.
            argv += ["--no-deps", *(f"--reinstall-package={pin.name}" for pin in located)]
            argv += [
                f"--reinstall-package={pin.name}" for pin in listed if pin.name in self._session.snapshot.facts.packages
            ]
            lock = {"lock-version": "1.0", "created-by": "unstated", "packages": [*map(self._row, listed)]}
            files = [_write(folder / "pylock.toml", tomlkit.dumps(lock))] if listed else []
            files += [_write(folder / "located.txt", "\n".join(pin.line for pin in located))] if located else []
            return all(self._run([*argv, "-r", file], log) for file in files)

    def install_project(self, folder: Path, log: Path, *, is_isolated: bool) -> bool:
        """Installs a folder as editable, without its requirements."""
        with self._command("install", {}) as (argv, _):
            more = [] if is_isolated else ["--no-build-isolation"]
            return self._run([*argv, "--no-deps", *more, "-e", str(folder)], log)

    def install_editable(
        self,
        folder: Path,
        log: Path,
        *,
        is_isolated: bool,
        variables: Mapping[str, str],
        build_constraints: Sequence[str],
    ) -> None:
        """Install a project's folder as editable, without its requirements. Raise BuildFailure if its build fails."""
        with self._command("install", {}) as (argv, scratch):
            argv += editable_arguments(folder, scratch, build_constraints, is_isolated=is_isolated)
            if not self._run(argv, log, variables):
                raise logged_failure(self._session.runner, f"uv could not install {folder}", log)

    def _run(self, argv: Sequence[str], log: Path, variables: Mapping[str, str] | None = None) -> bool:
        session = self._session
        patience = session.book.settings.patience
        return bool(
            run_logged(argv, {**self._variables, **(variables or {})}, log, session.console, None, Path.cwd(), patience)
        )

    def _compile(self, request: Request) -> tuple[Ended, dict[str, Pin]]:
        # An override loses the index of the requirement that it replaces.
        tied = {name_in(line) for line, _ in request.tied}
        theirs = [line for line in self.settings.table.get("override-dependencies", ()) if isinstance(line, str)]
        overrides = [*request.overrides, *(line for line in theirs if name_in(line) not in tied)]
        constraints = [*request.constraints, *self.settings.table.get("constraint-dependencies", ())]
        # A package under `no-binary` would be built in spite of `--only-binary :all:`.
        unbuilt = {"no-binary-package": None, "pip": None} if request.no_build else {}
        with self._command("compile", {**request.settings, **unbuilt}) as (argv, folder):
            argv += ["--format=pylock.toml", "-v", *(["--no-deps"] if request.no_deps else [])]
            if request.no_build:
                argv = [word for word in argv if not word.startswith(("--no-binary", "--only-binary"))]
                argv.append("--only-binary=:all:")
            for flag, lines in (("constraint", constraints), ("override", overrides)):
                argv += _file_option(folder, flag, lines)
            argv.append(_write(folder / "requirements.in", "\n".join(request.requirements or ["#"])))
            argv += [_write(folder / "pyproject.toml", _project_of(request.tied))] if request.tied else []
            ended = query(*argv, variables={**self._variables, "RUST_LOG": "warn"})
        rows = parse_toml(ended.stdout).get("packages", ()) if ended else ()
        return ended, {pin.name: pin for pin in map(_pin_of, rows)}

    @contextmanager
    def _command(self, name: str, settings: Mapping[str, Any]) -> Iterator[tuple[list[str], Path]]:
        """Yields the start of a command, and a private folder for its files."""
        environment, table = self._session.environment, {**self.settings.table, **self._indexes()}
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
            python = f"--python={environment.python}"
            yield [*argv, python if environment.python else f"--python-version={environment.python_version}"], folder

    def _indexes(self) -> dict[str, Any]:
        """uv asks its default index last, so the last of ours is called that."""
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

        sdists = [{"sdist": described(file)} for file in pin.files if not file.is_wheel]
        wheels = [described(file) for file in pin.files if file.is_wheel]
        return {"name": pin.name, "version": pin.version, **({"wheels": wheels} if wheels else sdists[0])}


def editable_arguments(
    project: Path, scratch: Path, build_constraints: Sequence[str], *, is_isolated: bool
) -> list[str]:
    """Return the arguments of `uv pip install` that install a project as editable. Files go into `scratch`."""
    arguments = ["--no-deps", "-e", str(project)]
    if not is_isolated:
        return [*arguments, "--no-build-isolation"]
    (folder := scratch / "editable").mkdir()
    return [*arguments, *_file_option(folder, "build-constraint", build_constraints)]


def logged_failure(runner: Runner, what: str, log: Path) -> InstallerFailure:
    """Return the typed failure of a log's last uv command, with a message that shows the log's end."""
    output = end_of(log).rpartition("\n$ ")[2].partition("\n")[2]
    return read_failure(output, message=str(runner.failure(what, log)), log=log)


def _index_row(repository: Repository) -> dict[str, Any]:
    ignored = {"ignore-error-codes": [403]} if 403 in repository.absent else {}
    return {"url": repository.address, **({} if repository.kind == "simple" else {"format": "flat"}), **ignored}


def _project_of(tied: Sequence[tuple[str, Repository]]) -> str:
    """Only in a pyproject.toml can uv be told a package's index."""
    names = {repository: f"tied-{number}" for number, (_, repository) in enumerate(tied)}
    own = {
        "workspace": {"members": []},
        "sources": {name_in(line): {"index": names[repository]} for line, repository in tied},
        "index": [{**_index_row(repository), "name": name, "explicit": True} for repository, name in names.items()],
    }
    project = {"name": _PROJECT, "version": "0", "dependencies": [line for line, _ in tied]}
    return tomlkit.dumps({"project": project, "tool": {"uv": own}})


def _pin_of(row: Mapping[str, Any]) -> Pin:
    def address(table: Mapping[str, Any]) -> str:
        return table.get("url") or Path(os.path.abspath(table["path"])).as_uri()

    # uv gives no version for a folder, since that may change.
    stated = read_project(Path(row["directory"]["path"])).version if "directory" in row else NEWEST
    pin = Pin(canonical(row["name"]), row.get("version", stated))
    place = row.get("vcs") or row.get("archive") or row.get("directory")
    if not place:
        tables = [*row.get("wheels", ()), *([row["sdist"]] if "sdist" in row else [])]
        names = [each.get("name") or unquote(urlsplit(address(each)).path.rpartition("/")[2]) for each in tables]
        hashes = [each.get("hashes", {}).get("sha256", "") for each in tables]
        return pin._replace(files=[*map(File, names, map(address, tables), hashes)])
    location = f"{place['type']}+{address(place)}@{place['commit-id']}" if "vcs" in row else address(place)
    below = f"#subdirectory={place['subdirectory']}" if "subdirectory" in place else ""
    return pin._replace(location=location + below, is_editable=bool(place.get("editable")))


def _file_option(folder: Path, flag: str, lines: Sequence[str]) -> list[str]:
    """uv splits the value of such an option at spaces, so the file is given by its address."""
    if not lines:
        return []
    _write(folder / f"{flag}.txt", "\n".join(lines))
    return [f"--{flag}={(folder / f'{flag}.txt').as_uri()}"]


def _write(path: Path, text: str) -> str:
    path.write_text(text, encoding="utf-8")
    return str(path)
