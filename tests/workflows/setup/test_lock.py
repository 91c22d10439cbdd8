"""`setup` follows its lock, and overwrites no edit of that or of its Dockerfile."""

import json
import shutil

import pytest

from kit.packages import PYTHON, write_files
from kit.setups import mark_of, marked, project, replays, setup, with_an_index

FILES = {"requirements.txt": "lib\nabsent", "main.py": "import lib"}


@pytest.fixture
def world(world):
    return with_an_index(world)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path.read_bytes()


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_clone_gets_the_python_the_date_and_the_packages_of_its_lock(world, start, end):
    project(world, FILES)
    first = setup(world)
    shutil.rmtree(world.venv_path)
    shutil.rmtree(world.project / ".git")
    world.lock.write_bytes((start + world.lock.read_text().replace("\n", end)).encode())
    saved = world.lock.read_bytes()
    project(world, {}, "2026-09-01")
    for flags in (["--dry-run"], []):
        again = json.loads(world.unstated("setup", "--json", "--yes", *flags).stdout)
        same = ("python", "date", "packages", "departures")
        assert [again[key] for key in same] == [first[key] for key in same] and world.lock.read_bytes() == saved
    assert setup(world, "--newest")["has"] == {"lib": "3"} and not list(world.project.glob("*.old*"))


def test_an_edited_lock_is_followed_and_kept_until_the_files_change(world):
    project(world, FILES)
    setup(world)
    edited = edit(world.lock, "lib==1", "lib==2  # ours\nsix==1")
    assert setup(world)["has"] == {"lib": "2", "six": "1"} and world.lock.read_bytes() == edited
    write_files(world.project, {"requirements.txt": "lib\nlate"})
    result, aside = setup(world), world.project / "unstated-lock.txt.old1"
    assert result["has"] == {"lib": "1", "late": "1"}
    assert aside.read_bytes() == edited and str(aside) in result["notes"][-1]


@pytest.mark.parametrize(("pin", "has"), [("lib==2", "2"), ("lib==7", "1")])
def test_no_search_goes_around_an_edit(world, pin, has):
    project(world, {**FILES, "main.py": "from lib import OLD"})
    setup(world)
    edited = edit(world.lock, "lib==1", pin)
    setup(world, status=1)
    installed = world.pip_packages(world.site(world.venv_path))
    assert installed == {"lib": has, "pip": installed["pip"]} and world.lock.read_bytes() == edited


def test_what_a_lock_has_left_out_is_installed_once_it_can_be(world):
    project(world, {**FILES, "main.py": "import lib, absent"})
    setup(world, status=1)
    world.wheels("absent 1")
    assert setup(world, UV_NO_CACHE="1")["has"] == {"lib": "1", "absent": "1"} and "absent==1" in world.lock.read_text()


def test_a_lock_that_has_gone_stale_is_renewed(world):
    project(world, FILES)
    setup(world)
    shutil.rmtree(world.venv_path)
    next(world.index.glob("lib-1-*")).unlink()
    result = setup(world, UV_NO_CACHE="1")
    assert result["has"] == {"lib": "2"} and "can't be followed" in result["said"]


@pytest.mark.parametrize(("listed", "has"), [("lib", "2"), ("lib>2", "3")])
def test_a_lock_of_the_first_format_is_followed_if_it_meets_the_files(world, listed, has):
    head = f"# Written by `unstated setup`, for Python {PYTHON} on linux-64. From this folder:\n"
    text = f"{head}#   pip install --no-deps -r unstated-lock.txt\nlib==2\n"
    project(world, {"requirements.txt": listed, "unstated-lock.txt": text})
    assert setup(world)["has"] == {"lib": has}
    assert text in [path.read_text() for path in world.project.glob("unstated-lock.txt*")]


def test_a_conda_lock_is_followed(world):
    world.channel.add_python()
    world.channel.add("dep 1; python")
    project(world, {"environment.yml": "dependencies:\n- dep\n- pip: [lib]", "main.py": "import dep, lib"})
    first = setup(world)
    shutil.rmtree(world.venv_path)
    world.channel.add("dep 2; python")
    edited = edit(world.project / "unstated-lock.yml", "lib==1", "lib==2")
    assert setup(world)["has"] == {**first["has"], "lib": "2"}
    assert (world.project / "unstated-lock.yml").read_bytes() == edited


def test_paths_in_the_lock_are_those_of_a_clone(world):
    wheel = marked(world.project / "vendor", "six 1", "vendored")
    marked(world.project / "my wheels", "late 1.5", "linked")
    project(world, {"requirements.txt": f'--find-links "my wheels"\n./vendor/{wheel.name}\nlate'})
    setup(world)
    shutil.rmtree(world.venv_path)
    clone = world.project.rename(world.folder / "clone")
    world.process_options["cwd"], world.lock = clone, clone / world.lock.name
    assert "unstated-lock.txt" in setup(world)["said"]
    for env in (clone / ".venv", *replays(world)):
        assert (mark_of(world, "six", env), mark_of(world, "late", env)) == ("vendored", "linked")


def test_an_edited_dockerfile_stays(world, any_python):
    project(world, FILES)
    setup(world, "--dockerfile")
    file = world.project / "unstated.Dockerfile"
    edited = edit(file, "WORKDIR", "USER me\nWORKDIR")
    setup(world, "--dockerfile")
    assert file.read_bytes() == edited and len(list(world.project.glob("unstated.Dockerfile*"))) == 1
    path = f"{any_python('3.7').parent}:{world.variables['PATH']}"
    said = world.unstated("setup", "--yes", "--dockerfile", "--python-version", "3.7", PATH=path).stdout
    assert file.read_bytes() == edited and "unstated.Dockerfile.new1" in said
    assert "FROM python:3.7" in (world.project / "unstated.Dockerfile.new1").read_text()
