"""A state file of a newer format is left alone, with one error. A failed undo tells how to finish the undo."""

import json

import pytest

from kit import faulty
from kit.packages import write_files
from unstated.base.errors import NewerFormatError
from unstated.base.state import HookFiles, SetupFiles, StateFiles
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.journal import Journal
from unstated.facts.manifests.entries import Manifest
from unstated.model.source import Place
from unstated.workflows.setup.lock_file import Head, lock_to_follow, write_lock
from unstated.workflows.setup.prefix import Prefix

NEWER = '{"format": 99}'
ERROR = "was written by a newer unstated; update this one"


@pytest.mark.parametrize("name", ["journal", "mends", "revisions", "fixing", "arriving", "installing"])
def test_fix_stops_at_a_newer_file(venv, name):
    path = (
        venv.site() / "_unstated_pip.installing" if name == "installing" else venv.env / f"share/unstated/{name}.json"
    )
    write_files(path.parent, {path.name: NEWER})
    assert f"{path} {ERROR}" in venv.unstated("fix", "-p", venv.env, status=1).stderr
    assert path.read_text() == NEWER


@pytest.mark.parametrize("name", ["arriving", "installing"])
def test_a_hooked_pip_stops_at_a_newer_marker(venv, name):
    venv.wheels("lib 1")
    path = (
        venv.site() / "_unstated_pip.installing" if name == "installing" else venv.env / f"share/unstated/{name}.json"
    )
    write_files(path.parent, {path.name: NEWER})
    assert f"{path} {ERROR}" in venv.pip("install", "lib", status=1).stderr
    assert path.read_text() == NEWER and venv.pip_packages() == {}


@pytest.mark.parametrize("command", ["enable", "disable"])
def test_the_hook_of_a_newer_release_stays(venv, command):
    path = HookFiles(venv.site()).pointer.path
    path.write_text(NEWER)
    assert f"{path} {ERROR}" in venv.unstated(command, "-p", venv.env, status=1).stderr
    assert path.read_text() == NEWER and (venv.site() / "_unstated_pip.pth").exists()


def test_a_newer_list_of_bundles_stops_an_update_and_nothing_else(world):
    path = world.folder / "home/.local/share/unstated/bundles/bundles.json"
    write_files(path.parent, {path.name: NEWER})
    assert f"error: {path} {ERROR}" in world.unstated("rules", "update", "--rollback", status=1).stderr
    assert world.unstated("rules", "list", UNSTATED_SHIPPED_RULES="1").stderr.count(f"warning: {path} {ERROR}") == 1
    assert path.read_text() == NEWER


def test_setup_leaves_a_newer_stamp_and_both_environments(tmp_path):
    write_files(tmp_path, {"env/unstated-setup.json": NEWER, ".env.unstated-earlier/file": ""})
    for action in (Prefix(tmp_path / "env").stamp, SetupFiles(tmp_path / "env").finish_swap):
        with pytest.raises(NewerFormatError, match=ERROR):
            action()
    assert (tmp_path / "env/unstated-setup.json").exists() and (tmp_path / ".env.unstated-earlier/file").exists()


def test_setup_neither_follows_nor_replaces_a_newer_lock(tmp_path):
    write_files(tmp_path, {"unstated-lock.txt": "# unstated: format=99\nlib==1\n"})
    with pytest.raises(NewerFormatError, match=ERROR):
        lock_to_follow(tmp_path, Manifest(Place.at(tmp_path).source), "", "linux-64", is_sourced=False)
    with pytest.raises(NewerFormatError, match=ERROR):
        write_lock(tmp_path, "unstated-lock.txt", Head(), [], ["lib==2"])
    assert [path.name for path in tmp_path.iterdir()] == ["unstated-lock.txt"]


def test_a_newer_marker_is_neither_overwritten_nor_cleared(tmp_path):
    marker = StateFiles(tmp_path).arriving
    marker.path.write_text(NEWER)
    for action in (marker.write, marker.clear, marker.held().__enter__):
        with pytest.raises(NewerFormatError):
            action()
    assert marker.path.read_text() == NEWER


def test_a_journal_of_format_1_is_read_and_saved_in_the_current_format(tmp_path):
    builds = {"lib": {"package": "lib", "version": "1", "state": "done"}}
    write_files(
        tmp_path, {"share/unstated/journal.json": json.dumps({"format": 1, "steps": {}, "builds": builds, "shims": {}})}
    )
    journal = Journal(Environment.bare(tmp_path))
    journal.save()
    assert json.loads(journal.path.read_text()) == {
        "format": 2,
        "steps": {},
        "builds": builds,
        "shims": {},
        "system": {},
    }


def test_a_failed_undo_advises_the_undo(venv):
    faulty.publish(venv)
    venv.pip("install", "app", UNSTATED_OFF="1")
    venv.unstated("fix", "-p", venv.env)
    venv.server.status = 404
    said = venv.unstated("fix", "--undo", "-p", venv.env, status=1).stderr
    assert "fix --undo" in said and "--yes" not in said
    venv.server.status = 200
    venv.unstated("fix", "--undo", "-p", venv.env)
    assert venv.pip_packages()["dep"] == "2.1"
