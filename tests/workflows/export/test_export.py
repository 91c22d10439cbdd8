"""`unstated export`, read by real uv, pixi and micromamba."""

import json
import sys

import pytest

from kit.faulty import publish, publish_to_channel
from kit.packages import SITE, make_sdist, write_files
from kit.tools import program

STEP = '[[rule.steps]]\nrun = ["python", "-c", "0"]'


@pytest.fixture
def world(world):
    world.rule("app", 'constrains = ["dep<2", "absent<1"]\nrequires = ["extra"]')
    world.variables.update(UV_DEFAULT_INDEX=world.variables["PIP_INDEX_URL"], UV_PYTHON=sys.executable)
    world.variables.update(MAMBA_ROOT_PREFIX=str(world.folder / "mamba"), PIXI_CACHE_DIR=str(world.folder / "pixi"))
    return world


@pytest.fixture
def in_channel(world):
    """The ruled package comes only as another's dependency."""
    publish_to_channel(world)
    world.channel.add("top 1; app", {f"{SITE}/top.py": "import app, extra"})
    world.channel.add_all("extra 1", "absent 0")
    return ["-c", world.channel.folder.as_uri(), "top"]


def export(world, kind, *arguments, **options):
    return world.unstated("export", "--format", kind, *arguments, **options)


def test_uv_gets_bounds_additions_and_builds_and_fix_does_the_rest(world):
    publish(world)
    world.wheels("extra 1", "tool 1", "tool 2")
    make_sdist(world.index, "native 1", "import tool; seen = [tool.VERSION, os.environ['MODE']]")
    world.rule("native", f'[rule.build]\nrequires = ["tool<2"]\nenv = {{ MODE = "it\'s \\"on\\"" }}\n{STEP}')
    said = export(world, "uv", "app", "native", "-o", "pyproject.toml").stderr
    assert "It can't run" in said and "unstated fix -p .venv" in said
    world.run(program("uv"), "sync")
    world.env = world.folder / "cwd/.venv"
    assert world.pip_packages() == {"app": "1", "dep": "1.2.1", "extra": "1", "native": "1"}
    assert world.python("import native; print(*native.SEEN)") == '1 it\'s "on"'
    assert "going to run" in world.unstated("fix", "-p", ".venv").stderr
    assert "left as it is" in export(world, "uv", "app", "-o", "pyproject.toml", status=2).stderr


def test_constraints_say_what_they_cannot_add(world):
    publish(world)
    world.wheels("extra 1")
    result = json.loads(export(world, "constraints", "app", "-o", "c.txt", "--json").stdout)
    assert [each.split()[:2] for each in result["unsaid"]] == [["add", "extra"]]
    world.venv(sys.executable, None, enabled=False)
    world.run(program("uv"), "pip", "install", "--python", world.env / "bin/python", "-c", "c.txt", "app")
    assert world.pip_packages() == {"app": "1", "dep": "1.2.1"}


WORKING = {"top": "1", "app": "1", "dep": "1.2.1", "extra": "1"}


def test_pixi(world, in_channel):
    export(world, "pixi", *in_channel, "-o", "pixi.toml")
    world.run(program("pixi"), "install")
    assert world.conda_packages(world.folder / "cwd/.pixi/envs/default") == WORKING


def test_an_environment_file(world, in_channel):
    export(world, "environment", *in_channel, "-o", "environment.yml")
    world.channel.add("pip 1", {})  # micromamba adds it to any file that has Python
    world.run(program("micromamba"), "create", "-y", "-p", world.env, "-f", "environment.yml")
    assert world.conda_packages() == {**WORKING, "pip": "1"}


@pytest.mark.parametrize("folder", ["rules", "t/tom/linux-64/rules"])
def test_a_channel_under_both(world, in_channel, folder):
    advice = export(world, "channel", *in_channel, "-o", folder).text
    channels = [advice.partition(" -c ")[2].split()[0], in_channel[1]]
    world.run(program("micromamba"), "create", "-y", "-p", world.env, "-c", channels[0], *in_channel, "unstated-needs")
    world.run(program("pixi"), "init", "-c", channels[0], "-c", channels[1])
    world.run(program("pixi"), "add", "top", "unstated-needs")
    for env in (world.env, world.folder / "cwd/.pixi/envs/default"):
        assert {
            name: version for name, version in world.conda_packages(env).items() if "unstated" not in name
        } == WORKING
    assert "holds something else" in export(world, "channel", *in_channel, "-o", ".", status=2).stderr


def test_a_release_whose_rule_cannot_be_kept_is_steered_clear_of(world, in_channel):
    world.channel.add("app 2; python; dep")
    world.rule("app", 'versions = ">=2"\nrequires = ["nowhere"]')
    assert "- app<2  # to steer clear" in export(world, "environment", *in_channel).stdout


def test_a_file_gives_what_its_lines_would(world):
    write_files(
        world.folder / "cwd", {"requirements.txt": "\ufefflib  # ours\r\n", "e.yml": "dependencies: [a, pip: [b]]"}
    )
    by_name = world.unstated("export", "--format=constraints", "lib").stdout
    assert world.unstated("export", "--format=constraints", "-r", "requirements.txt").stdout == by_name
    assert "not all of one kind" in world.unstated("export", "--format=pixi", "-r", "e.yml", status=2).stderr
