"""`unstated exec -- uv pip install` does no work twice, and notices all that makes a difference."""

import shutil
import sys

import pytest

from kit.packages import make_wheel


@pytest.fixture
def uv(world):
    world.variables.update(UV_DEFAULT_INDEX=world.index_url, VIRTUAL_ENV=str(world.env))
    script = {"entry_points.txt": "[console_scripts]\napp = app:main\n"}
    make_wheel(world.index, "app 1; dep", {"app/__init__.py": "import dep"}, info=script)
    world.wheels("dep 1")
    return world


def afresh(world, *arguments, **variables):
    shutil.rmtree(world.env, ignore_errors=True)
    world.run("uv", "venv", "--python", sys.executable, world.env)
    return world.unstated("exec", "-v", "--", "uv", "pip", "install", "app", *arguments, **variables).stderr


def is_checked(world, **variables):
    return "unstated.checks.survey" in afresh(world, PYTHONPROFILEIMPORTTIME="1", **variables)


def test_files_that_have_passed_are_not_checked_again(uv):
    assert is_checked(uv)
    uv.env = uv.folder / "other"
    uv.variables["VIRTUAL_ENV"] = str(uv.env)
    assert not is_checked(uv)
    assert "app" in uv.unstated("history", "-p", uv.env).stdout
    assert is_checked(uv, LD_LIBRARY_PATH=str(uv.folder))


def test_other_files_of_the_same_name_and_size_are_checked(uv):
    afresh(uv)
    make_wheel(uv.index, "app 1; dep", {"app/__init__.py": "import qqq"}, info={"entry_points.txt": ""})
    assert "qqq" in afresh(uv, "--no-cache")
    make_wheel(uv.index, "app 1; dep", {"app/__init__.py": "import dep"}, info={"entry_points.txt": ""})
    assert "warning" not in afresh(uv, "--no-cache")
    make_wheel(uv.index, "app 1; dep", {"app/__init__.py": "import qqq"}, info={"entry_points.txt": ""})
    assert "qqq" in afresh(uv, "--no-cache")


def test_a_new_rule_is_carried_out_for_files_that_have_passed(uv):
    afresh(uv)
    uv.rule("app", '[[rule.steps]]\nrun = ["python", "-c", "import dep"]')
    assert "going to run" in afresh(uv)


def test_a_bound_that_uv_keeps_anyway_takes_no_second_resolve(uv):
    uv.rule("app", 'constrains = ["dep<2"]')
    assert afresh(uv).count("--dry-run") == 1
    uv.wheels("dep 2")
    assert afresh(uv, "--refresh").count("--dry-run") == 2
    assert uv.pip_packages() == {"app": "1", "dep": "1"}


def test_a_slow_index_is_asked_once_and_a_new_release_is_taken(uv):
    afresh(uv)
    uv.server.delay = 0.4
    uv.server.requests.clear()
    afresh(uv)
    assert uv.server.requests.count("/simple/app/") == 1 and uv.pip_packages() == {"app": "1", "dep": "1"}
    uv.wheels("dep 2")
    afresh(uv)
    assert uv.pip_packages() == {"app": "1", "dep": "2"}
