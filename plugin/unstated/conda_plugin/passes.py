"""This module runs single passes of conda's own solver, with guards and PyPI-only packages in a temporary channel.

A guard is a made-up package through which the solver enforces one rule.
"""

from __future__ import annotations

import io
import re
from contextlib import redirect_stdout
from functools import cached_property
from typing import TYPE_CHECKING, Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from conda.base.constants import REPODATA_FN, UpdateModifier
from conda.base.context import context
from conda.exceptions import (
    PackagesNotFoundError,
    ResolvePackageNotFound,
    SpecsConfigurationConflictError,
    UnsatisfiableError,
)
from conda.models.channel import Channel
from conda.models.match_spec import MatchSpec

from unstated.conda_plugin.channel import temporary_channel
from unstated.conda_plugin.command import Command
from unstated.conda_plugin.loaded_index import LoadedIndex
from unstated.model.facts import PYPI_CHANNEL
from unstated.planner.guards import KEPT, UMBRELLA, Guard, guard_records

if TYPE_CHECKING:
    from unstated.conda_plugin.stubs import Stubs

NO_SOLUTION = (UnsatisfiableError, PackagesNotFoundError, ResolvePackageNotFound, SpecsConfigurationConflictError)
_SAYS_ABSENT = re.compile("not exist|nothing provides|no candidates", re.IGNORECASE)


class Solution(NamedTuple):
    """A solution holds the records that one pass of the solver has chosen, by name, less those of the guards."""

    records: dict[str, Any]
    kept: frozenset[str] = frozenset()  # the guards whose rules apply
    neutered: tuple[Any, ...] = ()  # the specs of the history that conda has loosened


def is_ours(channel: Any) -> bool:
    """Return whether a channel is our local channel of repacked wheels.

    Only the end of the channel's path is compared, since an environment exported on another machine names a folder that
    does not exist here.
    """
    return bool(channel) and str(Channel(channel).canonical_name).rstrip("/").endswith(PYPI_CHANNEL)


class Passes:
    """Passes solves one conda request as often as needed, each time with other guards and PyPI-only packages."""

    def __init__(
        self,
        command: Command,
        solver: Any,
        options: Mapping[str, Any],
        plain: Callable[[], Any],
        installed: Mapping[str, Any],
    ) -> None:
        self._command = command
        self._solver = solver
        self._plain = plain
        self._installed = installed
        self.options = dict(options)
        self.index = LoadedIndex()
        # The user's --repodata-fn holds, but not the file with only the newest releases, which classic tries first.
        self._repodata = REPODATA_FN if solver._repodata_fn == "current_repodata.json" else solver._repodata_fn
        self.platform = next((subdir for subdir in solver.subdirs if subdir != "noarch"), context.subdir)
        self._channels = [channel for channel in solver.channels if not is_ours(channel)]
        self.specs = [
            _without_our_channel(spec) for spec in getattr(solver, "unmerged_specs_to_add", solver.specs_to_add)
        ]
        self._adopted = [record for record in installed.values() if is_ours(record.channel)]
        self.listed: set[str] = set()  # the names that are taken from PyPI
        named = {spec.name for spec in self.specs}
        # An ordinary request involves no package from PyPI, so conda's own solver can make its first pass.
        self.is_ordinary = not (
            self._adopted or named & command.book.pypi_only or len(self._channels) < len(solver.channels)
        )
        if self.option("update_modifier") == UpdateModifier.UPDATE_ALL or solver._command == "update":
            self.listed = {record.name for record in self._adopted if record.name in named or not named}

    def option(self, name: str) -> Any:
        """Return an option of the solve, or conda's setting of that name if the option is conda's NULL or None."""
        return self.options.get(name) or getattr(context, name)

    @cached_property
    def stubs(self) -> Stubs:
        """Return the source of records for PyPI-only packages.

        It is made on first use, since most requests need none.
        """
        from unstated.conda_plugin.stubs import Stubs

        return Stubs(self._command, self.platform, self.specs)

    def repack(self, records: Iterable[Any]) -> None:
        """Make the conda package's file for each of these records that stands for a wheel."""
        for record in records:
            if is_ours(record.channel):
                self.stubs.repack(record)

    def run(self, guards: Sequence[Guard] = (), more: Sequence[str] = ()) -> Solution:
        """Solve the request with these guards and `more` specs, and raise conda's own error if there is no solution.

        PyPI is asked for a package only after the channels have failed to provide it.
        """
        if self.is_ordinary and not guards and not more and not self.listed:
            try:
                self.index.share_with(self._solver)
                records = self._plain()
                return Solution({record.name: record for record in records}, neutered=self._solver.neutered_specs)
            except NO_SOLUTION as error:
                if not self._list_missing(error):
                    raise
        while True:
            try:
                solution = self._solve(guards, more)
            except NO_SOLUTION as error:
                if not self._list_missing(error):
                    raise
            else:
                if not self.listed or self.stubs.were_complete(solution.records.values()):
                    return solution

    def _list_missing(self, error: Exception) -> bool:
        """Add to `listed` each PyPI-only package that a failed solve found missing, and return whether any is new.

        The installed packages that came from PyPI are added too. The next pass offers the listed packages to the
        solver.
        """
        words = set(re.findall(r"[\w.-]+", str(error)))
        missing = self._command.book.pypi_only & words
        if isinstance(error, UnsatisfiableError):  # a channel's own package that merely conflicts is not missing
            lacking = filter(_SAYS_ABSENT.search, str(error).splitlines())
            missing &= {word for line in lacking for word in re.findall(r"[\w.-]+", line)}
        new = (missing | {record.name for record in self._adopted}) - self.listed
        self.listed |= new
        return bool(new)

    def _solve(self, guards: Sequence[Guard], more: Sequence[str]) -> Solution:
        """Run one pass, with the guards and the listed PyPI-only packages in a temporary channel."""
        offered: list[dict[str, Any]] = []
        specs = [*self.specs, *map(MatchSpec, more)]
        if guards:
            offered += guard_records(guards, self._command.book)
            specs.append(MatchSpec(UMBRELLA))
        if self.listed or self._adopted:
            offered += self.stubs.records(self.listed, self._adopted)
        with temporary_channel(self.platform, offered, self._repodata) as channel, redirect_stdout(io.StringIO()):
            records, neutered = self._call_solver(channel, specs)
        kept = frozenset(r.name for r in records if r.name.startswith(UMBRELLA) and r.version == KEPT)
        real = {record.name: record for record in records if not record.name.startswith(UMBRELLA)}
        for name, record in real.items():
            if channel.name in (record.get("url", None) or ""):
                real[name] = self.stubs.adopt(record, self._installed)
        return Solution(real, kept, neutered)

    def _call_solver(self, temporary: Any, specs: list[Any]) -> tuple[list[Any], tuple[Any, ...]]:
        """Run a fresh solver on these specs, and return its records and the specs that it has loosened.

        A solver can't be reused: rattler ignores changed specs, and classic keeps state.
        """

        def call(**changes: Any) -> tuple[list[Any], tuple[Any, ...]]:
            outer = self._solver
            channels = [*self._channels, temporary]
            solver = type(outer)(outer.prefix, channels, outer.subdirs, specs, (), self._repodata, outer._command)
            self.index.share_with(solver, temporary)
            # With should_retry_solve, classic does not spend minutes on explaining a failure.
            records = solver.solve_final_state(**{**self.options, "should_retry_solve": True, **changes})
            return list(records), tuple(solver.neutered_specs)

        try:
            return call()
        except (UnsatisfiableError, SpecsConfigurationConflictError) as error:
            # conda freezes the installed packages on its own account at first, and thaws them if that fails.
            is_frozen = self.options.get("update_modifier") == UpdateModifier.FREEZE_INSTALLED
            is_the_users_choice = context.update_modifier == UpdateModifier.FREEZE_INSTALLED
            if is_frozen and not is_the_users_choice and getattr(error, "allow_retry", True):
                return call(update_modifier=UpdateModifier.UPDATE_SPECS)
            raise


def _without_our_channel(spec: Any) -> Any:
    """Return a spec without its channel, if that is our channel of repacked wheels."""
    if not is_ours(spec.get_exact_value("channel")):
        return spec
    return MatchSpec(**{field: spec.get_raw_value(field) for field in ("name", "version", "build") if field in spec})
