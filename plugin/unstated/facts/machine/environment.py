"""Where an environment keeps things."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Sequence

from unstated.base.console import command_line
from unstated.base.errors import InputError
from unstated.base.processes import query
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
    """A place that packages are installed into: its prefix, its Python and its site-packages folders."""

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
        """Or else the prefix is a system's, or a user's, and holds other things too."""
        return self.is_conda or (self.prefix / "pyvenv.cfg").exists()

    @property
    def site(self) -> Path:
        return self.sites[0] if self.sites else self.prefix

    @property
    def state(self) -> Path:
        """Return the folder in which we keep this environment's state."""
        return self.prefix / (TARGET_STATE_FOLDER if "--target" in self.scheme else STATE_FOLDER)

    @property
    def state_files(self) -> StateFiles:
        """Return the files in the environment's state folder."""
        return StateFiles(self.state)

    @property
    def side(self) -> Path:
        """Holds a conda prefix for each library or program that neither the host nor an installer here has."""
        return self.state_files.side_prefixes

    @property
    def can_have_side(self) -> bool:
        return os.name == "posix" and not self.is_conda and "--target" not in self.scheme

    @property
    def is_writable(self) -> bool:
        """As far as our own folder goes."""
        return os.access(next(folder for folder in (self.state, *self.state.parents) if folder.exists()), os.W_OK)

    @property
    def programs(self) -> list[Path]:
        if os.name == "nt":
            return [self.prefix, self.prefix / "Library" / "bin", self.prefix / "Scripts"]
        return [self.prefix / "bin"]

    @property
    def address(self) -> list[str]:
        """The arguments that name this environment to the unstated command."""
        if self.is_conda and not self.scheme:
            return ["-p", str(self.prefix)]
        return ["--python", str(self.python), *self.scheme]

    def describe(self) -> dict[str, Any]:
        return {
            "scheme": list(self.scheme),
            "python_version": self.python_version,
            "prefix": str(self.prefix),
            "python": str(self.python),
            "sites": [str(site) for site in self.sites],
        }

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> Environment:
        return cls(
            Path(description["prefix"]),
            Path(description["python"]),
            description["python_version"],
            tuple(map(Path, description["sites"])),
            tuple(description.get("scheme", ())),
        )

    @classmethod
    def bare(cls, prefix: Path) -> Environment:
        """One with no Python, or none yet."""
        return cls(prefix, None, None, ())

    @classmethod
    def current(cls, scheme: Sequence[str] = ()) -> Environment:
        namespace: dict[str, Any] = {"scheme": list(scheme)}
        exec(_DESCRIBE, namespace)
        return cls.described(namespace["description"])

    @classmethod
    def of_python(cls, python: Path, scheme: Sequence[str] = ()) -> Environment:
        start = f"import sys; sys.path = [*filter(None, sys.path)]; scheme = {list(scheme)!a}"  # not the working folder
        result = query(python, "-E", "-c", f"{start}{_DESCRIBE}import json; print(json.dumps(description))")
        if not result or not result.stdout.rstrip().endswith("}"):
            raise InputError(f"{python} is not a working Python 3: {result.stderr.strip()[-200:]}".rstrip(": "))
        return cls.described(json.loads(result.stdout.splitlines()[-1]))

    @classmethod
    def at(cls, prefix: Path) -> Environment:
        """A conda environment is read without starting its Python, which may be absent or for another platform."""
        pythons = [prefix / "bin" / "python", prefix / "python.exe", prefix / "Scripts" / "python.exe"]
        python = next((path for path in pythons if path.exists()), None)
        if not (prefix / "conda-meta").is_dir():
            if not python:
                raise InputError(f"{prefix} is neither a conda environment nor a virtual one")
            return cls.of_python(python)
        record = next((name for name in conda_records(prefix) if name[0] == "python"), None)
        if not record:
            return cls.bare(prefix)
        major, minor = [*record[1].split("."), "0"][:2]
        threads = "t" if record[2].endswith("t") and "_cp" in record[2] else ""
        library = "Lib" if (prefix / "python.exe").exists() else f"lib/python{major}.{minor}{threads}"
        return cls(prefix, python, record[1], (prefix / library / "site-packages",))

    def platform(self) -> str:
        for line in read_text(self.prefix / ".condarc").splitlines():
            if line.startswith("subdir:"):  # conda writes this into an environment made for another platform
                return line.split()[-1]
        return host_platform()

    @classmethod
    def active(cls, *, in_project: bool = False) -> Environment | None:
        """Of an active venv and an active conda environment, the one that comes first on PATH.

        Conda's base is active by default, in many a job whose Python is another. So under `python -m unstated`,
        that Python goes before it; and so does a project's .venv. `in_project` leaves that to the caller.
        """
        prefixes = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        project = next(
            (each / ".venv" for each in (Path.cwd(), *Path.cwd().parents) if (each / ".venv/pyvenv.cfg").is_file()),
            None,
        )
        if project or in_project or (sys.argv[0].endswith("__main__.py") and not is_conda_base(Path(sys.prefix))):
            prefixes = [prefix for prefix in prefixes if not is_conda_base(prefix)]
        on_path = [p for entry in map(Path, os.get_exec_path()) for p in prefixes if p in (entry, entry.parent)]
        found = [*on_path, *prefixes, *([project] if project and not in_project and is_trusted(project) else [])]
        return cls.at(found[0]) if found else None


def is_conda_base(prefix: Path) -> bool:
    """Whether this is conda's base environment, the one that has condabin."""
    return (prefix / "condabin").is_dir()


def conda_records(prefix: Path) -> list[tuple[str, str, str]]:
    """Name, version and build of each conda package, from the file names alone."""
    try:
        names = sorted(os.listdir(prefix / "conda-meta"))
    except OSError:
        return []
    parts = (name[: -len(".json")].rsplit("-", 2) for name in names if name.endswith(".json"))
    return [(part[0], part[1], part[2]) for part in parts if len(part) == 3]


def fix_command(environment: Environment, *options: str) -> str:
    """`unstated fix` for this environment, as it must be typed."""
    return command_line([tool_python(), "-m", "unstated", "fix", *options, *environment.address])
