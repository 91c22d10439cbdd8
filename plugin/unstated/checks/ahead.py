"""This module rehearses the checks on the wheels that an installer is still unpacking, and discards the findings.

What stays is in the caches that go by a file's content, so the checks after the install have little left to read.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Callable, Iterator, Sequence
from zipfile import ZipFile

from unstated.base.console import logger
from unstated.checks.change import Change
from unstated.checks.checker import Purpose
from unstated.checks.faults import Fault
from unstated.checks.libraries import Libraries
from unstated.checks.lookups import Lookup
from unstated.checks.modules import Module
from unstated.checks.registry import run_checks
from unstated.checks.search_path import SearchPath, installed_search_path
from unstated.checks.selection import Selection
from unstated.checks.snapshot import Snapshot
from unstated.checks.survey import Survey
from unstated.checks.trees import Site
from unstated.facts.distributions.archives import Wheel
from unstated.facts.machine.installed import facts_of
from unstated.facts.machine.installed_files import installed_distributions
from unstated.model.facts import Package
from unstated.model.specs import canonical


class Stopped(Exception):
    """This exception ends a rehearsal. It is no OSError, which a check would take for a file with nothing in it."""


def read_ahead(
    wheels: Sequence[Path],
    snapshot: Snapshot,
    change: Change,
    should_stop: Callable[[], bool],
    selection_of: Callable[[Survey], Selection] | None = None,
) -> None:
    """Read from wheels what the checks will need once those are installed. This raises nothing for a bad wheel.

    `should_stop` is asked before each file. The failures in use are rehearsed only with `selection_of`.
    """
    try:
        with ExitStack() as opened:
            arriving = [_Arriving(path, opened.enter_context(ZipFile(path)), change, should_stop) for path in wheels]
            if set(change.arrived) <= {wheel.name for wheel in arriving}:  # or else some files are not to be had yet
                survey = _Rehearsal(arriving, snapshot)
                opened.callback(survey.modules.save)
                run_checks(survey, Purpose.REPAIR, change, selection=selection_of(survey) if selection_of else None)
    except Exception as error:  # whatever is amiss, the installer or the real checks will meet it and report it
        logger.debug("stopped reading ahead: %r", error)


class _Arriving(Wheel):
    """This wheel ends the rehearsal when it is told to, or when a member can't be read."""

    def __init__(self, path: Path, archive: ZipFile, change: Change, should_stop: Callable[[], bool]) -> None:
        self._should_stop = should_stop
        self._go_on()
        name, version, *_ = path.name.split("-")
        super().__init__(Package(canonical(name), version, requested=canonical(name) in change.named), archive)

    def _go_on(self) -> None:
        if self._should_stop():
            raise Stopped("the install has ended")

    def checksum(self, path: str) -> int | None:
        self._go_on()
        return super().checksum(path)

    def read(self, path: str) -> bytes:
        self._go_on()
        try:
            return super().read(path)
        except OSError as error:
            if self.has(path):
                raise Stopped(str(error)) from None
            raise


class _Rehearsal(Survey):
    """This survey sees an environment with some wheels in front of what it holds."""

    def __init__(self, arriving: Sequence[Wheel], snapshot: Snapshot) -> None:
        environment = snapshot.environment
        facts = facts_of(environment, snapshot.book)
        packages = {wheel.name: wheel.package for wheel in arriving}
        staying = [each for each in installed_distributions(environment, facts.packages) if each.name not in packages]
        facts = facts._replace(packages={**facts.packages, **packages})
        super().__init__([*staying, *arriving], facts, snapshot.book, environment)
        self._arriving = arriving
        self._installed = installed_search_path(environment)

    @cached_property
    def _path(self) -> SearchPath:
        return self._installed._replace(trees=[Site(self._arriving), *self._installed.trees])

    @cached_property
    def _libraries(self) -> Libraries:
        return _Unread(self.environment, self.book, self.facts, self.owners)


class _Unread(Libraries):
    """This class opens no binary. Inflating one costs far more than reading its headers once it is unpacked."""

    def of_extension(self, module: Module) -> Iterator[Fault]:
        return iter(())

    def of_opener(self, module: Module) -> Iterator[Fault]:
        return iter(())

    def of_lookup(self, module: Module, lookup: Lookup) -> Iterator[Fault]:
        return iter(())
