"""Which public projects end up working: `./dev python bench/projects.py CASES CHECKOUTS [OPTIONS]`.

CASES has a JSON object on each line, with an `id`, its `file`, that file's `date` and a shell `check`. CHECKOUTS has a
git checkout for each id. Each tool gets a fresh copy. Results are appended, and a run takes up where the last stopped.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from broken import CONDA, TOOLS, tool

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


class Trial:
    """One project under one tool. `lock` rebuilds from what `setup` has left, with plain uv or conda."""

    def __init__(self, case: dict[str, Any], checkout: Path, folder: Path, log: Path, *, is_cold: bool) -> None:
        self.case, self.root, self.prefix, self.log = case, folder / "project", folder / "env", log
        shutil.copytree(checkout, self.root, symlinks=True)
        self.uv = tool("uv", "create", "-qy", "uv") / "bin" / "uv"
        self.variables = {**os.environ, "UV": str(self.uv), "UNSTATED_CUDA": "none", "CONDA_REGISTER_ENVS": "false"}
        self.variables["PATH"] = f"{pythons()}{os.pathsep}{os.environ['PATH']}"
        # Downloads are kept, unless it is cold. Nothing that we have learned from one project helps the next.
        (folder / "cache").mkdir()
        (TOOLS / "side-cache").mkdir(exist_ok=True)
        (folder / "cache" / "conda").symlink_to(TOOLS / "side-cache")
        self.variables["UNSTATED_CACHE_DIR"] = str(folder / "cache")
        self.variables.update(
            {"UV_CACHE_DIR": str(folder / "uv"), "PIP_CACHE_DIR": str(folder / "pip")} if is_cold else {}
        )

    def run(self, *argv: object, seconds: int = 1200, **variables: str) -> bool:
        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {' '.join(map(str, argv))}\n".encode())
            pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = ["timeout", str(seconds), *map(str, argv)]
            return not subprocess.run(command, env={**self.variables, **variables}, cwd=self.root, **pipes).returncode

    def install(self, column: str) -> bool:
        file = self.case["file"]
        if column in ("setup", "told"):
            return self.run(
                *SETUP, "-p", self.prefix, *(["--", "sh", "-c", self.case["check"]] if column == "told" else [])
            )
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
        released = {python: release_date(python) for python in INSTALLABLE}
        version = ["3.6", *(each for each, day in released.items() if later(day, 270) <= self.case["date"])][-1]
        if column != "uv-dated":
            version = "3.12" if column == "plain" else re.findall(r"Python (3\.\d+)", (self.root / file).read_text())[0]
        return (pythons() / f"python{version}").resolve()

    def result(self, column: str) -> dict[str, Any]:
        """`seconds` is the install's wall time. Whether it works is the check's word alone."""
        start = time.monotonic()
        status = self.install(column)
        seconds = time.monotonic() - start
        for lock in self.root.glob("unstated-lock.*") if column == "setup" else ():
            shutil.copy(lock, self.log.with_name(f"{self.case['id']}.{lock.name}"))
        path = f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        works = (self.prefix / "bin/python").exists() and self.run(
            "sh", "-c", self.case["check"], seconds=300, PATH=path
        )
        return {
            "id": self.case["id"],
            "column": column,
            "works": works,
            "said_ok": status,
            "seconds": round(seconds, 1),
        }


def main() -> None:
    """Prints how many work under each tool, and setup's time against uv's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--results", type=Path, default=TOOLS / "projects" / "results.jsonl")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--only", nargs="+", metavar="ID")
    parser.add_argument("--cold", action="store_true", help="start pip and uv with empty caches each time")
    arguments = parser.parse_args()
    cases = [
        c for c in map(json.loads, arguments.cases.read_text().splitlines()) if c["id"] in (arguments.only or [c["id"]])
    ]
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    done = {(row["id"], row["column"]): row for row in map(json.loads, arguments.results.read_text().splitlines())}
    for case, column in ((c, column) for c in cases for column in arguments.columns if (c["id"], column) not in done):
        log = arguments.results.with_name(f"{case['id']}.{column}.log")
        log.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            row = Trial(case, arguments.checkouts / case["id"], Path(folder), log, is_cold=arguments.cold).result(
                column
            )
        done[case["id"], column] = row
        print(row, file=sys.stderr, flush=True)
        with arguments.results.open("a") as file:
            file.write(json.dumps(row) + "\n")
    for column in arguments.columns:
        print(f"{column}: {sum(done[case['id'], column]['works'] for case in cases)} of {len(cases)} work")
    pairs = ([done.get((case["id"], column), {}) for column in ("setup", "uv-dated")] for case in cases)
    ratios = [
        ours["seconds"] / theirs["seconds"] for ours, theirs in pairs if ours.get("works") and theirs.get("works")
    ]
    if ratios:
        print(f"setup's time against uv's, where both work: median {statistics.median(ratios):.1f} of {len(ratios)}")


if __name__ == "__main__":
    main()
