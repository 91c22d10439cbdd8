"""This module runs the steps of rules, or restores from the cache what they have made in another environment."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Collection

from unstated.executor import outputs
from unstated.executor.fingerprint import cache_key, fingerprint, scripts_in
from unstated.executor.lock import turn_at
from unstated.executor.packages import variables_for
from unstated.executor.placeholders import expand, expand_command
from unstated.executor.toolchain import Toolchain
from unstated.facts.machine.installed_files import import_names, ownership
from unstated.facts.machine.journal import State, state_of
from unstated.installers.session import Session
from unstated.planner.actions import RunStep


def forget_gone(session: Session, lifted: Collection[str] = ()) -> None:
    """Remove the outputs of steps whose package is gone or has another version, or whose rule is in `lifted`."""
    for name, entry in list(session.snapshot.journal.steps.items()):
        package = session.snapshot.facts.packages.get(entry["package"])
        is_gone = not (package and package.version == entry["version"]) or name.rpartition(".")[0] in lifted
        if is_gone and not session.dry_run:
            _remove_outputs(session, entry)
            del session.snapshot.journal.steps[name]
            session.snapshot.journal.save()


def _remove_outputs(session: Session, entry: dict[str, Any]) -> None:
    paths = [session.environment.prefix / name for name in entry.get("outputs", ())]
    if paths:
        owned = ownership(session.environment)  # a package may have come to ship the same file
        outputs.remove(session.environment, (path for path in paths if not owned(path)))


def is_done(session: Session, action: RunStep) -> bool:
    """Return whether a step's outputs are there, are not stale, and pass its check."""
    return _Task(session, action).is_done()


def run_steps(session: Session) -> None:
    """Run each step that is not done. A rule's later steps may build on an earlier one, so they wait for it."""
    waiting = set()
    for action in session.snapshot.plan.of(RunStep):
        rule, package = action.match
        is_ready = session.dry_run or session.snapshot.has_requirements_of(package)
        if is_ready and rule.id not in waiting and not _Task(session, action).ensure():
            waiting.add(rule.id)


class _Task:
    """A task is one step of one rule, in one environment."""

    def __init__(self, session: Session, action: RunStep) -> None:
        match, step = action.match, action.step
        self.session = session
        self.action = action
        self.match = match
        self.step = step
        self.name = action.name
        self.prefix = session.environment.prefix
        self.title = action.title
        self.cuda = Toolchain(session, match, step.cuda, step.against)
        self.variables = {key: expand(session.snapshot, value, match.rule) for key, value in step.env.items()}
        self.variables.setdefault("UNSTATED_OFF", "1")  # or a pip that the step runs would start the step again

    @property
    def fingerprint(self) -> str:
        """Return a digest of all that the step's outputs would depend on if it ran now."""
        return self._fingerprint(self.cuda.available())

    def _fingerprint(self, cuda: str) -> str:
        step = self.step
        recipe = [step.run, dict(step.env), step.outputs, scripts_in(step.run, self.match.rule), cuda]
        return fingerprint(self.session.snapshot, recipe, [self.match.package.name, *step.against])

    def ensure(self) -> bool:
        """Run the step unless it is done, and return whether its outputs are in place afterwards."""
        session = self.session
        if self.is_done():
            return True
        if not self._allowed() or not session.begin(self.action.explain()):
            return session.dry_run
        self.variables.update(self.cuda.variables())
        log = session.runner.log(self.name)
        self._clear(session.snapshot.journal.steps.get(self.name, {}))
        self._record("started", [], since=log.stat().st_mtime_ns)
        needs = [
            need
            for match in session.snapshot.plan.matches
            if match.package == self.match.package
            for need in match.rule.needs
        ]
        in_side = [
            need for need in needs if session.environment.side in (session.snapshot.needs.find(need) or Path()).parents
        ]
        self.variables.update(variables_for(session, in_side, self.variables))
        key = cache_key(session.snapshot, session.runner.variables, [self.fingerprint, self.cuda.identity], needs)
        folder = session.book.settings.cache_dir / "steps" / key
        cache = outputs.OutputCache(session.environment, folder) if self.step.cache and self.step.check else None
        with turn_at(folder if cache else None, session.console):
            made = cache.restore() if cache else []
            if made and self._passes(log):
                session.console.say("  restored from the cache, and checked")
            else:
                outputs.remove(session.environment, made)
                made, whole = self._run(log)
                if cache and made and whole:
                    cache.store(made)
        self._record("done", made)
        return True

    def _clear(self, entry: dict[str, Any]) -> None:
        """Remove the outputs of the step's earlier run.

        An interrupted run has recorded no outputs, so the files in the package's folders that were modified since that
        run began are removed, with the outputs that the step declares.
        """
        environment = self.session.environment
        _remove_outputs(self.session, entry)
        if state_of(entry) == "started" and isinstance(entry.get("since"), int):
            folders = [environment.site / name for name in import_names(environment, self.match.package)]
            paths = [*outputs.written_since(entry["since"], folders), *self._declared_outputs()]
            _remove_outputs(self.session, {"outputs": paths})

    def is_done(self) -> bool:
        """Return whether the step's outputs are in place. If the user has done the step by hand, record it as done."""
        session = self.session
        entry = session.snapshot.journal.steps.get(self.name)
        if entry is None:
            # Someone may have done it by hand, unless the package has only just arrived.
            if self.match.package.name in session.scope.changed:
                return False
            is_there = bool(self.step.outputs) and all(
                any(session.environment.site.glob(each)) for each in self.step.outputs
            )
            done = self._passes(session.runner.log(f"{self.name}.check")) if self.step.check else is_there
            if done and not session.dry_run:
                self._record("done", self._declared_outputs())
            return done
        current = self.fingerprint, self._fingerprint(self.cuda.cuda)  # CUDA parts stay where there is no GPU now
        if state_of(entry) != "done" or entry.get("fingerprint") not in current:
            return False
        if not all((self.prefix / name).exists() for name in entry.get("outputs", ())):
            return False
        return not session.scope.concerns(self.match.package.name) or self._passes(
            session.runner.log(f"{self.name}.check")
        )

    def _allowed(self) -> bool:
        """Return whether UNSTATED_STEPS and the user let the step run, and warn if they do not."""
        session = self.session
        mode = "auto" if session.scope.is_whole else session.book.settings.steps
        asking = session.console._replace(yes=False)
        if mode == "auto" or (mode == "ask" and asking.confirm(f"{self.action.explain()}?", unattended=False)):
            return True
        session.console.warn(
            f"{self.match.package} will not work until you {self.title} (UNSTATED_STEPS={mode}) "
            f"[{self.match.rule.id}]. To do that: {session.runner.retry}"
        )
        return False

    def _run(self, log: Path) -> tuple[list[Path], bool]:
        """Run the step and its check. Return the files that it has made, and whether it has changed no others."""
        session, rule = self.session, self.match.rule
        session.console.say(f"  log: {log}")
        before = {} if self.step.outputs else outputs.modification_times(session.environment)
        ran = session.runner.run(expand_command(session.snapshot, self.step.run, rule), log, self.variables)
        made = self._declared_outputs()
        whole = True
        if not self.step.outputs:
            after, owned = outputs.modification_times(session.environment), ownership(session.environment)
            made = sorted(path for path in after.keys() - before.keys() if not owned(path))
            whole = all(after.get(path) == time for path, time in before.items())
        for path in made:
            if not path.is_symlink():
                outputs.make_relocatable(session.environment, path)
        if not ran or not self._passes(log):
            self._record("failed", made)
            problem = "its check failed after the step to" if ran else "could not"
            raise session.runner.failure(
                f"{self.match.package} does not work yet: {problem} {self.title} [{rule.id}]", log
            )
        session.console.say("  done, and checked" if self.step.check else "  done")
        return made, whole

    def _declared_outputs(self) -> list[Path]:
        site = self.session.environment.site
        return sorted({path for pattern in self.step.outputs for path in site.glob(pattern) if not path.is_dir()})

    def _passes(self, log: Path) -> bool:
        check = self.step.check
        return not check or bool(
            self.session.runner.run(expand_command(self.session.snapshot, check, self.match.rule), log, self.variables)
        )

    def _record(self, state: State, made: list[Path], **more: int) -> None:
        self.session.snapshot.journal.steps[self.name] = {
            "package": self.match.package.name,
            "version": self.match.package.version,
            "state": state,
            "fingerprint": self.fingerprint,
            "outputs": [path.relative_to(self.prefix).as_posix() for path in made],
            **more,
        }
        self.session.snapshot.journal.save()
