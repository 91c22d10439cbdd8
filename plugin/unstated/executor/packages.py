"""Hands Install, Constrain and Supply actions to the backends."""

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
from unstated.planner.plan import suppliers
from unstated.planner.wording import missing_needs, reasons


def install_packages(session: Session, actions: Sequence[Require], policy: UpgradePolicy | None = None) -> None:
    """One transaction for each installer, with one spec for each package."""
    for ecosystem, installer in installers_of(session).items():
        own = [action for action in actions if action.ecosystem is ecosystem]
        specs: dict[str, Spec] = {}
        for spec in [*(action.spec for action in own), *(policy.pins if policy else ())]:
            if any(action.spec.name == spec.name for action in own):
                known = specs.setdefault(spec.name, spec)
                ranges = dict.fromkeys([known.versions, spec.versions])
                specs[spec.name] = known._replace(versions=intersect(*ranges), build=known.build or spec.build)
        if specs:
            installer.install(list(specs.values()), reasons(action.match for action in own), policy)


def supply_needs(session: Session, actions: Sequence[Supply], *, despite_the_host: bool = False) -> None:
    """The host's, else each installer's, else a side prefix's. Raises UnstatedError, with the command to type."""

    def missing() -> list[Supply]:
        return [action for action in actions if not session.snapshot.needs.met(action.need)]

    for ecosystem, installer in installers_of(session).items():
        due = actions if despite_the_host and ecosystem.solves_needs else missing()
        specs = suppliers((action.need for action in due), ecosystem, session.snapshot.facts, session.book)
        if specs and installer.add(specs, reasons(action.match for action in due)) and session.dry_run:
            return
    side, failure = side_prefixes(session), ""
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
    """Shows one build or step the needs that are not the host's. `variables` are those that it has so far."""
    found: dict[str, str] = {}

    def extend(name: str, value: object, separator: str = " ", *, first: bool = False) -> None:
        parts = [found.get(name) or variables.get(name) or session.runner.variables.get(name), str(value)]
        found[name] = separator.join(filter(None, parts[::-1] if first else parts))

    for need in dict.fromkeys(needs):
        provider, path = session.book.provider(need), session.snapshot.needs.find(need)
        prefix = session.snapshot.needs.prefix_of(path)
        is_side = bool(prefix) and prefix != session.environment.prefix
        if path and provider.variable and provider.variable not in variables:
            found.update(
                {provider.variable: str(path)} if is_side or provider.variable not in session.runner.variables else {}
            )
        if path and is_side and provider.kind == "program":
            extend("PATH", path.parent, os.pathsep, first=True)
            for row in (row for row in session.book.providers.values() if row.variable and row is not provider):
                if (path.parent / row.name).exists() and not session.snapshot.needs.met(
                    Need(row.name)
                ):  # as cc is beside g++
                    found[row.variable] = str(path.parent / row.name)
        if prefix and (provider.kind != "program" or provider.library_folder != "lib"):  # as mariadb_config does
            libraries = shlex.quote(str(prefix / provider.library_folder))
            extend("CPPFLAGS", f"-I{shlex.quote(str(prefix / 'include'))}")
            extend("LDFLAGS", f"-L{libraries} -Wl,-rpath,{libraries}")
            extend("PKG_CONFIG_PATH", prefix / "lib" / "pkgconfig", os.pathsep)
    return found
