"""This module writes the line that gives a file a package or a bound which one of its entries calls for."""

from __future__ import annotations

from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.findings import Fix, fix
from unstated.model.specs import Spec
from unstated.model.versions import clauses, conda_spec
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits


def line_for(spec: Spec, entry: Entry, pythons: str, context: LintContext) -> str:
    """Return a spec as a line for an entry's installer, limited to where the entry applies and to some Pythons."""
    if entry.installer != PIP:
        return conda_spec(context.book.names.conda(spec), spec.versions)
    markers = []
    if entry.marker:
        markers.append(f"({entry.marker})" if " or " in entry.marker else entry.marker)
    if len(context.allowed_pythons) > 1:
        markers += [f'python_version {operator} "{version}"' for operator, version in clauses(pythons)]
    return f"{spec}; {' and '.join(markers)}" if markers else str(spec)


def adding(entry: Entry, text: str, context: LintContext) -> Fix | None:
    """Return the fix that adds a line beside an entry, or None if the file can't take the line."""
    has_hashes = any(option.name == "--hash" for other in context.manifest.pip for option in other.options)
    if has_hashes and entry.installer == PIP:
        return None  # a line with no hash would break the file
    return fix(*edits.add_with(entry, text), safe=True)


def holds_only_where(line: Entry, entry: Entry, context: LintContext) -> bool:
    """Return whether a line applies only where an entry does, going by markers, extras and groups."""
    return line.marker == (entry.marker or line.marker) and context.is_optional(line) >= context.is_optional(entry)
