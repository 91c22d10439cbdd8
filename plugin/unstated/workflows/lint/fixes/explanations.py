"""This module turns a checker's findings into one of lint's, at the user's line, with a dependency chain and a fix."""

from __future__ import annotations

from typing import Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.faults import MISSING_MODULE, MISSING_NAME
from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.findings import Code, Edit, Finding, Fix, Severity, fix
from unstated.model.specs import Spec
from unstated.model.versions import conda_spec, intersect, minor, overlap, parse_version
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import bounding, edits
from unstated.workflows.lint.fixes.mends import Mend, Mender, overrules
from unstated.workflows.lint.installs.solution import Solution

_MOST_NAMED = 3


def explain(
    context: LintContext,
    findings: Sequence[Finding],
    code: Code,
    severity: Severity,
    *,
    mender: Mender | None,
    entry: Entry | None = None,
) -> Finding:
    """Return lint's finding for a checker's findings of one cause, of which the first represents all.

    It is placed at the line that brings the package in, unless `entry` is given. Without a `mender`, no fix is searched
    for.
    """
    solution = context.solution
    assert solution
    first = findings[0]
    entry = entry or _entry_for(first, solution)
    advice = first.advice or _tabled_advice(first, solution)
    change = None
    try:
        mend = mender.mend(findings) if mender else None
    except UnstatedError as error:
        advice = f"no mend was confirmed: {error}. {advice}".strip()
    else:
        if mend:
            advice, change = _advice_and_fix(mend, first, entry, context)
        elif mender and not first.advice:
            advice = _no_way(first, context)
    return first._replace(
        code=code.id,
        message=_message(first, findings, solution),
        severity=severity,
        place=entry.place,
        advice=advice,
        fix=change,
    )


def _entry_for(finding: Finding, solution: Solution) -> Entry:
    """Return the line that brings in the package at fault, or for the user's own code, the package that it uses."""
    keys = [finding.package.name, *finding.reached_from, finding.provider.name if finding.provider else ""]
    pin = next((solution.pins[key] for key in keys if key in solution.pins), None)
    return (pin or [*solution.pins.values()][-1]).entry


def _message(first: Finding, findings: Sequence[Finding], solution: Solution) -> str:
    """Return the chain from the user's line to the fault, and where in the package the fault lies."""
    chain = [str(package) for package in solution.chain(first.package.name)]
    if not chain:
        return first.message
    where = f"{first.place.file.partition('/')[2]}:{first.place.line}".removesuffix(":0").strip(":")
    if first.provider and first.code in (MISSING_NAME, MISSING_MODULE):
        missing = (each for each in findings if each.code in (MISSING_NAME, MISSING_MODULE))
        names = list(dict.fromkeys(f"{each.module}.{each.symbol}".rstrip(".") for each in missing))
        lacking = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            lacking += f" or {len(names) - _MOST_NAMED} more"
        text = f"{' → '.join(chain)} → {first.provider}, which has no {lacking}"
    else:
        text = " → ".join([*chain[:-1], first.message])
    return f"{text} ({where})" if where and where not in text else text


def _tabled_advice(finding: Finding, solution: Solution) -> str:
    """Return the cure that a table names for a finding, as advice that has not been confirmed."""
    rule = finding.rule
    specs = [*rule.requires, *rule.constrains] if rule and not finding.provider else []
    return f"try `{specs[0]}`" if specs else ""


def _no_way(finding: Finding, context: LintContext) -> str:
    rule = finding.rule
    specs = [*rule.requires, *rule.constrains] if rule else []
    wanted = f"another {finding.provider.name}" if finding.provider else " and ".join(map(str, specs))
    return (
        f"it takes {wanted or 'another release'}, and none was found that resolves with the rest of the file on Python "
        f"{context.python} with no long compile. Try an older Python, or fewer pins"
    )


def _advice_and_fix(mend: Mend, finding: Finding, entry: Entry, context: LintContext) -> tuple[str, Fix | None]:
    """Return a mend in words and as edits. It is unsafe if it overrules a line, or leaves a new fault."""
    assert context.solution
    steps = []
    changes: list[Edit | None] = []
    for spec in mend.specs:
        step, more = _step(spec, mend, finding, entry, context)
        steps.append(step)
        changes += more
    advice = ", and ".join(steps)
    if mend.uncovered:
        advice += f". Less than that uncovers another fault: {mend.uncovered[0].message}"
    if mend.left:
        advice += f". That uncovers another fault, with no known mend: {mend.left[0].message}"
    is_safe = not mend.left and not any(overrules(spec, context.solution) for spec in mend.specs)
    return advice, fix(*changes, safe=is_safe)


def _step(
    spec: Spec, mend: Mend, finding: Finding, entry: Entry, context: LintContext
) -> tuple[str, list[Edit | None]]:
    """Return the words and the edits that give the file one spec, in the section of the spec's installer."""
    solution = context.solution
    assert solution
    package = mend.solution.packages.get(spec.name)
    by_conda = bool(package and package.conda_name)
    lines = solution.lines.get(spec.name, ())
    if overrules(spec, solution):
        line = next((each for each in lines if not overlap(each.versions, spec.versions)), lines[0])
        return _changed(line, _moved(line, spec, package.version if package else ""), entry)
    alike = [line for line in lines if bounding.holds_only_where(line, entry, context)]
    if alike and (alike[0].installer != PIP) == by_conda:
        return _changed(alike[0], intersect(alike[0].versions, spec.versions), entry)
    section = context.manifest.conda if by_conda else context.pip_entries
    anchor = entry if (entry.installer != PIP) == by_conda or not section else section[-1]
    if package and by_conda:
        text = conda_spec(package.conda_name, spec.versions)
    else:
        text = bounding.line_for(spec, anchor, finding.rule.when.python if finding.rule else "", context)
    where = ""
    if context.manifest.conda and context.manifest.pip:
        where = " to conda's packages" if by_conda else " to pip's packages"
    change = bounding.adding(anchor, text, context)
    return f"add `{text}`{where}", list(change.edits) if change else [None]


def _moved(line: Entry, spec: Spec, version: str) -> str:
    """Return the range that replaces a line's. A pin stays a pin, on the release that was confirmed."""
    if not version or not line.versions.startswith("=="):
        return spec.versions
    public = parse_version(version).public
    is_a_series = line.versions.endswith(".*") and line.versions.count(".") < 3
    return f"=={minor(public)}.*" if is_a_series and spec.contains(minor(public)) else f"=={public}"


def _changed(line: Entry, versions: str, entry: Entry) -> tuple[str, list[Edit | None]]:
    text = f"{line.name}{versions}" if line.installer == PIP else conda_spec(line.name, versions)
    file = "" if line.place.file == entry.place.file else f" of {line.place.file}"
    return f"change line {line.place.line}{file} to `{text}`", [edits.respell(line, versions=versions)]
