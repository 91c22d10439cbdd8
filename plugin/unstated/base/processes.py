"""This module starts every child process: quick queries, and long, logged commands that end when unstated does.

Each of them honours the budget of base/budget.py, and raises OutOfTime when that runs out.
"""

from __future__ import annotations

import json
import locale
import math
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Iterator, Mapping, NamedTuple, Sequence

from unstated.base import budget
from unstated.base.console import Console, command_line, logger, remember_secrets, without_secrets
from unstated.base.storage import scratch_folder

_OUT_OF_TIME = "stopped after"
_FAILED = "exit status"
_HEARTBEAT = 20  # seconds
_LONGEST_WAIT = 2_000_000  # seconds; the system's calls take no longer time-out
_TAIL_LINES = 25
_LONGEST_LOG = 16 << 20  # bytes; past this, the start of the output is dropped
_MOST_OUTPUT = 1 << 30
# Its input ends when we do, however we die. A line on it means that the command has ended by itself.
_WATCHDOG = "import os, signal, sys; sys.stdin.read() or os.killpg(int(sys.argv[1]), signal.SIGKILL)"
# Python 2 takes no `-X utf8`, and prints a path's own bytes.
_PRINT_UTF8 = "import sys; getattr(sys.stdout, 'reconfigure', dict)(encoding='utf-8', errors='surrogateescape')"


class Ended(NamedTuple):
    """This class tells how a command ended. An instance is true if the command succeeded."""

    status: int
    stdout: str = ""
    stderr: str = ""
    stopped: bool = False  # by us, for taking too long

    def __bool__(self) -> bool:
        return not (self.status or self.stopped)


def query(
    *argv: object, variables: Mapping[str, str] | None = None, seconds: float | None = None, cwd: Path | None = None
) -> Ended:
    """Run a command and capture its output. A command that can't be started fails, with the cause as its stderr."""
    logger.debug("running %s", command_line(argv))
    budget.check(_named(argv))
    try:
        process = subprocess.Popen(
            [*map(str, argv)],
            env=_for_a_pipe(os.environ if variables is None else variables) if os.name == "nt" else variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        return Ended(127, stderr=error.strerror or "")
    with process:
        try:
            stdout, stderr = process.communicate(timeout=_within_budget(seconds))
        except subprocess.TimeoutExpired as expired:
            _kill_tree(process)
            budget.check(_named(argv))
            return Ended(1, stderr=(expired.stderr or b"").decode(errors="replace"), stopped=True)
        except BaseException:
            _kill_tree(process)
            raise
    out, err = (_text_of(each, "replace").replace("\r\n", "\n").replace("\r", "\n") for each in (stdout, stderr))
    return Ended(process.returncode, out, err)


def ask_python(python: object, code: str, cwd: Path | None = None) -> Ended:
    """Run code that prints paths in a Python that ignores the PYTHON variables, and so would print in the code page."""
    return query(python, "-E", "-c", f"{_PRINT_UTF8}\n{code}", cwd=cwd)


def _within_budget(seconds: float | None) -> float | None:
    """Return a time-out that ends with the budget, if that comes before `seconds`."""
    timeout = min(budget.left(), math.inf if seconds is None else seconds)
    return timeout if timeout < _LONGEST_WAIT else None


def _named(argv: Sequence[object]) -> str:
    """Return the start of a command, for a message that says what was cut off."""
    words = [os.path.basename(str(argv[0]))]
    for word in map(str, argv[1:4]):
        if os.path.isabs(word) or len(word) > 40 or "\n" in word:
            break
        words.append(word)
    return f"`{command_line(words)}`"


def _kill_tree(process: subprocess.Popen[Any]) -> None:
    """Kill a child that shares our process group, so that it may ask on our terminal, with all that it has started."""
    if os.name == "nt":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    elif process.poll() is None:
        family: set[int] = set()
        newcomers = {process.pid}
        while newcomers:  # a stopped process starts no more
            _signal_each(newcomers, signal.SIGSTOP)
            family |= newcomers
            newcomers = {pid for pid, parent in _parents().items() if parent in family} - family
        _signal_each(family, signal.SIGKILL)
    with suppress(OSError):
        process.kill()
    process.wait()


def _signal_each(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _parents() -> dict[int, int]:
    """Return the parent of each running process."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parents[int(path.name)] = int((path / "stat").read_bytes().rpartition(b")")[2].split()[1])
    if not parents:
        with suppress(OSError):
            listed = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True).stdout
            parents = {int(pid): int(parent) for pid, parent in map(bytes.split, listed.splitlines())}
    return parents


def precompile(python: Path | None, module: Path) -> None:
    """Compile a module to bytecode with the given Python.

    The module is imported whenever that Python starts, and the user who starts it may lack permission to write the
    bytecode cache.
    """
    query(python, "-I", "-S", "-c", "import py_compile, sys; py_compile.compile(sys.argv[1])", module)


def run_attached(
    argv: Sequence[str], variables: Mapping[str, str] | None = None, cwd: Path | None = None, stdout: int = 2
) -> Ended:
    """Run a command on the user's terminal.

    By default its stdout goes to our stderr, so that it can't spoil `--json` or pip's `--report -`.
    """
    budget.check(_named(argv))
    with subprocess.Popen(argv, env=variables, cwd=cwd, stdout=stdout) as process:
        try:
            return Ended(process.wait(_within_budget(None)))
        except subprocess.TimeoutExpired:
            _kill_tree(process)
            budget.check(_named(argv))
            return Ended(1, stopped=True)
        except KeyboardInterrupt:
            process.wait()  # it got the same signal, and is stopping what it started
            raise


class Standby:
    """A standby is a process on the user's terminal that starts ahead of its work, and is sent lines of JSON.

    Its last argument is the descriptor that it reads them from. It must end if that is closed before it is told to
    work, as it is when this process dies or calls `close`. It starts with SIGINT blocked, and unblocks that
    once it can end without a traceback. Windows has neither the descriptors nor the signals for this.
    """

    def __init__(self, argv: Sequence[str], variables: Mapping[str, str]) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.has_work = False
        reading, writing = os.pipe()
        self._pipe = open(writing, "wb")  # noqa: SIM115
        usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with suppress(OSError):  # then `send` fails
            self._process = subprocess.Popen([*argv, str(reading)], env=variables, stdout=2, pass_fds=[reading])
        os.close(reading)
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)

    def send(self, message: object) -> bool:
        """Send a JSON value, and return whether the process was still there to take it."""
        self.has_work = True
        try:
            self._pipe.write(json.dumps(message).encode() + b"\n")
            self._pipe.flush()
        except OSError:
            return False
        return True

    def wait(self) -> Ended:
        """Close the pipe, and wait for the process. After Ctrl-C, which it has got too, `close` waits again."""
        with suppress(OSError):
            self._pipe.close()
        return Ended(self._process.wait() if self._process else 127)

    def close(self) -> None:
        """Wait for the process, or kill it if it has been sent nothing, and so has nothing to put in order."""
        if self._process and not self.has_work:
            self._process.kill()
        self.wait()


def run_logged(
    argv: Sequence[str],
    variables: Mapping[str, str],
    log: Path,
    console: Console,
    seconds: float | None = None,
    cwd: Path | None = None,
    silence: float | None = None,
) -> Ended:
    """Run a command with its output appended to a log. Raise OSError if the log can't be written.

    By default the command runs in an empty folder, so that it imports nothing from the user's working directory. It is
    stopped after `seconds` in all, or after `silence` seconds with no output.
    """
    remember_secrets(argv)
    budget.check(_named(argv))
    logger.debug("running %s", command_line(argv))
    with scratch_folder() as folder, log.open("ab", buffering=0) as output:
        output.write(f"$ {command_line(argv)}\n".encode(errors="replace"))
        if os.name == "nt":
            # There, the child's PATH is not the one that is searched.
            argv = [shutil.which(argv[0], path=variables.get("PATH")) or argv[0], *argv[1:]]
            variables = _for_a_pipe(variables)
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
            ending = stopped or f"{_FAILED} {process.returncode}"
            output.write(f"{ending}\n".encode())
        if stopped:
            budget.check(_named(argv))
        return Ended(process.returncode, stopped=bool(stopped))


class _Copier(threading.Thread):
    """This thread copies a command's output to its log by whole lines, so that each password can be removed whole."""

    def __init__(self, source: IO[bytes], log: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._source, self._log = source, log
        self.size = 0
        self.heard = time.monotonic()  # when the command last printed
        self.error: OSError | None = None

    def run(self) -> None:
        unfinished = b""
        with self._source, suppress(ValueError):  # the log has been closed
            for data in iter(lambda: self._source.read(1 << 16), b""):
                self.size += len(data)
                self.heard = time.monotonic()
                data = unfinished + data
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                if not end and len(data) > 1 << 16:
                    end = len(data)
                self._write(data[:end])
                unfinished = data[end:]
            self._write(unfinished and unfinished + b"\n")

    def _write(self, data: bytes) -> None:
        data = without_secrets(_text_of(data, "surrogateescape")).encode(errors="surrogateescape")
        try:
            if self._log.tell() > _LONGEST_LOG:
                self._log.truncate(0)
                data = b"(the start of the output has been dropped)\n" + data
            self._log.write(data)
        except OSError as error:
            self.error = error


def _text_of(output: bytes, errors: str) -> str:
    """Return a program's output as text. On Windows, a line that is not UTF-8 is in the machine's code page."""
    if os.name != "nt":
        return output.decode(errors=errors)
    lines = []
    for line in output.splitlines(keepends=True):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            lines.append(line.decode("mbcs", errors="replace"))
    return "".join(lines)


def _for_a_pipe(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a Windows child's variables, with one that has Python escape the letters that the code page lacks.

    On a console it prints them all, and on our pipe it would raise. The code page stays, since a script expects it of
    its own children.
    """
    encoding = "utf-8" if variables.get("PYTHONUTF8") == "1" else locale.getpreferredencoding(False)
    return {"PYTHONIOENCODING": f"{encoding}:backslashreplace", **variables}


def _wait(
    process: subprocess.Popen[bytes],
    copier: _Copier,
    log: Path,
    console: Console,
    seconds: float | None,
    silence: float | None,
) -> str:
    """Wait for a command, reporting its progress. Return why it has to be stopped, or "" once it has ended."""
    start = spoken = time.monotonic()
    while True:
        copier.join(0.25)  # it ends with the output, which is sooner known than polling would tell
        with suppress(subprocess.TimeoutExpired):
            process.wait(0 if copier.is_alive() else 0.25)
            return ""
        now = time.monotonic()
        if not budget.left():
            return f"{_OUT_OF_TIME} {now - start:.0f} s, at the end of the budget"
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


class Conversation:
    """A conversation is a connection to a worker process that reads pickled questions and writes pickled answers."""

    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        self._process = process
        self._errors = errors
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def ask(self, question: object, seconds: float | None, what: str = "the work on conda's packages") -> Any:
        """Send a question to the worker process, and return the answer.

        Raise TimeoutError after `seconds`. If the worker exits, raise EOFError with the last line of its stderr. The
        conversation can't be used after either error.
        """
        threading.Thread(target=self._exchange, args=[pickle.dumps(question)], daemon=True).start()
        try:
            [answer] = self._answers.get(timeout=_within_budget(seconds))
        except queue.Empty:
            budget.check(what)
            raise TimeoutError from None
        except ValueError:
            self._errors.seek(0)
            last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise EOFError(without_secrets(last_line)) from None
        return answer

    def _exchange(self, question: bytes) -> None:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(question)
            self._process.stdin.flush()
            self._answers.put([pickle.load(self._process.stdout)])
        except Exception:  # unpickling half of an answer may raise anything
            self._answers.put([])


@contextmanager
def conversing(argv: Sequence[str], variables: Mapping[str, str], cwd: Path) -> Iterator[Conversation]:
    """Keep a worker running during the block, and yield the conversation with it."""
    logger.debug("running %s", command_line(argv))
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as errors, suppress(BrokenPipeError):  # the worker may have left a question unread
        process = subprocess.Popen(
            argv, cwd=cwd, env=variables, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True
        )
        with process, _ending_with_us(process):
            yield Conversation(process, errors)


@contextmanager
def _ending_with_us(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Kill a child process and its children when the block ends, or if unstated itself is killed.

    Otherwise a leftover compiler could write into the environment while the next run is using that environment.
    """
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
            _kill_tree(process)
        with suppress(OSError):
            process.kill()
        process.wait()


@contextmanager
def if_we_die(argv: Sequence[str]) -> Iterator[None]:
    """Keep a watchdog command running during the block, so that it can clean up if this process is killed.

    The watchdog sees the end of its standard input only if this process dies. Otherwise the watchdog is killed when the
    block ends.
    """
    quiet = subprocess.DEVNULL
    guard = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        yield
    finally:
        guard.kill()
        guard.communicate()


def end_of(log: Path) -> str:
    """Return the last 200 kB of a log, which is as much as is worth reading."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 200_000))
        return file.read().decode(errors="replace")


def ends_in_failure(log: Path) -> bool:
    """Return whether the last command in a log of `run_logged` failed or was stopped."""
    return log.is_file() and "".join(tail_of(log)[-1:]).startswith((_FAILED, _OUT_OF_TIME))


def tail_of(log: Path) -> list[str]:
    """Return the last lines of a log, leaving out empty lines."""
    return [line for line in end_of(log).splitlines() if line.strip()][-_TAIL_LINES:]
