"""What unstated costs when there is nothing to fix: `./dev python bench/overhead.py [--rounds N] [GROUP...]`.

Each command runs with and without it, in turns. The two sides have venvs that differ only in the hook, the same options
and the same preparation. The conda baseline is the same conda with an empty module in place of the plugin.
"""

from __future__ import annotations

import argparse
import compileall
import os
import re
import shutil
import statistics
import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path
from typing import Callable, Mapping, Sequence

import timing
from lint_scaling import publish
from timing import Cost, Side

from unstated.base.storage import METADATA

THREE = ["requests", "rich", "numpy"]
LARGE = ["jupyterlab", "pandas"]
TRANSITIVE_RULE = """
package = "urllib3"
[[rule]]
id = "transitive"
why = "Is broken by the first pass."
requires = ["six"]
"""


def do(*argv: object) -> None:
    timing.run(Side(argv))


class Bench:
    """Each public method measures one group of rows. A side is made by a function that is told whether it is ours."""

    def __init__(self, folder: Path, rounds: int) -> None:
        self._folder = folder
        self._rounds = rounds
        self._cache = folder / "cache"
        os.environ["UNSTATED_CACHE_DIR"] = str(self._cache)
        self._pythons = {ours: self._venv(f"venv{ours:d}") for ours in (True, False)}
        do(sys.executable, "-m", "unstated", "enable", "--python", self._pythons[True])
        for python in self._pythons.values():
            compileall.compile_dir(self._site(python), maxlevels=0, quiet=1)  # as the first run of pip would
            shutil.copytree(python.parents[1], python.parents[1].with_suffix(".new"), symlinks=True)

    def _venv(self, name: str) -> Path:
        do(sys.executable, "-m", "venv", self._folder / name)
        return self._folder / name / "bin" / "python"

    @staticmethod
    def _site(python: Path) -> Path:
        return next(python.parents[1].glob("lib/*/site-packages"))

    @cached_property
    def _wheels(self) -> list[object]:
        """Return pip's options for a folder of wheels, in place of any index."""
        do(self._pythons[False], "-m", "pip", "download", "-d", self._folder / "wheels", *THREE)
        return ["--no-index", "-f", self._folder / "wheels"]

    def _renew(self, ours: bool) -> None:
        venv = self._pythons[ours].parents[1]
        shutil.rmtree(venv)
        shutil.copytree(venv.with_suffix(".new"), venv, symlinks=True)

    def _forget(self) -> None:
        """Empty our cache of all but the compiled rules, which are made once for each release of unstated."""
        for path in self._cache.glob("*"):
            if path.name != "rules":
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _compare(self, name: str, side: Callable[[bool], Side], rounds: float = 1) -> list[Cost]:
        costs = timing.measure([side(True), side(False)], max(3, round(self._rounds * rounds)))
        print(timing.row(name, *costs), flush=True)
        return costs

    def _pip(
        self, *arguments: object, is_new: bool = True, is_unseen: bool = False, variables: Mapping[str, str] = {}
    ) -> Callable[[bool], Side]:
        """Return the sides of a `pip install`, by default into a new venv."""

        def prepare(ours: bool) -> None:
            if is_new:
                self._renew(ours)
            if is_unseen:
                self._forget()

        return lambda ours: Side(
            [self._pythons[ours], "-m", "pip", "install", *arguments], variables, partial(prepare, ours)
        )

    def start(self) -> None:
        def python(ours: bool) -> Side:
            return Side([self._pythons[ours], "-c", "pass"])

        for ours in self._pythons:
            self._renew(ours)
        self._compare("`python -c pass`", python, 100)
        least = self._venv("least")
        (self._site(least) / "least.pth").write_text("import sys\n")
        name = "The same with no hook, but a `.pth` file that says only `import sys`"
        self._compare(name, lambda ours: Side([least, "-c", "pass"]) if ours else python(False), 100)
        for each in self._pythons.values():
            do(each, "-m", "pip", "install", "setuptools")
        self._compare("`python -c pass`, where setuptools has put its own `.pth` file", python, 100)

    def seen(self) -> None:
        self._compare("`pip install idna` from a folder, seen before", self._pip(*self._wheels, "idna"), 4)
        self._compare("`pip install rich` from the index, seen before", self._pip("rich"), 2)
        self._compare("Three packages from a folder, seen before", self._pip(*self._wheels, *THREE))
        self._compare("The same, already satisfied", self._pip(*self._wheels, *THREE, is_new=False), 4)

    def unseen(self) -> None:
        """A folder of wheels has no dates, so every named package is imported."""
        idna = self._pip(*self._wheels, "idna", is_unseen=True)
        self._compare("`pip install idna` from a folder, first sight", idna, 3)
        self._compare("`pip install rich` from the index, first sight", self._pip("rich", is_unseen=True), 2)

    def large(self) -> None:
        name = "`pip install jupyterlab pandas` from the index, first sight"
        self._compare(name, self._pip(*LARGE, is_unseen=True), 0.5)

    def uv(self) -> None:
        programs = self._venv("tools").parent
        do(programs / "python", "-m", "pip", "install", "uv")
        variables = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "UV_CACHE_DIR": str(self._folder / "uv")}
        venv = self._folder / "of-uv"
        renew = partial(timing.run, Side(["uv", "venv", "--clear", "--python", sys.executable, venv], variables))

        def side(ours: bool) -> Side:
            wrapper = [Path(sys.executable).with_name("unstated"), "exec", "--"] if ours else []
            return Side([*wrapper, "uv", "pip", "install", "--python", venv, *LARGE], variables, renew)

        self._compare("`unstated exec -- uv pip install jupyterlab pandas`, seen before", side, 2)

    def conda(self) -> None:
        hollow = self._folder / "hollow" / "unstated" / "conda_plugin"
        hollow.mkdir(parents=True)
        for path in (hollow / "hooks.py", hollow / "__init__.py", hollow.parent / "__init__.py"):
            path.touch()
        (self._folder / "transitive.toml").write_text(TRANSITIVE_RULE)

        def conda(*arguments: object, rules: object = "", before: Sequence[object] = ()) -> Callable[[bool], Side]:
            def side(ours: bool) -> Side:
                path = "" if ours else str(hollow.parents[1])
                variables = {"PYTHONPATH": path, "CONDA_REGISTER_ENVS": "false", "UNSTATED_RULES": str(rules)}
                prefix = self._folder / f"conda{ours:d}"
                program = [sys.executable, "-m", "conda"]

                def prepare() -> None:
                    if arguments[0] == "create":
                        shutil.rmtree(prefix, ignore_errors=True)
                    elif before:
                        timing.run(Side([*program, *before, "-p", prefix], variables, statuses=(0, 1)))

                return Side([*program, *arguments, "-p", prefix], variables, prepare)

            return side

        create = ["create", "-y", "python=3.12", *THREE]
        second_pass = conda(*create, "--dry-run", rules=self._folder / "transitive.toml")
        self._compare("`conda create --dry-run`, where a dependency's rule forces a second solve", second_pass, 0.5)
        self._compare("`conda create` with the three packages, seen before", conda(*create), 0.5)
        install = conda("install", "-y", "tabulate", before=["remove", "-y", "--force", "tabulate"])
        self._compare("`conda install tabulate` there, seen before", install, 0.8)
        self._compare("`conda list`", conda("list"), 2)

    def scaling(self) -> None:
        """Generated packages, and the shipped rules copied for packages of other names."""
        index = self._folder / "index"
        index.mkdir()
        for number in range(200):
            publish(index, number)
        names = [f"package{number}" for number in range(200)]
        growth = []
        for when, is_unseen in (("first sight", True), ("seen before", False)):
            few, many = (
                self._compare(
                    f"{count} generated packages, {when}",
                    self._pip("-i", index.as_uri(), *names[:count], is_unseen=is_unseen),
                    0.5,
                )
                for count in (20, 200)
            )
            growth.append(f"{when}: {_growth(few[0], many[0])}; plain pip: {_growth(few[1], many[1])}")
        _copy_rules(self._folder / "rules", 9)
        idna = partial(self._pip, *self._wheels, "idna")
        more = idna(variables={"UNSTATED_RULES": str(self._folder / "rules")})
        name = "`pip install idna` with ten times the rules, against the shipped ones"
        self._compare(name, lambda ours: (more if ours else idna())(True), 2)
        print(*(f"\nTen times the packages, {line}" for line in growth))


def _growth(few: Cost, many: Cost) -> str:
    wall, cpu = (statistics.median(b) / statistics.median(a) for a, b in ((few.wall, many.wall), (few.cpu, many.cpu)))
    return f"{wall:.1f} times the wall time, {cpu:.1f} the CPU time and {many.megabytes / few.megabytes:.1f} the memory"


def _copy_rules(folder: Path, copies: int) -> None:
    folder.mkdir()
    for path in (METADATA / "rules").glob("*.toml"):
        for number in range(copies):
            text = re.sub(r'^(package|id) = "', rf'\1 = "copy{number}-', path.read_text(), flags=re.M)
            (folder / f"copy{number}-{path.name}").write_text(re.sub(r"^(covers|urls) = .*", "", text, flags=re.M))


def main() -> None:
    groups = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(groups)} (default: all)")
    parser.add_argument("--rounds", type=int, default=10, help="quick commands get a multiple of this, slow ones half")
    arguments = parser.parse_args()
    if not set(arguments.groups) <= set(groups):
        parser.error(f"the groups are {', '.join(groups)}")
    compileall.compile_dir(Path(__file__).parents[1] / "plugin", quiet=1)  # as pip does on install
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.rounds)
        print(timing.HEADER)
        for group in arguments.groups or groups:
            getattr(bench, group)()


if __name__ == "__main__":
    main()
