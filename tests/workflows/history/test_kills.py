"""A rollback that is killed at any of its writes, or at any of its installers', is finished by the next run."""

import os
import shutil
import sys

import pytest

from kit.mishaps import run_into
from kit.states import publish, publish_to_channel, state_of
from kit.steps import step
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.reading import History

POINTS = int(os.environ.get("UNSTATED_TEST_KILLS", 6))  # a large number tries every write


def upgrade_under_pip(world, pip):
    world.venv(*pip)
    publish(world, "dep 1; old", "dep 2; extra", "extra 1", "old 1")
    writing = step("import dep; open(dep.__path__[0] + '/made.py', 'w').write('')", "import dep.made")
    world.rule("dep", f'versions = "<2"\n{writing}')
    world.pip("install", "dep==1")
    before = state_of(world.env)
    world.pip("install", "-U", "dep")
    world.pip("uninstall", "-y", "old")
    return before, 2


def upgrade_under_conda(world, pip):
    world.channel.add_python(pip=pip[1])
    publish_to_channel(world, "dep 1", "dep 2; extra", "extra 1", "covered 1")
    publish(world, "covered 2")
    world.conda("create", "python", "dep=1", "covered")
    before = state_of(world.env)
    world.conda("install", "dep=2")
    world.pip("install", "-U", "covered")
    return before, 2


@pytest.mark.sweep
@pytest.mark.parametrize("upgrade", [upgrade_under_pip, upgrade_under_conda])
def test_a_kill_loses_nothing(world, newest_pip, upgrade):
    before, number = upgrade(world, newest_pip)
    after = state_of(world.env)
    saved = shutil.copytree(world.env, world.folder / "saved", symlinks=True)
    argv = [sys.executable, "-m", "unstated", "rollback", number, "--yes", "-p", world.env]
    status, text, writes = run_into(world, argv, [f"{world.env}/"])
    assert status == 0 and state_of(world.env) == before, text
    points = sorted({max(1, writes * each // POINTS) for each in range(1, POINTS + 1)})
    print(f"{len(points)} kills among {writes} writes")
    for turn, point in enumerate(points):
        shutil.rmtree(world.env)
        shutil.copytree(saved, world.env, symlinks=True)
        status, text, _ = run_into(world, argv, [f"{world.env}/"], point, "SIGKILL")
        assert status == -9 or point == writes, text
        world.process_options = {}
        has_begun = (world.env / "share/unstated/rolling-back.json").exists()
        if not has_begun:
            assert state_of(world.env) == (after if status else before), point
        elif turn == 1:
            assert "rollback-not-done" in world.unstated("doctor", "-p", world.env, status=1).text
        world.server.status = 403 if has_begun else 200  # the files are at hand by then
        command = [["rollback"], ["fix"], ["rollback", number]][turn % 3 if has_begun else 2]
        world.unstated(*command, "--yes", "-p", world.env)
        world.server.status = 200
        assert state_of(world.env) == before, point
        assert not [*world.env.glob("share/unstated/roll*")]
        history = History(Environment.at(world.env))
        assert "outside" not in {entry.actor for entry in history.newest_first()}, point
    world.unstated("rollback", number + 2, "--yes", "-p", world.env)
    assert state_of(world.env) == after
