"""The version that a project gets if it takes that from git's tags, and its copy has none."""

import subprocess

import pytest

from kit.packages import write_files
from unstated.facts.manifests.entries import Manifest
from unstated.model.source import Place
from unstated.workflows.setup.build_plan import BuildPlan
from unstated.workflows.setup.source_tree import SourceTree
from unstated.workflows.setup.untagged import give_versions

VARIABLE = "SETUPTOOLS_SCM_PRETEND_VERSION"
COMMIT = ["init -q", "add -A", "-c user.name=n -c user.email=n@example.org commit -qm x"]
NEWS = {"NEWS.md": "## 2.1"}


@pytest.mark.parametrize(
    ("files", "commands", "expected"),
    [
        ({"CHANGELOG.md": "# Changes\nSince 1.0 we keep this.\n## [2.1.0] - 2020-01-01\n## [2.0]"}, COMMIT, "2.1.0"),
        ({"CHANGES": "See the docs.", "doc/changelog.rst": "pkg 5.4.3 (2020-06-02)\r\n===\r\n"}, COMMIT, "5.4.3"),
        (NEWS, [*COMMIT, "tag v1"], None),
        ({**NEWS, "PKG-INFO": ""}, [], None),
        ({**NEWS, "setup.py": "# no setuptools_scm\nsetup(name='pkg', packages=['pkg'])"}, [], None),
        ({}, COMMIT, None),
        ({}, [], "0.0.0"),
    ],
)
def test_the_changelog_stands_in_for_a_missing_tag(tmp_path, book_of, files, commands, expected):
    script = "setup(name='pkg', packages=['pkg'], use_scm_version=True)"
    folder = write_files(tmp_path / "project", {"setup.py": script, "pkg/__init__.py": "", **files})
    for command in commands:
        subprocess.run(["git", "-C", folder, *command.split()], check=True)
    book = book_of()
    plan = BuildPlan(SourceTree(folder), [], Manifest(Place.at(folder / "setup.py").source), book.modules)
    give_versions(plan, book)
    [build] = plan.builds
    assert build.variables.get(VARIABLE) == expected
    assert [f"took {expected}:" in note for note in plan.notes] == [True] * bool(expected)
