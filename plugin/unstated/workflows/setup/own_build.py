"""This module has the executor install the project itself, and sums up how that has ended."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from unstated.base.errors import UnstatedError
from unstated.executor.project_build import Way, build_project
from unstated.facts.index.client import Unreachable
from unstated.installers.failures import BuildFailure
from unstated.installers.runner import without_retry
from unstated.installers.session import Session
from unstated.planner.actions import BuildProject
from unstated.workflows.setup.requirements import Requirements


class OwnBuild(NamedTuple):
    """This result says how the editable install of the project itself has ended."""

    error: str = ""
    command: str = ""  # the command that has installed it, if `pip install -e .` can't


def install_project(session: Session, folder: Path, file: str, requirements: Requirements) -> OwnBuild:
    """Have the executor install the project, and note among the departures what its build has needed."""
    try:
        built = build_project(session, BuildProject.of(folder, file))
    except Unreachable:
        raise
    except BuildFailure as failure:
        return OwnBuild(f"{failure.cause[:200]}; see {session.environment.state_files.logs}")
    except UnstatedError as error:  # a compiler or a library that the build needs can't be had
        return OwnBuild(" ".join(without_retry(error).split()))
    for rule in built.rules:
        requirements.depart(f"built the project itself on a second try: {rule.why}")
    return OwnBuild(command="" if built.way is Way.ISOLATED else built.way.value)
