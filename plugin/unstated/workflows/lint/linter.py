"""This module lints one file, and fixes that file in memory."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Sequence

from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.model.checks import Check, Outcome
from unstated.model.findings import NOTE, WARNING, Edit, Finding
from unstated.model.source import Source
from unstated.rulebook import Rulebook
from unstated.workflows.lint.checks import CODES, MODULES, UNREAD, UNREADABLE
from unstated.workflows.lint.context import ChosenPython
from unstated.workflows.lint.coverage import gaps_in, unread_in
from unstated.workflows.lint.environments import contexts_of
from unstated.workflows.lint.merging import merged
from unstated.workflows.lint.uncertainty import downgrade_uncertain
from unstated.workflows.target import Machine

_IGNORE = re.compile(r"#\s*unstated:\s*ignore\b(?:\[([^\]]*)\])?")
_ROUNDS = 50


@dataclass
class Linter:
    """A linter runs the selected checks on files. Its fixes stay in memory, for the caller to write."""

    book: Rulebook
    machine: Machine
    solve: bool = False
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    timeout: float = 300  # seconds, for the solves of one file
    pythons: dict[Path, ChosenPython] = field(default_factory=dict)  # the one that each file was judged for, and why
    checks: dict[Path, list[Check]] = field(default_factory=dict)  # whether each file was read, and what it hides
    # Fixes are made here, and written by the caller.
    originals: dict[Path, Source] = field(default_factory=dict)
    edited: dict[Path, Source] = field(default_factory=dict)
    fixed: int = 0

    def _read(self, path: Path) -> Source:
        key = path.resolve()
        if key not in self.originals:
            self.originals[key] = read_source(path)
        return self.edited.get(key, self.originals[key])

    def lint(self, path: Path) -> list[Finding]:
        """Return the file's findings, and note in `checks` how much of it they cover."""
        reading = Reading(self._read, self.machine.platform or host_platform())
        try:
            contexts = list(contexts_of(path, reading, self.book, self.machine))
        except Unreadable as error:
            self.checks[path] = [Check(str(path), Outcome.NOT_RUN, error.cause)]
            return [UNREADABLE.at(error.place, error.cause)]
        checks = self.checks[path] = []
        found: dict[object, Finding] = {}
        for refusal in (each for context in contexts for each in unread_in(context.manifest)):
            finding = UNREAD.at(refusal.place, refusal.what, WARNING)
            is_wanted = self._is_wanted(finding)
            checks.append(Check(str(refusal.place), Outcome.NOT_RUN, refusal.what, is_required=is_wanted))
            if is_wanted:
                found[refusal] = finding
        deadline = time.monotonic() + self.timeout
        with_content = [each for each in contexts if each.manifest.conda or each.manifest.pip or each.manifest.keys]
        for number, context in enumerate(with_content):
            findings: list[Finding] = []
            if self.solve:
                from unstated.workflows.lint.solving import solve

                context, findings, solving = solve(context, deadline)
                checks.append(solving)
            if not number:
                self.pythons[path] = context.chosen_python
            raw = merged([finding for module in MODULES for finding in module.check(context)], context)
            checks += context.gaps
            findings += downgrade_uncertain(raw, context)
            for finding in filter(self._is_wanted, findings):
                found.setdefault((finding.place, finding.code, finding.message), finding)
        checks += [gap for context in contexts for gap in gaps_in(context)]
        is_faulty = any(finding.severity != NOTE and finding.code != UNREAD.id for finding in found.values())
        checks.insert(0, Check(str(path), Outcome.FAILED if is_faulty else Outcome.PASSED))
        return list(found.values())

    def _is_wanted(self, finding: Finding) -> bool:
        def is_among(names: Sequence[str]) -> bool:
            return any(
                finding.code.startswith(name.upper())
                or name in (CODES[finding.code].name, finding.rule and finding.rule.id)
                for name in names
            )

        comment = _IGNORE.search(finding.place.lines.text)
        if comment and (comment.group(1) is None or is_among(re.findall(r"[\w.-]+", comment.group(1)))):
            return False
        is_selected = not self.select or is_among(self.select) or finding.code == UNREAD.id
        return is_selected and not is_among(self.ignore)

    def fix(self, path: Path, *, unsafe: bool) -> list[Finding]:
        """Apply a file's fixes, and return the findings that are left.

        This takes several rounds, since one fix can settle or uncover another finding.
        """
        findings = self.lint(path)
        seen = set()
        for _ in range(_ROUNDS):
            before = dict(self.edited)
            count = self._apply(findings, unsafe)
            state = tuple(source.text for source in self.edited.values())
            after = self.lint(path) if count else findings
            if not count or state in seen or any(finding.code == UNREADABLE.id for finding in after):
                self.edited = before
                break
            seen.add(state)
            self.fixed += count
            findings = after
        return findings

    def _apply(self, findings: list[Finding], unsafe: bool) -> int:
        """Apply one round of fixes, and return their number.

        A round changes no line twice, and adds no package twice.
        """
        chosen: list[Edit] = []
        taken: set[tuple[Path, object]] = set()
        count = 0
        for fix in (finding.fix for finding in findings if finding.fix and (unsafe or finding.fix.safe)):
            claims: set[tuple[Path, object]] = set()
            for place, text in fix.edits:
                file, lines = place.source.path.resolve(), range(place.line, place.last_line + 1)
                added = re.findall(r"\w[\w.-]*", text)[:1] if place.start == place.end else []
                claims.update((file, claim) for claim in [*lines, *added])
            if taken.isdisjoint(claims):
                taken |= claims
                chosen += fix.edits
                count += 1
        for place, text in sorted(chosen, key=lambda edit: (edit.place.start, edit.place.end), reverse=True):
            source = self._read(place.source.path)
            self.edited[source.path.resolve()] = replace(
                source, text=source.text[: place.start] + text + source.text[place.end :]
            )
        return count
