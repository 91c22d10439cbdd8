"""This module checks an environment against its project, and says how each check has ended."""

from __future__ import annotations

import math
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Literal, Sequence

from unstated.base.console import counted
from unstated.base.processes import end_of
from unstated.checks.imports import ImportCheck, is_excused
from unstated.checks.judge import UNDECLARED
from unstated.checks.project.code import Use
from unstated.checks.project.layout import is_test_file
from unstated.checks.project.runner_uses import runner_uses
from unstated.checks.project.suite_output import SuiteOutput, read_output
from unstated.checks.project.uses import failing_uses, uses_worth_trying
from unstated.checks.standard_library import is_standard
from unstated.checks.symptoms import missing_modules
from unstated.checks.tracebacks import last_error
from unstated.checks.verdicts import Verdicts
from unstated.facts.machine.installed import distributions
from unstated.installers.runner import Runner
from unstated.model.checks import Check, Outcome, is_success
from unstated.model.findings import ERROR, NOTE, Finding
from unstated.model.target_python import TargetPython
from unstated.rulebook import Rulebook
from unstated.workflows.setup.project_files import ProjectFiles
from unstated.workflows.setup.suite_evidence import command_findings, rule_for_listed

_IMPORTS = "what its main code imports"
_COMMAND = "the command"
STOPPED = "it was stopped, since the time had run out; --budget SECONDS gives it more"
_BEFORE_A_CRASH = re.compile(r"(?m)^INTERNALERROR> ?")  # pytest puts this before each line of its own traceback
_NO_SUCH_FILE = re.compile(r"(?i)no such file|file (or directory )?not found")
# A bare name may be a program's, and an absolute path may lie in a package.
_LACKS_DATA = re.compile(r"\w+Error: \[Errno 2\] No such file or directory: u?'([\w.][^':]*/[^']+)'")
_LACKS_ARGUMENTS = re.compile(r"error: the following arguments are required: |^Error: Missing (argument|option) ")


@dataclass
class Trial:
    """A trial tries the project's imports and the user's command in an environment, and keeps the latest results."""

    project: ProjectFiles
    command: Sequence[str]
    is_untouched: bool = False  # the environment holds only what we have installed, so an earlier verdict may do
    tried: Sequence[Use] | None = None  # None until the imports have been tried
    command_outcome: Outcome = Outcome.NOT_RUN
    command_error: str = ""  # why the command has failed, if it has
    start_error: str = ""  # why the command can't even start in the environment, which no other date would change
    cut_by: str = ""  # why no check has been made on the environment as it is now, if none has
    _failures: list[Finding] = field(default_factory=list)  # the uses that have failed, or could not be tried
    output: SuiteOutput = field(default_factory=SuiteOutput)  # what the failed command has said of a test run
    _lacked: list[Finding] = field(default_factory=list)  # the packages that the failed command has shown a need of
    _of_tests: set[tuple[str, str]] = field(default_factory=set)  # the modules and names that a test run starts with

    def try_imports(self, runner: Runner, book: Rulebook) -> None:
        """Test the project's uses of other packages by importing them, unless UNSTATED_VERIFY is off."""
        environment = runner.environment
        if book.settings.verify:
            target = TargetPython(environment.python_version or "", environment.platform())
            check = ImportCheck(environment, book, runner.variables)
            plugins = runner_uses(environment) if self.project.code.suite.has_tests else []
            self._of_tests = {*self.project.code.suite.at_collection, *((use.module, use.name) for use in plugins)}
            self.tried = uses_worth_trying([*self.project.code.uses, *plugins], target, book.modules)
            verdicts = Verdicts.of(environment, book) if self.is_untouched else None
            failures = failing_uses(self.tried, check, target.version, book.modules, verdicts=verdicts)
            failures = [each for each in failures if not self._may_be_made_by_a_test(each, book)]
            self._failures = [*map(self._with_a_listed_package, failures)]

    def _may_be_made_by_a_test(self, failure: Finding, book: Rulebook) -> bool:
        """Return whether only a test's function imports a module that nobody knows, which its fixture may write."""
        is_unknown = not (book.modules.row(failure.entry) or self.project.suite.package_for(failure.entry))
        uses = (use for use in self.tried or () if (use.module, use.name) == (failure.entry, failure.symbol))
        is_in_a_test = all(use.is_lazy and is_test_file(Path(use.file)) for use in uses)
        return failure.code == UNDECLARED and failure.severity == NOTE and is_unknown and is_in_a_test

    def _with_a_listed_package(self, failure: Finding) -> Finding:
        """Give a failure the package that the project lists elsewhere for a missing module which no table knows."""
        is_needed = failure.severity == ERROR or (failure.entry, failure.symbol) in self._of_tests
        if failure.rule or failure.code != UNDECLARED or not is_needed:
            return failure
        why = f"{failure.place} imports {failure.entry}"
        return failure._replace(rule=rule_for_listed(failure.entry, why, self.project.suite))

    def run_command(self, runner: Runner, book: Rulebook, seconds: float) -> bool:
        """Run the user's command in the project's folder, and return whether the command has passed."""
        prefix = runner.environment.prefix
        self.output = SuiteOutput(programs=[self.command[0]])  # until it has started
        self.start_error = _start_error(self.command[0], runner, prefix, self.project.folder)
        self.command_error = self.start_error or self._error_of_the_command(runner, seconds)
        self.command_outcome = Outcome.FAILED if self.command_error else Outcome.PASSED
        self._lacked = command_findings(
            self.output, self.project.suite, book.modules, distributions(runner.environment)
        )
        return not self.command_error

    def cut_short(self, why: str) -> None:
        """Discard every result, since the time has run out while the environment was changing."""
        self.cut_by = why
        self._failures = []
        self.forget_command()

    def forget_command(self) -> None:
        """Discard the command's result, because the environment has been repaired since."""
        self.command_outcome = Outcome.NOT_RUN
        self.command_error = ""

    def _error_of_the_command(self, runner: Runner, seconds: float) -> str:
        """Run the user's command, and return its last error, or nothing if it passes."""
        log = runner.log("command")
        variables = {"VIRTUAL_ENV": str(runner.environment.prefix)}
        runner.console.say("running the command")
        ended = runner.run(self.command, log, variables, seconds, self.project.folder)
        self.output = SuiteOutput() if ended else read_output(end_of(log))
        if ended:
            return ""
        if ended.stopped:
            return STOPPED
        error = last_error(_BEFORE_A_CRASH.sub("", end_of(log))) or "it fails"
        if "no tests ran" in error:  # pytest may give the reason before this summary
            error = next(iter(re.findall(r"(?m)^ERROR: .{1,300}", end_of(log))), error)
        if self.output.failures and self.output.summary not in error:
            return f"{error} ({self.output.summary})"
        return error

    @property
    def is_stopped(self) -> bool:
        """Return whether the command has been stopped for lack of time."""
        return self.command_error == STOPPED

    @property
    def lacks_its_input(self) -> bool:
        """Return whether the command has failed for want of an argument, of a file that it names, or of data."""
        error, folder = self.command_error, self.project.folder
        if self.output.failures:  # a test may do either on purpose
            return False
        words = (word.partition("::")[0].rpartition("=")[2] for word in self.command[1:])
        absent = [word for word in words if re.search(r"\w[./]\w", word) and not os.path.lexists(folder / word)]
        names_one = any(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w./-])", error) for word in absent)
        data = _LACKS_DATA.fullmatch(error)
        lacks_data = data and not os.path.lexists(folder / data[1])
        return bool(lacks_data or _LACKS_ARGUMENTS.search(error) or (names_one and _NO_SUCH_FILE.search(error)))

    @property
    def may_be_cured(self) -> bool:
        """Return whether the command has failed in a way that other packages might put right."""
        return bool(self.command_error) and not (self.start_error or self.lacks_its_input)

    @property
    def failed_tests(self) -> float:
        """Return how many of the command's tests have failed, or infinity if it has failed before any test ran."""
        if not self.command_error:
            return 0
        return self.output.failures or math.inf

    @property
    def missing_name(self) -> str:
        """Return the missing module or program that has made the command fail, or "" if that was not the cause."""
        if self.start_error:
            return self.command[0] if self.command[0].isidentifier() else ""
        return next(iter(missing_modules(self.command_error)), "")

    def findings(self) -> list[Finding]:
        """Return a finding for each use of a package that has surely failed.

        checks/project/uses.py says what the findings' fields hold.
        """
        return [each for each in self._failures if each.sure]

    def curable_findings(self) -> list[Finding]:
        """Return the errors and warnings that another date or Python might cure, which excludes missing modules."""
        return [each for each in self.findings() if each.severity != NOTE and each.code != UNDECLARED]

    def faults_of_tests(self) -> list[Finding]:
        """Return the failed imports of test dependencies and plugins that another date might cure.

        The lack of a whole package is no such failure.
        """
        found = (each for each in self.findings() if self._is_of_tests(each) and not is_standard(each.entry))
        return [each for each in found if not each.module or "." in each.module or is_standard(each.module)]

    def _is_of_tests(self, failure: Finding) -> bool:
        return failure.severity == NOTE and (failure.entry, failure.symbol) in self._of_tests

    def command_findings(self) -> list[Finding]:
        """Return a finding for each module, tool and plugin whose lack has made the command fail."""
        return self._lacked

    def checks(self) -> list[Check]:
        """Return how each check has ended.

        If the user has given a command, that must pass in place of the imports that run when the project starts.
        """
        found = [*self._of_imports(), *self.of_unread_files()]
        if self.command:
            found.append(Check(_COMMAND, self.command_outcome, self.command_error or self.cut_by))
        return found

    def verified(self, installed: Sequence[Check]) -> Literal["command", "imports"] | None:
        """Return what has verified the environment, "command" or "imports", or None if neither has.

        `installed` holds the checks of the install itself.
        """
        checks = [*installed, *self.checks()]
        if not is_success(checks):
            return None
        if self.command:
            return "command"
        has_passed = Check(_IMPORTS, Outcome.PASSED) in checks
        return "imports" if has_passed and all(each.severity == NOTE for each in self.findings()) else None

    def problems(self, book: Rulebook) -> list[str]:
        """Return a line for each distinct failure, at the first place that has it."""
        found = [f"the command fails: {self.command_error}"] if self.command_error else []
        first: dict[str, Finding] = {}
        for failure in sorted(self.findings(), key=lambda each: each.severity != ERROR):
            first.setdefault(failure.message, failure)
        for failure in first.values():
            line = f"{failure.place}: {failure.message}"
            if failure.code == UNDECLARED and failure.module in self.project.built_modules:
                line += ", which the project's own build was to give"
            elif failure.code == UNDECLARED and not book.modules.row(failure.module):
                line += ", and no table says which package has it"
            found.append(line)
        return found

    def _of_imports(self) -> Iterator[Check]:
        """Yield one check each for the imports at the project's start, the other imports, and the excused imports.

        An import is excused if it needs a display, a network or settings.
        """
        if self.cut_by:
            yield Check(_IMPORTS, Outcome.NOT_RUN, self.cut_by, is_required=not self.command)
            return
        if not self.tried:
            why = "UNSTATED_VERIFY is off" if self.tried is None else "no code was found that imports a package"
            yield Check(_IMPORTS, Outcome.NOT_RUN, why, is_required=False)
            return
        excused = [each for each in self._failures if is_excused(each)]
        counting = [each for each in self._failures if not is_excused(each)]
        at_start = [each for each in counting if each.severity == ERROR]
        rest = [each for each in counting if each.severity != ERROR]
        main_uses = sum(use.is_main for use in self.tried)
        if main_uses:
            if main_uses > sum(each.severity == ERROR for each in excused):
                yield _check_of(_IMPORTS, at_start, is_required=not self.command)
            if any(not use.steers and (use.module, use.name) in self._of_tests for use in self.tried):
                yield _check_of("what its tests import", [*filter(self._is_of_tests, rest)], is_required=False)
            if others := [each for each in rest if not self._is_of_tests(each)]:
                yield _check_of("what its other code uses", others, is_required=False)
        elif len(self.tried) > len(excused):  # with no main code, all of the code stands for it
            yield _check_of(_IMPORTS, rest, is_required=not self.command and not rest)
        if excused:
            yield _check_of("the imports that need a display, a network or settings", excused, is_required=False)

    def of_unread_files(self) -> Iterator[Check]:
        """Yield a check that was not run for each file of the project that could not be read."""
        for place, why, is_main in self.project.unread:
            yield Check(f"the requirements in {place}", Outcome.NOT_RUN, why, is_main)
        for place, why, is_main in self.project.code.unread:
            yield Check(f"the imports of {place}", Outcome.NOT_RUN, why, is_main and not self.command)


def _start_error(program: str, runner: Runner, prefix: Path, folder: Path) -> str:
    """Return why a command's program can't test the environment, or "" if it can.

    An absent program can't pass, and a program that runs in another Python would show nothing about this one.
    """
    is_a_path = bool(os.path.dirname(program))
    found = shutil.which(str(folder / program) if is_a_path else program, path=runner.variables.get("PATH"))
    if not found:
        return f"there is no program {program}"
    with open(found, "rb") as file:
        start = file.read(500).decode(errors="replace")
    named = re.match(r"""#!\s*(?:/bin/sh\s+'''exec' ["']?)?(/[^\n"']*?/python[\d.]*)\b""", start)
    python = named[1] if named else ""
    if re.fullmatch(r"python[\d.]*(\.exe)?", os.path.basename(found)):
        python = found
    if python and not Path(python).parent.resolve().is_relative_to(prefix.resolve()):
        return f"{program} is not in the environment, and {found} runs in another Python"
    return ""


def _check_of(subject: str, failures: Sequence[Finding], *, is_required: bool) -> Check:
    """Return one check that sums up some failures. The check fails if any failure is sure, and else counts as not run.

    With no failures, the check passes.
    """
    if not failures:
        return Check(subject, Outcome.PASSED, "", is_required)
    first = min(failures, key=lambda each: not each.sure)
    detail = f"{first.place}: {first.message}"
    if len(failures) > 1:
        detail += f" (and {counted(len(failures) - 1, 'more use')})"
    return Check(subject, Outcome.FAILED if first.sure else Outcome.NOT_RUN, detail, is_required)
