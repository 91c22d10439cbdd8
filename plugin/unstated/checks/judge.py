"""Turns a fault in a file into a finding: whose it is, and the rule that would put it right."""

from __future__ import annotations

from typing import Any

from unstated.checks import faults
from unstated.checks.faults import Fault
from unstated.checks.modules import Modules
from unstated.checks.owners import Owners
from unstated.checks.walk import Walk
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.rules import Conditions, Rule
from unstated.model.source import Place
from unstated.model.specs import Need, Spec, canonical, name_in
from unstated.model.versions import complement
from unstated.rulebook import Rulebook
from unstated.rulebook.learned import inferred_rule

UNDECLARED, UNINSTALLED = "undeclared-import", "requirement-missing"
REMOVED_STDLIB, OWNED_TWICE = "removed-stdlib", "owned-twice"


class Judge:
    """Knows who owns each module, and which package would supply a missing one."""

    def __init__(self, modules: Modules, walk: Walk, owners: Owners, book: Rulebook) -> None:
        self._modules, self._walk, self._owners, self._book = modules, walk, owners, book

    def finding(self, fault: Fault, root: Package | None) -> Finding | None:
        """Of a fault and its fallbacks, the first that can be fixed."""
        found = [self._finding(each._replace(sure=fault.sure), root) for each in (fault, *fault.fallbacks)]
        return next((each for each in found if each and each.rule), found[0])

    def _finding(self, fault: Fault, root: Package | None) -> Finding | None:
        package = self._owners.owner(fault.module.path, fault.module.file) or root
        if not package:
            return None
        place = Place.at(fault.module.file, fault.line)
        blank = Finding(
            fault.kind, "", place=place, package=package, sure=fault.sure, module=fault.subject, symbol=fault.name
        )
        describe = {
            faults.MISSING_MODULE: self._missing_module,
            faults.MISSING_NAME: self._missing_name,
            faults.REFUSED: self._missing_name,
            faults.INCOMPATIBLE: self._incompatible,
            faults.MISSING_LIBRARY: self._missing_library,
            faults.MISSING_PROGRAM: self._missing_program,
            faults.SYMBOL_VERSION: self._symbol_version,
            faults.EXECUTABLE_STACK: self._executable_stack,
        }
        return describe[fault.kind](blank, fault)

    def _missing_module(self, blank: Finding, fault: Fault) -> Finding | None:
        name, row = fault.subject, self._book.modules.row(fault.subject)
        parent = self._modules.find(name.rpartition(".")[0]) if "." in name else None
        if parent and parent.family and not (row and row.module == name):
            return self._missing_name(blank, fault)
        spec = (row and row.package) or self._declared_as(blank.package, name)
        installed = self._owners.packages.get(spec.name) if spec else None
        removed = row.removed if row else ""
        if spec and installed and spec.contains(installed.version):  # a standard module's backport has its own finder
            return None if removed else _lacking(blank, f"imports {name}, which {installed} does not have", installed)
        if removed:
            blank, what = blank._replace(code=REMOVED_STDLIB), f"imports {name}, which Python {removed} removed"
        elif installed:
            what = f"imports {name}, which {installed} no longer has"
        else:
            lines = self._owners.declared(blank.package)
            required = [line for line in lines if "extra" not in line and spec and name_in(line) == spec.name]
            if spec and required and ";" not in required[0]:
                what = f"requires {spec.written}, which is not installed"
                return _said(blank._replace(code=UNINSTALLED), what, requires=(Spec.parse(required[0]),))
            blank, what = blank._replace(code=UNDECLARED), f"imports {name}, and does not declare it"
        if not spec:
            unknown = f"No table says which package has {name}; look in its documentation."
            return _said(blank, what, f"Use a Python before {removed}." if removed else unknown)
        if row and row.by_hand:
            return _said(blank, what, f"Install the build of {spec} that you want.")
        return _said(blank, what, requires=(spec,), when=Conditions(python=f">={removed}" if removed else ""))

    def _declared_as(self, package: Package, module: str) -> Spec | None:
        """A name that the package itself declares, if only in an extra, is no guess."""
        names = {name_in(line) for line in self._owners.declared(package)}
        return Spec.parse(canonical(module)) if canonical(module) in names else None

    def _missing_name(self, blank: Finding, fault: Fault) -> Finding:
        use = f"{'uses' if fault.raises == 'AttributeError' else 'imports'} {fault.subject}.{fault.name}".rstrip(".")
        row = self._walk.removed.get((fault.subject, fault.name))
        before = complement(row["versions"])[-1] if row else ""
        if row and row["package"] == "python":
            advice = f"Take a newer {blank.package.name}, or Python{before}."
            return _said(
                blank._replace(code=REMOVED_STDLIB), f"{use}, which Python {before.lstrip('<')} removed", advice
            )
        module = self._modules.find(fault.subject) or self._modules.find(fault.subject.rpartition(".")[0])
        provider = module and self._owners.owner(module.path, module.file)
        if not provider or provider == blank.package:
            return _said(blank._replace(sure=False), f"{use}, which is not there")
        what = f"{use}, which {provider} {'refuses' if fault.kind == faults.REFUSED else 'does not have'}"
        return _said(blank, what, constrains=(Spec(provider.name, before),)) if row else _lacking(blank, what, provider)

    def _incompatible(self, blank: Finding, fault: Fault) -> Finding:
        row = next(row for rows in self._book.table("signatures").values() for row in rows if row["code"] == fault.name)
        what = f"{row['what']}, and can't work with {self._owners.packages.get(fault.subject, fault.subject)}"
        bound = Spec(fault.subject, complement(row["versions"])[-1])
        return _said(blank._replace(code=row["code"]), what, constrains=(bound,))

    def _missing_library(self, blank: Finding, fault: Fault) -> Finding:
        what = f"{'opens the library' if fault.line else 'links'} {fault.subject}, which the loader would not find"
        if fault.name:
            return _said(blank, what, needs=(Need(fault.name),))
        return _said(blank, what, f"Install the system package that has {fault.subject}.")

    def _missing_program(self, blank: Finding, fault: Fault) -> Finding:
        return _said(blank, f"runs the program {fault.subject}, which this machine lacks", needs=(Need(fault.subject),))

    def _symbol_version(self, blank: Finding, fault: Fault) -> Finding:
        what = f"needs {fault.name} of {fault.subject}, and the copy that it would get is older"
        provider = self._book.providers.get(fault.subject)
        if provider and provider.conda:
            return _said(blank, what, needs=(Need(fault.subject),))
        return _said(blank, what, f"Take an older {blank.package.name}, or a newer system.")

    def _executable_stack(self, blank: Finding, fault: Fault) -> Finding:
        what = f"has a library, {fault.subject}, that asks for an executable stack, which this glibc refuses"
        advice = "Or run Python with GLIBC_TUNABLES=glibc.rtld.execstack=2."
        return _said(blank, what, advice, constrains=(Spec(blank.package.name, f">{blank.package.version}"),))


def only_beside(rule: Rule, root: str) -> Rule:
    """For a fault in a part of a package that is there to be optional, and that `root` imports."""
    return rule._replace(id=f"{rule.id}-for-{root}", when=rule.when._replace(present=(Spec(root),)))


def _lacking(blank: Finding, what: str, provider: Package) -> Finding:
    return _said(blank._replace(provider=provider), what, constrains=(Spec(provider.name, f"!={provider.version}"),))


def _said(blank: Finding, what: str, advice: str = "", **keys: Any) -> Finding:
    """`what` completes "The package ...". `keys` are those of the rule; the first names its topic."""
    topic, why = next(iter(keys.values()))[0].name if keys else "", f"{what[0].upper()}{what[1:]}."
    rule = inferred_rule(blank.package, topic, why, **keys) if keys else None
    return blank._replace(message=f"{blank.package} {what}", advice=advice, rule=rule)
