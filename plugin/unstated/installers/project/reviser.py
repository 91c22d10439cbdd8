"""This module revises a project's file, has the project's tool lock and install, and can take all of that back."""

from __future__ import annotations

import difflib
from contextlib import suppress
from typing import Callable, Collection, Iterator, Sequence

from unstated.base.errors import InputError, UnstatedError
from unstated.facts.index.sdists import static_metadata
from unstated.facts.machine.journal import state_of
from unstated.facts.machine.project import Project
from unstated.installers.failures import BuildFailure, InstallerFailure, Outage
from unstated.installers.project.files import ProjectFile
from unstated.installers.project.revisions import Revisions, all_or_nothing, text_of, write_text
from unstated.installers.project.runner import ToolRunner
from unstated.installers.project.turns import turn_in
from unstated.installers.project_tools import tool_of
from unstated.installers.project_tools.document import Uneditable
from unstated.installers.project_tools.lock import Move
from unstated.installers.project_tools.requirements import MAIN, Group, Wanted
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import parse_version


class Declined(UnstatedError):
    """The user has declined a change to the project's file."""


class Reviser:
    """A Reviser changes one project's file, lock and environment together, and records each change as a revision."""

    def __init__(self, session: Session, project: Project) -> None:
        self.project = project
        self.tool = tool_of(project)
        self.runner = ToolRunner(session, self.tool)
        self._session = session
        self._state = session.environment.state

    def revise(self, edit: Callable[[ProjectFile], object], why: str, *, sync: bool = True) -> bool:
        """Show an edit of the project's file, ask for consent, write the edit, and with `sync` lock and install.

        Return False if the edit changes nothing. A failure leaves the file and the lock as they were.
        """
        session = self._session
        project = self.project
        lines = [*self._diff(self._edited(edit))]
        if not lines:
            return False
        if project.frozen_by:
            raise UnstatedError(f"{project.manifest} needs a change {why}, which {project.frozen_by} forbids")
        go_ahead = session.begin(f"change {project.manifest} {why}")
        session.console.say("\n".join(["the change:", *(f"    {line}" for line in lines)]))
        if not go_ahead:
            return True
        if not session.console.confirm(
            f"Write that, and have {project.tool} install?", unattended=session.console.edits
        ):
            raise Declined(f"{project.manifest} is left as it is. To do that later: {session.runner.retry}")
        file = self._edited(edit)  # the user may have saved the file while we waited for the answer
        before = self._versions()
        groups = self._groups_for(file.wanted)
        depth = len(Revisions(self._state).rows)
        target_groups = list(dict.fromkeys(group for each in file.wanted for group in each.groups))
        try:
            with all_or_nothing(self._state, project):
                Revisions(self._state).begin(project, file.texts, target_groups)
                if sync:
                    self._sync([each.spec.name for each in file.wanted], groups, depth)
                Revisions(self._state).note(depth, moved=self._changed_since(before))
        except BaseException:
            session.refresh()
            with suppress(UnstatedError):  # the tool may well be unable to install again
                if changed := self._changed_since(before):
                    self._follow_the_lock(changed, groups)
            raise
        return True

    def sync(self, wanted: Sequence[Wanted] = ()) -> None:
        """Lock and install packages that the project's file lists already."""
        with all_or_nothing(self._state, self.project):
            self._sync([each.spec.name for each in wanted], self._groups_for(wanted), None)

    def lock(self) -> None:
        """Update the lock to match the project's file, after a revision that needed no install."""
        with all_or_nothing(self._state, self.project):
            self._lock(())

    def catch_up(self) -> None:
        """Install what the project's file asks for and the environment lacks."""
        self._leaving_builds_out(self.runner.catch_up)

    def take_back(self, depth: int, *, quietly: bool = False) -> None:
        """Undo the revisions from index `depth` on, in the project's file, the lock and the environment.

        The user's later changes are kept. With `quietly`, a failure of the tool is ignored.
        """
        session = self._session
        project = self.project
        if not Revisions(self._state).rows[depth:]:
            return
        if project.frozen_by:
            raise UnstatedError(
                f"{project.frozen_by} keeps {project.lock} as it is. To take the fix back, leave that out"
            )
        if not project.program:
            raise UnstatedError(f"it takes {project.tool} to take the fix out of {project.lock}, and PATH has none")
        with turn_in(project, session.book.settings.cache_dir, session.console):
            self._take_back(depth, quietly=quietly)

    def describe(self, package: Package) -> None:
        """Write a package's dependency metadata into the project's file, so that locking does not need to build it."""
        metadata = static_metadata(self._session.index, package)
        if metadata:
            why = f"so that {package} can be locked unbuilt"
            self.revise(lambda file: self.tool.describe(file.document, metadata), why, sync=False)

    def _take_back(self, depth: int, *, quietly: bool) -> None:
        """Revert the project's file, lock the earlier versions again, and install those."""
        revisions = Revisions(self._state)
        project = self.project
        lock = self.runner.read_lock()
        moves = []
        for move in revisions.moves(depth):
            # A package that the user has moved again since stays where it is.
            if move.after in (None, lock.versions(move.name, move.platform, move.is_conda)):
                moves.append(move)
        target_groups = [Group(*group) for row in revisions.rows[depth:] for group in row["groups"]]
        texts = revisions.revert(depth, project.manifest)
        groups = [*self.runner.groups(), *(group for group in target_groups if group.member)]
        try:
            with all_or_nothing(self._state, project):
                self._lock_as_before([move for move in moves if move.before], [*dict.fromkeys(target_groups)] or [MAIN])
        except UnstatedError:
            if not quietly:
                for path, text in texts.items():
                    write_text(path, text)
                raise
        revisions.drop(depth)
        try:
            self.runner.install([move.name for move in moves], groups)
        except UnstatedError:
            if not quietly:
                raise

    def _edited(self, edit: Callable[[ProjectFile], object]) -> ProjectFile:
        """Return the project's file as it is now, with an edit applied in memory."""
        try:
            file = ProjectFile(text_of(self.project.manifest) or "", self.project)
        except ValueError as error:
            raise InputError(f"{self.project.manifest}: {error}") from None
        try:
            edit(file)
        except Uneditable as error:
            raise UnstatedError(f"{self.project.manifest}: {error}") from None
        return file

    def _diff(self, file: ProjectFile) -> Iterator[str]:
        """Yield the lines that an edit removes and adds, for the user to see."""
        for path, text in file.texts.items():
            old = text_of(self.project.root / path) or ""
            lines = list(difflib.unified_diff(old.splitlines(), text.splitlines(), lineterm="", n=0))[2:]
            if lines and len(file.texts) > 1:
                yield f"{path}:"
            yield from (line for line in lines if not line.startswith("@@"))

    def _groups_for(self, wanted: Sequence[Wanted]) -> list[Group]:
        """Return the groups to install: those already installed, and some that the wanted packages are listed in.

        The latter are the main dependency list and the groups of workspace members. `runner.groups` misses the main
        list if that was empty, and does not look for a member's groups.
        """
        target_groups = (group for each in wanted for group in each.groups if group == MAIN or group.member)
        return list(dict.fromkeys([*self.runner.groups(), *target_groups]))

    def _versions(self) -> set[tuple[str, str]]:
        return {(name, package.version) for name, package in self._session.snapshot.facts.packages.items()}

    def _changed_since(self, before: set[tuple[str, str]]) -> list[str]:
        return sorted({name for name, _ in before ^ self._versions()})

    def _follow_the_lock(self, names: Collection[str], groups: Sequence[Group]) -> None:
        """Bring these packages back to the releases that the lock has."""
        if self.tool.mirrors_its_lock:
            self.runner.lock()
        self.runner.install(names, groups)

    def _sync(self, subjects: Sequence[str], groups: Sequence[Group], depth: int | None) -> None:
        """Update the lock, and install the `subjects` and every other package whose locked version has changed.

        Unless `depth` is None, the version changes are recorded in the revision with that index.
        """
        old = self.runner.read_lock()

        def run(left_out: Collection[str]) -> None:
            self._lock(subjects)
            moves = old.moves_to(self.runner.read_lock())
            if depth is not None:
                Revisions(self._state).note(depth, locked=moves)
            self.runner.install({*subjects, *(move.name for move in moves)}, groups, left_out)

        self._leaving_builds_out(run)

    def _lock(self, subjects: Collection[str]) -> None:
        """Update the lock, and raise UnstatedError if that changes packages unrelated to the `subjects`.

        This happens if the lock was already out of date, or was made with options that we can't know.
        """
        old = self.runner.read_lock()
        project = self.project
        self.runner.lock()
        if unrelated := old.unrelated_changes_in(self.runner.read_lock(), subjects):
            raise UnstatedError(
                f"{project.tool} would also {', and '.join(unrelated[:5])}, so {project.lock} is left as it is.\n"
                f"If that is as you want it, run `{project.tool} lock` first. If the lock was made with options, "
                f"give them again: unstated exec -- {project.tool} {self.tool.install_verb} OPTIONS"
            )

    def _lock_as_before(self, moves: Sequence[Move], groups: Sequence[Group]) -> None:
        """Return the lock to the versions from before these moves.

        The old versions are pinned in the project's file for one run of the tool. The pins are then removed, since the
        tool keeps locked versions without them.
        """
        project = self.project
        revisions = Revisions(self._state)
        depth = len(revisions.rows)

        def pin(file: ProjectFile) -> None:
            for move in moves:
                operator = "<=" if len(move.before) > 1 else "=="  # a lock may have one version for each Python
                spec = Spec(move.name, f"{operator}{max(move.before, key=parse_version)}")
                conda_name = move.name if move.is_conda else ""
                file.want(Wanted(spec, False, "", conda_name=conda_name, platform=move.platform, groups=groups))

        if moves:
            revisions.begin(project, self._edited(pin).texts)
            try:
                self.runner.lock([move.name for move in moves if len(move.before) > 1])
            except Outage:
                raise
            except InstallerFailure:
                names = ", ".join(dict.fromkeys(move.name for move in moves))
                self._session.console.warn(f"{project.lock} can no longer have the earlier versions of {names}")
            revisions.revert(depth, project.manifest)
            revisions.drop(depth)
        self.runner.lock()

    def _leaving_builds_out(self, run: Callable[[Collection[str]], None]) -> None:
        """Call `run` with the packages to skip, and retry with one more skipped whenever a source build fails.

        Each such build is recorded in the journal, for the executor to do later.
        """
        session = self._session
        left_out = [name for name, entry in session.snapshot.journal.builds.items() if state_of(entry) != "done"]
        described: set[str] = set()
        while True:
            try:
                return run(left_out)
            except BuildFailure as failure:
                package = failure.package
                if not package or not package.version or package.name in described:
                    raise
                if package.name in left_out:  # so the tool builds the package in order to lock it
                    described.add(package.name)
                    self.describe(package)
                left_out.append(package.name)
                session.snapshot.journal.builds[package.name] = {
                    "package": package.name,
                    "version": package.version,
                    "state": "owed",
                    "complete": True,
                    "source": [f"{package.name}=={package.version}"],
                }
                session.snapshot.journal.save()
