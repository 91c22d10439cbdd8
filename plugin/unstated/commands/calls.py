"""The commands that are one call each: `plan`, `doctor`, `fix`, `lint`, `setup`, `export`, `exec` and `completion`."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from unstated import api
from unstated.base.console import Console, without_secrets
from unstated.base.errors import InputError
from unstated.commands.reporting import print_patch, print_result
from unstated.model.checks import Outcome
from unstated.workflows.target import Machine, Target


def flags(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The API's arguments are named for the flags."""
    return {name: getattr(arguments, name) for name in names}


def plan(arguments: Namespace) -> int:
    """`unstated plan`."""
    result = api.plan(
        arguments.specs, **flags(arguments, "requirement", "installer", "offline", *Machine._fields, *Target._fields)
    )
    print_result(arguments, result.as_json(), result.text)
    return int(not result.ok)


def doctor(arguments: Namespace) -> int:
    """`unstated doctor`."""
    result = api.doctor(**flags(arguments, "probe", "timeout", "verbose", *Target._fields))
    print_result(arguments, result.as_json(), result.text)
    return int(not result.ok)


def fix(arguments: Namespace) -> int:
    """`unstated fix`."""
    if arguments.print_rule and not arguments.command:
        raise InputError("--print-rule needs a command: unstated fix --print-rule -- COMMAND")
    options = flags(arguments, "command", "undo", "allow", "budget", "dry_run", "yes", *Target._fields)
    result = api.fix(**options, interactive=True)
    if arguments.print_rule:
        text = result.rule_files
    elif not result.actions:
        text = "The command passes as it is." if arguments.command else f"Nothing to fix in {result.prefix}."
    else:
        text = (
            "" if result.dry_run else f"{'Took the last fix back in' if arguments.undo else 'Fixed'} {result.prefix}."
        )
    print_result(arguments, result.as_json(), text)
    return 0


def lint(arguments: Namespace) -> int:
    """`unstated lint`."""
    from unstated.workflows.lint.checks import UNREADABLE

    arguments = Namespace(**{**vars(arguments), "json": arguments.json or arguments.format == "json"})
    options = flags(arguments, "select", "ignore", "fix", "unsafe_fixes", "diff", "solve", "timeout", *Machine._fields)
    result = api.lint(arguments.paths or ".", format="concise" if arguments.json else arguments.format, **options)
    unreadable = [finding for finding in result.findings if finding.code == UNREADABLE.id]
    if arguments.diff:
        print_patch(result.diff)
        remarks = [f"{each.file}:{each.line}: {each.message}\n" for each in unreadable]
        remarks += [f"Not checked: {each}\n" for each in result.checks if each.outcome is Outcome.NOT_RUN]
        sys.stderr.writelines(map(without_secrets, remarks))
    else:
        print_result(arguments, result.as_json(), result.text)
    return 2 if unreadable else int(bool(result.fixed) if arguments.diff else not result.ok)


def export(arguments: Namespace) -> int:
    """`unstated export`."""
    from unstated.workflows.export import run

    output, channels = Path(arguments.output) if arguments.output else None, arguments.channel or ["conda-forge"]
    machine = Machine(**flags(arguments, *Machine._fields))
    specs, installer = arguments.specs, arguments.installer
    sourced: list[Any] = []
    if arguments.requirement or not specs:
        specs, installer, sourced = run.request_in(specs, [*map(Path, arguments.requirement)], installer, machine)
    result = run.export(
        specs, arguments.format, installer, output, channels, machine, offline=arguments.offline, sourced=sourced
    )
    print_result(arguments, result, "" if output else result["text"])
    return 0


def run(arguments: Namespace) -> int:
    """`unstated exec`."""
    from unstated.workflows.exec.run import run_command

    return run_command(arguments.command, Console(yes=arguments.yes))


def setup(arguments: Namespace) -> int:
    """`unstated setup`."""
    names = "prefix", "file", "python_version", "date", "command", "newest", "dockerfile", "budget", "dry_run", "yes"
    result = api.setup(arguments.folder, **flags(arguments, *names), interactive=True)
    print_result(arguments, result.as_json(), result.text)
    return int(not result.ok)


def completion(arguments: Namespace) -> int:
    """`unstated completion`."""
    import shtab

    from unstated.commands.parser import make_parser

    parser = make_parser("unstated")
    parsers = [parser]
    for each in parsers:
        for action in each._actions:
            parsers += action.choices.values() if isinstance(action.choices, dict) else ()
            if action.metavar in ("PATH", "FILE", "FOLDER", "SOURCE"):
                vars(action)["complete"] = shtab.FILE
    script = shtab.complete(parser, arguments.shell)
    print_result(arguments, {"script": script}, script)
    return 0
