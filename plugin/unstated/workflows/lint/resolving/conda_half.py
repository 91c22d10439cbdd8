"""This module solves a file's conda packages with py-rattler, for the target's platform and with no conda at hand."""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence

from unstated.facts.manifests.entries import Entry
from unstated.installers.conda_records import Record
from unstated.installers.rattler.channels import locate_file
from unstated.installers.rattler.driver import Request
from unstated.installers.rattler.messages import Failure, Line, Solution, Trial
from unstated.installers.rattler.request import is_pixis, line_of
from unstated.model.facts import CONDA, Package
from unstated.model.specs import Spec
from unstated.model.versions import from_conda, parse_version
from unstated.planner.resolution import PackageFile
from unstated.workflows.lint.installs.assumed import assumed_pins
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.network import Network
from unstated.workflows.lint.installs.solution import Pin
from unstated.workflows.lint.resolving import unsolved
from unstated.workflows.lint.resolving.conda_channels import Channels, Lineup
from unstated.workflows.lint.resolving.draft import Draft, Gap, traced

_ANY_DRIVER = "99"
_STAND_IN = "conda-forge stands in for the channels that your conda would add, so its releases and builds may differ"
_SAVED = "the channels were not read, and their copies in the cache may be out of date"
_BY_ADDRESS = "what a conda package that is given by its address requires is not read"


class CondaHalf:
    """This class solves a file's conda packages into a draft, to which pip's packages are added afterwards."""

    def __init__(self, install: Install, network: Network, deadline: float) -> None:
        self._install = install
        self._network = network
        self._deadline = deadline
        self._channels = Channels(install, network)
        self._entries = [entry for entry in install.conda_entries if not entry.location]

    def solve(self, python: str) -> Draft:
        """Return a draft with conda's packages, for a minor version of Python or, with "", for conda's own choice."""
        draft = Draft()
        if self._entries:
            self._solve_lines(draft, python)
        self._add_files(draft)
        draft.from_conda = dict(draft.pins)
        return draft

    def records_of(self, names: Sequence[str]) -> list[Record] | None:
        """Return every build of some packages that goes with the Python, or None if the channels do not answer."""
        lineup = self._channels.lineup()
        if not lineup.usable:
            return None
        ties = [Line(line.name, line.name, channels=line.channels) for line in self._lines(lineup) if line.channels]
        trial = Trial(self._install.platform, only_lists=names, python=self._install.chosen_python.in_full)
        request = self._request(lineup, {}, "", "")._replace(trial=trial, lines=ties)
        answer = self._network.trials.answer(request, self._deadline)
        return answer.records if isinstance(answer, Solution) else None

    def _solve_lines(self, draft: Draft, python: str) -> None:
        install = self._install
        answer = None
        while answer is None:
            lineup = self._channels.lineup()
            lines = self._lines(lineup)
            if not lineup.usable:
                self._assume(draft, self._entries, lineup)
                return
            answer = self._answer(lineup, lines, python)
        is_sure = lineup.is_exact and not self._network.trials.is_from_cache and not _is_a_script(self._entries)
        absent = {lines[line]: records for line, records in answer.absent.items() if line in lines}
        first = self._entries[0]
        for cause in self._shortfalls(lineup):
            draft.add_gap(cause, "", first)
        if absent and (is_sure or lineup.is_exact):
            draft.failures += unsolved.absent_from_channels(absent, install, is_sure=is_sure)
        if isinstance(answer, Failure):
            if lineup.is_exact:
                draft.failures.append(unsolved.conda_conflict(answer.cause, self._entries, install, is_sure=is_sure))
                draft.has_conflict = True
            self._assume(draft, self._entries, lineup)
            return
        asked = set(lines.values())
        left_out = [*absent, *(entry for entry in self._entries if entry not in asked)]
        self._take(draft, answer, lineup, [lines[line] for line in answer.loosened if line in lines])
        self._assume(draft, left_out, lineup)

    def _answer(self, lineup: Lineup, lines: Mapping[Line, Entry], python: str) -> Solution | Failure | None:
        """Solve for the target's driver.

        Where nobody has named one, a file that mentions no CUDA is solved without a driver if it can be.
        """
        install = self._install
        mentions_cuda = any("cuda" in entry.text or "gpu" in entry.text for entry in self._entries)
        if install.driver:
            drivers = ["" if install.driver == "none" else install.driver]
        else:
            drivers = [_ANY_DRIVER] if mentions_cuda or install.cards else ["", _ANY_DRIVER]
        answer = None
        for driver in drivers:
            answer = self._network.trials.answer(self._request(lineup, lines, python, driver), self._deadline)
            if not isinstance(answer, Failure) or "__cuda" not in answer.cause:
                break
        return answer

    def _lines(self, lineup: Lineup) -> dict[Line, Entry]:
        """Return the solver's line for each of the file's lines, except those that only a missing channel may serve."""
        usable = {each.clean for each in lineup.usable}
        found = {}
        for entry in self._entries:
            ties = [each.clean for each in self._channels.ties(entry)]
            is_served = not ties or not usable.isdisjoint(ties)
            if is_served or entry.name in ("python", "pip"):
                found[line_of(entry, tuple(ties) if is_served else (), is_firm=lineup.is_exact)] = entry
        return found

    def _request(self, lineup: Lineup, lines: Iterable[Line], python: str, driver: str) -> Request:
        install = self._install
        manifest = install.manifest
        more = [Line("pip", "pip")] if manifest.pip and not is_pixis(manifest) else []
        if manifest.pip and python:
            more.append(Line("python", f"python {python}.*"))
        return Request(
            (),
            constraints=[f"python {python}.*"] if python else [],
            day=install.as_of.isoformat() if install.as_of else "",
            channels=lineup.usable,
            lines=[*lines, *more, *self._locked(lines)],
            priority="strict" if is_pixis(manifest) else None,
            trial=Trial(install.platform, driver, adds_pip=not is_pixis(manifest)),
        )

    def _locked(self, lines: Iterable[Line]) -> list[Line]:
        """Return a line for each of the file's packages that its lock has one version of. Such a line may give way."""
        locked = self._install.manifest.locked
        versions = {line.name: locked.get(Spec.parse(line.name).name, ()) for line in lines}
        return [Line(name, f"{name} =={each[0]}", looser=name) for name, each in versions.items() if len(each) == 1]

    def _shortfalls(self, lineup: Lineup) -> list[Gap]:
        gaps = [Gap(cause, is_outage=True) for cause in dict.fromkeys(lineup.missing.values())]
        if lineup.has_stand_in:
            gaps.append(Gap(_STAND_IN, is_outage=False))
        if self._network.trials.is_from_cache and any(not each.clean.startswith("file:") for each in lineup.usable):
            gaps.append(Gap(_SAVED, is_outage=True))
        return gaps

    def _assume(self, draft: Draft, entries: Sequence[Entry], lineup: Lineup) -> None:
        shortfalls = self._shortfalls(lineup)
        pins = assumed_pins(self._install, list(entries))
        draft.assume(pins, shortfalls[0] if shortfalls else None)
        for gap in shortfalls[1:] if entries else ():
            draft.add_gap(gap, "", entries[0])

    def _take(self, draft: Draft, answer: Solution, lineup: Lineup, loosened: Sequence[Entry]) -> None:
        """Add the solved packages to the draft, less the GPU builds that a missing channel would have given."""
        install = self._install
        records = {record.name: record for record in answer.records}
        self._network.sizes.update((record.file.url, record.file.size) for record in answer.records)
        keys = _keys_of(answer.records, install)
        hidden = {name for name in records if lineup.outranking and install.book.cuda.knows(keys[name][0])}
        children = {name: record.dependencies for name, record in records.items() if name not in hidden}
        if "pip" in records and "python" in children:
            children["python"] = [*children["python"], "pip"]
        roots = [(entry.name.lower(), entry) for entry in self._entries]
        reached = traced(roots, children)
        for name, found in traced([("pip", self._entries[0])], children).items():
            reached.setdefault(name, found)
        gap = next(iter(self._shortfalls(lineup)), None)
        is_loose = lineup.may_differ_anywhere or _is_a_script(self._entries) or install.manifest.is_dated
        for name, (entry, parent) in reached.items():
            if name not in records:
                continue
            record = records[name]
            if name in hidden and not parent:
                draft.assume(assumed_pins(install, [entry]), gap)
                continue
            for key in keys[name]:
                package = Package(key, record.version, CONDA, key in install.listed, record.build, name)
                requires = _requirements(record, keys)
                parents_key = keys[parent][0] if parent in keys else ""
                pin = Pin(package, PackageFile(*record.file[:3]), entry, requires, parents_key, record.file.uploaded)
                if name in hidden:
                    draft.assume({key: pin._replace(file=None, requires=())}, gap)
                else:
                    draft.pins[key] = pin
                if {"python", "python_abi"}.isdisjoint(record.dependencies):
                    draft.hidden_from_pip.add(key)
                if (is_loose and not install.is_pinned(key)) or (not parent and entry in loosened):
                    draft.stand_ins.add(key)

    def _add_files(self, draft: Draft) -> None:
        """Add the packages that lines name by a file's address.

        If the list has no other lines, it is taken to be complete, as conda takes it.
        """
        install = self._install
        for entry in install.conda_entries:
            if not entry.location:
                continue
            location = locate_file(entry.location, install.manifest.source.path.parent)
            refusal = self._channels.refusal(location)
            pins = assumed_pins(install, [entry])
            if refusal or self._entries:
                draft.assume(pins, Gap(refusal or _BY_ADDRESS, is_outage=False))
                continue
            digest = next((each.removeprefix("sha256:") for each in entry.hashes if each.startswith("sha256:")), "")
            file = PackageFile(location.clean.rpartition("/")[2], location.clean, digest)
            draft.pins.update({key: pin._replace(file=file) for key, pin in pins.items()})


def _is_a_script(entries: Sequence[Entry]) -> bool:
    """Return whether the lines are commands, which run on whatever conda the script's machine has."""
    return any(entry.step for entry in entries)


def _keys_of(records: Sequence[Record], install: Install) -> dict[str, list[str]]:
    """Return the names under which the rules know each conda package.

    If two packages' names differ only in `-` and `_`, the one with the larger file gets the shared name.
    """
    taken: set[str] = set()
    found = {}
    for record in sorted(records, key=lambda record: -record.file.size):
        free = [key for key in install.book.names.keys(record.name) if key not in taken]
        found[record.name] = free or [f"conda:{record.name}"]
        taken.update(free)
    return found


def _requirements(record: Record, keys: Mapping[str, Sequence[str]]) -> tuple[Spec, ...]:
    found = []
    for name, text in zip(record.dependencies, record.depends):
        if name in keys:
            versions = text[len(name) :].split()[:1]
            found += [Spec(key, from_conda("".join(versions)), name) for key in keys[name]]
    return tuple(found)


def builds_like(package: Package, records: Iterable[Record]) -> list[Record]:
    """Return one build of each version of a package, newest first.

    For each version, it is the latest of the builds that are most like the package's own build.
    """
    flavour = package.build.partition("_")[0].rstrip("0123456789")
    own = (record for record in records if record.name == package.conda_name)
    ordered = sorted(own, key=lambda record: (record.build.startswith(flavour), record.file.uploaded))
    best = {record.version: record for record in ordered}
    return sorted(best.values(), key=lambda record: parse_version(record.version), reverse=True)
