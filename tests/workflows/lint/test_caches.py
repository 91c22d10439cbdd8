"""What lint keeps between runs saves work, and is outdated by whatever it depends on."""

import os
import shutil
import time

import pytest
from pip._internal.models.index import PyPI

from kit.packages import make_wheel, write_files
from unstated.facts.index import pip_session
from unstated.facts.index.pip_places import users_pip_places
from unstated.facts.index.saved_pages import life_of
from unstated.facts.index.store import Store

FOR_3_12 = ("--python-version", "3.12")


@pytest.fixture
def cache(world, tmp_path):
    return tmp_path / "kept"


@pytest.fixture
def lint(linted, cache):
    def run(text, *arguments, **variables):
        return linted(text, *(arguments or FOR_3_12), UNSTATED_CACHE_DIR=str(cache), **variables)

    return run


def add(world, description, code=""):
    make_wheel(world.index, description, {f"{description.split()[0]}/__init__.py": code})


def test_a_sound_solution_is_not_opened_again_until_a_file_of_it_changes(world, lint, cache):
    add(world, "top 1; dep", "from dep import old")
    add(world, "dep 1", "old = 1")
    assert lint("top") == []
    shutil.rmtree(cache / "files")
    world.server.requests.clear()
    assert lint("top") == [] and world.server.requests and not (cache / "files").exists()
    add(world, "dep 1", "new = 1")
    assert lint("top") == ["1 U401 error"]
    assert lint("top") == ["1 U401 error"]


def test_the_same_files_are_read_again_for_other_lines_or_another_python(world, lint):
    add(world, "top 1; dep")
    add(world, "dep 1", "import imp")
    assert lint("top") == [] and lint("top\ndep", "--python-version", "3.11") == []
    assert lint("top\ndep") == ["2 U403 error"]


def test_the_same_files_are_read_again_once_a_rule_is_no_longer_lifted(world, lint, linted):
    add(world, "top 1", "import yaml")
    assert lint("top") == ["1 U402 error"]
    assert lint("top", UNSTATED_SKIP=linted.findings[0]["rule"]) == []
    assert lint("top") == ["1 U402 error"]


def test_a_solution_that_was_not_read_whole_is_not_taken_for_sound(world, lint, linted):
    make_wheel(world.index, "top 1", {"top/__init__.py": f"import yaml  # {os.urandom(1 << 20).hex()}"})
    assert lint("top", UNSTATED_DOWNLOAD_LIMIT="300KB") == [] and linted.gaps
    assert lint("top") == ["1 U402 error"]


def test_the_projects_code_is_still_checked_against_a_sound_solution(world, lint, linted):
    add(world, "top 1", "new = 1")
    assert lint("top") == []
    write_files(linted.folder, {"main.py": "from top import old\n"})
    assert lint("top") == ["1 U442 error"]


def test_a_later_release_of_a_pinned_package_outdates_the_evidence(world, lint):
    world.server.dates = {"dep-1": "2020-01", "dep-2": "2021-01", "top-1.0": "2020-06", "top-1.1": "2022-06"}
    for description in ("dep 1", "dep 2", "top 1.0; dep"):
        add(world, description)
    assert lint("top==1.0") == []
    add(world, "top 1.1; dep<2")
    assert lint("top==1.0") == ["1 U424 note"]


def test_pip_is_asked_for_its_places_again_only_once_its_settings_change(tmp_path, monkeypatch):
    asked, plain = [], pip_session.users_options
    monkeypatch.setattr(pip_session, "users_options", lambda: asked.append(1) or plain())
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert users_pip_places(tmp_path) == users_pip_places(tmp_path) and len(asked) == 1
    write_files(tmp_path, {"pip.conf": "[global]\nindex-url = https://one.invalid/simple"})
    assert users_pip_places(tmp_path).named_indexes[0] == "https://one.invalid/simple"
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2@two.invalid/simple")
    assert users_pip_places(tmp_path).named_indexes[0] == "https://me:hunter2@two.invalid/simple"
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "index").iterdir())


def test_only_pypis_own_page_has_a_life_that_no_header_gives():
    assert life_of(f"{PyPI.simple_url}/lib/", {}) == 600
    assert life_of(f"{PyPI.simple_url}/lib/", {"Cache-Control": "no-cache"}) == 0
    assert life_of(f"{PyPI.simple_url}/lib/", {}, is_found=False) == 0
    assert life_of("https://own.invalid/simple/lib/", {}) == 0


def test_the_downloads_of_a_killed_run_are_cleared_and_those_of_a_live_one_are_not(tmp_path):
    running = Store(tmp_path)
    killed = write_files(tmp_path / "downloading" / "killed", {"part": "data"})
    for folder in (killed, running.scratch()):
        os.utime(folder, (time.time() - 300,) * 2)
    Store(tmp_path).clear_abandoned()
    assert list((tmp_path / "downloading").iterdir()) == [running.scratch()]
    running.clear_scratch()


GROUPS = """[project]
name = "own"
version = "1"
[project.optional-dependencies]
fast = ["top==1.0", "speedup"]
plain = ["top==1.0"]
held = ["top==1.0", "dep<2"]
"""
FALLS_BACK = """import dep
try:
    import speedup
except ImportError:
    dep.get(proxies=1)
"""


def test_a_package_is_read_again_for_a_group_that_lacks_its_optional_import(world, linted):
    world.server.dates = {"dep-1": "2020-01", "dep-2": "2022-01", "top-1.0": "2020-06", "speedup": "2020-01"}
    add(world, "dep 1", "def get(proxies=None): pass")
    add(world, "dep 2", "def get(proxy=None): pass")
    add(world, "speedup 1")
    add(world, "top 1.0; dep", FALLS_BACK)
    assert [each.split()[:2] for each in linted(GROUPS, *FOR_3_12, name="pyproject.toml")] == [["6", "U421"]]
