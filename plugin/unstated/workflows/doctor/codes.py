"""This module gathers the codes of the doctor's findings, for `unstated explain`."""

from unstated.checks.registry import checkers
from unstated.model.findings import Code

_EXPLANATIONS = {
    **{code: explanation for checker in checkers() for code, explanation in checker.codes.items()},
    "unmet-rule": "A rule asks for a package, a bound, a program or a library that the environment lacks.",
    "step-not-done": "A build or a step that a rule asks for has not been finished.",
    "rollback-not-done": "A rollback was interrupted, so its packages may be half written.",
    "import-fails": "Importing the package failed or did not end in time.",
}
CODES = {name: Code(name, name, explanation) for name, explanation in _EXPLANATIONS.items()}
