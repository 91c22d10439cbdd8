"""This module words why conda or pip would find no solution, and says which of the file's lines collide."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

from unstated.base.console import without_secrets
from unstated.facts.index.client import Unreachable
from unstated.facts.index.offers import Offer
from unstated.facts.index.plain_resolver import REJECTED, Cause, Conflict
from unstated.facts.manifests.entries import Entry
from unstated.model.findings import ERROR, NOTE, WARNING
from unstated.model.pythons import OLDEST_INSTALLABLE
from unstated.model.specs import canonical
from unstated.model.versions import contains, overlap, parse_version
from unstated.workflows.lint.checks import UNSOLVED
from unstated.workflows.lint.checks.wheels import NO_WHEEL, nearest_with_wheel, pythons_with_wheels, ways_out
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.pip_supply import CommandSupply
from unstated.workflows.lint.resolving.draft import Failure

if TYPE_CHECKING:
    from unstated.installers.conda_records import Record

_NAMED = 4  # of a longer list of versions, causes or packages, the rest is left out
_LINES_OF_THE_SOLVER = 14


def unavailable(entry: Entry, offer: Offer, install: Install, supply: CommandSupply) -> Failure:
    """Return the failure of a line that no file on the indexes meets."""
    wanted = entry.name + entry.versions
    error = f"No matching distribution found for {wanted}"
    taste = supply.taste(canonical(entry.name))
    severity = NOTE if _may_be_there(install) else ERROR
    if any(offer.choices(entry.versions, install.interpreter, taste._replace(hashes=()))):
        message = f"no file of {wanted} for Python {install.python} on {install.platform} has one of the line's hashes"
        error = "THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE"
        severity = severity if install.is_python_named else NOTE
        return Failure(UNSOLVED.at(entry.place, message, severity, error=error, advice="make the hashes anew"), [entry])
    reason = _why_absent(entry.name, entry.versions, offer, install)
    if reason:
        advice = _nearest(entry.versions, offer, install)
        return Failure(UNSOLVED.at(entry.place, reason, severity, error=error, advice=advice), [entry])
    pythons = pythons_with_wheels(offer, entry.versions, install)
    if severity == ERROR and not install.is_python_named and pythons and contains(f"<{OLDEST_INSTALLABLE}", pythons[0]):
        severity = WARNING  # the file may be meant for that Python
    message = "; ".join(
        [
            _unsuited(wanted, entry.versions, offer, install),
            *ways_out(canonical(entry.name), entry.versions, offer, install, supply),
        ]
    )
    advice = _nearest(entry.versions, offer, install)
    advice += f", or {'change' if install.is_python_named else 'name'} the Python" if pythons else ""
    return Failure(NO_WHEEL.at(entry.place, message, severity, error=error, advice=advice), [entry])


def _may_be_there(install: Install) -> bool:
    """Return whether the environment may have packages, or indexes, that the file does not show."""
    return install.manifest.has_unseen or install.container.has_python_packages


def _why_absent(name: str, versions: str, offer: Offer, install: Install) -> str:
    """Return why no machine at all could get a package in a range, or "" if some machine could."""
    by_then = f" as of {install.as_of}" if install.as_of else ""
    files = list(offer.files_in(versions))
    if not offer.releases:
        return f"no index has a package called {name}{by_then}"
    if not files:
        return f"{name} has no release {versions}{by_then}"
    is_withdrawn = all(file.yanked for file in files) and not re.search(r"==[^,*]+(,|$)", versions)
    return f"every release of {name}{versions} has been yanked" if is_withdrawn else ""


def _unsuited(wanted: str, versions: str, offer: Offer, install: Install) -> str:
    """Return why a range's releases can't be had on the target, although they exist."""
    files = list(offer.files_in(versions))
    why = " (which the other pins call for)" if not install.is_python_named and _is_narrowed(install) else ""
    required = next((file.requires_python for file in files if not install.interpreter.meets(file.requires_python)), "")
    if required and not any(install.interpreter.meets(file.requires_python) for file in files):
        return f"{wanted} requires Python {required}, and has no wheel for Python {install.python}{why}"
    if install.container.is_musl and any(offer.choices(versions, install.interpreter._replace(is_musl=False))):
        return f"{wanted} has no wheel for the musl of {install.container.name}"
    if pythons_with_wheels(offer, versions, install):
        return f"{wanted} has no wheel for Python {install.python}{why} on {install.platform}"
    return f"{wanted} has no wheel for {install.platform}"


def _is_narrowed(install: Install) -> bool:
    return install.python != install.allowed_pythons[0]


def _nearest(versions: str, offer: Offer, install: Install) -> str:
    """Return advice that names the releases nearest to a range among those that the target can have as a wheel."""
    nearest = nearest_with_wheel(versions, offer, install)
    nearest = nearest or next((file.version for file in offer.choices("", install.interpreter)), "")
    if nearest:
        return f"change the version, say to {nearest}"
    return "change the version" if offer.releases else "check the name, or name the index that has it"


def conflict(
    failure: Conflict,
    lines: Sequence[tuple[str, Entry]],
    entries: Sequence[Entry],
    install: Install,
    supply: CommandSupply,
) -> Failure:
    """Return the failure of a pip command whose requirements can't be met together."""
    roots = dict(reversed(lines))
    statements: dict[object, str] = {}
    blamed: list[Entry] = []
    for cause in failure.causes:
        name = cause.wanted.name
        if cause.by:
            line = _line_above(cause.by.name, roots, failure.parents)
            statements.setdefault((cause.by.name, name), _statement(cause, line, roots))
            blamed += [line] if line else []
    names = {cause.wanted.name for cause in failure.causes}
    for entry in entries:
        if canonical(entry.name) in names and (entry.versions or not statements):
            verb = "constrains it to" if entry.constraint else "asks for"
            statements[entry] = f"{_line_name(entry, install)} {verb} `{entry.name}{entry.versions}`"
            blamed.append(entry)
    reasons = [*_absent_requirements(failure.causes, install, supply)]
    said = list(statements.values())
    del said[_NAMED - 1 : -1]  # the last is the user's own line, if that has a part
    message = f"pip finds no solution for Python {install.python} on {install.platform}: {'; '.join([*said, *reasons])}"
    blamed = blamed or [lines[0][1]]
    is_sure = _is_sure(failure.causes, install, supply)
    advice = "loosen or change one of these lines" if len(set(blamed)) > 1 else "change its version"
    finding = UNSOLVED.at(
        blamed[0].place, message, ERROR if is_sure else NOTE, error="ResolutionImpossible", advice=advice
    )
    return Failure(finding, blamed)


def _line_name(entry: Entry, install: Install) -> str:
    path = entry.place.source.path
    return f"line {entry.place.line}" + ("" if path == install.manifest.source.path else f" of {path.name}")


def _line_above(name: str, roots: Mapping[str, Entry], parents: Mapping[str, str]) -> Entry | None:
    """Return the line that brings a package in."""
    seen = set()
    while name not in roots and name in parents and name not in seen:
        seen.add(name)
        name = parents[name]
    return roots.get(name)


def _statement(cause: Cause, line: Entry | None, roots: Mapping[str, Entry]) -> str:
    assert cause.by
    origin = ""
    if line and cause.by.name in roots:
        origin = f" (line {line.place.line})"
    elif line:
        origin = f" (for {line.name}, line {line.place.line})"
    what = cause.wanted.address if cause.wanted.name == REJECTED else f"requires {cause.wanted}"
    return f"{cause.by}{origin} {what}"


def _absent_requirements(causes: Sequence[Cause], install: Install, supply: CommandSupply) -> Iterator[str]:
    """Yield the reason for the first requirement that nothing meets even on its own, if there is one."""
    for wanted in (cause.wanted for cause in causes if cause.by and cause.wanted.name != REJECTED):
        with suppress(Unreachable):
            offer = supply.offer(wanted.name)
            if not offer.is_in_doubt(wanted.versions) and not any(offer.choices(wanted.versions, install.interpreter)):
                reason = _why_absent(wanted.name, wanted.versions, offer, install)
                yield reason or _unsuited(wanted.name + wanted.versions, wanted.versions, offer, install)
                return


def _is_sure(causes: Sequence[Cause], install: Install, supply: CommandSupply) -> bool:
    """Return whether a conflict rests on nothing but what was read, and on pip's own way of resolving."""
    manifest = install.manifest
    if manifest.locked or manifest.refusals:
        return False  # its own tool has found a solution, or has ways that pip lacks
    if any(cause.by and supply.declared(cause.by).doubt for cause in causes):
        return False
    for name in {cause.wanted.name for cause in causes} - {REJECTED}:
        wanted = [cause.wanted.versions for cause in causes if cause.wanted.name == name]
        if overlap(*wanted, install.asked(name)) and _may_be_there(install):
            return False
    return True


def absent_from_channels(absent: Mapping[Entry, Sequence[Record]], install: Install, *, is_sure: bool) -> list[Failure]:
    """Return a failure for each conda line that no channel has a build for. Those of a long list share one."""
    by_then = f" as of {install.as_of}" if install.as_of else ""
    severity = ERROR if is_sure else NOTE
    failures = []
    for entry, records in absent.items():
        message = f"no channel has `{without_secrets(entry.text)}` for {install.platform}{by_then}"
        versions = sorted({record.version for record in records}, key=parse_version)
        advice = "check the name and the channels, or take it from pip"
        if any(contains(entry.versions, version) for version in versions) and entry.build:
            advice = "leave out the build string"
        elif versions:
            advice = f"change the version; there are {' to '.join(dict.fromkeys([versions[0], versions[-1]]))}"
        finding = UNSOLVED.at(entry.place, message, severity, error="PackagesNotFoundError", advice=advice)
        failures.append(Failure(finding, [entry]))
    if len(failures) <= _NAMED:
        return failures
    first, _ = failures[0]
    others = [entry.name for entry in absent][1:]
    message = f"{first.message} (nor {', '.join(others[:_NAMED])}, of {len(others)} more)"
    return [Failure(first._replace(message=message), list(absent))]


def conda_conflict(explanation: str, entries: Sequence[Entry], install: Install, *, is_sure: bool) -> Failure:
    """Return the failure of conda lines that can't be met together. `explanation` is the solver's own."""
    # The explanation is a tree. Its top branches are lines, and further down it names what they collide with.
    tops = re.findall(r"(?m)^(?:[├└]─ |Cannot solve the request because of: )([\w.-]+)", explanation)
    by_name = {entry.name.lower(): entry for entry in entries}
    bounded = (word for word in re.findall(r"[\w.-]+", explanation) if word in by_name and by_name[word].versions)
    blamed = [by_name[word] for word in dict.fromkeys([*tops, *bounded]) if word in by_name][:_NAMED] or [entries[0]]
    blamed.sort(key=lambda entry: entry.name == "python")
    quoted = [f"`{without_secrets(entry.text)}` (line {entry.place.line})" for entry in blamed]
    what = f"{' and '.join(quoted)} can't be installed{' together' if len(quoted) > 1 else ''}"
    shown = [re.sub(r"( \| [^|]+?){3,}(?= \| )", " | …", line) for line in explanation.strip().splitlines()]
    finding = UNSOLVED.at(
        blamed[0].place,
        f"conda finds no solution on {install.platform}: {what}",
        ERROR if is_sure else NOTE,
        error=without_secrets(" ".join(line.strip(" │├└─") for line in shown[:_LINES_OF_THE_SOLVER])),
        advice="loosen or change one of these lines" if len(blamed) > 1 else "change its version, or the Python",
    )
    return Failure(finding, blamed)
