"""What the walk notes of one file. The judge makes a finding of it, and nothing outside inspection sees it."""

from __future__ import annotations

from typing import NamedTuple

from unstated.checks.modules import Module

MISSING_MODULE, MISSING_NAME, REFUSED = "missing-module", "missing-name", "refused-import"
MISSING_LIBRARY, SYMBOL_VERSION, EXECUTABLE_STACK = "missing-library", "symbol-version", "executable-stack"
INCOMPATIBLE, MISSING_PROGRAM = "incompatible", "missing-program"


class Fault(NamedTuple):
    """
    | kind | subject | name |
    | MISSING_MODULE, REFUSED | the module | |
    | MISSING_NAME | the module | the name, or a member as calls.py writes it |
    | MISSING_PROGRAM | its key in the provider table | |
    | MISSING_LIBRARY | the soname, or the name that is looked up | its key in the provider table |
    | SYMBOL_VERSION | the soname | the version |
    | INCOMPATIBLE | the other package | the code of the signature |
    """

    kind: str
    module: Module
    line: int
    subject: str
    name: str = ""
    raises: str = "ImportError"
    sure: bool = True
    tabled: bool = False  # the table of removed names has it
    fallbacks: tuple[Fault, ...] = ()  # it is caught, and what the handler tries in its place fails with these

    @property
    def key(self) -> tuple[str, str, str, str]:
        """The same for each place in a package that trips over one thing."""
        return self.kind, self.module.family, self.subject, self.name
