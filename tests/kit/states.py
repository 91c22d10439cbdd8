"""This module reads all that an environment holds, so that two of its states can be compared."""

import json

from kit.packages import SITE, make_wheel

_UNSTABLE = {"__pycache__", "unstated", "conda-meta", ".lock", "uv_cache.json"}


def state_of(prefix):
    """Return each file's content, the rows of each RECORD, each empty folder, and the source of each conda package."""
    found = {}
    for path in prefix.rglob("*"):
        name = path.relative_to(prefix)
        if not _UNSTABLE.isdisjoint(name.parts) or path.is_symlink() or str(name) == "share":
            continue
        if path.name == "direct_url.json":
            found[str(name)] = json.loads(path.read_text())
        elif path.name == "RECORD":
            rows = (row.partition(",")[0] for row in path.read_text().splitlines())
            found[str(name)] = sorted(row for row in rows if _UNSTABLE.isdisjoint(row.split("/")))
        else:
            found[str(name)] = path.is_file() and path.read_bytes()
    for path in prefix.glob("conda-meta/*.json*"):
        record = json.loads(path.read_text())
        found[path.name] = record["url"], record["sha256"]
    return found


def files_of(name, version):
    """Return a package's files, of which each release has some that no other has."""
    return {f"{name}/__init__.py": f"VERSION = '{version}'\n", f"{name}/only{version}/__init__.py": ""}


def publish(world, *descriptions):
    """Put packages on the index, and return their wheels."""
    return [make_wheel(world.index, each, files_of(*each.partition(";")[0].split())) for each in descriptions]


def publish_to_channel(world, *descriptions):
    """Put packages into the channel, with the metadata by which pip knows them."""
    for description in descriptions:
        name, version = description.partition(";")[0].split()
        info = f"{name}-{version}.dist-info"
        files = {**files_of(name, version), f"{info}/INSTALLER": "conda"}
        files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        world.channel.add(f"{description}; python", {f"{SITE}/{path}": text for path, text in files.items()})
