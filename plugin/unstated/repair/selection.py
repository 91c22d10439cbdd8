"""This module presents an environment, and the install that has changed it, to the checks for failures in use."""

from __future__ import annotations

import os
import re
import time
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Collection, Hashable, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from unstated.base.errors import UnstatedError
from unstated.base.storage import digest
from unstated.checks.ahead import Stopped, read_ahead
from unstated.checks.change import Change
from unstated.checks.post_install import is_a_lock, roots_of
from unstated.checks.selection import FEW_LINES, Limit, NeedsTheIndex, Published, Selection
from unstated.checks.stamps import host_stamp
from unstated.checks.survey import Survey
from unstated.checks.trees import Tree
from unstated.facts.index import store
from unstated.facts.index.errors import Unreachable
from unstated.facts.index.files import applicable
from unstated.installers.session import Session
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.specs import Spec

if TYPE_CHECKING:
    from unstated.installers.protocol import Release
    from unstated.repair.catalog import Catalog

_PATIENCE = 90  # seconds, for one look at an environment
_LONG_AGO = "2000-01-01"
_MOST_LOOKUPS = 6  # of dates on an index, after one install


class Research:
    """This class holds what one command has learned of releases, across the changes that the command makes."""

    def __init__(self, session: Session, change: Change | None, packages: Mapping[str, Package] | None = None) -> None:
        """Take the install that has just ended, or None to ask about every package that is there for its own sake.

        `packages` are those that will be there, if the install is still running.
        """
        self.session = session
        self.change = change
        self.readings: dict[Hashable, Any] = {}
        self.gaps: list[str] = []  # what could not be checked
        self.has_lost_index = False
        packages = packages or session.snapshot.facts.packages
        dates = change.dates if change else {}
        self._dates = {(name, packages[name].version): date for name, date in dates.items() if name in packages}
        self._lookups_left = _MOST_LOOKUPS if change else len(packages)

    def date_of(self, package: Package, *, may_ask: bool) -> str:
        """Return when a release came out, or "" if that is unknown. What an index has told is kept in the cache."""
        release = package.name, package.version
        if may_ask and self.would_ask_for(package):
            self._lookups_left -= 1
            self._dates[release] = ""
            try:
                self._dates[release] = self.catalog.date_of(package)
            except Unreachable:
                self.has_lost_index = True
            if self._dates[release]:
                store.save(self._path_of_date(package), self._dates[release])
        return self._dates.get(release, "")

    def would_ask_for(self, package: Package) -> bool:
        """Return whether a release's date is neither known nor in the cache, and may be looked up."""
        release = package.name, package.version
        if release not in self._dates:
            date = store.load(self._path_of_date(package)) or ""
            if date or not (self._lookups_left and self._may_have_dates(package)):
                self._dates[release] = date
        return release not in self._dates

    def _path_of_date(self, package: Package) -> Path:
        key = digest(["date", package.name, package.version, package.conda_name])
        return self.session.book.settings.cache_dir / "sound" / key

    def _may_have_dates(self, package: Package) -> bool:
        """Return whether a package's sources are more than plain folders. Asking pip would take a third of a second."""
        settings = self.session.pip_settings
        if package.ecosystem is not PYPI or not settings.get("PIP_NO_INDEX") or "PIP_FIND_LINKS" not in settings:
            return True
        places = [*map(urlsplit, settings["PIP_FIND_LINKS"].split())]
        if os.name == "nt" or any(place[:2] != ("file", "") for place in places):
            return True
        folders = (Path(unquote(place.path)) for place in places)
        return not all(folder.is_dir() and not (folder / "index.html").exists() for folder in folders)

    @cached_property
    def catalog(self) -> Catalog:
        """Return the lister of other releases."""
        from unstated.repair.catalog import Catalog

        return Catalog(self.session)

    @cached_property
    def stamp(self) -> str:
        """Return a value that changes with the code, the tables and the settings of the checks."""
        return digest(host_stamp(self.session.book))


class InstalledSelection(Selection):
    """This selection holds an environment's packages. After a change to them, a new one must be made.

    A package that an earlier command has named counts as asked for at its release, since it stays there.
    """

    def __init__(self, research: Research, survey: Survey) -> None:
        self._research = research
        self._survey = survey
        self._change = research.change
        self._deadline = time.monotonic() + _PATIENCE
        self.packages = survey.owners.packages
        self.readings = research.readings
        self.is_frozen = bool(self._change and is_a_lock(self._change))
        self._pins = [*map(Spec.parse, self._change.pins if self._change else research.session.scope.pins)]
        named = [*self._named, *self._named_earlier]
        self.lines = {key: [pin.versions for pin in self._pins if pin.name == key] for key in named}

    @cached_property
    def _named(self) -> list[str]:
        """Return the Python packages that this command has named."""
        return self._of_users(self._change.named if self._change else self._survey.owners.wanted())

    @cached_property
    def _named_earlier(self) -> list[str]:
        arrived = self._change.arrived if self._change else ()
        older = [key for key in self.packages if key not in arrived]
        return self._of_users([key for key in older if self._survey.owners.is_named(self.packages[key])])

    def _of_users(self, keys: Sequence[str]) -> list[str]:
        """Return the packages less Python itself, and those that came with the environment."""
        seeded = set(self._survey.book.assumptions.with_python).difference(self._change.named if self._change else ())
        return [key for key in keys if key in self.packages and key != "python" and key not in seeded]

    @property
    def survey(self) -> Survey:
        return self._survey

    @cached_property
    def roots(self) -> Sequence[str]:
        """Return the named packages, and the wanted ones that use what the install has replaced or named."""
        owners = self._survey.owners
        found = list(self._named)
        if self._change:
            newcomers = [key for key in self._named if key in self._change.arrived]
            hosts = [key for key in self._named_earlier if any(self._knows(key, each) for each in newcomers)]
            found = self._of_users([*roots_of(self._change, owners), *hosts])
        found += [inner for key in found for inner in self._behind_a_metapackage(key)]
        return list(dict.fromkeys(found))

    def _knows(self, key: str, other: str) -> bool:
        """Return whether a package declares another, or has a module named after it, such as `io/_kaleido.py`."""
        owners = self._survey.owners
        if key in owners.dependents[other]:
            return True
        listing = owners.listing(self.packages[key])
        tops = (top for top in owners.entries(self.packages[other]) if top in listing)
        return any(re.search(rf"/_?{re.escape(top)}\.py\n", listing) for top in tops)

    def may_use(self, key: str, other: str) -> bool:
        """Return whether two packages were named together, or one knows the other. Many may have been named before."""
        return (key in self._named and other in self._named) or self._knows(key, other)

    def _behind_a_metapackage(self, key: str) -> list[str]:
        """Return the packages that hold a metapackage's modules, as seaborn-base does for conda's seaborn."""
        owners = self._survey.owners
        parts = sorted(each for each in owners.requires(self.packages[key]) if key in each.split("-"))
        return [] if not parts or owners.entries(self.packages[key]) else parts

    @property
    def is_short(self) -> bool:
        return len(self._named) <= FEW_LINES

    def is_asked_for_now(self, key: str) -> bool:
        return any(key == each or key in self._behind_a_metapackage(each) for each in self._named)

    def changed(self) -> Collection[str]:
        return {*self._change.arrived, *self._named} if self._change else self.packages.keys()

    def limits_on(self, key: str) -> Sequence[Limit]:
        found = [Limit(pin.versions) for pin in self._pins if pin.name == key]
        if key in self._named_earlier:
            found.append(Limit(f"=={self.packages[key].version}"))
        for dependent in sorted(self._survey.owners.dependents[key]):
            found += [Limit(spec.versions, dependent) for spec in self.requires(dependent) if spec.name == key]
        return found

    def requires(self, key: str) -> Sequence[Spec]:
        memo = "requires", self.identity_of(key)
        if memo not in self.readings:
            target = self._survey.target
            declared = self._survey.owners.declared(self.packages[key])
            self.readings[memo] = list(applicable(declared, target.platform, target.version))
        found: list[Spec] = self.readings[memo]
        return found

    def identity_of(self, key: str) -> Hashable:
        package = self.packages[key]
        return key, package.version, package.conda_name, self._survey.owners.by_name[key].code_digest

    def date_of(self, key: str) -> str:
        """Return a release's date, as the installer or else an index gives it."""
        return self._research.date_of(self.packages[key], may_ask=self._may_ask_for(key))

    def _may_ask_for(self, key: str) -> bool:
        """Return whether a package's date is worth looking up, as only a named package's is.

        A large package that this install has brought at its newest release is taken to be recent.
        """
        is_free = not any(pin.name == key and pin.versions for pin in self._pins)
        is_recent = (
            self._change and key in self._change.arrived and is_free and self._survey.owners.by_name[key].is_large
        )
        is_named = key in self.lines or key in self.roots
        return is_named and not is_recent and self.has_index_file(key)

    def _would_ask_for(self, key: str) -> bool:
        return self._may_ask_for(key) and self._research.would_ask_for(self.packages[key])

    def as_if_old(self) -> Selection | None:
        if len(self.roots) != 1 or self._survey.owners.by_name[self.roots[0]].is_large:
            return None
        return _AsIfOld(self._research, self._survey) if self._would_ask_for(self.roots[0]) else None

    def releases(self, key: str) -> Sequence[Published]:
        listed = self._research.catalog.releases(self.packages[key])
        return [Published(each.version, each.date, each.file.is_wheel, each.usable) for each in listed]

    def _release(self, key: str, version: str) -> Release:
        return next(each for each in self._research.catalog.releases(self.packages[key]) if each.version == version)

    def opened(self, key: str, version: str) -> AbstractContextManager[Tree]:
        tops = self._survey.owners.entries(self.packages[key]) or [key]
        return self._research.catalog.tree(self._release(key, version), tops[0].partition(".")[0])

    def requirements(self, key: str, version: str) -> Sequence[str]:
        """Return a release's requirements, or none if a healthy install would wait for a large download to get them."""
        index = self._research.session.index
        file = self._release(key, version).file
        return index.requirements(file) if index.has_requirements_at_hand(file) else ()

    def keep_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise UnstatedError(f"that takes more than {_PATIENCE} s")

    def not_checked(self, what: str) -> None:
        self._research.gaps.append(what)

    def has_index_file(self, key: str) -> bool:
        return not self._survey.owners.is_from_a_url(self.packages[key])

    def recall_as_sound(self, setting: Hashable) -> Mapping[str, bool] | None:
        found = store.load(self._path_of(setting))
        return found if isinstance(found, dict) else None

    def remember_as_sound(self, setting: Hashable, absences: Mapping[str, bool]) -> None:
        store.save(self._path_of(setting), dict(absences))

    def _path_of(self, setting: Hashable) -> Path:
        return self._survey.book.settings.cache_dir / "sound" / digest([self._research.stamp, repr(setting)])


class _AsIfOld(InstalledSelection):
    """This selection takes its one root to be older than anything else, and asks no index."""

    def date_of(self, key: str) -> str:
        if key in self.roots:
            return _LONG_AGO
        if self._would_ask_for(key):
            raise NeedsTheIndex
        return super().date_of(key)

    def releases(self, key: str) -> Sequence[Published]:
        raise NeedsTheIndex


def rehearse(session: Session, change: Change, wheels: Sequence[Path], should_stop: Callable[[], bool]) -> None:
    """Read ahead for the checks of an install that is still running, and ask the index for the dates that they want.

    The session keeps the index's pages, and is left with a snapshot that has read nothing yet.
    """

    def selection_of(survey: Survey) -> Selection:
        return _Rehearsed(Research(session, change, survey.owners.packages), survey, should_stop)

    read_ahead(wheels, session.snapshot, change, should_stop, selection_of if change.may_read_uses else None)
    session.refresh()


class _Rehearsed(InstalledSelection):
    """This selection ends a rehearsal when it is told to, and before any download, which could not be broken off."""

    def __init__(self, research: Research, survey: Survey, should_stop: Callable[[], bool]) -> None:
        super().__init__(research, survey)
        self._should_stop = should_stop

    def keep_time(self) -> None:
        if self._should_stop():
            raise Stopped("the install has ended")

    def opened(self, key: str, version: str) -> AbstractContextManager[Tree]:
        raise Stopped(f"{key} {version} would have to be fetched")

    def requirements(self, key: str, version: str) -> Sequence[str]:
        raise Stopped(f"{key} {version} would have to be fetched")
