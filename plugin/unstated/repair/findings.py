"""This repair cures what the checks find by reading the installed files."""

from __future__ import annotations

from typing import Callable, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.in_use.evidence import KINDS
from unstated.checks.judge import OWNED_TWICE
from unstated.checks.post_install import wanted_dependents
from unstated.checks.survey import Survey
from unstated.facts.index.client import Unreachable
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.findings import WARNING, Finding
from unstated.model.pythons import release_date
from unstated.model.specs import Spec
from unstated.model.versions import intersect, overlap
from unstated.planner.actions import Match
from unstated.repair.bounds import loosest_bound, ranges_in_extras
from unstated.repair.catalog import Catalog
from unstated.repair.changes import command_for, unmet
from unstated.repair.holding_back import holding_back
from unstated.repair.loop import Cure, Repair


class FindingsRepair(Repair):
    """This repair tries each finding's rule, and keeps it if the finding goes and nothing else breaks."""

    def __init__(
        self,
        session: Session,
        policy: UpgradePolicy,
        look: Callable[[Survey], list[Finding]],
        failing_imports: Callable[[Survey, Sequence[str]], list[Finding]],
        *,
        may_change: bool,
    ) -> None:
        """Prepare to cure the findings that `look` returns. `failing_imports` really imports some packages.

        Without `may_change`, nothing is installed, and the repair only works out the commands for the user to run.
        """
        super().__init__(session, policy)
        self._look = look
        self._failing_imports = failing_imports
        self._may_change = may_change
        self._catalog = Catalog(session)
        self._excuses: dict[object, str] = {}  # by a finding's key: why it is left, and what to type
        self._sound_dependents: set[str] = set()  # the dependents of the moved packages that had no finding before
        self._sound_replaced: set[str] = set()  # the moved packages that had no finding before
        self._importable: list[str] = []  # the packages that really imported before a mend of a failure in use
        self._moved: Sequence[str] = ()
        self._sequels: dict[object, list[Match]] = {}  # by a finding's key: what the release that cures it needs
        self._has_new_sequels = False
        self.has_lost_index = False

    def messages(self, left: Sequence[Finding]) -> list[str]:
        """Word the findings that are left. Findings of one package that have the same remedy share a message."""
        groups: dict[tuple[str, str], list[Finding]] = {}
        likely = [finding for finding in left if _is_likely(finding)]
        for finding in left:
            if finding in likely:
                continue
            if self.session.dry_run and finding.key not in self._excuses:  # a real run would cure it
                continue
            excuse = self._excuses.get(finding.key, "")
            if finding.sure or excuse:
                groups.setdefault((finding.package.name, excuse), []).append(finding)
        messages = []
        for (_, excuse), (first, *more) in groups.items():
            head = f"{first.message} ({first.place})"
            if more:
                head += f", and {len(more)} more like it"
            messages.append("\n  ".join(filter(None, [head, *excuse.splitlines(), first.advice_after(excuse)])))
        return [*messages, *map(self._warning_of, likely)]

    def _warning_of(self, finding: Finding) -> str:
        """Return the one line that tells of a likely failure, and of what to type against it."""
        command = command_for(Match(finding.rule, finding.package), self.session) if finding.rule else ""
        return f"{finding.message}. If you meet that, {f'type: {command}' if command else finding.advice}"

    def cures_for(self, findings: Sequence[Finding]) -> list[Cure]:
        """Return one cure for each group of findings that share a rule, unless something forbids its change."""
        groups: dict[str, list[Finding]] = {}
        for finding in findings:
            is_open = finding.key not in self._excuses and not _is_likely(finding)
            if finding.rule and finding.code != OWNED_TWICE and is_open:
                groups.setdefault(finding.rule.id, []).append(finding)
        cures = (self._cure_for([each for each in group if each.sure] or group) for group in groups.values())
        return [cure for cure in cures if cure]

    def _cure_for(self, group: Sequence[Finding]) -> Cure | None:
        match = self._with_its_bound(group)
        if not group[0].sure and not (match and self._was_removed_later(match)):
            self._excuse(group, "")
            return None
        if not match:
            return None
        matches = [match, *self._sequels.get(group[0].key, ())]
        obstacle = next(filter(None, map(self._obstacle, matches)), "")
        companion = group[0].companion
        if companion and self._may_change and (obstacle or companion.name not in self.policy.movable):
            held_back = holding_back(group[0].package, companion, self._catalog, self.session)
            if held_back and not self._obstacle(held_back):
                return Cure([held_back], group)
            obstacle = obstacle or f"that would change {companion}, and you installed it by name"
        if obstacle:
            command = command_for(match, self.session) or self.session.runner.retry
            self._excuse(group, f"Not fixed: {obstacle}. Type: {command}")
            return None
        return Cure(matches, group)

    def prepare(self, moved: Sequence[str], findings: Sequence[Finding]) -> None:
        """Note which of the packages about to change, and of their dependents, have no finding yet.

        `look_again` uses that to detect faults that the change has caused.
        """
        survey = self.session.snapshot.survey()
        dependents = wanted_dependents(survey.owners, moved)
        broken = {root for finding in survey.findings(dependents) for root in finding.reached_from}
        self._sound_dependents = set(dependents) - broken
        at_fault = {finding.package.name for finding in findings}
        self._sound_replaced = set(moved).intersection(survey.owners.packages) - at_fault
        self._moved = moved
        in_use = [finding.package.name for finding in findings if finding.sure and finding.code in KINDS]
        users = sorted({*in_use, *dependents}) if in_use and not self.session.dry_run else []
        failing = {failure.package.name for failure in self._failing_imports(survey, users)}
        self._importable = [name for name in users if name not in failing]

    def look_again(self, cures: Sequence[Cure]) -> list[Finding]:
        """Return the findings after a change.

        Raise UnstatedError if a finding that the change should have cured remains, or if the change has caused a new
        one.
        """
        survey = self.session.snapshot.survey()
        left = self._look(survey)
        cured = {finding.key for cure in cures for finding in cure.findings}
        if any(finding.key in cured for finding in left):
            raise UnstatedError("the change did not help, and was taken back")
        harm = [finding for finding in survey.findings(self._sound_dependents) if finding.sure]
        harm += [each for each in left if each.sure and not each.rule and each.package.name in self._sound_replaced]
        harm += [each for each in left if each.sure and each.code in KINDS and _undoes(each, cures)]
        if not harm and self._importable:
            harm = self._failing_imports(survey, self._importable)
        if harm:
            self._note_sequels(cures, harm)
            raise UnstatedError(f"after the change, {harm[0].message}, so it was taken back")
        return left

    def _note_sequels(self, cures: Sequence[Cure], harm: Sequence[Finding]) -> None:
        """Note the bounds that an older release needs in its turn, so that its cure is tried once more with them."""
        key = cures[0].findings[0].key
        if len(cures) > 1 or key in self._sequels:
            return
        groups: dict[str, list[Finding]] = {}
        for finding in harm:
            if finding.rule and finding.package.name in self._moved:
                groups.setdefault(finding.rule.id, []).append(finding)
        # Taking the change back may remove a bounded package, and a bound on an absent one would ask for nothing.
        self._sequels[key] = [
            Match(rule._replace(requires=(*rule.requires, *rule.constrains), constrains=()), package)
            for rule, package in filter(None, map(self._with_its_bound, groups.values()))
        ]
        self._has_new_sequels = bool(self._sequels[key])

    def give_up(self, cure: Cure, error: UnstatedError) -> None:
        """Note why a cure's findings are left, with the command that would force its change."""
        if self._has_new_sequels:
            self._has_new_sequels = False
            return
        command = command_for(cure.matches[0], self.session)
        advice = "" if command in str(error) else f"To force it: {command}"
        self._excuse(cure.findings, f"Not fixed: {error}\n{advice}")

    def keep(self, matches: Sequence[Match]) -> None:
        """Store the rules for this environment, and for all others unless the package was installed from a URL."""
        session = self.session
        for rule, package in matches:
            is_from_an_index = not session.snapshot.owners.is_from_a_url(package)
            session.book.remember(rule, session.environment.state, everywhere=is_from_an_index)

    def _excuse(self, findings: Sequence[Finding], excuse: str) -> None:
        self._excuses.update({finding.key: excuse for finding in findings})

    def _with_its_bound(self, group: Sequence[Finding]) -> Match | None:
        """Return the match that should cure a group of findings, with its version bounds filled in.

        If a package lacks an imported module or name, its other releases are read to find a bound under which it has
        them. If there is no such bound, or the index does not answer, note the reason and return None.
        """
        session = self.session
        first = min(group, key=lambda finding: not finding.provider)
        assert first.rule
        from_tables = [spec for each in group if each.rule and not each.provider for spec in each.rule.constrains]
        bounds = tuple(dict.fromkeys(from_tables))
        if not first.provider:
            return Match(first.rule._replace(constrains=bounds), first.package)
        wanted = [(each.module, each.symbol) for each in group if each.provider]
        ranges = ranges_in_extras(session.snapshot.owners.declared(first.package), first.provider)
        if first.sure:
            session.console.say(f"{first.message}; reading the other releases of {first.provider.name}")
        try:
            bound = loosest_bound(first.provider, wanted, ranges, self._catalog, session.snapshot.facts.python or "")
        except Unreachable as error:
            self.has_lost_index = True
            self._excuse(group, f"Not fixed: {error}. To try again: {session.runner.retry}")
            return None
        if not bound:
            lack = f"No release of {first.provider.name} for this Python has that"
            self._excuse(group, f"{lack}. Try another {first.package.name}.")
            return None
        return Match(first.rule._replace(constrains=(bound, *bounds)), first.package)

    def _was_removed_later(self, match: Match) -> bool:
        """Return whether the missing name was removed after the release of the package that uses it.

        If so, the code that uses the name once ran, and is not dead code.
        """
        rule, package = match
        owners = self.session.snapshot.owners
        try:
            released = "" if owners.is_from_a_url(package) else self._catalog.date_of(package)
            if rule.when.python:  # the rule adds a backport of a module that this Python has removed
                removals = [release_date(rule.when.python.lstrip(">=")) or ""]
            elif rule.constrains and released:
                bound = rule.constrains[0]
                releases = self._catalog.releases(owners.packages[bound.name])
                removals = [each.date for each in releases if each.date and not bound.contains(each.version)]
            else:
                return False
        except Unreachable:
            return False
        return bool(released and removals) and released < min(removals)

    def _obstacle(self, match: Match) -> str:
        """Return why a rule's change may not be made, or nothing if it may."""
        if not self._may_change:
            return "this kind of install is left as it was asked for"
        session, policy = self.session, self.policy
        packages = session.snapshot.owners.packages
        for spec in (action.spec for action in unmet(match, session.snapshot)):
            pins = [pin for pin in policy.pins if pin.name == spec.name and not overlap(pin.versions, spec.versions)]
            if pins:
                return f"that takes {spec}, and you asked for {pins[0]}"
            if not policy.allows(spec, session.snapshot):
                held = "you installed it by name" if session.scope.is_whole else "this command did not bring it in"
                return f"that would change {packages[spec.name]}, and {held}"
            if not overlap(intersect(policy.range_of(spec.name, session.snapshot), spec.versions)):
                return f"that takes {spec}, which would break another package's requirement"
            if spec.name in packages and not self._has_usable_release(packages[spec.name], spec):
                return f"that takes {spec}, which has no build for this Python. Take an older Python, or compile it"
        return ""

    def _has_usable_release(self, package: Package, spec: Spec) -> bool:
        """Return whether a release within the spec needs no long compile. Return True if that can't be determined."""
        if not package.ecosystem.builds_from_source:
            return True
        try:
            releases = self._catalog.releases(package)
        except Unreachable:
            return True
        return not releases or any(release.usable and spec.contains(release.version) for release in releases)


def _is_likely(finding: Finding) -> bool:
    """Return whether a finding is of a failure in use that is worth a warning, and too unsure for a change."""
    return finding.severity == WARNING and not finding.sure


def _undoes(finding: Finding, cures: Sequence[Cure]) -> bool:
    """Return whether a finding asks for a release that one of the cures has just ruled out."""
    applied = [spec for cure in cures for match in cure.matches for spec in match.rule.constrains]
    wanted = finding.rule.constrains if finding.rule else ()
    return any(old.name == new.name and not overlap(old.versions, new.versions) for old in applied for new in wanted)
