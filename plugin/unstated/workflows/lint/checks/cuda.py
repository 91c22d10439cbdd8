"""These checks tell whether a file's CUDA packages work together.

The planner decides. This module gathers the CUDA versions that the file's lines and its image declare, and reports each
of the planner's answers at a line.
"""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple

from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.cuda import cuda_in
from unstated.model.cuda_rows import CudaBuild
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Finding, Severity
from unstated.model.rules import CudaTopic, Rule
from unstated.planner.actions import Match
from unstated.planner.cuda.family import broken_pair, foreign_release
from unstated.planner.cuda.stack import needs_newer_driver, neighbours, unfit, what_fits
from unstated.planner.cuda.toolkits import Libraries, cpu_build, cudnn_major, differ, libraries_for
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
    """With --gpu or UNSTATED_GPU: the build that would be installed, or the release of a library such as cuDNN, has no
    code that one of those cards can run.""",
)


_NO_KERNEL = "no kernel image is available for execution on the device"
_UNPAIRED = "ResolutionImpossible, or an undefined symbol on import"


class Claim(NamedTuple):
    """A claim is a line that names a version of CUDA."""

    entry: Entry
    cuda: str


class Wheel(NamedTuple):
    """A wheel here is a CUDA build that brings no libraries, with the line that installs it."""

    name: str
    build: CudaBuild
    entry: Entry
    is_optional: bool  # it runs on the CPU where the libraries are missing

    @property
    def severity(self) -> Severity:
        return WARNING if self.is_optional else ERROR


def check(context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each line whose CUDA does not go with that of other lines, or with the machine."""
    condas, pips = _conda_claims(context), _pip_claims(context)
    yield from _disagreements(condas, by_minor=False)
    yield from _disagreements(pips, by_minor=True)
    yield from _broken_pairs(context)
    if pips and context.container.cuda:
        yield from _against_image(pips[0], context)
    if not context.plan.facts.gpu():
        return
    for match in _matches(CudaTopic.DRIVER, context):
        yield from _unfit(match, context)
    for wheel in _wheels_without_libraries(context):
        asks_for_cuda = bool(condas or context.container.cuda)
        if asks_for_cuda or not wheel.is_optional:
            yield from _cudnn(wheel, context)
            yield from _libraries(wheel, condas, context)
    if condas:
        yield from _cpu_build(condas[0], context)


def _matches(topic: CudaTopic, context: LintContext) -> list[Match]:
    return [match for match in context.plan.matches if match.rule.cuda_topic is topic]


def _rules(topic: CudaTopic, name: str, context: LintContext) -> list[Rule]:
    return [match.rule for match in _matches(topic, context) if match.package.name == name]


def _conda_claims(context: LintContext) -> list[Claim]:
    claims = []
    for entry in context.entries:
        found = re.fullmatch(r"==(\d+(?:\.\d+)?)[\d.*]*", entry.versions)
        if found and entry.installer != PIP and entry.name in context.book.cuda.conda_toolkits:
            claims.append(Claim(entry, found[1]))
    return claims


def _pip_claims(context: LintContext) -> list[Claim]:
    claims = []
    for entry in context.entries:
        label = re.search(r"\+(?:pt\d+)?(cu\d+)", entry.versions)
        if label and entry.installer == PIP:
            claims.append(Claim(entry, cuda_in(label[1])))
    claims += [Claim(index.entry, cuda_in(index.variant)) for index in context.cuda_indexes if cuda_in(index.variant)]
    return claims


def _disagreements(claims: list[Claim], *, by_minor: bool) -> Iterator[Finding]:
    """Yield a finding for each line whose CUDA version differs from the first's, if one command installs both."""
    for claim in claims[1:]:
        first = claims[0]
        if claim.entry.step == first.entry.step and differ(claim.cuda, first.cuda, by_minor=by_minor):
            message = f"this is for CUDA {claim.cuda}, and line {first.entry.place.line} is for CUDA {first.cuda}"
            yield CUDA_MISMATCH.at(claim.entry.place, message, WARNING, advice="choose one CUDA for all of them")


def _broken_pairs(context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each package that is built for another release of its companion, such as torch.

    This covers lines that no resolve could reconcile, and also pairs that the resolve has mismatched.
    """
    told = set()
    for key, (entry, *_) in context.listed.items():
        pair = None if entry.location else broken_pair(key, context.asked, context.book)
        if pair:
            told.add(key)
            leader = context.shown(pair.built_for.name)
            message = f"{context.shown(key)} is built for {pair.built_for}, and the file has {leader}"
            advice = f"write `{entry.name}{pair.fitting}`" if pair.fitting else ""
            yield TORCH_MISMATCH.at(entry.place, message, error=_UNPAIRED, advice=advice)
    for rule, package in _matches(CudaTopic.PAIR, context):
        line = context.entry_for(package.name)
        is_resolved = context.is_resolved(package.name) and context.is_resolved(rule.constrains[0].name)
        if is_resolved and line and not line.location and package.name not in told:
            message = f"{package} needs {rule.constrains[0]}. {rule.why}"
            severity = WARNING if rule.soft else ERROR
            yield TORCH_MISMATCH.at(line.place, message, severity, error=_UNPAIRED, source=rule.source, rule=rule)
    for entry, option in context.manifest.index_options():
        for vendor in context.book.cuda.indexes:
            release = foreign_release(option.value, vendor, context.asked)
            if release:
                leader = context.shown(vendor.follows)
                message = f"these wheels are for {vendor.follows} {release}, and the file has {leader}"
                yield TORCH_MISMATCH.at(entry.place, message, error="undefined symbol")


def _against_image(claim: Claim, context: LintContext) -> Iterator[Finding]:
    """Yield a finding if pip's builds are for another CUDA than the image's.

    A wheel that brings its own libraries runs all the same, but the image's nvcc can't compile anything against it.
    """
    image = context.container
    if not differ(claim.cuda, image.cuda):
        return
    message = f"this is for CUDA {claim.cuda}, and {image.name} has CUDA {image.cuda}"
    advice = "choose one CUDA for both"
    built = [action.match.package.name for action in context.plan.source_builds if action.settings.cuda]
    if built:
        error = "The detected CUDA version mismatches the version that was used to compile PyTorch"
        yield CUDA_MISMATCH.at(
            claim.entry.place, f"{message}, so {built[0]} can't be compiled", error=error, advice=advice
        )
    else:
        yield CUDA_MISMATCH.at(claim.entry.place, f"{message}, which then goes unused", WARNING, advice=advice)


def _unfit(match: Match, context: LintContext) -> Iterator[Finding]:
    """Yield the finding for a package that the planner has found not to run on the machine."""
    rule, package = match
    facts, book = context.plan.facts, context.book
    entry, gpu = context.entry_for(package.name), facts.gpu()
    if not entry or entry.location or not gpu:
        return
    severity = WARNING if rule.soft else ERROR
    build = book.cuda.build_of(package, facts.platform)
    if not build:  # one of NVIDIA's own packages, whose later releases have dropped a card
        advice = f"write `{entry.name}{rule.constrains[0].versions}`" if package.name in context.listed else ""
        yield NO_KERNEL_IMAGE.at(entry.place, rule.why, severity, error=_NO_KERNEL, advice=advice, rule=rule)
        return
    code, error = NO_KERNEL_IMAGE, _NO_KERNEL
    if needs_newer_driver(build, gpu):
        code, error = DRIVER_TOO_OLD, "The NVIDIA driver on your system is too old"
    message = f"{context.shown(package.name)} {unfit(build, gpu, book)}"
    yield code.at(entry.place, message, severity, error=error, advice=what_fits(package, facts, book), rule=rule)


def _wheels_without_libraries(context: LintContext) -> Iterator[Wheel]:
    """Yield the CUDA builds that bring no libraries, unless their line asks for the libraries with an extra."""
    for package, build in neighbours(context.plan.facts, context.book):
        entry = context.entry_for(package.name)
        if not entry or entry.location or build.libraries != "none":
            continue
        if not any("cuda" in extra or "ctk" in extra for extra in entry.extras):
            yield Wheel(package.name, build, entry, context.book.cuda.is_optional(package.name))


def _cudnn(wheel: Wheel, context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each package, line or image that brings another cuDNN than the wheel needs."""
    builds = {package.name: build for package, build in neighbours(context.plan.facts, context.book, but=wheel.name)}
    for rule in _rules(CudaTopic.CUDNN, wheel.name, context):
        other = rule.constrains[0].name
        if builds[other].libraries == "required":
            clash = f"{context.shown(other)} brings cuDNN {builds[other].cudnn}"
            severity = ERROR
        else:
            clash = f"{context.shown(other)} needs cuDNN {builds[other].cudnn}"
            severity = NOTE if rule.soft else WARNING  # one of the two may be meant to run on the CPU
        yield _cudnn_finding(wheel, clash, context)._replace(severity=severity, rule=rule)
    is_brought = any(build.libraries == "required" for build in builds.values())
    for source, major in _declared_cudnns(context, with_image=not is_brought).items():
        if wheel.build.clashes_with(major):
            yield _cudnn_finding(wheel, f"{source} brings cuDNN {major}", context)


def _declared_cudnns(context: LintContext, *, with_image: bool) -> dict[str, int | None]:
    """Return the major version of cuDNN for each line that lists conda's package, or else for the image."""
    lines = context.listed.get(context.book.cuda.toolkits["conda"]["cudnn"]["name"], ())
    declared = {f"line {entry.place.line}": cudnn_major(entry.versions, context.book) for entry in lines}
    if with_image and _final_toolkit(context) and not any("cudnn" in key for key in context.listed):
        declared[context.container.name] = context.container.cudnn
    return declared


def _cudnn_finding(wheel: Wheel, clash: str, context: LintContext) -> Finding:
    return CUDNN_MISMATCH.at(
        wheel.entry.place,
        f"{context.shown(wheel.name)} needs cuDNN {wheel.build.cudnn}, and {clash}",
        error=f"libcudnn.so.{wheel.build.cudnn}: cannot open shared object file",
        advice=f"choose releases with the same cuDNN; `unstated plan {wheel.name} …` finds them",
        source=wheel.build.source,
    )


def _final_toolkit(context: LintContext) -> str | None:
    """Return the CUDA of the last stage's image, "" if that image has none, and None if that is not known."""
    image = context.manifest.image
    return context.container.toolkit if image and image.is_final else None


def _libraries(wheel: Wheel, condas: list[Claim], context: LintContext) -> Iterator[Finding]:
    """Yield a finding if the wheel's libraries would come from a toolkit of another CUDA, or from nowhere."""
    book, manifest, build, place = context.book, context.manifest, wheel.build, wheel.entry.place
    libraries = libraries_for(wheel.name, build, context.plan.facts, book)
    if libraries is Libraries.FROM_A_NEIGHBOUR:
        return
    rows = book.cuda.libraries_of(build)
    first = next((row for row in rows if row.key != "cudart"), None)
    error = f"{first.sonames[0]}: cannot open shared object file" if first else ""
    built_for = f"{context.shown(wheel.name)} is built for CUDA {build.cuda}"
    if condas and all(differ(claim.cuda, build.cuda) for claim in condas):
        message = f"{built_for}, and line {condas[0].entry.place.line} installs CUDA {condas[0].cuda}"
        yield CUDA_MISMATCH.at(place, message, wheel.severity, error=error, source=build.source)
        return
    toolkit = _final_toolkit(context)
    is_from_conda = any(entry.name in book.cuda.conda_toolkits for entry in manifest.conda)
    if libraries is Libraries.LISTED or is_from_conda or (manifest.image and toolkit is None):
        return
    if toolkit and differ(toolkit, build.cuda):
        message = f"{built_for}, and {context.container.name} has CUDA {toolkit}"
        advice = (
            f"take an image of CUDA {build.major}, or a release of {wheel.name} for CUDA {toolkit.partition('.')[0]}"
        )
        yield CUDA_MISMATCH.at(place, message, wheel.severity, error=error, advice=advice, source=build.source)
    elif first and not toolkit:
        for rule in _rules(CudaTopic.LIBRARIES, wheel.name, context):
            if rule.requires and not rule.soft:
                yield _missing_libraries(wheel, rule, context)._replace(error=error)


def _missing_libraries(wheel: Wheel, rule: Rule, context: LintContext) -> Finding:
    rows = context.book.cuda.libraries_of(wheel.build)
    specs = [spec for row in rows for spec in row.conda] if context.manifest.is_environment else rule.requires
    keys = ", ".join(row.key for row in rows)
    return MISSING_LIBRARIES.at(
        wheel.entry.place,
        f"{context.shown(wheel.name)} needs CUDA {wheel.build.major}'s libraries ({keys}), "
        "which the file does not install",
        WARNING,
        advice=f"install {', '.join(dict.fromkeys(map(str, specs)))}, and put their folders on LD_LIBRARY_PATH",
        source=rule.source,
        rule=rule,
    )


def _cpu_build(toolkit: Claim, context: LintContext) -> Iterator[Finding]:
    vendor, manifest = context.book.cuda.gpu_channel, context.manifest
    listed = {entry.name: entry for entry in manifest.conda}
    entry = listed.get(vendor.package)
    if not entry or entry.build or vendor.channel not in (entry.channel, *manifest.channels):
        return
    channel = context.first_channel(entry)
    verdict = cpu_build(entry.text, entry.versions, channel, toolkit.entry.name, listed, context.book)
    if verdict:
        yield CPU_BUILD.at(
            entry.place,
            f"conda may take a CPU build of {entry.name}, or one for another CUDA: {verdict.cause}",
            WARNING,
            error="AssertionError: Torch not compiled with CUDA enabled",
            advice=verdict.advice,
            source=vendor.source,
        )
