"""This check finds extensions that were compiled against another release of a package than the one at hand.

The table of signatures names the packages whose C++ interface changes with each release, as torch's does.
"""

from __future__ import annotations

import posixpath
import re
from functools import partial
from typing import Any, BinaryIO, Callable, Iterator, Mapping, Sequence

from unstated.base.storage import digest
from unstated.checks.checker import Checker, Inquiry, Purpose
from unstated.checks.modules import Module
from unstated.checks.survey import Survey
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.elf import symbols_in
from unstated.model.facts import Package
from unstated.model.findings import ERROR, WARNING, Finding, Severity
from unstated.model.source import Place
from unstated.model.specs import Spec, name_in
from unstated.model.versions import minor, parse_version
from unstated.rulebook.learned import inferred_rule

OTHER_ABI = "other-abi"
_LARGEST_EXTENSION = 256 << 20
_MOST_EXTENSIONS = 3

Row = Mapping[str, Any]


def find(inquiry: Inquiry) -> Iterator[Finding]:
    """Yield a finding for each package whose version, or whose extensions' symbols, are for another release."""
    if inquiry.purpose is not Purpose.REPORT:  # after an install, the import check tells the same for less
        return
    survey = inquiry.survey
    for row in survey.book.table("signatures")["linked"]:
        provider = survey.owners.packages.get(row["package"])
        if not provider:
            continue
        reached = survey.reached(inquiry.change.named if inquiry.change else survey.owners.wanted())
        for package in inquiry.packages:
            if package != provider and package.is_wheel:
                finding = _by_version(package, provider, row) or _by_symbols(package, provider, row, reached, survey)
                if finding:
                    yield finding


def _by_version(package: Package, provider: Package, row: Row) -> Finding | None:
    """Return a finding if the local part of a package's version names another series of the provider."""
    recorded = re.search(row["recorded"], package.version.partition("+")[2])
    series = ".".join(recorded.groups()) if recorded else ""
    if not series or series == minor(provider.version):
        return None
    what = f"was built for {provider.name} {series}, and can't be relied on to load with {provider}"
    rule = inferred_rule(package, provider.name, f"It {what}.", constrains=(Spec(provider.name, f"=={series}.*"),))
    return Finding(OTHER_ABI, f"{package} {what}", WARNING, package=package, rule=rule, error="undefined symbol")


def _by_symbols(
    package: Package, provider: Package, row: Row, reached: Sequence[Module], survey: Survey
) -> Finding | None:
    """Return a finding if an extension that is loaded on import calls a function that the provider has changed."""
    distribution = survey.owners.by_name[package.name]
    if not distribution.libraries or _is_tied_to(distribution, provider):
        return None
    files = set(distribution.files)
    own = [module for module in reached if module.path in files]
    for path, severity in _loaded_on_import(distribution, provider, own, survey)[:_MOST_EXTENSIONS]:
        wanted = _answer(distribution, path, f"undefined 1 {row['symbols']}", partial(_undefined, row["symbols"]))
        symbol = _first_changed(wanted, survey.owners.by_name[provider.name], row["libraries"])
        if symbol:
            what = f"was compiled against another release of {provider.name} than {provider.version}"
            other = Spec(provider.name, f"!={parse_version(provider.version).public}")
            return Finding(
                OTHER_ABI,
                f"{package} {what}",
                severity,
                Place.at(distribution.place(path)),
                package,
                inferred_rule(package, provider.name, f"It {what}.", constrains=(other,)),
                error=f"ImportError: {posixpath.basename(path)}: undefined symbol: {symbol}",
                provider=provider,
            )
    return None


def _is_tied_to(distribution: Distribution, provider: Package) -> bool:
    """Return whether a wheel pins one release of the provider's wheel, so that the resolver has matched the two."""
    lines = (line.partition(";")[0] for line in distribution.requirements if name_in(line) == provider.name)
    return provider.is_wheel and any("==" in line for line in lines)


def _loaded_on_import(
    distribution: Distribution, provider: Package, reached: Sequence[Module], survey: Survey
) -> list[tuple[str, Severity]]:
    """Return the libraries that a package's import loads, if it imports the provider, each with a failure's severity.

    A library that the code only names may be loaded inside a `try`, so its failure is a warning.
    """
    code = "\n".join(map(survey.modules.text, reached))
    if provider.name not in code or not re.search(rf"\b(import|from) {provider.name}\b", code):
        return []
    imported = {module.path for module in reached}
    found = []
    for path in distribution.libraries:
        stem = posixpath.basename(path).partition(".")[0]
        if ".so" not in path or distribution.size(path) > _LARGEST_EXTENSION:
            continue
        if path in imported:
            found.append((path, ERROR))
        elif "load_library" in code and re.search(rf"""['"]{re.escape(stem)}(\.so)?['"]""", code):
            found.append((path, WARNING))
    return sorted(found, key=lambda pair: pair[1] != ERROR)


def _first_changed(wanted: Sequence[str], provider: Distribution, libraries: Sequence[str]) -> str:
    """Return a wanted symbol whose function the provider has only with other parameters, or else "".

    A function that these libraries do not have at all may be in another library, and proves nothing.
    """
    for name in libraries:
        path = next((each for each in provider.libraries if posixpath.basename(each) == name), None)
        if path and wanted:
            changed = _answer(provider, path, f"changed 1 {digest(wanted)}", partial(_changed, wanted))
            if changed:
                return changed[0]
    return ""


def _answer(distribution: Distribution, path: str, question: str, answer: Callable[[BinaryIO], list[str]]) -> list[str]:
    try:
        return list(distribution.remembered(path, question, answer))
    except OSError:
        return []


def _undefined(pattern: str, file: BinaryIO) -> list[str]:
    return sorted(symbol for symbol in symbols_in(file).undefined if re.match(pattern, symbol))


def _changed(wanted: Sequence[str], file: BinaryIO) -> list[str]:
    defined = symbols_in(file).defined
    absent = [symbol for symbol in wanted if symbol not in defined and _function_of(symbol)]
    functions = set(map(_function_of, defined)) if absent else set()
    return [symbol for symbol in absent if _function_of(symbol) in functions]


def _function_of(symbol: str) -> str:
    """Return the part of a mangled C++ symbol that names its function, or "" for a template or anything else."""
    start = re.match(r"_ZNK?", symbol)
    if not start:
        return ""
    position = start.end()
    while length := re.match(r"\d+", symbol[position : position + 4]):
        position += length.end() + int(length[0])
    end = re.match(r"([CD]\d)?(?=E|B5cxx11E)", symbol[position:])
    return symbol[start.end() : position + end.end()] if end else ""


CHECKER = Checker(
    find,
    {OTHER_ABI: "An extension was compiled against another release of torch, or of a package like it."},
    is_cheap=False,
)
