"""This module digests everything that the result of a step or a build depends on."""

from __future__ import annotations

import platform
import re
from pathlib import Path
from typing import Iterable, Mapping

from unstated.base.storage import digest, read_text
from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.needs import program_version
from unstated.model.facts import Package
from unstated.model.rules import Rule
from unstated.model.specs import Need
from unstated.model.versions import minor

# A user who sets these means to change what a compiler makes.
_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "TORCH_CUDA_ARCH_LIST", "CUDA_HOME")


def fingerprint(snapshot: Snapshot, recipe: object, against: Iterable[str]) -> str:
    """Return a digest of a recipe and of the packages that it builds against. A result with another digest is stale."""
    facts = snapshot.facts
    packages = [_identity(snapshot, facts.packages[name]) for name in sorted(set(against)) if name in facts.packages]
    return digest([recipe, packages, facts.platform, minor(facts.python or "")])


def cache_key(snapshot: Snapshot, variables: Mapping[str, str], stale_with: object, needs: Iterable[Need]) -> str:
    """Return the cache key for a build's or step's result: a digest of `stale_with`, the compiler and the CPU.

    A change of compiler does not make an installed result stale, but each compiler's results are cached separately.
    """
    prefix = str(snapshot.environment.prefix)
    flags = [variables.get(name, "").replace(prefix, "") for name in _COMPILER_VARIABLES]
    found = {need: snapshot.needs.find(need) for need in needs}
    versions = [
        [path.resolve().name, snapshot.book.provider(need).kind == "program" and program_version(path)]
        for need, path in found.items()
        if path
    ]
    sides = (snapshot.needs.prefix_of(path) for path in found.values())  # what is linked to one has its address
    versions += [[str(side)] for side in sides if side and side != snapshot.environment.prefix]
    # For builds with -march=native.
    processor = re.findall(r"^(?:flags|Features).*", read_text(Path("/proc/cpuinfo")), re.MULTILINE)[:1]
    return digest(
        [
            stale_with,
            flags,
            versions,
            processor,
            platform.libc_ver(),
            [each.name for each in snapshot.facts.ecosystems],
        ]
    )


def _identity(snapshot: Snapshot, package: Package) -> list[str]:
    """Return what identifies an installed package.

    Two indexes can serve different builds under one version, so this includes the hashes of a wheel's files.
    """
    found = None if package.conda_name else distributions(snapshot.environment).get(package.name)
    rows = read_text(found[1] / "RECORD").splitlines() if found else []
    own = sorted(row for row in rows if not row.startswith("..") and ".dist-info/" not in row and ".pyc," not in row)
    return [package.name, package.version, package.build or package.variant, digest(own)]


def scripts_in(words: Iterable[str], rule: Rule) -> list[str]:
    """Return the text of each script in a rule's folder that these words of a command name."""
    paths = (
        part.replace("{here}", str(rule.file.parent)) for word in words for part in word.split(";") if "{here}" in part
    )
    return [read_text(Path(path)) for path in paths]
