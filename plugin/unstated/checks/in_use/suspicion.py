"""This module chooses, by dates alone, which installed packages are worth reading for failures in use.

Someone is waiting for an install, and most installs are healthy. So a package is read only if it is far apart in age
from one that it may use, and an index is asked only about a package that is pinned or old.
"""

from __future__ import annotations

from datetime import date, timedelta
from functools import cached_property

from unstated.checks.in_use.code import is_small
from unstated.checks.in_use.drift import YEAR, Drift
from unstated.checks.in_use.extras import excluded_by_extras
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.selection import Selection

# A kept package has caught up with a new release of its dependency within this time.
_QUARTER = timedelta(days=91)


class Suspicion(Drift):
    """This class compares the dates of an environment's packages."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self._changed = selection.changed()
        self._today = date.today()

    def is_worth_reading(self, key: str) -> bool:
        """Return whether a root has drifted from what it uses, or an outdated root keeps a dependency old.

        Among many roots, only the small and the pinned ones count.
        """
        selection = self._selection
        owners = self._survey.owners
        if not owners.has_python_files(owners.packages[key]):
            return False
        if key not in selection.roots:
            users = owners.dependents[key].intersection(self._outdated_roots if selection.is_short else ())
            return bool(users) and any(each.by in users and each.is_a_cap for each in selection.limits_on(key))
        if not (selection.is_short or is_small(owners.by_name[key]) or self._is_capped_by_the_user(key)):
            return False
        companions = [each for each in selection.lines if selection.is_short and selection.may_use(key, each)]
        others = owners.requires(owners.packages[key]).union(companions)
        return any(self.has_drifted(key, each) for each in (PYTHON, *sorted(others - {key})))

    @cached_property
    def _outdated_roots(self) -> list[str]:
        return [key for key in self._selection.roots if self._age(key) > YEAR or self.is_held_back(key)]

    def _age(self, key: str) -> timedelta:
        return self._today - (self.day_of(key) or self._today)

    def is_held_back(self, key: str) -> bool:
        """Return whether a package is kept from a later release. Another's cap on a recent one is taken not to bind."""
        return (self._is_capped_by_the_user(key) or self._age(key) > 2 * _QUARTER) and super().is_held_back(key)

    def _is_capped_by_the_user(self, key: str) -> bool:
        return any(each.is_a_cap and not each.by for each in self._selection.limits_on(key))

    def has_drifted(self, key: str, provider: str) -> bool:
        """Return whether the dates or the extras of a package give reason to read what it uses of another."""
        owners = self._survey.owners
        if provider != PYTHON and not owners.has_python_files(owners.packages[provider]):
            return False
        if key not in self._changed and provider not in self._changed:
            return False
        is_listed = provider in self._selection.lines and not self.were_chosen_together(key, provider)
        if is_listed and excluded_by_extras(owners.by_name[key], [provider], self._survey):
            return True
        day = self.day_of(key)
        if not day:
            return is_small(owners.by_name[key]) or self.is_held_back(key)
        if provider == PYTHON:
            return str(day) < (self._survey.python_date or "9") and not self.is_well_kept(key)
        gap = (self.day_of(provider) or self._today) - day
        if self.were_chosen_together(key, provider):
            return abs(gap) > YEAR
        if gap < timedelta():
            has_a_minimum = any(spec.name == provider and spec.versions for spec in self._selection.requires(key))
            is_trusted = has_a_minimum and owners.by_name[key].is_large  # its authors test the oldest that it admits
            return self._is_capped_by_the_user(provider) and -gap > 2 * _QUARTER and not is_trusted
        if gap > YEAR:
            return True
        if gap > _QUARTER and self._selection.is_short and not owners.by_name[key].is_large:
            return True
        return gap > timedelta() and self.is_held_back(key)
