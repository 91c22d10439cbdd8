"""This module implements `unstated rules prove`."""

from __future__ import annotations

import json
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from datetime import date
from typing import Any

from unstated.base.console import Console, json_without_secrets
from unstated.base.errors import InputError
from unstated.base.storage import read_json, scratch_folder, write_atomically
from unstated.commands.reporting import print_result, print_text
from unstated.facts.machine.host import host_platform
from unstated.facts.machine.project import UV, find_program
from unstated.model.rules import Rule
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook, evidence
from unstated.workflows.prove.prover import NO_PROOF, NOT_RUN, Prover, Verdict
from unstated.workflows.target import sound_rulebook


def prove(arguments: Namespace) -> int:
    """Run the chosen rules' proofs and print each verdict. Return 1 if any rule is wrong or unneeded."""
    book, console = sound_rulebook(), Console()
    uv = (find_program(UV) or "") if arguments.uv else ""
    if arguments.uv and not uv:
        raise InputError("--uv needs uv on PATH")
    with scratch_folder() as scratch:
        prover = Prover(book, console, scratch, edges=not arguments.no_edges, everything=arguments.internet, uv=uv)
        return _prove(prover, book, console, arguments)


def _prove(prover: Prover, book: Rulebook, console: Console, arguments: Namespace) -> int:
    results: list[tuple[Rule, Verdict, dict[str, Any]]] = []
    for rule in _chosen(book, arguments.ids):
        verdict, run = _judged(rule, prover, book, arguments)
        results.append((rule, verdict, run))
        lines = [": ".join(filter(None, [rule.id, verdict.result, verdict.detail]))]
        lines += [f"  edge: {edge}" for edge in verdict.edges]
        if verdict.failed:
            lines.append(f"  log: {prover.log_of(rule)}")
        if arguments.json:
            console.say(lines[0])
        else:
            print_text("\n".join(lines))
    if arguments.record:
        _record(results, book)
    listed = [{"id": rule.id, "result": v.result, "detail": v.detail, **_shown(v)} for rule, v, _ in results]
    counts = Counter(verdict.result for _, verdict, _ in results).most_common()
    print_result(
        arguments, {"rules": listed}, ", ".join(f"{n} {result}" for result, n in counts) or "There are no rules."
    )
    return int(any(verdict.failed for _, verdict, _ in results))


def _record(results: list[tuple[Rule, Verdict, dict[str, Any]]], book: Rulebook) -> None:
    """Save the result of each proof that ran in the evidence file of its rule's folder.

    If a proof has failed, the rule's earlier entry is deleted instead.
    """
    known = {rule.id for rule in book.all_rules()}
    for folder in {rule.file.parent for rule, _, _ in results}:
        ran = [(rule, verdict, run) for rule, verdict, run in results if run and rule.file.parent == folder]
        entries = {rule.id: None if verdict.failed else {**run, **_shown(verdict)} for rule, verdict, run in ran}
        evidence.record(folder, entries, known)


def _shown(verdict: Verdict) -> dict[str, Any]:
    return {"breaks": verdict.breaks or None, "edges": verdict.edges, "open_edges": verdict.open_edges}


def _chosen(book: Rulebook, names: list[str]) -> list[Rule]:
    rules = book.all_rules()
    found = {
        name: [r for r in rules if r.id == name] or [r for r in rules if r.package == canonical(name)] for name in names
    }
    unknown = [name for name in names if not found[name]]
    if unknown:
        raise InputError(f"no rule or package is called {' or '.join(unknown)}; `unstated rules list` shows them")
    return list({rule.id: rule for name in names for rule in found[name]}.values()) if names else rules


def _judged(rule: Rule, prover: Prover, book: Rulebook, arguments: Namespace) -> tuple[Verdict, dict[str, Any]]:
    """Return a rule's verdict, with the facts of its run if the proof ran.

    Each result is saved at once, for `--resume`.
    """
    fingerprint = evidence.fingerprint(rule)
    saved = book.settings.cache_dir / "proofs" / "results" / f"{fingerprint}.json"
    with suppress(KeyError, TypeError):
        earlier = read_json(saved)
        if arguments.resume and (earlier["with_edges"] or arguments.no_edges):
            return Verdict(*earlier["verdict"]), earlier["run"]
    verdict = prover.judge(rule)
    if verdict.result in (NOT_RUN, NO_PROOF):
        return verdict, {}
    run = {"fingerprint": fingerprint, "date": date.today().isoformat(), "platform": host_platform()}
    if arguments.uv and rule.proof and rule.proof.installer == "pip":
        run["by"] = UV
    result = {"verdict": verdict, "run": run, "with_edges": not arguments.no_edges}
    write_atomically(saved, json.dumps(json_without_secrets(result)))
    return verdict, run
