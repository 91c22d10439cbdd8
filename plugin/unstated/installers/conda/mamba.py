"""This module wraps a user's `create` or `install` command of mamba or micromamba, which load no plugin of ours."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.base.processes import run_attached
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import facts_of
from unstated.facts.manifests.conda_specs import parse_conda_spec
from unstated.installers.command_lines import ToolCommand
from unstated.installers.conda.answers import Transaction
from unstated.installers.conda.cli import dry_run
from unstated.installers.conda_records import as_packages, as_resolved
from unstated.installers.failures import InstallerFailure
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import Facts
from unstated.model.specs import Spec
from unstated.model.versions import from_conda
from unstated.planner.resolution import Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.rulebook import Rulebook

MAMBAS = ("mamba", "micromamba")


class Mamba:
    """Mamba resolves a user's command by dry runs, and then runs the command with what the rules add.

    mamba has no constraints, so a bound is given as a spec, and only for a package that would be there anyway.
    """

    pip_settings: Mapping[str, str] = {}
    may_import = True
    installing_verbs = ("create", "install", "update", "env create", "env install", "env update")

    def __init__(self, words: Sequence[str], command: ToolCommand, book: Rulebook) -> None:
        self._command = list(words)
        self._book = book
        self._creates = command.verb.endswith("create")
        self._transactions: dict[tuple[str, ...], Transaction | None] = {}  # by the specs that we have added
        self.deferred: dict[str, dict[str, Any]] = {}
        self._seen: set[str] = set()  # the packages that are installed, or that any dry run would install
        self._prefix = Path()

    def before(self) -> Facts:
        transaction = self._dry_run([])
        if not transaction or not transaction.prefix:
            raise Unresolvable
        self._prefix = transaction.prefix
        arriving = as_packages(transaction.linked, self._book.names, ())
        is_new = self._creates or not (self._prefix / "conda-meta").is_dir()
        facts = facts_of(Environment.bare(self._prefix) if is_new else Environment.at(self._prefix), self._book)
        facts = facts._replace(packages={} if is_new else facts.packages, in_conda=True, side_prefix=False)
        self._seen = {*facts.packages, *arriving}
        return facts._replace(python=arriving["python"].version) if "python" in arriving else facts

    def asked(self) -> list[Spec]:
        """Return the specs on the command line.

        A word may also be an option's value, so it counts only if the solution has a package of that name.
        """
        specs = []
        for option, word in zip(self._command[1:], self._command[2:]):
            with suppress(ValueError):
                if not word.startswith("-") and option not in ("-n", "--name", "-c", "--channel"):
                    name, version, _ = parse_conda_spec(word)
                    specs.append(self._book.names.spec(name, from_conda(version)))
        return [spec for spec in specs if spec.name in self._seen]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        specs = self._specs(added)
        transaction = self._dry_run(specs)
        if not transaction:
            raise Unresolvable([each.cause for each in added if each.cause])
        resolved = as_resolved(transaction.linked, self._book.names, {spec.name for spec in self.asked()}, added)
        self._seen.update(resolved.arriving)
        if specs != self._specs(added):  # a package with a bound has turned up
            return self.resolve(added)
        return resolved

    def install(self, resolved: Resolved) -> int:
        return run_attached([*self._command, *self._specs(resolved.added)], stdout=1).status

    def environment(self) -> Environment | None:
        is_real = "--dry-run" not in self._command and (self._prefix / "conda-meta").is_dir()
        return Environment.at(self._prefix) if is_real else None

    def _specs(self, added: Sequence[Requirement]) -> list[str]:
        """Return the specs to add to the command: every required package, and some of the bounds.

        A bound is included only if its package is installed, or an earlier dry run would have installed the package.
        """
        given = (each.spec for each in added if each.required or each.spec.name in self._seen)
        return list(dict.fromkeys(CONDA_CHANNELS.spell(spec, self._book.names) for spec in given))

    def _dry_run(self, specs: Sequence[str]) -> Transaction | None:
        """Return what the command would do with these specs added, or None if it would fail."""
        key = tuple(specs)
        if key not in self._transactions:
            plain = [word for word in self._command if word not in ("--dry-run", "--json")]
            try:
                self._transactions[key] = dry_run([*plain, *specs], {})
            except InstallerFailure:
                self._transactions[key] = None
        return self._transactions[key]
