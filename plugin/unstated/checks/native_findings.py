"""This module words the lack of a DLL, of a dylib or of a DLL's symbol, and says which package has the library."""

from __future__ import annotations

import posixpath
from typing import Iterator

from unstated.checks.faults import MISSING_SYMBOL, Fault
from unstated.model.tables import Provider
from unstated.rulebook import Rulebook


def is_native(fault: Fault) -> bool:
    """Return whether a fault is one that the loader of Windows or of macOS would meet."""
    return bool(fault.needer)


def description(fault: Fault, book: Rulebook) -> str:
    """Return the words that follow the package's name in a fault's message."""
    what = book.native.what(posixpath.basename(fault.subject))
    library = f"{fault.subject} ({what})" if what else fault.subject
    if fault.kind == MISSING_SYMBOL:
        return f"has {fault.needer}, which needs {fault.name} of {library}, and {fault.copy} does not have that"
    return f"has {fault.needer}, and that needs {library}, which the loader would not find"


def error(fault: Fault) -> str:
    """Return the error that Python would print for a fault."""
    if "/" in fault.subject or fault.subject.endswith(".dylib"):
        return f"Library not loaded: {fault.subject}"
    if fault.raises == "OSError":
        is_absent = fault.kind != MISSING_SYMBOL
        return "Could not find module ... (or one of its dependencies)" if is_absent else "OSError: [WinError 127]"
    lacking = "procedure" if fault.kind == MISSING_SYMBOL else "module"
    stem = fault.module.name.rpartition(".")[2]
    return f"ImportError: DLL load failed while importing {stem}: The specified {lacking} could not be found."


def advice(fault: Fault, book: Rulebook, platform: str) -> str:
    """Return the sentences that say where the library of a fault is to be had."""
    table = book.native
    name = posixpath.basename(fault.subject)
    provider = book.find_provider(name)
    if fault.kind == MISSING_SYMBOL:
        ways = [*_ways(provider, platform, with_conda=True)] if provider else []
        return f"Take a newer copy: {', or '.join(ways)}." if ways else "Take releases that were built for each other."
    if name in table.cuda:
        rows = [row for row in book.cuda.libraries if table.cuda[name] in row.sonames]
        wheels = " or ".join(str(row.wheel) for row in rows)
        return f"It is in the wheel {wheels}, which `unstated fix` adds and loads where there is an NVIDIA driver."
    if name in table.of_drivers:
        return "It comes with the graphics driver."
    if name in table.of_windows:
        return "It is a part of Windows that this edition lacks, as the N and Server editions lack Media Foundation."
    ways = [*_ways(provider, platform, with_conda=not fault.subject.startswith("/"))] if provider else []
    if provider and provider.wheel:
        ways.append(f"`unstated fix` loads it from the wheel {provider.wheel}{provider.versions}")
    if ways:
        return f"To get it: {', or '.join(ways)}."
    if fault.copy:
        return f"Python does not search PATH or the folder of {fault.copy}; give that to os.add_dll_directory first."
    return table.advice(name) or f"No table says which package has {name}; look in the package's documentation."


def _ways(provider: Provider, platform: str, *, with_conda: bool) -> Iterator[str]:
    """Yield the commands that install a provider's library."""
    manager = "winget" if platform.startswith("win") else "brew"
    if manager in provider.system:
        yield f"`{manager} install {provider.system[manager]}`"
    if with_conda and provider.conda_package(platform):
        name = provider.conda_package(platform)
        spec = f'"{name}{provider.versions}"' if provider.versions else name
        yield f"in a conda environment `conda install {spec}`"
