"""These checks tell, from the index's files, whether pip's packages have wheels for the file's Python and platform."""

from __future__ import annotations

from contextlib import suppress
from typing import Iterator

from unstated.facts.index.availability import only_for_intel
from unstated.facts.index.client import Unreachable
from unstated.facts.index.offers import Offer, Taste
from unstated.facts.manifests.entries import Entry
from unstated.facts.manifests.selection import applies
from unstated.model.findings import NOTE, WARNING, Code, Finding, fix
from unstated.model.pythons import RELEASED, absence, narrow_pythons
from unstated.model.source import Place
from unstated.model.versions import overlap, parse_version
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.pip_supply import CommandSupply, Supplies

NO_WHEEL = Code(
    "U201",
    "no-wheel",
    """The release that pip would take has no wheel for this Python, platform and libc. It is an error if there is no
    sdist either, or if the sdist is sure not to build. It is a warning if pip would compile a large release that is
    older than the Python, which seldom works, and a note for a small one. An sdist with nothing to compile is no
    finding.""",
)
OPEN_PYTHON = Code(
    "U202",
    "open-python",
    """The file leaves Python open, so conda takes the newest that its own packages allow. It does not look at the pip
    section, which has no wheels for that one. The fix, which is unsafe, pins Python.""",
)
OLD_PYTHON = Code(
    "U203",
    "unnamed-old-python",
    """The project names no Python, and the file's pins have wheels for neither of the two newest. Whoever installs it
    on a current Python gets an error or a long build. The file is judged for the newest Python that does have them.""",
)
NO_SUCH_PYTHON = Code(
    "U204",
    "no-such-python",
    """The project is for a Python that was never made for the platform. On Apple silicon the oldest is 3.8, and an
    older one runs only as an Intel program, with Intel's wheels.""",
)
_CURRENT = 2  # this many of the newest Pythons count as current
_WHEELS = Taste(takes_sdists=False)


def check(context: LintContext) -> Iterator[Finding]:
    """Yield a finding if the Python does not exist, or the one that people would get is too new for pip's packages."""
    lack = absence(context.python, context.platform)
    if lack and not context.manifest.conda:  # conda's solve tells of it
        place = context.pip_entries[0].place if context.pip_entries else Place(context.manifest.source)
        advice = "take a newer Python, or Intel's under Rosetta, and then lint for osx-64"
        yield NO_SUCH_PYTHON.at(place, lack, WARNING, advice=advice)
    if context.condas_python:
        yield from _open_python(context)
    elif not context.is_python_named and not context.manifest.is_library and not context.manifest.base:
        yield from _old_python(context)


def _open_python(context: LintContext) -> Iterator[Finding]:
    manifest = context.manifest
    entry = _first_without_wheel(context.condas_python, context)
    if entry:
        python = next((listed for listed in manifest.conda if listed.name == "python"), None)
        pin = f"python={context.python}"
        edit = edits.replace(python, pin) if python else edits.add_after(manifest.conda[0], pin)
        yield OPEN_PYTHON.at(
            entry.place,
            f"conda takes Python {context.condas_python}, for which {entry.name}{entry.versions} has no wheel",
            WARNING,
            advice=f"pin `{pin}`",
            fix=fix(edit, safe=False),
        )


def _old_python(context: LintContext) -> Iterator[Finding]:
    current = context.allowed_pythons[:_CURRENT]
    suited = suited_pythons(context, context.supplies)
    entry = _first_without_wheel(current[-1], context) if set(current).isdisjoint(suited) else None
    if entry:
        message = (
            f"the project names no Python, and {entry.name}{entry.versions} has no wheel for Python {current[-1]} on "
            f"{context.platform}; the file's pins have wheels for Python {span(suited)}"
        )
        is_condas = context.manifest.is_environment
        where = f"add `python={suited[0]}`" if is_condas else f"write {suited[0]} in .python-version"
        yield OLD_PYTHON.at(entry.place, message, NOTE, advice=f"{where}, or move to newer releases")


def _first_without_wheel(python: str, context: LintContext) -> Entry | None:
    lacking = (entry for entry in context.pip_entries if not _suits(entry, python, context, context.supplies))
    return next((entry for entry in lacking if _suits(entry, context.python, context, context.supplies)), None)


def suited_pythons(install: Install, supplies: Supplies) -> list[str]:
    """Return the Pythons that the file allows and that its pip lines have wheels for, newest first.

    A line that would leave no Python at all is passed over.
    """
    pythons = install.chosen_python.at_hand(install.platform)
    for entry in install.manifest.pip:
        if len(pythons) > 1 and entry.name and not entry.constraint:
            pythons = narrow_pythons(pythons, [[each for each in pythons if _suits(entry, each, install, supplies)]])
    return pythons


def _suits(entry: Entry, python: str, install: Install, supplies: Supplies) -> bool:
    """Return whether a line can be installed on a Python, as far as is known."""
    if entry.location or not applies(entry, install.platform, f"{python}.99"):
        return True
    offer = supplies.offer_for(entry)
    if not offer or (offer.lacks_a_vendor and offer.is_in_doubt(entry.versions)):
        return True
    locked = [f"=={version}" for version in install.manifest.locked.get(install.key(entry), ())]
    return any(is_served_on(python, offer, versions, install) for versions in locked or [entry.versions])


def is_served_on(python: str, offer: Offer, versions: str, install: Install) -> bool:
    """Return whether pip would take a wheel in a range on a Python, or an sdist that no Python has a build of."""
    file = next(offer.choices(versions, install.interpreter._replace(python=f"{python}.99")), None)
    if not file or file.is_wheel:
        return bool(file)
    is_compiled = any(each.is_wheel and not each.filename.endswith("-any.whl") for each in offer.releases[file.version])
    return not (is_compiled and pythons_with_wheels(offer, f"=={file.version}", install))


def pythons_with_wheels(offer: Offer, versions: str, install: Install) -> list[str]:
    """Return the Pythons for which a range has a wheel on the target's platform, newest first."""
    interpreters = {python: install.interpreter._replace(python=f"{python}.99") for python in RELEASED}
    return [python for python, each in interpreters.items() if any(offer.choices(versions, each, _WHEELS))]


def span(pythons: list[str]) -> str:
    """Return some Pythons, which are given newest first, as words such as "3.8 to 3.11"."""
    return " to ".join(dict.fromkeys([pythons[-1], pythons[0]]))


def ways_out(name: str, versions: str, offer: Offer, install: Install, supply: CommandSupply) -> list[str]:
    """Return remarks on where wheels of a range are to be had: for other Pythons, or under another name."""
    pythons = pythons_with_wheels(offer, versions, install)
    ways = [f"it has wheels for Python {span(pythons)}"] if pythons else []
    ways += filter(None, [only_for_intel(offer.files_in(versions), install.platform)])
    for other in install.book.instead(name):
        with suppress(Unreachable, TimeoutError):
            if any(supply.offer(other).choices(versions, install.interpreter, _WHEELS)):
                ways.append(f"{other} has one")
    return ways


def nearest_with_wheel(versions: str, offer: Offer, install: Install) -> str:
    """Return the first release after a range that has a wheel for the target, or else the last before it, or ""."""
    usable = [file.version for file in offer.choices("", install.interpreter, _WHEELS)]
    later = [version for version in usable if not overlap(versions, f">={parse_version(version).public}")]
    return later[-1] if later else "".join(usable[:1])
