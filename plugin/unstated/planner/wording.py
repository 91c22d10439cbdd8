"""This module puts a plan into words that are the same under every installer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.model.ecosystems import Ecosystem
from unstated.model.specs import Need, Spec
from unstated.model.versions import overlap
from unstated.planner.plan import Plan

if TYPE_CHECKING:
    from unstated.model.findings import Finding
    from unstated.model.obstacles import Circumstances
    from unstated.planner.actions import Match, Refuse, Require, Supply
    from unstated.planner.knowledge import Knowledge


class Pin(NamedTuple):
    """A pin holds a package to a range. It is the user's or an installed package's, and we never override it."""

    spec: Spec
    said: str  # such as "you asked for torch==2.7"


def announce(
    plan: Plan, kept: Iterable[Require], arriving: Collection[str], book: Knowledge, ecosystem: Ecosystem | None = None
) -> Iterator[Finding]:
    """Yield notes on what the rules have changed in an install's solution, and on what they will do afterwards.

    Raise UnstatedError if the install would overwrite the files of an unrelated package.
    """
    if plan.actions:
        yield from _about_actions(plan, kept, arriving, book, ecosystem)
    if any(map(book.cuda.knows, arriving)):
        from unstated.planner.cuda.stack import cuda_notes

        yield from cuda_notes(plan.facts, book, arriving)


def _about_actions(
    plan: Plan, kept: Iterable[Require], arriving: Collection[str], book: Knowledge, ecosystem: Ecosystem | None
) -> Iterator[Finding]:
    from unstated.planner.actions import Refuse

    for refusal in plan.of(Refuse):
        if refusal.match.package.name in arriving or refusal.other.name in arriving:
            raise UnstatedError(f"nothing was changed: {refusal.shortfall(book)}\n{way_out_of(refusal)}")
    lines = [
        f"{action.verb}s {action.spelled(book, ecosystem)} {action.match.reason()}"
        for action in kept
        if action.met and action.spec.name in plan.facts.packages
        if action.match.package.name in arriving or action.spec.name in arriving
    ]
    lines += [action.announcement() for action in plan.actions if action.match.package.name in arriving]
    yield from (note(line) for line in lines if line)


def note(message: str) -> Finding:
    """Return a message about a plan as a finding of the lowest severity."""
    from unstated.model.findings import NOTE, Finding

    return Finding("plan", message, NOTE)


def after_failure(
    ecosystem: Ecosystem, asked: Iterable[Spec], circumstances: Circumstances, book: Knowledge
) -> list[Finding]:
    """Return a note for each known obstacle to a request that an installer has just failed on, with what to type.

    `asked` holds the packages under the installer's own names, less those that have an address or a channel.
    """
    lines = []
    for spec in asked:
        name = (spec.written or spec.name).partition("[")[0]
        for obstacle in book.obstacles.judge(ecosystem.name, name, spec.versions, circumstances):
            lines.append(f"{name}{spec.versions}: {obstacle.why} {obstacle.remedy}")
    return [note(line) for line in dict.fromkeys(lines)]


def dropped_rule_warning(action: Require, book: Knowledge) -> Finding:
    """Return the warning for a rule that has given way to the request."""
    from unstated.model.findings import WARNING, Finding

    message = f"the request leaves no room for this: {action.shortfall(book)}"
    return Finding("unmet-rule", message, WARNING, package=action.match.package, rule=action.match.rule)


def cause(parent: object, requirement: object) -> str:
    """Return one of a resolver's reasons for finding no solution, as text such as "PARENT needs REQUIREMENT"."""
    return f"{parent} needs {requirement}" if parent else f"the request has {requirement}"


def colliding(action: Require, pins: Iterable[Pin]) -> list[Pin]:
    """Return the pins that conflict with the action's version range."""
    return [
        pin
        for pin in pins
        if pin.spec.name == action.spec.name and not overlap(pin.spec.versions, action.spec.versions)
    ]


def conflict(
    actions: Sequence[Require],
    pins: Sequence[Pin],
    book: Knowledge,
    detail: str = "",
    ecosystem: Ecosystem | None = None,
    lead: str = "nothing was changed, because the result would not work",
) -> str:
    """Return a message that says why some rules can't be satisfied, and what the user can do.

    If a pin is clearly the cause, the message mentions only that pin.
    """
    pinned = [action for action in actions if colliding(action, pins)]
    unique = {(action.match.rule.id, action.spec): action for action in reversed(pinned or actions)}
    actions = list(reversed(unique.values()))
    lines = [f"{lead}."]
    for action in actions:
        rule, package = action.match
        against = " and ".join(dict.fromkeys(pin.said for pin in colliding(action, pins)))
        objection = f", but {against}" if against else ""
        lines.append(f"  {package} needs {action.spelled(book, ecosystem)}{objection}.")
        lines.append(f"    {rule.why} [{rule.id}] {rule.source if '://' in rule.source else ''}".rstrip())
    if not pinned:
        lines.append("  No set of packages meets that and the rest of the request.")
        lines += [f"    {line}" for line in detail.strip().splitlines()]
    lines.append(f"{'Change that pin' if pinned else 'Loosen the request'}, {lifting(a.match for a in actions)}")
    return "\n".join(lines)


def overruled(
    actions: Sequence[Require], pins: Sequence[Pin], book: Knowledge, ecosystem: Ecosystem | None = None
) -> list[Finding]:
    """Return the warning, if one is due, for rules that have given way to the request."""
    if not actions:
        return []
    from unstated.model.findings import WARNING, Finding

    lead = "the request stands as it is, though the result may not work"
    return [Finding("unmet-rule", conflict(actions, pins, book, "", ecosystem, lead), WARNING)]


def way_out_of(refusal: Refuse) -> str:
    """Return advice on what the user can do about two packages that overwrite each other's files."""
    return f"Keep just one of them, {lifting([refusal.match])}"


def lifting(matches: Iterable[Match]) -> str:
    """Return the end of a sentence, which tells how to lift these rules."""
    ids = dict.fromkeys(match.rule.id for match in matches)
    return f"or lift the rule, at your own risk, with UNSTATED_SKIP={','.join(ids)}"


def reasons(matches: Iterable[Match]) -> str:
    """Return the reasons of these matched rules, each once, as one text."""
    return "; ".join(dict.fromkeys(match.reason() for match in matches))


def missing_needs(missing: Sequence[Supply], managers: Mapping[str, str], book: Knowledge, ours: str = "") -> str:
    """Return a message that names the needs that are still unmet, and says what to type.

    `managers` maps each package manager to its install command. `ours` is the `unstated` command that installs the
    needs into a side prefix, if that is possible.
    """
    lines = []
    for action in missing:
        rule, package = action.match
        lines.append(f"{package} needs {action.need}, which this machine lacks. {rule.why} [{rule.id}]")
    lines += system_commands([action.need for action in missing], managers, book)
    if ours:
        lines.append(without_root(ours))
    if not all(action.match.rule.soft for action in missing):
        lines.append(f"Install that, {lifting(action.match for action in missing)}")
    return "\n".join(lines)


def without_root(command: str) -> str:
    """Return the line that offers our own command as an alternative to the system's package manager."""
    return f"With no root, from conda-forge into this environment: {command}"


def system_commands(
    needs: Sequence[Need], managers: Mapping[str, str], book: Knowledge, conda_platform: str = ""
) -> Iterator[str]:
    """Yield the system's commands that install these needs. With a `conda_platform`, yield conda's command too."""
    providers = [book.provider(need) for need in needs]
    for manager, command in managers.items():
        names = dict.fromkeys(provider.system[manager] for provider in providers if manager in provider.system)
        with_options = [name for name in names if " --" in name]  # which would apply to every package of a command
        together = " ".join(name for name in names if name not in with_options)
        yield from (f"Type: {command} {words}" for words in (together, *with_options) if words)
        if manager == "apt":
            yield from (provider.note for provider in providers if provider.note)
    if "winget" in managers and providers:
        by_hand = ", ".join(dict.fromkeys(Need(row.name).on("win") for row in providers if "winget" not in row.system))
        if by_hand:
            yield f"We know of no winget package for {by_hand}; its makers may have an installer."
        if not all("win" in each.assumed_on or each.is_a_dll for each in providers):
            yield "Then see that its folder is on PATH, and open a new terminal."
        conda_platform = conda_platform or "win-64"  # Windows has no side prefixes to offer
    packages = dict.fromkeys(provider.conda_package(conda_platform) for provider in providers)
    if conda_platform and packages and all(packages):
        yield f"In a conda environment: conda install {' '.join(packages)}"
