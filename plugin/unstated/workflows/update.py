"""This module does `unstated rules update`: it installs a newer release's rules, or rolls the last update back."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock

from unstated.base.console import Console, command_line, counted, without_secrets
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import Settings, load_settings
from unstated.base.state import BundleFiles
from unstated.base.storage import sha256_of
from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.model.versions import parse_version
from unstated.rulebook import Rulebook, bundles, evidence
from unstated.rulebook.bundles import Bundle
from unstated.rulebook.consent import new_powers

SIZE_LIMIT = 50 << 20  # unpacked
_MEMBER = re.compile(r"unstated/metadata/((?:rules|scripts|shims)/\w[\w.-]*|(?:providers|names|modules)\.toml)")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


class Update(NamedTuple):
    """This record describes an update: the bundle now in use, and the ids of the added, changed and removed rules."""

    bundle: Bundle
    added: list[str]
    changed: list[str]
    removed: list[str]


def update_rules(source: str | None, console: Console, *, rollback: bool) -> Update:
    """Install the rules from the wheel at `source`, by default the configured wheel, or roll the last update back."""
    settings = load_settings()._replace(rules=(), shipped_rules=True, infer=False)
    if rollback and source:
        raise InputError("--rollback takes no source")
    if not (source or settings.rules_source or rollback):
        raise InputError("name a wheel of unstated, by its path or its address, or set rules_source")
    files = BundleFiles.of_user()
    files.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(files.lock):
        installed = bundles.installed()
        before = _fingerprints(Rulebook(settings))
        if not rollback:
            _install(source, files.folder, settings, console)
        elif installed:
            bundles.save(installed[:-1])
        else:
            raise UnstatedError("there is nothing to roll back: the shipped rules are in force")
    after = _fingerprints(Rulebook(settings))
    return Update(
        bundles.in_force(),
        added=sorted(after.keys() - before.keys()),
        changed=sorted(name for name in after.keys() & before.keys() if after[name] != before[name]),
        removed=sorted(before.keys() - after.keys()),
    )


def _install(source: str | None, home: Path, settings: Settings, console: Console) -> None:
    """Download a wheel, check its rules, ask for consent to the commands that they would run, and enable the rules."""
    address, _, sha256 = (source or settings.rules_source).partition("#sha256=")
    download = Index(settings.cache_dir).downloaded(File("bundle.whl", _url_of(address, sha256), sha256))
    with download as wheel, tempfile.TemporaryDirectory(dir=home, prefix=".partial") as scratch:
        new = _unpack(wheel, Path(scratch, "bundle"), address)
        current = bundles.in_force()
        if parse_version(new.version) < parse_version(current.version):
            raise UnstatedError(f"its rules are of {new.version}, and those of {current.version} are in force")
        rulebook = Rulebook(settings._replace(cache_dir=Path(scratch)), new.folder)
        problems = [str(problem).replace(f"{new.folder}/", "") for problem in rulebook.check()]
        if problems or not rulebook.all_rules():
            raise InputError("\n".join(["nothing was changed, since the bundle is not sound:", *problems]))
        _require_consent([*new_powers(rulebook, Rulebook(settings))], source, console)
        kept = new._replace(folder=home / sha256_of(wheel)[:16])
        if not kept.folder.exists():
            new.folder.rename(kept.folder)
        bundles.save([*(bundle for bundle in bundles.installed() if bundle != kept), kept])


def _url_of(address: str, sha256: str) -> str:
    """Return the URL of a path or an address. Raise InputError if neither TLS nor a hash would protect the download."""
    try:
        parts = urlsplit(address if "://" in address else Path(address).expanduser().absolute().as_uri())
    except ValueError:
        raise InputError(f"{address} is not a valid address") from None
    if parts.scheme not in ("file", "https") and not sha256 and parts.hostname not in _THIS_MACHINE:
        raise InputError(f"{address} is not https; add #sha256=… to it")
    return parts.geturl()


def _require_consent(powers: list[str], source: str | None, console: Console) -> None:
    """Show what the new rules would run that the present ones don't, and raise UnstatedError unless the user agrees."""
    for line in powers:
        console.say(line if without_secrets(line) == line else f"{line} (a part looks secret, and is not shown)")
    if powers and not console.confirm("Trust it with these, as you would your own rules?", unattended=False):
        raise UnstatedError(f"nothing was changed. To trust {counted(len(powers), 'change')}: {_retry_hint(source)}")


def _retry_hint(source: str | None) -> str:
    """Return the command that repeats the update with `--yes`. A source that has a secret is shown as `SOURCE`."""
    command = ["unstated", "rules", "update", "--yes"]
    if not source:
        return command_line(command)
    if without_secrets(source) == source:
        return command_line([*command, source])
    return f"{command_line(command)} SOURCE, where SOURCE is the address as you gave it, with its credentials"


def _unpack(wheel: Path, folder: Path, name: str) -> Bundle:
    """Extract a wheel's rules, their scripts and shims, and the tables that they name. None of its code is run."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = {found[1]: each for each in archive.infolist() if (found := _MEMBER.fullmatch(each.filename))}
            versions = re.findall(r"(?m)^conda_unstated-([\w.+!]+)\.dist-info/", "\n".join(archive.namelist()))
            if not versions or not {"providers.toml", "names.toml", "modules.toml"} <= members.keys():
                raise InputError(f"{name} is not a wheel of unstated")
            if sum(each.file_size for each in members.values()) > SIZE_LIMIT:
                raise InputError(f"the rules in {name} are over the limit of {SIZE_LIMIT >> 20} MiB")
            for path, member in members.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, (folder / path).open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name} is not a sound wheel: {error}") from None
    return Bundle(folder, versions[0])


def _fingerprints(book: Rulebook) -> dict[str, str]:
    return {rule.id: evidence.fingerprint(rule) for rule in book.all_rules()}
