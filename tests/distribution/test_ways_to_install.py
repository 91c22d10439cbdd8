"""Each way to get unstated, doing its main job outside the checkout; and what is left once it has gone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kit import busy
from kit.packages import Channel
from kit.tools import program

pytestmark = pytest.mark.real
ROOT = Path(__file__).parents[2]
FORGE = ["--override-channels", "-c", "conda-forge"]


def call(*argv, **variables):
    """With the machine's own settings, since these need the registries."""
    merged = {**os.environ, "UNSTATED_OFF": "1", "CONDA_REGISTER_ENVS": "false", **variables}
    result = subprocess.run([*map(str, argv)], env=merged, capture_output=True, text=True)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    call(sys.executable, "-m", "venv", folder / "tools")
    call(folder / "tools/bin/pip", "install", "build", "pipx", "uv")
    call(folder / "tools/bin/python", "-m", "build", "-o", folder, ROOT)  # the wheel is built from the sdist
    return folder


def does_the_job(world, unstated, pip):
    job = busy.ByPip(world, pip)
    world.venv(*pip, enabled=False)
    world.run(unstated, "enable", "-p", world.env)
    assert str(ROOT / "plugin") not in (world.site() / "_unstated_pip.json").read_text()
    world.run(*job.argv(world.env))
    job.check(world.env)
    assert "flask-werkzeug-3" in world.run(unstated, "explain", "flask", UNSTATED_SHIPPED_RULES="1").stdout
    world.run(unstated, "doctor", "-p", world.env)
    return job


def goes_on_without(job):
    world = job.world
    job.check(world.env)
    world.wheels("later 1")
    assert "unstated" not in world.pip("install", "later").stderr


@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_with_pip(world, newest_pip, built, way):
    source = f"git+{ROOT.as_uri()}" if way == "git" else next(built.glob("*.whl" if way == "wheel" else "*.tar.gz"))
    tool = world.folder / "tool"
    call(sys.executable, "-m", "venv", tool)
    call(tool / "bin/pip", "install", source)
    job = does_the_job(world, tool / "bin/unstated", newest_pip)
    world.pip("install", "lib", env=tool)  # its own environment is hooked, with no `enable`
    world.pip("uninstall", "-y", "conda-unstated", env=tool)
    assert world.python("import lib.built; print(lib.SHIMMED)", env=tool) == "True"
    assert not world.pip("list", env=tool).stderr
    goes_on_without(job)


def test_with_pipx(world, newest_pip, built):
    places = {f"PIPX_{name}": str(world.folder / "pipx" / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    call(built / "tools/bin/pipx", "install", next(built.glob("*.whl")), **places)
    job = does_the_job(world, world.folder / "pipx/BIN_DIR/unstated", newest_pip)
    call(built / "tools/bin/pipx", "uninstall", "conda-unstated", **places)
    goes_on_without(job)


@pytest.mark.parametrize("runner", [["uvx", "--from"], ["pipx", "run", "--spec"]], ids=["uvx", "pipx"])
def test_without_an_install(world, newest_pip, built, runner):
    world.venv(*newest_pip, enabled=False)
    call(world.env / "bin/python", "-m", "pip", "install", "flask==2.2.2")
    tool = [built / "tools/bin" / runner[0], *runner[1:], next(built.glob("*.whl")), "unstated"]
    places = {name: str(world.folder / name) for name in ("PIPX_HOME", "UV_CACHE_DIR", "UNSTATED_CACHE_DIR")}
    call(*tool, "fix", "--yes", "-p", world.env, UNSTATED_OFF="0", **places)
    call(*tool, "doctor", "-p", world.env, UNSTATED_OFF="0", **places)
    assert world.python("import flask; print(flask.__version__)") == "2.2.2"


@pytest.fixture
def grammar(tmp_path):
    """A last channel with tree-sitter-bash, made from its wheel. conda-forge has it, but a partial mirror may not."""
    site, channel = tmp_path / "site-packages", Channel(tmp_path / "grammar")
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, "tree-sitter-bash")
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in site.rglob("*") if path.is_file()}
    files["info/link.json"] = '{"noarch": {"type": "python"}, "package_metadata_version": 1}'
    version = next(site.glob("*.dist-info")).stem.partition("-")[2]
    channel.add(f"tree-sitter-bash {version}; python", files, noarch="python")
    return ["-c", channel.folder]


def test_as_a_conda_package(world, grammar):
    output, base = world.folder / "output", world.folder / "base"
    recipe = ["--recipe", ROOT / "recipes/recipe.yaml", "--output-dir", output]
    call(program("rattler-build"), "build", *recipe, "-c", "conda-forge", *grammar)
    channels = [*FORGE, "-c", output, *grammar]
    call(sys.executable, "-m", "conda", "create", "-y", "-p", base, *channels, "conda", "conda-unstated")
    world.conda_argv = (base / "bin/python", "-m", "conda")
    job = busy.ByConda(world)
    job.make(world.env)
    world.run(*job.argv(world.env))
    job.check(world.env)
    assert "Found nothing wrong" in world.run(*world.conda_argv, "unstated", "doctor", "-p", world.env).stdout
    call(*world.conda_argv, "remove", "-y", "-p", base, *FORGE, *grammar, "conda-unstated", UNSTATED_OFF="0")
    world.channel.add("later 1")
    job.check(world.env)
    assert "unstated" not in world.conda("install", "later").stderr


def test_from_a_folder_of_its_own_it_leaves_the_freeze_clean(world, newest_pip, built):
    job, folder = busy.ByPip(world, newest_pip), world.folder / "tool"
    world.venv(*newest_pip, enabled=False)
    call(world.env / "bin/python", "-m", "pip", "install", "--target", folder, next(built.glob("*.whl")))
    world.run(world.env / "bin/python", "-m", "unstated", "enable", PYTHONPATH=str(folder))
    assert world.pip("freeze").stdout == ""
    world.run(*job.argv(world.env))
    job.check(world.env)
    assert "unstated" not in world.pip("freeze").stdout
