"""Talking to the user, through the `unstated` logger. It is shown on stderr, so `--json` owns stdout."""

from __future__ import annotations

import logging
import os
import re
import select
import shlex
import sys
import traceback
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.model.findings import NOTE, Finding
from unstated.model.secrets import Secrets, is_secret_name

logger = logging.getLogger("unstated")
logger.addHandler(logging.NullHandler())
_secrets = Secrets()

_TO_ANSWER = 300  # seconds
# A notebook's `!` gives a command a terminal that nobody can type into.
_NOTEBOOK_VARIABLES = ("JPY_PARENT_PID", "JPY_SESSION_NAME", "COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE")


def _redact(record: logging.LogRecord) -> bool:
    """As the logger's own filter, this also comes before the handlers of whoever calls the API."""
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


logger.addFilter(_redact)


class _Stderr(logging.Handler):
    warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings += record.levelno >= logging.WARNING
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        sys.stdout.flush()
        print(f"unstated: {label}{record.getMessage()}", file=sys.stderr, flush=True)


def show_messages(*, verbose: bool = False) -> None:
    """For a program of ours or a hook. Under the API, the caller's own logging set-up decides."""
    logger.handlers, logger.propagate = [_Stderr()], False
    if logging.lastResort:  # it prints the warnings of our libraries, such as pip's about an address that is refused
        logging.lastResort.addFilter(_redact)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)


def is_verbose() -> bool:
    """Tells whether -v is in force."""
    return logger.isEnabledFor(logging.DEBUG)


def stop_if_warned(strict: bool, outcome: str) -> None:
    """Under UNSTATED_STRICT, raises UnstatedError if a warning has been shown."""
    if strict and any(handler.warnings for handler in logger.handlers if isinstance(handler, _Stderr)):
        raise UnstatedError(f"{outcome}: under UNSTATED_STRICT=1, a warning fails the install")


def can_ask() -> bool:
    """Whether anybody could answer a question."""
    is_terminal = bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()
    return is_terminal and not any(name in os.environ for name in _NOTEBOOK_VARIABLES)


class Console(NamedTuple):
    """How much to say, and whether to ask."""

    quiet: bool = False
    yes: bool = False
    may_ask: bool = True
    edits: bool = False  # the user's own command changes the project's file, so we may too

    def say(self, message: str) -> None:
        logger.log(logging.DEBUG if self.quiet else logging.INFO, message)

    def warn(self, message: str) -> None:
        logger.warning(message)

    def error(self, message: str) -> None:
        logger.error(message)

    def tell(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            (self.say if finding.severity == NOTE else self.warn)(finding.message)

    def fault(self, consequence: str, error: Exception) -> None:
        """Reports an error of our own with the place that a bug report needs, and under -v with its traceback."""
        place, trace = "", error.__traceback__
        while trace:
            module = trace.tb_frame.f_globals.get("__name__", "")
            place, trace = f"{module}:{trace.tb_lineno}" if module.startswith("unstated") else place, trace.tb_next
        self.warn(f"{consequence}, after an internal error: {error!r} at {place}")
        logger.debug("".join(traceback.format_exception(type(error), error, error.__traceback__)).rstrip())

    def can_ask(self) -> bool:
        return self.may_ask and can_ask()

    def confirm(self, question: str, *, unattended: bool) -> bool:
        """Ask on a terminal. `unattended` is the answer where nobody can be asked."""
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
    """A command as it must be typed."""
    words = _known_secrets().redact_command([*map(str, argv)])
    return " ".join(map(_quoted_for_windows, words)) if os.name == "nt" else shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    """cmd and PowerShell read `<`, `>`, `|` and `&` outside quotes as their own."""
    if re.fullmatch(r"[\w.:/\\=+~-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|$)', lambda found: found[1] * 2 + (found[2] and '\\"'), word) + '"'


def counted(number: int, noun: str) -> str:
    """Such as `1 error` or `2 errors`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some_of(names: Sequence[str], limit: int = 5) -> str:
    """List the first `limit` names and count the rest, as in `a, b and 4 more`."""
    listed = ", ".join(names[:limit])
    return f"{listed} and {len(names) - limit} more" if len(names) > limit else listed


def megabytes(size: int) -> str:
    """A size, for people."""
    return f"{size / 1e6:,.0f} MB" if size >= 1e6 else "under 1 MB"


def expanded(text: str) -> str:
    """Fills in each `${NAME}` as pip does. From then on, `without_secrets` turns its value back into `${NAME}`."""
    return _secrets.expand(text, os.environ)


def without_secrets(text: str) -> str:
    """Returns the text without passwords and tokens. An unexpanded variable stays, so the result can go in a lock."""
    return _known_secrets().redact(text)


def json_without_secrets(value: Any) -> Any:
    """Returns a document for `json.dumps` with each text redacted. A list of texts is taken for a command."""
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
    """Hides the secret arguments of a command from now on, also where its output repeats one."""
    _secrets.remember_command(argv)


def _known_secrets() -> Secrets:
    """A tool that we start reads our variables too, and may print one."""
    for name in filter(is_secret_name, list(os.environ)):
        value = os.environ.get(name, "")
        if not (os.path.isabs(value) and os.path.exists(value)):
            _secrets.remember(name, value, f"${{{name}}}")
    return _secrets
