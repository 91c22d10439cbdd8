"""This module hands Install, Constrain and Supply actions to the backends."""

from __future__ import annotations

import os
import shlex
from typing import Iterable, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.facts.machine.environment import fix_command
from unstated.facts.machine.host import package_managers
from unstated.installers import installers_of, side_prefixes
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.specs import Need, Spec
from unstated.model.versions import intersect
from unstated.planner.actions import Require, Supply
from unstated.planner.effects import suppliers
from unstated.planner.wording import missing_needs, reasons


def install_packages(session: Session, actions: Sequence[Require], policy: UpgradePolicy | None = None) -> None:
    """Install what the actions ask for, in one transaction for each backend, with their ranges and the pins merged."""
    for ecosystem, installer in installers_of(session).items():
        own = [action for action in actions if action.ecosystem is ecosystem]
        specs: dict[str, Spec] = {}
        for spec in [*(action.spec for action in own), *(policy.pins if policy else ())]:
            if any(action.spec.name == spec.name for action in own):
                known = specs.setdefault(spec.name, spec)
                ranges = dict.fromkeys([known.versions, spec.versions])
                specs[spec.name] = known._replace(versions=intersect(*ranges), build=known.build or spec.build)
        if specs:
            causes = [action.match for action in own]
            installer.install(list(specs.values()), reasons(causes), policy, causes=causes)


def supply_needs(session: Session, actions: Sequence[Supply], *, despite_the_host: bool = False) -> None:
    """Meet each need from the host, or else from a backend, or else from a side prefix.

    Raise UnstatedError, with the command to type, for a need that is still not met. With `despite_the_host`, conda's
    package is installed into a conda environment even if the host meets the need.
    """

    def missing() -> list[Supply]:
        return [action for action in actions if not session.snapshot.needs.met(action.need)]

    for ecosystem, installer in installers_of(session).items():
        due = actions if despite_the_host and ecosystem.solves_needs else missing()
        specs = suppliers((action.need for action in due), ecosystem, session.snapshot.facts, session.book)
        causes = [action.match for action in due]
        if specs and installer.add(specs, reasons(causes), causes=causes) and session.dry_run:
            return
    side = side_prefixes(session)
    failure = ""
    try:
        if side.supply(missing()) and session.dry_run:
            return
    except UnstatedError as error:
        failure = f"{error}\n"
    side.count_users(actions)
    if missing():
        is_on_offer = not failure and not session.console.yes and side.offers(action.need for action in missing())
        ours = fix_command(session.environment, "--yes") if is_on_offer else ""
        text = missing_needs(missing(), package_managers(), session.book, ours)
        raise UnstatedError(f"{failure}{text}" if ours else f"{failure}{text}\nTo retry: {session.runner.retry}")


def variables_for(session: Session, needs: Iterable[Need], variables: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables through which a build or a step finds its programs and libraries.

    These include PATH, CPPFLAGS and LDFLAGS for what lies in a conda or side prefix. `variables` are those that the
    build or the step has so far.
    """
    inherited, finder = session.runner.variables, session.snapshot.needs
    found: dict[str, str] = {}

    def current(name: str) -> str:
        return found.get(name) or variables.get(name) or inherited.get(name, "")

    def append(name: str, value: object, separator: str = " ") -> None:
        found[name] = separator.join(filter(None, [current(name), str(value)]))

    for need in dict.fromkeys(needs):
        provider = session.book.provider(need)
        path = finder.find(need)
        prefix = finder.prefix_of(path)
        is_side = bool(prefix) and prefix != session.environment.prefix
        is_unset = provider.variable not in variables and (is_side or provider.variable not in inherited)
        if path and provider.variable and is_unset:
            found[provider.variable] = str(path)
        if path and is_side and provider.kind == "program":
            found["PATH"] = os.pathsep.join(filter(None, [str(path.parent), current("PATH")]))
            for other in session.book.providers.values():  # such as cc, which lies beside g++
                is_beside = other.variable and other is not provider and (path.parent / other.name).exists()
                if is_beside and not finder.met(Need(other.name)):
                    found[other.variable] = str(path.parent / other.name)
        if prefix and (provider.kind != "program" or provider.library_folder != "lib"):  # as mariadb_config does
            libraries = shlex.quote(str(prefix / provider.library_folder))
            append("CPPFLAGS", f"-I{shlex.quote(str(prefix / 'include'))}")
            append("LDFLAGS", f"-L{libraries} -Wl,-rpath,{libraries}")
            append("PKG_CONFIG_PATH", prefix / "lib" / "pkgconfig", os.pathsep)
    return found
