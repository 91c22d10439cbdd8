"""This module tells which selected packages are far apart in age, and confirms a misfit by reading other releases.

A misfit is a line of one package that the release of another, its provider, does not support.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import Sequence

from unstated.checks.in_use.misfits import Misfit, Misfits
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON, removed_names
from unstated.checks.outline import decoded
from unstated.checks.selection import Published, Selection
from unstated.checks.survey import Survey
from unstated.checks.trees import UNREADABLE
from unstated.model.bisection import bound_at, first_working
from unstated.model.versions import contains, minor, parse_version

YEAR = timedelta(days=365)
_LONGEST_STATEMENT = 20  # lines


class Drift:
    """This class compares the dates and releases of one selection's packages."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._listed: dict[str, list[Published]] = {}

    @property
    def _survey(self) -> Survey:
        return self._selection.survey

    def is_worth_reading(self, key: str) -> bool:
        """Return whether to look for any evidence in a package."""
        return True

    def releases(self, key: str) -> list[Published]:
        """Return a package's final releases and the resolved one, oldest first. Raise UnstatedError in an outage."""
        if key not in self._listed:
            resolved = self._selection.packages[key].version
            self._listed[key] = [
                release
                for release in self._selection.releases(key)
                if release.version == resolved or not parse_version(release.version).is_prerelease
            ]
        return self._listed[key]

    def later(self, key: str) -> list[Published]:
        """Return the releases that follow the resolved one, oldest first."""
        resolved = parse_version(self._selection.packages[key].version)
        return [release for release in self.releases(key) if parse_version(release.version) > resolved]

    def were_chosen_together(self, *keys: str) -> bool:
        """Return whether a long request pins all these packages, which suggests that someone has used them together."""
        return self._selection.are_pinned(*keys) and not self._selection.is_short

    def is_held_back(self, key: str) -> bool:
        """Return whether a package has a later release that a line or another package keeps it from.

        Where listing the releases takes long, any upper bound is taken to hold the package back.
        """
        is_capped = any(each.is_a_cap for each in self._selection.limits_on(key))
        return is_capped and (self._selection.is_slow_to_list(key) or bool(self.later(key)))

    def is_well_kept(self, key: str) -> bool:
        """Return whether a package is large and not held back, so that a fault in a rare branch is not reported."""
        return self._is_large(key) and not self.is_held_back(key)

    def _is_large(self, key: str) -> bool:
        return self._survey.owners.by_name[key].is_large

    def is_outdated(self, key: str, provider: str) -> bool:
        """Return whether a package is held back, or is over a year older than `provider`.

        If the dates are unknown, the package is taken to be outdated.
        """
        days = self.day_of(key), self.day_of(provider) if provider != PYTHON else None
        return self.is_held_back(key) or not days[0] or not days[1] or days[1] - days[0] > YEAR

    def day_of(self, key: str) -> date | None:
        """Return the day on which a package's resolved file was uploaded, where the index or channel tells."""
        return _day(self._selection.date_of(key))

    def has_drifted(self, key: str, provider: str) -> bool:
        """Return whether there is reason to read what a package uses of another. With no dates, there always is."""
        day = self.day_of(key)
        if provider == PYTHON:
            return not day or str(day) < (self._survey.python_date or "9")
        are_pinned = self.were_chosen_together(key, provider)
        if are_pinned and self._selection.is_frozen:
            return False
        other_day = self.day_of(provider)
        if not day or not other_day:
            return True
        if are_pinned:
            return abs(other_day - day) > YEAR
        if self._selection.is_slow_to_list(provider):
            if other_day < day:
                return provider in self._selection.lines and day - other_day > YEAR / 2
            return other_day - day > (YEAR if self.is_well_kept(key) else YEAR / 12)
        then = self.current(provider, day)
        now = parse_version(self._selection.packages[provider].version)
        if not then or minor(then.version) == minor(str(now)):
            return not then
        if now < parse_version(then.version):
            return provider in self._selection.lines or self.is_held_back(provider)
        if not self.is_well_kept(key):
            return True
        return now.major > parse_version(then.version).major or other_day - day > YEAR / 2

    def current(self, key: str, day: date) -> Published | None:
        """Return the highest release of a package that was out on a day."""
        out = (release for release in reversed(self.releases(key)) if (_day(release.date) or date.max) <= day)
        return next(out, None)

    def confirmed(self, found: Sequence[Misfit], misfits: Misfits) -> list[Misfit]:
        """Return the misfits of two packages that another release of the provider cures, with a bound for that.

        A line that no release supports is dead code or a misreading. Raise UnstatedError if releases can't be read.
        """
        provider = found[0].provider
        usable = {each.version: each for each in self.releases(provider.name) if each.is_usable or each.is_wheel}

        @lru_cache(maxsize=None)
        def mended(version: str) -> tuple[Misfit, ...]:
            self._selection.keep_time()
            removed = removed_names(self._survey, {provider.name: provider._replace(version=version)})
            with self._selection.opened(provider.name, version) as tree:
                values = misfits.with_release(tree)
                return tuple(each for each in found if each.trial and each.trial.fits(values, removed))

        working = next(filter(mended, self._likeliest(found[0], list(usable))), None)
        if not working:
            return []
        edges = sorted([parse_version(working), parse_version(provider.version)])
        between = [each for each in usable if each == working or edges[0] < parse_version(each) < edges[1]]
        if parse_version(working) == edges[0]:
            between.reverse()
        if self._is_large(provider.name) and mended(working)[0].reach.nearness <= Nearness.BRANCH:
            # A rare branch is not worth fetching much of a large package, so only the end of the major is tried.
            same_major = [each for each in between if parse_version(each).major == parse_version(working).major]
            between = list(dict.fromkeys([same_major[0], working]))
        nearest = first_working(between, lambda version: set(mended(version)) >= set(mended(working)))
        bound = bound_at(nearest, provider.version, [each.version for each in self.releases(provider.name)])
        return [each._replace(bound=bound) for each in mended(working)]

    def is_rewritten(self, misfit: Misfit) -> bool:
        """Return whether a package is held back from a release that no longer has a misfit's line as it stands.

        A conda package's releases are not listed for this. Raise UnstatedError if the release can't be read.
        """
        key = misfit.package.name
        if not self.is_held_back(key) or self._selection.is_slow_to_list(key):
            return self.is_held_back(key) and misfit.is_firm
        path = misfit.path
        folder, slash, file = path.rpartition("/")
        with self._selection.opened(key, self.later(key)[-1].version) as later:
            if file not in later.entries(folder + slash):
                return True
            data = later.read(path)
        text = "" if data == UNREADABLE else decoded(data).replace("\r\n", "\n")  # an unread file shows nothing
        statement = _statement_of(misfit, self._survey.owners.by_name[key].text(path))
        return bool(text) and f"\n{statement}\n" not in f"\n{text}\n"

    def _likeliest(self, misfit: Misfit, versions: Sequence[str]) -> list[str]:
        """Return the few releases of a provider that a package was most likely written for."""
        key = misfit.package.name
        provider = misfit.provider
        asked = [spec.versions for spec in self._selection.requires(key) if spec.name == provider.name]
        admitted = [each for each in versions if all(contains(wanted, each) for wanted in asked)]
        day = self.day_of(key)
        chosen = []
        for earlier in (timedelta(), YEAR) if day else ():
            then = self.current(provider.name, day - earlier) if day else None
            if then:  # the nearest release that suits the target, which an old one may not
                chosen += [each for each in admitted if parse_version(each) >= parse_version(then.version)][:1]
        if not chosen:
            resolved = parse_version(provider.version)
            older = list({minor(each): each for each in admitted if parse_version(each) < resolved}.values())
            chosen = [*older[-2:-1], *older[-5:-4], *older[:1], *admitted[-1:]]
        return [each for each in dict.fromkeys(chosen) if each != provider.version]


def _statement_of(misfit: Misfit, text: str) -> str:
    """Return the lines of a text from a misfit's line to the first line that has the name at fault.

    The two differ where the name is a keyword argument on a later line of the call.
    """
    lines = text.split("\n")[misfit.place.line - 1 :][:_LONGEST_STATEMENT]
    word = re.findall(r"\w+", f"{misfit.module} {misfit.symbol}")[-1]
    last = next((position for position, line in enumerate(lines) if word in line), 0)
    return "\n".join(lines[: last + 1])


def _day(stamp: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(stamp[:10])
    return None
