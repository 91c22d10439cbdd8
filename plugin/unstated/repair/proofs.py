"""This module gives a rule that a search has found a proof, so that its user can publish the rule."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from unstated.base.storage import read_text
from unstated.checks.snapshot import Snapshot
from unstated.model.rules import Proof, Rule
from unstated.model.versions import minor
from unstated.planner.actions import Match


def with_proof(match: Match, snapshot: Snapshot, command: Sequence[str]) -> Rule:
    """Return the rule with a proof that installs the packages that the user has named, and runs the user's command."""
    rule, package = match
    owners = snapshot.owners
    left_out = {"python", "pip", *(spec.name for spec in (*rule.constrains, *rule.requires))}
    named = [each for each in owners.packages.values() if owners.is_named(each) and each.name not in left_out]
    by_name = {each.name: each for each in (package, *named)}
    alike = [each for each in by_name.values() if each.ecosystem is package.ecosystem]
    install = tuple(f"{each.conda_name or each.name}=={each.version}" for each in alike)
    installer = "-in-".join(dict.fromkeys([package.ecosystem.name, snapshot.facts.ecosystems[0].name]))
    proof = Proof(install, _as_python(command), minor(snapshot.facts.python or ""), installer)
    return rule._replace(id=rule.id.partition("-")[2], proof=proof)


def _as_python(command: Sequence[str]) -> str:
    """Return Python source that fails where the command fails."""
    program, *arguments = command
    if not Path(program).name.startswith("python"):
        found = f"shutil.which({program!r}, path=sysconfig.get_path('scripts')) or {program!r}"
    elif len(arguments) == 2 and arguments[0] == "-c":
        return arguments[1]
    elif len(arguments) == 1 and arguments[0].endswith(".py"):
        return read_text(Path(arguments[0]))
    else:
        found = "sys.executable"
    return f"import shutil, subprocess, sys, sysconfig; subprocess.check_call([{found}, *{arguments!r}])"
