"""A project's file is revised, its tool locks and installs, and all that can be taken back."""

from __future__ import annotations

import difflib
import re
from contextlib import suppress
from typing import Callable, Collection, Iterator, Sequence

from unstated.base.errors import InputError, UnstatedError
from unstated.facts.index.sdists import static_metadata
from unstated.facts.machine.project import PIXI, POETRY, UV, Project
from unstated.installers.declared.groups import MAIN, Group
from unstated.installers.declared.locks import Move
from unstated.installers.project.document import Uneditable
from unstated.installers.project.files import ProjectFile, Wanted
from unstated.installers.project.revisions import Revisions, all_or_nothing, text_of, write_text
from unstated.installers.project.runner import Refused, Runner
from unstated.installers.project.turns import turn_in
from unstated.installers.session import Session
from unstated.model.facts import SOURCE, Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import parse_version

# Each makes the environment.
MAKE = {UV: ["venv"], POETRY: ["run", "python", "-c", "pass"], PIXI: ["install"]}


class Declined(UnstatedError):
    """The user has said no."""


def failed_build(output: str) -> Package | None:
    """Returns the package that uv says it could not build."""
    found = re.search(r"Failed to (?:download and )?build\s+`([\w.-]+)==([^`]+)`", output)
    return Package(canonical(found[1]), found[2], SOURCE) if found else None


class Tool:
    """It stands for uv, Poetry or pixi, in one project."""

    def __init__(self, session: Session, project: Project) -> None:
        self._session, self.project, self._state = session, project, session.environment.state
        self.runner = Runner(session, project)

    def revise(self, edit: Callable[[ProjectFile], object], why: str, *, sync: bool = True) -> bool:
        """Shows the diff and asks, or returns False if there is none. A failure leaves the files as they were."""
        session, project = self._session, self.project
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
        before, groups, depth = self._versions(), self._groups_for(file.wanted), len(Revisions(self._state).rows)
        homes = list(dict.fromkeys(group for each in file.wanted for group in each.groups))
        try:
            with all_or_nothing(self._state, project):
                Revisions(self._state).begin(project, file.texts, homes)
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
        """Locks and installs these, where the file has them already."""
        with all_or_nothing(self._state, self.project):
            self._sync([each.spec.name for each in wanted], self._groups_for(wanted), None)

    def lock(self) -> None:
        """Locks after a revision that needed no install."""
        with all_or_nothing(self._state, self.project):
            self._lock(())

    def catch_up(self) -> None:
        """Installs what the file asks for, and the environment lacks."""
        self._leaving_builds_out(self.runner.catch_up)

    def take_back(self, depth: int, *, quietly: bool = False) -> None:
        """Takes the revisions from this one on out of the file and the lock. What the user has done since stays."""
        session, project = self._session, self.project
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
        """Writes down what it requires, so that the tool need not build it to find out."""
        metadata = static_metadata(self._session.index, package)
        if metadata:
            self.revise(lambda file: file.describe(metadata), f"so that {package} can be locked unbuilt", sync=False)

    def _take_back(self, depth: int, *, quietly: bool) -> None:
        revisions, project = Revisions(self._state), self.project
        lock = self.runner.read_lock()
        moves = [m for m in revisions.moves(depth) if m.after in (None, lock.versions(m.name, m.platform, m.is_conda))]
        homes = [Group(*group) for row in revisions.rows[depth:] for group in row["groups"]]
        texts = revisions.revert(depth, project.manifest)
        groups = [*self.runner.groups(), *(group for group in homes if group.member)]
        try:
            with all_or_nothing(self._state, project):
                self._lock_as_before([move for move in moves if move.before], [*dict.fromkeys(homes)] or [MAIN])
        except UnstatedError:
            if not quietly:
                for path, text in texts.items():
                    write_text(path, text)
                raise
        revisions.drop(depth)
        with suppress(*[UnstatedError] if quietly else []):
            self.runner.install([move.name for move in moves], groups)

    def _edited(self, edit: Callable[[ProjectFile], object]) -> ProjectFile:
        try:
            file = ProjectFile.of(text_of(self.project.manifest) or "", self.project)
        except ValueError as error:
            raise InputError(f"{self.project.manifest}: {error}") from None
        try:
            edit(file)
        except Uneditable as error:
            raise UnstatedError(f"{self.project.manifest}: {error}") from None
        return file

    def _diff(self, file: ProjectFile) -> Iterator[str]:
        for path, text in file.texts.items():
            old = text_of(self.project.root / path) or ""
            lines = list(difflib.unified_diff(old.splitlines(), text.splitlines(), lineterm="", n=0))[2:]
            yield from [f"{path}:"] if lines and len(file.texts) > 1 else []
            yield from (line for line in lines if not line.startswith("@@"))

    def _groups_for(self, wanted: Sequence[Wanted]) -> list[Group]:
        """An empty main list can't be told by its packages, and a member's groups are not looked for."""
        homes = (group for each in wanted for group in each.groups if group == MAIN or group.member)
        return list(dict.fromkeys([*self.runner.groups(), *homes]))

    def _versions(self) -> set[tuple[str, str]]:
        return {(name, package.version) for name, package in self._session.snapshot.facts.packages.items()}

    def _changed_since(self, before: set[tuple[str, str]]) -> list[str]:
        return sorted({name for name, _ in before ^ self._versions()})

    def _follow_the_lock(self, names: Collection[str], groups: Sequence[Group]) -> None:
        if self.project.tool == PIXI:
            self.runner.lock()
        self.runner.install(names, groups)

    def _sync(self, subjects: Sequence[str], groups: Sequence[Group], depth: int | None) -> None:
        old = self.runner.read_lock()

        def run(left_out: Collection[str]) -> None:
            self._lock(subjects)
            moves = old.moves_to(self.runner.read_lock())
            if depth is not None:
                Revisions(self._state).note(depth, locked=moves)
            self.runner.install({*subjects, *(move.name for move in moves)}, groups, left_out)

        self._leaving_builds_out(run)

    def _lock(self, subjects: Collection[str]) -> None:
        """The tool moves more if the lock is behind the file, or was made with options that we can't know."""
        old, project = self.runner.read_lock(), self.project
        self.runner.lock()
        if strays := old.strays_in(self.runner.read_lock(), subjects):
            verb = "sync" if project.tool == UV else "install"
            raise UnstatedError(
                f"{project.tool} would also {', and '.join(strays[:5])}, so {project.lock} is left as it is.\n"
                f"If that is as you want it, run `{project.tool} lock` first. If the lock was made with options, "
                f"give them again: unstated exec -- {project.tool} {verb} OPTIONS"
            )

    def _lock_as_before(self, moves: Sequence[Move], groups: Sequence[Group]) -> None:
        """Pins the earlier versions for one run of the tool, which then keeps them of its own accord."""
        project, revisions = self.project, Revisions(self._state)
        depth = len(revisions.rows)

        def pin(file: ProjectFile) -> None:
            for move in moves:
                versions = f"{'<=' if move.before[1:] else '=='}{max(move.before, key=parse_version)}"
                conda_name = move.name if move.is_conda else ""
                file.want(Wanted(Spec(move.name, versions), False, "", "", conda_name, move.platform, groups))

        if moves:
            revisions.begin(project, self._edited(pin).texts)
            try:
                self.runner.lock([move.name for move in moves if move.before[1:]])
            except Refused:
                names = ", ".join(dict.fromkeys(move.name for move in moves))
                self._session.console.warn(f"{project.lock} can no longer have the earlier versions of {names}")
            revisions.revert(depth, project.manifest)
            revisions.drop(depth)
        self.runner.lock()

    def _leaving_builds_out(self, run: Callable[[Collection[str]], None]) -> None:
        """A source build that fails under uv is left out, and to the executor."""
        session = self._session
        left_out = [name for name, entry in session.snapshot.journal.builds.items() if entry.get("state") != "done"]
        described: set[str] = set()
        while True:
            try:
                return run(left_out)
            except Refused as error:
                package = failed_build(error.output) if self.project.tool == UV else None
                if not package or package.name in described:
                    raise
                if package.name in left_out:  # so it is for the lock that uv builds it
                    described.add(package.name)
                    self.describe(package)
                left_out.append(package.name)
                entry = {"package": package.name, "version": package.version, "state": "owed", "complete": True}
                session.snapshot.journal.builds[package.name] = {
                    **entry,
                    "source": [f"{package.name}=={package.version}"],
                }
                session.snapshot.journal.save()
