"""A project's file is edited in its tool's words, and the edit can be taken out of a later version of it."""

import json
import random

import pytest
import tomlkit
from poetry.core.constraints.version import Version, parse_constraint

from unstated.facts.machine.project import Project
from unstated.installers.project.files import ProjectFile
from unstated.installers.project.patches import patch_between, reverted
from unstated.installers.project_tools.pixi import Pixi
from unstated.installers.project_tools.requirements import Wanted
from unstated.model.specs import Spec


def editor(tmp_path, tool, text):
    return ProjectFile(text, Project(tool, tmp_path / ("pixi.toml" if tool == "pixi" else "pyproject.toml")))


@pytest.mark.parametrize("array", ["[]", '["a"]', '[\n  "a"  # no comma\n]', '[\n\t"a",\n\t# last\n]', '["a",\n "b"]'])
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_file_keeps_its_comments_and_line_ends(tmp_path, array, start, end):
    text = f"{start}# top\n[project]\ndependencies = {array}  # beside\nname = 'x'\n".replace("\n", end)
    file = ProjectFile(text, Project("uv", tmp_path / "pyproject.toml"))
    file.want(Wanted(Spec.parse("new[x]<2"), True, 'a "reason"', "python_version >= '3.9'"))
    lines = tomlkit.parse(file.text.lstrip(start))["project"]["dependencies"]
    assert list(lines) == [*tomlkit.array(array), "new[x]<2 ; python_version >= '3.9'"]
    assert file.text.startswith(f"{start}# top{end}") and file.text.count("\n") == file.text.count(end)
    assert all(comment in file.text for comment in ("# beside", "# no comma", "# last") if comment in text)


@pytest.mark.parametrize("old", ["^3.0 || ^2.2", "^2.2 | ^3.0", "*", "~2.2 || 3.*", ">=2.2 <4", "2.2.* || >=2.9"])
def test_a_range_of_poetrys_becomes_its_part_within_the_bound(tmp_path, old):
    rows = f'[{{ version = "{old}", python = "<3.9" }}, {{ version = "{old}", python = ">=3.9" }}]'
    text = f'[tool.poetry.dependencies]\ndep = {rows}\n[tool.poetry.group.dev.dependencies]\nDep = "{old}"\n'
    file = editor(tmp_path, "poetry", text)
    file.want(Wanted(Spec.parse("dep<3"), False, "why"))
    own = tomlkit.parse(file.text)["tool"]["poetry"]
    ranges = [*(row["version"] for row in own["dependencies"]["dep"]), own["group"]["dev"]["dependencies"]["Dep"]]
    versions = [*map(Version.parse, ["1", "2.2.1", "2.5", "2.9", "3", "3.1", "4"])]
    expected = [each for each in versions if parse_constraint(old).allows(each) and each.major < 3]
    assert [[*filter(parse_constraint(each).allows, versions)] for each in ranges] == [expected] * 3


def test_each_of_pixis_alternatives_and_targets_is_bounded(tmp_path):
    text = '[dependencies]\ndep = "3.*|2.*"\n[target.linux-64.dependencies]\ndep = { version = ">=2", build = "a*" }\n'
    file = editor(tmp_path, "pixi", text)
    file.want(Wanted(Spec.parse("dep<3"), False, "why", conda_name="dep"))
    document = tomlkit.parse(file.text)
    general, target = document["dependencies"]["dep"], document["target"]["linux-64"]["dependencies"]["dep"]
    assert [part.partition(",")[2][:2] for part in general.split("|")] == ["<3", "<3"]
    assert target["version"].startswith(">=2,<3") and target["build"] == "a*"


@pytest.mark.parametrize(
    ("platforms", "after", "has_the_table"),
    [
        ('["linux-64"]', ["linux-64"], True),
        ('[{ platform = "linux-64", libc = "2.28" }]', [{"platform": "linux-64", "libc": "2.28", "cuda": "12"}], False),
        ('["linux-64", { name = "win-64" }]', [{"platform": "linux-64", "cuda": "12"}, {"name": "win-64"}], False),
        ('[{ platform = "linux-64", cuda = "11" }]', [{"platform": "linux-64", "cuda": "11"}], False),
    ],
)
def test_pixi_is_told_of_cuda_in_the_way_that_the_file_has(tmp_path, platforms, after, has_the_table):
    text = f"[workspace]\nplatforms = {platforms}\n"
    file = editor(tmp_path, "pixi", text)
    Pixi(Project("pixi", tmp_path / "pixi.toml")).need_cuda(file.document, "12", "linux-64")
    document = tomlkit.parse(file.text)
    assert document["workspace"]["platforms"] == after and ("system-requirements" in document) == has_the_table
    assert tomlkit.parse(reverted(file.text, patch_between(text, file.text))) == tomlkit.parse(text)


PARTS = {
    "uv": [
        [
            '[project]\ndependencies = ["a"]\n',
            '[project]\nname = "x"\n',
            '[project]\ndependencies = [\n  "a"  # c\n]\n',
        ],
        ["", "[tool.uv]\npackage = false\n", "[tool]\nuv.package = false\n", "[tool]\nuv = { package = false }\n"],
        ["", '[dependency-groups]\ndev = ["b @ https://me:SECRET@host.invalid/b.whl"]\n'],
    ],
    "poetry": [
        [
            '[tool.poetry.dependencies]\ndep = "^1 || ^2"  # c\n',
            '[tool.poetry]\ndependencies.a = "1"\nname = "x"\n',
            '[project]\ndependencies = ["dep (>=1)", "b @ https://me:SECRET@host.invalid/b.whl"]\n',
            '[tool.poetry.dependencies.dep]\nversion = "*"\n',
        ],
        ["", '[[tool.poetry.source]]\nurl = "https://me:SECRET@host.invalid"\n'],
    ],
}


@pytest.mark.parametrize("seed", range(60))
def test_an_edit_comes_out_again_and_what_was_added_since_stays(tmp_path, seed):
    choose = random.Random(seed)
    tool = choose.choice([*PARTS])
    parts = [*map(choose.choice, PARTS[tool]), "[other]\nkey = 1\n"]
    text = choose.choice(["", "\n"]).join(choose.sample(parts, len(parts))).replace("\n", choose.choice(["\n", "\r\n"]))
    file = editor(tmp_path, tool, text)
    file.want(Wanted(Spec.parse("dep<2"), False, "why"))
    file.want(Wanted(Spec.parse("new"), True, "why"))
    stored = json.dumps(patch_between(text, file.text))
    assert "<2" in file.text and "new" in file.text and "SECRET" not in stored
    assert reverted(file.text, json.loads(stored)) == text
    later = file.text.replace("key = 1", "key = 2 # since")
    assert reverted(later, json.loads(stored)) == text.replace("key = 1", "key = 2 # since")
