"""This module makes a side prefix usable from outside: programs get launchers, and libraries get private names."""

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

_PRIVATE = "own"  # replaces "lib" in a soname, which can be patched in place only if its length stays the same
_DRIVERS = ("cc", "gcc", "c++", "g++", "cpp", "gfortran")
_OF_THE_SHELL = ("PATH", "PWD", "OLDPWD", "SHLVL", "_")


def write_launchers(prefix: Path, provider: Provider) -> None:
    """Write a script for each of a provider's programs, which runs the program with the prefix activated.

    Nothing else sees the prefix as activated. A compiler's linker and other tools get launchers too.
    """
    names = *provider.names, *provider.beside
    programs = {name: prefix / "bin" / name for name in names if (prefix / "bin" / name).exists()}
    if provider.names:
        main_name = provider.names[0]
        for compiler in prefix.glob(f"bin/*-conda-*-gnu-{main_name}"):
            triplet = compiler.name[: -len(main_name)]
            programs = {path.name[len(triplet) :]: path for path in prefix.glob(f"bin/{triplet}*")}
    # A variable that points into the prefix is for the program. The rest, such as CFLAGS, are for builds that use it.
    variables = activated(Environment.bare(prefix)).items()
    own = {name: value for name, value in variables if value.startswith(str(prefix)) and name not in _OF_THE_SHELL}
    lines = [
        "#!/bin/sh",
        *(f"export {name}={shlex.quote(value)}" for name, value in own.items() if name.isidentifier()),
    ]
    lines.append(f'export PATH={shlex.quote(str(prefix / "bin"))}:"$PATH"')
    for name, path in programs.items():
        words = [str(path)]
        if name in _DRIVERS and path.name != name:
            words += _hosts_libc()
        write_atomically(prefix / LAUNCHERS / name, "\n".join([*lines, f'exec {shlex.join(words)} "$@"\n']), path)


def _hosts_libc() -> list[str]:
    """Return the options that make conda's compiler use the host's libc, if the host has its headers.

    conda's compilers bring headers of their own, but Python's headers and many builds lead to the host's.
    """
    if not Path("/usr/include/stdlib.h").exists():
        return []
    multiarch = [folder.name for folder in Path("/usr/include").glob(f"{platform.machine()}-linux-*")]
    options = "-idirafter/usr/include/{0} -B/usr/lib/{0} -L/usr/lib/{0}"
    return ["--sysroot=/", *(option for name in multiarch for option in options.format(name).split())]


def make_private(prefix: Path, exposed: Collection[str], python: Path | None, store: Path) -> None:
    """Rename each library of a prefix that the host or the Python has too, except the `exposed` sonames.

    A process loads only one library for each soname. After `import ssl`, libssl is the host's copy, which may be too
    old for the prefix's libraries. If the prefix's libssl were loaded first, `ssl` would use that copy, with different
    certificates.
    """
    libraries = _libraries_in(prefix)
    beside_python = [python.resolve().parents[1] / "lib"] if python else []
    shared = {
        elf.soname: path
        for path, elf in libraries.items()
        if elf.soname.startswith("lib") and elf.soname not in exposed
        if host_library([elf.soname]) or any((folder / elf.soname).exists() for folder in beside_python)
    }
    for soname, path in shared.items():
        folders = {path.parent}
        if (prefix / "lib" / soname).exists():
            folders.add(prefix / "lib")
        for folder in folders:
            with suppress(FileExistsError):
                (folder / f"{_PRIVATE}{soname[3:]}").symlink_to(os.path.relpath(path, folder))
    for path, elf in libraries.items():
        offsets = [offset for offset, name in elf.name_strings if name in shared]
        if offsets:
            _rename_in(path, offsets, store)


def _libraries_in(prefix: Path) -> dict[Path, Elf]:
    """Return the shared libraries of a prefix, without symbolic links and without Python's extension modules."""
    libraries = {}
    for path in prefix.glob("lib/**/*.so*"):
        if ".cpython-" not in path.name and not path.is_symlink():
            with suppress(BadElf):
                libraries[path] = read_elf(path)
    return libraries


def _rename_in(path: Path, offsets: Collection[int], store: Path) -> None:
    """Give the sonames at these offsets of a library their private names.

    The library is a hard link into the package cache, so it is replaced, by a link to a copy in `store` that other
    environments share.
    """
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset : offset + 3] = _PRIVATE.encode()
    write_atomically(path, bytes(data), path)
    kept = store / hashlib.sha256(data).hexdigest()
    partial = path.with_name(f".{path.name}.partial")
    with suppress(OSError):  # on another file system, the file stays a copy
        store.mkdir(parents=True, exist_ok=True)
        if kept.exists() and kept.read_bytes() == data:
            os.link(kept, partial)
            partial.replace(path)
        else:
            os.link(path, kept)
