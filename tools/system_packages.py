"""This tool records which of Debian's packages meet each need, by asking the local apt.

Run it as `./dev python tools/system_packages.py`.
"""

from __future__ import annotations

import json
import re
import subprocess
import textwrap
from typing import Iterable

from unstated.base.storage import METADATA
from unstated.workflows.target import sound_rulebook

HEAD = """\
# Written by tools/system_packages.py, from Debian {release}'s index, for the packages that images.toml names.
# `brings` has those that meet each need, by themselves or by what they depend on, and `recommends` those that do so by
# what they recommend. A `known` package that is in neither does not meet it. Alpine's rows are not from an index.
"""
# The least that meets a need, where the provider table names more than that.
LEAST = {
    "cc": ["gcc", "clang"],
    "g++": ["g++", "clang"],
    "java": ["openjdk-17-jre-headless"],
    "libMagickWand-7.Q16HDRI.so.10": ["libmagickwand-6.q16-6"],
    "libmpi.so": ["libopenmpi3", "libmpich12"],
    "libodbc.so.2": ["libodbc2"],
    "mpicc": ["libopenmpi-dev", "libmpich-dev"],
    "mysql_config": ["libmariadb-dev"],
    "mysqlclient.pc": ["libmariadb-dev"],
    "pg_config": ["libpq-dev", "postgresql-common"],
    "pkg-config": ["pkgconf"],
}
ALPINE = {
    "cc": ["build-base", "alpine-sdk", "gcc", "g++", "clang"],
    "g++": ["build-base", "alpine-sdk", "g++", "clang"],
}
ALPINES_OTHERS = ["bash", "ca-certificates", "curl", "git", "jpeg-dev", "libffi-dev", "libpq", "libxml2-dev"]
ALPINES_OTHERS += ["libxslt-dev", "linux-headers", "make", "musl-dev", "openssl", "openssl-dev", "py3-pip", "python3"]
ALPINES_OTHERS += ["python3-dev", "tini", "tzdata", "wget", "zlib-dev"]


def index() -> dict[str, dict[str, list[str]]]:
    """Return the first choice of each relation of each Debian package.

    A virtual package with one provider depends on that provider.
    """
    text = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True).stdout
    found: dict[str, dict[str, list[str]]] = {}
    virtual: dict[str, dict[str, list[str]]] = {}
    for stanza in text.strip().split("\n\n"):
        fields = dict(re.findall(r"(?m)^(Package|Depends|Pre-Depends|Recommends|Provides): (.*)", stanza))
        names = {key: re.findall(r"(?:^|, )([\w.+-]+)", value) for key, value in fields.items()}
        found[fields["Package"]] = {**names, "Depends": [*names.get("Depends", ()), *names.get("Pre-Depends", ())]}
        for name in names.get("Provides", ()):
            virtual.setdefault(name, {"Depends": []})["Depends"].append(fields["Package"])
    return {**{name: row for name, row in virtual.items() if len(row["Depends"]) == 1}, **found}


def closure(name: str, packages: dict[str, dict[str, list[str]]], *relations: str) -> set[str]:
    """Return all the packages that are installed with a package, by following the given relations."""
    reached, pending = set(), [name]
    for each in pending:
        if each not in reached:
            reached.add(each)
            pending += [other for relation in relations for other in packages.get(each, {}).get(relation, ())]
    return reached


def row(key: str, names: Iterable[str]) -> str:
    """Return a key and its list as TOML."""
    text = f"{json.dumps(key)} = {json.dumps(list(names))}"
    return textwrap.fill(text, 120, subsequent_indent="  ", break_on_hyphens=False) + "\n"


def main() -> None:
    """Write the table for the needs that the shipped rules name."""
    book, packages = sound_rulebook(), index()
    images = book.table("images")
    needs = {
        need.name for rule in book.all_rules() for need in (*rule.needs, *(rule.build.needs if rule.build else ()))
    }
    least = {need: LEAST.get(need) or [book.providers[need].system["apt"]] for need in sorted(needs)}
    named = {*images["common"], *(name for image in images["image"] for name in image.get("packages", ()))}
    named |= {*(book.providers[need].system["apt"] for need in needs), *(n for each in least.values() for n in each)}
    known = sorted(named & packages.keys())
    always = {name: closure(name, packages, "Depends") for name in known}
    usually = {name: closure(name, packages, "Depends", "Recommends") - always[name] for name in known}
    with open("/etc/debian_version") as file:
        text = HEAD.format(release=file.read().partition(".")[0]) + "\n[apt]\n" + row("known", known)
    for title, table in (("brings", always), ("recommends", usually)):
        text += f"\n[apt.{title}]\n"
        text += "".join(row(need, [n for n in known if table[n].intersection(least[need])]) for need in least)
    text += f"\n[apk]\n{row('known', sorted({*ALPINES_OTHERS, *ALPINE['cc']}))}\n[apk.brings]\n"
    (METADATA / "system_packages.toml").write_text(text + "".join(row(*pair) for pair in ALPINE.items()))


if __name__ == "__main__":
    main()
