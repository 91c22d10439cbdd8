"""A command of uv, Poetry or pixi is about one project and some environments, and holds for our runs of that tool."""

from __future__ import annotations

import json
import os
from pathlib import Path

from unstated.base.processes import query
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import PIXI, POETRY, UV, Project, Usage, is_set, read_toml
from unstated.installers.command_lines import ToolCommand, options_of

_INSTALLING_NOTHING = (
    *("--check", "--dry-run", "--no-sync", "--no-install", "--lock", "--no-lockfile-update"),
    *("--script", "--only-root"),  # nothing that the project's environment needs
)
_SELECTING = (
    *("--extra", "--all-extras", "--no-extra", "--no-dev", "--only-dev", "--group", "--no-group", "--only-group"),
    *("--no-default-groups", "--all-groups", "--all-packages", "--package", "--no-editable", "--no-editable-package"),
    *("--no-install-project", "--no-install-workspace", "--no-install-local", "--no-install-package"),
)
# `uv lock` takes these too, but they are for that one run, or we give our own.
_FOR_ONE_RUN = (
    *("--upgrade", "--upgrade-package", "--upgrade-group", "--refresh", "--refresh-package", "--frozen", "--locked"),
    *("--directory", "--project", "--python", "--quiet", "--verbose", "--color"),
)
_CARRIED = {
    UV: ("--native-tls", "--compile-bytecode"),
    POETRY: ("--no-cache", "--no-plugins"),
    PIXI: (
        *("--auth-file", "--pypi-keyring-provider", "--run-post-link-scripts", "--tls-no-verify", "--tls-root-certs"),
        *("--skip", "--skip-with-deps", "--only"),
    ),
}


def installs_nothing(command: ToolCommand) -> bool:
    """Tells a command that only checks, rehearses or locks."""
    only_edits = command.has("--frozen") or is_set("UV_FROZEN") or is_set("UV_NO_SYNC")
    return bool(command.has(*_INSTALLING_NOTHING) or ((command.tool, command.verb) == (UV, "add") and only_edits))


def folder_of(command: ToolCommand) -> Path:
    """Returns the folder that the tool works in."""
    told = os.environ.get("UV_WORKING_DIR", "") if command.tool == UV else ""
    return Path(os.path.abspath(command.value("--directory") or told))


def project_in(command: ToolCommand) -> Project | None:
    """Finds the project as the tool does, whichever other tools have left their files there."""
    manifest = _pixis_manifest(command) if command.tool == PIXI else _nearest_pyproject(command)
    if not manifest:
        return None
    carried = list(_CARRIED[command.tool])
    if command.tool == UV:
        carried += {option.name for option in options_of(command.program, "lock").values()}.difference(_FOR_ONE_RUN)
    selection = command.words(*_SELECTING) if (command.tool, command.verb) == (UV, "sync") else None
    selection = command.words("--no-directory") or selection
    frozen_by = command.has("--frozen", "--locked")
    usage = Usage(command.program, folder_of(command), command.words(*carried), selection, frozen_by)
    return Project(command.tool, manifest, usage)


def environments_in(command: ToolCommand, project: Project) -> list[Environment]:
    """Returns those that it has installed into. Poetry takes an active one, or under some settings the system's."""
    if command.tool == POETRY:
        answer = query(command.program, "run", "python", "-c", "import sys; print(sys.executable)", cwd=project.root)
        found = [Environment.of_python(Path(line)) for line in answer.stdout.splitlines()[-1:] if answer]
    else:
        marks = ("pyvenv.cfg", "conda-meta", "bin/python")
        found = [Environment.at(p) for p in _prefixes_in(command, project) if any((p / m).exists() for m in marks)]
    return [environment._replace(project=project) for environment in found]


def _prefixes_in(command: ToolCommand, project: Project) -> list[Path]:
    """Returns where uv or pixi installs under this command."""
    if command.tool == UV:
        active = os.environ.get("VIRTUAL_ENV") if command.has("--active") else None
        return list(filter(None, [Path(active) if active else project.prefix()]))
    folder = project.root / ".pixi" / "envs"
    if command.has("--all"):
        return sorted(folder.glob("*"))
    return [folder / name for name in command.values("--environment") or ["default"]]


def _nearest_pyproject(command: ToolCommand) -> Path | None:
    told = command.value("--project") or (os.environ.get("UV_PROJECT", "") if command.tool == UV else "")
    start = Path(os.path.abspath(folder_of(command) / told))
    found = [path for folder in (start, *start.parents) if (path := folder / "pyproject.toml").is_file()]
    if command.tool == UV and found:
        return next((path for path in found[1:] if _is_member(found[0].parent, path)), found[0])
    return next(iter(found), None)


def _is_member(folder: Path, manifest: Path) -> bool:
    """A member of a uv workspace is locked and installed with the root."""
    workspace = read_toml(manifest).get("tool", {}).get(UV, {}).get("workspace", {})

    def is_in(key: str) -> bool:
        patterns = filter(lambda pattern: Path(pattern).parts and not os.path.isabs(pattern), workspace.get(key, ()))
        return any(folder in manifest.parent.glob(pattern) for pattern in patterns)

    return is_in("members") and not is_in("exclude")


def _pixis_manifest(command: ToolCommand) -> Path | None:
    answer = query(command.program, "info", "--json", *command.words("--manifest-path", "--workspace"))
    try:
        return Path(os.path.abspath(json.loads(answer.stdout)["project_info"]["manifest_path"]))
    except (ValueError, KeyError, TypeError):
        return None
