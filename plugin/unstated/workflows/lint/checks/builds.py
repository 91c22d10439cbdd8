"""These checks judge the sdists that pip would build, by what their files say. Nothing is built."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Iterator, NamedTuple

from unstated.base.errors import UnstatedError
from unstated.facts.index.availability import only_for_intel
from unstated.facts.index.files import File
from unstated.facts.index.offers import Offer
from unstated.facts.manifests.entries import COPIED
from unstated.model.facts import SOURCE
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.model.specs import Spec, name_in
from unstated.model.target_python import TargetPython
from unstated.model.versions import intersect, parse_version
from unstated.planner.actions import Build
from unstated.workflows.lint.checks import wheels
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.installs.solution import Pin

if TYPE_CHECKING:
    from unstated.facts.index.sdists import Sdist

_LARGE = 1_000_000  # bytes; so much compiled code nearly always reaches into the internals that each Python changes


class SourceBuild(NamedTuple):
    """A source build is a resolved package that pip would build from an sdist of an index."""

    pin: Pin
    file: File
    offer: Offer
    sdist: Sdist

    @property
    def is_large(self) -> bool:
        return self.file.size > _LARGE

    @property
    def has_only_compiled_wheels(self) -> bool:
        """Return whether the release has wheels for some machines, and none that is pure Python."""
        names = [each.filename for each in self.offer.releases[self.file.version] if each.is_wheel]
        return bool(names) and not any(name.endswith("-any.whl") for name in names)


def source_builds(context: LintContext) -> Iterator[SourceBuild]:
    """Yield the sdists that the file's own commands would build, as far as they can be read."""
    for key, pin in context.expected.pins.items():
        if pin.package.origin != SOURCE or not pin.file or pin.package.is_direct or pin.entry.step == COPIED:
            continue
        from unstated.facts.index.sdists import read_sdist

        offer = context.supplies.offer_for(pin.entry, key)
        listed = offer.releases.get(pin.package.version, ()) if offer else ()
        file = next((each for each in listed if each.url == pin.file.url), None)
        if offer and file:
            with suppress(UnstatedError):  # the resolve has reported that
                yield SourceBuild(pin, file, offer, read_sdist(context.network.index, file))


def check(context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each sdist that can't be built, or that is compiled only for want of a wheel."""
    described = {action.match.package.name for action in context.plan.of(Build)}  # their rules say what they take
    for build in source_builds(context):
        name = build.pin.package.name
        finding = _failure(build, context, is_described=name in described)
        if not finding and name not in described:
            finding = _compiled_for_want_of_a_wheel(build, context)
        if finding:
            yield finding._replace(package=build.pin.package)


def _failure(build: SourceBuild, context: LintContext, *, is_described: bool) -> Finding | None:
    """Return the finding for an sdist whose isolated build is sure to fail, unless a rule's finding says as much."""
    from unstated.checks.standard_library import standard_modules

    pin = build.pin
    if pin.entry.has_build_settings or (is_described and _has_build_rule(pin, context)):
        return None
    standard = standard_modules(TargetPython(context.chosen_python.in_full, context.platform), context.book.modules)
    failures = build.sdist.failures(context.python, _setuptools_for(build, context), standard)
    # Before 25.3, pip did not isolate a project that has no pyproject.toml, so such a build sees what is installed.
    may_see_the_rest = not context.pip_may_be(">=25.3") or bool(context.manifest.image)
    for failure in failures:
        is_sure = not (may_see_the_rest and (failure.module or "setuptools" in failure.cause))
        if is_sure or failure is failures[-1]:
            lack = f"{_subject(pin, context)} has no wheel for {_machine(context)}"
            message = "; ".join([f"{lack} and can't be built: {failure.cause}", *_ways_out(build, context)])
            advice = _advice(build, context) or failure.advice
            return wheels.NO_WHEEL.at(pin.entry.place, message, ERROR if is_sure else NOTE, advice=advice)
    return None


def _has_build_rule(pin: Pin, context: LintContext) -> bool:
    own = (action for action in context.plan.of(Build) if action.match.package == pin.package)
    return any(action.settings.requires or action.settings.against for action in own)


def _setuptools_for(build: SourceBuild, context: LintContext) -> str:
    """Return the version of setuptools that an isolated build gets, or "" if that is not known."""
    texts = [text.partition(";")[0] for text in build.sdist.build_requires if name_in(text) == "setuptools"]
    offer = context.supplies.offer_for(build.pin.entry, "setuptools")
    with suppress(ValueError):
        versions = intersect(*(Spec.parse(text).versions for text in texts))
        return next((file.version for file in offer.choices(versions, context.interpreter)), "") if offer else ""
    return ""


def _compiled_for_want_of_a_wheel(build: SourceBuild, context: LintContext) -> Finding | None:
    """Return the finding for a release that has to be compiled here, although it comes as a wheel elsewhere."""
    pin, offer = build.pin, build.offer
    release = f"=={pin.package.version}"
    pythons = wheels.pythons_with_wheels(offer, release, context)
    is_easy = pin.package.name in context.book.assumptions.easy_builds
    if not build.has_only_compiled_wheels or is_easy or context.python in pythons:
        return None
    on_glibc = context.interpreter._replace(is_musl=False)
    if context.container.is_musl and any(file.is_wheel for file in offer.choices(release, on_glibc)):
        severity = WARNING if context.container.has("cc", pin.entry.step) is False else NOTE
        advice = ", or ".join(filter(None, ["take a Debian image", _advice(build, context)]))
    elif pythons:
        is_older = parse_version(pythons[0]) < parse_version(context.python)
        tying = context.book.assumptions.tied_to_a_python
        is_tied = build.is_large or any(name_in(text) in tying for text in build.sdist.build_requires)
        severity = WARNING if is_older and is_tied else NOTE
        ways = [_advice(build, context), f"{'take' if context.is_python_named else 'name'} Python {pythons[0]}"]
        advice = ", or ".join(filter(None, ways))
    elif only_for_intel(offer.files_in(release), context.platform):
        severity = WARNING if build.is_large else NOTE
        advice = _advice(build, context)
    elif build.sdist.languages and wheels.nearest_with_wheel(release, offer, context):
        severity = NOTE
        advice = _advice(build, context)
    else:
        return None  # building it is the usual way on this platform
    message = f"{_subject(pin, context)} has no wheel for {_machine(context)}, so pip builds it from source"
    return wheels.NO_WHEEL.at(
        pin.entry.place, "; ".join([message, *_ways_out(build, context)]), severity, advice=advice
    )


def _subject(pin: Pin, context: LintContext) -> str:
    return " → ".join(map(str, context.expected.chain(pin.package.name)))


def _machine(context: LintContext) -> str:
    if context.container.is_musl:
        return f"Python {context.python} on the musl of {context.container.name}"
    return f"Python {context.python} on {context.platform}"


def _ways_out(build: SourceBuild, context: LintContext) -> list[str]:
    package = build.pin.package
    supply = context.supplies.at(build.pin.entry.step)
    return wheels.ways_out(package.name, f"=={package.version}", build.offer, context, supply)


def _advice(build: SourceBuild, context: LintContext) -> str:
    package = build.pin.package
    nearest = wheels.nearest_with_wheel(f"=={package.version}", build.offer, context)
    return f"take {package.name} {nearest}, which has a wheel" if nearest else ""
