"""This module resolves one install as its tools would: conda's half, pip's half on top, and the Python for both."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Iterable, NamedTuple, Sequence

from unstated.facts.index.client import SMALL, Unreachable
from unstated.facts.index.plain_resolver import Unsuited
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import PIP, UNEDITABLE, Entry
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI
from unstated.model.facts import SOURCE
from unstated.model.source import Place
from unstated.model.specs import Spec
from unstated.model.versions import conda_spec, minor, parse_version
from unstated.workflows.lint.checks.wheels import is_served_on, suited_pythons
from unstated.workflows.lint.installs.assumed import assumed_pins
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.network import Network
from unstated.workflows.lint.installs.pip_supply import NOTHING_CACHED, Supplies
from unstated.workflows.lint.installs.solution import Pin, Solution
from unstated.workflows.lint.resolving.draft import Draft, Gap
from unstated.workflows.lint.resolving.pip_half import GAVE_UP, PipHalf

if TYPE_CHECKING:
    from unstated.installers.protocol import Release

OUT_OF_TIME = Gap("the resolve was stopped at its time limit; --timeout raises that", is_outage=True)
_PYTHONS_TO_TRY = 4


class Resolved(NamedTuple):
    """This value holds an install, with the Python that was chosen for it in the end, and what its resolve found."""

    install: Install
    draft: Draft
    condas_python: str = ""  # the one that conda would take, if that is another


class Solver:
    """A solver resolves one install, and is the origin of its solution."""

    def __init__(self, install: Install, network: Network, deadline: float) -> None:
        self.supplies = Supplies(install, network, deadline)
        self._network = network
        self._deadline = deadline
        self._resolved = Resolved(install, Draft())
        self._conda_draft = Draft()

    def resolve(self) -> Resolved:
        """Choose the Python, and resolve conda's and pip's packages for it.

        If the time runs out, the remaining packages get assumed versions.
        """
        install = self._resolved.install
        try:
            self._resolved = self._resolve(install)
        except TimeoutError:
            return self.assume(OUT_OF_TIME)
        return self._resolved

    def assume(self, gap: Gap) -> Resolved:
        """Take every line at its assumed version, with no resolve."""
        install = self._resolved.install
        draft = Draft()
        draft.assume(assumed_pins(install, install.conda_entries), gap)
        draft.from_conda = dict(draft.pins)
        draft.assume(assumed_pins(install, install.pip_entries), gap)
        self._resolved = Resolved(install, draft)
        return self._resolved

    def solution(self) -> Solution:
        """Return the solution that the resolve has ended in, with whatever it had to assume."""
        install, draft, _ = self._resolved
        stand_ins = set(draft.stand_ins)
        if _hides_what_is_there(install, draft):
            stand_ins.update(
                key for key, pin in draft.pins.items() if pin.ecosystem is PYPI and not install.is_pinned(key)
            )
        return Solution(draft.pins, self, draft.from_conda, install.listed, draft.unseen, frozenset(stand_ins))

    def _resolve(self, install: Install) -> Resolved:
        for entry in install.pip_entries:  # these pages arrive while conda's half is being solved
            if not entry.location:
                self.supplies.at(entry.step).read_ahead(install.key(entry), lambda offer: (), lambda declared: None)
        chosen = install.chosen_python
        is_open = len(chosen.allowed) > 1 and not install.manifest.locked.get("python")
        self._conda_draft = self._conda_half(install, "" if is_open else chosen.python)
        condas = _with_condas_python(install, self._conda_draft)
        if not condas:
            return self._on_a_python_that_suits(install)
        suited = suited_pythons(install, self.supplies) if is_open else [condas.python]
        if condas.python not in suited and install.manifest.pip_sections:
            draft = self._conda_half(install, suited[0])
            other = _with_condas_python(install, draft)
            if other and not draft.failures:
                self._conda_draft = draft
                why = "the newest that suits its pip section"
                other = replace(other, chosen_python=other.chosen_python._replace(why=why))
                return Resolved(other, self._pip_half(other), condas.python)
        return Resolved(condas, self._pip_half(condas))

    def _on_a_python_that_suits(self, install: Install) -> Resolved:
        """Resolve pip's half for a Python that the file's lines have wheels for.

        Where the Python is only guessed, and an indirect package has no wheel for it yet, an older one is tried.
        """
        suited = suited_pythons(install, self.supplies)
        first = replace(install, chosen_python=install.chosen_python.among(suited))
        if first.chosen_python.is_guessed and len(suited) > 1:
            for python in suited[:_PYTHONS_TO_TRY]:
                tried = replace(install, chosen_python=first.chosen_python._replace(python=python))
                try:
                    draft = self._pip_half(tried, stops_if_unsuited=True)
                except Unsuited:
                    continue
                if GAVE_UP in draft.gaps or not (draft.has_conflict or self._lacks_wheels(tried, draft, suited)):
                    return Resolved(tried, draft)
        return Resolved(first, self._pip_half(first))

    def _lacks_wheels(self, install: Install, draft: Draft, suited: Sequence[str]) -> bool:
        """Return whether an indirect package would be built, although it has wheels for another Python that suits."""
        for key, pin in draft.pins.items():
            offer = self.supplies.offer_for(pin.entry, key) if pin.package.origin == SOURCE and pin.parent else None
            release = f"=={pin.package.version}"
            if not offer or not pin.file or is_served_on(install.python, offer, release, install):
                continue
            if any(is_served_on(python, offer, release, install) for python in suited):
                return True
        return False

    def _conda_half(self, install: Install, python: str) -> Draft:
        if not install.conda_entries:
            return Draft()
        if self._network.has_nothing:
            draft = Draft()
            draft.assume(assumed_pins(install, install.conda_entries), Gap(NOTHING_CACHED, is_outage=True))
            draft.from_conda = dict(draft.pins)
            return draft
        from unstated.workflows.lint.resolving.conda_half import CondaHalf  # slow to import

        return CondaHalf(install, self._network, self._deadline).solve(python)

    def _pip_half(self, install: Install, *, stops_if_unsuited: bool = False) -> Draft:
        draft = self._conda_draft.copy()
        PipHalf(install, self._network, self.supplies, draft, self._deadline, stops_if_unsuited).resolve()
        return draft

    def releases(self, pin: Pin) -> list[Release]:
        """Return the releases of a pin's package that suit the target, newest first. Raise Unreachable."""
        try:
            return self._index_releases(pin) if pin.ecosystem is PYPI else self._conda_releases(pin)
        except TimeoutError:
            raise Unreachable(OUT_OF_TIME.cause) from None

    def _index_releases(self, pin: Pin) -> list[Release]:
        from unstated.installers.protocol import Release

        if pin.package.is_direct:
            return []
        name = pin.package.name
        supply = self.supplies.at(pin.entry.step)
        offer = supply.offer(name)
        interpreter = self._resolved.install.interpreter
        taste = supply.taste(name)._replace(hashes=(), prefers_wheels=False)
        files = {file.version: file for file in offer.choices("", interpreter, taste)}
        files.update((file.version, file) for file in offer.choices(f"=={pin.package.version}", interpreter, taste))
        every = list(offer.files_in(""))
        is_compiled = any(file.is_wheel and not file.filename.endswith("-any.whl") for file in every)
        is_quick = not is_compiled or all(file.size < SMALL for file in every if not file.is_wheel)
        ordered = sorted(files.values(), key=lambda file: parse_version(file.version), reverse=True)
        return [Release(file, file.version, file.uploaded, file.is_wheel or is_quick, PYPI) for file in ordered]

    def _conda_releases(self, pin: Pin) -> list[Release]:
        from unstated.installers.protocol import Release
        from unstated.workflows.lint.resolving.conda_half import CondaHalf, builds_like

        records = CondaHalf(self._resolved.install, self._network, self._deadline).records_of([pin.package.conda_name])
        if records is None:
            raise Unreachable(f"the channels do not say which releases of {pin.package.conda_name} they have")
        builds = builds_like(pin.package, records)
        return [Release(each.file, each.version, each.file.uploaded, True, CONDA_CHANNELS) for each in builds]

    def resolve_with(self, specs: Sequence[Spec], instead: Sequence[Spec]) -> Solution | None:
        """Resolve the file again with more bounds, and return None unless that finds a solution."""
        install, before, _ = self._resolved
        manifest = install.manifest
        replaced = {spec.name for spec in instead}
        more = [self._line_for(spec) for spec in (*specs, *instead)]

        def with_more(entries: Iterable[Entry], *, for_pip: bool) -> list[Entry]:
            kept = [entry for entry in entries if install.key(entry) not in replaced]
            return [*kept, *(entry for entry in more if (entry.installer == PIP) == for_pip)]

        changed = replace(
            manifest, conda=with_more(manifest.conda, for_pip=False), pip=with_more(manifest.pip, for_pip=True)
        )
        fixed = install.chosen_python._replace(allowed=[install.python], is_guessed=False)
        other = Solver(replace(install, manifest=changed, chosen_python=fixed), self._network, self._deadline)
        if changed.conda == manifest.conda:
            other._conda_draft = self._conda_draft
            try:
                other._resolved = Resolved(other._resolved.install, other._pip_half(other._resolved.install))
            except TimeoutError:
                return None
        else:
            other.resolve()
        after = other._resolved.draft
        known = {entry for failure in before.failures for entry in failure.entries}
        has_failed = any(not known.issuperset(failure.entries) for failure in after.failures)
        is_unmet = any(spec.name in after.unseen and not after.pins[spec.name].file for spec in (*specs, *instead))
        return None if after.has_conflict or has_failed or is_unmet or OUT_OF_TIME in after.gaps else other.solution()

    def _line_for(self, spec: Spec) -> Entry:
        """Return a line that asks the installer of a package for a range of it."""
        install, draft, _ = self._resolved
        pin = draft.pins.get(spec.name)
        pips = [entry for entry in install.manifest.pip if not entry.constraint and (entry.name or entry.location)]
        is_for_conda = pin.ecosystem is not PYPI if pin else bool(install.conda_entries and (spec.build or not pips))
        place = pin.entry.place if pin else Place(install.manifest.source)
        if is_for_conda:
            name = pin.package.conda_name if pin else install.book.names.conda(spec)
            build = "" if spec.build == "*" else spec.build
            entry = conda_entry(conda_spec(name, spec.versions, build), place, UNEDITABLE)
            return replace(entry, step=install.conda_entries[-1].step)
        step = pin.entry.step if pin else max((entry.step for entry in pips), default=0)
        return Entry(PIP, place, UNEDITABLE, str(spec), spec.name, spec.versions, step=step)


def _with_condas_python(install: Install, draft: Draft) -> Install | None:
    """Return an install with the Python of its conda half, or None if that half has solved none."""
    pin = draft.pins.get("python")
    if not pin or not pin.file:
        return None
    chosen = install.chosen_python
    release = ".".join(map(str, parse_version(pin.package.version).release))
    if len(chosen.allowed) > 1 and not install.manifest.locked.get("python"):
        chosen = chosen._replace(why="the one that conda takes", is_guessed=False, allowed=[minor(release)])
    return replace(install, chosen_python=chosen._replace(python=minor(release), release=release))


def _hides_what_is_there(install: Install, draft: Draft) -> bool:
    """Return whether the environment may have installed releases, or limits on pip, that the file does not show."""
    is_on_unsolved_conda = bool(draft.from_conda) and not any(pin.file for pin in draft.from_conda.values())
    is_on_an_image = install.container.has_python_packages and not draft.from_conda
    return is_on_unsolved_conda or is_on_an_image or install.manifest.has_unseen or install.manifest.is_dated
