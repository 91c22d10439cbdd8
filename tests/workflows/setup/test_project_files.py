"""Which files `setup` goes by, which it could not read, and what git says of their day."""

import json

import pytest

from kit.packages import PYTHON, write_files
from kit.setups import files_of
from kit.tools import program
from unstated.base.errors import InputError
from unstated.workflows.setup.project_files import is_a_supplement

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["lib"]\n'
PRIVATE = "https://private.example/simple"


def project_files(folder, files):
    return files_of(write_files(folder, files))


def script(*requirements, more="", code="import os"):
    lines = f"dependencies = {json.dumps(requirements)}\n{more}".splitlines()
    return "".join(f"# {line}\n" for line in ("/// script", *lines, "///")) + code


def notebook(*lines):
    return json.dumps({"cells": [{"cell_type": "code", "source": [line]} for line in lines]})


@pytest.mark.parametrize(
    ("files", "first"),
    [
        ({"requirements.txt": "-e ."}, "pyproject.toml"),
        ({"requirements.txt": "-e .[dev]"}, "requirements.txt"),
        ({"requirements.txt": f"--index-url {PRIVATE}\n-e ."}, "requirements.txt"),
        ({"requirements.txt": "./vendor/lib"}, "requirements.txt"),
        ({"requirements.txt": "-r https://private.example/base.txt"}, "requirements.txt"),
        ({"pylock.toml": 'lock-version = "2.0"'}, "pylock.toml"),
    ],
)
def test_a_file_that_names_no_package_may_still_be_the_one(tmp_path, files, first):
    assert project_files(tmp_path, {"pyproject.toml": PROJECT, **files}).manifests[0].source.path.name == first


def test_each_file_that_could_not_be_read_is_named(tmp_path):
    files = {"requirements.txt": "lib", "pyproject.toml": "\n[project", "requirements-old.txt": b"l\0i\0b\0"}
    found = project_files(tmp_path, {**files, "gym-env.yml": "size: [1"})
    assert [(each.place, each.is_main) for each in found.unread] == [
        ("pyproject.toml:2", True),
        ("requirements-old.txt", False),
    ]


@pytest.mark.parametrize("name", ["uv.lock", "Pipfile", "environment.yml"])
def test_the_first_file_must_be_read(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}:1"):
        project_files(tmp_path, {name: "dependencies: [", "setup.cfg": "[options]\ninstall_requires = lib"})


def test_a_broken_file_of_another_name_is_not_passed_over(tmp_path):
    [unread] = project_files(tmp_path, {"conda_env.yml": "dependencies: [", "main.py": "import lib"}).unread
    assert unread.place.startswith("conda_env.yml") and unread.is_main


def test_with_no_list_the_scripts_and_notebooks_are_merged(tmp_path):
    files = {
        "a.py": script("one==1", more='requires-python = ">=3.9"'),
        "tools/b.py": "\ufeff" + script("two", more='requires-python = "<3.12"').replace("\n", "\r\n"),
        ".venv/c.py": script("no"),
        "n.ipynb": notebook(f"!pip install -i {PRIVATE} three", "!pip install four", "!pip install five -f {site}"),
    }
    found = project_files(tmp_path, files)
    [merged] = found.manifests
    assert {entry.requirement: entry.index for entry in merged.pip} == {
        "one==1": "",
        "two": "",
        "three": PRIVATE,
        "four": "",
    }
    assert merged.python == ">=3.9,<3.12" and [each.place for each in found.unread] == ["n.ipynb"]


def test_only_main_scripts_add_to_a_list_and_never_an_index(tmp_path):
    own_index = f'[[tool.uv.index]]\nurl = "{PRIVATE}"'
    files = {
        "requirements.txt": "lib",
        "main.py": script("one", code="import one"),
        "other.py": script("two", more=own_index, code="import two"),
        "examples/plot.py": script("three", code="import three"),
    }
    found = project_files(tmp_path, files)
    assert [entry.name for each in found.scripts for entry in each.pip] == ["one"]
    assert [(each.place, each.is_main) for each in found.unread] == [("other.py:1", True)]


def test_a_shallow_clone_dates_only_what_it_saw_change(world):
    whole = world.folder / "cwd"
    world.run("git", "init", "-q")
    for day, files in (("2021", {"requirements.txt": "lib"}), ("2022", {"a.py": "import lib"}), ("2025", {"x": ""})):
        write_files(whole, files)
        world.run("git", "add", "-A")
        who = ["-c", "user.name=n", "-c", "user.email=n@example.org"]
        world.run("git", *who, "commit", "-qm", "x", GIT_COMMITTER_DATE=f"{day}-06-01T12:00:00Z")
    for depth in (1, 2):
        world.run("git", "clone", "-q", f"--depth={depth}", whole.as_uri(), world.folder / str(depth))
    found = [project_files(world.folder / name, {}) for name in ("cwd", "1", "2")]
    assert [(each.date_of(each.manifests[0]), each.code_date, each.tip_date) for each in found] == [
        ("2021-06-01", "2022-06-01", ""),
        ("", "", "2025-06-01"),
        ("", "", "2025-06-01"),
    ]


def test_a_shallow_clone_is_dated_by_its_tip_and_says_so(world):
    world.wheels("acme-a 1")
    world.server.dates, world.variables["UV"] = {"": "2024-01"}, str(program("uv"))
    whole = write_files(world.folder / "whole", {"requirements.txt": "acme-a", "main.py": "import acme_a"})
    for command in ("init -q", "add -A", "-c user.name=n -c user.email=n@example.org commit -qm x"):
        world.run("git", "-C", whole, *command.split(), GIT_COMMITTER_DATE="2025-06-01T12:00:00Z")
    world.run("git", "clone", "-q", "--depth=1", whole.as_uri(), "clone")
    said = world.unstated("setup", "clone", "--dry-run", "--python-version", PYTHON).text
    assert "2025-06-01: the tip of its shallow clone" in said


@pytest.mark.parametrize("main", ["default", "runtime"])
def test_a_list_of_tools_is_no_rival_of_the_main_list(tmp_path, main):
    lists = {main: "a\nb\nc", "build": "a\nwheel", "prod": f"-r {main}.txt\nd", "frozen": "a==1\nb==1"}
    first, *others = project_files(tmp_path, {f"requirements/{name}.txt": lists[name] for name in lists}).manifests
    assert first.source.path.stem == main
    assert [each.source.path.stem for each in others if is_a_supplement(each, first, tmp_path)] == ["build"]
