"""Every child process that we start: a quick query, or a long command that is logged and never left behind."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import Console, command_line, logger, remember_secrets, without_secrets
from unstated.base.storage import scratch_folder

_OUT_OF_TIME = "stopped after"
_FAILED = "exit status"
_HEARTBEAT = 20  # seconds
_TAIL_LINES = 25
_LONGEST_LOG = 16 << 20  # bytes; past this, the start of the output is dropped
_MOST_OUTPUT = 1 << 30
# Its input ends when we do, however we die. A line on it means that the command has ended by itself.
_WATCHDOG = "import os, signal, sys; sys.stdin.read() or os.killpg(int(sys.argv[1]), signal.SIGKILL)"


class Ended(NamedTuple):
    """How a command ended. It is true if the command succeeded."""

    status: int
    stdout: str = ""
    stderr: str = ""
    stopped: bool = False  # by us, for taking too long

    def __bool__(self) -> bool:
        return not (self.status or self.stopped)


def query(
    *argv: object, variables: Mapping[str, str] | None = None, seconds: float | None = None, cwd: Path | None = None
) -> Ended:
    """Captures what a command prints. One that can't be started has failed, with the cause as its stderr."""
    logger.debug("running %s", command_line(argv))
    try:
        done = subprocess.run(
            [*map(str, argv)],
            env=variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except OSError as error:
        return Ended(127, stderr=error.strerror or "")
    except subprocess.TimeoutExpired:
        return Ended(1, stopped=True)
    return Ended(done.returncode, done.stdout, done.stderr)


def precompile(python: Path | None, module: Path) -> None:
    """For a module that each start of that Python imports: whoever starts it may not be allowed to write bytecode."""
    query(python, "-I", "-S", "-c", "import py_compile, sys; py_compile.compile(sys.argv[1])", module)


def run_attached(
    argv: Sequence[str], variables: Mapping[str, str] | None = None, cwd: Path | None = None, stdout: int = 2
) -> Ended:
    """On the user's terminal. By default its stdout is our stderr, for the sake of `--json` and pip's `--report -`."""
    with subprocess.Popen(argv, env=variables, cwd=cwd, stdout=stdout) as process:
        try:
            return Ended(process.wait())
        except KeyboardInterrupt:
            process.wait()  # it got the same signal, and is stopping what it started
            raise


def run_logged(
    argv: Sequence[str],
    variables: Mapping[str, str],
    log: Path,
    console: Console,
    seconds: float | None = None,
    cwd: Path | None = None,
    silence: float | None = None,
) -> Ended:
    """By default it runs in an empty folder, so that nothing in the user's working directory is imported.

    It is stopped after `seconds` in all, or after `silence` seconds with no output. Raises OSError if the log can't be
    written.
    """
    remember_secrets(argv)
    logger.debug("running %s", command_line(argv))
    with scratch_folder() as folder, log.open("ab", buffering=0) as output:
        output.write(f"$ {command_line(argv)}\n".encode(errors="replace"))
        if os.name == "nt":  # there, the child's PATH is not the one that is searched
            argv = [shutil.which(argv[0], path=variables.get("PATH")) or argv[0], *argv[1:]]
        try:
            process = subprocess.Popen(
                argv,
                bufsize=0,
                cwd=cwd or folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            output.write(f"can't start {command_line(argv[:1])}: {error.strerror}\n".encode(errors="replace"))
            return Ended(127)
        assert process.stdout
        copier = _Copier(process.stdout, output)
        with _ending_with_us(process):
            copier.start()
            stopped = _wait(process, copier, log, console, seconds, silence)
        copier.join(2)  # a daemon that it has started may hold the pipe for good
        if copier.error:
            raise OSError(copier.error.errno, copier.error.strerror, str(log))
        if stopped or process.returncode:
            output.write(f"{stopped or f'{_FAILED} {process.returncode}'}\n".encode())
        return Ended(process.returncode, stopped=bool(stopped))


class _Copier(threading.Thread):
    """From the command to the log, by whole lines, so that no password gets there."""

    def __init__(self, source: IO[bytes], log: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._source, self._log = source, log
        self.size, self.heard = 0, time.monotonic()
        self.error: OSError | None = None

    def run(self) -> None:
        unfinished = b""
        with self._source, suppress(ValueError):  # the log has been closed
            for data in iter(lambda: self._source.read(1 << 16), b""):
                self.size, self.heard = self.size + len(data), time.monotonic()
                data = unfinished + data
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                if not end and len(data) > 1 << 16:
                    end = len(data)
                self._write(data[:end])
                unfinished = data[end:]
            self._write(unfinished and unfinished + b"\n")

    def _write(self, data: bytes) -> None:
        data = without_secrets(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        try:
            if self._log.tell() > _LONGEST_LOG:
                self._log.truncate(0)
                data = b"(the start of the output has been dropped)\n" + data
            self._log.write(data)
        except OSError as error:
            self.error = error


def _wait(
    process: subprocess.Popen[bytes],
    copier: _Copier,
    log: Path,
    console: Console,
    seconds: float | None,
    silence: float | None,
) -> str:
    """Why the command has to be stopped, if it does."""
    start = spoken = time.monotonic()
    while True:
        copier.join(0.25)  # it ends with the output, which is sooner known than polling would tell
        with suppress(subprocess.TimeoutExpired):
            process.wait(0 if copier.is_alive() else 0.25)
            return ""
        now = time.monotonic()
        if seconds and now - start >= seconds:
            return f"{_OUT_OF_TIME} {seconds:.0f} s"
        if silence and now - copier.heard >= silence:
            return f"{_OUT_OF_TIME} {silence:g} s with no output; UNSTATED_PATIENCE=SECONDS gives it longer"
        if copier.size > _MOST_OUTPUT or copier.error:
            return f"{_OUT_OF_TIME} {copier.size >> 20} MB of output"
        if now - spoken >= _HEARTBEAT:
            minutes, rest = divmod(int(now - start), 60)
            last = "".join(tail_of(log)[-1:]).strip()
            console.say(f"  {minutes}:{rest:02}  {'' if last.startswith('$ ') else last[:100]}".rstrip())
            spoken = now


@contextmanager
def _ending_with_us(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """A compiler that outlived us would write into the environment under the next run's feet."""
    watchdog = None
    if hasattr(os, "killpg"):
        argv = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(process.pid)]
        quiet = subprocess.DEVNULL
        watchdog = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        yield
    finally:
        if watchdog:
            watchdog.communicate(b"" if process.poll() is None else b"\n")
        elif process.poll() is None:  # Windows has no groups, and a compiler would outlive its parent
            query("taskkill", "/T", "/F", "/PID", process.pid)
        with suppress(OSError):
            process.kill()
        process.wait()


@contextmanager
def if_we_die(argv: Sequence[str]) -> Iterator[None]:
    """Starts a command that is to wait for the end of its input, which comes only if we are killed."""
    quiet = subprocess.DEVNULL
    guard = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        yield
    finally:
        guard.kill()
        guard.communicate()


def end_of(log: Path) -> str:
    """As much of a long log as is worth reading."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 200_000))
        return file.read().decode(errors="replace")


def ends_in_failure(log: Path) -> bool:
    """Tells whether the last command in a log of `run_logged` failed or was stopped."""
    return log.is_file() and "".join(tail_of(log)[-1:]).startswith((_FAILED, _OUT_OF_TIME))


def tail_of(log: Path) -> list[str]:
    """Its last lines that are not empty."""
    return [line for line in end_of(log).splitlines() if line.strip()][-_TAIL_LINES:]
