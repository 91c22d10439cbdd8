"""An internal error is one line, and under -v it has its traceback."""

import pytest

from kit import faulty
from kit.commands import commands_of
from kit.packages import SITE, write_files
from unstated.base.console import logger
from unstated.commands import main

OPERANDS = {"export": ["--format=uv"], "exec": ["uv"], "explain": ["a"], "completion": ["bash"]}
ADDRESS = "https://user:s3cret@example.org/"
SABOTAGE = """
import sys
def watch(frame, event, argument):
    if frame.f_globals.get("__name__") == "unstated.{0}" and frame.f_code.co_name in ("make_plan", "findings"):
        raise ZeroDivisionError
sys.addaudithook(lambda event, names: event == "import" and names[0] == "unstated.{0}" and sys.settrace(watch))
"""


@pytest.mark.parametrize(("words", "run"), commands_of())
def test_of_every_command(words, run, monkeypatch, capsys):
    def faulty_command(arguments):
        raise ZeroDivisionError(f"at {ADDRESS}")

    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    monkeypatch.setattr(f"unstated.commands.{run.replace(':', '.')}", faulty_command)
    for options in ([], ["-v"]):
        assert main([*words, *options, *OPERANDS.get(words[0], ())]) == 1
        said = capsys.readouterr().err
        assert "internal error: ZeroDivisionError" in said and "s3cret" not in said
        assert ("Traceback" in said and "in faulty_command" in said) == bool(options)


@pytest.mark.parametrize(
    ("installer", "module"), [("pip", "planner.plan"), ("pip", "checks.survey"), ("conda", "planner.plan")]
)
def test_of_the_hooks(world, newest_pip, installer, module):
    """The survey runs in the process that pip hands over to."""
    places = "sabotage/sitecustomize.py", f"home/.local/{SITE}/usercustomize.py"
    write_files(world.folder, dict.fromkeys(places, SABOTAGE.format(module)))
    if installer == "pip":
        faulty.publish(world, app="import dep")
        argv = [world.venv(*newest_pip) / "bin/python", "-m", "pip", "install", "-v", "app"]
    else:
        faulty.publish_to_channel(world, app="import dep")
        argv = [*world.conda_argv, "create", "-vy", "-p", world.env, "app"]
    with world.start(*argv, PYTHONPATH=str(world.folder / "sabotage")) as run:
        said = run.communicate()[1]
    assert run.returncode == 0 and "unstated: Traceback" in said, said
