"""Which broken installs end up working under each tool: `./dev python bench/broken.py [OPTIONS]`.

Each case gets a fresh environment and an empty cache of ours, so that nothing learned from one helps the next.
Results are appended to a file of JSON lines; a run takes up where an earlier one stopped.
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
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Any, Mapping, Sequence

from filelock import FileLock

from unstated.base.settings import load_settings
from unstated.facts.index.client import Index
from unstated.model.specs import Spec

CASES = Path(__file__).parents[1] / "tests" / "real" / "broken-installs.jsonl"
TOOLS = (Path(sys.prefix).parent / "tools").resolve()
PLAIN, UV, UV_DATED, INFERENCE, RULES, EXEC = COLUMNS = ("plain", "uv", "uv-dated", "inference", "unstated", "exec")
NAMES = {
    PLAIN: "pip or conda",
    UV: "uv",
    UV_DATED: "uv with --exclude-newer",
    INFERENCE: "unstated, no shipped rules",
    RULES: "unstated",
    EXEC: "unstated exec, with uv",
}
RESULTS = {
    "works": ("Works after the install", "#56b4e9"),
    "fixed": ("Works after one fix", "#bfe3f7"),
    "failed": ("Says that it does not work", "#cccccc"),
    "broken": ("Exits 0, and is broken", "#e69f00"),
}
CONDA = [sys.executable, "-m", "conda"]
SECONDS = 900


class Trial:
    """One case under one tool."""

    def __init__(self, case: dict[str, Any], column: str, folder: Path, log: Path) -> None:
        self.case, self.column, self.log, self.prefix = case, column, log, folder / "env"
        self.python = self.prefix / "bin" / "python"
        self.runs: int | None = None  # of the command, if there was a fix
        self.is_ours = column in (INFERENCE, RULES, EXEC)
        self.variables = {
            **os.environ,
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),  # as when it is activated
            "UNSTATED_OFF": str(int(not self.is_ours)),
            "UNSTATED_SHIPPED_RULES": str(int(column in (RULES, EXEC))),
            "UNSTATED_CACHE_DIR": str(folder / "cache"),
            "UNSTATED_CUDA": "none",
            "UNSTATED_SYSTEM": "auto",
            "CONDA_REGISTER_ENVS": "false",
            "PIP_NO_CACHE_DIR": "1",  # a wheel that another column has built would hide a failing build
            "PIP_NO_COMPILE": "0",
            "UV_CACHE_DIR": str(TOOLS / "uv-cache"),
        }

    def run(self, *argv: object) -> bool:
        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {' '.join(map(str, argv))}\n".encode())
            try:
                options: dict[str, Any] = {
                    "stdin": subprocess.DEVNULL,
                    "stdout": log,
                    "stderr": log,
                    "cwd": self.prefix.parent,
                }
                return not subprocess.run([*map(str, argv)], env=self.variables, timeout=SECONDS, **options).returncode
            except (subprocess.TimeoutExpired, FileNotFoundError):
                return False

    def result(self) -> str:
        """`works`, `fixed` by one `unstated fix`, `broken`, or `failed` where the install stopped or warned."""
        installed = self.install()
        check = [self.python, "-c", self.case["check"]]
        if self.run(*check):
            return "works"
        fix = [
            sys.executable,
            "-m",
            "unstated",
            "fix",
            "--json",
            "--yes",
            "-p",
            self.prefix,
            "--",
            "python",
            *check[1:],
        ]
        if self.is_ours and self.run(*fix) and self.run(*check):
            self.runs = int(re.findall(r'"runs": (\d+)', self.log.read_text(errors="replace"))[-1])
            return "fixed"
        was_told = "unstated: warning" in self.log.read_text(errors="replace").partition(" -c ")[0]
        return "broken" if installed and not was_told else "failed"

    def install(self) -> bool:
        case, python = self.case, f"python={self.case['python']}"
        requests = [case["specs"], *case.get("then_install", ())]
        if case["installer"] == "conda":
            created = self.run(*CONDA, "create", "-qy", "-p", self.prefix, python, *requests[0])
            return created and all(self.run(*CONDA, "install", "-qy", "-p", self.prefix, *r) for r in requests[1:])
        if self.column == EXEC:  # in a plain venv, whatever the case has
            uv, base = tool("uv", "create", "-qy", "uv") / "bin" / "uv", empty_venv(case["python"]) / "bin" / "python"
            self.run(uv, "venv", "--python", base.resolve(), self.prefix)
            install = [sys.executable, "-m", "unstated", "exec", "--", uv, "pip", "install", "--python", self.python]
            return all(self.run(*install, *specs) for specs in requests)
        if case["installer"] == "pip-in-conda":
            self.run(*CONDA, "create", "-qy", "-p", self.prefix, python, "pip")
            self.run(self.python, "-m", "pip", "install", "-qU", "pip")
        else:
            shutil.copytree(empty_venv(case["python"]), self.prefix, symlinks=True)
            if self.is_ours:
                self.run(sys.executable, "-m", "unstated", "enable", "-p", self.prefix)
        if self.column not in (UV, UV_DATED):
            return all(self.run(self.python, "-m", "pip", "install", *specs) for specs in requests)
        dated = ["--exclude-newer", release_date(case["specs"])] if self.column == UV_DATED else []
        uv = tool("uv", "create", "-qy", "uv") / "bin" / "uv"
        return all(self.run(uv, "pip", "install", "--python", self.python, *dated, *specs) for specs in requests)


def tool(name: str, *conda_arguments: str) -> Path:
    folder = TOOLS / name
    with FileLock(TOOLS / f"{name}.lock"):  # another benchmark may want the same tool
        if not (folder / "complete").exists():
            variables = {**os.environ, "UNSTATED_OFF": "1", "CONDA_REGISTER_ENVS": "false"}
            create = [*CONDA, *conda_arguments, "-p", str(folder)]
            subprocess.run(create, check=True, env=variables, capture_output=True)
            (folder / "complete").touch()
    return folder


def empty_venv(version: str) -> Path:
    folder = TOOLS / f"venv{version}-{date.today()}"  # with the newest pip
    if not ((folder / "complete").exists() and (folder / "bin" / "python").exists()):
        python = tool(f"python{version}", "create", "-qy", f"python={version}") / "bin" / "python"
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-qU", "pip"], check=True)
        (folder / "complete").touch()
    return folder


def release_date(specs: Sequence[str]) -> str:
    """The end of the day on which the first spec's newest release came out: what a user would give to uv."""
    spec = Spec.parse(specs[0])
    files = [file for file in Index(load_settings().cache_dir).files(spec.name) if spec.contains(file.version)]
    newest = max(files, key=lambda file: file.uploaded).version
    return min(file.uploaded for file in files if file.version == newest and file.uploaded)[:10]


def table(found: Mapping[str, Counter[str]]) -> str:
    rows = [["Tool", "Cases", *(label for label, _ in RESULTS.values())], ["---"] * 6]
    for column, counts in found.items():
        rows.append([NAMES[column], str(sum(counts.values())), *(str(counts[result]) for result in RESULTS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(found: Mapping[str, Counter[str]]) -> str:
    """An SVG with a bar for each tool, split by the share of each result."""
    parts = []
    for number, (label, colour) in enumerate(RESULTS.values()):
        parts.append(f'<rect x="{10 + 185 * number}" y="10" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{27 + 185 * number}" y="21">{label}</text>')
    for number, (column, counts) in enumerate(found.items()):
        x, y = 210.0, 40 + 30 * number
        parts.append(f'<text x="200" y="{y + 16}" text-anchor="end">{NAMES[column]}</text>')
        for result in filter(counts.get, RESULTS):
            width = 520 * counts[result] / sum(counts.values())
            parts.append(f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="22" fill="{RESULTS[result][1]}"/>')
            parts.append(f'<text x="{x + width / 2:.1f}" y="{y + 16}" text-anchor="middle">{counts[result]}</text>')
            x += width
    size = f'width="740" height="{45 + 30 * len(found)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, default=CASES)
    parser.add_argument("--results", type=Path, default=TOOLS / "broken" / "results.jsonl")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--only", nargs="+", metavar="ID|KIND")
    parser.add_argument("--skip", nargs="+", metavar="ID|KIND", default=())
    parser.add_argument("--chart", type=Path, metavar="SVG")
    arguments = parser.parse_args()
    cases = [json.loads(line) for line in arguments.cases.read_text().splitlines()]
    cases = [
        c
        for c in cases
        if {c["id"], c["kind"]} & {*(arguments.only or [c["id"]])} and not {c["id"], c["kind"]} & {*arguments.skip}
    ]
    results: Path = arguments.results
    results.parent.mkdir(parents=True, exist_ok=True)
    results.touch()
    done = {(row["id"], row["column"]): row["result"] for row in map(json.loads, results.read_text().splitlines())}
    for column in arguments.columns:
        for case in cases:
            if (case["id"], column) in done or (case["installer"] == "conda" and column in (UV, UV_DATED, EXEC)):
                continue
            log, start = results.with_name(f"{case['id']}.{column}.log"), time.monotonic()
            log.unlink(missing_ok=True)
            with tempfile.TemporaryDirectory() as folder:
                trial = Trial(case, column, Path(folder), log)
                result = done[case["id"], column] = trial.result()
            print(f"{case['id']}, {column}: {result} ({time.monotonic() - start:.0f} s)", file=sys.stderr, flush=True)
            with results.open("a") as file:
                file.write(
                    json.dumps({"id": case["id"], "column": column, "result": result, "runs": trial.runs}) + "\n"
                )
    found = {
        column: Counter(done[case["id"], column] for case in cases if (case["id"], column) in done)
        for column in arguments.columns
    }
    print(table(found))
    runs = [row["runs"] for row in map(json.loads, results.read_text().splitlines()) if row.get("runs") is not None]
    if runs:
        print(f"\nRuns of the command for each fix, with any control: {sorted(runs)}, median {statistics.median(runs)}")
    if arguments.chart:
        arguments.chart.write_text(chart(found))


if __name__ == "__main__":
    main()
