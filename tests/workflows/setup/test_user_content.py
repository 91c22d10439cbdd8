"""A second `setup` loses nothing of the user's."""

import json
import os
import shutil
import signal
import sys
import time

import pytest

from kit.packages import PYTHON, make_wheel, write_files
from kit.setups import project, setup, with_an_index

FILES = {"requirements.txt": "lib", "main.py": "import lib"}
COMMAND = [sys.executable, "-m", "unstated", "setup", "--yes", "--python-version", PYTHON]


@pytest.fixture
def world(world):
    return with_an_index(world)


def by_hand(world, *specs):
    python = f"--python={world.venv_path / 'bin/python'}"
    world.run(sys.executable, "-m", "pip", python, "install", *specs, UNSTATED_OFF="1")


def ask_for(world, *lines):
    write_files(world.project, {"requirements.txt": "\n".join(lines)})


def test_packages_and_files_outlive_any_number_of_runs(world):
    script = {"entry_points.txt": "[console_scripts]\ntool = tool:main\n"}
    make_wheel(world.index, "tool 1; helper", {"tool.py": "def main(): print('works')"}, info=script)
    world.wheels("helper 1")
    project(world, FILES)
    setup(world)
    by_hand(world, "tool")
    write_files(world.folder, {"elsewhere/deep/data.txt": "moved in"})
    os.utime(world.folder / "elsewhere/deep/data.txt", (0, 0))
    (world.folder / "elsewhere").rename(world.venv_path / "src")
    site, activate = world.site(world.venv_path), world.venv_path / "bin/activate"
    write_files(site, {"mine.pth": "# mine", "lib/added.py": ""})
    activate.write_text(f"{activate.read_text()}export MINE=1\n")
    (world.venv_path / "link").symlink_to("src/deep")
    for lines in (["lib"], ["lib", "six"], ["lib", "late"]):
        ask_for(world, *lines)
        result = setup(world)
        assert set(result["has"]) == {*lines, "tool", "helper"} and "helper 1, tool 1" in " ".join(result["notes"])
        assert world.run(world.venv_path / "bin/tool").stdout == "works\n"
        assert (world.venv_path / "link/data.txt").read_text() == "moved in" and (world.venv_path / "link").is_symlink()
        assert (site / "mine.pth").exists() and (site / "lib/added.py").exists() and "MINE" in activate.read_text()
        assert "tool" not in world.lock.read_text() and not (world.venv_path / "unstated-set-aside").exists()
    assert not list(world.project.glob(".*earlier"))


def test_what_does_not_fit_is_set_aside_and_the_place_is_said(world):
    world.wheels("needy 1; lib<2")
    project(world, FILES)
    setup(world)
    by_hand(world, "needy")
    edited = world.site(world.venv_path) / "lib/__init__.py"
    edited.unlink()
    edited.write_text("PATCHED = 1")
    ask_for(world, "lib", "six")
    assert setup(world)["has"] == {"lib": "1", "six": "1", "needy": "1"} and edited.read_text() == "PATCHED = 1"
    ask_for(world, "lib==2")
    result, aside = setup(world), world.venv_path / "unstated-set-aside/1"
    assert result["has"] == {"lib": "2"} and f"set aside in {aside}" in result["notes"][-1]
    assert "needy 1" in result["notes"][-1] and (world.site(aside) / "needy/__init__.py").exists()
    ask_for(world, "lib==3")
    setup(world)
    assert (world.site(aside) / "lib/__init__.py").read_text() == "PATCHED = 1"


def test_a_package_added_by_hand_can_complete_the_environment(world):
    world.wheels("unheard-of 1")
    project(world, {**FILES, "main.py": "import lib, unheard_of"})
    setup(world, status=1)
    by_hand(world, "unheard-of", "lib==2")
    result = setup(world)
    assert (result["verified"], result["has"]) == ("imports", {"lib": "2", "unheard-of": "1"})


def test_pure_packages_follow_to_another_python(world, any_python):
    project(world, FILES)
    setup(world)
    by_hand(world, "six")
    path = f"{any_python('3.7').parent}:{world.variables['PATH']}"
    world.unstated("setup", "--yes", "--python-version", "3.7", PATH=path)
    assert world.python("import six, sys; print(sys.version[:3])", env=world.venv_path) == "3.7"
    assert not (world.venv_path / f"bin/python{PYTHON}").exists()


def test_condas_packages_are_carried_over_too(world):
    world.channel.add_python()
    world.channel.add_all("dep 1; python", "more 1; python", "tool 1; dep")
    project(world, {"environment.yml": "dependencies: [dep]"})
    setup(world)
    world.conda("install", "tool", env=world.venv_path, UNSTATED_OFF="1")
    write_files(world.project, {"environment.yml": "dependencies: [dep, more]"})
    setup(world)
    assert world.conda_packages(world.venv_path) == {"dep": "1", "more": "1", "tool": "1"}
    assert "tool" not in (world.project / "unstated-lock.yml").read_text()
    world.python("import tool", env=world.venv_path)


@pytest.mark.parametrize("is_there", [True, False])
def test_a_linked_environment_stays_a_link(world, is_there):
    project(world, FILES)
    target = world.folder / "large disk/env"
    (target if is_there else target.parent).mkdir(parents=True)
    world.venv_path.symlink_to(target)
    for lines in (["lib"], ["lib", "six"]):
        ask_for(world, *lines)
        assert setup(world)["prefix"] == str(world.venv_path)
        assert world.venv_path.is_symlink() and set(world.pip_packages(world.site(target))) == {*lines, "pip"}


def test_two_runs_at_once_take_turns(world):
    project(world, FILES)
    with world.start(*COMMAND) as first, world.start(*COMMAND) as second:
        said = [each.communicate()[1] for each in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), said
    assert sorted("nothing has changed" in each for each in said) == [False, True]


def test_a_kill_during_a_rebuild_loses_nothing(world):
    project(world, FILES)
    setup(world)
    by_hand(world, "late")
    ask_for(world, "lib", "six")
    with world.start(*COMMAND, "--", "python", "-c", "import time; open('began', 'w'); time.sleep(3)") as process:
        while not (world.project / "began").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert setup(world)["has"] == {"lib": "1", "six": "1", "late": "1"}


def test_a_project_that_cannot_be_written_gets_its_lock_in_the_environment(world):
    """A folder in the lock's place stops root too."""
    project(world, FILES)
    world.lock.mkdir()
    for _ in range(2):
        result = setup(world, "-p", world.env)
        assert result["lock"] == str(world.env / "unstated-lock.txt") and result["verified"] == "imports"


def test_an_environment_of_the_first_format_is_opened(world):
    project(world, FILES)
    result = setup(world)
    old = {name: value for name, value in result.items() if name not in ("checks", "notes", "said", "has")}
    (world.venv_path / "unstated-setup.json").write_text(json.dumps({"format": 1, "inputs": "0" * 24, "result": old}))
    by_hand(world, "six")
    write_files(world.venv_path, {"src/mine.py": ""})
    assert setup(world)["has"] == {"lib": "1", "six": "1"} and (world.venv_path / "src/mine.py").exists()
    assert not (world.venv_path / "unstated-set-aside").exists()


def test_an_environment_whose_python_is_gone_is_made_anew(world):
    project(world, FILES)
    setup(world)
    by_hand(world, "six")
    shutil.rmtree(world.venv_path / "bin")
    assert setup(world)["has"] == {"lib": "1", "six": "1"}
