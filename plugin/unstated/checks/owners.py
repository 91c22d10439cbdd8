"""Which package owns which files, what each requires, and which modules its users import."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Mapping

from unstated.base.storage import read_text
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import declared_requirements, distributions
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.specs import canonical, name_in
from unstated.rulebook import Rulebook

NOT_PUBLIC = re.compile(
    r"_.*|.*\._.*|tests?|testing|docs?|examples?|samples?|bench(marks?)?|scripts|tools|setup|conftest|site(customize)?"
)
_PLAIN_MODULE = re.compile(r"\n([A-Za-z_]\w*)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))(?=[,\n])")
_PACKAGE = re.compile(r"\n((?:[A-Za-z_]\w*/){1,4})__init__\.")


class Owners:
    """The installed packages, each once, with their files, their entry modules and their dependents."""

    def __init__(self, environment: Environment, book: Rulebook, packages: Mapping[str, Package]) -> None:
        self._environment, self._book = environment, book
        self.distributions = distributions(environment)
        # conda's record is what counts for its packages, and it may stand under several names.
        by_record = {
            p.conda_name: p
            for p in sorted(packages.values(), key=lambda p: p.name in self.distributions)
            if p.conda_name
        }
        self.packages = {
            p.name: p for p in packages.values() if p.ecosystem is PYPI or by_record.get(p.conda_name) == p
        }
        self._listings: dict[str, str] = {}

    def listing(self, package: Package) -> str:
        """A line for each file, which begins with its path below site-packages."""
        if package.name not in self._listings:
            found = self.distributions.get(package.name)
            text = read_text(found[1] / "RECORD") if found else ""
            if not text and package.conda_name:
                text = "\n".join(dict.fromkeys(re.findall(r'site-packages/([^"]+)"', self._conda_record(package))))
            elif not text and found:
                text = "\n".join(
                    f"{name}/__init__.py\n{name}.py" for name in read_text(found[1] / "top_level.txt").split()
                )
            self._listings[package.name] = f"\n{text}\n"
        return self._listings[package.name]

    def _conda_record(self, package: Package) -> str:
        return read_text(
            self._environment.prefix / "conda-meta" / f"{package.conda_name}-{package.version}-{package.build}.json"
        )

    def owner(self, path: str, file: str = "") -> Package | None:
        """Of a file or folder below site-packages; or else of `file`, if that is in an editable install."""
        starts = (f"\n{path}",) if path.endswith("/") else (f"\n{path},", f"\n{path}\n")
        likely_first = sorted(self.packages.values(), key=lambda p: p.name != canonical(re.split(r"[/.]", path)[0]))
        found = (p for p in likely_first if any(start in self.listing(p) for start in starts))
        editables = (p for p in likely_first for folder in self._editable(p) if folder in Path(file).parents)
        return next(found, None) or next(editables, None)

    def ships(self, text: str) -> bool:
        """Whether any package has a file with this in its path."""
        return any(
            text in self.listing(package).lower() or text in self.listing(package) for package in self.packages.values()
        )

    def is_namespace_stub(self, path: str) -> bool:
        """Whether the file, as it is on disk, has next to nothing in it."""
        code = re.sub(r'#.*|"""[\s\S]*?"""', "", read_text(self._environment.site / path))
        return path.endswith("/__init__.py") and bool(
            not code.strip() or re.search("declare_namespace|extend_path", code)
        )

    def _editable(self, package: Package) -> list[Path]:
        """The folders that its .pth file adds, or that its finder maps packages to."""
        folders: list[str] = []
        for name in re.findall(r"\n([^/,\n]+\.pth|__editable__\w+\.py),", self.listing(package)):
            text = read_text(self._environment.site / name)
            folders += (
                re.findall(r"^(?!import|#)\S.*", text, re.M) if name.endswith(".pth") else mapped_by(text).values()
            )
        return [self._environment.site / folder for folder in folders]

    def is_from_a_url(self, package: Package) -> bool:
        found = self.distributions.get(package.name)
        return not package.conda_name and found is not None and (found[1] / "direct_url.json").exists()

    def entries(self, package: Package) -> list[str]:
        """The one that bears the package's name, where there is one; else all its public top-level modules."""
        listing = self.listing(package)
        folders = sorted({folder[:-1] for folder in _PACKAGE.findall(listing)})
        outermost: list[str] = []
        for folder in folders:
            if not (outermost and folder.startswith(f"{outermost[-1]}/")):
                outermost.append(folder)
        names = [*(folder.replace("/", ".") for folder in outermost), *_PLAIN_MODULE.findall(listing)]
        public = [name for name in names if not NOT_PUBLIC.fullmatch(name)]
        if not public and self._editable(package):
            public = [package.name.replace("-", "_")]
        own = [name for name in names if _bare(name) == _bare(package.name) and "._" not in name]
        rows = [(name, self._book.modules.row(name)) for name in public] if len(public) > 1 and not own else []
        return own or [name for name, row in rows if row and row.package and row.package.name == package.name] or public

    def scripts(self, package: Package) -> list[str]:
        """The module of each command that bears its name or its module's, or of its only one."""
        found = self.distributions.get(package.name)
        text = (
            read_text(found[1] / "entry_points.txt").partition("[console_scripts]")[2].partition("\n[")[0]
            if found
            else ""
        )
        commands = re.findall(r"^(\S+) *= *([\w.]+)[\w:. ]*$", text, re.M)
        names = {*map(_bare, [package.name, *self.entries(package)])} if commands else set()
        return [module for command, module in commands if len(commands) == 1 or _bare(command) in names]

    def declared(self, package: Package) -> list[str]:
        found = self.distributions.get(package.name)
        return declared_requirements(found[1]) if found else []

    def requires(self, package: Package) -> set[str]:
        """The installed packages that it names, in an extra or not."""
        names = {name_in(line) for line in self.declared(package)}
        depends = (
            re.search(r'"depends": *(\[.*?\])\s*[,}]', self._conda_record(package), re.S)
            if package.conda_name
            else None
        )
        with suppress(ValueError):
            for spec in json.loads(depends.group(1)) if depends else ():
                names.update(self._book.names.keys(re.split(r"[^\w.-]", spec)[0]))
        return names & self.packages.keys() - {package.name}

    def always_requires(self, name: str) -> set[str]:
        """What a package requires with no extra and no marker."""
        return {name_in(line) for line in self.declared(self.packages[name]) if ";" not in line}

    @cached_property
    def dependents(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set() for name in self.packages}
        for package in self.packages.values():
            for name in self.requires(package):
                found[name].add(package.name)
        return found

    def is_named(self, package: Package) -> bool:
        """Whether the user asked for it. uv marks every distribution as requested, so its marks say nothing."""
        if package.conda_name or self._environment.project:
            return package.requested
        folder = self.distributions[package.name][1]
        if read_text(folder / "INSTALLER").strip() == "pip":
            return (folder / "REQUESTED").exists()
        return not self.dependents[package.name]

    def wanted(self) -> list[str]:
        return [name for name, package in self.packages.items() if self.is_wanted(package)]

    def is_wanted(self, package: Package) -> bool:
        """Whether it is there for its own sake."""
        return self.is_named(package) or not self.dependents[package.name]


def mapped_by(finder: str) -> dict[str, str]:
    """The packages that setuptools' finder for an editable install maps, and their folders."""
    line = re.search(r"^MAPPING\b.*", finder, re.M)
    return dict(re.findall(r"'([\w.]+)': '([^']+)'", line.group())) if line else {}


def _bare(name: str) -> str:
    return re.sub(r"^(python|py)|(python|py)$", "", re.sub(r"[^a-z0-9]", "", name.lower())) or name
