"""What the rules say that the file's packages need, and the file does not give them."""

from __future__ import annotations

import shlex
from typing import Any, Iterator

from unstated.facts.manifests.entries import COPIED, PIP, Entry
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Finding, Fix, fix
from unstated.model.specs import Spec, name_in
from unstated.model.versions import clauses, conda_spec, intersect, overlap, parse_version, within
from unstated.planner.actions import Build, Match, Require, RunStep
from unstated.rulebook import evidence
from unstated.workflows.lint import edits
from unstated.workflows.lint.context import LintContext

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
    which replaces the pin, is unsafe, and this is an error unless only one feature fails.
    Without --solve, a cap that some other package declares may
    go unseen.""",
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
    """A finding for each of the plan's actions that the file does not see to."""
    for action in context.plan.actions:
        entry = context.entry_for(action.match.package.name)
        if not entry or action.match.rule.derived:
            continue
        if isinstance(action, Require) and action.is_stated and not action.spec.build:
            yield from _package(action, entry, context)
        elif isinstance(action, RunStep):
            yield from _step(action, entry, context)
        elif action in context.plan.source_builds:
            together = [build for build in context.plan.source_builds if build.match.package == action.match.package]
            yield from _build(together, entry, context) if action is together[0] else ()


def _cited(match: Match) -> dict[str, Any]:
    return {"error": match.rule.error, "source": match.rule.source, "rule": match.rule}


def _package(action: Require, entry: Entry, context: LintContext) -> Iterator[Finding]:
    match, spec, facts = action.match, action.spec, context.plan.facts
    subject = context.shown(match.package.name) + _on_pythons(match, context)
    is_there = spec.name in facts.packages or (not context.solved and _is_usually_there(action, context))
    if not is_there:
        if not action.met:
            text = _line_for(spec, entry, match, context)
            message = f"{subject} needs {spec}, which the file does not install. {match.rule.why}"
            yield MISSING_PACKAGE.at(
                entry.place,
                message,
                WARNING,
                advice=f"add `{text}`",
                fix=_adding(entry, text, context),
                **_cited(match),
            )
        return
    if facts.has(spec) if spec.name in facts.packages else spec.contains(context.likely_version(spec.name)):
        return
    listed = context.listed.get(spec.name)
    pinned = not overlap(context.asked(spec.name), spec.versions)
    # A bound that only an extra or a marker calls for must not narrow a line that holds everywhere.
    alike = [other for other in listed or () if pinned or _holds_only_where(other, entry, context)]
    if alike:
        line = next((other for other in alike if not overlap(other.versions, spec.versions)), alike[0])
        versions = spec.versions if pinned else intersect(line.versions, spec.versions)
        advice = f"change line {line.place.line} to `{line.name}{versions}`"
        change = fix(edits.respell(line, versions=versions), safe=not pinned)
    else:
        text = _line_for(spec, entry, match, context)
        advice, change = f"add `{text}`", _adding(entry, text, context)
    if not overlap(*(other.spec.versions for other in context.plan.of(Require) if other.spec.name == spec.name)):
        advice, change = f"another package needs a {spec.name} outside that range, so one of the two must change", None
    if entry.installer != PIP and not overlap(spec.versions, context.on_offer(spec.name, match.package.name)):
        advice = f"conda-forge has no {spec} for Python {context.python}: use a newer {entry.name}, or an older Python"
        change = None
    is_unsure = not context.solved and not pinned and _may_be_held_back(action, context)
    is_fatal = pinned and evidence.breaks(match.rule) != evidence.FEATURE
    got = f"the file has {context.shown(spec.name)}" if pinned or context.solved else "nothing holds it to that"
    yield MISSING_BOUND.at(
        entry.place,
        f"{subject} needs {spec}, and {got}. {match.rule.why}",
        NOTE if is_unsure or match.rule.partial else ERROR if is_fatal else WARNING,
        advice=advice,
        fix=change,
        **_cited(match),
    )


def _holds_only_where(line: Entry, entry: Entry, context: LintContext) -> bool:
    return line.marker == (entry.marker or line.marker) and context.is_optional(line) >= context.is_optional(entry)


def _may_be_held_back(action: Require, context: LintContext) -> bool:
    """By an old Python, where the table can't tell; by what its image has; or by its other conda packages."""
    name = action.spec.name
    if context.container.has_python_packages and name in context.pitfalls["conda_compiled"]:
        return name not in context.listed
    if name in context.pitfalls["conda_compiled"] and action.match.package.conda_name:
        is_open = not within(context.asked(action.match.package.name), action.match.rule.versions)
        crowded = sum(bool(entry.versions) for entry in context.manifest.conda) > 4
        return is_open or (crowded and name not in context.listed)
    return not context.book.releases(name) and parse_version(context.python).release < (3, 9)


def _is_usually_there(action: Require, context: LintContext) -> bool:
    """A rule bounds what comes with its package. And a file of any size gets the commonest packages from somewhere."""
    common = action.spec.name in context.pitfalls["common"] and len(context.listed) > 5
    with_python = action.spec.name in context.book.assumptions.seeded_with(context.python)
    return not action.required or common or with_python


def _on_pythons(match: Match, context: LintContext) -> str:
    is_open = match.rule.when.python and len(context.allowed_pythons) > 1
    return f", on Python {match.rule.when.python}," if is_open else ""


def _line_for(spec: Spec, entry: Entry, match: Match, context: LintContext) -> str:
    if entry.installer != PIP:
        return conda_spec(context.book.names.conda(spec), spec.versions)
    pythons = clauses(match.rule.when.python) if len(context.allowed_pythons) > 1 else ()
    markers = [f"({marker})" if " or " in marker else marker for marker in [entry.marker] if marker]
    markers += [f'python_version {operator} "{version}"' for operator, version in pythons]
    return f"{spec}; {' and '.join(markers)}" if markers else str(spec)


def _adding(entry: Entry, text: str, context: LintContext) -> Fix | None:
    if (
        any(option.name == "--hash" for other in context.manifest.pip for option in other.options)
        and entry.installer == PIP
    ):
        return None  # a line with no hash would break the file
    return fix(*edits.add_with(entry, text), safe=True)


def _build(actions: list[Build], entry: Entry, context: LintContext) -> Iterator[Finding]:
    name, builds = actions[0].match.package.name, [(action.match, action.settings) for action in actions]
    against = [other for _, build in builds for other in build.against]
    requires = [line for _, build in builds for line in build.requires]
    lacking = [line for _, build in builds for line in build.requires if "<" in line or "=" in line or not build.needs]
    if (not against and not lacking) or entry.has_build_settings or entry.step == COPIED:
        return
    match = next(match for match, build in builds if (build.against if against else build.requires))
    problem = f"it can't see {' or '.join(against)}" if against else f"nothing gives it {', '.join(lacking)}"
    variables = [
        f"{key}={shlex.quote(value)}" for _, build in builds for key, value in build.env.items() if "{" not in value
    ]
    commands = [shlex.join(["pip", "install", *requires])] if requires else []
    target = entry.location or name + context.asked(name)
    commands.append(" ".join([*variables, shlex.join(["pip", "install", "--no-build-isolation", target])]))
    # Before 25.3, pip did not isolate a project that has no pyproject.toml, and then it sees what is already there.
    is_old_pip = not context.pip_may_be(">=25.3") or bool(context.manifest.image and "pip" not in context.listed)
    needed = [*against, *(name_in(line) for line in lacking if name_in(line) not in context.pitfalls["with_python"])]
    is_unsure = is_old_pip and all(_is_there_before(other, entry, context) for other in needed)
    is_sure = evidence.breaks(match.rule) == evidence.INSTALL or (against and not match.rule.soft)
    yield BUILD_SETUP.at(
        entry.place,
        f"{context.shown(name)} is built in isolation, where {problem}. {match.rule.why}",
        NOTE if is_unsure else ERROR if is_sure else WARNING,
        advice=f"take it out of the file, and afterwards run `{' && '.join(commands)}`",
        **_cited(match),
    )


def _is_there_before(name: str, entry: Entry, context: LintContext) -> bool:
    other = context.entry_for(name)
    return other is not None and (other.installer != PIP or other.step < entry.step)


def _step(action: RunStep, entry: Entry, context: LintContext) -> Iterator[Finding]:
    match, step = action.match, action.step
    command = step.by_hand or ("unstated fix" if any("{" in word for word in step.run) else shlex.join(step.run))
    message = f"{context.shown(match.package.name)} works only after `{command}`. {match.rule.why}"
    if not (entry.step and command.split()[-1] in context.manifest.source.text):  # a script can run it
        yield MISSING_STEP.at(entry.place, message, WARNING, advice="run that after each install", **_cited(match))
