"""This module finds an environment, and says where it keeps its Python, its packages and our state."""

from __future__ import annotations

import json
import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Sequence

from unstated.base.console import to_type
from unstated.base.errors import InputError
from unstated.base.settings import tool_python
from unstated.base.state import STATE_FOLDER, TARGET_STATE_FOLDER, StateFiles
from unstated.base.storage import is_trusted, read_text
from unstated.facts.machine.host import host_platform

if TYPE_CHECKING:
    from unstated.facts.machine.project import Project

# Runs in any Python 3, and in this process.
_DESCRIBE = """
import os, site, sys, sysconfig
paths = sysconfig.get_paths()
sites = [p for p in sys.path if os.path.basename(p) in ("site-packages", "dist-packages")]
if scheme[:1] == ["--user"]:
    paths = {"data": site.getuserbase(), "purelib": site.getusersitepackages(), "platlib": site.getusersitepackages()}
elif scheme[:1] == ["--target"]:  # such a folder must be whole by itself
    paths, sites = dict.fromkeys(paths, scheme[1]), []
elif scheme[:1] == ["--prefix"]:
    paths = sysconfig.get_paths(vars={"base": scheme[1], "platbase": scheme[1]})
description = {
    "scheme": scheme,
    "prefix": paths["data"],
    "python": sys.executable,
    "python_version": "%d.%d.%d" % sys.version_info[:3],
    "sites": list(dict.fromkeys([paths["purelib"], paths["platlib"]] + sites)),
}
"""


class Environment(NamedTuple):
    """An environment is a place that packages are installed into: a prefix, a Python and site-packages folders."""

    prefix: Path
    python: Path | None
    python_version: str | None
    sites: tuple[Path, ...]  # the one that is installed into comes first
    scheme: tuple[str, ...] = ()  # pip's options for installing here, where that is not its default place
    project: Project | None = None  # where a command has looked for one; the hooks do not

    @property
    def is_conda(self) -> bool:
        return (self.prefix / "conda-meta").is_dir()

    @property
    def is_made_by_uv(self) -> bool:
        return "\nuv = " in read_text(self.prefix / "pyvenv.cfg")

    @property
    def owns_prefix(self) -> bool:
        """Return whether the prefix holds only this environment, unlike a system's prefix or a user's ~/.local."""
        return self.is_conda or (self.prefix / "pyvenv.cfg").exists()

    @property
    def site(self) -> Path:
        """Return the site-packages folder that is installed into, or the prefix if there is no Python."""
        return self.sites[0] if self.sites else self.prefix

    @property
    def state(self) -> Path:
        """Return the folder in which we keep this environment's state."""
        return self.prefix / (TARGET_STATE_FOLDER if "--target" in self.scheme else STATE_FOLDER)

    @property
    def state_files(self) -> StateFiles:
        """Return the files in the environment's state folder."""
        return _state_files(self.state)

    @property
    def side(self) -> Path:
        """Return the folder of the side prefixes, which hold what neither the host nor an installer here has."""
        return self.state_files.side_prefixes

    @property
    def can_have_side(self) -> bool:
        """Return whether conda packages can be put into side prefixes for this environment."""
        return os.name == "posix" and not self.is_conda and "--target" not in self.scheme

    @property
    def is_writable(self) -> bool:
        """Return whether we may write to the environment's state folder, or create it."""
        return os.access(next(folder for folder in (self.state, *self.state.parents) if folder.exists()), os.W_OK)

    @property
    def programs(self) -> list[Path]:
        """Return the folders that hold the environment's programs."""
        if os.name == "nt":
            return [self.prefix, self.prefix / "Library" / "bin", self.prefix / "Scripts"]
        return [self.prefix / "bin"]

    @property
    def address(self) -> list[str]:
        """Return the command-line arguments that select this environment in an `unstated` command."""
        if self.is_conda and not self.scheme:
            return ["-p", str(self.prefix)]
        return ["--python", str(self.python), *self.scheme]

    def describe(self) -> dict[str, Any]:
        """Return the environment as a JSON object, from which `described` makes it again."""
        return {
            "scheme": list(self.scheme),
            "python_version": self.python_version,
            "prefix": str(self.prefix),
            "python": str(self.python),
            "sites": [str(site) for site in self.sites],
        }

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> Environment:
        """Rebuild an environment from the JSON object that `describe` has returned."""
        return cls(
            Path(description["prefix"]),
            Path(description["python"]),
            description["python_version"],
            tuple(map(Path, description["sites"])),
            tuple(description.get("scheme", ())),
        )

    @classmethod
    def bare(cls, prefix: Path) -> Environment:
        """Return the environment at a prefix that has no Python, or none yet."""
        return cls(prefix, None, None, ())

    @classmethod
    def current(cls, scheme: Sequence[str] = ()) -> Environment:
        """Return the environment of the running Python, or the place that pip's options in `scheme` name."""
        return _described_here(tuple(scheme), tuple(sys.path))

    @classmethod
    def of_python(cls, python: Path, scheme: Sequence[str] = ()) -> Environment:
        """Ask a Python for its environment. Raise InputError if the program is not a working Python 3."""
        from unstated.base.processes import query

        start = f"import sys; sys.path = [*filter(None, sys.path)]; scheme = {list(scheme)!a}"  # not the working folder
        result = query(python, "-E", "-c", f"{start}{_DESCRIBE}import json; print(json.dumps(description))")
        if not result or not result.stdout.rstrip().endswith("}"):
            raise InputError(f"{python} is not a working Python 3: {result.stderr.strip()[-200:]}".rstrip(": "))
        return cls.described(json.loads(result.stdout.splitlines()[-1]))

    @classmethod
    def at(cls, prefix: Path) -> Environment:
        """Return the environment at a prefix. Raise InputError if there is none.

        A conda environment is read without starting its Python, which may be absent or for another platform.
        """
        pythons = [prefix / "bin" / "python", prefix / "python.exe", prefix / "Scripts" / "python.exe"]
        python = next((path for path in pythons if path.exists()), None)
        if not (prefix / "conda-meta").is_dir():
            if not python:
                raise InputError(f"{prefix} is neither a conda environment nor a virtual one")
            return cls.of_python(python)
        record = next((record for record in conda_records(prefix) if record.name == "python"), None)
        if not record:
            return cls.bare(prefix)
        major, minor = [*record.version.split("."), "0"][:2]
        threads = "t" if record.build.endswith("t") and "_cp" in record.build else ""
        library = "Lib" if (prefix / "python.exe").exists() else f"lib/python{major}.{minor}{threads}"
        return cls(prefix, python, record.version, (prefix / library / "site-packages",))

    def platform(self) -> str:
        """Return the conda subdir that the environment was made for."""
        for line in read_text(self.prefix / ".condarc").splitlines():
            if line.startswith("subdir:"):  # conda writes this into an environment made for another platform
                return line.split()[-1]
        return host_platform()

    @classmethod
    def active(cls, *, in_project: bool = False) -> Environment | None:
        """Return the active venv or conda environment, whichever comes first on PATH, or else a project's .venv.

        conda's base is active by default in many jobs whose Python is another. So base is passed over under `python -m
        unstated`, and where there is a project's .venv. With `in_project`, the caller finds the project's environment
        itself.
        """
        prefixes = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        project = next(
            (each / ".venv" for each in (Path.cwd(), *Path.cwd().parents) if (each / ".venv/pyvenv.cfg").is_file()),
            None,
        )
        if project or in_project or (sys.argv[0].endswith("__main__.py") and not is_conda_base(Path(sys.prefix))):
            prefixes = [prefix for prefix in prefixes if not is_conda_base(prefix)]
        on_path = [p for entry in map(Path, os.get_exec_path()) for p in prefixes if p in (entry, entry.parent)]
        found = [*on_path, *prefixes]
        if project and not in_project and is_trusted(project):
            found.append(project)
        return cls.at(found[0]) if found else None


_state_files = lru_cache(maxsize=8)(StateFiles)  # an install asks many times, and paths are slow to join


@lru_cache(maxsize=None)
def _described_here(scheme: tuple[str, ...], search_path: tuple[str, ...]) -> Environment:
    """Return the running Python's environment, which is worked out once for each `sys.path`."""
    namespace: dict[str, Any] = {"scheme": list(scheme)}
    exec(_DESCRIBE, namespace)
    return Environment.described(namespace["description"])


def is_conda_base(prefix: Path) -> bool:
    """Return whether a prefix is conda's base environment, which is the one that has condabin."""
    return (prefix / "condabin").is_dir()


class CondaRecord(NamedTuple):
    """A record in conda-meta says by its file name that this build of a package is installed."""

    name: str
    version: str
    build: str


def conda_records(prefix: Path) -> list[CondaRecord]:
    """Return the name, version and build of each conda package in a prefix, from the records' file names alone."""
    try:
        names = sorted(os.listdir(prefix / "conda-meta"))
    except OSError:
        return []
    parts = (name[: -len(".json")].rsplit("-", 2) for name in names if name.endswith(".json"))
    return [CondaRecord(*part) for part in parts if len(part) == 3]


def fix_command(environment: Environment, *options: str) -> str:
    """Return the `unstated fix` command for an environment, as the user must type it."""
    return to_type([tool_python(), "-m", "unstated", "fix", *options, *environment.address])
