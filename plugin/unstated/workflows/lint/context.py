"""This module works out what a file would install under plain conda and pip, as far as that needs no index."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Iterator, Mapping, NamedTuple

from unstated.checks.survey import Survey
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.machine.gpu import named_gpu
from unstated.facts.manifests.entries import PIP, Entry, Manifest
from unstated.facts.manifests.selection import applies
from unstated.model.checks import Check, Outcome
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Package
from unstated.model.obstacles import Circumstances, Kind, Obstacle
from unstated.model.pythons import OLDEST_INSTALLABLE, RELEASED, narrow_pythons, pythons_within
from unstated.model.releases import Releases
from unstated.model.source import Place
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST, contains, intersect, minor, newest_in, overlap, parse_version
from unstated.planner.plan import Plan, make_plan
from unstated.rulebook import Rulebook
from unstated.workflows.lint.image import Container
from unstated.workflows.lint.solution import Solution


class ChosenPython(NamedTuple):
    """A chosen Python is the one that a file is judged for, with the reason in words."""

    python: str
    why: str
    is_guessed: bool = False


class CudaIndex(NamedTuple):
    """A CUDA index is an index or a find-links page whose address names a build, such as cu118, cu12 or cpu."""

    entry: Entry
    url: str
    variant: str


@dataclass
class LintContext:
    """The context is what every check is given: one file, its machine, and the packages that it would install."""

    manifest: Manifest
    book: Rulebook
    platform: str
    given_python: str | None = None
    driver: str | None = None
    cards: str | None = None
    named_pythons: Mapping[str, str] = field(default_factory=dict)  # by the other file of the project that names it
    # From a real solve: every package, and the entry that brings it in.
    solved: dict[str, tuple[Package, Entry]] = field(default_factory=dict)
    from_conda: dict[str, tuple[Package, Entry]] = field(default_factory=dict)  # the same, before pip's part
    solution: Solution | None = None  # None where nothing was resolved: offline, in an outage, or with no solution
    as_of: date | None = None  # no release from after this day counts
    gaps: list[Check] = field(default_factory=list)
    fetcher: Fetcher | None = None  # set wherever `solution` is
    deadline: float = float("inf")  # on the monotonic clock; a check that searches stops there

    @cached_property
    def survey(self) -> Survey | None:
        """Return the survey of the solution's packages, or None if there is no solution."""
        return self.survey_of(self.solution) if self.solution else None

    def survey_of(self, solution: Solution) -> Survey:
        """Return a new survey of a solution for this file's machine, such as one from `Solution.resolve_with`."""
        from unstated.workflows.lint.surveys import survey_of

        assert self.fetcher
        return survey_of(solution, self.plan.facts._replace(packages=solution.packages), self.fetcher, self.book)

    def not_checked(self, place: Place, what: str, *, is_required: bool = False) -> None:
        """Report a part that went unjudged. With `is_required`, the run does not succeed without that part."""
        self.gaps.append(Check(str(place), Outcome.NOT_RUN, what, is_required))

    @cached_property
    def container(self) -> Container:
        return Container(self.manifest, self.book)

    def key(self, entry: Entry) -> str:
        """Return the name under which the rules know an entry's package, or "" if the entry names no package."""
        if entry.installer != PIP:
            return self.book.names.keys(entry.name)[0] if entry.name else ""
        return (self.book.package_at(entry.location) if entry.location else None) or canonical(entry.name)

    def obstacles_to(self, entry: Entry, kind: Kind) -> list[Obstacle]:
        """Return the known obstacles of one kind to installing an entry as written."""
        found = self.book.obstacles.judge(entry.installer, entry.name, entry.versions, self._circumstances)
        return [obstacle for obstacle in found if obstacle.kind is kind and not entry.constraint]

    @cached_property
    def _circumstances(self) -> Circumstances:
        manifest = self.manifest
        named = " ".join([*manifest.channels, *(entry.channel for entry in manifest.conda)])
        channels = set(re.split(r"[\s/]", named)) if manifest.is_environment else None
        return Circumstances(self.platform, self.likely_version("pip"), bool(manifest.index_options()), channels)

    def pip_may_be(self, versions: str) -> bool:
        return overlap(f"=={self.likely_version('pip')}", versions)

    @cached_property
    def _named(self) -> tuple[list[str], str]:
        """Return the Pythons that the file may be installed on and, if only one is left, who has named that Python."""
        manifest = self.manifest
        if "python" in self.solved:
            return [minor(self.solved["python"][0].version)], "the solve's"
        ranges = [manifest.python, *(entry.versions for entry in manifest.conda if entry.name == "python")]
        allowed = pythons_within(ranges, RELEASED)
        if len(allowed) == 1:
            return allowed, "named by the file"
        if self.given_python:
            return [minor(self.given_python)], "as you asked"
        if self.container.python and not manifest.python_hint:
            return [self.container.python], f"that of {self.container.name}"
        for file, python in self.named_pythons.items():
            if python in allowed and not manifest.is_library:
                return [python], f"named by {file}"
        return allowed or [minor(newest_in(intersect(*ranges)) or RELEASED[0])], ""

    @property
    def allowed_pythons(self) -> list[str]:
        allowed, _ = self._named
        return allowed

    def pythons_for(self, entry: Entry) -> list[str] | None:
        """Return the allowed Pythons that the entry has a wheel for, or None if the table does not know the package."""
        rows = [row for row in self.book.releases(self.key(entry)) if overlap(row.versions, entry.versions)]
        if not rows and self.last_python_for(entry):
            return pythons_within([f"<={self.last_python_for(entry)}"], self.allowed_pythons)
        if not rows or entry.location or any(row.is_source_only for row in rows):
            return None
        if entry.installer != PIP or "+" in entry.versions:  # built elsewhere, for about the same Pythons
            return [python for python in self.allowed_pythons if any(row.suits(python) for row in rows)]
        return [python for python in self.allowed_pythons if any(row.has_wheel(self.platform, python) for row in rows)]

    def is_before_the_table(self, entry: Entry) -> bool:
        """Return whether the entry admits only releases that are older than the table's first, which has binaries."""
        rows = self.book.releases(self.key(entry))
        if not rows or entry.location or entry.installer != PIP or not rows[-1].platforms:
            return False
        is_described = any(overlap(row.versions, entry.versions) for row in rows)
        return not is_described and overlap(entry.versions, rows[-1].versions.partition(",")[0].replace(">=", "<"))

    def last_python_for(self, entry: Entry) -> str:
        """Return the newest Python that a compiled release from before the table can have a wheel for, or ""."""
        key = self.key(entry)
        if not self.is_before_the_table(entry) or not self.book.compiler_for(key):
            return ""
        pythons = pythons_within([self.book.releases(key)[-1].python], RELEASED)
        return pythons[0] if pythons and pythons[0] != RELEASED[0] else ""

    def narrowed(self, entries: list[Entry]) -> list[str]:
        """Return the allowed Pythons that these entries have wheels for, newest first."""

        def supported(entry: Entry) -> list[str]:
            """Return the Pythons that suit an entry. A Python for which its marker does not hold needs no wheel."""
            exempt = [p for p in self.allowed_pythons if entry.marker and not applies(entry, self.platform, p)]
            fitting = self.pythons_for(entry)
            return [] if fitting is None else [*fitting, *exempt]

        wanted = [entry for entry in entries if not entry.constraint] if len(self.allowed_pythons) > 1 else []
        return narrow_pythons(self.allowed_pythons, map(supported, wanted))

    @cached_property
    def python(self) -> str:
        return self.chosen_python.python

    @cached_property
    def chosen_python(self) -> ChosenPython:
        """Return the Python that the file is judged for.

        Where the file leaves that open, it is one that the file's pins work on: one that the project was used with, or
        else the newest.
        """
        suited = self.narrowed([*self.manifest.conda, *self.manifest.pip])
        hints = {python: f"named by {file}" for file, python in reversed([*self.named_pythons.items()])}
        hints[self.manifest.python_hint] = "named by the file"
        locked = self.manifest.locked.get("python")
        if locked:
            hints = {minor(locked[0]): "that of its lock"}
        python = next((each for each in suited if each in hints), suited[0])
        _, named_by = self._named
        why = named_by or hints.get(python)
        return ChosenPython(python, why or "the newest that suits it", is_guessed=not why)

    @property
    def is_python_named(self) -> bool:
        """Return whether the user or the project has said which Python it is, or allows only old ones."""
        return not self.chosen_python.is_guessed or contains(f"<={OLDEST_INSTALLABLE}", self.allowed_pythons[0])

    @cached_property
    def entries(self) -> list[Entry]:
        """Return the entries whose packages count on this machine, conda's first."""
        every = [*self.manifest.conda, *self.manifest.pip]
        return [entry for entry in every if self.key(entry) and applies(entry, self.platform, self.python)]

    @cached_property
    def pip_entries(self) -> list[Entry]:
        """Return the entries that count on this machine and that pip is asked to install."""
        return [entry for entry in self.entries if entry.installer == PIP and not entry.constraint]

    @cached_property
    def listed(self) -> dict[str, list[Entry]]:
        """Return the entries by package.

        Where conda and pip both list a package, only pip's count, since pip runs last.
        """
        found: dict[str, list[Entry]] = {}
        for entry in self.entries:
            keys = [self.key(entry)] if entry.installer == PIP else self.book.names.keys(entry.name)
            for key in keys:
                found[key] = [*(other for other in found.get(key, ()) if other.installer == entry.installer), entry]
        return found

    def asked(self, key: str) -> str:
        """Return the range of versions to which the file's lines confine a package."""
        return intersect(*(entry.versions for entry in self.listed.get(key, ())))

    def entry_for(self, key: str) -> Entry | None:
        """Return the line that asks for a package or that brings the package in, or None."""
        listed = sorted(self.listed.get(key, ()), key=lambda entry: not self.is_optional(entry))
        own = next((entry for entry in listed if not entry.constraint), None)
        if own:
            return own
        _, bringer = (self.solved or self._guessed).get(key, (None, None))
        return bringer

    def is_optional(self, entry: Entry) -> bool:
        """Return whether an extra or a group lists the entry, on top of the main list."""
        return self.manifest.base is not None and entry not in self._inherited

    @cached_property
    def _inherited(self) -> set[Entry]:
        return set(self.manifest.base.pip if self.manifest.base else ())

    def likely_releases(self, key: str, versions: str) -> Releases | None:
        """Return the newest run of releases that suits this Python and leaves room for the file's pins."""
        rows = [row for row in self.book.releases(key) if overlap(row.versions, versions)]

        has_no_wheels = all(row.is_source_only for row in rows)

        def merit(row: Releases) -> tuple[bool, bool]:
            room = (
                overlap(spec.versions, self.asked(spec.name), self.on_offer(spec.name, key)) for spec in row.requires
            )
            return row.suits(self.python) and (has_no_wheels or not row.is_source_only), all(room)

        return max(rows, key=merit, default=None)

    def on_offer(self, key: str, wanted_by: str) -> str:
        """Return the range of the package `key` that can be had for this Python.

        The range is narrower where conda installs the package `wanted_by`.
        """
        if not self.manifest.conda or any(entry.installer == PIP for entry in self.listed.get(wanted_by, ())):
            return ""
        return self.book.assumptions.range_on_conda(key, self.python)

    def likely_version(self, key: str) -> str:
        locked = [version for version in self.manifest.locked.get(key, ()) if contains(self.asked(key), version)]
        if locked:
            return max(locked, key=parse_version)
        versions = self._ranges.get(key, self.asked(key))
        offered = intersect(versions, self.on_offer(key, key))
        versions = offered if overlap(offered) else versions
        latest = self.book.assumptions.latest.get(key)
        if latest and contains(versions, latest):
            return latest
        row = self.likely_releases(key, versions)
        return newest_in(intersect(versions, row.versions if row else "")) or NEWEST

    @cached_property
    def _ranges(self) -> dict[str, str]:
        """Return the range of each package: what the file asks for, narrowed by its packages' tabled requirements."""
        ranges = {key: self.asked(key) for key in self.listed}
        for _ in range(2):  # a narrowed package may have other requirements
            for key, _entry in self._reached(ranges):
                row = self.likely_releases(key, ranges.get(key, ""))
                if not row:
                    continue
                for spec in row.requires:
                    narrower = intersect(ranges.get(spec.name, ""), spec.versions)
                    ranges[spec.name] = narrower if overlap(narrower) else ranges.get(spec.name, "")
        return ranges

    def _reached(self, ranges: dict[str, str]) -> Iterator[tuple[str, Entry]]:
        pending = [(key, entry) for key, entries in self.listed.items() for entry in entries if not entry.constraint]
        seen: set[str] = set()
        for key, entry in pending:
            if key not in seen:
                seen.add(key)
                yield key, entry
                row = self.likely_releases(key, ranges.get(key, ""))
                if row:
                    pending += [(spec.name, entry) for spec in row.requires]
                pending += [(canonical(extra), entry) for extra in entry.extras if self.book.releases(canonical(extra))]

    @cached_property
    def _guessed(self) -> dict[str, tuple[Package, Entry]]:
        found = {key: (self._package(key, entry), entry) for key, entry in self._reached(self._ranges)}
        vendor = self.book.cuda.gpu_channel
        for entry in self.manifest.conda:
            if entry.name == vendor.package and self.first_channel(entry) == vendor.channel:
                found.setdefault(vendor.brings, (Package(vendor.brings, NEWEST, CONDA), entry))
        return found

    def first_channel(self, entry: Entry) -> str:
        """Return the channel from which conda will take a package that a vendor's GPU channel also builds."""
        vendor = self.book.cuda.gpu_channel
        having = (channel for channel in self.manifest.channels if channel in (vendor.channel, *vendor.rivals))
        return entry.channel or next(having, "")

    def _package(self, key: str, entry: Entry) -> Package:
        known = self.book.rules_for(key) or self.book.releases(key) or self.book.cuda.knows(key)
        is_plain = not known and len(self.listed.get(key, ())) == 1  # as most lines of a long file are
        version = (newest_in(entry.versions) or NEWEST) if is_plain else self.likely_version(key)
        named = key in self.listed
        if entry.installer != PIP:
            return Package(key, version, CONDA, named, entry.build if named else "", entry.name if named else key)
        row = self.likely_releases(key, f"=={version}")
        if entry.location and named:
            is_built = ".whl" not in entry.location
        else:
            has_wheel = row is not None and row.has_wheel(self.platform, self.python) and self.suits_libc(key, version)
            is_built = row is not None and row.sdist and not has_wheel
        package = Package(key, version, SOURCE if is_built else WHEEL, named)
        vendor = self.book.cuda.index_of(key)
        offered = [index.variant for index in self.cuda_indexes if vendor and vendor.base in index.url]
        variants = self.book.cuda.variants(package, self.platform) if offered else []
        return package._replace(variant=next((variant for variant in offered if variant in variants), ""))

    def suits_libc(self, key: str, version: str) -> bool:
        return not self.container.is_musl or contains(self.book.musl_releases(key), version)

    @cached_property
    def cuda_indexes(self) -> list[CudaIndex]:
        """Return each of the file's indexes whose address names a build."""
        found = []
        for entry, option in self.manifest.index_options():
            named = re.search(r"(?<![a-z])(?:cu|cuda-)(\d{2,3})(?!\d)|[/+](cpu)\b", option.value.replace("%2B", "+"))
            if named:
                found.append(CudaIndex(entry, option.value, named[2] or f"cu{named[1]}"))
        return found

    @cached_property
    def plan(self) -> Plan:
        """Return the planner's plan for the file's packages.

        With no --cuda, the driver is taken to be new enough for anything.
        """
        packages = {key: package for key, (package, _) in (self.solved or self._guessed).items()}
        gpu = named_gpu(self.driver or "99", self.cards, self.book.cuda)
        facts = Facts(self.platform, f"{self.python}.99", packages, self.manifest.is_environment, gpu=lambda: gpu)
        return make_plan(facts, self.book)

    def shown(self, key: str) -> str:
        """Return a package's name and version as the file knows them. A guessed version is not shown."""
        if key in self.solved:
            return str(self.solved[key][0])
        entries = self.listed.get(key)
        if not entries:
            entry = self.entry_for(key)
            return f"{key} (from {entry.name})" if entry else key
        pinned = re.fullmatch(r"==([^,]+?)(\.\*)?", self.asked(key))
        name = entries[0].name or key
        return f"{name} {pinned.group(1)}" if pinned else name + self.asked(key)
