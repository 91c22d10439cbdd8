"""This module finds the DLL behind an import that has failed, since Windows' error names only the extension module.

It serves the modules that reading does not reach, such as one that is imported by a computed name.
"""

from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import Iterator

from unstated.checks.faults import MISSING_LIBRARY, MISSING_SYMBOL
from unstated.checks.survey import Survey
from unstated.checks.tracebacks import frames
from unstated.model.facts import Package
from unstated.model.findings import Finding

_FAILED_LOAD = re.compile(r"DLL load failed while importing (\w+)")


def lacks_behind(error: str, survey: Survey) -> list[Finding]:
    """Return the DLLs and symbols that are lacked by the extension module which a traceback says did not load."""
    for stem in _FAILED_LOAD.findall(error)[-1:]:
        for package in _innermost_first(error, survey):
            modules = [*filter(None, map(survey.modules.find, _extensions_called(stem, package, survey)))]
            if modules:
                found = (finding for module in modules for finding in survey.of_module(module, package))
                return [finding for finding in found if finding.code in (MISSING_LIBRARY, MISSING_SYMBOL)]
    return []


def _innermost_first(error: str, survey: Survey) -> list[Package]:
    """Return the packages that have a frame in a traceback, and then the rest, whose module a script may import."""
    paths = [Path(file) for file, _ in frames(error)]
    sites = survey.environment.sites if survey.environment else ()
    below = (path.relative_to(site).as_posix() for path in paths[::-1] for site in sites if site in path.parents)
    return [*filter(None, map(survey.owners.owner, below)), *survey.owners.packages.values()]


def _extensions_called(stem: str, package: Package, survey: Survey) -> Iterator[str]:
    """Yield the full name of each extension module of a package whose last part is `stem`."""
    distribution = survey.owners.by_name.get(package.name)
    for path in distribution.files if distribution else ():
        folder, file = posixpath.split(path)
        if file.endswith(".pyd") and file.partition(".")[0] == stem:
            yield posixpath.join(folder, stem).replace("/", ".")
