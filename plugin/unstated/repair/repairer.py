"""Fixes what inspection is sure of: choose, change, look again, and keep the change only if the finding is gone."""

from __future__ import annotations

from typing import Callable, Iterator, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.judge import OWNED_TWICE
from unstated.checks.post_install import wanted_dependents
from unstated.checks.survey import Survey
from unstated.executor import history
from unstated.facts.index.client import Unreachable
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.specs import Spec
from unstated.model.versions import intersect, overlap
from unstated.planner.actions import Match
from unstated.repair.bounds import loosest_bound, ranges_in_extras
from unstated.repair.catalog import Catalog
from unstated.repair.changes import carry_out, command_for, unmet

_ROUNDS = 10


class Repairer:
    """Fixes the findings that `look` gives, within `policy`, and takes back a change that fails or does harm."""

    def __init__(self, session: Session, look: Callable[[Survey], list[Finding]], policy: UpgradePolicy) -> None:
        self._session, self._look, self._policy = session, look, policy
        self._catalog = Catalog(session)
        self._excuses: dict[object, str] = {}  # why each finding is left, and what to type
        self.lost_index = False
        self.left: list[Finding] = []  # the sure findings that are not fixed

    def run(self, *, may_change: bool = True) -> list[str]:
        """Returns a message for each thing that is left."""
        session, survey = self._session, self._session.snapshot.survey()
        findings, is_one_by_one = self._look(survey), False
        for _ in range(_ROUNDS + 2 * len(findings)):
            chosen = list(self._fixable(findings, survey, may_change))[: 1 if is_one_by_one else None]
            if not chosen:
                break
            try:
                self._try(chosen, survey)
            except UnstatedError as error:
                if len(chosen) == 1:
                    command = command_for(chosen[0][0], session)
                    advice = "" if command in str(error) else f"To force it: {command}"
                    self._excuse(chosen[0][1], f"Not fixed: {error}", advice)
                is_one_by_one = True
            if session.dry_run:
                self.left, findings = findings, [finding for finding in findings if finding.key in self._excuses]
                return self._messages(findings)
            survey = session.snapshot.survey()
            findings = self._look(survey)
        self.left = [finding for finding in findings if finding.sure]
        return self._messages(findings)

    def _messages(self, findings: Sequence[Finding]) -> list[str]:
        """Findings with one remedy are told as one."""
        groups: dict[tuple[str, str], list[Finding]] = {}
        for finding in (each for each in findings if each.sure or self._excuses.get(each.key)):
            groups.setdefault((finding.package.name, self._excuses.get(finding.key, "")), []).append(finding)
        messages = []
        for (_, excuse), (first, *more) in groups.items():
            head = f"{first.message} ({first.place}){f', and {len(more)} more like it' if more else ''}"
            messages.append("\n  ".join(filter(None, [head, *excuse.splitlines(), first.advice])))
        return messages

    def _excuse(self, findings: Sequence[Finding], *lines: str) -> None:
        self._excuses.update({finding.key: "\n".join(lines) for finding in findings})

    def _fixable(
        self, findings: Sequence[Finding], survey: Survey, may_change: bool
    ) -> Iterator[tuple[Match, list[Finding]]]:
        """A rule for each group of findings that one change would fix."""
        groups: dict[str, list[Finding]] = {}
        for finding in findings:
            if finding.rule and finding.code != OWNED_TWICE and finding.key not in self._excuses:
                groups.setdefault(finding.rule.id, []).append(finding)
        for everything in groups.values():
            group = [finding for finding in everything if finding.sure] or everything
            match = self._bounded(group, survey)
            if not group[0].sure and not (match and self._came_later(match, survey)):
                self._excuse(group, "")
                continue
            obstacle = match and self._obstacle(match, survey, may_change)
            if match and obstacle:
                command = command_for(match, self._session) or self._session.runner.retry
                self._excuse(group, f"Not fixed: {obstacle}. Type: {command}")
            elif match:
                yield match, group

    def _bounded(self, group: Sequence[Finding], survey: Survey) -> Match | None:
        """Their rule, with the bound that it may still lack."""
        first = min(group, key=lambda finding: not finding.provider)
        assert first.rule
        tabled = [spec for each in group if each.rule and not each.provider for spec in each.rule.constrains]
        if not first.provider:
            return Match(first.rule._replace(constrains=tuple(dict.fromkeys(tabled))), first.package)
        wanted = [(each.module, each.symbol) for each in group if each.provider]
        ranges = ranges_in_extras(survey.owners.declared(first.package), first.provider)
        if first.sure:
            self._session.console.say(f"{first.message}; reading the other releases of {first.provider.name}")
        try:
            bound = loosest_bound(
                first.provider, wanted, ranges, self._catalog, self._session.snapshot.facts.python or ""
            )
        except Unreachable as error:
            self.lost_index = True
            self._excuse(group, f"Not fixed: {error}. To try again: {self._session.runner.retry}")
            return None
        if not bound:
            self._excuse(
                group,
                f"No release of {first.provider.name} for this Python has that. Try another {first.package.name}.",
            )
            return None
        return Match(first.rule._replace(constrains=(bound, *dict.fromkeys(tabled))), first.package)

    def _came_later(self, match: Match, survey: Survey) -> bool:
        """Whether the name went only after the package's release. If so, what uses it is no dead code."""
        rule, package = match
        try:
            released = "" if survey.owners.is_from_a_url(package) else self._catalog.date_of(package)
            if rule.when.python:  # a backport, of what this Python removed
                dates = [self._session.book.table("assumptions")["python_dates"].get(rule.when.python.lstrip(">="), "")]
            elif rule.constrains and released:
                others = self._catalog.releases(survey.owners.packages[rule.constrains[0].name])
                dates = [
                    release.date
                    for release in others
                    if release.date and not rule.constrains[0].contains(release.version)
                ]
            else:
                return False
        except Unreachable:
            return False
        return bool(released and dates) and released < min(dates)

    def _obstacle(self, match: Match, survey: Survey, may_change: bool) -> str:
        session, policy, packages = self._session, self._policy, survey.owners.packages
        if not may_change:
            return "this kind of install is left as it was asked for"
        for spec in (action.spec for action in unmet(match, session)):
            pins = [pin for pin in policy.pins if pin.name == spec.name and not overlap(pin.versions, spec.versions)]
            if pins:
                return f"that takes {spec}, and you asked for {pins[0]}"
            if not policy.allows(spec, session):
                held = "you installed it by name" if session.scope.is_whole else "this command did not bring it in"
                return f"that would change {packages[spec.name]}, and {held}"
            if not overlap(intersect(policy.range_of(spec.name, session), spec.versions)):
                return f"that takes {spec}, which would break another package's requirement"
            if spec.name in packages and not self._has_usable_release(packages[spec.name], spec):
                return f"that takes {spec}, which has no build for this Python. Take an older Python, or compile it"
        return ""

    def _has_usable_release(self, package: Package, spec: Spec) -> bool:
        """An installer that compiles nothing says so itself."""
        try:
            releases = self._catalog.releases(package) if package.ecosystem.builds_from_source else []
        except Unreachable:
            return True
        return not releases or any(release.usable and spec.contains(release.version) for release in releases)

    def _try(self, chosen: Sequence[tuple[Match, list[Finding]]], survey: Survey) -> None:
        """Raises UnstatedError, with the environment as it was."""
        session, matches = self._session, [match for match, _ in chosen]
        moved = [action.spec.name for match in matches for action in unmet(match, session)]
        bystanders = wanted_dependents(survey.owners, moved)
        sound = set(bystanders).difference(root for each in survey.findings(bystanders) for root in each.reached_from)
        before, ids = survey.owners.packages, [match.rule.id for match in matches]
        replaced = set(moved).intersection(before).difference(each.package.name for each in self._look(survey))
        known = {rule.id: rule for rule in session.book.learned}
        try:
            carry_out(session, matches, self._policy.plus(moved))
            if session.dry_run:
                return
            after = session.snapshot.survey()
            left = self._look(after)
            if {each.key for each in left} & {each.key for _, group in chosen for each in group}:
                raise UnstatedError("the change did not help, and was taken back")
            harm = [finding for finding in after.findings(sound) if finding.sure]
            harm += [each for each in left if each.sure and not each.rule and each.package.name in replaced]
            if harm:
                raise UnstatedError(f"after the change, {harm[0].message}, so it was taken back")
        except UnstatedError:
            session.refresh()
            history.restore(session, history.differences(before, session), ids)
            session.book.assume(known[rule_id] for rule_id in ids if rule_id in known)
            raise
        self._policy = self._policy.plus(history.differences(before, session))
        for rule, package in matches:
            session.book.remember(rule, session.environment.state, everywhere=not survey.owners.is_from_a_url(package))
