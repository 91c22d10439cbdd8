"""This module judges an environment's CUDA builds: which of them the machine can run, and which go together."""

from __future__ import annotations

from enum import IntEnum
from typing import Iterable, Iterator, NamedTuple, Sequence

from unstated.model.architectures import Architectures, capability, is_tegra, is_unified
from unstated.model.cuda import CPU, variant_of
from unstated.model.cuda_rows import CudaBuild
from unstated.model.facts import Facts, Gpu, Package
from unstated.model.findings import NOTE, WARNING, Finding
from unstated.model.versions import NEWEST, newest_in, parse_version, within
from unstated.planner.knowledge import Knowledge


class Neighbour(NamedTuple):
    """A neighbour is a package in the environment, together with the CUDA build that the package is."""

    package: Package
    build: CudaBuild


class Fit(IntEnum):
    """This enum grades how well a build suits a machine and the other packages. A lower value is better."""

    FITS = 0
    OTHER_CUDA_MAJOR = 1
    OTHER_CUDNN = 2
    MISSES_OLDER_CARDS = 3
    RUNS_NOWHERE = 4


class Verdict(NamedTuple):
    """A verdict grades a build. If the build does not fit, `why` completes the sentence "The package ..."."""

    fit: Fit
    why: str = ""


def cards_left_out(build: CudaBuild, gpu: Gpu, book: Knowledge) -> list[str]:
    """Return the machine's cards that the build does not run on.

    Where a build's architectures are not known, it is taken to serve every card that its CUDA supports.
    """
    oldest = capability(build.min_compute or book.cuda.min_compute(build.cuda))
    limits = [
        limit for limit in book.cuda.limits("cudnn") if build.cudnn and within(f"=={build.cudnn}.*", limit.versions)
    ]

    def is_served(card: str) -> bool:
        is_likely = not is_tegra(card) or is_unified(build.cuda)
        runs = build.architectures.runs_on(card, gpu.cuda) if build.architectures else is_likely
        return runs and capability(card) >= oldest and not any(limit.lacking([card]) for limit in limits)

    return [card for card in gpu.cards if not is_served(card)]


def needs_newer_driver(build: CudaBuild, gpu: Gpu) -> bool:
    """Return whether the driver is too old for the build. Within a major, an older driver runs newer machine code."""
    return build.major > parse_version(gpu.cuda).major


def runs_on_newest_card(build: CudaBuild, gpu: Gpu, book: Knowledge) -> bool:
    """Return whether the build runs on the machine's newest card, which people compute on if their cards differ."""
    return not unfit(build, gpu._replace(cards=gpu.cards[-1:]), book)


def unfit(build: CudaBuild, gpu: Gpu, book: Knowledge) -> str:
    """Return words that complete "The package ..." if the machine can't run the build, or else ""."""
    if needs_newer_driver(build, gpu):
        return f"is built for CUDA {build.cuda}, and the driver runs CUDA {gpu.cuda}"
    cards = cards_left_out(build, gpu, book)
    return lacks_code(build.architectures, cards, gpu) if cards else ""


def lacks_code(architectures: Architectures | None, cards: Sequence[str], gpu: Gpu) -> str:
    """Return words that complete "The package ...", and say why a build does not run on some cards."""
    which = f"{'this GPU' if len(gpu.cards) == 1 else 'one of the GPUs'} (compute capability {', '.join(cards)})"
    if architectures and all(architectures.runs_on(card, gpu.cuda) for card in cards):
        return f"uses libraries that do not support {which}"
    if architectures and all(map(architectures.has_ptx_for, cards)):
        return f"has only PTX of CUDA {architectures.cuda} for {which}, and the driver runs CUDA {gpu.cuda}"
    return f"has no code for {which}"


def what_fits(package: Package, facts: Facts, book: Knowledge) -> str:
    """Return a sentence that names a build for this machine: of the same release, or else of the newest."""
    tables = book.cuda
    gpu = facts.gpu()
    name = package.name
    if not gpu or not tables.knows(name):
        return ""
    if tables.follows(name):
        return f"Take the one that goes with a {tables.follows(name)} that fits."
    public = parse_version(package.version).public
    builds = tables.builds(name, facts.platform) or tables.builds(name, "linux-64")
    ranges = [build.versions for build in reversed(builds)]
    for versions in (f"=={public}", *ranges):
        release = Package(name, newest_in(versions) or "0")
        for variant in ("", *reversed(tables.variants(release, facts.platform))):
            build = tables.build_of(release._replace(variant=variant), facts.platform)
            if build and variant != CPU and not unfit(build, gpu, book):
                index = tables.index_of(name) if variant else None
                origin = f", as the {variant} build of the {index.name} index" if index else ""
                return f"{name}{versions} fits{origin}."
    if any(map(is_tegra, gpu.cards)):
        return "Builds for a Jetson come from NVIDIA's index for its JetPack."
    choose = " CUDA_VISIBLE_DEVICES or UNSTATED_GPU chooses among the cards." if len(gpu.cards) > 1 else ""
    return f"No known release of {name} fits this machine.{choose}"


def how_to_ask(package: Package, facts: Facts, book: Knowledge) -> str:
    """Return a sentence with pip's arguments for a vendor's build of this release that fits, or "" if none fits."""
    tables = book.cuda
    gpu = facts.gpu()
    index = book.cuda.index_of(package.name)
    if not gpu or not index or "{variant}" not in index.path or NEWEST in package.version or not package.is_wheel:
        return ""
    release = Package(package.name, parse_version(package.version).public)
    for variant in reversed(tables.variants(release, facts.platform)):
        build = tables.build_of(release._replace(variant=variant), facts.platform)
        if build and variant != CPU and not unfit(build, gpu, book):
            address = index.address({}, variant=variant)
            return f"To get that: pip install {release.name}=={release.version}+{variant} --extra-index-url {address}"
    return ""


def neighbours(facts: Facts, book: Knowledge, but: str = "") -> list[Neighbour]:
    """Return the wheels that the tables know as CUDA builds, apart from the package called `but`."""
    packages = (package for package in facts.packages.values() if package.name != but and book.cuda.knows(package.name))
    builds = ((package, book.cuda.build_of(package, facts.platform)) for package in packages)
    return [Neighbour(package, build) for package, build in builds if build]


def conda_stack(facts: Facts, book: Knowledge) -> Neighbour | None:
    """Return the CUDA that conda has installed in the environment, or None.

    The result is marked as bundled, since conda's libraries are separate from those that wheels use.
    """
    found = (facts.packages.get(name) for name in book.cuda.toolkits["conda"]["cuda"])
    package = next((package for package in found if package and not package.is_wheel), None)
    return Neighbour(package, CudaBuild("", package.version, "bundled", "")) if package else None


def judge(build: CudaBuild | None, others: Sequence[Neighbour], gpu: Gpu, book: Knowledge) -> Verdict:
    """Grade a build for this machine and beside the other CUDA packages. A CPU build, given as None, always fits."""
    if not build:
        return Verdict(Fit.FITS)
    why = unfit(build, gpu, book)
    if why:
        return Verdict(Fit.MISSES_OLDER_CARDS if runs_on_newest_card(build, gpu, book) else Fit.RUNS_NOWHERE, why)
    for other, theirs in others:
        if build.clashes_with(theirs.shared_cudnn):
            return Verdict(Fit.OTHER_CUDNN, f"uses cuDNN {build.cudnn}, and {other} uses cuDNN {theirs.cudnn}")
    for other, theirs in others:
        if theirs.major != build.major:
            why = f"is built for CUDA {build.major}, and {other} for CUDA {theirs.major}"
            return Verdict(Fit.OTHER_CUDA_MAJOR, why)
    return Verdict(Fit.FITS)


def cuda_notes(facts: Facts, book: Knowledge, arriving: Iterable[str]) -> Iterator[Finding]:
    """Yield what the user should know of the arriving packages: a GPU that goes unused, no driver, two CUDA majors."""
    new = {name for name in arriving if book.cuda.knows(name)}
    stack = neighbours(facts, book) if new else []
    yield from _cpu_builds([facts.packages[name] for name in sorted(new & facts.packages.keys())], facts, book)
    arrivals = [neighbour for neighbour in stack if neighbour.package.name in new]
    if not arrivals:
        return
    gpu = facts.gpu()
    if not gpu:
        yield from _without_a_driver(arrivals, facts, book)
        return
    yield from _borrowed_code(arrivals, gpu, book)
    if len({build.major for _, build in stack}) > 1:
        sides = " and ".join(f"{package} (CUDA {build.major})" for package, build in stack)
        yield Finding("cuda", f"this mixes CUDA majors: {sides}. Each will use its own libraries.", WARNING)


def _without_a_driver(arrivals: Iterable[Neighbour], facts: Facts, book: Knowledge) -> Iterator[Finding]:
    for package, build in arrivals:
        if facts.amd_cards() and not book.cuda.follows(package.name):
            message = f"{package} is built for NVIDIA's GPUs, and can't use this one ({facts.amd_cards()[-1]})."
            yield Finding("cuda", message, NOTE)
        elif build.libraries == "none" and not book.cuda.is_optional(package.name):
            message = f"no NVIDIA driver found, so {package} gets no CUDA libraries. "
            yield Finding("cuda", f"{message}To install for another machine, set UNSTATED_CUDA={build.cuda}.", NOTE)


def _borrowed_code(stack: Iterable[Neighbour], gpu: Gpu, book: Knowledge) -> Iterator[Finding]:
    """Yield a note for each Arm server build that a Jetson would run, which the package's makers do not support."""
    for package, build in stack:
        if build.architectures and not unfit(build, gpu, book) and not book.cuda.follows(package.name):
            for card in gpu.cards:
                if is_tegra(card) and not build.architectures.has_code_for(card):
                    message = f"{package} is built for Arm servers. This Jetson ({card}) runs such code"
                    yield Finding("cuda", f"{message}, but the package may warn, and some operations may fail.", NOTE)


def _cpu_builds(packages: Iterable[Package], facts: Facts, book: Knowledge) -> Iterator[Finding]:
    """Yield a note where the main index's wheel for this platform has no GPU code, which its name does not reveal."""
    for package in packages:
        is_plain = package.is_wheel and not variant_of(package) and not book.cuda.follows(package.name)
        if is_plain and not facts.on("osx") and not book.cuda.build_of(package, facts.platform) and facts.gpu():
            message = f"{package} is a CPU build on {facts.platform}. {what_fits(package, facts, book)}"
            yield Finding("cuda", message, NOTE)
