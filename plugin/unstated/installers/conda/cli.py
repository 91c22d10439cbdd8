"""This module finds conda, mamba or micromamba, and holds the command lines with which we start them."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import command_line, without_secrets
from unstated.base.errors import InputError
from unstated.base.processes import Ended, if_we_die, query
from unstated.base.storage import read_json, read_text, scratch_folder
from unstated.facts.machine.host import host_platform
from unstated.installers.conda.answers import Transaction, read_places, read_search, read_transaction
from unstated.installers.conda_records import Record

RUNS_IN_CONDA = bool(importlib.util.find_spec("conda")) and (Path(sys.prefix) / "conda-meta").is_dir()
# conda can't detect the virtual packages of another platform, so these are assumed.
_ASSUMED = {
    "linux": {"CONDA_OVERRIDE_GLIBC": "2.35", "CONDA_OVERRIDE_LINUX": "5.15"},
    "osx": {"CONDA_OVERRIDE_OSX": "14.0"},
}
_DELETE_AT_THE_END = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1])"
Run = Callable[[Sequence[str]], Ended]  # runs a command with the caller's variables and log


class NewEnvironment(NamedTuple):
    """A new environment is solved from these specs and channels, for a platform that need not be the host's."""

    specs: Sequence[str]
    channels: Sequence[str]
    platform: str
    overrides_channels: bool  # whether the channels of the user's settings are left out
    cuda: str = ""  # a version or "none", in place of the detected driver's

    @property
    def arguments(self) -> list[str]:
        """Return conda's arguments for the channels and the specs."""
        return [*channel_options(self.channels, overrides=self.overrides_channels), *self.specs]

    @property
    def command(self) -> str:
        """Return the command that a user would type to see the solve in full."""
        return command_line(["conda", "create", "--dry-run", "-n", "x", *self.arguments])

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that tell conda which machine to solve for."""
        variables = {"CONDA_SUBDIR": self.platform}
        if self.platform != host_platform():
            for name, version in _ASSUMED.get(self.platform.partition("-")[0], {}).items():
                variables[name] = os.environ.get(name, version)
        if self.cuda:
            variables["CONDA_OVERRIDE_CUDA"] = "" if self.cuda == "none" else self.cuda
        return variables


class CondaCli(NamedTuple):
    """A CondaCli starts one conda, mamba or micromamba. The three take the same arguments."""

    argv: Sequence[str]

    @classmethod
    def find(cls, prefix: Path | None = None) -> CondaCli | None:
        """Return the conda that we run in, or else the conda that made the environment, or else any on PATH."""
        if RUNS_IN_CONDA:
            # Under -I only an option sets the encoding, and conda raises on a letter that the code page lacks.
            return cls([sys.executable, "-I", *(["-X", "utf8"] if os.name == "nt" else []), "-m", "conda"])
        history = read_text(prefix / "conda-meta" / "history") if prefix else ""
        programs = re.findall(r"^# cmd: (\S+)", history, re.M)
        creators = [program for program in programs if re.search(r"(conda|mamba)(\.exe)?$", program)]
        preferred = [os.environ.get("CONDA_EXE"), *creators[-1:], os.environ.get("MAMBA_EXE")]
        for name in filter(None, [*preferred, "conda", "mamba", "micromamba"]):
            if found := shutil.which(name):
                return cls([found])
        return None

    @property
    def runs_plugins(self) -> bool:
        """Return whether our conda plugin can run inside the program. mamba and micromamba load no plugins."""
        return "mamba" not in Path(self.argv[0]).name

    def create(self, prefix: Path, specs: Sequence[str], run: Run, options: Sequence[str] = ()) -> Ended:
        """Create an environment with these specs."""
        return run(self._command("create", prefix, [*options, *specs]))

    def install(self, prefix: Path, specs: Sequence[str], run: Run, options: Sequence[str] = ()) -> Ended:
        """Install these specs into an environment."""
        return run(self._command("install", prefix, [*options, *specs]))

    def remove(self, prefix: Path, names: Sequence[str], run: Run) -> Ended:
        """Remove these packages alone from an environment, whatever depends on them."""
        return run(self._command("remove", prefix, ["--force", *names]))

    def fetch(self, addresses: Sequence[str], run: Run) -> Ended:
        """Put the files at these addresses into the package cache, unless they are there. Each may end in `#SHA256`."""
        with _listed(addresses) as listing:
            if not self.runs_plugins:
                options = ["--download-only", "--file", str(listing)]
                return run(self._command("create", listing.with_name("env"), options))
            return run([*self._python(), str(Path(__file__).with_name("fetcher.py")), str(listing)])

    def _python(self) -> Sequence[str]:
        """Return the command that starts the Python in which this conda runs."""
        program = Path(self.argv[0]).resolve()
        pythons = [program.parents[1] / "bin" / "python", program.parents[1] / "python.exe"]
        own = [[str(python), "-I"] for python in pythons if python.exists()]
        return self.argv[:2] if len(self.argv) > 1 else next(iter(own), [*self.argv, "python"])  # conda-standalone

    def link(self, prefix: Path, addresses: Sequence[str], run: Run) -> Ended:
        """Install the files at these addresses with no solve. Only conda unlinks other releases of their packages."""
        with _listed(addresses) as listing:
            return self.install(prefix, ["--file", str(listing)], run)

    def solve_install(
        self, prefix: Path, specs: Sequence[str], options: Sequence[str], variables: Mapping[str, str]
    ) -> Transaction:
        """Return what `install` would do to an environment. Raise Outage or NoSolution."""
        return dry_run(self._command("install", prefix, [*options, *specs]), variables)

    def solve_create(
        self,
        wanted: NewEnvironment,
        variables: Mapping[str, str],
        *,
        cache: Path | None = None,
        seconds: float | None = None,
    ) -> Transaction:
        """Return what a new environment would hold. Raise Outage or NoSolution.

        `cache` stands in for conda's package cache. No package ever gets there, so conda lists each record whole,
        with its file and its dependencies, as one to download.
        """
        variables = {**variables, **wanted.variables}
        if cache:
            variables["CONDA_PKGS_DIRS"] = str(cache)
        try:
            with scratch_folder() as folder:
                return dry_run(self._command("create", folder / "env", wanted.arguments), variables, seconds)
        finally:
            if cache:
                _forget_logins(cache)

    def search(self, channel: str, name: str) -> list[Record] | None:
        """Return the records that a channel has for a package, or None if conda can't list them."""
        options = channel_options([channel], overrides=True)
        return read_search(query(*self.argv, "search", "--json", *options, name, seconds=180), name)

    def _command(self, verb: str, prefix: Path, arguments: Sequence[str]) -> list[str]:
        return [*self.argv, verb, "-y", "-p", str(prefix), *arguments]


def channel_options(channels: Sequence[str], *, overrides: bool = False) -> list[str]:
    """Return conda's options for these channels. With `overrides`, the user's own channels are left out."""
    options = ["--override-channels"] if overrides else []
    for channel in channels:
        options += ["-c", channel]
    return options


@contextmanager
def _listed(addresses: Sequence[str]) -> Iterator[Path]:
    """Yield an explicit file in a private folder. It may hold credentials, so it goes even if this process is killed.

    Given as arguments, the addresses would be solved by mamba, stored in conda's history, and shown to all by `ps`.
    """
    with scratch_folder() as folder, if_we_die([sys.executable, "-I", "-S", "-c", _DELETE_AT_THE_END, str(folder)]):
        listing = folder / "explicit.txt"
        listing.write_text("\n".join(["@EXPLICIT", *addresses, ""]), encoding="utf-8")
        yield listing


def dry_run(argv: Sequence[str], variables: Mapping[str, str], seconds: float | None = None) -> Transaction:
    """Return what a command of conda or mamba would do. Raise Outage or NoSolution if the command would fail."""
    return read_transaction(query(*argv, "--dry-run", "--json", variables={**os.environ, **variables}, seconds=seconds))


def named_prefix(name: str) -> Path:
    """Return the folder of the conda environment with this name. Raise InputError if there is none."""
    conda = CondaCli.find()
    places = read_places(query(*conda.argv, "info", "--json"), name) if conda else []
    for place in places:
        if (place / "conda-meta").is_dir():
            return place
    raise InputError(f"found no conda environment called {name}; give its folder with -p")


def _forget_logins(cache: Path) -> None:
    """Delete from our own package cache the repodata of each channel whose cached URL contains credentials."""
    for record in cache.glob("cache/*.info.json"):
        address = str(read_json(record).get("url", ""))
        if without_secrets(address) != address:
            with suppress(OSError):  # another solve has been quicker, or has the file open
                shards = [path for path in record.parent.glob("*.db*") if address.encode() in path.read_bytes()]
                for path in [*shards, *record.parent.glob(f"{record.name.partition('.')[0]}.*")]:
                    path.unlink(missing_ok=True)
