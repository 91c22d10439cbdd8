"""Runs a scenario file's commands, and holds the outcome to what the file says."""

import shlex

import pytest

from unstated._compat import parse_toml


def scenarios(path):
    found = parse_toml(path.read_text())
    return pytest.mark.parametrize("scenario", found.values(), ids=found)


def play(world, scenario, run, installed):
    for package, body in scenario["rules"].items():
        world.rule(package, body)
    for command in scenario["commands"]:
        result = run(*shlex.split(command["run"]), status=command.get("status", 0), UNSTATED_SKIP=command.get("skip"))
        assert installed() == dict(entry.split() for entry in command["has"].split(",") if entry), result.text
        for text in command.get("says", ()):
            assert text in result.text
        for text in [*command.get("never", ()), "unstated-rules", "Traceback"]:
            assert text not in result.text
