"""This module defines the command line. Each command names its function, which is imported only when it is run."""

from __future__ import annotations

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Any, NoReturn

from unstated import __version__
from unstated.base.console import without_secrets

_EXAMPLES = {
    "": ["enable", "setup path/to/project", "lint"],
    "setup": ["setup --yes", "setup path/to/project -- python -m pytest", "setup --check"],
    "plan": ["plan flask==2.2.2", "plan -r requirements.txt --cuda 12.4 --gpu 8.6"],
    "export": ["export --format constraints -r requirements.txt -o constraints.txt"],
    "fix": ["fix", "fix -- python train.py", "fix --undo"],
    "exec": ["exec -- uv pip install flask==2.2.2"],
    "history": ["history", "history 3"],
    "rollback": ["rollback", "rollback 3 --yes"],
    "doctor": ["doctor -p .venv", "doctor --report > report.md"],
    "lint": ["lint", "lint --fix Dockerfile pyproject.toml"],
    "explain": ["explain flask", "explain U211", "explain - < error.log"],
    "enable": ["enable -p .venv"],
    "disable": ["disable -p .venv"],
    "rules": ["rules list"],
    "list": ["rules list --markdown"],
    "check": ["rules check my-rules"],
    "prove": ["rules prove --uv flask"],
    "update": ["rules update conda_unstated-0.2.0-py3-none-any.whl", "rules update --rollback"],
    "completion": ["completion bash > ~/.local/share/bash-completion/completions/unstated"],
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Report a usage error without secrets, since argparse repeats the arguments that it can't place."""
        super().error(without_secrets(message))


def make_parser(prog: str) -> ArgumentParser:
    """Return the parser of every subcommand. `prog` is how the user called us, such as `conda unstated`."""
    parser = _Parser(prog=prog, **_described("", "show and fix what Python packages need and do not state"))
    parser.add_argument("-V", "--version", action="version", version=f"unstated {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    setup = _command(commands, "setup", "calls:setup", "make an environment that runs a project, and a lock for it")
    setup.usage = "%(prog)s [OPTIONS] [FOLDER] [-- COMMAND ...]"
    setup.set_defaults(command=[])
    setup.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="the project's (default: this one)")
    setup.add_argument("-p", "--prefix", metavar="PATH", help="where the environment goes (default: FOLDER/.venv)")
    setup.add_argument("-f", "--file", metavar="FILE", help="the list of requirements to go by")
    setup.add_argument("--python-version", metavar="X.Y", help="in place of the one that would be chosen")
    setup.add_argument("--date", metavar="YYYY-MM-DD", help="take the releases of this day")
    setup.add_argument("--newest", action="store_true", help="then move the date forward as far as it still works")
    setup.add_argument("--dockerfile", action="store_true", help="also write unstated.Dockerfile")
    setup.add_argument("--no-tests", dest="tests", action="store_false", help="leave out what only its tests need")
    setup.add_argument("--check", action="store_true", help="only verify the lock, and the environment against it")
    setup.add_argument("--kernel", action="store_true", help="also register the environment as a Jupyter kernel")
    setup.add_argument(
        "--wheelhouse", metavar="FOLDER", help="save all that an offline machine needs there; or install from there"
    )
    setup.add_argument("--budget", type=float, default=900, metavar="SECONDS", help="time limit (default: 900)")
    setup.add_argument("-y", "--yes", action="store_true", help="do not ask before installing")
    setup.add_argument("--dry-run", action="store_true", help="only say what would be tried first")

    plan = _command(commands, "plan", "calls:plan", "show what would be added to an install, and why")
    plan.add_argument("specs", nargs="*", metavar="SPEC", help="a package, as pip or conda spells it")
    plan.add_argument("-r", "--requirement", action="append", default=[], metavar="FILE", help="or an environment.yml")
    _machine(plan, "the environment's", "this machine's")
    plan.add_argument("--installer", choices=("pip", "conda"), default="pip", help="whose names to use (default: pip)")
    plan.add_argument(
        "--offline", action="store_true", help="ask no index; assume the newest version that a spec admits"
    )
    _environment(plan)

    export = _command(commands, "export", "calls:export", "write what a request needs for uv, pixi or mamba")
    export.add_argument("specs", nargs="*", metavar="SPEC", help="a package, as pip or conda spells it")
    export.add_argument("-r", "--requirement", action="append", default=[], metavar="FILE", help="or a file of them")
    export.add_argument("--format", required=True, choices=("uv", "constraints", "pixi", "environment", "channel"))
    export.add_argument("-o", "--output", metavar="PATH", help="a new file, or the channel's folder (default: stdout)")
    export.add_argument("--installer", choices=("pip", "conda"), help="whose packages (default: conda's, if it can)")
    export.add_argument("-c", "--channel", action="append", help="a conda channel (default: conda-forge)")
    export.add_argument("--offline", action="store_true", help="ask no index; assume the newest admitted versions")
    _machine(export, "the active environment's", "this machine's")

    fix = _command(
        commands, "fix", "calls:fix", "do what an environment lacks: packages, builds, steps and run-time fixes"
    )
    fix.add_argument("-y", "--yes", action="store_true", help="do not ask before installing")
    fix.add_argument("--dry-run", action="store_true", help="only say what would be done")
    fix.add_argument("--undo", action="store_true", help="take back the last fix")
    fix.add_argument("--allow", action="append", default=[], metavar="NAME", help="lift your pin on a package")
    fix.add_argument("--budget", type=float, metavar="SECONDS", help="time limit (default: 600, for the search)")
    fix.add_argument("--print-rule", action="store_true", help="print the search's result as a rule file")
    fix.add_argument(
        "command", nargs="*", metavar="COMMAND", help="after --: search for a change under which it passes"
    )
    _environment(fix)

    run = _command(commands, "exec", "wrap:run", "run an install of uv, Poetry, pixi or mamba with the rules")
    run.add_argument("-y", "--yes", action="store_true", help="do not ask before installing more")
    run.add_argument("command", nargs="+", metavar="COMMAND", help="after --: such as `uv pip install flask`")

    history = _command(commands, "history", "calls:history", "show what each install has changed in an environment")
    history.add_argument("number", nargs="?", type=int, metavar="N", help="show this install alone, and in full")
    _environment(history)

    rollback = _command(commands, "rollback", "calls:rollback", "return an environment to its state before an install")
    rollback.add_argument("number", nargs="?", type=int, metavar="N", help="as `history` shows it (default: the last)")
    rollback.add_argument("-y", "--yes", action="store_true", help="do not ask before changing anything")
    rollback.add_argument("--dry-run", action="store_true", help="only say what would be done")
    _environment(rollback)

    doctor = _command(commands, "doctor", "calls:doctor", "show what is wrong with an environment")
    doctor.add_argument(
        "--probe", action="store_true", help="import every package, and not only those that no other needs"
    )
    doctor.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each import (default: 60)")
    doctor.add_argument("--report", action="store_true", help="print what a bug report needs, as Markdown")
    doctor.add_argument("-q", "--quiet", action="store_true", help="show no progress on a terminal")
    _environment(doctor)

    lint = _command(commands, "lint", "calls:lint", "find what will break in the files that list or install packages")
    lint.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: this folder)")
    lint.add_argument("--format", choices=("full", "concise", "github", "sarif", "json"), default="full")
    for option, verb in (("--select", "report only"), ("--ignore", "do not report")):
        lint.add_argument(option, action="append", default=[], metavar="CODES", help=f"{verb} these codes or rules")
    lint.add_argument("--fix", action="store_true", help="apply the safe fixes")
    lint.add_argument("--unsafe-fixes", action="store_true", help="with --fix or --diff, the unsafe ones too")
    lint.add_argument("--diff", action="store_true", help="show the fixes, and change nothing")
    lint.add_argument("--sarif-file", metavar="FILE", help="also write the findings to this file, as SARIF")
    lint.add_argument("--offline", action="store_true", help="use only the rules and the cache")
    lint.add_argument("--solve", action="store_true", help="ask every host that a file names, and fail in an outage")
    lint.add_argument(
        "--allow-host", action="append", default=[], metavar="HOST", help="ask this host too, if a file names it"
    )
    lint.add_argument("--exclude-newer", metavar="YYYY-MM-DD", help="resolve as of the end of this day")
    lint.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each file (default: 300)")
    _machine(lint, "the project's", "one new enough for anything", takes_several=True)

    explain = _command(
        commands, "explain", "rules:explain", "show the rules for a package, one rule, a code, or an error"
    )
    explain.add_argument("subject", metavar="PACKAGE|RULE|CODE|-", help="- reads a traceback or a build log")
    _environment(explain)

    _environment(_command(commands, "enable", "switch:enable", "put the pip hook into an environment"))
    _environment(_command(commands, "disable", "switch:disable", "take the pip hook out of an environment"))

    summary = "list, check, prove and update the rules"
    group = commands.add_parser("rules", help=summary, **_described("rules", summary))
    rules = group.add_subparsers(required=True, metavar="COMMAND")
    listing = _command(rules, "list", "rules:list_rules", "list the rules")
    listing.add_argument("--markdown", action="store_true", help="as a catalogue, with sources and evidence")
    check = _command(rules, "check", "rules:check", "check rule files against the schema and the tables")
    check.add_argument("paths", nargs="*", metavar="PATH", help="files or folders, beside the configured ones")
    prove = _command(rules, "prove", "prove:prove", "show in fresh environments that rules are needed, and work")
    prove.add_argument("ids", nargs="*", metavar="RULE|PACKAGE", help="default: all")
    prove.add_argument("--resume", action="store_true", help="take over the results of earlier runs")
    prove.add_argument("--record", action="store_true", help="write the results to the rule folder's evidence.json")
    prove.add_argument("--no-edges", action="store_true", help="do not try the edges of the version ranges")
    prove.add_argument("--uv", action="store_true", help="let uv stand in for pip, which is several times faster")
    prove.add_argument("--internet", action="store_true", help="also run proofs that need more than the registries")
    update = _command(rules, "update", "update:update", "install the rules of a newer release; never run by itself")
    update.add_argument(
        "source", nargs="?", metavar="SOURCE", help="its wheel's path or address (default: rules_source)"
    )
    update.add_argument("--rollback", action="store_true", help="go back to the rules that were in force before")
    update.add_argument("-y", "--yes", action="store_true", help="trust its steps and shims without asking")

    completion = _command(commands, "completion", "calls:completion", "print a script that completes these commands")
    completion.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    return parser


def _command(commands: Any, name: str, run: str, summary: str) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(name, help=summary, **_described(name, summary))
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    more = "also show each command run, the doctor's notes, and the traceback of an internal error"
    parser.add_argument("-v", "--verbose", action="store_true", help=more)
    parser.set_defaults(run=run)
    return parser


def _described(name: str, summary: str) -> dict[str, Any]:
    examples = "".join(f"\n  unstated {line}" for line in _EXAMPLES[name])
    description = f"{summary[0].upper()}{summary[1:]}."
    return {
        "description": description,
        "epilog": f"examples:{examples}",
        "formatter_class": RawDescriptionHelpFormatter,
    }


def _machine(parser: ArgumentParser, python: str, driver: str, *, takes_several: bool = False) -> None:
    parser.add_argument(
        "--platform",
        action="append" if takes_several else "store",
        help=f"a conda subdir such as win-64{'; may be repeated' if takes_several else ''} (default: this machine's)",
    )
    parser.add_argument("--python-version", metavar="X.Y", help=f"default: {python}")
    parser.add_argument("--cuda", metavar="X.Y|none", help=f"the CUDA version of the driver (default: {driver})")
    parser.add_argument("--gpu", metavar="X.Y,…", help="the cards' compute capabilities, or AMD's gfx names")


def _environment(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("environment (default: the active one)")
    group.add_argument("-n", "--name", help="a conda environment's name")
    group.add_argument("-p", "--prefix", metavar="PATH", help="its folder; with --python, pip's --prefix")
    group.add_argument("--python", metavar="PATH", help="its Python")
    group.add_argument("--user", action="store_true", help="what pip installed with --user")
    group.add_argument("--target", metavar="PATH", help="what pip installed with --target")
