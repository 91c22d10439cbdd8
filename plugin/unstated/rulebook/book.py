"""This module joins the shipped rules, a site's own rules and the learned rules into one rulebook.

Every install makes a rulebook, and few read its tables, so the code for each is imported on first use.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable

from unstated.base.errors import InputError
from unstated.base.settings import Settings
from unstated.base.state import StateFiles
from unstated.base.storage import METADATA, read_text
from unstated.model.cuda import CudaTables
from unstated.model.facts import Package
from unstated.model.specs import Need
from unstated.model.versions import contains
from unstated.rulebook.bundles import in_force
from unstated.rulebook.folder import Folder, read_table

if TYPE_CHECKING:
    from unstated.model.assumptions import Assumptions
    from unstated.model.build_table import BuildTable
    from unstated.model.module_table import ModuleTable
    from unstated.model.native import NativeTable
    from unstated.model.obstacles import Obstacles
    from unstated.model.rules import Rule
    from unstated.model.slow_builds import SlowBuilds
    from unstated.model.tables import Names, Provider
    from unstated.rulebook.problem import Problem

_SHAPES = {"providers": "providers", "names": "conda_names", "modules": "modules"}


class Rulebook:
    """The rulebook holds every rule and table that is in force.

    A later folder's rule replaces an earlier rule with the same id, and a row in its tables/ replaces the shipped row.
    """

    def __init__(self, settings: Settings, bundle: Path | None = None) -> None:
        """Load the rule folders.

        `bundle` is a folder of rules to use in place of those that ship with unstated or come from `rules update`.
        """
        self.settings = settings
        self.bundle = bundle or in_force().folder
        paths = [self.bundle / "rules", *settings.rules] if settings.shipped_rules else list(settings.rules)
        self._folders = [Folder(path, settings.cache_dir) for path in dict.fromkeys(paths)]
        self._rules: dict[str, list[Rule]] = {}
        self._shipped_tables: dict[str, Any] = {}
        self._learned: dict[str, Rule] = {}
        self.problems = [problem for folder in self._folders for problem in folder.problems]
        self.pypi_only = {package for folder in self._folders for package in folder.pypi_only}
        self._site_tables: dict[str, list[dict[str, Any]]] = {name: [] for name in _SHAPES}
        for name, shape in _SHAPES.items():
            for site_folder in settings.rules:
                path = site_folder / "tables" / f"{name}.toml"
                if path.exists():
                    from unstated.rulebook.files import read_document

                    document, problems = read_document(path, shape)
                    self._site_tables[name].append(document)
                    self.problems += problems
        self.declined: set[str] = set()
        self._recall(self.learned_folder)

    @property
    def learned_folder(self) -> Path:
        """Return the folder of inferred rules that any environment may profit from.

        Each environment also keeps the rules that fixed it.
        """
        return self.settings.cache_dir / "learned"

    def enter(self, state: Path) -> None:
        """Load the rules that one environment has learned, and the ids of those that its user has undone.

        `state` is our folder in that environment.
        """
        self._recall(StateFiles(state).rules)
        self.declined = set(read_text(StateFiles(state).declined).split())
        self._rules.clear()

    def reconsider(self) -> None:
        """Switch back on the rules whose changes the user has undone."""
        self.declined.clear()
        self._rules.clear()

    def _recall(self, path: Path) -> None:
        """Load the inferred rules in a folder. An invalid file is passed over."""
        if self.settings.infer and path.is_dir():
            folder = Folder(path, self.settings.cache_dir)
            self.assume(rule for package in folder.packages for rule in folder.rules_for(package))

    def assume(self, rules: Iterable[Rule]) -> None:
        """Enable inferred rules for this run, skipping any rule with a need that no provider table lists."""
        from unstated.rulebook.learned import without_commands

        for rule in map(without_commands, rules):
            build_needs = rule.build.needs if rule.build else ()
            if all(self.find_provider(need.name) for need in (*rule.needs, *build_needs)):
                self._learned[rule.id] = rule
                self._rules.pop(rule.package, None)

    def remember(self, rule: Rule, state: Path, *, everywhere: bool) -> None:
        """Save an inferred rule in an environment's `state` folder, and with `everywhere` for all environments.

        The rule is merged with any saved rule that has the same id.
        """
        from unstated.rulebook.learned import save_rule

        rule = save_rule(rule, StateFiles(state).rules)
        self.assume([rule])
        if everywhere:
            with suppress(OSError):
                save_rule(rule, self.learned_folder)

    def retract(self, rule_id: str) -> None:
        """Disable an inferred rule for this run."""
        self._learned.pop(rule_id, None)
        self._rules.clear()

    def rules_for(self, package: str) -> list[Rule]:
        """Return the written and the learned rules for a package, without those that are skipped."""
        if package not in self._rules:
            rules = [*self._written(package), *(rule for rule in self.learned if rule.package == package)]
            self._rules[package] = [rule for rule in rules if not self.is_skipped(rule)]
        return self._rules[package]

    def all_rules(self) -> list[Rule]:
        """Return every written rule, skipped or not, in the order of the packages' names."""
        packages = {package for folder in self._folders for package in folder.packages}
        return [rule for package in sorted(packages) for rule in self._written(package)]

    @property
    def learned(self) -> list[Rule]:
        """Return the inferred rules that have been loaded or assumed."""
        return list(self._learned.values())

    def _written(self, package: str) -> list[Rule]:
        return list({rule.id: rule for folder in self._folders for rule in folder.rules_for(package)}.values())

    def coverers(self, package: str) -> list[str]:
        """Return the packages that can replace this package, and whose files should overwrite this package's files."""
        return [name for folder in self._folders for name in folder.coverers.get(package, ())]

    def covered(self, package: str) -> list[str]:
        """Return the packages that this package can replace, according to the `covers` key of its rules."""
        return [name for rule in self.rules_for(package) for name in rule.covers]

    def variants(self, package: str) -> list[str]:
        """Return the other distributions that own this package's folder."""
        return [*self.covered(package), *self.coverers(package)]

    def instead(self, package: str) -> list[str]:
        """Return the packages to suggest where this package has no build."""
        return [name for folder in self._folders for name in folder.instead.get(package, ())]

    def package_at(self, url: str) -> str | None:
        """Return the package whose rule gives this repository's address, or None."""
        found = (name for folder in self._folders for part, name in folder.urls.items() if part.lower() in url.lower())
        return next(found, None)

    @cached_property
    def names(self) -> Names:
        """Return the table of conda's names for the index's packages."""
        from unstated.model.tables import Names

        return Names({name: conda for table in self._tables("names") for name, conda in table.get("conda", {}).items()})

    @cached_property
    def modules(self) -> ModuleTable:
        """Return the table of the packages that provide each module."""
        from unstated.model.module_table import ModuleTable

        return ModuleTable(
            {name: row for table in self._tables("modules") for name, row in table.get("modules", {}).items()}
        )

    @cached_property
    def providers(self) -> dict[str, Provider]:
        """Return the provider of each program, library and header, by the need's name."""
        from unstated.model.tables import Provider

        return {name: Provider.of(name, row) for table in self._tables("providers") for name, row in table.items()}

    @cached_property
    def native(self) -> NativeTable:
        """Return the table of the shared libraries of Windows and macOS."""
        from unstated.model.native import NativeTable

        return NativeTable(self.table("native"))

    @cached_property
    def builds(self) -> BuildTable:
        """Return the table of what the build of a user's own project is given."""
        from unstated.model.build_table import BuildTable

        return BuildTable(**self.table("builds"))

    @cached_property
    def cuda(self) -> CudaTables:
        """Return the tables of CUDA builds, libraries and vendors' indexes."""
        return CudaTables(lambda name: self.table(f"cuda/{name}"), METADATA / "shims")

    @cached_property
    def obstacles(self) -> Obstacles:
        """Return the table of the names that are known not to install."""
        from unstated.model.obstacles import Obstacles

        return Obstacles(self.table("obstacles"))

    @cached_property
    def assumptions(self) -> Assumptions:
        """Return the table of what projects and images take for granted."""
        from unstated.model.assumptions import Assumptions

        return Assumptions.of(self.table("assumptions"))

    @cached_property
    def slow_builds(self) -> SlowBuilds:
        """Return the table of how long source builds take."""
        from unstated.model.slow_builds import SlowBuilds

        return SlowBuilds(self.table("slow_builds"))

    def table(self, name: str) -> Any:
        """Return a shipped table by its name, without a site's own rows."""
        if name not in self._shipped_tables:
            folder = self.bundle if name in _SHAPES else METADATA
            self._shipped_tables[name] = read_table(folder / f"{name}.toml", self.settings.cache_dir)
        return self._shipped_tables[name]

    def is_skipped(self, rule: Rule) -> bool:
        """Return whether the user has lifted a rule.

        An inferred rule also counts as lifted if the user has lifted a written rule that asks for the same package,
        program or library.
        """
        lifted = self.settings.skip | self.declined
        if rule.id in lifted:
            return True
        if not (rule.inferred and lifted):
            return False
        from unstated.rulebook.learned import is_about_the_same

        return any(other.id in lifted and is_about_the_same(rule, other) for other in self._written(rule.package))

    def has_lifted(self, package: Package) -> bool:
        """Return whether the user has lifted a rule for this release, and so knows of a fault in the release."""
        from unstated.rulebook.learned import inferred_rule

        lifted = self.settings.skip | self.declined
        rules = self._written(package.name)
        is_inferred = any(name.startswith(inferred_rule(package, "", "").id) for name in lifted)
        return is_inferred or any(rule.id in lifted and contains(rule.versions, package.version) for rule in rules)

    def provider(self, need: Need) -> Provider:
        """Return the provider of a need. Raise InputError if no table lists the need."""
        provider = self.find_provider(need.name)
        if not provider:
            raise InputError(f"a rule needs {need.name}, which no provider table lists; run `unstated rules check`")
        return provider

    def find_provider(self, name: str) -> Provider | None:
        """Return the provider of a need by its name, which may be that of a DLL or a dylib, or else None."""
        from unstated.model.native import ENDINGS

        return self.providers.get(name) or (self.native.providers.get(name) if name.endswith(ENDINGS) else None)

    def _tables(self, name: str) -> list[dict[str, Any]]:
        return [self.table(name), *self._site_tables[name]]

    def check(self) -> list[Problem]:
        """Return every problem in the rules and tables, including those that take more than one file to see."""
        from unstated.rulebook.files import problem_at, read_document

        problems = list(self.problems)
        for name, shape in _SHAPES.items():
            _, found = read_document(self.bundle / f"{name}.toml", shape)
            problems += found
        if len(problems) > len(self.problems):
            return problems  # the rules can't be held against a table that is not sound
        for rule in self.all_rules():
            needs = {("needs",): rule.needs, ("when", "host"): rule.when.host}
            needs["build", "needs"] = rule.build.needs if rule.build else ()
            wrong: list[tuple[tuple[str | int, ...], str]] = [
                (keys, f"no provider table lists {need.name}")
                for keys, listed in needs.items()
                for need in listed
                if not self.find_provider(need.name)
            ]
            for index, shim in enumerate(rule.shims):
                if shim.file and not shim.file.is_file():
                    wrong.append((("shims", index, "file"), f"{shim.file} does not exist"))
            for keys, cause in wrong:
                document, _ = read_document(rule.file)
                position = [table["id"] for table in document["rule"]].index(rule.id)
                problems.append(problem_at(rule.file, ("rule", position, *keys), cause))
        return problems
