"""This module turns a wheel into a real conda package, which conda links, removes, checks and clones like any other.

The package is laid out as `noarch: python` even when it is compiled, as those of CEP 20 are. conda then places it in
site-packages, compiles it and writes its entry points.
"""

from __future__ import annotations

import configparser
import hashlib
import json
import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from conda.base.constants import PREFIX_PLACEHOLDER
from conda_package_handling.api import create

from unstated.base.errors import UnstatedError

_DATA_FOLDERS = {
    "purelib": "site-packages",
    "platlib": "site-packages",
    "scripts": "python-scripts",
    "headers": "include",
    "data": ".",
}
_COMPRESSION = 1  # the file never leaves this machine


def repack(wheel: Path, index: dict[str, Any], destination: Path) -> None:
    """Write a wheel as a conda package, with `index` as its index.json. The file appears whole or not at all."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".partial") as scratch:
        root = Path(scratch, "package")
        paths = _unpack(wheel, root)
        metadata = next(root.glob("site-packages/*.dist-info"))
        (metadata / "INSTALLER").write_bytes(b"conda\n")
        paths[f"site-packages/{metadata.name}/INSTALLER"] = {
            "sha256": hashlib.sha256(b"conda\n").hexdigest(),
            "size_in_bytes": 6,
        }
        info = {
            "index": index,
            "paths": {
                "paths_version": 1,
                "paths": [{"_path": p, "path_type": "hardlink", **rest} for p, rest in paths.items()],
            },
            "link": {
                "package_metadata_version": 1,
                "noarch": {"type": "python", "entry_points": _entry_points(metadata)},
            },
        }
        (root / "info").mkdir()
        for name, content in info.items():
            (root / "info" / f"{name}.json").write_text(json.dumps(content))
        files = [*paths, *(f"info/{name}.json" for name in info)]
        create(
            str(root),
            files,
            destination.name,
            scratch,
            compression_tuple=(".tar.zst", "zstd", f"zstd:compression-level={_COMPRESSION}"),
        )
        Path(scratch, destination.name).replace(destination)


def _unpack(wheel: Path, root: Path) -> dict[str, dict[str, Any]]:
    """Unpack a wheel under `root` in conda's layout, and return each file's entry for paths.json."""
    paths = {}
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if member.is_dir():
                continue
            place = Path("site-packages", member.filename)
            if data := re.fullmatch(r"[^/]+\.data/(?P<kind>\w+)/(?P<path>.+)", member.filename):
                place = Path(_DATA_FOLDERS[data["kind"]], data["path"])
            if place.is_absolute() or ".." in place.parts:
                raise UnstatedError(f"{wheel.name} has a file outside its folder: {member.filename}")
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            is_script = place.parts[0] == "python-scripts"
            digest = hashlib.sha256()
            entry = {}
            with archive.open(member) as source, (root / place).open("wb") as output:
                for block in iter(lambda: source.read(1 << 20), b""):
                    if is_script and not output.tell() and block.startswith(b"#!python"):
                        block = f"#!{PREFIX_PLACEHOLDER}/bin/python\n".encode() + block.partition(b"\n")[2]
                        entry = {"file_mode": "text", "prefix_placeholder": PREFIX_PLACEHOLDER}
                    digest.update(block)
                    output.write(block)
                paths[place.as_posix()] = {"sha256": digest.hexdigest(), "size_in_bytes": output.tell(), **entry}
            if is_script or member.external_attr >> 16 & 0o111:
                (root / place).chmod(0o755)
    return paths


def _entry_points(metadata: Path) -> list[str]:
    """Return the console and GUI scripts of a dist-info folder, as conda's link.json lists them."""
    parser = configparser.ConfigParser(delimiters=["="], interpolation=None)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read(metadata / "entry_points.txt", encoding="utf-8")
    groups = [parser[group] for group in ("console_scripts", "gui_scripts") if group in parser]
    return [f"{name} = {target.partition('[')[0].strip()}" for group in groups for name, target in group.items()]
