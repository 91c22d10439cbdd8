"""This module holds what all the files of one run share in asking indexes and channels."""

from __future__ import annotations

import math
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Hashable, Iterator, Sequence

from unstated.base.storage import write_if_possible
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.facts.fetching.fetcher import Fetcher
    from unstated.facts.index.client import Index
    from unstated.facts.index.hosts import Hosts
    from unstated.facts.index.pip_places import PipPlaces
    from unstated.facts.index.shelf import Shelf
    from unstated.installers.rattler.trials import Trials


class Reach(Enum):
    """The reach says which hosts a run may ask."""

    OFFLINE = "offline"  # none; the cache answers
    TRUSTED = "trusted"  # those of the user's settings, the public defaults, our vendors', and those that are allowed
    NAMED = "named"  # under --solve, also those that a file names; an outage then fails the run

    @classmethod
    def of(cls, *, offline: bool, solve: bool) -> Reach:
        """Return the reach that the options --offline and --solve ask for."""
        if offline:
            return cls.OFFLINE
        return cls.NAMED if solve else cls.TRUSTED


class Network:
    """A network makes each client when it is first needed, since they are slow to import."""

    def __init__(self, book: Rulebook, reach: Reach, allowed: Sequence[str] = ()) -> None:
        self.book = book
        self.reach = reach
        self._allowed = allowed
        self._stack = ExitStack()
        self.logins: dict[str, str] = {}  # each channel's address with its credentials, by its address without them
        self.sizes: dict[str, int] = {}  # of the resolved files, by their addresses
        self.evidence: dict[Hashable, Any] = {}  # about single packages, for the other environments that hold them
        self._deadline = math.inf
        self._mark = book.settings.cache_dir / "index" / "linted"

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @cached_property
    def has_nothing(self) -> bool:
        """Return whether the run is offline and no run of lint has filled the cache, so that nothing need be asked."""
        return self.reach is Reach.OFFLINE and not self._mark.exists()

    @cached_property
    def hosts(self) -> Hosts | None:
        """Return the hosts that may be asked, or None if every host may be."""
        if self.reach is Reach.NAMED:
            return None
        from unstated.facts.index.hosts import Hosts
        from unstated.installers.rattler.channels import own_addresses, public_addresses

        own = own_addresses(self.book.settings)
        return Hosts(self.book, allowed=self._allowed, channels=own, public_channels=public_addresses())

    @cached_property
    def index(self) -> Index:
        from unstated.facts.index.client import Index

        self._leave_mark()
        is_offline = self.reach is Reach.OFFLINE
        cache = self.book.settings.cache_dir
        index = Index(cache, offline=is_offline, hosts=self.hosts, only_reads=True, reuses_pages=True)
        index.store.clear_abandoned()
        self._stack.enter_context(index.keeping_files())
        return index

    @cached_property
    def pip_places(self) -> PipPlaces:
        """Return where the user's own pip looks for packages. Raise Unreachable if pip rejects its settings."""
        from unstated.facts.index.pip_places import users_pip_places

        return users_pip_places(self.book.settings.cache_dir)

    @cached_property
    def shelf(self) -> Shelf:
        from unstated.facts.index.shelf import Shelf

        return self._stack.enter_context(Shelf(self.index))

    @cached_property
    def trials(self) -> Trials:
        from unstated.installers.rattler.trials import Trials

        self._leave_mark()
        trials = Trials(
            self.book.settings, is_offline=self.reach is Reach.OFFLINE, reuses_solutions=self.reach is Reach.TRUSTED
        )
        return self._stack.enter_context(closing(trials))

    @cached_property
    def fetcher(self) -> Fetcher:
        from unstated.facts.fetching.fetcher import ChannelAccess, Fetcher
        from unstated.installers.rattler.channels import connection

        settings = connection()
        access = ChannelAccess(self.logins, settings.variables, settings.verifies)
        fetcher = Fetcher(self.index, channels=access, sizes=self.sizes)
        fetcher.deadline = self._deadline
        return self._stack.enter_context(fetcher)

    @contextmanager
    def reading_until(self, deadline: float) -> Iterator[None]:
        """Make the reading of packages raise OutOfTime during the block, once a deadline has passed."""
        self._set_deadline(deadline)
        try:
            yield
        finally:
            self._set_deadline(math.inf)

    def _set_deadline(self, deadline: float) -> None:
        self._deadline = deadline
        if self.has_read_packages:
            self.fetcher.deadline = deadline

    @property
    def has_read_packages(self) -> bool:
        return "fetcher" in vars(self)

    @property
    def unread(self) -> dict[str, str]:
        """Return the cause for each package whose file could not be read so far."""
        return self.fetcher.unread if self.has_read_packages else {}

    def stale(self) -> list[str]:
        """Return a remark on each host for which pages in the cache have stood in."""
        return list(map(self.shelf.staleness_of, self.index.saved)) if "shelf" in vars(self) else []

    @property
    def progress(self) -> str:
        """Return how far the resolves have come, in words that go on from a file's name."""
        return f": {self.shelf.count} pages and releases read so far" if "shelf" in vars(self) else ""

    def _leave_mark(self) -> None:
        with suppress(OSError):
            if not self._mark.exists():
                write_if_possible(self._mark, "")
