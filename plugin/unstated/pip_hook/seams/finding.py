"""This module makes pip's finder offer the CUDA builds that fit the machine, also from the vendors' indexes."""

from __future__ import annotations

import re
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Iterable

from pip._internal.exceptions import PipError
from pip._internal.models.link import Link
from pip._vendor import requests

from unstated.base.console import Console
from unstated.facts.machine.host import subdir_of
from unstated.model.facts import Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains
from unstated.pip_hook.seams.check import patched
from unstated.pip_hook.seams.options import is_default
from unstated.planner.resolution import Resolution
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.model.cuda_rows import VendorIndex

_WHEEL = r"-([^-]+)(?:-\d[^-]*)?-cp3(\d+)-[^-]+-([^-]+)\.whl"
_TIMEOUT = 5  # seconds; pip's own, with its retries, would hold the install up for minutes


class Finder:
    """A finder stands in for the PackageFinder that the factory of pip's resolver uses."""

    def __init__(self, finder: Any, resolution: Resolution, book: Rulebook, console: Console) -> None:
        self._finder = finder
        self._resolution = resolution
        self._book = book
        self._console = console
        self._pages: dict[str, list[tuple[Package, Any]]] = {}
        self._down: set[str] = set()
        self.variants: dict[Any, str] = {}  # the CUDA variant of each link that came from a vendor
        self.indexes: dict[Any, str] = {}  # the vendor's page that each such link came from

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_best_candidate(self, project_name: str, specifier: Any = None, hashes: Any = None) -> Any:
        """Return pip's best candidate, chosen among the CUDA builds that fit if the package has such builds."""
        name = canonical(project_name)
        if not self._book.cuda.is_chosen_by_us(name) or hashes:
            return self._finder.find_best_candidate(project_name, specifier, hashes)
        found = [(Package(name, str(c.version)), c) for c in self._finder.find_all_candidates(project_name)]
        spec = Spec(name, str(specifier or ""))
        offered = self._resolution.cuda_filter.choose(spec, found, self._list, lambda candidate: candidate.link.url)
        return self._finder.make_candidate_evaluator(project_name, specifier, hashes).compute_best_candidate(offered)

    def origins(self, requirements: Iterable[Any]) -> list[str]:
        """Return a message for each of pip's requirements that comes from a vendor's index."""
        return [
            f"takes {r.name} from its vendor index, {self.indexes[r.link]}"
            for r in requirements
            if r.link in self.indexes
        ]

    def pythons_with_wheels(self, name: str, versions: str, platform: str = "") -> list[int]:
        """Return the minor numbers of the Pythons for which a range has wheels, the oldest first.

        With `platform`, a conda subdir, only its wheels count. This asks the indexes again, so call it only for a
        package that is about to be compiled, or that pip has not found.
        """
        found = set()
        for index in self._finder.index_urls:
            address = f"{index.rstrip('/')}/{name}/"
            with suppress(OSError, ValueError, PipError):
                tags = filter(None, (re.search(_WHEEL, link.filename) for link in self._links(address)))
                fitting = (tag for tag in tags if not platform or subdir_of(tag[3]) == platform)
                found |= {int(tag[2]) for tag in fitting if contains(versions, tag[1])}
        return sorted(found)

    def releases_with_wheels(self, name: str) -> list[str]:
        """Return the final releases that have a wheel for this Python and platform, the newest first."""
        found = (each for each in self._finder.find_all_candidates(name) if each.link.is_wheel)
        versions = {each.version for each in found if not (each.link.is_yanked or each.version.is_prerelease)}
        return [str(version) for version in sorted(versions, reverse=True)]

    def _list(self, index: VendorIndex, name: str, variant: str) -> list[tuple[Package, Any]] | None:
        """Return the candidates of one variant on a vendor's index, or None if that index can't or may not be asked."""
        from unstated.planner.cuda.vendors import Vendors, unreachable

        indexes = list(self._finder.index_urls)
        vendors = Vendors(self._book.settings.mirrors, not indexes, is_default(indexes))
        address = vendors.address(index, variant, package=name)
        if not address or index.name in self._down:
            return None
        if address not in self._pages:
            try:
                links = self._links(address)
                found = self._finder.evaluate_links(self._finder.make_link_evaluator(name), links)
            except (OSError, ValueError, PipError) as error:  # PipError: no dates, under --uploaded-prior-to
                self._down.add(index.name)
                self._console.warn(unreachable(index, f"can't read {address} ({type(error).__name__})"))
                return None
            self.variants.update({candidate.link: variant for candidate in found})
            self.indexes.update({candidate.link: address for candidate in found})
            self._pages[address] = [(Package(name, str(c.version), variant=variant), c) for c in found]
        return self._pages[address]

    def _links(self, address: str) -> list[Any]:
        """Return the links on an index page, asked for with pip's own session but with no retries."""
        from unstated.facts.index.anchors import anchors_in

        session = self._finder._link_collector.session
        page = f"{address}index.html" if address.startswith("file:") else address
        with ExitStack() as patches:
            if hasattr(session.get_adapter(page), "max_retries"):
                patches.enter_context(
                    patched(session.get_adapter(page), "max_retries", requests.adapters.Retry(0, read=False))
                )
            response = session.get(
                page, timeout=_TIMEOUT, headers={"Accept": "text/html", "Cache-Control": "max-age=0"}
            )
        if response.status_code in (403, 404):
            return []
        response.raise_for_status()
        anchors, base = anchors_in(response.text, response.url)
        links = (Link.from_element(anchor, response.url, base) for anchor in anchors)
        return [link for link in links if link]
