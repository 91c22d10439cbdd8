"""One command's work on one environment: its read-only inputs, and the view of the environment that follows."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Collection, Mapping, Sequence

from unstated.base.console import Console, can_ask
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended, ends_in_failure, run_logged, tail_of
from unstated.base.settings import as_variables
from unstated.base.storage import write_atomically
from unstated.checks.owners import Owners
from unstated.checks.sonames import with_sonames
from unstated.checks.survey import Survey
from unstated.facts.index.client import Index
from unstated.facts.machine.activation import activated
from unstated.facts.machine.environment import Environment, fix_command
from unstated.facts.machine.host import job_count
from unstated.facts.machine.indexes import index_variables
from unstated.facts.machine.installed import facts_of
from unstated.facts.machine.journal import Journal
from unstated.facts.machine.needs import Needs
from unstated.model.facts import Facts, Package
from unstated.model.rules import Rule
from unstated.planner.actions import Require
from unstated.planner.plan import Plan, make_plan
from unstated.rulebook import Rulebook

PLACEHOLDER = re.compile(r"\{(prefix|site|python|here|jobs|architectures)\}")
_FAILED_LOGS = 10  # of each name
_VIEWS = ("_sonames", "plan", "journal", "needs", "owners", "variables", "_locked")


@dataclass(frozen=True)
class Session:
    """The views are read on first use, and again after `refresh`. The one output is `announced`."""

    environment: Environment
    book: Rulebook
    console: Console
    changed: frozenset[str] | None = None  # what an install has just touched; None under `unstated fix`
    dry_run: bool = False
    pip_settings: Mapping[str, str] = field(default_factory=dict)  # the install's index options, as PIP_* variables
    pins: Sequence[str] = ()  # the install's, which hold for the pips that we start too
    no_deps: bool = False
    excused: Collection[str] = ()  # the rules that have given way to the install's request, with a warning
    announced: list[str] = field(default_factory=list, init=False)
    recording: list[bool] = field(default_factory=list, init=False)  # not empty while a fix is being recorded

    def __post_init__(self) -> None:
        self.book.enter(self.environment.state)

    @cached_property
    def _sonames(self) -> tuple[Facts, list[str]]:
        facts = facts_of(self.environment, self.book)
        looked_into = [package for package in facts.packages.values() if self.concerns(package.name)]
        found, skipped = with_sonames(looked_into, self.environment, self.book)
        return facts._replace(packages={**facts.packages, **{package.name: package for package in found}}), skipped

    @property
    def facts(self) -> Facts:
        return self._sonames[0]

    @property
    def skipped_files(self) -> list[str]:
        return self._sonames[1]

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.facts, self.book)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.environment)

    @cached_property
    def needs(self) -> Needs:
        return Needs(self.environment, self.book)

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.environment, self.book, self.facts.packages)

    @cached_property
    def variables(self) -> dict[str, str]:
        untouched = {"PYTHONDONTWRITEBYTECODE": "1"} if self.dry_run else {}
        return {
            **activated(self.environment),
            **as_variables(self.book.settings._replace(strict=False)),
            **({"UNSTATED_SYSTEM": "auto"} if self.console.yes and self.book.settings.system == "ask" else {}),
            **self.index_settings,
            **untouched,
        }

    @cached_property
    def index_settings(self) -> Mapping[str, str]:
        return self.pip_settings or index_variables(self.environment)

    @cached_property
    def index(self) -> Index:
        return Index(self.book.settings.cache_dir, variables=self.index_settings, prefix=self.environment.prefix)

    def refresh(self) -> None:
        """Forget what was read: something has been installed."""
        for name in _VIEWS:
            vars(self).pop(name, None)

    def survey(self) -> Survey:
        return Survey(self.environment, self.book, self.facts.packages)

    def concerns(self, *names: str) -> bool:
        """An install answers for the packages that it touched; `unstated fix` for all."""
        return self.changed is None or not self.changed.isdisjoint(names)

    @property
    def edits_project(self) -> bool:
        """Whether fixes go into a project's file. That takes its tool, and somebody's consent."""
        project, may_agree = self.environment.project, self.console.yes or self.console.edits or self.dry_run
        return bool(project and project.program and (may_agree or self.console.can_ask()))

    def is_locked(self, action: Require) -> bool:
        """Whether the project's lock keeps it too. If not, the next sync may take it away."""
        versions = self._locked.get(action.spec.name, ()) if self._locked else None
        if versions is None or action.match.package.name not in self._locked:
            return True
        is_covered = action.spec.name not in self.facts.packages
        return is_covered or any(map(action.spec.contains, versions)) or not (versions or action.required)

    @cached_property
    def _locked(self) -> Mapping[str, Sequence[str]]:
        project = self.environment.project
        return (project.locked() if project and self.edits_project else None) or {}

    def ready(self, package: Package) -> bool:
        """Whether the package has all the packages that its rules ask for."""
        return all(action.match.package.name != package.name for action in self.plan.unmet)

    def begin(self, action: str) -> bool:
        """Announce an action, and tell whether to carry it out."""
        self.announced.append(action)
        self.console.say(f"would {action}" if self.dry_run else f"going to {action}")
        return not self.dry_run

    @property
    def retry(self) -> str:
        """The command to type next."""
        return fix_command(self.environment, *[] if can_ask() else ["--yes"])

    def expand(self, text: str, rule: Rule, gigabytes_each: float = 1) -> str:
        """Only our own placeholders are filled in, so Python source with braces can stand in a command."""
        values = {
            "prefix": self.environment.prefix,
            "site": self.environment.site,
            "python": self.environment.python,
            "here": rule.file.parent,
            "architectures": self._architectures() if "{architectures}" in text else "",
            "jobs": job_count(gigabytes_each) if "{jobs}" in text else "",
        }
        return PLACEHOLDER.sub(lambda found: str(values[found[1]]), text)

    def _architectures(self) -> str:
        gpu = self.plan.facts.gpu()
        return ";".join(gpu.cards) if gpu and gpu.cards else str(self.book.cuda.toolkits["architectures"])

    def argv(self, words: Sequence[str], rule: Rule) -> list[str]:
        first, *rest = (self.expand(word, rule) for word in words)
        return [str(self.environment.python or first) if first == "python" else first, *rest]

    def log(self, name: str) -> Path:
        """Returns a fresh log file. An earlier one of this name that ended in a failure is kept under failed/."""
        path = self.environment.state / "logs" / f"{name}.log"
        if self.dry_run:
            return Path(os.devnull)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # on a full disk, the room is better spent on the next try
            if ends_in_failure(path):
                self._keep_failed(path, name)
        path.write_bytes(b"")
        return path

    def _keep_failed(self, log: Path, name: str) -> Path:
        """Copies the log to the next number, unless it is there already, and returns the copy."""
        folder, content = self.environment.state / "logs" / "failed" / name, log.read_bytes()
        last = max((int(path.stem) for path in folder.glob("*.log") if path.stem.isdigit()), default=0)
        if last and (folder / f"{last}.log").read_bytes() == content:
            return folder / f"{last}.log"
        write_atomically(folder / f"{last + 1}.log", content)
        (folder / f"{last + 1 - _FAILED_LOGS}.log").unlink(missing_ok=True)
        return folder / f"{last + 1}.log"

    def run(
        self,
        argv: Sequence[str],
        log: Path,
        variables: Mapping[str, str] | None = None,
        seconds: float | None = None,
        cwd: Path | None = None,
    ) -> Ended:
        merged = {**self.variables, **(variables or {})}
        return run_logged(argv, merged, log, self.console, seconds, cwd, self.book.settings.patience)

    def failure(self, what: str, log: Path) -> UnstatedError:
        return UnstatedError(f"{_with_tail(what, log)}\nTo retry: {self.retry}")

    def tell_failure(self, what: str, log: Path, name: str = "") -> None:
        """Shows a failure that another try is to follow, and keeps its log where that try does not write."""
        if not self.dry_run:
            self.console.say(_with_tail(what, self._keep_failed(log, name or log.stem)))


def _with_tail(what: str, log: Path) -> str:
    tail = "".join(f"  | {line[:300]}\n" for line in tail_of(log))
    return f"{what}. The log ends:\n{tail}Full log: {log}"
