"""This module decides whether a project calls for Python 2.7 or 3.5, which `setup` takes for no other."""

from __future__ import annotations

import re
from enum import Enum
from pathlib import Path
from typing import Iterator, NamedTuple

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text
from unstated.facts.manifests.entries import Manifest
from unstated.model.pythons import installable_on, old_on
from unstated.model.versions import overlap
from unstated.workflows.setup.project_files import ProjectFiles
from unstated.workflows.setup.requirements import Requirements

# After these days, more and more releases need a later Python and do not say so.
LAST_DAYS = {"2.7": "2020-01-01", "3.5": "2020-09-30"}
_BEFORE_3_6 = "2017-06-01"  # until when few projects had met Python 3.6
_CLASSIFIER = r"Programming Language :: Python :: ([23])"
# How each kind of file names a major version of Python that the project runs on.
_STATEMENTS = {
    "setup.py": _CLASSIFIER,
    "setup.cfg": _CLASSIFIER,
    "tox.ini": r"\bpy\{?([23])\d",
    ".travis.yml": r"(?m)^\s*-?\s*(?:python:\s*)?[\"']?([23])\.\d[\"']?\s*$",
    ".python-version": r"\A\s*([23])\.",
    "runtime.txt": r"python-([23])\.",
    "Dockerfile": r"(?i)FROM +\S*python:([23])",
    "[Rr][Ee][Aa][Dd][Mm][Ee]*": r"(?i)\bpython[\W_]{0,5}v?([23])(?!\d)(?:[.\dx+]*\s*(?:,|/|&|and|or)\s*([23]))?",
}


class Urgency(Enum):
    """An urgency says where an old Python stands among the newer ones."""

    ONLY = "no newer Python can run the code"
    FIRST = "the newer ones are tried if it fails"
    FALLBACK = "it is tried if a newer one fails, or first if it spares the pins a refusal or a build"


class Call(NamedTuple):
    """A call is a project's reason for an old Python."""

    python: str
    urgency: Urgency
    why: str


def calls_of(
    project: ProjectFiles, manifest: Manifest, requirements: Requirements, stated: str, day: str
) -> list[Call]:
    """Return the old Pythons that a project calls for and the platform has. The manifest allows the range `stated`.

    Raise UnstatedError if the project needs Python 2 and the platform lacks it.
    """
    platform = requirements.platform
    two = _for_python_2(project, manifest, requirements, stated, day)
    if (
        two
        and two.python not in old_on(platform)
        and (two.urgency is Urgency.ONLY or _is_binding(two, project, stated))
    ):
        newer = f"`--python-version {installable_on(platform)[-1]}` tries a newer Python"
        raise UnstatedError(f"{project.folder} needs Python 2.7 ({two.why}), {lack_in_words(platform)}; or {newer}")
    calls = [each for each in (two, _for_python_3_5(project, manifest, stated, day)) if each]
    for call in calls:
        note = f"did not take Python {call.python} ({call.why}), {lack_in_words(platform)}"
        if call.urgency is Urgency.FIRST and call.python not in old_on(platform):
            requirements.notes.append(note)
    return [call for call in calls if call.python in old_on(platform)]


def lack_in_words(platform: str) -> str:
    """Return the end of a sentence on an old Python that a platform lacks, with what to do about that."""
    return f"which conda-forge does not have for {platform}. Run setup in a linux-64 container"


def _is_binding(call: Call, project: ProjectFiles, stated: str) -> bool:
    """Return whether a call for Python 2 rests on more than a hint."""
    return call.urgency is Urgency.FIRST and (
        call.why == project.code.dialect.needs_python_2 or not overlap(stated, ">=3")
    )


def _for_python_2(
    project: ProjectFiles, manifest: Manifest, requirements: Requirements, stated: str, day: str
) -> Call | None:
    dialect = project.code.dialect
    if project.code.is_python_2:
        return Call("2.7", Urgency.ONLY, dialect.needs_python_2 or "most of its code is Python 2's")
    if not overlap(stated, ">=3"):
        return Call("2.7", Urgency.FIRST, f"named by {manifest.source.path.name}")
    if dialect.oldest != "2.7" or not overlap(stated, "==2.7.*"):
        return None
    named = manifest.named_python
    is_of_that_time = day < LAST_DAYS["2.7"] or not project.code_date
    if dialect.needs_python_2 and is_of_that_time:
        return Call("2.7", Urgency.FIRST, dialect.needs_python_2)
    said = dict(_majors_named(project.folder))
    if named and not overlap(named.versions, ">=3") and (dialect.leans_to_python_2 or "3" not in said):
        return Call("2.7", Urgency.FIRST, "named by its instructions")
    only_there = [
        spec.name for spec in requirements.specs if spec.name in requirements.book.assumptions.only_for_python_2
    ]
    hints = [
        dialect.leans_to_python_2,
        *(f"{name} is for Python 2 alone" for name in only_there),
        f"named by {said['2']}" if "2" in said else "",
    ]
    why = dialect.needs_python_2 or next((hint for hint in hints if hint and is_of_that_time), "")
    if why:
        return Call("2.7", Urgency.FALLBACK if "3" in said else Urgency.FIRST, why)
    is_likely = day < _BEFORE_3_6 and "3" not in said
    return Call("2.7", Urgency.FALLBACK, "the usual Python of that day") if is_likely else None


def _for_python_3_5(project: ProjectFiles, manifest: Manifest, stated: str, day: str) -> Call | None:
    if project.code.dialect.oldest == "3.6" or project.code.is_python_2 or not overlap(stated, "==3.5.*"):
        return None
    if not overlap(stated, ">=3.6"):
        return Call("3.5", Urgency.FIRST, f"named by {manifest.source.path.name}")
    naming = [name for name, pythons in project.hints.items() if pythons[-1] == "3.5"]
    if manifest.named_python and not overlap(manifest.named_python.versions, "!=3.5.*"):
        naming.append("its instructions")
    if naming and day < LAST_DAYS["3.5"]:
        return Call("3.5", Urgency.FALLBACK, f"named by {naming[0]}")
    return Call("3.5", Urgency.FALLBACK, "the Python 3 of that day") if day < _BEFORE_3_6 else None


def _majors_named(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each major version of Python that a file at the project's top names, with the file's name."""
    for pattern, statement in _STATEMENTS.items():
        for path in filter(Path.is_file, sorted(folder.glob(pattern))):
            lines = read_text(path).splitlines()
            text = "\n".join(line for line in lines if not re.search(r"(?i)\b(not|no|todo)\b|n't", line))
            for found in re.finditer(statement, text):
                yield from ((major, path.name) for major in found.groups() if major)
