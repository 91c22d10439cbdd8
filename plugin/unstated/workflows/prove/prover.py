"""This module judges one rule by running its proof."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path
from typing import Callable, Final, Literal, NamedTuple

from unstated.base.console import Console
from unstated.checks.tracebacks import shows
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.gpu import find_gpu
from unstated.facts.machine.host import host_platform
from unstated.facts.machine.needs import Needs
from unstated.model.facts import Facts
from unstated.model.rules import Proof, Rule
from unstated.rulebook import Rulebook
from unstated.rulebook.evidence import FEATURE, IMPORT, INSTALL, MACHINES
from unstated.workflows.prove.edges import OPEN, WRONG, Edge, Edges
from unstated.workflows.prove.sandbox import Run, Sandbox

Result = Literal["proven", "refusal", "wrong", "unneeded", "not-run", "no-proof"]
UNNEEDED: Final = "unneeded"
NOT_RUN: Final = "not-run"
NO_PROOF: Final = "no-proof"


class Verdict(NamedTuple):
    """A verdict says what a rule's proof showed, and what came of the releases at the edges of its range."""

    result: Result
    detail: str = ""
    edges: tuple[str, ...] = ()
    open_edges: tuple[str, ...] = ()  # the edges that no run could settle
    breaks: str = ""

    @property
    def failed(self) -> bool:
        """Return whether the proof has shown the rule to be wrong or needless."""
        return self.result in (WRONG, UNNEEDED)


def _what_breaks(without_the_rule: Run) -> str:
    """Return how early a package fails without its rule: in the install, on import, or only in a feature."""
    if without_the_rule.imports:
        return FEATURE
    return IMPORT if without_the_rule.installed else INSTALL


class Prover:
    """A prover runs a proof without its rule and with it, and then, if asked, at the edges of the rule's range."""

    def __init__(
        self, book: Rulebook, console: Console, scratch: Path, *, edges: bool, everything: bool, uv: str = ""
    ) -> None:
        self._book = book
        self._edges = edges
        self._everything = everything
        self._index = Index(book.settings.cache_dir)
        self._sandbox = Sandbox(book, console, scratch, self._index, uv)

    def log_of(self, rule: Rule) -> Path:
        """Return the path of the log that holds every run of a rule's proof."""
        return self._book.settings.cache_dir / "proofs" / "logs" / f"{rule.id}.log"

    def judge(self, rule: Rule) -> Verdict:
        """Run a rule's proof, and return whether the rule is needed, sufficient and right about its range."""
        proof = rule.proof
        log = self.log_of(rule)
        if not proof:
            return Verdict(NO_PROOF, "it has no [rule.proof]")
        if proof.only_on and not self._is_on(proof.only_on):
            return Verdict(NOT_RUN, f"its proof needs {MACHINES[proof.only_on]}")
        if rule.when.platform and not any(map(Facts(host_platform(), None, {}).on, rule.when.platform)):
            return Verdict(NOT_RUN, f"it is for {' or '.join(rule.when.platform)}")
        log.unlink(missing_ok=True)
        runs: dict[object, Run] = {}
        seconds: float | None = None

        def run(each: Proof, is_in_force: bool) -> Run:
            key = each.install, is_in_force
            if key not in runs:
                runs[key] = self._sandbox.run(rule, each, log, seconds, is_in_force=is_in_force)
            return runs[key]

        start = time.monotonic()
        without = run(proof, False)
        if without.passed and self._host_has_all(rule):
            return Verdict(NOT_RUN, "this machine already has all that it supplies")
        if without.passed:
            return Verdict(UNNEEDED, "the check passes without it")
        if not shows(rule.error, without.output):
            return Verdict(WRONG, f"without it, the failure is not its `error` but: {without.last_line}")
        with_it = run(proof, True)
        breaks = _what_breaks(without)
        if proof.refused:
            is_refused = not with_it.installed and f"[{rule.id}]" in with_it.output
            return Verdict("refusal", breaks=breaks) if is_refused else Verdict(WRONG, "the install is not refused")
        if not with_it.passed:
            stage = "check" if with_it.installed else "install"
            return Verdict(WRONG, f"with it, the {stage} fails: {with_it.last_line}")
        seconds = max(90, 2 * (time.monotonic() - start))
        edges = self._edges_of(rule, proof, run)
        wrong = [edge.text for edge in edges if edge.outcome == WRONG]
        unsettled = [edge.text for edge in edges if edge.outcome == OPEN]
        texts = tuple(edge.text for edge in edges)
        return Verdict(WRONG if wrong else "proven", "; ".join(wrong), texts, tuple(unsettled), breaks)

    def _edges_of(self, rule: Rule, proof: Proof, run: Callable[[Proof, bool], Run]) -> list[Edge]:
        if not self._edges or not proof.edges:
            return []
        try:
            return list(Edges(rule, proof, self._book, self._index, run))
        except Unreachable as error:
            return [Edge(f"not tried: {error}", OPEN)]

    def _host_has_all(self, rule: Rule) -> bool:
        """Return whether a rule supplies only programs, libraries or headers, all of which the host has."""
        build = rule.build
        needs = [*rule.needs, *(build.needs if build else ())]
        more = [rule.requires, rule.constrains, rule.steps, rule.shims, build and (build.requires or build.against)]
        host = Needs(Environment.bare(Path(os.devnull)), self._book)
        return bool(needs) and not any(more) and all(map(host.met, needs))

    def _is_on(self, machine: str) -> bool:
        if machine == "gpu":
            return find_gpu(self._book) is not None
        if machine == "internet":
            return self._everything
        return sys.platform == {"windows": "win32", "macos": "darwin"}.get(machine)
