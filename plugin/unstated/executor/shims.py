"""This module writes the rules' import-time fixes into an environment, as a package that needs nothing of ours."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any, Collection, Iterable, Iterator

from unstated.base.processes import precompile
from unstated.base.state import SHIMS_PACKAGE
from unstated.base.storage import METADATA, digest, read_text, write_atomically
from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.dll_search import DllSearch
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed_files import import_names
from unstated.facts.machine.needs import host_library
from unstated.installers.session import Session
from unstated.model.facts import THE_COMMAND
from unstated.model.pythons import is_old
from unstated.model.rules import Shim
from unstated.model.specs import Need
from unstated.model.versions import NEWEST
from unstated.planner.actions import WriteShim


def write_shims(session: Session, without: Collection[str] = ()) -> None:
    """Write the shims that the plan asks for, and drop those of the rules named in `without`.

    An existing shim whose rule this command does not know is kept until its package is removed or changes version.
    """
    journal, packages = session.snapshot.journal, session.snapshot.facts.packages
    versions = {THE_COMMAND: NEWEST, **{name: package.version for name, package in packages.items()}}
    entries = {
        rule: entry
        for rule, entry in journal.shims.items()
        if rule not in without
        and versions.get(entry["package"]) == entry["version"]
        and rule not in [known.id for known in session.book.rules_for(entry["package"])]
    }
    site = Path(os.path.relpath(session.environment.site, session.environment.prefix)).as_posix()
    fresh: dict[str, dict[str, Any]] = {}
    for action in session.snapshot.plan.of(WriteShim):
        rule, package = action.match
        operations = _operations(session.snapshot, action)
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
        _install(session.environment, [action for entry in entries.values() for action in entry["actions"]])
    journal.save()


def show_to_ctypes(session: Session, rule_id: str, needs: Iterable[Need]) -> None:
    """Let any code open these libraries with ctypes. They belong to the user's project, and to no package."""
    snapshot = session.snapshot
    libraries = [need for need in needs if session.book.provider(need).kind == "library"]
    inside = [need for need in libraries if snapshot.needs.prefix_of(snapshot.needs.find(need))]
    actions = [["ctypes", "after", *operation] for need in inside for operation in _for_a_need(snapshot, need)]
    if actions and not is_old(snapshot.facts.python):
        snapshot.journal.shims[rule_id] = {"package": THE_COMMAND, "version": NEWEST, "actions": actions}
        write_shims(session)


def is_written(session: Session, action: WriteShim) -> bool:
    """Return whether everything that a shim does at import is in the journal, and the shims' package is installed."""
    is_there = (session.environment.site / f"{SHIMS_PACKAGE}.pth").exists()
    recorded = session.snapshot.journal.shims.get(action.match.rule.id, {}).get("actions", ()) if is_there else ()
    return all(operation in recorded for operation in _operations(session.snapshot, action))


def _operations(snapshot: Snapshot, action: WriteShim) -> list[list[str]]:
    """Return a shim's operations. Each holds a module, `before` or `after` its import, a verb and an argument."""
    if is_old(snapshot.facts.python):  # the shims' package can't be imported there
        return []
    shim = action.shim
    operations = _for_a_need(snapshot, shim) if isinstance(shim, Need) else [*_for_a_rule(snapshot, shim)]
    if not operations:
        return []
    named = [] if isinstance(shim, Need) else [*filter(None, [shim.before, shim.after])]
    moment = "after" if isinstance(shim, Shim) and shim.after else "before"
    modules = named or import_names(snapshot.environment, action.match.package)
    return [[module, moment, *operation] for module in modules for operation in operations]


def _for_a_need(snapshot: Snapshot, need: Need) -> list[tuple[str, str]]:
    """Return the operations that let a wheel find a program or a library in an environment that is not activated."""
    environment = snapshot.environment
    found = snapshot.needs.find(need)
    provider = snapshot.book.provider(need)
    home = snapshot.needs.prefix_of(found)
    if found and provider.kind == "program" and home:
        return [("path", _relative(found.parent, environment))]
    if found and provider.is_a_dll:  # once it is loaded, Windows gives it to whatever asks for its name
        return [] if found.parent in DllSearch(environment).searched else [("preload", _relative(found, environment))]
    if found and provider.kind == "library" and (home or not host_library(provider.names)):
        operations = ["preload"] if home == environment.prefix else ["preload", "name"]
        return [(operation, _relative(found, environment)) for operation in operations]
    return []


def _for_a_rule(snapshot: Snapshot, shim: Shim) -> Iterator[tuple[str, str]]:
    """Yield the operations that load a rule's libraries and run its file."""
    environment, needs = snapshot.environment, snapshot.needs
    for soname in shim.preload:
        library = needs.cuda_library(soname, shim.cuda) if shim.cuda else needs.own_library([soname])
        if library and shim.cuda:
            opened = [each for row in snapshot.book.cuda.libraries if soname in row.sonames for each in row.opens]
            for path in (*map(library.with_name, opened), library):
                yield "preload-cuda", _relative(path, environment)
        elif library:
            yield "preload", _relative(library, environment)
    if shim.file:
        yield "run", shim.file.read_text(encoding="utf-8")


def _relative(path: Path, environment: Environment) -> str:
    """Spell a path inside the environment from the shims' folder, so that a clone uses its own copy."""
    return os.path.relpath(path, environment.site / SHIMS_PACKAGE) if environment.prefix in path.parents else str(path)


def _install(environment: Environment, actions: list[list[str]]) -> None:
    site = environment.site
    files: dict[Path, str] = {}
    table: dict[str, list[tuple[str, str, str]]] = {}
    for module, moment, action, argument in actions:
        if action == "run":
            name = f"shim_{digest(argument)}.py"
            files[site / SHIMS_PACKAGE / name] = argument
            argument = name
        if (moment, action, argument) not in table.setdefault(module, []):
            table[module].append((moment, action, argument))
    runtime = (METADATA / "shims" / "runtime.py").read_text(encoding="utf-8")
    files[site / SHIMS_PACKAGE / "__init__.py"] = runtime.replace("SHIMS = {}", f"SHIMS = {table!r}")
    # Python 3.15 reads the .start file in place of the import line (PEP 829).
    files[site / f"{SHIMS_PACKAGE}.pth"] = f"import {SHIMS_PACKAGE}; {SHIMS_PACKAGE}.start()\n"
    files[site / f"{SHIMS_PACKAGE}.start"] = f"{SHIMS_PACKAGE}:start\n"
    stale = {path: text for path, text in files.items() if read_text(path) != text}
    for path, text in stale.items():
        write_atomically(path, text)
    for path in set((site / SHIMS_PACKAGE).glob("shim_*.py")) - files.keys():
        path.unlink()
    if stale:
        precompile(environment.python, site / SHIMS_PACKAGE / "__init__.py")


def _uninstall(site: Path) -> None:
    for suffix in (".pth", ".start"):
        (site / f"{SHIMS_PACKAGE}{suffix}").unlink(missing_ok=True)
    shutil.rmtree(site / SHIMS_PACKAGE, ignore_errors=True)
