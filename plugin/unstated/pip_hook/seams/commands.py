"""This module wraps `pip install` and `pip uninstall`."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any, Callable

from unstated.base.console import Console, show_messages
from unstated.base.errors import UnstatedError
from unstated.base.settings import BUILD_RECIPE, NESTED, RECORDING, UNREQUESTED, load_settings
from unstated.pip_hook.seams.check import moved_seam
from unstated.pip_hook.seams.recording import PipRecorder
from unstated.pip_hook.seams.recovering import guard_install
from unstated.rulebook import Rulebook


def wrap_command(module: Any) -> None:
    """Patch `run` of pip's install or uninstall command, whichever the module holds, to apply the rules."""
    installing = module.__name__.endswith(".install")
    command = module.InstallCommand if installing else module.UninstallCommand
    plain = command.run

    def run(self: Any, options: Any, args: Any) -> Any:
        with PipRecorder() as recorder:
            return recorder.ended_with(run_hooked(self, options, args, recorder))

    def run_hooked(self: Any, options: Any, args: Any, recorder: PipRecorder) -> Any:
        show_messages(verbose=self.verbosity > 0)
        console = Console(quiet=self.verbosity < 0)
        with ExitStack() as patches:
            try:
                after = _prepare(self, module if installing else None, options, args, console, patches, recorder)
            except UnstatedError as error:
                console.error(str(error))
                return 1
            except Exception as error:
                console.fault("pip runs without its rules", error)
                patches.close()
                after = None
            status = plain(self, options, args)
        return status or (after() if after else status)

    command.run = run


def _prepare(
    command: Any, install: Any, options: Any, args: Any, console: Console, patches: ExitStack, recorder: PipRecorder
) -> Callable[[], int] | None:
    """Patch pip for this command, and return what is to be done once it has succeeded.

    Everything is imported by now: pip forbids imports once it has begun to install.
    """
    settings = load_settings()
    if install and os.environ.get("UNSTATED_INDEX_PRECEDENCE"):  # only installers/pip/backend.py sets it
        from unstated.pip_hook.seams.precedence import follow_precedence

        follow_precedence(os.environ["UNSTATED_INDEX_PRECEDENCE"], patches)
    if settings.off and not {NESTED, UNREQUESTED, RECORDING} & os.environ.keys():  # each marks a pip of our own
        return None
    moved = moved_seam() if install else None
    if moved:
        import pip

        console.warn(
            f"pip {pip.__version__} has changed {moved}, so it runs without our rules. Afterwards: unstated fix"
        )
        return None
    if install:
        guard_install(install, options, console, patches)
        recorder.watch_install(command, install, options, patches)
    else:
        recorder.watch_uninstall()
    if settings.off:
        return None
    if BUILD_RECIPE in os.environ:
        from unstated.pip_hook.seams.building import follow_recipe

        follow_recipe(os.environ.pop(BUILD_RECIPE), patches)
        return None
    book = Rulebook(settings)
    for problem in book.problems:
        console.warn(f"{problem} (the file's rules are not applied)")
    if not install:
        from unstated.pip_hook.uninstall import after_uninstall

        return after_uninstall(book, console)
    from unstated.pip_hook.seams.installing import HookedInstall

    hooked = HookedInstall(command, install, options, book, console, patches, cleanup=recorder)
    hooked.start_ahead(args)
    recorder.is_followed = hooked.has_work_left
    return hooked.finish
