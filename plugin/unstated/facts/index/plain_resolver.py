"""This module resolves one `pip install` as plain pip would, for any target machine, and builds nothing.

What can't be read does not stop it. A package whose index is out of reach is assumed to be there, at the newest
version that is asked for, and to require nothing.
"""

from __future__ import annotations

import heapq
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from itertools import islice
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Protocol, Sequence

import resolvelib
from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File, marker_values
from unstated.facts.index.offers import Interpreter, Offer, Taste
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST, clauses, contains, intersect, newest_in, overlap, parse_version

_ROUNDS = 200_000  # as in pip
_SECOND_TRIES = 600  # releases that may be read beyond the first of each package
_READ_AHEAD = 6  # releases, once a package's first has been rejected
_CONFLICTS_TO_PROMOTE = 5  # as in pip
REJECTED = "<rejected>"  # the name of a requirement that nothing meets, by which a release turns itself down

Key = tuple[str, tuple[str, ...]]  # a package's name, and some of its extras


class Wanted(NamedTuple):
    """A wanted package is one requirement, of the user's or of another package's."""

    name: str
    versions: str = ""
    extras: tuple[str, ...] = ()
    address: str = ""  # of a direct reference; for REJECTED, the reason

    def __str__(self) -> str:
        return f"{self.name}[{','.join(self.extras)}]{self.versions}" if self.extras else self.name + self.versions


class Source(Enum):
    """A source says where a candidate would come from."""

    INDEX = "index"
    INSTALLED = "installed"
    DIRECT = "direct"  # an address or a folder
    ASSUMED = "assumed"


class Candidate(NamedTuple):
    """A candidate is a release that the resolver may choose."""

    name: str
    version: str
    source: Source
    file: File | None = None
    extras: tuple[str, ...] = ()
    doubt: str = ""  # why it is only assumed

    def __str__(self) -> str:
        return self.name if NEWEST in self.version else f"{self.name} {self.version}"


class Declared(NamedTuple):
    """This value holds what a release's metadata declares."""

    requires: Sequence[str] = ()
    requires_python: str = ""
    doubt: str = ""  # why it may require more than that
    is_outage: bool = False  # the doubt is there because its file could not be read


class Supply(Protocol):
    """A supply answers the resolver's questions. Its methods raise TimeoutError once the time is up."""

    def offer(self, name: str) -> Offer:
        """Return what the indexes have of a package. Raise Unreachable if that is not known."""

    def declared(self, candidate: Candidate) -> Declared:
        """Return what a candidate requires."""

    def read_ahead(
        self, name: str, choose: Callable[[Offer], Iterable[File]], then: Callable[[Declared], None]
    ) -> None:
        """Start to read a package's offer and the chosen files' metadata, and call `then` with each in a thread."""


@dataclass
class PipCommand:
    """A command is one `pip install`, with the environment that it finds."""

    interpreter: Interpreter
    roots: Sequence[Wanted]
    constraints: Mapping[str, str] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)  # ranges that replace those of other packages
    preferred: Mapping[str, Sequence[str]] = field(default_factory=dict)  # ranges to try first, such as a lock's pins
    installed: Mapping[str, str] = field(default_factory=dict)
    given: Mapping[str, Candidate] = field(default_factory=dict)  # the only candidate of each of these packages
    taste: Callable[[str], Taste] = lambda name: Taste()
    upgrades: bool = False
    follows_requirements: bool = True
    rejects_bad_metadata: bool = True  # as pip does from 24.1 on
    stops_if_unsuited: bool = False  # raise Unsuited, where pip would turn to older releases of other packages
    deadline: float = math.inf


class Chosen(NamedTuple):
    """A chosen release is part of a solution, with its requirements on the target, those of its extras among them."""

    candidate: Candidate
    requires: list[Wanted]
    declared: Declared


class Cause(NamedTuple):
    """A cause is one of the requirements that can't be met together."""

    wanted: Wanted
    by: Candidate | None  # None for one of the command's own


class Conflict(Exception):
    """No set of releases meets a command. `parents` has a package that requires each package that was tried."""

    def __init__(self, causes: list[Cause], parents: Mapping[str, str]) -> None:
        super().__init__()
        self.causes = causes
        self.parents = parents


class GaveUp(Exception):
    """The search has tried so many releases that it was ended, although there may be a solution."""


class Unsuited(Exception):
    """A package that is needed has releases in the range that is asked for, and none of them suits the Python."""


def resolve(command: PipCommand, supply: Supply) -> dict[str, Chosen]:
    """Return the releases that meet a command. Raise Conflict, GaveUp, Unsuited or TimeoutError."""
    provider = _Provider(command, supply)
    roots = [each for root in command.roots for each in _with_base(root)]
    provider.read_ahead(command.roots)
    try:
        pinned = _without_backtracking(provider, roots)
        if pinned is None:
            search = resolvelib.Resolver(provider, resolvelib.BaseReporter())
            pinned = search.resolve(roots, max_rounds=_ROUNDS).mapping
    except resolvelib.ResolutionImpossible as error:
        raise Conflict([*dict.fromkeys(Cause(*each) for each in error.causes)], provider.parents) from None
    except resolvelib.ResolutionTooDeep:
        raise GaveUp from None
    finally:
        provider.is_done = True
    chosen: dict[str, Chosen] = {}
    for candidate in pinned.values():
        plain = candidate._replace(extras=())
        each = chosen.setdefault(candidate.name, Chosen(plain, [], supply.declared(candidate)))
        each.requires.extend(wanted for wanted in provider.requirements(candidate) if wanted not in each.requires)
    return chosen


def _without_backtracking(provider: _Provider, roots: Sequence[Wanted]) -> Mapping[Key, Candidate] | None:
    """Take each package's first candidate in the provider's order, and return None as soon as one does not fit.

    resolvelib gives the same result, but in a time that grows with the square of a frozen list's length.
    """
    pinned: dict[Key, Candidate] = {}
    wanted: dict[Key, list[Wanted]] = {}
    pending: list[tuple[Any, Key]] = []
    fresh = roots
    while True:
        for each in fresh:
            key = provider.identify(each)
            if key in pinned and not provider.is_satisfied_by(each, pinned[key]):
                return None
            wanted.setdefault(key, []).append(each)
            heapq.heappush(pending, (provider.preference(key, [each]), key))
        while pending and pending[0][1] in pinned:
            heapq.heappop(pending)
        if not pending:
            return pinned
        _, key = heapq.heappop(pending)
        candidate = next(provider.find_matches(key, wanted, {key: ()})(), None)
        if not candidate:
            return None
        pinned[key] = candidate
        fresh = provider.get_dependencies(candidate)


def _with_base(wanted: Wanted) -> list[Wanted]:
    """Return a requirement, after the same one without its extras if it has any, as pip does to narrow the search."""
    return [wanted._replace(extras=()), wanted] if wanted.extras else [wanted]


@lru_cache(maxsize=1 << 15)
def _parsed(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


class _Provider(resolvelib.AbstractProvider):  # type: ignore[type-arg]
    """This provider gives resolvelib the candidates and the order that pip's own provider gives it."""

    def __init__(self, command: PipCommand, supply: Supply) -> None:
        self.parents: dict[str, str] = {}
        self.is_done = False
        self._command = command
        self._supply = supply
        self._markers = marker_values(command.interpreter.platform, command.interpreter.python)
        self._order = {root.name: number for number, root in reversed([*enumerate(command.roots)])}
        self._asked: dict[str, str] = dict(command.constraints)
        for root in command.roots:
            self._asked[root.name] = intersect(self._asked.get(root.name, ""), root.versions)
        self._requirements: dict[Candidate, list[Wanted]] = {}
        self._read_ahead: set[Key] = set()
        self._tried: dict[str, set[str]] = {}
        self._second_tries = 0
        self._conflicts: Counter[Key] = Counter()
        self._ranges: dict[str, str] = {}  # the one in which each package was last sought

    def identify(self, requirement_or_candidate: Any) -> Key:
        return requirement_or_candidate.name, requirement_or_candidate.extras

    def narrow_requirement_selection(
        self, identifiers: Iterable[Key], resolutions: Any, candidates: Any, information: Any, backtrack_causes: Any
    ) -> list[Key]:
        blamed = [self.identify(each) for cause in backtrack_causes for each in cause if each]
        self._conflicts.update(key for key in blamed if key not in resolutions)
        identifiers = list(identifiers)
        causes = set(blamed).intersection(identifiers)
        return [*causes] or [key for key in identifiers if self._is_promoted(key)] or identifiers

    def _is_promoted(self, key: Key) -> bool:
        return self._conflicts.get(key, 0) >= _CONFLICTS_TO_PROMOTE

    def get_preference(
        self, identifier: Key, resolutions: Any, candidates: Any, information: Any, backtrack_causes: Any
    ) -> Any:
        return self.preference(identifier, [each.requirement for each in information[identifier]])

    def preference(self, identifier: Key, required: Sequence[Wanted]) -> Any:
        """Return a value that is least for the package which pip would settle first."""
        name, _ = identifier
        looseness = min((_looseness(each.versions) for each in required), default=_FREE)
        return (
            not self._is_promoted(identifier),
            name not in self._command.given,
            min(looseness, _FLOORED),
            self._order.get(name, math.inf),
            looseness,
            identifier,
        )

    def is_satisfied_by(self, requirement: Wanted, candidate: Candidate) -> bool:
        has_any_version = candidate.source is Source.DIRECT and not candidate.file
        return has_any_version or contains(requirement.versions, candidate.version)

    def find_matches(self, identifier: Key, requirements: Any, incompatibilities: Any) -> Any:
        name, extras = identifier
        if name == REJECTED:
            return lambda: iter(())
        wanted = [*requirements[identifier], *(requirements.get((name, ()), ()) if extras else ())]
        ranges = dict.fromkeys([*(each.versions for each in wanted), self._command.constraints.get(name, "")])
        versions = self._ranges[name] = intersect(*ranges)
        refused = set(incompatibilities[identifier])
        given = self._command.given.get(name)
        if not given and any(each.address for each in wanted):
            given = Candidate(name, NEWEST, Source.DIRECT)

        def matches() -> Iterator[Candidate]:
            found = [given] if given else self._candidates(name, versions)
            for candidate in (each._replace(extras=extras) for each in found):
                if candidate not in refused and self.is_satisfied_by(Wanted(name, versions), candidate):
                    yield candidate

        return matches

    def _candidates(self, name: str, versions: str) -> Iterator[Candidate]:
        """Yield a package's candidates in pip's order: the installed one first, unless the package is upgraded."""
        version = self._command.installed.get(name)
        if version is None or not contains(versions, version):
            yield from self._offered(name, versions)
            return
        installed = Candidate(name, version, Source.INSTALLED)
        is_due = not (self._command.upgrades and name in self._order)
        if is_due:
            yield installed
        for candidate in self._offered(name, versions):
            is_newer = parse_version(candidate.version) > parse_version(version)
            if not is_due and (not is_newer or candidate.source is Source.ASSUMED):
                is_due = True
                yield installed
            if parse_version(candidate.version) != parse_version(version):
                yield candidate
        if not is_due:
            yield installed

    def _offered(self, name: str, versions: str) -> Iterator[Candidate]:
        try:
            offer = self._supply.offer(name)
        except Unreachable as failure:
            offer = Offer((), str(failure))
        has_yielded = False
        for file in self._choices(name, versions, offer):
            if offer.lacks_a_vendor and not file.is_wheel and offer.is_in_doubt(f"=={file.version}"):
                yield Candidate(name, file.version, Source.ASSUMED, doubt=offer.doubt)
            else:
                yield Candidate(name, file.version, Source.INDEX, file)
            has_yielded = True
        is_in_doubt = not has_yielded and offer.is_in_doubt(versions)
        if is_in_doubt:
            newest = map(newest_in, self._narrowest_first(name, versions))
            for version in islice(filter(None, newest), 1):
                yield Candidate(name, version, Source.ASSUMED, doubt=offer.doubt)
        is_lacking = not (has_yielded or is_in_doubt or name in self._command.installed)
        if self._command.stops_if_unsuited and is_lacking and any(not file.yanked for file in offer.files_in(versions)):
            raise Unsuited

    def _narrowest_first(self, name: str, versions: str) -> list[str]:
        preferred = [each for each in self._command.preferred.get(name, ()) if overlap(each, versions)]
        return [*(intersect(versions, each) for each in preferred), versions]

    def _choices(self, name: str, versions: str, offer: Offer) -> Iterator[File]:
        seen = set()
        for narrowed in self._narrowest_first(name, versions):
            for file in offer.choices(narrowed, self._command.interpreter, self._command.taste(name)):
                if file.version not in seen:
                    seen.add(file.version)
                    yield file

    def get_dependencies(self, candidate: Candidate) -> list[Wanted]:
        if time.monotonic() > self._command.deadline:
            raise TimeoutError
        self._count(candidate)
        itself = []
        if candidate.extras:
            itself = [Wanted(candidate.name, "" if candidate.source is Source.DIRECT else f"=={candidate.version}")]
        if not self._command.follows_requirements:
            return itself
        required = self.requirements(candidate)
        for wanted in required:
            self.parents.setdefault(wanted.name, candidate.name)
        self.read_ahead(required)
        return [*itself, *(each for wanted in required for each in _with_base(wanted))]

    def _count(self, candidate: Candidate) -> None:
        """Count a release as tried. If it is not its package's first try, start to read the older releases too."""
        name = candidate.name
        tried = self._tried.setdefault(name, set())
        is_second_try = bool(tried) and candidate.version not in tried
        tried.add(candidate.version)
        if is_second_try and candidate.file:
            self._second_tries += 1
            if self._second_tries > _SECOND_TRIES:
                raise GaveUp
            if len(tried) > 2:
                older = intersect(self._ranges[name], f"<{parse_version(candidate.version).public}")
                self._supply.read_ahead(
                    name, lambda offer: islice(self._choices(name, older, offer), _READ_AHEAD), lambda declared: None
                )

    def requirements(self, candidate: Candidate) -> list[Wanted]:
        """Return what a candidate requires on the target."""
        if candidate not in self._requirements:
            declared = self._supply.declared(candidate)
            flaw = self._flaw(candidate, declared)
            found = [Wanted(REJECTED, address=flaw)] if flaw else self._applying(declared, candidate.extras)
            self._requirements[candidate] = found
        return self._requirements[candidate]

    def _flaw(self, candidate: Candidate, declared: Declared) -> str:
        """Return why pip turns a release down once it has read the release's metadata, or "" if it does not."""
        if not self._command.interpreter.meets(declared.requires_python):
            return f"requires Python {declared.requires_python}"
        is_judged = self._command.rejects_bad_metadata and candidate.source is Source.INDEX
        if is_judged and candidate.file and candidate.file.is_wheel:
            for text in declared.requires:
                if not _parsed(text):
                    return f"has a requirement that pip 24.1 and later reject, `{text}`"
        return ""

    def _applying(self, declared: Declared, extras: Sequence[str]) -> list[Wanted]:
        found = []
        for requirement in filter(None, map(_parsed, declared.requires)):
            if self._holds(requirement, extras):
                name = canonical(requirement.name)
                versions = self._command.overrides.get(name, str(requirement.specifier))
                own_extras = tuple(sorted(map(canonical, requirement.extras)))
                found.append(Wanted(name, versions, own_extras, requirement.url or ""))
        return found

    def _holds(self, requirement: Requirement, extras: Sequence[str]) -> bool:
        marker = requirement.marker
        try:
            return not marker or any(marker.evaluate({**self._markers, "extra": extra}) for extra in extras or [""])
        except (UndefinedComparison, UndefinedEnvironmentName, ValueError):
            return False

    def read_ahead(self, required: Iterable[Wanted]) -> None:
        """Have the likely release of each of these packages read in the background, and in turn what those require."""
        command = self._command
        for wanted in required:
            key = self.identify(wanted)
            is_settled = wanted.name in command.given or wanted.address
            is_kept = wanted.name in command.installed and wanted.name not in self._order
            if not (self.is_done or is_settled or is_kept or key in self._read_ahead):
                self._read_ahead.add(key)
                self._read_likely(wanted)

    def _read_likely(self, wanted: Wanted) -> None:
        versions = intersect(wanted.versions, self._asked.get(wanted.name, ""))

        def choose(offer: Offer) -> Iterable[File]:
            return islice(self._choices(wanted.name, versions, offer), 1)

        def go_on(declared: Declared) -> None:
            if self._command.follows_requirements:
                self.read_ahead(self._applying(declared, wanted.extras))

        self._supply.read_ahead(wanted.name, choose, go_on)


_PINNED, _CAPPED, _FLOORED, _FREE = range(4)


@lru_cache(maxsize=None)
def _looseness(versions: str) -> int:
    """Return how little a range narrows the search. pip settles the least loose requirements first."""
    bounds = list(clauses(versions))
    if any(sign == "==" and "*" not in version for sign, version in bounds):
        return _PINNED
    if any(sign in ("<", "<=", "==") for sign, _ in bounds):
        return _CAPPED
    return _FLOORED if bounds else _FREE
