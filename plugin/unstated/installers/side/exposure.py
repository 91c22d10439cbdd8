"""Makes a side prefix fit to be used from outside: launchers for its programs, and private names for its libraries."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Collection

from unstated.base.storage import write_atomically
from unstated.facts.machine.activation import activated
from unstated.facts.machine.elf import BadElf, Elf, read_elf
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.needs import LAUNCHERS, host_library
from unstated.model.tables import Provider

_PRIVATE = "own"  # in place of "lib": a name can be changed where it stands only for one of the same length
_DRIVERS = ("cc", "gcc", "c++", "g++", "cpp", "gfortran")
_OF_THE_SHELL = ("PATH", "PWD", "OLDPWD", "SHLVL", "_")


def write_launchers(prefix: Path, provider: Provider) -> None:
    """Only the program itself sees the prefix as activated. A compiler brings its linker and its kin along."""
    programs = {name: prefix / "bin" / name for name in provider.names if (prefix / "bin" / name).exists()}
    for first in (path for name in provider.names[:1] for path in prefix.glob(f"bin/*-conda-*-gnu-{name}")):
        triplet = first.name[: -len(provider.names[0])]
        programs = {path.name[len(triplet) :]: path for path in prefix.glob(f"bin/{triplet}*")}
    # What it sets below the prefix is its own. The rest, such as CFLAGS, is for whoever builds with it.
    variables = activated(Environment.bare(prefix)).items()
    own = {name: value for name, value in variables if value.startswith(str(prefix)) and name not in _OF_THE_SHELL}
    lines = [
        "#!/bin/sh",
        *(f"export {name}={shlex.quote(value)}" for name, value in own.items() if name.isidentifier()),
    ]
    lines.append(f'export PATH={shlex.quote(str(prefix / "bin"))}:"$PATH"')
    for name, path in programs.items():
        words = [str(path), *(_hosts_libc() if name in _DRIVERS and path.name != name else ())]
        write_atomically(prefix / LAUNCHERS / name, "\n".join([*lines, f'exec {shlex.join(words)} "$@"\n']), path)


def _hosts_libc() -> list[str]:
    """conda's compilers bring a libc's headers. Where the host has its own, Python's and many builds lead to those."""
    if not Path("/usr/include/stdlib.h").exists():
        return []
    multiarch = [folder.name for folder in Path("/usr/include").glob(f"{platform.machine()}-linux-*")]
    options = "-idirafter/usr/include/{0} -B/usr/lib/{0} -L/usr/lib/{0}"
    return ["--sysroot=/", *(option for name in multiarch for option in options.format(name).split())]


def make_private(prefix: Path, exposed: Collection[str], python: Path | None, store: Path) -> None:
    """Renames the libraries that the host or the Python has too, all but the `exposed` ones.

    A process holds one library of each name. After `import ssl` that is the host's libssl, which may be too old for
    ours; and before it, ours would take the place of the host's, with other certificates.
    """
    libraries = dict(
        filter(None, map(_read, (path for path in prefix.glob("lib/**/*.so*") if ".cpython-" not in path.name)))
    )
    beside_python = [python.resolve().parents[1] / "lib"] if python else []
    shared = {
        elf.soname: path
        for path, elf in libraries.items()
        if elf.soname.startswith("lib") and elf.soname not in exposed
        if host_library([elf.soname]) or any((folder / elf.soname).exists() for folder in beside_python)
    }
    for soname, path in shared.items():
        for folder in {path.parent, *[prefix / "lib"] * (prefix / "lib" / soname).exists()}:
            with suppress(FileExistsError):
                (folder / f"{_PRIVATE}{soname[3:]}").symlink_to(os.path.relpath(path, folder))
    for path, elf in libraries.items():
        offsets = [offset for offset, name in elf.name_strings if name in shared]
        if offsets:
            _rename_in(path, offsets, store)


def _read(path: Path) -> tuple[Path, Elf] | None:
    try:
        return None if path.is_symlink() else (path, read_elf(path))
    except BadElf:
        return None


def _rename_in(path: Path, offsets: Collection[int], store: Path) -> None:
    """The file is a hard link to the package's own, so it is replaced: by one that other environments share."""
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset : offset + 3] = _PRIVATE.encode()
    write_atomically(path, bytes(data), path)
    kept, partial = store / hashlib.sha256(data).hexdigest(), path.with_name(f".{path.name}.partial")
    with suppress(OSError):  # on another file system, it stays a copy
        store.mkdir(parents=True, exist_ok=True)
        if kept.exists() and kept.read_bytes() == data:
            os.link(kept, partial)
            partial.replace(path)
        else:
            os.link(path, kept)
