"""This module holds all that is particular to uv's project mode: `uv add`, `uv sync`, uv.lock and [tool.uv]."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Collection, Iterable, Iterator, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from unstated.base.console import Console, without_secrets
from unstated.base.processes import query, run_attached
from unstated.base.settings import Settings
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import UV, Project, is_set, read_toml
from unstated.facts.manifests.declarations import requirements_of
from unstated.facts.manifests.tool_indexes import uv_settings
from unstated.installers import uv_errors, uv_words
from unstated.installers.command_lines import Argument, Option, ToolCommand, options_of
from unstated.installers.failures import InstallerFailure
from unstated.installers.project_tools.base import Invocation, ProjectTool, pyprojects_from, ranks_under
from unstated.installers.project_tools.lock import Lock
from unstated.installers.project_tools.requirements import (
    MAIN,
    Group,
    Members,
    Wanted,
    markers_in,
    members_in,
    standard_list,
    standard_markers,
)
from unstated.model.specs import Spec, canonical

if TYPE_CHECKING:
    from unstated.installers.project_tools.document import Document

STRATEGY = "UV_INDEX_STRATEGY"  # among a session's pip settings, this shows that they come from a command of uv
_SELECTING = (
    *("--extra", "--all-extras", "--no-extra", "--no-dev", "--only-dev", "--group", "--no-group", "--only-group"),
    *("--no-default-groups", "--all-groups", "--all-packages", "--package", "--no-editable", "--no-editable-package"),
    *("--no-install-project", "--no-install-workspace", "--no-install-local", "--no-install-package"),
)
# `uv lock` takes these options too, but they are meant for one run, or we give our own.
_FOR_ONE_RUN = (
    *("--upgrade", "--upgrade-package", "--upgrade-group", "--refresh", "--refresh-package", "--frozen", "--locked"),
    *("--directory", "--project", "--python", "--quiet", "--verbose", "--color"),
)
# uv throws a lock away that was made with other values of these. Each key of the lock is given with its option.
_LOCKED_OPTIONS = {
    "resolution-mode": "--resolution",
    "prerelease-mode": "--prerelease",
    "fork-strategy": "--fork-strategy",
    "exclude-newer": "--exclude-newer",
}


class UvProject(ProjectTool):
    """UvProject is uv in a project. A bound is written as a constraint, so the user's own lines stay as they are."""

    name = UV
    install_verb = "sync"
    installing_verbs = ("add", "sync")
    options_that_install_nothing = ("--check", "--dry-run", "--no-sync", "--script")
    unlisted_options: ClassVar[Mapping[str, Option]] = uv_words.UNLISTED
    has_constraints = True
    can_set_up_builds = True
    can_skip_packages = True

    # The user's own command

    @classmethod
    def installs_nothing(cls, command: ToolCommand) -> bool:
        only_edits = bool(command.has("--frozen")) or is_set("UV_FROZEN") or is_set("UV_NO_SYNC")
        return super().installs_nothing(command) or (command.verb == "add" and only_edits)

    @classmethod
    def working_folder(cls, command: ToolCommand) -> Path:
        return uv_words.working_folder(command)

    @classmethod
    def find_manifest(cls, command: ToolCommand) -> Path | None:
        """Return the nearest pyproject.toml, or the root's if that is a workspace member's."""
        named = command.value("--project") or os.environ.get("UV_PROJECT", "")
        found = pyprojects_from(cls.working_folder(command) / named)
        if not found:
            return None
        nearest, *above = found
        return next((root for root in above if _is_member(nearest.parent, root)), nearest)

    @classmethod
    def carried_options(cls, command: ToolCommand) -> tuple[str, ...]:
        of_lock = {option.name for option in options_of(command.program, "lock").values()}
        carried = of_lock.difference(_FOR_ONE_RUN)
        return command.words(*carried, *uv_words.UNLISTED_GLOBAL, "--native-tls", "--compile-bytecode")

    @classmethod
    def selection_in(cls, command: ToolCommand) -> tuple[str, ...] | None:
        return command.words(*_SELECTING) if command.verb == "sync" else None

    def environments_after(self, command: ToolCommand) -> list[Environment]:
        active = os.environ.get("VIRTUAL_ENV") if command.has("--active") else None
        return self._environments_at([Path(active) if active else self.default_prefix()])

    def hand_over_build(self, command: ToolCommand, console: Console) -> bool:
        """Return whether a user's command has failed in a source build that we will retry with the rules applied.

        uv reverts the edit of a failed `uv add`, so the `add` is then repeated without locking.
        """
        if self.project.frozen_by or not uv_errors.failed_build(query(*command.argv).stderr):
            return False
        console.say("going to leave that build to the rules")
        return command.verb != "add" or bool(run_attached(command.plus(Argument("--frozen")).argv, stdout=1))

    # Reading the file and the lock

    def _own_groups(self, own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
        if "dev-dependencies" in own:
            yield Group("group", "dev"), members_in(own["dev-dependencies"])

    def member_groups(self) -> dict[Group, Members]:
        lock = self.read_lock()
        sources = [row.get("source", {}) for name in sorted(lock.own_packages) for row in lock.rows(name)]
        found = {}
        for source in sources:
            folder = source.get("editable") or source.get("virtual") or source.get("directory")
            if folder and folder != ".":
                file = f"{folder}/pyproject.toml"
                for group, members in UvProject(Project(UV, self.project.root / file)).groups("").items():
                    found[group._replace(member=file)] = members
        return found

    def rival_groups(self) -> list[set[Group]]:
        def group_in(row: Mapping[str, str]) -> Group:
            if "extra" in row:
                return Group("extra", canonical(row["extra"]))
            return Group("group", canonical(row.get("group", "")))

        return [{group_in(row) for row in rows} for rows in self.read_own_table().get("conflicts", ())]

    def markers(self) -> Iterable[tuple[str, str]]:
        own = self.read_own_table()
        if "workspace" in own:  # the members' files go unread
            return ()
        return [*standard_markers(self.read_document()), *markers_in(own.get("dev-dependencies", ()))]

    def is_for_another_extra(self, lock: Lock, name: str, version: str, extra: str) -> bool:
        rows = [row for member in lock.own_packages for row in lock.rows(member)]
        edges = [edge for row in rows for edge in row.get("optional-dependencies", {}).get(canonical(extra), ())]
        versions = {edge.get("version", version) for edge in edges if edge["name"] == name}
        return bool(versions) and version not in versions

    def rank_indexes(self, indexes: Sequence[str], strategy: str | None) -> list[list[str]]:
        return ranks_under(strategy or uvs_strategy(self.project), indexes)

    # Editing the file

    def want(self, document: Document, wanted: Wanted) -> None:
        if not wanted.is_new:
            document.append(("tool", UV, "constraint-dependencies"), wanted.line, wanted.reason)
            return
        project = document.get(["project"])
        has_main_list = project is not None and "dependencies" not in project.get("dynamic", ())
        for group in wanted.groups:
            keys = standard_list(Group("group", "dev") if group == MAIN and not has_main_list else group)
            document.append(keys, wanted.line, wanted.reason)

    def set_up_build(
        self, document: Document, name: str, requires: Iterable[object], variables: Mapping[str, str]
    ) -> None:
        for requirement in requires:
            document.append(("tool", UV, "extra-build-dependencies", name), requirement)
        keys = ("tool", UV, "extra-build-variables", name)
        if variables and document.get(keys) is None:
            document.put(keys, dict(variables))
        for key in variables.keys() - document.get(keys, ()):
            document.put((*keys, key), variables[key])

    def describe(self, document: Document, metadata: Mapping[str, Any]) -> None:
        keys = ("tool", UV, "dependency-metadata")
        if all(row["name"] != metadata["name"] for row in document.get(keys, ())):
            document.append(keys, dict(metadata))

    def take_from(self, document: Document, name: str, index: str, address: str, marker: str) -> bool:
        source = [{"index": index, "marker": marker}]
        if entry := document.entry(("tool", UV, "sources"), name):
            return bool(document.get(entry) == source)
        if all(row.get("name") != index for row in document.get(("tool", UV, "index"), ())):
            document.append(("tool", UV, "index"), {"name": index, "url": address, "explicit": True})
        document.put(("tool", UV, "sources", name), source)
        if all(spec.name != name for spec in requirements_of(self.project)):  # a source holds only for a listed package
            self.want(document, Wanted(Spec(name), True, f"comes from the {index} index"))
        return True

    # Running the tool

    def default_prefix(self) -> Path:
        return self.project.root / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")

    def create(self) -> None:
        root = self.project.root
        if not (self.default_prefix() / "pyvenv.cfg").exists():  # another run may have been first
            # These options go before uv's variables, whose paths may be relative to where we were started.
            self._run_to_create("venv", f"--directory={root}", f"--project={root}")

    def locking(self, environment: Environment, upgrading: Sequence[str] = ()) -> Invocation:
        return Invocation("lock", [f"--upgrade-package={name}" for name in upgrading])

    def catching_up(
        self, environment: Environment, selection: Sequence[str], left_out: Collection[str]
    ) -> list[Invocation]:
        return [Invocation("sync", ["--inexact", *selection, *_skipping(left_out)])]

    def installing(self, groups: Sequence[Group], skipped: Sequence[str]) -> list[Invocation]:
        options = ["--inexact", "--no-install-workspace", *self.selecting(groups)]
        return [Invocation("sync", [*options, *_skipping(skipped)])]

    def selecting(self, groups: Sequence[Group]) -> list[str]:
        options = ["--no-default-groups"]
        options += [f"--group={group.name}" for group in groups if group.kind == "group"]
        options += [f"--extra={group.name}" for group in groups if group.kind == "extra"]
        if "workspace" in self.read_own_table():
            options.append("--all-packages")
        return options

    def command_line(self, invocation: Invocation, environment: Environment) -> list[str]:
        argv = super().command_line(invocation, environment)
        # With another Python, uv would make the environment anew.
        argv += [f"--directory={self.folder}", f"--project={self.project.root}", f"--python={environment.python}"]
        given = {option.partition("=")[0] for option in self.project.usage.options}
        locked = dict(self.read_lock().document.get("options", {}))
        if "exclude-newer-span" in locked:  # the date then follows from a span in uv's own settings
            locked.pop("exclude-newer", None)
        for key, option in _LOCKED_OPTIONS.items():
            if key in locked and option not in given:
                argv.append(f"{option}={locked[key]}")
        return argv

    def variables(self, environment: Environment, settings: Settings) -> dict[str, str]:
        variables = dict(self._logins(settings))
        if environment.owns_prefix:
            variables["VIRTUAL_ENV"] = variables["UV_PROJECT_ENVIRONMENT"] = str(environment.prefix)
        return variables

    def login_variables(self, index: str) -> list[str]:
        return [f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', index.upper())}_{part}" for part in ("USERNAME", "PASSWORD")]

    def read_failure(self, output: str, message: str, log: Path) -> InstallerFailure:
        return uv_errors.read_failure(output, message=message, log=log)

    def blames_another_python(self, failure: InstallerFailure) -> bool:
        return uv_errors.blames_another_python(failure)

    def _logins(self, settings: Settings) -> Iterator[tuple[str, str]]:
        """Yield uv's credential variables for each named index in the file that is one of our configured mirrors.

        The user name and password come from the mirror's URL in our settings, unless the variables are set already.
        """
        named = [row for row in self.read_own_table().get("index", ()) if "name" in row]
        for mirror in settings.mirrors.values():
            parts = urlsplit(mirror)
            for row in named:
                if parts.username and row["url"].startswith(f"{without_secrets(mirror).rstrip('/')}/"):
                    for name, value in zip(self.login_variables(row["name"]), (parts.username, parts.password)):
                        yield name, os.environ.get(name) or unquote(value or "")


def uvs_strategy(project: Project | None) -> str:
    """Return uv's `index-strategy` in a project, or with no project that of `uv pip` in the working folder."""
    tables = [node.value or {} for node in uv_settings(project.root if project else Path.cwd())]
    if not project:
        tables += [table.get("pip", {}) for table in tables]
    values = [*(table.get("index-strategy") for table in tables), os.environ.get(STRATEGY)]
    if project:
        options = [option.partition("=") for option in project.usage.options]
        values += [value for name, _, value in options if name == "--index-strategy"]
    return next(filter(None, reversed(values)), "first-index")


def _skipping(names: Iterable[str]) -> list[str]:
    return [f"--no-install-package={name}" for name in names]


def _is_member(folder: Path, root_manifest: Path) -> bool:
    """Return whether a folder is a member of a file's workspace, and so is locked and installed with that root."""
    workspace = read_toml(root_manifest).get("tool", {}).get(UV, {}).get("workspace", {})

    def is_in(key: str) -> bool:
        patterns = [each for each in workspace.get(key, ()) if Path(each).parts and not os.path.isabs(each)]
        return any(folder in root_manifest.parent.glob(pattern) for pattern in patterns)

    return is_in("members") and not is_in("exclude")
