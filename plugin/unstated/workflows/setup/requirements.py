"""This module holds a file's requirements, corrects what is wrong as written, and notes each such departure."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Iterable, Iterator, Sequence

from unstated.base.console import expanded, without_secrets
from unstated.checks.project.code import Code
from unstated.facts.index.client import ABSENT_AT_A_VENDOR, Unreachable, local_path
from unstated.facts.index.files import File, releases
from unstated.facts.index.repositories import Repositories
from unstated.facts.manifests.entries import CONDA, PIP, Entry, Manifest
from unstated.facts.manifests.requirements import pip_entry
from unstated.facts.manifests.selection import applies
from unstated.installers.addresses import at, location_of, name_at, refusal
from unstated.installers.failures import Unavailable
from unstated.installers.sources import Sources
from unstated.installers.uv.origins import matching
from unstated.model.obstacles import Circumstances, Kind
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains, parse_version
from unstated.rulebook import Rulebook

_HONOURED = ("--hash", "--editable", "--config-settings")  # of the options that may follow a requirement


def is_pin(versions: str) -> bool:
    """Return whether a range admits just one release."""
    return bool(re.fullmatch(r"===?[^,*]+", versions))


@dataclass
class Requirements:
    """The requirements are what one attempt of `setup` asks its installers for.

    `pip` and `conda` are keyed by canonical name. `others` are pip's lines for folders and addresses.
    """

    book: Rulebook
    sources: Sources
    platform: str
    pip: dict[str, list[Entry]] = field(default_factory=dict)
    conda: dict[str, Entry] = field(default_factory=dict)
    constraints: list[Entry] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    unresolved: list[Entry] = field(default_factory=list)  # locations whose requirements only a build would tell
    departures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # such as that an index has no dates
    lacking: list[str] = field(default_factory=list)  # the file's lines that could not be installed
    withdrawn: set[str] = field(default_factory=set)  # what an index has, and this attempt could not install
    locked: set[str] = field(default_factory=set)  # what a lock pins, with all that it depends on
    sourced: Sequence[Manifest] = ()  # the project's tables, which say where a package that we add comes from
    conda_from_later: bool = False  # years later, for want of anything nearer
    wants_itself: bool = False  # as `-e .` says
    requires_hashes: bool = False  # as in pip's hash-checking mode
    _announced: dict[str, list[str]] = field(default_factory=dict)  # the departures that tell of each added package

    @cached_property
    def repositories(self) -> Repositories:
        return self.sources.repositories()

    def depart(self, what: str, entry: Entry | None = None) -> str:
        """Note a departure from the file, at the entry's line if it has one, and return the note."""
        place = f"{entry.place.source.path.name}:{entry.place.line}: " if entry and entry.place.source.text else ""
        line = without_secrets(place + what)
        if line not in self.departures:
            self.departures.append(line)
        return line

    def take(self, manifest: Manifest, sourced: Sequence[Manifest] = ()) -> None:
        """Take in a manifest's requirements, correcting those that are wrong as written.

        A package that the manifest merely names comes from where the `sourced` files of its project say. Raise
        InputError for a line that can't be honoured, and Unreachable if an index does not answer.
        """
        if manifest.refusals:
            raise refusal(*manifest.refusals[0])
        for entry in filter(None, map(self._usable, [*manifest.conda, *manifest.pip])):
            self._put(_with_source(entry, sourced) if entry.installer == PIP else entry)
        self.locked = {name for name, entries in self.pip.items() if manifest.is_lock and is_pin(entries[0].versions)}
        self.locked.update(entry.location for entry in self.others if manifest.is_lock)
        has_hashes = not manifest.is_lock and any(entry.hashes for entry in manifest.pip)
        self.requires_hashes = has_hashes or bool(self.sources.index.pip.options.require_hashes)
        self._do_without_silent_vendors()
        self._check_the_index()

    def settle(self, python: str) -> None:
        """Evaluate the markers, now that the Python is known."""

        def settled(entries: Iterable[Entry]) -> list[Entry]:
            return [replace(entry, marker="") for entry in entries if applies(entry, self.platform, python)]

        self.pip = {name: kept for name, entries in self.pip.items() if (kept := settled(entries))}
        self.others, self.constraints = settled(self.others), settled(self.constraints)
        self._check_the_index()

    def hashes(self, name: str) -> set[str] | None:
        """Return the hashes that a package's file may have, and None if it may have any."""
        entries = [*self.pip.get(name, ()), *(each for each in self.constraints if canonical(each.name) == name)]
        listed = [set(entry.hashes) for entry in entries if entry.hashes]
        return set.intersection(*listed) if listed else None

    def is_firm(self, name: str) -> bool:
        """Return whether a package must come as written, since another release could be a stranger's namesake."""
        if name in self.locked or name in self.repositories.ties or self.hashes(name) is not None:
            return True
        own = self.repositories.own_files(name) if len(self.repositories.shared) > 1 else {}
        return any("+" not in file.version for files in own.values() for file in files)

    def _put(self, entry: Entry) -> None:
        if entry.installer == CONDA:
            self.conda[canonical(entry.name)] = entry
        elif entry.constraint:
            if entry.name:
                self.constraints.append(entry)
        elif entry.location:
            is_itself = local_path(location_of(entry, self.sources.project).usable) == self.sources.project
            self.wants_itself |= is_itself
            if entry.is_editable and entry.location.startswith("git+"):
                self.depart(f"installed {entry.name or entry.location} from its commit, and not as editable", entry)
            if entry.extras or not is_itself:  # only the project's build knows its extras
                self.others.append(entry)
        elif entry.name:
            self.pip.setdefault(canonical(entry.name), []).append(entry)

    def without_conda(self, code: Code) -> None:
        """Ask the index for conda's packages, where their names are known to mean the same there, and drop the rest."""
        imported = {use.module.partition(".")[0] for use in code.uses}
        left = []
        for entry in (entry for entry in self.conda.values() if entry.name not in ("python", "pip")):
            key = self.book.names.keys(entry.name)[0]
            is_split = self.book.names.conda(Spec(canonical(entry.name))).startswith(f"{entry.name}-")  # seaborn-base
            key = canonical(entry.name) if is_split else key
            is_known = key in self._tabled or key != canonical(entry.name) or key.replace("-", "_") in imported
            if ":" not in key and (is_known or entry.build.startswith("py")):
                versions = re.sub(r"(\.\d+\.\d+)\.\*$", r"\1", entry.versions)
                self.pip.setdefault(key, [replace(entry, installer=PIP, name=key, versions=versions)])
            else:
                left.append(entry.name)
        self.conda.clear()
        self.depart("took its packages from the index, since conda's could not be solved or did not work")
        if left:
            self.depart(f"left out, as conda's own: {', '.join(left)}")
        self._check_the_index()

    def take_also(self, manifest: Manifest, whose: str) -> None:
        """Add the packages that the project's own package or a script requires, and that the file leaves out."""
        listed = {*self.pip, *(canonical(entry.name) for entry in self.others)}
        listed.update(key for name in self.conda for key in self.book.names.keys(name))
        listed.update(canonical(name_at(entry, self.sources.project)) for entry in self.others if not entry.name)
        for entry in filter(None, map(self._usable, manifest.pip)):
            if entry.name and not entry.constraint and canonical(entry.name) not in listed:
                self._put(entry)
                line = self.depart(f"added {entry.name}, which {whose} requires", entry)
                self._announced.setdefault(canonical(entry.name), []).append(line)

    def add(self, spec: Spec, like: Entry, why: str) -> bool:
        """Add a package from its index, and return whether it was added.

        A package that the project takes from an address or a folder is not added.
        """
        entry = _with_source(replace(like, name=spec.name, versions=spec.versions), self.sourced)
        if entry.location:
            self.depart(f"did not add {spec}, though {why}: it comes from {entry.location}, if asked for", entry)
            return False
        self.pip[spec.name] = [entry]
        self._tie(spec.name)
        self._announced.setdefault(spec.name, []).append(self.depart(f"added {spec}: {why}"))
        return True

    def take_back(self, names: Iterable[str]) -> None:
        """Forget packages that `add` has added."""
        for name in names:
            self.pip.pop(name, None)
            self.repositories.ties.pop(name, None)

    def _tie(self, name: str) -> None:
        tied = [self.sources.of_entry(entry) for entry in self.pip[name] if entry.index and not entry.marker]
        if tied and tied[:1] != self.repositories.shared:
            self.repositories.ties[name] = tied[0]

    def withdraw(self, name: str, why: str) -> None:
        """Replace the note that a package was added with a note that it could not be."""
        self.withdrawn.add(name)
        announced = self._announced.pop(name, [])
        self.departures = [line for line in self.departures if line not in announced]
        self.depart(f"could not add {name}: {why}")

    def loosen(self, name: str, why: str) -> None:
        """Drop a package's range. Drop the package itself if it has no range, or if we added it."""
        first = self.pip[name][0]
        if self.is_ours(name):
            self.take_back([name])
            self.withdraw(name, why)
        elif any(entry.versions for entry in self.pip[name]):
            self.pip[name] = [replace(first, versions="")]
            self.depart(f"unpinned {first.name}{first.versions}: {why}", first)
        else:
            self.leave_out(name, f"left out {first.name}: {why}")
            if self.repositories.files(name):
                self.withdrawn.add(name)

    def is_ours(self, name: str) -> bool:
        """Return whether a requested package is our own addition, which no file lists."""
        return not any(entry.place.source.text for entry in self.pip[name])

    def leave_out(self, name: str, departure: str) -> None:
        """Go on without a package that can't be had."""
        first = self.pip.pop(name)[0]
        if first.place.source.text:
            self.lacking.append(name)
        self.depart(departure, first)

    @property
    def has_a_line_left(self) -> bool:
        """Return whether anything that a file lists is still to be installed."""
        entries = (*self.conda.values(), *self.others, *(each for named in self.pip.values() for each in named))
        return any(entry.place.source.text for entry in entries)

    def leaves_to_conda(self, name: str, version: str) -> bool:
        """Return whether conda's release of a package will do.

        The `pip:` section may want another source or version.
        """
        is_sourced = name in self.repositories.ties or any(canonical(entry.name) == name for entry in self.others)
        return not is_sourced and all(spec.contains(version) for spec in self.specs if spec.name == name)

    @property
    def specs(self) -> list[Spec]:
        return [
            Spec(name, entry.versions) for name, entries in self.pip.items() for entry in entries if not entry.marker
        ]

    def pinned_files(self) -> Iterator[list[File]]:
        """Yield the index's files of each pinned release."""
        for spec in self.specs:
            if is_pin(spec.versions) and (files := self._files(spec)):
                yield files

    def _files(self, spec: Spec) -> list[File]:
        public = spec.versions.partition("+")[0]
        return [file for file in self.repositories.files(spec.name) if contains(public, file.version)]

    def _usable(self, entry: Entry) -> Entry | None:
        if entry.installer == PIP and entry.location == entry.text and not re.search(r"[/\\]|^\.", entry.text):
            entry = replace(pip_entry(expanded(entry.text), entry.place, entry.layout), constraint=entry.constraint)
        _refuse_what_cannot_be_honoured(entry)
        if entry.fault:
            return self._repaired(entry)
        is_frozen = bool(entry.name) and self.book.assumptions.may_be_build_folder(entry.location)
        if is_frozen and not _is_there(entry.location):
            self.depart(f"took {entry.name} from the index, not from a folder on another machine", entry)
            entry = replace(entry, location="")
        return entry if entry.location else self._around_obstacles(entry)

    def _repaired(self, entry: Entry) -> Entry | None:
        """Return an invalid line as the pin that it must mean, or None if the line has to be left out."""
        meant = re.fullmatch(r"([\w.-]+) *=? *(\d[\w.]*)(=\S+)?", entry.text) if entry.installer == PIP else None
        if meant:
            self.depart(f"read `{entry.text}` as a pin", entry)
            return replace(entry, name=meant[1], versions=f"=={meant[2]}", fault="")
        self.depart(f"left out `{entry.text}`: {entry.fault}", entry)
        self.lacking.append(entry.text)
        return None

    def _around_obstacles(self, entry: Entry) -> Entry | None:
        """Return the entry under the name that was meant, or None if its package is known not to install here."""
        has_own_source = bool(entry.index or entry.hashes or entry.channel)
        circumstances = Circumstances(self.platform)
        for obstacle in self.book.obstacles.judge(entry.installer, entry.name, entry.versions, circumstances):
            if obstacle.kind is Kind.OTHER_PLATFORM and not entry.marker:
                self.depart(f"left out {entry.name}, which is only for {' and '.join(obstacle.systems)}", entry)
                return None
            if obstacle.use and not has_own_source:
                self.depart(f"took {obstacle.use} for {entry.name}", entry)
                return replace(entry, name=obstacle.use, versions="")
            if obstacle.drop and not has_own_source:
                self.depart(f"left out {entry.name}", entry)
                return None
        return entry

    def _do_without_silent_vendors(self) -> None:
        """Drop each vendor's index that does not answer, as pip would.

        That is safe for a vendor's index, which hides no private name.
        """
        repositories, name = self.repositories, next(iter(self.pip), "")
        if not name or any("+" in entry.versions or entry.index for named in self.pip.values() for entry in named):
            return
        for each in (each for each in repositories.shared if each.absent == ABSENT_AT_A_VENDOR and not each.is_default):
            try:
                repositories.index.files_now_at(each.page(name), name, each.absent)
            except Unreachable as outage:
                repositories.ordered.remove(each)
                self.depart(f"went on without a vendor's builds: {outage}")

    def _check_the_index(self) -> None:
        """Look up each pin on the index, and correct the pins that can't be had.

        The resolver reports what is wrong with the other requirements.
        """
        for name in self.pip:
            self._tie(name)
        pins = [spec for spec in self.specs if is_pin(spec.versions)]
        self.repositories.fetch(spec.name for spec in pins)
        for spec in (spec for spec in pins if spec.name in self.pip):
            files, public = self._files(spec), spec.versions.partition("+")[0]
            if not files:
                self._nearest(spec)
            elif self.hashes(spec.name) is not None:
                self._tie_by_hash(spec)
            elif not self.is_firm(spec.name) and not any(self._can_serve(file, public) for file in files):
                self.loosen(spec.name, f"it has no build for {self.platform}")

    def _can_serve(self, file: File, versions: str) -> bool:
        """Return whether a file can be installed on this platform, under any Python that the file may be for."""
        return not file.is_wheel or any(releases([file], self.platform, python, versions) for python in _tagged(file))

    def _tie_by_hash(self, spec: Spec) -> None:
        """Tie a package to the first index that has a file with one of its hashes.

        This comes before any resolve, which might build an sdist that has another hash.
        """
        listing, hashes = self.repositories.listing(spec.name), self.hashes(spec.name) or ()
        differ = self.repositories.own_files(spec.name)  # then their order decides; copies give way to the default
        for repository, files in sorted(listing.items(), key=lambda item: not (differ or item[0].is_default)):
            if matching([file for file in files if spec.contains(file.version)], hashes, self.repositories):
                if len(listing) > 1:
                    self.repositories.ties[spec.name] = repository
                return
        raise Unavailable(at(self.pip[spec.name][0].place, f"no file of {spec} has a hash that is listed here"))

    def _nearest(self, spec: Spec) -> None:
        """Replace a pin that the index lacks with the nearest release, or leave the package out.

        The pin may be conda's `1.2.3` for the index's `1.2.3.post1`, or a release that has been deleted.
        """
        first = self.pip[spec.name][0]
        asked = parse_version(spec.versions.lstrip("="))
        if self.is_firm(spec.name) or self.sources.has_private:
            tied = [self.repositories.ties[spec.name]] if spec.name in self.repositories.ties else []
            asked_at = ", ".join(without_secrets(each.written) for each in tied or self.repositories.shared)
            raise Unavailable(at(first.place, f"{spec} is not at {asked_at or 'any index'}"))
        files = [file for file in self.repositories.files(spec.name) if not file.yanked]
        final = sorted({version for file in files if not (version := parse_version(file.version)).is_prerelease})
        # A far release of a name that no table knows may well be a namesake of somebody's private package.
        is_known = spec.name in self._tabled or self.book.rules_for(spec.name)
        near = [each for each in final if is_known or (*each.release, 0)[:2] == (*asked.release, 0)[:2]]
        if near:
            nearest = next((each for each in near if each > asked), near[-1])
            self.pip[spec.name] = [replace(first, versions=f"=={nearest}")]
            self.depart(f"took {first.name} {nearest}: the index has no {asked}", first)
        else:
            lacked = "that release" if final else "it"
            self.leave_out(spec.name, f"left out {first.name}: the index does not have {lacked}")

    @cached_property
    def _tabled(self) -> set[str]:
        rows = map(self.book.modules.row, self.book.modules.names)
        return {row.package.name for row in rows if row and row.package}


def _refuse_what_cannot_be_honoured(entry: Entry) -> None:
    """Raise InputError if leaving a part of the entry out would change where or how its package is installed."""
    if entry.refusal:
        raise refusal(entry.place, entry.refusal)
    if entry.name or entry.location:
        for option in entry.options:
            if option.name not in _HONOURED or (option.name == "--config-settings" and not entry.name):
                raise refusal(entry.place, f"setup can't honour {option.name} here")
    if entry.fault and (entry.text.startswith("-") or entry.index or re.search(r"://|\s--\w", entry.text)):
        raise refusal(entry.place, entry.fault)


def _with_source(entry: Entry, sourced: Sequence[Manifest]) -> Entry:
    """Give a plain requirement the index or the location that another file has for its name."""
    if not entry.name or entry.index or entry.location or entry.constraint:
        return entry
    for other in (each for manifest in sourced for each in manifest.pip):
        if canonical(other.name) == canonical(entry.name) and other.location:
            return replace(other, marker=entry.marker or other.marker, extras=entry.extras or other.extras)
        if canonical(other.name) == canonical(entry.name) and other.index and not other.marker:
            return replace(entry, index=other.index)
    return entry


def _tagged(file: File) -> Iterable[str]:
    """Return the Pythons that a wheel's tags name, or a few likely Pythons if they name none."""
    found = {f"3.{tag.interpreter[3:]}" for tag in file.tags if re.fullmatch(r"cp3\d+", tag.interpreter)}
    return found or ("3.7", "3.10", "3.13")


def _is_there(address: str) -> bool:
    """Return whether a file: address names something on this machine."""
    path = local_path(address)
    return bool(path and path.exists())
