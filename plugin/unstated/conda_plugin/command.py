"""This module follows one conda command, from its start to the executor's run at its end."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator

from conda import CondaError
from conda.base.context import context

from unstated.base.console import Console, show_messages, stop_if_warned, without_secrets
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import NESTED, as_variables, load_settings
from unstated.checks import change
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.gpu import find_gpu, named_gpu
from unstated.facts.machine.history.recording import Recording, recording
from unstated.facts.machine.host import can_run
from unstated.facts.machine.installed import facts_of
from unstated.facts.machine.journal import has_journal
from unstated.facts.machine.leftovers import set_aside_broken_record
from unstated.model.history import Ending
from unstated.model.scope import Scope
from unstated.pip_hook import switch
from unstated.planner.plan import has_work, make_plan
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.facts.manifests.entries import Manifest

# Set only while conda runs a command that changes an environment. conda-build and other callers get plain solvers.
current: Command | None = None


class UnstatedCondaError(CondaError):  # type: ignore[misc]
    """This error carries an UnstatedError to conda, which reports it and does not retry the solve."""

    allow_retry = False


@contextmanager
def doing_no_harm(console: Console, instead: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Guard a block of our code: a refusal of the request stops conda, but a bug of ours only gives a warning.

    After such a bug, `instead` is called before the warning. If `instead` fails too, the fault was conda's own, and its
    error is raised.
    """
    try:
        yield
    except CondaError:
        raise
    except UnstatedError as error:
        raise UnstatedCondaError("%(text)s", text=without_secrets(str(error))) from None
    except Exception as error:
        fault = error
    else:
        return
    instead()
    console.fault("going on without its rules", fault)


class Command:
    """A Command holds the state of the running conda command: its prefix, what it changes, and what is left to do."""

    def __init__(self, book: Rulebook, console: Console) -> None:
        self.book = book
        self.console = console
        self.prefix: Path | None = None  # from the solver, since context.target_prefix misses a name in a file
        self.changed: set[str] = set()
        self.excused: set[str] = set()  # the rules that have given way, with a warning
        self.change = change.Change()
        self.hashes: list[str] = []  # of the packages that are linked
        self.hints: set[str] = set()  # the hints that have been shown, since conda may fail to solve twice
        self._is_finished = False
        self._recordings = ExitStack()
        self._recorded: dict[Path, Recording] = {}

    def record(self, prefix: Path, *, is_creation: bool = False) -> None:
        """Begin the command's entry in the history of an environment, if that exists and the command may change it."""
        is_idle = context.dry_run or context.download_only
        if prefix in self._recorded or is_idle or not (prefix / "conda-meta").is_dir():
            return
        entry = recording(Environment.bare(prefix), "conda", ["conda", *sys.argv[1:]], is_creation=is_creation)
        self._recorded[prefix] = self._recordings.enter_context(entry)
        atexit.register(self.end_recording, "failed")  # conda calls no hook after a command that fails

    def end_recording(self, ending: Ending) -> None:
        """End the command's entries in the history."""
        atexit.unregister(self.end_recording)
        for each in self._recorded.values():
            each.ending = ending
            each.requested = self.change.pins
        self._recordings.close()

    @property
    def files(self) -> list[Path]:
        """Return the files that the command was given with `--file`."""
        given = context._argparse_args.get("file") or []
        names = [given] if isinstance(given, str) else given
        return [Path(name).expanduser() for name in names]

    @cached_property
    def pip_sections(self) -> list[Manifest]:
        """Return the command's environment files that have a `pip:` section.

        conda itself reports an unreadable file.
        """
        found = []
        for path in self.files:
            from unstated.facts.manifests import read_manifest

            with suppress(InputError):
                found.append(read_manifest(path))
        return [manifest for manifest in found if manifest.is_environment and manifest.pip]

    def hook_pip(self, prefix: Path, *, is_new: bool) -> None:
        """Put the pip hook into an environment that is new, is about to run a `pip:` section, or has a new Python.

        An environment with a new Python gets the hook only if the hook was enabled under the old Python. An environment
        where the user has disabled the hook is left alone.
        """
        environment = Environment.at(prefix)
        was_enabled = switch.leave_old_sites(environment)
        wanted = is_new or was_enabled or bool(self.pip_sections)
        if wanted and environment.python and not switch.is_disabled(environment):
            switch.enable(environment)

    def note_arrivals(self, prefix: Path, linked: Any) -> None:
        """Record the packages that are about to arrive, so that the next command checks them if this one is killed.

        Nothing is recorded before a new environment's folder exists, since conda has to make that.
        """
        if (prefix / "conda-meta").is_dir() and self.book.settings.infer and NESTED not in os.environ:
            records = [*conda_records(prefix), *((record.name, record.version, "") for record in linked)]
            versions = {key: version for name, version, _ in records for key in self.book.names.keys(name)}
            arriving = {name: versions.get(name, "") for name in self.change.arrived}
            change.begin(Environment.bare(prefix), self.change, arriving)

    def after_transaction(self, prefix: Path, *, is_new: bool) -> None:
        """Install the pip hook after conda's transaction. Under `--json`, also call `finish` before conda reports."""
        self.record(prefix, is_creation=True)  # unless it has begun before the transaction
        if is_new:
            self.note_arrivals(prefix, ())
        self.hook_pip(prefix, is_new=is_new)
        # Under --json, conda is about to report success. With a file, its pip section and variables must come first.
        if context.json and not self.files and can_run(context.subdir):
            self.finish(prefix)

    def finish(self, prefix: Path) -> None:
        """Check the environment and do what its rules still ask for, at most once for the command."""
        if self._is_finished or not (prefix / "conda-meta" / "history").exists():
            return
        self._is_finished = True
        environment = Environment.at(prefix)
        plan = make_plan(facts_of(environment, self.book), self.book)
        is_new = change.is_worth_a_look(environment, self.book, self.change)
        mark = change.mark_of(environment, self.book, self.change, self.hashes) if is_new else None
        if (mark and not mark.exists()) or has_journal(environment) or has_work(plan, self.changed, self.book):
            from unstated.installers.session import Session
            from unstated.repair.after_install import finish_install

            scope = Scope.of_install(self.changed, excused=self.excused)
            session = Session(environment, self.book, self.console, scope, is_offline=context.offline)
            finish_install(session, self.change, mark)
            stop_if_warned(self.book.settings.strict, "the packages are installed")
        else:
            change.end(environment)


def begin(name: str) -> None:
    """Load the settings and the rules before a conda command, and set `current` unless we are switched off."""
    global current
    if current:  # an earlier command of this process has failed
        current.end_recording("failed")
    current = None
    show_messages(verbose=context.verbosity > 0)
    console = Console(yes=bool(context.always_yes))
    with doing_no_harm(console):
        settings = load_settings()
        if not settings.off:
            if not context.dry_run:
                set_aside_broken_record(Path(context.target_prefix), console)
            book = Rulebook(settings)
            for problem in book.problems:
                console.warn(f"{problem} (the file's rules are not applied)")
            os.environ.update(as_variables(settings))  # for the pip of a `pip:` section, which starts in another folder
            if settings.cuda or settings.gpu:
                gpu = find_gpu(book) if settings.gpu else named_gpu(settings.cuda, None, book.cuda)
                os.environ["CONDA_OVERRIDE_CUDA"] = gpu.cuda if gpu else ""
            current = Command(book, console)
            is_deleting = name == "remove" and context._argparse_args.get("all")
            if name in ("install", "update", "remove") and not is_deleting:  # with addresses, say, they use no solver
                current.record(Path(context.target_prefix))


def finish(name: str) -> None:
    """Do what the environment still lacks after a conda command, unless that was a dry run or only a download."""
    global current
    command = current
    current = None
    if not command or context.dry_run or context.download_only:
        return
    prefix = command.prefix or Path(context.target_prefix)
    ending: Ending = "failed"
    try:
        with doing_no_harm(command.console):
            command.record(prefix, is_creation=name.endswith("create"))
            if not command.prefix and name == "create" and (prefix / "conda-meta").is_dir():  # a clone, or URLs
                command.hook_pip(prefix, is_new=True)
            command.finish(prefix)
        ending = "done"
    except UnstatedCondaError as error:
        if not context.json:
            raise
        command.console.error(str(error))  # stdout already holds conda's one JSON document
        sys.exit(1)
    finally:
        command.end_recording(ending)
