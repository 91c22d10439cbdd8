"""This module lists the internals of pip that we patch or call, and checks that the running pip still has them."""

from __future__ import annotations

import importlib
import inspect
from contextlib import contextmanager
from functools import reduce
from typing import Any, Iterator

_RESOLVELIB = "resolution.resolvelib"
# Each row has a module under pip._internal, a name in that module, and the parameters that we pass or expect, in order.
SEAMS = (
    ("commands.install", "InstallCommand.run", ()),
    ("commands.install", "InstallCommand.make_resolver", ()),
    ("commands.install", "InstallCommand.get_requirements", ()),
    ("commands.install", "build", ("requirements",)),
    ("commands.install", "install_given_reqs", ("requirements",)),
    ("distributions.sdist", "SourceDistribution.prepare_distribution_metadata", ("self",)),
    ("index.package_finder", "PackageFinder.find_all_candidates", ("self", "project_name")),
    ("index.package_finder", "PackageFinder.find_best_candidate", ("self", "project_name", "specifier", "hashes")),
    ("index.package_finder", "PackageFinder.make_candidate_evaluator", ("self", "project_name", "specifier", "hashes")),
    ("index.package_finder", "PackageFinder.evaluate_links", ("self", "link_evaluator", "links")),
    ("index.package_finder", "CandidateEvaluator.compute_best_candidate", ("self", "candidates")),
    ("models.link", "Link.from_element", ("anchor_attribs", "page_url", "base_url")),
    ("req.constructors", "install_req_from_line", ("name", "comes_from")),
    ("req.req_install", "InstallRequirement.load_pyproject_toml", ("self",)),
    ("req.req_install", "InstallRequirement._set_requirement", ("self",)),
    ("utils.subprocess", "subprocess_logger.verbose", ("msg",)),
    ("wheel_builder", "_build_one", ("req",)),
    (f"{_RESOLVELIB}.resolver", "Resolver.resolve", ("self", "root_reqs", "check_supported_wheels")),
    (f"{_RESOLVELIB}.resolver", "Resolver.get_installation_order", ("self", "req_set")),
    (f"{_RESOLVELIB}.resolver", "PipProvider.get_dependencies", ("self", "candidate")),
    (f"{_RESOLVELIB}.factory", "Factory.get_installation_error", ("self", "e", "constraints")),
    (f"{_RESOLVELIB}.factory", "Factory.get_wheel_cache_entry", ("self", "link", "name")),
    (f"{_RESOLVELIB}.requirements", "SpecifierRequirement", ("ireq",)),
)


# Each row has a module, a class in it, and the attributes that the class's `__init__` must set.
ATTRIBUTES = (
    (f"{_RESOLVELIB}.factory", "Factory", ("_finder", "preparer")),
    (f"{_RESOLVELIB}.resolver", "Resolver", ("_result", "factory")),
    ("index.package_finder", "PackageFinder", ("_link_collector", "format_control")),
    (f"{_RESOLVELIB}.provider", "PipProvider", ("_factory",)),
)


def moved_seam() -> str | None:
    """Return the name of the first internal that the running pip lacks or has changed, if there is one."""
    for module, name, parameters in SEAMS:
        try:
            found: Any = reduce(getattr, name.split("."), importlib.import_module(f"pip._internal.{module}"))
        except (ImportError, AttributeError):
            return name
        if parameters and tuple(inspect.signature(found).parameters)[: len(parameters)] != parameters:
            return name
    for module, name, attributes in ATTRIBUTES:
        owner = getattr(importlib.import_module(f"pip._internal.{module}"), name, object)
        code = getattr(inspect.unwrap(owner.__init__), "__code__", None)
        for attribute in attributes:
            if not code or attribute not in code.co_names:
                return f"{name}.{attribute}"
    return None


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Replace an attribute for the length of the `with` block."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
