"""This module puts off the source builds that rules affect, for a second pip to do after the install."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pip._internal.distributions.sdist import SourceDistribution
from pip._internal.exceptions import InstallationError
from pip._internal.req.req_install import InstallRequirement

from unstated._compat import Requirement
from unstated.base.console import Console
from unstated.base.storage import sha256_of
from unstated.model.specs import Need, Spec, canonical
from unstated.pip_hook.seams.check import patched
from unstated.pip_hook.seams.transcript import Transcript
from unstated.planner.resolution import Resolution
from unstated.rulebook import Rulebook


class Deferrals:
    """Deferrals are the source builds that are put off. pip gets stand-in metadata for each, and builds none."""

    def __init__(
        self,
        resolution: Resolution,
        book: Rulebook,
        console: Console,
        transcript: Transcript,
        factory: Any,
        patches: ExitStack,
        files: ExitStack,
    ) -> None:
        """Patch pip's preparing of sdists. `patches` is closed after the resolve, and `files` after the command."""
        self._resolution = resolution
        self._book = book
        self._files = files
        self._console = console
        self.failures: dict[str, str] = {}  # the end of the output of each build that is to be tried again
        self._requirements: list[Any] = []
        self._warned: set[str] = set()
        self.enabled = True
        prepare = SourceDistribution.prepare_distribution_metadata
        cached = factory.get_wheel_cache_entry

        def prepare_distribution_metadata(distribution: Any, *args: Any, **kwargs: Any) -> None:
            if self.enabled:
                self._tell_of_older_pythons(distribution.req, factory._finder)
                self._warn_of_no_msvc(distribution.req, factory._finder)
            if not (self.enabled and self._defer(distribution.req)):
                enabled = self.enabled
                self.enabled = False  # pip may install build requirements in this process
                start = len(transcript.lines)
                try:
                    prepare(distribution, *args, **kwargs)
                except InstallationError:
                    if not (enabled and self._defer(distribution.req, "\n".join(transcript.lines[start:]))):
                        raise
                finally:
                    self.enabled = enabled

        def get_wheel_cache_entry(link: Any, name: Any) -> Any:
            """Hide a cached wheel whose build a rule affects: the cache can't tell what it was built against."""
            entry = cached(link, name)
            return None if entry and resolution.may_build(*entry.link.filename.split("-")[:2]) else entry

        patches.enter_context(
            patched(SourceDistribution, "prepare_distribution_metadata", prepare_distribution_metadata)
        )
        factory.get_wheel_cache_entry = get_wheel_cache_entry

    def _tell_of_older_pythons(self, requirement: Any, finder: Any) -> None:
        """Tell the user which older Pythons have wheels for a pinned release that is about to be built from source."""
        asked = self._resolution.roots.get(canonical(requirement.name or ""))
        if not asked or requirement.original_link or not re.fullmatch(r"==[^,*]+", asked.versions):
            return
        minors = finder.pythons_with_wheels(asked.name, asked.versions)
        if minors and minors[-1] < sys.version_info.minor:
            pythons = ", ".join(f"3.{minor}" for minor in minors)
            self._console.say(
                f"{asked} has wheels for Python {pythons}, and is compiled for this one. "
                "`unstated setup` makes an environment with the Python of a project's own day"
            )

    def _warn_of_no_msvc(self, requirement: Any, finder: Any) -> None:
        """Warn before a source build that compiles, if this is a Windows with no compiler.

        pip goes on, since some packages do without their extensions.
        """
        from unstated.facts.machine.sources import is_compiled

        if os.name != "nt" or not is_compiled(Path(requirement.unpacked_source_directory)):
            return
        from unstated.pip_hook.windows import without_a_compiler

        facts = self._resolution.before
        name = canonical(requirement.name or "")
        if name not in self._warned and not facts.host_has(Need("cc")):
            self._warned.add(name)
            spec = None if requirement.original_link else Spec(name, str(requirement.specifier))
            self._console.warn(without_a_compiler(requirement.link.filename, spec, finder, facts, self._book))

    def in_order(self, resolver: Any, requirement_set: Any) -> list[Any]:
        """Return the deferred requirements that the resolve has chosen, each after those that it depends on."""
        if not self._requirements:
            return []
        # pip takes the graph apart as it orders it, and has yet to do so for its own install.
        with patched(resolver, "_result", resolver._result._replace(graph=resolver._result.graph.copy())):
            ordered = resolver.get_installation_order(requirement_set)
        return [requirement for requirement in ordered if any(requirement is known for known in self._requirements)]

    def takes_over(self, name: str, link: Any, output: str) -> bool:
        """Return whether the executor should retry a build that failed with this output, and print any known cause."""
        from unstated.checks.symptoms import LONGEST_OUTPUT, cure_of, diagnose, explanation, of_its_day
        from unstated.pip_hook.review import is_obtainable_for

        book = self._book
        facts = self._resolution.before
        causes = diagnose(output, book, facts, building=True) if book.settings.infer else []
        released = getattr(link, "upload_time", None)
        if book.settings.infer and released and not causes:
            causes = of_its_day(output, released.isoformat(), book, facts.python)
        usable = [cause for cause in causes if is_obtainable_for(cure_of(cause), facts, book)]
        if usable:
            self.failures[name] = output[-LONGEST_OUTPUT:]
            self._console.say(f"the build of {name} failed, and will be tried again. {usable[0].message}")
        elif causes:
            self._console.error(f"the build of {name} failed. {explanation(causes[0], book)}")
        return bool(usable)

    def _defer(self, requirement: Any, failure: str | None = None) -> bool:
        """Defer a source build until after the install, if it qualifies, and return whether it was deferred.

        Without `failure`, a build qualifies if a rule may affect it. With `failure`, the output of a failed build, it
        qualifies if the error has a known cure.
        """
        from unstated.facts.machine.sources import read_project

        project = read_project(Path(requirement.unpacked_source_directory))
        name = requirement.name or project.name or self._book.package_at(requirement.link.url)
        if not name:
            return False
        if failure is None:
            is_due = self._resolution.may_build(name, project.version)
        else:
            is_due = self.takes_over(canonical(name), requirement.link, failure)
        if not is_due:
            return False
        folder = Path(self._files.enter_context(tempfile.TemporaryDirectory()), f"{name.replace('-', '_')}.dist-info")
        folder.mkdir()
        (folder / "METADATA").write_text(project._replace(name=name).metadata(), encoding="utf-8")
        requirement.metadata_directory = str(folder)
        if not requirement.name:
            requirement._set_requirement()
        self._requirements.append(requirement)
        return True


def journal_entry(requirement: Any, version: str, options: Any, hashed: bool) -> dict[str, Any]:
    """Return the journal's entry for a deferred build, which tells the second pip how to get the same source."""
    link = requirement.link
    name = canonical(requirement.name)
    source = [f"{name}=={version}"]
    if requirement.editable:
        source = ["-e", link.file_path] if link.is_file else ["-e", link.url, "--src", os.path.abspath(options.src_dir)]
    elif requirement.original_link or hashed:
        checked = hashed and requirement.local_file_path  # pip has held this file to the user's hashes
        source = [f"{link.url_without_fragment}#sha256={sha256_of(Path(checked))}" if checked else link.url]
    for key, values in (requirement.config_settings or {}).items():
        listed = [values] if isinstance(values, str) else values
        source += [f"--config-settings={key}={value}" for value in listed]
    return {
        "package": name,
        "version": version,
        "source": source if options.build_isolation else [*source, "--no-build-isolation"],
        "requested": bool(requirement.user_supplied),
        "extras": sorted(requirement.extras),
        "complete": not options.ignore_dependencies and not hashed,
    }


def follow_recipe(text: str, patches: ExitStack) -> None:
    """Patch the pip that runs a deferred build, so that it adds the build requirements in the JSON `text`.

    Those under `requires` are added to the package's own. Those under `stand_ins` replace the package's own
    requirements of the same name.
    """
    recipe = json.loads(text)
    load = InstallRequirement.load_pyproject_toml
    first: list[Any] = []

    def load_pyproject_toml(requirement: Any) -> None:
        load(requirement)
        first.append(requirement)
        if requirement is first[0] and requirement.pyproject_requires is not None:
            own = [
                line
                for line in requirement.pyproject_requires
                if canonical(Requirement(line).name) not in recipe["stand_ins"]
            ]
            requirement.pyproject_requires = [*own, *recipe["requires"], *recipe["stand_ins"].values()]

    patches.enter_context(patched(InstallRequirement, "load_pyproject_toml", load_pyproject_toml))
