"""This module reads which packages an environment holds. installed_files.py reads their files."""

from __future__ import annotations

import ast
import os
import re
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

from unstated._compat import InvalidRequirement, Requirement
from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json, read_text
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.host import is_offline
from unstated.model.cuda import CUSTOM
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Gpu, Package
from unstated.model.specs import Spec, canonical, name_in
from unstated.model.versions import minor
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.facts.machine.needs import Needs


def facts_of(environment: Environment, book: Rulebook) -> Facts:
    """Return what the planner needs to know of an environment.

    The host and the GPU are looked at only when asked for, and the code for that is imported only then.
    """

    @lru_cache(maxsize=None)
    def needs() -> Needs:
        from unstated.facts.machine.needs import Needs

        return Needs(environment, book)

    return Facts(
        platform=environment.platform(),
        python=environment.python_version,
        packages=packages_of(environment, book),
        in_conda=environment.is_conda,
        host_has=lambda need: needs().met(need),
        gpu=partial(_gpu, book),
        amd_cards=partial(_amd_cards, book),
        side_prefix=environment.can_have_side and book.settings.system != "never" and not is_offline(),
        declared=partial(_declared_in, environment),
    )


def _gpu(book: Rulebook, **where: bool) -> Gpu | None:
    from unstated.facts.machine.gpu import find_gpu

    return find_gpu(book, **where)


def _amd_cards(book: Rulebook) -> tuple[str, ...]:
    from unstated.facts.machine.gpu import find_amd_cards

    return find_amd_cards(book)


def _declared_in(environment: Environment) -> Iterator[tuple[Package, Spec]]:
    """Yield each installed distribution with each requirement that applies to its Python, ignoring extras."""
    python = environment.python_version
    markers = {"extra": ""}
    if python:
        markers.update(python_version=minor(python), python_full_version=python)
    for name, (version, folder) in distributions(environment).items():
        for text in declared_requirements(folder):
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                if not requirement.marker or requirement.marker.evaluate(markers):
                    yield Package(name, version), Spec.parse(f"{requirement.name}{requirement.specifier}")


def on_another_platform(facts: Facts, platform: str, book: Rulebook) -> Facts:
    """Return the facts for a machine of another platform.

    That machine is taken to have none of this host's programs and libraries, and a GPU only if the settings or
    CONDA_OVERRIDE_CUDA name one.
    """
    is_named = book.settings.cuda or book.settings.gpu or os.environ.get("CONDA_OVERRIDE_CUDA")
    return facts._replace(
        platform=platform,
        host_has=lambda need: False,
        side_prefix=False,
        gpu=lambda: _gpu(book, is_here=False) if is_named else None,
        amd_cards=facts.amd_cards if book.settings.gpu else tuple,
    )


def packages_of(environment: Environment, book: Rulebook) -> dict[str, Package]:
    """Return conda's and pip's packages by PyPI name. If pip has overwritten conda's version, return pip's."""
    packages: dict[str, Package] = {}
    records = conda_records(environment.prefix)
    asked = {name_in(spec.rpartition("::")[2]) for spec in history_specs(environment.prefix)} if records else set()
    is_conda = environment.is_conda
    for name, version, build in records:
        for key in book.names.keys(name):
            packages[key] = Package(key, version, CONDA, canonical(name) in asked, build, name)
    for name, (version, folder) in distributions(environment).items():
        ours = packages.get(name)
        if is_conda and read_text(folder / "INSTALLER").strip() == "conda":
            packages.setdefault(name, Package(name, version, CONDA))
        elif not ours or (ours.version != version and (folder / "INSTALLER").exists()):
            packages[name] = _pip_package(name, version, folder) if book.rules_for(name) else Package(name, version)
            if book.cuda.probe(name):
                packages[name] = packages[name]._replace(variant=_variant(folder.parent / book.cuda.probe(name), book))
            elif _is_custom(packages[name], folder.parent, environment, book):
                packages[name] = packages[name]._replace(variant=CUSTOM)
    return packages


def _is_custom(package: Package, site: Path, environment: Environment, book: Rulebook) -> bool:
    """Return whether a wheel with no local version is built for another CUDA or ROCm than the index's wheel is.

    JetPack's wheels are an example.
    """
    file = book.cuda.version_file(package.name)
    text = read_text(site / file) if file and "+" not in package.version else ""
    stated = re.search(r"^(cuda|hip)\b.*= *['\"](\d+\.\d+)", text, re.MULTILINE) if text else None
    build = book.cuda.build_of(package, environment.platform()) if stated else None
    return stated is not None and (not build or stated.groups() != ("cuda", build.cuda))


def _variant(library: Path, book: Rulebook) -> str:
    from unstated.facts.machine.elf import BadElf, read_elf

    try:
        major = book.cuda.major_of(read_elf(library).needed)
    except BadElf:
        return ""
    return f"cu{major}" if major else ""


def _pip_package(name: str, version: str, folder: Path) -> Package:
    # No index takes a wheel with a plain linux tag, so it was built where it is used.
    home_built = re.search(r"^Tag: .*-linux_", read_text(folder / "WHEEL"), re.MULTILINE)
    return Package(name, version, SOURCE if home_built else WHEEL, (folder / "REQUESTED").exists())


def history_specs(prefix: Path) -> list[str]:
    """Return the specs of every conda command that has changed a prefix, the oldest first."""
    specs: list[str] = []
    for line in re.findall(r"^# (?:update|install|create) specs: (.*)", read_text(prefix / "conda-meta/history"), re.M):
        with suppress(ValueError, SyntaxError):
            specs += map(str, ast.literal_eval(line))
    return specs


def distributions(environment: Environment) -> dict[str, tuple[str, Path]]:
    """Return the version and the metadata folder of each Python distribution, going by the folders' names alone."""
    found: dict[str, tuple[str, Path]] = {}
    for site in environment.sites:
        with suppress(OSError):
            for entry in sorted(os.listdir(site)):
                parts = re.fullmatch(r"(\w.*?)-(\d[^-]*)(-py.*)?\.(?:dist|egg)-info", entry)
                if parts:
                    found.setdefault(canonical(parts.group(1)), (parts.group(2), site / entry))
    return found


def metadata_folder(environment: Environment, name: str) -> Path | None:
    """Return the .dist-info or .egg-info folder of an installed distribution, or None if there is none."""
    _, folder = distributions(environment).get(name, ("", None))
    return folder


def source_of(environment: Environment, package: Package) -> list[str]:
    """Return pip's arguments for reinstalling a package from its original source (PEP 610)."""
    folder = metadata_folder(environment, package.name)
    file = folder / "direct_url.json" if folder else None
    if not file or not file.exists():
        return [f"{package.name}=={package.version}"]
    origin = read_json(file)
    if "url" not in origin:
        raise UnstatedError(f"{package} has a damaged direct_url.json; install it again from where it came")
    url = origin["url"]
    vcs = origin.get("vcs_info")
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return ["-e", url] if origin.get("dir_info", {}).get("editable") else [url]


def was_requested(environment: Environment, name: str) -> bool:
    """Return whether an installed distribution has the REQUESTED file, which marks a package that the user named."""
    folder = metadata_folder(environment, name)
    return folder is not None and (folder / "REQUESTED").exists()


def declared_requirements(folder: Path) -> list[str]:
    """Return the Requires-Dist lines of a .dist-info folder, with their markers."""
    from unstated.facts.distributions.base import requirements_in

    return requirements_in(read_text(folder / "METADATA"))
