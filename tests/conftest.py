import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from kit import forks
from kit.packages import ON_WINDOWS
from kit.quick import Quick
from kit.server import serve
from kit.tools import PIPS, TOOLS, pip_of, python_of
from kit.world import World
from unstated.base.settings import load_settings
from unstated.rulebook import Rulebook

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    return True if collection_path == Path(__file__).parent / "windows" and not ON_WINDOWS else None


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also install real packages, which takes about an hour")
    parser.addoption("--quick", action="store_true", help="leave out most tests that start an installer (kit/quick)")
    parser.addoption("--cold", action="store_true", help="start every process anew, and none by forking (kit/forks)")


def pytest_configure(config):
    if config.getoption("--quick"):
        config.pluginmanager.register(Quick())
    # A shell starts background jobs with Ctrl-C ignored, and the processes under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if pytest_ignore_collect(item.path.parent):  # pytest does not ask about a path that it was given
            item.add_marker(pytest.mark.skip(reason="run it with ./dev test --windows"))
    if not config.getoption("--real"):
        config.hook.pytest_deselected(items=[item for item in items if "real" in item.keywords])
        items[:] = [item for item in items if "real" not in item.keywords]


@pytest.fixture(scope="session")
def newest_pip():
    return pip_of("newest")


@pytest.fixture(scope="session")
def any_python():
    return python_of


@pytest.fixture(scope="session", params=PIPS)
def each_pip(request):
    return pip_of(request.param)


@pytest.fixture(scope="session")
def broker(request):
    """Yield the broker that starts programs by forking, or None where every start is to be an ordinary one."""
    if request.config.getoption("--cold") or sys.platform != "linux":
        yield None
        return
    forks.attach()
    with forks.broker([request.config.rootpath, Path(sys.prefix), Path(sys.base_prefix), TOOLS]) as running:
        yield running


if ON_WINDOWS:

    @pytest.fixture
    def tmp_path(tmp_path_factory):
        """A folder named as a user's may be. Code page 1252 has the first of its odd letters, and lacks the second."""
        return tmp_path_factory.mktemp("Zo\u00eb \u0141 ")


@pytest.fixture
def world(tmp_path, broker):
    with serve(tmp_path / "served") as server:
        yield World(tmp_path, server, broker)
    logs = tmp_path.glob("*/share/unstated/logs/*.log")  # of the installers that we have run ourselves
    assert not [log for log in logs if "internal error" in log.read_text(errors="replace")]


@pytest.fixture
def venv(world, newest_pip):
    """A world whose environment is an enabled venv."""
    world.venv(*newest_pip)
    return world


@pytest.fixture
def each_venv(world, each_pip):
    world.venv(*each_pip)
    return world


@pytest.fixture(params=["libmamba", "rattler", "classic"])
def each_solver(request, world):
    if request.param == "rattler":
        world.needs_of_conda("conda_rattler_solver")
    world.variables["CONDA_SOLVER"] = request.param
    return world


@pytest.fixture
def book_of(world, monkeypatch):
    """Loads the world's rules into this process."""

    def load(**variables):
        for name in [name for name in os.environ if name.startswith(("UNSTATED_", "XDG_", "CONDA", "PIP_"))]:
            monkeypatch.delenv(name)
        for name, value in {**world.variables, **variables}.items():
            monkeypatch.setenv(name, value)
        return Rulebook(load_settings())

    return load
