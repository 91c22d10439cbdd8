"""This module joins the findings for several platforms, so that one which holds on all of them is given once."""

from __future__ import annotations

from typing import Mapping, Sequence

from unstated.model.findings import Finding

_ANY = "\0"  # stands for the platform's name in a message


def joined(found: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Return each platform's findings without repeats. One that holds on only some platforms says on which."""
    alike: dict[object, dict[str, Finding]] = {}
    for platform, findings in found.items():
        for finding in findings:
            key = finding.place, finding.code, finding.message.replace(platform, _ANY)
            alike.setdefault(key, {}).setdefault(platform, finding)
    return [_as_one(by_platform, is_everywhere=len(by_platform) == len(found)) for by_platform in alike.values()]


def _as_one(by_platform: Mapping[str, Finding], *, is_everywhere: bool) -> Finding:
    first, finding = next(iter(by_platform.items()))
    names = ", ".join(by_platform)
    message = finding.message.replace(first, names)
    if not is_everywhere and first not in finding.message:
        message = f"on {names}: {message}"
    return finding._replace(message=message, platforms=tuple(by_platform))
