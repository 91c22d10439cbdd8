"""`unstated fix`."""

from __future__ import annotations

from argparse import Namespace

from unstated.commands.reporting import print_json
from unstated.commands.target import environment_of, sound_rulebook
from unstated.console import Console
from unstated.reconcile.run import reconcile
from unstated.reconcile.session import Session
from unstated.settings import load_settings


def fix(arguments: Namespace) -> int:
    session = Session(
        environment_of(arguments),
        sound_rulebook(load_settings()._replace(off=False)),
        Console(yes=arguments.yes),
        dry_run=arguments.dry_run,
    )
    reconcile(session)
    prefix = session.environment.prefix
    if arguments.json:
        print_json({"prefix": prefix, "dry_run": arguments.dry_run, "actions": session.actions})
    elif not session.actions:
        print(f"Nothing to mend in {prefix}.")
    elif not arguments.dry_run:
        print(f"Mended {prefix}.")
    return 0
