"""These checks find what the rules say that a file's packages need, and that the file does not give them."""

from __future__ import annotations

from typing import Any, Iterator

from unstated.facts.manifests.entries import COPIED, PIP, Entry
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Finding, Fix, fix
from unstated.model.rules import BuildSettings
from unstated.model.shell import typed, typed_with
from unstated.model.specs import name_in
from unstated.model.versions import NOTHING, contains, intersect, overlap, parse_version, within
from unstated.planner.actions import Build, Match, Require, RunStep
from unstated.rulebook import evidence
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import bounding, edits
from unstated.workflows.lint.installs.assumed import assumed_version, offered_by_conda

MISSING_PACKAGE = Code(
    "U210",
    "missing-package",
    """A package uses another one that it does not declare, and the file does not list it. The fix, which is safe,
    adds it.""",
)
MISSING_BOUND = Code(
    "U211",
    "missing-bound",
    """A package breaks with the version of another that would be installed today. If the file leaves that version
    open, this is a warning and the fix, which adds the bound, is safe. If the file pins it out of bounds, the fix,
    which replaces the pin, is unsafe, and this is an error unless only one feature fails. Where a package that may cap
    the other was not resolved, as offline, it is a note.""",
)
BUILD_SETUP = Code(
    "U213",
    "build-setup",
    """pip builds this package from source, in isolation, where it sees neither the torch of the same run nor any
    bound in the file. No line of a file can change that: install the package in a second command, or with
    unstated.""",
)
MISSING_STEP = Code(
    "U214",
    "missing-step",
    """The package does not work until a command has been run after the install. No line of a file can do that.""",
)


def check(context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each of the plan's packages, bounds, builds and steps that the file does not see to."""
    for action in context.plan.actions:
        entry = context.entry_for(action.match.package.name)
        if not entry or action.match.rule.cuda_topic:  # cuda.py presents those rules, under codes of their own
            continue
        if isinstance(action, Require) and action.is_stated and not action.spec.build:
            yield from _package(action, entry, context)
        elif isinstance(action, RunStep):
            yield from _step(action, entry, context)
        elif isinstance(action, Build) and action.is_from_source:
            together = [build for build in context.plan.source_builds if build.match.package == action.match.package]
            if action is together[0]:
                yield from _build(together, entry, context)


def _cited(match: Match) -> dict[str, Any]:
    return {"error": match.rule.error, "source": match.rule.source, "rule": match.rule}


def _package(action: Require, entry: Entry, context: LintContext) -> Iterator[Finding]:
    spec, facts = action.spec, context.plan.facts
    if spec.name in facts.packages:
        if not facts.has(spec):
            yield _missing_bound(action, entry, context)
    elif _may_come_unseen(action, context):
        if not spec.contains(assumed_version(context, spec.name, context.asked(spec.name))):
            yield _missing_bound(action, entry, context)
    elif not action.met:
        yield _missing_package(action, entry, context)


def _missing_package(action: Require, entry: Entry, context: LintContext) -> Finding:
    match = action.match
    text = bounding.line_for(action.spec, entry, match.rule.when.python, context)
    message = f"{_subject(match, context)} needs {action.spec}, which the file does not install. {match.rule.why}"
    change = bounding.adding(entry, text, context)
    severity = NOTE if _is_an_indirect_feature(match, context) else WARNING
    return MISSING_PACKAGE.at(entry.place, message, severity, advice=f"add `{text}`", fix=change, **_cited(match))


def _missing_bound(action: Require, entry: Entry, context: LintContext) -> Finding:
    match, spec = action.match, action.spec
    pinned = not overlap(context.asked(spec.name), spec.versions)
    advice, change = _way_to_bound(action, entry, context, pinned=pinned)
    is_unsure = not pinned and _may_be_held_back(action, context)
    if is_unsure or match.rule.partial or _is_an_indirect_feature(match, context):
        severity = NOTE
    elif pinned and evidence.breaks(match.rule) != evidence.FEATURE:
        severity = ERROR
    else:
        severity = WARNING
    got = "nothing holds it to that"
    if pinned or context.is_resolved(spec.name):
        got = f"the file {'has' if pinned else 'gets'} {context.shown(spec.name)}"
    message = f"{_subject(match, context)} needs {spec}, and {got}. {match.rule.why}"
    return MISSING_BOUND.at(entry.place, message, severity, advice=advice, fix=change, **_cited(match))


def _is_an_indirect_feature(match: Match, context: LintContext) -> bool:
    """Return whether a rule is about one feature of a package that only another package asks for, and may not use."""
    pin = context.expected.pins.get(match.package.name)
    is_indirect = pin is not None and pin.file is not None and match.package.name not in context.listed
    return is_indirect and evidence.breaks(match.rule) == evidence.FEATURE


def _way_to_bound(action: Require, entry: Entry, context: LintContext, *, pinned: bool) -> tuple[str, Fix | None]:
    """Return the advice and the fix that give the file a bound. `pinned` tells that a line excludes the bound."""
    match, spec = action.match, action.spec
    is_resolved = context.solution is not None and context.is_resolved(spec.name) and not context.solution.unseen
    on_offer = "" if is_resolved else offered_by_conda(context, spec.name, match.package.name)
    if entry.installer != PIP and not overlap(spec.versions, on_offer):
        return (
            f"conda-forge has no {spec} for Python {context.python}: use a newer {entry.name}, or an older Python",
            None,
        )
    if not overlap(*(other.spec.versions for other in context.plan.of(Require) if other.spec.name == spec.name)):
        return f"another package needs a {spec.name} outside that range, so one of the two must change", None
    if is_resolved and not pinned and not context.expected.resolve_with([spec]):
        return f"nothing meets the file with {spec}: use another {entry.name}, or another Python", None
    # A bound that only an extra or a marker calls for must not narrow a line that holds everywhere.
    alike = [
        line for line in context.listed.get(spec.name, ()) if pinned or bounding.holds_only_where(line, entry, context)
    ]
    if not alike:
        text = bounding.line_for(spec, entry, match.rule.when.python, context)
        return f"add `{text}`", bounding.adding(entry, text, context)
    line = next((other for other in alike if not overlap(other.versions, spec.versions)), alike[0])
    versions = spec.versions if pinned else intersect(line.versions, spec.versions)
    change = fix(edits.respell(line, versions=versions), safe=not pinned)
    return f"change line {line.place.line} to `{line.name}{versions}`", change


def _may_be_held_back(action: Require, context: LintContext) -> bool:
    """Return whether the bounded package may stay below its newest release although the file does not bound it.

    A package that was not resolved can hold it back. If the bounded package itself was not resolved, so can the file's
    image, the file's other conda packages, an old Python and --exclude-newer.
    """
    name, subject = action.spec.name, action.match.package
    assumptions = context.book.assumptions
    unseen = context.expected.unseen
    if any(key in unseen and key != subject.name for key in assumptions.capped_by.get(name, ())):
        return True
    if subject.name in unseen and contains(assumptions.self_capping.get(subject.name, NOTHING), subject.version):
        return True
    if context.is_resolved(name) and subject.name not in unseen:
        return False
    is_assumed = not (name in context.expected.pins and context.expected.pins[name].file)
    if context.container.has_python_packages and name in assumptions.conda_compiled:
        return name not in context.listed
    if name in assumptions.conda_compiled and subject.conda_name:
        is_open = not within(context.asked(subject.name), action.match.rule.versions)
        crowded = sum(bool(entry.versions) for entry in context.manifest.conda) > 4
        if is_open or (crowded and name not in context.listed):
            return True
    return is_assumed and (context.as_of is not None or parse_version(context.python).release < (3, 9))


def _may_come_unseen(action: Require, context: LintContext) -> bool:
    """Return whether the action's package is likely to be installed although it is not among the pins.

    A rule bounds only what its own package brings in, and that package's requirements may not have been read. The
    commonest packages may come with any other package that was not read, and a few come with Python.
    """
    name, subject = action.spec.name, action.match.package.name
    assumptions = context.book.assumptions
    unseen = context.expected.unseen
    has_a_bringer = any(key in unseen and key != subject for key in assumptions.capped_by.get(name, ()))
    is_common = name in assumptions.common and len(unseen) > 5
    is_seeded = name in assumptions.seeded_with(context.python) and not context.is_resolved("python")
    return (not action.required and subject in unseen) or has_a_bringer or is_common or is_seeded


def _subject(match: Match, context: LintContext) -> str:
    """Return the words that name a rule's package, with the rule's Pythons if the file leaves the Python open."""
    shown = context.shown(match.package.name)
    is_open = match.rule.when.python and len(context.allowed_pythons) > 1
    return f"{shown}, on Python {match.rule.when.python}," if is_open else shown


def _build(actions: list[Build], entry: Entry, context: LintContext) -> Iterator[Finding]:
    """Yield a finding if pip's isolated build lacks something that these builds of one package ask for."""
    builds = [action.settings for action in actions]
    against = [other for build in builds for other in build.against]
    lacking = [line for build in builds for line in build.requires if "<" in line or "=" in line or not build.needs]
    if not (against or lacking) or entry.has_build_settings or entry.step == COPIED:
        return
    if against:
        match = next(action.match for action in actions if action.settings.against)
        problem = f"it can't see {' or '.join(against)}"
    else:
        match = next(action.match for action in actions if action.settings.requires)
        problem = f"nothing gives it {', '.join(lacking)}"
    if _may_build_unisolated([*against, *map(name_in, lacking)], entry, context):
        severity = NOTE
    elif evidence.breaks(match.rule) == evidence.INSTALL or (against and not match.rule.soft):
        severity = ERROR
    else:
        severity = WARNING
    name = match.package.name
    commands = _build_commands(builds, entry.location or name + context.asked(name), context.platform)
    yield BUILD_SETUP.at(
        entry.place,
        f"{context.shown(name)} is built in isolation, where {problem}. {match.rule.why}",
        severity,
        advice=f"take it out of the file, and afterwards run `{' && '.join(commands)}`",
        **_cited(match),
    )


def _build_commands(builds: list[BuildSettings], target: str, platform: str) -> list[str]:
    """Return the shell commands that build and install `target` without isolation."""
    requires = [line for build in builds for line in build.requires]
    settings = [pair for build in builds for pair in build.env.items()]
    variables = {key: value for key, value in settings if "{" not in value}
    install = typed_with(variables, ["pip", "install", "--no-build-isolation", target], platform)
    return [typed(["pip", "install", *requires], platform), install] if requires else [install]


def _may_build_unisolated(needed: list[str], entry: Entry, context: LintContext) -> bool:
    """Return whether an old pip may build the entry with the needed packages, which are installed by then.

    Before 25.3, pip did not isolate a project that has no pyproject.toml.
    """
    is_old_pip = not context.pip_may_be(">=25.3") or bool(context.manifest.image and "pip" not in context.listed)
    seeded = context.book.assumptions.with_python
    return is_old_pip and all(name in seeded or _is_there_before(name, entry, context) for name in needed)


def _is_there_before(name: str, entry: Entry, context: LintContext) -> bool:
    other = context.entry_for(name)
    return other is not None and (other.installer != PIP or other.step < entry.step)


def _step(action: RunStep, entry: Entry, context: LintContext) -> Iterator[Finding]:
    match, step = action.match, action.step
    command = step.by_hand or ("unstated fix" if "{" in "".join(step.run) else typed(step.run, context.platform))
    message = f"{context.shown(match.package.name)} works only after `{command}`. {match.rule.why}"
    if not (entry.step and command.split()[-1] in context.manifest.source.text):  # a script can run it
        yield MISSING_STEP.at(entry.place, message, WARNING, advice="run that after each install", **_cited(match))
