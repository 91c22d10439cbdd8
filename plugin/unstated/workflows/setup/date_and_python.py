"""This module chooses the date and the Python that `setup` resolves a project for."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from typing import Iterator, NamedTuple

from unstated.base.errors import UnstatedError
from unstated.facts.index.files import File
from unstated.facts.manifests.entries import Manifest
from unstated.facts.manifests.pythons import OWN
from unstated.model.pythons import installable_on, is_old, old_on, release_date
from unstated.model.versions import contains, intersect, overlap, parse_version
from unstated.workflows.setup import old_pythons
from unstated.workflows.setup.old_pythons import Urgency
from unstated.workflows.setup.project_files import ProjectFiles
from unstated.workflows.setup.requirements import Requirements, is_pin

_WHEELS_LAG = 270  # days from a Python's release until most packages have wheels for it
_COST_OF_A_COMPILE = 1
_COST_OF_A_SLOW_BUILD = 4
_COST_OF_A_REFUSAL = 10
_YEARS = 730  # days


class Choice(NamedTuple):
    """A choice is a date or a Python to try, with the reason for trying it."""

    value: str
    why: str
    is_fixed: bool = False  # by the user, or by the file


def today() -> date:
    """Return today's date in UTC, in which an index dates its files. Every date in `setup` is in UTC."""
    return datetime.now(timezone.utc).date()


def later(day: str, days: int) -> str:
    """Return the date that lies some days after `day`, but no later than today."""
    start = date.fromisoformat(day[:10])
    return (start + min(timedelta(days), today() - start)).isoformat()


def _utc_day(moment: str) -> str:
    """Return the UTC date of an upload time, which a private index may give in its own zone."""
    found = re.fullmatch(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d)[\d:.]*([+-]\d\d):?(\d\d)", moment)
    with suppress(ValueError, OverflowError):
        if found:
            return (
                datetime.fromisoformat(f"{found[1]}{found[2]}:{found[3]}").astimezone(timezone.utc).date().isoformat()
            )
        return date.fromisoformat(moment[:10]).isoformat()
    return ""


def _first_upload(files: list[File]) -> str:
    """Return the UTC date on which a release's first file was uploaded, or "" if the index gives no times."""
    days = [_utc_day(file.uploaded) for file in files]
    return min(filter(None, days), default="")


def dates(project: ProjectFiles, manifest: Manifest, requirements: Requirements) -> list[Choice]:
    """Return the dates to resolve a project for, the likeliest first.

    If the requirements are pinned, the date of their file comes first. Otherwise the date of the code comes first,
    since the code has presumably kept up with new releases.
    """
    uploads = [_first_upload(files) for files in requirements.pinned_files()]
    code_date = project.settled_date or project.code_date
    newest = _newest_typical([*filter(None, uploads)], code_date)
    name = manifest.source.path.name
    of_pins = Choice(newest, "that of its newest pin")
    of_file = Choice(project.date_of(manifest), f"when {name} was last changed")
    of_code = Choice(project.code_date, "when its code was last changed")
    of_work = (
        Choice(project.settled_date, "when its code was last changed in substance") if project.settled_date else of_code
    )
    ranges = [
        *(spec.versions for spec in requirements.specs),
        *(entry.versions for entry in requirements.conda.values()),
    ]
    is_pinned = 2 * sum(is_pin(each) or each.endswith("*") for each in ranges) > len(ranges) or len(uploads) > 1
    # A file may be touched years after its pins were made, and what they bring in moves on meanwhile.
    near = []
    if newest and of_file.value > later(newest, 365):
        near.append(Choice(later(newest, 180), "soon after its newest pin"))
    found = [*near, of_file, of_work, of_pins] if is_pinned else [of_work, of_file, of_pins]
    if project.settled_date:
        found.append(of_code)
    # No day before the newest pin can serve. A day that comes twice takes its later place and its first reason.
    found = [max(choice, of_pins, key=lambda each: each.value) for choice in found if choice.value]
    distinct = {choice.value: choice for choice in reversed(found)}
    return [*reversed(distinct.values())] or [Choice(today().isoformat(), "nothing dates it")]


def _newest_typical(uploads: list[str], code_date: str) -> str:
    """Return the day of the newest pin, less the few that are years younger than both the code and the other pins.

    Such a pin was moved later, for a security alert or a newer system, and the other packages were not moved with it.
    """
    days = sorted(uploads)
    for number in range(len(days) // 2 + 1, len(days)):
        if code_date and days[number] > later(max(days[number - 1], code_date), _YEARS):
            return days[number - 1]
    return days[-1] if days else ""


def within_the_life_of(python: str, day: Choice) -> Choice:
    """Return a date, moved if need be to a time when packages were released for a Python."""
    if day.is_fixed:
        return day
    released = release_date(python)
    if released and day.value < later(released, 90):
        return Choice(later(released, 180), f"soon after Python {python}")
    last = old_pythons.LAST_DAYS.get(python, day.value)
    return Choice(last, f"the end of Python {python}'s life") if day.value > last else day


def as_asked(python: str, platform: str) -> Choice:
    """Return the Python that the user has asked for. Raise UnstatedError for an old one that the platform lacks."""
    if is_old(python) and python not in old_on(platform):
        raise UnstatedError(f"you asked for Python {python}, {old_pythons.lack_in_words(platform)}")
    return Choice(python, "as you asked", is_fixed=True)


def pythons(project: ProjectFiles, manifest: Manifest, requirements: Requirements, day: str) -> list[Choice]:
    """Return the Pythons to try, the best first. An old one is among them only if the project calls for it."""
    stated = intersect(manifest.python, *(entry.versions for entry in manifest.conda if entry.name == "python"))
    calls = old_pythons.calls_of(project, manifest, requirements, stated, day)
    if calls and calls[0].urgency is Urgency.ONLY:
        return [Choice(calls[0].python, calls[0].why, is_fixed=True)]
    first = [Choice(call.python, call.why) for call in calls if call.urgency is Urgency.FIRST]
    newer = _newer_pythons(project, manifest, requirements, stated, day)
    if not first and not overlap(stated, f"=={newer[0].value}.*"):
        requirements.depart(f"took another Python than {stated}, which can't be had or can't run its code")
    if first and not overlap(stated, f"=={newer[0].value}.*"):
        newer = [Choice(each.value, f"Python {first[0].value}, {first[0].why}, did worse") for each in newer]
    pinned = list(requirements.pinned_files())

    def cost(python: str) -> float:
        return sum(_costs(pinned, requirements, python))

    fallbacks = sorted((call for call in calls if call.urgency is Urgency.FALLBACK), key=lambda call: cost(call.python))
    later_ones = []
    for call in fallbacks:
        if cost(newer[0].value) - cost(call.python) >= _COST_OF_A_SLOW_BUILD:
            first.append(Choice(call.python, "the releases that it pins have no wheels for later ones"))
        else:
            later_ones.append(Choice(call.python, f"{call.why}, and a newer one did worse"))
    return [*first, newer[0], *later_ones, *newer[1:]]


def _newer_pythons(
    project: ProjectFiles, manifest: Manifest, requirements: Requirements, stated: str, day: str
) -> list[Choice]:
    """Return the Pythons from 3.6 on, the best first.

    They rank by the wheels of the project's pins, then by whether the project names them, then by nearness to `day`.
    """
    released = installable_on(requirements.platform)[::-1]
    usable = _able_to_run(project, released, requirements)
    allowed = [each for each in usable if overlap(stated, f"=={each}.*")]
    settled_by = later(day, -_WHEELS_LAG)
    of_its_day = next((each for each in reversed(released) if release_date(each) <= settled_by), released[0])
    pinned = list(requirements.pinned_files())
    # A file that names a Python may be much older or newer than the requirements, and CI may test a prerelease.
    hinted = {
        each: file
        for file, listed in reversed(project.hints.items())
        for each in listed
        if abs(_minor(each) - _minor(of_its_day)) < 3
        and (file in OWN or release_date(each) <= max(day, project.code_date))
    }

    named = manifest.named_python

    def is_named(python: str) -> bool:
        return named is not None and overlap(named.versions, f"=={python}.*")

    def rank(python: str) -> tuple[int, bool, bool, bool, float]:
        distance = _minor(python) - _minor(of_its_day)
        return (
            sum(_costs(pinned, requirements, python)),
            not is_named(python),
            hinted.get(python) not in OWN,
            python not in hinted,
            distance * 1.5 if distance > 0 else -distance,
        )

    ranked = sorted(allowed or usable, key=rank)

    def why(python: str) -> str:
        if named and is_named(python) and (named.versions.startswith("==") or not is_named(of_its_day)):
            return f"named by {requirements.name_of(named.place)}"
        if python in hinted or len(allowed) == 1:
            return f"named by {hinted.get(python, manifest.source.path.name)}"
        if python != ranked[0]:
            return "the likelier ones did worse"
        if python == of_its_day:
            return "the Python of that day"
        return "the nearest to that day that suits its requirements"

    return [Choice(python, why(python), len(allowed) == 1) for python in ranked]


def _able_to_run(project: ProjectFiles, released: list[str], requirements: Requirements) -> list[str]:
    """Return the Pythons among `released`, oldest first, that have the syntax and the modules that the code uses."""
    code = project.code
    rows = (requirements.book.modules.row(use.module) for use in code.uses if use.steers and use.is_unconditional)
    limits = [
        f">={code.oldest_python}",
        *(f"<{row.removed}" for row in rows if row and row.removed and not row.package),
    ]
    if code.newest_python:
        limits.append(f"<={code.newest_python}")
    able = [python for python in released if contains(intersect(*limits), python)]
    return able or [max(code.oldest_python, released[0], key=_minor)]


def _minor(python: str) -> int:
    return parse_version(python).minor


def _costs(pinned: list[list[File]], requirements: Requirements, python: str) -> Iterator[int]:
    """Yield a cost for each pinned release that refuses a Python, and a lower one for each that needs a compile."""
    for files in pinned:
        suited = [file for file in files if file.suits(requirements.platform, python)]
        is_compiled = any("linux" in file.filename or "macosx" in file.filename for file in files)
        if not suited:
            yield _COST_OF_A_REFUSAL
        elif is_compiled and not any(file.is_wheel for file in suited):
            is_slow = files[0].name in requirements.book.slow_builds.names
            yield _COST_OF_A_SLOW_BUILD if is_slow else _COST_OF_A_COMPILE
