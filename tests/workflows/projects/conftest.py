import sys

import pytest

from kit.tools import program


@pytest.fixture
def world(world):
    """With uv, Poetry, pixi and micromamba on PATH, and pip set to no index that works."""
    folder = world.folder / "bin"
    folder.mkdir()
    for name in ("uv", "poetry", "pixi", "micromamba"):
        (folder / name).symlink_to(program(name))
    (folder / "python").symlink_to(sys.executable)
    world.index_url, world.project = world.variables["PIP_INDEX_URL"], world.folder / "cwd"
    world.variables.update(PATH=f"{folder}:{world.variables['PATH']}", PIP_INDEX_URL=f"{world.server.url}/none")
    world.variables.update(UV_PYTHON_DOWNLOADS="never", POETRY_KEYRING_ENABLED="false")
    world.variables.update(PYTHONDONTWRITEBYTECODE="1")  # two releases of a generated package have one size and time
    return world
