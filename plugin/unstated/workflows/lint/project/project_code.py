"""This module reads the code that a list of packages is meant for, and weighs what that code would run into."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Sequence

from unstated.checks.judge import UNDECLARED, UNINSTALLED
from unstated.checks.project.branches import PYTHONS
from unstated.checks.project.code_files import is_code
from unstated.checks.project.demands import Demand, Demands, Stage, read_demands
from unstated.checks.project.layout import known_packages
from unstated.checks.project.listing import Listing, TooLarge, list_project
from unstated.checks.project.own_modules import OwnModules
from unstated.checks.project.references import Kind
from unstated.checks.project.unmet import THE_CODE, Unmet, unmet_demands
from unstated.checks.standard_library import is_standard
from unstated.checks.survey import Survey
from unstated.model.facts import SOURCE, Package
from unstated.model.source import Place
from unstated.model.specs import canonical
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.project.neighbours import Neighbours
from unstated.workflows.lint.project.scope import Role, Scope, is_shared, scope_of
from unstated.workflows.lint.roots import may_get_any_module, may_get_more


def code_beside(context: LintContext) -> ProjectCode | None:
    """Return the code that a file's packages are meant for, or None. Code that goes unread is reported as such."""
    source = context.manifest.source
    scope = scope_of(source.path) if context.manifest.base is None else None
    if not scope:
        return None

    def pass_over(why: str) -> None:
        context.not_checked(Place(source), f"the code beside it, since {why}")

    if is_shared(scope.root):
        if any(map(is_code, OwnModules().names(scope.root))):
            pass_over("a home or temporary folder is no project's own")
        return None
    try:
        listing = list_project(scope.root, Path(os.path.abspath(source.path)))
        demands = read_demands(scope.root, listing, context.platform, is_library=context.manifest.is_library)
    except TooLarge as error:
        pass_over(str(error))
        return None
    if demands.is_python_2 or (demands.found and context.python not in PYTHONS):
        pass_over("it is for Python 2" if demands.is_python_2 else f"it is for Python {context.python}")
        return None
    code = ProjectCode(context, scope, listing, demands)
    for path, why in demands.unread.items():
        context.not_checked(Place.at(code.name_of(path)), why)
    for unlisted in listing.errors:
        context.not_checked(Place.at(code.name_of(unlisted.filename)), f"it can't be listed: {unlisted.strerror}")
    return code if demands.found else None


class ProjectCode:
    """This class holds a project's demands, and all that is known of how else the project may get its packages."""

    def __init__(self, context: LintContext, scope: Scope, listing: Listing, demands: Demands) -> None:
        self._context = context
        self._scope = scope
        self._listing = listing
        self._demands = demands
        self.neighbours = Neighbours(context, scope.root, demands.words)
        tops = {each.top for each in demands.found}
        foreign = {top for top in tops if is_standard(top) or not self._may_be_its_own(top)}
        self.demands = [each for each in demands.found if each.top in foreign]

    def name_of(self, file: Path) -> str:
        """Return a file's path for a message: relative or absolute, whichever the linted file's path is.

        A relative path starts at the working directory.
        """
        return str(file) if self._context.manifest.source.path.is_absolute() else os.path.relpath(file)

    def place_of(self, demand: Demand) -> str:
        """Return a demand's file, from the top of the project, and its line."""
        file = Path(os.path.relpath(demand.file, self._scope.root)).as_posix()
        return f"{file}:{demand.line}" if demand.line else file

    @cached_property
    def unmet(self) -> list[Unmet]:
        """Return what the code would run into among the resolved packages, the earliest first."""
        return unmet_demands(self.demands, self._survey)

    @cached_property
    def absent(self) -> list[Unmet]:
        """Return the modules that some file is sure to import, and of which the resolved packages have no part."""
        found = [each for each in self.unmet if is_absent(each) and each.demand.stage > Stage.LATER]
        return [each for each in found if not is_standard(each.demand.top)]

    @cached_property
    def is_spoken_for(self) -> bool:
        """Return whether the linted file lists this code's requirements.

        If the project has several such lists, the file must supply half of the code's imports.
        """
        manifest = self._context.manifest
        is_of_a_workspace = manifest.is_environment and manifest.source.path.suffix == ".toml"
        if self._scope.role is Role.MAIN and not self.neighbours.has_other_lists and not is_of_a_workspace:
            return True
        return len(self._supplied) >= len({each.demand.top for each in self.absent if self._is_tabled(each)})

    @cached_property
    def why_it_may_get_more(self) -> str:
        """Return why the code may run with more packages than the file brings, or "" if nothing suggests that."""
        for each in self.absent:
            if self._may_bring_others(each):
                return f"whatever supplies {each.finding.module} may bring more"
        if self._scope.role is not Role.MAIN:
            return "this file may be meant to go with another"
        if self._is_open or (self._context.fetcher and self._context.fetcher.unread):
            return "a package that was not read may bring more"
        if self._demands.runs_apart:
            return "the code runs a folder that has a list of its own"
        if not self._supplied and not self._demands.is_start_evident:
            return "this file may be meant for other code"
        return f"{self.neighbours.that_installs_more} installs more" if self.neighbours.that_installs_more else ""

    def is_accounted_for(self, unmet: Unmet) -> bool:
        """Return whether an absent module is likely to come by other means, or the importing file to be optional."""
        module = unmet.finding.module
        names = self._names_for(module)
        if _is_hosted(unmet.demand) or self.neighbours.instructs(names) or self._is_being_built(names):
            return True
        is_at_the_start = unmet.demand.stage is Stage.AT_THE_START
        if self._is_tabled(unmet):
            return not is_at_the_start and (self._demands.is_a_distribution or bool(self.that_names(unmet)))
        may_be_anywhere = self._demands.extends_path or self._is_open or may_get_any_module(self._context)
        is_near = module in self._listing.names or self.neighbours.has_folder(module)
        is_generated = module.startswith("_") or "_pb2" in module
        return not is_at_the_start or may_be_anywhere or is_near or is_generated or bool(self.that_names(unmet))

    def that_names(self, unmet: Unmet) -> str:
        """Return a list or a guide of the project that names an absent module or its package, or else ""."""
        return self.neighbours.that_names(self._names_for(unmet.finding.module))

    def why_another_release(self, package: Package) -> str:
        """Return why the code may run with another release of a package than the file gives, or else ""."""
        context = self._context
        assert context.solution
        if package.name in context.solution.stand_ins:
            return "the file's own source may have another release"
        if re.fullmatch(r"===?[^,*]+", context.asked(package.name)):
            return ""
        if self._is_open:
            return f"a package that was not read may hold {package.name} back"
        if self._scope.role is not Role.MAIN and any(each.demand.stage is Stage.AT_THE_START for each in self.absent):
            return "this file may be meant to go with another"
        holder = self.neighbours.that_holds_back(package)
        return f"{holder} may give another {package.name}" if holder else self.why_another_python

    @cached_property
    def why_another_python(self) -> str:
        """Return the guide that names an older Python than the one that was guessed, in words, or else ""."""
        guide = (
            "" if self._context.is_python_named else self.neighbours.that_names_an_older_python(self._context.python)
        )
        return f"{guide} names an older Python" if guide else ""

    @cached_property
    def _is_open(self) -> bool:
        """Return whether the linted file asks for something that lint has not read or not followed."""
        manifest = self._context.manifest
        has_bad_lines = any(entry.fault for entry in [*manifest.conda, *manifest.pip])
        return may_get_more(self._context) or bool(manifest.refusals) or has_bad_lines

    @property
    def _survey(self) -> Survey:
        assert self._context.survey
        return self._context.survey

    @cached_property
    def _supplied(self) -> set[str]:
        """Return the top-level modules that some file is sure to import, and that the resolved packages have."""
        tops = {each.top for each in self.demands if each.stage > Stage.LATER and not is_standard(each.top)}
        return {top for top in tops if self._survey.modules.find(top)}

    def _may_be_its_own(self, top: str) -> bool:
        """Return whether the project may supply a module itself: by a changed path, a submodule or a generated file."""
        return top in self._listing.top_names or top in self._demands.planted or self.neighbours.has_module(top)

    def _may_bring_others(self, unmet: Unmet) -> bool:
        """Return whether an absent module has a source outside the file, from which other packages may come too."""
        if self.neighbours.instructs(self._names_for(unmet.finding.module)) or _is_hosted(unmet.demand):
            return True
        is_apart = unmet.demand.top in known_packages()["installed_apart"]
        is_its_host = canonical(unmet.demand.top) in self._demands.name.split("-")  # as Django is to django-filter
        is_from_elsewhere = is_apart or is_its_host or not self._is_tabled(unmet) or bool(self.that_names(unmet))
        return unmet.demand.stage is Stage.AT_THE_START and is_from_elsewhere

    def _is_tabled(self, unmet: Unmet) -> bool:
        return bool(self._context.book.modules.row(unmet.finding.module))

    def _is_being_built(self, names: Sequence[str]) -> bool:
        """Return whether a package of a like name is yet to be built or was not read, as pillow-simd may be."""
        pins = self._context.solution.pins if self._context.solution else {}
        unknown = [key for key, pin in pins.items() if not pin.file or pin.package.origin == SOURCE]
        return any(canonical(name) in key for name in names for key in unknown)

    def _names_for(self, module: str) -> list[str]:
        """Return the names under which people write of a module's package, such as cv2, opencv-python and opencv."""
        book = self._context.book
        row = book.modules.row(module)
        if not row or not row.package:
            return [module]
        bare = re.sub(r"^python-|-(python|binary|cpu)$", "", row.package.name)
        return [module, row.package.name, bare, book.names.conda(row.package)]


def is_absent(unmet: Unmet) -> bool:
    """Return whether the project's own import fails for want of a whole package."""
    return unmet.finding.package == THE_CODE and unmet.finding.code in (UNDECLARED, UNINSTALLED)


def _is_hosted(demand: Demand) -> bool:
    name = f"{demand.subject}.{demand.name}." if demand.kind is Kind.IMPORT else f"{demand.subject}."
    return any(name.startswith(f"{module}.") for module in known_packages()["hosted"])
