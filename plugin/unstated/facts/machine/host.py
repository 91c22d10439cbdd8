"""This module describes the machine itself: its platform, its cores and memory, and its package manager."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
from pathlib import Path

from unstated.base.settings import WHEELHOUSE
from unstated.base.storage import read_text
from unstated.model.tables import managers_on
from unstated.model.versions import contains

_EMULATED = {("osx-arm64", "osx-64"), ("win-arm64", "win-64")}
_INSTALL = {"apt": "apt-get install", "dnf": "dnf install", "brew": "brew install", "winget": "winget install"}


def host_platform() -> str:
    """Return this machine's platform as a conda subdir, such as linux-64."""
    return _subdir(sys.platform, platform.machine().lower())


def can_run(subdir: str) -> bool:
    """Return whether this machine runs the programs of a conda subdir, natively or by emulation."""
    return subdir == host_platform() or (host_platform(), subdir) in _EMULATED


def subdir_of(wheel_platform: str) -> str | None:
    """Return the conda subdir for a wheel's platform tag such as manylinux2014_x86_64, or None for an unknown tag."""
    found = re.fullmatch(
        r"(?:many|musl)?(linux|macosx|win).*?_(x86_64|amd64|aarch64|arm64|ppc64le|s390x)", wheel_platform
    )
    return found and _subdir(found[1], found[2])


def _subdir(system: str, machine: str) -> str:
    system = {"darwin": "osx", "macosx": "osx", "win32": "win"}.get(system, system)
    return f"{system}-{'64' if machine in ('x86_64', 'amd64') else machine}"


def refuses_executable_stacks() -> bool:
    """Return whether this machine's loader refuses libraries that ask for an executable stack.

    From 2.41, glibc's dlopen will not make the stack executable, unless a tunable has done so at the start.
    """
    name, version = platform.libc_ver()
    allowed = "glibc.rtld.execstack=2" in os.environ.get("GLIBC_TUNABLES", "")
    return name == "glibc" and contains(">=2.41", version) and not allowed


def job_count(gigabytes_each: float = 1) -> int:
    """Return how many compilers fit in the cores and the memory that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = read_text(Path("/sys/fs/cgroup/cpu.max")).split()
    if quota and quota[0].isdigit():
        cores = min(cores, -(-int(quota[0]) // int(quota[1])))
    memory = _free_memory()
    return max(1, min(cores, int(memory / 2**30 / gigabytes_each))) if memory else cores


def _free_memory() -> int | None:
    limits = [
        read_text(Path("/sys/fs/cgroup", name)).strip() for name in ("memory.max", "memory/memory.limit_in_bytes")
    ]
    sizes = [int(limit) for limit in limits if limit.isdigit()]
    for line in read_text(Path("/proc/meminfo")).splitlines():
        if line.startswith("MemAvailable:"):
            sizes.append(int(line.split()[1]) * 1024)
    return min(sizes, default=None)


def package_managers(subdir: str = "") -> dict[str, str]:
    """Return the install command of this machine's package manager, or else of each that such a system may have."""
    sudo = "sudo " if hasattr(os, "geteuid") and os.geteuid() else ""
    names = managers_on(subdir or host_platform())
    commands = {name: (sudo if name in ("apt", "dnf") else "") + _INSTALL[name] for name in names}
    here = next((name for name in names if shutil.which(_INSTALL[name].split()[0])), None)
    return {here: commands[here]} if here else commands


def is_offline() -> bool:
    """Return whether a variable tells pip, uv or conda to stay off the network, and no wheelhouse stands in for it."""
    if os.environ.get(WHEELHOUSE):
        return False
    names = "PIP_NO_INDEX", "UV_OFFLINE", "UV_NO_INDEX", "CONDA_OFFLINE", "MAMBA_OFFLINE"
    return any(os.environ.get(name, "").lower() in ("1", "true", "yes", "on") for name in names)
