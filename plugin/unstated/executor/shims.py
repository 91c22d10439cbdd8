"""Writes the run-time fixes into an environment, as a small package that needs nothing of ours."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any, Collection, Iterator

from unstated.base.processes import precompile
from unstated.base.storage import METADATA, digest, read_text, write_atomically
from unstated.facts.machine.installed import import_names
from unstated.facts.machine.needs import host_library
from unstated.installers.session import Session
from unstated.model.specs import Need
from unstated.planner.actions import WriteShim

PACKAGE = "_unstated_shims"


def write_shims(session: Session, without: Collection[str] = ()) -> None:
    """A shim goes with its package, not with its rule, which this command may not have been told of.

    `without` names rules that have been taken back.
    """
    journal, packages = session.snapshot.journal, session.snapshot.facts.packages
    entries = {
        rule: entry
        for rule, entry in journal.shims.items()
        if entry["package"] in packages
        and rule not in without
        and packages[entry["package"]].version == entry["version"]
        and rule not in [known.id for known in session.book.rules_for(entry["package"])]
    }
    site = Path(os.path.relpath(session.environment.site, session.environment.prefix)).as_posix()
    fresh: dict[str, dict[str, Any]] = {}
    for action in session.snapshot.plan.of(WriteShim):
        (rule, package), operations = action.match, list(_operations(session, action))
        if operations:
            entry = fresh.setdefault(rule.id, {"package": package.name, "version": package.version, "actions": []})
            entry["actions"] += operations
    due = {
        each.match.rule.id: each.match for each in session.snapshot.plan.of(WriteShim) if not is_written(session, each)
    }
    for match in due.values():
        session.begin(f"fix the import {match.reason()}")
    entries.update(fresh)
    if session.dry_run:
        return
    for old in {entry.get("site", site) for entry in journal.shims.values()} - ({site} if entries else set()):
        _uninstall(session.environment.prefix / old)
    journal.shims.clear()
    journal.shims.update({rule: {**entry, "site": site} for rule, entry in entries.items()})
    if entries:
        _install(session, [action for entry in entries.values() for action in entry["actions"]])
    journal.save()


def is_written(session: Session, action: WriteShim) -> bool:
    """Whether all that it does at import is on record, and the package that does it is there."""
    is_there = (session.environment.site / f"{PACKAGE}.pth").exists()
    recorded = session.snapshot.journal.shims.get(action.match.rule.id, {}).get("actions", ()) if is_there else ()
    return all(operation in recorded for operation in _operations(session, action))


def _operations(session: Session, action: WriteShim) -> Iterator[list[str]]:
    """Each is a module, a moment, an operation and its argument."""
    environment, needs, shim = session.environment, session.snapshot.needs, action.shim

    def modules() -> list[str]:
        return import_names(environment, action.match.package)

    def relative(path: Path) -> str:
        return os.path.relpath(path, environment.site / PACKAGE) if environment.prefix in path.parents else str(path)

    if isinstance(shim, Need):  # without activation, a wheel finds neither the environment's libraries nor programs
        found, provider = needs.find(shim), session.book.provider(shim)
        home, operations = needs.prefix_of(found), []
        if found and provider.kind == "program" and home:
            operations = [["path", relative(found.parent)]]
        elif found and provider.kind == "library" and (home or not host_library(provider.names)):
            operations = [
                ["preload", relative(found)],
                *([["name", relative(found)]] if home != environment.prefix else []),
            ]
        yield from (
            [module, "before", *operation] for module in (modules() if operations else ()) for operation in operations
        )
        return
    for module in filter(None, [shim.before, shim.after]) if shim.before or shim.after else modules():
        where = [module, "after" if shim.after else "before"]
        for soname in shim.preload:
            library = needs.cuda_library(soname, shim.cuda) if shim.cuda else needs.own_library([soname])
            if library and shim.cuda:
                beside = (each for row in session.book.cuda.libraries if soname in row.sonames for each in row.opens)
                yield from ([*where, "preload-cuda", relative(library.with_name(pattern))] for pattern in beside)
            if library:
                yield [*where, "preload-cuda" if shim.cuda else "preload", relative(library)]
        if shim.file:
            yield [*where, "run", shim.file.read_text(encoding="utf-8")]


def _install(session: Session, actions: list[list[str]]) -> None:
    site = session.environment.site
    files: dict[Path, str] = {}
    table: dict[str, list[tuple[str, str, str]]] = {}
    for module, moment, action, argument in actions:
        if action == "run":
            name = f"shim_{digest(argument)}.py"
            files[site / PACKAGE / name], argument = argument, name
        if (moment, action, argument) not in table.setdefault(module, []):
            table[module].append((moment, action, argument))
    runtime = (METADATA / "shims" / "runtime.py").read_text(encoding="utf-8")
    files[site / PACKAGE / "__init__.py"] = runtime.replace("SHIMS = {}", f"SHIMS = {table!r}")
    # Python 3.15 reads the .start file in place of the import line (PEP 829).
    files[site / f"{PACKAGE}.pth"] = f"import {PACKAGE}; {PACKAGE}.start()\n"
    files[site / f"{PACKAGE}.start"] = f"{PACKAGE}:start\n"
    stale = {path: text for path, text in files.items() if read_text(path) != text}
    for path, text in stale.items():
        write_atomically(path, text)
    for path in set((site / PACKAGE).glob("shim_*.py")) - files.keys():
        path.unlink()
    if stale:
        precompile(session.environment.python, site / PACKAGE / "__init__.py")


def _uninstall(site: Path) -> None:
    for suffix in (".pth", ".start"):
        (site / f"{PACKAGE}{suffix}").unlink(missing_ok=True)
    shutil.rmtree(site / PACKAGE, ignore_errors=True)
