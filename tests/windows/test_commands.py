"""Each command does its job on Windows, in a folder whose name the code page can't spell."""

import json
import sys

from kit import faulty
from kit.packages import SITE, make_wheel, write_files
from kit.setups import project, replays, setup, with_an_index
from kit.states import publish, state_of
from kit.steps import step
from kit.world import python_in

PRINTS = "print('\\u2713 in', os.getcwd())"


def test_doctor_then_fix_history_and_rollback(world, newest_pip):
    faulty.publish(world)
    world.venv(*newest_pip, enabled=False)
    world.pip("install", "app")
    before = state_of(world.env)
    found = world.unstated("doctor", "-p", world.env, status=1).stdout
    assert "dep.old" in found and "Zo\u00eb \\u0141" in found

    assert "Fixed" in world.unstated("fix", "-p", world.env).stdout
    assert world.python("import app, dep; print(dep.VERSION)") == "1.2.1"
    assert "dep 2.1 -> 1.2.1" in world.unstated("history", "-p", world.env).stdout
    world.unstated("rollback", "--yes", "-p", world.env)
    assert state_of(world.env) == before


def test_fix_follows_the_traceback_of_a_command_that_prints_any_letter(world, newest_pip):
    make_wheel(world.index, "app 1; dep", {"app/__init__.py": "import dep\ndef run(): return dep.f(1)"})
    for version, arguments in (("1", "x"), ("2", "")):
        make_wheel(world.index, f"dep {version}", {"dep/__init__.py": f"def f({arguments}): pass"})
    world.venv(*newest_pip, enabled=False)
    world.pip("install", "app")
    write_files(world.folder / "cwd", {"main.py": f"import app, os\n{PRINTS}\napp.run()"})
    world.unstated("fix", "--yes", "-p", world.env, "--", "python", "main.py")
    assert world.pip_packages()["dep"] == "1"


def test_the_hook_in_the_oldest_python_then_a_removal(each_venv):
    world = each_venv
    publish(world, "lib 1", "six 1")
    write_files(world.rules, {"patch.py": "module.VERSION = 'patched'"})
    world.rule("lib", f'requires = ["six"]\nshims = [{{ after = "lib", file = "patch.py" }}]\n{step(PRINTS)}')
    world.pip("install", "lib")
    assert world.python("import lib, six; print(lib.VERSION)") == "patched" and world.builds() == ["step"]
    assert "in " in "".join(log.read_text("utf-8") for log in world.env.glob("share/unstated/logs/*.log"))
    world.pip("uninstall", "-y", "lib")
    assert not list(world.site().glob("_unstated_shims*"))


def test_runs_at_once_take_turns_and_do_the_step_once(world, newest_pip):
    world.wheels("lib 1")
    world.venv(*newest_pip, enabled=False)
    world.pip("install", "lib")
    world.rule("lib", step("import time; time.sleep(2)"))
    runs = [world.start(sys.executable, "-m", "unstated", "fix", "--yes", "-p", world.env) for _ in range(2)]
    said = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0], said
    assert world.builds() == ["step"]


def test_a_step_under_conda_sees_what_activation_sets(world):
    world.channel.add_python()
    files = {"etc/conda/activate.d/lib vars.bat": "@set LIB_HOME=%CONDA_PREFIX%\\Library\r\n", f"{SITE}/lib.py": ""}
    world.channel.add("lib 1; python", files)
    world.rule("lib", step("import sys; assert os.environ['LIB_HOME'] == os.path.join(sys.prefix, 'Library')"))
    world.conda("create", "python", "lib")
    assert world.builds() == ["step"]


def test_lint_reads_and_mends_a_file_that_powershell_wrote(world):
    faulty.publish(world)
    file = world.folder / "cwd/requirements.txt"
    file.write_bytes("# caf\u00e9\r\napp==1\r\n".encode("utf-16"))
    findings = json.loads(world.unstated("lint", "--json", file, status=1).stdout)["findings"]
    assert [(each["file"], each["line"]) for each in findings if "dep.old" in each["message"]] == [(str(file), 2)]
    world.unstated("lint", "--fix", file)
    text = file.read_bytes().decode("utf-16")
    assert text.startswith("# caf\u00e9\r\napp==1\r\ndep<2") and text.count("\n") == text.count("\r\n")


def test_setup_makes_an_environment_and_a_lock_that_rebuild_without_us(world):
    project(with_an_index(world), {"requirements.txt": "lib\r\n", "main.py": f"import os, six\n{PRINTS}"})
    result = setup(world, "--", "python", "main.py")
    assert {"lib": "1", "six": "1"}.items() <= result["has"].items() and result["verified"]
    assert result["activate"] == f'"{world.venv_path}\\Scripts\\activate"'
    assert (world.venv_path / "Scripts/activate.bat").exists()
    world.unstated("setup", "--check")
    for env in replays(world):
        world.run(python_in(env), "-c", "import six; from lib import OLD")
