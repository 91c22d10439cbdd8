"""This module runs the user's own `uv pip install` for `unstated exec`, with the rules' requirements added.

The index client and the readers of files and of errors are slow to import, so only an install that needs them does.
"""

from __future__ import annotations

import os
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, Sequence

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended, query, run_attached
from unstated.base.storage import scratch_folder
from unstated.facts.index.files import releases
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.indexes import as_pips, without_name
from unstated.facts.machine.installed import facts_of
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.facts.manifests.tool_indexes import index_variables
from unstated.installers.command_lines import Argument, ToolCommand
from unstated.installers.failures import InstallerFailure
from unstated.installers.uv.answers import Pin, planned_pins, seconds_to_resolve, would_download
from unstated.installers.uv.deferrals import Deferrals, journal_entry, overrides_without
from unstated.installers.uv.questions import dry_run
from unstated.model.facts import SOURCE, Facts, Package
from unstated.model.specs import Spec, canonical
from unstated.planner.resolution import PackageFile, Resolved
from unstated.planner.search import Requirement, Unresolvable, request_key
from unstated.rulebook import Rulebook
from unstated.rulebook.schema import has_format

if TYPE_CHECKING:
    from concurrent.futures import Future

    from unstated.installers.session import Session

_SLOW_RESOLVE = 0.3  # seconds; a resolve that takes longer has waited for an index
# Each flag replaces a variable, whose values are divided by this separator.
_VARIABLES = {
    "--constraints": ("UV_CONSTRAINT", " "),
    "--overrides": ("UV_OVERRIDE", " "),
    "--find-links": ("UV_FIND_LINKS", ","),
}


def _given(command: ToolCommand, flag: str) -> list[str]:
    """Return the user's values of an option, from the flag or else from its variable."""
    variable, separator = _VARIABLES[flag]
    values = command.values(flag) or [os.environ.get(variable, "")]
    return [part for value in values for part in value.split(separator) if part]


def _with_more(command: ToolCommand, flag: str, ours: Sequence[str]) -> ToolCommand:
    """Return the command with `ours` added to the values that the user has given for an option."""
    values = [*_given(command, flag), *ours]
    return command.without(flag).plus(*(Argument(flag, value) for value in values)) if ours else command


def _pip_settings(command: ToolCommand, environment: Environment) -> dict[str, str]:
    """Return the command's indexes and constraints as PIP_* variables, for the repairs after the install.

    The result is empty if the command names no index, constraint or index strategy, since uv's configuration then
    applies unchanged.
    """
    default = without_name(command.value("--index-url", "--default-index"))
    extra = [*map(without_name, command.values("--index", "--extra-index-url"))]
    lasting = index_variables(environment)
    if extra:  # they go before those of uv's files, and a flag replaces its variable
        replaced = [*map(without_name, os.environ.get("UV_INDEX", "").split())] if command.has("--index") else []
        extra += [each for each in lasting.get("PIP_EXTRA_INDEX_URL", "").split() if each not in (*extra, *replaced)]
    told = as_pips(default, extra, command.values("--find-links"), none=bool(command.has("--no-index", "--offline")))
    files = [name if "://" in name else Path(name).absolute().as_uri() for name in _given(command, "--constraints")]
    if files:
        told["PIP_CONSTRAINT"] = " ".join([*os.environ.get("PIP_CONSTRAINT", "").split(), *files])
    strategy = command.value("--index-strategy")
    if not told and not strategy:
        return {}
    from unstated.installers.project_tools.uv import STRATEGY, uvs_strategy

    return {**lasting, **told, STRATEGY: strategy or uvs_strategy(None)}


def _failure_in(answer: Ended) -> InstallerFailure:
    from unstated.installers.uv_errors import read_failure

    return read_failure(answer.stderr)


class _FilesOnDemand(Mapping[str, PackageFile]):
    """This mapping asks the indexes for the packages' files on first use, since uv's dry run names no files."""

    def __init__(self, pins: Mapping[str, Pin], file_of: Callable[[Pin], PackageFile | None]) -> None:
        self._pins = pins
        self._file_of = file_of

    @cached_property
    def _files(self) -> dict[str, PackageFile]:
        return {name: file for name, pin in self._pins.items() if (file := self._file_of(pin))}

    def __getitem__(self, name: str) -> PackageFile:
        return self._files[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


class UvPip:
    """UvPip is the ToolResolver for a `uv pip install` that the user has typed.

    It resolves by that command's own dry run, since only that heeds all the command's options and what is installed. A
    source build that a rule affects, or that fails for a known reason, is left to the executor.
    """

    def __init__(
        self,
        command: ToolCommand,
        environment: Environment,
        book: Rulebook,
        console: Console,
        first_answer: Future[Ended] | None = None,
    ) -> None:
        """`first_answer` is the dry run of the command as it was typed, if the caller has started that."""
        book.enter(environment.state)
        self._command = command
        self._environment = environment
        self._book = book
        self._console = console
        self._first_answer = first_answer
        self._facts = facts_of(environment, book)
        self.pip_settings: Mapping[str, str] = _pip_settings(command, environment)
        self.may_import = not (command.has("--no-build") or ":all:" in command.values("--only-binary"))
        self.deferred: dict[str, dict[str, Any]] = {}
        self._deferrals = Deferrals(self._facts, book, console, takes_any_failure=False)
        self._gpu_pins: Sequence[Spec] = ()
        self._gpu_pages: Sequence[str] = ()
        self._answers: dict[object, dict[str, Pin]] = {}
        self._waits_for_an_index = False  # whether the last dry run has spent long on a resolve, and has all cached

    @cached_property
    def _session(self) -> Session:
        from unstated.installers.session import Session
        from unstated.model.scope import Scope

        return Session(self._environment, self._book, self._console, Scope.of_install(), pip_settings=self.pip_settings)

    def before(self) -> Facts:
        names = self._dry_run(())
        if any(map(self._book.cuda.knows, names)):
            from unstated.installers.gpu_builds import prefer_gpu_builds

            session = self._session
            for spec in prefer_gpu_builds(names, self.asked(), session.snapshot, session.index, self._keep_if_solvable):
                session.console.say(f"takes {spec}, which fits this machine's GPU")
        return self._facts

    def asked(self) -> list[Spec]:
        """Return the packages that the command's words and files name.

        A word may also be the value of an option that we don't know, so it counts only if uv has such a package.
        """
        words = self._command.values("")
        specs = [Spec.parse(word) for word in words if word[:1].isalnum() and has_format(word, "requirement")]
        for name in self._command.values("--requirements"):
            with suppress(Unreadable):
                entries = read_manifest(Path(name), read_source).pip
                specs += [
                    Spec(canonical(each.name), each.versions) for each in entries if each.name and not each.constraint
                ]
        known = {*self._dry_run(()), *self._facts.packages}
        return [spec for spec in specs if spec.name in known]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        named = {spec.name for spec in self.asked()}
        pins = self._dry_run(self._unless_met(added))
        reached = {name: package for name, package in self._facts.packages.items() if name in named}
        reached.update({name: self._package(pin) for name, pin in pins.items()})
        packages = {name: package._replace(requested=name in named) for name, package in reached.items()}
        return Resolved(packages, frozenset(pins), added, files=_FilesOnDemand(pins, self._file_of))

    def install(self, resolved: Resolved) -> int:
        arriving = [resolved.packages[name] for name in sorted(resolved.arriving)]
        deferred = self._deferrals.packages
        deferred.update({package.name: package for package in arriving if package.origin == SOURCE})
        status = 0

        def run_uv() -> None:
            nonlocal status
            added = list(self._unless_met(resolved.added))
            if deferred:  # what is left out no longer brings its own requirements
                others = [each for each in arriving if each.name not in deferred and not each.is_direct]
                added += [Requirement(Spec(each.name, f"=={each.version}")) for each in others]
            with self._with(added) as command:
                offline = self._offline(command, resolved)
                status = run_attached((offline or command).argv, stdout=1).status
                if offline and status > 0:
                    self._console.say("uv's cache has not been enough; going to run the command as it is")
                    status = run_attached(command.argv, stdout=1).status
                if status:  # the error went to the terminal, so a second run is needed to read it
                    raise _failure_in(query(*command.argv))

        with suppress(InstallerFailure):  # uv has shown the error itself
            self._deferrals.retrying(run_uv)
        for name, package in deferred.items():
            entry = journal_entry(name, package.version, [f"{name}=={package.version}"])
            self.deferred[name] = {**entry, "requested": resolved.packages[name].requested, "complete": True}
        return status

    def environment(self) -> Environment | None:
        return None if self._command.has("--dry-run") else self._environment

    def _unless_met(self, added: Sequence[Requirement]) -> Sequence[Requirement]:
        """Return no requirements if all are bounds that uv keeps unasked, since they then need no second resolve."""
        pins = self._dry_run(())
        for spec, is_required, _ in added:
            pin = pins.get(spec.name)
            chosen = pin or self._facts.packages.get(spec.name)
            if is_required or (pin and pin.location) or (chosen and not spec.contains(chosen.version)):
                return added
        return added if self._deferrals.packages else ()

    def _offline(self, command: ToolCommand, resolved: Resolved) -> ToolCommand | None:
        """Return the command with --offline, if that installs the same and spares asking a slow index once more.

        The dry run has just renewed uv's cache. With several indexes, a page that is not cached could change which
        of them serves a package.
        """
        settings = self.pip_settings or index_variables(self._environment)
        if not self._waits_for_an_index or self._deferrals.packages or settings.get("PIP_EXTRA_INDEX_URL"):
            return None
        offline = command.without("--offline").plus(Argument("--offline"))
        answer = dry_run(offline)
        pins = planned_pins(answer.stderr)
        is_same = pins == self._dry_run(self._unless_met(resolved.added))
        is_listed = not any(pin.location for pin in pins.values())
        return offline if answer and is_same and is_listed and not would_download(answer.stderr) else None

    def _keep_if_solvable(self, pins: Sequence[Spec], pages: Sequence[str]) -> bool:
        """Add GPU builds and their vendors' pages to the command, unless that leaves no solution."""
        answers = self._answers
        self._answers = {}
        self._gpu_pins = pins
        self._gpu_pages = pages
        try:
            self._dry_run(())
        except Unresolvable:
            self._answers = answers
            self._gpu_pins = ()
            self._gpu_pages = ()
            return False
        return True

    def _package(self, pin: Pin) -> Package:
        """Return the package for a pin, marked as a source build if it is known to be one.

        The index is asked whether the release has a wheel only if a rule could affect the package's build.
        """
        package = Package(pin.name, pin.version, is_direct=bool(pin.location))
        is_built = pin.name in self._deferrals.packages
        if not is_built and not pin.location and self._deferrals.has_rule_for(package):
            file = self._file_of(pin)
            is_built = file is not None and not file.filename.endswith(".whl")
        return package._replace(origin=SOURCE) if is_built else package

    def _file_of(self, pin: Pin) -> PackageFile | None:
        """Return the file that uv would take for a pin, or None where the indexes do not tell."""
        if pin.location:
            return pin.file
        from unstated.installers.declared.precedence import with_serving_indexes

        facts = self._facts
        with suppress(UnstatedError):
            index = with_serving_indexes(self._session, pin.name).index
            pages = [page for page in self._gpu_pages if page.endswith(f"/{pin.name}/")]
            files = [*index.files_at(pages, pin.name), *index.files(pin.name)]
            return pin._replace(files=releases(files, facts.platform, facts.python or "", f"=={pin.version}")[:1]).file
        return None

    def _dry_run(self, added: Sequence[Requirement]) -> dict[str, Pin]:
        """Return what the command would install with the added requirements, deferred builds included."""
        key = request_key(added)

        def run_uv() -> None:
            with self._with(added) as command:
                begun, self._first_answer = self._first_answer, None
                answer = begun.result() if begun and command == self._command else dry_run(command)
            if not answer:
                raise _failure_in(answer)
            is_slow = seconds_to_resolve(answer.stderr) > _SLOW_RESOLVE
            self._waits_for_an_index = is_slow and not would_download(answer.stderr)
            deferred = {name: Pin(name, package.version) for name, package in self._deferrals.packages.items()}
            self._answers[key] = {**planned_pins(answer.stderr), **deferred}

        if key not in self._answers:
            try:
                self._deferrals.retrying(run_uv)
            except InstallerFailure:
                raise Unresolvable([each.cause for each in added if each.cause]) from None
        return self._answers[key]

    @contextmanager
    def _with(self, added: Sequence[Requirement]) -> Iterator[ToolCommand]:
        """Yield the user's command with our requirements, bounds, vendors' pages and deferred builds added."""
        bounds = [*self._gpu_pins, *(each.spec for each in added if not each.required)]
        files = {"--constraints": [spec.name + spec.versions for spec in bounds]}
        files["--overrides"] = overrides_without(self._deferrals.packages)
        command = self._command.plus(*(Argument("", str(each.spec)) for each in added if each.required))
        command = _with_more(command, "--find-links", self._gpu_pages)
        with scratch_folder() as folder:
            for flag, lines in files.items():
                if lines:
                    path = folder / f"{flag[2:]}.txt"
                    path.write_text("\n".join(lines), encoding="utf-8")
                    value = path.as_uri() if " " in str(path) else str(path)  # uv divides the value at spaces
                    command = _with_more(command, flag, [value])
            yield command
