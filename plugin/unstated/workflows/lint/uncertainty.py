"""This module turns a finding into a note where the file does not tell enough to confirm the finding."""

from __future__ import annotations

import re
from typing import Iterable, Iterator

from unstated.facts.manifests.entries import Entry
from unstated.model.findings import NOTE, Finding
from unstated.rulebook import evidence
from unstated.workflows.lint.checks import cuda, indexes, lines, needs, packages
from unstated.workflows.lint.context import LintContext

_OF_THE_LINE = {lines.INVALID_LINE.id, lines.DEAD_LOCATION.id, packages.UNUSABLE_PACKAGE.id, packages.CONTRADICTION.id}
# Whatever else is installed may see to these.
_OF_WHAT_IS_ABSENT = {needs.MISSING_PACKAGE.id, needs.BUILD_SETUP.id, needs.MISSING_STEP.id, cuda.MISSING_LIBRARIES.id}
# Whoever asks for an extra has the machine and the index for it.
_OF_THE_MACHINE = {packages.OTHER_PLATFORM.id, cuda.MISSING_LIBRARIES.id, indexes.LOCAL_VERSION.id}


def downgrade_uncertain(findings: Iterable[Finding], context: LintContext) -> Iterator[Finding]:
    """Yield the findings, with those that the file can't confirm turned into notes."""
    entries = {entry.place: entry for entry in context.entries}
    inherited = set(context.manifest.base.pip if context.manifest.base else ())
    for finding in findings:
        entry = entries.get(finding.place)
        if entry and _is_in_doubt(finding, entry, context, is_optional=bool(inherited) and entry not in inherited):
            finding = finding._replace(severity=NOTE)
        yield finding


def _is_in_doubt(finding: Finding, entry: Entry, context: LintContext, *, is_optional: bool) -> bool:
    manifest, code, rule = context.manifest, finding.code, finding.rule
    if code in _OF_THE_LINE:
        return False
    has_unseen = manifest.has_unseen or context.container.has_python_packages
    is_for_some_pythons = bool(rule and rule.when.python) and len(context.allowed_pythons) > 1
    if has_unseen and (code in _OF_WHAT_IS_ABSENT or (is_for_some_pythons and not entry.versions.startswith("=="))):
        return True
    if (manifest.is_dated and code == needs.MISSING_BOUND.id) or (is_optional and code in _OF_THE_MACHINE):
        return True
    is_loose = not re.fullmatch(r"===?[^,*]+", context.asked(context.key(entry)))
    is_fatal = rule is not None and evidence.breaks(rule) == evidence.IMPORT and not is_for_some_pythons
    is_fatal = is_fatal or bool(finding.reached_from)  # reading has shown that the import fails
    return (manifest.is_library or is_optional) and is_loose and not is_fatal
