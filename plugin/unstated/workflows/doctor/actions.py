"""This module finds what an environment lacks: pending actions, and what its packages' own metadata asks for."""

from __future__ import annotations

from typing import Iterator

from unstated.checks.judge import OWNED_TWICE, UNINSTALLED
from unstated.checks.snapshot import Snapshot
from unstated.executor.actions import pending
from unstated.facts.index.files import applicable
from unstated.facts.machine.environment import fix_command
from unstated.facts.machine.host import package_managers
from unstated.facts.machine.installed import declared_requirements
from unstated.installers import wheel_installer
from unstated.installers.runner import Runner
from unstated.installers.session import Session
from unstated.model.findings import ERROR, NOTE, WARNING, Finding, Severity
from unstated.model.source import Place
from unstated.model.specs import Need
from unstated.planner import wording
from unstated.planner.actions import Action, Concern, Refuse, RestoreFiles, RunStep, Supply
from unstated.planner.effects import can_install, side_supplier

_CODES = {Concern.UNMET_NEED: "unmet-rule", Concern.SHARED_FILES: OWNED_TWICE, Concern.WORK_NOT_DONE: "step-not-done"}


def check_actions(session: Session) -> Iterator[Finding]:
    """Yield a finding for each of the executor's pending actions, without repeats, and for an unfinished rollback."""
    found = (_finding(action, session) for action in pending(session))
    yield from {(each.code, each.package.name, each.message): each for each in found}.values()
    marker = session.environment.state_files.rolling_back
    if marker.exists():
        advice = f"To finish it: {session.runner.retry}"
        yield Finding("rollback-not-done", "a rollback was interrupted", place=Place.at(marker.path), advice=advice)


def advice_for(needs: list[Need], snapshot: Snapshot, runner: Runner) -> str:
    """Return the system's command for the needs that no installer here can meet, or else our own command."""
    beyond = [need for need in needs if not can_install(need, snapshot.facts, snapshot.book)]
    lines = [*wording.system_commands(beyond, package_managers(), snapshot.book)]
    if beyond and all(side_supplier(need, snapshot.facts, snapshot.book) for need in beyond):
        lines.append(wording.without_root(fix_command(snapshot.environment, "--yes")))
    return "\n".join(lines) or f"To fix it: {runner.retry}"


def _finding(action: Action, session: Session) -> Finding:
    """Return the finding that presents one pending action."""
    rule, package = action.match
    if isinstance(action, Refuse):
        advice = wording.way_out_of(action)
    else:
        needs = [action.need] if isinstance(action, Supply) else []
        advice = advice_for(needs, session.snapshot, session.runner)
    severity = _severity(action, session)
    _, folder = session.snapshot.owners.distributions.get(package.name, ("", session.environment.prefix))
    return Finding(
        _CODES[action.concern],
        action.shortfall(session.book),
        severity,
        Place.at(folder),
        package,
        rule if rule.id else None,
        advice=advice,
        sure=severity != NOTE,
    )


def _severity(action: Action, session: Session) -> Severity:
    rule = action.match.rule
    if rule.soft or rule.partial or isinstance(action, RestoreFiles):
        return NOTE
    if isinstance(action, RunStep):
        is_verifiable = action.name in session.snapshot.journal.steps or action.step.check or action.step.outputs
        return ERROR if is_verifiable else WARNING  # the user may have run it by hand
    return ERROR


def check_requirements(session: Session) -> Iterator[Finding]:
    """Yield a finding for each declared requirement of a pip package that the environment does not meet.

    conda packages are left out, since they often differ from their Python metadata on purpose.
    """
    facts = session.snapshot.facts
    found = session.snapshot.owners.distributions
    for name, (_, folder) in found.items():
        package = facts.packages.get(name)
        if not package or package.ecosystem.solves_needs:
            continue
        lines = [line for line in declared_requirements(folder) if "extra ==" not in line]
        for spec in applicable(lines, facts.platform, facts.python):
            other = facts.packages.get(spec.name)
            is_covered = any(variant in facts.packages for variant in session.book.variants(spec.name))
            if not is_covered and not (other and spec.contains(found.get(spec.name, [other.version])[0])):
                instead = f"and {other} is installed" if other else "which is not installed"
                message = f"{package} requires {spec}, {instead}"
                advice = f"To install it: {wheel_installer(session).command([spec])}"
                yield Finding(UNINSTALLED, message, WARNING, Place.at(folder / "METADATA"), package, advice=advice)
