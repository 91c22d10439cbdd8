"""This module finds the files that an isolated build of one of the project's own folders installs for itself."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json, scratch_folder
from unstated.facts.index.files import File
from unstated.facts.machine.project import read_toml
from unstated.installers.failures import Outage
from unstated.installers.runner import Runner, headline
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.resolver import Request, UvResolver

# What PEP 517 takes a project without a [build-system] to mean. An older setuptools needs wheel too.
_LEGACY = {"requires": ["setuptools>=40.8.0", "wheel"], "build-backend": "setuptools.build_meta:__legacy__"}
# It runs in any Python. Its argument is a JSON list: the folder of the backend's packages, its table, and the answer.
_ASK = """
import importlib, json, os, site, sys
packages, system, answer = json.loads(sys.argv[1])
before = sys.path[1:]
del sys.path[:]
sys.path.extend([packages] + before)
site.addsitedir(packages)
sys.path[:0] = [os.path.abspath(each) for each in system.get("backend-path", [])]
module, _, attributes = system["build-backend"].partition(":")
backend = importlib.import_module(module)
for attribute in filter(None, attributes.split(".")):
    backend = getattr(backend, attribute)
found = []
for hook in ("get_requires_for_build_wheel", "get_requires_for_build_editable"):
    if hasattr(backend, hook):
        found.extend(getattr(backend, hook)())
        with open(answer, "w") as file:
            json.dump({"requires": found}, file)
"""


def build_files(folder: Path, day: str, uv: UvResolver, runner: Runner) -> tuple[list[File], list[str]]:
    """Return the files of a folder's build requirements, and a note if some of them could not be found.

    The requirements are resolved both as of today and as of `day`, since a build may be held to the releases of its
    day. Raise Outage if an index does not answer.
    """
    system = {**_LEGACY, **read_toml(folder / "pyproject.toml").get("build-system", {})}
    files: list[File] = []
    faults = []
    for settings in ({}, {"exclude-newer": f"{day}T23:59:59Z"} if day else {}):
        try:
            stated = _resolve(system["requires"], settings, uv)
            asked = _asked_for_by_the_backend(folder, system, stated, uv, runner)
            pins = _resolve([*system["requires"], *asked], settings, uv) if asked else []
        except Outage:
            raise
        except UnstatedError as error:
            faults.append(headline(error))
        else:
            chosen = (pin.file for pin in (*stated, *pins))
            files += [File(file.filename, file.url, file.sha256) for file in chosen if file]
    return files, [f"could not save what the build of {folder} requires: {faults[0]}"] if len(faults) > 1 else []


def _resolve(requirements: Sequence[str], settings: Mapping[str, Any], uv: UvResolver) -> list[Pin]:
    answer = uv.resolve(Request(requirements, settings=settings))
    if answer.failure:
        raise answer.failure
    return list(answer.pins.values())


def _asked_for_by_the_backend(
    folder: Path, system: Mapping[str, Any], stated: Sequence[Pin], uv: UvResolver, runner: Runner
) -> list[str]:
    """Return the requirements that the build backend adds when it is asked, such as those of `setup_requires`.

    A backend that fails here adds none. The folder's isolated build then fails too, and another way builds it.
    """
    with scratch_folder() as scratch:
        uv.install(stated, {}, (), target=scratch / "packages")
        question = json.dumps([str(scratch / "packages"), system, str(scratch / "answer")], default=str)
        runner.run([str(runner.environment.python), "-c", _ASK, question], runner.log("wheelhouse"), cwd=folder)
        return list(read_json(scratch / "answer").get("requires", ()))
