"""This module works out the variables that a command sees in an activated environment."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path

from unstated.base.processes import query
from unstated.base.storage import read_json
from unstated.facts.machine.environment import Environment

_UNSET = "***unset***"  # what `conda env config vars unset` leaves
_DUMP = "import json, os; print(); print(json.dumps(dict(os.environ)))"
# Arguments: our Python, the dump, the active prefix, the target's. The scripts see no arguments, as under conda.
_ACTIVATE = """
_python=$1 _dump=$2 _old=$3 _new=$4; set --
if [ -n "$_old" ]; then for _f in "$_old"/etc/conda/deactivate.d/*.sh; do [ -f "$_f" ] && . "$_f"; done; fi
export CONDA_PREFIX="$_new" PATH="$_new/bin:$PATH"
for _f in "$_new"/etc/conda/activate.d/*.sh; do [ -f "$_f" ] && . "$_f"; done
exec "$_python" -I -c "$_dump"
"""


def activated(environment: Environment) -> dict[str, str]:
    """Return this process's variables as they would be with the environment activated.

    A conda environment's own activation scripts are run, which set CXX and its flags. conda itself is not needed.
    """
    variables = dict(os.environ)
    for name in ("PYTHONHOME", "PYTHONPATH"):
        variables.pop(name, None)
    if environment.is_conda:
        tables = [*map(read_json, sorted(environment.prefix.glob("etc/conda/env_vars.d/*")))]
        tables.append(read_json(environment.prefix / "conda-meta" / "state").get("env_vars", {}))
        stated = {name: str(value) for table in tables for name, value in table.items()}
        variables.update({name: value for name, value in stated.items() if value != _UNSET})
        variables = _after_scripts(environment.prefix, variables)
        variables["CONDA_PREFIX"] = str(environment.prefix)
    folders = environment.programs
    if environment.python:
        folders.append(environment.python.parent)
    variables["PATH"] = os.pathsep.join([*map(str, dict.fromkeys(folders)), variables.get("PATH", os.defpath)])
    if environment.scheme:
        variables["PYTHONPATH"] = str(environment.site)
    return variables


def _after_scripts(prefix: Path, variables: dict[str, str]) -> dict[str, str]:
    scripts = sorted((prefix / "etc" / "conda" / "activate.d").glob("*.bat" if os.name == "nt" else "*.sh"))
    if not scripts:
        return variables
    if os.name == "nt":
        calls = [word for script in scripts for word in ("call", str(script), "&")]
        argv = ["cmd", "/d", "/c", *calls, sys.executable, "-I", "-c", _DUMP]
        variables = {**variables, "CONDA_PREFIX": str(prefix)}
    else:
        shell = shutil.which("bash") or shutil.which("bash", path=os.defpath) or "/bin/sh"
        active = variables.get("CONDA_PREFIX", "")
        argv = [shell, "-c", _ACTIVATE, "activate", sys.executable, _DUMP, active, str(prefix)]
    result = query(*argv, variables=variables)
    try:
        return dict(json.loads(result.stdout.splitlines()[-1]))
    except (ValueError, IndexError):  # a script called `exit`; a command that needed it will fail and say so
        return variables
