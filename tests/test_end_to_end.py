"""These tests take each hook, `fix` and `setup` through their main job, with every process started as a user's is."""

import pytest

from kit import busy, faulty
from kit.setups import project, setup, with_an_index
from kit.world import python_in

pytestmark = pytest.mark.quick


@pytest.fixture
def world(world):
    world.broker = None
    return world


def does_its_job(job):
    world = job.world
    job.make(world.env)
    world.run(*job.argv(world.env))
    job.check(world.env)


def test_the_pip_hook(world, newest_pip):
    does_its_job(busy.ByPip(world, newest_pip))


def test_the_conda_plugin(world):
    does_its_job(busy.ByConda(world))


def test_fix(world, newest_pip):
    faulty.publish(world)
    world.venv(*newest_pip, enabled=False)
    world.pip("install", "app")
    world.python("import app", status=1)
    world.unstated("fix", "-p", world.env)
    assert world.python("import app, dep; print(dep.VERSION)") == "1.2.1"


def test_setup(world):
    project(with_an_index(world), {"requirements.txt": "lib", "main.py": "from lib import OLD"})
    assert setup(world)["has"]["lib"] == "1"
    world.run(python_in(world.venv_path), "main.py")
