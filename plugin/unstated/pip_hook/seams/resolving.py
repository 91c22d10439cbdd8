"""This module runs pip's own resolver, with the rules' requirements added to those of each candidate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence

import pip
from pip._internal.req.constructors import install_req_from_line
from pip._internal.resolution.resolvelib import resolver as resolver_module
from pip._internal.resolution.resolvelib.requirements import SpecifierRequirement

from unstated.model.ecosystems import PYPI
from unstated.model.facts import SOURCE, WHEEL, Facts, Package
from unstated.model.specs import Spec, canonical
from unstated.pip_hook.seams.check import patched
from unstated.pip_hook.seams.options import is_default
from unstated.planner import wording
from unstated.planner.resolution import PackageFile, Resolution, Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.model.findings import Finding
    from unstated.planner.actions import Require


class _RuleRequirement(SpecifierRequirement):  # type: ignore[misc]
    action: Require


class Resolving:
    """Resolving runs pip's resolver on one request, as asked or with the rules, and keeps the causes of a failure."""

    def __init__(
        self, resolution: Resolution, resolver: Any, roots: Sequence[Any], resolve: Callable[[list[Any]], Any]
    ) -> None:
        self._resolution = resolution
        self._resolver = resolver
        self._roots = roots
        self._resolve = resolve
        self._added: dict[str, list[Require]] = {}
        # This makes pip's own error for a failed resolve. It is called late, since making it logs the explanation.
        self.pips_error: Callable[[], Exception] | None = None
        self.causes: list[str] = []
        for root in roots:
            if root.name and root.match_markers():
                resolution.ask(Spec.parse(f"{root.name}{root.specifier}"), constraint=root.constraint)

    def as_asked(self) -> Resolved:
        """Resolve the request as pip would without us."""
        return self._read(self._resolve(list(self._roots)))

    def with_rules(self, added: Sequence[Requirement]) -> Resolved:
        """Resolve the request with the added requirements and each candidate's rules. Raise Unresolvable."""
        factory = self._resolver.factory
        describe = factory.get_installation_error
        rule_requirements = self._rule_requirements

        def get_installation_error(error: Any, constraints: Any) -> Exception:
            self.pips_error = lambda: describe(error, constraints)
            self.causes = [
                wording.cause(parent and f"{parent.name} {parent.version}", requirement.format_for_error())
                for requirement, parent in error.causes
            ]
            return Unresolvable([action for cause in error.causes for action in self._blame(*cause)])

        class Provider(resolver_module.PipProvider):  # type: ignore[misc]
            def get_dependencies(self, candidate: Any) -> Any:
                declared = super().get_dependencies(candidate)
                return rule_requirements(candidate, declared) if self._factory is factory else declared

        chosen = [
            install_req_from_line(self._text(requirement), "unstated", constraint=not requirement.required)
            for requirement in added
        ]
        with patched(resolver_module, "PipProvider", Provider), patched(
            factory, "get_installation_error", get_installation_error
        ):
            return self._read(self._resolve([*self._roots, *chosen]))._replace(added=added)

    @staticmethod
    def _text(requirement: Requirement) -> str:
        return str(requirement.spec) if requirement.required else requirement.spec.name + requirement.spec.versions

    def _rule_requirements(self, candidate: Any, declared: Any) -> Iterator[Any]:
        """Yield the requirements that rules add to a candidate, and then the candidate's `declared` ones.

        The rules' come first, after Requires-Python, since pip starts fetching for each requirement as it reads it.
        """
        if candidate.name != candidate.project_name or not self._resolution.book.rules_for(candidate.name):
            yield from declared
            return
        declared = list(declared)
        yield from (requirement for requirement in declared if requirement.name.startswith("<"))  # Requires-Python
        for action in self._resolution.edges(
            self._package(candidate), [requirement.project_name for requirement in declared]
        ):
            parent = candidate.get_install_requirement() or str(action.match.package)
            requirement = _RuleRequirement(install_req_from_line(str(action.spec), parent))
            requirement.action = action
            self._added.setdefault(action.spec.name, []).append(action)
            yield requirement
        yield from (requirement for requirement in declared if not requirement.name.startswith("<"))

    def _blame(self, requirement: Any, parent: Any) -> list[Require]:
        """Return the requirements, added by rules, that led to one cause of a conflict in pip's resolver."""
        if isinstance(requirement, _RuleRequirement):
            return [requirement.action]
        return self._added.get(parent.project_name, []) if parent else []

    def _package(self, candidate: Any) -> Package:
        """Return the package that one of pip's candidates stands for."""
        name = candidate.project_name
        installed = self._resolution.before.packages.get(name)
        requirement = candidate.get_install_requirement()
        requested = name in self._resolution.roots or bool(requirement and requirement.user_supplied)
        if candidate.is_installed and installed:
            return installed._replace(requested=requested or installed.requested)
        link = candidate.source_link
        variant = self._resolver.factory._finder.variants.get(link, "")
        origin = SOURCE if link and not link.is_wheel else WHEEL
        return Package(name, str(candidate.version), origin, requested, variant=variant)

    def _read(self, requirement_set: Any) -> Resolved:
        """Return the result of pip's last resolve in our own form."""
        candidates = {
            name: candidate
            for name, candidate in self._resolver._result.mapping.items()
            if name == candidate.project_name and not name.startswith("<")  # not an extra, nor Requires-Python
        }
        packages = {name: self._package(candidate) for name, candidate in candidates.items()}
        due = {canonical(name.partition("[")[0]) for name in requirement_set.requirements}
        arriving = frozenset(due & packages.keys())
        files = {name: file for name in arriving if (file := _file_of(candidates[name].source_link))}
        return Resolved(packages, arriving, result=requirement_set, files=files)


def obstacles_to(roots: Sequence[Any], finder: Any, facts: Facts, book: Rulebook) -> list[Finding]:
    """Return notes on the requested names that are known not to install. Call it only after pip has failed."""
    from unstated.model.obstacles import Circumstances

    asked = [
        Spec.parse(f"{root.name}{root.specifier}")
        for root in roots
        if root.name and not root.constraint and not root.original_link and root.match_markers()
    ]
    has_own_index = bool(finder.find_links) or not is_default(list(finder.index_urls))
    notes = wording.after_failure(PYPI, asked, Circumstances(facts.platform, pip.__version__, has_own_index), book)
    if facts.on("win") and not notes:
        from unstated.pip_hook.windows import builds_elsewhere

        notes = [wording.note(line) for spec in asked for line in builds_elsewhere(spec, finder, facts, book)]
    return notes


def _file_of(link: Any) -> PackageFile | None:
    """Return the file behind one of pip's links. A folder or a repository has none."""
    if not link or link.is_vcs or link.is_existing_dir():
        return None
    sha256 = link.hash if link.hash_name == "sha256" else ""
    return PackageFile(str(link.filename), link.url_without_fragment, sha256)
