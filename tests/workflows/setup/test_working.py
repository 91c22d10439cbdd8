"""An environment of `setup` is one to work in: it has a pip and a kernel, and `--check` holds it to its lock."""

import json
import shutil

import pytest

from kit.packages import make_wheel, source_files, write_files
from kit.setups import project, setup, with_an_index
from kit.tools import fetched

FILES = {"requirements.txt": "lib<3\nabsent\n", "main.py": "import lib"}
TEST = "import unittest\nclass Own(unittest.TestCase):\n    def test_it(self): pass"


@pytest.fixture
def world(world):
    return with_an_index(world)


def failures(world, *arguments, status=1):
    """Run `--check`, which must change nothing, and return what has failed by subject."""

    def state():
        return {path: path.lstat().st_mtime_ns for path in world.project.rglob("*") if ".git" not in path.parts}

    before = state()
    result = setup(world, "--check", *arguments, status=status)
    assert state() == before and result["ok"] is not bool(status)
    return {each["subject"]: each["detail"] for each in result["checks"] if each["outcome"] == "failed"}


def test_the_environment_has_a_hooked_pip_that_the_lock_does_not_list(world):
    project(world, FILES)
    result = setup(world, "--", "pip", "--version")
    assert result["has"] == {"lib": "1"} and "pip==" not in world.lock.read_text() and not result["notes"]
    world.rule("late", 'requires = ["six"]')
    world.run(world.venv_path / "bin" / "pip", "install", "late")
    assert {"late", "six"} <= world.pip_packages(world.site(world.venv_path)).keys()
    assert "it has late 1, which the lock lacks" in failures(world)["the environment"]


def test_an_old_python_gets_a_pip_that_runs_on_it(world, any_python):
    for version, pythons in (("21.3", ">=3.6"), ("26", ">=3.10")):
        metadata = f"Metadata-Version: 2.1\nName: pip\nVersion: {version}\nRequires-Python: {pythons}\n"
        make_wheel(world.index, f"pip {version}", info={"METADATA": metadata})
    project(world, FILES)
    world.unstated("setup", "--python-version", "3.6", PATH=f"{any_python('3.6').parent}:{world.variables['PATH']}")
    assert [path.name for path in world.venv_path.glob("lib/*/site-packages/pip-*")] == ["pip-21.3.dist-info"]


def test_check_names_a_missing_stale_or_unfit_lock_and_a_differing_environment(world):
    project(world, FILES)
    assert "has neither" in failures(world)["the lock"]
    setup(world)
    assert failures(world, status=0) == {}
    text = world.lock.read_text()
    world.lock.write_text(text.replace("lib==1", "lib==2"))
    assert failures(world) == {"the environment": "it has lib 1, and the lock has lib==2"}
    shutil.rmtree(world.venv_path)
    assert failures(world, status=0) == {}
    for lines, said in (
        ("lib==3", "requirements.txt:1 asks for lib<3, and the lock has lib==3"),
        ("lib==1.5", "lib==1.5 is not at"),
        ("lib==1\napp==1", "depart from it"),
        ("lib==2\nneedy==1", "it lacks six"),
    ):
        world.wheels("needy 1; six")
        world.lock.write_text(text.replace("lib==1", lines))
        assert said in failures(world)["the lock's edits"]
    world.lock.write_text(text)
    write_files(world.project, {"requirements.txt": "lib>1"})
    assert "have changed" in failures(world)["the lock's freshness"]
    assert "--newest" in setup(world, "--check", "--newest", status=2)["error"]


@pytest.mark.parametrize("flags", [(), ("--no-tests",)])
def test_the_lock_covers_the_test_dependencies_unless_it_was_made_without(world, flags):
    build = '[project]\nname = "own"\nversion = "1"\ndependencies = ["lib"]\n[dependency-groups]\ntest = ["six"]\n'
    own = source_files("own 1; lib", "")
    build = own["pyproject.toml"] = own["pyproject.toml"] + build
    project(world, {**own, "own/__init__.py": "import lib", "tests/test_own.py": TEST})
    setup(world, *flags)
    assert ("six==1" in world.lock.read_text()) is not bool(flags) and failures(world, status=0) == {}
    shutil.rmtree(world.venv_path)
    write_files(world.project, {"pyproject.toml": build.replace('"six"', '"six", "late"')})
    assert [*failures(world, status=0 if flags else 1)] == ([] if flags else ["the lock's freshness"])


def test_a_shallow_clone_with_crlf_has_a_current_lock(world):
    build = '[project]\nname = "own"\nversion = "1"\ndependencies = ["six"]\n[tool.uv]\npackage = false\n'
    project(world, {**FILES, "pyproject.toml": build, ".python-version": "3.11\n", ".gitignore": ".venv\n"})
    first = setup(world)
    project(world, {"main.py": "import lib\n"}, "2026-09-01")
    clone = world.folder / "clone"
    world.run("git", "clone", "-q", "--depth=1", "-c", "core.autocrlf=true", world.project.as_uri(), clone)
    assert b"\r\n" in (clone / world.lock.name).read_bytes()
    world.project = world.process_options["cwd"] = clone
    assert failures(world, status=0) == {}
    assert setup(world)["has"] == first["has"] and not world.run("git", "status", "--short").stdout


def test_check_fails_for_a_copied_environment_until_setup_has_run(world):
    project(world, FILES)
    setup(world)
    world.project = world.process_options["cwd"] = shutil.copytree(world.project, world.folder / "copy", symlinks=True)
    assert "copied or moved from" in failures(world)["the environment"]
    setup(world)
    assert failures(world, status=0) == {}


def test_newest_does_not_move_the_date_of_a_project_that_fails(world):
    project(world, {**FILES, "main.py": "import lib, unheard_of"})
    result = setup(world, "--newest", status=1)
    assert (result["date"], result["has"]) == ("2024-09-01", {"lib": "1"})
    assert any(note.startswith("did not move the date") for note in result["notes"])


def test_a_kernel_starts_overwrites_no_other_and_survives_a_rebuild(world):
    real = fetched("ipykernel", "pip", "install", "-q", "ipykernel", "--target")
    make_wheel(world.index, "ipykernel 1", {"real.pth": str(real), "ipykernel/unused.txt": ""})
    kernels = write_files(world.folder / "home/.local/share/jupyter/kernels", {"CWD/kernel.json": "theirs"})
    project(world, FILES)
    setup(world)
    name = setup(world, "--kernel")["kernel"]
    spec = json.loads((kernels / name / "kernel.json").read_text())
    assert name.startswith("cwd-") and spec["argv"][0] == str(world.venv_path / "bin" / "python")
    assert (kernels / "CWD/kernel.json").read_text() == "theirs" and "ipykernel==1" in world.lock.read_text()
    write_files(world.project, {"requirements.txt": "lib"})
    assert "ipykernel" in setup(world)["has"]
    (kernels / name / "kernel.json").write_text(edited := json.dumps({**spec, "display_name": "Mine"}))
    assert setup(world, "--kernel")["kernel"] == name and (kernels / name / "kernel.json").read_text() == edited


def test_a_kernel_that_does_not_start_is_not_registered(world):
    world.wheels("ipykernel 1")
    project(world, FILES)
    result = setup(world, "--kernel", status=1)
    assert result["kernel"] is None and "does not start" in result["problems"][-1]
    assert not (world.folder / "home/.local/share/jupyter").exists()
