"""Stops an install before one wheel overwrites the main module of an unrelated distribution."""

from __future__ import annotations

import os
import re
import zipfile
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import declared_requirements, distributions, requirements_in
from unstated.model.facts import Package
from unstated.model.specs import name_in
from unstated.rulebook import Rulebook
from unstated.rulebook.learned import inferred_rule

_TOP = re.compile(r"([A-Za-z]\w*)(?:/__init__)?\.py")


class _Owner(NamedTuple):
    package: Package
    files: frozenset[str]
    wheel: str = ""
    folder: Path | None = None  # its metadata, if it is installed

    def read(self, path: str) -> str:
        if self.folder:
            return read_text(self.folder.parent / path)
        with zipfile.ZipFile(self.wheel) as archive:
            return archive.read(path).decode(errors="replace")

    def requires(self) -> set[str]:
        if self.folder:
            return {*map(name_in, declared_requirements(self.folder))}
        metadata = (path for path in self.files if re.fullmatch(r"[^/]+\.dist-info/METADATA", path))
        return {name_in(line) for path in metadata for line in requirements_in(self.read(path))}


def refuse_overwrites(wheels: Mapping[Package, str], environment: Environment, book: Rulebook) -> None:
    """`wheels` are the files that are about to be installed. Two builds of one project only earn a warning later."""
    claims: dict[str, _Owner] = {}
    replaced, installed = {package.name for package in wheels}, distributions(environment)
    for package, wheel in wheels.items() if book.settings.infer else ():
        with zipfile.ZipFile(wheel) as archive:
            new = _Owner(package, frozenset(archive.namelist()), wheel)
        for path in filter(_TOP.fullmatch, new.files):
            others = [claims[path]] if path in claims else []
            if package.name not in installed and os.path.exists(environment.site / path):
                others += (
                    owner for owner in _owners_of(path, environment, installed) if owner.package.name not in replaced
                )
            claims[path] = new
            for old in others:
                rule = inferred_rule(old.package, package.name, "", conflicts=(package.name,))
                if _are_unrelated(old, new, path, book) and not book.is_skipped(rule):
                    raise UnstatedError(
                        f"nothing was changed: {old.package} and {package} would overwrite each other's files, such as "
                        f"{path}.\nKeep just one of them, or go ahead at your own risk with UNSTATED_SKIP={rule.id}"
                    )


def _owners_of(path: str, environment: Environment, installed: Mapping[str, tuple[str, Path]]) -> Iterator[_Owner]:
    for name, (version, folder) in installed.items():
        record = read_text(folder / "RECORD") if folder.parent == environment.site else ""
        if f"\n{path}," in f"\n{record}":
            yield _Owner(Package(name, version), frozenset(re.findall(r"^[^,]+", record, re.MULTILINE)), folder=folder)


def _are_unrelated(old: _Owner, new: _Owner, path: str, book: Rulebook) -> bool:
    """Each is used through that module; and neither is a variant, a fork or a part of the other."""
    module, (first, second) = re.split(r"[/.]", path)[0], sorted((old.package.name, new.package.name), key=len)
    ours, theirs = ({f for f in each.files if f.startswith(f"{module}/") and f.endswith(".py")} for each in (old, new))
    is_fork = len(ours & theirs) >= max(3, len(ours | theirs) / 2)
    if is_fork or second.startswith(f"{first}-") or second in book.variants(first):
        return False
    if not all(_is_main(module, each) for each in (old, new)) or {first, second} & (old.requires() | new.requires()):
        return False
    texts = [re.sub(r'#.*|"""[\s\S]*?"""', "", each.read(path)).strip() for each in (old, new)]
    return texts[0] != texts[1] and not any(re.search("declare_namespace|extend_path", text) for text in texts)


def _is_main(module: str, owner: _Owner) -> bool:
    tops = {found[1] for found in map(_TOP.fullmatch, owner.files) if found} - {"test", "tests"}
    return tops == {module} or module.lower().replace("_", "") in owner.package.name.replace("-", "")
