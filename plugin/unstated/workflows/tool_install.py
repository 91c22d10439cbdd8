"""This module runs another installer's request: it applies the rules to the resolve, and then runs the executor."""

from __future__ import annotations

import hashlib
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, Sequence

from unstated.base.console import Console, stop_if_warned
from unstated.base.storage import read_text
from unstated.checks.change import Change, end, is_worth_a_look, mark_of
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.contents import Origins, origin_key
from unstated.facts.machine.history.recording import Recording, note_origins, recording
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.journal import has_journal
from unstated.installers.solving import solve_with_rules
from unstated.model.ecosystems import PYPI
from unstated.planner.plan import has_work
from unstated.planner.resolution import Resolved
from unstated.planner.search import Unresolvable
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.installers.protocol import ToolResolver

# The row of a script in a RECORD. Its hash and its size depend on the path of the environment's Python.
_SCRIPT = re.compile(r"(\n\.\./\.\./(?:\.\./bin|Scripts)/[^,\n]*).*")


def run_with_rules(
    tool: ToolResolver, book: Rulebook, console: Console, *, rules_only: bool = False, command: Sequence[str] = ()
) -> int | None:
    """Resolve and install a tool's request under the rules, and return the tool's exit status.

    Return None if the tool finds no solution even without the rules, so that the tool can report the cause itself.
    `rules_only` is for a caller that checks the result itself: no checks are run, and only changes are reported.
    With `command`, the install gets an entry of its own in the environment's history.
    """
    try:
        resolution, resolved = solve_with_rules(tool, book)
    except Unresolvable:
        return None
    console.tell(resolution.account(resolved, briefly=rules_only))
    stop_if_warned(book.settings.strict, "nothing was changed")
    pins = [pin.spec.name + pin.spec.versions for pin in resolution.pins]
    with ExitStack() as stack:

        def record(environment: Environment, *, is_creation: bool) -> Recording:
            begun = stack.enter_context(recording(environment, "exec", command, is_creation=is_creation))
            begun.requested = [*resolution.roots, *pins]
            return begun

        existing = tool.environment() if command else None
        entry = record(existing, is_creation=False) if existing else Recording()
        status = tool.install(resolved)
        entry.ending = "failed" if status else "done"
        environment = None if status else tool.environment()
        if not environment:
            return status
        if command:
            record(environment, is_creation=True)  # unless it has begun before the install
        note_origins(environment, _origins(resolved, tool.pip_settings))
        arrived = resolved.arriving
        replaced = sorted(arrived & resolution.before.packages.keys())
        change = Change(sorted(resolution.roots), sorted(arrived), replaced, pins, may_import=tool.may_import)
        excused = sorted({rule_id for rule_id, _ in resolution.excused})
        changed = arrived | resolution.roots.keys()
        mark = None if rules_only or tool.deferred else _mark_of(environment, book, change, resolved)
        is_sound = mark and mark.exists() and not has_journal(environment)
        if is_sound and not has_work(resolution.plan(resolved), changed, book):
            end(environment)
        else:
            # These take longer to import than uv takes to install.
            from unstated.executor.run import execute
            from unstated.installers.session import Session
            from unstated.model.scope import Scope
            from unstated.repair.after_install import finish_install

            scope = Scope.of_install(changed, pins=pins, excused=excused)
            session = Session(environment, book, console, scope, pip_settings=tool.pip_settings)
            if rules_only:
                execute(session, tool.deferred)
            else:
                finish_install(session, change, mark, tool.deferred)
        stop_if_warned(book.settings.strict, "the packages are installed")
    return status


def _mark_of(environment: Environment, book: Rulebook, change: Change, resolved: Resolved) -> Path | None:
    """Return the file which records that the wheels just installed have passed the checks in a like environment.

    uv's dry run names no files, so each is told by its RECORD. Return None if a package can't be told that way.
    """
    if not is_worth_a_look(environment, book, change):
        return None
    installed = distributions(environment)
    files = []
    for name in sorted(resolved.packages):
        package = resolved.packages[name]
        version, folder = installed.get(name, ("", None))
        if package.ecosystem is not PYPI or not folder or version != package.version:
            return None
        files.append("" if (folder / "direct_url.json").exists() else _fingerprint(read_text(folder / "RECORD")))
    return mark_of(environment, book, change, files) if all(files) else None


def _fingerprint(record: str) -> str:
    """Return a digest of a RECORD that is the same in any environment, or "" if the RECORD lacks a file's hash."""
    if not record or record.count(",,") > record.count(".pyc,,") + record.count("/RECORD,,"):
        return ""
    return hashlib.sha256(_SCRIPT.sub(r"\1", f"\n{record}").encode()).hexdigest()


def _origins(resolved: Resolved, settings: Mapping[str, str]) -> Origins:
    """Return what is known of where an install's wheels come from: each file, or else the pages that may list it."""
    files = resolved.files if isinstance(resolved.files, dict) else {}  # any other mapping would ask the indexes
    indexes = f"{settings.get('PIP_EXTRA_INDEX_URL', '')} {settings.get('PIP_INDEX_URL', '')}".split()
    origins = {}
    for package in (resolved.packages[name] for name in resolved.arriving):
        file = files.get(package.name)
        pages = [f"{index.rstrip('/')}/{package.name}/" for index in indexes]
        pages += settings.get("PIP_FIND_LINKS", "").split()
        if package.ecosystem is PYPI:
            origin = {"url": file.url, "sha256": file.sha256} if file else {"listed_at": " ".join(pages)}
            origins[origin_key(package.name, package.version)] = origin
    return origins
