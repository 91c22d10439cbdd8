"""The option tables that are written out agree with the programs' own."""

import re
import subprocess

import pytest

from kit.tools import program
from unstated.facts.manifests.other_options import CONDA, UV


@pytest.mark.parametrize("subcommand", ["install", "sync"])
def test_uv_s_options(subcommand):
    said = subprocess.run([program("uv"), "pip", subcommand, "-h"], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", said)
    theirs = {name: bool(value) for *names, value in rows for name in names if name}
    assert len(theirs) > 50
    assert {name: UV.spellings[name].takes_value for name in theirs if name in UV.spellings} == theirs


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("subcommand", ["install", "create", "update"])
def test_conda_s_options_that_take_a_value(subcommand):
    parser = pytest.importorskip("conda.cli.conda_argparse").generate_parser()
    actions = parser._subparsers._group_actions[0].choices[subcommand]._actions
    theirs = {name for action in actions if action.nargs != 0 for name in action.option_strings}
    assert "--channel" in theirs
    assert theirs <= {name for name, spec in CONDA.spellings.items() if spec.takes_value}
