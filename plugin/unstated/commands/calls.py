"""This module runs the commands that have no module of their own, and prints their results."""

from __future__ import annotations

import gc
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from unstated import api
from unstated.base.collector import WHILE_KEEPING, collecting_rarely
from unstated.base.console import without_secrets
from unstated.base.errors import InputError
from unstated.commands.reporting import print_patch, print_result
from unstated.model.checks import Outcome
from unstated.workflows.target import Machine, Target


def flags(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return the named command-line arguments as keyword arguments for the API, which uses the same names."""
    return {name: getattr(arguments, name) for name in names}


def plan(arguments: Namespace) -> int:
    """Run `unstated plan`, and return its exit status."""
    result = api.plan(
        arguments.specs, **flags(arguments, "requirement", "installer", "offline", *Machine._fields, *Target._fields)
    )
    print_result(arguments, result.as_json(), result.text)
    return int(not result.ok)


def doctor(arguments: Namespace) -> int:
    """Run `unstated doctor`, and return its exit status."""
    progress = not (arguments.json or arguments.quiet or arguments.verbose)  # -v names each step itself
    options = flags(arguments, "probe", "timeout", "verbose", "report", *Target._fields)
    with collecting_rarely(WHILE_KEEPING):
        result = api.doctor(**options, progress=progress)
        gc.freeze()  # the process is about to end, and a search of all that was read would take most of a second
    print_result(arguments, result.as_json(), result.text)
    return int(not result.ok)


def history(arguments: Namespace) -> int:
    """Run `unstated history`, and return its exit status."""
    result = api.history(**flags(arguments, "number", *Target._fields))
    print_result(arguments, result.as_json(), result.text)
    return 0


def rollback(arguments: Namespace) -> int:
    """Run `unstated rollback`, and return its exit status."""
    result = api.rollback(**flags(arguments, "number", "dry_run", "yes", *Target._fields), interactive=True)
    print_result(arguments, result.as_json(), result.text)
    return 0


def fix(arguments: Namespace) -> int:
    """Run `unstated fix`, and return its exit status."""
    if arguments.print_rule and not arguments.command:
        raise InputError("--print-rule needs a command: unstated fix --print-rule -- COMMAND")
    options = flags(arguments, "command", "undo", "allow", "budget", "dry_run", "yes", *Target._fields)
    result = api.fix(**options, interactive=True)
    print_result(arguments, result.as_json(), _outcome_of_fix(result, arguments))
    return 0


def _outcome_of_fix(result: api.FixResult, arguments: Namespace) -> str:
    """Return what `fix` prints last. A dry run has already said what it would do."""
    if arguments.print_rule:
        return result.rule_files
    if not result.actions:
        return "The command passes as it is." if arguments.command else f"Nothing to fix in {result.prefix}."
    if result.dry_run:
        return ""
    return f"Took the last fix back in {result.prefix}." if arguments.undo else f"Fixed {result.prefix}."


def lint(arguments: Namespace) -> int:
    """Run `unstated lint`, and return its exit status, which is 2 if a file can't be read."""
    from unstated.workflows.lint.checks import UNREADABLE

    arguments = Namespace(**{**vars(arguments), "json": arguments.json or arguments.format == "json"})
    options = flags(arguments, "select", "ignore", "fix", "unsafe_fixes", "diff", "sarif_file", *Machine._fields)
    options.update(flags(arguments, "solve", "offline", "exclude_newer", "allow_host", "timeout"))
    result = api.lint(arguments.paths or ".", format="concise" if arguments.json else arguments.format, **options)
    unreadable = [finding for finding in result.findings if finding.code == UNREADABLE.id]
    if arguments.diff:
        print_patch(result.diff)
        remarks = [f"{each.file}:{each.line}: {each.message}\n" for each in unreadable]
        remarks += [f"Not checked: {each}\n" for each in result.checks if each.outcome is Outcome.NOT_RUN]
        sys.stderr.writelines(map(without_secrets, remarks))
    else:
        print_result(arguments, result.as_json(), result.text)
    if unreadable:
        return 2
    return int(bool(result.fixed) if arguments.diff else not result.ok)


def export(arguments: Namespace) -> int:
    """Run `unstated export`, and return its exit status."""
    from unstated.workflows.export import run

    output = Path(arguments.output) if arguments.output else None
    channels = arguments.channel or ["conda-forge"]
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


def setup(arguments: Namespace) -> int:
    """Run `unstated setup`, and return its exit status."""
    names = "prefix", "file", "python_version", "date", "command", "newest", "dockerfile", "budget", "dry_run", "yes"
    options = flags(arguments, *names, "tests", "check", "kernel", "wheelhouse")
    result = api.setup(arguments.folder, **options, interactive=True)
    print_result(arguments, result.as_json(), result.text)
    return int(not result.ok)


def completion(arguments: Namespace) -> int:
    """Run `unstated completion`, which prints a completion script for a shell."""
    import shtab

    from unstated.commands.parser import make_parser

    parser = make_parser("unstated")
    parsers = [parser]
    for each in parsers:
        for action in each._actions:
            if isinstance(action.choices, dict):
                parsers += action.choices.values()
            if action.metavar in ("PATH", "FILE", "FOLDER", "SOURCE"):
                vars(action)["complete"] = shtab.FILE
    script = shtab.complete(parser, arguments.shell)
    print_result(arguments, {"script": script}, script)
    return 0
