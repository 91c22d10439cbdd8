"""This module talks to the user through the `unstated` logger.

Messages go to stderr, so that `--json` has stdout to itself.
"""

from __future__ import annotations

import logging
import os
import select
import sys
import traceback
from typing import TYPE_CHECKING, Any, Iterable, Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.model.secrets import Secrets, is_secret_name
from unstated.model.shell import typed

if TYPE_CHECKING:
    from unstated.model.findings import Finding

logger = logging.getLogger("unstated")
logger.addHandler(logging.NullHandler())
_secrets = Secrets()

_TO_ANSWER = 300  # seconds
# A notebook's `!` gives a command a terminal that nobody can type into.
_NOTEBOOK_VARIABLES = ("JPY_PARENT_PID", "JPY_SESSION_NAME", "COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE")


def _redact(record: logging.LogRecord) -> bool:
    """Remove the secrets from a log record.

    As a filter of the logger itself, this runs before the handlers of whoever calls the API.
    """
    record.msg = without_secrets(record.getMessage())
    record.args = ()
    return True


logger.addFilter(_redact)


class _Stderr(logging.Handler):
    warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        label = ""
        if record.levelno >= logging.WARNING:
            self.warnings += 1
            label = f"{record.levelname.lower()}: "
        sys.stdout.flush()
        print(f"unstated: {label}{record.getMessage()}", file=sys.stderr, flush=True)


def show_messages(*, verbose: bool = False) -> None:
    """Print our messages on stderr, for a command or a hook.

    The API does not call this, so that its caller's own logging set-up decides.
    """
    logger.handlers = [_Stderr()]
    logger.propagate = False
    if logging.lastResort:  # it prints the warnings of our libraries, such as pip's about an address that is refused
        logging.lastResort.addFilter(_redact)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)


def is_verbose() -> bool:
    """Return whether the user has asked for verbose output with -v."""
    return logger.isEnabledFor(logging.DEBUG)


def stop_if_warned(strict: bool, outcome: str) -> None:
    """Raise UnstatedError if UNSTATED_STRICT is set (`strict`) and a warning has been shown."""
    if strict and any(handler.warnings for handler in logger.handlers if isinstance(handler, _Stderr)):
        raise UnstatedError(f"{outcome}: under UNSTATED_STRICT=1, a warning fails the install")


def can_ask() -> bool:
    """Return whether there is a terminal at which somebody could answer a question."""
    is_terminal = bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()
    return is_terminal and not any(name in os.environ for name in _NOTEBOOK_VARIABLES)


class Console(NamedTuple):
    """A console prints messages and asks questions, as far as the user's flags allow."""

    quiet: bool = False
    yes: bool = False
    may_ask: bool = True
    edits: bool = False  # the user's own command changes the project's file, so we may too

    def say(self, message: str) -> None:
        """Print a note, or only log it for -v if the console is quiet."""
        logger.log(logging.DEBUG if self.quiet else logging.INFO, message)

    def warn(self, message: str) -> None:
        logger.warning(message)

    def error(self, message: str) -> None:
        logger.error(message)

    def tell(self, findings: Iterable[Finding]) -> None:
        """Print each finding's message, as a note or as a warning according to its severity."""
        for finding in findings:
            if finding.severity == "note":
                self.say(finding.message)
            else:
                self.warn(finding.message)

    def fault(self, consequence: str, error: Exception) -> None:
        """Report a bug in unstated, with the module and line that a bug report needs, and a traceback under -v."""
        place = ""
        trace = error.__traceback__
        while trace:
            module = trace.tb_frame.f_globals.get("__name__", "")
            if module.startswith("unstated"):
                place = f"{module}:{trace.tb_lineno}"
            trace = trace.tb_next
        self.warn(f"{consequence}, after an internal error: {error!r} at {place}")
        logger.debug("".join(traceback.format_exception(type(error), error, error.__traceback__)).rstrip())

    def can_ask(self) -> bool:
        """Return whether this console may ask a question, and somebody could answer it."""
        return self.may_ask and can_ask()

    def confirm(self, question: str, *, unattended: bool) -> bool:
        """Ask a yes-or-no question, and return the answer. Where nobody can be asked, return `unattended`."""
        if self.yes:
            return True
        if not self.can_ask():
            return unattended
        print(f"unstated: {without_secrets(question)} [Y/n] ", end="", file=sys.stderr, flush=True)
        if sys.platform != "win32" and not select.select([sys.stdin], [], [], _TO_ANSWER)[0]:
            print("no answer; --yes goes ahead without asking", file=sys.stderr)
            return False
        answer = sys.stdin.readline()
        return bool(answer) and answer.strip().lower() in ("", "y", "yes")


def command_line(argv: Iterable[object]) -> str:
    """Return a command as the user would type it in this system's shell, with its secrets removed."""
    words = _known_secrets().redact_command([*map(str, argv)])
    return typed(words, sys.platform)


def to_type(argv: Iterable[object]) -> str:
    """Return a command that begins with a program's path, as it must be typed at the start of a line.

    PowerShell takes a quoted path for a text, unless `&` stands before it. cmd sets PROMPT, and Git's bash SHELL.
    """
    line = command_line(argv)
    is_powershell = os.name == "nt" and "PSMODULEPATH" in os.environ and not {"PROMPT", "SHELL"} & os.environ.keys()
    return f"& {line}" if is_powershell and line.startswith('"') else line


def counted(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or the plural, such as `1 error` or `2 errors`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some_of(names: Sequence[str], limit: int = 5) -> str:
    """List the first `limit` names and count the rest, as in `a, b and 4 more`."""
    listed = ", ".join(names[:limit])
    return f"{listed} and {len(names) - limit} more" if len(names) > limit else listed


def megabytes(size: int) -> str:
    """Return a size in bytes as text for people, such as `12 MB`."""
    return f"{size / 1e6:,.0f} MB" if size >= 1e6 else "under 1 MB"


def expanded(text: str) -> str:
    """Fill in each `${NAME}` in a text, as pip does.

    From then on, `without_secrets` turns the variable's value back into `${NAME}`.
    """
    return _secrets.expand(text, os.environ)


def without_secrets(text: str) -> str:
    """Return the text without passwords and tokens. An unexpanded variable stays, so a lock can hold the result."""
    return _known_secrets().redact(text)


def json_without_secrets(value: Any) -> Any:
    """Return a copy of a JSON document with no secrets in it. A list of strings is redacted as a command is."""
    secrets = _known_secrets()

    def redacted(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {redacted(key): redacted(each) for key, each in part.items()}
        if isinstance(part, (list, tuple)):
            is_words = all(isinstance(each, str) for each in part)
            return secrets.redact_command(part) if is_words else [*map(redacted, part)]
        if part is None or isinstance(part, (int, float)):
            return part
        return secrets.redact(part if isinstance(part, str) else str(part))

    return redacted(value)


def remember_secrets(argv: Sequence[str]) -> None:
    """Hide the secret arguments of a command from now on, also where the command's output repeats them."""
    _secrets.remember_command(argv)


def _known_secrets() -> Secrets:
    """Return the secrets to hide, including those in environment variables, which a child process may print."""
    for name in filter(is_secret_name, list(os.environ)):
        value = os.environ.get(name, "")
        if not (os.path.isabs(value) and os.path.exists(value)):
            _secrets.remember(name, value, f"${{{name}}}")
    return _secrets
