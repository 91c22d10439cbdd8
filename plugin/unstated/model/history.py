"""These values describe an environment's history: what was installed, and what each command has changed."""

from __future__ import annotations

from typing import Any, Iterable, Literal, Mapping, NamedTuple, Sequence

Actor = Literal["pip", "conda", "exec", "fix", "setup", "rollback", "outside"]
Ending = Literal["done", "failed", "interrupted"]
Movement = Literal["came", "went", "moved", "reinstalled"]


class Installed(NamedTuple):
    """This value describes one installed package well enough to find the same files again. It holds no secret."""

    name: str  # conda's name for a conda package, and otherwise the canonical name on an index
    version: str
    is_conda: bool = False
    build: str = ""  # a conda package's build string, or a wheel's tags
    url: str = ""  # of the file that was installed or built from, where that is known
    sha256: str = ""  # of that file
    listed_at: str = ""  # the pages that may list the file, with spaces between them, or the conda channel
    requested: bool = False
    stamp: int = 0  # changes whenever the package may have, so that an unchanged one is not read again
    # Of a package from pip or uv:
    folder: str = ""  # the name of its metadata in site-packages
    direct: Mapping[str, Any] = {}  # its direct_url.json (PEP 610), if it came from an address or a folder
    content: str = ""  # a digest of the hashes in its RECORD
    code: str = ""  # the same, of its Python files alone
    is_built_by_us: bool = False  # whether the executor has built it, with a rule's settings
    # Of a conda package:
    spec: str = ""  # what conda's history says that the user has asked for
    provides: Sequence[str] = ()  # the names of its metadata folders in site-packages
    is_overwritten: bool = False  # whether pip has removed or replaced its files, which conda does not notice

    @property
    def key(self) -> str:
        """Return the name under which a state lists the package, since conda and pip may each have one of a name."""
        return f"conda:{self.name}" if self.is_conda else self.name

    @property
    def is_editable(self) -> bool:
        return bool(self.direct.get("dir_info", {}).get("editable"))

    @property
    def source(self) -> str:
        """Return where the package came from, as pip or conda would take it, or "" if that is not known."""
        if not self.direct:
            return self.url or self.listed_at
        address = str(self.direct.get("url", ""))
        repository = self.direct.get("vcs_info")
        if repository:
            address = f"{repository.get('vcs')}+{address}@{repository.get('commit_id')}"
        return address

    def is_same(self, other: Installed | None) -> bool:
        """Return whether another package has the same files. A hash that either lacks is taken to agree."""
        if not other or (self.version, self.is_overwritten) != (other.version, other.is_overwritten):
            return False
        if self.is_conda:
            return self.build == other.build and (self.sha256 == other.sha256 or not (self.sha256 and other.sha256))
        return self.content == other.content and bool(self.direct) == bool(other.direct) and self._place == other._place

    @property
    def _place(self) -> str:
        return self.source if self.direct else ""

    def as_json(self) -> dict[str, Any]:
        """Return the fields that are set, as a JSON object."""
        return {name: value for name, value in zip(self._fields, self) if value or name == "version"}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Installed:
        """Return the package that `as_json` has described. Raise TypeError if a field is of the wrong kind."""
        for name, value in fields.items():
            if not isinstance(value, _KINDS.get(name, str)):
                raise TypeError(f"a package's {name} is {value!r}")
        package = cls(**fields)
        if package.direct and not is_direct_url(package.direct):
            raise TypeError(f"the origin of {package} is {package.direct!r}")
        return package

    def __str__(self) -> str:
        return f"{self.name} {self.version}".rstrip()


def is_direct_url(fields: Mapping[str, Any]) -> bool:
    """Return whether the fields of a direct_url.json are of the kinds that PEP 610 gives."""
    tables = [fields.get(name, {}) for name in ("dir_info", "vcs_info", "archive_info")]
    return isinstance(fields.get("url"), str) and all(isinstance(table, dict) for table in tables)


_KINDS: dict[str, type] = {
    **dict.fromkeys(("is_conda", "requested", "is_built_by_us", "is_overwritten"), bool),
    "stamp": int,
    "direct": dict,
    "provides": list,
}


class PackageChange(NamedTuple):
    """A package change gives one package as it was before a command and after it. None means that it was absent."""

    before: Installed | None
    after: Installed | None

    @property
    def package(self) -> Installed:
        """Return the package as it is afterwards, or as it was if it is gone."""
        package = self.after or self.before
        assert package
        return package

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def movement(self) -> Movement:
        """Return what has happened. A conda package whose files pip has removed or replaced counts as gone."""
        if not self.after or self.after.is_overwritten:
            return "went"
        if not self.before or self.before.is_overwritten:
            return "came"
        return "reinstalled" if self.after.is_same(self.before) else "moved"


class HistoryEntry(NamedTuple):
    """An entry says what one command has changed in an environment, with our own repairs included."""

    number: int
    time: str  # when the command began, in UTC, as ISO 8601
    actor: Actor  # "outside" is a tool that ran without us
    command: Sequence[str]  # without its secrets; empty where it is not known
    changes: Sequence[PackageChange]
    ending: Ending = "done"
    # The specs that the user's command has named, by their names on an index. The pins of the commands that have come
    # next and have changed nothing are here too.
    requested: Sequence[str] = ()
    id: str = ""  # known while the command runs, unlike the number
    revisions: Sequence[int] = ()  # conda's own numbers for the command's transactions
    is_creation: bool = False  # whether the command has made the environment
    pythons: Sequence[str] = ()  # the minor versions of Python before and after, if they differ
    fixed: Sequence[str] = ()  # the ids of the rules that a repair has put in force
    files: Mapping[str, Sequence[str | None]] = {}  # the text of each of our rule files that changed, before and after
    continues: str = ""  # the id of the interrupted entry whose work this one has finished

    @property
    def has_effect(self) -> bool:
        """Return whether the environment is any different afterwards."""
        return bool(self.fixed or self.files) or any(change.movement != "reinstalled" for change in self.changes)

    def as_json(self) -> dict[str, Any]:
        """Return the fields that are set, as a JSON object."""
        fields = {name: value for name, value in zip(self._fields, self) if value or name == "command"}
        pairs = [[each and each._replace(stamp=0).as_json() for each in change] for change in self.changes]
        return {**fields, "changes": pairs}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> HistoryEntry:
        """Return the entry that `as_json` has described. Raise KeyError, TypeError or ValueError if it is damaged."""
        changes = [PackageChange(*(each and Installed.from_json(each) for each in pair)) for pair in fields["changes"]]
        entry = cls(**{**{name: fields[name] for name in cls._fields if name in fields}, "changes": changes})
        texts = [entry.time, entry.actor, entry.ending, entry.id, entry.continues]
        texts += [*entry.command, *entry.requested, *entry.fixed, *entry.pythons]
        texts += [text for before, after in entry.files.values() for text in (before or "", after or "")]
        has_numbers = all(isinstance(number, int) for number in entry.revisions)
        if not all(isinstance(each, Installed) for change in changes for each in change if each is not None):
            raise ValueError("an entry has a change of something that is no package")
        if not (all(map(any, changes)) and all(isinstance(text, str) for text in texts) and has_numbers):
            raise ValueError("an entry has an empty change, or a field of the wrong kind")
        if len(entry.pythons) not in (0, 2):
            raise ValueError("an entry does not give Python before and after")
        return entry


def differences(before: Mapping[str, Installed], after: Mapping[str, Installed]) -> list[PackageChange]:
    """Return a change for each package that differs between two states, in the order of the packages' keys."""
    keys = sorted(key for key in {*before, *after} if before.get(key) is not after.get(key))
    pairs = (PackageChange(before.get(key), after.get(key)) for key in keys)
    return [pair for pair in pairs if not (pair.before and pair.before.is_same(pair.after))]


def with_changes(state: Mapping[str, Installed], changes: Iterable[PackageChange]) -> dict[str, Installed]:
    """Return a state as it is after some changes."""
    result = dict(state)
    for change in changes:
        if change.after:
            result[change.after.key] = change.after
        else:
            result.pop(change.package.key, None)
    return result


def net_changes(entries: Iterable[HistoryEntry]) -> list[PackageChange]:
    """Return what some entries, the oldest first, have changed together. A change that was taken back is left out."""
    first: dict[str, Installed | None] = {}
    last: dict[str, Installed | None] = {}
    for entry in entries:
        for change in entry.changes:
            first.setdefault(change.package.key, change.before)
            last[change.package.key] = change.after
    before = {key: package for key, package in first.items() if package}
    return differences(before, {key: package for key, package in last.items() if package})
