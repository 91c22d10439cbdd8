"""This module makes the compiler settings that a Python was built with work on this machine, for a project's build."""

from __future__ import annotations

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import Mapping

from unstated.base.processes import query
from unstated.installers.session import Session
from unstated.model.specs import Spec

_ASK = (
    "import json, sysconfig; print(json.dumps([sysconfig.get_config_var(name) or '' for name in ('CC', 'LDSHARED')]))"
)
_OLD_LINKER = re.compile(r"-B ?\S*compiler_compat|-Wl,--sysroot=/(?!\S)")
_FOR_BOTH_LANGUAGES = re.compile(r"-(f|W|w$|std=)")


def compiler_variables(session: Session, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to a build's `variables`, so that setuptools finds a compiler and its flags."""
    merged = {**session.runner.variables, **variables}
    found = _c_compiler_beside(variables, session.runner.variables)
    found.update(_working_tools(session, {**merged, **found}))
    setuptools = Spec(session.book.assumptions.setup_py_backend, f"<{session.book.builds.cxxflags_since}")
    if "CXXFLAGS" in variables and session.snapshot.facts.has(setuptools):  # it gives CFLAGS to both languages
        flags = [flag for flag in variables["CXXFLAGS"].split() if _FOR_BOTH_LANGUAGES.match(flag)]
        found["CFLAGS"] = " ".join([merged.get("CFLAGS", ""), *flags]).strip()
    return found


def _c_compiler_beside(variables: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    """Return CC for a build that we have given a C++ compiler, since older setuptools compiles C++ with CC."""
    if "CXX" not in variables or "CC" in variables or "CC" in inherited:
        return {}
    cxx = Path(variables["CXX"])
    beside = cxx.with_name(cxx.name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))
    return {"CC": str(beside)} if beside != cxx and beside.exists() else {}


def _working_tools(session: Session, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the compilers and the linker to use in place of those that a conda Python names.

    Such a Python names a compiler that is not installed, or its own old `ld`, which can't read a newer system's files.
    """
    answer = query(str(session.environment.python), "-E", "-c", _ASK)
    if not answer or "LDSHARED" in variables:
        return {}
    compiler, linker = json.loads(answer.stdout.splitlines()[-1])
    if not compiler or not linker:
        return {}
    is_absent = not shutil.which(compiler.split()[0], path=variables.get("PATH"))
    if not is_absent and "compiler_compat" not in linker and "CC" not in variables:
        return {}
    tools = {"CC": variables.get("CC", "cc"), "CXX": variables.get("CXX", "c++")}
    options = shlex.join(shlex.split(_OLD_LINKER.sub("", linker))[1:])
    return {**tools, "LDSHARED": f"{tools['CC']} {options}", "LDCXXSHARED": f"{tools['CXX']} {options}"}
