"""This module lists every import of a project's code, including those of the project's own modules."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

from unstated.checks.project.main_code import MainCode, is_sure
from unstated.checks.project.references import Kind, Reach


class Imported(NamedTuple):
    """This record is one import in a file of the project."""

    file: Path
    line: int
    module: tuple[str, ...]  # a relative import starts with the folders from the project's top down
    name: str  # what it takes from the module, if that may be a module too
    is_own: bool  # it leads into the project's tree, as the tree is
    has_source: bool  # the project has a .py file for the module
    is_main: bool  # it runs when the main code starts
    is_guarded: bool


def imports_of(main: MainCode, paths: Iterable[Path]) -> Iterator[Imported]:
    """Yield the imports of the given files, without those that never run on this platform."""
    root = main.layout.root
    for path in paths:
        for each in main.files[path].references.found:
            if each.kind is not Kind.IMPORT or each.when.reach is Reach.NEVER or not each.module:
                continue
            own = main.find(path, each)
            level = len(each.module) - len(each.module.lstrip("."))
            above = path.parts[len(root.parts) : -level] if level else ()
            is_from_a_file = own and own.module and own.module.name != "__init__.py"
            yield Imported(
                path,
                each.line,
                (*above, *filter(None, each.module.split("."))),
                "" if is_from_a_file else each.name,
                is_own=bool(own),
                has_source=bool(own and own.module),
                is_main=is_sure(each) and each.when.scope in main.running.get(path, ()),
                is_guarded=each.when.reach is Reach.GUARDED,
            )
