"""This module reads a package's later releases for a bound or a requirement that its resolved release lacks."""

from __future__ import annotations

from datetime import timedelta
from typing import Iterator, NamedTuple

from unstated.checks.in_use.code import PackageCode
from unstated.checks.in_use.drift import Drift
from unstated.checks.selection import Published, Selection
from unstated.facts.index.files import applicable
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import clauses, contains, minor, parse_version, within
from unstated.rulebook import Rulebook

_NEXT_RELEASES = 2
_NEXT_SERIES = 6
_MONTH = timedelta(days=31)  # by which one of two companions may lag behind the other


class Lesson(NamedTuple):
    """A lesson is a requirement that a later release of a package added, and that the selection does not meet."""

    spec: Spec
    release: str
    is_a_bound: bool  # otherwise the required package is absent
    is_in_step: bool = False  # the release ties a companion to its own version, and `spec` does so for the selected one

    @property
    def what(self) -> str:
        """Return the words that complete the sentence "Its release ..."."""
        if self.is_in_step:
            return f"{self.release} keeps {self.spec.name} to its own version"
        return f"{self.release} added the {'bound' if self.is_a_bound else 'requirement'} {self.spec}"


def lessons(code: PackageCode, drift: Drift, selection: Selection) -> list[Lesson]:
    """Return what a package's next releases, and the last of its series, require that the selection does not meet.

    Raise UnstatedError if the releases can't be read.
    """
    package = code.distribution.package
    target = selection.survey.target
    later = [release for release in drift.later(package.name) if release.is_wheel]
    patches = [release for release in later if minor(release.version) == minor(package.version)]
    own = {spec.name: spec for spec in applicable(code.distribution.requirements, target.platform, target.version)}
    found: dict[str, Lesson] = {}
    for release in dict.fromkeys([*later[:_NEXT_RELEASES], *patches[-1:]]):
        is_a_patch = release in patches
        for spec in applicable(selection.requirements(package.name, release.version), target.platform, target.version):
            for lesson in _lessons_in(spec, release, own, drift, selection):
                if lesson.is_a_bound or (is_a_patch and _imports_unguarded(code, spec.name, selection.survey.book)):
                    found.setdefault(spec.name, lesson)
    # A package that asks for its own series of another may have tied the two for only some of its later series.
    floors = (edge for spec in own.values() for operator, edge in clauses(spec.versions) if operator == ">=")
    is_suggestive = minor(package.version) in map(minor, floors)
    series = list({minor(release.version): release for release in later}.values())
    for release in dict.fromkeys([*series[: _NEXT_SERIES if is_suggestive else 0], *later[-1:]]):
        for spec in applicable(selection.requirements(package.name, release.version), target.platform, target.version):
            is_admitted = spec.name in own or spec.name in selection.lines
            if is_admitted and (bound := _in_step(package, spec, release, drift, selection)):
                found[spec.name] = Lesson(Spec(spec.name, bound), release.version, is_a_bound=True, is_in_step=True)
    return list(found.values())


def _in_step(package: Package, spec: Spec, release: Published, drift: Drift, selection: Selection) -> str:
    """Return the bound that takes a companion back to a package's series, or "" if the two have not drifted apart.

    Two packages are companions if a later `release` of one admits only its own series of the other, and if they also
    had the same series when the selected release came out.
    """
    companion = selection.packages.get(spec.name)
    day = drift.day_of(package.name)
    series, later_series = minor(package.version), minor(release.version)
    if not companion or not day or series == later_series or not selection.has_index_file(spec.name):
        return ""
    is_ahead = parse_version(minor(companion.version)) > parse_version(series)
    if not is_ahead or not within(spec.versions, f">={later_series}.dev0,<{_after(later_series)}"):
        return ""
    then = (drift.current(spec.name, each) for each in (day, day + _MONTH))
    return f"<{_after(series)}" if any(each and minor(each.version) == series for each in then) else ""


def _after(series: str) -> str:
    version = parse_version(series)
    return f"{version.major}.{version.minor + 1}"


def _lessons_in(
    spec: Spec, release: Published, own: dict[str, Spec], drift: Drift, selection: Selection
) -> Iterator[Lesson]:
    selected = selection.packages.get(spec.name)
    if not selected:
        if spec.name not in own and spec.name not in selection.survey.book.assumptions.with_python:
            yield Lesson(spec, release.version, is_a_bound=False)
        return
    version = selected.version
    caps = [
        f"{operator}{edge}"
        for operator, edge in clauses(spec.versions)
        if operator in ("<", "<=", "!=") and not contains(f"{operator}{edge}", version)
    ]
    was_admitted = spec.name in own and own[spec.name].contains(version)
    if not caps or not was_admitted or not selection.has_index_file(spec.name):
        return
    # A cap that was set before the first release that it excludes had come out is a precaution, and shows nothing.
    excluded = [each for each in drift.releases(spec.name) if not contains(caps[0], each.version)]
    first = min(excluded, key=lambda each: parse_version(each.version), default=None)
    if first and first.date and first.date <= release.date:
        yield Lesson(Spec(spec.name, caps[0]), release.version, is_a_bound=True)


def _imports_unguarded(code: PackageCode, name: str, book: Rulebook) -> bool:
    """Return whether a package imports another's module, and nowhere as the first statement of a `try`."""
    rows = filter(None, map(book.modules.row, book.modules.names))
    tabled = [row.module for row in rows if row.package and row.package.name == name]
    for module in tabled or [name.replace("-", "_")]:
        statement = rf"(from|import) +{module}\b"
        if code.has(module, rf"\n[ \t]*{statement}") and not code.has(module, rf"(try|TYPE_CHECKING):\s+{statement}"):
            return True
    return False
