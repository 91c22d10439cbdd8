"""This module finds the packages that a function imports, and that nothing has declared or installed."""

from __future__ import annotations

import re
from typing import Iterator

from unstated.checks.guards import catches
from unstated.checks.in_use.code import PackageCode
from unstated.checks.in_use.definitions import Function
from unstated.checks.in_use.terms import Imported, Use
from unstated.checks.survey import Survey
from unstated.model.specs import Spec, name_in


def absent_imports(code: PackageCode, survey: Survey) -> dict[str, Spec]:
    """Return the package that the table names for each absent module that code imports with no sign of doubt.

    An extra that lists the package is such a sign, and so is a `try` around any of the imports, or the name in quotes.
    """
    declared = {name_in(line) for line in code.distribution.requirements}
    found = {}
    for top in sorted(code.imported_tops):
        row = survey.book.modules.row(top)
        if not row or not row.package or row.removed or row.by_hand or row.package.name in declared:
            continue
        doubt = rf"""try:\s+(from|import) +{top}\b|['"]{top}['"]"""
        if not survey.modules.find(top) and not code.has(top, doubt):
            found[top] = row.package
    return found


def usual_imports_of(top: str, code: PackageCode) -> Iterator[tuple[Function, Use]]:
    """Yield each function that imports a module when it is called with its defaults, and the import."""
    for source in code.sources_matching(re.compile(rf"\n[ \t]+(from|import) +{top}\b")):
        for function in source.functions:
            for use in function.body.uses if top in function.text else ():
                is_the_import = isinstance(use.term, Imported) and use.term.module.partition(".")[0] == top
                if is_the_import and use.is_usual and not use.is_guarded and not catches(use.caught, "ImportError"):
                    yield function, use
