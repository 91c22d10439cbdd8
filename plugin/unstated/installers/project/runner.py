"""A project's tool is run so that it locks what has changed, and installs no group that the environment lacks."""

from __future__ import annotations

import os
import re
from typing import Collection, Iterator, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from unstated.base.console import without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.processes import end_of
from unstated.facts.machine.installed import source_of
from unstated.facts.machine.project import PIXI, POETRY, UV, Project, read_toml
from unstated.installers.declared.groups import MAIN, SEEDS, Group, installed_groups
from unstated.installers.declared.locks import Lock
from unstated.installers.outages import Outage, outage_in
from unstated.installers.pip import Pip
from unstated.installers.project.files import is_poetry_1
from unstated.installers.project.revisions import text_of
from unstated.installers.session import Session

_FOR_ANOTHER_PYTHON = re.compile(
    r"requested Python version .* does not satisfy|failed for other Python versions|for split \(.{,20}python_\w*version"
    r"|supported Python range .* is not compatible|current project's Python requirement .* is not compatible"
)


class Refused(UnstatedError):
    """The tool has failed, and not for an outage. `output` is in its own words."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output

    @property
    def is_for_another_python(self) -> bool:
        """Tells whether the cause is one of the project's other Pythons."""
        return bool(_FOR_ANOTHER_PYTHON.search(" ".join(self.output.split())))


def login_variables(index: str) -> list[str]:
    """Returns the variables in which uv looks for the user name and the password of a named index."""
    return [f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', index.upper())}_{part}" for part in ("USERNAME", "PASSWORD")]


class Runner:
    """It runs uv, Poetry or pixi for one project. Each run raises Outage or Refused if it fails."""

    def __init__(self, session: Session, project: Project) -> None:
        self._session, self._project = session, project

    def read_lock(self) -> Lock:
        """Reads the lock as it is now."""
        return Lock(text_of(self._project.lock), self._session.environment.prefix.name)

    def groups(self) -> list[Group]:
        """Returns the groups and extras that the environment has."""
        return installed_groups(self._session, self._project, self.read_lock())

    def lock(self, upgrading: Sequence[str] = ()) -> None:
        """Brings the lock up to the file, and keeps its versions but for those `upgrading`. pixi also installs."""
        tool = self._project.tool
        if tool == UV:
            self._run("lock", [f"--upgrade-package={name}" for name in upgrading])
        elif tool == PIXI:
            self._run("install", [f"--environment={self._session.environment.prefix.name}"])
        elif upgrading:
            self._run("update", ["--lock", *upgrading])
        else:
            self._run("lock", ["--no-update"] if is_poetry_1(self._project.program) else [])

    def catch_up(self, left_out: Collection[str]) -> None:
        """Installs what the file asks for. A new environment gets the user's groups, or else the tool's usual ones."""
        project, groups = self._project, self.groups()
        selection: Sequence[str] | None = project.usage.selection
        if selection is None:
            selection = self._selection([MAIN, *groups]) if self._session.snapshot.facts.packages.keys() - SEEDS else []
        if project.tool == UV:
            self._run("sync", ["--inexact", *selection, *(f"--no-install-package={name}" for name in left_out)])
            return
        self.lock()
        if project.tool == POETRY:
            self._run("install", ["--no-root", *selection])

    def install(self, names: Collection[str], groups: Sequence[Group], left_out: Collection[str] = ()) -> None:
        """Installs these as the lock has them, with what they lack. Any other package stays as it is, or absent."""
        session, lock = self._session, self.read_lock()
        before = session.snapshot.facts.packages
        if self._project.tool == UV:
            staying = {
                name for name in lock.names if name in before and before[name].version not in lock.versions(name)
            }
            absent = lock.names - before.keys() - lock.closure(names)
            skipped = sorted({*staying.difference(names), *absent, *left_out})
            options = ["--inexact", "--no-install-workspace", *self._selection(groups)]
            self._run("sync", [*options, *(f"--no-install-package={name}" for name in skipped)])
        elif self._project.tool == POETRY and groups:
            # Poetry can't be told to skip a package, so what the user has changed by hand is put back.
            others = [before[name] for name in lock.names.intersection(before).difference(names)]
            own = [
                p for p in others if p.version not in lock.versions(p.name) or session.snapshot.owners.is_from_a_url(p)
            ]
            sources = {package: source_of(session.environment, package) for package in own}
            self._run("install", ["--no-root", *self._selection(groups), *(self._project.usage.selection or ())])
            now = session.snapshot.facts.packages
            lost = [p for p in own if p.name not in now or source_of(session.environment, now[p.name]) != sources[p]]
            Pip(session).install_again({p: sources[p] for p in lost if p.name not in self._project.tied()})

    def _selection(self, groups: Sequence[Group]) -> list[str]:
        extras = [group.name for group in groups if group.kind == "extra"]
        named = [group.name for group in groups if group.kind == "group"]
        if self._project.tool == POETRY:
            only = [*(["main"] if MAIN in groups or extras else []), *named]
            return [f"--only={','.join(dict.fromkeys(only))}", *(f"--extras={name}" for name in extras)]
        is_workspace = "workspace" in read_toml(self._project.manifest).get("tool", {}).get(UV, {})
        chosen = [*(f"--group={name}" for name in named), *(f"--extra={name}" for name in extras)]
        return ["--no-default-groups", *chosen, *(["--all-packages"] if is_workspace else [])]

    def _run(self, verb: str, arguments: Sequence[str]) -> None:
        session, project = self._session, self._project
        log, folder = session.runner.log(project.tool), project.usage.folder or project.root
        argv = [str(project.program), verb, *arguments, *project.usage.options]
        if project.tool == UV:
            # With another Python, uv would make the environment anew.
            argv += [f"--directory={folder}", f"--project={project.root}", f"--python={session.environment.python}"]
            given = {option.partition("=")[0] for option in project.usage.options}
            argv += [f"--{k}={v}" for k, v in self.read_lock().uv_options().items() if f"--{k}" not in given]
        argv += [f"--manifest-path={project.manifest}"] if project.tool == PIXI else []
        done = session.runner.run(argv, log, self._variables(), cwd=project.root if project.tool == POETRY else folder)
        session.refresh()
        if not done:
            output = end_of(log).partition("\n")[2]
            if outage := outage_in(output):
                cause = f"{project.tool} could not reach an index: {outage}"
                raise Outage(f"{cause}\nFull log: {log}\nTo retry: {session.runner.retry}")
            raise Refused(str(session.runner.failure(f"`{project.tool} {verb}` failed", log)), output)

    def _variables(self) -> Mapping[str, str]:
        environment = self._session.environment
        is_told = self._project.tool != PIXI and environment.owns_prefix
        where = dict.fromkeys(["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"] if is_told else [], str(environment.prefix))
        return {**dict(self._logins()), **where}

    def _logins(self) -> Iterator[tuple[str, str]]:
        """The file names a vendor's mirror without the login that our settings have for it."""
        rows = read_toml(self._project.manifest).get("tool", {}).get(UV, {}).get("index", ())
        for mirror in self._session.book.settings.mirrors.values():
            parts, bare = urlsplit(mirror), f"{without_secrets(mirror).rstrip('/')}/"
            for row in (row for row in rows if parts.username and "name" in row and row["url"].startswith(bare)):
                for name, value in zip(login_variables(row["name"]), (parts.username, parts.password)):
                    yield name, os.environ.get(name) or unquote(value or "")
