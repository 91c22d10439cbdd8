"""A file's requirements, with what is wrong as written put right. Each departure is noted."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterable, Iterator
from urllib.parse import urlsplit
from urllib.request import url2pathname

from unstated.index.client import Index
from unstated.index.files import File, releases
from unstated.manifests.entries import CONDA, PIP, Entry, Manifest
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains, parse_version, within
from unstated.rulebook import Rulebook
from unstated.setup.code import Code


def is_pin(versions: str) -> bool:
    """Whether the range is one release."""
    return bool(re.fullmatch(r"===?[^,*]+", versions))


@dataclass
class Wishes:
    """`pip` and `conda` are by canonical name. `others` are pip's lines for folders and addresses."""

    book: Rulebook
    index: Index
    platform: str
    pip: dict[str, list[Entry]] = field(default_factory=dict)
    conda: dict[str, Entry] = field(default_factory=dict)
    constraints: list[str] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    departures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # such as that an index has no dates
    withdrawn: set[str] = field(default_factory=set)  # what the code imports, and could not be installed
    conda_from_later: bool = False  # years later, for want of anything nearer
    wants_itself: bool = False  # as `-e .` says

    def depart(self, what: str, entry: Entry | None = None) -> None:
        line = (
            f"{entry.place.source.path.name}:{entry.place.line}: {what}" if entry and entry.place.source.text else what
        )
        self.departures += [line] if line not in self.departures else []

    def take(self, manifest: Manifest) -> None:
        for entry in filter(None, map(self._usable, [*manifest.conda, *manifest.pip])):
            if entry.installer == CONDA:
                self.conda[canonical(entry.name)] = entry
            elif entry.constraint:
                self.constraints += [self.line(entry)] if entry.name else []
            elif re.fullmatch(r"\.[/\\]?(\[.*\])?", entry.location):
                self.wants_itself = True
            elif entry.location:
                self.others.append(entry)
            elif entry.name:
                self.pip.setdefault(canonical(entry.name), []).append(entry)
        self._check_the_index()

    def without_conda(self, code: Code) -> None:
        """Takes the index's releases in place of conda's: only where the name is known to mean the same there."""
        imported = {use.module.partition(".")[0] for use in code.uses}
        tabled = {
            row.package.name for row in map(self.book.modules.row, self.book.modules.names) if row and row.package
        }
        left = []
        for entry in (entry for entry in self.conda.values() if entry.name not in ("python", "pip")):
            key = self.book.names.keys(entry.name)[0]
            is_split = self.book.names.conda(Spec(canonical(entry.name))).startswith(f"{entry.name}-")  # seaborn-base
            key = canonical(entry.name) if is_split else key
            is_known = key in tabled or key != canonical(entry.name) or key.replace("-", "_") in imported
            if ":" not in key and (is_known or entry.build.startswith("py")):
                self.pip.setdefault(
                    key,
                    [
                        replace(
                            entry, installer=PIP, name=key, versions=re.sub(r"(\.\d+\.\d+)\.\*$", r"\1", entry.versions)
                        )
                    ],
                )
            else:
                left.append(entry.name)
        self.conda.clear()
        self.depart("took its packages from the index, since conda's could not be solved or did not work")
        if left:
            self.depart(f"left out, as conda's own: {', '.join(left)}")
        self._check_the_index()

    def take_also(self, manifest: Manifest) -> None:
        """What the project's own package requires, and the file has left out."""
        listed = {*self.pip, *(key for name in self.conda for key in self.book.names.keys(name))}
        for entry in filter(None, map(self._usable, manifest.pip)):
            if entry.name and not entry.location and canonical(entry.name) not in listed:
                self.pip[canonical(entry.name)] = [entry]
                self.depart(f"added {entry.name}, which the project's own package requires", entry)

    def add(self, spec: Spec, like: Entry, why: str) -> None:
        self.pip[spec.name] = [replace(like, name=spec.name, versions=spec.versions)]
        self.depart(f"added {spec}: {why}")

    def withdraw(self, name: str, why: str) -> None:
        """Of a package that `add` has announced."""
        self.withdrawn.add(name)
        self.departures = [line for line in self.departures if not re.match(rf"added {re.escape(name)}(?![\w-])", line)]
        self.depart(f"could not add {name}: {why}")

    def loosen(self, name: str, why: str) -> None:
        """Takes its range away; or the package itself, if it has none."""
        first = self.pip[name][0]
        if any(entry.versions for entry in self.pip[name]):
            self.pip[name] = [replace(first, versions="")]
            self.depart(f"unpinned {first.name}{first.versions}: {why}", first)
        else:
            del self.pip[name]
            self.depart(f"left out {first.name}: {why}", first)

    @staticmethod
    def line(entry: Entry) -> str:
        return f"{entry.requirement}{entry.marker and f' ; {entry.marker}'}"

    @property
    def specs(self) -> list[Spec]:
        return [
            Spec(name, entry.versions) for name, entries in self.pip.items() for entry in entries if not entry.marker
        ]

    def pinned_files(self) -> Iterator[list[File]]:
        """The files of each pinned release."""
        for spec in (spec for spec in self.specs if is_pin(spec.versions)):
            yield from filter(None, [self._files(spec)])

    def _files(self, spec: Spec) -> list[File]:
        public = spec.versions.partition("+")[0]
        return [file for file in self.index.files(spec.name) if contains(public, file.version)]

    def _usable(self, entry: Entry) -> Entry | None:
        name, system = canonical(entry.name), self.platform.partition("-")[0]
        if entry.fault:
            meant = re.fullmatch(r"([\w.-]+) *=? *(\d[\w.]*)(=\S+)?", entry.text) if entry.installer == PIP else None
            self.depart(f"read `{entry.text}` as a pin" if meant else f"left out `{entry.text}`: {entry.fault}", entry)
            return replace(entry, name=meant[1], versions=f"=={meant[2]}", fault="") if meant else None
        if entry.location.startswith("file:") and entry.name and not _is_there(entry.location):
            self.depart(f"took {entry.name} from the index, not from a folder on another machine", entry)
            entry = replace(entry, location="")
        for row in self.book.table("pitfalls")["only_on"] if not entry.marker else ():
            is_named = any(fnmatch(name, canonical(pattern)) for pattern in row["names"])
            if row["installer"] == entry.installer and system not in row["systems"] and is_named:
                self.depart(f"left out {entry.name}, which is only for {' and '.join(row['systems'])}", entry)
                return None
        for row in self.book.table("pitfalls")["unusable"] if not entry.location else ():
            is_named = (row["installer"], canonical(row["name"])) == (entry.installer, name)
            if is_named and within(entry.versions, row.get("versions", "")) and ("use" in row or "drop" in row):
                self.depart(f"took {row['use']} for {entry.name}" if "use" in row else f"left out {entry.name}", entry)
                return replace(entry, name=row["use"], versions="") if "use" in row else None
        return entry

    def _check_the_index(self) -> None:
        """Only the pins are looked up. What is wrong with the rest, the resolver tells."""
        pins = [spec for spec in self.specs if is_pin(spec.versions)]
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(self._files, pins))
        for spec, files in zip(pins, found):
            if spec.name not in self.pip:
                continue
            if not files:
                self._nearest(spec)
            elif not any(
                not file.is_wheel or releases([file], self.platform, each, spec.versions.partition("+")[0])
                for file in files
                for each in _tagged(file)
            ):
                self.loosen(spec.name, f"it has no build for {self.platform}")

    def _nearest(self, spec: Spec) -> None:
        """Such as conda's `1.2.3` for the index's `1.2.3.post1`, or a release that has been deleted."""
        versions = sorted({file.version for file in self.index.files(spec.name) if not file.yanked}, key=parse_version)
        final = [each for each in versions if not parse_version(each).is_prerelease]
        later = [each for each in final if parse_version(each) > parse_version(spec.versions.lstrip("="))]
        first = self.pip[spec.name][0]
        if final:
            nearest = (later or final[-1:])[0]
            self.pip[spec.name] = [replace(first, versions=f"=={nearest}")]
            self.depart(f"took {first.name} {nearest}: the index has no {spec.versions.lstrip('=')}", first)
        else:
            del self.pip[spec.name]
            self.depart(f"left out {first.name}: the index does not have it", first)


def _tagged(file: File) -> Iterable[str]:
    """The Pythons that it may be for."""
    found = {f"3.{tag.interpreter[3:]}" for tag in file.tags if re.fullmatch(r"cp3\d+", tag.interpreter)}
    return found or ("3.7", "3.10", "3.13")


def _is_there(address: str) -> bool:
    """Of a file: address."""
    return Path(url2pathname(urlsplit(address).path)).exists()
