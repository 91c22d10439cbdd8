"""This tool reads from the main index's wheels which GPUs they have code for.

Run it as `./dev python tools/architectures.py [OPTIONS]`. It takes one wheel of each minor release that
metadata/cuda/builds.toml lists, and fetches only that wheel's main library.
"""

from __future__ import annotations

import argparse
import json
import sys
import zipfile
from collections import Counter
from fnmatch import fnmatch
from itertools import groupby
from shutil import copyfileobj
from typing import Any, Iterator

from unstated.base.storage import METADATA, scratch_folder
from unstated.facts.index.client import Index
from unstated.facts.index.files import File, releases
from unstated.facts.machine.fatbin import read_fatbins, usual
from unstated.model.architectures import Architectures
from unstated.model.cuda import variant_for
from unstated.model.facts import Package
from unstated.model.pythons import PYTHONS
from unstated.model.versions import clauses, contains, minor, parse_version
from unstated.rulebook import Rulebook
from unstated.workflows.target import sound_rulebook

TABLE = METADATA / "cuda" / "wheels.toml"
HEAD = "# Written by tools/architectures.py, from the fat binaries in wheels. architectures.toml has the columns.\n"
PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
Row = dict[str, Any]


def wheels(index: Index, name: str, platform: str) -> list[File]:
    """Return a package's last wheel of each minor release for a platform, the oldest first."""
    files = [file for file in index.files(name) if file.is_wheel]
    found = {file.version: file for python in PYTHONS for file in releases(files, platform, python)}
    ordered = sorted(found.values(), key=lambda file: parse_version(file.version))
    return [[*group][-1] for _, group in groupby(ordered, lambda file: minor(file.version))]


def architectures_in(index: Index, file: File, pattern: str) -> Architectures:
    """Return the architectures of those libraries in a wheel whose paths match a pattern."""
    fatbins: Counter[Architectures] = Counter()
    with index.opened(file) as stream, zipfile.ZipFile(stream) as wheel, scratch_folder() as folder:
        for name in (name for name in wheel.namelist() if fnmatch(name, pattern)):
            with wheel.open(name) as member, (folder / "library").open("wb") as copy:
                copyfileobj(member, copy, 1 << 25)
            fatbins += read_fatbins(folder / "library")
    return usual(fatbins)


def read_rows(book: Rulebook, name: str, known: list[Row], *, again: bool) -> Iterator[Row]:
    """Yield a package's rows for the table.

    A wheel that one of the `known` rows came from is read only with `again`.
    """
    index = Index(book.settings.cache_dir)
    for platform in PLATFORMS:
        for file in wheels(index, name, platform):
            build, version = book.cuda.build_of(Package(name, file.version), platform), parse_version(file.version)
            versions = f">={first_like(book, name, file)},<{version.major}.{version.minor + 1}"
            old = next((row for row in known if (row["versions"], row["platform"]) == (versions, [platform])), None)
            if old and not again and old["source"].endswith(f" {file.version}"):
                yield old
            elif build and contains(book.table("cuda/builds")[name].get("read", ""), file.version):
                found = architectures_in(index, file, book.cuda.kernels(name))
                row = {"versions": versions, "platform": [platform], "variant": variant_for(build.cuda)}
                row.update(sass=" ".join(found.sass), ptx=" ".join(found.ptx), ptx_cuda=found.cuda)
                print(f"{file.filename}: {found}", file=sys.stderr)
                if found.sass or found.ptx:
                    yield {**row, "source": f"the wheel of {file.version}"}


def first_like(book: Rulebook, name: str, file: File) -> str:
    """Return the first version built like a wheel: the start of its minor release, unless the build scripts changed."""
    rows = book.table("cuda/architectures").get(name, {}).get("rows", ())
    edges = [edge for row in rows for _, edge in clauses(row["versions"]) if contains(f">={edge}", file.version)]
    return max([minor(file.version), *edges], key=parse_version)


def as_toml(table: dict[str, list[Row]]) -> str:
    """Return the table as TOML, with one row to a line."""
    lines = [HEAD]
    for name, rows in sorted(table.items()):
        inline = (", ".join(f"{key} = {json.dumps(value)}" for key, value in row.items()) for row in rows)
        lines += [f"[{name}]", "rows = [", *(f"  {{ {row} }}," for row in inline), "]", ""]
    return "\n".join(lines)


def main() -> int:
    """Rewrite the table. With --check, write nothing, and return 1 if the table has drifted from the index."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help="default: all that have a `kernels` pattern")
    parser.add_argument("--check", action="store_true", help="print the rows that are new or differ; write nothing")
    parser.add_argument("--again", action="store_true", help="also read the wheels that the table has seen")
    arguments, book = parser.parse_args(), sound_rulebook()
    table, drift = {name: entry["rows"] for name, entry in book.table("cuda/wheels").items()}, {}
    for name in arguments.packages or filter(book.cuda.kernels, book.table("cuda/builds")):
        rows = list(read_rows(book, name, table.get(name, []), again=arguments.again))
        facts = [{**row, "source": ""} for row in table.get(name, [])]
        new = [row for row in rows if {**row, "source": ""} not in facts]
        if new:
            drift[name] = new
        table[name] = rows
        if not arguments.check:
            TABLE.write_text(as_toml(table))
    print(as_toml(drift) if drift else "The table agrees with the index.")
    return int(arguments.check and bool(drift))


if __name__ == "__main__":
    sys.exit(main())
