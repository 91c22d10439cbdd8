"""Whether healthy installs stay as they are, and silent: `./dev python bench/healthy.py [OPTIONS]`. Linux only.

Each request gets a fresh environment and an empty cache of ours. What the hooked pip installs is compared with what
plain pip resolves. The checks run in processes that pip starts, so the CPU time of pip's children is what they cost.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from broken import TOOLS, empty_venv
from packaging.utils import canonicalize_name

REQUESTS = Path(__file__).with_name("healthy-requests.txt")


class Run(NamedTuple):
    status: int
    said: list[str]  # our lines
    own_seconds: float
    children_seconds: float


def timed(argv: Sequence[object], variables: Mapping[str, str]) -> Run:
    with subprocess.Popen(
        [*map(str, argv)], env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        lines = process.stdout.read().decode(errors="replace").splitlines()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times can be read until it is reaped
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system, children_user, children_system = (int(each) / os.sysconf("SC_CLK_TCK") for each in fields[11:15])
    said = [line for line in lines if line.startswith("unstated:")]
    return Run(process.returncode, said, user + system, children_user + children_system)


def trial(request: str, python_version: str, folder: Path) -> dict[str, Any]:
    prefix = folder / "env"
    shutil.copytree(empty_venv(python_version), prefix, symlinks=True)
    variables = {**os.environ, "UNSTATED_CACHE_DIR": str(folder / "cache"), "UNSTATED_CUDA": "none"}
    pip = [str(prefix / "bin" / "python"), "-m", "pip"]

    def plainly(*arguments: str) -> Any:
        said = subprocess.run(
            [*pip, *arguments], env={**variables, "UNSTATED_OFF": "1"}, check=True, capture_output=True
        )
        return json.loads(said.stdout)

    def versions(records: Sequence[Mapping[str, str]]) -> dict[str, str]:
        return {canonicalize_name(each["name"]): each["version"] for each in records}

    report = plainly("install", "--quiet", "--dry-run", "--report", "-", *request.split())
    expected = versions([*plainly("list", "--format=json"), *(each["metadata"] for each in report["install"])])
    enable = [sys.executable, "-m", "unstated", "enable", "-p", str(prefix)]
    subprocess.run(enable, env=variables, check=True, capture_output=True)
    run = timed([*pip, "install", *request.split()], variables)
    installed = versions(plainly("list", "--format=json"))
    differences = sorted({name for name, _ in expected.items() ^ installed.items()})
    return {"request": request, "differences": differences, **run._asdict()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=Path, default=REQUESTS)
    parser.add_argument("--python", default="3.12")
    parser.add_argument("--results", type=Path, default=TOOLS / "healthy.jsonl", help="a run takes up where it ends")
    arguments = parser.parse_args()
    requests = [line for line in arguments.requests.read_text().splitlines() if line and not line.startswith("#")]
    results: Path = arguments.results
    results.touch()
    done = {row["request"]: row for row in map(json.loads, results.read_text().splitlines())}
    print("| Request | Other packages | Our lines | pip, CPU s | The checks, CPU s |\n|---|---|---|---|---|")
    for request in requests:
        if request not in done:
            with tempfile.TemporaryDirectory() as folder:
                done[request] = trial(request, arguments.python, Path(folder))
            with results.open("a") as file:
                file.write(json.dumps(done[request]) + "\n")
        row = done[request]
        seconds = f"{row['own_seconds']:.1f} | {row['children_seconds']:.1f}"
        print(f"| `{request}` | {', '.join(row['differences'])} | {len(row['said'])} | {seconds} |", flush=True)
    rows = [done[request] for request in requests]
    same = [row for row in rows if not row["status"] and not row["differences"]]
    unwarned = [row for row in same if not any(line.startswith("unstated: warning") for line in row["said"])]
    silent = [row for row in same if not row["said"]]
    own, children = (statistics.median(row[key] for row in rows) for key in ("own_seconds", "children_seconds"))
    print(f"\nOf {len(rows)}: the same {len(same)}, with no warning {len(unwarned)}, with no line at all {len(silent)}")
    print(f"Median CPU time: pip {own:.1f} s, the checks {children:.1f} s")
    return int(len(unwarned) < len(rows))


if __name__ == "__main__":
    sys.exit(main())
