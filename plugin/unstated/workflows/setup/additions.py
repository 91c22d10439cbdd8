"""This module lets the repair loop add packages to a project's request, which is then resolved again as of its date."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Callable, Mapping, Protocol, Sequence

from unstated.base.errors import UnstatedError
from unstated.facts.index.client import Unreachable
from unstated.installers.old_pip.backend import OldPip
from unstated.installers.pip.backend import Pip
from unstated.installers.policy import UpgradePolicy
from unstated.installers.runner import headline
from unstated.installers.session import Session
from unstated.installers.uv.backend import Uv
from unstated.installers.uv.origins import Origin
from unstated.installers.uv.resolver import UvResolver
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.pythons import is_old
from unstated.model.specs import Spec
from unstated.planner.actions import Match
from unstated.repair.loop import Cure, Repair
from unstated.workflows.setup.requirements import Requirements


class Amendable(Protocol):
    """This protocol is the part of `Attempt` that the repair loop uses to add packages."""

    requirements: Requirements
    session: Session
    uv: str
    tried: set[str]
    origins: dict[str, Origin]

    def may_add(self, spec: Spec) -> bool:
        """Return whether a package is absent, has not been tried, and may be added to this request."""

    def add_package(self, spec: Spec, why: str) -> bool:
        """Add a package to the request, and return whether that was possible."""

    def install_requirements(self) -> None:
        """Resolve the request, and install what the environment lacks."""

    def make_environment(self) -> None:
        """Make the environment anew from the request."""


def session_for_additions(attempt: Amendable) -> Session:
    """Return a session in which the executor's installs go through the attempt's request."""
    session = replace(attempt.session)
    kind = _OldRequestInstaller if is_old(session.environment.python_version) else _UvRequestInstaller
    session.backends = {PYPI: kind(session, attempt)}
    return session


class _RequestInstaller(Pip):
    """This backend installs with the project's own indexes and date, so that what it adds can be locked."""

    def __init__(self, session: Session, attempt: Amendable) -> None:
        super().__init__(session)
        self._attempt = attempt

    def install(
        self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None, *, causes: Sequence[Match] = ()
    ) -> None:
        """Add the specs to the request and install it. If that fails, take them out of the request again."""
        attempt = self._attempt
        whys = {spec.name: match.rule.why for match in causes for spec in match.rule.requires}
        added = []
        for spec in filter(attempt.may_add, specs):
            if attempt.add_package(spec, whys.get(spec.name, reason)):
                added.append(spec.name)
        installed = attempt.session.snapshot.facts.packages
        outgrown = [
            spec for spec in specs if spec.name in installed and not spec.contains(installed[spec.name].version)
        ]
        bounds = [entry for spec in outgrown if (entry := attempt.requirements.bound(spec))]
        if not added and not bounds:
            return
        try:
            attempt.install_requirements()
        except UnstatedError:
            attempt.requirements.take_back(added)
            attempt.requirements.lift(bounds)
            raise
        finally:
            self._session.refresh()


class _OldRequestInstaller(_RequestInstaller, OldPip):
    """This backend adds to the request, and builds with the pip of an old Python."""


class _UvRequestInstaller(_RequestInstaller, Uv):
    """This backend adds to the request, and builds with uv."""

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
        """Install the project as editable, with its build requirements from the project's own indexes."""
        uv = UvResolver(self._attempt.uv, self._attempt.requirements.repositories, folder, self._session.runner)
        uv.install_editable(
            folder,
            log,
            is_isolated=is_isolated,
            variables=variables,
            build_constraints=build_constraints,
            is_editable=is_editable,
        )


class AdditionsRepair(Repair):
    """This repair adds the packages that a project imports and its files omit. The findings' rules name them."""

    def __init__(self, attempt: Amendable, look: Callable[[], Sequence[Finding]]) -> None:
        super().__init__(session_for_additions(attempt), UpgradePolicy(frozenset()))
        self._attempt = attempt
        self._look = look

    def cures_for(self, findings: Sequence[Finding]) -> list[Cure]:
        """Return one cure for each package that may be added, with the reason of the first finding that needs it."""
        cures: dict[str, Cure] = {}
        for finding in findings:
            if finding.rule and all(map(self._attempt.may_add, finding.rule.requires)):
                cures.setdefault(finding.rule.id, Cure([Match(finding.rule, finding.package)], [finding]))
        return list(cures.values())

    def look_again(self, cures: Sequence[Cure]) -> Sequence[Finding]:
        """Return the findings after an addition. The package stays if its import fails, since another date may help.

        An added package stays installed even if its import fails, since an attempt with another date may cure that.
        """
        return self._look()

    def take_back(self, before: Mapping[str, Package], rule_ids: Sequence[str], error: UnstatedError) -> None:
        """Make the environment anew without the failed additions.

        If an index has failed to answer, end the attempt instead.
        """
        if isinstance(error, Unreachable):
            raise error
        self._attempt.make_environment()
        self.session.refresh()

    def give_up(self, cure: Cure, error: UnstatedError) -> None:
        """Tell the user, among the departures from the project's file, that a package could not be added."""
        for spec in cure.matches[0].rule.requires:
            self._attempt.tried.add(spec.name)
            self._attempt.requirements.withdraw(spec.name, headline(error))

    def keep(self, matches: Sequence[Match]) -> None:
        """Disable the inferred rules that have worked, since the request and the lock now list their packages."""
        for rule, _ in matches:
            self._attempt.tried.update(spec.name for spec in rule.requires)
            self.session.book.retract(rule.id)
