"""This module finds a package that lies outside the range in which another package's extras ask for it."""

from __future__ import annotations

import re
from typing import Collection, Iterator, NamedTuple

from unstated.checks.in_use.code import PackageCode
from unstated.checks.survey import Survey
from unstated.facts.distributions.base import Distribution
from unstated.facts.index.files import applicable
from unstated.model.facts import Package
from unstated.model.specs import Spec, name_in
from unstated.model.versions import NEWEST, clauses, contains, minor, parse_version

_EXTRA = re.compile(r"""extra *== *['"]([^'"]+)['"]""")
_FOR_DEVELOPERS = re.compile(
    r"(?i)(.*[-_])?(dev\w*|tests?|testing|docs?|documentation|lint\w*|ci|typ\w+|mypy|quality|style|build|release"
    r"|bench\w*|examples?|min\w*|tutorials?|check\w*|cov\w*|maint\w*|all|full|complete|strict|pinned|lock\w*)([-_].*)?"
)


class Overstep(NamedTuple):
    """An overstep is a release of an optional dependency that none of a package's extras admits."""

    package: Package
    companion: Package
    extra: str
    bound: str
    is_in_step: bool  # the two are released under one version, and the companion is of a later series
    is_enforced: (
        bool  # the companion is too old, and the package's code has its name beside the lowest release admitted
    )

    @property
    def what(self) -> str:
        """Return the words that complete the sentence "The package ..."."""
        wanted = f"{self.companion.name}{self.bound}"
        return f"asks for {wanted} in its extra [{self.extra}], and gets {self.companion.version}"


def oversteps(code: PackageCode, companions: Collection[str], survey: Survey) -> Iterator[Overstep]:
    """Yield each of the `companions` that a package imports, and whose release the package's extras exclude."""
    package = code.distribution.package
    for name, asked in excluded_by_extras(code.distribution, companions, survey).items():
        companion = survey.owners.packages[name]
        tops = survey.owners.by_name[name].top_level_modules
        if not any(code.has(top, rf"""(from|import) +{top}\b|import\w*\(\s*['"]{top}['"]""") for top in tops):
            continue
        extra = min(asked, key=lambda each: (each != name, "+" in asked[each].versions))
        bound = asked[extra].versions
        if bound != f"=={package.version}" and _is_only_the_last_tried(bound, companion.version):
            continue
        is_later = parse_version(minor(companion.version)) > parse_version(minor(package.version))
        is_in_step = is_later and bound == f"=={package.version}"
        yield Overstep(package, companion, extra, bound, is_in_step, _is_enforced(code, companion, tops, bound))


def _is_enforced(code: PackageCode, companion: Package, tops: Collection[str], bound: str) -> bool:
    """Return whether code states a minimum that a companion misses, as a table of `"openpyxl": "3.1.5"` does."""
    floors = [
        edge for operator, edge in clauses(bound) if operator == ">=" and not contains(f">={edge}", companion.version)
    ]
    names = "|".join(map(re.escape, [companion.name, *tops]))
    return any(code.has(edge, rf"""['"]({names})['"][^\n#]*['"]{re.escape(edge)}['"]""") for edge in floors)


def excluded_by_extras(
    distribution: Distribution, companions: Collection[str], survey: Survey
) -> dict[str, dict[str, Spec]]:
    """Return what a package's extras ask of each of the `companions` whose release none of those extras admits."""
    found = {}
    for name, asked in _asked_in_extras(distribution, companions, survey).items():
        version = survey.owners.packages[name].version
        if NEWEST not in version and not any(spec.contains(version) for spec in asked.values()):
            found[name] = asked
    return found


def _is_only_the_last_tried(bound: str, version: str) -> bool:
    """Return whether a range ends at an exact release, and `version` is a compatible later one.

    An update bot keeps such a range, whose end is only the last release that was tried.
    """
    ends = [parse_version(edge) for operator, edge in clauses(bound) if operator in ("==", "<=")]
    found = parse_version(version)
    return any(end < found and end.major == found.major > 0 for end in ends)


def _asked_in_extras(
    distribution: Distribution, companions: Collection[str], survey: Survey
) -> dict[str, dict[str, Spec]]:
    """Return what each extra for users asks of each of the companions, on the survey's target."""
    found: dict[str, dict[str, Spec]] = {}
    for line in distribution.requirements:
        name = name_in(line)
        if name not in companions or name == distribution.name:
            continue
        for extra in _EXTRA.findall(line):
            if not _FOR_DEVELOPERS.fullmatch(extra):
                for spec in applicable([line], survey.target.platform, survey.target.version, [extra]):
                    found.setdefault(name, {})[extra] = spec
    return found
