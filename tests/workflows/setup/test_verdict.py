"""`setup` claims what its checks have shown, and a dry run shows the run and runs nothing."""

import re
from pathlib import Path

import pytest

from kit.packages import PYTHON, make_sdist, make_wheel, source_files, write_files
from kit.setups import project, setup, with_an_index


@pytest.fixture
def world(world):
    return with_an_index(world)


def outcomes(result):
    return {check["subject"]: check["outcome"] for check in result["checks"]}


def test_a_module_that_nothing_supplies_fails_the_main_code_alone(world):
    project(world, {"requirements.txt": "lib", "train.py": "import lib", "examples/a.py": "import unheard_of"})
    result = setup(world)
    assert result["verified"] == "imports" and "examples/a.py:1" in result["problems"][0]
    write_files(world.project, {"train.py": "import lib, unheard_of"})
    result = setup(world, status=1)
    assert (result["ok"], result["verified"], outcomes(result)["what its main code imports"]) == (False, None, "failed")


@pytest.mark.parametrize("command", [[], ["--", "python", "-c", "pass"]])
def test_a_failed_build_of_the_project_is_a_failure_each_time(world, command):
    files = source_files("mine 1", "raise SystemExit('error: no compiler')", static=False)
    project(world, {**files, "requirements.txt": "lib", "src/mine/__init__.py": "import lib"})
    for _ in range(2):
        result = setup(world, "--date", "2024-09-01", "--budget", "0.01", *command, status=1)
        assert result["verified"] is None and "own build: error: no compiler" in result["problems"][0]


def test_a_failed_build_of_the_project_is_tried_again_with_what_its_log_asks_for(world):
    world.wheels("six 1")
    files = source_files("mine 1", "import six", static=False)
    project(world, {**files, "requirements.txt": "lib", "src/mine/__init__.py": "import lib"})
    result = setup(world)
    assert outcomes(result)["the project's own build"] == "passed"
    assert any(line.startswith("built the project itself on a second try") for line in result["departures"])
    assert "six==1" in world.lock.read_text() and "--no-build-isolation" in world.lock.read_text()


def test_a_setup_py_that_only_its_own_days_tools_can_install(world):
    """Today's installers refuse a command that names no function. This setuptools has only `develop`."""
    develop = "import site, sys\ndef setup(**fields):\n assert sys.argv[1] == 'develop'\n"
    develop += " open(site.getsitepackages()[0] + '/easy-install.pth', 'w').write(sys.path[0])"
    develop += "\n import os; os.mkdir(site.getsitepackages()[0] + '/mine-1.dist-info')"
    world.wheels("mine 1")
    make_wheel(world.index, "setuptools 70", {"setuptools/__init__.py": develop})
    script = "from setuptools import setup\nsetup(name='mine', entry_points={'console_scripts': ['mine = mine']})"
    project(world, {"setup.py": script, "requirements.txt": "lib", "mine.py": "import lib"})
    assert outcomes(setup(world))["the project's own build"] == "passed"
    assert "setup.py develop" in world.lock.read_text() and not re.search("-e \\.|mine==", world.lock.read_text())
    world.run(world.venv_path / "bin/python", "-I", "-c", "import mine")


def test_a_project_that_is_no_package_is_not_built(world):
    system = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
    text = f'[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\nlib = "*"\n{system}'
    project(world, {"pyproject.toml": text, "src/main.py": "import lib"})
    assert setup(world)["verified"] == "imports"


def test_a_second_run_runs_the_command_again(world):
    project(world, {"requirements.txt": "lib", "app.py": "import lib; open('runs', 'a').write('x')"})
    command = ["--date", "2024-09-01", "--budget", "1", "--", "python", "app.py"]
    assert [setup(world, *command)["verified"] for _ in range(2)] == ["command"] * 2
    assert (world.project / "runs").read_text() == "xx"
    write_files(world.project, {"app.py": "raise SystemExit('broken now')"})
    result = setup(world, *command, status=1)
    assert result["verified"] is None and "broken now" in result["problems"][0] and result["has"] == {"lib": "1"}


def test_a_program_of_another_environment_verifies_nothing(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib"})
    result = setup(world, "--", "mypy", "--version", status=1)
    assert "runs in another Python" in result["problems"][0] and result["said"].count("trying") == 1
    result = setup(world, "--", "./absent.sh", status=1)
    assert "no program ./absent.sh" in result["problems"][0] and "trying" not in result["said"]
    script = {"entry_points.txt": "[console_scripts]\npytest = pytest:main\n"}
    make_wheel(world.index, "pytest 1", {"pytest.py": "def main(): import lib"}, info=script)
    assert setup(world, "--", "pytest")["has"] == {"lib": "1", "pytest": "1"}


def test_a_pin_that_was_broken_by_hand_is_restored(world):
    project(world, {"requirements.txt": "lib==1", "main.py": "import lib"})
    setup(world)
    world.run(world.variables["UV"], "pip", "install", f"--python={world.venv_path}", next(world.index.glob("lib-2*")))
    result = setup(world)
    assert result["has"] == {"lib": "1"} and "lib 2" in result["notes"][-1]


def test_the_log_that_an_error_names_is_there(world):
    make_sdist(world.index, "broken 1", "raise SystemExit('no compiler')")
    project(world, {"requirements.txt": "broken", "main.py": "import broken"})
    error = setup(world, status=1)["error"]
    assert "no compiler" in Path(error.rpartition("Full log: ")[2]).read_text() and not world.venv_path.exists()


def test_a_second_run_sees_a_damaged_or_a_missing_package(world):
    project(world, {"requirements.txt": "lib\nsix", "main.py": "from lib import OLD"})
    setup(world)
    world.run(world.variables["UV"], "pip", "uninstall", f"--python={world.venv_path}", "six")
    assert setup(world)["has"] == {"lib": "1", "six": "1"}
    (world.site(world.venv_path) / "lib/__init__.py").unlink()
    assert setup(world)["verified"] == "imports"
    world.python("from lib import OLD", env=world.venv_path)


def test_a_new_import_is_supplied_by_the_next_run(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib"})
    setup(world)
    write_files(world.project, {"main.py": "import lib, six"})
    assert setup(world)["has"] == {"lib": "1", "six": "1"} and "six==1" in world.lock.read_text()


def test_what_was_not_checked_is_named(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib"})
    text = world.unstated("setup", "--yes", "--python-version", PYTHON, UNSTATED_VERIFY="0").stdout
    assert "Not checked:\n  what its main code imports: UNSTATED_VERIFY is off\nNot verified." in text


def test_a_main_file_that_cannot_be_read_is_no_success(world):
    project(world, {"requirements.txt": "lib", "util.py": "import lib", "main.py": "import util\ndef f(:\n"})
    result = setup(world, status=1)
    assert result["verified"] is None and outcomes(result)["the imports of main.py"] == "not run"


def test_an_environment_with_none_of_the_requirements_is_no_success(world):
    project(world, {"requirements.txt": "absent==1\nalso-absent"})
    assert outcomes(setup(world, status=1))["its requirements"] == "failed"


def test_a_table_that_conda_has_printed_is_refused(world):
    project(world, {"requirements.txt": "# Name  Version  Build  Channel\nlib  1  py_0  conda-forge\nsix  1  py_0\n"})
    assert "conda list" in setup(world, status=2)["error"]


def test_a_dry_run_shows_what_the_imports_add(world):
    make_wheel(world.index, "opencv-python 1", {"cv2/__init__.py": ""})
    project(world, {"main.py": "import six, sklearn, os"})
    assert setup(world, "--dry-run")["has"] == {"six": "1", "scikit-learn": "1"}
    write_files(world.project, {"requirements.txt": "opencv-python", "main.py": "import six, cv2"})
    assert setup(world, "--dry-run")["has"] == setup(world)["has"] == {"six": "1", "opencv-python": "1"}


@pytest.mark.parametrize("line", ["-e ./mine", "./mine", "mine @ {folder}", "ops", "ops @ {sdist}", "-e ."])
def test_a_dry_run_runs_no_code(world, line):
    """Any import of a backend leaves its mark."""
    tell = f"open({str(world.folder / 'ran')!r}, 'w')\n"
    files = source_files("mine 1; six", "pass", static=False)
    files["backend.py"] += tell
    sdist = make_sdist(world.index, "ops 1; six", "pass", more={"backend.py": tell})
    write_files(world.project / ("" if line == "-e ." else "mine"), files)
    line = line.format(folder=(world.project / "mine").as_uri(), sdist=sdist.as_uri())
    project(world, {"requirements.txt": f"lib\n{line}"})
    result = setup(world, "--dry-run")
    assert result["has"]["lib"] == "1" and (result["notes"] or result["builds"]) and not (world.folder / "ran").exists()
    assert world.run("git", "status", "--short", "--ignored").stdout == ""


def test_a_dry_run_names_an_sdist_that_needs_a_build_to_tell_its_requirements(world):
    make_sdist(world.index, "old 0.18.1", "raise SystemExit(1)", more={"PKG-INFO": "Name: old\nVersion: 0.18.1\n"})
    project(world, {"requirements.txt": "old==0.18.1"})
    assert setup(world, "--dry-run")["has"] == {"old": "0.18.1"}


def test_a_dry_run_shows_both_halves_of_an_environment_file(world):
    world.channel.add_python()
    world.channel.add_all("dep 1; python; _mutex", "_mutex 1")
    project(world, {"environment.yml": "dependencies:\n- dep\n- pip: [lib]"})
    assert setup(world, "--dry-run")["has"] == setup(world)["has"]
