"""This module reads a package's other releases for what an error misses, and so finds the bound with no run."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable, Iterator, Sequence

from unstated.base.storage import read_text
from unstated.checks.modules import NO, Modules
from unstated.checks.trees import Tree
from unstated.facts.index.client import Unreachable
from unstated.installers.protocol import Release
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import parse_version
from unstated.repair.absences import (
    Member,
    Name,
    bases_of,
    class_around,
    guarded_imports,
    holders_in,
    member_in,
    supports,
)
from unstated.repair.bounds import bound_where, loosest_bound
from unstated.repair.edits import Edit, Grounds, Lead
from unstated.repair.latitude import Latitude
from unstated.repair.scene import Scene

_MOST_PLACES = 3
_SHORTEST_PHRASE = 20  # characters; a shorter part of a message could stand in any package
_LONGEST_PHRASE = 40  # a longer one is often split over two lines of source
_LARGEST_FILE = 40_000_000  # bytes


def for_missing_names(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield the nearest release that has the module, name, attribute or parameter that the error misses."""
    for name in list(dict.fromkeys(_missing_names(scene)))[:_MOST_PLACES]:
        package = scene.owner_of(name.module)
        if package:
            yield from _leads(package, _bound_for_name(package, name, scene, latitude), str(name), scene, latitude)
    member = member_in(scene.error)
    if member:
        places = _places_of(member, scene)[:_MOST_PLACES]
        heirs = _class_that_fails(scene) if member.owner == "super" else [place for _, place in places]
        inherited = _foreign_bases(heirs, scene) if member.kind == "attribute" else {}
        for package, holders in (*inherited.items(), *((package, [place]) for package, place in places)):
            bound = _bound_for_member(package, holders, member, scene, latitude)
            yield from _leads(package, bound, str(member), scene, latitude)


def for_a_new_message(scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    """Yield the last release of a package that does not yet hold the error's message, since that can't raise it."""
    found = None if member_in(scene.error) else _source_of_the_message(scene)
    if not found:
        return
    file, phrase = found
    package = scene.package_of(file)
    assert package
    path = scene.below_site(file)
    top = re.split(r"[/.]", path)[0]
    lacks_it = _test(lambda tree: tree.size(path) > 0 and phrase not in tree.read(path), top, latitude)
    older = [each for each in latitude.usable(package) if parse_version(each.version) < parse_version(package.version)]
    caller = scene.caller_of(package.name)
    then = latitude.date_of(caller) if caller else ""
    of_that_day = [each for each in older if each.date and each.date <= then][-1:]
    if not file.endswith(".py") and not of_that_day:  # each look at a compiled file is a large download
        return
    oldest = of_that_day[0].version if of_that_day else "0"
    bound = _bound(lacks_it, package, f">={oldest},<{parse_version(package.version).public}", latitude)
    release = latitude.newest_within(package, bound, f"The error's message is not yet in {bound}") if bound else None
    if release:
        edit = scene.blaming(Edit(package.name, Grounds.SUSPECTED, release, bound=bound))
        yield Lead([edit], "the error's message is newer than that")


def _leads(package: Package, bound: Spec | None, what: str, scene: Scene, latitude: Latitude) -> Iterator[Lead]:
    release = latitude.newest_within(package, bound) if bound else None
    if release:
        yield Lead([scene.blaming(Edit(package.name, Grounds.ASKED, release, bound=bound))], f"it has {what}")


def _missing_names(scene: Scene) -> Iterator[Name]:
    """Yield the names that the error misses, and those that the failing package has tried in vain to import."""
    yield from (Name(cause.module, cause.symbol) for cause in scene.causes if cause.module)
    words = set(re.findall(r"\w+", scene.message.lower()))
    for name in guarded_imports(scene.failing_source):
        owner = scene.owner_of(name.module)
        is_named = name.module.partition(".")[0].lower() in words or name.symbol.lower() in words
        if owner and owner != scene.raiser and is_named and _is_absent(name, scene.modules):
            yield name
    for module, file in scene.missed:
        owner = scene.owner_of(module)
        if owner and owner != scene.raiser == scene.package_of(file) and module.partition(".")[0].lower() in words:
            yield Name(module)


def _is_absent(name: Name, modules: Modules) -> bool:
    module = modules.find(name.module)
    if not module:
        return True
    return bool(name.symbol) and not modules.find(str(name)) and modules.defines(module, name.symbol) == NO


def _places_of(member: Member, scene: Scene) -> list[tuple[Package, Name]]:
    """Return the loaded definitions that lack a member, those of the packages that the failing file imports first."""
    places = []
    for file in scene.loaded_files(scene.imported):
        package = scene.package_of(file)
        if package and file.endswith(".py"):
            module = _module_in(file, scene)
            places += [(package, Name(module, holder)) for holder in holders_in(read_text(Path(file)), member)]
    if not member.owner and member.name.startswith("__"):  # before Python 3.10, the error does not name the class
        places = [(package, place) for package, place in places if re.search(rf"\b{place.symbol}\b", _calls(scene))]
    lacking = [(package, place) for package, place in places if not supports(scene.modules, place, member)]
    near = scene.imported_by(scene.failing_source)
    return sorted(lacking, key=lambda each: (each[0] == scene.raiser, each[0] not in near))


def _class_that_fails(scene: Scene) -> list[Name]:
    """Return the package's class in whose body the error arose, if it arose in one."""
    name = scene.raiser and class_around(scene.failing_source, scene.frames[0][1])
    return [Name(_module_in(scene.frames[0][0], scene), name)] if name else []


def _foreign_bases(heirs: Sequence[Name], scene: Scene) -> dict[Package, list[Name]]:
    """Return, by package, the bases that some classes have in other packages than their own."""
    found: dict[Package, list[Name]] = {}
    for heir in heirs:
        for base in bases_of(scene.modules, heir):
            package = scene.owner_of(base.module)
            if package and package != scene.owner_of(heir.module):
                found.setdefault(package, []).append(base)
    return found


def _module_in(file: str, scene: Scene) -> str:
    return scene.below_site(file).removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _calls(scene: Scene) -> str:
    """Return the text in which the callee's name should stand: the failing file, or else the traceback."""
    return scene.failing_source or scene.outcome.output


def _bound_for_name(package: Package, name: Name, scene: Scene, latitude: Latitude) -> Spec | None:
    if not latitude.releases(package):
        return None
    try:
        return loosest_bound(package, [name], [""], latitude.catalog, scene.snapshot.facts.python or "")
    except Unreachable as error:
        latitude.unreachable = str(error)
        return None


def _bound_for_member(
    package: Package, places: Sequence[Name], member: Member, scene: Scene, latitude: Latitude
) -> Spec | None:
    def has_it(tree: Tree) -> bool:
        modules = Modules([tree], scene.snapshot.facts.python or "")
        return any(supports(modules, place, member) for place in places)

    return _bound(_test(has_it, places[0].module.partition(".")[0], latitude), package, "", latitude)


def _test(holds: Callable[[Tree], bool], top: str, latitude: Latitude) -> Callable[[Release], bool]:
    """Turn a test of some files into a test of a release. `top` is a top-level module of that release."""

    def holds_in(release: Release) -> bool:
        with latitude.catalog.tree(release, top) as tree:
            return holds(tree)

    return holds_in


def _bound(holds: Callable[[Release], bool], package: Package, versions: str, latitude: Latitude) -> Spec | None:
    releases = latitude.releases(package)
    try:
        return bound_where(holds, package, [versions], releases) if releases else None
    except Unreachable as error:
        latitude.unreachable = str(error)
        return None


def _source_of_the_message(scene: Scene) -> tuple[str, bytes] | None:
    """Return the file of a package that holds a part of the error's message, and that part.

    Python code has the innermost frame. Compiled code has none, and is looked for in what the failing file imports.
    """
    parts = re.split(r"""['"`<>()\[\]{}:]|\b\d+(?![\w-])""", scene.error.partition(": ")[2])
    phrases = [part.strip()[:_LONGEST_PHRASE].encode() for part in parts if len(part.strip()) >= _SHORTEST_PHRASE]
    if not phrases or not scene.frames:
        return None
    files = [scene.frames[0][0]] if scene.raiser else []
    near = [*scene.in_frames[:1], *scene.imported_by(scene.failing_source)]
    files += [file for file in scene.loaded_files(near) if file.endswith((".so", ".pyd"))]
    for path in map(Path, files):
        if path.is_file() and path.stat().st_size < _LARGEST_FILE:
            content = path.read_bytes()
            for phrase in phrases:
                if phrase in content:
                    return str(path), phrase
    return None
