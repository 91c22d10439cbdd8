"""The CUDA builds that we would choose, for a tool whose resolver we have no say in."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Sequence

from unstated.facts.index.resolver import Resolver
from unstated.installers.session import Session
from unstated.model.specs import Spec
from unstated.model.versions import intersect
from unstated.planner.resolution import Resolution
from unstated.planner.search import Unresolvable


class GpuBuild(NamedTuple):
    """A pin, with the name and the address of the vendor's index where it takes one."""

    spec: Spec
    vendor: str
    address: str


def gpu_builds(names: Iterable[str], asked: Sequence[Spec], session: Session) -> list[GpuBuild]:
    """Only those that the tool would not take by itself. `asked` has the user's ranges."""
    resolution = Resolution(session.snapshot.facts._replace(packages={}), session.book)
    for name in names:
        resolution.ask(Spec(name, intersect(*(spec.versions for spec in asked if spec.name == name))))
    resolver = Resolver(resolution, session.book, session.index)
    try:
        resolved = resolution.solve(resolver.resolve)
    except Unresolvable:
        return []
    chosen, pages = resolver.gpu_choices(resolved)
    vendors = {spec.name: session.book.cuda.index_of(spec.name) for spec in chosen if spec.name in pages}
    return [
        GpuBuild(
            spec,
            f"{vendor.name}-{resolved.packages[spec.name].build}" if vendor else "",
            pages[spec.name].rstrip("/").rpartition("/")[0] if vendor else "",
        )
        for spec in chosen
        for vendor in [vendors.get(spec.name)]
    ]
