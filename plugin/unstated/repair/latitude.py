"""This module says which other releases a search may try, and keeps a note of what stood in the way of the rest."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Sequence

from unstated.checks.snapshot import Snapshot
from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import applicable
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Release
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import contains, parse_version
from unstated.repair.catalog import Catalog


class Latitude:
    """The latitude of a search is the releases that the index has and that the user's pins admit."""

    def __init__(self, snapshot: Snapshot, catalog: Catalog, policy: UpgradePolicy) -> None:
        self._snapshot = snapshot
        self.catalog = catalog
        self.policy = policy
        self.unreachable = ""  # the error of an index that did not answer
        self.obstacles: dict[str, str] = {}  # for each package that could not be moved, why, and what to type

    def free_the_unpinned(self, unrecorded: Sequence[Package]) -> None:
        """Let each of these packages move if it was the newest release on the day when it was installed.

        The user has named them, and no record says whether with a version. A pin seldom names the newest release.
        """
        for package in unrecorded:
            _, folder = self._snapshot.metadata_folders.get(package.name, ("", None))
            installed_on = day_of(folder.stat().st_mtime) if folder else "9999"
            out_by_then = [each for each in self.releases(package) if each.date[:10] <= installed_on]
            if out_by_then and parse_version(out_by_then[-1].version) <= parse_version(package.version):
                self.policy = self.policy.plus([package.name])

    def releases(self, package: Package) -> list[Release]:
        """Return a package's releases, oldest first, or none if it did not come from an index that answers."""
        owners = self._snapshot.owners
        if package.name == "python" or package.name not in owners.packages or owners.is_from_a_url(package):
            return []
        try:
            return self.catalog.releases(owners.packages[package.name])
        except Unreachable as error:
            self.unreachable = str(error)
            return []

    def date_of(self, package: Package) -> str:
        """Return when a release came out, or nothing if that is unknown."""
        return self.catalog.date_of(package) if self.releases(package) else ""

    def usable(self, package: Package) -> list[Release]:
        """Return the releases that need no long compile here, whether or not they are allowed, oldest first."""
        return [release for release in self.releases(package) if release.usable]

    def candidates(self, package: Package) -> list[Release]:
        """Return the releases that may be installed in place of a package, oldest first."""
        allowed = self.policy.range_of(package.name, self._snapshot)
        within = [release for release in self.usable(package) if contains(allowed, release.version)]
        return [each for each in within if self.policy.allows(Spec(package.name, f"=={each.version}"), self._snapshot)]

    def newest_within(self, package: Package, spec: Spec, opening: str = "") -> Release | None:
        """Return the newest allowed release within a spec. If there is none, note what is in the way."""
        release = next((each for each in reversed(self.candidates(package)) if spec.contains(each.version)), None)
        if not release and self.releases(package):
            self.note_obstacle(package, spec, opening or f"It takes {spec}")
        return release

    def note_obstacle(self, package: Package, spec: Spec, opening: str) -> None:
        """Note why no release within a spec may be installed. `opening` begins the sentence that says so."""
        self.obstacles.setdefault(package.name, f"{opening}, but {self._obstacle(package, spec)}")

    def _obstacle(self, package: Package, spec: Spec) -> str:
        snapshot = self._snapshot
        wanted = [each.version for each in self.usable(package) if spec.contains(each.version)]
        if not wanted:
            return f"the index has no build of that for Python {snapshot.facts.python}."
        for pin in self.policy.pins:
            if pin.name == package.name and not any(map(pin.contains, wanted)):
                return f"you asked for {pin}. To lift that pin: --allow {package.name}"
        for name in sorted(snapshot.owners.dependents[package.name] - self.policy.movable):
            dependent = snapshot.owners.packages[name]
            for limit in applicable(
                snapshot.owners.declared(dependent), snapshot.facts.platform, snapshot.facts.python
            ):
                if limit.name == package.name and not any(map(limit.contains, wanted)):
                    return f"{dependent} requires {limit}. To let that change too: --allow {name}"
        if package.name in self.policy.movable:
            return "the requirements of the other packages leave no such release."
        return f"you installed {package} by name, perhaps as a pin. To let it change: --allow {package.name}"


def day_of(timestamp: float) -> str:
    """Return the day of a file's timestamp, in the form in which an index gives its dates."""
    return datetime.fromtimestamp(timestamp, timezone.utc).date().isoformat()
