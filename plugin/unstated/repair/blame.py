"""This module turns the edits under which a command has passed into rules, each about the package that is to blame."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from unstated.checks.snapshot import Snapshot
from unstated.model.bisection import bound_at
from unstated.model.facts import CONDA, THE_COMMAND, WHEEL, Package
from unstated.model.rules import Conditions, Rule
from unstated.model.specs import Spec
from unstated.model.versions import NEWEST, parse_version
from unstated.planner.actions import Match
from unstated.repair.catalog import Catalog
from unstated.repair.edits import Edit, Grounds
from unstated.rulebook.learned import inferred_rule


class Blame(NamedTuple):
    """A blame is one package's part of a cure, or the part that is owed to the user's own code."""

    match: Match  # its rule asks for what was tried
    shown: Rule  # the same rule, but excluding no more than the runs have shown to fail

    @property
    def is_the_users(self) -> bool:
        """Return whether the fault is a fact about this one environment's command, and so no package's rule."""
        return self.match.package.name == THE_COMMAND


def blames_for(edits: Sequence[Edit], laid: Mapping[str, str], snapshot: Snapshot, catalog: Catalog) -> list[Blame]:
    """Group passing edits by the package that fails without them. `laid` gives the versions that the passing run had.

    A release that the cure itself replaces gets no rule, since no run has shown anything of it with the cure.
    """
    packages = snapshot.facts.packages
    origins = {package.origin for package in packages.values()}
    the_command = Package(THE_COMMAND, NEWEST, origins.pop() if len(origins) == 1 else WHEEL)
    groups: dict[Package, list[Edit]] = {}
    for edit in edits:
        blamed = edit.blamed
        stays = blamed and blamed.version == laid.get(blamed.name, packages[blamed.name].version)
        owner = the_command._replace(origin=CONDA) if edit.only_from else the_command
        groups.setdefault(blamed if blamed and stays else owner, []).append(edit)
    return [_blame(package, group, packages, catalog) for package, group in groups.items()]


def _blame(package: Package, edits: Sequence[Edit], packages: Mapping[str, Package], catalog: Catalog) -> Blame:
    leading = [edit for edit in edits if edit.grounds is not Grounds.COMPANION] or edits
    faults = [f"with {packages[edit.name]}" if edit.release else f"without {edit.name}" for edit in leading]
    bounds = [_bounds_of(edit, packages[edit.name], catalog) for edit in edits if edit.release]
    rule = inferred_rule(
        package,
        "-".join(edit.name for edit in edits),
        f"Fails {' and '.join(faults)}.",
        error=leading[0].error.partition(" (/")[0],
        when=Conditions(origin=(CONDA,)) if any(edit.only_from for edit in edits) else Conditions(),
        constrains=tuple(tried for tried, _ in bounds),
        requires=tuple(edit.spec for edit in edits if edit.spec),
        needs=tuple(edit.need for edit in edits if edit.need),
    )
    return Blame(Match(rule, package), rule._replace(constrains=tuple(shown for _, shown in bounds)))


def _bounds_of(edit: Edit, package: Package, catalog: Catalog) -> tuple[Spec, Spec]:
    """Return the bound that installs an edit's release, and the bound that the evidence supports."""
    assert edit.release
    if edit.bound:
        return edit.bound, edit.bound
    working = parse_version(edit.release.version)
    installed = parse_version(package.version)
    every = [release.version for release in catalog.releases(package)]
    bound = Spec(edit.name, bound_at(edit.release.version, package.version, every))
    if edit.grounds is not Grounds.RECENT:
        return bound, bound
    tried = Spec(edit.name, f"=={working.public}")
    if working > installed:
        return tried, Spec(edit.name, f">{installed.public}")
    is_adjacent = not any(working < parse_version(version) < installed for version in every)
    return (bound, bound) if is_adjacent else (tried, Spec(edit.name, f"<{installed.public}"))
