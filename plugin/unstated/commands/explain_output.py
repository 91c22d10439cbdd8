"""This module is `unstated explain -`, which names the cause of a pasted traceback or build log."""

from __future__ import annotations

import codecs
import re
import sys
from argparse import Namespace
from typing import Iterator

from unstated.base.console import command_line
from unstated.base.errors import InputError, UnstatedError
from unstated.checks.symptoms import cure_of, diagnose, explanation, is_build_log, remedy
from unstated.checks.tracebacks import frames, last_error, last_failure, root_failure, shows, without_frames
from unstated.commands.reporting import print_result
from unstated.facts.machine.host import host_platform
from unstated.model.facts import Facts
from unstated.model.findings import Finding
from unstated.model.rule_json import as_json
from unstated.model.rules import Rule
from unstated.model.specs import canonical
from unstated.model.versions import contains
from unstated.rulebook import Rulebook
from unstated.workflows.target import sound_rulebook

_MOST = 3


def explain_output(arguments: Namespace) -> int:
    """Print the causes of the error on standard input. The text may come from any machine, so nothing else is read."""
    data = sys.stdin.buffer.read()
    text = _decoded(data).replace("\r", "")
    if not text.strip():
        raise InputError("there is nothing on standard input; pipe or paste a traceback or a build log")
    book = sound_rulebook()
    ruled = [_from_rule(rule) for rule in _rules_with_the_error(text, book)]
    read = causes_in(text, book)
    causes = [*ruled, *(_with_advice(cause, book) for cause in read if not _adds_nothing(cause, ruled))][:_MOST]
    if not causes:
        raise UnstatedError(
            f"no known cause: no rule or table knows this error: {last_error(text)}\n"
            "To search for a change under which it goes away: unstated fix -- COMMAND"
        )
    fields = [
        {
            "cause": each.message,
            "mend": "\n".join(remedy(each, book)),
            "rule": as_json(cure_of(each)._replace(proof=None)),
        }
        for each in causes
    ]
    print_result(
        arguments, {"causes": fields}, "\n\n".join(explanation(each, book).replace("\n", "\n  ") for each in causes)
    )
    return 0


def causes_in(text: str, book: Rulebook) -> list[Finding]:
    """Return the causes of the failure that ends a text. A warning that a program has printed before it is no cause."""
    facts = Facts(host_platform(), None, {})
    if is_build_log(text):
        return diagnose(text, book, facts, building=True)
    failure = last_failure(root_failure(text))
    causes = diagnose(failure, book, facts, building=False)
    return [each for each in causes if not each.module or each.advice or _is_of_a_package(each.module, text, book)]


def _is_of_a_package(module: str, text: str, book: Rulebook) -> bool:
    """Return whether a module that lacks a part is an installed package's, and neither the user's own nor shadowed."""
    top = re.escape(module.partition(".")[0])
    if re.search(rf"-packages[/\\]{top}\b", text):
        return True
    return bool(book.modules.row(module)) and not re.search(rf"[/\\]{top}\.py\b", text)


def _decoded(data: bytes) -> str:
    """Decode a log as UTF-8, or as UTF-16 where it has that byte-order mark, as PowerShell's redirected output does."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def _rules_with_the_error(text: str, book: Rulebook) -> Iterator[Rule]:
    """Yield the rules whose error is in a text. Many packages share an error, so the text must name the package too."""
    folders = {part for file, _ in frames(text) for part in re.split(r"[/\\]", file)}
    words = {canonical(word) for word in (*folders, *re.findall(r"[\w-]+", without_frames(text)))}
    rows = (book.modules.row(folder) for folder in folders)
    words.update(row.package.name for row in rows if row and row.package)
    versions = dict(re.findall(r"([\w-]+?)(?:==|-)(\d[\d.]*\d)", text.lower()))
    for rule in book.all_rules():
        is_in_range = rule.package not in versions or contains(rule.versions, versions[rule.package])
        if rule.error and rule.package in words and is_in_range and shows(rule.error, text):
            yield rule


def _from_rule(rule: Rule) -> Finding:
    advice = [f"It takes a step: {step.title or f'run `{command_line(step.run)}`'}." for step in rule.steps]
    if rule.download:
        advice.append(f"Type: {command_line(rule.download.run)}")
    advice.append(f"`unstated fix` applies the rule {rule.id}.")
    return Finding(rule.id, f"{rule.package}{rule.versions}: {rule.why}", rule=rule, advice="\n".join(advice))


def _with_advice(cause: Finding, book: Rulebook) -> Finding:
    if not cause.module or cause.advice:
        return cause
    row = book.modules.row(cause.module)
    name = row.package.name if row and row.package else cause.module.partition(".")[0]
    return cause._replace(
        advice=f"Most likely {name} is too new, or else too old. To find the bound: unstated fix -- COMMAND"
    )


def _adds_nothing(cause: Finding, ruled: list[Finding]) -> bool:
    """Return whether the rule of a finding in `ruled` already covers every package and need in a cause's cure."""

    def asked(rule: Rule) -> set[str]:
        return {spec.name for spec in (*rule.requires, *rule.constrains)} | {need.name for need in rule.needs}

    return not cure_of(cause).build and any(asked(cure_of(cause)) <= asked(cure_of(each)) for each in ruled)
