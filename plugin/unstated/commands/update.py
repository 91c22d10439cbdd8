"""`unstated rules update`. Nothing else calls it."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
import zlib
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from unstated.base.console import Console, command_line, counted, without_secrets
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import Settings, load_settings
from unstated.base.state import BundleFiles
from unstated.base.storage import sha256_of
from unstated.commands.reporting import print_result
from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.model.versions import parse_version
from unstated.rulebook import Rulebook, bundles, evidence
from unstated.rulebook.bundles import Bundle
from unstated.rulebook.consent import new_powers

SIZE_LIMIT = 50 << 20  # unpacked
_MEMBER = re.compile(r"unstated/metadata/((?:rules|scripts|shims)/\w[\w.-]*|(?:providers|names|modules)\.toml)")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def update(arguments: Namespace) -> int:
    """Installs a bundle, or takes the last one back."""
    settings = load_settings()._replace(rules=(), shipped_rules=True, infer=False)
    source = arguments.source or settings.rules_source
    if arguments.rollback and arguments.source:
        raise InputError("--rollback takes no source")
    if not source and not arguments.rollback:
        raise InputError("name a wheel of unstated, by its path or its address, or set rules_source")
    files = BundleFiles.of_user()
    files.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(files.lock):
        files.listing.check()
        before = _fingerprints(Rulebook(settings))
        if not arguments.rollback:
            _install(source, settings, Console(yes=arguments.yes))
        elif bundles.installed():
            bundles.save(bundles.installed()[:-1])
        else:
            raise UnstatedError("there is nothing to roll back: the shipped rules are in force")
    after, bundle = _fingerprints(Rulebook(settings)), bundles.in_force()
    changes = {
        "added": sorted(after.keys() - before.keys()),
        "changed": sorted(name for name in after.keys() & before.keys() if after[name] != before[name]),
        "removed": sorted(before.keys() - after.keys()),
    }
    which = "The shipped rules" if bundle == bundles.SHIPPED else f"The rules of {bundle.version}"
    text = f"{which} are in force: {', '.join(f'{len(names)} {what}' for what, names in changes.items())}."
    print_result(arguments, {"version": bundle.version, "folder": str(bundle.folder), **changes}, text)
    return 0


def _install(source: str, settings: Settings, console: Console) -> None:
    address, _, sha256 = source.partition("#sha256=")
    try:
        parts = urlsplit(address if "://" in address else Path(address).expanduser().absolute().as_uri())
    except ValueError:
        raise InputError(f"{address} is not a valid address") from None
    if parts.scheme not in ("file", "https") and not sha256 and parts.hostname not in _THIS_MACHINE:
        raise InputError(f"{address} is not https; add #sha256=… to it")
    download = Index(settings.cache_dir).downloaded(File("bundle.whl", parts.geturl(), sha256))
    with download as wheel, tempfile.TemporaryDirectory(dir=BundleFiles.of_user().folder, prefix=".partial") as scratch:
        new, current = _unpack(wheel, Path(scratch, "bundle"), address), bundles.in_force()
        if parse_version(new.version) < parse_version(current.version):
            raise UnstatedError(f"its rules are of {new.version}, and those of {current.version} are in force")
        book = Rulebook(settings._replace(cache_dir=Path(scratch)), new.folder)
        problems = [str(each).replace(f"{new.folder}/", "") for each in book.check()]
        if problems or not book.all_rules():
            raise InputError("\n".join(["nothing was changed, since the bundle is not sound:", *problems]))
        unseen = [*new_powers(book, Rulebook(settings))]
        for line in unseen:
            console.say(line if without_secrets(line) == line else f"{line} (a part looks secret, and is not shown)")
        if unseen and not console.confirm("Trust it with these, as you would your own rules?", unattended=False):
            again = command_line(["unstated", "rules", "update", "--yes", source])
            raise UnstatedError(f"nothing was changed. To trust {counted(len(unseen), 'change')}: {again}")
        kept = new._replace(folder=BundleFiles.of_user().folder / sha256_of(wheel)[:16])
        if not kept.folder.exists():
            new.folder.rename(kept.folder)
        bundles.save([*(each for each in bundles.installed() if each != kept), kept])


def _unpack(wheel: Path, folder: Path, name: str) -> Bundle:
    """Only rules, their scripts and shims, and the tables that they name. The wheel's own code is never run."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = {
                found[1]: each for each in archive.infolist() for found in [_MEMBER.fullmatch(each.filename)] if found
            }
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
