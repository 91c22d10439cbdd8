"""This module takes pip's options from pip's own parsers.

The parsers are not run, since they read the user's settings and can exit.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pip import __version__ as PIP_VERSION

from unstated.facts.manifests.arguments import OptionSpec, OptionTable

NO_SUCH_OPTION = f"pip {PIP_VERSION} has no option"


@lru_cache(maxsize=None)
def file_options() -> OptionTable:
    """Return the options that a requirements file can hold."""
    from pip._internal.req.req_file import build_parser

    return _table_of(build_parser())


@lru_cache(maxsize=None)
def general_options() -> OptionTable:
    """Return the options that can stand before a subcommand of pip."""
    from pip._internal.cli.main_parser import create_main_parser

    return _table_of(create_main_parser())


@lru_cache(maxsize=None)
def command_options(subcommand: str) -> OptionTable:
    """Return the options of a subcommand of pip such as `install`, with the general options."""
    from pip._internal.commands import create_command

    return _table_of(create_command(subcommand).parser)


def _table_of(parser: Any) -> OptionTable:
    spellings = {**parser._short_opt, **parser._long_opt}
    specs = {name: OptionSpec(option.get_opt_string(), option.takes_value()) for name, option in spellings.items()}
    return OptionTable(specs, takes_prefixes=True)
