import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kit.packages import make_sdist, make_wheel, write_files


@pytest.fixture
def world(world):
    world.rule("lib", 'constrains = ["proto<4"]\nerror = "TypeError: no"\nsource = "https://example.org/1"')
    world.wheels("lib 1; proto", "proto 3", "proto 4", "rich 1", "a 1")
    world.write = lambda files: write_files(world.folder / "cwd", files)
    return world


def found(world, *arguments, status=1):
    findings = json.loads(world.unstated("lint", "--json", *arguments, status=status).stdout)["findings"]
    return [f"{finding['file']}:{finding['line']} {finding['code']} {finding['severity']}" for finding in findings]


def test_the_full_format(world):
    world.write({"requirements.txt": "rich\nlib==1  # ours\n"})
    assert world.unstated("lint", status=1).stdout.splitlines() == [
        "warning[U211] [*] lib 1 needs proto<4, and the file gets proto 4. Because.",
        " --> requirements.txt:2:1",
        "  |",
        "2 | lib==1  # ours",
        "  | ^^^^^^",
        "  = you would see: TypeError: no",
        "  = help: add `proto<4`",
        "  = source: https://example.org/1",
        "",
        "Judged requirements.txt for Python 3.15 (the newest that suits it).",
        "Found 1 warning in 1 file. [*] 1 can be fixed with --fix.",
    ]


def test_a_files_text_stays_text_in_every_format(world):
    world.write({"a,b.yml": 'dependencies:\n- pip: ["x\\n::error::\\e[2J https://me:s3cret@example.org"]'})
    for form in ("full", "concise", "github", "sarif", "json"):
        said = world.unstated("lint", "--format", form, "a,b.yml", status=1).stdout
        assert "\n::error::" not in said and "\x1b" not in said and "s3cret" not in said
    assert world.unstated("lint", "--format=github", "a,b.yml", status=1).stdout.startswith(
        "::error title=unstated (U110),file=a%2Cb.yml,line=2,"
    )
    [run] = json.loads(world.unstated("lint", "--format=sarif", "a,b.yml", status=1).stdout)["runs"]
    assert run["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"] == 2


def test_text_that_the_output_cannot_encode(world):
    (world.folder / "cwd/requirements.txt").write_text("flask==2.2.2  # 网页", encoding="utf-8")
    assert (
        "\\u7f51"
        in world.unstated("lint", "--offline", PYTHONIOENCODING="cp1252", UNSTATED_SHIPPED_RULES="1", status=1).stdout
    )


def test_choosing_what_is_reported(world):
    world.write(
        {
            "requirements.txt": "lib\na==1.  # unstated: ignore[U110]\n"
            "b==1.  # unstated: ignore[U211]\nc==1.  # unstated: ignore"
        }
    )
    assert found(world) == ["requirements.txt:1 U211 warning", "requirements.txt:3 U110 error"]
    assert (
        found(world, "--select", "U2")
        == found(world, "--ignore", "invalid-line")
        == ["requirements.txt:1 U211 warning"]
    )
    assert found(world, "--ignore", "U1,lib-rule", status=0) == []
    world.unstated("lint", "--select", "U9", status=2)
    assert "missing-bound" in world.unstated("explain", "u211").stdout


def test_folders_and_unreadable_files(world):
    files = dict.fromkeys(
        ["docs/requirements.in", "requirements/dev.txt", "notes.txt", ".git/requirements.txt", "venv/requirements.txt"],
        "lib",
    )
    world.write(
        {**files, "venv/pyvenv.cfg": "", "env.yaml": "dependencies: [", "Chart.yaml": "dependencies: [{name: a}]"}
    )
    assert found(world, ".", "absent.txt", status=2) == [
        "absent.txt:1 U001 error",
        "docs/requirements.in:1 U211 warning",
        "env.yaml:1 U001 error",
        "requirements/dev.txt:1 U211 warning",
    ]


def test_diff_then_fix_through_a_link_and_an_include(world):
    folder = world.write({"real.txt": "-r base.txt\na==1.", "base.txt": "lib\n"})
    (folder / "requirements.txt").symlink_to("real.txt")
    (folder / "real.txt").chmod(0o640)
    assert "+proto<4" in world.unstated("lint", "--diff", status=1).stdout
    assert (folder / "base.txt").read_text() == "lib\n"
    assert "Fixed 2." in world.unstated("lint", "--fix").stdout
    assert [(folder / name).read_text() for name in ("real.txt", "base.txt")] == ["-r base.txt\na==1", "lib\nproto<4\n"]
    assert (folder / "requirements.txt").is_symlink() and (folder / "real.txt").stat().st_mode & 0o777 == 0o640


def test_solve_blames_the_line_that_brings_a_fault_in(world):
    world.channel.add_all(
        "python 3.11.5", "pip 24", "app 1; lib", "lib 1; proto", "proto 3", "proto 4", "capped 1; proto <4"
    )
    world.wheels("tool 1")
    make_wheel(world.index, "winner 1; lib", tag="cp311-cp311-win_amd64")
    make_sdist(world.index, "native 1", "pass")
    world.write(
        {
            "a.yml": "dependencies:\n- python\n- app",
            "b.yml": "dependencies:\n- app\n- capped",
            "c.yml": "dependencies:\n- python\n- pip\n- pip:\n  - tool\n  - native",
            "d.yml": "dependencies:\n- python\n- absent",
            "e.txt": "tool\nwinner",
        }
    )
    assert found(world, "--offline", "a.yml", status=0) == []
    assert found(world, "--solve", "a.yml", "b.yml", "c.yml", "d.yml") == [
        "a.yml:3 U211 warning",
        "c.yml:6 U002 note",
        "d.yml:3 U002 error",
    ]
    assert found(world, "--solve", "--python-version=3.11", "--platform=win-64", "e.txt") == ["e.txt:2 U211 warning"]
    assert found(world, "--solve", "--python-version=3.11", "--platform=osx-arm64", "e.txt") == ["e.txt:2 U201 error"]
    assert world.builds() == []
    world.unstated("lint", "--solve", "--fix", "a.yml")
    assert (world.folder / "cwd/a.yml").read_text() == "dependencies:\n- python\n- app\n- proto<4"


def test_no_file_or_another_format_does_not_pass(world):
    world.write({"other.toml": '[project]\nname = "a"'})
    assert "found no file that lists" in world.unstated("lint", status=2).stderr
    assert "none of the formats" in world.unstated("lint", "other.toml", status=2).stdout


def test_solve_keeps_its_time_limit(world):
    world.write({"requirements.txt": "lib==1"})
    said = world.unstated("lint", "--solve", "--timeout=0.000001", status=1).stdout
    assert "stopped at its time limit" in said and "U211" in said


def test_the_pre_commit_pattern():
    hook, _ = YAML(typ="safe").load(Path(__file__).parents[3] / ".pre-commit-hooks.yaml")
    ours = [
        "environment.yml",
        "ci/env-gpu.yaml",
        "requirements/dev.txt",
        "pyproject.toml",
        "a/Dockerfile.gpu",
        "a.ipynb",
    ]
    others = [".github/workflows/conda-test.yml", "envoy.yaml", "conda_build_config.yaml", "Dockerfile.dockerignore"]
    assert [n for n in ours + others if re.search(hook["files"], n) and not re.search(hook["exclude"], n)] == ours
