import pytest

from kit.packages import write_files
from unstated.base.settings import load_settings
from unstated.rulebook import Rulebook
from unstated.workflows.lint.linter import Linter
from unstated.workflows.target import Machine


@pytest.fixture(scope="session")
def linter(tmp_path_factory):
    """Makes a linter with the shipped rules."""
    shipped = {"rules": (), "skip": frozenset(), "shipped_rules": True, "cache_dir": tmp_path_factory.mktemp("cache")}
    book = Rulebook(load_settings()._replace(**shipped))

    def make(platform="linux-64", python=None, driver=None, gpu=None, **options):
        return Linter(book, Machine(platform, python, driver, gpu), **options)

    return make


@pytest.fixture
def file_of(tmp_path):
    return lambda text, name="file": write_files(tmp_path, {name: text}) / name
