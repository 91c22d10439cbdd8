"""Shared libraries made by the real compiler, and what the real loader says of them."""

import re
import subprocess
from pathlib import Path

from unstated.checks.loader import Loader


def make_library(path, needs=(), *flags, code=""):
    """`needs` are other libraries. The file's name is its soname."""
    path.parent.mkdir(parents=True, exist_ok=True)
    links = [flag for need in needs for flag in (need, f"-Wl,-rpath-link,{need.parent}")]
    argv = [
        "cc",
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-o",
        path,
        f"-Wl,-soname,{path.name}",
        *flags,
        "-Wl,--no-as-needed",
        *links,
    ]
    subprocess.run([*argv, "-xc", "-"], input=code or "int nothing;", text=True, check=True, capture_output=True)
    return path


def ldd(path):
    """The files found, the names not found, and the symbol versions not found."""
    result = subprocess.run(["ldd", path], capture_output=True, text=True)
    text = result.stdout + result.stderr
    found = {Path(file).resolve() for file in re.findall(r"(/.*) \(0x", text)}
    return (
        _without_loader(found),
        set(re.findall(r"(\S+) => not found", text)),
        set(re.findall(r"version `(.*?)' not found", text)),
    )


def modelled(path):
    loaded = Loader().load(path)
    found = {file.resolve() for file in loaded.found.values()}
    return _without_loader(found), set(loaded.missing), {version for _, version in loaded.missing_versions}


def _without_loader(files):
    return {file for file in files if not file.name.startswith("ld-")}


def assert_loader_model_agrees(folder):
    libraries = [path for path in folder.rglob("*.so*") if re.search(r"\.so(\.\d+)*$", path.name) and path.is_file()]
    assert libraries
    assert [path for path in libraries if modelled(path) != ldd(path)] == []
    print(f"{len(libraries)} libraries agree")


def offer_libbar(world):
    """In the channel, and in the provider table."""
    world.channel.add("bar 1", {"lib/libbar.so.0": make_library(world.folder / "libbar.so.0").read_bytes()})
    world.providers('["libbar.so.0"]\nkind = "library"\nconda = "bar"')
