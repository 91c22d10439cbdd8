"""This module remembers which imports have passed, by the hashes of the packages that each has looked at.

So a pass holds in any environment that has those packages, and outlasts the install of one that it never asked for.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated.base.storage import digest, read_text, stamp_of, write_if_possible
from unstated.checks.import_process import Footprint
from unstated.checks.stamps import host_stamp, python_stamp
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.installed import distributions
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook

_FORMAT = 2
_KEPT = 8  # of the scopes that one list of modules has had
# These rows differ from one install to the next: scripts, and the installer's own notes.
_OF_THE_INSTALL = re.compile(r"\.\./|[^/]*\.dist-info/(INSTALLER|RECORD|REQUESTED|direct_url\.json|uv_\w+\.json),")
_SHIMS = "_unstated_shims"  # no RECORD lists this folder, but the journal does


class _Scope(NamedTuple):
    """A scope names the part of an environment that a pass depends on."""

    tops: Sequence[str] = ()  # the top-level names that were looked for, found or not
    projects: Sequence[str] = ()  # the distributions whose metadata was looked for
    is_whole: bool = True  # every package counts, as when the import has searched for plugins


class _Record(NamedTuple):
    """This is what a distribution's RECORD says of its files."""

    identity: str
    tops: frozenset[str]
    written: int  # when the installer wrote it, in nanoseconds


class Passes:
    """The passes are those that hold for an environment as it is now. Any thread may ask for one, or add one."""

    def __init__(self, environment: Environment, book: Rulebook, stamp: object) -> None:
        """Read the environment. A `stamp` must change with each file in it, and its passes are shared with no other."""
        self._has_stamp = stamp is not None
        self._folder = book.settings.cache_dir / "imports"
        self._sites = [f"{each}{os.sep}" for site in environment.sites for each in (site, site.resolve())]
        self._records = {name: _read(folder) for name, (_, folder) in distributions(environment).items()}
        self._owners: dict[str, list[_Record]] = {}
        for record in self._records.values():
            for top in record.tops:
                self._owners.setdefault(top, []).append(record)
        self._entries: dict[str, list[str]] = {}
        hooks = []
        for site in filter(Path.is_dir, environment.sites):
            for entry in sorted(set(os.listdir(site)) - {"__pycache__"}):
                self._entries.setdefault(_top_of(entry), []).append(entry)
                hooks += [read_text(site / entry)] if entry.endswith(".pth") else []
        made = environment.state_files.journal.read()
        around = [python_stamp(environment), conda_records(environment.prefix), hooks, made, host_stamp(book)]
        self._is_as_installed = lru_cache(maxsize=None)(self._look_at)
        self._around = digest([_FORMAT, around, stamp])

    def has(self, modules: Sequence[str]) -> bool:
        """Return whether these modules have been imported, in this order, from files that are the same here."""
        for scope in self._scopes(modules):
            with suppress(OSError, ValueError, TypeError):
                if all(map(self._is_as_installed, json.loads(self._mark(modules, scope).read_bytes()))):
                    return True
        return False

    def add(self, modules: Sequence[str], footprint: Footprint | None) -> None:
        """Remember that the modules were imported, unless that has run code which may change with no sign of it."""
        if self._has_stamp:
            self._write(modules, _Scope(), [])
        elif footprint:
            others = filter(None, map(self._in_site, [*footprint.data, *(footprint.libraries or ())]))
            files = sorted({*map(self._in_site, footprint.sources), *others})
            files = [file for file in files if _top_of(file) != _SHIMS]
            if all(map(self._is_as_installed, files)):
                self._write(modules, _scope_of(footprint, files), files)

    def _write(self, modules: Sequence[str], scope: _Scope, files: Sequence[str]) -> None:
        others = [each for each in self._scopes(modules) if digest(each) != digest(scope)]
        write_if_possible(self._listing(modules), json.dumps([scope, *others][:_KEPT]))
        write_if_possible(self._mark(modules, scope), json.dumps(files))

    def _in_site(self, file: str) -> str:
        """Return a file's path from site-packages, or "" if it lies outside."""
        return next((file[len(site) :] for site in self._sites if file.startswith(site)), "")

    def _look_at(self, file: str) -> bool:
        """Return whether a file in site-packages is there, and is no newer than a RECORD that may list it."""
        stamp = next(filter(None, (stamp_of(site + file) for site in self._sites)), None) if file else None
        return stamp is not None and any(stamp[1] <= record.written for record in self._owners.get(_top_of(file), ()))

    def _listing(self, modules: Sequence[str]) -> Path:
        own = [self._identity_of(_top_of(module)) for module in modules]
        return self._folder / f"{digest([self._around, modules, own])}.json"

    def _scopes(self, modules: Sequence[str]) -> list[_Scope]:
        with suppress(OSError, ValueError, TypeError):
            return [_Scope(*fields) for fields in json.loads(self._listing(modules).read_bytes())]
        return []

    def _mark(self, modules: Sequence[str], scope: _Scope) -> Path:
        tops = sorted(self._entries) if scope.is_whole else scope.tops
        projects = sorted(self._records) if scope.is_whole else scope.projects
        records = [record and record.identity for record in map(self._records.get, projects)]
        return self._folder / digest([self._around, modules, scope, [*map(self._identity_of, tops)], records])

    def _identity_of(self, top: str) -> object:
        """Return a value that tells what an import of this top-level name would find in site-packages."""
        return self._entries.get(top), [record.identity for record in self._owners.get(top, ())]


def _scope_of(footprint: Footprint, files: Sequence[str]) -> _Scope:
    """Return what an import depends on, given the files that it has loaded from site-packages."""
    if footprint.has_searched or footprint.libraries is None:
        return _Scope()
    tops = {*map(_top_of, footprint.modules), *map(_top_of, files)}
    return _Scope(sorted(tops), sorted({*map(canonical, footprint.projects)}), is_whole=False)


def _top_of(name: str) -> str:
    """Return the top-level name of a module, or of a path in site-packages. Some file systems ignore the case."""
    return name.partition(os.sep)[0].partition(".")[0].lower()


def _read(folder: Path) -> _Record:
    """Read a distribution's RECORD. One that lacks a hash identifies only the install that has written it."""
    lines = read_text(folder / "RECORD").splitlines()
    rows = sorted(row for row in lines if row and not row.endswith(".pyc,,") and not _OF_THE_INSTALL.match(row))
    stamp = stamp_of(folder / "RECORD") or stamp_of(folder)
    is_hashed = rows and not any(row.endswith(",,") for row in rows)
    tops = frozenset(map(_top_of, {row.lstrip('"').partition("/")[0] for row in rows}))
    return _Record(digest([folder.name, rows, is_hashed or stamp]), tops, stamp[1] if stamp else 0)
