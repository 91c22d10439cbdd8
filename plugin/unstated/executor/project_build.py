"""This module installs the user's own project, with the same recipes and retries as any other source build."""

from __future__ import annotations

from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.executor.packages import install_packages, supply_needs
from unstated.executor.recipe import Recipe
from unstated.executor.retries import Retries
from unstated.facts.index.client import Unreachable
from unstated.installers import wheel_installer
from unstated.installers.failures import BuildFailure, InstallerFailure, Outage
from unstated.installers.session import Session
from unstated.model.rules import Rule
from unstated.model.specs import Spec
from unstated.planner.actions import BuildProject, Match
from unstated.planner.plan import requirements_of
from unstated.rulebook.learned import inferred_rule

_DEVELOP = ("setup.py", "develop", "--no-deps")


class Way(Enum):
    """A way is how a project has been installed. Its value is the command that does the same by hand."""

    ISOLATED = "pip install --no-deps -e ."
    IN_THE_ENVIRONMENT = "pip install --no-deps --no-build-isolation -e ."
    DEVELOP = f"python {' '.join(_DEVELOP)}"


class BuiltProject(NamedTuple):
    """This result says in which way a project has been installed, and under which inferred rules."""

    way: Way
    rules: Sequence[Rule]


def build_project(session: Session, action: BuildProject) -> BuiltProject:
    """Install the project as editable. After a failure, infer a rule from the log and try again under that rule.

    Raise BuildFailure, whose `cause` is that of the first try, once a failure suggests nothing new.
    """
    session.begin(action.title)
    retries = Retries(session, action.match.package, is_private=True)
    first: InstallerFailure | None = None
    try:
        while True:
            try:
                return BuiltProject(_install(session, action), list(retries.rules))
            except Outage:
                raise
            except InstallerFailure as failure:
                first = first or failure
                if not failure.log or not retries.learn_from(failure.log):
                    raise BuildFailure(str(failure), None, cause=first.cause, log=failure.log) from None
    finally:
        for rule in retries.rules:  # they are about this checkout as it is now, so they are not stored
            session.book.retract(rule.id)


def _install(session: Session, action: BuildProject) -> Way:
    """Try each way in turn, since an old setup.py may need the environment's packages, or the setuptools of its day."""
    recipe = Recipe(session, action.match.package)
    supply_needs(session, recipe.needs)
    variables = recipe.variables()

    def install(log: Path, *, is_isolated: bool) -> None:
        wheel_installer(session).install_editable(
            action.folder, log, is_isolated=is_isolated, variables=variables, build_constraints=recipe.requires
        )

    try:
        install(session.runner.log("project"), is_isolated=True)
        return Way.ISOLATED
    except InstallerFailure as failure:
        in_isolation = failure
    has_setup_py = action.file == "setup.py"
    backend = [session.book.assumptions.setup_py_backend] if has_setup_py else []
    _add_build_requirements(session, action, [*backend, *recipe.requires])
    log = session.runner.log("project")  # the log of the first try is kept under failed/
    with suppress(InstallerFailure):
        install(log, is_isolated=False)
        return Way.IN_THE_ENVIRONMENT
    develop = [str(session.environment.python), *_DEVELOP]
    if has_setup_py and session.runner.run(develop, log, variables, cwd=action.folder):
        return Way.DEVELOP
    in_isolation.log = log
    raise in_isolation


def _add_build_requirements(session: Session, action: BuildProject, requirements: Sequence[str]) -> None:
    """Install a build's missing requirements into the environment.

    If that fails for any reason but an unreachable index, print the error and return, so the build is still tried.
    """
    package, facts = action.match.package, session.snapshot.facts
    absent = tuple(spec for spec in map(Spec.parse, requirements) if spec.name not in facts.packages)
    rule = inferred_rule(package, "build", f"the project's {action.file} can't be built in isolation", requires=absent)
    try:
        install_packages(session, requirements_of(Match(rule, package), facts, session.book))
    except Unreachable:
        raise
    except UnstatedError as error:
        session.console.say(str(error).partition("\n")[0])
