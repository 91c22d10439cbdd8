"""This module tells whether a Windows machine has Microsoft's C++ compiler, which is seldom on its PATH."""

from __future__ import annotations

import os
import shutil
from functools import lru_cache
from pathlib import Path

from unstated.base.processes import query

_OF_A_DEVELOPERS_PROMPT = ("DISTUTILS_USE_SDK", "VCINSTALLDIR", "VS140COMNTOOLS")
_COMPONENTS = (
    "Microsoft.VisualStudio.Component.VC.Tools.x86.x64",
    "Microsoft.VisualStudio.Component.VC.Tools.ARM64",
    "Microsoft.VisualStudio.Workload.WDExpress",
)


@lru_cache(maxsize=None)
def lacks_msvc() -> bool:
    """Return whether this is Windows, and a build would find no MSVC. In doubt, return False.

    Like setuptools, this asks vswhere, which Visual Studio and the Build Tools install in one fixed place.
    """
    if os.name != "nt" or shutil.which("cl") or any(name in os.environ for name in _OF_A_DEVELOPERS_PROMPT):
        return False
    programs = os.environ.get("PROGRAMFILES(X86)") or os.environ.get("PROGRAMFILES") or r"C:\Program Files (x86)"
    vswhere = Path(programs, "Microsoft Visual Studio", "Installer", "vswhere.exe")
    if not vswhere.exists():
        return True
    wanted = ["-prerelease", "-products", "*", "-requiresAny", "-requires", *_COMPONENTS]
    answer = query(vswhere, *wanted, "-property", "installationPath", seconds=20)
    return bool(answer) and not answer.stdout.strip()
