"""This is the one repair loop. The pip hook, the conda plugin, `fix` and `setup` all cure their findings through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.executor import history
from unstated.executor.actions import enforce
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.planner.actions import Match, RestoreFiles
from unstated.repair.changes import unmet

_SPARE_ROUNDS = 10  # for the findings that show only once others are cured


class Cure(NamedTuple):
    """A cure is the set of inferred rules that should make some findings go away."""

    matches: Sequence[Match]
    findings: Sequence[Finding]
    reinstalls: Sequence[RestoreFiles] = ()  # for packages whose files another package has overwritten


class Repair(ABC):
    """A repair runs the loop. A subclass says which rules cure a finding, and how to see whether they have."""

    def __init__(self, session: Session, policy: UpgradePolicy) -> None:
        self.session = session
        self.policy = policy

    def run(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Cure as many findings as can be cured, and return those that are left.

        All cures are tried in one change. If that fails, it is taken back and each cure is tried alone, so that one bad
        cure does not cost the others. A dry run announces the first change and stops.
        """
        is_one_by_one = False
        for _ in range(_SPARE_ROUNDS + 2 * len(findings)):
            cures = self.cures_for(findings) if findings else []
            if not cures:
                break
            if is_one_by_one:
                cures = cures[:1]
            try:
                findings = self._change(cures, findings)
            except _TakenBack as failure:
                if len(cures) == 1:
                    self.give_up(cures[0], failure.cause)
                is_one_by_one = True
            if self.session.dry_run:
                break
        return findings

    def _change(self, cures: Sequence[Cure], findings: Sequence[Finding]) -> Sequence[Finding]:
        """Put the cures' rules in force, and return the findings afterwards. Raise _TakenBack if that fails."""
        session = self.session
        matches = [match for cure in cures for match in cure.matches]
        actions = [action for match in matches for action in unmet(match, session.snapshot)]
        moved = [action.spec.name for action in actions]
        before = session.snapshot.owners.packages
        learned = session.book.learned
        self.prepare(moved, findings)
        try:
            reinstalls = [action for cure in cures for action in cure.reinstalls]
            enforce(session, matches, [*actions, *reinstalls], self.policy.plus(moved))
            if session.dry_run:
                return findings
            left = self.look_again(cures)
        except UnstatedError as error:
            rule_ids = [match.rule.id for match in matches]
            self.take_back(before, rule_ids, error)
            session.book.assume(rule for rule in learned if rule.id in rule_ids)
            raise _TakenBack(error) from None
        self.policy = self.policy.plus(history.differences(before, session))
        self.keep(matches)
        return left

    @abstractmethod
    def cures_for(self, findings: Sequence[Finding]) -> Sequence[Cure]:
        """Return the cures that are worth a try. A cure that has been given up must not be returned again."""

    @abstractmethod
    def look_again(self, cures: Sequence[Cure]) -> Sequence[Finding]:
        """Return the findings after a change. Raise UnstatedError if the change has not helped or has done harm."""

    @abstractmethod
    def give_up(self, cure: Cure, error: UnstatedError) -> None:
        """Note that a cure has failed when tried alone. The change has been taken back by then."""

    @abstractmethod
    def keep(self, matches: Sequence[Match]) -> None:
        """Store the rules of a change that has helped, so that later installs keep them too."""

    def prepare(self, moved: Sequence[str], findings: Sequence[Finding]) -> None:  # noqa: B027
        """Note what `look_again` will compare with, before the named packages change."""

    def take_back(self, before: Mapping[str, Package], rule_ids: Sequence[str], error: UnstatedError) -> None:
        """Restore the packages that the environment had before a failed change, and switch that change's rules off."""
        self.session.refresh()
        history.restore(self.session, history.differences(before, self.session), rule_ids)


class _TakenBack(Exception):
    """A change has failed, and the environment is as it was before."""

    def __init__(self, cause: UnstatedError) -> None:
        super().__init__(cause)
        self.cause = cause
