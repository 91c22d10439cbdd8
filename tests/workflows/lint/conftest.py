import json
import sys

import pytest

from kit.packages import write_files
from unstated.base.settings import load_settings
from unstated.rulebook import Rulebook
from unstated.workflows.lint.installs.network import Network, Reach
from unstated.workflows.lint.linter import Linter
from unstated.workflows.target import Machine


@pytest.fixture(scope="session")
def linter(tmp_path_factory):
    """Makes an offline linter with the shipped rules and an empty cache."""
    shipped = {"rules": (), "skip": frozenset(), "shipped_rules": True, "cache_dir": tmp_path_factory.mktemp("cache")}
    book = Rulebook(load_settings()._replace(**shipped))

    def make(platform="linux-64", python=None, driver=None, gpu=None, **options):
        return Linter(book, Network(book, Reach.OFFLINE), [Machine(platform, python, driver, gpu)], **options)

    return make


@pytest.fixture
def file_of(tmp_path):
    return lambda text, name="file": write_files(tmp_path, {name: text}) / name


class Linted:
    """A folder of files, linted by the command against the test's own index and channel."""

    def __init__(self, world):
        self.world = world
        self.folder = world.folder / "cwd"

    def __call__(self, text, *arguments, name="requirements.txt", **variables):
        write_files(self.folder, {name: text})
        ran = self.world.outcome(sys.executable, "-m", "unstated", "lint", "--json", *arguments, name, **variables)
        assert ran.returncode in (0, 1) and "internal error" not in ran.stderr, ran.stderr
        self.status = ran.returncode
        self.report = json.loads(ran.stdout)
        self.findings = self.report["findings"]
        self.said = "\n".join(f"{each['message']} => {each['mend']}" for each in self.findings)
        self.gaps = "\n".join(each["detail"] for each in self.report["checks"] if each["outcome"] == "not run")
        return [f"{each['line']} {each['code']} {each['severity']}" for each in self.findings]

    @property
    def python(self):
        return self.report["pythons"][0]["python"]


@pytest.fixture
def linted(world):
    return Linted(world)
