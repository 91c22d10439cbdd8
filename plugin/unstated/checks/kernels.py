"""This check finds the packages that have no code for the target's GPUs, whether or not a table knows them."""

from __future__ import annotations

import re
from contextlib import suppress
from fnmatch import fnmatch
from typing import Iterable, Iterator

from unstated.checks.checker import Checker, Inquiry
from unstated.checks.survey import Survey
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.fatbin import fatbins_in, usual
from unstated.model.architectures import Architectures
from unstated.model.facts import Facts, Gpu, Package
from unstated.model.findings import ERROR, WARNING, Finding
from unstated.model.rules import CudaTopic
from unstated.model.source import Place
from unstated.model.specs import name_in
from unstated.planner.cuda.stack import cards_left_out, lacks_code, what_fits
from unstated.rulebook import Rulebook

NO_KERNEL_IMAGE = "no-kernel-image"
_SIGN_OF_CUDA = re.compile(r"cuda|gpu|nvidia|cu\d\d", re.IGNORECASE)
_ERROR = "CUDA error: no kernel image is available for execution on the device"


def find(inquiry: Inquiry) -> Iterator[Finding]:
    """Yield an error for a package that runs on none of the cards, and a warning for one that runs on only some."""
    survey = inquiry.survey
    book = survey.book
    gpu = survey.facts.gpu()
    if not gpu or not gpu.cards:
        return
    for package in sorted(inquiry.packages):
        if CudaTopic.DRIVER.rule_id(package.name) in book.settings.skip or _is_nvidias(package, book):
            continue
        distribution = survey.owners.by_name[package.name]
        if not survey.environment and not _is_worth_fetching(distribution, survey):
            continue
        libraries = _libraries(distribution, book)
        lacking = [card for card in gpu.cards if not _runs(libraries.values(), card, gpu)]
        if libraries and lacking:
            path, built_for = next(iter(libraries.items()))
            yield Finding(
                NO_KERNEL_IMAGE,
                f"{package} {lacks_code(built_for, lacking, gpu)}; it is built for {built_for}",
                ERROR if len(lacking) == len(gpu.cards) else WARNING,
                Place.at(distribution.place(path)),
                package,
                advice=_advice(package, survey.facts, gpu, book),
                error=_ERROR,
            )


def _is_nvidias(package: Package, book: Rulebook) -> bool:
    """Return whether a package is one of NVIDIA's libraries.

    Those hold different kernels for each card, or compile kernels as they run, so their headers prove nothing.
    """
    return any(package.name in (spec.name for spec in (row.wheel, *row.conda)) for row in book.cuda.libraries)


def _is_worth_fetching(distribution: Distribution, survey: Survey) -> bool:
    """Return whether an uninstalled package shows a sign of GPU code, for which the CUDA tables do not answer."""
    tables = survey.book.cuda
    package = distribution.package
    if tables.build_of(package, survey.facts.platform):
        return False
    names = [package.name, package.version, package.build, *distribution.libraries, *distribution.conda_depends]
    required = [name_in(line) for line in distribution.requirements if "extra" not in line]
    return any(map(tables.knows, required)) or any(map(_SIGN_OF_CUDA.search, [*names, *required]))


def _libraries(distribution: Distribution, book: Rulebook) -> dict[str, Architectures]:
    """Return the GPU targets of a package's libraries by their paths, the library with the most kernels first.

    Only the main library counts if the table names one. The package's copies of NVIDIA's libraries never count.
    """
    paths = distribution.libraries
    main = [path for path in paths if fnmatch(f"/{path}", f"*/{book.cuda.kernels(distribution.name)}")]
    nvidias = tuple(_stem(soname) for row in book.cuda.libraries for soname in row.sonames)
    fatbins = {}
    for path in main or paths:
        if not _stem(path.rpartition("/")[2]).startswith(nvidias):
            with suppress(OSError), distribution.open(path) as file:
                fatbins[path] = fatbins_in(file)
    largest_first = sorted(fatbins, key=lambda path: -sum(fatbins[path].values()))
    found = {path: usual(fatbins[path]) for path in largest_first if fatbins[path]}
    return {path: targets for path, targets in found.items() if targets.sass or targets.ptx}


def _stem(name: str) -> str:
    return re.split(r"[.-]", re.sub("^lib", "", name))[0]


def _runs(libraries: Iterable[Architectures], card: str, gpu: Gpu) -> bool:
    """Return whether any of a package's libraries runs on a card.

    One is enough, since the package may choose by the card.
    """
    return any(each.runs_on(card, gpu.cuda) for each in libraries)


def _advice(package: Package, facts: Facts, gpu: Gpu, book: Rulebook) -> str:
    """Return the advice on how to get a build of a package that runs on the cards."""
    build = book.cuda.build_of(package, facts.platform)
    is_in_the_table = build and cards_left_out(build, gpu, book)
    if is_in_the_table or (book.cuda.is_foreign(package) and not book.cuda.follows(package.name)):
        return what_fits(package, facts, book)
    cards = ";".join(gpu.cards)
    if not package.ecosystem.builds_from_source:
        return f"Take a build for a CUDA that has {cards}; `conda search {package.conda_name}` lists them."
    return (
        f"Take a release that is built for {cards}, or compile it: TORCH_CUDA_ARCH_LIST='{cards}' "
        f"pip install --force-reinstall --no-deps --no-cache-dir --no-binary {package.name} {package.name}"
    )


CHECKER = Checker(
    find,
    {NO_KERNEL_IMAGE: "A package holds neither machine code for a card nor PTX that the driver can compile."},
    only_warns=True,
)
