"""This module asks git when a project's files were last changed, and when its code last changed in substance."""

from __future__ import annotations

import re
from collections import Counter
from datetime import date
from pathlib import Path

from unstated.base.processes import Ended, query
from unstated.checks.standard_library import is_standard

_CODE = ("*.py", "*.ipynb")
_PAUSE = 365  # days with no commit to the code, after which a few small ones are taken for housekeeping
_MOST_COMMITS = 60  # that may all be housekeeping
_MOST_WORDS = 150  # that housekeeping may add to the code: about 25 lines
_NO_CODE = re.compile(r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_IMPORT = re.compile(r"(?m)^\s*(?:from\s+(\w[\w.]*)|import\s+(.+))")
_OF_AN_INTERFACE = re.compile(r"(?<=\.)[A-Za-z_]\w*|\b\w+(?==[^=\s])")  # an attribute, or a keyword argument


def last_change(folder: Path, *paths: object) -> str:
    """Return the day of the last commit that changed any of the paths, or "" if git does not know.

    The commit at which a shallow clone is cut off seems to have made every file, so its day does not count.
    """
    day, _, parents = _git(folder, "log", "-1", "--format=%cs %P", "--", *paths).stdout.strip().partition(" ")
    return day if parents or not _is_shallow(folder) else ""


def last_substantial_change(folder: Path) -> str:
    """Return the day on which work on the code ended, if only housekeeping has followed years later. Else return "".

    Such commits reformat the code, or mend a comment or a message. They say nothing of the releases that it runs with.
    """
    log = _git(folder, "log", f"-{_MOST_COMMITS}", "--format=%H %cs %P", "--", *_CODE).stdout
    commits = [line.split() for line in log.splitlines()]
    found = ""
    for (_, later_day, *_), (commit, day, *parents) in zip(commits, commits[1:]):
        if (date.fromisoformat(later_day) - date.fromisoformat(day)).days > _PAUSE:
            options = ["--no-ext-diff", "--no-textconv", "--no-color", "--unified=0"]
            diff = _git(folder, "diff", *options, commit, "HEAD", "--", *_CODE)
            if not diff or not is_housekeeping(diff.stdout) or (not parents and _is_shallow(folder)):
                break
            found = day
    return found


def is_housekeeping(diff: str) -> bool:
    """Return whether a diff of code adds little, imports no other package, and replaces no attribute or keyword."""
    added = _code_in(diff, "+")
    removed = _code_in(diff, "-")
    if any(not is_standard(module) for module in _imported(added) - _imported(removed)):
        return False
    new_names = Counter(_OF_AN_INTERFACE.findall(added))
    old_names = Counter(_OF_AN_INTERFACE.findall(removed))
    if new_names - old_names and old_names - new_names:
        return False
    new_words = Counter(re.findall(r"\w+", added)) - Counter(re.findall(r"\w+", removed))
    return sum(new_words.values()) <= _MOST_WORDS


def _imported(code: str) -> set[str]:
    """Return the modules that some lines of code import by an absolute name."""
    lists = (source or listed for source, listed in _IMPORT.findall(code))
    return {module for each in lists for module in re.findall(r"(?:^|,)\s*(\w[\w.]*)", each)}


def _code_in(diff: str, sign: str) -> str:
    """Return the lines that a diff adds or removes, less comments and strings. A notebook's lines are unquoted."""
    lines = []
    is_notebook = False
    for line in diff.splitlines():
        if line.startswith("diff --git"):
            is_notebook = line.rstrip('"').endswith(".ipynb")
        elif line.startswith(sign) and not line.startswith(sign * 3):
            text = line[1:]
            if is_notebook:
                quoted = re.fullmatch(r'\s*"((?:\\.|[^"\\])*)",?', text)
                text = quoted[1].removesuffix("\\n").replace('\\"', '"') if quoted else ""
            lines.append(_NO_CODE.sub("", text))
    return "\n".join(lines)


def shallow_tip_date(folder: Path) -> str:
    """Return the day of a shallow clone's newest commit, or "" if the folder is no shallow clone."""
    return _git(folder, "log", "-1", "--format=%cs").stdout.strip() if _is_shallow(folder) else ""


def _is_shallow(folder: Path) -> bool:
    return _git(folder, "rev-parse", "--is-shallow-repository").stdout.strip() == "true"


def is_in_git(folder: Path) -> bool:
    """Return whether a folder is part of a git checkout."""
    return bool(_git(folder, "rev-parse", "--git-dir"))


def has_version_tag(folder: Path) -> bool:
    """Return whether a tag with a number in it leads to the commit that is checked out."""
    return bool(_git(folder, "describe", "--tags", "--abbrev=0", "--match=*[0-9]*"))


def _git(folder: Path, *arguments: object) -> Ended:
    """Run git in a folder, overriding the settings by which a checkout could run programs or reach a server."""
    options = ["-c", "log.showSignature=false", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never"]
    return query("git", *options, "-C", folder, *arguments, seconds=20)
