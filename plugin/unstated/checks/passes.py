"""This module remembers which imports have passed, by the hashes of the packages that were installed then.

A pass holds in any environment that has all of those, and besides them only packages that the import never looked for.
A package that has gone or changed always counts, since an import can depend on one in ways that no hook hears of.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.state import SHIMS_PACKAGE
from unstated.base.storage import digest, read_text, stamp_of, write_if_possible
from unstated.checks.import_process import Footprint
from unstated.checks.stamps import host_stamp, python_stamp
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.installed import distributions
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook

_FORMAT = 2
_KEPT = 4  # passes of one list of modules
_INSTALLERS_NOTE = re.compile(r"[^/]*\.dist-info/(INSTALLER|RECORD|REQUESTED|direct_url\.json|uv_\w+\.json),")
_SCRIPT = re.compile(r"(\.\./)+(bin|Scripts)/")  # its hash depends on the path of the environment's Python


class _Pass(NamedTuple):
    """A pass tells what an environment held when an import worked there, and what that import looked at."""

    records: Sequence[str]  # the identity of each distribution
    entries: Sequence[str]  # of site-packages
    is_closed: bool = True  # any further package counts, as when the import has searched for plugins
    tops: Sequence[str] = ()  # the top-level names that were looked for, found or not
    projects: Sequence[str] = ()  # the distributions whose metadata was looked for
    files: Sequence[str] = ()  # those that were read, by their paths from site-packages
    stamps: Mapping[str, Sequence[int]] = {}  # of the data files that were read, where `files` can't vouch for them


class _Record(NamedTuple):
    """This is what a distribution's RECORD says of its files."""

    name: str
    tops: frozenset[str]
    written: int  # when the installer wrote it, in nanoseconds


class Passes:
    """The passes are those that hold for an environment as it is now. Any thread may ask for one, or add one."""

    def __init__(self, environment: Environment, book: Rulebook, stamp: object) -> None:
        """Read the environment. A `stamp` must change with each module there, and has passes of its own."""
        self._has_stamp = stamp is not None
        self._folder = book.settings.cache_dir / "imports"
        self._site = environment.site
        self._sites = [f"{each}{os.sep}" for site in environment.sites for each in (site, site.resolve())]
        is_a_venv = (environment.prefix / "pyvenv.cfg").exists()
        self._venv = (f"{environment.prefix}{os.sep}",) if is_a_venv else ()
        self._records = dict(_read(name, folder) for name, (_, folder) in distributions(environment).items())
        self._owners: dict[str, list[str]] = {}
        for identity, record in self._records.items():
            for top in record.tops:
                self._owners.setdefault(top, []).append(identity)
        listed = [(site, entry) for site in environment.sites if site.is_dir() for entry in sorted(os.listdir(site))]
        self._entries = {entry for _, entry in listed} - {"__pycache__"}
        hooks = [read_text(site / entry) for site, entry in listed if entry.endswith(".pth")]
        made = environment.state_files.journal.read()
        around = [python_stamp(environment), conda_records(environment.prefix), hooks, made, host_stamp(book)]
        in_front = [*map(stamp_of, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
        self._around = digest([_FORMAT, around, in_front, stamp])
        self._is_as_installed = lru_cache(maxsize=None)(self._look_at)

    def has(self, modules: Sequence[str]) -> bool:
        """Return whether these modules have been imported, in this order, from files that are the same here."""
        return any(map(self._holds, self._load(modules)))

    def add(self, modules: Sequence[str], footprint: Footprint | None) -> None:
        """Remember that the modules were imported, unless that has run code which may change with no sign of it."""
        new = _Pass(sorted(self._records), sorted(self._entries))
        if not footprint and not self._has_stamp:
            return
        if footprint and self._has_stamp:
            new = new._replace(stamps={file: stamp_of(file) for file in footprint.data if self._from_site(file)})
        elif footprint:
            others = filter(None, map(self._from_site, [*footprint.data, *(footprint.libraries or ())]))
            read = {*map(self._from_site, footprint.sources), *others}
            files = [each for each in read if _top_of(each) != SHIMS_PACKAGE]
            if not all(map(self._is_as_installed, files)):
                return
            new = new._replace(
                is_closed=footprint.has_searched or footprint.libraries is None,
                tops=sorted({*map(_top_of, [*footprint.modules, *files])}),
                projects=sorted({*map(canonical, footprint.projects)}),
                files=sorted(files),
            )
        write_if_possible(self._path(modules), json.dumps([new, *self._load(modules)][:_KEPT]))

    def _holds(self, earlier: _Pass) -> bool:
        if not (self._records.keys() >= set(earlier.records) and self._entries >= set(earlier.entries)):
            return False
        further = [self._records[identity] for identity in self._records.keys() - earlier.records]
        tops = {*map(_top_of, self._entries.difference(earlier.entries))}.union(*(each.tops for each in further))
        if tops and (earlier.is_closed or not (tops - {""}).isdisjoint(earlier.tops)):
            return False
        is_asked_for = any(each.name in earlier.projects for each in further)
        is_edited = any(stamp_of(file) != tuple(stamp) for file, stamp in earlier.stamps.items())
        return not (is_asked_for or is_edited) and all(map(self._is_as_installed, earlier.files))

    def _from_site(self, file: str) -> str:
        """Return a file's path from site-packages, or "" if it lies neither there nor elsewhere in a venv."""
        inside = next((file[len(site) :] for site in self._sites if file.startswith(site)), "")
        return os.path.relpath(file, self._site) if not inside and file.startswith(self._venv) else inside

    def _look_at(self, file: str) -> bool:
        """Return whether a file is there, and is no newer than a RECORD that may list it."""
        stamp = next(filter(None, (stamp_of(site + file) for site in self._sites)), None) if file else None
        owners = (self._records[identity] for identity in self._owners.get(_top_of(file), ()))
        return stamp is not None and any(stamp[1] <= record.written for record in owners)

    def _path(self, modules: Sequence[str]) -> Path:
        own = [self._owners.get(_top_of(module)) for module in modules]
        return self._folder / f"{digest([self._around, modules, own])}.json"

    def _load(self, modules: Sequence[str]) -> list[_Pass]:
        with suppress(OSError, ValueError, TypeError):
            return [_Pass(*fields) for fields in json.loads(self._path(modules).read_bytes())]
        return []


def _top_of(name: str) -> str:
    """Return the top-level name of a module or of a path in site-packages, and "" for a path that leads out of it.

    The name is in small letters, since some file systems ignore the case.
    """
    return name.partition(os.sep)[0].partition(".")[0].lower()


def _read(name: str, folder: Path) -> tuple[str, _Record]:
    """Return a distribution's identity and its RECORD. One that lacks a hash is known only by when it was written."""
    lines = read_text(folder / "RECORD").splitlines()
    rows = [row for row in lines if row and not row.endswith(".pyc,,") and not _INSTALLERS_NOTE.match(row)]
    stamp = stamp_of(folder / "RECORD") or stamp_of(folder)
    is_hashed = rows and not any(row.endswith(",,") for row in rows)
    lasting = sorted(row.partition(",")[0] if _SCRIPT.match(row) else row for row in rows)
    tops = frozenset(map(_top_of, {row.lstrip('"').partition("/")[0] for row in rows}))
    return digest([folder.name, lasting, is_hashed or stamp]), _Record(name, tops, stamp[1] if stamp else 0)
