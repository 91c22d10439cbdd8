"""This module looks a project's pins up on its indexes before any resolve, and corrects those that can't be had."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterable

from unstated.base.console import without_secrets
from unstated.facts.index.client import ABSENT_AT_A_VENDOR, Unreachable
from unstated.facts.index.files import File, releases
from unstated.installers.addresses import at
from unstated.installers.failures import Unavailable
from unstated.installers.uv.origins import matching
from unstated.model.specs import Spec
from unstated.model.versions import parse_version
from unstated.workflows.setup.requirements import Requirements, is_pin


def drop_unreachable_vendors(requirements: Requirements) -> None:
    """Drop each vendor's index that does not answer, as pip would.

    That is safe because a vendor's index has no private packages, which a public package of the same name could
    replace. A machine with a GPU keeps the index if a pin names one of its builds.
    """
    repositories = requirements.repositories
    name = next(iter(requirements.pip), "")
    entries = [entry for named in requirements.pip.values() for entry in named]
    names_a_build = any("+" in entry.versions for entry in entries)
    if not name or any(entry.index for entry in entries) or (names_a_build and requirements.has_gpu):
        return
    vendors = [each for each in repositories.shared if each.absent == ABSENT_AT_A_VENDOR and not each.is_default]
    for each in vendors:
        try:
            repositories.index.files_now_at(each.page(name), name, each.absent)
        except Unreachable as outage:
            repositories.ordered.remove(each)
            requirements.depart(f"went on without a vendor's builds: {outage}")


def check_pins(requirements: Requirements) -> None:
    """Look up each pin on the index, and correct the pins that can't be had.

    The resolver reports what is wrong with the other requirements.
    """
    for name in requirements.pip:
        requirements.tie(name)
    pins = [spec for spec in requirements.specs if is_pin(spec.versions)]
    requirements.repositories.fetch(spec.name for spec in pins)
    for spec in pins:
        if spec.name not in requirements.pip:  # an earlier pin of the same package has had it left out
            continue
        files = requirements.files_of(spec)
        public = spec.versions.partition("+")[0]
        if not files:
            _take_nearest(requirements, spec)
        elif requirements.hashes(spec.name) is not None:
            _tie_by_hash(requirements, spec)
        elif _lacks_the_build(requirements, spec, files):
            first = requirements.pip[spec.name][0]
            requirements.pip[spec.name] = [replace(first, versions=public)]
            requirements.depart(f"took {first.name}{public}: no index that answers has {spec.versions[2:]}", first)
        elif not requirements.is_firm(spec.name) and not any(_can_serve(requirements, file, public) for file in files):
            requirements.loosen(spec.name, f"it has no build for {requirements.platform}")


def _lacks_the_build(requirements: Requirements, spec: Spec, files: list[File]) -> bool:
    """Return whether a pin names a vendor's build, such as `+cu111`, where only the plain release is to be had."""
    is_vendors = re.search(r"\+(pt\d+)?(cu|cpu|rocm)", spec.versions)
    is_free = not requirements.is_firm(spec.name) or requirements.pip[spec.name][0].is_alone
    return bool(is_vendors) and is_free and not any(spec.contains(file.version) for file in files)


def _can_serve(requirements: Requirements, file: File, versions: str) -> bool:
    """Return whether a file can be installed on this platform, under at least one Python that it may support."""
    return not file.is_wheel or any(
        releases([file], requirements.platform, python, versions) for python in _pythons_of(file)
    )


def _tie_by_hash(requirements: Requirements, spec: Spec) -> None:
    """Take a package only from the first index that has a file with one of its hashes.

    This comes before any resolve, which might build an sdist that has another hash.
    """
    listing = requirements.repositories.listing(spec.name)
    hashes = requirements.hashes(spec.name) or ()
    differ = requirements.repositories.own_files(spec.name)  # then their order decides; copies give way to the default
    for repository, files in sorted(listing.items(), key=lambda item: not (differ or item[0].is_default)):
        if matching([file for file in files if spec.contains(file.version)], hashes, requirements.repositories):
            if len(listing) > 1:
                requirements.repositories.ties[spec.name] = repository
            return
    raise Unavailable(at(requirements.pip[spec.name][0].place, f"no file of {spec} has a hash that is listed here"))


def _take_nearest(requirements: Requirements, spec: Spec) -> None:
    """Replace a pin that the index lacks with the nearest release, or leave the package out.

    The pin may be conda's `1.2.3` for the index's `1.2.3.post1`, or a release that has been deleted.
    """
    first = requirements.pip[spec.name][0]
    asked = parse_version(spec.versions.lstrip("="))
    if requirements.is_firm(spec.name) or requirements.sources.has_private:
        tied = [requirements.repositories.ties[spec.name]] if spec.name in requirements.repositories.ties else []
        asked_at = ", ".join(without_secrets(each.written) for each in tied or requirements.repositories.shared)
        raise Unavailable(at(first.place, f"{spec} is not at {asked_at or 'any index'}"))
    files = [file for file in requirements.repositories.files(spec.name) if not file.yanked]
    final = sorted({version for file in files if not (version := parse_version(file.version)).is_prerelease})
    # A far release of a name that no table knows may well be a namesake of somebody's private package.
    is_known = spec.name in requirements.tabled or requirements.book.rules_for(spec.name)
    near = [each for each in final if is_known or (*each.release, 0)[:2] == (*asked.release, 0)[:2]]
    if near:
        nearest = next((each for each in near if each > asked), near[-1])
        requirements.pip[spec.name] = [replace(first, versions=f"=={nearest}")]
        requirements.depart(f"took {first.name} {nearest}: the index has no {asked}", first)
    else:
        lacked = "that release" if final else "it"
        requirements.leave_out(spec.name, f"left out {first.name}: the index does not have {lacked}")


def _pythons_of(file: File) -> Iterable[str]:
    """Return the Pythons that a wheel's tags name, or a few likely Pythons if they name none."""
    found = {f"3.{tag.interpreter[3:]}" for tag in file.tags if re.fullmatch(r"cp3\d+", tag.interpreter)}
    return found or ("3.7", "3.10", "3.13")
