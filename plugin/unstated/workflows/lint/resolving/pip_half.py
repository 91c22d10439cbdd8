"""This module resolves a file's pip commands in turn, each on top of what conda and the earlier ones have installed."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Callable, Iterable, NamedTuple

from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File
from unstated.facts.index.offers import Offer
from unstated.facts.index.plain_resolver import (
    Candidate,
    Chosen,
    Conflict,
    Declared,
    GaveUp,
    PipCommand,
    Source,
    Wanted,
    resolve,
)
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.entries import COPIED, Entry
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.model.facts import SOURCE, WHEEL, Package
from unstated.model.specs import Spec, canonical, name_in
from unstated.model.versions import NEWEST, contains, intersect, parse_version
from unstated.planner.resolution import PackageFile
from unstated.workflows.lint.installs.assumed import assumed_package, assumed_pins, assumed_pip, with_variant
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.network import Network
from unstated.workflows.lint.installs.pip_supply import CommandSupply, Supplies
from unstated.workflows.lint.installs.solution import Pin
from unstated.workflows.lint.resolving import unsolved
from unstated.workflows.lint.resolving.draft import Draft, Gap, traced
from unstated.workflows.lint.resolving.locations import locate

GAVE_UP = Gap("the search for releases that go together was given up; pinning more of them shortens it", True)
_UNAVAILABLE = Declared(doubt="no release meets its line")


@dataclass
class PipHalf:
    """The pip half adds the packages of a file's pip commands to a draft."""

    install: Install
    network: Network
    supplies: Supplies
    draft: Draft
    deadline: float
    stops_if_unsuited: bool = False
    # What is known of the packages that are there already, or that a line gives by its location.
    _declared: dict[str, Declared] = field(default_factory=dict)

    def resolve(self) -> None:
        """Resolve each command. Raise TimeoutError at the deadline, and Unsuited if that was asked for."""
        commands: dict[int, list[Entry]] = {}
        for entry in self.install.manifest.pip:
            if (entry.name or entry.location) and self.install.counts(entry):
                commands.setdefault(entry.step, []).append(entry)
        for step, entries in sorted(commands.items()):
            if not all(entry.constraint for entry in entries):
                self._resolve_command(entries, self.supplies.at(step))

    def _resolve_command(self, entries: list[Entry], supply: CommandSupply) -> None:
        lines, given = self._lines(entries)
        command = self._command(entries, lines, given, supply)
        for name, _ in lines:
            if name not in given:  # no index is asked about a folder or an address
                supply.read_ahead(name, lambda offer: (), lambda declared: None)
        given.update(self._unavailable(lines, command, supply))
        try:
            chosen = resolve(command, _Supply(self, supply, {name for name, _ in lines}))
        except (Conflict, GaveUp) as failure:
            named = [entry for _, entry in lines if self.install.key(entry)]
            if isinstance(failure, Conflict):
                self.draft.failures.append(unsolved.conflict(failure, lines, entries, self.install, supply))
            self.draft.has_conflict = True
            self.draft.assume(assumed_pins(self.install, named), GAVE_UP if isinstance(failure, GaveUp) else None)
        else:
            self._take(chosen, lines)

    def _lines(self, entries: list[Entry]) -> tuple[list[tuple[str, Entry]], dict[str, Candidate]]:
        """Return the name and line of each package that is asked for, and the candidates given by a location."""
        lines = []
        given = {}
        for entry in entries:
            name = canonical(entry.name)
            if entry.location and not self.install.book.assumptions.is_build_folder(entry.location):
                candidate, declared = locate(entry, self.install)
                name = candidate.name
                given[name] = candidate
                if declared:
                    self._declared[name] = declared
            if not entry.constraint:
                lines.append((name, entry))
        return lines, given

    def _command(
        self, entries: list[Entry], lines: list[tuple[str, Entry]], given: dict[str, Candidate], supply: CommandSupply
    ) -> PipCommand:
        install, draft = self.install, self.draft
        manifest = install.manifest
        constraints: dict[str, str] = {}
        for entry in entries:
            if entry.constraint:
                name = canonical(entry.name)
                constraints[name] = intersect(constraints.get(name, ""), entry.versions)
        first = lines[0][1]
        pip = draft.from_conda.get("pip")
        pips_version = pip.package.version if pip and pip.file else assumed_pip(install)
        return PipCommand(
            install.interpreter,
            [Wanted(name, entry.versions, tuple(sorted(map(canonical, entry.extras)))) for name, entry in lines],
            constraints,
            overrides={canonical(entry.name): entry.versions for entry in entries if entry.is_override},
            preferred=self._preferred(first.upgrades),
            installed={key: pin.package.version for key, pin in draft.pins.items() if key not in draft.hidden_from_pip},
            given=given,
            taste=lru_cache(maxsize=None)(supply.taste),
            upgrades=first.upgrades or bool(manifest.pip_sections),  # conda runs `pip install -U -r`
            follows_requirements=not (first.is_alone or manifest.is_lock or first.step == COPIED),
            rejects_bad_metadata=contains(">=24.1", pips_version) and not manifest.locked and not manifest.image,
            stops_if_unsuited=self.stops_if_unsuited,
            deadline=self.deadline,
        )

    def _preferred(self, upgrades: bool) -> dict[str, list[str]]:
        """Return the ranges that are tried first: the lock's, the user's own constraints', and a new venv's."""
        install = self.install
        found = {} if self.network.has_nothing else _own_constraints(self.network)
        if not self.draft.from_conda and not upgrades:
            assumptions = install.book.assumptions
            found.update(
                {name: [assumptions.seeded_releases[name]] for name in assumptions.seeded_with(install.python)}
            )
        for name, versions in install.manifest.locked.items():
            found[name] = [f"=={parse_version(each)}" for each in sorted(versions, key=parse_version, reverse=True)]
        return found

    def _unavailable(
        self, lines: list[tuple[str, Entry]], command: PipCommand, supply: CommandSupply
    ) -> dict[str, Candidate]:
        """Report each line that no file meets, and return stand-ins for them, so that the others can be resolved."""
        found = {}
        for name, entry in lines:
            installed = command.installed.get(name)
            if name in command.given or (installed is not None and contains(entry.versions, installed)):
                continue
            offer = self.supplies.offer_for(entry, name)
            if not offer or offer.is_in_doubt(entry.versions):
                continue
            if any(offer.choices(entry.versions, command.interpreter, command.taste(name))):
                continue
            self.draft.failures.append(unsolved.unavailable(entry, offer, self.install, supply))
            found[name] = Candidate(name, NEWEST, Source.DIRECT)
            self._declared[name] = _UNAVAILABLE
        return found

    def declared_by(self, candidate: Candidate, supply: CommandSupply, roots: set[str]) -> Declared:
        """Return what a candidate requires, wherever it comes from."""
        if candidate.source is Source.INSTALLED:
            return self._declared_by_installed(candidate, supply, roots)
        if candidate.source is Source.DIRECT and not candidate.file:
            return self._declared.get(candidate.name, Declared(doubt="an address in a requirement is not fetched"))
        if candidate.source is Source.ASSUMED:
            rules = self.install.book.rules_for(candidate.name)
            bounded = {spec.name for rule in rules for spec in rule.constrains}
            named_by_extras = sorted(bounded.intersection(candidate.extras))  # as in passlib[bcrypt]
            return Declared(named_by_extras, doubt=candidate.doubt, is_outage=True)
        return supply.declared(candidate)

    def _declared_by_installed(self, candidate: Candidate, supply: CommandSupply, roots: set[str]) -> Declared:
        """Return what pip would read in the metadata of a package that is there already.

        conda has already installed what its packages require. Their requirements matter again only for an extra, or
        where a pip line names one of them. The same release on the index then stands in for conda's metadata.
        """
        pin = self.draft.pins[candidate.name]
        if candidate.name in self._declared and not pin.package.conda_name:
            return self._declared[candidate.name]
        if not candidate.extras and roots.isdisjoint(spec.name for spec in pin.requires):
            return Declared()
        wheel = None
        with suppress(Unreachable):
            same = supply.offer(candidate.name).files_in(f"=={parse_version(candidate.version)}")
            wheel = next((file for file in same if file.is_wheel), None)
        if not wheel:
            return Declared(doubt="what its extras require is not known" if candidate.extras else "")
        requires = supply.declared(candidate._replace(file=wheel)).requires
        return Declared([text for text in requires if "extra" in text or name_in(text) in roots])

    def _take(self, chosen: dict[str, Chosen], lines: list[tuple[str, Entry]]) -> None:
        """Add a command's packages to the draft."""
        draft = self.draft
        reached = traced(lines, {name: [each.name for each in one.requires] for name, one in chosen.items()})
        for name, (entry, parent) in reached.items():
            if name not in chosen:
                continue
            candidate, requires, declared = chosen[name]
            if candidate.source is Source.INSTALLED:
                continue
            self._make_room_for(name)
            file = PackageFile(*candidate.file[:3]) if candidate.file and not declared.is_outage else None
            if candidate.file:
                self.network.sizes[candidate.file.url] = candidate.file.size
            specs = tuple(Spec(each.name, each.versions, str(each._replace(versions=""))) for each in requires)
            uploaded = candidate.file.uploaded if candidate.file else ""
            draft.pins[name] = Pin(self._package(candidate, entry), file, entry, specs, parent, uploaded)
            self._declared[name] = declared
            if declared.doubt:
                draft.unseen[name] = declared.doubt
            if declared.doubt and declared is not _UNAVAILABLE:
                # Without the file's address, the packages that share a cause share one line.
                cause = declared.doubt.replace(candidate.file.url, "a file") if candidate.file else declared.doubt
                draft.add_gap(Gap(cause, declared.is_outage), name, entry)

    def _make_room_for(self, name: str) -> None:
        """Take out the pin that pip replaces. A conda package that only shares the name stays, under another key."""
        draft = self.draft
        earlier = draft.pins.pop(name, None)
        draft.unseen.pop(name, None)
        draft.stand_ins.discard(name)
        if earlier and name in draft.hidden_from_pip:
            key = f"conda:{earlier.package.conda_name}"
            draft.pins[key] = earlier._replace(package=earlier.package._replace(name=key))
            draft.from_conda = {(key if each == name else each): pin for each, pin in draft.from_conda.items()}
            draft.hidden_from_pip ^= {name, key}

    def _package(self, candidate: Candidate, entry: Entry) -> Package:
        install = self.install
        name, file = candidate.name, candidate.file
        is_direct = candidate.source is Source.DIRECT and self._declared.get(name) is not _UNAVAILABLE
        if not file:
            return assumed_package(install, name, entry, candidate.version)._replace(is_direct=is_direct)
        origin = WHEEL if file.is_wheel else SOURCE
        package = Package(name, candidate.version, origin, name in install.listed, is_direct=is_direct)
        vendor = install.book.cuda.index_of(name) if install.cuda_indexes else None
        return with_variant(install, package) if vendor and file.url.startswith(vendor.base) else package


class _Supply(NamedTuple):
    """This supply adds what the pip half knows of installed and located packages to that of a command."""

    half: PipHalf
    indexes: CommandSupply
    roots: set[str]

    def offer(self, name: str) -> Offer:
        return self.indexes.offer(name)

    def declared(self, candidate: Candidate) -> Declared:
        return self.half.declared_by(candidate, self.indexes, self.roots)

    def read_ahead(
        self, name: str, choose: Callable[[Offer], Iterable[File]], then: Callable[[Declared], None]
    ) -> None:
        self.indexes.read_ahead(name, choose, then)


def _own_constraints(network: Network) -> dict[str, list[str]]:
    """Return the ranges in the constraints files of the user's own pip settings."""
    found: dict[str, list[str]] = {}
    with suppress(Unreachable, Unreadable):
        for path in network.pip_places.constraints:
            for entry in read_manifest(Path(path), read_source).pip:
                if entry.name and not entry.marker:
                    found[canonical(entry.name)] = [entry.versions]
    return found
