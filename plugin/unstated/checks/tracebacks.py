"""This module reads the traceback frames and the last error in a program's output."""

from __future__ import annotations

import os
import re
import sys

# Python's, and pytest's, which a warning's first line resembles.
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)|^([^\s:]+\.py):(\d+): (?!\w*Warning:)', re.M)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")
_ERROR = re.compile(r"^(?:E +)?([\w.]*(?:Error|Exception|Exit|NotFound|Warning)\w*(?::.*)?)$", re.M)


def frames(output: str) -> list[tuple[str, int]]:
    """Return the file and line of each traceback frame in some output, the outermost first."""
    found = _FRAME.findall(output)
    return [(_unescaped(file or short), int(line or number)) for file, line, short, number in found]


def _unescaped(file: str) -> str:
    """Return a file's name with the letters that Python has escaped, as it does for those that a code page lacks."""
    if os.name != "nt" or os.path.exists(file):
        return file
    letters = _ESCAPE.sub(lambda found: chr(min(int(found[0][2:], 16), sys.maxunicode)), file)
    return letters if os.path.exists(letters) else file


def without_frames(output: str) -> str:
    """Return the output without the file names and places that its tracebacks list."""
    return re.sub(r'File ".*', "", output)


def last_error(output: str) -> str:
    """Return the last exception's line in some output, or else its last line with text, cut to 300 characters."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    said = [line for line in lines if not line.startswith(("$ ", "exit status"))]
    after_frames = re.findall(r'File ".*\n(?: .*\n)*(\S.*)', output)
    error = str((after_frames or _ERROR.findall(output) or said or lines or [""])[-1]).strip()
    if re.fullmatch(r"[\w.]+:", error):  # its message begins on a later line
        below = (line.strip() for line in output.rpartition(error)[2].splitlines())
        error += next((f" {line}" for line in below if line in said and re.search(r"\w", line)), "")
    return error[:300]


def signature(output: str) -> str:
    """Return a text that is equal for the outputs of two runs that fail in the same way."""
    where = "".join(re.split(r"[/\\]", file)[-1] for file, _ in frames(output)[-1:])
    return where + re.sub(r"\S*[/\\]\S*|0x\w+|\d+", "", last_error(output))


def shows(error: str, output: str) -> bool:
    """Return whether some output contains a rule's `error`, in which "..." stands for any text."""
    flat = " ".join(output.split())
    return all(" ".join(part.split()) in flat for part in re.split(r"\.\.\.|…", error))


def error_text(output: str) -> str:
    """Return the last error in some output, with the lines over which its message goes on."""
    return "\n".join(from_last_error(output).splitlines()[:8])


def from_last_error(output: str) -> str:
    """Return the output from the start of its last error on, since a long message ends with what to install."""
    error = last_error(output)
    start = error if error in output else error.partition(" ")[0]
    return (start + output.rpartition(start)[2])[:4000] if error else ""


def last_failure(output: str) -> str:
    """Return the output from its last chain of tracebacks on, since what a program printed earlier did not end it."""
    for start in reversed([found.start() for found in re.finditer(r"Traceback \(most recent call last\)", output)]):
        if not re.search(
            r"(another exception occurred|the following exception):\s*$", output[max(0, start - 200) : start]
        ):
            return output[start:]
    return output


def root_failure(output: str) -> str:
    """Return the output without a last traceback that only reports a failure whose own traceback stands before it.

    That is a child process's failure, or one that a server has logged before the user's code asserted on its answer.
    """
    last = last_failure(output)
    earlier = output[: len(output) - len(last)]
    error = last_error(last)
    is_the_users_assertion = error.startswith("AssertionError") and "-packages" not in last
    is_a_report = is_the_users_assertion or error.startswith("subprocess.CalledProcessError")
    return root_failure(earlier) if is_a_report and "Traceback (most recent call last)" in earlier else output
