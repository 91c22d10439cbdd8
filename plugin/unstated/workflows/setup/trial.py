"""Checks an environment against its project, and says how each check has ended."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.console import counted
from unstated.base.processes import end_of
from unstated.checks.imports import IMPORT_FAILS
from unstated.checks.judge import UNDECLARED
from unstated.checks.project.code import Use
from unstated.checks.standard_library import is_standard
from unstated.checks.tracebacks import last_error
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome, is_success
from unstated.model.facts import THE_COMMAND, Package
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.model.rules import Rule
from unstated.model.source import Place
from unstated.model.versions import NEWEST
from unstated.rulebook import Rulebook
from unstated.rulebook.learned import inferred_rule
from unstated.workflows.setup.checks import Failure, failing_uses
from unstated.workflows.setup.project_files import Evidence

_PROJECT = Package(THE_COMMAND, NEWEST)
_IMPORTS, _COMMAND = "what its main code imports", "the command"


def is_absent(failure: Failure) -> bool:
    """Tells whether the module that the project imports is not there at all."""
    return failure.absent == failure.use.module.partition(".")[0]


@dataclass
class Trial:
    """The project's imports and the user's command have been tried with these results. None stands for not yet."""

    evidence: Evidence
    command: Sequence[str]
    failures: list[Failure] = field(default_factory=list)
    tried: Sequence[Use] | None = None
    command_error: str | None = None
    obstacle: str = ""  # why the command can't even start in the environment, which no other date would change
    _book: Rulebook | None = None

    def try_imports(self, session: Session) -> None:
        self._book = session.book
        if session.book.settings.verify:
            self.tried = [use for use in self.evidence.code.uses if use.steers or not is_standard(use.module)]
            self.failures = failing_uses(self.tried, session)

    def run_command(self, session: Session, seconds: float) -> bool:
        """Runs it in the project's folder, and tells whether it has passed."""
        self._book = session.book
        self.obstacle = _obstacle_to(self.command[0], session, self.evidence.folder)
        if self.obstacle:
            self.command_error = self.obstacle
            return False
        log, variables = session.runner.log("command"), {"VIRTUAL_ENV": str(session.environment.prefix)}
        session.console.say("running the command")
        ended = session.runner.run(self.command, log, variables, seconds, self.evidence.folder)
        why = "it was stopped, since the time had run out" if ended.stopped else last_error(end_of(log)) or "it fails"
        self.command_error = "" if ended else why
        return bool(ended)

    @property
    def lacked(self) -> str:
        """Names the module for want of which the command has failed."""
        if self.obstacle:
            return self.command[0] if self.command[0].isidentifier() else ""
        return "".join(re.findall(r"No module named '?([\w.]+)", self.command_error or "")[:1])

    @property
    def faults(self) -> list[Failure]:
        """Lists the uses that were tried and have failed."""
        return [each for each in self.failures if each.outcome is Outcome.FAILED]

    @property
    def curable(self) -> list[Failure]:
        """Lists the faults that steer the search, less the modules that are not there at all."""
        return [each for each in self.faults if each.use.steers and not is_absent(each)]

    def findings(self) -> list[Finding]:
        return [self._finding(each) for each in self.faults]

    def curable_findings(self) -> list[Finding]:
        return [self._finding(each) for each in self.curable]

    def command_findings(self) -> list[Finding]:
        """Return a finding for the module or program that the command has lacked, if it has failed for want of one."""
        if not self.lacked:
            return []
        rule = self._rule(self.lacked, "the command needs it", True)
        return [Finding(UNDECLARED, self.command_error or "", package=_PROJECT, rule=rule, module=self.lacked)]

    def _rule(self, module: str, why: str, steers: bool) -> Rule | None:
        row = self._book.modules.row(module) if self._book else None
        if row and row.package and (steers or not row.by_hand):
            return inferred_rule(_PROJECT, row.package.name, why, requires=(row.package,))
        return None

    def _finding(self, failure: Failure) -> Finding:
        use = failure.use
        file, _, line = use.place.partition(":")
        return Finding(
            UNDECLARED if is_absent(failure) else IMPORT_FAILS,
            failure.error,
            ERROR if use.is_main else WARNING if use.steers else NOTE,
            Place.at(file, int(line or 0)),
            _PROJECT,
            self._rule(failure.absent, f"{use.place} imports {use.module}", use.steers),
            entry=use.module,
            module=failure.absent,
            symbol=use.name,
        )

    def checks(self) -> list[Check]:
        """Where the user has given a command, that stands for the main code."""
        found = [*self._of_imports(), *self.of_unread_files()]
        if self.command:
            outcomes = {None: Outcome.NOT_RUN, "": Outcome.PASSED}
            found.append(Check(_COMMAND, outcomes.get(self.command_error, Outcome.FAILED), self.command_error or ""))
        return found

    def verified(self, installed: Sequence[Check]) -> str | None:
        """Names what success rests on. `installed` are the checks of the install itself."""
        checks = [*installed, *self.checks()]
        if not is_success(checks):
            return None
        if self.command:
            return "command"
        has_passed = Check(_IMPORTS, Outcome.PASSED) in checks
        return "imports" if has_passed and not any(each.use.steers for each in self.faults) else None

    def problems(self, book: Rulebook) -> list[str]:
        """Words each failure once, at the first place that has it."""
        found = [f"the command fails: {self.command_error}"] if self.command_error else []
        first: dict[str, Failure] = {}
        for failure in sorted(self.faults, key=lambda each: not each.use.is_main):
            first.setdefault(failure.error, failure)
        for failure in first.values():
            is_unknown = is_absent(failure) and not book.modules.row(failure.absent)
            found.append(f"{failure}, and no table says which package has it" if is_unknown else str(failure))
        return found

    def _of_imports(self) -> Iterator[Check]:
        if not self.tried:
            why = "UNSTATED_VERIFY is off" if self.tried is None else "no code was found that imports a package"
            yield Check(_IMPORTS, Outcome.NOT_RUN, why, is_required=False)
            return
        counting = [each for each in self.failures if not each.is_excused]
        at_start = [each for each in counting if each.use.is_main]
        rest = [each for each in counting if not each.use.is_main]
        excused = [each for each in self.failures if each.is_excused]
        has_main = any(use.is_main for use in self.tried)
        counted_uses = sum(use.is_main or not has_main for use in self.tried)
        if at_start or counted_uses > sum(each.use.is_main or not has_main for each in excused):
            is_required = not self.command and (has_main or not rest)
            yield _check_of(_IMPORTS, at_start if has_main else rest, is_required=is_required)
        if rest and has_main:
            yield _check_of("what its other code uses", rest, is_required=False)
        if excused:
            yield _check_of("the imports that need a display, a network or settings", excused, is_required=False)

    def of_unread_files(self) -> Iterator[Check]:
        """Yields a check that was not run for each file that could not be read."""
        for place, why, is_main in self.evidence.unread:
            yield Check(f"the requirements in {place}", Outcome.NOT_RUN, why, is_main)
        for place, why, is_main in self.evidence.code.unread:
            yield Check(f"the imports of {place}", Outcome.NOT_RUN, why, is_main and not self.command)


def _obstacle_to(program: str, session: Session, folder: Path) -> str:
    """A program that is absent can't pass, and one that runs in another Python would show nothing of this one."""
    is_a_path = bool(os.path.dirname(program))
    found = shutil.which(str(folder / program) if is_a_path else program, path=session.runner.variables.get("PATH"))
    if not found:
        return f"there is no program {program}"
    with open(found, "rb") as file:
        start = file.read(500).decode(errors="replace")
    named = re.match(r"""#!\s*(?:/bin/sh\s+'''exec' ["']?)?(/[^\n"']*?/python[\d.]*)\b""", start)
    python = found if re.fullmatch(r"python[\d.]*(\.exe)?", os.path.basename(found)) else named and named[1]
    if python and not Path(python).parent.resolve().is_relative_to(session.environment.prefix.resolve()):
        return f"{program} is not in the environment, and {found} runs in another Python"
    return ""


def _check_of(subject: str, failures: Sequence[Failure], *, is_required: bool) -> Check:
    """One failure makes the check fail, whatever else could not be tried."""
    if not failures:
        return Check(subject, Outcome.PASSED, "", is_required)
    first = min(failures, key=lambda each: each.outcome is not Outcome.FAILED)
    more = f" (and {counted(len(failures) - 1, 'more use')})" if failures[1:] else ""
    return Check(subject, first.outcome, f"{first}{more}", is_required)
