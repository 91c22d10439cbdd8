"""This module resolves the specs on a command line, with the rules in force and without installing."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import load_settings
from unstated.facts.index.availability import no_build
from unstated.facts.index.client import Index
from unstated.facts.index.files import releases
from unstated.facts.index.resolver import Resolver
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import host_platform
from unstated.facts.machine.installed import facts_of, on_another_platform
from unstated.facts.manifests.conda_specs import parse_conda_spec
from unstated.facts.manifests.declarations import with_requested
from unstated.facts.manifests.entries import Manifest
from unstated.facts.manifests.tool_indexes import index_variables
from unstated.model.ecosystems import ECOSYSTEMS, PYPI, Ecosystem
from unstated.model.facts import Facts
from unstated.model.obstacles import Circumstances
from unstated.model.pythons import PYTHONS, narrow_pythons, pythons_within
from unstated.model.specs import Spec, canonical
from unstated.model.versions import from_conda, intersect, minor, newest_in, parse_version
from unstated.planner import wording
from unstated.planner.actions import Refuse
from unstated.planner.cuda.stack import cuda_notes
from unstated.planner.plan import Plan
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.rulebook import Rulebook
from unstated.rulebook.schema import has_format
from unstated.workflows.plan.files import constraints_in, pips_constraints
from unstated.workflows.plan.sourced import SourcedIndex
from unstated.workflows.target import Machine, Target, sound_rulebook


class Planned(NamedTuple):
    """A planned request holds the specs, their solution, and the rules' plan for that solution."""

    specs: list[Spec]
    resolved: Resolved
    plan: Plan
    notes: list[str]
    book: Rulebook
    overruled: bool  # a rule has given way to the request
    chosen: list[Spec]  # the CUDA builds that another resolver would pass over
    pages: dict[str, str]  # the vendor's page of each chosen build that is on one, by package
    client: Index | None
    constraints: list[Spec]  # the constraints in the request's files


def resolve_request(
    texts: Iterable[str],
    installer: str,
    machine: Machine,
    target: Target,
    *,
    offline: bool,
    in_conda: bool = False,
    sourced: Sequence[Manifest] = (),
) -> Planned:
    """Resolve specs for an installer and a machine, and return the plan. Raise UnstatedError if there is no solution.

    The plan is for the environment that `target` names, or else for a new environment. With `in_conda`, the new
    environment is a conda environment.
    """
    if installer not in ECOSYSTEMS:
        raise InputError(f"--installer is {installer!r}; expected {' or '.join(ECOSYSTEMS)}")
    ecosystem = ECOSYSTEMS[installer]
    settings = load_settings()
    book = sound_rulebook(machine.over(settings))
    specs = _merged(_spec(text, ecosystem, book) for text in texts)
    environment = target.environment(quiet=True)
    index = None if offline else _index_for(sourced, environment, book)
    is_named = bool(target.name or target.prefix or target.python or target.target)
    facts = _facts_on(machine, environment, book)
    if not is_named:
        facts = facts._replace(packages={}, in_conda=in_conda or ecosystem.solves_needs)
    fixed = machine.python_version or (facts.python if is_named else None)
    python, notes = _choose_python(fixed, specs, facts, book, index, ecosystem)
    resolution = Resolution(facts._replace(python=python), book)
    for spec in specs:
        if spec.name != "python":
            resolution.ask(spec)
    entries = []
    of_settings = []
    if ecosystem is PYPI:
        entries = [entry for manifest in sourced for entry in manifest.pip]
        of_settings = pips_constraints(index)
    own = constraints_in((entry for entry in entries if entry.constraint), resolution.before)
    constraints = [*own, *constraints_in(of_settings, resolution.before)]
    for spec in constraints:
        resolution.ask(spec, constraint=True)
    resolver = Resolver(resolution, book, index, ecosystem=ecosystem)
    resolver.unseen = {canonical(entry.name) for entry in entries if entry.name and entry.location}
    # A known obstacle is told even if the resolve succeeds, since a stub such as sklearn fails only in its build.
    listed = [spec for spec in specs if spec.name not in resolver.unseen]
    obstacles = _obstacles_to(listed, facts, index, book) if ecosystem is PYPI else []
    resolved = _solve(resolution, resolver, constraints, obstacles, book)
    plan = resolution.plan(resolved)
    for refusal in plan.of(Refuse):
        raise UnstatedError(f"{refusal.shortfall(book)}\n{wording.way_out_of(refusal)}")
    overruled = resolution.overruled(resolved)
    dropped = [wording.dropped_rule_warning(each, book) for each in plan.given_up]
    found = [*cuda_notes(plan.facts, book, resolved.arriving), *overruled, *dropped]
    notes += [*resolver.notes, *resolution.detours(resolved), *(finding.message for finding in found)]
    notes += obstacles
    Console().tell(overruled)
    chosen, pages = resolver.gpu_choices(resolved)
    is_at_fault = bool(overruled) or any(each.match.package.name in resolved.packages for each in plan.given_up)
    return Planned(specs, resolved, plan, notes, book, is_at_fault, chosen, pages, index, own)


def _index_for(sourced: Sequence[Manifest], environment: Environment, book: Rulebook) -> Index:
    """Return a client for the indexes that the request's files name, or else for those of the user's settings."""
    if any(manifest.index_options() for manifest in sourced):
        return SourcedIndex(sourced, environment, book)
    return Index(book.settings.cache_dir, variables=index_variables(environment), prefix=environment.prefix)


def _facts_on(machine: Machine, environment: Environment, book: Rulebook) -> Facts:
    """Return an environment's facts as they would be on the machine that the user has described."""
    facts = facts_of(environment, book)
    if environment.project:
        facts = with_requested(facts, environment.project, book)
    if machine.platform and machine.platform != host_platform():
        return on_another_platform(facts, machine.platform, book)
    return facts


def _obstacles_to(specs: Sequence[Spec], facts: Facts, index: Index | None, book: Rulebook) -> list[str]:
    """Return a note for each spec that is known not to install with pip, with what to type instead."""
    circumstances = Circumstances(facts.platform, has_own_index=isinstance(index, SourcedIndex))
    return [finding.message for finding in wording.after_failure(PYPI, specs, circumstances, book)]


def _solve(
    resolution: Resolution, resolver: Resolver, constraints: Sequence[Spec], obstacles: Sequence[str], book: Rulebook
) -> Resolved:
    """Resolve under the rules and the user's constraints. Raise UnstatedError, with the causes, if that fails."""
    limits = [Requirement(spec, False) for spec in constraints]
    try:
        return resolution.solve(lambda added: resolver.resolve([*added, *limits])._replace(added=added))
    except Unresolvable as failure:
        if failure.actions:
            detail = "\n".join(resolver.causes)
            message = wording.conflict(failure.actions, resolution.pins, book, detail, lead="this can't work")
            raise UnstatedError(message) from None
        involved = [f"your constraints say {spec}" for spec in constraints if spec.name in resolver.culprits]
        detail = "\n".join([*resolver.causes, *involved, *obstacles])
        raise UnstatedError(f"no set of packages meets this request:\n{detail}") from None


def _merged(specs: Iterable[Spec]) -> list[Spec]:
    """Return one spec for each package. A package that is named twice gets both ranges, and the extras of both."""
    found: dict[str, Spec] = {}
    for spec in specs:
        earlier = found.setdefault(spec.name, spec)
        if earlier != spec:
            extras = [extra for each in (earlier, spec) for extra in re.findall(r"[\w.-]+", each.written)[1:]]
            written = f"{spec.name}[{','.join(dict.fromkeys(extras))}]" if extras else earlier.written
            found[spec.name] = earlier._replace(versions=intersect(earlier.versions, spec.versions), written=written)
    return list(found.values())


def _spec(text: str, ecosystem: Ecosystem, book: Rulebook) -> Spec:
    """Parse a spec in pip's spelling or in conda's. Of conda's alternative ranges, take the newest."""
    if has_format(text, "requirement"):
        spec = Spec.parse(text)
        keys = book.names.keys(spec.written)  # pytorch means torch
        is_pypis = book.rules_for(spec.name) or "[" in text or ":" in keys[0] or spec.name in keys
        return spec if is_pypis else Spec(keys[0], spec.versions)
    try:
        name, version, _ = parse_conda_spec(text)
        ranges = [from_conda(alternative) for alternative in version.split("|")]
        if not ecosystem.solves_needs and ((version.strip("*") and not all(ranges)) or "*" in name):
            raise ValueError("the index has no such versions")
    except ValueError as error:
        raise InputError(
            f"{text!r} is not a package name with an optional version range, such as 'torch>=2.1': {error}"
        ) from None
    newest = max(ranges, key=lambda versions: parse_version(newest_in(versions) or "0"))
    return book.names.spec(name, newest)


def _choose_python(
    fixed: str | None, specs: list[Spec], facts: Facts, book: Rulebook, index: Index | None, ecosystem: Ecosystem
) -> tuple[str, list[str]]:
    """Return the default Python if every spec has a build for it, or else the newest such Python, with a note."""
    pins = [spec for spec in specs if spec.name == "python"]
    known = list(dict.fromkeys([minor(facts.python or PYTHONS[0]), *PYTHONS]))
    pythons = allowed = [fixed] if fixed else pythons_within((pin.versions for pin in pins), known)
    if not pythons:
        raise InputError(f"no Python that we know of is {pins[0]}")
    lookup = Resolver(Resolution(facts, book), book, index, ecosystem=ecosystem)
    for spec in specs:
        files = lookup.files(spec.name) if spec.name != "python" and "+" not in spec.versions else []
        supported = [python for python in pythons if releases(files, facts.platform, python, spec.versions)]
        if files and index and not supported:
            raise UnstatedError(no_build(index, book, spec, facts.platform, [*map(minor, pythons)]))
        pythons = narrow_pythons(pythons, [supported])
    note = f"not all of these have a build for Python {allowed[0]}, so the plan is for {pythons[0]}"
    return pythons[0], [] if pythons[0] == allowed[0] else [note]
