"""This module presents a file's solution to the checks for failures in use."""

from __future__ import annotations

from contextlib import contextmanager
from functools import cached_property
from typing import Hashable, Iterator, Sequence

from unstated.checks.selection import Limit, Published, Selection
from unstated.checks.survey import Survey
from unstated.checks.trees import Site, Tree
from unstated.installers.protocol import Release
from unstated.model.source import Place
from unstated.model.specs import Spec
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.mends import as_of, file_of, keep_time
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.roots import is_frozen, roots_in


class FileSelection(Selection):
    """This selection holds what a file resolves to. No package is opened until `survey` is asked for."""

    def __init__(self, context: LintContext, solution: Solution) -> None:
        self._context = context
        self._solution = solution
        self._listed: dict[str, dict[str, Release]] = {}
        self.packages = solution.packages
        self.lines = {key: [line.versions for line in lines] for key, lines in solution.lines.items()}
        self.is_frozen = is_frozen(solution)
        self.readings = context.network.evidence

    @property
    def survey(self) -> Survey:
        assert self._context.survey
        return self._context.survey

    @cached_property
    def roots(self) -> Sequence[str]:
        return roots_in(self._solution, self.survey)

    def limits_on(self, key: str) -> Sequence[Limit]:
        return [Limit(each.spec.versions, each.by.name if each.by else "") for each in self._solution.ranges_on(key)]

    def requires(self, key: str) -> Sequence[Spec]:
        return self._solution.pins[key].requires

    def identity_of(self, key: str) -> Hashable:
        return key, self._solution.pins[key].file

    def date_of(self, key: str) -> str:
        return self._solution.pins[key].date

    def releases(self, key: str) -> Sequence[Published]:
        listed = self._solution.releases(key)[::-1]
        self._listed[key] = {each.version: each for each in listed}
        return [Published(each.version, each.date, each.file.is_wheel, each.usable) for each in listed]

    @contextmanager
    def opened(self, key: str, version: str) -> Iterator[Tree]:
        assert self._context.fetcher
        release = self._listed[key][version]
        yield Site([self._context.fetcher.open(as_of(self.packages[key], release), file_of(release))])

    def requirements(self, key: str, version: str) -> Sequence[str]:
        assert self._context.fetcher
        return self._context.fetcher.requirements(self._listed[key][version].file)

    def keep_time(self) -> None:
        keep_time(self._context)

    def not_checked(self, what: str) -> None:
        self._context.not_checked(Place(self._context.manifest.source), what)

    def is_slow_to_list(self, key: str) -> bool:
        return bool(self.packages[key].conda_name)

    def is_whole(self) -> bool:
        return not self._context.network.unread

    def has_index_file(self, key: str) -> bool:
        return key in self._solution.pins and bool(self._solution.pins[key].file)
