"""What lint resolves by default, and what it says where it can't."""

import hashlib

import pytest

from kit.packages import Channel, make_wheel, write_files
from kit.server import serve

ENV = "environment.yml"


@pytest.fixture
def world(world):
    world.rule("lib", 'constrains = ["proto<4"]')
    world.wheels("app 1; lib", "lib 1; proto", "proto 3", "proto 4", "capped 1; proto<4", "modern 1; proto>=4")
    return world


@pytest.fixture
def conda(world):
    world.channel.add_all(
        "python 3.12.1", "pip 25; python", "proto 3; python", "proto 4; python", "lib 1; python; proto"
    )
    return world.channel


def test_a_fault_of_an_indirect_package_is_found_and_a_declared_cap_is_seen(linted):
    assert linted("# ours\napp") == ["2 U211 warning"] and not linted.gaps
    assert linted("app\ncapped") == [] and linted.status == 0


def test_a_bound_that_nothing_can_meet_is_not_written(linted):
    assert linted("lib\nmodern", "--fix") == ["1 U211 warning"] and "nothing meets the file" in linted.said


def test_a_conflict_names_the_lines_that_collide(world, linted):
    world.wheels("outer 1; capped")
    assert linted("outer\napp\nproto==4") == ["1 U002 error"]
    assert "capped 1 (for outer, line 1) requires proto<4; line 3 asks for `proto==4`" in linted.said


@pytest.mark.parametrize("option", ["--ignore=U002", "--select=U4"])
def test_a_file_with_no_solution_is_not_called_sound(world, linted, option):
    assert linted("capped\nmodern", option) == [] and "no package was read" in linted.gaps
    assert "Found nothing" not in world.unstated("lint", option).stdout


def test_as_of_a_date_later_releases_do_not_count(world, linted):
    world.server.dates = {"proto-4": "2024-06", "": "2023-01"}
    assert linted("lib", "--exclude-newer=2024-05-31") == []
    assert linted("lib", "--exclude-newer=2024-06-01") == ["1 U211 warning"]
    assert "expected a date" in world.unstated("lint", "--exclude-newer=yesterday", status=2).stderr


def test_as_of_a_date_later_conda_builds_do_not_count(conda, linted):
    conda.add("proto 4; python", timestamp=1717243200000)  # 2024-06-01
    text = "dependencies: [python, lib]"
    assert linted(text, "--exclude-newer=2024-05-31", name=ENV) == []
    assert linted(text, "--exclude-newer=2024-06-01", name=ENV) == ["1 U211 warning"]


def test_each_command_of_a_script_goes_on_from_the_one_before(linted):
    def found(*commands):
        return linted(
            "\n".join(["FROM python:3.12", *(f"RUN pip install {each}" for each in commands)]), name="Dockerfile"
        )

    assert found("capped", "lib") == []
    assert found("capped", "modern", "lib") == ["4 U211 warning"]
    assert found("capped modern") == ["2 U002 error"]
    assert found("--no-deps capped modern") == []


def test_a_lock_and_an_override_of_uvs_count(linted):
    head = '[project]\nname = "mine"\nversion = "0"\n'
    overriding = 'dependencies = ["capped", "modern"]\n[tool.uv]\noverride-dependencies = ["proto==4"]'
    assert linted(head + overriding, name="pyproject.toml") == []
    write_files(linted.folder, {"uv.lock": 'version = 1\n[[package]]\nname = "proto"\nversion = "3"\n'})
    assert linted(f'{head}dependencies = ["lib==1"]', name="pyproject.toml") == []


def test_hashes_choose_the_file_and_must_cover_every_package(world, linted):
    def line(name, file):
        return f"{name} --hash=sha256:{hashlib.sha256((world.index / file).read_bytes()).hexdigest()}\n"

    capped = line("capped==1", "capped-1-py3-none-any.whl")
    python = "--python-version=3.12"
    assert linted(capped + line("proto==3", "proto-3-py3-none-any.whl"), python) == []
    assert linted(capped + line("proto==3", "proto-4-py3-none-any.whl"), python) == ["2 U002 error"]
    assert linted(capped, python) == ["1 U113 error"] and "proto 3" in linted.said


def test_a_local_projects_requirements_are_read_and_a_repositorys_are_named_as_unseen(linted):
    write_files(linted.folder, {"own/pyproject.toml": '[project]\nname = "own"\nversion = "1"\ndependencies = ["lib"]'})
    assert linted("-e ./own") == ["1 U211 warning"] and not linted.gaps
    assert linted("proto @ git+https://example.invalid/proto.git\ncapped") == [] and linted.status == 0
    assert "proto: a repository" in linted.gaps


def test_no_index_is_asked_about_a_folder_or_an_address(world, linted):
    write_files(linted.folder, {"own/pyproject.toml": '[project]\nname = "own"\nversion = "1"\ndependencies = []'})
    linted("-e .\n./own\ngit+https://example.invalid/unnamed.git\ncapped")
    asked = str(world.server.requests)
    assert "capped" in asked and "own" not in asked and "unnamed" not in asked
    assert all("capped" in each or "proto" in each for each in map(str, world.server.requests)), asked


@pytest.mark.parametrize("python", ["3.1", "3.99"])
def test_a_python_that_lint_does_not_know_is_named_as_a_gap(linted, python):
    linted("proto", f"--python-version={python}")
    assert f"Python {python} is not one that lint knows" in linted.gaps


@pytest.mark.parametrize(
    "header",
    [
        "#\n# This file is autogenerated by pip-compile with Python 3.10\n# by the following command:\n#",
        "# This file was autogenerated by uv via the following command:\n#    uv pip compile --python-version 3.10 in",
    ],
)
def test_a_compiled_list_is_judged_for_the_python_in_its_header(linted, header):
    assert linted(f"{header}\nproto==3\n") == [] and linted.python == "3.10"


def test_a_channel_is_read_although_the_cache_can_not_be_written(conda, linted, file_of):
    unusable = str(file_of("") / "cache")
    with serve(conda.folder) as server:
        text = f"channels: [{server.url}, nodefaults]\ndependencies: [python, lib]"
        assert linted(text, "--solve", name=ENV, UNSTATED_CACHE_DIR=unusable) == ["2 U211 warning"]
    assert not linted.gaps


def test_a_project_that_names_python_2_is_judged_for_it(linted):
    write_files(linted.folder, {".python-version": "2.7.18\n"})
    linted("proto")
    assert linted.python == "2.7"


def test_offline_the_cache_answers_and_the_rest_is_named(world, linted):
    assert linted("app", "--offline") == [] and "only the rules have judged app" in linted.gaps
    assert linted.status == 0 and world.server.requests == []
    linted("app")
    world.server.requests.clear()
    assert linted("app\nmodern", "--offline") == ["1 U211 warning"] and world.server.requests == []
    assert "judged modern" in linted.gaps and "may be out of date" in linted.gaps


def test_offline_the_files_that_the_cache_lacks_share_one_line(world, linted):
    world.wheels("one 1", "one 2", "two 1", "two 2")
    linted("one\ntwo")
    linted("one==1\ntwo==1", "--offline")
    assert "a file can't be fetched offline; only the rules have judged one and two" in linted.gaps


def test_an_outage_is_no_absence_and_fails_only_under_solve(world, linted):
    world.server.status = 503
    assert linted("app\nabsent\nlib==1") == ["3 U211 warning"] and "503" in linted.gaps
    assert linted("app") == [] and linted.status == 0
    assert "Found nothing" not in world.unstated("lint").stdout
    assert linted("app", "--solve") == ["1 U002 note"] and linted.status == 1
    assert "does not go with" in world.unstated("lint", "--solve", "--offline", status=2).stderr


@pytest.mark.parametrize("option", ["--index-url", "--extra-index-url"])
def test_an_index_that_only_the_file_names_is_unread_unless_it_is_allowed(world, linted, tmp_path, option):
    make_wheel(tmp_path / "own/simple", "app 2")
    with serve(tmp_path / "own") as own:
        text = f"{option} {own.url}/simple\napp"
        assert linted(text) == [] and f"--allow-host {own.url.partition('//')[2]} lets" in linted.gaps
        assert own.requests == [] and not any("app" in path for path in world.server.requests)
        for allowing in (["--allow-host", own.url.partition("//")[2]], ["--solve"]):
            assert linted(text, *allowing) == [] and not linted.gaps
        assert "/simple/app/" in own.requests


def test_a_channel_that_only_the_file_names_is_unread_and_has_no_stand_in(conda, linted, tmp_path):
    Channel(tmp_path / "own/private").add("lib 2; python")
    with serve(tmp_path / "own") as own:
        text = f"channels: [{own.url}/private]\ndependencies: [python, lib, absent]"
        linted(text, name=ENV, UNSTATED_SKIP="lib-rule")
        assert linted.findings == [] and "--allow-host" in linted.gaps and own.requests == []
        assert linted(text, "--allow-host=127.0.0.1", name=ENV) == ["2 U002 error"] and "`absent`" in linted.said


def test_conda_forge_stands_in_for_defaults_only_with_a_word(world, conda, linted):
    forge = Channel(world.server.folder / "conda-forge")
    forge.add_all("python 3.12.1", "proto 4; python", "lib 1; python; proto")
    condarc = f"channel_alias: {world.server.url}\ndefault_channels: ['{world.server.url}/anaconda/pkgs/main']"
    write_files(world.folder, {"home/.condarc": condarc})
    found = linted("channels: [defaults]\ndependencies: [python, lib=1=theirs_0, only-there]", name=ENV)
    assert found == ["2 U211 warning"]
    assert (
        "pkgs/main was not read" in linted.gaps
        and "conda-forge stands in" in linted.gaps
        and "only-there" in linted.gaps
    )


def test_condas_conflicts_and_absences_are_errors_at_their_lines(conda, linted):
    conda.add("capped 1; proto <4")
    assert linted("dependencies:\n- python\n- capped\n- proto=4", name=ENV) == ["3 U002 error"]
    assert "`capped` (line 3) and `proto=4` (line 4)" in linted.said
    assert linted("dependencies:\n- proto=5\n- python=3.12.1=other", name=ENV) == ["2 U002 error", "3 U002 error"]
    assert "there are 3 to 4" in linted.said and "leave out the build string" in linted.said


def test_conda_is_solved_for_the_targets_platform_and_driver(conda, linted):
    conda.add("gpu 1; __cuda >=12")
    assert linted("dependencies: [gpu]", name=ENV) == []
    assert linted("dependencies: [gpu]", "--cuda=11.8", name=ENV) == ["1 U002 error"]
    assert linted("dependencies: [gpu]", "--platform=win-64", name=ENV) == ["1 U002 error"]


def test_pip_goes_on_top_of_conda(world, conda, linted):
    conda.add("fussy 1; python; proto >=4")
    conda.add("easy 1; python; proto")

    def found(condas, pips):
        return linted(f"dependencies:\n- pip\n- {condas}\n- pip: [{pips}]", name=ENV)

    assert found("proto=3", "lib") == []  # pip leaves conda's proto alone
    assert found("proto=3", "proto") == ["4 U133 warning"] and "replaces its 3 with 4" in linted.said  # by its -U
    assert found("proto", "proto") == ["4 U133 note"]
    assert found("easy", "capped") == ["4 U133 note"]
    assert found("fussy", "capped") == ["4 U133 warning"] and "conda's fussy 1 needs proto>=4" in linted.said


def test_a_conda_package_that_is_no_distribution_does_not_meet_pips_requirement(world, linted):
    world.channel.add_all("python 3.12.1", "pip 25; python")
    world.channel.add("proto 3", {"lib/libproto.so": ""})
    assert linted("dependencies: [pip, proto, pip: [lib]]", name=ENV) == ["1 U211 warning"]


def test_a_huge_bz2_package_is_named_as_unread_and_fails_no_run(conda, linted):
    conda.records["proto-4-0.tar.bz2"]["size"] = 10**9
    conda.add("other 1")  # which writes the repodata again
    assert linted("dependencies: [proto]", "--solve", name=ENV) == ["1 U002 note"] and linted.status == 0
    assert "proto: a .tar.bz2 of more than 150 MB is not read" in linted.gaps
