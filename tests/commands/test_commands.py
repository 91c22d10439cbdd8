import json
import re
import shlex
import sys

import pytest

from kit.packages import make_wheel, write_files
from kit.steps import COUNTED_STEP
from unstated.commands.parser import make_parser
from unstated.model import shell

SHIPPED = {"UNSTATED_SHIPPED_RULES": "1"}


@pytest.fixture
def world(world):
    world.wheels("app 1; lib", "lib 1; proto", "lib 2; proto", "proto 3", "proto 4", "six 1")
    world.rule(
        "lib", f'versions = ">=2"\nrequires = ["six"]\nconstrains = ["proto<4"]\nneeds = ["g++"]\n{COUNTED_STEP}'
    )
    return world


def planned(world, *arguments, **variables):
    answer = json.loads(world.unstated("plan", "--json", *arguments, **variables).stdout)
    return {package["name"]: package["version"] for package in answer["packages"]}, [
        rule["id"] for rule in answer["rules"]
    ]


def test_plan_resolves_and_backtracks(world):
    assert planned(world, "app") == ({"app": "1", "lib": "2", "proto": "3", "six": "1"}, ["lib-rule"])
    assert planned(world, "app", "proto=4") == ({"app": "1", "lib": "1", "proto": "4"}, [])
    assert "UNSTATED_SKIP=lib-rule" in world.unstated("plan", "lib==2", "proto==4", status=1).stderr
    said = world.unstated("plan", "lib").stdout
    assert all(text in said for text in ("[lib-rule]", "six", "proto<4", "gxx_linux-64", "step:"))


def test_plan_with_no_index(world):
    assert planned(world, "--offline", "lib") == ({"lib": None, "six": None}, ["lib-rule"])
    assert planned(world, "--offline", "lib==1.5")[1] == []
    assert world.server.requests == []
    world.server.status = 404
    assert planned(world, "lib")[1] == ["lib-rule"]


def test_plan_in_condas_names(world):
    said = world.unstated("plan", "--installer", "conda", "--offline", "onnxruntime-training", **SHIPPED).stdout
    assert "pytorch<2.6" in said


def test_plan_for_another_machine(world):
    for description in (
        "onnxruntime-training 1.15.1",
        "onnxruntime-training-cpu 1.19.2",
        "onnxruntime-gpu 1.26.0",
        "onnxruntime-gpu 1.27.0",
    ):
        make_wheel(world.index, description, tag="cp311-cp311-win_amd64")
    make_wheel(world.index, "onnxruntime-training 1.19.2", tag="cp311-cp311-manylinux_2_28_x86_64")
    windows = ["--platform", "win-64", "--python-version", "3.11", "--cuda", "12.4"]
    said = world.unstated("plan", *windows, "onnxruntime-training>=1.18", status=1, **SHIPPED).stderr
    assert (
        "no build of onnxruntime-training>=1.18 for Python 3.11 on win-64" in said
        and "use onnxruntime-training-cpu" in said
    )
    packages = planned(world, *windows, "onnxruntime-gpu")[0]
    assert packages["onnxruntime-gpu"] == "1.26.0" and "nvidia-cudnn-cu12" in packages


def test_explain_and_list(world):
    assert world.unstated("explain", "LIB").stdout == world.unstated("explain", "lib-rule").stdout
    assert "torch-numpy-2" in world.unstated("explain", "pytorch", **SHIPPED).stdout
    [rule] = json.loads(world.unstated("rules", "list", "--json").stdout)["rules"]
    assert (rule["id"], rule["requires"], rule["constrains"]) == ("lib-rule", ["six"], ["proto<4"])
    assert "did you mean lib-rule" in world.unstated("explain", "lib-rul", status=2).stderr


def test_rules_check(world):
    world.unstated("rules", "check")
    path = world.folder / "draft.toml"
    path.write_text('package = "x"\n[[rule]]\nid = "x"\nwhy = "So."\nneeds = ["fortran-77"]')
    assert (
        f"{path}:5: rule[0].needs: no provider table lists fortran-77"
        in world.unstated("rules", "check", path, status=2).stdout
    )
    (world.rules / "twin.toml").write_text((world.rules / "lib.toml").read_text())
    assert "another rule is also called lib-rule" in world.unstated("plan", "lib", status=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["plan", "a b c"],
        ["plan", "lib", "--platform", "amiga"],
        ["plan", "lib", "--cuda", "new"],
        ["fix", "-p", "nowhere"],
        ["fix", "-n", "nowhere"],
        ["enable", "--python", "nowhere"],
        ["enable", "--python", "/bin/true"],
        ["rules", "check", "nowhere"],
        [],
    ],
)
def test_bad_usage(world, arguments):
    assert "Traceback" not in world.unstated(*arguments, status=2).text


def test_a_fault_of_our_own_is_a_message_with_its_place(world):
    write_files(world.folder, {"sabotage/sitecustomize.py": "import difflib; difflib.get_close_matches = None"})
    argv = [sys.executable, "-m", "unstated", "explain", "--json", "unheard-of"]
    with world.start(*argv, PYTHONPATH=str(world.folder / "sabotage")) as run:
        answer, said = run.communicate()
    assert run.returncode == 1 and "TypeError" in json.loads(answer)["error"]
    assert "at unstated.commands.rules:" in said and "Traceback" not in said


def test_the_doctor_says_that_a_python_does_not_run(world):
    broken = "#!/bin/sh\necho 'libpython is gone' >&2; exit 127"
    write_files(world.env, {"conda-meta/python-3.12.0-0.json": "{}", "conda-meta/history": "", "bin/python": broken})
    assert "bin/python does not run: libpython is gone" in world.unstated("doctor", "-p", world.env, status=1).stderr


def test_the_projects_venv_is_the_default_and_our_own_is_named(world):
    assert "the one that unstated runs in" in world.unstated("fix", "--undo", "--dry-run", status=1).stderr
    project = world.venv(sys.executable, None, world.folder / "cwd/.venv", enabled=False)
    assert json.loads(world.unstated("doctor", "--json").stdout)["prefix"] == str(project)
    assert "has no pip to hook" in world.unstated("enable").stdout


def test_explain_speaks_in_sentences(world):
    world.rule("app", 'when = { requested = true, python = ">=3.12" }\nconstrains = ["dep<2"]')
    said = world.unstated("explain", "app").stdout
    assert "It applies when Python is >=3.12 and it is asked for by name." in said and "It keeps dep<2" in said


@pytest.mark.parametrize(("word", "typed"), [("numpy<2", '"numpy<2"'), ("C:\\a b\\", '"C:\\a b\\\\"'), ("-p", "-p")])
def test_a_word_is_quoted_for_cmd(word, typed):
    assert shell.typed([word], "win-64") == typed


def test_every_help_has_examples_that_parse():
    top = make_parser("unstated")
    parsers = [top]
    for parser in parsers:
        parsers += [
            each for action in parser._actions if isinstance(action.choices, dict) for each in action.choices.values()
        ]
        examples = re.findall(r"^  (unstated [^<>\n]*)", parser.format_help(), re.M)
        assert examples and all(example.startswith(parser.prog) for example in examples)
        for example in examples:
            top.parse_args(shlex.split(re.sub(r"(setup .*) -- .*", r"\1", example))[1:])


def test_completion_in_bash(world):
    script = world.unstated("completion", "bash").stdout
    ask = 'COMP_WORDS=(unstated lint --uns); COMP_CWORD=2; _shtab_unstated; echo "${COMPREPLY[@]}"'
    assert world.run("bash", "-c", f"{script}\n{ask}").stdout.strip() == "--unsafe-fixes"
