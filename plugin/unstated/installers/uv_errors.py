"""This module is the one reader of uv's error messages.

It lies outside installers/uv/ because uv's project mode needs it too, and the pip backend, on which the uv backend
builds, imports that mode.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Collection

from unstated.installers.failures import (
    BuildFailure,
    CheckoutFailure,
    HashMismatch,
    InstallerFailure,
    NoSolution,
    Outage,
)
from unstated.installers.outages import outage_in
from unstated.model.facts import SOURCE, Package
from unstated.model.specs import canonical

_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build\s+`([\w.-]+)(?:==([^`]+)`)?")
_FOR_ANOTHER_PYTHON = re.compile(
    r"requested Python version .* does not satisfy|failed for other Python versions|for split \(.{,20}python_\w*version"
)
_LONGEST_CAUSE = 600  # characters


def read_failure(
    output: str, *, message: str = "", log: Path | None = None, requested: Collection[str] = ()
) -> InstallerFailure:
    """Return the typed failure that a failed uv command's output tells of.

    The message is uv's own error on one line, unless `message` gives another. `requested` has the names in the
    request, which lets them be told from the English words of uv's explanation.
    """
    start = re.search(r"(?m)^(error: | *\u00d7 )", output)  # warnings and progress come before it
    error = output[start.start() if start else 0 :].strip()
    cause = one_line(error)
    message = message or cause
    statement = _statement_of(error)
    uvs_own_words = re.split(r"\[std(?:out|err)\]", error)[0]  # what follows is a build's output
    if "Hash mismatch" in uvs_own_words:
        named = re.search(r"Hash mismatch for\s+`([\w.-]+)", error)
        return HashMismatch(message, canonical(named[1]) if named else "", cause=cause, output=error, log=log)
    if "Git operation failed" in statement:
        return CheckoutFailure(message, cause=statement[-300:], output=error, log=log)
    if outage_in(uvs_own_words, counts_refusals=False):
        return Outage(message, cause=cause, output=error, log=log)
    conflict = _no_solution(error, message, log, requested) if "No solution" in statement else None
    built = _FAILED_BUILD.search(error)
    if built or re.search(r"Failed to.*build|The build backend returned an error", statement):
        package = Package(canonical(built[1]), built[2] or "", SOURCE) if built else None
        return BuildFailure(message, package, conflict=conflict, cause=_cause_of_build(error), output=error, log=log)
    return conflict or InstallerFailure(message, cause=cause, output=error, log=log)


def failed_build(output: str) -> Package | None:
    """Return the release from an index that uv says it could not build, if there is one."""
    failure = read_failure(output)
    if isinstance(failure, BuildFailure) and failure.package and failure.package.version:
        return failure.package
    return None


def is_about_location(failure: InstallerFailure, name: str, address: str) -> bool:
    """Return whether uv's error is about the named package from a folder or an address, or about that address."""
    statement = _statement_of(failure.output)
    place = re.escape(address.rpartition("://")[2])
    return f"`{canonical(name)} @" in statement or bool(re.search(rf"{place}\b(?!/\w)", statement))


def blames_another_python(failure: InstallerFailure) -> bool:
    """Return whether a project could not be locked for some Python that it supports, other than the running one."""
    return bool(_FOR_ANOTHER_PYTHON.search(" ".join(failure.output.split())))


def distrusts_certificate(output: str) -> bool:
    """Return whether uv has rejected a server's certificate."""
    return "invalid peer certificate" in output


def one_line(error: str) -> str:
    """Return the start of uv's error as one line."""
    return " ".join(error.removeprefix("error: ").split())[:_LONGEST_CAUSE]


def _statement_of(error: str) -> str:
    """Return uv's error on one line, without the hints that follow it."""
    return " ".join(error.partition("hint:")[0].split())


def _cause_of_build(error: str) -> str:
    """Return the last line before uv's hints that names an error or a cause."""
    causes = re.findall(r"(?im)^[\s|│]*(?!hint:)(\S*error\b.*|cause: .*)", error.partition("hint:")[0])
    return str(causes[-1]).removeprefix("cause: ")[:200] if causes else "it fails"


def _no_solution(error: str, message: str, log: Path | None, requested: Collection[str]) -> NoSolution:
    """Return the failure that uv's explanation of a conflict tells of, with the packages that it blames."""
    statement = _statement_of(error)
    dependencies = [canonical(name) for name in re.findall(r"depends? on ([\w.-]+)", statement)]
    words = [canonical(word) for word in re.findall(r"[A-Za-z][\w.-]*\w", statement.partition("Because")[2])]
    candidates = [*dependencies, *(word for word in words if word in requested or word in dependencies)]
    plain = canonical(statement)
    blamed = [name for name in candidates if re.search(rf"you require .*{name}|depends? on {name}", plain)]
    absent = r"([\w.-]+) was not found in the|there (?:is|are) no versions? of ([\w.-]+)|only ([\w.-]+)[<>=]"
    without_wheels = {
        name: re.findall(rf"{re.escape(name)}==(\S+) ", error)
        for name in _names(r"Wheels are required for `([\w.-]+)`", error)
    }
    return NoSolution(
        message,
        blamed=blamed,
        absent=_names(absent, error),
        too_new=_names(r"`([\w.-]+)` was filtered by|only\s+([\w.-]+)[<=]", error),
        without_wheels=without_wheels,
        cause=re.sub(r".*?Because |,? we can conclude.*| and you require.*", "", statement),
        output=error,
        log=log,
    )


def _names(pattern: str, text: str) -> list[str]:
    """Return the package name that each match of a pattern has captured, in whichever of its groups."""
    return [canonical("".join(match.groups(""))) for match in re.finditer(pattern, text)]
