"""Whether the indexes and channels that a file names can serve its packages."""

from __future__ import annotations

import re
from fnmatch import fnmatch
from typing import Iterator

from unstated.facts.manifests.entries import COPIED
from unstated.model.facts import Package
from unstated.model.findings import WARNING, Code, Finding, fix
from unstated.workflows.lint import edits
from unstated.workflows.lint.context import LintContext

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
    """Findings for packages that the file's indexes or channels can't serve."""
    options, tables = context.manifest.index_options(), context.book.cuda
    wanted = [entry for entry in context.pip_entries if not entry.location]
    for entry in wanted if not options else ():
        label = re.search(r"==[^,]*\+([\w.]+)", entry.versions)
        vendor = tables.index_of(context.key(entry))
        if label:
            line = (
                f"--extra-index-url {vendor.address({}, variant=label.group(1), cuda_major='')}"
                if vendor and not vendor.follows
                else ""
            )
            yield LOCAL_VERSION.at(
                entry.place,
                f"PyPI has no +{label.group(1)} build of {entry.name}, and the file names no other index",
                error=f"No matching distribution found for {entry.name}{entry.versions}",
                advice=f"add `{line}`" if line else "add its vendor index, with --extra-index-url or --find-links",
                fix=fix(edits.add_after(entry, line), safe=False) if line else None,
            )
    main = {entry.step: (entry, option.value) for entry, option in options if option.name == "--index-url"}
    widened = {COPIED, *(entry.step for entry, option in options if option.name == "--extra-index-url")}
    for entry, url in (pair for step, pair in main.items() if step not in widened):
        vendor = next((index for index in tables.indexes if index.base in url), None)
        together = (other for other in wanted if other.step == entry.step)
        others = [other.name for other in together if vendor and context.key(other) not in vendor.packages]
        others = [name for name in others if name.lower() not in context.pitfalls["beside_torch"]]
        if others:
            yield REPLACED_INDEX.at(
                entry.place,
                f"this replaces PyPI for the whole {'command' if entry.step else 'file'}, "
                f"and is no place to find {', '.join(others[:3])}",
                error=f"No matching distribution found for {others[0]}",
                advice="use --extra-index-url",
                fix=fix(edits.replace(entry, f"--extra-index-url {url}"), safe=False),
            )
    yield from _absent_builds(context, {step for step in main if step not in widened})
    yield from _channels(context)


def _absent_builds(context: LintContext, confined: set[int]) -> Iterator[Finding]:
    """`confined` are the steps that have only a vendor's index."""
    for entry in context.pip_entries:
        key, pin = context.key(entry), re.fullmatch(r"==([\d.]+)(?:\+(cu\d+))?", entry.versions)
        vendor = context.book.cuda.index_of(key)
        if not pin or not vendor or vendor.follows or entry.location:
            continue
        own = (
            v
            for line, url, v in context.cuda_indexes
            if line.step == entry.step and url.rstrip("/").endswith(f"whl/{v}")
        )
        wanted = pin[2] or (next(own, "") if entry.step in confined else "")
        offered = context.book.cuda.variants(Package(key, pin[1]), context.platform)
        if wanted.startswith("cu") and offered and wanted not in offered:
            yield ABSENT_BUILD.at(
                entry.place,
                f"{entry.name} {pin[1]} has no {wanted} build; it has {', '.join(offered)}",
                error=f"No matching distribution found for {entry.name}{entry.versions}",
            )


def _channels(context: LintContext) -> Iterator[Finding]:
    manifest = context.manifest
    named = " ".join([*manifest.channels, *(entry.channel for entry in manifest.conda)])
    channels = set(re.split(r"[\s/]", named))
    for row in context.pitfalls["channels"] if manifest.is_environment else ():
        for entry in manifest.conda if channels.isdisjoint(row["channels"]) else ():
            if not entry.channel and not entry.location and any(fnmatch(entry.name, name) for name in row["names"]):
                yield MISSING_CHANNEL.at(
                    entry.place,
                    f"{entry.name} is on none of the file's channels",
                    WARNING,
                    error="PackagesNotFoundError",
                    advice=f"add the channel {row['channels'][0]}",
                )
