"""What an install loads, and the process that works beside pip."""

import os
import re

import pytest

from kit.beside_pip import install
from kit.packages import make_wheel
from kit.world import python_in
from unstated.facts.machine.host import job_count

needs_two_cores = pytest.mark.skipif(os.name != "posix" or job_count() < 2, reason="the process starts after pip")


@pytest.fixture
def drifted(venv):
    """`app` works only with the older `dep`, which the checks after the install find."""
    make_wheel(venv.index, "app 1; dep", {"app.py": "from dep import old"})
    make_wheel(venv.index, "dep 1", {"dep.py": "old = 1"})
    make_wheel(venv.index, "dep 2", {"dep.py": "new = 1"})
    return venv


@needs_two_cores
def test_the_process_that_runs_beside_pip_makes_the_repair(drifted):
    output = install(drifted, "app").stdout
    assert "running: 1" in output and "started: 1 left: 0" in output
    assert drifted.pip_packages() == {"app": "1", "dep": "1"}
    assert len([*drifted.env.glob("share/unstated/history/[0-9]*.json")]) == 1


@needs_two_cores
def test_if_that_process_dies_another_makes_the_repair(drifted):
    assert "started: 2 left: 0" in install(drifted, "app", code="children[0].kill(); children[0].wait()").stdout
    assert drifted.pip_packages() == {"app": "1", "dep": "1"}


@needs_two_cores
@pytest.mark.parametrize("error", ["OSError('no room')", "KeyboardInterrupt"])
def test_if_pip_fails_that_process_ends_without_a_word(drifted, error):
    result = install(drifted, "app", code=f"raise {error}", status=1)
    assert "started: 1 left: 0" in result.stdout and "unstated:" not in result.stderr
    assert drifted.pip_packages() == {}


def test_an_install_that_has_passed_before_starts_no_process_and_loads_no_rule(venv, newest_pip):
    venv.wheels("lib 1")
    venv.pip("install", "lib")
    second = venv.venv(*newest_pip, venv.folder / "second")
    said = venv.run(python_in(second), "-X", "importtime", "-m", "pip", "install", "lib").stderr
    loaded = set(re.findall(r"\| +unstated\.([\w.]+)", said))
    assert venv.pip_packages(venv.site(second)) == {"lib": "1"} and "planner.resolution" in loaded
    assert not loaded & {"base.processes", "model.rules", "model.cuda_rows", "planner.actions", "checks.survey"}


def test_a_wheel_that_has_passed_elsewhere_is_still_kept_from_overwriting(venv, newest_pip):
    make_wheel(venv.index, "first 1", {"shared.py": "a = 1"})
    make_wheel(venv.index, "second 1", {"shared.py": "b = 1"})
    venv.pip("install", "second", env=venv.venv(*newest_pip, venv.folder / "elsewhere"))
    venv.pip("install", "first")
    assert "would overwrite each other's files" in venv.pip("install", "second", status=1).stderr
