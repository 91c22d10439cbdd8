"""This module lints one file, and fixes that file in memory."""

from __future__ import annotations

import gc
import re
import time
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Sequence

from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.confinement import require_within_reach
from unstated.facts.manifests.entries import Entry, Manifest, Reading
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.model.checks import Check, Outcome
from unstated.model.findings import NOTE, WARNING, Edit, Finding
from unstated.model.source import Source
from unstated.rulebook import Rulebook
from unstated.workflows.lint.checks import CODES, UNREAD, UNREADABLE
from unstated.workflows.lint.coverage import gaps_in, unread_in
from unstated.workflows.lint.installs.environments import installs_in
from unstated.workflows.lint.installs.network import Network
from unstated.workflows.lint.installs.pythons import ChosenPython
from unstated.workflows.lint.judging import judge, reports_of
from unstated.workflows.lint.reports.platforms import joined
from unstated.workflows.lint.resolving.draft import Gap
from unstated.workflows.target import Machine

_IGNORE = re.compile(r"#\s*unstated:\s*ignore\b(?:\[([^\]]*)\])?")
_ROUNDS = 50


@dataclass
class Linter:
    """A linter runs the selected checks on files. Its fixes stay in memory, for the caller to write."""

    book: Rulebook
    network: Network
    machines: Sequence[Machine]  # they differ only in their platforms
    as_of: date | None = None
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    timeout: float = 300  # seconds, for resolving one file on one platform
    pythons: dict[Path, list[ChosenPython]] = field(default_factory=dict)  # those that each file was judged for
    checks: dict[Path, list[Check]] = field(default_factory=dict)  # whether each file was read, and what it hides
    # Fixes are made here, and written by the caller.
    originals: dict[Path, Source] = field(default_factory=dict)
    edited: dict[Path, Source] = field(default_factory=dict)
    fixed: int = 0
    _last: dict[Path, tuple[object, list[Finding]]] = field(default_factory=dict)  # with the edits that it was for

    def _read_for(self, linted: Path, path: Path) -> Source:
        require_within_reach(path, linted)
        return self._read(path)

    def _read(self, path: Path) -> Source:
        key = path.resolve()
        if key not in self.originals:
            self.originals[key] = read_source(path)
        return self.edited.get(key, self.originals[key])

    def lint(self, path: Path) -> list[Finding]:
        """Return the file's findings, and note in `checks` how much of it they cover."""
        edits = {key: source.text for key, source in self.edited.items()}
        if path not in self._last or self._last[path][0] != edits:
            self._last[path] = edits, self._lint(path)
        return self._last[path][1]

    def _lint(self, path: Path) -> list[Finding]:
        checks = self.checks[path] = []
        self.pythons[path] = []
        try:
            found = joined({each.platform or host_platform(): self._lint_on(each, path) for each in self.machines})
        except Unreadable as error:
            self.checks[path] = [Check(str(path), Outcome.NOT_RUN, error.cause)]
            return [UNREADABLE.at(error.place, error.cause)]
        is_faulty = any(finding.severity != NOTE and finding.code != UNREAD.id for finding in found)
        checks.insert(0, Check(str(path), Outcome.FAILED if is_faulty else Outcome.PASSED))
        return found

    def _lint_on(self, machine: Machine, path: Path) -> list[Finding]:
        """Return the file's findings for one machine. Raise Unreadable if the file can't be read."""
        reading = Reading(partial(self._read_for, path), machine.platform or host_platform())
        every = list(installs_in(path, reading, self.book, machine, self.as_of))
        checks = self.checks[path]
        findings = []
        for refusal in (each for install, _ in every for each in unread_in(install.manifest)):
            findings.append(UNREAD.at(refusal.place, refusal.what, WARNING))
            checks.append(Check(str(refusal.place), Outcome.NOT_RUN, refusal.what, self._is_wanted(findings[-1])))
        deadline = time.monotonic() + self.timeout
        gaps: dict[Gap, dict[str, Entry]] = {}
        with_content = [each for each in every if _has_content(each.install.manifest)]
        for number, described in enumerate(with_content):
            if self.network.has_read_packages:
                gc.collect()  # the last environment's survey is large, and has cycles
            judgement = judge(described, self.network, deadline, self._is_selected)
            if not number:
                self.pythons[path].append(judgement.python)
            findings += judgement.findings
            checks += judgement.checks
            for gap, lines in judgement.gaps.items():
                gaps[gap] = {**gaps.get(gap, {}), **lines}
        for cause in self.network.stale() if any(each.install.manifest.pip for each in every) else ():
            entry = next(entry for install, _ in every for entry in install.manifest.pip)
            gaps.setdefault(Gap(cause, is_outage=True), {"": entry})
        for report in reports_of(gaps, self.network.reach):
            if isinstance(report, Check):
                checks.append(report)
            else:
                findings.append(report)
        checks += [gap for install, _ in every for gap in gaps_in(install.manifest)]
        return list(filter(self._is_wanted, findings))

    def _is_selected(self, finding: Finding) -> bool:
        return not self.select or _is_among(finding, self.select) or finding.code == UNREAD.id

    def _is_wanted(self, finding: Finding) -> bool:
        comment = _IGNORE.search(finding.place.lines.text)
        if comment and (comment.group(1) is None or _is_among(finding, re.findall(r"[\w.-]+", comment.group(1)))):
            return False
        return self._is_selected(finding) and not _is_among(finding, self.ignore)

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


def _has_content(manifest: Manifest) -> bool:
    return bool(manifest.conda or manifest.pip or manifest.keys)


def _is_among(finding: Finding, names: Sequence[str]) -> bool:
    """Return whether one of some names is a finding's code, a prefix or the name of that code, or its rule's id."""
    own = CODES[finding.code].name, finding.rule and finding.rule.id
    return any(finding.code.startswith(name.upper()) or name in own for name in names)
