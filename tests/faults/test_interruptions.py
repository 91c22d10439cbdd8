"""A run is killed, interrupted or left without disk at one of its writes. The same command must then fix it all."""

import random
import shutil
import sys

import pytest

from kit import busy, faulty
from kit.mishaps import run_into
from kit.packages import make_wheel


def survive(job, mishaps, seed):
    world, cache = job.world, job.world.folder / "home/.cache/unstated"
    job.make(world.env)
    pristine = shutil.copytree(world.env, world.folder / "pristine", symlinks=True)
    world.unstated("rules", "list")  # its cache is filled before the count begins

    def afresh(*wire):
        for folder in (world.env, *(cache / name for name in ("steps", "builds", "learned", "sound", "outlines"))):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(pristine, world.env, symlinks=True)
        return run_into(world, job.argv(world.env), [f"{world.env}/", cache], *wire)

    status, text, writes = afresh()
    assert status == 0, text
    job.check(world.env)
    failures, felt = {}, set()
    for mishap, number in zip(mishaps, random.Random(seed).sample(range(1, writes + 1), len(mishaps))):
        status, text, count = afresh(number, mishap)
        while count < number:  # a run makes fewer writes once the tables are cached
            number -= count
            status, text, count = afresh(number, mishap)
        if status:
            felt.add(mishap)
        try:
            assert "Traceback" not in text or "unstated/" not in text.rpartition('  File "')[2], text
            if status or "unstated: warning" in text:
                world.run(*job.argv(world.env))
            job.check(world.env)
        except AssertionError as error:
            failures[f"{mishap} at write {number} of {writes}"] = f"{text[-1500:]}\n--- then ---\n{str(error)[:2500]}"
    assert not failures, "\n\n".join(f"=== {where}\n{what}" for where, what in failures.items())
    assert felt >= set(mishaps) - {"full"}, "the signal stopped no run"  # a write to the cache may fail unnoticed


@pytest.mark.parametrize("mishap", ["SIGKILL", "SIGINT", "full"])
def test_under_pip(world, newest_pip, mishap):
    survive(busy.ByPip(world, newest_pip), [mishap], seed=mishap)


@pytest.mark.real
@pytest.mark.parametrize("seed", range(4))
def test_many_under_pip(world, newest_pip, seed):
    survive(busy.ByPip(world, newest_pip), ["SIGKILL"] * 32 + ["SIGINT"] * 8 + ["full"] * 5, seed)


@pytest.mark.real
@pytest.mark.parametrize("seed", range(2))
def test_many_under_conda(world, seed):
    survive(busy.ByConda(world), ["SIGKILL"] * 16 + ["SIGINT"] * 4 + ["full"] * 2, seed)


def survive_fixing(world, stopped, mishaps, seed):
    """`fix` or `fix --undo` is stopped and repeated. Then each is run again, and must do all of its work."""
    faulty.publish(world)
    world.pip("install", "app", UNSTATED_OFF="1")
    fix = [sys.executable, "-m", "unstated", "fix", "-p", world.env]
    undo, broken, fixed = [*fix, "--undo"], {"app": "1", "dep": "2.1"}, {"app": "1", "dep": "1.2.1"}
    turns = [(fix, fixed), (undo, broken)]
    if stopped == "undo":
        world.run(*fix)
        turns.reverse()
    pristine = shutil.copytree(world.env, world.folder / "pristine", symlinks=True)

    def afresh(*wire):
        for folder in (world.env, world.folder / "home/.cache/unstated/learned"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(pristine, world.env, symlinks=True)
        return run_into(world, turns[0][0], [f"{world.env}/"], *wire)

    writes, felt = afresh()[2], 0
    for mishap, number in zip(mishaps, random.Random(seed).sample(range(1, writes + 1), len(mishaps))):
        status = afresh(number, mishap)[0]
        felt += bool(status)
        for argv, expected in turns if status else turns[1:]:
            world.run(*argv)
            assert world.pip_packages() == expected, f"{mishap} at write {number} of {writes}"
            world.python(f"import dep; assert dep.VERSION == {expected['dep']!r}")
            assert not list(world.site().glob("dep-*/REQUESTED"))
    assert felt, "no run was stopped"


@pytest.mark.parametrize("stopped", ["fix", "undo"])
def test_a_fix_or_an_undo(venv, stopped):
    survive_fixing(venv, stopped, ["SIGKILL", "SIGINT"], seed=1)


def test_an_undo_that_is_killed_as_it_writes_the_history_is_finished_by_the_next(venv):
    faulty.publish(venv)
    venv.pip("install", "app", UNSTATED_OFF="1")
    fix = [sys.executable, "-m", "unstated", "fix", "-p", venv.env]
    history = [venv.env / "share/unstated/history"]
    venv.run(*fix)
    writes = run_into(venv, [*fix, "--undo"], history)[2]
    venv.run(*fix)
    assert run_into(venv, [*fix, "--undo"], history, writes, "SIGKILL")[0]
    venv.run(*fix, "--undo")
    assert "no fix to take back" in venv.run(*fix, "--undo", status=1).stderr


@pytest.mark.real
@pytest.mark.parametrize("stopped", ["fix", "undo"])
def test_many_fixes_or_undos(venv, stopped):
    survive_fixing(venv, stopped, ["SIGKILL"] * 12 + ["SIGINT"] * 4 + ["full"] * 2, seed=2)


@pytest.mark.parametrize("rerun", ["pip", "fix", "fix -- python -c pass"])
def test_a_wheel_whose_metadata_came_before_its_files_is_not_taken_for_installed(each_venv, rerun):
    world = each_venv
    make_wheel(world.index, "lib 1", {"lib-1.dist-info/METADATA": "", "lib/__init__.py": "WHOLE = True"})
    argv = [world.env / "bin/python", "-m", "pip", "install", "lib"]
    run_into(world, argv, [world.site() / "lib/__init__.py"], 1, "SIGKILL")
    assert "already satisfied" in world.pip("install", "lib", UNSTATED_OFF="1").stdout
    again = argv if rerun == "pip" else [sys.executable, "-m", "unstated", "fix", "-p", world.env, *rerun.split()[1:]]
    assert "interrupted" in world.run(*again).stderr
    world.python("from lib import WHOLE")
    assert "interrupted" not in world.run(*again).stderr


@pytest.mark.parametrize("file", ["conda-meta/lib-1-0.json", "share/unstated/lock"])
def test_a_conda_record_that_is_cut_short_or_left_behind(world, file):
    job = busy.ByConda(world)
    job.make(world.env)
    run_into(world, job.argv(world.env), [world.env / file], 1, "SIGKILL")
    if file.endswith("lock"):  # as conda's rollback leaves it on a full disk
        shutil.rmtree(world.site() / "lib")
        (world.env / "conda-meta/history").touch()
    assert "lib-1-0 counts as not installed" in world.run(*job.argv(world.env)).stderr
    job.check(world.env)


def test_half_a_steps_output_is_not_built_upon(world, newest_pip):
    job = busy.ByPip(world, newest_pip)
    job.make(world.env)
    run_into(world, job.argv(world.env), [world.site() / "lib/built.py"], 2, "SIGKILL")
    assert (world.site() / "lib/built.py").exists()
    world.run(*job.argv(world.env))
    job.check(world.env)
