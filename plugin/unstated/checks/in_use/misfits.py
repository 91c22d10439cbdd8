"""This module finds the lines in a package's functions that use something which another package's release lacks."""

from __future__ import annotations

import re
from typing import Any, Collection, Iterable, Iterator, Mapping, NamedTuple

from unstated.checks.guards import catches
from unstated.checks.in_use.aliases import handed_on
from unstated.checks.in_use.clashes import Clash, Fit, Judge
from unstated.checks.in_use.code import PackageCode, is_of_shims
from unstated.checks.in_use.definitions import Class, Function, Source
from unstated.checks.in_use.reach import Nearness, Reach, Reaches, Way
from unstated.checks.in_use.refusals import may_refuse, refusals_in
from unstated.checks.in_use.start import Start
from unstated.checks.in_use.tabled import Gone, Tables
from unstated.checks.in_use.terms import Attribute, Global, Imported, Result, Term, Use
from unstated.checks.in_use.undeclared import absent_imports, usual_imports_of
from unstated.checks.in_use.values import Values
from unstated.checks.modules import Module, Modules
from unstated.checks.survey import Survey
from unstated.checks.trees import Tree
from unstated.model.facts import Package
from unstated.model.source import Place

_NOWHERE = Reach(Nearness.UNREACHED)
# These limit how many characters of source are parsed. The roots share the first, and each package gets the second.
_SHARED_BUDGET = 2_000_000
_LEAST_BUDGET = 150_000
_MOST_PLACES = 6  # of one misfit, whose reach is worked out


class Misfit(NamedTuple):
    """A misfit is a line of one package that another package's release does not support."""

    package: Package
    provider: Package
    module: str
    symbol: str
    what: str  # completes the sentence "The package ..."
    raises: str
    place: Place
    reach: Reach
    is_firm: bool  # reading this release settles it. Otherwise it takes a table, or another release that fits
    bound: str = ""  # the provider's releases that fit, where a table knows them
    is_optional: bool = False  # the package catches the failing import, and goes on as if the provider were absent
    trial: Trial | None = None
    path: str = ""  # of the line's file, below site-packages

    @property
    def consequence(self) -> str:
        """Return the words that end a sentence about the misfit, by naming what runs into it."""
        if self.is_optional:
            return f", and so goes on without {self.provider.name} there"
        verb = "fails" if self.is_firm and self.reach.nearness > Nearness.BRANCH else "may fail"
        return f", so `{self.reach.entry}` {verb}"


class Trial(NamedTuple):
    """A trial holds what it takes to judge a misfit again, against another release of its provider."""

    module: str
    use: Use | None  # None for an override or a hook
    clash: Clash
    function: str  # the full name of the function in which the line is

    def fits(self, values: Values, removed: Mapping[tuple[str, str], Any]) -> bool:
        """Return whether the line is known to fit a set of modules."""
        module = values.modules.find(self.module)
        source = values.source(module) if module else None
        if not source:
            return False
        judge = Judge(values, removed)
        if not self.use:
            same = (each for each in source.functions if each.full_name == self.function)
            return any(judge.of_definition(each) is Fit.FITS for each in same)
        if self.clash.is_abstract:
            owner = values.of(self.use.term, source)
            return isinstance(owner, Class) and judge.of_instances(owner, source) is Fit.FITS
        verdict = judge.verdict(self.use, source)
        if verdict is Fit.UNKNOWN and self.clash.direct:  # an older release may lack the annotations that led here
            arguments = (self.clash.relayed or self.use.arguments) if self.clash.raises == "TypeError" else None
            verdict = judge.verdict(self.use._replace(term=self.clash.direct, arguments=arguments), source)
        return verdict is Fit.FITS


class _Found(NamedTuple):
    """This value is a misfit whose reach has yet to be worked out."""

    misfit: Misfit
    way: Way


class Misfits:
    """This class finds the misfits among the packages of a survey."""

    def __init__(self, survey: Survey, roots: Collection[str]) -> None:
        """Take a survey, and the names of the packages that its users import."""
        self._roots = roots
        self.start = Start(survey, roots)
        self._survey = survey
        self._owners = survey.owners
        self.values = Values(survey.modules, self._may_read)
        self._readable: set[str] = set()
        self._go_betweens: set[str] = set()
        self._handed_on: dict[str, list[tuple[Module, str]]] = {}
        self._families: dict[str, list[str]] = {}
        self._codes: dict[str, PackageCode] = {}

    def _may_read(self, module: Module) -> bool:
        return module.family in self._readable or module.name in self._go_betweens

    def code_of(self, package: Package) -> PackageCode:
        """Return the modules of one of the packages."""
        if package.name not in self._codes:
            distribution = self._owners.by_name[package.name]
            share = _SHARED_BUDGET // max(len(self._roots), 2) if package.name in self._roots else 0
            budget = max(share, _LEAST_BUDGET)
            self._codes[package.name] = PackageCode(distribution, self._survey, self.values, self.start, budget)
        return self._codes[package.name]

    def leave(self, package: Package) -> None:
        """Drop the texts of a package's modules, once there is no more to ask about that package."""
        self._codes.pop(package.name, None)

    def imported_by(self, package: Package) -> list[str]:
        """Return the names of the other packages that a package's code imports, directly or by a re-export."""
        tops = self.code_of(package).imported_tops | {top for _, top in self._handed_to(package)}
        others = (each for each in self._owners.by_name.values() if each.name != package.name)
        return [each.name for each in others if not tops.isdisjoint(self._tops_of(each.name))]

    def _handed_to(self, package: Package) -> list[tuple[Module, str]]:
        """Return each module of another package that re-exports part of a third package to this one.

        Each comes with the third package's top-level module.
        """
        if package.name not in self._handed_on:
            code = self.code_of(package)
            found = handed_on(code.texts.values(), self.start.modules, self._survey.modules)
            self._handed_on[package.name] = [each for each in found if each[0].family not in code.families]
        return self._handed_on[package.name]

    def _tops_of(self, name: str) -> set[str]:
        return {family.partition(".")[0] for family in self._families_of(name)}

    def of(self, package: Package, providers: Collection[str]) -> list[Misfit]:
        """Return a package's misfits with the `providers`, the likeliest to run first. "python" may be a provider."""
        code = self.code_of(package)
        others = [name for name in providers if name != package.name]
        tables = Tables(self._survey, providers)
        self._readable = code.families.union(*map(self._families_of, others))
        self.values.forget()
        tops = {top for name in others for top in self._tops_of(name)} - code.families
        go_betweens = [module for module, top in self._handed_to(package) if top in tops]
        self._go_betweens = {module.name for module in go_betweens}
        tops |= self._go_betweens
        any_top = "|".join(map(re.escape, sorted(tops)))
        # A pattern that begins with one plain word is searched for many times faster.
        imports = [re.compile(rf"{word} +(?:{any_top})\b") for word in ("from", "import") if tops]
        judge = Judge(self.values, tables.names)
        found: dict[tuple[str, str], list[_Found]] = {}
        sources = [*code.sources_matching(*imports), *code.sources_with_any(tables.is_in)]
        for source in dict.fromkeys(sources):
            misfits = list(self._in_source(package, source, judge, tables))
            if misfits and not self._survey.modules.syntax(source.module):
                continue  # it is code for another Python, as only its functions show
            for each in misfits:
                found.setdefault((each.misfit.module, each.misfit.symbol), []).append(each)
        return self._ranked(code, found.values())

    def refusals_of(self, package: Package, *, only_on_import: bool) -> list[Misfit]:
        """Return a package's tests that raise an error for another's release, the likeliest to run first."""
        modules = self.start.modules_of(package) if only_on_import else self.code_of(package).modules
        found: dict[str, list[_Found]] = {}
        for module in modules:
            if self._survey.modules.remembered(module, "may refuse", may_refuse):
                self._readable = {module.family}
                for each in self._refusals_in(package, module):
                    found.setdefault(each.misfit.provider.name + each.misfit.bound, []).append(each)
        self.values.forget()
        least = Nearness.IMPORT if only_on_import else Nearness.PUBLIC
        return [each for each in self._ranked(self.code_of(package), found.values()) if each.reach.nearness >= least]

    def _refusals_in(self, package: Package, module: Module) -> Iterator[_Found]:
        for refusal in refusals_in(module, self._survey):
            source = self.values.source(module)
            functions = source.functions if source else ()
            where = next((each for each in functions if each.line == refusal.function_line), None)
            if not source or (refusal.function_line and not where) or refusal.provider.name == package.name:
                continue
            what = f"tests the version of {refusal.provider.name}, and raises an error for {refusal.provider.version}"
            place = Place.at(module.file, refusal.line)
            misfit = Misfit(
                package, refusal.provider, "", "", what, refusal.raises, place, _NOWHERE, True, refusal.bound
            )
            yield _Found(misfit, Way(where or source, refusal.is_usual, sure_calls=1))

    def undeclared_of(self, package: Package) -> list[Misfit]:
        """Return the absent packages that a package's main functions import, and that it does not treat as optional.

        Many a public function imports an optional package unguarded. Only one that used to come with Python, as
        setuptools did, counts there too.
        """
        code = self.code_of(package)
        self._readable = set(code.families)
        self.values.forget()
        found = []
        for top, wanted in absent_imports(code, self._survey).items():
            what = f"imports {top} in a function and does not declare it"
            blank = Misfit(
                package, Package(wanted.name, ""), top, "", what, "ImportError", Place.at(""), _NOWHERE, True
            )
            places = [
                _Found(
                    blank._replace(place=Place.at(function.source.module.file, use.line)),
                    Way(function, True, use.assumes),
                )
                for function, use in usual_imports_of(top, code)
            ]
            is_seeded = wanted.name in self._survey.book.assumptions.with_python
            least = Nearness.PUBLIC if is_seeded else Nearness.MAIN
            ranked = self._ranked(code, [places] if places else [])
            found += [each._replace(bound=wanted.versions) for each in ranked if each.reach.nearness >= least]
        return found

    def _ranked(self, code: PackageCode, found: Iterable[list[_Found]]) -> list[Misfit]:
        reaches = Reaches(code, self.values)
        nearest = [_nearest(places, reaches) for places in found]
        reached = [misfit for misfit in nearest if misfit.reach.nearness > Nearness.UNREACHED]
        return sorted(reached, key=lambda misfit: (-misfit.reach.nearness, not misfit.is_firm))

    def _families_of(self, name: str) -> list[str]:
        if name not in self._families:
            distribution = self._owners.by_name.get(name)
            self._families[name] = distribution.outermost_modules if distribution else []
        return self._families[name]

    def _in_source(self, package: Package, source: Source, judge: Judge, tables: Tables) -> Iterator[_Found]:
        code = self.code_of(package)
        places: list[Function | Source] = [source, *self._functions_of_interest(source, tables)]
        for where in places:
            for use in _uses_in(where):
                if use.is_guarded:
                    continue
                gone = tables.ruling_out(use, source, self.values, code)
                verdict = gone or judge.verdict(use, source)
                if isinstance(verdict, Fit) or catches(use.caught, verdict.raises) or _is_tested(use, source):
                    continue
                is_on_import = where is source and use.is_usual and source.module.name in self.start.by_users
                if is_on_import and _is_a_plain_name(verdict):
                    continue  # the check of imports reports it
                yield from self._found(package, source, where, use, verdict)
        for method in source.functions:
            verdict = judge.of_definition(method)
            if isinstance(verdict, Clash) and not method.is_guarded:
                yield from self._found(package, source, method, None, verdict)
        yield from self._optional_imports(package, source, judge)

    def _functions_of_interest(self, source: Source, tables: Tables) -> Iterator[Function]:
        """Yield the functions that may use one of the other packages, going by the words in them and in their class."""
        foreign = {name.partition(".")[0] for name in self._readable | self._go_betweens} - {source.module.family}
        words = {*foreign, *source.imported_later}
        for name, term in source.body.names.items():
            is_imported = isinstance(term, Imported) and (
                term.module.partition(".")[0] in foreign or is_of_shims(term.module)
            )
            if is_imported or isinstance(term, (Attribute, Result)):
                words.add(name)
        words.update([each.name for each in source.classes if not words.isdisjoint(map(_first_name, each.bases))])
        # An underscore may follow, since a hook is named after its host.
        mentions = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(words)))})(?![^\W_])" if words else "(?!)")
        classes = {each for each in source.classes if each.bases or mentions.search(each.text)}
        is_open = source.body.stars or tables.is_in(source.text)
        for function in source.functions:
            if function.owner in classes or is_open or mentions.search(function.text):
                yield function

    def _optional_imports(self, package: Package, source: Source, judge: Judge) -> Iterator[_Found]:
        """Yield the imports under a `try` that fail although the user has asked for their provider by name."""
        for uses in source.body.optional_imports:
            for use in uses:
                verdict = judge.verdict(use, source)
                if use.is_guarded or not isinstance(verdict, Clash):
                    continue
                if verdict.symbol and len({each.line for each in uses}) < 2:
                    continue  # a `try` around one name asks whether the release has a feature
                for misfit, _ in self._found(package, source, source, use, verdict):
                    is_required = misfit.provider.name in self._owners.always_requires(package.name)
                    if self._owners.is_named(misfit.provider) and not is_required:
                        yield _Found(misfit._replace(is_optional=True), Way(source, is_usual=False))

    def _found(
        self, package: Package, source: Source, where: Function | Source, use: Use | None, verdict: Clash | Gone
    ) -> Iterator[_Found]:
        method = where if isinstance(where, Function) else None
        place = Place.at(source.module.file, use.line if use else method.line if method else 0)
        blank = Misfit(package, package, "", verdict.symbol, "", verdict.raises, place, _NOWHERE, True)
        blank = blank._replace(path=source.module.path)
        if isinstance(verdict, Gone):
            misfit = blank._replace(provider=verdict.provider, module=verdict.module, bound=verdict.bound)
            misfit = misfit._replace(is_firm=verdict.is_firm)
        else:
            provider = self._owners.owner(verdict.module.path, verdict.module.file)
            if not provider or provider.name == package.name:
                return
            misfit = blank._replace(
                provider=provider,
                module=verdict.subject or verdict.module.name,
                is_firm=verdict.is_firm,
                trial=Trial(source.module.name, use, verdict, method.full_name if method else ""),
            )
        is_usual = use.is_usual if use else bool(method and _is_checked_at_once(method))
        yield _Found(
            misfit._replace(what=verdict.what.format(misfit.provider)), Way(where, is_usual, use.assumes if use else ())
        )

    def with_release(self, release: Tree) -> Values:
        """Return the values of the survey's modules, as they would be with another release of one package."""
        trees = [release, *self._survey.modules.trees]
        return Values(Modules(trees, self._survey.target))


def _nearest(places: list[_Found], reaches: Reaches) -> Misfit:
    """Return the likeliest to run of several misfits of the same name, with its reach."""
    usual_first = sorted(places, key=lambda found: not found.way.is_usual)[:_MOST_PLACES]
    misfits = (misfit._replace(reach=reaches.of(way, misfit.raises)) for misfit, way in usual_first)
    return max(misfits, key=lambda misfit: misfit.reach.nearness)


def _uses_in(where: Function | Source) -> list[Use]:
    """Return the uses that run with a function, or with a module's import, as those in its class statements do."""
    if isinstance(where, Function):
        return where.body.uses
    return [*where.body.uses, *(use for each in where.classes if not each.is_guarded for use in each.uses)]


def _first_name(term: Term) -> str:
    """Return the name with which a dotted name begins."""
    while isinstance(term, Attribute):
        term = term.of
    return term.name if isinstance(term, Global) else ""


def _is_checked_at_once(function: Function) -> bool:
    """Return whether a misfit of a function's definition shows on any use, as that of a hook or a constructor does."""
    return not function.owner or function.name == "__init__"


def _is_a_plain_name(verdict: Clash | Gone) -> bool:
    return verdict.raises != "TypeError" and "." not in verdict.symbol


def _is_tested(use: Use, source: Source) -> bool:
    """Return whether a module asks anywhere if the name of a use exists."""
    name = use.term.name if isinstance(use.term, (Attribute, Imported)) else ""
    return bool(name and re.search(rf"""(has|get)attr\([^()]*['"]{name}['"]""", source.text))
