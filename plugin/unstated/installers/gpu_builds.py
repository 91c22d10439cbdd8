"""This module chooses the CUDA builds that fit the machine, for a tool whose resolver we can't hook into."""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple, Sequence

from unstated.checks.snapshot import Snapshot
from unstated.facts.index.client import Index
from unstated.facts.index.resolver import Resolver
from unstated.model.specs import Spec
from unstated.model.versions import intersect
from unstated.planner.resolution import Resolution
from unstated.planner.search import Unresolvable


class GpuBuild(NamedTuple):
    """A GPU build is a pin, with the name and address of the vendor's index if the build comes from one."""

    spec: Spec
    vendor: str
    address: str


def gpu_builds(names: Iterable[str], asked: Sequence[Spec], snapshot: Snapshot, index: Index) -> list[GpuBuild]:
    """Return the GPU builds of the named packages that suit the machine and that a tool would not pick unaided.

    Each build satisfies the user's version ranges in `asked`.
    """
    resolution = Resolution(snapshot.facts._replace(packages={}), snapshot.book)
    for name in names:
        resolution.ask(Spec(name, intersect(*(spec.versions for spec in asked if spec.name == name))))
    resolver = Resolver(resolution, snapshot.book, index)
    try:
        resolved = resolution.solve(resolver.resolve)
    except Unresolvable:
        return []
    chosen, pages = resolver.gpu_choices(resolved)
    builds = []
    for spec in chosen:
        vendor = snapshot.book.cuda.index_of(spec.name) if spec.name in pages else None
        if vendor:
            address = pages[spec.name].rstrip("/").rpartition("/")[0]
            builds.append(GpuBuild(spec, f"{vendor.name}-{resolved.packages[spec.name].variant}", address))
        else:
            builds.append(GpuBuild(spec, "", ""))
    return builds


def prefer_gpu_builds(
    names: Iterable[str],
    asked: Sequence[Spec],
    snapshot: Snapshot,
    index: Index,
    keep_if_solvable: Callable[[Sequence[Spec], Sequence[str]], bool],
) -> list[Spec]:
    """Offer a resolver pins for the named packages' builds that fit the GPU, and return the pins if it accepts.

    `keep_if_solvable` is called with the pins and the URLs of the packages' pages on the vendors' indexes. It returns
    False if the request has no solution with those pins, as when another pin conflicts with them.
    """
    known = [name for name in names if snapshot.book.cuda.knows(name)]
    facts = snapshot.facts
    if not known or not (facts.gpu() or facts.amd_cards()):
        return []
    builds = gpu_builds(known, asked, snapshot, index)
    pins = [build.spec for build in builds]
    pages = [f"{build.address}/{build.spec.name}/" for build in builds if build.address]
    return pins if pins and keep_if_solvable(pins, pages) else []
