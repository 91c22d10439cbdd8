"""This module defines the faults that `walk.py` notes. `judge.py` turns each into the finding that callers see."""

from __future__ import annotations

from typing import Final, Literal, NamedTuple

from unstated.checks.modules import Module

FaultKind = Literal[
    "missing-module",
    "missing-name",
    "refused-import",
    "missing-library",
    "symbol-version",
    "absent-symbol",
    "executable-stack",
    "incompatible",
    "missing-program",
    "unasked-hook",
]
MISSING_MODULE: Final = "missing-module"
MISSING_NAME: Final = "missing-name"
REFUSED: Final = "refused-import"
MISSING_LIBRARY: Final = "missing-library"
SYMBOL_VERSION: Final = "symbol-version"
MISSING_SYMBOL: Final = "absent-symbol"
EXECUTABLE_STACK: Final = "executable-stack"
INCOMPATIBLE: Final = "incompatible"
MISSING_PROGRAM: Final = "missing-program"
UNASKED_HOOK: Final = "unasked-hook"


class Fault(NamedTuple):
    """A fault is something that would fail at one line of a module. Its kind says what `subject` and `name` hold.

    | kind | subject | name |
    | MISSING_MODULE, REFUSED | the module | |
    | UNASKED_HOOK | the module that the import hook would supply | |
    | MISSING_NAME | the module | the name, or a member as calls.py writes it |
    | MISSING_PROGRAM | its key in the provider table | |
    | MISSING_LIBRARY | the soname, or the name that is looked up | its key in the provider table |
    | SYMBOL_VERSION | the soname | the version |
    | MISSING_SYMBOL | the DLL | the symbol |
    | INCOMPATIBLE | the other package | the code of the signature |
    """

    kind: FaultKind
    module: Module
    line: int
    subject: str
    name: str = ""
    raises: str = "ImportError"
    sure: bool = True
    tabled: bool = False  # the table of removed names has it
    fallbacks: tuple[Fault, ...] = ()  # it is caught, and what the handler tries in its place fails with these
    needer: str = ""  # on Windows and macOS, the binary that asks for the library
    copy: str = ""  # there, the library's file that lacks the symbol, or one that is not looked for

    @property
    def key(self) -> tuple[str, str, str, str]:
        """Return a value that is the same for each place in a package that trips over the same thing."""
        return self.kind, self.module.family, self.subject, self.name
