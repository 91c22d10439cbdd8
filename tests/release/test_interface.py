"""A program that was written against the last release's manual keeps working."""

import json
import re
import sys
from pathlib import Path

import pytest

import unstated
from kit.faulty import publish
from kit.packages import PYTHON, make_sdist, write_files
from kit.setups import project, with_an_index
from kit.steps import step
from unstated._compat import parse_toml
from unstated.commands.parser import make_parser

CURRENT = [sys.executable, "-m", "unstated"]
DOCUMENTED = parse_toml(Path(__file__).with_name("documented.toml").read_text())
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
DESCRIBE_THE_API = """
import dataclasses, inspect, json, unstated, unstated.commands
from unstated import api
assert unstated.__version__ and unstated.commands.main(["rules", "check"]) == 0
facts = []
for name in api.__all__:
    member = getattr(api, name)
    if inspect.isfunction(member):
        for place, parameter in enumerate(inspect.signature(member).parameters.values()):
            facts.append(f"{name}({parameter.name}={parameter.default!r})")
            if parameter.kind is not parameter.KEYWORD_ONLY:
                facts.append(f"{name} takes {parameter.name} in place {place}")
    elif issubclass(member, Exception):
        facts.append(f"{name} is an UnstatedError: {issubclass(member, api.UnstatedError)}")
    else:
        names = {field.name for field in dataclasses.fields(member)} | {"ok", "text", "as_json"} & {*dir(member)}
        facts += [f"{name}.{attribute}" for attribute in names]
print(json.dumps(facts))
"""


def fields(value, path=""):
    """Return the path and the type of each key in a JSON value. A list counts for all its items."""
    if isinstance(value, dict):
        return {field for key, part in value.items() for field in fields(part, f"{path}.{key}")}
    if isinstance(value, list):
        return {f"{path}: list", *(field for item in value for field in fields(item, f"{path}[]"))}
    return {f"{path}: {type(value).__name__}"}


def usages(parser, command=""):
    """Yield each command with each of its flags, written as documented.toml writes them."""
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, inner in action.choices.items():
                yield from usages(inner, f"{command} {name}".strip())
            continue
        for flag in action.option_strings or [""]:
            values = action.choices or ["" if action.nargs == 0 else "VALUE"]
            for value in values:
                yield command, f"{flag} {value}".strip()
            if action.nargs in ("*", "+"):
                yield command, f"{flag} VALUE...".strip()


def test_every_command_flag_and_setting():
    promised = {(command, flag) for command, flags in DOCUMENTED["commands"].items() for flag in flags}
    assert promised - set(usages(make_parser("unstated"))) == set()
    assert set(DOCUMENTED["settings"]) - set(unstated.SETTINGS) == set()


def test_the_functions_and_their_results(world, released):
    def described(python):
        return set(json.loads(world.run(python, "-c", DESCRIBE_THE_API).stdout.splitlines()[-1]))

    then = described(released.python)
    assert {"setup(newest=False)", "LintResult.fixed", "PlanResult.as_json"} <= then
    lost = [re.sub(r"(\w+)\((\w+)=.*", r"`\2` of `api.\1` defaults", fact) for fact in then - described(sys.executable)]
    assert [fact for fact in lost if fact not in CHANGELOG.read_text()] == []  # a new default needs an upgrade step


def evidence(world, tool, **variables):
    rules = json.loads(world.run(*tool, "rules", "list", "--json", **variables).stdout)["rules"]
    # 2b5e07f also called a rule proven whose run shows only that the install is refused.
    return {rule["id"]: rule["evidence"].replace("refusal", "proven") for rule in rules}


@pytest.mark.parametrize("released", ["2b5e07f", "5c77eb3"], indirect=True)
def test_a_sites_rule_files_and_proofs_hold(world, released):
    """The release's shipped rules stand for a site's own."""
    then = evidence(world, released.argv, UNSTATED_SHIPPED_RULES="1")
    assert list(then.values()).count("proven") > 200
    assert evidence(world, CURRENT, UNSTATED_RULES=str(released.folder / "metadata/rules")) == then


def test_a_shipped_rule_goes_only_with_a_line_in_the_changelog(world, released):
    """A wrong rule may be removed. A user who skips it by its id must not be stopped by that."""
    then = evidence(world, released.argv, UNSTATED_SHIPPED_RULES="1")
    now = evidence(world, CURRENT, UNSTATED_SHIPPED_RULES="1", UNSTATED_SKIP="a-removed-rule")
    changes = CHANGELOG.read_text()
    assert [name for name in then.keys() - now.keys() if f"`{name}`" not in changes] == []


COMMANDS = {
    "plan lib ext": 0,
    "plan lib --offline --installer conda --cuda 12.4 --platform win-64 --python-version 3.10": 0,
    "plan ???": 2,
    "export lib ext --format uv": 0,
    "explain lib": 0,
    "explain U210": 0,
    "explain missing-name": 0,
    "explain -": 0,
    "rules list": 0,
    "rules check bad.toml": 2,
    "rules prove ext": 0,
    "lint requirements.txt": 1,
    "lint absent.txt": 2,
    "doctor -p ENV": 1,
    "fix --dry-run -p ENV": 0,
    "fix --dry-run -p ENV -- python use.py": 0,
    "fix --undo -p ENV": 1,
    "enable -p ENV": 0,
    "disable -p ENV": 0,
    "completion bash": 0,
}


def test_every_json_field_and_exit_status(venv, released):
    publish(venv)
    venv.wheels("lib 1", "extra 1")
    make_sdist(venv.index, "ext 1", "")
    venv.rule(
        "ext", 'build = { requires = ["extra"], needs = ["g++"], env = { A = "1" }, cuda = { on = { B = "1" } } }'
    )
    write_files(venv.rules, {"shim.py": ""})
    body = 'requires = ["extra"]\nneeds = ["g++"]\nshims = [{ after = "lib", file = "shim.py" }]\n'
    body += 'download = { what = "data", run = ["true"] }\nproof = { install = ["lib"], check = "pass" }\n'
    venv.rule("lib", body + step("pass", "pass"))
    files = {"bad.toml": "package = 1", "requirements.txt": "lib", "use.py": "import app"}
    error = write_files(venv.folder / "cwd", {**files, "error": "No module named 'yaml'"}) / "error"
    venv.pip("install", "app", UNSTATED_OFF="1")

    def answer(tool, command):
        words, dashes, rest = re.sub("ENV", str(venv.env), command).partition(" -- ")
        with error.open() as stdin:
            venv.process_options = {"stdin": stdin}
            argv = [*tool, *words.split(), "--json", *dashes.split(), *rest.split()]
            return fields(json.loads(venv.run(*argv, status=COMMANDS[command]).stdout))

    lost = {command: answer(released.argv, command) - answer(CURRENT, command) for command in COMMANDS}
    assert {command: gone for command, gone in lost.items() if gone} == {}


def test_the_json_fields_of_setup(world, released):
    project(with_an_index(world), {"requirements.txt": "lib\nsklearn", "main.py": "from lib import OLD"})

    def answer(tool, prefix):
        words = ["setup", "--json", "--yes", "--python-version", PYTHON, "-p", world.folder / prefix]
        return fields(json.loads(world.run(*tool, *words).stdout))

    assert answer(released.argv, "then") - answer(CURRENT, "now") == set()


@pytest.mark.parametrize("setting", ["OFF=2", "STEPS=often", "PATIENCE=long", "CUDA=new", "RULES=/absent"])
def test_a_bad_setting_is_bad_input(world, setting):
    name, _, value = setting.partition("=")
    world.unstated("rules", "list", status=2, **{f"UNSTATED_{name}": value})
