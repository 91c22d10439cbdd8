"""This module judges a library or a program that no resolved package ships, by what the file says of its system."""

from __future__ import annotations

import re
from fnmatch import fnmatch
from typing import Iterator

from unstated.checks.faults import MISSING_LIBRARY, SYMBOL_VERSION
from unstated.checks.libraries import library_stem
from unstated.checks.survey import Survey
from unstated.model.findings import ERROR, NOTE, WARNING, Finding, fix
from unstated.model.tables import Provider, managers_on
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits
from unstated.workflows.lint.roots import may_get_more


def is_optional_library(finding: Finding) -> bool:
    """Return whether a package may do without a library that it looks for, and is not named after that library."""
    is_namesake = library_stem(finding.module) in finding.package.name
    return finding.code == MISSING_LIBRARY and not finding.sure and not is_namesake


def with_its_provider(finding: Finding, survey: Survey) -> Finding:
    """Return a missing library's finding, naming the conda package whose other version is to blame, if any.

    A missing soname is only a warning, since the host may happen to have it.
    """
    is_too_old = finding.code == SYMBOL_VERSION
    if not is_too_old and not (finding.code == MISSING_LIBRARY and finding.package.conda_name and finding.sure):
        return finding
    stem = re.escape(finding.module.partition(".so")[0])
    for distribution in survey.owners.by_name.values():
        is_another = distribution.package.conda_name and distribution.package != finding.package
        if is_another and re.search(rf"\n(\.\./)+(lib/)?{stem}\.so\.\d", distribution.listing):
            provider = distribution.package
            wanted = f"{finding.symbol} of {finding.module}" if is_too_old else finding.module
            return finding._replace(
                message=f"{finding.package} needs {wanted}, which {provider} does not have",
                severity=ERROR if is_too_old else WARNING,
                provider=provider,
                advice="",
            )
    return finding


def with_its_supplier(note: Finding, fault: Finding, context: LintContext) -> Iterator[Finding]:
    """Yield lint's note on a missing library or program with its severity and cure, unless the file sees to it."""
    needs = fault.rule.needs if fault.rule else ()
    provider = context.book.find_provider(needs[0].name) if needs else None
    note = note._replace(message=_reworded(note.message, "no resolved package ships"))
    if not provider:
        yield from _untabled(note, fault, context)
    elif _is_listed(provider, context):
        return
    elif context.manifest.image and provider.name in context.book.providers:
        yield from _in_image(note, fault, provider, context)
    else:
        yield _on_host(note, fault, provider, context)


def advice_for_the_host(provider: Provider, platform: str) -> str:
    """Return which package of a platform's usual package manager meets a need, or "" if the table names none."""
    manager = managers_on(platform)[0]
    if manager == "brew" and provider.variable in ("CC", "CXX"):
        return "on the host, run `xcode-select --install`"
    return f"on the host, install {provider.system[manager]} ({manager})" if manager in provider.system else ""


def _reworded(message: str, lack: str) -> str:
    """Return a message that says `lack` in place of saying that this machine lacks a library or a program.

    Lint has not looked at any machine.
    """
    for words in ("the loader would not find", "this machine lacks", "no resolved package ships"):
        message = message.replace(f"which {words}", f"which {lack}")
    return message


def _is_listed(provider: Provider, context: LintContext) -> bool:
    """Return whether the file installs a package that meets a need, although its files may not have been read."""
    packages = context.solution.packages if context.solution else {}
    patterns = [provider.conda_package(context.platform), *context.book.assumptions.provides.get(provider.name, ())]
    names = [package.conda_name for package in packages.values()]
    has_wheel = provider.wheel in packages and not provider.is_a_dll  # Python does not search where a wheel puts a DLL
    return has_wheel or any(fnmatch(name, each) for name in names for each in patterns if each)


def _untabled(note: Finding, fault: Finding, context: LintContext) -> Iterator[Finding]:
    """Yield the finding for a library that the provider table does not know, such as one of CUDA's."""
    tables = context.book.cuda
    major = tables.major_of([fault.module])
    if not major:
        yield note
        return
    if tables.knows(fault.package.name):  # the checks of the CUDA stack answer for it
        return
    image = context.manifest.image
    toolkit = context.container.toolkit if image and image.is_final else None
    if toolkit and toolkit.partition(".")[0] == str(major):
        return
    note = note._replace(advice=f"install the libraries of CUDA {major}, or take a build for the CUDA that you have")
    if toolkit is not None and fault.sure and not may_get_more(context):
        note = note._replace(severity=ERROR, message=_reworded(note.message, f"{context.container.name} lacks"))
    yield note


def _in_image(note: Finding, fault: Finding, provider: Provider, context: LintContext) -> Iterator[Finding]:
    """Yield the finding for a need of a Dockerfile's last stage, unless its image or one of its lines meets it."""
    manifest = context.manifest
    container = context.container
    has = container.has(provider.name)
    if has or not (manifest.image and manifest.image.is_final):
        return
    name = container.package_for(provider.name)
    note = note._replace(advice=name and f"{'apk add' if container.is_musl else 'apt-get install'} {name}")
    if has is None or not fault.sure:
        yield note._replace(message=_reworded(note.message, f"{container.name} may lack"))
        return
    yield note._replace(
        message=_reworded(note.message, f"{container.name} lacks"),
        severity=ERROR if fault.code == MISSING_LIBRARY else WARNING,
        fix=fix(edits.add_system_package(manifest, container, name, None) if name else None, safe=True),
    )


def _on_host(note: Finding, fault: Finding, provider: Provider, context: LintContext) -> Finding:
    """Return the finding for a need that conda could meet, or that only the host can."""
    manifest = context.manifest
    name = provider.conda_package(context.platform)
    if fault.advice and not (name and manifest.is_environment and manifest.conda):  # for a DLL or a dylib
        return note
    if not (name and manifest.is_environment and manifest.conda):
        return note._replace(advice=advice_for_the_host(provider, context.platform))
    is_on_desktops = provider.name.startswith(tuple(context.book.table("signatures")["system"]["desktop"]))
    is_likely = fault.sure and not (provider.prefer_host or is_on_desktops or fault.package.conda_name)
    return note._replace(
        severity=WARNING if is_likely else NOTE,
        advice=f"add `{name}{provider.versions}` to the conda packages",
        fix=fix(edits.add_after(manifest.conda[-1], name + provider.versions), safe=is_likely),
    )
