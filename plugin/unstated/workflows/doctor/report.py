"""This module writes `doctor --report`: what a maintainer asks for in a bug report, as Markdown."""

from __future__ import annotations

import os
import platform
import re
from itertools import islice
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Sequence

from unstated import __version__
from unstated.base.console import without_secrets
from unstated.base.errors import NewerFormatError
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.gpu import find_amd_cards, find_gpu
from unstated.facts.machine.history.contents import contents_of
from unstated.facts.machine.history.glance import has_history
from unstated.facts.machine.history.reading import History
from unstated.installers.session import Session
from unstated.model.history import HistoryEntry, Installed
from unstated.model.secrets import MASK, is_secret_name
from unstated.workflows.history.wording import brief_source, install_lines, report_of
from unstated.workflows.results import DoctorResult

_RECENT = 5  # installs
_TOOLS = ("pip", "setuptools", "uv", "conda", "mamba")
# These change what an installer picks, or what a Python loads.
_VARIABLES = re.compile(
    r"(UNSTATED|PIP|UV|CONDA_OVERRIDE)_\w+|CUDA_(HOME|PATH|VISIBLE_DEVICES)|(DY)?LD_(LIBRARY_PATH|PRELOAD)|PYTHON(PATH|HOME)"
)
_SETTING = re.compile(r"([\w.-]+)=(\S+)")
_ANY_HOME = re.compile(
    r"(?:(?<![\w.:/-])|(?<=:)(?!//)|(?<=file://))(?:/home|/Users|/?[A-Za-z]:[\\/]Users)[\\/][^\s\\/:;'\"`]+"
)


def bug_report(session: Session, result: DoctorResult) -> str:
    """Return the report on an environment that has been examined, with no secret and no home folder's name."""
    environment = session.environment
    lines = ["## Machine", "", *_block(_aligned(_machine(session))), "## Findings", "", *_block([result.text])]
    try:
        history = History(environment, may_write=False) if has_history(environment) else None
        known = history.packages if history else {}
        recent = [*islice(history.newest_first(), _RECENT)] if history else []
        installs = [line for entry in reversed(recent) for line in install_lines(report_of(entry), in_full=False)]
    except NewerFormatError as error:
        known, recent, installs = {}, [], [str(error)]
    packages = contents_of(environment, known, {})
    named = _that_matter(session, result, recent)
    chosen = [package for package in packages.values() if package.name in named or package.spec]
    lines += ["## Versions that matter", "", *_block(_listed(chosen))]
    lines += ["## Recent installs", "", *_block(installs or ["None is known."])]
    lines += [f"<details><summary>All {len(packages)} packages</summary>", "", *_block(_listed(packages.values()))]
    return without_homes(without_secrets("\n".join([*lines, "</details>"])))


def without_homes(text: str) -> str:
    """Return a text with `~` in place of the user's home folder, and of any other in the usual places."""
    home = Path(os.path.expanduser("~"))
    if home.is_absolute() and home.name:
        spellings = {form for path in (home, home.resolve()) for form in (str(path), path.as_uri()[len("file://") :])}
        for spelling in sorted(spellings, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.-]){re.escape(spelling)}(?![\w-]|\.\w)", "~", text)
    text = _ANY_HOME.sub("~", text)
    # On a cluster, the same name recurs in /scratch/NAME and the like.
    return re.sub(rf"(?<=[\\/]){re.escape(home.name)}(?![\w-]|\.\w)", "USER", text) if home.name else text


def _machine(session: Session) -> dict[str, str]:
    environment = session.environment
    gpu = find_gpu(session.book)
    cards = f"NVIDIA {', '.join(gpu.cards) or 'of an unknown kind'}; the driver runs CUDA {gpu.cuda}" if gpu else ""
    amd = ", ".join(find_amd_cards(session.book))
    rows = {
        "unstated": f"{__version__}, on Python {platform.python_version()}",
        "System": f"{platform.platform()} ({environment.platform()})",
        "GPU": cards or (f"AMD {amd}" if amd else "none"),
        "Environment": f"{environment.prefix} ({_kind(environment)})",
        "Python": environment.python_version or "none",
    }
    for name in sorted(filter(_VARIABLES.fullmatch, os.environ)):
        rows[name] = _shown(name, os.environ[name])
    return rows


def _shown(name: str, value: str) -> str:
    """Return a variable's value without its secret. The value may itself be settings, as in `key=… token=…`."""
    if is_secret_name(name) or name.endswith("_USERNAME"):
        return MASK
    return _SETTING.sub(lambda found: f"{found[1]}={MASK}" if is_secret_name(found[1]) else found[0], value)


def _kind(environment: Environment) -> str:
    if environment.is_conda:
        return "conda"
    if environment.is_made_by_uv:
        return "a venv made by uv"
    return "a venv" if environment.owns_prefix else " ".join(environment.scheme[:1]) or "a system's Python"


def _that_matter(session: Session, result: DoctorResult, recent: Sequence[HistoryEntry]) -> set[str]:
    """Return the installers, and the packages that have a finding or a rule, or that were moved or named lately."""
    names = {*_TOOLS, *(name for each in result.findings for name in (each.package, *each.reached_from))}
    names.update(match.package.name for match in session.snapshot.plan.matches)
    for change in (change for entry in recent for change in entry.changes):
        if change.movement == "moved" or change.package.requested:
            names.add(change.name)
    packages = session.snapshot.facts.packages
    return names.union(packages[name].conda_name for name in names if name in packages)


def _listed(packages: Iterable[Installed]) -> list[str]:
    rows = {}
    for package in sorted(packages, key=lambda package: (package.name, package.is_conda)):
        if package.is_conda:
            channel = package.url.rsplit("/", 2)[0].rpartition("/")[2]
            detail = f"conda {channel} {package.build}" + (", overwritten by pip" if package.is_overwritten else "")
        else:
            source = package.source if package.direct or not package.source else brief_source(package.source)
            detail = f"pip {'editable ' if package.is_editable else ''}{source}"
        rows[f"{package} " + " " * package.is_conda] = detail.strip()
    return [*_aligned(rows)] or ["None."]


def _aligned(rows: Mapping[str, str]) -> Iterator[str]:
    width = max(map(len, rows), default=0)
    return (f"{name:{width}}  {value}" for name, value in rows.items())


def _block(lines: Iterable[str]) -> list[str]:
    """Return some lines as a fenced block, which no text in them can end, so that none is read as Markdown."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [f"{fence}text", text, fence, ""]
