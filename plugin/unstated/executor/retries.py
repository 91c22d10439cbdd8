"""Turns the output of a failed build into a rule for the next try."""

from __future__ import annotations

from pathlib import Path

from unstated.base.storage import read_text
from unstated.checks.symptoms import cure_of, diagnose, explanation, of_its_day
from unstated.facts.index.client import Unreachable
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.rules import Rule
from unstated.model.specs import Spec
from unstated.model.versions import overlap
from unstated.rulebook.learned import about

_MOST = 5


class Retries:
    """The rules inferred from one package's failed builds: in force for the next try, and saved by `keep`."""

    def __init__(self, session: Session, package: Package, *, is_private: bool) -> None:
        """One that `is_private` comes from a folder or an address, so no index knows it."""
        self._session, self._package, self._is_private = session, package, is_private
        self._rules: list[Rule] = []
        self.advice = ""

    def learn_from(self, log: Path) -> bool:
        """Tells whether there is something new to try. If so, its rule is in force, and the failure has been shown."""
        session, book, output = self._session, self._session.book, read_text(log)
        causes = diagnose(output, book, session.snapshot.facts, building=True) if book.settings.infer else []
        if book.settings.infer and all(cure_of(cause).build for cause in causes):
            causes += of_its_day(output, self._released(), book, session.snapshot.facts.python)
        known = book.rules_for(self._package.name)
        for rule in (about(self._package, cure_of(cause)) for cause in causes if len(self._rules) < _MOST):
            if rule.build and not book.is_skipped(rule) and all(_adds_to(rule, other) for other in known):
                self._rules.append(rule)
                book.assume([rule])
                session.refresh()
                session.runner.tell_failure(f"{self._package} could not be built", log, self._package.name)
                session.console.say(f"trying {self._package} again: {rule.why} [{rule.id}]")
                return True
        self.advice = "".join(f"{explanation(each, book)}\n" for each in causes[:1] if not cure_of(each).build)
        return False

    def _released(self) -> str:
        try:
            files = self._session.index.files(self._package.name) if not self._is_private else []
        except Unreachable:
            return ""
        return min((file.uploaded for file in files if file.version == self._package.version), default="")

    def keep(self) -> None:
        for rule in self._rules:
            self._session.book.remember(rule, self._session.environment.state, everywhere=not self._is_private)


def _adds_to(new: Rule, old: Rule) -> bool:
    """It is neither the same, nor at odds with it."""
    ours, theirs = ([*map(Spec.parse, rule.build.requires)] if rule.build else [] for rule in (new, old))
    at_odds = any(a.name == b.name and not overlap(a.versions, b.versions) for a in ours for b in theirs)
    return new.id != old.id and new.build != old.build and not at_odds
