"""This module follows the imports that are sure to run, and collects what would fail."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, Collection, Iterator, Mapping, Sequence

from unstated.checks.call_hints import members_hinted
from unstated.checks.calls import has_member, members_used
from unstated.checks.faults import INCOMPATIBLE, MISSING_MODULE, MISSING_NAME, REFUSED, UNASKED_HOOK, Fault
from unstated.checks.guards import catches
from unstated.checks.libraries import Libraries
from unstated.checks.lookups import Lookup, lookups_in
from unstated.checks.modules import EXTENSION, NAMESPACE, NO, PERHAPS, SOURCE, Module, Modules
from unstated.checks.outline import IF_VERSION, IMPORT, RAISE, TRY, Steps, later_uses, uses_in
from unstated.model.facts import Package
from unstated.model.specs import canonical
from unstated.model.versions import contains, parse_version
from unstated.rulebook import Rulebook

_SUPPLIES_OTHERWISE = r"""find_spec|sys\.modules(\[(__name__ *\+|f?['"])|\.(update|setdefault))"""


class Walk:
    """A walk simulates imports from the modules' outlines, and keeps the faults of each module that it reaches."""

    def __init__(
        self,
        modules: Modules,
        standard: frozenset[str],
        libraries: Libraries,
        versions: Mapping[str, Package],
        book: Rulebook,
        variables: Collection[str],
    ) -> None:
        """Start a walk. `versions` holds the packages and Python, and `variables` names the target's variables."""
        self._modules = modules
        self._standard = standard
        self._libraries = libraries
        self._versions = versions
        self._book = book
        self._variables = variables
        self._faults: dict[str, Sequence[Fault]] = {}
        self._chains: dict[str, tuple[str, str] | None] = {}
        self._members: dict[tuple[str, str], bool | None] = {}
        self._rebound: dict[str, frozenset[str]] = {}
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
        """Return the modules that the walk has loaded so far."""
        return [*filter(None, map(self._modules.find, self._faults))]

    def load(self, module: Module) -> Sequence[Fault]:
        """Simulate the import of a module, and return every fault that would stop it, not only the first."""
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
            steps = self._exact_steps(module) or steps
            self._with_broken_links.append(module)
        yield from self._run(module, steps)
        yield from self._signatures(module)
        if outline.opens_libraries:
            yield from self._libraries.of_opener(module)
            lookups = modules.remembered(module, "lookups", lambda text: lookups_in(text, modules.conditions))
            for fields in lookups or ():
                yield from self._libraries.of_lookup(module, Lookup(*fields))

    def _exact_steps(self, module: Module) -> Steps:
        """Return the steps of a module's exact outline, or none if they show a fault in code for another Python."""
        exact = self._modules.exact_outline(module)
        steps = exact.steps if exact else []
        is_suspect = any(self._broken_link(chain, module) for chain in uses_in(steps))
        return [] if is_suspect and not self._modules.syntax(module) else steps

    def later_faults(self, families: Collection[str] | None = None) -> Iterator[Fault]:
        """Yield the faults in the functions of the modules that were reached. Those functions may never be called."""
        for module in self._with_broken_links:
            if families is not None and module.family not in families:
                continue
            outline = self._modules.outline(module)
            links = filter(None, (self._broken_link(chain, module) for chain in outline.chains)) if outline else ()
            missing = sorted({name for _, name in links})
            read = partial(later_uses, conditions=self._modules.conditions, names=missing)
            for line, chain in self._modules.remembered(module, f"later {','.join(missing)}", read) or ():
                yield from (fault._replace(sure=False) for fault in self._use(module, line, chain))

    def member_faults(self, families: Collection[str]) -> Iterator[Fault]:
        """Yield a fault for each keyword argument or method that some packages use, and that another package lacks."""
        modules = self._modules
        for module in self.reached:
            outline = modules.outline(module) if module.family in families else None
            if not outline:
                continue
            imported = {name.partition(".")[0] for name, _ in outline.imports}
            if not imported - {"", module.family.partition(".")[0]} - self._standard:
                continue
            is_watched = modules.watched_by(module)
            hints = modules.remembered(module, "member hints", partial(members_hinted, is_watched=is_watched))
            if hints is not None and not any(self._lacks(name, member, module) for name, member in hints):
                continue
            read = partial(members_used, conditions=modules.conditions, is_watched=is_watched)
            for line, name, member in modules.remembered(module, "members", read) or ():
                if self._lacks(name, member, module):
                    yield Fault(MISSING_NAME, module, line, name, member, "AttributeError", sure=False)

    def _lacks(self, name: str, member: str, user: Module) -> bool:
        """Return whether a module of another package than the user's is sure to lack a member."""
        module = None if name.partition(".")[0] in self._standard else self._modules.find(name)
        if not module or module.family == user.family:
            return False
        if (name, member) not in self._members:
            self._members[name, member] = has_member(self._modules, module, member)
        return self._members[name, member] is False

    def run(self, module: Module, steps: Steps) -> list[Fault]:
        """Return the faults of some steps that a module outside the trees takes, as the user's own code does."""
        return self._run(module, steps)

    def _run(self, module: Module, steps: Steps) -> list[Fault]:
        faults: list[Fault] = []
        for kind, *fields in steps:
            if kind == IMPORT:
                line, name, names = fields
                faults += self._import(module, line, module.absolute(name), names)
            elif kind == TRY:
                faults += self._try(module, *fields)
            elif kind == IF_VERSION:
                faults += self._run(module, self._branch(*fields))
            elif kind == RAISE:
                line, exception = fields
                return [*faults, Fault(REFUSED, module, line, module.name, raises=exception)]
            else:
                faults += self._use(module, *fields)
        return faults

    def _branch(self, top: str, versions: str, body: Steps, orelse: Steps) -> Steps:
        """Return the branch that an `if` on a package's version takes: `body` if it is in `versions`, else `orelse`.

        `top` is the package's top-level module. Return an empty list if the package's version is unknown, or has a
        suffix such as `rc1` or `+cu121`, since the real comparison might then go either way.
        """
        row = self._book.modules.row(top)
        package = self._versions.get(row.package.name if row and row.package else canonical(top))
        if not package or parse_version(package.version).base_version != package.version:
            return []
        return body if contains(versions, package.version) else orelse

    def _try(self, module: Module, body: Steps, handlers: list[Any], orelse: Steps) -> list[Fault]:
        """Return the faults of a `try` statement that no handler makes up for."""

        def handler_for(exception: str) -> Steps | None:
            return next((steps for caught, steps in handlers if catches(caught, exception)), None)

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
        return any(kind != TRY or self._try(module, *fields) for kind, *fields in steps)

    def _import(self, importer: Module, line: int, name: str, names: list[str] | None) -> Sequence[Fault]:
        modules = self._modules
        if name.partition(".")[0] in self._standard:
            gone = [each for each in names or () if (name, each) in self.removed]
            return [Fault(MISSING_NAME, importer, line, name, each, tabled=True) for each in gone]
        module = modules.find(name)
        if not module and self._unaliased(name):
            return self._import(importer, line, self._unaliased(name), names)
        if not module:
            return self._not_found(importer, line, name)
        faults = [*self._entering(importer, line, module)]
        for each in names or ():
            faults += self._take(importer, line, module, each)
        return faults

    def _take(self, importer: Module, line: int, module: Module, name: str) -> Sequence[Fault]:
        """Return the faults of `from module import name`, once the module itself has been imported."""
        modules = self._modules
        inner = modules.find(f"{module.name}.{name}") if module.folders else None
        if inner and (importer is module or name not in modules.plain_names(module)):
            return self._entering(importer, line, inner)
        if name == "*":
            return []
        if module.kind == NAMESPACE and not module.family:
            return [Fault(MISSING_MODULE, importer, line, f"{module.name}.{name}")]
        if inner or module.family == importer.family:
            return []
        tabled = (module.name, name) in self.removed
        answer = NO if tabled else modules.defines(module, name)
        if answer == NO or (answer == PERHAPS and modules.is_unheard_of(module, name)):
            return [Fault(MISSING_NAME, importer, line, module.name, name, sure=answer == NO, tabled=tabled)]
        return []

    def _found_part(self, parts: Sequence[str]) -> tuple[int, Module | None]:
        """Return how many leading parts of a missing module's name exist, and the module that those parts name."""
        depth = next(depth for depth in range(len(parts)) if not self._modules.find(".".join(parts[: depth + 1])))
        return depth, self._modules.find(".".join(parts[:depth])) if depth else None

    def _unaliased(self, name: str) -> str:
        """Return the real name of a module that another exposes, as in `requests.packages.urllib3`, or else ""."""
        parts = name.split(".")
        depth, lender = self._found_part(parts)
        text = self._modules.text(lender) if lender and not lender.folders else ""
        is_lent = "sys.modules[" in text and re.search(rf"""['"]{parts[depth]}['"]""", text)
        return ".".join(parts[depth:]) if is_lent and self._modules.find(parts[depth]) else ""

    def _entering(self, importer: Module, line: int, module: Module) -> Sequence[Fault]:
        """Return the faults of importing a module. One that refuses to be imported is the importing package's fault."""
        faults = self.load(module)
        found = []
        for fault in faults:
            if fault.kind == REFUSED and fault.module.name == fault.subject and importer.family != fault.module.family:
                fault = fault._replace(module=importer, line=line)
            found.append(fault)
        return found

    def _not_found(self, importer: Module, line: int, name: str) -> list[Fault]:
        parts = name.split(".")
        depth, parent = self._found_part(parts)
        faults = list(self._entering(importer, line, parent)) if parent else []
        if parent and parent.kind == SOURCE and not parent.folders:
            faults += self._unasked_hook(parent, parts[depth])
        if not name or (parent and (not parent.folders or parent.kind not in (SOURCE, NAMESPACE))):
            return faults  # such as six.moves, or a part of an extension module
        if parent and (self._modules.is_hooked(parent) or self._modules.may_make(parent, parts[depth])):
            return faults
        row = self._book.modules.row(name)
        missing = row.module if row and row.module.count(".") > depth else ".".join(parts[: depth + 1])
        return [*faults, Fault(MISSING_MODULE, importer, line, missing)]

    def _unasked_hook(self, module: Module, part: str) -> list[Fault]:
        """Return a fault if a plain module supplies submodules only by `find_module`, which Python 3.12 ignores."""
        python = self._versions.get("python")
        text = self._modules.text(module) if python and contains(">=3.12", python.version) else ""
        found = re.search(r"def find_module\(", text)
        if not found or "meta_path" not in text or re.search(_SUPPLIES_OTHERWISE, text):
            return []
        return [Fault(UNASKED_HOOK, module, text.count("\n", 0, found.start()) + 1, f"{module.name}.{part}")]

    def _use(self, module: Module, line: int, chain: str) -> list[Fault]:
        link = self._broken_link(chain, module)
        if not link:
            return []
        return [Fault(MISSING_NAME, module, line, *link, raises="AttributeError", tabled=link in self.removed)]

    def _broken_link(self, chain: str, user: Module) -> tuple[str, str] | None:
        """Return the module and the name at which a chain such as `a.b.c` fails, or None if it may hold."""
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
            name = f"{name}.{part}"
            module = inner
        return None

    def _shadows(self, package: Module, inner: Module) -> bool:
        """Return whether a package may give a submodule's name to something else, as `from .tqdm import tqdm` does."""
        stem = inner.name.rpartition(".")[2]
        modules = self._modules
        if inner.name not in self._shadowed:
            self._shadowed[inner.name] = stem in modules.plain_names(package) and bool(
                stem in modules.plain_names(inner) or inner.kind != SOURCE or stem in self._rebound_in(package)
            )
        return self._shadowed[inner.name]

    def _rebound_in(self, package: Module) -> Collection[str]:
        """Return the names that a package's text defines, assigns or imports something as."""
        if package.name not in self._rebound:
            names = self._modules.remembered(package, "rebound", _rebound_names) if package.kind == SOURCE else ()
            self._rebound[package.name] = frozenset(names or ())
        return self._rebound[package.name]

    def _signatures(self, module: Module) -> Iterator[Fault]:
        for row in self._book.table("signatures")["source"]:
            other = self._versions.get(row["package"]) if module.path.endswith(row["files"]) else None
            if other and contains(row["versions"], other.version) and row["unless"] not in self._variables:
                text = self._modules.text(module)
                found = re.search(row["pattern"], text)
                if found and not self._modules.mentions(module, row["unless"], ""):
                    line = text.count("\n", 0, found.start()) + 1
                    yield Fault(INCOMPATIBLE, module, line, other.name, row["code"], "TypeError")


def _rebound_names(text: str) -> list[str]:
    return sorted({*re.findall(r"(?:def|class|as) (?=(\w+))", text), *re.findall(r"\n *(\w+) *=", text)})
