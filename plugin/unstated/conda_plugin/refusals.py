"""This module explains why a conda request can't work, in terms of rules and pins. No guard's name reaches the user."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence

from conda.core.solve import get_pinned_specs
from conda.exceptions import PackagesNotFoundError, ResolvePackageNotFound

from unstated.base.errors import UnstatedError
from unstated.conda_plugin.passes import NO_SOLUTION, Solution
from unstated.conda_plugin.state import RequestState
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.obstacles import Circumstances
from unstated.model.pythons import pythons_within
from unstated.model.specs import Spec, canonical
from unstated.model.versions import from_conda, minor
from unstated.planner import wording
from unstated.planner.guards import Guard
from unstated.planner.wording import Pin


def pins_of(request: RequestState) -> list[Pin]:
    """Return the pins from the command line, conda's history, the `pinned` file and the installed Python."""
    named = {spec.name for spec in request.specs}
    sources: list[tuple[Any, str]] = [(spec, "you asked for {}") for spec in request.specs]
    sources += [(spec, "you asked for {} earlier") for name, spec in request.history.items() if name not in named]
    if not request.passes.option("ignore_pinned"):
        sources += [(spec, "the environment pins {}") for spec in get_pinned_specs(request.prefix)]
    pins = [
        Pin(request.book.names.spec(spec.name, from_conda(str(spec.version))), said.format(_typed(spec)))
        for spec, said in sources
        if spec.version
    ]
    python = request.installed.get("python")
    if python and "python" not in named:
        same_minor = request.book.names.spec("python", f"=={minor(python.version)}.*")
        pins.append(Pin(same_minor, f"the environment has Python {python.version}"))
    return pins


def _typed(spec: Any) -> str:
    """Return one of conda's match specs as a user would type it."""
    return re.sub(r"\[version=['\"]?(.*?)['\"]?\]$", r"\1", str(spec))


def explain_conflict(
    request: RequestState, guards: Sequence[Guard], unguarded: Solution, attempt: Callable[[list[Guard]], object]
) -> str:
    """Return the message for a request that has a solution only without these guards.

    `attempt` solves with some of the guards, and returns a false value if those can't be kept.
    """
    pins = pins_of(request)
    plan = request.plan(unguarded.records)
    applying = {match.rule.id: match for match in plan.matches}
    guards = [guard._replace(match=applying.get(guard.match.rule.id, guard.match)) for guard in guards]

    def actions(chosen: Sequence[Guard]) -> list[Any]:
        every = [action for guard in chosen for action in request.actions(guard.match, plan.facts)]
        return [action for action in every if not action.met] or every

    if any(wording.colliding(action, pins) for action in actions(guards)):
        return wording.conflict(actions(guards), pins, request.book, ecosystem=CONDA_CHANNELS)
    if len(guards) > 1:
        guards = [guard for guard in guards if not attempt([guard])] or guards
    # With the same packages asked for outright, the solver's explanation mentions no guard.
    outright = [guard.spell(action.spec, request.book) for guard in guards for action in actions([guard])]
    held = [guard.match.package for guard in guards if guard.match.package.conda_name in unguarded.records]
    detail = ""
    try:
        request.passes.run(more=[*outright, *(f"{package.conda_name} =={package.version}" for package in held)])
    except NO_SOLUTION as error:
        detail = "\n".join(line for line in str(error).splitlines() if "/unstated-" not in line)
    except ValueError:  # the specs contradict each other outright
        pass
    return wording.conflict(actions(guards), pins, request.book, detail, ecosystem=CONDA_CHANNELS)


def explain_obstacles(request: RequestState, error: Exception) -> None:
    """Tell the user what to type instead, if conda has not found a package whose name is a known mistake."""
    if not isinstance(error, (PackagesNotFoundError, ResolvePackageNotFound)):
        return
    asked = [
        Spec(canonical(spec.name), from_conda(str(spec.version or "")), spec.name)
        for spec in request.specs
        if not spec.get_exact_value("channel")
    ]
    channels = {part for channel in request.solver.channels for part in channel.canonical_name.split("/")}
    circumstances = Circumstances(request.passes.platform, channels=channels)
    command = request.command
    for hint in wording.after_failure(CONDA_CHANNELS, asked, circumstances, request.book):
        if hint.message not in command.hints:
            command.hints.add(hint.message)
            command.console.tell([hint])


def explain_missing_wheel(request: RequestState, error: Exception) -> None:
    """Raise UnstatedError if a solve failed because a PyPI-only package has no wheel for this Python or platform."""
    if not request.passes.listed:
        return
    from unstated.facts.index.availability import no_build, pythons_with_wheels

    pins = pins_of(request)
    index = request.passes.stubs.index
    platform = request.passes.platform
    allowed = pythons_within(pin.spec.versions for pin in pins if pin.spec.name == "python")
    for name in sorted(request.passes.listed):
        spec = next((pin.spec for pin in pins if pin.spec.name == name), request.book.names.spec(name))
        if allowed and not set(allowed) & set(pythons_with_wheels(index, spec, platform)):
            raise UnstatedError(
                f"nothing was changed: {no_build(index, request.book, spec, platform, allowed)}"
            ) from error
