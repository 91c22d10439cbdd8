"""This module narrows a project's code to what its environment is for. Nothing is added or tried for the rest."""

from __future__ import annotations

import re

from unstated.base.console import some_of
from unstated.checks.project.code import Code, Unread, Use, distinct
from unstated.model.module_table import ModuleTable
from unstated.workflows.setup.build_plan import BuildPlan
from unstated.workflows.setup.source_tree import Part

# What a library's documents and its copies of other people's code import is no need of the library's.
_BESIDE_A_LIBRARY = re.compile(r"(?i)(^|/)(docs?|documentation|_?vendor\w*|_?extern(als?)?|third[_-]?party)/")
_MOST_NAMED = 3


def used_code(code: Code, plan: BuildPlan, table: ModuleTable) -> Code:
    """Return the code less the tree's packages that the plan does not install, and a library's documents and copies.

    Imports of such a package's modules go too. Whatever the main code runs or may call stays.
    """
    tree = plan.tree
    installed = {*plan.left_to_the_request, *(build.part for build in plan.builds)}
    homes = {file: tree.package_around(tree.root / file) for file in {use.file for use in code.every_use}}
    in_use = {tree.at(tree.root), *installed, *(homes[use.file] for use in code.every_use if use.steers)}
    unused = [part for part in tree.parts if part.is_package and part not in in_use]
    is_a_library = any(build.mode != "in place" for build in plan.builds) or bool(plan.left_to_the_request)

    def names(parts: list[Part]) -> set[tuple[str, ...]]:
        return {words[:length] for part in parts for words in part.modules for length in range(1, len(words) + 1)}

    absent = names([part for part in unused if not tree.is_aside(part)]) - names([*filter(None, in_use)])

    def is_needless(use: Use) -> bool:
        is_absent = tuple(use.module.split(".")) in absent and not table.row(use.module)
        is_absent = is_absent or (bool(use.name) and (*use.module.split("."), use.name) in absent)
        is_beside = is_a_library and bool(_BESIDE_A_LIBRARY.search(use.file))
        return not use.steers and (homes[use.file] in unused or is_absent or is_beside)

    passed_over = [part for part in unused if part in homes.values() and not tree.is_aside(part)]
    folders = some_of([tree.name_of(part.folder) for part in passed_over], _MOST_NAMED)
    unread = [Unread(folders, "nothing that is installed needs that part of its tree", False)] if passed_over else []
    return code._replace(
        uses=distinct(use for use in code.every_use if not is_needless(use)), unread=[*code.unread, *unread]
    )
