"""This module runs another installer's request: it applies the rules to the resolve, and then runs the executor."""

from __future__ import annotations

from unstated.base.console import Console, stop_if_warned
from unstated.checks.change import Change
from unstated.executor.run import execute
from unstated.installers.protocol import ToolResolver
from unstated.installers.session import Session
from unstated.installers.solving import solve_with_rules
from unstated.model.scope import Scope
from unstated.planner.search import Unresolvable
from unstated.repair.run import finish_install
from unstated.rulebook import Rulebook


def run_with_rules(tool: ToolResolver, book: Rulebook, console: Console, *, rules_only: bool = False) -> int | None:
    """Resolve and install a tool's request under the rules, and return the tool's exit status.

    Return None if the tool finds no solution even without the rules, so that the tool can report the cause itself.
    `rules_only` is for a caller that checks the result itself: no checks are run, and only changes are reported.
    """
    try:
        resolution, resolved = solve_with_rules(tool, book)
    except Unresolvable:
        return None
    console.tell(resolution.account(resolved, briefly=rules_only))
    stop_if_warned(book.settings.strict, "nothing was changed")
    status = tool.install(resolved)
    environment = None if status else tool.environment()
    if environment:
        arrived = resolved.arriving
        pins = [pin.spec.name + pin.spec.versions for pin in resolution.pins]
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
