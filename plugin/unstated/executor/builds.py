"""This module builds packages from source, once the environment holds what they must be built against."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.base.console import expanded
from unstated.base.errors import UnstatedError
from unstated.executor.packages import supply_needs
from unstated.executor.prebuilt import vendor_wheel
from unstated.executor.recipe import Recipe
from unstated.executor.retries import Retries
from unstated.facts.index.files import applicable
from unstated.facts.machine.installed import declared_requirements, distributions, source_of
from unstated.facts.machine.journal import State, state_of
from unstated.installers import wheel_installer
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import SOURCE, Package
from unstated.model.rules import BuildSettings
from unstated.model.specs import Spec
from unstated.planner.actions import Build, Match


class _BuildFailed(UnstatedError):
    """This error carries the log of a failed build, from which a rule for the next try may be inferred."""

    def __init__(self, message: str, log: Path) -> None:
        super().__init__(message)
        self.log = log


def owed(session: Session) -> list[Build]:
    """Return the source builds that the journal lists as unfinished. Their packages may not be installed yet."""
    return [
        Build(Match.unruled(Package(name, entry["version"], SOURCE, entry.get("requested", False))), BuildSettings())
        for name, entry in session.snapshot.journal.builds.items()
        if state_of(entry) not in (None, "done")
    ]


def is_built(session: Session, action: Build) -> bool:
    """Return whether a package is installed, was built against what is installed now, and passes its check."""
    return not _Builder(session, action.match.package).is_due()


def run_builds(session: Session, deferred: Mapping[str, dict[str, Any]]) -> None:
    """Run the builds that an install has left to us, and build again each package that is stale or fails its check."""
    journal, packages = session.snapshot.journal, session.snapshot.facts.packages
    for name, entry in list(journal.builds.items()):
        if state_of(entry) == "done":
            is_obsolete = name not in packages or packages[name].version != entry["version"]
        else:  # another install has brought the package since
            is_obsolete = name in session.scope.changed and name not in deferred
        if is_obsolete and not session.dry_run:
            del journal.builds[name]
            journal.save()
    for name, entry in deferred.items():  # all at once, so that a failure or a kill forgets none of them
        kept = {key: value for key, value in entry.items() if key != "failure"}
        journal.builds[name] = {**kept, "state": "owed"}
        journal.save()
    due = {
        action.match.package.name: action.match.package for action in [*session.snapshot.plan.of(Build), *owed(session)]
    }
    for name in dict.fromkeys([*deferred, *journal.builds, *due]):
        # A package that never got built is retried on request, not by every later install.
        if name in due and (session.scope.concerns(name) or name in packages):
            builder = _Builder(session, due[name], deferred.get(name))
            if builder.is_due():
                builder.run()


class _Builder:
    """A builder builds one package, tries again under the rules that a failure suggests, and keeps the journal."""

    def __init__(self, session: Session, package: Package, deferred: Mapping[str, Any] | None = None) -> None:
        self.session = session
        self.package = package._replace(origin=SOURCE)
        self.entry = {**session.snapshot.journal.builds.get(package.name, {}), **(deferred or {})}
        self.recipe = Recipe(session, self.package)

    def run(self) -> None:
        """Build the package until that succeeds, or until a failure suggests nothing new. Raise UnstatedError then."""
        session, package = self.session, self.package
        is_private = self.entry.get("source", [""])[0] != f"{package.name}=={package.version}"
        retries = Retries(session, package, is_private=is_private)
        failure = self.entry.pop("failure", "")  # the file with the output of pip's own try
        if failure and retries.learn_from(Path(failure)):
            self.recipe = Recipe(session, package)
        while True:
            try:
                self._install()
            except _BuildFailed as error:
                if not retries.learn_from(error.log):
                    raise UnstatedError(f"{retries.advice}{error}") from None
                self.recipe = Recipe(session, package)
            else:
                retries.keep()
                return

    def _install(self, *, from_vendor: bool = True) -> None:
        """Install a vendor's wheel of the package, or else build it, and run its check."""
        session, recipe, package = self.session, self.recipe, self.package
        source = [*map(expanded, self.entry.get("source") or source_of(session.environment, package))]
        is_the_indexs = source[0] == f"{package.name}=={package.version}"
        prebuilt = vendor_wheel(session, package) if from_vendor and is_the_indexs else None
        if prebuilt:
            has_cuda = any(
                session.book.cuda.build_of(each, session.snapshot.facts.platform) for each in recipe.present()
            )
            only = "" if has_cuda else ", which is for the CPU only, as is what it is built against"
            action = f"take {prebuilt.filename} from its vendor{only}"
        else:
            supply_needs(session, recipe.needs)
            against = " and ".join(map(str, recipe.present()))
            action = f"build {package} against {against}" if against else f"build {package}"
        ids = "".join(f" [{build.match.rule.id}]" for build in recipe.builds)
        if not session.begin(f"{action}{ids}"):
            return
        self._record("started", source)
        log = session.runner.log(package.name)
        session.console.say(f"  log: {log}")
        installed = wheel_installer(session).install_file(prebuilt, log) if prebuilt else recipe.build(source, log)
        if not installed:
            raise _BuildFailed(str(session.runner.failure(f"{package} could not be built{ids}", log)), log)
        if package.name not in distributions(session.environment):
            raise session.runner.failure(f"{package} could not be built{ids}", log)
        self._complete()
        if not recipe.passes(log):
            if prebuilt:
                session.console.say("  that wheel fails its check")
                self._install(from_vendor=False)
                return
            recipe.forget_wheel()
            raise session.runner.failure(f"{package} fails its check{ids}", log)
        self._record("done", source)
        session.console.say(f"  installed {self.package}")

    def is_due(self) -> bool:
        """Return whether the package's build is unfinished, is stale, or fails its check."""
        session, entry = self.session, self.entry
        if state_of(entry) not in (None, "done"):
            return True
        if not self.recipe.builds or not session.scope.concerns(self.package.name, *self.recipe.against):
            return False
        if not session.snapshot.has_requirements_of(self.package):
            return False
        if entry and self.recipe.against and not self.recipe.is_current(entry.get("fingerprint")):
            return True
        return not self.recipe.passes(session.runner.log(f"{self.package.name}.check"))

    def _complete(self) -> None:
        """Install the built package's missing requirements, which the resolve could not know without a build."""
        session, facts = self.session, self.session.snapshot.facts
        version, folder = distributions(session.environment)[self.package.name]
        self.package = self.package._replace(version=version)
        declared = applicable(declared_requirements(folder), facts.platform, facts.python, self.entry.get("extras", ()))
        lacking = [spec for spec in declared if not facts.has(spec)]
        if not lacking or not self.entry.get("complete"):
            return
        movable = frozenset(facts.packages).difference([self.package.name, *self.recipe.against])
        self._record("done", self.entry["source"])  # or the nested install would start this build again
        try:
            policy = UpgradePolicy(movable, [*map(Spec.parse, session.scope.pins)])
            wheel_installer(session).install(lacking, f"for {self.package}, which requires that", policy)
        except UnstatedError:
            self._record("started", self.entry["source"])
            raise

    def _record(self, state: State, source: Sequence[str]) -> None:
        self.session.snapshot.journal.builds[self.package.name] = {
            **self.entry,
            "package": self.package.name,
            "version": self.package.version,
            "state": state,
            "source": list(source),
            "fingerprint": self.recipe.fingerprint,
        }
        self.session.snapshot.journal.save()
