"""The backend for a project. What changes the environment goes through its file; the rest is another backend's."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Sequence

from unstated.base.console import command_line
from unstated.checks.trees import Tree
from unstated.facts.machine.project import PIXI, POETRY, Project
from unstated.facts.manifests.markers import all_of
from unstated.installers.declared.conditions import is_for_some_targets, marker_of
from unstated.installers.declared.groups import MAIN, Group, fewest, groups_with
from unstated.installers.policy import UpgradePolicy
from unstated.installers.project.files import ProjectFile, Wanted
from unstated.installers.project.revisions import Revisions
from unstated.installers.project.runner import Refused
from unstated.installers.project.tool import Tool
from unstated.installers.protocol import Installer, Release, Staged
from unstated.installers.session import Session
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.rules import Conditions
from unstated.model.specs import Need, Spec
from unstated.model.versions import clauses, minor
from unstated.planner.actions import Match, Require

_SYSTEMS = {"linux": "linux", "osx": "darwin", "win": "win32"}


def platform_marker(platforms: Sequence[str]) -> str:
    """For these subdirs or operating systems."""
    systems = dict.fromkeys(_SYSTEMS[platform.partition("-")[0]] for platform in platforms)
    return " or ".join(f"sys_platform == '{system}'" for system in systems)


def _marker(when: Conditions) -> str:
    """A lock is for every Python and platform of the project, and what a rule adds may exist only for its own."""
    parts = [f"python_version {operator} '{version}'" for operator, version in clauses(when.python)]
    systems = platform_marker(when.platform)
    return " and ".join([*parts, f"({systems})" if parts and " or " in systems else systems] if systems else parts)


class InProject:
    """It is an Installer of the packages that `inner` would install, and leaves all to that in a frozen project."""

    def __init__(self, session: Session, project: Project, inner: Installer) -> None:
        self._session, self._project, self._inner = session, project, inner
        self._tool, self.ecosystem = Tool(session, project), inner.ecosystem

    def command(self, specs: Sequence[Spec]) -> str:
        pypi = ["--pypi"] if self._project.tool == PIXI and self.ecosystem is PYPI else []
        spelled = (self.ecosystem.spell(spec, self._session.book.names) for spec in specs)
        return command_line([self._project.tool, "add", *pypi, *spelled])

    def pins(self) -> list[Spec]:
        return [
            spec for spec in self._project.requirements() if spec.versions and self._session.snapshot.facts.has(spec)
        ]

    def install(
        self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None, causes: Sequence[Match] = ()
    ) -> None:
        """If that can't be locked for all the project's Pythons, it is for this one alone."""
        if self._project.frozen_by:
            if not all(map(self._session.snapshot.facts.has, specs)):
                self._inner.install(specs, reason, policy)
            return
        session, wanted = self._session, [self._wanted(spec, reason) for spec in specs]
        try:
            self._revise(wanted, reason)
        except Refused as error:
            if self._project.tool == PIXI or not error.is_for_another_python:
                raise
            marker = f"python_version == '{minor(session.snapshot.facts.python or '')}'"
            self._revise([each._replace(marker=all_of(each.marker, marker)) for each in wanted], reason)
        # The tool installs no package that the lock lacks, such as one that came by hand.
        left = [each.spec for each in wanted if not session.snapshot.facts.has(each.spec) and not session.dry_run]
        if left:
            self._inner.install(left, reason, policy)

    def add(self, specs: Sequence[Spec], reason: str, causes: Sequence[Match] = ()) -> bool:
        if self._project.frozen_by:
            return self._inner.add(specs, reason)
        platform = self._session.snapshot.facts.platform
        wanted = (self._wanted(spec, reason) for spec in specs)
        self._revise([each._replace(marker=platform_marker([platform]), platform=platform) for each in wanted], reason)
        return True

    def remove(self, packages: Sequence[Package]) -> None:
        self._take_back(packages)
        left = [package for package in packages if package.name in self._session.snapshot.facts.packages]
        if left:
            self._inner.remove(left)

    def put_back(self, packages: Sequence[Package]) -> None:
        self._take_back(packages)
        left = [each for each in packages if not self._session.snapshot.facts.has(Spec(each.name, f"=={each.version}"))]
        if left:
            self._inner.put_back(left)

    def restore_files(self, package: Package, damaged: Sequence[Path]) -> None:
        self._inner.restore_files(package, damaged)

    def recover(self) -> None:
        self._inner.recover()
        session, depth = self._session, Revisions(self._session.environment.state).unfinished
        if depth is not None and session.begin(f"take back a change to {self._project.manifest} that was interrupted"):
            self._tool.take_back(depth, quietly=True)

    def releases(self, package: Package) -> list[Release]:
        return self._inner.releases(package)

    def opened(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        return self._inner.opened(release, top)

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        return self._inner.stage(wanted, folder)

    def _wanted(self, spec: Spec, reason: str) -> Wanted:
        session, locked = self._session, self._project.locked()
        causes = [match for match in session.snapshot.plan.matches if f"[{match.rule.id}]" in reason]
        actions = [
            each for each in session.snapshot.plan.of(Require) if each.spec.name == spec.name and each.match in causes
        ]
        is_new = (
            spec.name not in (locked or session.snapshot.facts.packages)
            or spec.name not in session.snapshot.facts.packages
        )
        # An inferred rule is in the plan only once it is kept, so its package is known by the reason alone.
        users = [each.match.package.name for each in actions] or [match.package.name for match in causes]
        users = users or [
            name for name, package in session.snapshot.facts.packages.items() if f"for {package}" in reason
        ]
        why = "; ".join(dict.fromkeys(each.match.reason() for each in actions)) or reason
        when = actions[0].match.rule.when if len(actions) == 1 else Conditions()
        # Elsewhere the package may not even exist. Under Poetry and pixi a bound is a dependency too.
        project = self._project
        is_listed = any(each.name == spec.name for each in project.requirements())
        followed = users if is_new or (project.tool in (POETRY, PIXI) and not is_listed) else []
        return Wanted(
            spec,
            is_new,
            " ".join(why.split()),
            all_of(_marker(when), marker_of(followed, session, project)),
            session.book.names.conda(spec) if self.ecosystem is not PYPI else "",
            session.snapshot.facts.platform if when.platform or is_for_some_targets(followed, session, project) else "",
            self._groups(spec, users, is_new=is_new),
        )

    def _groups(self, spec: Spec, users: Sequence[str], *, is_new: bool) -> Sequence[Group]:
        """What only a development tool needs is kept out of the other installs."""
        own = groups_with(spec.name, self._session, self._project)
        theirs = [group for name in users for group in groups_with(name, self._session, self._project)]
        if not theirs or not (is_new or MAIN in own):
            return own
        return fewest(theirs)

    def _revise(self, wanted: Sequence[Wanted], reason: str) -> None:
        gpu = (
            self._session.snapshot.facts.gpu()
            if any(each.spec.build or "[cuda-" in each.reason for each in wanted)
            else None
        )

        def edit(file: ProjectFile) -> None:
            for each in wanted:
                file.want(each)
            if gpu:
                file.need_cuda(gpu.cuda, self._session.snapshot.facts.platform)

        if not self._tool.revise(edit, reason) and not self._session.dry_run:  # the file has it, and the lock is behind
            self._tool.sync(wanted)

    def _take_back(self, packages: Sequence[Package]) -> None:
        """The latest revisions, as far as they have moved these."""
        rows, names = Revisions(self._session.environment.state).rows, {package.name for package in packages}
        depth = len(rows)
        while depth and not self._project.frozen_by and names.intersection(rows[depth - 1].get("moved", ())):
            depth -= 1
            names.difference_update(rows[depth]["moved"])
        self._tool.take_back(depth)
