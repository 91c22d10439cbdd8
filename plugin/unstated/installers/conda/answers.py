"""This module reads the JSON that conda, mamba and micromamba print, and turns their errors into typed ones."""

from __future__ import annotations

import json
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from unstated.base.console import without_secrets
from unstated.base.processes import Ended
from unstated.facts.index.files import File
from unstated.installers.conda_records import Record
from unstated.installers.failures import InstallerFailure, NoSolution, Outage

# This must not match PackagesNotFoundInChannelsError, which is raised when the channels have answered.
_CHANNEL_ERROR_CLASS = re.compile("HTTP|(?<!In)Channel")


class Transaction(NamedTuple):
    """A transaction is what a conda command would do to an environment, as its dry run tells."""

    prefix: Path | None
    linked: list[Record]
    unlinked: list[Record]
    download_size: int

    @property
    def moved(self) -> set[str]:
        """Return the names of the installed packages that would be removed or change version.

        A package that only gets another build of the same version is not included.
        """
        linked = {(record.name, record.version) for record in self.linked}
        return {record.name for record in self.unlinked if (record.name, record.version) not in linked}


def read_transaction(dry_run: Ended) -> Transaction:
    """Return the transaction that a `--dry-run --json` has printed. Raise Outage or NoSolution if it has failed."""
    answer = _document(dry_run)
    if not answer.get("success"):
        raise _failure(answer, dry_run.stderr)
    actions = answer.get("actions", {})
    fetched = {row["name"]: row for row in actions.get("FETCH", ())}
    return Transaction(
        prefix=Path(answer["prefix"]) if answer.get("prefix") else None,
        linked=[_record({**row, **fetched.get(row["name"], {})}) for row in actions.get("LINK", ())],
        unlinked=[_record(row) for row in actions.get("UNLINK", ())],
        download_size=sum(row.get("size", 0) for row in fetched.values()),
    )


def read_search(search: Ended, name: str) -> list[Record] | None:
    """Return the records that a `search --json` has printed for a package, or None if the search has failed."""
    answer = _document(search)
    try:
        rows = answer[name] if name in answer else answer["result"]["pkgs"]  # conda's layout, or else mamba's
    except (KeyError, TypeError):
        return None
    # A file that is to be downloaded keeps the credentials in its address.
    return [_record(row)._replace(file=_file(row, row["url"])) for row in rows]


def read_places(info: Ended, name: str) -> list[Path]:
    """Return the folders in which, according to `info --json`, an environment of this name may be."""
    answer = _document(info)
    if name == "base":
        return [Path(answer[key]) for key in ("root_prefix", "base environment") if key in answer]
    return [Path(folder, name) for folder in answer.get("envs_dirs") or answer.get("envs directories") or ()]


def _failure(answer: Mapping[str, Any], stderr: str) -> InstallerFailure:
    """Return the typed failure of a dry run. Its message is conda's own error, shortened to one line."""
    output = without_secrets(answer.get("message") or "\n".join(answer.get("solver_problems", ())) or stderr)
    message = " ".join(output.partition("Current channels")[0].split())[:600]
    if _CHANNEL_ERROR_CLASS.search(answer.get("exception_name", "")):
        return Outage(message, output=output)
    return NoSolution(message, output=output)


def _document(ended: Ended) -> Mapping[str, Any]:
    try:
        document = json.loads(ended.stdout)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _record(row: Mapping[str, Any]) -> Record:
    build = row.get("build_string") or row.get("build", "")
    file = _file(row, without_secrets(row.get("url") or ""))
    return Record(row["name"], row["version"], build, file, tuple(row.get("depends") or ()))


def _file(row: Mapping[str, Any], url: str) -> File:
    """Return a record's file. For a package that is in its cache, conda gives no address and no file ending."""
    seconds = row.get("timestamp") or 0
    if seconds > 1e11:  # newer records count milliseconds
        seconds /= 1000
    uploaded = datetime.fromtimestamp(seconds, timezone.utc).isoformat() if seconds else ""
    filename = row.get("fn") or row.get("dist_name", "")
    return File(filename, url, row.get("sha256") or "", row.get("size") or 0, uploaded=uploaded)
