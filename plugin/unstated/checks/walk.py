"""Follows the imports that are sure to run, and collects what would fail."""

from __future__ import annotations

import os
import re
from typing import Any, Collection, Iterator, Mapping, Sequence

from unstated.checks.calls import has_member, members_used
from unstated.checks.faults import INCOMPATIBLE, MISSING_MODULE, MISSING_NAME, REFUSED, Fault
from unstated.checks.libraries import Libraries
from unstated.checks.lookups import Lookup, lookups_in
from unstated.checks.modules import EXTENSION, NAMESPACE, NO, PERHAPS, SOURCE, Module, Modules
from unstated.checks.outline import IF_VERSION, IMPORT, RAISE, TRY, Steps, later_uses
from unstated.model.facts import Package
from unstated.model.specs import canonical
from unstated.model.versions import contains, parse_version
from unstated.rulebook import Rulebook

_CATCHES_ALL = {"Exception", "BaseException"}
_SAME = {"ModuleNotFoundError": "ImportError", "IOError": "OSError", "EnvironmentError": "OSError"}


class Walk:
    """Simulates imports from the modules' outlines, and keeps the faults of each module that it reaches."""

    def __init__(
        self,
        modules: Modules,
        standard: frozenset[str],
        libraries: Libraries,
        versions: Mapping[str, Package],
        book: Rulebook,
    ) -> None:
        """`versions` holds the packages, and Python."""
        self._modules, self._standard, self._libraries = modules, standard, libraries
        self._versions, self._book = versions, book
        self._faults: dict[str, Sequence[Fault]] = {}
        self._chains: dict[str, tuple[str, str] | None] = {}
        self._members: dict[tuple[str, str], bool | None] = {}
        self._shadowed: dict[str, bool] = {}
        self._with_broken_links: list[Module] = []
        self.unsure: list[Fault] = []  # not sure to fail, or not sure to run
        self.removed = {
            (row["module"], name): row
            for row in book.table("removed")["removed"]
            if row["package"] in versions and contains(row["versions"], versions[row["package"]].version)
            for name in row["names"]
        }

    @property
    def reached(self) -> list[Module]:
        return [*filter(None, map(self._modules.find, self._faults))]

    def load(self, module: Module) -> Sequence[Fault]:
        """All that would stop its import, and not only the first."""
        if module.name not in self._faults:
            self._faults[module.name] = ()  # a circular import gets this
            parent = self._modules.find(module.name.rpartition(".")[0]) if "." in module.name else None
            faults = [*(self.load(parent) if parent else ()), *self._own_faults(module)]
            self.unsure += [fault for fault in faults if not fault.sure]
            sure = {fault.key: fault for fault in reversed(faults) if fault.sure}
            self._faults[module.name] = list(reversed(sure.values()))
        return self._faults[module.name]

    def _own_faults(self, module: Module) -> Iterator[Fault]:
        modules = self._modules
        if module.kind == EXTENSION:
            yield from self._libraries.of_extension(module)
        outline = modules.outline(module)
        if not outline:
            return
        steps = outline.steps
        if any(self._broken_link(chain, module) for chain in outline.chains):
            steps = (modules.exact_outline(module) or outline).steps
            self._with_broken_links.append(module)
        yield from self._run(module, steps)
        yield from self._signatures(module)
        if outline.opens_libraries:
            for fields in (
                modules.remembered(module, "lookups", lambda text: lookups_in(text, modules.conditions)) or ()
            ):
                yield from self._libraries.of_lookup(module, Lookup(*fields))

    def later_faults(self, families: Collection[str] | None = None) -> Iterator[Fault]:
        """Those in the functions of the modules reached, which may never be called."""
        for module in (each for each in self._with_broken_links if families is None or each.family in families):
            outline, tree = self._modules.outline(module), self._modules.syntax(module)
            words = (
                {link[1] for chain in outline.chains for link in [self._broken_link(chain, module)] if link}
                if outline
                else ()
            )
            lines = [
                n for n, line in enumerate(self._modules.text(module).split("\n"), 1) if any(w in line for w in words)
            ]
            for line, chain in later_uses(tree, self._modules.conditions, lines) if tree else ():
                yield from (fault._replace(sure=False) for fault in self._use(module, line, chain))

    def member_faults(self, families: Collection[str]) -> Iterator[Fault]:
        """Keyword arguments and methods that these packages' modules use, and that another package lacks."""
        modules = self._modules
        for module in (each for each in self.reached if each.family in families):
            outline = modules.outline(module)
            tops = {step[2].partition(".")[0] for step in outline.steps if step[0] == IMPORT} if outline else set()
            if tops - {"", module.family.partition(".")[0]} - self._standard:
                for line, name, member in modules.remembered(module, "members", members_used) or ():
                    other = None if name.partition(".")[0] in self._standard else modules.find(name)
                    if other and other.family != module.family and self._lacks(other, member):
                        yield Fault(MISSING_NAME, module, line, name, member, "AttributeError", sure=False)

    def _lacks(self, module: Module, member: str) -> bool:
        if (module.name, member) not in self._members:
            self._members[module.name, member] = has_member(self._modules, module, member)
        return self._members[module.name, member] is False

    def _run(self, module: Module, steps: Steps) -> list[Fault]:
        faults: list[Fault] = []
        for step in steps:
            if step[0] == IMPORT:
                faults += self._import(module, step[1], module.absolute(step[2]), step[3])
            elif step[0] == TRY:
                faults += self._try(module, *step[1:])
            elif step[0] == IF_VERSION:
                faults += self._run(module, self._branch(*step[1:]))
            elif step[0] == RAISE:
                return [*faults, Fault(REFUSED, module, step[1], module.name, raises=step[2])]
            else:
                faults += self._use(module, step[1], step[2])
        return faults

    def _branch(self, top: str, versions: str, body: Steps, orelse: Steps) -> Steps:
        """Left out, where a pre-release or a local version might tip the test."""
        row = self._book.modules.row(top)
        package = self._versions.get(row.package.name if row and row.package else canonical(top))
        if not package or parse_version(package.version).base_version != package.version:
            return []
        return body if contains(versions, package.version) else orelse

    def _try(self, module: Module, body: Steps, handlers: list[Any], orelse: Steps) -> list[Fault]:
        def handler_for(exception: str) -> Steps | None:
            wanted = {_SAME.get(exception, exception), *_CATCHES_ALL}
            return next((steps for caught, steps in handlers if wanted & {_SAME.get(c, c) for c in caught}), None)

        fallback = handler_for("ImportError")
        if fallback is not None and not self._may_fail(module, fallback):
            return []  # whatever it imports is optional
        faults = self._run(module, body)
        self.unsure += [fault for fault in faults if not fault.sure]
        faults = [fault for fault in faults if fault.sure]
        if not faults:
            return self._run(module, orelse)
        left = []
        for fault in faults:
            handler = handler_for(fault.raises)
            instead = [each for each in self._run(module, handler or []) if each.sure]
            if handler is None:
                left.append(fault)
            elif instead and instead[0].kind == REFUSED and instead[0].module == module:
                left.append(fault._replace(raises=instead[0].raises or fault.raises))
            elif instead:
                left.append(fault._replace(raises=instead[0].raises, fallbacks=(*fault.fallbacks, instead[0])))
        return left

    def _may_fail(self, module: Module, steps: Steps) -> bool:
        return any(step[0] != TRY or self._try(module, *step[1:]) for step in steps)

    def _import(self, importer: Module, line: int, name: str, names: list[str] | None) -> Sequence[Fault]:
        modules = self._modules
        if name.partition(".")[0] in self._standard:
            gone = [each for each in names or () if (name, each) in self.removed] if self.removed else ()
            return [Fault(MISSING_NAME, importer, line, name, each, tabled=True) for each in gone]
        module = modules.find(name)
        if not module and self._unaliased(name):
            return self._import(importer, line, self._unaliased(name), names)
        if not module:
            return self._not_found(importer, line, name)
        faults = [*self._entering(importer, line, module)]
        for each in names or ():
            inner = modules.find(f"{name}.{each}") if module.folders else None
            if inner and (importer is module or each not in modules.plain_names(module)):
                faults += self._entering(importer, line, inner)
            elif module.kind == NAMESPACE and not module.family and each != "*":
                faults.append(Fault(MISSING_MODULE, importer, line, f"{name}.{each}"))
            elif module.family != importer.family and each != "*" and not inner:
                tabled = (name, each) in self.removed
                answer = NO if tabled else modules.defines(module, each)
                if answer == NO or (answer == PERHAPS and modules.is_unheard_of(module, each)):
                    faults.append(Fault(MISSING_NAME, importer, line, name, each, sure=answer == NO, tabled=tabled))
        return faults

    def _found_part(self, parts: Sequence[str]) -> tuple[int, Module | None]:
        """How many parts of a missing module's name are there, and the module that they name."""
        depth = next(depth for depth in range(len(parts)) if not self._modules.find(".".join(parts[: depth + 1])))
        return depth, self._modules.find(".".join(parts[:depth])) if depth else None

    def _unaliased(self, name: str) -> str:
        """For a name like requests.packages.urllib3, where a plain module lends out another package by its name."""
        parts = name.split(".")
        depth, lender = self._found_part(parts)
        text = self._modules.text(lender) if lender and not lender.folders else ""
        is_lent = "sys.modules[" in text and re.search(rf"""['"]{parts[depth]}['"]""", text)
        return ".".join(parts[depth:]) if is_lent and self._modules.find(parts[depth]) else ""

    def _entering(self, importer: Module, line: int, module: Module) -> Sequence[Fault]:
        """A module that refuses to be imported is the fault of the other package that tries."""
        faults = self.load(module)
        return faults and [
            fault._replace(module=importer, line=line)
            if fault.kind == REFUSED and fault.module.name == fault.subject and importer.family != fault.module.family
            else fault
            for fault in faults
        ]

    def _not_found(self, importer: Module, line: int, name: str) -> list[Fault]:
        parts = name.split(".")
        depth, parent = self._found_part(parts)
        faults = list(self._entering(importer, line, parent)) if parent else []
        if not name or (parent and (not parent.folders or parent.kind not in (SOURCE, NAMESPACE))):
            return faults  # such as six.moves, or a part of an extension module
        if parent and (self._modules.is_hooked(parent) or self._modules.may_make(parent, parts[depth])):
            return faults
        row = self._book.modules.row(name)
        missing = row.module if row and row.module.count(".") > depth else ".".join(parts[: depth + 1])
        return [*faults, Fault(MISSING_MODULE, importer, line, missing)]

    def _use(self, module: Module, line: int, chain: str) -> list[Fault]:
        link = self._broken_link(chain, module)
        return (
            [Fault(MISSING_NAME, module, line, *link, raises="AttributeError", tabled=link in self.removed)]
            if link
            else []
        )

    def _broken_link(self, chain: str, user: Module) -> tuple[str, str] | None:
        """The module and the name at which `a.b.c` fails."""
        if chain.startswith(f"{user.family}."):
            return None
        if chain not in self._chains:
            self._chains[chain] = self._follow(chain)
        return self._chains[chain]

    def _follow(self, chain: str) -> tuple[str, str] | None:
        name, *rest = chain.split(".")
        module = None if name in self._standard else self._modules.find(name)
        for part in rest:
            if (name, part) in self.removed:
                return name, part
            inner = self._modules.find(f"{name}.{part}") if module else None
            if module and not inner:
                lacks = module.kind == SOURCE and self._modules.defines(module, part) == NO
                return (name, part) if lacks else None
            if module and inner and self._shadows(module, inner):
                return None
            name, module = f"{name}.{part}", inner
        return None

    def _shadows(self, package: Module, inner: Module) -> bool:
        """Whether the package may give the submodule's name to something else, as with `from .tqdm import tqdm`."""
        stem, modules = inner.name.rpartition(".")[2], self._modules
        if inner.name not in self._shadowed:
            rebinds = rf"(def|class|as) {stem}\b|\n *{stem} *="
            self._shadowed[inner.name] = stem in modules.plain_names(package) and bool(
                stem in modules.plain_names(inner) or inner.kind != SOURCE or re.search(rebinds, modules.text(package))
            )
        return self._shadowed[inner.name]

    def _signatures(self, module: Module) -> Iterator[Fault]:
        for row in self._book.table("signatures")["source"]:
            other = self._versions.get(row["package"]) if module.path.endswith(row["files"]) else None
            if other and contains(row["versions"], other.version) and row["unless"] not in os.environ:
                text = self._modules.text(module)
                found = re.search(row["pattern"], text)
                if found and not self._modules.mentions(module, row["unless"], ""):
                    line = text.count("\n", 0, found.start()) + 1
                    yield Fault(INCOMPATIBLE, module, line, other.name, row["code"], "TypeError")
