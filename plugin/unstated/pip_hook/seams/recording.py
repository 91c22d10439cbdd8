"""This module adds a `pip install` or `pip uninstall` to the history, with the source of each file."""

from __future__ import annotations

import json
import os
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Callable

from unstated.base.settings import BUILD_RECIPE
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.glance import is_up_to_date
from unstated.model.specs import canonical
from unstated.pip_hook.seams.check import patched
from unstated.pip_hook.seams.recovering import scheme_of

if TYPE_CHECKING:
    from unstated.facts.machine.history.recording import Recording


class PipRecorder(ExitStack):
    """This stack holds the recordings of one pip command, which end when it is left."""

    def __init__(self) -> None:
        super().__init__()
        self._recordings: list[Recording] = []
        self._requested: list[str] = []
        self._begin_install: Callable[[Any], None] = lambda requirements: None
        self.is_followed: Callable[[], bool] = lambda: True  # whether a process of ours goes on when pip has ended

    def watch_install(self, command: Any, install: Any, options: Any, patches: ExitStack) -> None:
        """Begin to record when pip is about to write, since only then has it settled where to."""
        if options.dry_run or options.target_dir or options.prefix_path or options.root_path:
            return
        plain = install.install_given_reqs
        plain_requirements = command.get_requirements
        plain_resolver = command.make_resolver
        is_our_build = BUILD_RECIPE in os.environ

        def get_requirements(*args: Any, **kwargs: Any) -> Any:
            found = plain_requirements(*args, **kwargs)
            named = (each for each in found if each.name and each.match_markers())
            self._requested = [f"{canonical(each.name)}{each.specifier}" for each in named]
            return found

        def make_resolver(*args: Any, **kwargs: Any) -> Any:
            resolver = plain_resolver(*args, **kwargs)
            plain_order = resolver.get_installation_order

            def get_installation_order(*args: Any, **kwargs: Any) -> Any:  # pip forbids imports soon after this
                order = plain_order(*args, **kwargs)
                environment = Environment.current(scheme_of(options))
                if order or self.is_followed() or not is_up_to_date(environment, self._requested):
                    self._prepare(environment, is_our_build=is_our_build)
                return order

            resolver.get_installation_order = get_installation_order
            return resolver

        def install_given_reqs(requirements: Any, *args: Any, **kwargs: Any) -> Any:
            self._begin_install(requirements)
            return plain(requirements, *args, **kwargs)

        patches.enter_context(patched(command, "get_requirements", get_requirements))
        patches.enter_context(patched(command, "make_resolver", make_resolver))
        patches.enter_context(patched(install, "install_given_reqs", install_given_reqs))

    def _prepare(self, environment: Environment, *, is_our_build: bool) -> None:
        """Import what records an install. An install that leaves the history as it is does without that."""
        from unstated.facts.machine.history.recording import note_origins

        def begin_install(requirements: Any) -> None:
            self._begin(environment)
            note_origins(environment, _origins(requirements, environment, is_our_build=is_our_build))

        self._begin_install = begin_install

    def watch_uninstall(self) -> None:
        """Begin to record in each place that pip may remove a package from."""
        default = Environment.current()
        of_user = Environment.current(["--user"])
        self._begin(default)
        if of_user.site in default.sites:
            self._begin(of_user)

    def ended_with(self, status: Any) -> Any:
        """Note whether pip has failed, by its exit status, and return that status."""
        for each in self._recordings:
            each.ending = "failed" if status else "done"
        return status

    def _begin(self, environment: Environment) -> None:
        from unstated.facts.machine.history.recording import recording

        begun = self.enter_context(recording(environment, "pip", ["pip", *sys.argv[1:]]))
        begun.requested = self._requested
        self._recordings.append(begun)


def _origins(requirements: Any, environment: Environment, *, is_our_build: bool) -> dict[str, dict[str, Any]]:
    """Return the source of each wheel that is about to be installed. A rollback has noted those of its own files."""
    from unstated.facts.machine.history.contents import origin_key

    origins = {}
    fetched = environment.state_files.fetched.as_uri()
    for requirement in requirements:
        with suppress(AttributeError, TypeError, ValueError):  # as for `setup.py develop`, which has no wheel
            name, version, *_ = os.path.basename(requirement.local_file_path).split("-")
            download = json.loads(requirement.download_info.to_json())  # the same in every pip, unlike its attributes
            page = requirement.link.comes_from
            if not download["url"].startswith(fetched):
                origins[origin_key(name, version)] = {
                    "url": download["url"] if "archive_info" in download else "",
                    "sha256": download.get("archive_info", {}).get("hashes", {}).get("sha256", ""),
                    "listed_at": str(getattr(page, "url", page) or ""),
                    "is_built_by_us": is_our_build,
                }
    return origins
