"""This module runs `unstated enable` and `unstated disable`."""

from __future__ import annotations

from argparse import Namespace

from unstated.base.errors import InputError
from unstated.base.processes import precompile, query
from unstated.base.state import HookFiles
from unstated.commands.calls import flags
from unstated.commands.reporting import print_result
from unstated.pip_hook import switch
from unstated.workflows.target import Target

_FINDS_PIP = "import importlib.util, sys; del sys.path[0]; sys.exit(not importlib.util.find_spec('pip'))"


def enable(arguments: Namespace) -> int:
    """Run `unstated enable`, which puts the pip hook into an environment."""
    return _switch(arguments, enabled=True)


def disable(arguments: Namespace) -> int:
    """Run `unstated disable`, which takes the pip hook out of an environment."""
    return _switch(arguments, enabled=False)


def _switch(arguments: Namespace, *, enabled: bool) -> int:
    environment = Target(**flags(arguments, *Target._fields)).environment()
    if not switch.supports(environment):
        raise InputError(f"the pip hook needs Python 3.8 or later, which {environment.prefix} does not have")
    if enabled:
        switch.enable(environment)
        precompile(environment.python, HookFiles(environment.site).module)
    else:
        switch.disable(environment)
    text = f"pip in {environment.prefix} now runs {'with' if enabled else 'without'} unstated's rules."
    if enabled and not query(environment.python, "-E", "-c", _FINDS_PIP):
        text = f"{environment.prefix} has no pip to hook. The hook will act once it has; after uv, run `unstated fix`."
    print_result(arguments, {"prefix": environment.prefix, "enabled": enabled}, text)
    return 0
