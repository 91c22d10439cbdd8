"""This module turns a fault in a file into a finding, with the package at fault and the rule that would cure it."""

from __future__ import annotations

from typing import Any

from unstated.checks import faults, native_findings
from unstated.checks.faults import Fault
from unstated.checks.modules import Modules
from unstated.checks.owners import Owners
from unstated.checks.walk import Walk
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.module_table import ModuleRow
from unstated.model.rules import Conditions, Rule
from unstated.model.source import Place
from unstated.model.specs import Need, Spec, canonical, name_in
from unstated.model.versions import complement
from unstated.rulebook import Rulebook
from unstated.rulebook.learned import inferred_rule

UNDECLARED = "undeclared-import"
UNINSTALLED = "requirement-missing"
REMOVED_STDLIB = "removed-stdlib"
OWNED_TWICE = "owned-twice"


class Judge:
    """The judge knows which package owns each module, and which package would supply a missing module."""

    def __init__(self, modules: Modules, walk: Walk, owners: Owners, book: Rulebook, platform: str) -> None:
        self._modules = modules
        self._walk = walk
        self._owners = owners
        self._book = book
        self._platform = platform

    def finding(self, fault: Fault, root: Package | None) -> Finding | None:
        """Return the finding for a fault, or for the first of its fallbacks that a rule can cure.

        `root` is blamed if no package owns the file. The result is None if there is nothing to report.
        """
        found = [self._finding(each._replace(sure=fault.sure), root) for each in (fault, *fault.fallbacks)]
        return next((each for each in found if each and each.rule), found[0])

    def _finding(self, fault: Fault, root: Package | None) -> Finding | None:
        package = self._owners.owner(fault.module.path, fault.module.file) or root
        if not package:
            return None
        place = Place.at(fault.module.file, fault.line)
        blank = Finding(
            fault.kind,
            "",
            place=place,
            package=package,
            error=_error_of(fault),
            sure=fault.sure,
            module=fault.subject,
            symbol=fault.name,
        )
        if native_findings.is_native(fault):
            return self._native(blank, fault)
        describe = {
            faults.MISSING_MODULE: self._missing_module,
            faults.MISSING_NAME: self._missing_name,
            faults.REFUSED: self._missing_name,
            faults.INCOMPATIBLE: self._incompatible,
            faults.MISSING_LIBRARY: self._missing_library,
            faults.MISSING_PROGRAM: self._missing_program,
            faults.SYMBOL_VERSION: self._symbol_version,
            faults.EXECUTABLE_STACK: self._executable_stack,
            faults.UNASKED_HOOK: self._unasked_hook,
        }
        return describe[fault.kind](blank, fault)

    def _missing_module(self, blank: Finding, fault: Fault) -> Finding | None:
        name = fault.subject
        row = self._book.modules.row(name)
        parent = self._modules.find(name.rpartition(".")[0]) if "." in name else None
        if parent and parent.family and not (row and row.module == name):
            return self._missing_name(blank, fault)
        if row and row.removed:
            return self._removed_module(blank._replace(code=REMOVED_STDLIB), name, row)
        spec = (row and row.package) or self._declared_as(blank.package, name)
        undeclared = f"imports {name}, and does not declare it"
        if not spec:
            advice = f"No table says which package has {name}; look in its documentation."
            return _said(blank._replace(code=UNDECLARED), undeclared, advice)
        installed = self._owners.packages.get(spec.name)
        if installed and spec.contains(installed.version):
            return _lacking(blank, f"imports {name}, which {installed} does not have", installed)
        if installed:
            return supplied(blank, f"imports {name}, which {installed} no longer has", spec, row)
        required = self._requirement_on(spec.name, blank.package)
        if required:
            what = f"requires {spec.written}, which is not installed"
            return _said(blank._replace(code=UNINSTALLED), what, requires=(required,))
        return supplied(blank._replace(code=UNDECLARED), undeclared, spec, row)

    def _removed_module(self, blank: Finding, name: str, row: ModuleRow) -> Finding | None:
        """Return the finding for a standard module that Python has removed, or None if its backport is installed."""
        what = f"imports {name}, which Python {row.removed} removed"
        backport = row.package or self._declared_as(blank.package, name)
        if not backport:
            return _said(blank, what, f"Use a Python before {row.removed}.")
        installed = self._owners.packages.get(backport.name)
        if installed and backport.contains(installed.version):  # it supplies the module through an import hook
            return None
        return supplied(blank, what, backport, row)

    def _requirement_on(self, name: str, package: Package) -> Spec | None:
        """Return a package's declared requirement on another, unless that is in an extra or has a marker."""
        lines = [line for line in self._owners.declared(package) if "extra" not in line and name_in(line) == name]
        return Spec.parse(lines[0]) if lines and ";" not in lines[0] else None

    def _declared_as(self, package: Package, module: str) -> Spec | None:
        """Return the package named like a module, if the importer declares it. Even a name in an extra is no guess."""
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
        signatures = self._book.table("signatures")
        row = next(row for row in (*signatures["source"], *signatures["binary"]) if row["code"] == fault.name)
        what = f"{row['what']}, and can't work with {self._owners.packages.get(fault.subject, fault.subject)}"
        bound = Spec(fault.subject, complement(row["versions"])[-1])
        return _said(blank._replace(code=row["code"], error=row.get("error", "")), what, constrains=(bound,))

    def _unasked_hook(self, blank: Finding, fault: Fault) -> Finding:
        what = f"supplies {fault.subject} by an import hook's find_module, which Python 3.12 removed"
        return _said(blank._replace(code=REMOVED_STDLIB), what, f"Take a newer {blank.package.name}, or Python<3.12.")

    def _missing_library(self, blank: Finding, fault: Fault) -> Finding:
        what = f"{'opens the library' if fault.line else 'links'} {fault.subject}, which the loader would not find"
        if fault.name:
            return _said(blank, what, needs=(Need(fault.name),))
        return _said(blank, what, f"Install the system package that has {fault.subject}.")

    def _native(self, blank: Finding, fault: Fault) -> Finding:
        what = native_findings.description(fault, self._book)
        advice = native_findings.advice(fault, self._book, self._platform)
        if fault.kind == faults.MISSING_LIBRARY and fault.name:
            when = Conditions(platform=(self._platform,))
            return _said(blank, what, advice, needs=(Need(fault.name),), when=when)
        return _said(blank, what, advice)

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


def _error_of(fault: Fault) -> str:
    """Return the error that Python would print for a fault, or "" if a package's own code words that error."""
    if fault.fallbacks:
        return _error_of(fault.fallbacks[-1])
    if native_findings.is_native(fault):
        return native_findings.error(fault)
    if fault.kind in (faults.MISSING_MODULE, faults.UNASKED_HOOK):
        return f"ModuleNotFoundError: No module named '{fault.subject}'"
    if fault.kind == faults.MISSING_NAME and fault.name.isidentifier():
        if fault.raises == "AttributeError":
            return f"AttributeError: module '{fault.subject}' has no attribute '{fault.name}'"
        return f"ImportError: cannot import name '{fault.name}' from '{fault.subject}'"
    if fault.kind == faults.MISSING_LIBRARY and not fault.line:
        return f"ImportError: {fault.subject}: cannot open shared object file: No such file or directory"
    if fault.kind == faults.SYMBOL_VERSION:
        return f"ImportError: {fault.subject}: version `{fault.name}' not found"
    return ""


def only_beside(rule: Rule, root: str) -> Rule:
    """Return a rule that holds only where `root` is installed, for a fault in an optional part that `root` imports."""
    return rule._replace(id=f"{rule.id}-for-{root}", when=rule.when._replace(present=(Spec(root),)))


def supplied(blank: Finding, what: str, spec: Spec, row: ModuleRow | None) -> Finding:
    """Return a finding that installing a package would cure. A package that the user must choose is only advised."""
    if row and row.by_hand:
        return _said(blank, what, f"Install the build of {spec} that you want.")
    pythons = f">={row.removed}" if row and row.removed else ""
    return _said(blank, what, requires=(spec,), when=Conditions(python=pythons))


def _lacking(blank: Finding, what: str, provider: Package) -> Finding:
    """Return a finding that another release of the provider would cure."""
    return _said(blank._replace(provider=provider), what, constrains=(Spec(provider.name, f"!={provider.version}"),))


def _said(blank: Finding, what: str, advice: str = "", **keys: Any) -> Finding:
    """Return the finding with its message, advice and rule. `what` completes the sentence "The package ...".

    `keys` are the fields of the rule, and the first of them names the rule's topic. With no keys there is no rule.
    """
    rule = None
    if keys:
        first_wanted, *_ = next(iter(keys.values()))
        rule = inferred_rule(blank.package, first_wanted.name, f"{what[0].upper()}{what[1:]}.", **keys)
    return blank._replace(message=f"{blank.package} {what}", advice=advice, rule=rule)
