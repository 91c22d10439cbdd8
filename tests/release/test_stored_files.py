"""What a release has written goes on working once the tool is upgraded in place.

Each file is written by the release itself, and each test first asserts the formats that it is about.
"""

import json
import shutil
import sys
import zipfile

import pytest

from kit import busy, faulty
from kit.libraries import offer_libbar
from kit.mishaps import run_into
from kit.packages import PYTHON, SITE, Channel, make_wheel, write_files
from kit.projects import Subject
from kit.setups import project, with_an_index
from kit.tools import program

# The formats of mends.json and of the shims that each release writes.
FORMATS = {"2b5e07f": (1, 1), "ea17c54": (2, 2), "5c77eb3": (3, 2)}


def format_of(path):
    return json.loads(path.read_text())["format"]


def answer(world, tool, command, *arguments, **options):
    return json.loads(world.run(*tool.argv, command, "--json", *arguments, **options).stdout)


def assert_is_sound(world, tool, env):
    assert answer(world, tool, "doctor", "-p", env)["findings"] == []
    assert answer(world, tool, "fix", "-p", env)["actions"] == []


def hooked_venv(world, pip, tool):
    world.venv(*pip, enabled=False)
    world.run(*tool.argv, "enable", "-p", world.env)
    return world.env / "share/unstated"


@pytest.mark.parametrize("released", FORMATS, indirect=True)
def test_a_venv_with_its_hook_journal_shims_and_fixes(world, newest_pip, released):
    job = busy.ByPip(world, newest_pip)
    state = hooked_venv(world, newest_pip, released)
    world.run(*job.argv(world.env), UNSTATED_INFER="0")
    world.run(*released.argv, "fix", "-p", world.env)
    built = world.builds()
    assert "step" in built and any((state / "rules").iterdir())
    shims = world.python("import _unstated_shims as shims; print(getattr(shims, 'FORMAT', 1))")
    assert (format_of(state / "mends.json"), int(shims)) == FORMATS[released.name]
    assert format_of(state / "journal.json") == format_of(world.site() / "_unstated_pip.json") == 1
    hook = (world.site() / "_unstated_pip.py").read_text()

    released.upgrade()
    if released.name != "5c77eb3":  # the last release's cache stays, and must do no harm
        shutil.rmtree(world.folder / "home/.cache")
    assert_is_sound(world, released, world.env)
    world.wheels("new 1", "extra 1")
    world.rule("new", 'requires = ["extra"]')
    assert "adds extra" in world.pip("install", "-U", "new", "dep", "lib").stderr
    assert world.pip_packages()["dep"] == "1.2.1" and world.builds() == built
    assert (world.site() / "_unstated_pip.py").read_text() == hook
    world.python("import app, lib.built; assert lib.SHIMMED")

    world.run(*released.argv, "fix", "--undo", "-p", world.env)
    assert world.pip_packages()["dep"] == "2.1"
    world.pip("uninstall", "-y", "lib")
    assert not [path for path in world.site().iterdir() if path.name in ("lib", "_unstated_shims")]


def test_a_conda_environment_with_its_journal_shims_and_fixes(world, released):
    world.conda_argv = (released.python, "-m", "conda")
    job = busy.ByConda(world)
    job.make(world.env)
    world.run(*job.argv(world.env), UNSTATED_INFER="0")
    world.run(*released.argv, "fix", "-p", world.env)
    state, built = world.env / "share/unstated", world.builds()
    assert built == ["step"] and format_of(state / "journal.json") == 1 and format_of(state / "mends.json") == 3

    released.upgrade()
    assert_is_sound(world, released, world.env)
    world.conda("update", "--all")
    job.check(world.env)
    assert world.builds() == built
    world.run(*released.argv, "fix", "--undo", "-p", world.env)
    assert world.conda_packages()["dep"] == "2.1"
    world.conda("remove", "lib")
    assert not [path for path in world.site().iterdir() if path.name in ("lib", "_unstated_shims")]


def test_a_side_prefix(world, newest_pip, released):
    state = hooked_venv(world, newest_pip, released)
    offer_libbar(world)
    opens = "import ctypes, ctypes.util; ctypes.CDLL(ctypes.util.find_library('bar') or 'absent')"
    for name in ("lib", "twin"):
        make_wheel(world.index, f"{name} 1", {f"{name}/__init__.py": opens})
        world.rule(name, 'needs = ["libbar.so.0"]')
    world.pip("install", "lib", UNSTATED_SYSTEM="auto")
    assert format_of(state / "journal.json") == 2

    released.upgrade()
    shutil.rmtree(world.channel.folder)
    assert_is_sound(world, released, world.env)
    world.pip("install", "twin")
    world.python("import lib, twin")
    world.pip("uninstall", "-y", "lib", "twin")
    assert not (state / "system").exists()


@pytest.mark.parametrize("released", ["2b5e07f", "5c77eb3"], indirect=True)
def test_the_marks_of_a_killed_install(world, newest_pip, released):
    state = hooked_venv(world, newest_pip, released)
    faulty.publish(world)
    make_wheel(world.index, "app 1; dep", {"app-1.dist-info/METADATA": "", "app/__init__.py": "from dep import old"})
    argv = [world.env / "bin/python", "-m", "pip", "install", "app"]
    run_into(world, argv, [world.site() / "app/__init__.py"], 1, "SIGKILL")
    assert format_of(state / "arriving.json") == format_of(world.site() / "_unstated_pip.installing") == 1

    released.upgrade()
    world.run(*argv)
    assert world.pip_packages() == {"app": "1", "dep": "1.2.1"}
    world.python("from app import old")


def test_the_mark_of_a_killed_fix(world, newest_pip, released):
    state = hooked_venv(world, newest_pip, released)
    faulty.publish(world)
    world.pip("install", "app", UNSTATED_OFF="1")
    fix = [*released.argv, "fix", "-p", world.env]
    run_into(world, fix, [state / "mends.json"], 1, "SIGKILL")
    assert format_of(state / "fixing.json") == 1 and not (state / "mends.json").exists()
    assert world.pip_packages()["dep"] == "1.2.1"

    released.upgrade()
    world.run(*fix, "--undo")
    assert world.pip_packages()["dep"] == "2.1" and not (state / "fixing.json").exists()


def test_an_edit_to_a_project(world, released):
    world.index_url, world.project = world.variables["PIP_INDEX_URL"], world.folder / "cwd"
    path = f"{program('uv').parent}:{sys.prefix}/bin:{world.variables['PATH']}"
    world.variables.update(PATH=path, UV_PYTHON_DOWNLOADS="never", PYTHONDONTWRITEBYTECODE="1")
    subject = Subject(world, "uv")
    subject.sync()
    before = subject.texts()
    world.run(*released.argv, "fix", "--yes")
    assert format_of(world.project / ".venv/share/unstated/revisions.json") == 1 and subject.texts() != before

    released.upgrade()
    assert_is_sound(world, released, world.project / ".venv")
    subject.check()
    world.run(*released.argv, "fix", "--undo")
    assert subject.texts() == before and subject.installed() == {"app": "1", "dep": "2"}


def test_updated_rules(world, released):
    world.variables["UNSTATED_SHIPPED_RULES"] = "1"
    path = world.folder / "conda_unstated-9-py3-none-any.whl"
    metadata = released.folder / "metadata"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("conda_unstated-9.dist-info/METADATA", "")
        for file in metadata.rglob("*"):
            if file.is_file() and "rules" not in file.relative_to(metadata).parts:
                wheel.write(file, f"unstated/metadata/{file.relative_to(metadata)}")
        rule = 'package = "app"\n[[rule]]\nid = "app-dep"\nwhy = "Because."\nconstrains = ["dep<2"]\n'
        wheel.writestr("unstated/metadata/rules/app.toml", rule)
    world.run(*released.argv, "rules", "update", "--yes", path)
    assert format_of(world.folder / "home/.local/share/unstated/bundles/bundles.json") == 1

    released.upgrade()
    assert [rule["id"] for rule in answer(world, released, "plan", "--offline", "app")["rules"]] == ["app-dep"]
    world.run(*released.argv, "rules", "update", "--rollback")
    assert answer(world, released, "plan", "--offline", "app")["rules"] == []


def set_up(world, tool):
    result = answer(world, tool, "setup", "--yes", "--python-version", PYTHON)
    return {package["name"]: package["version"] for package in result["packages"]}


def assert_setup_takes_over(world, tool, lock):
    """Run the release's setup, and then this one: over the environment, and from the release's lock alone."""
    packages = set_up(world, tool)
    text = lock.read_text()
    assert packages["lib"] == "1" and format_of(world.venv_path / "unstated-setup.json") == 1
    assert "# unstated:" not in text  # which is what marks a lock of format 2

    tool.upgrade()
    assert_is_sound(world, tool, world.venv_path)
    assert set_up(world, tool) == packages
    world.run(world.venv_path / "bin/python", "main.py")
    shutil.rmtree(world.venv_path)
    project(world, {"main.py": "import lib"}, day="2026-06-01")  # only the lock now speaks for lib 1
    assert set_up(world, tool) == packages and lock.read_text() == text


def test_setups_venv_and_lock(world, released):
    files = {"requirements.txt": "lib", "main.py": "from lib import OLD", ".gitignore": ".venv"}
    project(with_an_index(world), files)
    assert_setup_takes_over(world, released, world.lock)


def test_setups_conda_environment_and_lock(world, released):
    with_an_index(world)
    forge = Channel(world.server.folder / "conda-forge")
    forge.add_python()
    for version, year in (("1", 2024), ("2", 2026)):
        forge.add(f"lib {version}; python", {f"{SITE}/lib.py": ""}, timestamp=(year - 1970) * 31_557_600_000)
    condarc = {"channels": ["conda-forge"], "channel_alias": world.server.url, "add_pip_as_python_dependency": False}
    write_files(world.folder, {"home/.condarc": json.dumps(condarc)})
    project(world, {"environment.yml": "channels: [conda-forge]\ndependencies: [lib]", "main.py": "import lib"})
    assert_setup_takes_over(world, released, world.project / "unstated-lock.yml")
