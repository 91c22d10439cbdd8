"""This module reads the error messages of a pip that we have started."""

from __future__ import annotations

import re
from pathlib import Path

from unstated.checks.tracebacks import last_error
from unstated.installers.failures import BuildFailure, HashMismatch, InstallerFailure, NoSolution, Outage
from unstated.installers.outages import outage_in
from unstated.model.facts import SOURCE, Package
from unstated.model.specs import canonical

_FAILED_BUILD = re.compile(
    r"subprocess-exited-with-error|metadata-generation-failed|Failed (building|to build)|Could not build wheels"
)


def read_failure(output: str, *, message: str = "", log: Path | None = None) -> InstallerFailure:
    """Return the typed failure that a failed pip command's output tells of.

    The message is pip's first error line, unless `message` gives another.
    """
    errors = re.findall(r"^ERROR.{,200}", output, re.MULTILINE)
    cause = errors[0] if errors else last_error(output)
    message = message or cause
    if "DO NOT MATCH THE HASHES" in output:
        named = re.search(r"(?m)^ +([\w.-]+)\S* from .*:\n +Expected", output)
        return HashMismatch(message, canonical(named[1]) if named else "", cause=cause, output=output, log=log)
    if _FAILED_BUILD.search(output):
        built = re.search(r"Failed building (?:wheel|editable) for ([\w.-]+)", output)
        package = Package(canonical(built[1]), "", SOURCE) if built else None
        raised = re.findall(r"(?m)^ +(\w[\w.]*(?:Error|Exception): .*)", output)  # by the build, which pip indents
        return BuildFailure(message, package, cause=raised[-1][:200] if raised else cause, output=output, log=log)
    if outage := outage_in(output):
        return Outage(message, cause=outage, output=output, log=log)
    absent = [canonical(name) for name in re.findall(r"No matching distribution found for ([\w.-]+)", output)]
    if absent or "ResolutionImpossible" in output:
        conflicting = re.findall(r"(?:depends on|The user requested(?: \(constraint\))?) ([\w.-]+)", output)
        blamed = list(dict.fromkeys([*absent, *map(canonical, conflicting)]))
        return NoSolution(message, blamed=blamed, absent=absent, cause=cause, output=output, log=log)
    return InstallerFailure(message, cause=cause, output=output, log=log)
