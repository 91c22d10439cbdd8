"""One conda command, from its start to the executor's run at its end."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress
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
from unstated.facts.machine.host import can_run
from unstated.facts.machine.installed import facts_of
from unstated.facts.machine.journal import has_journal
from unstated.facts.machine.leftovers import set_aside_broken_record
from unstated.model.scope import Scope
from unstated.pip_hook import switch
from unstated.planner.plan import has_work, make_plan
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.facts.manifests.entries import Manifest

# Set only while conda runs a command that changes an environment. conda-build and other callers get plain solvers.
current: Command | None = None


class UnstatedCondaError(CondaError):  # type: ignore[misc]
    """An UnstatedError as conda reports it, with no retry of the solve."""

    allow_retry = False


@contextmanager
def doing_no_harm(console: Console, instead: Callable[[], object] = lambda: None) -> Iterator[None]:
    """A refusal of ours stops conda. A fault of ours does not. If `instead` then fails too, the fault is not ours."""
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
    """The state of the running conda command: its prefix, what it changes, and what is left to do after it."""

    def __init__(self, book: Rulebook, console: Console) -> None:
        self.book, self.console = book, console
        self.prefix: Path | None = None  # the solver's word: context.target_prefix can be base when a file names it
        self.changed: set[str] = set()
        self.excused: set[str] = set()  # the rules that have given way, with a warning
        self.change = change.Change()
        self.hashes: list[str] = []  # of what is linked
        self._is_finished = False

    @property
    def files(self) -> list[Path]:
        given = context._argparse_args.get("file") or []
        return [Path(name).expanduser() for name in ([given] if isinstance(given, str) else given)]

    @cached_property
    def pip_sections(self) -> list[Manifest]:
        """The command's files that have one. A file that can't be read is conda's to report."""
        found = []
        for path in self.files:
            from unstated.facts.manifests import read_manifest

            with suppress(InputError):
                found.append(read_manifest(path))
        return [manifest for manifest in found if manifest.is_environment and manifest.pip]

    def hook_pip(self, prefix: Path, *, is_new: bool) -> None:
        """In what we make, in what is about to run a `pip:` section, and again after a change of Python."""
        environment = Environment.at(prefix)
        was_enabled = switch.leave_old_sites(environment)
        wanted = is_new or was_enabled or bool(self.pip_sections)
        if wanted and environment.python and not switch.is_disabled(environment):
            switch.enable(environment)

    def note_arrivals(self, prefix: Path, linked: Any) -> None:
        """For the next command, should this one be killed. A new environment's folder is conda's to make."""
        if (prefix / "conda-meta").is_dir() and self.book.settings.infer and NESTED not in os.environ:
            records = [*conda_records(prefix), *((record.name, record.version, "") for record in linked)]
            versions = {key: version for name, version, _ in records for key in self.book.names.keys(name)}
            arriving = {name: versions.get(name, "") for name in self.change.arrived}
            change.begin(Environment.bare(prefix), self.change, arriving)

    def after_transaction(self, prefix: Path, *, is_new: bool) -> None:
        if is_new:
            self.note_arrivals(prefix, ())
        self.hook_pip(prefix, is_new=is_new)
        # Under --json, conda is about to report success. With a file, its pip section and variables must come first.
        if context.json and not self.files and can_run(context.subdir):
            self.finish(prefix)

    def finish(self, prefix: Path) -> None:
        if self._is_finished or not (prefix / "conda-meta" / "history").exists():
            return
        self._is_finished = True
        environment = Environment.at(prefix)
        plan = make_plan(facts_of(environment, self.book), self.book)
        is_new = change.is_worth_a_look(environment, self.book, self.change)
        mark = change.mark_of(environment, self.book, self.change, self.hashes) if is_new else None
        if (mark and not mark.exists()) or has_journal(environment) or has_work(plan, self.changed, self.book):
            from unstated.installers.session import Session
            from unstated.repair.run import finish_install

            session = Session(
                environment, self.book, self.console, Scope.of_install(self.changed, excused=self.excused)
            )
            finish_install(session, self.change, mark)
            stop_if_warned(self.book.settings.strict, "the packages are installed")
        else:
            change.end(environment)


def begin() -> None:
    """Before a conda command: loads the settings and the rules, and sets `current` unless we are switched off."""
    global current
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
                gpu = named_gpu(settings.cuda, None, book.cuda) if not settings.gpu else find_gpu(book)
                os.environ["CONDA_OVERRIDE_CUDA"] = gpu.cuda if gpu else ""
            current = Command(book, console)


def finish(name: str) -> None:
    """After a conda command: does what the environment still lacks, unless it was a dry run or a download."""
    global current
    command, current = current, None
    if not command or context.dry_run or context.download_only:
        return
    prefix = command.prefix or Path(context.target_prefix)
    try:
        with doing_no_harm(command.console):
            if not command.prefix and name == "create" and (prefix / "conda-meta").is_dir():  # a clone, or URLs
                command.hook_pip(prefix, is_new=True)
            command.finish(prefix)
    except UnstatedCondaError as error:
        if not context.json:
            raise
        command.console.error(str(error))  # stdout already holds conda's one JSON document
        sys.exit(1)
