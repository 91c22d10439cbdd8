"""These checks find packages that can't be had as written, and lines that work against each other."""

from __future__ import annotations

from itertools import combinations
from typing import Iterator

from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.ecosystems import PYPI
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Edit, Finding, fix
from unstated.model.obstacles import Kind, Obstacle
from unstated.model.specs import canonical
from unstated.model.versions import conda_spec, intersect, overlap, within
from unstated.planner.actions import Refuse, RestoreFiles
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits
from unstated.workflows.lint.installs.solution import Pin, Range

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
    """No version meets both lines. A collision with what another package declares is U002.""",
)
INSTALLED_TWICE = Code(
    "U133",
    "installed-twice",
    """conda installs the package, by name or for another, and pip then writes another build over it. conda's record
    is then wrong, and what conda built against its own copy may not load. It is a note where pip leaves the
    package alone, or replaces one that came for another and breaks no range. The unsafe fix comments out pip's
    line.""",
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

    The range is kept unless that project is known to have no such release: PIL 1.1.7 says nothing of pillow.
    """
    offer = context.supplies.offer_for(entry, canonical(name)) if entry.installer == PIP else None
    fits = not offer or bool(offer.doubt) or any(offer.files_in(entry.versions))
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


def _installed_twice(context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each package listed for both conda and pip, and each of conda's that pip replaces."""
    if not context.manifest.pip_sections:
        return
    by_conda = {key: entry for entry in context.conda_entries for key in context.book.names.keys(entry.name)}
    for entry in context.pip_entries:
        other = by_conda.get(context.key(entry))
        if other and other.name != "pip":
            yield _listed_twice(entry, other, context)
    listed_twice = by_conda.keys() & set(map(context.key, context.pip_entries))
    for key, before in context.expected.from_conda.items():
        after = context.expected.pins.get(key)
        if after and after.ecosystem is PYPI and before.file and key not in listed_twice and key != "pip":
            yield _replaced(before, after, context)


def _listed_twice(entry: Entry, other: Entry, context: LintContext) -> Finding:
    key = context.key(entry)
    before = context.expected.from_conda.get(key)
    after = context.expected.pins.get(key)
    is_same = bool(entry.versions) and within(entry.versions, other.versions) and within(other.versions, entry.versions)
    severity = WARNING
    if before and before.file and after and after.file and after.ecosystem is PYPI:
        outcome = f"replaces its {before.package.version} with {after.package.version}"
    elif is_same or (before is after and context.is_resolved(key) and not context.expected.unseen):
        outcome = "is asked for it too"
        severity = NOTE
    elif overlap(entry.versions, other.versions):
        outcome = "replaces it if it finds a newer one"
    else:
        outcome = "replaces it"
    return INSTALLED_TWICE.at(
        entry.place,
        f"conda installs {other.name} (line {other.place.line}), and pip {outcome}",
        severity,
        advice="list it once",
        fix=fix(edits.comment_out(entry), safe=False),
    )


def _replaced(before: Pin, after: Pin, context: LintContext) -> Finding:
    """Return the finding for a package of conda's that pip replaces, although the file does not list it for both.

    It is a warning if that breaks a range which a line, or a package that conda has installed, puts on the package.
    """
    solution = context.expected
    key = before.package.name
    why = f" for {before.entry.name}" if before.parent else ""
    message = f"conda installs {before.package}{why} (line {before.entry.place.line}), and pip replaces it"
    if after.file:
        message += f" with {after.package.version}"
    if after.parent:
        message += f" for {solution.pins[after.parent].package}"
    condas = (each for each in solution.ranges_on(key) if each.by and each.by.conda_name)
    broken = next((each for each in condas if after.file and not each.spec.contains(after.package.version)), None)
    if broken:
        message += f", although conda's {broken.by} needs {before.package.conda_name}{broken.spec.versions}"
    pips = intersect(*(each.spec.versions for each in solution.ranges_on(key) if _is_pips(each)))
    spec = conda_spec(before.package.conda_name, pips.partition("+")[0])
    is_sure = broken is not None and not context.expected.stand_ins
    return INSTALLED_TWICE.at(
        after.entry.place,
        message,
        WARNING if is_sure else NOTE,
        advice=f"list `{spec}` among conda's packages, so that it takes builds that go with it",
    )


def _is_pips(bound: Range) -> bool:
    return bound.by.ecosystem is PYPI if bound.by else bound.entry.installer == PIP


def _same_folder(context: LintContext) -> Iterator[Finding]:
    pairs = [(action.match, other, True) for action in context.plan.of(RestoreFiles) for other in action.over]
    pairs += [(action.match, action.other, False) for action in context.plan.of(Refuse)]
    for match, other, covered in pairs:
        entry = context.entry_for(other.name)
        if entry and not (other.conda_name and (match.package.conda_name or other.name != context.key(entry))):
            # Where one covers the other and comes only with a third package, the two mostly get along.
            are_both_listed = other.name in context.listed and match.package.name in context.listed
            severity = WARNING if are_both_listed else NOTE
            yield SAME_FOLDER.at(
                entry.place,
                f"{context.shown(other.name)} and {context.shown(match.package.name)} overwrite each other's files",
                severity if covered else ERROR,
                error=match.rule.error,
                advice=f"keep only {match.package.name}" if covered else "keep only the one that you mean",
                source=match.rule.source,
                rule=match.rule,
                fix=fix(edits.comment_out(entry), safe=False) if covered and other.name in context.listed else None,
            )
