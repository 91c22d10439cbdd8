"""This module tells whether an environment holds exactly what its installer has put there.

Only then does an import that has passed in another environment with the same packages say anything of this one.
"""

from __future__ import annotations

import os
from typing import Iterator

from unstated.base.state import HOOK_MODULE
from unstated.checks.snapshot import Snapshot
from unstated.checks.survey import Survey

_NO_PACKAGES_FILES = (f"{HOOK_MODULE}.", "_virtualenv.")


def is_untouched(snapshot: Snapshot, survey: Survey) -> bool:
    """Return whether no file of a venv's packages was added, deleted or changed after its RECORD was written."""
    environment = snapshot.environment
    if environment.is_conda or len(survey.modules.trees) != 1:  # or else files outside site-packages count too
        return False
    try:
        written: dict[str, int] = {}
        for name, (_, folder) in snapshot.metadata_folders.items():
            files = survey.owners.by_name[name].files
            code = (path for path in files if not path.startswith(("../", folder.name)) and "__pycache__" not in path)
            written.update(dict.fromkeys(code, (folder / "RECORD").stat().st_mtime_ns))
        is_unchanged = all(changed <= written.pop(path) for path, changed in _files_in(str(environment.site), ""))
    except (OSError, KeyError):
        return False
    return is_unchanged and not written


def _files_in(site: str, folder: str) -> Iterator[tuple[str, int]]:
    """Yield the path of each file below a folder, less the bytecode and the metadata, with its last change."""
    with os.scandir(f"{site}/{folder}") as listing:
        entries = list(listing)
    for entry in entries:
        if not folder and (entry.name.endswith(".dist-info") or entry.name.startswith(_NO_PACKAGES_FILES)):
            continue
        if not entry.is_dir(follow_symlinks=False):
            status = entry.stat()
            yield folder + entry.name, max(status.st_mtime_ns, status.st_ctime_ns)
        elif entry.name != "__pycache__":
            yield from _files_in(site, f"{folder}{entry.name}/")
