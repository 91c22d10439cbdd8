"""Runs on real packages, from the registries that pip and conda are set to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = Path(__file__).with_name("checks")


class Real:
    """One environment. Its Python is run bare, with no activation."""

    def __init__(self, env, cache):
        self.env = env
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("UNSTATED_")}
        self.variables.update(UNSTATED_CACHE_DIR=str(cache), UNSTATED_CUDA="none", CONDA_REGISTER_ENVS="false")

    def run(self, *argv, status=0, **variables):
        merged = {**self.variables, **variables}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(list(map(str, argv)), env=merged, cwd=self.env.parent, text=True, **pipes)
        with (self.env.parent / "commands.log").open("a") as log:
            log.write(f"$ {argv}\n{result.stdout}\n")
        assert result.returncode == status, result.stdout[-6000:]
        assert "internal error" not in result.stdout
        return result.stdout

    def conda(self, command, *arguments, **options):
        return self.run(sys.executable, "-m", "conda", *command.split(), "-y", "-p", self.env, *arguments, **options)

    def unstated(self, *arguments, **options):
        return self.run(sys.executable, "-m", "unstated", *arguments, "-p", self.env, **options)

    def venv(self, python):
        self.run(python, "-m", "venv", self.env)
        self.unstated("enable")

    def python(self, *arguments, **options):
        return self.run(self.env / "bin/python", *arguments, **options)

    def pip(self, *arguments, **options):
        return self.python("-m", "pip", *arguments, **options)

    def check(self, *names, **options):
        for name in names:
            self.python(CHECKS / f"{name}.py", **options)

    def two_ranks(self, launcher, name):
        where = ["-H", "localhost:2"] if launcher == "horovodrun" else ["--oversubscribe", "--allow-run-as-root"]
        path = f"{self.env / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.run(self.env / "bin" / launcher, "-np", "2", *where, "python", CHECKS / f"{name}.py", PATH=path)


@pytest.fixture(scope="session")
def conda_cache(tmp_path_factory):
    """One for each worker: two condas that unpack the same package spoil each other's copy."""
    folder = tmp_path_factory.mktemp("pkgs")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def real(tmp_path, conda_cache):
    """Environments are gigabytes, so each is removed with its test."""
    made = Real(tmp_path / "env", tmp_path / "cache")
    made.variables["CONDA_PKGS_DIRS"] = str(conda_cache)
    yield made
    subprocess.run(["rm", "-rf", *(path for path in tmp_path.iterdir() if path.is_dir())], check=True)
