"""Whether a dry run agrees with a paper's README: `./dev python bench/papers.py CHECKOUTS [OPTIONS]`.

papers.jsonl has model-labelled readings of each repository's instructions: the range of its Python, its framework and
that framework's range, the folders that must be built, and those that may be. CHECKOUTS has a git checkout for each id.
The runs are for a machine with no GPU, which reaches only the package index and conda-forge.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Iterator

from broken import tool
from out_of_reach import out_of_reach

from unstated.model.versions import contains, overlap

CASES = Path(__file__).with_name("papers.jsonl")
CONDA_NAMES = {"torch": "pytorch"}


def dry_run(checkout: Path, variables: dict[str, str], seconds: int) -> dict[str, Any]:
    """Return the document of one dry run, or one with an `error`."""
    with tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "unstated", "setup", str(checkout), "--dry-run", "--json", "-p", f"{folder}/env"]
        ended = subprocess.run(["timeout", str(seconds), *argv], env=variables, capture_output=True, text=True)
    return json.loads(ended.stdout) if ended.stdout else {"error": ended.stderr[-300:] + " (no answer)"}


def disagreements(case: dict[str, Any], plan: dict[str, Any]) -> Iterator[str]:
    """Yield each way in which a plan differs from the labels."""
    if "error" in plan:
        yield plan["error"].strip().splitlines()[-1][:200]
        return
    if not overlap(case["python"], f"=={plan['python']}.*"):
        yield f"Python {plan['python']}, not {case['python']}"
    names = (case["framework"], CONDA_NAMES.get(case["framework"]))
    version = next((each["version"] for each in plan["packages"] if each["name"] in names), None)
    if not version or not contains(case["release"], version):
        yield f"{case['framework']} {version or 'is absent'}, not {case['release'] or 'any'}"
    built = {each["folder"] for each in plan["builds"]}
    yield from (f"does not build {folder}" for folder in case["builds"] if folder not in built)
    yield from (f"builds {folder}" for folder in sorted(built - {*case["builds"], *case["may_build"]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--cases", type=Path, default=CASES)
    parser.add_argument("--only", nargs="+", metavar="ID")
    parser.add_argument("--plans", type=Path, required=True, help="a folder for the dry runs; those in it are reused")
    parser.add_argument("--seconds", type=int, default=300, help="for each dry run")
    options = parser.parse_args()
    options.plans.mkdir(parents=True, exist_ok=True)
    cases = [json.loads(line) for line in options.cases.read_text().splitlines()]
    cases = [case for case in cases if not options.only or case["id"] in options.only]
    uv = tool("uv", "create", "-qy", "uv") / "bin" / "uv"
    agreed = 0
    with out_of_reach() as stand_in:
        variables = {**os.environ, **stand_in, "UV": str(uv), "UNSTATED_CUDA": "none"}
        for case in cases:
            saved = options.plans / f"{case['id']}.json"
            start = time.monotonic()
            if not saved.exists():
                saved.write_text(json.dumps(dry_run(options.checkouts / case["id"], variables, options.seconds)))
            faults = [*disagreements(case, json.loads(saved.read_text()))]
            agreed += not faults
            print(f"{case['id']:24} {time.monotonic() - start:4.0f} s  {'; '.join(faults) or 'agrees'}", flush=True)
    print(f"{agreed} of {len(cases)} agree")


if __name__ == "__main__":
    main()
