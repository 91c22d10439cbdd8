"""This module turns the output of a failed build into a rule for the next try."""

from __future__ import annotations

import re
from itertools import product
from pathlib import Path

from unstated.base.storage import read_text
from unstated.checks.symptoms import cure_of, diagnose, explanation, of_its_day
from unstated.facts.index.client import Unreachable
from unstated.facts.machine.needs import program_version
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.rules import BuildSettings, Rule
from unstated.model.specs import Need, Spec
from unstated.model.versions import contains, overlap
from unstated.rulebook.learned import about

_MOST = 5  # retries of one build
_COMPILER_ERROR = re.compile(r"(?m)^.{0,400}:\d+:\d+: (fatal )?error: .*")
# Such an error comes from a missing header, or from the release of Python or of a package, whatever the compiler.
_ABOUT_PYTHON = re.compile(
    r"fatal error|#error|\b_?Py[A-Z_]|NPY_|__[pP]yx|site-packages|\b(at|c10|torch)::|\bAT_|\bTH[C_A-Z]"
)


class Retries:
    """This class infers rules from the failed builds of one package, and puts each in force for the next try."""

    def __init__(self, session: Session, package: Package, *, is_private: bool, written_on: str = "") -> None:
        """Start with no rules. A package that `is_private` comes from a folder or an address, so no index knows it.

        `written_on` is the date of the user's own project, if that is the package.
        """
        self._written_on = written_on
        self._session = session
        self._package = package
        self._is_private = is_private
        self.rules: list[Rule] = []
        self.advice = ""  # what to do about a failure for which no rule could be inferred

    def learn_from(self, log: Path) -> bool:
        """Infer a new rule from a failed build's log, and return whether there is one.

        If there is, it is now in force, and the user has been shown the failure.
        """
        session, book = self._session, self._session.book
        if not book.settings.infer:
            return False
        output = read_text(log)
        causes = diagnose(output, book, session.snapshot.facts, building=True)
        if all(cure_of(cause).build for cause in causes):
            causes += of_its_day(output, self._released(), book, session.snapshot.facts.python)
        causes += self._older_compiler(output)
        known = book.rules_for(self._package.name)
        for rule in (about(self._package, cure_of(cause)) for cause in causes if len(self.rules) < _MOST):
            if rule.build and not book.is_skipped(rule) and all(_adds_to(rule, other) for other in known):
                self.rules.append(rule)
                book.assume([rule])
                session.refresh()
                session.runner.tell_failure(f"{self._package} could not be built", log, self._package.name)
                session.console.say(f"trying {self._package} again: {rule.why} [{rule.id}]")
                return True
        self.advice = "".join(f"{explanation(each, book)}\n" for each in causes[:1] if not cure_of(each).build)
        return False

    def _older_compiler(self, output: str) -> list[Finding]:
        """Return a cause that asks for a compiler of the project's day, if a newer one has refused its code."""
        session = self._session
        need = session.book.builds.compiler_of(self._written_on) if self._written_on else None
        first = _COMPILER_ERROR.search(output)
        if not need or not first or _ABOUT_PYTHON.search(first[0]) or not session.snapshot.facts.on("linux"):
            return []
        usual = session.snapshot.needs.find(Need(need.name))
        if usual and contains(need.versions, program_version(usual) or "0"):
            return []
        why = f"Its code may need a compiler of its day, {self._written_on}."
        rule = Rule("older-compiler", "", why, build=BuildSettings(needs=(need,)))
        return [Finding(rule.id, why, rule=rule)]

    def _released(self) -> str:
        if self._is_private:
            return ""
        try:
            files = self._session.index.files(self._package.name)
        except Unreachable:
            return ""
        return min((file.uploaded for file in files if file.version == self._package.version), default="")

    def keep(self) -> None:
        """Store the rules under which the build has succeeded."""
        for rule in self.rules:
            self._session.book.remember(rule, self._session.environment.state, everywhere=not self._is_private)


def _adds_to(new: Rule, old: Rule) -> bool:
    """Return whether a new build rule neither repeats nor contradicts an old one."""
    pairs = product(_build_requirements(new), _build_requirements(old))
    is_at_odds = any(one.name == other.name and not overlap(one.versions, other.versions) for one, other in pairs)
    return new.id != old.id and new.build != old.build and not is_at_odds


def _build_requirements(rule: Rule) -> list[Spec]:
    return [*map(Spec.parse, rule.build.requires)] if rule.build else []
