"""The Pythons, pips and other real tools that tests need, fetched once."""

import os
import subprocess
import sys
from datetime import date
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from kit import forks
from kit.packages import ON_WINDOWS

TOOLS = Path(sys.prefix).parent / "tools"
# The Python with the lowest versions of our dependencies has no conda.
FETCHER = sys.executable if find_spec("conda") else os.environ.get("UNSTATED_TEST_CONDA", sys.executable)
PIPS = {"oldest": ("3.8", "pip==23.2"), "newest": (None, "pip")}
if "UNSTATED_TEST_PIP" in os.environ:  # that one alone
    PIPS = {"newest": (None, os.environ["UNSTATED_TEST_PIP"])}


def fetched(name, *argv):
    """A tool from the configured registries, kept beside the private conda. `argv` ends where the folder goes."""
    sys.audit("kit.fetched", name)  # for --quick
    folder = TOOLS / name
    if not (folder / "complete").exists():
        _fetch(folder, argv)
    if name.startswith("poetry"):
        forks.attach(folder)
    return folder


def _fetch(folder, argv):
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "lock"):  # one for all: two condas that unpack the same package spoil each other's copy
        if not (folder / "complete").exists():
            subprocess.run([FETCHER, "-m", *argv, folder], check=True, env={**os.environ, "UNSTATED_OFF": "1"})
            (folder / "complete").touch()


def python_of(version):
    if not version:
        return Path(sys.executable)
    prefix = fetched(f"python{version}", "conda", "create", "-qy", f"python={version}", "-p")
    return prefix / ("python.exe" if ON_WINDOWS else "bin/python")


def program(name):
    """A program from the conda-forge package of that name, or on Windows from its wheel."""
    if ON_WINDOWS:
        return fetched(name, "pip", "install", "-q", name, "--target") / "bin" / f"{name}.exe"
    return fetched(name, "conda", "create", "-qy", name, "-p") / "bin" / name


def pip_of(age):
    """A Python, and a folder that holds a pip for it. The newest is the one that the index serves today."""
    version, spec = PIPS[age]
    return python_of(version), fetched(
        f"pip-{spec.partition('==')[2] or date.today()}", "pip", "install", "-qU", spec, "--target"
    )
