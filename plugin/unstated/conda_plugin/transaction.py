"""This module adds our work to a conda transaction: repacked wheels before it, the pip hook and the executor after.

conda's own hooks for transactions come too late for the repacking, and run under a spinner that hides a step's
progress.
"""

from __future__ import annotations

import os
from datetime import datetime, timezone
from typing import Any

from conda.base.constants import DepsModifier
from conda.base.context import context

from unstated.base.settings import UNREQUESTED
from unstated.checks import change
from unstated.conda_plugin.command import doing_no_harm
from unstated.conda_plugin.state import RequestState
from unstated.facts.machine.environment import Environment
from unstated.model.versions import from_conda


def accompany(transaction: Any, request: RequestState) -> None:
    """Record what a transaction changes, and wrap its download and its execution with our own work."""
    command = request.command
    prefix = request.prefix
    linked = [record for setup in transaction.prefix_setups.values() for record in setup.link_precs]
    unlinked = [record for setup in transaction.prefix_setups.values() for record in setup.unlink_precs]
    _note_change(request, linked, unlinked)
    if request.installed:
        command.record(prefix)
    if UNREQUESTED in os.environ:
        transaction.prefix_setups.update(
            {key: setup._replace(update_specs=()) for key, setup in transaction.prefix_setups.items()}
        )
    download = transaction.download_and_extract
    execute = transaction.execute

    def download_and_extract() -> None:
        with doing_no_harm(command.console):
            request.passes.repack(linked)
        download()

    def execute_and_follow_up() -> None:
        with doing_no_harm(command.console):
            command.note_arrivals(prefix, linked)
        execute()
        with doing_no_harm(command.console):
            command.after_transaction(prefix, is_new="python" not in request.installed)

    transaction.download_and_extract = download_and_extract
    transaction.execute = execute_and_follow_up
    if transaction.nothing_to_do and not context.dry_run and (prefix / "conda-meta").is_dir():
        with doing_no_harm(command.console):
            command.hook_pip(prefix, is_new=False)


def _note_change(request: RequestState, linked: Any, unlinked: Any) -> None:
    """Record on the command which packages are linked, unlinked and named, for the checks after the transaction."""

    def keys(records: Any) -> list[str]:
        return sorted({key for record in records for key in request.book.names.keys(record.name)})

    command = request.command
    command.changed.update(keys([*linked, *unlinked, *request.specs]))
    if not request.solver.specs_to_remove and request.passes.option("deps_modifier") != DepsModifier.NO_DEPS:
        pins = [f"{key}{from_conda(str(spec.version or ''))}" for spec in request.specs for key in keys([spec])]
        installed = {name: package.version for name, package in request.before.packages.items()}
        stamps = (
            (key, record.get("timestamp", 0))
            for record in [*request.installed.values(), *linked]
            for key in keys([record])
        )
        dates = {key: datetime.fromtimestamp(stamp, timezone.utc).isoformat() for key, stamp in stamps if stamp}
        noted = change.Change(keys(request.specs), keys(linked), keys(unlinked), pins, dates=dates)
        command.change = change.resumed(Environment.bare(request.prefix), noted, installed)
        command.hashes = [str(record.get("md5", None)) for record in linked]
        if context.dry_run and request.book.settings.infer and linked:
            command.console.say(change.DRY_RUN_NOTE)
