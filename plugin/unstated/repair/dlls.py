"""This module supplies, or else names, the DLLs behind a run that has ended in "DLL load failed"."""

from __future__ import annotations

from functools import partial

from unstated.checks.native_failures import lacks_behind
from unstated.checks.survey import Survey
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.findings import Finding
from unstated.repair.findings import FindingsRepair


def supply_dlls(session: Session, error: str, policy: UpgradePolicy) -> bool:
    """Supply what the extension module in an error lacks, and return whether anything was supplied."""
    look = partial(_sure_lacks, error)
    lacks = look(session.snapshot.survey())
    repair = FindingsRepair(session, policy, look, lambda survey, names: [], may_change=True) if lacks else None
    return repair is not None and len(repair.run(lacks)) < len(lacks)


def lines_on(lacks: list[Finding]) -> list[str]:
    """Return the lines that name each lack, and say where its DLL is to be had."""
    return list(dict.fromkeys(line for each in lacks for line in (f"{each.message}.", each.advice)))


def _sure_lacks(error: str, survey: Survey) -> list[Finding]:
    return [finding for finding in lacks_behind(error, survey) if finding.sure]
