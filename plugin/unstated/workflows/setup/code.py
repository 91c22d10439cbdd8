from pathlib import Path

from unstated.checks.project import code
from unstated.checks.project.code import Code, Unread
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.standard_library import is_standard
from unstated.facts.machine.host import host_platform

__all__ = ["Code", "Unread", "is_standard", "read_code"]


def read_code(folder: Path) -> Code:
    return code.read_code(ProjectDistribution(folder), host_platform())
