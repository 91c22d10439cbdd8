"""Generated projects for `unstated setup`, and the command as a user runs it."""

import json
import os
import sys

from kit.packages import ON_WINDOWS, PYTHON, make_wheel, write_files
from kit.tools import program
from kit.world import python_in
from unstated.base.settings import load_settings
from unstated.facts.manifests.guides.alternatives import Machine
from unstated.rulebook import Rulebook
from unstated.workflows.setup.project_files import read_project_files

DATES = {"lib-1": "2024-02", "lib-2": "2025-02", "lib-3": "2026-02", "late": "2025-06", "": "2024-01"}


def files_of(folder, platform="linux-64", cuda=""):
    """Reads a project as `setup` does, in this process."""

    def no_uv():
        raise AssertionError("no file here needs uv")

    return read_project_files(folder, None, no_uv, Rulebook(load_settings()), Machine(platform, cuda))


def with_an_index(world):
    """lib 2 has dropped OLD, and lib 3 its function's argument."""
    for version, code in (("1", "OLD = 1\ndef f(x): pass"), ("2", "def f(x): pass"), ("3", "def f(): pass")):
        make_wheel(world.index, f"lib {version}", {"lib/__init__.py": code})
    world.wheels("setuptools 70", "six 1", "late 1", "app 1; lib>=2")
    make_wheel(world.index, "scikit-learn 1", {"sklearn/__init__.py": ""})
    world.server.dates, world.server.json, world.project = DATES, True, world.folder / "cwd"
    programs = sys.prefix if ON_WINDOWS else f"{sys.prefix}/bin"
    world.variables.update(UV=str(program("uv")), PATH=f"{programs}{os.pathsep}{world.variables['PATH']}")
    world.venv_path, world.lock = world.project / ".venv", world.project / "unstated-lock.txt"
    return world


def project(world, files, day="2024-09-01"):
    write_files(world.project, files)
    if ON_WINDOWS:  # Wine has no git, so `setup` is told the date
        world.dated = ["--date", day]
        return
    dated = {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
    for command in ("init -q", "add -A", "-c user.name=n -c user.email=n@example.org commit -qm x"):
        world.run("git", *command.split(), **dated)


def setup(world, *arguments, status=0, **variables):
    words = ["setup", "--json", "--yes", "--python-version", PYTHON, *getattr(world, "dated", ()), *arguments]
    result = world.unstated(*words, status=status, **variables)
    found = json.loads(result.stdout)
    return {
        **found,
        "said": result.stderr,
        "has": {each["name"]: each["version"] for each in found.get("packages", ())},
    }


def marked(folder, description, mark):
    """Makes a wheel whose module says where it is from."""
    module = description.split()[0].replace("-", "_")
    return make_wheel(folder, description, {f"{module}/__init__.py": f"FROM = {mark!r}"})


def mark_of(world, module, env=None):
    return world.python(f"import {module}; print({module}.FROM)", env=env or world.venv_path)


def replays(world, **variables):
    """Yields an environment that plain pip has made from the lock, and then one that plain uv has."""
    uv = program("uv")
    for tool in ("pip", "uv"):
        env = world.folder / f"by-{tool}"
        world.run(uv, "venv", "-q", "--clear", "--python", sys.executable, env)
        python, index = f"--python={python_in(env)}", world.variables["PIP_INDEX_URL"]
        start = [sys.executable, "-m", "pip", python, "install"] if tool == "pip" else [uv, "pip", "install", python]
        told = {"UNSTATED_OFF": "1", "UV_INDEX_URL": index if "--index-url" not in world.lock.read_text() else None}
        world.run(*start, "--no-deps", "-r", world.lock.name, **told, **variables)
        yield env
