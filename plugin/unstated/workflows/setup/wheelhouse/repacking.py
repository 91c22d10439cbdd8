"""This module packs an installed distribution into a wheel, so that what was built here need not be built again."""

from __future__ import annotations

import base64
import configparser
import csv
import hashlib
import io
import os
import re
import shutil
import zipfile
from pathlib import Path

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text
from unstated.executor.outputs import make_relocatable
from unstated.facts.distributions.base import is_library
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed_files import record_rows

_OF_THE_INSTALLER = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")
# An installer writes the second form where the path of the Python is long or has a space.
_SHEBANG = re.compile(rb"\A(#!/bin/sh\n'''exec' [^\n]*python[^\n]*\n' '''|#![^\n]*python[^\n]*)")


def wheel_tags(metadata_folder: Path) -> list[str]:
    """Return the tags of the wheel from which a distribution was installed."""
    return re.findall(r"(?m)^Tag: *(\S+)", read_text(metadata_folder / "WHEEL"))


def repack(environment: Environment, metadata_folder: Path, target: Path) -> Path:
    """Write an installed distribution's files as a wheel into the folder `target`, and return the wheel's path."""
    tags = [tag.split("-") for tag in wheel_tags(metadata_folder)]
    if not tags:
        raise UnstatedError(f"{metadata_folder.name} was not installed from a wheel, so no wheel of it can be saved")
    name, _, version = metadata_folder.stem.rpartition("-")
    stem = f"{re.sub(r'[-_.]+', '_', name)}-{version}"
    compressed = "-".join(".".join(sorted({tag[part] for tag in tags})) for part in range(3))
    path = target / f"{stem}-{compressed}.whl"
    generated = _generated_scripts(metadata_folder)
    rows = []
    target.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        for file in sorted({file for file, _ in record_rows(metadata_folder)}):
            member = _member_for(file, environment, metadata_folder)
            is_script = member.startswith(f"{metadata_folder.stem}.data/scripts/")
            if not member or (is_script and file.name.removesuffix(".exe") in generated):
                continue
            content = _portable_content(file, environment)
            if is_script:
                content = _SHEBANG.sub(b"#!python", content)
            info = zipfile.ZipInfo(member)
            info.external_attr = (0o100755 if os.access(file, os.X_OK) else 0o100644) << 16
            wheel.writestr(info, content, zipfile.ZIP_DEFLATED, 1)
            sha256 = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.append([member, f"sha256={sha256}", str(len(content))])
        record = io.StringIO()
        record_name = f"{metadata_folder.name}/RECORD"
        csv.writer(record, lineterminator="\n").writerows([*rows, [record_name, "", ""]])
        wheel.writestr(zipfile.ZipInfo(record_name), record.getvalue())
    return path


def _member_for(file: Path, environment: Environment, metadata_folder: Path) -> str:
    """Return the name that an installed file has in a wheel, or "" if a wheel does not hold the file."""
    if not file.is_file() or "__pycache__" in file.parts:
        return ""
    if file.parent == metadata_folder and file.name in _OF_THE_INSTALLER:
        return ""
    if file.is_relative_to(metadata_folder.parent):
        return file.relative_to(metadata_folder.parent).as_posix()
    if file.parent == environment.programs[-1]:
        return f"{metadata_folder.stem}.data/scripts/{file.name}"
    if file.is_relative_to(environment.prefix):
        return f"{metadata_folder.stem}.data/data/{file.relative_to(environment.prefix).as_posix()}"
    return ""


def _generated_scripts(metadata_folder: Path) -> set[str]:
    """Return the names of the scripts that an installer makes from a distribution's entry points."""
    parser = configparser.ConfigParser(delimiters=["="], strict=False, interpolation=None)
    vars(parser)["optionxform"] = str  # a script's name keeps its case
    try:
        parser.read_string(read_text(metadata_folder / "entry_points.txt"))
    except configparser.Error:
        return set()
    names = {name for group in ("console_scripts", "gui_scripts") if group in parser for name in parser[group]}
    if "pip" in names:  # installers add these for their own Python
        names.update(f"pip{major}{minor}" for major in (2, 3) for minor in ("", *(f".{n}" for n in range(30))))
    return names


def _portable_content(file: Path, environment: Environment) -> bytes:
    """Return a file's content. A library's search path is made relative, since the other prefix is another path."""
    if not is_library(file.name):
        return file.read_bytes()
    copy = file.with_name(f".{file.name}.unstated")  # the file itself may be a hard link into uv's cache
    try:
        shutil.copyfile(file, copy)
        make_relocatable(environment, copy)
        return copy.read_bytes()
    finally:
        copy.unlink(missing_ok=True)
