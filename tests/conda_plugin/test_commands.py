"""Flags, files and history."""

import json

import pytest

from kit.packages import make_sdist, write_files
from kit.server import serve
from kit.shards import shard
from kit.steps import COUNTED_STEP
from unstated.checks.change import DRY_RUN_NOTE


@pytest.fixture
def world(world):
    world.channel.add_all("lib 1; proto", "proto 3", "proto 4", "six 1", "other 1")
    world.rule("lib", 'requires = ["six"]\nconstrains = ["proto<4"]')
    return world


FIXED = {"lib": "1", "proto": "3", "six": "1"}


def test_history_and_records_are_as_without_us(world):
    world.conda("create", "lib")
    assert world.history() == ["# update specs: ['lib']"]
    assert json.loads((world.env / "conda-meta/lib-1-0.json").read_text())["depends"] == ["proto"]


def test_dry_run_json_offline(each_solver):
    world = each_solver
    world.conda("create", "--dry-run", "other")  # offline, conda knows only the channels that it has read before
    seen = sorted(world.folder.glob("pkgs/cache/*.json"))
    answer = json.loads(world.conda("create", "--dry-run", "--json", "--offline", "lib").stdout)
    assert {record["name"]: record["version"] for record in answer["actions"]["LINK"]} == FIXED
    assert not world.env.exists()
    assert sorted(world.folder.glob("pkgs/cache/*.json")) == seen


def test_a_conflict_under_json_is_one_document(world):
    answer = json.loads(world.conda("create", "--json", "lib", "proto=4", status=1, UNSTATED_STRICT="1").stdout)
    assert "UNSTATED_STRICT" in answer["message"] and not world.conda_packages()


def test_with_no_rule_in_play_nothing_differs(world):
    command = ("create", "--dry-run", "--json", "other", "proto")
    # conda lists its downloads in the order of a set.
    ours, plain = (world.conda(*command, UNSTATED_OFF=off, PYTHONHASHSEED="0").text for off in (None, "1"))
    assert ours == f"{plain}unstated: {DRY_RUN_NOTE}\n"


def test_condarc_switches_us_off(world):
    condarc = world.folder / "home/.condarc"
    condarc.write_text(json.dumps({**json.loads(condarc.read_text()), "plugins": {"unstated_off": True}}))
    world.conda("create", "lib")
    assert world.conda_packages() == {"lib": "1", "proto": "4"}


def test_a_part_of_condarc_d_is_read(world):
    part = world.folder / "home/.conda/condarc.d/site.yml"
    part.parent.mkdir(parents=True)
    part.write_text("plugins: {unstated_off: true}")
    assert "unstated" not in world.conda("create", "--dry-run", "lib").stderr


def test_another_repodata_file_is_kept_to(world):
    for path in [*world.channel.folder.glob("*/repodata.json")]:
        path.rename(path.with_name("frozen.json"))
        path.write_text("{}")
    assert "[lib-rule]" in world.conda("create", "--dry-run", "--repodata-fn", "frozen.json", "lib").stderr


def test_the_pinned_file_wins(world):
    world.conda("create", "other")
    (world.env / "conda-meta/pinned").write_text("proto >=4\n")
    assert "the environment pins proto>=4" in world.conda("install", "lib").text


def test_a_malformed_rule_file_is_named_and_passed_over(world):
    (world.rules / "bad.toml").write_text('package = "other"\n[[rule]]\nid = "x"\nwhy = "y"\nrequires = "six"\n')
    assert "bad.toml:5: rule[0].requires: expected a list" in world.conda("create", "lib", "other").stderr
    assert world.conda_packages() == {**FIXED, "other": "1"}


def test_environment_files(each_solver):
    world = each_solver
    file = write_files(world.folder, {"environment.yml": "dependencies: [lib, other]"}) / "environment.yml"
    world.conda("env create", "-f", file)
    assert world.conda_packages() == {**FIXED, "other": "1"}
    file.write_text("dependencies: [lib]")
    world.conda("env update", "--prune", "-f", file)
    assert world.conda_packages() == FIXED


def test_a_channel_with_only_shards(world):
    world.needs_of_conda("conda*/*shard*")
    shard(world.channel)
    with serve(world.channel.folder) as server:
        world.conda("create", "--override-channels", "-c", server.url, "lib")
    assert world.conda_packages() == FIXED


def test_later_passes_keep_the_channels_that_the_first_has_loaded(world):
    world.channel.add_all("app 1; lib", "other 2")
    world.rule("six", 'requires = ["other"]')  # which takes a third pass
    write_files(world.env, {"conda-meta/history": "", "conda-meta/pinned": "other <2"})
    fetches = []
    for variables in ({"UNSTATED_OFF": "1"}, {}):
        with serve(world.channel.folder) as server:
            dry_run = ["--dry-run"] * bool(variables)
            world.conda("install", *dry_run, "--override-channels", "-c", server.url, "app", **variables)
            fetches.append(server.requests.count("/noarch/repodata.json"))
    assert world.conda_packages() == {**FIXED, "app": "1", "other": "1"}
    assert fetches == [1, 1]


def test_a_crash_of_condas_own_solver_is_not_called_ours(world):
    sabotage = """
import conda_libmamba_solver.solver
conda_libmamba_solver.solver.LibMambaSolver._solving_loop = lambda *arguments: 1 / 0
"""
    write_files(world.folder, {"sabotage/sitecustomize.py": sabotage})
    said = world.conda("create", "other", status=1, PYTHONPATH=str(world.folder / "sabotage")).text
    assert "ZeroDivisionError" in said and "unstated: warning" not in said


def test_a_need_becomes_a_conda_package_whatever_the_host_has(world):
    world.providers('[shell]\nkind = "program"\nnames = ["sh"]\nconda = "other"')
    world.rule("six", 'needs = ["shell"]')
    world.conda("create", "six")
    assert world.conda_packages() == {"six": "1", "other": "1"}


def test_an_environment_file_is_one_request(world, newest_pip):
    """The pip section's compiler and bounds enter the conda solve, pip runs hooked, and steps come last."""
    world.channel.add_python(pip=newest_pip[1])
    world.channel.add("pip 1", {})
    world.channel.add("compiler 1", {"bin/compile": "#!/bin/sh\necho from conda"})
    world.providers('[compiler]\nkind = "program"\nnames = ["compile", "sh"]\nconda = "compiler"')
    world.wheels("helper 1")
    make_sdist(world.index, "native 1", "seen = os.popen('compile').read().strip()")
    world.rule(
        "native", f'requires = ["helper"]\nconstrains = ["proto<4"]\nbuild = {{ needs = ["compiler"] }}\n{COUNTED_STEP}'
    )
    files = {"environment.yml": "dependencies: [python, pip, proto, {pip: [-r more.txt]}]", "more.txt": "native\n"}
    world.conda("env create", "-f", write_files(world.folder, files) / "environment.yml")
    assert world.conda_packages() == {"compiler": "1", "pip": "1", "proto": "3"}
    assert len(world.history()) == 1
    assert world.python("import helper, native; print(native.SEEN)") == "from conda"
    assert world.builds() == ["native", "step"]


def test_the_subcommand_is_the_same_command(world):
    assert world.run(*world.conda_argv, "unstated", "explain", "lib").stdout == world.unstated("explain", "lib").stdout
    world.run(*world.conda_argv, "unstated", "explain", "nothing", status=2)


def test_a_conda_whose_internals_have_moved_solves_without_us(world):
    world.channel.add_all("lib 1", "extra 1")
    world.rule("lib", 'requires = ["extra"]')
    code = "import sys, conda.cli, conda.core.link as l; del l.PrefixSetup._replace; sys.exit(conda.cli.main())"
    said = world.run(world.conda_argv[0], "-c", code, "create", "-y", "-p", world.env, "lib", CONDA_SOLVER="classic")
    assert "conda has changed PrefixSetup._replace" in said.stderr and world.conda_packages() == {"lib": "1"}
