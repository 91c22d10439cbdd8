"""This module lists what pytest imports as it starts: itself, and each plugin that an installed package registers."""

from __future__ import annotations

import re

from unstated.base.storage import read_text
from unstated.checks.project.code import Use
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.facts.manifests.suites.table import default_runner

_GROUP = "[pytest11]"


def runner_uses(environment: Environment) -> list[Use]:
    """Return a use of the runner and of each plugin. A package from a folder is left out: it may be the project."""
    folders = {name: folder for name, (_, folder) in distributions(environment).items()}
    from_an_index = {
        name: each for name, each in folders.items() if "dir_info" not in read_text(each / "direct_url.json")
    }
    if default_runner() not in from_an_index:
        return []
    uses = [Use(default_runner(), "", "its test runner", 0, is_main=False)]
    for name, folder in from_an_index.items():
        section = read_text(folder / "entry_points.txt").partition(_GROUP)[2].partition("\n[")[0]
        uses += [
            Use(module, "", f"the plugin {name}", 0, is_main=False) for module in re.findall(r"= *([\w.]+)", section)
        ]
    return uses
