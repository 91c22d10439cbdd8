"""This module implements `unstated explain`, `unstated rules list` and `unstated rules check`."""

from __future__ import annotations

import difflib
import os
import re
import textwrap
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import quote

from unstated.base.console import command_line
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import load_settings
from unstated.commands.explain_output import explain_output
from unstated.commands.reporting import print_result
from unstated.facts.machine.host import host_platform
from unstated.model.details import sentences
from unstated.model.obstacles import Obstacle
from unstated.model.rule_json import as_json
from unstated.model.rules import Rule
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook, evidence
from unstated.workflows.doctor.codes import CODES as DOCTORS_CODES
from unstated.workflows.lint.checks import CODES
from unstated.workflows.target import Target, sound_rulebook


def explain(arguments: Namespace) -> int:
    """Print what is known of a code, a rule or a package, or explain an error's text from standard input."""
    if arguments.subject == "-":
        return explain_output(arguments)
    book, subject = sound_rulebook(), arguments.subject
    for code in (*DOCTORS_CODES.values(), *CODES.values()):
        if subject.upper() == code.id or subject == code.name:
            title, text = ": ".join(dict.fromkeys([code.id, code.name])), " ".join(code.explanation.split())
            fields = {"code": code.id, "name": code.name, "explanation": text}
            print_result(arguments, fields, f"{title}\n\n{textwrap.fill(text, 100)}")
            return 0
    folders = [book.learned_folder, *_enter_the_environment(arguments, book)]
    everything = [*book.all_rules(), *book.learned]
    names = {canonical(subject), *book.names.keys(subject)}
    rules = [rule for rule in everything if rule.id == subject or names & _subjects_of(rule)]
    obstacles = book.obstacles.about(subject)
    if not rules and not obstacles:
        close = difflib.get_close_matches(subject, {name for rule in everything for name in (rule.id, rule.package)}, 3)
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        if subject.startswith("inferred-"):
            hint = "; if an environment has stored it, name that one with -p"
        raise InputError(f"no rule is about {subject}{hint}")
    blocks = ["\n".join(_describe_obstacle(obstacle)) for obstacle in obstacles]
    blocks += ["\n".join([*_describe(rule, book.is_skipped(rule)), *_how_to_drop(rule, folders)]) for rule in rules]
    document = {"rules": [*map(_with_evidence, rules)], "obstacles": [*map(_obstacle_as_json, obstacles)]}
    print_result(arguments, document, "\n\n".join(blocks))
    return 0


def _enter_the_environment(arguments: Namespace, book: Rulebook) -> list[Path]:
    """Load the rules that the named or active environment has stored, and return their folder, if there is one."""
    target = Target(**{name: getattr(arguments, name) for name in Target._fields})
    try:
        environment = target.environment(quiet=True)
    except UnstatedError:
        if any(target):
            raise
        return []
    book.enter(environment.state)
    return [environment.state_files.rules]


def _subjects_of(rule: Rule) -> set[str]:
    """Return the packages under which a rule is listed. An inferred rule is also listed under those that it bounds."""
    return {rule.package, *(spec.name for spec in rule.constrains if rule.inferred)}


def _how_to_drop(rule: Rule, folders: list[Path]) -> Iterator[str]:
    files = [folder / f"{rule.id}.toml" for folder in folders if (folder / f"{rule.id}.toml").exists()]
    if rule.inferred and files:
        yield f"  If it is wrong, drop it: {command_line(['del' if os.name == 'nt' else 'rm', *files])}"
        yield f"  To lift it for one command: UNSTATED_SKIP={rule.id}"


def list_rules(arguments: Namespace) -> int:
    """Print every written rule, as a list or as the catalogue in Markdown."""
    rules = sound_rulebook().all_rules()
    width = max((len(rule.id) for rule in rules), default=0)
    lines = (f"{rule.id:{width}}  {rule.package}{rule.versions}: {rule.why}" for rule in rules)
    print_result(
        arguments,
        {"rules": [*map(_with_evidence, rules)]},
        "\n".join(_catalogue(rules) if arguments.markdown else lines),
    )
    return 0


def check(arguments: Namespace) -> int:
    """Print the problems in the rule files, and return the exit status."""
    settings = load_settings()
    book = Rulebook(settings._replace(rules=(*settings.rules, *(Path(path).absolute() for path in arguments.paths))))
    problems, count = book.check(), len(book.all_rules())
    listed = [{"file": each.file, "line": each.line, "key": each.key, "cause": each.cause} for each in problems]
    print_result(
        arguments, {"rules": count, "problems": listed}, "\n".join(map(str, problems)) or f"{count} rules are sound."
    )
    return InputError.exit_code if problems else 0


def _catalogue(rules: list[Rule]) -> Iterator[str]:
    def cell(text: str) -> str:
        return re.sub(r"([\\|*_<>\[\]`])", r"\\\1", " ".join(text.split()))

    faults: dict[object, list[Rule]] = {}
    for rule in rules:
        faults.setdefault(_fault_of(rule), []).append(rule)
    best = [min((evidence.level(rule).name for rule in each), key=evidence.LEVELS.index) for each in faults.values()]
    counts = ", ".join(f"{count} {level}" for level, count in Counter(best).most_common())
    edges = Counter(evidence.edges(rule) for rule in rules)
    yield "# Catalogue of rules\n"
    yield "Written by `unstated rules list --markdown`. [Evidence](rules.md#proofs) is as recorded."
    yield "Rules that give the same reason, for releases or variants of one project, count as one fault.\n"
    yield f"{len(faults)} distinct faults: {counts}."
    yield f"They take {len(rules)} rules for {len({rule.package for rule in rules})} packages."
    yield f"The edges of {edges['proven']} rules are all proven, and those of {edges['partly']} partly.\n"
    yield "| Package | Rule | Fault | Breaks | Evidence | Edges |\n|---|---|---|---|---|---|"
    for rule in rules:
        name = f"[{rule.id}]({quote(rule.source, safe=':/#?=&%')})" if "://" in rule.source else rule.id
        needs = f" (needs {rule.proof.only_on})" if rule.proof and rule.proof.only_on else ""
        shown = [evidence.breaks(rule) or "", evidence.level(rule).name + needs, evidence.edges(rule) or ""]
        yield f"| {' | '.join([cell(rule.package + rule.versions), name, cell(rule.why), *shown])} |"


def _fault_of(rule: Rule) -> tuple[str, str]:
    """Return a key that is the same for the rules that describe the same fault.

    The key is the rule's `why` and its package's name up to the first hyphen, so that tensorflow and tensorflow-cpu get
    the same key.
    """
    return rule.package.partition("-")[0], rule.why


def _with_evidence(rule: Rule) -> dict[str, Any]:
    shown = {"breaks": evidence.breaks(rule), "edges": evidence.edges(rule)}
    return {**as_json(rule), "evidence": evidence.level(rule).name, **shown}


def _describe(rule: Rule, skipped: bool) -> Iterator[str]:
    yield f"{rule.id}: {rule.package}{rule.versions}{' (skipped)' if skipped else ''}"
    yield f"  {rule.why}"
    yield from (f"  {sentence}" for sentence in sentences(rule, host_platform()))
    breaks = evidence.breaks(rule)
    if breaks:
        yield f"  Without this rule, {evidence.BREAKS[breaks]}."
    yield f"  Its evidence: {evidence.level(rule).in_words}."
    yield from (f"    {edge}" for edge in evidence.on_record(rule).get("edges", ()))


def _obstacle_as_json(obstacle: Obstacle) -> dict[str, str]:
    keys = ("installer", "name", "versions", "unless", "why", "remedy", "error", "source")
    return {key: getattr(obstacle, key) for key in keys}


def _describe_obstacle(obstacle: Obstacle) -> Iterator[str]:
    exception = f", other than {obstacle.name}{obstacle.unless}" if obstacle.unless else ""
    yield f"{obstacle.name}{obstacle.versions} under {obstacle.installer}{exception}"
    yield f"  {obstacle.why} {obstacle.remedy}"
    if obstacle.error:
        yield f"  You would see: {obstacle.error}"
    if obstacle.source:
        yield f"  It is reported at {obstacle.source}"
