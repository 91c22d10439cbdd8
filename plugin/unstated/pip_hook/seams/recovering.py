"""This module lets a `pip install` recover from an earlier one that was interrupted."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from unstated.base.console import Console
from unstated.base.settings import UNREQUESTED
from unstated.base.state import HookFiles
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import was_requested
from unstated.model.specs import canonical
from unstated.pip_hook.seams.check import patched


def scheme_of(options: Any) -> list[str]:
    """Return the --target, --prefix or --user arguments of an install, or nothing for the default place."""
    for flag, folder in (("--target", options.target_dir), ("--prefix", options.prefix_path)):
        if folder:
            return [flag, os.path.abspath(folder)]
    return ["--user"] if options.use_user_site else []


def guard_install(install: Any, options: Any, console: Console, patches: ExitStack) -> None:
    """Clean up after an interrupted install, and patch pip to keep a marker file while it writes packages.

    An install with --target needs neither, since pip then writes into a temporary folder.
    """
    if options.dry_run or options.target_dir or options.root_path:
        return
    for site in Environment.current(scheme_of(options)).sites:
        with HookFiles(site).installing.abandoned() as is_abandoned:
            if is_abandoned:
                from unstated.facts.machine.leftovers import unregister  # rarely needed

                absent = unregister(site)
                if absent:
                    console.warn(
                        f"an earlier install was interrupted, so these count as not installed: {' '.join(absent)}"
                    )
                HookFiles(site).installing.clear()
    plain = install.install_given_reqs

    def install_given_reqs(requirements: Any, *args: Any, **kwargs: Any) -> Any:
        if not requirements:
            return plain(requirements, *args, **kwargs)
        environment = Environment.current(scheme_of(options))
        named = []
        for requirement in requirements:
            name = canonical(requirement.name)
            if UNREQUESTED in os.environ:
                requirement.user_supplied = name in os.environ[UNREQUESTED].split() or was_requested(environment, name)
            if requirement.user_supplied:
                named.append(name)
        specs = {canonical(each.name): _spec(each) for each in requirements}
        with HookFiles(environment.site).installing.held(specs=specs, named=named):
            return plain(requirements, *args, **kwargs)

    patches.enter_context(patched(install, "install_given_reqs", install_given_reqs))


def _spec(requirement: Any) -> str:
    """Return `name==version` for a wheel from an index, or an empty string if that spec could not fetch it again."""
    link = requirement.link
    is_listed = link and link.is_wheel and not requirement.original_link and "-linux_" not in link.filename
    return "{}=={}".format(*link.filename.split("-")[:2]) if is_listed else ""
