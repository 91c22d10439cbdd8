"""conda loads this module on every command, so it only registers hooks, and each hook imports the rest when called."""

from __future__ import annotations

from typing import Any, Generator, Iterator

from conda.plugins import hookimpl, types

from unstated import SETTINGS

_CHANGING = {"create", "install", "update", "remove", "env_create", "env_update"}


@hookimpl(hookwrapper=True)  # conda allows a pluggy that is too old for `wrapper`
def conda_solvers() -> Generator[None, Any, None]:
    """Replace each of conda's solvers by a subclass that keeps the rules. The names stay, so users choose nothing."""
    outcome = yield
    from unstated.conda_plugin.backend import with_rules

    found = outcome.get_result()
    outcome.force_result([[_with_backend(each, with_rules(each.backend)) for each in solvers] for solvers in found])


def _with_backend(solver: Any, backend: type) -> Any:
    """Return a copy of a solver's registration with another backend class."""
    from copy import copy

    if hasattr(solver, "_replace"):  # a named tuple, up to conda 25.5
        return solver._replace(backend=backend)
    solver = copy(solver)
    solver.backend = backend
    return solver


@hookimpl
def conda_pre_commands() -> Iterator[Any]:
    """Register the loading of the rules before each command that changes an environment."""

    def begin(name: str) -> None:
        from unstated.conda_plugin import command

        command.begin(name)

    yield types.CondaPreCommand(name="unstated", action=begin, run_for=_CHANGING)


@hookimpl
def conda_post_commands() -> Iterator[Any]:
    """Register the executor's run after each command that changes an environment."""

    def finish(name: str) -> None:
        from unstated.conda_plugin import command

        command.finish(name)

    yield types.CondaPostCommand(name="unstated", action=finish, run_for=_CHANGING)


@hookimpl
def conda_subcommands() -> Iterator[Any]:
    """Register `conda unstated`, which is the same as the `unstated` command."""

    def run(arguments: tuple[str, ...]) -> int:
        from unstated.commands import main

        return main(list(arguments), prog="conda unstated")

    yield types.CondaSubcommand(
        name="unstated", summary="Show and fix what packages need and do not state.", action=run
    )


@hookimpl
def conda_health_checks() -> Iterator[Any]:
    """Register our check in `conda doctor`, with a fixer if this conda has `--fix`."""
    from unstated.conda_plugin import health

    fixing = {"fixer": health.fix, "summary": "Check what packages need and do not state", "fix": "Run unstated fix"}
    can_fix = hasattr(types.CondaHealthCheck, "fixer")  # an older conda has no --fix
    yield types.CondaHealthCheck(name="unstated", action=health.check, **(fixing if can_fix else {}))


@hookimpl
def conda_settings() -> Iterator[Any]:
    """Register our settings, so that a .condarc takes them under `plugins:`."""
    from conda.common.configuration import PrimitiveParameter

    for name in SETTINGS:
        parameter = PrimitiveParameter("", element_type=str)
        yield types.CondaSetting(f"unstated_{name}", f"The same as UNSTATED_{name.upper()}.", parameter)
