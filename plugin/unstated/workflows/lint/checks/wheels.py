"""These checks tell whether pip's packages have wheels for the file's Python and platform."""

from __future__ import annotations

from typing import Iterator

from unstated.facts.manifests.entries import COPIED, Entry
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Finding, fix
from unstated.model.pythons import OLDEST_INSTALLABLE, RELEASED
from unstated.model.releases import Releases
from unstated.model.versions import contains, overlap
from unstated.planner.actions import Build
from unstated.workflows.lint import edits
from unstated.workflows.lint.context import LintContext

NO_WHEEL = Code(
    "U201",
    "no-wheel",
    """No version that the line admits has a wheel for this Python, platform and libc. pip then fails, or tries a source
    build of a release that is older than the Python, which seldom works. Only packages in metadata/releases.toml are
    judged without --solve. A file that names no Python gets this too, if its wheels end before Python 3.6.""",
)
OPEN_PYTHON = Code(
    "U202",
    "open-python",
    """The file leaves Python open, so conda takes the newest that its own packages allow. It does not look at the pip
    section, which has no wheels for that one. The fix, which is unsafe, pins Python.""",
)
_LIKELY = f">={OLDEST_INSTALLABLE}"  # nobody has an older Python at hand unless the project asks for it


def check(context: LintContext) -> Iterator[Finding]:
    """Yield findings for pip's packages that have no wheel for the file's Python, or for conda's likely choice."""
    manifest = context.manifest
    elsewhere = bool(manifest.index_options())
    condas = context.narrowed(manifest.conda)[0]
    is_unlikely = not context.is_python_named and not contains(_LIKELY, context.python)
    held_back = []
    for entry in context.pip_entries:
        key = context.key(entry)
        pythons = context.pythons_for(entry)
        if pythons is None or (elsewhere and context.book.cuda.index_of(key)) or entry.step == COPIED:
            continue
        rows = [row for row in context.book.releases(key) if overlap(row.versions, entry.versions)]
        if is_unlikely and pythons and not contains(_LIKELY, pythons[0]):
            yield from _no_wheel(entry, rows, context, context.allowed_pythons[0])
        elif context.container.is_musl and context.python in pythons:
            yield from _on_musl(entry, rows, context)
        elif context.python not in pythons:
            yield from _no_wheel(entry, rows, context, context.python)
        elif manifest.is_environment and not manifest.locked and condas not in pythons:
            held_back.append(entry)
    if held_back:
        entry = held_back[0]
        python = next((listed for listed in manifest.conda if listed.name == "python"), None)
        pin = f"python={context.python}"
        added = edits.add_after(manifest.conda[0], pin) if manifest.conda else None
        yield OPEN_PYTHON.at(
            entry.place,
            f"conda may take Python {condas}, for which {entry.name}{entry.versions} has no wheel",
            WARNING,
            advice=f"pin `{pin}`",
            fix=fix(edits.replace(python, pin) if python else added, safe=False),
        )


def _on_musl(entry: Entry, rows: list[Releases], context: LintContext) -> Iterator[Finding]:
    key = context.key(entry)
    builds = any(row.sdist for row in rows)
    versions = context.book.musl_releases(key)
    if overlap(versions, entry.versions) or (builds and key in context.book.assumptions.easy_builds):
        return
    message = f"{entry.name}{entry.versions} has no wheel for the musl of {context.container.name}"
    advice = f"take a Debian image, or {entry.name}{versions}" if overlap(versions) else "take a Debian image"
    if builds:
        lacks_compiler = context.container.has("cc", entry.step) is False
        severity = WARNING if lacks_compiler else NOTE
        yield NO_WHEEL.at(entry.place, f"{message}, so pip builds it from source", severity, advice=advice)
    else:
        error = f"No matching distribution found for {entry.name}{entry.versions}"
        yield NO_WHEEL.at(entry.place, message, error=error, advice=advice)


def _build_is_no_fault(key: str, context: LintContext) -> bool:
    """Return whether a source build of the package deserves no warning of a missing wheel."""
    if any(action.match.package.name == key for action in context.plan.of(Build)):
        return True  # the rules say what its build takes
    if key in context.book.assumptions.easy_builds:
        return True
    with_wheels = [row for row in context.book.releases(key) if not row.is_source_only]
    return all(row.platforms and context.platform not in row.platforms for row in with_wheels)  # its usual way here


def _ways_out(entry: Entry, rows: list[Releases], pythons: list[str], python: str, context: LintContext) -> list[str]:
    """Return remarks on where wheels are to be had. `pythons` are the Pythons that the entry has a wheel for."""
    ways = []
    if pythons:
        ways.append(f"it has wheels for Python {' to '.join(dict.fromkeys([pythons[-1], pythons[0]]))}")
    if not rows:
        ways.append(f"it has none after Python {context.last_python_for(entry)}")
    for name in context.book.instead(context.key(entry)):
        admitted = [row for row in context.book.releases(name) if overlap(row.versions, entry.versions)]
        if any(row.has_wheel(context.platform, python) for row in admitted):
            ways.append(f"{name} has one")
    return ways


def _no_wheel(entry: Entry, rows: list[Releases], context: LintContext, python: str) -> Iterator[Finding]:
    book, key, platform = context.book, context.key(entry), context.platform
    builds = any(row.sdist for row in rows or book.releases(key)[-1:])
    if builds and _build_is_no_fault(key, context):
        return
    pythons = [each for each in RELEASED if any(row.has_wheel(platform, each) for row in rows)]
    ways = _ways_out(entry, rows, pythons, python, context)
    why = " (which the other pins call for)" if len(context.allowed_pythons) > 1 and python == context.python else ""
    where = f"Python {python}{why} on {platform}" if pythons or not rows else platform
    outcome = ", so pip builds it from source" if builds else ""
    yield NO_WHEEL.at(
        entry.place,
        "; ".join([f"{entry.name}{entry.versions} has no wheel for {where}{outcome}", *ways]),
        WARNING if builds or python != context.python else ERROR,
        error="" if builds else f"No matching distribution found for {entry.name}{entry.versions}",
        advice=f"change the version, or {'the' if python == context.python else 'name the'} Python",
    )
