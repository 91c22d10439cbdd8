"""This module picks, among the files that could satisfy a requirement, the CUDA builds to offer to a resolver."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Callable, Iterable, Mapping, Sequence, TypeVar

from unstated.model.cuda import CPU, cuda_in, variant_of
from unstated.model.cuda_rows import VendorIndex
from unstated.model.facts import Facts, Gpu, Package
from unstated.model.specs import Spec
from unstated.model.versions import intersect, newest_in, parse_version
from unstated.planner.cuda.choices import CudaChoices
from unstated.planner.cuda.family import variant_to_take
from unstated.planner.cuda.stack import Fit, Neighbour, Verdict, conda_stack, judge, neighbours, unfit
from unstated.planner.knowledge import Knowledge

File = TypeVar("File")
# Lists one variant of a package on its vendor index. None means that this index is not to be had.
Lister = Callable[[VendorIndex, str, str], "Sequence[tuple[Package, File]] | None"]


class CudaCandidateFilter:
    """This filter narrows a package's files to the builds that suit the machine best.

    The filter is only a preference. If the request allows nothing better, unsuitable builds are offered too, and the
    rules then check the resolver's choice.
    """

    def __init__(self, facts: Facts, book: Knowledge, roots: Mapping[str, Spec], choices: CudaChoices) -> None:
        self._choices = choices
        self._facts = facts
        self._book = book
        self._roots = roots
        self._anchors = lru_cache(maxsize=None)(self._find_anchors)
        self._listed: dict[str, None] = {}  # the variants that a vendor has had

    def choose(
        self, spec: Spec, found: Sequence[tuple[Package, File]], lister: Lister[File], address_of: Callable[[File], str]
    ) -> list[File]:
        """Return the files to offer to the resolver for a spec.

        `found` holds all that the user's own indexes have of the package, whether or not `spec` admits it.
        """
        admitted = [entry for entry in found if spec.contains(entry[0].version)]
        pinned = re.search(r"==[^,]*\+([\w.]+)", spec.versions)
        if pinned:
            return [file for _, file in admitted or self._from_vendor(spec, pinned.group(1), lister)]
        if not self._book.cuda.knows(spec.name):  # a companion of a build that has come from its vendor
            return [file for _, file in self._first_from_vendor(spec, [*self._listed], lister) or admitted]
        if not admitted or not self._choices.is_enabled:
            return [file for _, file in admitted]
        has_cards = bool(self._facts.gpu() or self._facts.amd_cards())
        self._choices.has_narrowed |= has_cards or spec.name in self._choices.added
        following = self._following(spec, admitted, lister)
        wants_cpu = self._wants_cpu(admitted, address_of)
        parts = self._parts(spec, admitted)
        offered = following or [each for part in parts for each in self._widened(*part, lister, wants_cpu=wants_cpu)]
        best = min(self._verdict(package).fit for package, _ in offered)
        newest = _newest(admitted)
        if self._verdict(newest).fit > best:
            self._choices.passed_over[spec.name] = newest, self._verdict(newest).why
        elif variant_of(newest) == CPU and all(package != newest for package, _ in offered):
            self._choices.passed_over[spec.name] = newest, "can't use the GPU"
        return [file for package, file in offered if self._verdict(package).fit == best]

    def _wants_cpu(self, admitted: list[tuple[Package, File]], address_of: Callable[[File], str]) -> bool:
        """Return whether the user's indexes show a preference for CPU builds.

        They do if they include an index of CPU builds, or offer a CPU build that outranks the same release's GPU build.
        """
        labelled = [(variant_of(package), file) for package, file in admitted if variant_of(package)]
        if labelled and all(variant == CPU and "/cpu/" in address_of(file) for variant, file in labelled):
            return True
        newest = _newest(admitted)
        plain = newest._replace(version=parse_version(newest.version).public)
        return variant_of(newest) == CPU and any(each == plain and self._uses_the_gpu(each) for each, _ in admitted)

    def _uses_the_gpu(self, package: Package) -> bool:
        """Return whether the package's build runs on one of the machine's GPUs.

        A build with an unknown local version, such as a vendor's own, is assumed to run.
        """
        is_for_cpu = variant_of(package) == CPU or self._is_cpu_only(package)
        return not is_for_cpu and self._verdict(package).fit is not Fit.RUNS_NOWHERE

    def _parts(self, spec: Spec, admitted: list[tuple[Package, File]]) -> list[tuple[Spec, list[tuple[Package, File]]]]:
        """Split the files that the spec admits into groups, to each of which a vendor's builds are added separately.

        A package that is compiled against another, as torchvision is against torch, has one group for each release,
        since that other package decides which release is taken. Any other package has one group.
        """
        if not self._book.cuda.follows(spec.name) or not (self._facts.gpu() or self._facts.amd_cards()):
            return [(spec, admitted)]
        parts: dict[str, list[tuple[Package, File]]] = {}
        for entry in admitted:
            parts.setdefault(parse_version(entry[0].version).public, []).append(entry)
        return [(spec._replace(versions=f"=={release}"), entries) for release, entries in parts.items()]

    def _widened(
        self, spec: Spec, admitted: list[tuple[Package, File]], lister: Lister[File], *, wants_cpu: bool
    ) -> list[tuple[Package, File]]:
        """Return the files that the spec admits, together with the vendor's builds that are better.

        A CPU build that nobody asked for is the last resort.
        """
        others = admitted if wants_cpu else [entry for entry in admitted if variant_of(entry[0]) != CPU]
        if not self._facts.gpu():
            return self._for_rocm(spec, others, lister) or self._without_cuda(spec, admitted, lister) or admitted
        if wants_cpu:
            return admitted
        theirs = self._first_from_vendor(spec, self._better_variants(spec, others), lister)
        offered = [entry for entry in others if not (theirs and self._is_cpu_only(entry[0]))] + theirs
        return offered if any(self._uses_the_gpu(package) for package, _ in offered) else admitted + theirs

    def _following(
        self, spec: Spec, admitted: list[tuple[Package, File]], lister: Lister[File]
    ) -> list[tuple[Package, File]]:
        """Return the vendor's builds that match the installed or pinned package that `spec` is compiled against.

        For torchvision, that package is torch. Return an empty list if one of the `admitted` files already matches.
        """
        facts = self._facts
        name = self._book.cuda.follows(spec.name)
        asked = self._roots.get(name, Spec(name))
        pinned = re.search(r"==([^,]*\+[\w.]+)", asked.versions)
        if pinned:
            leader = Package(name, pinned[1])
        elif facts.has(asked):
            leader = facts.packages[name]
        else:
            return []
        paired = [entry for entry in admitted if self._is_built_for(entry[0], leader)]
        if not paired or any(not variant_to_take(package, leader, facts, self._book) for package, _ in paired):
            return []
        return self._from_vendor(spec, variant_to_take(_newest(paired), leader, facts, self._book), lister)

    def _is_built_for(self, package: Package, leader: Package) -> bool:
        wanted, _ = self._book.cuda.leader(package) or (None, "")
        return wanted is not None and wanted.contains(leader.version)

    def _for_rocm(
        self, spec: Spec, admitted: list[tuple[Package, File]], lister: Lister[File]
    ) -> list[tuple[Package, File]]:
        """Return the vendor's ROCm builds for the machine's AMD cards.

        Return none where the user's own indexes have builds with a local version, since the user has then chosen.
        """
        facts = self._facts
        tables = self._book.cuda
        cards = self._facts.amd_cards()
        if not cards or any(variant_of(package) for package, _ in admitted):
            return []
        releases = sorted({package for package, _ in admitted}, key=lambda p: parse_version(p.version), reverse=True)
        variants = [variant for each in releases for variant in tables.rocm_variants(each, facts.platform, cards)]
        theirs = self._first_from_vendor(spec, dict.fromkeys(variants), lister)
        if theirs and not tables.follows(spec.name):
            self._choices.passed_over[spec.name] = _newest(admitted), f"is not built for this GPU ({cards[-1]})"
        return theirs

    def _first_from_vendor(
        self, spec: Spec, variants: Iterable[str], lister: Lister[File]
    ) -> list[tuple[Package, File]]:
        return next(filter(None, (self._from_vendor(spec, variant, lister) for variant in variants)), [])

    def _without_cuda(
        self, spec: Spec, admitted: list[tuple[Package, File]], lister: Lister[File]
    ) -> list[tuple[Package, File]]:
        """Return the CPU builds of a package that a rule has added, for a machine with no driver."""
        platform = self._facts.platform
        tables = self._book.cuda
        newest = _newest(admitted)
        if spec.name not in self._choices.added or spec.name in self._roots or not tables.build_of(newest, platform):
            return []
        at_hand = [entry for entry in admitted if variant_of(entry[0]) == CPU]
        return at_hand or (self._from_vendor(spec, CPU, lister) if CPU in tables.variants(newest, platform) else [])

    def _from_vendor(self, spec: Spec, variant: str, lister: Lister[File]) -> list[tuple[Package, File]]:
        index = self._book.cuda.index_of(spec.name)
        listed = lister(index, spec.name, variant) if index and not index.follows else None
        if listed:
            self._listed[variant] = None
        return [entry for entry in listed or () if spec.contains(entry[0].version)]

    def _is_cpu_only(self, package: Package) -> bool:
        """Return whether the package is a CPU build with no local version, as the main index's torch is on Windows."""
        return not variant_of(package) and not self._book.cuda.build_of(package, self._facts.platform)

    def _better_variants(self, spec: Spec, admitted: Sequence[tuple[Package, File]]) -> list[str]:
        """Return up to three vendor variants, such as cu121, that rank above all `admitted` files, best first."""

        def merit(package: Package) -> tuple[object, ...]:
            rank = -self._verdict(package).fit, not self._is_cpu_only(package), not self._may_not_run(package)
            return *rank, parse_version(package.version).release

        tables = self._book.cuda
        platform = self._facts.platform
        packages = {package for package, _ in admitted}
        bar = max(map(merit, packages), default=())
        plain = [package for package in packages if not variant_of(package)]
        if not any(map(self._uses_the_gpu, packages)):  # the vendor may have releases that the user's indexes lack
            ranges = [""] if tables.follows(spec.name) else tables.vendor_ranges(spec.name, platform)
            versions = (newest_in(intersect(spec.versions, each)) for each in ranges)
            plain += [Package(spec.name, version) for version in versions if version]
        theirs = [
            p._replace(variant=variant) for p in plain for variant in tables.variants(p, platform) if variant != CPU
        ]
        theirs.sort(key=lambda package: (merit(package), parse_version(cuda_in(package.variant))), reverse=True)
        better = [package for package in theirs if merit(package) > bar]
        # One that runs on no card is no gain, though it be newer.
        return list(dict.fromkeys(p.variant for p in better if self._verdict(p).fit is not Fit.RUNS_NOWHERE))[:3]

    def _may_not_run(self, package: Package) -> bool:
        """Return whether a vendor's build might not run, on a machine whose driver is known but whose cards are not.

        The build is tested against the newest card that the driver supports.
        """
        gpu = self._facts.gpu()
        tables = self._book.cuda
        build = tables.build_of(package, self._facts.platform) if package.variant or package.build else None
        if not gpu or gpu.cards or not build:
            return False
        return bool(unfit(build, gpu._replace(cards=(tables.newest_card(gpu.cuda),)), self._book))

    def _verdict(self, package: Package) -> Verdict:
        gpu = self._facts.gpu()
        build = self._book.cuda.build_of(package, self._facts.platform)
        return judge(build, self._anchors(package.name), gpu, self._book) if gpu else Verdict(Fit.FITS)

    def _find_anchors(self, name: str) -> list[Neighbour]:
        """Return the other CUDA packages with which the package `name` must be compatible.

        These are the installed CUDA packages and, for each requested CUDA package, its newest build that runs on this
        machine.
        """
        facts = self._facts
        book = self._book
        gpu = self._facts.gpu()
        packages = dict(facts.packages)
        for spec in self._roots.values():
            if gpu and book.cuda.knows(spec.name) and not facts.has(spec):
                packages.pop(spec.name, None)
                best = self._best_release(spec, gpu)
                if best:
                    packages[spec.name] = best
        anchors = neighbours(facts._replace(packages=packages), book, but=name)
        from_conda = conda_stack(facts, book)
        return [*anchors, from_conda] if from_conda else anchors

    def _best_release(self, spec: Spec, gpu: Gpu) -> Package | None:
        """Return the newest of the releases that the spec admits and that fit the machine best, by the tables alone."""
        tables = self._book.cuda
        platform = self._facts.platform
        local = re.search(r"==([^,]*\+\w+)", spec.versions)
        if local:
            return Package(spec.name, local[1])
        builds = reversed(tables.builds(spec.name, platform))
        versions = [newest_in(intersect(spec.versions, build.versions)) for build in builds]
        releases = [Package(spec.name, version) for version in versions if version]
        return min(releases, key=lambda p: judge(tables.build_of(p, platform), [], gpu, self._book).fit, default=None)


def _newest(entries: Sequence[tuple[Package, File]]) -> Package:
    final = [package for package, _ in entries if not parse_version(package.version).is_prerelease]
    return max(final or [package for package, _ in entries], key=lambda package: parse_version(package.version))
