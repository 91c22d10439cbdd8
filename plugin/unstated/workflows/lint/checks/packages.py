"""These checks find packages that can't be had as written, and lines that work against each other."""

from __future__ import annotations

from itertools import combinations
from typing import Iterator

from unstated.facts.manifests.entries import COPIED, PIP, Entry
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Edit, Finding, fix
from unstated.model.obstacles import Kind, Obstacle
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
    """Yield findings for packages that are unusable, for another platform, listed twice or at odds with others."""
    refused = set()
    for entry in context.entries:
        if entry.location or entry.channel:
            continue
        for obstacle in context.obstacles_to(entry, Kind.UNUSABLE):
            yield _unusable(entry, obstacle, context)
            if obstacle.severity == ERROR:
                refused.add(entry.place)
    yield from _other_platform(context)
    yield from _contradictions(context)
    yield from (finding for finding in _installed_twice(context) if finding.place not in refused)
    yield from _same_folder(context)


def _unusable(entry: Entry, obstacle: Obstacle, context: LintContext) -> Finding:
    edit, advice = None, ""
    if obstacle.use:
        edit, advice = _renamed(entry, obstacle.use, context), f"write `{obstacle.use}`"
    elif obstacle.drop:
        edit, advice = edits.comment_out(entry), "drop the line"
    return UNUSABLE_PACKAGE.at(
        entry.place,
        f"{entry.text}: {obstacle.why} {obstacle.hint}".strip(),
        obstacle.severity,
        error=obstacle.error,
        advice=advice,
        source=obstacle.source,
        fix=fix(edit, safe=False),
    )


def _renamed(entry: Entry, name: str, context: LintContext) -> Edit | None:
    """Return the edit that gives an entry another project's name.

    The range is kept only if that project has such releases: PIL 1.1.7 says nothing of pillow.
    """
    known = context.book.releases(canonical(name))
    fits = not known or any(overlap(row.versions, entry.versions) for row in known)
    return edits.respell(entry, name=name) if fits else edits.replace(entry, name)


def _other_platform(context: LintContext) -> Iterator[Finding]:
    """Yield one finding for all of an installer's packages that exist only on other systems. An export has dozens."""
    found: dict[str, list[tuple[Entry, Obstacle]]] = {}
    for entry in sorted(context.entries, key=lambda entry: entry.place.start):
        for obstacle in context.obstacles_to(entry, Kind.OTHER_PLATFORM):
            found.setdefault(entry.installer, []).append((entry, obstacle))
    for installer, ((first, obstacle), *rest) in found.items():
        message = f"{first.name} does not exist for {context.platform}, only for {' and '.join(obstacle.systems)}"
        others = [entry.name for entry, _ in rest]
        if others:
            message += f" (nor do {', '.join(others[:4])}{', …' if len(others) > 4 else ''})"
        if installer == PIP:
            error, advice = "No matching distribution found", "add a `; sys_platform == …` marker"
        else:
            error, advice = "PackagesNotFoundError", "list only the packages that you use yourself"
        yield OTHER_PLATFORM.at(first.place, message, error=error, advice=advice)


def _contradictions(context: LintContext) -> Iterator[Finding]:
    for key, entries in context.listed.items():
        for first, second in combinations(entries[:10], 2):
            is_same_name = key == context.key(first) and first.name.lower() == second.name.lower()
            if is_same_name and not overlap(first.versions, second.versions):
                message = f"`{second.text}` contradicts `{first.text}` (line {first.place.line})"
                yield CONTRADICTION.at(second.place, message)
        yield from _against_requirements(key, entries[0], context)


def _against_requirements(key: str, entry: Entry, context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each line of the same pip command that the entry's own requirements exclude."""
    rows = [row for row in context.book.releases(key) if overlap(row.versions, context.asked(key))]
    if entry.installer != PIP or entry.location or entry.constraint or not rows or context.book.cuda.follows(key):
        return
    for spec in rows[0].requires:
        other = context.listed.get(spec.name, [None])[0]
        if not other or other.installer != PIP or other.step != entry.step or entry.step == COPIED:
            continue
        declared = [intersect(*(own.versions for own in row.requires if own.name == spec.name)) for row in rows]
        if not any(overlap(versions, context.asked(spec.name)) for versions in declared):
            message = f"{context.shown(key)} requires {spec}, and line {other.place.line} asks for `{other.text}`"
            yield CONTRADICTION.at(entry.place, message, error="ResolutionImpossible")


def _installed_twice(context: LintContext) -> Iterator[Finding]:
    if not context.manifest.pip_sections:
        return
    by_conda = {
        key: entry for entry in context.manifest.conda for key in context.book.names.keys(entry.name) if entry.name
    }
    for entry in context.pip_entries:
        other = by_conda.get(context.key(entry))
        if not other:
            yield from _brought_by_conda(entry, by_conda, context)
        elif other.name != "pip":
            same = (
                bool(entry.versions)
                and within(entry.versions, other.versions)
                and within(other.versions, entry.versions)
            )
            if same:
                outcome = "is asked for it too"
            elif overlap(entry.versions, other.versions):
                outcome = "replaces it if it finds a newer one"
            else:
                outcome = "replaces it"
            yield INSTALLED_TWICE.at(
                entry.place,
                f"conda installs {other.name} (line {other.place.line}), and pip {outcome}",
                NOTE if same else WARNING,
                advice="list it once",
                fix=fix(edits.comment_out(entry), safe=False),
            )


def _brought_by_conda(entry: Entry, by_conda: dict[str, Entry], context: LintContext) -> Iterator[Finding]:
    """Yield a finding if pip's line replaces a package that conda brings in for another package.

    With an upper bound, pip's line is likely to exclude conda's choice.
    """
    key = context.key(entry)
    named = (context.book.names.keys(name)[0] for name in context.book.assumptions.conda_brings.get(key, ()))
    bringers = filter(None, map(by_conda.get, named))
    package, other = context.from_conda.get(key) or (None, next(bringers, None))
    if not other or key == "pip" or (package and (not entry.versions or contains(entry.versions, package.version))):
        return
    is_likely = bool(package or entry.location) or not contains(entry.versions, NEWEST)
    if is_likely and (not package or key in context.book.assumptions.conda_brings):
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
