"""Finds installed packages that have no code for this machine's cards, with or without a table."""

from __future__ import annotations

import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterable, Iterator

from unstated.checks.checker import Checker, Inquiry
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.fatbin import read_fatbins, usual
from unstated.facts.machine.installed import files_of
from unstated.model.architectures import Architectures
from unstated.model.facts import Facts, Gpu, Package
from unstated.model.findings import ERROR, WARNING, Finding
from unstated.model.rules import CudaTopic
from unstated.model.source import Place
from unstated.planner.stack import cards_left_out, lacks_code, what_fits
from unstated.rulebook import Rulebook

NO_KERNEL_IMAGE = "no-kernel-image"
_ERROR = "CUDA error: no kernel image is available for execution on the device"
_LIBRARY = re.compile(r"\.(so(\.\d+)*|dll|pyd)$")


def kernel_findings(names: Iterable[str], facts: Facts, environment: Environment, book: Rulebook) -> Iterator[Finding]:
    """An error where a package runs on none of the cards, and a warning where on only some."""
    gpu = facts.gpu()
    for package in filter(None, map(facts.packages.get, sorted(names) if gpu and gpu.cards else ())):
        if CudaTopic.DRIVER.rule_id(package.name) in book.settings.skip or _is_nvidias(package, book):
            continue
        libraries = _libraries(package, environment, book)
        lacking = [card for card in gpu.cards if not _runs(libraries.values(), card, gpu)] if gpu and libraries else []
        if gpu and lacking:
            path, found = next(iter(libraries.items()))
            message = f"{package} {lacks_code(found, lacking, gpu)}; it is built for {found}"
            severity = ERROR if len(lacking) == len(gpu.cards) else WARNING
            advice = _advice(package, facts, gpu, book)
            yield Finding(NO_KERNEL_IMAGE, message, severity, Place.at(path), package, advice=advice, error=_ERROR)


def _is_nvidias(package: Package, book: Rulebook) -> bool:
    """Its libraries hold different kernels for each card, or compile them, so their headers prove nothing."""
    return any(package.name in (spec.name for spec in (row.wheel, *row.conda)) for row in book.cuda.libraries)


def _libraries(package: Package, environment: Environment, book: Rulebook) -> dict[Path, Architectures]:
    """Its main library, if the table names one. Otherwise all but its copies of NVIDIA's, the largest first."""
    files = [path for path in files_of(environment, package) if _LIBRARY.search(path.name)]
    main = [path for path in files if fnmatch(path.as_posix(), f"*/{book.cuda.kernels(package.name)}")]
    stems = tuple(_stem(soname) for row in book.cuda.libraries for soname in row.sonames)
    read = {path: read_fatbins(path) for path in main or files if not _stem(path.name).startswith(stems)}
    largest_first = sorted(read, key=lambda path: -sum(read[path].values()))
    found = {path: usual(read[path]) for path in largest_first if read[path]}
    return {path: each for path, each in found.items() if each.sass or each.ptx}


def _stem(name: str) -> str:
    return re.split(r"[.-]", re.sub("^lib", "", name))[0]


def _runs(libraries: Iterable[Architectures], card: str, gpu: Gpu) -> bool:
    """A package may choose among its libraries by the card, so one that fits is enough."""
    return any(each.runs_on(card, gpu.cuda) for each in libraries)


def _advice(package: Package, facts: Facts, gpu: Gpu, book: Rulebook) -> str:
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


def find(inquiry: Inquiry) -> Iterator[Finding]:
    survey = inquiry.survey
    names = inquiry.change.arrived if inquiry.change else survey.facts.packages
    return kernel_findings(set(names), survey.facts, survey.environment, survey.book)


CHECKER = Checker(
    find,
    {NO_KERNEL_IMAGE: "A package holds neither machine code for a card nor PTX that the driver can compile."},
    only_warns=True,
)
