"""These checks find the compilers, programs, libraries and headers that pip's packages need and a file lacks."""

from __future__ import annotations

from fnmatch import fnmatch
from typing import Iterator

from unstated.facts.manifests.entries import COPIED, PIP, Entry
from unstated.model.facts import SOURCE, Package
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Finding, Severity, fix
from unstated.model.rules import Rule
from unstated.model.specs import Need
from unstated.model.versions import conda_spec
from unstated.planner.actions import Match, Supply
from unstated.rulebook import evidence
from unstated.workflows.lint.checks.builds import SourceBuild, source_builds
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits
from unstated.workflows.lint.system_needs import advice_for_the_host

MISSING_TOOL = Code(
    "U212",
    "missing-tool",
    """A pip package needs a compiler, program, library or header that the file does not install, so the file works
    only where the host happens to have it. In an environment.yml or pixi.toml the fix, which is safe, adds conda's
    package, and in a Dockerfile the system's. Other files can't say it, so there this is a note, as it is on an image
    of which too little is known.""",
)
_COMPILERS = {"c": "cc", "c++": "g++", "fortran": "gfortran", "rust": "cargo"}


def check(context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each need that the file does not see to."""
    for action in [*context.plan.of(Supply), *_of_source_builds(context)]:
        entry = context.entry_for(action.match.package.name)
        if entry and not action.match.rule.derived and not _is_listed(action.need, context):
            if context.manifest.image:
                yield from _in_image(action, entry, context)
            else:
                yield from _on_host(action, entry, context)
    yield from _git(context)


def _git(context: LintContext) -> Iterator[Finding]:
    """Yield a finding if an image lacks git where pip or uv has to fetch a repository.

    Poetry does not run git, so a pyproject.toml is left alone.
    """
    manifest, container = context.manifest, context.container
    cloned = (entry for entry in manifest.pip if entry.location.startswith("git+") and entry.step != COPIED)
    entry = next((entry for entry in cloned if entry.place.source.path.name != "pyproject.toml"), None)
    if entry and container.has("git", entry.step) is False:
        yield MISSING_TOOL.at(
            entry.place,
            f"fetching this repository takes git, which {container.name} lacks at that line",
            ERROR,
            advice=f"{'apk add' if container.is_musl else 'apt-get install'} git",
            fix=fix(edits.add_system_package(manifest, container, "git", entry.step), safe=True),
            error="Cannot find command 'git'",
        )


def _of_source_builds(context: LintContext) -> Iterator[Supply]:
    """Yield what each source build that no rule describes evidently needs.

    A host is taken to have a C and a C++ compiler. An image has only what it is known to have.
    """
    is_image = bool(context.manifest.image)
    described = {action.match.package.name for action in context.plan.of(Supply) if action.for_build}
    builds = {build.pin.package.name: build for build in source_builds(context)}
    for package in context.plan.facts.packages.values():
        if package.origin != SOURCE or package.is_direct or package.name in described:
            continue
        build = builds.get(package.name)
        compilers = _compilers_for(package, build, context) - (set() if is_image else {"cc", "g++"})
        mentioned = set(build.sdist.needs if build else ())
        others = [row.name for row in context.book.providers.values() if mentioned.intersection(row.names)]
        for name in [*sorted(compilers), *others]:
            why = "It has no wheel here, so pip compiles it."
            rule = Rule("", package.name, why, soft=not is_image, partial=name in others)
            yield Supply(Match(rule, package), Need(name), for_build=True)


def _compilers_for(package: Package, build: SourceBuild | None, context: LintContext) -> set[str]:
    """Return the compilers that a source build can't do without. Wherever there is g++, there is cc too."""
    assumptions = context.book.assumptions
    found = {_COMPILERS[language] for language in build.sdist.languages} if build else set()
    if package.name in assumptions.compilers:
        found.add(assumptions.compilers[package.name])
    if build and build.is_large and build.has_only_compiled_wheels and package.name not in assumptions.easy_builds:
        found.add("cc")
    return found - {"cc"} if "g++" in found else found


def _is_listed(need: Need, context: LintContext) -> bool:
    provider = context.book.provider(need)
    patterns = [provider.conda_package(context.platform), *context.book.assumptions.provides.get(need.name, ())]
    have = [entry.name for entry in context.manifest.conda]
    have += [pin.package.conda_name for pin in context.expected.from_conda.values()]
    return provider.wheel in context.listed or any(fnmatch(name, each) for name in have for each in patterns if each)


def _on_host(action: Supply, entry: Entry, context: LintContext) -> Iterator[Finding]:
    manifest, need, rule = context.manifest, action.need, action.match.rule
    provider = context.book.provider(need)
    name, called = provider.conda_package(context.platform), need.on(context.platform)
    if not (name and manifest.is_environment and manifest.conda):
        advice = advice_for_the_host(provider, context.platform)
        yield _finding(action, entry, context, f"{called}, which the file does not install", NOTE)._replace(
            advice=advice
        )
        return
    what = f"{called}{f' ({name})' if name not in (need.name, called) else ''}, which the file does not install"
    edit = edits.add_after(manifest.conda[-1], conda_spec(name, need.versions))
    yield _finding(action, entry, context, what, NOTE if rule.soft else WARNING)._replace(
        advice=f"add `{name}` to the conda packages", fix=fix(edit, safe=not provider.prefer_host and not rule.soft)
    )


def _in_image(action: Supply, entry: Entry, context: LintContext) -> Iterator[Finding]:
    """Yield a finding if the image lacks a need.

    A build needs its tools before its own line. What is needed at run time counts only in the last stage.
    """
    manifest, container, rule = context.manifest, context.container, action.match.rule
    if action.for_build and not _is_built_here(entry, context):
        return
    if not action.for_build and not (manifest.image and manifest.image.is_final):
        return
    before = entry.step if action.for_build else None
    has = container.has(action.need.name, before)
    name = container.package_for(action.need.name)
    if has:
        return
    is_fatal = action.for_build or evidence.breaks(rule) == evidence.IMPORT
    severity = ERROR if is_fatal else WARNING
    lacks = "lacks at that line" if container.has(action.need.name) else "lacks"
    if has is None:
        lacks = "may lack"
    if has is None or rule.partial:
        severity = NOTE
    edit = edits.add_system_package(manifest, container, name, before) if name else None
    yield _finding(action, entry, context, f"{action.need}, which {container.name} {lacks}", severity)._replace(
        advice=name and f"{'apk add' if container.is_musl else 'apt-get install'} {name}",
        fix=fix(edit, safe=True) if severity != NOTE else None,
    )


def _is_built_here(entry: Entry, context: LintContext) -> bool:
    """Return whether pip would build the entry in this stage, and not take it from another or from a wheel folder."""
    options = (option.name for other, option in context.manifest.index_options() if other.step == entry.step)
    return entry.installer == PIP and entry.step != COPIED and {"--find-links", "--no-index"}.isdisjoint(options)


def _finding(action: Supply, entry: Entry, context: LintContext, what: str, severity: Severity) -> Finding:
    rule = action.match.rule
    return MISSING_TOOL.at(
        entry.place,
        f"{context.shown(action.match.package.name)} needs {what}. {rule.why}",
        severity,
        source=rule.source,
        rule=rule if rule.id else None,
        error="" if action.for_build or rule.build else rule.error,
    )
