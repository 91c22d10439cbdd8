"""This module turns an address in a project's file into one form for use, and another for the lock."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from unstated.base.console import expanded
from unstated.base.errors import InputError
from unstated.facts.index.client import ABSENT, ABSENT_AT_A_VENDOR, local_path
from unstated.facts.index.repositories import bare
from unstated.facts.machine.project import read_toml
from unstated.facts.machine.sources import read_project
from unstated.facts.manifests.entries import LINE, Entry
from unstated.model.source import Place
from unstated.rulebook import Rulebook


class Address(NamedTuple):
    """An address is the URL of an index, a page or a package, both ready for use and as a file spells it."""

    usable: str  # with its variables filled in, and a path as a `file:` address
    written: str  # with its variables, and a path relative to the project if the file gave it as relative


def refusal(place: Place, what: str) -> InputError:
    """Return the InputError for a line of a user's file that we can't follow, with its file and line number."""
    return InputError(at(place, what))


def at(place: Place, what: str) -> str:
    """Return a message prefixed with the place's `path:line:`, or unchanged if the place has no source text."""
    return f"{place.source.path}:{place.line}: {what}" if place.source.text else what


def address_of(text: str, place: Place, project: Path, folder: Path | None = None) -> Address:
    """Return the address that a file's text stands for. Raise InputError if it uses a variable that is not set.

    A relative path starts from `folder`, or else from the folder of the file at `place`.
    """
    if place.source.path.name.lower().startswith("pipfile"):  # pipenv also expands a variable with no braces
        text = re.sub(r"\$([A-Z_][A-Z0-9_]*)", r"${\1}", text)
    base = folder or (place.source.path.absolute().parent if place.source.text else project)
    # PDM, Hatch and uv name the project's folder so, and pip takes `file:` before a relative path.
    text = re.sub(r"^(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})", ".", text)
    text = unquote(text.removeprefix("file:")) if re.match(r"file:[^/]", text) else text
    usable = expanded(text)
    unset = re.search(r"\$\{([A-Z0-9_]+)\}", usable)
    if unset:
        raise refusal(place, f"it uses the variable {unset[1]}, which is not set")
    if re.match(r"[A-Za-z][\w+]+:", usable):
        return Address(usable, text)
    name, sign, fragment = usable.partition("#")
    path = Path(os.path.abspath(base / os.path.expanduser(name)))
    is_relative = usable == text and not os.path.isabs(os.path.expanduser(name))
    return Address(path.as_uri() + sign + fragment, relative(path, project) if is_relative else text)


def location_of(entry: Entry, project: Path) -> Address:
    """Return where an entry's package is. pip takes a path from the working folder, and other tools from the file."""
    location = re.sub(r"(?<=[#&])egg=[^&]*&?", "", entry.location).rstrip("#&")  # the entry has that name
    beside = address_of(location, entry.place, project)
    from_top = address_of(location, entry.place, project, project)
    path = local_path(from_top.usable)
    is_there = path and (path.is_file() or any((path / name).is_file() for name in ("setup.py", "pyproject.toml")))
    return from_top if entry.layout == LINE and is_there else beside


def name_at(entry: Entry, project: Path) -> str:
    """Return the name of the package in an entry's folder, as far as its files tell with nothing run."""
    path = local_path(location_of(entry, project).usable)
    return read_project(path).name if path and path.is_dir() else ""


def relative(path: Path, project: Path) -> str:
    """Return a path relative to the project's folder, spelled so that pip can use it there."""
    text = Path(os.path.relpath(path, project)).as_posix()
    return text if text.partition("/")[0] in (".", "..") else f"./{text}"


def portable(address: str, project: Path) -> str:
    """Make the address of something in the project's folder relative, and leave any other address as it is."""
    path = local_path(address)
    return relative(path, project) if path and path.is_relative_to(project) else address


def is_vendors(address: str, book: Rulebook) -> bool:
    """Return whether an address is on the index of a vendor of GPU builds, or on the user's mirror of one."""
    bases = [index.base for index in book.cuda.indexes]
    if urlsplit(address).netloc in {urlsplit(base).netloc for base in bases}:
        return True
    if any(re.search(page, address) for page in book.table("instructions")["vendor_pages"]):
        return True
    return bare(address).startswith((*bases, *book.settings.mirrors.values()))


def absent_statuses(address: str, book: Rulebook) -> tuple[int, ...]:
    """Return the HTTP statuses by which the index at an address says that it lacks a package."""
    return ABSENT_AT_A_VENDOR if is_vendors(address, book) else ABSENT


def with_login(address: str, name: str) -> str:
    """Add the credentials that uv or Poetry keeps for the named index to its address, unless that has some."""
    parts = urlsplit(address)
    if "@" in parts.netloc or not parts.netloc:
        return address
    user, password = _login(address, name)
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    return urlunsplit(parts._replace(netloc=login + parts.netloc))


def _login(address: str, name: str) -> tuple[str, str]:
    """Return the user name and the password that uv or Poetry has for an index, from their variables or files."""
    from platformdirs import user_config_path

    key = re.sub(r"[^A-Z0-9]", "_", name.upper())
    for start in (f"UV_INDEX_{key}", f"POETRY_HTTP_BASIC_{key}"):
        user, password = (os.environ.get(f"{start}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        if name and (user or password):
            return user, password
    poetrys = Path(os.environ.get("POETRY_CONFIG_DIR") or user_config_path("pypoetry", appauthor=False, roaming=True))
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    uvs = Path(os.environ.get("UV_CREDENTIALS_DIR") or data / "uv" / "credentials")
    rows = [read_toml(poetrys / "auth.toml").get("http-basic", {}).get(name, {})]
    stored = read_toml(uvs / "credentials.toml").get("credential", ())
    rows += [row for row in stored if f"{address}/".startswith(f"{row.get('service', '').rstrip('/')}/")]
    return next(((row.get("username", ""), row["password"]) for row in rows if "password" in row), ("", ""))
