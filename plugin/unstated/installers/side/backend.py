"""This backend makes side prefixes. Each holds one conda package with its requirements, and is never changed again."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Collection, Iterable, Sequence

from unstated.base.console import counted, megabytes
from unstated.base.errors import UnstatedError
from unstated.base.settings import WHEELHOUSE
from unstated.facts.machine.elf import read_elf
from unstated.facts.machine.journal import state_of
from unstated.facts.machine.needs import host_library
from unstated.installers.protocol import Staged
from unstated.installers.rattler.driver import Rattler, Request
from unstated.installers.session import Session
from unstated.installers.side.exposure import make_private, write_launchers
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import THE_COMMAND, THE_PROJECT
from unstated.model.specs import Need, Spec
from unstated.planner.actions import Supply
from unstated.planner.effects import side_supplier
from unstated.planner.wording import reasons


class SidePrefixes:
    """SidePrefixes meets needs with prefixes beside the environment, and counts which packages use each prefix."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def offers(self, needs: Iterable[Need]) -> bool:
        """Return whether side prefixes could meet all of these needs, if the user agreed to the download."""
        session = self._session
        if not all(side_supplier(need, session.snapshot.facts, session.book) for need in needs):
            return False
        if os.environ.get(WHEELHOUSE):
            return True
        from unstated.installers.rattler.channels import connection  # YAML is slow to import

        return not (session.index.vendors({}).no_index or connection().offline)

    def supply(self, actions: Sequence[Supply]) -> bool:
        """Meet the actions' needs, and return whether any was met, or would be in a dry run.

        Raise UnstatedError if a prefix can't be made. Nothing of that prefix is then left.
        """
        groups: dict[str, list[Supply]] = {}
        for action in actions:
            if self.offers([action.need]):
                groups.setdefault(self._key(action.need), []).append(action)
        return sum(self._supply(key, group) for key, group in groups.items()) > 0

    def create(self, prefix: Path, need: Need) -> str:
        """Create a prefix with the conda package that meets a need, and return the package's version."""
        session = self._session
        name = self._spec(need).written
        shutil.rmtree(prefix, ignore_errors=True)
        solution = Rattler(session.runner).create(prefix, self._request(need))
        if session.book.provider(need).kind != "program":
            platform = session.snapshot.facts.platform
            rows = [row for row in session.book.providers.values() if row.conda_package(platform) == name]
            exposed = [soname for row in rows if row.kind == "library" for soname in row.names]
            make_private(prefix, exposed, session.environment.python, session.book.settings.cache_dir / "conda/private")
        return next(record.version for record in solution.records if record.name == name)

    def stage(self, need: Need, folder: Path) -> Staged:
        """Put the package that meets a need into `folder`, for a trial."""
        if not self.offers([need]):
            raise UnstatedError("that takes the system's package manager")
        if not self._consents(need, f"to try {need}"):
            raise UnstatedError("that takes the system's package manager, or --yes")
        Rattler(self._session.runner).create(folder, self._request(need))
        return Staged(folder)

    def count_users(self, actions: Iterable[Supply]) -> None:
        """Record in the journal which rule and package use the side prefix that meets each action's need."""
        needs = self._session.snapshot.needs
        journal = self._session.snapshot.journal
        if self._session.dry_run or not journal.system:
            return
        for action in actions:
            prefix = needs.prefix_of(needs.find(action.need))
            if not prefix or prefix.parent != self._session.environment.side:
                continue
            user = [action.match.rule.id, action.match.package.name]
            if user not in journal.system[prefix.name]["users"]:
                journal.system[prefix.name]["users"].append(user)
                journal.save()

    def prune(self, without: Collection[str] = ()) -> None:
        """Remove the side prefixes that are unfinished or that nothing uses.

        `without` names rules that have been undone, which no longer count as users.
        """
        session = self._session
        journal = session.snapshot.journal
        side = session.environment.side
        if session.dry_run or not (journal.system or side.exists()):
            return
        owed = (name for name, entry in journal.builds.items() if state_of(entry) != "done")
        present = {*session.snapshot.facts.packages, *owed, THE_COMMAND, THE_PROJECT}
        for key, entry in list(journal.system.items()):
            entry["users"] = [[rule, name] for rule, name in entry["users"] if name in present and rule not in without]
            if not (entry["users"] and entry["needs"] and (side / key).is_dir()):
                del journal.system[key]
        for folder in side.glob("*"):
            if folder.name not in journal.system:
                shutil.rmtree(folder, ignore_errors=True)
        if not journal.system:
            shutil.rmtree(side, ignore_errors=True)
        journal.save()
        session.refresh()

    def _spec(self, need: Need) -> Spec:
        """Return the conda package that meets a need which `offers` has accepted."""
        spec = side_supplier(need, self._session.snapshot.facts, self._session.book)
        assert spec
        return spec

    def _key(self, need: Need) -> str:
        """Return the folder name of the prefix for a need.

        A package's program and its library get separate prefixes, since only libraries are given private names.
        """
        is_program = self._session.book.provider(need).kind == "program"
        name = self._spec(need).written + re.sub(r"\W+", "-", need.versions)
        return name if is_program else f"{name}-lib"

    def _supply(self, key: str, actions: Sequence[Supply]) -> bool:
        """Meet needs that share one prefix, making the prefix if it is not there. Return False if the user declines."""
        session = self._session
        need = actions[0].need
        reason = reasons(action.match for action in actions)
        prefix = session.environment.side / key
        journal = session.snapshot.journal
        is_there = bool(journal.system.get(key, {}).get("needs")) and prefix.is_dir()
        if not is_there and not session.dry_run and not self._consents(need, reason):
            return False
        if not session.begin(f"take {self._spec(need).written} from conda-forge, beside the environment, {reason}"):
            return True
        users = [[action.match.rule.id, action.match.package.name] for action in actions]
        try:
            if not is_there:
                journal.system[key] = {"package": self._spec(need).written, "version": "?", "needs": [], "users": users}
                journal.save()
                journal.system[key]["version"] = self.create(prefix, need)
            for action in actions:
                provider = session.book.provider(action.need)
                if provider.kind == "program":
                    write_launchers(prefix, provider)
            journal.system[key]["needs"] += [
                each.need.name for each in actions if session.snapshot.needs.find_in(prefix, each.need)
            ]
            journal.save()
        finally:
            session.refresh()
            self.prune()
        return True

    def _consents(self, need: Need, reason: str) -> bool:
        """Return whether the user agrees to a download for this need.

        If consent is required and there is nobody to ask, not even the channel's repodata is fetched.
        """
        session = self._session
        if session.book.settings.system == "auto" or session.console.yes:
            return True
        if not session.console.can_ask():
            return False
        solution = Rattler(session.runner).solve(self._request(need))
        size = f"{counted(len(solution.records), 'package')}, {megabytes(solution.download_size)} to download"
        session.console.say(f"this machine lacks {need}, {reason}")
        return session.console.confirm(f"Take {self._spec(need).written} from conda-forge ({size})?", unattended=False)

    def _request(self, need: Need) -> Request:
        spec = CONDA_CHANNELS.spell(self._spec(need), self._session.book.names)
        return Request([spec], self._limits(need))

    def _limits(self, need: Need) -> list[str]:
        """Return the constraints that keep a compiler no newer than the host's libstdc++.

        What the compiler builds is loaded beside that library.
        """
        table = self._session.book.assumptions.libstdcxx
        hosts = host_library(["libstdc++.so.6"])
        if need.name not in table.compilers or not hosts:
            return []
        has = read_elf(hosts).versions
        too_new = next((gcc for version, gcc in table.first_gcc.items() if version not in has), None)
        return [f"{name} <{too_new}" for name in table.packages] if too_new else []
