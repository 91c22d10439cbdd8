"""This module carries out `--quick`, which leaves out the tests that start an installer.

No list of those tests is kept. A test is skipped at the moment when it is about to start an installer, or asks for a
tool that has to be fetched. The tests marked `quick` run in full, and those marked `sweep` are left out.
"""

import os
import re
import sys

import pytest

INSTALLERS = {"conda", "mamba", "micromamba", "pdm", "pip", "pipenv", "pixi", "poetry", "uv"}
INSTALLING_COMMANDS = re.compile(r" -m unstated (fix|setup|exec|rules prove|lint .*--solve)\b")
# Nearly every test with one of these fixtures would be skipped, so it is not even set up.
INSTALLING_FIXTURES = {"each_pip", "each_solver", "released"}


def starts_an_installer(argv):
    """Return whether a command line runs an installer, or a command of ours that does."""
    words = [os.fsdecode(word) for word in ([argv] if isinstance(argv, (str, bytes, os.PathLike)) else argv)]
    modules = [module for option, module in zip(words, words[1:]) if option == "-m"]
    if INSTALLERS & {os.path.basename(words[0]), *modules}:
        return True
    return any(word.endswith("runner.py") for word in words) or bool(INSTALLING_COMMANDS.search(" ".join(words)))


def runs_in_full(item):
    return bool(item.get_closest_marker("quick"))


def is_left_out(item):
    """Return whether a test is known to be slow before it starts."""
    if item.get_closest_marker("sweep"):
        return True
    return bool(INSTALLING_FIXTURES & {*item.fixturenames}) and not runs_in_full(item)


class Quick:
    """These hooks are registered only under `--quick`."""

    def __init__(self):
        self._is_watching = False
        sys.addaudithook(self._watch)

    def _watch(self, event, arguments):
        if not self._is_watching:
            return
        if event == "kit.fetched" and arguments[0].startswith("pip-"):
            return
        if event == "kit.fetched" or (event == "subprocess.Popen" and self._is_for_the_test(arguments[1])):
            pytest.skip("--quick starts no installer")

    def _is_for_the_test(self, argv):
        """Return whether a command is an installer that the test starts, and not the fetch of a pip for a venv."""
        return starts_an_installer(argv) and not re.search(r"/tools/pip-[\d.-]+$", str(argv[-1]))

    def pytest_collection_modifyitems(self, config, items):
        left_out = {item for item in items if is_left_out(item)}
        config.hook.pytest_deselected(items=[*left_out])
        items[:] = [item for item in items if item not in left_out]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        self._is_watching = not runs_in_full(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self):
        self._is_watching = False
