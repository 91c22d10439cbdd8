"""Packages that can't be had as written, and lines that work against each other."""

from __future__ import annotations

import re
from fnmatch import translate
from itertools import combinations
from typing import Any, Iterator

from unstated.facts.manifests.entries import COPIED, PIP, Entry
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Edit, Finding, fix
from unstated.model.specs import Spec, canonical
from unstated.model.versions import NEWEST, conda_spec, contains, intersect, overlap, within
from unstated.planner.actions import Refuse, RestoreFiles
from unstated.workflows.lint import edits
from unstated.workflows.lint.context import LintContext

UNUSABLE_PACKAGE = Code(
    "U130",
    "unusable-package",
    """This name or version can't be installed, or is another project than the one meant: `sklearn`, `pytorch` under
    pip, `cudatoolkit=12`. Where another name is meant, or the line should go, there is an unsafe fix.""",
)
OTHER_PLATFORM = Code(
    "U131",
    "other-platform",
    """The package exists only for another operating system, which is usual in a file exported there. Export with
    `conda export --from-history`, or give a pip requirement a marker. --platform chooses the system to judge by.""",
)
CONTRADICTION = Code(
    "U132",
    "contradiction",
    """No version meets both lines, or both this line and what another package in the file declares.""",
)
INSTALLED_TWICE = Code(
    "U133",
    "installed-twice",
    """conda installs the package, by name or for another, and pip then writes another build over it. conda's record
    is then wrong, and what conda built against its own copy may not load. The unsafe fix comments out pip's line.""",
)
SAME_FOLDER = Code(
    "U134",
    "same-folder",
    """Two distributions own the same files. Whichever pip happens to install last wins, and uninstalling either
    breaks the other. Where one covers the other, the unsafe fix comments out the lesser one.""",
)


def check(context: LintContext) -> Iterator[Finding]:
    """Findings for packages that are unusable, for another platform, listed twice or at odds with others."""
    unusable: dict[tuple[str, str], list[Any]] = {}
    for row in context.pitfalls["unusable"]:
        unusable.setdefault((row["installer"], canonical(row["name"])), []).append(row)
    refused = set()
    for entry in context.entries:
        for row in unusable.get((entry.installer, canonical(entry.name)), ()):
            for finding in _unusable(entry, row, context):
                yield finding
                if finding.severity == ERROR:
                    refused.add(finding.place)
    yield from _other_platform(context)
    yield from _contradictions(context)
    yield from (finding for finding in _installed_twice(context) if finding.place not in refused)
    yield from _same_folder(context)


def _unusable(entry: Entry, row: Any, context: LintContext) -> Iterator[Finding]:
    if entry.location or entry.constraint or entry.channel or not within(entry.versions, row.get("versions", "")):
        return
    if "unless" in row and within(entry.versions, row["unless"]):
        return
    if "pip" in row and not context.pip_may_be(row["pip"]):
        return
    if (
        entry.installer == PIP
        and "use" not in row
        and not row.get("drop")
        and "pip" not in row
        and context.manifest.index_options()
    ):
        return  # another index may well have it
    use, drop = row.get("use"), row.get("drop")
    edit = _renamed(entry, use, context) if use else edits.comment_out(entry) if drop else None
    yield UNUSABLE_PACKAGE.at(
        entry.place,
        f"{entry.text}: {row['why']} {row.get('hint', '')}".strip(),
        row["severity"],
        error=row.get("error", ""),
        advice=f"write `{use}`" if use else "drop the line" if drop else "",
        source=row.get("source", ""),
        fix=fix(edit, safe=False),
    )


def _renamed(entry: Entry, name: str, context: LintContext) -> Edit | None:
    """The range is kept only if the other project has such releases: PIL 1.1.7 says nothing of pillow."""
    known = context.book.releases(canonical(name))
    fits = not known or any(overlap(row.versions, entry.versions) for row in known)
    return edits.respell(entry, name=name) if fits else edits.replace(entry, name)


def _other_platform(context: LintContext) -> Iterator[Finding]:
    """One finding stands for all of an installer's lines: an export has dozens."""
    system = context.platform.partition("-")[0]
    found: dict[str, list[tuple[Entry, Any]]] = {}
    for row in context.pitfalls["only_on"]:
        pattern = re.compile("|".join(translate(name.lower().replace("_", "-")) for name in row["names"]))
        for entry in context.entries if system not in row["systems"] else ():
            if (
                entry.installer == row["installer"]
                and not entry.constraint
                and pattern.match(entry.name.lower().replace("_", "-"))
            ):
                found.setdefault(entry.installer, []).append((entry, row))
    for installer, entries in found.items():
        (first, row), *rest = sorted(entries, key=lambda pair: pair[0].place.start)
        more = f" (nor do {', '.join(entry.name for entry, _ in rest[:4])}{', …' if rest[4:] else ''})" if rest else ""
        yield OTHER_PLATFORM.at(
            first.place,
            f"{first.name} does not exist for {context.platform}, only for {' and '.join(row['systems'])}{more}",
            error="No matching distribution found" if installer == PIP else "PackagesNotFoundError",
            advice="add a `; sys_platform == …` marker"
            if installer == PIP
            else "list only the packages that you use yourself",
        )


def _contradictions(context: LintContext) -> Iterator[Finding]:
    for key, entries in context.listed.items():
        for first, second in combinations(entries[:10], 2):
            if (
                key == context.key(first)
                and first.name.lower() == second.name.lower()
                and not overlap(first.versions, second.versions)
            ):
                yield CONTRADICTION.at(
                    second.place, f"`{second.text}` contradicts `{first.text}` (line {first.place.line})"
                )
        entry = entries[0]
        rows = [row for row in context.book.releases(key) if overlap(row.versions, context.asked(key))]
        if entry.installer != PIP or entry.location or entry.constraint or not rows or context.book.cuda.follows(key):
            continue
        for spec in rows[0].requires:
            other = context.listed.get(spec.name, [None])[0]
            declared = [intersect(*(s.versions for s in row.requires if s.name == spec.name)) for row in rows]
            is_together = other and other.installer == PIP and other.step == entry.step != COPIED
            if other and is_together and not any(overlap(each, context.asked(spec.name)) for each in declared):
                message = f"{context.shown(key)} requires {spec}, and line {other.place.line} asks for `{other.text}`"
                yield CONTRADICTION.at(entry.place, message, error="ResolutionImpossible")


def _installed_twice(context: LintContext) -> Iterator[Finding]:
    by_conda = {
        key: entry for entry in context.manifest.conda for key in context.book.names.keys(entry.name) if entry.name
    }
    for entry in context.pip_entries if context.manifest.pip_sections else ():
        other = by_conda.get(context.key(entry))
        if not other:
            yield from _brought_by_conda(entry, by_conda, context)
        elif other.name != "pip":
            same = (
                bool(entry.versions)
                and within(entry.versions, other.versions)
                and within(other.versions, entry.versions)
            )
            replaces = (
                "replaces it if it finds a newer one" if overlap(entry.versions, other.versions) else "replaces it"
            )
            outcome = "is asked for it too" if same else replaces
            yield INSTALLED_TWICE.at(
                entry.place,
                f"conda installs {other.name} (line {other.place.line}), and pip {outcome}",
                NOTE if same else WARNING,
                advice="list it once",
                fix=fix(edits.comment_out(entry), safe=False),
            )


def _brought_by_conda(entry: Entry, by_conda: dict[str, Entry], context: LintContext) -> Iterator[Finding]:
    """With an upper bound, pip's line is likely to leave conda's choice out."""
    key = context.key(entry)
    named = (context.book.names.keys(name)[0] for name in context.pitfalls["conda_brings"].get(key, ()))
    bringers = filter(None, map(by_conda.get, named))
    package, other = context.from_conda.get(key) or (None, next(bringers, None))
    if not other or key == "pip" or (package and (not entry.versions or contains(entry.versions, package.version))):
        return
    is_likely = bool(package or entry.location) or not contains(entry.versions, NEWEST)
    if is_likely and (not package or key in context.pitfalls["conda_brings"]):
        spec = conda_spec(context.book.names.conda(Spec(key)), entry.versions.partition("+")[0])
        yield INSTALLED_TWICE.at(
            entry.place,
            f"conda installs {package or key} for {other.name} (line {other.place.line}), and pip replaces it",
            WARNING,
            advice=f"list `{spec}` among conda's packages instead, so that it takes builds that go with it",
        )


def _same_folder(context: LintContext) -> Iterator[Finding]:
    pairs = [(action.match, other, True) for action in context.plan.of(RestoreFiles) for other in action.over]
    pairs += [(action.match, action.other, False) for action in context.plan.of(Refuse)]
    for match, other, covered in pairs:
        entry = context.entry_for(other.name)
        if entry and not (other.conda_name and (match.package.conda_name or other.name != context.key(entry))):
            yield SAME_FOLDER.at(
                entry.place,
                f"{context.shown(other.name)} and {context.shown(match.package.name)} overwrite each other's files",
                WARNING if covered else ERROR,
                error=match.rule.error,
                advice=f"keep only {match.package.name}" if covered else "keep only the one that you mean",
                source=match.rule.source,
                rule=match.rule,
                fix=fix(edits.comment_out(entry), safe=False) if covered and other.name in context.listed else None,
            )
