"""A session is one command's work on one environment. Only code that changes the environment needs all of it.

Code that only reads takes the `Snapshot`, and code that only starts commands takes the `Runner`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from unstated.base.console import Console
from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.environment import Environment
from unstated.installers.runner import Runner
from unstated.model.ecosystems import Ecosystem
from unstated.model.scope import Scope
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.facts.index.client import Index
    from unstated.planner.actions import Require


@dataclass
class Session:
    """A session holds a command's inputs, and the latest snapshot of the environment that the command changes."""

    environment: Environment
    book: Rulebook
    console: Console
    scope: Scope = field(default_factory=Scope)
    dry_run: bool = False
    pip_settings: Mapping[str, str] = field(default_factory=dict)  # the install's index options, as PIP_* variables
    backends: Mapping[Ecosystem, Any] = field(default_factory=dict)  # a workflow's own installers, which go first
    is_undo: bool = False  # whether the command takes a fix back, so that its retry must do the same
    is_offline: bool = False  # whether the installer was told to stay off the network
    announced: list[str] = field(default_factory=list, init=False)  # the actions that `begin` has told the user of
    is_recording: bool = field(default=False, init=False)  # whether a fix is being recorded for --undo
    snapshot: Snapshot = field(init=False)
    runner: Runner = field(init=False)

    def __post_init__(self) -> None:
        self.book.enter(self.environment.state)
        self.index_settings = self.pip_settings or _indexes_of(self.environment)
        self.refresh()

    def refresh(self) -> None:
        """Take a new snapshot, and activate the environment anew, because something has been installed."""
        self.snapshot = Snapshot(self.environment, self.book, self.scope)
        self.runner = Runner(
            self.environment,
            self.book.settings,
            self.console,
            self.index_settings,
            dry_run=self.dry_run,
            is_undo=self.is_undo,
        )
        self._locked: Mapping[str, Sequence[str]] | None = None

    @cached_property
    def index(self) -> Index:
        """Return a client for the package indexes that the environment's installer would ask."""
        from unstated.facts.index.client import Index

        cache_dir, prefix = self.book.settings.cache_dir, self.environment.prefix
        return Index(cache_dir, variables=self.index_settings, prefix=prefix, offline=self.is_offline)

    def begin(self, action: str) -> bool:
        """Announce an action, and return whether to carry it out."""
        self.announced.append(action)
        self.console.say(f"would {action}" if self.dry_run else f"going to {action}")
        return not self.dry_run

    @property
    def edits_project(self) -> bool:
        """Return whether fixes go into a project's file, which takes the project's tool and the user's consent."""
        project = self.environment.project
        if not project or not project.program:
            return False
        return self.console.yes or self.console.edits or self.dry_run or self.console.can_ask()

    def is_locked(self, action: Require) -> bool:
        """Return whether the project's lock also satisfies a rule's requirement, so that the next sync keeps it.

        The result is True as well if fixes do not go into a project's file, or the lock lacks the rule's package.
        """
        from unstated.facts.manifests.declarations import locked_versions

        if self._locked is None:
            project = self.environment.project
            self._locked = (locked_versions(project) if project and self.edits_project else None) or {}
        if action.match.package.name not in self._locked:
            return True
        if action.spec.name not in self.snapshot.facts.packages:  # another package covers it
            return True
        versions = self._locked.get(action.spec.name, ())
        if not versions:
            return not action.required
        return any(map(action.spec.contains, versions))


def _indexes_of(environment: Environment) -> Mapping[str, str]:
    """Return the PIP_* variables for the indexes of the tool that has made an environment."""
    if not environment.project and not environment.is_made_by_uv:
        return {}
    from unstated.facts.manifests.tool_indexes import index_variables  # the readers of projects are slow to import

    return index_variables(environment)
