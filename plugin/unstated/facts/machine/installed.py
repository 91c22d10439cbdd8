"""What an environment holds: its packages, and the files of each."""

from __future__ import annotations

import ast
import csv
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator
from urllib.parse import quote, unquote

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json, read_text
from unstated.facts.machine.elf import BadElf, read_elf
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.gpu import find_amd_cards, find_gpu
from unstated.facts.machine.host import is_offline
from unstated.facts.machine.needs import Needs
from unstated.model.cuda import CUSTOM
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Package
from unstated.model.specs import canonical, name_in
from unstated.rulebook import Rulebook


def facts_of(environment: Environment, book: Rulebook) -> Facts:
    """What the planner needs to know of an environment. The host and the GPU are looked at only if asked."""
    return Facts(
        platform=environment.platform(),
        python=environment.python_version,
        packages=packages_of(environment, book),
        in_conda=environment.is_conda,
        host_has=Needs(environment, book).met,
        gpu=partial(find_gpu, book),
        amd_cards=partial(find_amd_cards, book),
        side_prefix=environment.can_have_side and book.settings.system != "never" and not is_offline(),
    )


def on_another_platform(facts: Facts, platform: str, book: Rulebook) -> Facts:
    """Nothing that this machine has counts there, and it has only the GPU that the user names."""
    is_named = book.settings.cuda or book.settings.gpu or os.environ.get("CONDA_OVERRIDE_CUDA")
    return facts._replace(
        platform=platform,
        host_has=lambda need: False,
        side_prefix=False,
        gpu=lambda: find_gpu(book, is_here=False) if is_named else None,
        amd_cards=facts.amd_cards if book.settings.gpu else tuple,
    )


def packages_of(environment: Environment, book: Rulebook) -> dict[str, Package]:
    """conda's and pip's packages, by PyPI name. Where pip has put another version over conda's, pip's counts."""
    packages: dict[str, Package] = {}
    asked = {name_in(spec.rpartition("::")[2]) for spec in history_specs(environment.prefix)}
    for name, version, build in conda_records(environment.prefix):
        for key in book.names.keys(name):
            packages[key] = Package(key, version, CONDA, canonical(name) in asked, build, name)
    for name, (version, folder) in distributions(environment).items():
        ours = packages.get(name)
        if environment.is_conda and read_text(folder / "INSTALLER").strip() == "conda":
            packages.setdefault(name, Package(name, version, CONDA))
        elif not ours or (ours.version != version and (folder / "INSTALLER").exists()):
            packages[name] = _pip_package(name, version, folder) if book.rules_for(name) else Package(name, version)
            if book.cuda.probe(name):
                packages[name] = packages[name]._replace(variant=_variant(folder.parent / book.cuda.probe(name), book))
            elif _is_custom(packages[name], folder.parent, environment, book):
                packages[name] = packages[name]._replace(variant=CUSTOM)
    if environment.project:  # its tool keeps no history, and may mark every package as requested
        named = {key for spec in environment.project.requirements() for key in (spec.name, *book.names.keys(spec.name))}
        return {name: package._replace(requested=name in named) for name, package in packages.items()}
    return packages


def _is_custom(package: Package, site: Path, environment: Environment, book: Rulebook) -> bool:
    """JetPack's and self-built wheels may have a plain version, and yet another GPU stack than the index's."""
    file = book.cuda.version_file(package.name)
    text = read_text(site / file) if file and "+" not in package.version else ""
    stated = re.search(r"^(cuda|hip)\b.*= *['\"](\d+\.\d+)", text, re.MULTILINE)
    build = book.cuda.build_of(package, environment.platform()) if stated else None
    return stated is not None and (not build or stated.groups() != ("cuda", build.cuda))


def _variant(library: Path, book: Rulebook) -> str:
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
    """The specs of every conda command so far, oldest first."""
    specs: list[str] = []
    for line in re.findall(r"^# (?:update|install|create) specs: (.*)", read_text(prefix / "conda-meta/history"), re.M):
        with suppress(ValueError, SyntaxError):
            specs += map(str, ast.literal_eval(line))
    return specs


def distributions(environment: Environment) -> dict[str, tuple[str, Path]]:
    """The version and metadata folder of each Python distribution, from the folder names alone."""
    found: dict[str, tuple[str, Path]] = {}
    for site in environment.sites:
        with suppress(OSError):
            for entry in sorted(os.listdir(site)):
                parts = re.fullmatch(r"(\w.*?)-(\d[^-]*)(-py.*)?\.(?:dist|egg)-info", entry)
                if parts:
                    found.setdefault(canonical(parts.group(1)), (parts.group(2), site / entry))
    return found


def source_of(environment: Environment, package: Package) -> list[str]:
    """pip's arguments for getting an installed package again from where it came (PEP 610)."""
    found = distributions(environment).get(package.name)
    if not found or not (found[1] / "direct_url.json").exists():
        return [f"{package.name}=={package.version}"]
    origin = read_json(found[1] / "direct_url.json")
    if "url" not in origin:
        raise UnstatedError(f"{package} has a damaged direct_url.json; install it again from where it came")
    url, vcs = origin["url"], origin.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    url += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return ["-e", url] if origin.get("dir_info", {}).get("editable") else [url]


def was_requested(environment: Environment, name: str) -> bool:
    """Whether the installed distribution has the REQUESTED file, which marks one that the user named."""
    found = distributions(environment).get(name)
    return found is not None and (found[1] / "REQUESTED").exists()


def declared_requirements(folder: Path) -> list[str]:
    """The Requires-Dist lines of a .dist-info folder, with their markers."""
    return requirements_in(read_text(folder / "METADATA"))


def requirements_in(metadata: str) -> list[str]:
    """The Requires-Dist values among the headers of a METADATA or PKG-INFO text."""
    headers = metadata.replace("\r\n", "\n").partition("\n\n")[0]
    return re.findall(r"^Requires-Dist: *(.+)", headers, re.MULTILINE)


def record_rows(folder: Path, containing: str = "") -> Iterator[tuple[Path, str]]:
    """Each file of a distribution, with its hash."""
    for row in csv.reader(line for line in read_text(folder / "RECORD").splitlines() if containing in line):
        if len(row) > 1:
            yield Path(os.path.normpath(folder.parent / row[0])), row[1]


def conda_record(environment: Environment, package: Package) -> dict[str, Any]:
    """Its file in conda-meta; empty for a package that has none."""
    return read_json(environment.prefix / "conda-meta" / f"{package.conda_name}-{package.version}-{package.build}.json")


def channel_of(environment: Environment, package: Package) -> str:
    """Its address. conda records a folder's name unquoted, and can't always read that back."""
    channel = str(conda_record(environment, package).get("url", "")).rsplit("/", 2)[0]
    return quote(unquote(channel), safe=":/") if channel.startswith("file:") else channel


def files_of(environment: Environment, package: Package) -> list[Path]:
    """The full paths of a package's files, from its conda-meta record or its RECORD."""
    if package.conda_name:
        return [environment.prefix / name for name in conda_record(environment, package).get("files", ())]
    found = distributions(environment).get(package.name)
    return [path for path, _ in record_rows(found[1])] if found else []


def import_names(environment: Environment, package: Package) -> list[str]:
    """The top-level modules of a package."""
    names = set()
    for path in files_of(environment, package):
        for site in environment.sites:
            if site in path.parents and path.suffix in (".py", ".so", ".pyd"):
                names.add(path.relative_to(site).parts[0].partition(".")[0])
    return sorted(name for name in names if name.isidentifier() and name not in ("test", "tests"))


def ownership(environment: Environment) -> Callable[[Path], bool]:
    """Tells whether any package claims a file."""
    owned = {path for _, folder in distributions(environment).values() for path, _ in record_rows(folder)}
    for name, version, build in conda_records(environment.prefix):
        owned.update(files_of(environment, Package(name, version, CONDA, build=build, conda_name=name)))
    return owned.__contains__
