"""This module resolves a request in which a lock has fixed some lines, and some packages name their own index."""

from __future__ import annotations

from typing import Mapping, Sequence

from unstated.facts.index.repositories import Repository
from unstated.installers.uv.deferrals import overrides_without
from unstated.installers.uv.resolver import Answer, Request, Resolver
from unstated.installers.uv.stand_ins import StandIns
from unstated.model.specs import name_in


def resolve_around_lock(
    uv: Resolver, locked: Sequence[str], request: Request, ties: Mapping[str, Repository], stand_ins: StandIns | None
) -> Answer:
    """Resolve a request while keeping the `locked` lines exactly as they are, without their dependencies.

    `ties` maps a package to the only repository that it may come from. With `stand_ins`, empty wheels take the place of
    sdists, and nothing is built.
    """
    tied_names = set(ties)
    if stand_ins:
        tied_names -= stand_ins.versions.keys()  # a tie would hide the stand-in
        settings = {**request.settings, "find-links": [stand_ins.folder.as_uri()]}
        request = request._replace(settings=settings, no_build=True)

    def resolve(part: Request) -> Answer:
        plain = []
        tied = []
        for line in part.requirements:
            if name_in(line) in tied_names and " @ " not in line:
                tied.append((line, ties[name_in(line)]))
            else:
                plain.append(line)
        return uv.resolve(part._replace(requirements=plain, tied=tied))

    if not locked:
        return resolve(request)
    first = resolve(request._replace(requirements=locked, no_deps=True))
    if first.failure or not request.requirements:
        return first
    # What the lock has is not looked for again, since it may have come from a source of its own.
    held = [f"{pin.name}=={pin.version}" for pin in first.pins.values() if pin.files and pin.name not in ties]
    elsewhere = [pin.name for pin in first.pins.values() if not pin.files or pin.name in ties]
    rest = request._replace(
        requirements=[line for line in request.requirements if name_in(line) not in ties.keys() & first.pins.keys()],
        constraints=[*request.constraints, *held],
        overrides=[*request.overrides, *overrides_without(elsewhere)],
    )
    second = resolve(rest)
    if second.failure:
        return second
    return second._replace(pins={**second.pins, **first.pins})
