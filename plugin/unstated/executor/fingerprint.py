"""A name for everything that a step's or a build's result depends on."""

from __future__ import annotations

import platform
import re
from pathlib import Path
from typing import Iterable

from unstated.base.storage import digest, read_text
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.needs import program_version
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.rules import Rule
from unstated.model.specs import Need
from unstated.model.versions import minor

# A user who sets these means to change what a compiler makes.
_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "TORCH_CUDA_ARCH_LIST", "CUDA_HOME")


def fingerprint(session: Session, recipe: object, against: Iterable[str]) -> str:
    """When this changes, the result in the environment is stale."""
    facts = session.snapshot.facts
    packages = [_identity(session, facts.packages[name]) for name in sorted(set(against)) if name in facts.packages]
    return digest([recipe, packages, facts.platform, minor(facts.python or "")])


def cache_key(session: Session, stale_with: object, needs: Iterable[Need]) -> str:
    """Another compiler does not spoil what is installed, but what it makes is kept apart."""
    prefix = str(session.environment.prefix)
    flags = [session.runner.variables.get(name, "").replace(prefix, "") for name in _COMPILER_VARIABLES]
    found = {need: session.snapshot.needs.find(need) for need in needs}
    versions = [
        [path.resolve().name, session.book.provider(need).kind == "program" and program_version(path)]
        for need, path in found.items()
        if path
    ]
    sides = (session.snapshot.needs.prefix_of(path) for path in found.values())  # what is linked to one has its address
    versions += [[str(side)] for side in sides if side and side != session.environment.prefix]
    # For builds with -march=native.
    processor = re.findall(r"^(?:flags|Features).*", read_text(Path("/proc/cpuinfo")), re.MULTILINE)[:1]
    return digest(
        [
            stale_with,
            flags,
            versions,
            processor,
            platform.libc_ver(),
            [each.name for each in session.snapshot.facts.ecosystems],
        ]
    )


def _identity(session: Session, package: Package) -> list[str]:
    """Two indexes can serve different builds under one version, so a wheel is also known by its files' hashes."""
    found = None if package.conda_name else distributions(session.environment).get(package.name)
    rows = read_text(found[1] / "RECORD").splitlines() if found else []
    own = sorted(row for row in rows if not row.startswith("..") and ".dist-info/" not in row and ".pyc," not in row)
    return [package.name, package.version, package.build, digest(own)]


def scripts_in(words: Iterable[str], rule: Rule) -> list[str]:
    """The text of the files that a rule brings along."""
    paths = (
        part.replace("{here}", str(rule.file.parent)) for word in words for part in word.split(";") if "{here}" in part
    )
    return [read_text(Path(path)) for path in paths]
