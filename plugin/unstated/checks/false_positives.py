"""This module knows the ways in which Python code can supply a module or a name that seems to be missing.

Testing for each of them takes a search of the source, so these tests run last.
"""

from __future__ import annotations

import re
from typing import Sequence

from unstated.checks.calls import is_member
from unstated.checks.faults import MISSING_MODULE, MISSING_NAME, REFUSED, UNASKED_HOOK, Fault
from unstated.checks.modules import NAMESPACE, Module, Modules

_EDITS_PATH = r"sys\.path(\.(insert|append|extend)|\[.*\] *=| *\+?= )|addsitedir\("
_MOVES_SUBMODULES = r"meta_path|__path__( *\+?=|\.(append|insert|extend)|\[)"
_HOOKS_IMPORTS = r"meta_path|sys\.modules(\[.*\] *=[^=]|\.(update|setdefault))"


def is_certain(fault: Fault, modules: Modules, reached: Sequence[Module], hooked: str) -> bool:
    """Return whether a fault stands, because no code is seen to supply the missing thing at run time.

    `reached` are the modules that the import runs, and `hooked` is the text of the import hooks that start with Python.
    """
    if not all(is_certain(each, modules, reached, hooked) for each in fault.fallbacks):
        return False
    if fault.kind == MISSING_NAME:
        return is_member(fault.name) or not _is_patched_in(fault, modules)
    if fault.kind == MISSING_MODULE:
        return not _may_be_supplied(fault, modules, reached, hooked)
    if fault.kind == UNASKED_HOOK:
        plants_it = re.compile(rf"""sys\.modules(\[|\.setdefault\()['"]{fault.subject}['"]""")
        return not any(plants_it.search(modules.text(module)) for module in reached)
    return fault.kind != REFUSED or fault.module.name != fault.subject  # a package may mean to refuse


def _is_patched_in(fault: Fault, modules: Modules) -> bool:
    """Return whether the importer or the provider assigns the missing name, or the provider's stub file declares it."""
    name = fault.name
    provider = modules.find(fault.subject)
    if fault.tabled:  # only the importer can have put it back
        provider = None
    elif provider and re.search(rf"\b{name}\b".encode(), provider.tree.read(f"{provider.path}i")):
        return True  # its stub file has the name
    setting = rf"""|setattr\([^,()]+, *['"]{name}['"]"""
    by_importer = rf"(?<!self)\.{name} *=[^=]{setting}" + rf"""|['"]{name}['"][\s\S]{{0,400}}setattr\("""
    by_provider = rf"\b{fault.subject.rpartition('.')[2]}\.{name} *=[^=]{setting}"
    by_provider += rf"""|['"]{name}['"][\s\S]{{0,1500}}__module__\]"""  # a decorator that exports it
    return modules.mentions(fault.module, name, by_importer) or bool(
        provider and modules.mentions(provider, name, by_provider)
    )


def _may_be_supplied(fault: Fault, modules: Modules, reached: Sequence[Module], hooked: str) -> bool:
    """Return whether an import hook, `sys.modules` or an edit of `sys.path` may supply the missing module."""
    package, _, stem = fault.subject.rpartition(".")
    quoted = re.compile(rf"""['"]([\w.{{}}%]*\.)?{stem}['"]""")
    if not package and quoted.search(hooked):
        return True
    parent = modules.find(package) if package else None
    if parent and _has_other_submodules(parent, modules):
        return True
    is_sought_on_the_path = not package or bool(parent and parent.kind == NAMESPACE)
    families = {fault.module.family, parent.family if parent else ""}
    plants_it = re.compile(rf"""sys\.modules(\[|\.setdefault\()['"]{fault.subject}['"]""")
    for module in reached:
        if module.family not in families and "." in module.name:
            continue
        text = modules.text(module)
        if stem in text and plants_it.search(text):
            return True
        if stem in text and module.family in families and quoted.search(text) and re.search(_HOOKS_IMPORTS, text):
            return True
        if is_sought_on_the_path and _puts_it_on_the_path(module, text, fault, modules):
            return True
    return False


def _has_other_submodules(package: Module, modules: Modules) -> bool:
    """Return whether a package hooks imports, or changes where its submodules are looked for.

    An enclosing package may make that change too.
    """
    around = (modules.find(package.name.rsplit(".", depth)[0]) for depth in range(package.name.count(".") + 1))
    if any(re.search(_MOVES_SUBMODULES, modules.text(each)) for each in around if each):
        return True
    return bool(re.search(_HOOKS_IMPORTS, modules.text(package)))


def _puts_it_on_the_path(module: Module, text: str, fault: Fault, modules: Modules) -> bool:
    """Return whether a module edits `sys.path` before the failing import, or edits it and ships the missing module."""
    edit = re.search(_EDITS_PATH, text) if "sys.path" in text or "addsitedir" in text else None
    if not edit:
        return False
    if module == fault.module and text.count("\n", 0, edit.start()) < fault.line:
        return True
    folder = fault.subject.replace(".", "/")
    return any(re.search(rf"(^|/){folder}[/.]", path) for path, _ in modules.sources_beside(module))
