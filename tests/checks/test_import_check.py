"""The import check, and the reading before it, on packages that work and are written in unusual ways."""

import sys

import pytest

from kit.packages import make_wheel
from kit.sites import session_of, unpack
from unstated.checks.imports import Import, ImportCheck

COMMAND = {"entry_points.txt": "[console_scripts]\nunits-convert = units.convert:main"}
PARSER = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('unit')\n"
PARSERS = [
    PARSER + "try:\n    parser.parse_args()\nexcept SystemExit:\n    parser.print_help()\n    raise",
    "import sys\nif len(sys.argv) < 2: sys.exit('usage: convert UNIT')",
    "from sys import argv\nunit = argv[1]",
    "import sys; sys.exit(0)",
]


@pytest.fixture
def failures(world, book_of):
    def run(files, modules):
        world.venv(sys.executable, None, enabled=False)
        unpack(world, "units 1", files)
        session = session_of(world, book_of())
        check = ImportCheck(session.environment, session.book, session.runner.variables)
        return [each.message for each in check.failures([Import(session.snapshot.facts.packages["units"], modules)])]

    return run


def test_an_install_does_not_warn_of_a_commands_argument_parser(venv):
    make_wheel(venv.index, "units 1", {"units/__init__.py": "", "units/convert.py": PARSERS[0]}, info=COMMAND)
    assert "import units" not in venv.pip("install", "units==1").stderr
    assert "units.convert" not in venv.unstated("doctor", "-p", venv.env).stdout


@pytest.mark.parametrize("text", PARSERS)
def test_the_check_goes_on_after_an_argument_parser(failures, text):
    [message] = failures({"convert.py": text, "units.py": "raise ValueError('broken')"}, ["convert", "units"])
    assert message.endswith("ValueError: broken")


@pytest.mark.parametrize("text", ["import sys; sys.exit(sys.argv[0] + ': broken')", "import sys; sys.argv[1:]; [][0]"])
def test_any_other_exit_is_a_failure(failures, text):
    assert len(failures({"units.py": text}, ["units"])) == 1


def test_the_command_line_can_be_sent_to_another_process(failures):
    text = "import pickle, sys; assert b'__main__' not in pickle.dumps(sys.argv)"
    assert failures({"units.py": text}, ["units"]) == []


@pytest.mark.parametrize(
    "deep",
    [
        "if " + " + ".join(["1"] * 2500) + ":\n    import os",
        "if " + " + ".join(["dep.new"] * 2500) + ":\n    import os",
        "def f():\n    return dep.old + " + " + ".join(["1"] * 2500),
        "if dep.new" + ".real" * 2500 + ".__version__:\n    import os",
        "if " + "not " * 2500 + "dep:\n    import os",
        "x = 0\nif x: import os\n" + "elif x: import os\n" * 900,
        "def f(x):\n dep.old\n if x: pass\n"
        + " elif 0: pass\n" * 900
        + "\ndef g():\n dep.old\n if 0: pass\n"
        + " elif 0: pass\n" * 900,
    ],
    ids=["sum", "sum of names", "in a function", "attributes", "negations", "branches", "branches in a function"],
)
def test_a_deep_expression_is_no_error(world, book_of, deep):
    world.venv(sys.executable, None, enabled=False)
    unpack(world, "dep 1", {"dep.py": "new = 1"})
    unpack(
        world,
        "app 1; dep",
        {"app/__init__.py": "from . import deep\nimport gone", "app/deep.py": f"import dep\n{deep}"},
    )
    survey = session_of(world, book_of()).snapshot.survey()
    assert [each.place.line for each in survey.findings(["app"], with_unsure=True) if each.sure] == [2]
    assert not [each for each in survey.beyond_the_import(["app"]) if each.sure]
