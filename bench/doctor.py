"""What `unstated doctor` costs, against the last release and `pip check`: `./dev python bench/doctor.py [VENV]`.

VENV is filled with the jupyter and data requests of tests/real/healthy.toml, unless it exists. The rest takes about six
minutes. Both doctors run on this Python, from compiled sources, with default settings, so the import check is included.
Cold means with an empty cache of ours, but with the files in the system's.
"""

from __future__ import annotations

import compileall
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from timing import HEADER, Side, measure, row

from unstated._compat import parse_toml

ROOT = Path(__file__).parents[1]
RELEASE = "5c77eb3"
# PYTHONPATH would do, but the doctor takes it for a part of the environment.
START = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('unstated', run_name='__main__')"
MODULES = 20  # of a generated package
FUNCTION = (
    '\n\ndef step{0}(value, *, times=1):\n    """Pass a value on."""\n    return {1}.step{0}(value, times=times)\n'
)


def doctor(tree: Path, env: Path, cache: Path, *, is_cold: bool) -> Side:
    def prepare() -> None:
        if is_cold:
            shutil.rmtree(cache, ignore_errors=True)

    argv = [sys.executable, "-c", START, tree / "plugin", "doctor", "-p", env]
    return Side(argv, {"UNSTATED_CACHE_DIR": str(cache)}, prepare)


def fill(env: Path) -> None:
    requests = parse_toml((ROOT / "tests" / "real" / "healthy.toml").read_text())
    subprocess.run([sys.executable, "-m", "venv", env], check=True)
    subprocess.run([env / "bin" / "pip", "install", "-q", *requests["jupyter"], *requests["data"]], check=True)


def generate(env: Path, count: int) -> Path:
    """Make a venv of chains of ten packages, each of which calls the next."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)
    [site] = env.glob("lib/*/site-packages")
    for number in range(count):
        name, below = f"made{number}", f"made{number + 1}" if (number + 1) % 10 else ""
        files = {f"{name}/__init__.py": "".join(f"from . import part{part}\n" for part in range(MODULES))}
        for part in range(MODULES):
            head = f"from {below} import part{part} as below\n" if below else "below = None\n"
            files[f"{name}/part{part}.py"] = head + "".join(FUNCTION.format(each, "below") for each in range(10))
        info = f"{name}-1.dist-info"
        files[f"{info}/METADATA"] = f"Name: {name}\nVersion: 1\n" + (below and f"Requires-Dist: {below}\n")
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files)
        for path, text in files.items():
            (site / path).parent.mkdir(exist_ok=True)
            (site / path).write_text(text)
    compileall.compile_dir(site, quiet=1)
    return env


def main(folder: Path, env: Path) -> None:
    if not env.exists():
        fill(env)
    release = folder / "release"
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(release, filter="data")
    for tree in (ROOT, release):
        compileall.compile_dir(tree / "plugin", quiet=1)  # as pip does on install
    caches = {ROOT: folder / "cache", release: folder / "release's cache"}
    size = f"{len([*env.glob('lib/*/site-packages/*.dist-info')])} packages"
    print(HEADER, flush=True)

    ours, before = measure([doctor(tree, env, cache, is_cold=True) for tree, cache in caches.items()], 3, warm_ups=0)
    print(row(f"`doctor` on {size}, cold, against {RELEASE}", ours, before), flush=True)

    warm = [doctor(tree, env, cache, is_cold=False) for tree, cache in caches.items()]
    ours, before, pip = measure([*warm, Side([env / "bin" / "python", "-m", "pip", "check"])], 10, warm_ups=0)
    print(row(f"The same, warm, against {RELEASE}", ours, before))
    print(row("The same, warm, against `pip check`", ours, pip), flush=True)

    envs = [generate(folder / f"env{count}", count) for count in (500, 50)]
    for state, rounds in (("cold", 3), ("warm", 8)):
        sides = [doctor(ROOT, each, folder / f"{each.name}'s cache", is_cold=state == "cold") for each in envs]
        many, few = measure(sides, rounds, warm_ups=0)
        print(row(f"`doctor` on 500 generated packages, {state}, against 50", many, few), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), Path(sys.argv[1]).absolute() if sys.argv[1:] else Path(scratch, "env"))
