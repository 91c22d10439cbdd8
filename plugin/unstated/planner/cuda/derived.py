"""This module derives ordinary rules from the CUDA tables and from the sonames that a package's files ask for."""

from __future__ import annotations

from itertools import groupby
from typing import Callable, Iterator, Sequence

from unstated.model.architectures import is_tegra
from unstated.model.cuda_rows import CudaBuild, Library
from unstated.model.facts import Facts, Gpu, Package
from unstated.model.rules import Conditions, CudaTopic, Rule, Shim
from unstated.model.specs import Need, Spec
from unstated.model.versions import NOTHING, clauses, complement, contains, intersect, overlap, parse_version, within
from unstated.planner.cuda.family import family_rules
from unstated.planner.cuda.stack import (
    conda_stack,
    how_to_ask,
    lacks_code,
    neighbours,
    runs_on_newest_card,
    unfit,
    what_fits,
)
from unstated.planner.knowledge import Knowledge


def derived_rules(package: Package, facts: Facts, book: Knowledge) -> list[Rule]:
    """Return the rules that the CUDA tables imply for a package.

    The rules cover the package that it is compiled against, the driver, cuDNN and the CUDA libraries. One of NVIDIA's
    own packages gets a rule if its release no longer supports one of the machine's cards.
    """
    found = [*_within_limits(package, facts, book)]
    if package.is_wheel and (package.sonames or book.cuda.knows(package.name)):
        found += [*family_rules(package, facts, book), *_rules(package, facts, book)]
    return found


def _within_limits(package: Package, facts: Facts, book: Knowledge) -> Iterator[Rule]:
    """Yield a rule with an upper bound for an NVIDIA package whose release is too new for one of the cards.

    A release that is too old gets no rule, since some other package needs that release.
    """
    for limit in book.cuda.limits(package.name):
        is_too_new = limit.versions.startswith(">") and contains(limit.versions, package.version)
        gpu = facts.gpu() if is_too_new else None
        if gpu and limit.lacking(gpu.cards):
            why = f"{package} {lacks_code(None, limit.lacking(gpu.cards), gpu)}."
            bound = Spec(package.name, complement(limit.versions)[0], package.conda_name)
            yield CudaTopic.DRIVER.rule(package.name, why, limit.source)._replace(constrains=(bound,), soft=True)


def _rules(package: Package, facts: Facts, book: Knowledge) -> Iterator[Rule]:
    """Yield a wheel's rules on the driver, on cuDNN and on the CUDA libraries. With no GPU there are none."""
    name = package.name
    build = book.cuda.build_of(package, facts.platform)
    gpu = facts.gpu() if build or package.sonames else None
    if not gpu:
        return
    if not build:
        major, rows = _linked_libraries(package, facts, gpu, book)
        if rows:
            why = f"Its libraries link those of CUDA {major}."
            yield _supplying(CudaTopic.LIBRARIES.rule(name, why)._replace(soft=True), package, rows, facts, gpu, book)
        return
    if unfit(build, gpu, book) and book.cuda.leader(package) is None:  # a follower moves with its leader
        runnable = Spec(name, _span(book.cuda.builds(name, facts.platform), lambda b: not unfit(b, gpu, book)))
        why = f"{package} {unfit(build, gpu, book)}."
        # The main index may have the same release in a build that fits; this one must go all the same.
        bound = _without(runnable, package)
        why = " ".join(filter(None, [why, what_fits(package, facts, book), how_to_ask(package, facts, book)]))
        yield _rule(CudaTopic.DRIVER, name, build, why, book)._replace(constrains=(bound,))
    if build.libraries == "none" and runs_on_newest_card(build, gpu, book):
        yield from _one_cudnn(package, build, facts, book)
        rows = book.cuda.libraries_of(build)
        if rows:
            why = f"Is built for CUDA {build.cuda}, and neither brings nor finds its libraries."
            yield _supplying(_rule(CudaTopic.LIBRARIES, name, build, why, book), package, rows, facts, gpu, book)


def _rule(topic: CudaTopic, name: str, build: CudaBuild, why: str, book: Knowledge) -> Rule:
    return topic.rule(name, why, build.source, build.versions)._replace(soft=book.cuda.is_optional(name))


def _without(spec: Spec, package: Package) -> Spec:
    if not spec.contains(package.version):
        return spec
    return spec._replace(versions=intersect(spec.versions, f"!={package.version}"))


def _span(every: Sequence[CudaBuild], suits: Callable[[CudaBuild], bool]) -> str:
    """Return the version range of the newest consecutive builds that all pass the test `suits`."""
    runs = [list(run) for good, run in groupby(every, suits) if good]
    if not runs:
        return NOTHING
    builds = runs[-1]
    lower = [op + version for op, version in clauses(builds[0].versions) if op.startswith(">")]
    return intersect(*lower, *(op + version for op, version in clauses(builds[-1].versions) if op.startswith("<")))


def _one_cudnn(package: Package, build: CudaBuild, facts: Facts, book: Knowledge) -> Iterator[Rule]:
    """Yield a rule for each other package that loads another major of cuDNN, since a process can hold only one."""
    for other, theirs in neighbours(facts, book, but=package.name):
        if build.clashes_with(theirs.shared_cudnn):
            agreeing = _span(book.cuda.builds(other.name, facts.platform), lambda b: b.cudnn == build.cudnn)
            why = f"{package} uses cuDNN {build.cudnn} and {other} uses cuDNN {theirs.cudnn}; only one fits."
            base = _rule(CudaTopic.CUDNN, package.name, build, why, book)
            yield base._replace(
                when=Conditions(present=(Spec(other.name, theirs.versions),)),
                constrains=(_without(Spec(other.name, agreeing), other),),
                soft=base.soft or (theirs.libraries == "none" and book.cuda.is_optional(other.name)),
            )


def _linked_libraries(package: Package, facts: Facts, gpu: Gpu, book: Knowledge) -> tuple[int, list[Library]]:
    """Return the CUDA major to supply for the package's missing sonames, and the libraries of that major.

    A package may have code for several CUDA major versions. Among those that the driver supports, prefer the version
    that the environment's other packages use, and then the newest.
    """
    tables = book.cuda
    newest = parse_version(gpu.cuda).major
    possible = tables.majors_of(package.sonames) or {
        row.cuda for row in tables.libraries if set(row.sonames) & set(package.sonames)
    }
    around = {build.major for _, build in filter(None, [*neighbours(facts, book), conda_stack(facts, book)])}
    major = max((major for major in possible if major <= newest), key=lambda major: (major in around, major), default=0)
    return major, [row for row in tables.libraries if row.cuda == major and set(row.sonames) & set(package.sonames)]


def _supplying(rule: Rule, package: Package, rows: Sequence[Library], facts: Facts, gpu: Gpu, book: Knowledge) -> Rule:
    """Return the rule, extended to require each CUDA library that nothing else supplies, and to preload all of them."""
    major = rows[0].cuda
    requires: dict[Spec, None] = {}
    if not _platform_provides(major, facts, gpu, book):
        for row in rows:
            requires.update(
                dict.fromkeys(_for_the_cards(spec, gpu, book) for spec in _wanted(row, package, facts, book))
            )
    return rule._replace(requires=tuple(requires), shims=_shims(rows, facts, book))


def _platform_provides(major: int, facts: Facts, gpu: Gpu, book: Knowledge) -> bool:
    """Return whether NVIDIA's library packages should not be installed on this platform.

    NVIDIA's Arm wheels are for servers, and not for a Jetson. On Windows, torch bundles the libraries itself.
    """
    if any(map(is_tegra, gpu.cards)):
        return True
    builds = (neighbour.build for neighbour in neighbours(facts, book))
    return facts.on("win") and any(build.major == major and build.libraries != "none" for build in builds)


def _wanted(row: Library, package: Package, facts: Facts, book: Knowledge) -> list[Spec]:
    """Return the packages to require for one library, which are none if something else supplies the library."""
    from_conda = [book.names.spec(spec.written, spec.versions) for spec in row.conda]
    wanted = from_conda if package.ecosystem.solves_needs else [row.wheel]
    # Another major's wheel with the same soname owns the same file: it must serve, or be overwritten.
    twins = [other.wheel for other in book.cuda.libraries if other.sonames == row.sonames != () and other != row]
    is_supplied = (
        bool(from_conda and all(map(facts.has, from_conda)))
        or (row.wheel in wanted and any(map(facts.has, twins)))
        or all(facts.host_has(Need(name, cuda=row.cuda)) for name in row.sonames + row.files)
    )
    is_installed = bool(wanted) and wanted[0].name in facts.packages
    return wanted if is_installed or not is_supplied else []


def _shims(rows: Sequence[Library], facts: Facts, book: Knowledge) -> tuple[Shim, ...]:
    """Return the shims that let a package find these libraries when it is imported."""
    if facts.on("win"):
        return (Shim(file=book.cuda.shims / "cuda_dlls.py"),)
    major = rows[0].cuda
    keys = [row.key for row in rows]
    loaded = [row for row in book.cuda.libraries if row in rows or (row.opened_by in keys and row.cuda == major)]
    preload = Shim(preload=tuple(soname for row in loaded for soname in row.sonames), cuda=major)
    return (preload, *(Shim(file=row.shim) for row in rows if row.shim))


def _for_the_cards(spec: Spec, gpu: Gpu, book: Knowledge) -> Spec:
    bounds = [complement(limit.versions)[0] for limit in book.cuda.limits(spec.name) if limit.lacking(gpu.cards)]
    needed = [bound for bound in bounds if overlap(spec.versions, bound) and not within(spec.versions, bound)]
    return spec._replace(versions=intersect(spec.versions, *needed))
