"""Which public projects end up working: `./dev python bench/projects.py CASES CHECKOUTS [OPTIONS]`.

CASES has a JSON object on each line, with an `id` and a shell `check`; the other tools also need its `file` and that
file's `date`. CHECKOUTS has a git checkout for each id. Each tool gets a fresh copy, and reaches only the package index
and conda-forge. Results are appended, and a run takes up where the last stopped.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Mapping

from broken import CONDA, TOOLS, tool
from out_of_reach import out_of_reach

from unstated.model.pythons import INSTALLABLE, release_date
from unstated.workflows.setup.date_and_python import later

COLUMNS = ("plain", "uv-dated", "setup", "told", "lock")
SETUP = [sys.executable, "-m", "unstated", "setup", "--yes"]


def pythons() -> Path:
    """A folder with python3.6 to python3.13, so that no tool's time includes fetching one."""
    folder = TOOLS / "pythons"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (f"python3.{number}" for number in range(6, 14)):
        if not (folder / name).exists():
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(tool(name, "create", "-qy", f"python={name[6:]}").resolve() / "bin" / name)
    return folder


def caches(folder: Path, *, are_empty: bool) -> dict[str, str]:
    """Return the variables that put the caches in a folder. Unless they are to be empty, downloads are shared."""
    ours = folder / "unstated"
    ours.mkdir()
    if are_empty:
        names = {"UV_CACHE_DIR": "uv", "PIP_CACHE_DIR": "pip", "CONDA_PKGS_DIRS": "conda"}
        return {"UNSTATED_CACHE_DIR": str(ours), **{variable: str(folder / name) for variable, name in names.items()}}
    (TOOLS / "side-cache").mkdir(exist_ok=True)
    (ours / "conda").symlink_to(TOOLS / "side-cache")
    return {"UNSTATED_CACHE_DIR": str(ours)}


class Watch(threading.Thread):
    """A watch notes the peak memory of a process without its children, and kills them all if they take too long."""

    def __init__(self, pid: int, seconds: float) -> None:
        super().__init__(daemon=True)
        self.pid, self.deadline = pid, time.monotonic() + seconds
        self.has_ended = threading.Event()
        self.peak_kb = 0

    def run(self) -> None:
        while not self.has_ended.wait(0.05):
            with suppress(OSError, IndexError):
                self.peak_kb = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])
            if time.monotonic() > self.deadline:
                with suppress(ProcessLookupError):
                    os.killpg(self.pid, signal.SIGKILL)


class Trial:
    """One project under one tool. `lock` rebuilds from what `setup` has left, with plain uv or conda."""

    def __init__(
        self, case: dict[str, Any], checkout: Path, folder: Path, log: Path, variables: Mapping[str, str]
    ) -> None:
        self.case, self.root, self.log = case, folder / "project", log
        self.prefix = self.root / case["prefix"] if "prefix" in case else folder / "env"
        shutil.copytree(checkout, self.root, symlinks=True)
        self.uv = tool("uv", "create", "-qy", "uv") / "bin" / "uv"
        self.variables = {**os.environ, "UV": str(self.uv), "UNSTATED_CUDA": "none", "CONDA_REGISTER_ENVS": "false"}
        self.variables.update(variables, PATH=f"{pythons()}{os.pathsep}{os.environ['PATH']}")
        self.peak_kb = 0

    def run(self, *argv: object, seconds: int = 1200, **variables: str) -> bool:
        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {' '.join(map(str, argv))}\n".encode())
            pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            merged = {**self.variables, **variables}
            process = subprocess.Popen([*map(str, argv)], env=merged, cwd=self.root, start_new_session=True, **pipes)
            watch = Watch(process.pid, seconds)
            watch.start()
            status = process.wait()
            watch.has_ended.set()
            self.peak_kb = max(self.peak_kb, watch.peak_kb)
            return not status

    def install(self, column: str) -> bool:
        if column in ("setup", "told"):
            return self.run(
                *SETUP, "-p", self.prefix, *(["--", "sh", "-c", self.case["check"]] if column == "told" else [])
            )
        file = self.case["file"]
        if column == "lock":
            lock = next(self.log.parent.glob(f"{self.case['id']}.unstated-lock.*"), None)
            if not lock:
                return False
            file = Path(shutil.copy(lock, self.root)).name
        if file.endswith(".yml"):
            create = [*CONDA, "env", "create", "-qy", "-p", self.prefix, "-f", self.without_defaults(file)]
            return column != "uv-dated" and self.run(*create, UNSTATED_OFF="1")
        python = self.python_for(column, file)
        source = ["-r", file] if file.endswith(".txt") else ["."]
        if column == "plain":
            self.run(python, "-m", "venv", self.prefix)
            return self.run(self.prefix / "bin" / "pip", "install", *source, seconds=300)
        self.run(self.uv, "venv", "--python", python, self.prefix)
        more = ["--no-deps"] if column == "lock" else ["--exclude-newer", self.case["date"]]
        return self.run(self.uv, "pip", "install", "--python", self.prefix, *source, *more)

    def without_defaults(self, file: str) -> str:
        text = re.sub(r"(?m)^channels:.*\n(\s*-.*\n)*", "", (self.root / file).read_text())
        (self.root / "bench.yml").write_text(f"channels: [conda-forge]\n{text}")
        return "bench.yml"

    def python_for(self, column: str, file: str) -> Path:
        """For uv, the newest that had been out for nine months, as for setup."""
        settled = [each for each in INSTALLABLE if later(release_date(each), 270) <= self.case["date"]]
        version = max(settled, key=release_date, default="3.6")
        if column != "uv-dated":
            version = "3.12" if column == "plain" else re.findall(r"Python (3\.\d+)", (self.root / file).read_text())[0]
        return (pythons() / f"python{version}").resolve()

    def result(self, column: str) -> dict[str, Any]:
        """`seconds` is the install's wall time. Whether it works is the check's word alone."""
        start = time.monotonic()
        status = self.install(column)
        seconds, peak_kb = time.monotonic() - start, self.peak_kb
        for lock in self.root.glob("unstated-lock.*") if column == "setup" else ():
            shutil.copy(lock, self.log.with_name(f"{self.case['id']}.{lock.name}"))
        path = f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        works = (self.prefix / "bin/python").exists() and self.run(
            "sh", "-c", self.case["check"], seconds=600, PATH=path
        )
        return {
            "id": self.case["id"],
            "column": column,
            "works": works,
            "said_ok": status,
            "seconds": round(seconds, 2),
            "peak_mb": round(peak_kb / 1024),
        }


def measured(case: dict[str, Any], column: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the row of one project under one tool. With warm caches, the tool has installed another copy before."""
    log = arguments.results.with_name(f"{case['id']}.{column}.log")
    log.unlink(missing_ok=True)
    checkout = arguments.checkouts / case["id"]
    with tempfile.TemporaryDirectory() as name, out_of_reach() as stand_in:
        folder = Path(name)
        variables = {**stand_in, **caches(folder, are_empty=arguments.caches != "shared")}
        if arguments.caches == "warm":
            Trial(case, checkout, folder / "earlier", log, variables).install(column)
        return Trial(case, checkout, folder, log, variables).result(column)


def summary(rows: Iterable[dict[str, Any]]) -> list[str]:
    """Return the lines that say how many work under each tool, and what `setup` costs."""
    by_column: dict[str, dict[str, dict[str, Any]]] = {}
    for row in rows:
        by_column.setdefault(row["column"], {})[row["id"]] = row
    lines = []
    for column, found in by_column.items():
        wrong = [name for name, row in found.items() if row["works"] != row["said_ok"]]
        works = sum(row["works"] for row in found.values())
        lines.append(
            f"{column}: {works} of {len(found)} work; exit code and check differ for: {' '.join(wrong) or '-'}"
        )
    ours, theirs = by_column.get("setup", {}), by_column.get("uv-dated", {})
    both = [name for name in ours.keys() & theirs.keys() if ours[name]["works"] and theirs[name]["works"]]
    if both:
        ratios = sorted(ours[name]["seconds"] / theirs[name]["seconds"] for name in both)
        peaks = sorted(ours[name]["peak_mb"] for name in both)
        lines += [
            f"setup's time against uv's, for the {len(both)} where both work: median {statistics.median(ratios):.1f}, "
            f"from {ratios[0]:.1f} to {ratios[-1]:.1f}",
            f"setup's own peak memory for those: median {statistics.median(peaks):.0f} MB, at most {peaks[-1]} MB",
        ]
    return lines


def main() -> None:
    """Print how many work under each tool, and setup's time against uv's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--results", type=Path, default=TOOLS / "projects" / "results.jsonl")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--only", nargs="+", metavar="ID")
    parser.add_argument(
        "--caches",
        choices=("shared", "cold", "warm"),
        default="shared",
        help="keep downloads between projects; or give each run empty caches; or caches that one like run has filled",
    )
    arguments = parser.parse_args()
    # A background job ignores Ctrl-C, and would pass that on to the suites that test it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cases = [
        c for c in map(json.loads, arguments.cases.read_text().splitlines()) if c["id"] in (arguments.only or [c["id"]])
    ]
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    done = {(row["id"], row["column"]): row for row in map(json.loads, arguments.results.read_text().splitlines())}
    for case, column in ((c, column) for c in cases for column in arguments.columns if (c["id"], column) not in done):
        done[case["id"], column] = row = measured(case, column, arguments)
        print(row, file=sys.stderr, flush=True)
        with arguments.results.open("a") as file:
            file.write(json.dumps(row) + "\n")
    print("\n".join(summary(done[case["id"], column] for case in cases for column in arguments.columns)))


if __name__ == "__main__":
    main()
