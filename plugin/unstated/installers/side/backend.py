"""The backend for side prefixes. Each holds one conda package and what that requires, and is never changed again."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Collection, Iterable, Sequence

from unstated.base.console import counted, megabytes
from unstated.base.errors import UnstatedError
from unstated.facts.machine.elf import read_elf
from unstated.facts.machine.needs import host_library
from unstated.installers.protocol import Staged
from unstated.installers.session import Session
from unstated.installers.side.exposure import make_private, write_launchers
from unstated.installers.side.fetching import Fetch, fetch
from unstated.installers.side.messages import Record
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import THE_COMMAND
from unstated.model.specs import Need, Spec
from unstated.planner.actions import Supply
from unstated.planner.plan import side_supplier
from unstated.planner.wording import reasons


class SidePrefixes:
    """Supplies needs, and counts which packages use each prefix."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def offers(self, needs: Iterable[Need]) -> bool:
        """Whether all of these could be had, given consent."""
        session = self._session
        if not all(side_supplier(need, session.snapshot.facts, session.book) for need in needs):
            return False
        from unstated.installers.side.channels import connection  # YAML is slow to import

        return not (session.index.vendors({}).no_index or connection().offline)

    def supply(self, actions: Sequence[Supply]) -> bool:
        """Whether any was taken, or would be. Raises UnstatedError, with nothing left of the one that failed."""
        groups: dict[str, list[Supply]] = {}
        for action in (each for each in actions if self.offers([each.need])):
            groups.setdefault(self._key(action.need), []).append(action)
        return sum(self._supply(key, group) for key, group in groups.items()) > 0

    def stage(self, need: Need, folder: Path) -> Staged:
        """Into `folder`, for a trial."""
        if not self.offers([need]) or not self._consents(need, f"to try {need}"):
            raise UnstatedError("that takes the system's package manager, or --yes")
        self._fetch(need, folder)
        return Staged(folder)

    def count_users(self, actions: Iterable[Supply]) -> None:
        """Of the prefixes that meet these needs."""
        needs, journal = self._session.snapshot.needs, self._session.snapshot.journal
        for action in actions if journal.system and not self._session.dry_run else ():
            prefix, user = needs.prefix_of(needs.find(action.need)), [action.match.rule.id, action.match.package.name]
            is_side = prefix and prefix.parent == self._session.environment.side
            if prefix and is_side and user not in journal.system[prefix.name]["users"]:
                journal.system[prefix.name]["users"].append(user)
                journal.save()

    def prune(self, without: Collection[str] = ()) -> None:
        """Removes those that are unfinished or that nothing uses. `without` names rules that have been taken back."""
        session, journal, side = self._session, self._session.snapshot.journal, self._session.environment.side
        if session.dry_run or not (journal.system or side.exists()):
            return
        owed = (name for name, entry in journal.builds.items() if entry.get("state") != "done")
        present = {*session.snapshot.facts.packages, *owed, THE_COMMAND}
        for key, entry in list(journal.system.items()):
            entry["users"] = [[rule, name] for rule, name in entry["users"] if name in present and rule not in without]
            if not (entry["users"] and entry["needs"] and (side / key).is_dir()):
                del journal.system[key]
        for folder in (each for each in side.glob("*") if each.name not in journal.system):
            shutil.rmtree(folder, ignore_errors=True)
        if not journal.system:
            shutil.rmtree(side, ignore_errors=True)
        journal.save()
        session.refresh()

    def _spec(self, need: Need) -> Spec:
        spec = side_supplier(need, self._session.snapshot.facts, self._session.book)
        assert spec
        return spec

    def _key(self, need: Need) -> str:
        """A program runs in a process of its own, so only the other kinds get private names."""
        is_program = self._session.book.provider(need).kind == "program"
        name = self._spec(need).written + re.sub(r"\W+", "-", need.versions)
        return name if is_program else f"{name}-lib"

    def _supply(self, key: str, actions: Sequence[Supply]) -> bool:
        session, need, reason = self._session, actions[0].need, reasons(action.match for action in actions)
        prefix, journal = session.environment.side / key, session.snapshot.journal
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
                journal.system[key]["version"] = self._create(prefix, need)
            for provider in (session.book.provider(action.need) for action in actions):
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

    def _create(self, prefix: Path, need: Need) -> str:
        session, name = self._session, self._spec(need).written
        shutil.rmtree(prefix, ignore_errors=True)
        versions = {record.name: record.version for record in self._fetch(need, prefix)}
        if session.book.provider(need).kind != "program":
            rows = (
                row
                for row in session.book.providers.values()
                if row.conda_package(session.snapshot.facts.platform) == name
            )
            exposed = [soname for row in rows if row.kind == "library" for soname in row.names]
            make_private(prefix, exposed, session.environment.python, session.book.settings.cache_dir / "conda/private")
        return str(versions[name])

    def _consents(self, need: Need, reason: str) -> bool:
        """Where nobody can be asked, not even the channel's index is fetched."""
        session = self._session
        if session.book.settings.system == "auto" or session.console.yes:
            return True
        if not session.console.can_ask():
            return False
        found = self._fetch(need, None)
        size = f"{counted(len(found), 'package')}, {megabytes(sum(size for *_, size in found))} to download"
        session.console.say(f"this machine lacks {need}, {reason}")
        return session.console.confirm(f"Take {self._spec(need).written} from conda-forge ({size})?", unattended=False)

    def _fetch(self, need: Need, prefix: Path | None) -> list[Record]:
        spec = CONDA_CHANNELS.spell(self._spec(need), self._session.book.names)
        return fetch(self._session, Fetch([spec], prefix, self._limits(need))).records

    def _limits(self, need: Need) -> list[str]:
        """What a compiler makes is loaded beside the host's libstdc++, so it must be no newer than that."""
        table, hosts = self._session.book.table("assumptions")["libstdcxx"], host_library(["libstdc++.so.6"])
        if need.name not in table["compilers"] or not hosts:
            return []
        has = read_elf(hosts).versions
        too_new = next((gcc for version, gcc in table["first_gcc"].items() if version not in has), None)
        return [f"{name} <{too_new}" for name in table["packages"]] if too_new else []
