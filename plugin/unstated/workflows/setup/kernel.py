"""This module registers a project's environment as the user's Jupyter kernel, and checks that the kernel starts."""

from __future__ import annotations

import json
import os
import re
import sys
from itertools import count
from pathlib import Path
from typing import Any, Iterator, Mapping

from unstated.base.processes import end_of
from unstated.base.state import check_format
from unstated.base.storage import digest, read_json, scratch_folder, write_atomically
from unstated.checks.tracebacks import last_error
from unstated.facts.machine.activation import activated
from unstated.facts.machine.environment import Environment
from unstated.installers.rattler.request import without_secret_variables
from unstated.installers.runner import Runner
from unstated.model.checks import Check, Outcome
from unstated.workflows.setup.inventory import Inventory

PACKAGE = "ipykernel"
_SUBJECT = "its Jupyter kernel"
_FORMAT = 1
_SPEC = "kernel.json"
_SECONDS = 120
_NATIVE = ("python", "python2", "python3")  # ipykernel answers to these names without any file
_OF_THE_SHELL = ("PATH", "PWD", "OLDPWD", "SHLVL", "_", "PS1")
# Arguments: a folder of kernelspecs, the kernel's name, and the prefix that the kernel must run in.
_START = """
import os, sys
del sys.path[0]
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
folder, name, prefix = sys.argv[1:]
sockets = {"transport": "ipc", "ip": "kernel"} if os.name == "posix" else {}
specs = KernelSpecManager(kernel_dirs=[folder])
manager = KernelManager(kernel_name=name, kernel_spec_manager=specs, **sockets)
manager.start_kernel()
try:
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=90)
    client.execute("import os, sys; assert os.path.samefile(sys.prefix, %r), sys.prefix" % prefix)
    reply = {"msg_type": ""}
    while reply["msg_type"] != "execute_reply":
        reply = client.get_shell_msg(timeout=30)
    if reply["content"]["status"] != "ok":
        raise RuntimeError("it runs in another environment: %s" % reply["content"].get("evalue"))
finally:
    manager.shutdown_kernel(now=True)
"""


def has_kernel(prefix: Path) -> bool:
    """Return whether the environment at a prefix has the package that runs a kernel."""
    return (prefix / Inventory(prefix).site / PACKAGE).is_dir()


def registered_kernel(prefix: Path) -> str | None:
    """Return the name of the kernel that `setup` has registered for a prefix, if there is one."""
    for path in sorted(_users_kernels().glob(f"*/{_SPEC}")):
        if _signature(read_json(path)).get("prefix") == str(prefix):
            return path.parent.name
    return None


def register_kernel(project: Path, runner: Runner) -> tuple[str | None, Check, list[str]]:
    """Register the runner's environment as a kernel, and return the kernel's name, its check and notes for the user.

    A kernel that does not start is not registered, and then the name is None. No kernel is overwritten, except one that
    `setup` has made for this prefix and that nobody has edited.
    """
    environment = runner.environment
    name = registered_kernel(environment.prefix) or next(filter(_is_free, _names(project, environment.prefix)))
    path = _users_kernels() / name / _SPEC
    there = read_json(path)
    check_format(path, _signature(there).get("format", _FORMAT), _FORMAT, alternative="delete that kernel")
    is_edited = bool(there) and _signature(there).get("content") != _content(there)
    spec = there if is_edited else _spec(project, environment, name)
    if not has_kernel(environment.prefix):
        return None, Check(_SUBJECT, Outcome.FAILED, f"{PACKAGE} could not be added to the requirements"), []
    if error := _start_error(spec, name, runner):
        return None, Check(_SUBJECT, Outcome.FAILED, error), []
    passed = Check(_SUBJECT, Outcome.PASSED)
    if is_edited:
        return name, passed, [f"left {path} as you have edited it"]
    write_atomically(path, f"{json.dumps(spec, indent=1)}\n")
    return name, passed, []


def _users_kernels() -> Path:
    """Return the folder of the user's own kernels, which is where jupyter_core looks first."""
    if told := os.environ.get("JUPYTER_DATA_DIR"):
        return Path(told, "kernels")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Jupyter" / "kernels"
    if os.name == "nt" and os.environ.get("APPDATA"):
        return Path(os.environ["APPDATA"], "jupyter", "kernels")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "jupyter", "kernels")


def _names(project: Path, prefix: Path) -> Iterator[str]:
    """Yield names for a project's kernel, the plainest first. Jupyter takes few characters, and ignores their case."""
    plain = re.sub(r"[^a-z0-9._]+", "-", project.name.lower()).strip("-._")[:60] or "project"
    yield plain
    for number in count():
        yield f"{plain}-{digest([str(prefix), number])[:6]}"


def _is_free(name: str) -> bool:
    """Return whether a new kernel of this name would neither replace nor hide one of the user's or the system's."""
    shared = [*os.environ.get("JUPYTER_PATH", "").split(os.pathsep), "/usr/local/share/jupyter", "/usr/share/jupyter"]
    folders = [_users_kernels(), *(Path(folder, "kernels") for folder in shared if folder)]
    taken = {path.name.lower() for folder in folders for path in folder.glob("*")}
    return name not in taken and name not in _NATIVE


def _spec(project: Path, environment: Environment, name: str) -> dict[str, Any]:
    """Return the content of kernel.json, with the signature by which a later run knows the file as ours."""
    prefix = str(environment.prefix)
    label = project.name if name == next(_names(project, environment.prefix)) else name
    spec = {
        "argv": [str(environment.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": f"Python ({label})",
        "language": "python",
        "env": _variables(environment),
    }
    return {**spec, "metadata": {"unstated": {"format": _FORMAT, "prefix": prefix, "content": _content(spec)}}}


def _variables(environment: Environment) -> dict[str, str]:
    """Return what activating the environment sets, less any secret, so that `!pip` and conda's libraries work."""
    prefix = str(environment.prefix)
    stated = read_json(environment.prefix / "conda-meta" / "state").get("env_vars", {})
    changed = {
        name: value
        for name, value in activated(environment).items()
        if name not in _OF_THE_SHELL and not name.startswith("CONDA_BACKUP_")
        if value != os.environ.get(name) or name in stated or prefix in value
    }
    if not environment.is_conda:
        changed = {"VIRTUAL_ENV": prefix}
    path = os.pathsep.join([*map(str, environment.programs), "${PATH}"])  # Jupyter fills this in
    return {**without_secret_variables(changed), "PATH": path}


def _signature(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    metadata = spec.get("metadata")
    signature = metadata.get("unstated") if isinstance(metadata, dict) else None
    return signature if isinstance(signature, dict) and isinstance(signature.get("format"), int) else {}


def _content(spec: Mapping[str, Any]) -> str:
    """Return a digest of a kernelspec without our signature."""
    metadata = {key: value for key, value in spec.get("metadata", {}).items() if key != "unstated"}
    return digest({**spec, "metadata": metadata})


def _start_error(spec: Mapping[str, Any], name: str, runner: Runner) -> str:
    """Start a kernel as Jupyter would and run a line in it. Return why that has failed, or "" if it has not."""
    log = runner.log("kernel")
    with scratch_folder() as folder:
        write_atomically(folder / "kernels" / name / _SPEC, json.dumps(spec))
        environment = runner.environment
        argv = [str(environment.python), "-c", _START, str(folder / "kernels"), name, str(environment.prefix)]
        private = {"JUPYTER_RUNTIME_DIR": str(folder), "IPYTHONDIR": str(folder / "ipython")}
        ended = runner.run(argv, log, private, _SECONDS, folder)
    if ended:
        return ""
    return f"it does not start: {last_error(end_of(log)) or 'it gives no answer'}; see {log}"
