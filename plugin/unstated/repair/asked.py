"""This module finds the leads that an error gives in its own words: a known bound, a package, a program or a library.

The error only chooses among the names that a table, or the metadata of a package in the traceback, lists.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.storage import read_text
from unstated.checks.libraries import library_stem
from unstated.checks.programs import providers_named
from unstated.checks.symptoms import cure_of, missing_modules
from unstated.facts.index.files import applicable
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.specs import Need, Spec, canonical
from unstated.model.versions import contains
from unstated.planner.actions import Refuse
from unstated.repair.demands import demanded_ranges
from unstated.repair.edits import Edit, Grounds, Lead
from unstated.repair.latitude import Latitude
from unstated.repair.scene import Scene

_MOST_HINTS = 3
_FEWEST_SIGNS = 2  # of three: the error speaks of an absence, the failing file has sought it, an extra lists it
_SOUNDS_ABSENT = re.compile(
    r"not ?found|not (?:be )?(?:installed|available|located|loaded)|install|missing (?!\d)|unavailable|is required"
    r"|requires? |needs? |(?<!has )\bno \w|(?:n't|not|unable to|failed to) (?:find|load|locate|import|execute|run)"
    r"|^(?:Import|Lookup|OS|Environment)Error",
    re.I,
)
_LEFT_UNSET = re.compile(r"^NameError|'NoneType' object")  # as a name is after an import has failed under `try`
_WITH_EXTRAS = re.compile(r"([A-Za-z][\w.-]*)\\?\[([\w, -]+)\]")
_NAMED_EXTRA = re.compile(r"""['"`\[]([\w-]+)['"`\]] (?:extra|optional)|extras? ['"`\[]([\w-]+)['"`\]]""")
_TO_INSTALL = re.compile(r"""install(?:ing)? +(?:(?:-c \S+|-\S+|the) +)*['"`]*([\w.-]*\w)""", re.I)
_QUOTED = re.compile(r"""['"`]([\w.+-]+)['"`]""")
_EXTRA = re.compile(r"""extra *== *['"]([^'"]+)['"]""")


def from_the_tables(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield the cure of each cause that the tables know for the error."""
    for cause in scene.causes:
        edits = [*_packages_for(cause, scene, latitude), *_needs_for(cause, scene)]
        if edits:
            yield Lead(edits, "the error asks for it")


def from_the_message(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield the absent extras, optional packages, programs and libraries that the error's message names."""
    for package, extra in _extras_named(scene):
        edits = [*_edits_for_extra(package, extra, scene, latitude)]
        if edits:
            yield Lead(edits, f"the error asks for {package.name}[{extra}]")
    if not _SOUNDS_ABSENT.search(scene.message):
        return
    for spec in _packages_named(scene)[:_MOST_HINTS]:
        yield Lead([scene.blaming(Edit(spec.name, Grounds.ASKED, spec=spec))], "the error names it")
    for need in _needs_named(scene)[:_MOST_HINTS]:
        yield Lead([scene.blaming(Edit(need.name, Grounds.ASKED, need=need))], "the error names it")


def from_a_demand(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield a release of each installed package that lies outside a range which the error's message demands."""
    for word, versions in dict.fromkeys(demanded_ranges(scene.message)):
        package = scene.packages.get(canonical(word)) or scene.owner_of(word)
        if package and not contains(versions, package.version):
            bound = Spec(package.name, versions)
            release = latitude.newest_within(package, bound)
            if release:
                edit = Edit(package.name, Grounds.ASKED, release, bound=bound)
                yield Lead([scene.blaming(edit)], f"the error asks for {bound}")


def from_what_was_sought(scene: Scene) -> Iterator[Lead]:
    """Yield what the failing package has looked for in vain, where the error does not say what is absent."""
    lacking = (scene.modules.find(cause.module) for cause in scene.causes if cause.symbol)
    files = [*(module.file for module in lacking if module), *(file for file, _ in scene.frames[:1])]
    raiser = next(iter(scene.packages_of(files)), None)
    if not raiser or missing_modules(scene.error):
        return
    is_absence = _SOUNDS_ABSENT.search(scene.message)
    is_likely = is_absence or _LEFT_UNSET.search(scene.error)
    declared = {spec.name for spec in _declared(raiser, scene)}
    specs = []
    for module, file in sorted(scene.missed, key=lambda each: each[1] not in files):
        is_own = scene.package_of(file) == raiser and not scene.owner_of(module)
        spec = _supplier_of(module, [raiser], scene) if is_own else None
        signs = [is_likely, file in files, spec and spec.name in declared]
        if spec and sum(map(bool, signs)) >= _FEWEST_SIGNS:
            specs.append(spec)
    for spec in list(dict.fromkeys(specs))[:_MOST_HINTS]:
        edit = Edit(spec.name, Grounds.SUSPECTED, spec=spec, blamed=raiser, error=scene.error)
        yield Lead([edit], f"{raiser.name} has looked for it")
    if is_absence and not any(cure_of(cause).needs for cause in scene.causes):
        source = "\n".join(read_text(Path(file)) for file in scene.loaded_files([raiser]) if file.endswith(".py"))
        named = (Need(row.name) for row in providers_named(source, scene.snapshot.book))
        for need in [need for need in named if not scene.snapshot.needs.met(need)][:_MOST_HINTS]:
            yield Lead([scene.blaming(Edit(need.name, Grounds.SUSPECTED, need=need))], f"{raiser.name} looks for it")


def from_shared_files(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield a reinstall of each package that shares its files with one that the command has imported."""
    snapshot = scene.snapshot
    imported = {package.name for package in scene.imported}
    pairs = [finding.reached_from for finding in snapshot.survey().shared()]
    pairs += [(each.match.package.name, each.other.name) for each in snapshot.plan.of(Refuse)]
    lacking = [scene.owner_of(cause.module) for cause in scene.causes if cause.module]
    shown = {package.name for package in (*scene.in_frames, *filter(None, lacking))}
    grounds = Grounds.ASKED if any(lacking) else Grounds.SUSPECTED
    for name in (name for pair in pairs if (shown or imported).intersection(pair) for name in pair):
        package = scene.owners.packages[name]
        for release in latitude.releases(package):
            if release.version == package.version:
                yield Lead([Edit(name, grounds, release)], "another package has files in the same place")


def _packages_for(cause: Finding, scene: Scene, latitude: Latitude) -> list[Edit]:
    """Return the edits that meet a known cause's requirements and bounds. The first one leads; the rest follow."""
    rule = cure_of(cause)
    only_from = CONDA_CHANNELS if rule.when.origin else None
    if only_from and not (scene.raiser and scene.raiser.ecosystem is only_from):
        return []
    edits: list[Edit] = []
    for spec in (*rule.requires, *rule.constrains):
        package = scene.packages.get(spec.name)
        if not package and spec in rule.requires:
            edits.append(scene.blaming(Edit(spec.name, Grounds.ASKED, spec=spec, only_from=only_from)))
        elif package and not spec.contains(package.version):
            release = latitude.newest_within(package, spec)
            if release and edits:
                edits.append(Edit(spec.name, Grounds.COMPANION, release, bound=spec, error=scene.error))
            elif release:
                edits.append(scene.blaming(Edit(spec.name, Grounds.ASKED, release, bound=spec)))
        if not edits:
            break
    return edits


def _needs_for(cause: Finding, scene: Scene) -> list[Edit]:
    unmet = [need for need in cure_of(cause).needs if not scene.snapshot.needs.met(need)]
    return [scene.blaming(Edit(need.name, Grounds.ASKED, need=need)) for need in unmet]


def _extras_named(scene: Scene) -> Iterator[tuple[Package, str]]:
    """Yield each extra of an installed package that the message names, as in `pip install "dask[dataframe]"`."""
    for name, extras in _WITH_EXTRAS.findall(scene.message):
        package = scene.owners.packages.get(canonical(name))
        if package:
            yield from ((package, extra.strip()) for extra in extras.split(","))
    if scene.raiser:
        yield from ((scene.raiser, "".join(groups)) for groups in _NAMED_EXTRA.findall(scene.message))


def _edits_for_extra(package: Package, extra: str, scene: Scene, latitude: Latitude) -> Iterator[Edit]:
    for spec in _in_extras(package, [extra], scene):
        present = scene.packages.get(spec.name)
        if not present:
            yield Edit(spec.name, Grounds.ASKED, spec=spec, blamed=package, error=scene.error)
        elif not spec.contains(present.version) and (release := latitude.newest_within(present, spec)):
            yield Edit(spec.name, Grounds.ASKED, release, bound=spec, blamed=package, error=scene.error)


def _in_extras(package: Package, extras: list[str], scene: Scene) -> list[Spec]:
    """Return what a package requires on this machine with some extras, following the extras that include others."""
    facts = scene.snapshot.facts
    declared = scene.owners.declared(package)
    specs = list(applicable(declared, facts.platform, facts.python, extras))
    own = [spec for spec in specs if spec.name == package.name]
    included = {each.strip() for spec in own for each in spec.written.partition("[")[2].rstrip("]").split(",")}
    if not included <= set(extras):
        return _in_extras(package, sorted(included.union(extras)), scene)
    return list({spec.name: spec for spec in specs if spec not in own}.values())


def _declared(package: Package, scene: Scene) -> list[Spec]:
    """Return all that a package declares, in any extra."""
    extras = _EXTRA.findall("\n".join(scene.owners.declared(package)))
    return _in_extras(package, sorted(set(extras)), scene)


def _packages_named(scene: Scene) -> list[Spec]:
    """Return the absent packages that the message names, as a missing module, as what to install, or in quotes."""
    message = scene.message
    users = scene.in_frames[:_MOST_HINTS]
    missing = [module for module in missing_modules(scene.outcome.output)[-1:] if not scene.owner_of(module)]
    words = [*missing, *_TO_INSTALL.findall(message), *_QUOTED.findall(message)]
    specs = [_supplier_of(word, users, scene) for word in words if not scene.modules.find(word)]
    plain = {canonical(word.rstrip(".")) for word in re.findall(r"[\w.-]+", message)}
    declared = (spec for user in users for spec in _declared(user, scene))
    specs += [_supplier_of(spec.name, users, scene) for spec in declared if spec.name in plain]
    return list({spec.name: spec for spec in specs if spec}.values())


def _supplier_of(word: str, users: Sequence[Package], scene: Scene) -> Spec | None:
    """Return the absent package that a module's or a package's name stands for, by its users' metadata or the table.

    The result is None for a package that the table says to choose by hand.
    """
    table = scene.snapshot.book.modules
    row = table.row(word.replace("-", "_"))
    if not row:
        rows = filter(None, map(table.row, table.names))
        row = next((each for each in rows if each.package and each.package.name == canonical(word)), None)
    if row and (row.by_hand or row.removed):
        return None
    tabled = row.package if row else None
    declared = [spec for user in users for spec in _declared(user, scene)]
    top = canonical(word.partition(".")[0])
    names = [tabled.name] if tabled else [canonical(word), top, f"py{top}", f"python-{top}"]
    alike = [spec for spec in declared if spec.name in names]
    if not tabled:  # as linkify-it-py has linkify_it
        alike += [spec for spec in declared if spec.name.rpartition("-")[0] == top]
    spec = next(iter(alike), tabled)
    return spec if spec and spec.name not in scene.packages else None


def _needs_named(scene: Scene) -> list[Need]:
    """Return the absent programs and libraries of the table that the message names. A short name must be in quotes."""
    message = scene.message.lower()
    quoted = set(_QUOTED.findall(message))
    words = quoted | {word.rstrip(".") for word in re.findall(r"[\w.+-]{5,}", message)}
    stems = set(map(library_stem, words))
    needs = []
    for row in scene.snapshot.book.providers.values():
        if row.kind == "program":
            is_named = not words.isdisjoint([*row.names, row.conda_package(scene.snapshot.facts.platform)])
        else:
            is_named = row.kind == "library" and any(library_stem(name).lower() in stems for name in row.names)
        if is_named and not scene.snapshot.needs.met(Need(row.name)):
            needs.append(Need(row.name))
    return needs
