"""`unstated exec`: another installer's own command, with the rules in its solve and the executor after it."""

from __future__ import annotations

from typing import Any, Mapping, Protocol, Sequence

from unstated.base.console import Console, stop_if_warned
from unstated.base.errors import UnstatedError
from unstated.checks.change import Change
from unstated.executor.run import execute
from unstated.facts.machine.environment import Environment
from unstated.installers.session import Session
from unstated.model.facts import Facts
from unstated.model.scope import Scope
from unstated.model.specs import Spec
from unstated.planner import wording
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.repair.run import finish_install
from unstated.rulebook import Rulebook


class Wrapped(Protocol):
    """One install command of a tool that can be asked what it would do."""

    pip_settings: Mapping[str, str]
    deferred: dict[str, dict[str, Any]]  # the builds that it has been told to leave out, as journal entries
    may_import: bool

    def before(self) -> Facts:
        """Of the environment that it installs into. Raises Unresolvable if the command can't work as it is."""

    def asked(self) -> list[Spec]:
        """The packages that the user has named."""

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        """Its dry run, with these on top. Raises Unresolvable."""

    def install(self, resolved: Resolved) -> int:
        """Runs it for real, and returns its exit status."""

    def environment(self) -> Environment | None:
        """Afterwards. None if nothing was installed."""


def run_with_rules(tool: Wrapped, book: Rulebook, console: Console, *, rules_only: bool = False) -> int | None:
    """None where the tool finds no solution with no rule in force, so that it may say why itself.

    `rules_only` is for a caller that checks the result itself: nothing is inspected, and only changes are told.
    """
    try:
        resolution = Resolution(tool.before(), book)
    except Unresolvable:
        return None
    for spec in tool.asked():
        resolution.ask(spec)
    try:
        resolved = resolution.solve(tool.resolve)
    except Unresolvable as failure:
        raise UnstatedError(wording.conflict(failure.actions, resolution.pins, book)) from None
    console.tell(resolution.account(resolved, briefly=rules_only))
    stop_if_warned(book.settings.strict, "nothing was changed")
    status = tool.install(resolved)
    environment = None if status else tool.environment()
    if environment:
        arrived, pins = resolved.arriving, [pin.spec.name + pin.spec.versions for pin in resolution.pins]
        replaced = sorted(arrived & resolution.before.packages.keys())
        change = Change(sorted(resolution.roots), sorted(arrived), replaced, pins, may_import=tool.may_import)
        excused = sorted({rule_id for rule_id, _ in resolution.excused})
        changed = arrived | resolution.roots.keys()
        session = Session(
            environment,
            book,
            console,
            Scope.of_install(changed, pins=pins, excused=excused),
            pip_settings=tool.pip_settings,
        )
        if rules_only:
            execute(session, tool.deferred)
        else:
            finish_install(session, change, None, tool.deferred)
        stop_if_warned(book.settings.strict, "the packages are installed")
    return status
