"""What the `pip:` section of an environment.yml asks for."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Iterable, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from unstated.storage import read_text

_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-index", "--trusted-host")


class PipSection(NamedTuple):
    requirements: list[str]  # PEP 508
    locations: list[str]  # URLs and paths
    options: list[str]  # those that say where pip looks


def read_pip_section(path: Path) -> PipSection | None:
    """A file that can't be read is conda's to report."""
    try:
        dependencies = YAML(typ="safe").load(path.read_bytes())["dependencies"]
        sections = [entry["pip"] for entry in dependencies if isinstance(entry, dict) and entry.get("pip")]
    except (OSError, YAMLError, KeyError, TypeError):
        return None
    if not sections:
        return None
    section = PipSection([], [], [])
    _read_lines(map(str, sections[-1]), path.parent, section, set())  # conda keeps only the last one
    return section


def _read_lines(lines: Iterable[str], folder: Path, section: PipSection, seen: set[Path]) -> None:
    for line in lines:
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        option, value = re.match(r"(--[\w-]+|-\w|)[\s=]*(.*)", line, re.DOTALL).groups()  # type: ignore[union-attr]
        if option in ("-r", "--requirement"):
            path = (folder / value.removeprefix("file:")).resolve()
            if path not in seen:
                text = read_text(path).lstrip("\ufeff").replace("\\\n", "")
                _read_lines(text.splitlines(), path.parent, section, seen | {path})
        elif option in _INDEX_OPTIONS:
            section.options.extend(
                str(folder / word) if (folder / word).exists() else word for word in shlex.split(line)
            )
        elif value and option in ("", "-e", "--editable"):
            value = re.split(r"\s+--", value)[0]
            try:
                Requirement(value)
                section.requirements.append(value)
            except InvalidRequirement:
                section.locations.append(value)
