"""This module runs uv, Poetry or pixi to update a project's lock and install, without adding unwanted groups."""

from __future__ import annotations

from typing import Collection, Sequence

from unstated.base.processes import end_of
from unstated.facts.machine.installed import source_of
from unstated.facts.manifests.declarations import tied_names
from unstated.installers.declared.groups import SEEDS, installed_groups
from unstated.installers.failures import Outage
from unstated.installers.outages import outage_in
from unstated.installers.pip.backend import Pip
from unstated.installers.project_tools.base import Invocation, ProjectTool
from unstated.installers.project_tools.lock import Lock
from unstated.installers.project_tools.requirements import MAIN, Group
from unstated.installers.session import Session


class ToolRunner:
    """A ToolRunner runs a project's tool on a session's environment. A run that fails raises InstallerFailure."""

    def __init__(self, session: Session, tool: ProjectTool) -> None:
        self._session = session
        self._tool = tool

    def read_lock(self) -> Lock:
        """Return the lock of the session's environment, as it is now."""
        return self._tool.read_lock(self._session.environment.prefix.name)

    def groups(self) -> list[Group]:
        """Return the groups and extras that the environment has."""
        return installed_groups(self._session.snapshot, self._tool, self.read_lock())

    def lock(self, upgrading: Sequence[str] = ()) -> None:
        """Update the lock to match the project's file, keeping the locked versions except those of `upgrading`.

        pixi also installs when it locks.
        """
        self._run(self._tool.locking(self._session.environment, upgrading))

    def catch_up(self, left_out: Collection[str]) -> None:
        """Install what the project's file requires, in the groups that the user's command selects.

        If the command selects none, the groups that are already installed are used, or in a new environment the tool's
        default groups.
        """
        selection: Sequence[str] | None = self._tool.project.usage.selection
        if selection is None:
            is_new = not self._session.snapshot.facts.packages.keys() - SEEDS
            selection = [] if is_new else self._tool.selecting([MAIN, *self.groups()])
        self._run(*self._tool.catching_up(self._session.environment, selection, left_out))

    def install(self, names: Collection[str], groups: Sequence[Group], left_out: Collection[str] = ()) -> None:
        """Install these packages and their missing dependencies at the locked versions, and change no other package."""
        if self._tool.can_skip_packages:
            self._run(*self._tool.installing(groups, self._to_skip(names, left_out)))
        elif invocations := self._tool.installing(groups, ()):
            self._run_and_put_back(invocations, names)

    def _to_skip(self, names: Collection[str], left_out: Collection[str]) -> list[str]:
        """Return the locked packages that an install of `names` must leave as they are, installed or absent."""
        lock = self.read_lock()
        installed = self._session.snapshot.facts.packages
        changed = {name for name in lock.names & installed.keys() if installed[name].version not in lock.versions(name)}
        absent = lock.names - installed.keys() - lock.closure(names)
        return sorted({*changed.difference(names), *absent, *left_out})

    def _run_and_put_back(self, invocations: Sequence[Invocation], names: Collection[str]) -> None:
        """Run a tool that has no option to skip packages, and then restore the packages that it has overwritten.

        Those are the packages that the user had installed at another version than the lock's, or from a URL. The
        packages in `names` are not restored.
        """
        session = self._session
        lock = self.read_lock()
        before = session.snapshot.facts.packages
        by_hand = {}
        for name in lock.names.intersection(before).difference(names):
            package = before[name]
            if package.version not in lock.versions(name) or session.snapshot.owners.is_from_a_url(package):
                by_hand[package] = source_of(session.environment, package)
        self._run(*invocations)
        after = session.snapshot.facts.packages
        tied = tied_names(self._tool.project)
        lost = {}
        for package, source in by_hand.items():
            is_kept = package.name in after and source_of(session.environment, after[package.name]) == source
            if not is_kept and package.name not in tied:
                lost[package] = source
        Pip(session).install_again(lost)

    def _run(self, *invocations: Invocation) -> None:
        """Run the tool once for each invocation, and raise the typed failure of the first run that fails."""
        session = self._session
        tool = self._tool
        for invocation in invocations:
            log = session.runner.log(tool.name)
            argv = tool.command_line(invocation, session.environment)
            variables = tool.variables(session.environment, session.book.settings)
            done = session.runner.run(argv, log, variables, cwd=tool.folder)
            session.refresh()
            if done:
                continue
            output = end_of(log).partition("\n")[2]
            if outage := outage_in(output):
                cause = f"{tool.name} could not reach an index: {outage}"
                message = f"{cause}\nFull log: {log}\nTo retry: {session.runner.retry}"
                raise Outage(message, cause=cause, output=output, log=log)
            message = str(session.runner.failure(f"`{tool.name} {invocation.verb}` failed", log))
            raise tool.read_failure(output, message, log)
