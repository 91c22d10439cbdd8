"""This module runs one `unstated plan`."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from unstated.workflows.plan.files import requests_in
from unstated.workflows.plan.presentation import present
from unstated.workflows.plan.request import resolve_request
from unstated.workflows.results import PlanResult
from unstated.workflows.target import Machine, Target


def plan(
    specs: Sequence[str], files: Sequence[Path], installer: str, machine: Machine, target: Target, *, offline: bool
) -> PlanResult:
    """Resolve the specs and the files with the rules in force, and return what would be installed.

    An environment.yml resolves in two halves. Its `pip:` section gets the Python that conda's half has chosen.
    """
    requests, sourced = requests_in(list(specs), list(files), installer, machine)
    in_conda = len(requests) > 1
    plans = []
    for own, texts in requests.items():
        plans.append(resolve_request(texts, own, machine, target, offline=offline, in_conda=in_conda, sourced=sourced))
        machine = machine._replace(python_version=plans[0].plan.facts.python)
    if plans[0].plan.facts.on("osx"):
        from unstated.workflows.plan.apple import with_notes_on_macos  # the checks are slow to import

        plans = [with_notes_on_macos(planned) for planned in plans]
    return present(*plans)
