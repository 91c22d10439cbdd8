"""What unstated costs when there is nothing to fix: `./dev python bench/overhead.py [ROUNDS]`.

Each command runs with and without it, in turns, with warm caches. The figure is the median of the pairs' ratios of CPU
time, children included. The conda baseline is the same conda with an empty module in place of the plugin.

Where valgrind is installed, the commands whose overhead is below the noise also have their instructions counted.
"""

from __future__ import annotations

import compileall
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Sequence

from unstated.base.storage import METADATA

PACKAGES = ["requests", "rich", "numpy"]
TRANSITIVE_RULE = """
package = "urllib3"
[[rule]]
id = "transitive"
why = "Is broken by the first pass."
requires = ["six"]
"""


def cpu_time(argv: Sequence[object], **variables: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*map(str, argv)], env={**os.environ, **variables}, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def instructions(argv: Sequence[object], **variables: str) -> float:
    """The same from run to run, but without the kernel's share."""
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]
    environment = {**os.environ, **variables, "PYTHONHASHSEED": "0"}
    report = subprocess.run([*counter, *map(str, argv)], env=environment, check=True, capture_output=True).stderr
    return float(re.findall(rb"refs: +([\d,]+)", report)[-1].replace(b",", b""))


def compare(name: str, measure: Callable[[bool], float], rounds: int) -> None:
    """`measure` is told whether to run with unstated."""
    measure(True), measure(False)
    turns = [(True, False) if number % 2 else (False, True) for number in range(rounds)]
    pairs = [{hooked: measure(hooked) for hooked in turn} for turn in turns]
    ratio = statistics.median(pair[True] / pair[False] for pair in pairs)
    more = statistics.median(pair[True] - pair[False] for pair in pairs)
    plain = statistics.median(pair[False] for pair in pairs)
    print(f"| {name} | {plain * 1000:,.0f} ms | {more * 1000:+.1f} ms | {ratio:.3f} |", flush=True)


def count(name: str, measure: Callable[[bool], float]) -> None:
    measure(True)  # valgrind sets LD_LIBRARY_PATH, so its first run finds no inspection in the cache
    hooked, plain = measure(True) / 1e6, measure(False) / 1e6
    print(f"| {name} | {plain:,.1f} million | {hooked - plain:+.1f} million | {hooked / plain:.3f} |", flush=True)


def copy_rules(folder: Path, copies: int) -> None:
    """The shipped ones, for packages of other names."""
    folder.mkdir()
    for path in (METADATA / "rules").glob("*.toml"):
        for number in range(copies):
            text = re.sub(r'^(package|id) = "', rf'\1 = "copy{number}-', path.read_text(), flags=re.M)
            (folder / f"copy{number}-{path.name}").write_text(re.sub(r"^(covers|urls) = .*", "", text, flags=re.M))


def main(folder: Path, rounds: int) -> None:
    os.environ["UNSTATED_CACHE_DIR"] = str(folder / "cache")
    pythons = {hooked: folder / str(hooked) / "bin" / "python" for hooked in (True, False)}
    for python in pythons.values():
        cpu_time([sys.executable, "-m", "venv", python.parents[1]])
    cpu_time([sys.executable, "-m", "unstated", "enable", "--python", pythons[True]])
    cpu_time([pythons[False], "-m", "pip", "download", "-d", folder / "wheels", *PACKAGES])
    copy_rules(folder / "rules", 9)
    hollow = folder / "hollow" / "unstated" / "conda_plugin"
    hollow.mkdir(parents=True)
    for path in (hollow / "hooks.py", hollow / "__init__.py", hollow.parent / "__init__.py"):
        path.touch()

    def pip(*arguments: str, cost: Callable[..., float] = cpu_time, **variables: str) -> Callable[[bool], float]:
        command = ["-m", "pip", "install", "--no-index", "-f", folder / "wheels", *arguments]
        return lambda hooked: cost([pythons[hooked], *command], PIP_CONFIG_FILE=os.devnull, **variables)

    def first_sight(*specs: str, verify: bool) -> Callable[[bool], float]:
        """A folder of wheels has no dates, so with `verify` every named package is imported."""

        def measure(hooked: bool) -> float:
            for name in ("sound", "outlines", "imports"):
                shutil.rmtree(folder / "cache" / name, ignore_errors=True)
            return pip("--force-reinstall", *specs, UNSTATED_VERIFY=str(int(verify)))(hooked)

        return measure

    def under_exec(*, against_pip: bool) -> Callable[[bool], float]:
        def measure(hooked: bool) -> float:
            if against_pip and not hooked:
                return pip("--force-reinstall", *PACKAGES)(False)
            cpu_time(["uv", "venv", "--clear", "--python", sys.executable, folder / "uv"])
            wrapper = [sys.executable, "-m", "unstated", "exec", "--"] if hooked else []
            options = ["--python", folder / "uv", "--no-index", "-f", folder / "wheels"]
            return cpu_time([*wrapper, "uv", "pip", "install", *options, *PACKAGES])

        return measure

    def with_ten_times_the_rules(many: bool) -> float:
        command = [pythons[True], "-m", "pip", "install", "--no-index", "-f", folder / "wheels", "--force-reinstall"]
        return cpu_time([*command, "idna"], PIP_CONFIG_FILE=os.devnull, UNSTATED_RULES=str(folder / "rules") * many)

    def conda(*arguments: object, cost: Callable[..., float] = cpu_time, rules: str = "") -> Callable[[bool], float]:
        def measure(hooked: bool) -> float:
            shutil.rmtree(folder / "env", ignore_errors=True)
            path = "" if hooked else str(hollow.parents[1])
            variables = {"PYTHONPATH": path, "CONDA_REGISTER_ENVS": "false", "UNSTATED_RULES": rules}
            return cost([sys.executable, "-m", "conda", *arguments], **variables)

        return measure

    create = ["create", "-y", "-p", folder / "env", "python=3.12", *PACKAGES]
    print("| Command | Without | Added | Ratio |\n|---|---|---|---|")
    compare("`python -c pass`", lambda hooked: cpu_time([pythons[hooked], "-c", "pass"]), rounds * 100)
    compare("`pip install`, three packages and their requirements", pip("--force-reinstall", *PACKAGES), rounds)
    compare("The same at first sight, with no import check", first_sight(*PACKAGES, verify=False), rounds)
    compare("The same at first sight, with the import check", first_sight(*PACKAGES, verify=True), rounds)
    compare("`pip install`, one small package", pip("--force-reinstall", "idna"), rounds * 2)
    compare("The same at first sight, with no import check", first_sight("idna", verify=False), rounds * 2)
    compare("The same at first sight, with the import check", first_sight("idna", verify=True), rounds * 2)
    compare("`pip install`, already satisfied", pip(*PACKAGES), rounds * 2)
    compare("One small package, ten times the rules against the shipped ones", with_ten_times_the_rules, rounds * 3)
    if shutil.which("uv"):
        compare("`uv pip install`, three packages, under `unstated exec`", under_exec(against_pip=False), rounds)
        compare("The same, against plain pip", under_exec(against_pip=True), rounds)
    compare("`conda create`", conda(*create), rounds)
    compare("`conda create --dry-run`", conda(*create, "--dry-run"), rounds)
    (folder / "transitive.toml").write_text(TRANSITIVE_RULE)
    second_pass = conda(*create, "--dry-run", rules=str(folder / "transitive.toml"))
    compare("The same, with a second pass for a package that was not named", second_pass, rounds)
    compare("`conda list`", conda("list", "-p", sys.prefix), rounds * 6)
    if shutil.which("valgrind"):
        print("\n| Command | Instructions without | Added | Ratio |\n|---|---|---|---|")
        count("`python -c pass`", lambda hooked: instructions([pythons[hooked], "-c", "pass"]))
        count("`pip install`, already satisfied", pip(*PACKAGES, cost=instructions))
        count("`conda list`", conda("list", "-p", sys.prefix, cost=instructions))


if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parents[1] / "plugin", quiet=1)  # as pip does on install
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 11)
