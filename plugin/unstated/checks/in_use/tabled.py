"""This module judges uses by the tables of removed modules, names and members, where reading can't tell."""

from __future__ import annotations

from typing import Any, Collection, Iterator, Mapping, NamedTuple

from unstated.checks.in_use.code import PackageCode
from unstated.checks.in_use.definitions import Class, Source
from unstated.checks.in_use.searching import tops_imported_in
from unstated.checks.in_use.terms import Arguments, Attribute, Imported, Use
from unstated.checks.in_use.values import Instance, Outside, Values
from unstated.checks.modules import Module
from unstated.checks.survey import Survey
from unstated.model.facts import Package
from unstated.model.versions import complement, contains, minor

PYTHON = "python"
Row = Mapping[str, Any]


class Gone(NamedTuple):
    """This value says that a table rules a use out."""

    provider: Package
    module: str
    symbol: str
    what: str  # completes "The package ...", where `{}` stands for the provider
    raises: str
    bound: str  # the provider's releases that support the use
    is_firm: bool = True  # if not, a member was matched by its name alone


def removed_names(survey: Survey, packages: Mapping[str, Package]) -> dict[tuple[str, str], Row]:
    """Return the row of each module and name that the table says the given releases lack."""
    rows = _holding(survey.book.table("removed")["removed"], packages)
    return {(row["module"], name): row for row in rows for name in row["names"]}


def _holding(rows: Collection[Row], packages: Mapping[str, Package]) -> Iterator[Row]:
    for row in rows:
        if row["package"] in packages and contains(row["versions"], packages[row["package"]].version):
            yield row


class Tables:
    """This class holds the rows of the tables that are about some of a survey's packages, as they are released."""

    def __init__(self, survey: Survey, providers: Collection[str]) -> None:
        everything = {**survey.owners.packages, PYTHON: Package(PYTHON, minor(survey.target.version))}
        self._survey = survey
        self._packages = {name: everything[name] for name in providers if name in everything}
        self.names = removed_names(survey, self._packages)
        rows = list(_holding(survey.book.table("in_use")["member"], self._packages))
        self._members = {name: row for row in rows for name in row["names"]}
        self._plain_members = {
            (row["module"], row["class"], name): row for row in rows for name in row.get("plain_names", ())
        }
        standard = {f"{module}.{name}" for (module, name), row in self.names.items() if row["package"] == PYTHON}
        self._standard = standard

    def is_in(self, text: str) -> bool:
        """Return whether a module's text may use a removed part of Python or a removed member, imported or not."""
        imported = tops_imported_in(text)
        if any(name.partition(".")[0] in imported and name in text for name in self._standard):
            return True
        spellings = (member.rstrip(")").split("(") for member in self._members)
        has_a_member = any(all(part in text for part in (f".{name}", *keyword)) for name, *keyword in spellings)
        return has_a_member or any(map(self._removed_module, imported))

    def ruling_out(self, use: Use, source: Source, values: Values, code: PackageCode) -> Gone | None:
        """Return the tables' evidence that a use in a package's module relies on something removed, if any."""
        term = use.term
        if isinstance(term, Imported):
            return self._removed_module(term.module) or self._name(term.module, term.name, "ImportError", code)
        if not isinstance(term, Attribute):
            return None
        owner = values.of(term.of, source)
        if isinstance(owner, (Module, Outside)):
            gone = self._name(owner.name, term.name, "AttributeError", code)
            if gone or not use.arguments:
                return gone
        if isinstance(owner, Instance) and owner.is_exact and use.arguments:
            row = self._plain_members.get((owner.of.source.module.family, owner.of.name, term.name))
            if row and not code.has(term.name, rf"\.{term.name} *=[^=]"):
                return self._member(term.name, row)
        for member in _spellings(term.name, use.arguments):
            row = self._members.get(member)
            if row and any(text in source.lines[use.line - 1] for text in row.get("not_in", ())):
                continue
            if row and _may_be_of(owner, row, values) and self._is_the_only_meaning(term.name, row, code):
                return self._member(member, row)._replace(is_firm=False)
        return None

    def _removed_module(self, name: str) -> Gone | None:
        row = self._survey.book.modules.row(name) if PYTHON in self._packages and name[:1] != "." else None
        if not (row and row.removed) or not contains(f">={row.removed}", self._packages[PYTHON].version):
            return None
        if self._survey.modules.find(row.module) or (row.package and row.package.name in self._survey.owners.packages):
            return None
        what = f"imports {row.module}, which Python {row.removed} removed"
        return Gone(self._packages[PYTHON], row.module, "", what, "ImportError", f"<{row.removed}")

    def _name(self, module: str, name: str, raises: str, code: PackageCode) -> Gone | None:
        row = self.names.get((module, name))
        if not row or code.has(name, rf"""(?<!self)\.{name} *=[^=]|setattr\([^,()]+, *['"]{name}['"]"""):
            return None
        what = f"{'imports' if raises == 'ImportError' else 'uses'} {module}.{name}, which {{}} does not have"
        return Gone(self._packages[row["package"]], module, name, what, raises, complement(row["versions"])[-1])

    def _is_the_only_meaning(self, name: str, row: Row, code: PackageCode) -> bool:
        """Return whether a package imports the row's package, and has no member of its own by a name."""
        top = row["module"].partition(".")[0]
        is_own = code.has(name, rf"def {name}\(|\b{name} *=[^=]")
        return not is_own and code.has(top, rf"(from|import) +{top}\b")

    def _member(self, member: str, row: Row) -> Gone:
        symbol = f"{row['class']}.{member}".replace("()", "")
        name, _, keyword = symbol.partition("(")
        what = f"uses {symbol}, which {{}} does not have"
        if keyword:
            what = f"passes {keyword[:-1]} to {name}(), which {{}} does not take"
        raises = "TypeError" if keyword else "AttributeError"
        return Gone(
            self._packages[row["package"]], row["module"], symbol, what, raises, complement(row["versions"])[-1]
        )


def _spellings(name: str, arguments: Arguments | None) -> Iterator[str]:
    """Yield each way in which the table of members may write a use of an attribute."""
    yield name
    if arguments:
        yield from (f"{name}({keyword}=)" for keyword in arguments.keywords)
        if not arguments.positional:
            yield f"{name}()"


def _may_be_of(owner: object, row: Row, values: Values) -> bool:
    """Return whether a value may be an instance of a row's class.

    It may if the value is unknown, or if it descends from a class of the row's package.
    """
    if not isinstance(owner, Instance):
        return owner is None
    if "__getattr__" in owner.of.members:  # it may be a proxy
        return True
    top = row["module"].partition(".")[0]
    return any(isinstance(each, Class) and each.source.module.family == top for each in values.lineage(owner.of))
