"""Why a request can't work, in terms of rules and pins. No guard's name reaches the user."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence

from conda.core.solve import get_pinned_specs

from unstated.base.errors import UnstatedError
from unstated.conda_plugin.passes import NO_SOLUTION, Solution
from unstated.conda_plugin.state import RequestState
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.pythons import pythons_within
from unstated.model.versions import from_conda, minor
from unstated.planner import wording
from unstated.planner.guards import Guard
from unstated.planner.wording import Pin


def pins_of(request: RequestState) -> list[Pin]:
    """All that holds a package to a range: the command line, the history, the `pinned` file and the Python."""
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
        pins.append(
            Pin(
                request.book.names.spec("python", f"=={minor(python.version)}.*"),
                f"the environment has Python {python.version}",
            )
        )
    return pins


def _typed(spec: Any) -> str:
    return re.sub(r"\[version=['\"]?(.*?)['\"]?\]$", r"\1", str(spec))


def explain_conflict(
    request: RequestState, guards: Sequence[Guard], unguarded: Solution, attempt: Callable[[list[Guard]], object]
) -> str:
    """`attempt` tells whether some guards alone can be kept."""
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
    # Asked for outright, the same packages make the solver explain itself without a guard in the story.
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


def explain_missing_wheel(request: RequestState, error: Exception) -> None:
    """Raises, if the reason for `error` is that a PyPI-only package has no wheel for this Python or platform."""
    if not request.passes.listed:
        return
    from unstated.facts.index.availability import no_build, pythons_with_wheels

    pins = pins_of(request)
    index, platform = request.passes.stubs.index, request.passes.platform
    allowed = pythons_within(pin.spec.versions for pin in pins if pin.spec.name == "python")
    for name in sorted(request.passes.listed):
        spec = next((pin.spec for pin in pins if pin.spec.name == name), request.book.names.spec(name))
        if allowed and not set(allowed) & set(pythons_with_wheels(index, spec, platform)):
            raise UnstatedError(
                f"nothing was changed: {no_build(index, request.book, spec, platform, allowed)}"
            ) from error
