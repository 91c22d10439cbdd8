"""A checker that is added to the registry runs under every command, and outdates what was cached without it."""

import os
import shutil
import sys

import pytest

from kit.packages import make_wheel
from unstated.base.storage import METADATA, PACKAGE

TOY = """
from unstated.checks.checker import Checker
from unstated.model.findings import Finding
from unstated.model.specs import Spec
from unstated.rulebook.learned import inferred_rule


def find(inquiry):
    for package in inquiry.packages:
        if package.name == "app" and "extra" not in inquiry.survey.owners.packages:
            rule = inferred_rule(package, "extra", "Wants extra.", requires=(Spec("extra"),))
            yield Finding("toy", f"{package} wants extra", package=package, rule=rule)


CHECKER = Checker(find)
"""


@pytest.fixture
def with_toy(venv):
    """Return a function that runs a copy of unstated which has one more file, and one more line in its registry."""
    source = venv.folder / "source"
    shutil.copytree(PACKAGE.parent, source / "plugin")
    shutil.copytree(METADATA, source / "metadata")
    registry = source / "plugin/unstated/checks/registry.py"
    registry.write_text(registry.read_text().replace("_MODULES = (\n", '_MODULES = (\n    "toy",\n'))
    registry.with_name("toy.py").write_text(TOY)
    make_wheel(venv.index, "app 1")
    make_wheel(venv.index, "extra 1")
    start = f"import sys; sys.path.insert(0, {os.fspath(source / 'plugin')!r}); from unstated.commands import main"

    def run(*arguments, status=0):
        return venv.run(sys.executable, "-c", f"{start}; sys.exit(main())", *arguments, status=status)

    return run


def test_doctor_shows_a_new_finding_and_fix_cures_it(venv, with_toy):
    venv.pip("install", "app")
    venv.unstated("doctor", "-p", venv.env)
    assert "error[toy]: app 1 wants extra" in with_toy("doctor", "-p", venv.env, status=1).stdout
    with_toy("fix", "-p", venv.env, "--yes")
    venv.python("import extra")
    with_toy("doctor", "-p", venv.env)
