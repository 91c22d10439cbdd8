"""This tool updates the linter's summary of the index: ./dev python tools/releases.py [NEW-PACKAGE ...]

It adds the rows of each new package to metadata/releases.toml, sets `musl` for all, and rewrites `latest` in
assumptions.toml. A row's `requires` and a package's `compiler` are not generated.
"""

from __future__ import annotations

import json
import re
import sys
from itertools import groupby
from typing import Any, Iterator

from unstated.base.storage import METADATA
from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.model.versions import NEWEST, contains, parse_version
from unstated.workflows.setup.date_and_python import later, today
from unstated.workflows.target import sound_rulebook

PLATFORMS = {
    "linux-64": r"manylinux.*x86_64",
    "linux-aarch64": r"manylinux.*aarch64",
    "osx-64": r"macosx.*(x86_64|universal2|intel)",
    "osx-arm64": r"macosx.*(arm64|universal2)",
    "win-64": r"win_amd64",
}


def by_release(files: list[File]) -> dict[str, list[File]]:
    """Group a package's files by release, oldest first, without pre-releases and yanked files."""
    kept = (file for file in files if not file.yanked and not parse_version(file.version).is_prerelease)
    ordered = sorted(kept, key=lambda file: parse_version(file.version))
    return {str(key): list(group) for key, group in groupby(ordered, lambda file: parse_version(file.version))}


def described(files: list[File], *, is_open: bool) -> dict[str, Any]:
    """Return the table's row for one release's files, without the row's range."""
    tags = [tag for file in files for tag in file.tags if tag.interpreter[:2] in ("cp", "py")]
    platforms = [name for name, p in PLATFORMS.items() if any(re.fullmatch(f"{p}|any", tag.platform) for tag in tags)]
    minors = [int(tag.interpreter[3:]) for tag in tags if re.fullmatch(r"cp3\d+", tag.interpreter)]
    is_open = is_open or any(tag.abi == "abi3" or tag.interpreter == "py3" for tag in tags)
    python = f">=3.{min(minors)}{'' if is_open else f',<3.{max(minors) + 1}'}" if minors else ""
    row: dict[str, Any] = {"python": python} if python else {}
    if len(platforms) < len(PLATFORMS):
        row["platform"] = platforms
    return {**row, "sdist": True} if any(not file.is_wheel for file in files) else row


def rows(releases: dict[str, list[File]]) -> Iterator[str]:
    """Yield the table's lines for a package's releases since 2018, or else for its last release."""
    last = [*releases][-1]
    is_alive = releases[last][0].uploaded > later(today().isoformat(), -365)
    recent = [version for version, files in releases.items() if files[0].uploaded >= "2018" or version == last]
    runs = groupby(recent, lambda version: described(releases[version], is_open=is_alive and version == last))
    firsts = [(next(versions), row) for row, versions in runs]
    for (first, row), end in zip(firsts, [*(f",<{version}" for version, _ in firsts[1:]), ""]):
        fields = {"versions": f">={first}{end}", **row}
        yield f"  {{ {', '.join(f'{key} = {json.dumps(value)}' for key, value in fields.items())} }},\n"


def musl(releases: dict[str, list[File]]) -> str:
    """Return the line of a package's `musl` key.

    There is none if the package has always been pure, or has no wheels.
    """
    platforms = {version: {tag.platform for file in files for tag in file.tags} for version, files in releases.items()}
    unfit = [v for v, each in platforms.items() if each and not any(re.match("any|musllinux.*x86_64", p) for p in each)]
    after = [version for version in platforms if unfit and parse_version(version) > parse_version(unfit[-1])]
    fit = [version for version in platforms if any(p.startswith("musl") for p in platforms[version])] or after
    if not unfit:
        return ""
    return f'musl = ">={fit[0]}"\n' if after else "musl = false\n"


def main() -> None:
    """Rewrite the tables. The index is asked only for the packages that the tables or the rules are about."""
    book = sound_rulebook()
    index, path = Index(book.settings.cache_dir), METADATA / "releases.toml"
    head, *parts = re.split(r"(?m)^\[([\w-]+)\]\n", re.sub(r"(?m)^musl = .*\n", "", path.read_text() + "\n"))
    tables = dict(zip(parts[::2], parts[1::2]))
    for name in sorted({*tables, *sys.argv[1:]}):
        releases = by_release(index.files(name))
        head += f"[{name}]\n{musl(releases)}" + (tables.get(name) or f"rows = [\n{''.join(rows(releases))}]\n\n")
    path.write_text(head.rstrip() + "\n")
    ending = [rule for rule in book.all_rules() if not contains(rule.versions, NEWEST) and not rule.urls]
    newest = {name: [*by_release(index.files(name))][-1:] for name in sorted({rule.package for rule in ending})}
    latest = {rule.package: each for rule in ending for each in newest[rule.package] if contains(rule.versions, each)}
    lines, path = "".join(f'{name} = "{each}"\n' for name, each in latest.items()), METADATA / "assumptions.toml"
    path.write_text(re.sub(r"(?<=\[latest\]\n)(.+\n)+", lines, path.read_text()))


if __name__ == "__main__":
    main()
