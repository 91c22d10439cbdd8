"""The ways in which Python code can supply what seems to be missing. Each takes a search, so they are tried last."""

from __future__ import annotations

import re
from typing import Sequence

from unstated.checks.calls import is_member
from unstated.checks.faults import MISSING_MODULE, MISSING_NAME, REFUSED, Fault
from unstated.checks.modules import Module, Modules

_EDITS_PATH = r"sys\.path(\.(insert|append|extend)|\[.*\] *=| *\+?= )|addsitedir\("
_HOOKS_IMPORTS = r"meta_path|sys\.modules(\[.*\] *=[^=]|\.(update|setdefault))"


def is_certain(fault: Fault, modules: Modules, reached: Sequence[Module], hooked: str) -> bool:
    """`hooked` is the text of the finders that start with Python."""
    if not all(is_certain(each, modules, reached, hooked) for each in fault.fallbacks):
        return False
    if fault.kind == MISSING_NAME:
        return is_member(fault.name) or not _is_patched_in(fault, modules)
    if fault.kind == MISSING_MODULE:
        return not _may_be_supplied(fault, modules, reached, hooked)
    return fault.kind != REFUSED or fault.module.name != fault.subject  # a package may mean to refuse


def _is_patched_in(fault: Fault, modules: Modules) -> bool:
    name, provider = fault.name, modules.find(fault.subject)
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
    package, _, stem = fault.subject.rpartition(".")
    quoted = re.compile(rf"""['"]([\w.{{}}%]*\.)?{stem}['"]""")
    if not package and quoted.search(hooked):
        return True
    parent = modules.find(package) if package else None
    around = [modules.find(package.rsplit(".", depth)[0]) for depth in range(package.count(".") + 1)] if parent else []
    if any(
        re.search(r"meta_path|__path__( *\+?=|\.(append|insert|extend)|\[)", modules.text(each))
        for each in around
        if each
    ):
        return True
    if parent and re.search(_HOOKS_IMPORTS, modules.text(parent)):
        return True
    families = {fault.module.family, parent.family if parent else ""}
    for module in reached:
        text = modules.text(module) if module.family in families or "." not in module.name else ""
        plants_it = rf"""sys\.modules(\[|\.setdefault\()['"]{fault.subject}['"]"""
        if stem in text and (
            re.search(plants_it, text)
            or (module.family in families and quoted.search(text) and re.search(_HOOKS_IMPORTS, text))
        ):
            return True
        edit = not package and ("sys.path" in text or "addsitedir" in text) and re.search(_EDITS_PATH, text)
        if edit and module == fault.module and text.count("\n", 0, edit.start()) < fault.line:
            return True
        if edit and any(re.search(rf"(^|/){stem}[/.]", path) for path, _ in modules.sources_beside(module)):
            return True
    return False
