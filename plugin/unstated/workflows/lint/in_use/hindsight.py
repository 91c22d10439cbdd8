"""This module reads a package's later releases for a bound or a requirement that its resolved release lacks."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

from unstated.checks.in_use.code import PackageCode
from unstated.facts.index.files import File, applicable
from unstated.installers.protocol import Release
from unstated.model.specs import Spec
from unstated.model.versions import clauses, contains, minor, parse_version
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.in_use.drift import Drift

_NEXT_RELEASES = 2


class Lesson(NamedTuple):
    """A lesson is a requirement that a later release of a package added, and that the solution does not meet."""

    spec: Spec
    release: str
    is_a_bound: bool  # otherwise the required package is absent

    @property
    def what(self) -> str:
        """Return the words that complete the sentence "Its release ..."."""
        return f"{self.release} added the {'bound' if self.is_a_bound else 'requirement'} {self.spec}"


def lessons(
    code: PackageCode, drift: Drift, context: LintContext, requirements: Callable[[File], list[str]]
) -> list[Lesson]:
    """Return what a package's next releases, and the last of its series, require that the solution does not meet.

    Raise UnstatedError if the releases can't be read.
    """
    package = code.distribution.package
    later = [release for release in drift.later(package.name) if release.file.is_wheel]
    patches = [release for release in later if minor(release.version) == minor(package.version)]
    own = {spec.name: spec for spec in applicable(code.distribution.requirements, context.platform, context.python)}
    found: dict[str, Lesson] = {}
    for release in dict.fromkeys([*later[:_NEXT_RELEASES], *patches[-1:]]):
        is_a_patch = release in patches
        for spec in applicable(requirements(release.file), context.platform, context.python):
            for lesson in _lessons_in(spec, release, own, drift, context):
                if lesson.is_a_bound or (is_a_patch and _imports_unguarded(code, spec.name, context)):
                    found.setdefault(spec.name, lesson)
    return list(found.values())


def _lessons_in(
    spec: Spec, release: Release, own: dict[str, Spec], drift: Drift, context: LintContext
) -> Iterator[Lesson]:
    assert context.solution
    pin = context.solution.pins.get(spec.name)
    if not pin:
        if spec.name not in own and spec.name not in context.book.assumptions.with_python:
            yield Lesson(spec, release.version, is_a_bound=False)
        return
    version = pin.package.version
    caps = [
        f"{operator}{edge}"
        for operator, edge in clauses(spec.versions)
        if operator in ("<", "<=", "!=") and not contains(f"{operator}{edge}", version)
    ]
    if not caps or not pin.file or spec.name not in own or not own[spec.name].contains(version):
        return
    # A cap that was set before the first release that it excludes had come out is a precaution, and shows nothing.
    excluded = [each for each in drift.releases(spec.name) if not contains(caps[0], each.version)]
    first = min(excluded, key=lambda each: parse_version(each.version), default=None)
    if first and first.date and first.date <= release.date:
        yield Lesson(Spec(spec.name, caps[0]), release.version, is_a_bound=True)


def _imports_unguarded(code: PackageCode, name: str, context: LintContext) -> bool:
    """Return whether a package imports another's module, and nowhere as the first statement of a `try`."""
    rows = filter(None, map(context.book.modules.row, context.book.modules.names))
    tabled = [row.module for row in rows if row.package and row.package.name == name]
    for module in tabled or [name.replace("-", "_")]:
        statement = rf"(from|import) +{module}\b"
        if code.has(module, rf"\n[ \t]*{statement}") and not code.has(module, rf"(try|TYPE_CHECKING):\s+{statement}"):
            return True
    return False
