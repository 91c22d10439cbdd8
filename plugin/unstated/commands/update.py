"""This module runs `unstated rules update`, and prints what has changed."""

from __future__ import annotations

from argparse import Namespace

from unstated.base.console import Console
from unstated.commands.reporting import print_result
from unstated.rulebook.bundles import SHIPPED
from unstated.workflows.update import update_rules


def update(arguments: Namespace) -> int:
    """Install a bundle of rules or take the last one back, and return the exit status."""
    result = update_rules(arguments.source, Console(yes=arguments.yes), rollback=arguments.rollback)
    bundle = result.bundle
    changes = {"added": result.added, "changed": result.changed, "removed": result.removed}
    which = "The shipped rules" if bundle == SHIPPED else f"The rules of {bundle.version}"
    counts = ", ".join(f"{len(ids)} {what}" for what, ids in changes.items())
    fields = {"version": bundle.version, "folder": str(bundle.folder), **changes}
    print_result(arguments, fields, f"{which} are in force: {counts}.")
    return 0
