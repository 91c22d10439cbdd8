"""`unstated setup` avoids long builds, announces the rest, and ends with its budget."""

import json
import sys

import pytest

from kit.packages import PYTHON, make_sdist, make_wheel
from kit.setups import project, setup, with_an_index
from unstated.installers.uv.answers import unfinished_build
from unstated.workflows.setup.git_dates import is_housekeeping, last_substantial_change

COMPILED = "cp{0}-cp{0}-manylinux1_x86_64".format(PYTHON.replace(".", ""))
NEVER = "raise SystemExit('it must not be built')"


@pytest.fixture
def world(world):
    return with_an_index(world)


def test_near_wheels_replace_all_builds_in_one_more_resolve(world):
    names = ["one", "two", "three"]
    for name in names:
        make_wheel(world.index, f"{name} 1", tag=COMPILED)
        make_sdist(world.index, f"{name} 2", "")
    project(world, {"requirements.txt": "\n".join(names), "main.py": "import one, two, three"})
    result = setup(world, "-v")
    assert result["has"] == dict.fromkeys(names, "1") and result["said"].count("pip compile") == 2


def test_a_pin_whose_build_breaks_the_budget_moves_to_a_wheel(world):
    make_sdist(world.index, "scipy 1.0", NEVER)
    make_wheel(world.index, "scipy 1.1", tag=COMPILED)
    project(world, {"requirements.txt": "scipy==1.0", "main.py": "import scipy"})
    result = setup(world, "--budget", "300")
    assert result["has"] == {"scipy": "1.1"} and "about 15 minutes" in result["departures"][0]


def test_a_build_that_breaks_the_budget_is_not_started_and_the_rest_is_installed(world):
    make_sdist(world.index, "scipy 1.0", "")
    project(world, {"requirements.txt": "scipy==1.0\nsix", "main.py": "import scipy, six"})
    result = setup(world, "--budget", "300", "--date", "2024-09-01", status=1)
    assert result["has"] == {"six": "1"} and "--budget 2000 gives it the time" in result["problems"][0]
    result = setup(world, "--budget", "2000", "--date", "2024-09-01")
    assert result["has"] == {"scipy": "1.0", "six": "1"} and "its build takes about 15 minutes" in result["said"]


def test_another_python_is_taken_for_its_wheel(world):
    make_sdist(world.index, "scipy 1.0", NEVER)
    make_wheel(world.index, "scipy 1.0", tag="cp311-cp311-manylinux1_x86_64")
    world.wheels("user 1; scipy")
    project(world, {"requirements.txt": "user", "main.py": "import user"})
    assert json.loads(world.unstated("setup", "--dry-run", "--json").stdout)["python"] == "3.11"


def test_an_endless_command_is_stopped_and_the_environment_stays(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib"})
    result = setup(world, "--budget", "1", "--", "python", "-c", "import time; time.sleep(3600)", status=1)
    assert result["verified"] is None and "--budget SECONDS" in result["problems"][0]
    assert world.python("import lib; print(lib.OLD)", env=world.venv_path) == "1"


def test_a_second_run_spends_its_budget_once_and_keeps_the_environment(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib"})
    setup(world)
    result = setup(world, "--budget", "1", "--", "python", "-c", "import time; time.sleep(3600)", status=1)
    assert result["said"].count("running the command") == 1 and "the environment stays" in result["said"]
    assert "--budget SECONDS" in result["problems"][0]


@pytest.mark.parametrize(("code", "is_retried"), [("def f(): return lib.absent", False), ("lib.absent", True)])
def test_only_a_failing_start_is_worth_attempts_late_in_the_budget(world, code, is_retried):
    project(world, {"requirements.txt": "lib", "main.py": f"import lib\n{code}"})
    late = "import sys, unstated.commands as c, unstated.workflows.setup.search as s; s._SHARE_FOR_THE_REST = 0\n"
    argv = [sys.executable, "-c", f"{late}sys.exit(c.main(sys.argv[1:]))", "setup", "--yes", "--python-version", PYTHON]
    assert (world.run(*argv, status=int(is_retried)).stderr.count("trying Python") > 1) == is_retried


def test_the_best_attempt_is_put_back_without_another_install(world):
    project(world, {"requirements.txt": "lib", "main.py": "from lib import OLD, absent"})
    result = setup(world, status=1)
    assert "going back to" in result["said"] and result["has"] == {"lib": "1"}
    assert world.python("import lib; print(lib.OLD)", env=world.venv_path) == "1"
    assert not (world.venv_path / ".unstated-best").exists()


def test_late_housekeeping_does_not_date_a_project(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib\nlib.f(1)\n"}, "2024-03-01")
    project(world, {"main.py": '# A better comment.\nimport lib\n\nlib.f(1)\nprint("done")\n'}, "2026-06-01")
    result = setup(world, "--dry-run")
    assert (result["date"], result["has"]) == ("2024-03-01", {"lib": "1"})
    project(world, {"main.py": "import lib, six\nlib.f()\nimport late\n"}, "2026-07-01")
    assert last_substantial_change(world.project) == ""


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        ("-x=f(a,b)\n+x = f(a, b)  # tidy", True),
        ("+import warnings\n+warnings.warn('This project has moved.')", True),
        ("-x = np.float(1)\n+x = np.float64(1)", False),
        ("-tf.concat(values, concat_dim=1)\n+tf.concat(values, axis=1)", False),
        ("+import torch", False),
        ("+import os, torch", False),
        ("\n".join(f"+name{number} = {number}" for number in range(100)), False),
    ],
)
def test_what_counts_as_housekeeping(diff, expected):
    assert is_housekeeping(diff) is expected


def test_an_sdist_of_2018_is_built_with_a_backend_that_uv_accepts(world):
    world.wheels("setuptools 40.0", "setuptools 40.8")
    world.server.dates = {"setuptools-40.8": "2019-01", "setuptools-70": "2024-01", "": "2018-01"}
    make_sdist(world.index, "old 1", "", ["setuptools>=40.8"])
    project(world, {"requirements.txt": "old", "main.py": "import old"}, "2018-09-01")
    result = setup(world, "-v")
    assert result["has"]["old"] == "1" and "no solution yet" not in result["said"]


def test_a_stopped_resolve_tells_whose_setup_py_was_still_running():
    lines = [
        "Preparing metadata for: quick==1",
        "Preparing metadata for: Slow_One==2",
        "Prepared metadata for: quick==1",
    ]
    output = "".join(f"DEBUG {line}\n" for line in lines)
    assert unfinished_build(output, {})[:2] == ("slow-one", "2")
    assert unfinished_build(output, {"dependency-metadata": [{"name": "slow-one"}]}) is None


def test_no_long_build_is_started_for_an_example(world):
    make_sdist(world.index, "h5py 1", "")
    project(world, {"requirements.txt": "lib", "main.py": "import lib", "examples/plot.py": "import h5py, six"})
    result = setup(world)
    assert result["has"] == {"lib": "1", "six": "1"} and "main code does not need it" in " ".join(result["departures"])
