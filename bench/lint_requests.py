"""This script counts the broken installs whose cause lint names: `./dev python bench/lint_requests.py CASES.jsonl…`.

Each case is written as a requirements file (pip) or an environment.yml (conda, or pip in conda), for its Python.

A finding names the cause if its message, error or help holds one of these as a whole word:

- the module, name, library, header or program that the case's `error` says is missing;
- the first package of the case's `fix`, which is the one that mends that error;
- one of the case's `causes`, which are given where the fix is prose.

A name that the user typed counts only together with another typed name, and so do two packages that share a folder.
The criterion is generous to a finding that mentions the right package for a wrong reason, so read the matches too.

A case fails at `install`; at `import`, if importing the modules that its check uses raises the error; or else
in `use`. A case gives its own `stage` and `causes`, or has them in lint-labels.jsonl, where they are model-labelled.
"""

from __future__ import annotations

import argparse
import re
import tempfile
from dataclasses import asdict
from pathlib import Path

import lint_runs
from lint_runs import Row

LABELS = Path(__file__).with_name("lint-labels.jsonl")
STAGES = ("import", "use", "install", "unlabelled")
MISSING = re.compile(
    r"(?:No module named|cannot import name|has no attribute|unexpected keyword argument) '([\w.]+)'"
    r"|\b(lib\w+\.so)|(\w+\.h): No such file|command '(\w+)' failed|PosixPath\('(\w+)'\)"
)


def name_of(spec: str) -> str:
    """Return the package that a spec names, without a prefix such as `conda:`."""
    return re.split(r"[^\w.-]", spec.rpartition(":")[2])[0]


def specs_of(case: Row) -> list[str]:
    """Return all the specs that a case installs, in order."""
    return [spec for request in [case["specs"], *case.get("then_install", ())] for spec in request]


def mentions(text: str, name: str) -> bool:
    """Tell whether a text holds a name as a whole word, in any case and with any of `-`, `_` and `.`."""
    pattern = "[-_.]".join(map(re.escape, re.split("[-_.]", name)))
    return bool(re.search(rf"(?<![\w-]){pattern}(?![\w-])", text, re.IGNORECASE))


def names_cause(case: Row, text: str) -> bool:
    """Tell whether the text of a finding names the cause of a case."""
    typed = [name_of(spec) for spec in specs_of(case)]
    has_two_typed = sum(mentions(text, name) for name in typed) > 1
    if "clobber" in case["kind"]:
        return has_two_typed
    causes = [name for groups in MISSING.findall(case["error"]) for name in groups if name]
    causes += case.get("causes", [])
    if isinstance(case["fix"], list):
        causes.append(name_of(case["fix"][0]))
    for cause in causes:
        is_typed = any(mentions(name, cause) and mentions(cause, name) for name in typed)
        if mentions(text, cause) and (has_two_typed or not is_typed):
            return True
    return False


def write_request(case: Row, folder: Path) -> list[str]:
    """Write a case as a file in a folder, and return the arguments that lint it."""
    specs = specs_of(case)
    if case["installer"] == "pip":
        (folder / "requirements.txt").write_text("".join(f"{spec}\n" for spec in specs))
        return ["--python-version", case["python"], "requirements.txt"]
    lines = ["channels:", "  - conda-forge", "dependencies:", f"  - python={case['python']}"]
    if case["installer"] == "conda":
        lines += [f"  - {spec}" for spec in specs]
    else:
        lines += ["  - pip", "  - pip:", *(f"      - {spec}" for spec in specs)]
    (folder / "environment.yml").write_text("".join(f"{line}\n" for line in lines))
    return ["environment.yml"]


def judge(case: Row, arguments: argparse.Namespace) -> Row:
    """Lint one case, and return its result."""
    with tempfile.TemporaryDirectory() as folder:
        run = lint_runs.lint(Path(folder), write_request(case, Path(folder)), arguments)
    matching = [finding for finding in run.findings if names_cause(case, lint_runs.words(finding))]
    return {"id": case["id"], "score": lint_runs.score(run, matching), "matching": matching, **asdict(run)}


def main() -> None:
    """Lint each case that the results file lacks, and print the scores."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASES.jsonl")
    parser.add_argument("--stage", nargs="+", choices=STAGES, default=STAGES, help="run only the cases that fail there")
    lint_runs.add_options(parser)
    arguments = parser.parse_args()
    labels = {row["id"]: row for row in lint_runs.read_rows(LABELS)}
    results = lint_runs.earlier_results(arguments)
    by_stage: dict[str, list[Row]] = {stage: [] for stage in STAGES}
    for path in arguments.cases:
        for row in lint_runs.read_rows(path):
            case = {"stage": "unlabelled", **labels.get(row["id"], {}), **row}
            if case["stage"] not in arguments.stage or (arguments.only and case["id"] not in arguments.only):
                continue
            if case["id"] not in results:
                results[case["id"]] = judge(case, arguments)
                lint_runs.record(results[case["id"]], arguments)
            by_stage[case["stage"]].append(results[case["id"]])
    everything = [result for group in by_stage.values() for result in group]
    print(lint_runs.score_table("Fails at", [*by_stage.items(), ("all", everything)]))
    for stage, group in by_stage.items():
        if others := [result["id"] for result in group if result["score"] != "error or warning"]:
            print(f"\nNo error or warning names the cause ({stage}): {' '.join(others)}")


if __name__ == "__main__":
    main()
