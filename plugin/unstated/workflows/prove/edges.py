"""This module tries the releases on each side of a rule's version range, and of each of its bounds."""

from __future__ import annotations

import re
from typing import Callable, Final, Iterator, Literal, NamedTuple, Sequence

from unstated.checks.tracebacks import shows
from unstated.facts.index.client import Index
from unstated.facts.index.files import releases
from unstated.facts.machine.host import host_platform
from unstated.model.bisection import bisect
from unstated.model.rules import Proof, Rule
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains
from unstated.rulebook import Rulebook
from unstated.workflows.prove.sandbox import OWN_PYTHON, Run

HOLDS: Final = "holds"
WRONG: Final = "wrong"
OPEN: Final = "open"
_NAME = re.compile(r"([\w.-]+)(\[.*?\])?")


class Edge(NamedTuple):
    """An edge is the result of testing one release at a rule's boundary.

    An inconclusive test has the outcome "open", and `text` then says why.
    """

    text: str
    outcome: Literal["holds", "wrong", "open"] = HOLDS


class Edges:
    """This class tests the releases at the boundaries of one rule's version range and bounds.

    `run` runs a proof with or without the rule, and never repeats a run.
    """

    def __init__(
        self, rule: Rule, proof: Proof, book: Rulebook, index: Index, run: Callable[[Proof, bool], Run]
    ) -> None:
        self._rule = rule
        self._proof = proof
        self._book = book
        self._index = index
        self._run = run
        self._specs = [spec for spec in (*rule.requires, *rule.constrains) if not spec.build]

    def __iter__(self) -> Iterator[Edge]:
        """Try the edges of the rule's range and then of its bounds. Raise Unreachable if the index does not answer."""
        before, inside, after = self._split(Spec(self._rule.package, self._rule.versions))
        if inside:
            yield self._inside(inside)
        if len(inside) > 1:
            yield self._inside(inside[::-1])
        for outwards, side in ((before[::-1], "before"), (after, "past")):
            yield from self._outside(outwards, side)
        for spec in self._specs:
            if spec.versions and spec.name in self._run(self._proof, True).versions:
                yield from self._bound(spec)

    def _split(self, spec: Spec) -> tuple[list[str], list[str], list[str]]:
        """Return the releases before a range, in it and past it, leaving out those that would need a compiler."""
        files = releases(self._index.files(spec.name), host_platform(), self._proof.python or OWN_PYTHON)
        is_compiled = any(f.is_wheel and not f.filename.endswith("-any.whl") for f in self._index.files(spec.name))
        is_built = bool(self._rule.build) and spec.name == self._rule.package
        usable = [file.version for file in reversed(files) if file.is_wheel or is_built or not is_compiled]
        inside = [number for number, version in enumerate(usable) if contains(spec.versions, version)]
        if not inside:
            return [], [], []
        return usable[: inside[0]], [usable[number] for number in inside], usable[inside[-1] + 1 :]

    def _inside(self, versions: Sequence[str]) -> Edge:
        """Test the release at one end of the rule's range. `versions` starts with that release, and goes inward."""
        version = versions[0]
        at = self._at(self._rule.package, versions[0])
        without = self._run(at, False)
        if without.passed and self._has_all(without):
            return Edge(f"{version} is served by its own requirements, or by another rule")
        if without.passed:
            spared = _last_where(versions, lambda other: self._is_spared(self._at(self._rule.package, other)))
            return Edge(f"{version} works without it, as far as {spared}", WRONG)
        if self._run(at, True).passed:
            return Edge(f"{version} is fixed")
        return Edge(f"{version} fails either way: {self._run(at, True).last_line}", OPEN)

    def _outside(self, versions: Sequence[str], side: str) -> Iterator[Edge]:
        """Test the release just outside the rule's range. `versions` starts with that release, and goes outward."""

        def is_affected(version: str) -> bool:
            at = self._at(self._rule.package, version)
            if not self._has_the_fault(self._run(at, False)):
                return False
            return not self._specs or self._run(self._adding(at, self._specs), False).passed

        for version in versions[:1]:
            if is_affected(version):
                furthest = _last_where(versions, is_affected)
                yield Edge(f"{version}, {side} the range, fails the same way, as far as {furthest}", WRONG)
                continue
            run = self._run(self._at(self._rule.package, version), False)
            if run.passed:
                yield Edge(f"{version}, {side} the range, lacks this fault")
            else:
                yield Edge(f"{version}, {side} the range, fails for another cause: {run.last_line}", OPEN)

    def _bound(self, spec: Spec) -> Iterator[Edge]:
        """Try the releases on each side of one of the rule's bounds, while its other bounds are kept."""

        def under(version: str) -> Run:
            if self._run(self._proof, True).versions[spec.name] == version:
                return self._run(self._proof, True)
            others = [other for other in self._specs if other.name != spec.name]
            return self._run(self._adding(self._proof, [*others, Spec(spec.name, f"=={version}")]), False)

        def fails(version: str) -> bool:
            return under(version).installed and not under(version).passed

        before, inside, after = self._split(spec)
        for inwards, outwards in ((inside, before[::-1]), (inside[::-1], after)):
            if not outwards:
                continue
            within = under(inwards[0])
            beyond = under(outwards[0])
            name = f"{spec.name} {inwards[0]}, within the bound,"
            outer = f"{spec.name} {outwards[0]}, past the bound,"
            if not within.installed:
                yield Edge(f"{name} can't be installed with it", OPEN)
            elif self._has_the_fault(within):
                yield Edge(f"{name} fails, as far as {_last_where(inwards, fails)}", WRONG)
            elif within.passed:
                yield Edge(f"{name} works")
            else:
                yield Edge(f"{name} fails: {within.last_line}", OPEN)
            if not beyond.installed:
                yield Edge(f"{outer} can't be installed with it", OPEN)
            elif beyond.passed:
                yield Edge(f"{outer} works, as far as {_last_where(outwards, lambda v: under(v).passed)}", WRONG)
            else:
                yield Edge(f"{outer} fails")

    def _has_the_fault(self, run: Run) -> bool:
        return not run.passed and bool(self._rule.error) and shows(self._rule.error, run.output)

    def _has_all(self, run: Run) -> bool:
        """Return whether a run without the rule has still installed all that the rule requires, within its bounds."""
        required = all(spec.name in run.versions for spec in self._rule.requires)
        bounded = all(spec.contains(run.versions[spec.name]) for spec in self._specs if spec.name in run.versions)
        return bool(self._specs) and required and bounded

    def _is_spared(self, proof: Proof) -> bool:
        return self._run(proof, False).passed

    def _adding(self, proof: Proof, specs: Sequence[Spec]) -> Proof:
        """Return the proof with some specs added as a user would type them, less the bounds on absent packages."""
        present = self._run(self._proof, True).versions
        names = {spec.name for spec in specs if spec.name in present}
        kept = [text for text in proof.install if self._keys(text).isdisjoint(names)]
        return proof._replace(install=(*kept, *(str(spec) for spec in specs if spec.name in names)))

    def _at(self, package: str, version: str) -> Proof:
        """Return the proof with a package pinned to one version."""

        def pinned(text: str) -> str:
            found = _NAME.match(text)
            return f"{found.group()}=={version}" if found and package in self._keys(text) else text

        if self._run(self._proof, False).versions.get(package) == version:
            return self._proof
        named = any(package in self._keys(text) for text in self._proof.install)
        more = () if named else (f"{package}=={version}",)
        return self._proof._replace(install=(*map(pinned, self._proof.install), *more))

    def _keys(self, text: str) -> set[str]:
        """Return the names by which the rules know the package that one word of a proof's install asks for."""
        name = re.split(r"[^\w.-]", text)[0]
        return set(self._book.names.keys(name)) if self._proof.installer == "conda" else {canonical(name)}


def _last_where(versions: Sequence[str], holds: Callable[[str], bool]) -> str:
    """Return the last of the `versions` for which `holds` is true, by bisection. It must be true for the first."""
    return versions[bisect(0, len(versions), lambda index: holds(versions[index]))]
