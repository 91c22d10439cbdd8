"""For pinned requests, `setup` installs the very files that the format's own tool does, or refuses.

UNSTATED_TEST_SEEDS=0-19 tries more projects than the one that each format gets by default.
"""

import os
import shutil
import sys

import pytest

from kit import generated
from kit.packages import PYTHON, write_files
from kit.tools import program

# The seed of each format's project. In pdm's, the lock has the hashes of two namesakes.
SEEDS = {"requirements": 0, "hashed_requirements": 1, "uv": 2, "pylock": 3, "script": 4}
SEEDS |= {"poetry": 5, "poetry_1": 20, "pipenv": 6, "pdm": 22}
FIRST, _, LAST = os.environ.get("UNSTATED_TEST_SEEDS", "").partition("-")
CASES = [(name, seed) for name, own in SEEDS.items() for seed in (range(int(FIRST), int(LAST) + 1) if LAST else [own])]


@pytest.fixture
def world(world):
    """Each tool's default index is the world's own."""
    world.server.dates, world.server.json = {"": "2024-01"}, True
    world.variables.update(
        GIT_ALLOW_PROTOCOL="file",
        PATH=f"{sys.prefix}/bin:{world.variables['PATH']}",
        PDM_CHECK_UPDATE="0",
        PIPENV_VERBOSITY="-1",
        POETRY_KEYRING_ENABLED="false",
        UV=str(program("uv")),
        UV_DEFAULT_INDEX=world.variables["PIP_INDEX_URL"],
        UV_PYTHON_DOWNLOADS="never",
    )
    return world


def by_its_tool(world, command, status=0):
    if not world.env.exists():
        world.venv(sys.executable, None, enabled=False)
    path = f"{world.env}/bin:{world.variables['PATH']}"
    world.run(*command, VIRTUAL_ENV=str(world.env), PATH=path, UNSTATED_OFF="1", status=status)
    return generated.installed(world.env)


def by_setup(world, name):
    """Returns how it ended, and what it left. It shares no cache with the tool, and follows no earlier lock of ours."""
    prefix = world.folder / name
    arguments = ["setup", "--yes", "--python-version", PYTHON, "-p", prefix]
    with world.start(sys.executable, "-m", "unstated", *arguments, UV_CACHE_DIR=f"{prefix}-cache") as process:
        said = "".join(process.communicate())
    assert "internal error" not in said, said
    for path in (world.folder / "cwd").glob("unstated*"):
        path.unlink()
    return process.returncode, generated.installed(prefix), said


@pytest.mark.parametrize(("name", "seed"), CASES)
def test_setup_installs_the_files_that_the_tool_does(world, name, seed):
    project = generated.Project(world, seed)
    lock, install = getattr(generated, name)(project)
    if lock:
        by_its_tool(world, lock)
    expected = by_its_tool(world, install)
    assert "acme_a" in expected and (name == "requirements" or "private" in expected["acme_a"])
    status, found, said = by_setup(world, "as-it-is")
    assert (status, found) == (0, expected), said

    if lock:
        [locked] = project.folder.glob("*.lock")
        aside = shutil.move(locked, world.folder)
        status, found, said = by_setup(world, "unlocked")
        assert (status, found) == (0, expected), said
        shutil.move(aside, locked)

    if name not in ("requirements", "script"):  # which have no hashes
        project.publish("private", "acme-a 1.0", "replaced")
        status, found, said = by_setup(world, "replaced")
        assert status in (1, 2) and "acme_a" not in found and "acme-a" in said, said


def own(name, *requirements):
    return f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = {[*requirements]}\n'


OWN_INDEX = '[[tool.uv.index]]\nname = "own"\nurl = "PRIVATE"\nexplicit = true\n'
OF_UV = {
    "override": {"pyproject.toml": own("app", "acme-p==1.0") + '[tool.uv]\noverride-dependencies = ["acme-q==2.0"]'},
    "excluded": {"pyproject.toml": own("app", "acme-p==1.0") + '[tool.uv]\nexclude-dependencies = ["acme-q"]'},
    "lowest": {"pyproject.toml": own("app", "acme-q>=1") + '[tool.uv]\nresolution = "lowest"'},
    "metadata": {
        "pyproject.toml": own("app", "acme-p==1.0")
        + '[[tool.uv.dependency-metadata]]\nname = "acme-p"\nversion = "1.0"\nrequires-dist = ["acme-q==2.0"]'
    },
    "constraint": {
        "pyproject.toml": own("app", "acme-p==1.0")
        + f'{OWN_INDEX}[tool.uv]\nconstraint-dependencies = ["acme-q"]\nsources.acme-q.index = "own"'
    },
    "flat": {
        "pyproject.toml": own("app", "acme-p==1.0")
        + '[[tool.uv.index]]\nname = "own"\nurl = "vendor"\nformat = "flat"\nexplicit = true\n'
        + '[tool.uv.sources]\nacme-p.index = "own"'
    },
    "workspace": {
        "pyproject.toml": own("app", "member")
        + f'{OWN_INDEX}[tool.uv]\nworkspace.members = ["member"]\n'
        + 'sources = {member.workspace = true, acme-p.index = "own"}',
        "member/pyproject.toml": own("member", "acme-p==1.0") + "[tool.uv]\npackage = false",
    },
    "conflicts": {
        "pyproject.toml": own("app")
        + f'{OWN_INDEX}[dependency-groups]\ncpu = ["acme-p==1.0"]\ngpu = ["acme-p==1.0"]\n[tool.uv]\n'
        + 'default-groups = ["gpu"]\nconflicts = [[{group = "cpu"}, {group = "gpu"}]]\n'
        + 'sources.acme-p = [{index = "own", group = "gpu"}]'
    },
}


@pytest.mark.parametrize("name", OF_UV)
def test_uvs_own_settings(world, name):
    project = generated.Project(world, 0)
    for index in ("simple", "private", "wheel"):
        for description in ("acme-p 1.0; acme-q==1.0", "acme-q 1.0", "acme-q 2.0"):
            project.publish(index, description)
    files = {path: text.replace("PRIVATE", project.private) for path, text in OF_UV[name].items()}
    write_files(project.folder, {**files, "main.py": "import os"})
    expected = by_its_tool(world, [program("uv"), "sync", "--active"])
    if name in ("flat", "workspace", "conflicts"):  # of the rest, a lock holds only the result
        status, found, said = by_setup(world, "locked")
        assert (status, found) == (0, expected), said
    (project.folder / "uv.lock").unlink()
    status, found, said = by_setup(world, "unlocked")
    assert expected and (status, found) == (0, expected), said
