"""This module lists the internals of conda that we patch or read, and checks that this conda still has them."""

from __future__ import annotations

from typing import Any

from conda.base.context import context
from conda.core.link import PrefixSetup, UnlinkLinkTransaction


def moved_seam(solver: Any) -> str | None:
    """Return the name of the first internal that we rely on and this conda lacks, or None if it has them all.

    Those that loaded_index.py uses only save time, and that module checks them itself.
    """
    solver_names = ("_repodata_fn", "_command", "neutered_specs", "specs_to_add", "specs_to_remove", "subdirs")
    seams = (
        ("Solver", solver, solver_names),
        ("UnlinkLinkTransaction", UnlinkLinkTransaction, ("download_and_extract", "execute", "nothing_to_do")),
        ("PrefixSetup", PrefixSetup, ("link_precs", "unlink_precs", "update_specs", "_replace")),
        ("context", context, ("_argparse_args", "_override")),
    )
    for label, owner, names in seams:
        for name in names:
            if not hasattr(owner, name):
                return f"{label}.{name}"
    return None
