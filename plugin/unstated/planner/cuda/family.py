"""This module pairs a package with the leader that it is compiled against, in both release and variant.

For example, torchvision is a follower, and torch is its leader.
"""

from __future__ import annotations

import re
from typing import Callable, Iterator, NamedTuple

from unstated.model.cuda import CPU, ROCM, variant_for, variant_of
from unstated.model.cuda_rows import VendorIndex
from unstated.model.facts import Facts, Package
from unstated.model.rules import CudaTopic, Rule
from unstated.model.specs import Spec
from unstated.model.versions import minor, overlap, parse_version
from unstated.planner.knowledge import Knowledge


class BrokenPair(NamedTuple):
    """A broken pair is a request in which no release of a package, such as torchvision, fits the requested torch.

    torch stands here for whichever package the first one is compiled against.
    """

    built_for: Spec  # the leader's release that the package's newest admitted release was compiled against
    fitting: str  # the newest range of the package that would go with the leader, or ""


def broken_pair(name: str, asked: Callable[[str], str], book: Knowledge) -> BrokenPair | None:
    """Return why no resolve can pair a package with the one that it is compiled against, or None if one can.

    `asked` gives the requested range of a package. `family_rules` judges the releases that a resolve has chosen.
    """
    leaders = book.cuda.leaders(name, asked(name))
    if not leaders or any(overlap(spec.versions, asked(spec.name)) for spec in leaders):
        return None
    built_for = leaders[-1]
    fitting = book.cuda.followers(name, asked(built_for.name))
    return BrokenPair(built_for, fitting[-1] if fitting else "")


def foreign_release(page: str, vendor: VendorIndex, asked: Callable[[str], str]) -> str:
    """Return the torch release that a vendor's page is built for, if the request excludes that release, or else "".

    The release is a minor version, such as 2.1. torch stands for whichever package the vendor's builds are compiled
    against.
    """
    found = re.search(rf"{vendor.follows}-?(\d+\.\d+)", page) if vendor.follows and vendor.base in page else None
    return found[1] if found and not overlap(f"=={found[1]}.*", asked(vendor.follows)) else ""


def family_rules(package: Package, facts: Facts, book: Knowledge) -> Iterator[Rule]:
    """Yield a rule if a package does not fit the release or CUDA build of the package that it is compiled against."""
    wanted, source = book.cuda.leader(package) or (None, "")
    leader = facts.packages.get(wanted.name) if wanted else None
    if not wanted or not leader:
        return
    name = package.name
    release = parse_version(package.version).public
    rule = CudaTopic.PAIR.rule(name, "", source, f"=={release}")
    if not facts.has(wanted):
        yield rule._replace(why=f"Each release is compiled against one release of {leader.name}.", constrains=(wanted,))
        return
    variant = variant_to_take(package, leader, facts, book)
    if not variant:
        return
    offered = book.cuda.variants(package, facts.platform)
    if variant in offered or variant.startswith(ROCM):
        bound = Spec(name, f"=={release}+{variant}")
    else:  # the leader must come to it
        shared = [each for each in book.cuda.variants(leader, facts.platform) if each == _variant(package, facts, book)]
        public = parse_version(leader.version).public
        bound = Spec(leader.name, f"=={public}+{shared[0]}" if shared else f"<{minor(public)}")
    why = f"Its {_variant(package, facts, book)} build can't be imported beside the {variant} build of {leader.name}."
    yield rule._replace(why=why, constrains=(bound,), soft=True)


def variant_to_take(package: Package, leader: Package, facts: Facts, book: Knowledge) -> str:
    """Return the CUDA variant, such as cu121, that a package must have to go with `leader`, or "" if its own will do.

    `leader` is the package that it is compiled against. A CPU build goes with any variant.
    """
    ours = _variant(package, facts, book)
    theirs = _variant(leader, facts, book)
    compared = book.cuda.compares(package)
    if not compared or not leader.is_wheel or ours in (CPU, theirs) or not theirs.startswith(("cu1", CPU, ROCM)):
        return ""
    is_same_major = ours.startswith("cu") and ours[:4] == theirs[:4]
    is_unknown = parse_version(leader.version).is_prerelease or not ours.startswith(("cu1", ROCM))
    return "" if is_unknown or (compared == "major" and is_same_major) else theirs


def _variant(package: Package, facts: Facts, book: Knowledge) -> str:
    """Return a package's CUDA variant, such as cu121 or cpu, even if its version has no `+cu121` to say so."""
    build = book.cuda.build_of(package, facts.platform)
    return variant_for(build.cuda) if build else variant_of(package) or CPU
