"""This module chooses which of a package's modules are worth reading, and answers questions about the package."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Callable, Iterable, Iterator

from unstated.checks.in_use.definitions import Source
from unstated.checks.in_use.searching import tops_imported_in
from unstated.checks.in_use.start import Command, Start
from unstated.checks.in_use.values import Values
from unstated.checks.modules import SOURCE, Module
from unstated.checks.survey import Survey
from unstated.facts.distributions.base import Distribution

_FEW_MODULES = 25
_SHIMS = re.compile(r"compat|fixes|imports|dep(endencie)?s")
_SIDE_CODE = re.compile(
    r"(^|/)(tests?|_?testing|docs?|examples?|samples?|demos?|bench(marks?)?|_?vendor(ed)?|_?extern(als?)?|third_?party)/"
    r"|(^|/)(test_[^/]*|[^/]*_test|tests|conftest|setup|[^/]*_pb2(_grpc)?)\.py$"
)


class PackageCode:
    """This class gives the modules of one distribution, less its tests, examples and vendored code."""

    def __init__(self, distribution: Distribution, survey: Survey, values: Values, start: Start, budget: int) -> None:
        """Take a distribution of a survey. `budget` is the number of characters that may be parsed at a time."""
        self.distribution = distribution
        self._survey = survey
        self._values = values
        self._start = start
        self.budget = budget

    @cached_property
    def modules(self) -> list[Module]:
        """Return the modules that can be read at a fair cost: the imported ones first, and then the shallow ones.

        Of a large archive that is fetched by parts, only the imported modules and the top two levels count.
        """
        paths = [path for path in self.distribution.files if path.endswith(".py") and not _SIDE_CODE.search(path)]
        names = (re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".") for path in paths if path[0] != ".")
        found = [each for each in map(self._survey.modules.find, names) if each and each.kind == SOURCE]
        if not self.distribution.is_local:
            found = [each for each in found if self.is_imported(each) or each.name.count(".") < 2]
        return sorted(found, key=self._rank)

    def _rank(self, module: Module) -> tuple[bool, bool, int, str]:
        return not self.is_imported(module), not self.command_importing(module), module.name.count("."), module.name

    @cached_property
    def commands(self) -> list[Command]:
        """Return the commands for which people install the package, the chief ones first."""
        return self._start.commands_of(self.distribution.package)

    def command_importing(self, module: Module) -> Command | None:
        """Return the first of the commands that is sure to import a module."""
        return next((each for each in self.commands if module.name in each.imported), None)

    @cached_property
    def texts(self) -> dict[Module, str]:
        """Return the text of each module."""
        return {module: self._survey.modules.text(module) for module in self.modules}

    @cached_property
    def families(self) -> set[str]:
        """Return the outermost packages of the modules."""
        return {module.family for module in self.modules}

    @cached_property
    def imported_tops(self) -> set[str]:
        """Return the top-level modules that the modules' import statements name."""
        return {name for text in self.texts.values() for name in tops_imported_in(text)}

    def is_imported(self, module: Module) -> bool:
        """Return whether importing the packages is sure to run a module."""
        return module.name in self._start.modules

    def subpackage_importing(self, module: Module) -> str:
        """Return the name of the outermost subpackage around a module, if importing that is sure to run the module."""
        name = ".".join(module.name.split(".")[:2])
        subpackage = self._survey.modules.find(name) if name != module.name else None
        return name if subpackage and self._start.is_run_by(module, subpackage) else ""

    def sources_matching(self, *patterns: re.Pattern[str]) -> Iterator[Source]:
        """Yield the modules that match any of some patterns, for as long as the budget lasts.

        Those that import from a matching module of shims count too, since they use another package through it.
        """
        matching = [module for module, text in self.texts.items() if any(each.search(text) for each in patterns)]
        shims = {stem for stem in (each.name.rpartition(".")[2] for each in matching) if is_of_shims(stem)}
        others = [module for module, text in self.texts.items() if any(f"{stem} import" in text for stem in shims)]
        return self._within_budget(dict.fromkeys([*matching, *others]))

    def sources_with_any(self, is_wanted: Callable[[str], bool]) -> Iterator[Source]:
        """Yield the modules whose text a function accepts, for as long as the budget lasts."""
        return self._within_budget(module for module, text in self.texts.items() if is_wanted(text))

    def _within_budget(self, modules: Iterable[Module]) -> Iterator[Source]:
        left = self.budget
        for module in modules:
            if len(self.texts[module]) <= left:
                left -= len(self.texts[module])
                yield from filter(None, [self._values.source(module)])

    def sources_with(self, word: str, first: Source, most: int) -> list[Source]:
        """Return `first`, and at most `most` other modules that have a word."""
        pattern = re.compile(rf"\b{word}\b")
        having = [each for each, text in self.texts.items() if word in text and pattern.search(text)]
        others = [self._values.source(each) for each in having[:most] if each != first.module]
        return [first, *filter(None, others)]

    def has(self, word: str, pattern: str) -> bool:
        """Return whether any of the modules has a word and matches a pattern."""
        return any(word in text and re.search(pattern, text) for text in self.texts.values())

    def exports(self, name: str) -> bool:
        """Return whether one of the modules that users import has a name."""
        tops = self._survey.entries(self.distribution.package)
        return any(name in self._survey.modules.plain_names(module) for module in tops)

    def is_namesake(self, name: str) -> bool:
        """Return whether a class or a function is named after the package."""
        names = [self.distribution.name, *self.families]
        return _letters(name) in map(_letters, names)

    @cached_property
    def readme(self) -> str:
        """Return the package's description, which is mostly its README."""
        return self.distribution.metadata_file("METADATA").partition("\n\n")[2]


def is_small(distribution: Distribution) -> bool:
    """Return whether a distribution has so few modules that it does about one thing."""
    return distribution.listing.count(".py\n") <= _FEW_MODULES


def is_of_shims(module: str) -> bool:
    """Return whether a module is named like one that gathers a package's imports of others."""
    return bool(_SHIMS.search(module.rpartition(".")[2]))


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
