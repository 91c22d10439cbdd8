"""`unstated setup`, with real uv and py-rattler, on generated projects."""

import json
import signal
import sys
import time

import pytest

from kit.packages import PYTHON, make_sdist, make_wheel, write_files
from kit.setups import DATES, project, setup, with_an_index
from unstated.facts.manifests.projects import read_any
from unstated.facts.manifests.source import Unreadable


@pytest.fixture
def world(world):
    return with_an_index(world)


def test_the_releases_of_its_day_a_lock_and_a_quick_second_run(world):
    project(world, {"requirements.txt": "lib\n", "main.py": "from lib import OLD"})
    assert setup(world, "--dry-run")["has"] == {"lib": "1"} and not (world.project / ".venv").exists()
    result = setup(world, "--dockerfile")
    assert (result["has"], result["date"], result["verified"]) == ({"lib": "1"}, "2024-09-01", "imports")
    assert "unstated-lock.txt" in (world.project / "unstated.Dockerfile").read_text()
    assert world.run("git", "status", "--short", "--untracked-files=no").stdout == ""
    world.server.requests.clear()
    assert "nothing has changed" in setup(world, "--dockerfile")["said"] and world.server.requests == []
    world.run(sys.executable, "-m", "pip", "install", "-r", result["lock"], "--target", world.env, UNSTATED_OFF="1")
    assert world.pip_packages(world.env) == {"lib": "1"}


def test_what_is_wrong_as_written_is_repaired_and_reported(world):
    lines = ["sklearn", "pywin32==227", "six @ file:///tmp/build/six/work", "absent==1", "app==1", "lib==1", "late"]
    project(world, {"requirements.txt": "\ufeff" + "\r\n".join(lines), "main.py": "import unheard_of"})
    result = setup(world, status=1)
    assert result["has"] == {"scikit-learn": "1", "six": "1", "app": "1", "lib": "2", "late": "1"}
    assert sorted(int(line.split(":")[1]) for line in result["departures"]) == [1, 2, 3, 4, 6]
    assert result["verified"] is None and "no table says which package" in result["problems"][-1]
    assert not [path for path in world.server.requests if "unheard" in path]


def test_with_no_file_it_goes_by_the_imports(world):
    notebook = {"cells": [{"cell_type": "code", "source": ["!pip install lib\n", "import sklearn"]}]}
    project(world, {"main.py": "import six, os, mine", "mine.py": "", "a.ipynb": json.dumps(notebook)})
    assert setup(world)["has"] == {"six": "1", "scikit-learn": "1", "lib": "1"}


@pytest.mark.parametrize(("file", "verified"), [("examples/plot.py", "imports"), ("plot.py", None)])
def test_an_addition_that_fails_does_not_cost_the_environment(world, file, verified):
    world.wheels("seaborn 1; broken")
    make_sdist(world.index, "broken 1", "raise SystemExit('no')")
    project(world, {"requirements.txt": "lib", "main.py": "import lib, six", file: "import seaborn"})
    result = setup(world, status=0 if verified else 1)
    assert (result["has"], result["verified"]) == ({"lib": "1", "six": "1"}, verified)
    assert [line.partition(":")[0] for line in result["departures"]] == ["added six", "could not add seaborn"]
    assert (result["said"].count("trying Python") > 1) is not bool(verified)


def test_an_addition_moves_no_pin(world):
    world.wheels("seaborn 1; lib>=2")
    project(world, {"requirements.txt": "lib==1", "main.py": "import lib", "examples/plot.py": "import seaborn"})
    result = setup(world)
    assert result["has"] == {"lib": "1"} and result["departures"][0].startswith("could not add seaborn")


def test_a_python_that_lacks_a_wheel_for_an_import_gives_way(world):
    make_wheel(world.index, "seaborn 1", tag="cp311-cp311-manylinux1_x86_64")
    project(world, {"main.py": "import seaborn"})
    result = json.loads(world.unstated("setup", "--dry-run", "--json").stdout)
    assert result["python"] == "3.11" and "seaborn" in [each["name"] for each in result["packages"]]


def test_the_date_gives_way_to_what_the_code_uses(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib\ndef f(): return lib.OLD"}, "2025-09-01")
    assert setup(world)["has"] == {"lib": "1"}


def test_a_command_is_searched_for_and_newest_moves_on(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib; lib.f(1)"}, "2026-09-01")
    assert setup(world)["has"] == {"lib": "3"}
    result = setup(world, "--", "python", "main.py")
    assert (result["has"], result["verified"]) == ({"lib": "2"}, "command")
    assert setup(world, "--date", "2024-06-01", "--newest", "--", "python", "main.py")["has"] == {"lib": "2"}
    assert "never" in setup(world, "--budget", "1", "--", "python", "-c", "exit('never')", status=1)["problems"][0]


def test_a_wheel_is_preferred_to_a_compile(world):
    make_sdist(world.index, "fast 1", "raise SystemExit('compiled')")
    make_wheel(world.index, "fast 2", tag="py3-none-manylinux1_x86_64")
    world.server.dates = {"fast-2": "2025-01", **DATES}
    project(world, {"requirements.txt": "fast"})
    assert setup(world)["has"] == {"fast": "2"}


def test_a_wheel_with_a_malformed_requirement_is_not_passed_over(world):
    world.wheels("old 1", "old 2; six (>=2011k)")
    project(world, {"requirements.txt": "old"})
    assert setup(world)["has"] == {"old": "2", "six": "1"}


def test_the_python_is_the_one_that_its_pins_have_wheels_for(world):
    make_wheel(world.index, "fast 1", tag="cp38-cp38-manylinux1_x86_64")
    project(world, {"requirements.txt": "fast==1"})
    assert json.loads(world.unstated("setup", "--dry-run", "--json").stdout)["python"] == "3.8"


def test_an_old_python_is_driven_from_outside(world, any_python):
    make_sdist(world.index, "ops 1", "import six; seen = six.VERSION")
    project(world, {"requirements.txt": "ops", "main.py": "import ops", ".python-version": "3.7"})
    path = f"{any_python('3.7').parent}:{world.variables['PATH']}"
    world.unstated("setup", "--python-version", "3.7", "--", "python", "main.py", PATH=path)
    assert world.python("import ops, sys; print(ops.SEEN, sys.version[:3])", env=world.project / ".venv") == "1 3.7"


def test_conda_goes_by_its_records_timestamps(world):
    world.channel.add_python()
    for version, year in (("1", 2024), ("2", 2026)):
        world.channel.add(f"dep {version}; python", timestamp=(year - 1970) * 31_557_600_000)
    text = "channels: [defaults]\ndependencies:\n- dep=*=win_0\n- vs2015_runtime\n- pip: [lib]"
    project(world, {"environment.yml": text, "main.py": "import dep, lib"})
    result = setup(world)
    assert "dep" in result["has"], result["said"]
    assert (result["has"]["dep"], result["has"]["lib"], len(result["departures"])) == ("1", "1", 3)
    assert "  - dep=1=0" in (world.project / "unstated-lock.yml").read_text()


def test_only_its_own_environment_is_replaced_and_none_is_left_half_made(world):
    project(world, {"requirements.txt": "lib", "mine/keep": ""})
    assert "setup did not make it" in setup(world, "-p", "mine", status=2)["error"]
    setup(world)
    (world.project / "requirements.txt").write_text("six\nlib")
    world.server.status = 500
    for prefix in (".venv", "new"):
        setup(world, "-p", prefix, "--budget", "1", status=1)
    assert world.python("import lib; print(lib.OLD)", env=world.project / ".venv") == "1"
    assert not (world.project / "new").exists()
    world.server.status = "silence"
    with world.start(sys.executable, "-m", "unstated", "setup", "--python-version", PYTHON, "-p", "new") as process:
        while not (world.project / "new/pyvenv.cfg").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    world.server.status = 200
    assert setup(world, "-p", "new")["has"] == {"lib": "1", "six": "1"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project]\nname = "x"\nrequires-python = ">=3.8"\ndependencies = ["lib>=1.2,<2"]'),
        (
            "pyproject.toml",
            '[tool.poetry.dependencies]\npython = ">=3.8"\nlib = "^1.2"\nx = { version = "1", optional = true }',
        ),
        ("setup.py", "from setuptools import setup\nsetup(name='x', install_requires=['lib>=1.2,<2'])"),
        ("setup.cfg", "[metadata]\nname = x\n[options]\ninstall_requires =\n  lib>=1.2,<2"),
        ("Pipfile", '[packages]\nlib = { version = ">=1.2,<2" }\n[dev-packages]\nx = "*"'),
        ("Pipfile.lock", '{"default": {"lib": {"version": ">=1.2,<2"}}}'),
    ],
)
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_each_format_however_it_is_saved(tmp_path, name, text, start, end):
    [entry] = read_any(write_files(tmp_path, {name: start + text.replace("\n", end)}) / name).pip
    assert (entry.name, set(entry.versions.split(","))) == ("lib", {">=1.2", "<2"})
    assert entry.place.text.strip("\"'").startswith("lib")


@pytest.mark.parametrize("text", ["[packages", "packages = 3", "[" * 100_000])
def test_a_bad_file_is_named(tmp_path, text):
    with pytest.raises(Unreadable, match="Pipfile"):
        read_any(write_files(tmp_path, {"Pipfile": text}) / "Pipfile")


def test_pip_tells_which_pythons_have_wheels(venv):
    venv.server.json = False
    make_sdist(venv.index, "fast 1", "pass")
    make_wheel(venv.index, "fast 1", tag="cp37-cp37m-manylinux1_x86_64")
    said = venv.pip("install", "fast==1").stderr
    assert "fast==1 has wheels for Python 3.7" in said and "unstated setup" in said


def test_plan_takes_files(world):
    world.rule("lib", 'requires = ["six"]')
    write_files(
        world.project, {"r.txt": "lib==1", "environment.yml": f"dependencies: [python={PYTHON}, dep, pip: [lib]]"}
    )
    assert "Installs lib 1, six 1." in world.unstated("plan", "-r", "r.txt").stdout
    planned = json.loads(world.unstated("plan", "environment.yml", "--json").stdout)["packages"]
    assert [(each["name"], each["origin"]) for each in planned] == [
        ("dep", "conda"),
        ("lib", "wheel"),
        ("six", "wheel"),
    ]
    world.unstated("plan", status=2)
