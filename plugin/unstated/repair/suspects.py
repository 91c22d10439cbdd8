"""This module finds the leads that the traceback and the release dates give, where the error itself names no cure."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator, NamedTuple

from unstated.checks.symptoms import cure_of, is_fix
from unstated.checks.tracebacks import error_text
from unstated.installers.protocol import Release
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import minor, parse_version
from unstated.repair.edits import Edit, Grounds, Lead
from unstated.repair.latitude import Latitude, day_of
from unstated.repair.scene import Scene

_MOST_SUSPECTS = 8
_TRIED_ALONE_FIRST = 3  # suspects, before several go back to a date together
_MOST_DEPENDENTS = 3

# A suspect's score is the sum of these. The error's own words count most, and then the traceback.
_NAMED_IN_THE_ERROR = 8
_INNERMOST_FRAME = 5  # the packages of the next two frames get one less each
_BEHIND_THE_FAILING_LINE = 5
_NEWER_THAN_ITS_USER = 4
_USED_BY_WHAT_FAILS = 3
_IMPORTED_BY_THE_FAILING_FILE = 2


class _Suspect(NamedTuple):
    """A suspect is a package that may be at fault, with the other releases that are worth a try, the best first."""

    package: Package
    score: int
    why: str
    targets: list[Release]


def may_be_a_version(scene: Scene) -> bool:
    """Return whether another release could cure a failure. None can where a program or a library is absent."""
    needs = [need for cause in scene.causes[:1] for need in cure_of(cause).needs]
    return not scene.is_a_slip and all(map(scene.snapshot.needs.met, needs))


def from_the_traceback(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield other releases of the packages that the traceback points at, and then all imports as of an earlier date."""
    if any(cause.advice and not is_fix(cure_of(cause)) for cause in scene.causes[:1]):
        yield from _newest_of_what_fails(scene, latitude)  # no older release helps against such a cause
        return
    suspects = _suspects(scene, latitude)
    firsts = [_lead(suspect, suspect.targets[0], scene) for suspect in suspects]
    yield from firsts[:_TRIED_ALONE_FIRST]
    yield from _as_of_the_date(scene, latitude)
    yield from firsts[_TRIED_ALONE_FIRST:]
    for number in range(1, max((len(suspect.targets) for suspect in suspects), default=0)):
        for suspect in suspects[:_TRIED_ALONE_FIRST]:
            yield from (_lead(suspect, release, scene) for release in suspect.targets[number : number + 1])


def around_a_held_package(name: str, scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield other releases of the package that fails on one which can't be moved: its newest, and that of its day."""
    caller = scene.caller_of(name)
    if caller:
        older, newer = _around(caller, latitude.candidates(caller))
        of_its_day = _out_by(older, latitude.date_of(scene.packages[name]))
        for release in (*newer[-1:], *of_its_day[-1:]):
            yield Lead([scene.blaming(Edit(caller.name, Grounds.SUSPECTED, release))], f"{name} has to stay")


def _newest_of_what_fails(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    for package in scene.in_frames[:2]:
        _, newer = _around(package, latitude.candidates(package))
        for release in newer[-1:]:
            yield Lead([scene.blaming(Edit(package.name, Grounds.SUSPECTED, release))], "it is in the traceback")
        if not newer and _around(package, latitude.usable(package))[1]:
            later = Spec(package.name, f">{parse_version(package.version).public}")
            latitude.note_obstacle(package, later, f"A newer {package.name} may help")


def _lead(suspect: _Suspect, release: Release, scene: Scene) -> Lead:
    return Lead([scene.blaming(Edit(suspect.package.name, Grounds.SUSPECTED, release))], suspect.why)


def _users(scene: Scene) -> list[Package]:
    """Return the packages whose dependencies are suspect: those in the traceback, or else the imported roots."""
    wanted = [package for package in scene.imported if scene.owners.is_wanted(package)]
    return scene.in_frames[:_MOST_DEPENDENTS] or wanted


def _suspects(scene: Scene, latitude: Latitude) -> list[_Suspect]:
    """Return the imported packages that the error names, that have a frame, or that the failing code uses."""
    words = set(re.findall(r"\w+", error_text(scene.outcome.output).lower()))
    classes = set(re.findall(r"\b[A-Z]+[a-z]+(?:[A-Z][a-z]+)+\b", scene.error.partition(":")[2]))
    by_the_file = scene.imported_by(scene.failing_source)
    users = _users(scene)
    suspects = []
    for package in scene.imported:
        user = next((each for each in users if package.name in scene.owners.requires(each)), None)
        if not user and package in by_the_file and package != scene.raiser:
            user = scene.raiser
        is_named = _is_mentioned(package, words, classes, scene)
        is_behind = not scene.raiser and package in scene.behind_the_line
        is_shown = is_named or is_behind or package in scene.in_frames[:_MOST_DEPENDENTS]
        if not (is_shown or user or package in by_the_file):
            continue
        then = _date_of_use(scene.caller_of(package.name) or user, scene, latitude)
        released = latitude.date_of(package)
        is_newer = released > then if released and then else bool(user)
        score = _NAMED_IN_THE_ERROR * is_named + _NEWER_THAN_ITS_USER * is_newer + _USED_BY_WHAT_FAILS * bool(user)
        score += _IMPORTED_BY_THE_FAILING_FILE * (package in by_the_file and package != scene.raiser)
        score += _BEHIND_THE_FAILING_LINE * is_behind
        if package in scene.in_frames:
            score += _INNERMOST_FRAME - min(scene.in_frames.index(package), 2)
        may_go_back = is_newer or is_named or is_behind or package == scene.raiser
        targets = _targets(package, latitude.candidates(package), released, then, may_go_back)
        if targets:
            suspects.append(_Suspect(package, score, _why(package, is_named, user, scene), targets))
        elif (is_named or is_newer) and _targets(package, latitude.usable(package), released, then, may_go_back):
            others = Spec(package.name, f"!={package.version}")
            latitude.note_obstacle(package, others, f"Another release of {package.name} may help")
    return sorted(suspects, key=lambda each: (-each.score, each.package.name))[:_MOST_SUSPECTS]


def _why(package: Package, is_named: bool, user: Package | None, scene: Scene) -> str:
    if is_named:
        return "the error names it"
    if package in scene.in_frames:
        return "it is in the traceback"
    return f"{user.name if user else 'the failing file'} uses it"


def _date_of_use(user: Package | None, scene: Scene, latitude: Latitude) -> str:
    """Return when the code that uses a package was written: its release's date, or the user's file's."""
    if user:
        return latitude.date_of(user)
    own = (Path(file) for file, _ in scene.frames if not scene.below_site(file))
    return next((f"{day_of(path.stat().st_mtime)}T24" for path in own if path.is_file()), "")


def _is_mentioned(package: Package, words: set[str], classes: set[str], scene: Scene) -> bool:
    """Return whether an error's words name a package, one of its modules, or one of its classes."""
    entries = scene.owners.entries(package)
    if words & {package.name, *(entry.rpartition(".")[2].lower() for entry in entries)}:
        return True
    modules = filter(None, map(scene.modules.find, entries))
    return bool(classes) and any(classes & scene.modules.plain_names(module) for module in modules)


def _around(package: Package, releases: list[Release]) -> tuple[list[Release], list[Release]]:
    """Split releases into those before a package's version and those after it."""
    version = parse_version(package.version)
    older = [each for each in releases if parse_version(each.version) < version]
    return older, [each for each in releases if parse_version(each.version) > version]


def _out_by(releases: list[Release], date: str) -> list[Release]:
    return [each for each in releases if each.date and each.date <= date]


def _targets(package: Package, releases: list[Release], released: str, then: str, may_go_back: bool) -> list[Release]:
    """Return the releases to try in place of a package, the most promising first.

    `released` is the package's date, and `then` that of the code that fails with it. Each is empty if it is unknown.
    """
    older, newer = _around(package, releases)
    if not may_go_back or not older:
        return newer[-1:]
    major = parse_version(package.version).major
    last_major = [each for each in older if parse_version(each.version).major < major][-1:]
    last_minor = [each for each in older if minor(each.version) != minor(package.version)][-1:]
    if not (released and then):  # with no date to go by, the middle and the start of its history are tried too
        targets = [*newer[-1:], *last_major, *last_minor, older[len(older) // 2], older[0]]
    elif released > then:
        targets = [*(_out_by(older, then)[-1:] or older[:1]), *last_major, *last_minor, *newer[-1:]]
    else:
        targets = [*newer[-1:], *last_major, *last_minor]
    return list(dict.fromkeys(targets))


def _as_of_the_date(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield, for the date of each piece of code that fails, the imported packages as they were on that day."""
    for user in [*_users(scene)[:_MOST_DEPENDENTS], None]:
        then = _date_of_use(user, scene, latitude)
        below = _requirements_of(user, scene) if user else set(scene.packages)
        edits = []
        for package in scene.imported:
            if then and package.name in below and latitude.date_of(package) > then:
                older, _ = _around(package, latitude.candidates(package))
                for release in _out_by(older, then)[-1:] or older[:1]:
                    edits.append(scene.blaming(Edit(package.name, Grounds.SUSPECTED, release)))
        if edits:
            yield Lead(edits, f"as of {then[:10]}, the date of {user or 'your file'}")


def _requirements_of(package: Package, scene: Scene) -> set[str]:
    """Return the names of all the installed packages that a package depends on, at any depth."""
    names = [package.name]
    for name in names:  # the list grows
        names += sorted(scene.owners.requires(scene.packages[name]).difference(names))
    return set(names[1:])
