"""Whether a file's CUDA packages make one stack."""

from __future__ import annotations

import re
from fnmatch import fnmatch
from typing import Iterator, NamedTuple

from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.cuda import CudaBuild, cuda_in
from unstated.model.findings import ERROR, WARNING, Code, Finding
from unstated.model.versions import overlap, parse_version, within
from unstated.planner.stack import neighbours, unfit, what_fits
from unstated.workflows.lint.context import LintContext

MISSING_LIBRARIES = Code(
    "U301",
    "missing-cuda-libraries",
    """The wheel links CUDA libraries that it neither brings nor declares, and the file installs none for its CUDA. It
    then works only where the host has that toolkit on the loader's path.""",
)
CUDA_MISMATCH = Code(
    "U302",
    "cuda-mismatch",
    """Two lines are for different versions of CUDA: conda packages, `+cu118` builds, vendor indexes, or a wheel and
    the conda toolkit or the image that is meant to serve it.""",
)
CUDNN_MISMATCH = Code(
    "U303",
    "cudnn-mismatch",
    """Two packages need different majors of cuDNN, and an environment holds one.""",
)
TORCH_MISMATCH = Code(
    "U304",
    "torch-mismatch",
    """torchvision, torchaudio, xformers and the wheels on PyG's pages are each compiled against one release of torch,
    and the file asks for another.""",
)
DRIVER_TOO_OLD = Code(
    "U305",
    "driver-too-old",
    """With --cuda: the build that would be installed needs a newer driver.""",
)
CPU_BUILD = Code(
    "U306",
    "cpu-build",
    """The file asks for CUDA, but conda will take a build of pytorch that does not use it: from a channel that comes
    before `pytorch`, or because from 1.13 that channel's builds go by `pytorch-cuda`, not `cudatoolkit`.""",
)

NO_KERNEL_IMAGE = Code(
    "U307",
    "no-kernel-image",
    """With --gpu or UNSTATED_GPU: the build that would be installed has no code that one of those cards can run.""",
)


class Claim(NamedTuple):
    """A line that names a version of CUDA."""

    entry: Entry
    cuda: str

    def differs_from(self, cuda: str, *, by_minor: bool) -> bool:
        ours, theirs = parse_version(self.cuda).release, parse_version(cuda).release
        by_minor = by_minor or ours[0] <= 10  # until 11, each minor had its sonames
        depth = min(len(ours), len(theirs), 2 if by_minor else 1)
        return ours[:depth] != theirs[:depth]


def check(context: LintContext) -> Iterator[Finding]:
    """Findings for lines whose CUDA does not go with that of other lines, or with the driver."""
    condas = [
        Claim(entry, found.group(1))
        for entry in context.entries
        if entry.installer != PIP and entry.name in context.pitfalls["conda_cuda"]
        for found in [re.fullmatch(r"==(\d+(?:\.\d+)?)[\d.*]*", entry.versions)]
        if found
    ]
    labels = (
        (entry, re.search(r"\+(?:pt\d+)?(cu\d+)", entry.versions))
        for entry in context.entries
        if entry.installer == PIP
    )
    pips = [Claim(entry, cuda_in(found.group(1))) for entry, found in labels if found]
    pips += [Claim(entry, cuda_in(variant)) for entry, _, variant in context.cuda_indexes if cuda_in(variant)]
    for claims, by_minor in ((condas, False), (pips, True)):
        for claim in claims[1:]:
            if claim.entry.step == claims[0].entry.step and claim.differs_from(claims[0].cuda, by_minor=by_minor):
                first = claims[0]
                message = f"this is for CUDA {claim.cuda}, and line {first.entry.place.line} is for CUDA {first.cuda}"
                yield CUDA_MISMATCH.at(claim.entry.place, message, WARNING, advice="choose one CUDA for all of them")
    yield from _family(context)
    yield from _against_image(pips, context)
    if context.plan.facts.gpu():
        for package, build in neighbours(context.plan.facts, context.book):
            entry = context.entry_for(package.name)
            if entry and not entry.location:
                yield from _wheel(package.name, build, entry, condas, context)
        yield from _cpu_build(condas, context)


def _wheel(name: str, build: CudaBuild, entry: Entry, condas: list[Claim], context: LintContext) -> Iterator[Finding]:
    book, facts, shown = context.book, context.plan.facts, context.shown(name)
    gpu, optional = facts.gpu(), book.cuda.is_optional(name)
    if gpu and unfit(build, gpu, book) and not book.cuda.follows(name):
        code, error = NO_KERNEL_IMAGE, "no kernel image is available for execution on the device"
        if unfit(build, gpu._replace(cards=()), book):
            code, error = DRIVER_TOO_OLD, "The NVIDIA driver on your system is too old"
        message, advice = f"{shown} {unfit(build, gpu, book)}", what_fits(facts.packages[name], facts, book)
        yield code.at(entry.place, message, WARNING if optional else ERROR, error=error, advice=advice)
    if (
        build.libraries != "none"
        or (optional and not condas and not context.container.cuda)
        or any("cuda" in extra or "ctk" in extra for extra in entry.extras)
    ):
        return
    others = neighbours(facts, book, but=name)
    cudnns = [
        (context.shown(other.name), theirs.shared_cudnn) for other, theirs in others if theirs.libraries == "required"
    ]
    in_conda = book.cuda.toolkits["conda"]["cudnn"]
    cudnns += [
        (f"line {e.place.line}", major)
        for e in context.listed.get(in_conda["name"], ())
        for major in in_conda["majors"]
        if within(e.versions, f"=={major}.*")
    ]
    image = context.container
    toolkit = image.toolkit if context.manifest.image and context.manifest.image.is_final else None
    if toolkit and not cudnns and not any("cudnn" in key for key in context.listed):
        cudnns.append((image.name, image.cudnn))
    for other, cudnn in cudnns:
        if build.cudnn and cudnn not in (None, build.cudnn):
            yield CUDNN_MISMATCH.at(
                entry.place,
                f"{shown} needs cuDNN {build.cudnn}, and {other} brings cuDNN {cudnn}",
                error=f"libcudnn.so.{build.cudnn}: cannot open shared object file",
                advice=f"choose releases with the same cuDNN; `unstated plan {name} …` finds them",
                source=build.source,
            )
    rows = book.cuda.libraries_of(build)
    first = next((row for row in rows if row.key != "cudart"), None)
    error = f"{first.sonames[0]}: cannot open shared object file" if first else ""
    if any(theirs.libraries == "required" and theirs.major == build.major for _, theirs in others):
        return
    if condas and all(claim.differs_from(build.cuda, by_minor=False) for claim in condas):
        message = (
            f"{shown} is built for CUDA {build.cuda}, and line {condas[0].entry.place.line} installs CUDA "
            f"{condas[0].cuda}"
        )
        yield CUDA_MISMATCH.at(entry.place, message, WARNING if optional else ERROR, error=error, source=build.source)
        return
    if any(row.wheel.name in facts.packages for row in rows) or (context.manifest.image and toolkit is None):
        return
    if any(other.name in context.pitfalls["conda_cuda"] for other in context.manifest.conda):
        return
    if toolkit and Claim(entry, toolkit).differs_from(build.cuda, by_minor=False):
        message = f"{shown} is built for CUDA {build.cuda}, and {image.name} has CUDA {toolkit}"
        advice = f"take an image of CUDA {build.major}, or a release of {name} for CUDA {toolkit.partition('.')[0]}"
        severity = WARNING if optional else ERROR
        yield CUDA_MISMATCH.at(entry.place, message, severity, error=error, advice=advice, source=build.source)
    elif first and not optional and not toolkit:
        specs = [spec for row in rows for spec in (row.conda if context.manifest.is_environment else [row.wheel])]
        yield MISSING_LIBRARIES.at(
            entry.place,
            f"{shown} needs CUDA {build.major}'s libraries ({', '.join(row.key for row in rows)}), "
            "which the file does not install",
            WARNING,
            error=error,
            advice=f"install {', '.join(dict.fromkeys(map(str, specs)))}, and put their folders on LD_LIBRARY_PATH",
            source=build.source,
        )


def _against_image(claims: list[Claim], context: LintContext) -> Iterator[Finding]:
    """A wheel that brings its own libraries runs there. What the image's nvcc compiles against it does not build."""
    image = context.container
    built = [action.match.package.name for action in context.plan.source_builds if action.settings.cuda]
    for claim in claims[:1] if image.cuda else ():
        if claim.differs_from(image.cuda, by_minor=False):
            outcome = f", so {built[0]} can't be compiled" if built else ", which then goes unused"
            yield CUDA_MISMATCH.at(
                claim.entry.place,
                f"this is for CUDA {claim.cuda}, and {image.name} has CUDA {image.cuda}{outcome}",
                ERROR if built else WARNING,
                error="The detected CUDA version mismatches the version that was used to compile PyTorch"
                if built
                else "",
                advice="choose one CUDA for both",
            )


def _family(context: LintContext) -> Iterator[Finding]:
    tables = context.book.cuda
    for key, (entry, *_) in context.listed.items():
        leaders = tables.leaders(key, context.asked(key)) if not entry.location else []
        if leaders and not any(overlap(spec.versions, context.asked(spec.name)) for spec in leaders):
            leader = leaders[-1]
            fitting = tables.followers(key, context.asked(leader.name))
            yield TORCH_MISMATCH.at(
                entry.place,
                f"{context.shown(key)} is built for {leader}, and the file has {context.shown(leader.name)}",
                error="ResolutionImpossible, or an undefined symbol on import",
                advice=f"write `{entry.name}{fitting[-1]}`" if fitting else "",
            )
    for entry, option in context.manifest.index_options():
        for vendor in (index for index in tables.indexes if index.follows and index.base in option.value):
            found = re.search(rf"{vendor.follows}-?(\d+\.\d+)", option.value)
            if found and not overlap(f"=={found.group(1)}.*", context.asked(vendor.follows)):
                message = (
                    f"these wheels are for {vendor.follows} {found.group(1)}, and the file has "
                    f"{context.shown(vendor.follows)}"
                )
                yield TORCH_MISMATCH.at(entry.place, message, error="undefined symbol")


def _cpu_build(condas: list[Claim], context: LintContext) -> Iterator[Finding]:
    row, manifest = context.pitfalls["gpu_channel"], context.manifest
    names = {entry.name: entry for entry in manifest.conda}
    entry = names.get(row["package"])
    if not entry or not condas or entry.build or row["channel"] not in (entry.channel, *manifest.channels):
        return
    rival = context.first_channel(entry)
    cpu_only = next((name for name in names if any(fnmatch(name, p) for p in context.pitfalls["conda_cpu_only"])), None)
    if cpu_only:
        cause, advice = f"{cpu_only} is listed too", f"drop {cpu_only}"
    elif rival != row["channel"]:
        cause, advice = f"{rival} comes before the {row['channel']} channel", f"write `{row['channel']}::{entry.text}`"
    elif row["mutex"] not in names and within(entry.versions, row["mutex_from"]):
        cause, advice = (
            f"its CUDA builds go by {row['mutex']}, not {condas[0].entry.name}",
            f"add `{row['mutex']}`, and the nvidia channel",
        )
    else:
        return
    yield CPU_BUILD.at(
        entry.place,
        f"conda may take a CPU build of {entry.name}, or one for another CUDA: {cause}",
        WARNING,
        error="AssertionError: Torch not compiled with CUDA enabled",
        advice=advice,
        source=row["source"],
    )
