"""The lock and the Dockerfile, from which plain tools make the environment again."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Iterator

from unstated.console import without_secrets
from unstated.machine.environment import conda_records
from unstated.machine.installed import source_of
from unstated.model.specs import Need
from unstated.planner.actions import RunStep, Supply
from unstated.setup.attempt import Attempt
from unstated.storage import write_atomically


def write_lock(attempt: Attempt) -> Path:
    """Pinned requirements, or an environment file."""
    records, python = conda_records(attempt.session.environment.prefix), attempt.python.value
    name = "unstated-lock.yml" if records else "unstated-lock.txt"
    use = f"conda env create -n NAME -f {name}" if records else f"pip install --no-deps -r {name}"
    head = [
        f"Written by `unstated setup`, for Python {python} on {attempt.session.facts.platform}. From this folder:",
        f"  {use}",
    ]
    head += [f"It can't {line}" for line in _unsaid(attempt)]
    lines = list(_requirements(attempt))
    if records:
        pip = ["  - pip", "  - pip:", *(f"      - {json.dumps(line)}" for line in lines)] if lines else []
        conda = (f"  - {'='.join(record)}" for record in records if record[0] != "pip" or not lines)
        lines = ["channels:", "  - conda-forge", "dependencies:", *conda, *pip]
    path = attempt.evidence.folder / name
    write_atomically(path, "".join(f"{line}\n" for line in [*(f"# {line}" for line in head), *lines]))
    return path


def _requirements(attempt: Attempt) -> Iterator[str]:
    session = attempt.session
    yield from (f"--find-links {without_secrets(page)}" for page in attempt.pages)
    for name, package in sorted(session.owners.packages.items()):
        source = source_of(session.environment, package) if not package.conda_name else []
        if source[:1] == ["-e"] or (not package.conda_name and name not in session.owners.distributions):
            continue
        yield from (line if "://" not in line else f"{name} @ {without_secrets(line)}" for line in source)
    yield from ["-e ."] if attempt.is_editable else []


def _needs(attempt: Attempt) -> list[Need]:
    session = attempt.session
    beside = (Need(name) for entry in session.journal.system.values() for name in entry["needs"])
    return list(dict.fromkeys([*(action.need._replace(versions="") for action in session.plan.of(Supply)), *beside]))


def _unsaid(attempt: Attempt) -> Iterator[str]:
    session = attempt.session
    yield from (f"install {need}" for need in _needs(attempt))
    yield from (f"set up the build of {name}" for name in session.journal.builds)
    yield from (f"{action.title} for {action.match.package}" for action in session.plan.of(RunStep))


def write_dockerfile(attempt: Attempt, lock: Path) -> Path:
    """The system's packages stand for the side prefixes."""
    providers = map(attempt.session.book.provider, _needs(attempt))
    packages = " ".join(dict.fromkeys(each.system["apt"] for each in providers if "apt" in each.system))
    is_conda = lock.suffix == ".yml"
    lines = [f"FROM {'condaforge/miniforge3' if is_conda else f'python:{attempt.python.value}'}"]
    lines += [f"RUN apt-get update && apt-get install -y --no-install-recommends {packages}"] if packages else []
    lines += ["WORKDIR /project", "COPY . ."]
    if is_conda:
        lines += [f"RUN conda env create -p /env -f {lock.name}", "ENV PATH=/env/bin:$PATH"]
    else:
        lines += [f"RUN pip install --no-deps -r {shlex.quote(lock.name)}"]
    path = attempt.evidence.folder / "unstated.Dockerfile"
    write_atomically(path, "".join(f"{line}\n" for line in lines))
    return path
