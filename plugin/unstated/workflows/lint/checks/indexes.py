"""These checks tell whether the indexes and channels that a file names can serve the file's packages."""

from __future__ import annotations

import re
from typing import Iterator

from unstated.facts.manifests.entries import COPIED, Entry
from unstated.model.facts import Package
from unstated.model.findings import Code, Finding, fix
from unstated.model.obstacles import Kind
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits

LOCAL_VERSION = Code(
    "U120",
    "local-version-without-index",
    """PyPI takes no version with a `+`, so `torch==2.1.2+cu118` is found only on its vendor index, and the file
    names none. The fix adds that index. It is unsafe, since pip then consults it for every package.""",
)
REPLACED_INDEX = Code(
    "U121",
    "replaced-index",
    """`--index-url` replaces PyPI for the whole file, wherever the line stands, and a vendor index holds little but
    its own packages. The fix, which is unsafe, makes it `--extra-index-url`.""",
)
MISSING_CHANNEL = Code(
    "U122",
    "missing-channel",
    """The package is on none of the file's channels. It installs only for those whose own .condarc adds the right
    one.""",
)
ABSENT_BUILD = Code(
    "U123",
    "absent-build",
    """A vendor builds each release for a few versions of CUDA, and this one is not among them: the cu121 index ends at
    torch 2.5.1.""",
)


def check(context: LintContext) -> Iterator[Finding]:
    """Yield findings for the packages that the file's indexes or channels can't serve."""
    options = context.manifest.index_options()
    wanted = [entry for entry in context.pip_entries if not entry.location]
    if not options:
        for entry in wanted:
            yield from _local_version(entry, context)
    widened = {COPIED, *(entry.step for entry, option in options if option.name == "--extra-index-url")}
    only_index = {
        entry.step: (entry, option.value)
        for entry, option in options
        if option.name == "--index-url" and entry.step not in widened
    }
    for entry, url in only_index.values():
        yield from _replaced_index(entry, url, [other for other in wanted if other.step == entry.step], context)
    yield from _absent_builds(context, set(only_index))
    yield from _channels(context)


def _local_version(entry: Entry, context: LintContext) -> Iterator[Finding]:
    label = re.search(r"==[^,]*\+([\w.]+)", entry.versions)
    if not label:
        return
    advice, change = "add its vendor index, with --extra-index-url or --find-links", None
    vendor = context.book.cuda.index_of(context.key(entry))
    if vendor and not vendor.follows:
        line = f"--extra-index-url {vendor.address({}, variant=label[1], cuda_major='')}"
        advice, change = f"add `{line}`", fix(edits.add_after(entry, line), safe=False)
    yield LOCAL_VERSION.at(
        entry.place,
        f"PyPI has no +{label[1]} build of {entry.name}, and the file names no other index",
        error=f"No matching distribution found for {entry.name}{entry.versions}",
        advice=advice,
        fix=change,
    )


def _replaced_index(entry: Entry, url: str, together: list[Entry], context: LintContext) -> Iterator[Finding]:
    """Yield a finding if `url` is a vendor's index, and lacks some of the packages that are installed from it."""
    vendor = next((index for index in context.book.cuda.indexes if index.base in url), None)
    if not vendor:
        return
    others = [other.name for other in together if context.key(other) not in vendor.packages]
    others = [name for name in others if name.lower() not in context.book.assumptions.beside_torch]
    if others:
        yield REPLACED_INDEX.at(
            entry.place,
            f"this replaces PyPI for the whole {'command' if entry.step else 'file'}, "
            f"and is no place to find {', '.join(others[:3])}",
            error=f"No matching distribution found for {others[0]}",
            advice="use --extra-index-url",
            fix=fix(edits.replace(entry, f"--extra-index-url {url}"), safe=False),
        )


def _absent_builds(context: LintContext, confined: set[int]) -> Iterator[Finding]:
    """Yield a finding for each pinned release that its vendor has not built for the CUDA that is asked for.

    `confined` are the steps that have only a vendor's index.
    """
    for entry in context.pip_entries:
        key, pin = context.key(entry), re.fullmatch(r"==([\d.]+)(?:\+(cu\d+))?", entry.versions)
        vendor = context.book.cuda.index_of(key)
        if not pin or not vendor or vendor.follows or entry.location:
            continue
        release, wanted = pin[1], pin[2] or ""
        if not wanted and entry.step in confined:
            indexes = [index for index in context.cuda_indexes if index.entry.step == entry.step]
            wanted = next(
                (index.variant for index in indexes if index.url.rstrip("/").endswith(f"whl/{index.variant}")), ""
            )
        offered = context.book.cuda.variants(Package(key, release), context.platform)
        if wanted.startswith("cu") and offered and wanted not in offered:
            yield ABSENT_BUILD.at(
                entry.place,
                f"{entry.name} {release} has no {wanted} build; it has {', '.join(offered)}",
                error=f"No matching distribution found for {entry.name}{entry.versions}",
            )


def _channels(context: LintContext) -> Iterator[Finding]:
    for entry in context.manifest.conda:
        if entry.channel or entry.location:
            continue
        for obstacle in context.obstacles_to(entry, Kind.MISSING_CHANNEL):
            yield MISSING_CHANNEL.at(
                entry.place,
                f"{entry.name} is on none of the file's channels",
                obstacle.severity,
                error="PackagesNotFoundError",
                advice=f"add the channel {obstacle.channels[0]}",
            )
