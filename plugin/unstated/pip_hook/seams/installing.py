"""One hooked `pip install`: its resolver, the builds that are put off, and the hand-off at the end."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pip._internal.exceptions import InstallationError, PipError

from unstated.console import Console
from unstated.errors import UnstatedError
from unstated.machine.environment import Environment
from unstated.model.specs import canonical
from unstated.pip_hook.handoff import hand_off
from unstated.pip_hook.install import Install, Resolved
from unstated.pip_hook.seams.building import Deferrals, journal_entry
from unstated.pip_hook.seams.check import patched
from unstated.pip_hook.seams.resolving import Resolving
from unstated.planner import wording
from unstated.planner.search import Unresolvable
from unstated.reconcile.work import has_work
from unstated.rulebook import Rulebook
from unstated.storage import sha256_of


class Hooked:
    def __init__(self, command: Any, module: Any, options: Any, book: Rulebook, console: Console, patches: ExitStack) -> None:
        self._options, self._book, self._console, self._patches = options, book, console, patches
        self._handoff: tuple[Any, ...] | None = None
        self._deferred: list[Any] = []
        make_resolver = command.make_resolver

        def make_hooked_resolver(*args: Any, **kwargs: Any) -> Any:
            resolver = make_resolver(*args, **kwargs)
            if hasattr(resolver, "factory"):
                plain = resolver.resolve
                resolver.resolve = lambda roots, *a, **k: self._resolve(resolver, roots, lambda r: plain(r, *a, **k))
            else:
                console.warn("the legacy resolver runs without our rules. Afterwards: unstated fix")
            return resolver

        command.make_resolver = make_hooked_resolver
        for name in ("build", "install_given_reqs"):
            patches.enter_context(patched(module, name, self._without_deferred(getattr(module, name))))

    def _without_deferred(self, function: Any) -> Any:
        def call(requirements: Any, *args: Any, **kwargs: Any) -> Any:
            return function([r for r in requirements if not any(r is d for d in self._deferred)], *args, **kwargs)

        return call

    def _resolve(self, resolver: Any, roots: Any, plain: Any) -> Any:
        with ExitStack() as patches:
            try:
                return self._resolve_with_rules(resolver, roots, plain, patches)
            except UnstatedError as error:
                raise InstallationError(f"unstated: {error}") from None
            except (PipError, OSError):
                raise
            except Exception as error:
                if self._options.verbose > 1:
                    raise
                self._console.warn(f"pip runs without its rules, after an internal error: {error!r}")
        self._deferred, self._handoff = [], None
        getattr(resolver.factory, "_link_candidate_cache", {}).clear()  # some may hold our stand-in metadata
        return plain(roots)

    def _resolve_with_rules(self, resolver: Any, roots: Any, plain: Any, patches: ExitStack) -> Any:
        options, factory = self._options, resolver.factory
        foreign = {"python": ".".join(map(str, [*options.python_version, 0][:3]))} if options.python_version else {}
        runs_here = not (foreign or options.platforms or options.root_path)
        install = Install(Environment.current(self._scheme()), self._book, self._console, foreign)
        resolving = Resolving(install, resolver, roots, plain)
        deferrals = Deferrals(install, factory, patches, self._patches)
        deferrals.enabled = runs_here
        hashed = bool(factory.preparer.require_hashes)
        if options.ignore_dependencies or hashed:
            resolved = resolving.as_asked()
            if not options.ignore_dependencies:
                self._refuse_unhashed(install, resolved, factory._finder)
        else:
            try:
                resolved = install.solve(resolving.with_rules)
            except Unresolvable as failure:
                if not failure.demands and resolving.pips_error:
                    raise resolving.pips_error() from None
                raise UnstatedError(wording.conflict(failure.demands, install.pins, self._book, "\n".join(resolving.causes))) from None
        plan = install.review(resolved, with_dependencies=not options.ignore_dependencies, runs_here=runs_here)
        self._deferred = [requirement for requirement in resolved.result.requirements.values() if requirement in deferrals]
        entries = [journal_entry(r, resolved.packages[canonical(r.name)].version, options, hashed) for r in self._deferred]
        if not options.dry_run and (entries or has_work(install.environment, plan)):
            if runs_here:
                deferred = {entry["package"]: entry for entry in entries}
                changed = resolved.arriving | install.roots.keys()
                self._handoff = (install.environment, self._console, changed, deferred, self._settings(factory._finder))
            elif any(match.rule.steps or match.rule.shims for match in plan.matches):
                self._console.warn("some packages need more than their files; run `unstated fix` where they will be used")
        return resolved.result

    def _scheme(self) -> list[str]:
        options = self._options
        for flag, folder in (("--target", options.target_dir), ("--prefix", options.prefix_path)):
            if folder:
                return [flag, os.path.abspath(folder)]
        return ["--user"] if options.use_user_site else []

    def _refuse_unhashed(self, install: Install, resolved: Resolved, finder: Any) -> None:
        demands = install.broken(resolved)
        if not demands:
            return
        lines = ["nothing was changed: in hash mode nothing can be added, and the result would not work."]
        lines += [f"  {wording.shortfall(demand, self._book)}" for demand in demands]
        lines.append("Put these lines into the file, with those of their own requirements, in place of any for the same packages:")
        for name in dict.fromkeys(demand.spec.name for demand in demands):
            specs = [demand.spec for demand in demands if demand.spec.name == name]
            found = [c for c in finder.find_all_candidates(name) if all(spec.admits(str(c.version)) for spec in specs)]
            version = max((c.version for c in found if not c.version.is_prerelease and not c.link.is_yanked), default=None)
            hashes = sorted({_hash_of(c.link) for c in found if c.version == version} - {""})
            lines.append(" \\\n    --hash=".join([f"{name}=={version}", *hashes]) if version else str(specs[0]))
        raise UnstatedError("\n".join([*lines, f"Then try again, {wording.lifting(d.match for d in demands)}"]))

    def _settings(self, finder: Any) -> dict[str, str]:
        """Where this install looked, requirements files included, for the pips that reconcile starts."""
        options = self._options
        indexes = list(finder.index_urls)
        links = [link if "://" in link else Path(link).absolute().as_uri() for link in finder.find_links]
        settings = {
            "PIP_INDEX_URL": "".join(indexes[:1]),
            "PIP_EXTRA_INDEX_URL": " ".join(indexes[1:]),
            "PIP_NO_INDEX": "" if indexes else "1",
            "PIP_FIND_LINKS": " ".join(links),
            "PIP_TRUSTED_HOST": " ".join(finder.trusted_hosts),
            "PIP_CERT": options.cert and os.path.abspath(options.cert),
            "PIP_CLIENT_CERT": options.client_cert and os.path.abspath(options.client_cert),
            "PIP_PROXY": options.proxy,
            "PIP_NO_CACHE_DIR": "" if options.cache_dir else "1",
            "PIP_BREAK_SYSTEM_PACKAGES": "1" if options.override_externally_managed else "",
            "UNSTATED_NO_DEPS": "1" if options.ignore_dependencies else "",
        }
        return {name: value for name, value in settings.items() if value}

    def finish(self) -> int:
        return hand_off(*self._handoff) if self._handoff else 0


def _hash_of(link: Any) -> str:
    if link.is_file and not link.hash:
        return f"sha256:{sha256_of(Path(link.file_path))}"
    return f"{link.hash_name}:{link.hash}" if link.hash else ""
