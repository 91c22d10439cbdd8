"""`unstated enable` and `unstated disable`."""

from __future__ import annotations

from argparse import Namespace

from unstated.commands.reporting import print_json
from unstated.commands.target import environment_of
from unstated.errors import InputError
from unstated.machine.environment import Environment
from unstated.pip_hook import switch


def enable(arguments: Namespace) -> int:
    environment = _with_python(arguments)
    switch.enable(environment)
    switch.precompile(environment)
    return _report(arguments, environment, enabled=True)


def disable(arguments: Namespace) -> int:
    environment = _with_python(arguments)
    switch.disable(environment)
    return _report(arguments, environment, enabled=False)


def _with_python(arguments: Namespace) -> Environment:
    environment = environment_of(arguments)
    if not switch.supports(environment):
        raise InputError(f"the pip hook needs Python 3.8 or later, which {environment.prefix} does not have")
    return environment


def _report(arguments: Namespace, environment: Environment, *, enabled: bool) -> int:
    if arguments.json:
        print_json({"prefix": environment.prefix, "enabled": enabled})
    else:
        print(f"pip in {environment.prefix} now runs {'with' if enabled else 'without'} unstated's rules.")
    return 0
