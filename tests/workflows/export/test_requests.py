"""`plan` and `export` keep what a file says beside its specs, or refuse it."""

import json

import pytest
import tomlkit

from kit.packages import write_files


@pytest.fixture
def world(world):
    world.wheels("app 1; dep", "dep 1", "dep 2; more", "dep 3", "more 1")
    return world


def planned(world, *arguments, **variables):
    answer = json.loads(world.unstated("plan", "--json", *arguments, **variables).stdout)
    return {row["name"]: row["version"] for row in answer["packages"]}


def test_a_plan_heeds_constraints(world):
    constraints = "dep<2\nabsent<1\napp<1; python_version < '3'\n"
    write_files(world.folder / "cwd", {"r.txt": "-c c.txt\napp\n", "c.txt": constraints, "none.txt": "dep<1"})
    assert planned(world, "-r", "r.txt") == planned(world, "app", PIP_CONSTRAINT="c.txt") == {"app": "1", "dep": "1"}
    assert "your constraints say dep<1" in world.unstated("plan", "app", PIP_CONSTRAINT="none.txt", status=1).stderr


def test_a_package_that_is_named_twice_has_both_ranges(world):
    assert planned(world, "dep<3", "dep>1") == {"dep": "2", "more": "1"}


def test_an_export_keeps_constraints(world):
    write_files(world.folder / "cwd", {"r.txt": "-c c.txt\napp\n", "c.txt": "dep<2\n"})
    document = tomlkit.parse(world.unstated("export", "--format", "uv", "-r", "r.txt").stdout)
    assert document["tool"]["uv"]["constraint-dependencies"] == ["dep<2"]


def test_no_namesake_stands_in_for_a_package_with_an_address(world):
    write_files(world.folder / "cwd", {"r.txt": f"app\ndep @ git+{world.server.url}/dep.git\n"})
    assert planned(world, "-r", "r.txt") == {"app": "1", "dep": None}
    assert "can't say that dep comes from" in world.unstated("export", "--format", "uv", "-r", "r.txt", status=2).stderr
    assert not [path for path in world.server.requests if "dep" in path]
