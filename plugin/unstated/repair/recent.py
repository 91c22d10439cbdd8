"""This module finds the leads that an environment's history gives: the releases from before the latest installs."""

from __future__ import annotations

from typing import Iterator, Sequence

from unstated.base.console import command_line
from unstated.checks.symptoms import missing_modules
from unstated.model.history import HistoryEntry, Installed, PackageChange
from unstated.model.specs import Spec
from unstated.model.versions import parse_version
from unstated.repair.edits import Edit, Grounds, Lead
from unstated.repair.latitude import Latitude
from unstated.repair.scene import Scene

_MOST_STATES = 4  # to go back to; they lie 1, 2, 4 and 8 installs back
_MOST_NAMED = 5


def from_the_history(entries: Sequence[HistoryEntry], scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield the earlier releases of the packages that the command uses, going further back each time.

    Of the packages that one install has moved, those that the traceback points at are first tried alone.
    """
    relevant = [entry for entry in reversed(entries) if entry.actor != "fix" and _edits_for(entry, scene, latitude)]
    edits: dict[str, Edit] = {}
    for count, entry in enumerate(relevant[: 2 ** (_MOST_STATES - 1)], 1):
        own = _edits_for(entry, scene, latitude)
        edits.update((edit.name, edit) for edit in own)
        why = f"as before install {entry.number}, of {entry.time[:10]}"
        for shown in (scene.in_frames[:1], scene.behind_the_line):
            pointed_at = [edit for edit in own if any(package.name == edit.name for package in shown)]
            if pointed_at:
                yield Lead(pointed_at, why)
                break
        is_a_power_of_two = count & (count - 1) == 0
        if is_a_power_of_two or count == len(relevant):
            yield Lead(list(edits.values()), why)


def way_back(last: HistoryEntry, address: Sequence[str]) -> Iterator[str]:
    """Yield a line on how to take the last install back, if that has moved or removed packages.

    A rollback also restores what no overlay can try, such as Python itself and conda's libraries.
    """
    names = [change.name for change in last.changes if change.movement in ("moved", "went")]
    if names and last.actor != "rollback":
        listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if len(names) > _MOST_NAMED else "")
        command = command_line(["unstated", "rollback", str(last.number), *address])
        yield f"The last install has changed {listed}. If the command passed before that: {command}"


def _edits_for(entry: HistoryEntry, scene: Scene, latitude: Latitude) -> list[Edit]:
    """Return the edits that take back what an install has done to the packages that the command uses."""
    edits = (_taking_back(change, scene, latitude) for change in entry.changes)
    return [scene.blaming(edit) for edit in edits if edit]


def _taking_back(change: PackageChange, scene: Scene, latitude: Latitude) -> Edit | None:
    before = change.before
    if not before or before.direct:
        return None
    name = _key_of(before, scene)
    package = scene.packages.get(name)
    if not package:
        missing = {module.partition(".")[0].lower() for module in missing_modules(scene.error)}
        is_missed = not before.is_conda and name.replace("-", "_") in missing
        return Edit(name, Grounds.ASKED, spec=Spec(name)) if is_missed else None
    if package not in scene.imported or parse_version(package.version) == parse_version(before.version):
        return None
    earlier = Spec(name, f"=={parse_version(before.version).public}")
    release = latitude.newest_within(package, earlier, f"Until lately there was {before}")
    return Edit(name, Grounds.RECENT, release) if release else None


def _key_of(package: Installed, scene: Scene) -> str:
    """Return the name by which the facts know a package that the history lists under its installer's name."""
    if not package.is_conda:
        return package.name
    return next((name for name, each in scene.packages.items() if each.conda_name == package.name), package.name)
