"""This backend installs packages by editing a project's file. It delegates other work to the backend it wraps."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Sequence

from unstated.base.console import command_line
from unstated.checks.trees import Tree
from unstated.facts.machine.project import Project
from unstated.facts.manifests.declarations import locked_versions, requirements_of
from unstated.facts.manifests.markers import all_of
from unstated.installers.declared.conditions import is_for_some_targets, marker_of
from unstated.installers.declared.groups import fewest, groups_with
from unstated.installers.failures import InstallerFailure, Outage
from unstated.installers.policy import UpgradePolicy
from unstated.installers.project.files import ProjectFile
from unstated.installers.project.reviser import Reviser
from unstated.installers.project.revisions import Revisions
from unstated.installers.project_tools.requirements import MAIN, Group, Wanted
from unstated.installers.protocol import Installer, Release, Staged
from unstated.installers.session import Session
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.rules import Conditions, CudaTopic
from unstated.model.specs import Need, Spec
from unstated.model.versions import clauses, minor
from unstated.planner.actions import Match, Require
from unstated.planner.wording import reasons

_SYSTEMS = {"linux": "linux", "osx": "darwin", "win": "win32"}


def platform_marker(platforms: Sequence[str]) -> str:
    """Return the environment marker for these conda subdirs or operating systems."""
    systems = dict.fromkeys(_SYSTEMS[platform.partition("-")[0]] for platform in platforms)
    return " or ".join(f"sys_platform == '{system}'" for system in systems)


def _marker(when: Conditions) -> str:
    """Return a rule's conditions as an environment marker.

    A lock is for every Python and platform of the project, and a package that a rule adds may exist only for the rule's
    own.
    """
    parts = [f"python_version {operator} '{version}'" for operator, version in clauses(when.python)]
    systems = platform_marker(when.platform)
    if parts and " or " in systems:
        parts.append(f"({systems})")
    elif systems:
        parts.append(systems)
    return " and ".join(parts)


class InProject:
    """InProject is an Installer that writes specs into a project's file, instead of passing them to `inner`.

    In a frozen project, whose lock may not change (as under `--frozen` or `--locked`), the `inner` backend does
    everything.
    """

    def __init__(self, session: Session, project: Project, inner: Installer) -> None:
        self.ecosystem = inner.ecosystem
        self._session = session
        self._project = project
        self._inner = inner
        self._reviser = Reviser(session, project)
        self._tool = self._reviser.tool

    def command(self, specs: Sequence[Spec]) -> str:
        spelled = [self.ecosystem.spell(spec, self._session.book.names) for spec in specs]
        return command_line(self._tool.add_command(spelled, is_conda=self.ecosystem is not PYPI))

    def pins(self) -> list[Spec]:
        facts = self._session.snapshot.facts
        return [spec for spec in requirements_of(self._project) if spec.versions and facts.has(spec)]

    def install(
        self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None, causes: Sequence[Match] = ()
    ) -> None:
        """Write the specs into the project's file, and have its tool install them.

        If they can't be locked for all of the project's Pythons, they are written for this environment's alone.
        """
        session = self._session
        if self._project.frozen_by:
            if not all(map(session.snapshot.facts.has, specs)):
                self._inner.install(specs, reason, policy)
            return
        wanted = [self._wanted(spec, reason, causes) for spec in specs]
        try:
            self._revise(wanted, reason, causes)
        except InstallerFailure as failure:
            if isinstance(failure, Outage) or not self._tool.blames_another_python(failure):
                raise
            marker = f"python_version == '{minor(session.snapshot.facts.python or '')}'"
            self._revise([each._replace(marker=all_of(each.marker, marker)) for each in wanted], reason, causes)
        # The tool installs no package that the lock lacks, such as one that came by hand.
        left = [each.spec for each in wanted if not session.snapshot.facts.has(each.spec)]
        if left and not session.dry_run:
            self._inner.install(left, reason, policy)

    def add(self, specs: Sequence[Spec], reason: str, causes: Sequence[Match] = ()) -> bool:
        """Write packages that hold programs or libraries into the project's file, for this platform alone."""
        if self._project.frozen_by:
            return self._inner.add(specs, reason)
        platform = self._session.snapshot.facts.platform
        marker = platform_marker([platform])
        wanted = [self._wanted(spec, reason, causes)._replace(marker=marker, platform=platform) for spec in specs]
        self._revise(wanted, reason, causes)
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

    def releases(self, package: Package) -> list[Release]:
        return self._inner.releases(package)

    def opened(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        return self._inner.opened(release, top)

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        return self._inner.stage(wanted, folder)

    def _wanted(self, spec: Spec, reason: str, causes: Sequence[Match]) -> Wanted:
        """Return how the file is to ask for a spec: in which groups, under which conditions, and with which comment."""
        snapshot = self._session.snapshot
        installed = snapshot.facts.packages
        rule_ids = {match.rule.id for match in causes}
        actions = [
            each for each in snapshot.plan.of(Require) if each.spec.name == spec.name and each.match.rule.id in rule_ids
        ]
        # An inferred rule is in the plan only once it has been kept, so it has no action there yet.
        users = [match.package.name for match in [each.match for each in actions] or causes]
        users = [name for name in users if name in installed]
        is_new = spec.name not in installed or spec.name not in (locked_versions(self._project) or installed)
        # A new line holds only where the packages that need it are installed: elsewhere its package may not exist.
        is_listed = any(each.name == spec.name for each in requirements_of(self._project))
        gets_a_line = is_new or not (self._tool.has_constraints or is_listed)
        followed = users if gets_a_line else []
        when = actions[0].match.rule.when if len(actions) == 1 else Conditions()
        is_for_this_platform = when.platform or is_for_some_targets(followed, snapshot, self._tool)
        return Wanted(
            spec,
            is_new,
            reason=" ".join((reasons(each.match for each in actions) or reason).split()),
            marker=all_of(_marker(when), marker_of(followed, snapshot, self._tool)),
            conda_name=self._session.book.names.conda(spec) if self.ecosystem is not PYPI else "",
            platform=snapshot.facts.platform if is_for_this_platform else "",
            groups=self._groups(spec, users, is_new=is_new),
        )

    def _groups(self, spec: Spec, users: Sequence[str], *, is_new: bool) -> Sequence[Group]:
        """Return the dependency groups in which to list a spec. `users` names the packages that need it.

        A package that only development tools need stays out of the main dependency list.
        """
        snapshot = self._session.snapshot
        own = groups_with(spec.name, snapshot, self._tool)
        of_users = [group for name in users for group in groups_with(name, snapshot, self._tool)]
        if of_users and (is_new or MAIN in own):
            return fewest(of_users)
        return own

    def _revise(self, wanted: Sequence[Wanted], reason: str, causes: Sequence[Match]) -> None:
        """Write the wanted packages into the project's file, and install them.

        If the choice of packages depends on CUDA, the driver's CUDA version is written too, for a tool that needs it.
        """
        facts = self._session.snapshot.facts
        is_about_cuda = any(match.rule.cuda_topic not in (None, CudaTopic.PAIR) for match in causes)
        gpu = facts.gpu() if is_about_cuda or any(each.spec.build for each in wanted) else None

        def edit(file: ProjectFile) -> None:
            for each in wanted:
                file.want(each)
            if gpu:
                self._tool.need_cuda(file.document, gpu.cuda, facts.platform)

        if not self._reviser.revise(edit, reason) and not self._session.dry_run:
            self._reviser.sync(wanted)  # the file has all of that already, so the lock is behind

    def _take_back(self, packages: Sequence[Package]) -> None:
        """Undo the latest revisions of the project's file, for as long as each one changed one of these packages."""
        rows = Revisions(self._session.environment.state).rows
        names = {package.name for package in packages}
        depth = len(rows)
        while depth and not self._project.frozen_by and names.intersection(rows[depth - 1].get("moved", ())):
            depth -= 1
            names.difference_update(rows[depth]["moved"])
        self._reviser.take_back(depth)
