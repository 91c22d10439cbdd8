"""This module keeps the cutoff date of a resolve, and the packages and indexes that are exempt from that date."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone
from typing import Any, Iterable, Mapping

from unstated.base.console import without_secrets
from unstated.facts.index.repositories import Repositories, Repository, other_than
from unstated.model.versions import parse_version

_HOURS_IN = {"h": 1, "d": 24, "w": 168}


class Cutoffs:
    """Cutoffs hold, for each package, the last upload date whose files a resolve may use.

    Under a cutoff, uv ignores a file that has no upload time, so packages with such files are exempt from the date.
    """

    def __init__(self, day: str | None, repositories: Repositories, users: object = None) -> None:
        """Start with `day` as the cutoff date for all packages.

        `users` is the user's own `exclude-newer` setting. No cutoff may be later than that.
        """
        self.day = day
        self._repositories = repositories
        self.later: dict[str, str] = {}  # the packages that have a later day of their own
        self.exempt: set[str] = set()
        self.notes: list[str] = []
        self._excluded: dict[str, list[str]] = {}  # of an exempt package, the releases that are known to be later
        self._seen: set[str] = set()
        self._users = users
        self._limit = _moment(users) if users else None

    def day_of(self, name: str) -> str | None:
        """Return the last day from which a package's files count, or None if all of its files do."""
        return None if name in self.exempt or not self.day else self.later.get(name, self.day)

    def settings(self) -> Mapping[str, Any]:
        """Return the cutoffs as keys of uv.toml, in UTC, since uv would read a bare day in the local time zone."""
        if not self.day or (self._users and not self._limit):
            return {"exclude-newer": str(self._users)} if self._users else {}
        of_packages: dict[str, object] = {name: self._end_of(day) for name, day in self.later.items()}
        of_packages.update(dict.fromkeys(self.exempt, self._limit or False))
        return {"exclude-newer": self._end_of(self.day), "exclude-newer-package": of_packages}

    def constraints(self) -> list[str]:
        """Return `!=` constraints for the packages that are exempt from the cutoff.

        They exclude the releases that, according to an index with upload times, came out after the cutoff.
        """
        return [name + ",".join(f"!={each}" for each in later) for name, later in self._excluded.items() if later]

    def lift(self, names: Iterable[str]) -> bool:
        """Drop our constraints on the named packages, and return whether there were any."""
        dropped = [self._excluded.pop(name, None) for name in names]
        return any(dropped)

    def allow_undated(self, names: Iterable[str], asked: Iterable[str]) -> bool:
        """Exempt the named packages with undated files from the cutoff, and return whether any is newly exempt."""
        new = [name for name in names if name not in self._seen]
        self._seen.update(new)
        self._repositories.fetch(new)
        undated = [each for name in new for each in self._allow(name)]
        if any(each.is_default for each in undated) and not self._has_dates([*new, *asked]):
            self.day = None
        for each in dict.fromkeys(undated):
            self.notes.append(f"could not go by date on {without_secrets(each.written)}, which gives no upload times")
        return bool(undated)

    def _has_dates(self, names: list[str]) -> bool:
        self._repositories.fetch(names)
        return any(file.uploaded for name in names for file in self._repositories.files(name))

    def _allow(self, name: str) -> list[Repository]:
        """Exempt a package from the cutoff if some of its files have no upload time, and return their repositories.

        A file does not count as undated if another index has the same file with an upload time.
        """
        listing = self._repositories.listing(name)
        day = self.day_of(name)
        dated = [file for files in listing.values() for file in files if file.uploaded]
        undated = {each: other_than(files, dated) for each, files in listing.items() if each.kind != "links"}
        own = [file for files in undated.values() for file in files if not file.uploaded]
        if not own or not day:
            return []
        first: dict[str, str] = {}
        for file in sorted(dated, key=lambda file: file.uploaded):
            first.setdefault(file.version, file.uploaded[:10])
        # A vendor's build, such as 2.1+cpu, is as old as the plain release.
        kept = {parse_version(file.version) for file in own}
        self._excluded[name] = [
            each for each, since in first.items() if since > day and parse_version(each) not in kept
        ]
        self.exempt.add(name)
        return [each for each, files in undated.items() if any(not file.uploaded for file in files)]

    def _end_of(self, day: str) -> str:
        return min(f"{day}T23:59:59Z", self._limit or "9")


def _moment(value: object) -> str | None:
    """Read a day, a time, or a span such as `7 days` or `P7D`, as a UTC timestamp."""
    span = re.fullmatch(r"(?i)(?:PT?)?(\d+) *([hdw])[a-z]*", str(value))
    try:
        if span:
            moment = datetime.now(timezone.utc) - timedelta(hours=int(span[1]) * _HOURS_IN[span[2].lower()])
        else:
            text = str(value) if len(str(value)) > len("2000-01-01") else f"{value}T23:59:59"
            moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return None
    return moment.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
