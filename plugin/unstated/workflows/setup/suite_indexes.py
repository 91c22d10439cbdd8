"""This module asks the index that a list of test dependencies names which of the list's packages are not its own."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Sequence

from unstated.base.errors import InputError
from unstated.facts.index.client import Unreachable
from unstated.facts.manifests.entries import Option
from unstated.facts.manifests.words import is_computed
from unstated.workflows.setup.requirements import Requirements
from unstated.workflows.setup.suite import MAY_BE_PRIVATE, Wanted

_AT_ONCE = 8


def without_false_doubts(wanted: Sequence[Wanted], requirements: Requirements) -> list[Wanted]:
    """Lift the refusal of each package that its list's extra indexes lack, so that pip too would take the user's.

    An index may deny every package to those who have no login. So its answers count only if it has one of the list's.
    """
    doubted = [each for each in wanted if each.indexes and each.entry.refusal == MAY_BE_PRIVATE]
    lacked = {}
    for option in {option for each in doubted for option in each.indexes}:
        lacked[option] = _lacked_by(option, [each for each in wanted if option in each.indexes], requirements)
    cleared = {each for each in doubted if all(each.name in lacked[option] for option in each.indexes)}
    return [each._replace(entry=replace(each.entry, refusal="")) if each in cleared else each for each in wanted]


def _lacked_by(option: Option, listed: Sequence[Wanted], requirements: Requirements) -> set[str]:
    """Return the names of the listed packages that an extra index is sure to lack."""
    if option.name != "--extra-index-url" or "://" not in option.value or is_computed(option.value):
        return set()
    first, *rest = names = [*dict.fromkeys(each.name for each in listed if each.name)]
    try:
        repository = requirements.sources.of_entry(replace(listed[0].entry, index=option.value))

        def has(name: str) -> bool:
            return bool(requirements.repositories.index.files_now_at(repository.page(name), name, repository.absent))

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            answers = [has(first), *pool.map(has, rest)]  # one question is enough to find an outage
    except (Unreachable, InputError):
        return set()
    return {name for name, is_there in zip(names, answers) if not is_there} if any(answers) else set()
