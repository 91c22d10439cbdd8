"""This script times lint beside installing the same file: `./dev python bench/lint_speed.py [--only NAME…]`.

Each side runs with empty caches, and then again with the caches that it left. The installer is plain pip or conda,
with its defaults, into a fresh environment each time; making the empty venv is not timed. Both sides ignore pip's
configuration files and local wheels, so set PIP_INDEX_URL if you need a mirror.

The times are wall times, and the memory is the peak of the largest process. The bytes are all that the machine
received meanwhile, so it must be Linux, and idle. The torch stack needs about 15 GB of disk.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

import lint_runs

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SCIENCE = [f"python={PYTHON}", "numpy", "scipy", "pandas", "matplotlib-base", "xarray", "netcdf4", "dask", "cartopy"]
FILES = {
    "web": ("requirements.txt", ["flask", "flask-sqlalchemy", "flask-login", "gunicorn", "requests"]),
    "data": ("requirements.txt", ["numpy", "pandas", "scipy", "scikit-learn", "matplotlib", "seaborn", "pyarrow"]),
    "science": ("environment.yml", ["channels: [conda-forge]", "dependencies:", *(f"  - {spec}" for spec in SCIENCE)]),
    "torch": ("requirements.txt", ["torch", "torchvision", "transformers", "accelerate"]),
}


@dataclass
class Cost:
    """A cost is what one command took."""

    seconds: float
    received: int
    memory: int

    def cells(self) -> list[str]:
        """Return the time, the bytes received and the peak memory as cells of a table."""
        return [f"{self.seconds:,.1f} s", f"{self.received / 1e6:,.1f} MB", f"{self.memory / 1e6:,.0f} MB"]


def bytes_received() -> int:
    """Return the number of bytes that the machine has received, apart from its loopback interface."""
    counters = Path("/sys/class/net").glob("*/statistics/rx_bytes")
    return sum(int(path.read_text()) for path in counters if path.parts[-3] != "lo")


def measure(argv: Sequence[object], folder: Path, variables: Mapping[str, str]) -> tuple[Cost, int]:
    """Run a command in a folder, with its caches and its output there, and return its cost and exit status."""
    environment = {
        **{name: value for name, value in os.environ.items() if name not in ("PIP_FIND_LINKS", "PIP_NO_CACHE_DIR")},
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_CACHE_DIR": str(folder / "caches" / "pip"),
        "CONDA_PKGS_DIRS": str(folder / "caches" / "conda"),
        "CONDA_REGISTER_ENVS": "false",
        "UNSTATED_CACHE_DIR": str(folder / "caches" / "unstated"),
        "XDG_CACHE_HOME": str(folder / "caches"),
        **variables,
    }
    with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
        received = bytes_received()
        start = time.perf_counter()
        process = subprocess.Popen([*map(str, argv)], cwd=folder, env=environment, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(seconds, bytes_received() - received, usage.ru_maxrss * 1024), process.returncode


def lint(folder: Path, file: str, variables: Mapping[str, str]) -> Cost:
    """Lint a file, and show what went unchecked, since a run that gives up is quick too."""
    argv = [sys.executable, "-P", "-m", "unstated", "lint", "--json", "--python-version", PYTHON, file]
    cost, status = measure(argv, folder, variables)
    output = (folder / "stdout").read_text()
    if status not in (0, 1) or not output:
        sys.exit(f"lint failed:\n{output}{(folder / 'stderr').read_text()}")
    report = json.loads(output)
    for line in [*map(lint_runs.headline, report["findings"]), *lint_runs.unchecked(report)]:
        print(line, file=sys.stderr)
    return cost


def install(folder: Path, file: str) -> Cost:
    """Install a file into a fresh environment, and delete the environment."""
    prefix = folder / "env"
    argv: list[object]
    if file == "environment.yml":
        argv = [sys.executable, "-m", "conda", "env", "create", "--quiet", "--yes", "--prefix", prefix, "--file", file]
    else:
        venv.create(prefix, with_pip=True, symlinks=True)
        argv = [prefix / "bin" / "python", "-m", "pip", "install", "--quiet", "--requirement", file]
    cost, status = measure(argv, folder, {"UNSTATED_OFF": "1"})
    if status:
        sys.exit(f"The install failed:\n{(folder / 'stderr').read_text()}")
    shutil.rmtree(prefix)
    return cost


def compile_plugin() -> None:
    """Compile unstated's modules, as pip does when it installs them."""
    compileall.compile_dir(Path(__file__).parents[1] / "plugin", quiet=1)


def main() -> None:
    """Print a row for each file with empty caches, and one with warm caches."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=FILES, default=FILES)
    arguments = parser.parse_args()
    compile_plugin()
    print("| File | Caches | Install | Fetched | Memory | Lint | Fetched | Memory | Ratio of times |")
    print("|---" * 9 + "|")
    for name in arguments.only:
        file, lines = FILES[name]
        with tempfile.TemporaryDirectory() as temporary:
            installing, linting = Path(temporary, "install"), Path(temporary, "lint")
            for folder in (installing, linting):
                folder.mkdir()
                (folder / file).write_text("".join(f"{line}\n" for line in lines))
            for caches in ("empty", "warm"):
                ours = lint(linting, file, {})
                theirs = install(installing, file)
                cells = [name, caches, *theirs.cells(), *ours.cells(), f"{ours.seconds / theirs.seconds:.2f}"]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
