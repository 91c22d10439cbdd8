"""Getting into pip, and out again."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import tomllib

from kit.beside_pip import install
from kit.packages import write_files
from kit.tools import fetched
from unstated.base.storage import digest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def world(world):
    world.wheels("lib 1", "six 1")
    world.rule("lib", 'requires = ["six"]')
    return world


def would_add(world, *pip, **variables):
    return (
        "six-1"
        in world.run(
            *(pip or [world.env / "bin/python", "-m", "pip"]), "install", "--dry-run", "lib", **variables
        ).stdout
    )


def test_enable_and_disable(world, newest_pip):
    world.venv(*newest_pip, enabled=False)
    script = (
        write_files(
            world.env, {"bin/pip": f"#!{world.env}/bin/python\nfrom pip._internal.cli.main import main\nmain()"}
        )
        / "bin/pip"
    )
    assert not would_add(world)
    world.unstated("enable", "--python", world.env / "bin/python")
    assert world.pip_packages() == {}
    assert would_add(world, script) and would_add(world, world.env / "bin/python", "-I", "-m", "pip")
    assert not would_add(world, UNSTATED_OFF="1")
    world.unstated("disable", "-p", world.env)
    assert not would_add(world)


def test_starting_python_imports_nothing_more(venv):
    plain = venv.folder / "plain"
    venv.venv(sys.executable, None, env=plain, enabled=False)
    with_hook, without = (
        set(venv.python("import sys; print(*sys.modules)", env=env).split()) for env in (venv.env, plain)
    )
    assert with_hook - without == set()


def test_an_isolated_build_can_import_pip(venv):
    """pip starts its Python as usual, and then takes site-packages off sys.path."""
    venv.python("import sys; sys.path = [p for p in sys.path if 'site-packages' not in p]; import pip._internal")


def test_works_on_once_the_tool_is_gone(venv):
    pointer = venv.site() / "_unstated_pip.json"
    pointer.write_text(json.dumps({**json.loads(pointer.read_text()), "folder": str(venv.folder / "gone")}))
    assert venv.pip("install", "lib").stderr == ""
    assert venv.pip_packages() == {"lib": "1"}


def test_a_pip_that_has_moved_a_seam_runs_plain(world, newest_pip):
    moved = shutil.copytree(newest_pip[1], world.folder / "moved")
    for path in (moved / "pip/_internal/resolution/resolvelib").glob("*.py"):
        path.write_text(path.read_text().replace("get_wheel_cache_entry", "find_cached_wheel"))
    world.venv(newest_pip[0], moved)
    assert world.pip("install", "lib").stderr.count("has changed Factory.get_wheel_cache_entry") == 1
    assert world.pip_packages() == {"lib": "1"}


def test_conda_enables_what_it_makes_unless_disabled(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    world.channel.add("other 1")
    world.conda("create", "python")
    assert would_add(world)
    world.unstated("disable", "-p", world.env)
    world.conda("install", "other")
    assert not would_add(world)


def test_a_notebook_cell(venv):
    kernel = fetched("ipykernel", "pip", "install", "-q", "ipykernel", "--target")
    (venv.site() / "kernel.pth").write_text(str(kernel))
    venv.python(
        "from jupyter_client.manager import start_new_kernel; manager, client = start_new_kernel();"
        "replies = [client.execute_interactive(cell, timeout=120) for cell in ('%pip install lib', 'import lib')];"
        "manager.shutdown_kernel(now=True); assert all(reply['content']['status'] == 'ok' for reply in replies)"
    )
    assert venv.pip_packages() == {"lib": "1", "six": "1"}


@pytest.fixture
def job(world, newest_pip):
    """A bare venv that can see our dependencies, and a wheel of the checkout."""
    world.venv(*newest_pip, enabled=False)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    dependencies = [line for line in declared if not line.startswith("pip>")]
    (world.site() / "ours.pth").write_text(
        str(fetched(f"dependencies-{digest(dependencies)}", "pip", "install", "-q", *dependencies, "--target"))
    )
    backend = fetched("hatchling", "pip", "install", "-q", "hatchling", "--target")
    world.run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        world.index,
        ROOT,
        PYTHONPATH=str(backend),
    )
    return world


def test_a_job_that_installs_the_tool_first(job):
    job.pip("install", "conda-unstated")
    assert "rules are sound" in job.run(job.env / "bin/unstated", "rules", "check", UNSTATED_SHIPPED_RULES="1").stdout
    job.pip("install", "lib")
    assert "six" in job.pip_packages()
    job.pip("uninstall", "-y", "conda-unstated")
    assert job.pip("install", "lib").stderr == ""


def test_no_process_of_ours_runs_while_pip_replaces_packages_in_the_tools_own_environment(job):
    job.pip("install", "conda-unstated", "lib")
    job.wheels("lib 2")
    output = install(job, "-U", "lib==2").stdout
    assert "running: 0" in output and "left: 0" in output


def test_a_job_that_lists_the_tool_and_then_runs_fix(job):
    job.pip("install", "-r", write_files(job.folder, {"requirements.txt": "conda-unstated\nlib"}) / "requirements.txt")
    assert "six" not in job.pip_packages()
    base = write_files(job.folder / "base", {"condabin/conda": "", "conda-meta/history": ""})
    job.run(job.env / "bin/python", "-m", "unstated", "fix", "--yes", CONDA_PREFIX=str(base))
    assert "six" in job.pip_packages()
