"""This module queries the tables under metadata/cuda/.

Every install asks whether they mention its packages, and few need a row, so the rows' types are imported on first use.
"""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Mapping

from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import clauses, contains, minor, newest_in, overlap, parse_version

if TYPE_CHECKING:
    from unstated.model.architectures import Architectures
    from unstated.model.cuda_rows import CudaBuild, GpuChannel, Library, Limit, VendorIndex

CPU, ROCM = "cpu", "rocm"
CUSTOM = "custom"  # the variant of an installed wheel that is not the index's, whatever its version says


def variant_of(package: Package) -> str:
    """Return a package's CUDA variant, such as cu121 or cpu, or "" for the main index's build."""
    label = package.version.partition("+")[2]
    if label or not package.is_wheel:
        return label
    variant = package.variant or package.build
    return variant if variant == CUSTOM or variant.startswith(("cu", ROCM)) else ""


def variant_for(cuda: str) -> str:
    """Return the local version of the builds for a CUDA version: 12.1 gives cu121."""
    return f"cu{minor(cuda).replace('.', '')}"


def cuda_in(variant: str) -> str:
    """Return the CUDA version that a variant names, or "": cu121 gives 12.1, cu92 gives 9.2, and cu12 gives 12."""
    found = re.match(r"cu(1\d|\d)(\d?)", variant)
    return ".".join(filter(None, found.groups())) if found else ""


def _release(version: str) -> str:
    return parse_version(version).base_version


class CudaTables:
    """These tables answer questions about CUDA builds, libraries, drivers and toolkits. Each is read on first use."""

    def __init__(self, read: Callable[[str], Any], shims: Path) -> None:
        self._read, self.shims = read, shims
        self._targets = lru_cache(maxsize=None)(self._targets_of)
        self.builds = lru_cache(maxsize=None)(self._builds_of)

    @cached_property
    def _builds(self) -> Mapping[str, Any]:
        return dict(self._read("builds"))

    @cached_property
    def _family(self) -> Mapping[str, Any]:
        return dict(self._read("torch"))

    @cached_property
    def toolkits(self) -> Mapping[str, Any]:
        return dict(self._read("toolkits"))

    @cached_property
    def conda_toolkits(self) -> list[str]:
        """Return the conda packages whose own version is a CUDA version."""
        return list(self.toolkits["conda_toolkits"])

    @cached_property
    def gpu_channel(self) -> GpuChannel:
        from unstated.model.cuda_rows import GpuChannel

        return GpuChannel(**self.toolkits["gpu_channel"])

    @cached_property
    def libraries(self) -> list[Library]:
        from unstated.model.cuda_rows import Library

        return [
            Library(
                row["key"],
                row["cuda"],
                tuple(row["sonames"]),
                Spec.parse(row["wheel"]),
                tuple(map(Spec.parse, row["conda"])),
                row.get("cudnn"),
                row.get("opened_by", ""),
                tuple(row.get("opens", ())),
                tuple(row.get("files", ())),
                self.shims / row["shim"] if "shim" in row else None,
            )
            for row in self._read("libraries")["rows"]
        ]

    @cached_property
    def _limits(self) -> list[Limit]:
        from unstated.model.cuda_rows import Limit

        return [Limit(**row) for row in self._read("limits")["rows"]]

    def limits(self, name: str) -> list[Limit]:
        return [limit for limit in self._limits if name in limit.packages]

    @cached_property
    def indexes(self) -> list[VendorIndex]:
        from unstated.model.cuda_rows import VendorIndex

        return [VendorIndex(name, **row) for name, row in self._read("indexes").items()]

    def knows(self, name: str) -> bool:
        return name in self._builds or name in self._family

    def mentions(self, name: str) -> bool:
        """Return whether the tables have a package's builds, or limit its releases to some cards."""
        return self.knows(name) or any(name in row["packages"] for row in self._read("limits")["rows"])

    def is_chosen_by_us(self, name: str) -> bool:
        """Return whether we filter a package's files by their CUDA builds before a resolver sees them."""
        return self.knows(name) or any(name in row.get("companions", ()) for row in self._read("indexes").values())

    def is_foreign(self, package: Package) -> bool:
        """Return whether a wheel is a build whose GPU libraries the tables do not describe.

        Examples are the builds for ROCm, NGC and JetPack, nightly builds, and self-built wheels.
        """
        variant, version = variant_of(package), parse_version(package.version)
        is_plain = not variant or variant == CPU or bool(re.fullmatch(r"cu\d+", variant))
        return self.knows(package.name) and package.is_wheel and (version.is_prerelease or not is_plain)

    def is_optional(self, name: str) -> bool:
        """Return whether a package still works, on the CPU, where its CUDA build can't run."""
        return bool(self._builds.get(name, {}).get("optional", True))

    def probe(self, name: str) -> str:
        return str(self._builds.get(name, {}).get("probe", ""))

    def kernels(self, name: str) -> str:
        return str(self._builds.get(name, {}).get("kernels", ""))

    def version_file(self, name: str) -> str:
        return str(self._builds.get(name, {}).get("version_file", ""))

    def size(self, name: str) -> str:
        return str(self._builds.get(name, {}).get("size", ""))

    def _builds_of(self, name: str, platform: str) -> list[CudaBuild]:
        """Return the main index's builds of a package for a platform, oldest first.

        The last build also applies to later releases, unless the package has dropped the platform.
        """
        from unstated.model.cuda_rows import CudaBuild

        every = self._builds.get(name, {}).get("builds", ())
        rows = [row for row in every if platform in row["platform"]]
        builds = [CudaBuild(**{key: value for key, value in row.items() if key != "platform"}) for row in rows]
        builds.sort(key=lambda build: parse_version(newest_in(build.versions) or "0"))
        newest = max((parse_version(newest_in(row["versions"]) or "0") for row in every), default=None)
        if builds and contains(builds[-1].versions, str(newest)):
            open_ended = ",".join(op + version for op, version in clauses(builds[-1].versions) if op != "<")
            builds[-1] = builds[-1]._replace(versions=open_ended)
        return [part for build in builds for part in self._by_architectures(build, name, platform)]

    def _by_architectures(self, build: CudaBuild, name: str, platform: str) -> Iterator[CudaBuild]:
        """Split a build's range of releases wherever the architectures change."""
        bounds = dict(clauses(build.versions))
        edges = {v for row in self._targets(name, platform) for _, v in clauses(row["versions"])}
        cuts = sorted({parse_version(bounds[">="]), *(parse_version(v) for v in edges if contains(build.versions, v))})
        starts: list[str] = []
        targets: list[Architectures | None] = []
        for cut in map(str, cuts):
            architectures = self.architectures(name, cut, platform, variant_for(build.cuda))
            if not targets or architectures != targets[-1]:
                starts.append(cut)
                targets.append(architectures)
        for start, end, architectures in zip(starts, [*starts[1:], bounds.get("<")], targets):
            versions = f">={start},<{end}" if end else f">={start}"
            yield build._replace(versions=versions, architectures=architectures)

    def _targets_of(self, name: str, platform: str) -> list[Mapping[str, Any]]:
        """Return a package's rows of architectures.

        Rows that were read from wheels come before those from build scripts.
        """
        tables = (self._read(table).get(name, {}) for table in ("wheels", "architectures"))
        return [row for table in tables for row in table.get("rows", ()) if platform in row["platform"]]

    def architectures(self, name: str, version: str, platform: str, variant: str) -> Architectures | None:
        """Return the GPUs that one variant of a release has code for, or None if the tables do not say.

        A row for cu12 holds for cu126 too. A release that is newer than every row is taken to be like the last row.
        """
        from unstated.model.architectures import Architectures

        cuda = cuda_in(variant)
        names = (variant, f"cu{cuda.partition('.')[0]}")
        rows = [row for row in self._targets(name, platform) if row["variant"] in names]
        found = [row for row in rows if contains(row["versions"], version)]
        if not found and not any(overlap(row["versions"], f">={version}") for row in rows):
            found = sorted(rows, key=lambda row: parse_version(newest_in(row["versions"]) or "0"), reverse=True)
        if not found:
            return None
        row = found[0]
        return Architectures(tuple(row["sass"].split()), tuple(row["ptx"].split()), row.get("ptx_cuda") or cuda)

    def rocm_variants(self, package: Package, platform: str, cards: Iterable[str]) -> list[str]:
        """Return the ROCm builds of this release that have code for one of the cards, the newest first."""
        own = self._as_leader(package)
        rows = (row for row in self._targets(own.name, platform) if contains(row["versions"], _release(own.version)))
        found = [row["variant"] for row in rows if set(cards).intersection(row["sass"].split())]
        return sorted(found, key=lambda variant: parse_version(variant[len(ROCM) :]), reverse=True)

    def leader(self, package: Package) -> tuple[Spec, str] | None:
        """Return the releases of the package that this release was compiled against, and the source of that fact.

        For torchvision, the result is a range of torch's releases. Return None if the table has no row for the release.
        """
        table = self._family.get(package.name, {})
        row = next((row for row in table.get("rows", ()) if contains(row["versions"], package.version)), None)
        return (Spec.parse(table["follows"] + row[table["follows"]]), row["source"]) if row else None

    def compares(self, package: Package) -> str:
        """Return which part of a package's CUDA version must match for an import: "major", "minor" or "".

        The version must match the CUDA version of the package that this one is compiled against, as torchvision is
        compiled against torch.
        """
        table = self._family.get(package.name, {})
        row: Any = next((row for row in table.get("rows", ()) if contains(row["versions"], package.version)), {})
        return str(row.get("compares", table.get("compares", "")))

    def follows(self, name: str) -> str:
        """Return the name of the package that this one is compiled against, such as torch for torchvision, or ""."""
        return str(self._family.get(name, {}).get("follows", ""))

    def leaders(self, name: str, versions: str) -> list[Spec]:
        """Return the releases, such as torch's, that a range of a package's releases were built for, oldest first.

        The list is empty if the range reaches past the table.
        """
        rows, leader = self._family.get(name, {}).get("rows", ()), self.follows(name)
        public = re.sub(r"\+[\w.]+", "", versions)
        if not rows or overlap(public, rows[-1]["versions"].replace("==", ">")):
            return []
        return [Spec.parse(leader + row[leader]) for row in rows if overlap(row["versions"], public)]

    def followers(self, name: str, leader_versions: str) -> list[str]:
        """Return the version ranges of package `name` that were compiled against the releases in `leader_versions`.

        For torchvision, `leader_versions` is a range of torch's releases.
        """
        rows = self._family.get(name, {}).get("rows", ())
        return [row["versions"] for row in rows if overlap(row[self.follows(name)], leader_versions)]

    def _as_leader(self, package: Package) -> Package:
        """Return the release that a package is compiled against, which has the same builds, or else the package."""
        leader = self.leader(package)
        if not leader:
            return package
        spec, _ = leader
        _, version = next(clauses(spec.versions))
        return package._replace(name=spec.name, version=version.rstrip(".*"), variant=variant_of(package))

    def build_of(self, package: Package, platform: str) -> CudaBuild | None:
        """Return the CUDA build of a wheel.

        Return None for a CPU build, and for a conda package, whose own metadata states its CUDA requirements.
        """
        variant = variant_of(package)
        if not self.knows(package.name) or not package.is_wheel or (variant and not cuda_in(variant)):
            return None
        own = self._as_leader(package)
        version = _release(own.version)
        builds = self.builds(own.name, "linux-64" if variant else platform)
        build = next((build for build in builds if contains(build.versions, version)), None)
        cuda = cuda_in(variant)
        if build and cuda and (cuda != str(build.major) or platform != "linux-64"):
            cuda = build.cuda if cuda == str(build.major) else cuda
            cudnn = self._vendor_row(own, platform).get("cudnn", build.cudnn)
            build = build._replace(cuda=cuda, cudnn=cudnn, versions=f"=={version}", min_compute="")
            build = build._replace(architectures=self.architectures(own.name, version, platform, variant_for(cuda)))
        if build and own.name != package.name:
            return build._replace(versions=f"=={parse_version(package.version).public}", libraries="bundled")
        return build

    def _vendor_row(self, package: Package, platform: str) -> Mapping[str, Any]:
        rows = self._builds.get(package.name, {}).get("vendor", ())
        for row in rows:
            if platform in row["platform"] and contains(row["versions"], _release(package.version)):
                return dict(row)
        return {}

    def variants(self, package: Package, platform: str) -> list[str]:
        """Return the variants of this release that its vendor index has."""
        return list(self._vendor_row(self._as_leader(package), platform).get("variants", ()))

    def vendor_ranges(self, name: str, platform: str) -> list[str]:
        """Return the ranges of the package's releases that its vendor index has."""
        return [row["versions"] for row in self._builds.get(name, {}).get("vendor", ()) if platform in row["platform"]]

    def index_of(self, name: str) -> VendorIndex | None:
        return next((index for index in self.indexes if name in (*index.packages, *index.companions)), None)

    def libraries_of(self, build: CudaBuild) -> list[Library]:
        return [
            row
            for row in self.libraries
            if row.cuda == build.major and row.key in build.needs and row.cudnn in (None, build.cudnn)
        ]

    def majors_of(self, sonames: Iterable[str]) -> set[int]:
        """Return each CUDA major that one of these sonames belongs to exclusively."""
        owners = ({row.cuda for row in self.libraries if soname in row.sonames} for soname in sonames)
        return {major for majors in owners if len(majors) == 1 for major in majors}

    def major_of(self, sonames: Iterable[str]) -> int | None:
        return max(self.majors_of(sonames), default=None)

    def cuda_for_driver(self, driver: str, system: str) -> str | None:
        rows = [row for row in self.toolkits["drivers"] if parse_version(row[system]) <= parse_version(driver)]
        return str(rows[-1]["cuda"]) if rows else None

    def newest_cuda_for(self, card: str) -> str:
        return str([row for row in self.toolkits["drivers"] if self._supports(row["cuda"], card)][-1]["cuda"])

    def _supports(self, cuda: str, card: str) -> bool:
        from unstated.model.architectures import capability

        return cuda == self.toolkits["drivers"][0]["cuda"] or capability(self.min_compute(cuda)) <= capability(card)

    def newest_card(self, cuda: str) -> str:
        """Return the newest compute capability that this CUDA can compile for."""
        from unstated.model.architectures import capability

        known = [card for card, first in self.toolkits["cards"].items() if parse_version(first) <= parse_version(cuda)]
        return str(max(known, key=capability, default=""))

    def compile_for(self, card: str, cuda: str) -> str:
        """Return the target that this CUDA should compile for, so that the code runs on a card.

        For a card that came after this CUDA, that is the nearest earlier card, with PTX.
        """
        from unstated.model.architectures import capability, is_tegra

        first = self.toolkits["cards"]
        known = [each for each in first if parse_version(first[each]) <= parse_version(cuda)]
        earlier = [each for each in known if capability(each) <= capability(card) and not is_tegra(each)]
        is_later = card not in known and (card in first or capability(card) > capability(max(first, key=capability)))
        return f"{max(earlier, key=capability)}+PTX" if is_later and earlier else card

    def min_compute(self, cuda: str) -> str:
        rows = [row for row in self.toolkits["drivers"] if parse_version(row["cuda"]) <= parse_version(cuda)]
        return str(next((row["min_compute"] for row in reversed(rows) if "min_compute" in row), "0"))

    def nvcc(self, cuda: str) -> Mapping[str, Any]:
        return next((row for row in self.toolkits["nvcc"] if contains(row["cuda"], cuda)), {})
