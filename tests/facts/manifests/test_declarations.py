"""`fix` and `exec` read a project's file through the same readers as `lint` and `setup`."""

import os

import pytest

from kit.packages import write_files
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import Project
from unstated.facts.manifests.declarations import locked_versions, main_requirements_of, requirements_of, tied_names
from unstated.facts.manifests.own_package import build_file
from unstated.facts.manifests.projects import read_any
from unstated.facts.manifests.tool_indexes import index_variables

UV = """
project = {name = "me", dependencies = ["a>=1", "b<2; os_name == 'nt'"], optional-dependencies = {x = ["c[y]==3"]}}
dependency-groups = {dev = ["d"]}
tool.uv.sources = {a = {index = "own"}, of-a-member = {index = "own"}}
tool.uv.index = [{name = "own", url = "https://own.test/simple", explicit = true}, {url = "wheels", format = "flat"}]
"""
POETRY = """
[tool.poetry]
dependencies = {python = "^3.9", a = {version = ">=1", source = "own"}, b = {version = "<2", platform = "win32"}}
group.dev.dependencies = {c = {version = "3", extras = ["y"]}, d = "*"}
source = [{name = "late", url = "https://late.test", priority = "supplemental"}, {name = "own", url = "https://own.test"}]
"""
PIXI = """
workspace = {channels = [], platforms = ["linux-64"], pypi-options = {index-url = "https://own.test"}}
dependencies = {python = "3.11.*", d = "*"}
target.win-64.dependencies = {b = "*"}
[feature.unused.pypi-dependencies]
a = {version = ">=1", index = "https://a.test"}
c = {version = "==3", extras = ["y"]}
"""


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["clean", "windows"])
@pytest.mark.parametrize(
    ("tool", "text", "main", "tied", "indexes"),
    [
        ("uv", UV, {"a"}, {"a", "of-a-member"}, {"PIP_FIND_LINKS": "{}/wheels"}),
        (
            "poetry",
            POETRY,
            {"a"},
            {"a"},
            {"PIP_INDEX_URL": "https://own.test", "PIP_EXTRA_INDEX_URL": "https://late.test"},
        ),
        ("pixi", PIXI, set(), {"a"}, {"PIP_INDEX_URL": "https://own.test"}),
    ],
    ids=["uv", "poetry", "pixi"],
)
def test_what_a_project_declares(tmp_path, monkeypatch, start, end, tool, text, main, tied, indexes):
    for variable in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(variable)
    write_files(tmp_path, {"config/uv/uv.toml": ""})
    for variable in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(variable, str(tmp_path / "config"))
    name = "pixi.toml" if tool == "pixi" else "pyproject.toml"
    project = Project(tool, write_files(tmp_path, {name: start + text.replace("\n", end)}) / name)
    assert sorted(map(str, requirements_of(project))) == ["a>=1", "b", "c[y]==3", "d"]
    assert (main_requirements_of(project), tied_names(project)) == (main, tied)
    found = index_variables(Environment.bare(tmp_path)._replace(project=project))
    assert found == {key: value.format(tmp_path.as_uri()) for key, value in indexes.items()}


def test_a_locked_package_with_no_version_is_still_locked(tmp_path):
    project = Project("uv", tmp_path / "pyproject.toml")
    assert locked_versions(project) is None
    write_files(tmp_path, {"uv.lock": 'package = [{name = "A", version = "1"}, {name = "me"}]'})
    assert locked_versions(project) == {"a": ["1"], "me": ["0"]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": "setup()"}, ""),
        ({"setup.py": "setup(ext_modules=[])"}, "setup.py"),
        ({"src/me.py": "", "pyproject.toml": "[build-system]"}, "pyproject.toml"),
        ({"src/me.py": "", "pyproject.toml": "# no build-system"}, ""),
        ({"src/me.py": "", "pyproject.toml": "tool.uv.package = false\n[build-system]"}, ""),
        ({"src/me.py": "", "pyproject.toml": "tool.pdm.distribution = false\n[build-system]"}, ""),
    ],
)
def test_whether_a_project_is_to_be_installed(tmp_path, files, expected):
    manifest = read_any(write_files(tmp_path, {**files, "requirements.txt": "a"}) / "requirements.txt")
    assert build_file(tmp_path, manifest, is_asked_for=False) == expected
