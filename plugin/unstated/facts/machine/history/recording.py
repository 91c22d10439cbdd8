"""This module records a command as one entry of an environment's history, with all that its children change.

A failure to record never stops the command: the next look then finds its changes, as made without us.
"""

from __future__ import annotations

import os
import shutil
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from unstated.base.console import Console
from unstated.base.errors import InputError, NewerFormatError
from unstated.base.state import STATE_FOLDER, SetupFiles
from unstated.base.storage import scratch_folder
from unstated.facts.machine.environment import Environment, fix_command
from unstated.facts.machine.history.contents import Origins
from unstated.facts.machine.history.glance import has_history, history_files
from unstated.facts.machine.history.look import Look, timestamp
from unstated.facts.machine.history.running import Running
from unstated.facts.machine.history.store import Store
from unstated.model.history import Actor, Ending


class Recording:
    """A recording follows one command. Set `ending` to "failed" if the command fails without an exception."""

    def __init__(self) -> None:
        self.ending: Ending = "done"
        self.requested: Sequence[str] = ()  # the specs that the user has named, such as `pandas` or `numpy<2`


@contextmanager
def recording(
    environment: Environment, actor: Actor, command: Sequence[str], *, is_creation: bool = False
) -> Iterator[Recording]:
    """Record what the block changes in an environment as one entry, even if it fails or is killed.

    Inside another recording of the same environment, also a parent process's, the changes go into that one's entry.
    `is_creation` means that the command has only just made the environment, so that all in it has come with it.
    """
    result = Recording()
    if Running.around(environment) or not has_history(environment):
        yield result
        return
    if actor in ("pip", "conda", "exec") and environment.state_files.rolling_back.exists():
        Console().warn(f"a rollback was interrupted. To finish it: {fix_command(environment)}")
    store = Store(history_files(environment))
    running = Running(store.files.running / _new_name())
    with ExitStack() as stack:
        is_started = False
        with _harmlessly(), store.locked() as is_writable:
            if is_writable:
                is_creation = is_creation and not store.files.state.exists()
                if not is_creation:
                    _catch_up(environment, store)
                stack.enter_context(running.start(_header(actor, command, is_creation=is_creation)))
                is_started = True
        if is_started:
            stack.callback(_close, environment, store, running, result)
            running.announce(environment.prefix)
            stack.callback(running.withdraw)
        try:
            yield result
        except BaseException as error:
            result.ending = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            raise


def catch_up(prefix: Path) -> None:
    """Record what has changed without us in the environment at a prefix, if there is one, before it is rebuilt."""
    from unstated.facts.machine.history.reading import History  # a hooked pip has no use for it

    with _harmlessly(), suppress(InputError):
        History(Environment.at(prefix))


@contextmanager
def recording_rebuild(prefix: Path, command: Sequence[str]) -> Iterator[None]:
    """Record as one entry that the block makes the environment at `prefix` anew, if it succeeds.

    The history of the former environment, which `setup` has moved aside, is carried over.
    """
    with scratch_folder() as scratch:
        running = Running(scratch / _new_name())
        with running.start(_header("setup", command, is_creation=False)):
            running.announce(prefix)
            try:
                yield
            finally:
                running.withdraw()
        with _harmlessly():
            environment = Environment.at(prefix)
            store = Store(history_files(environment))
            former = SetupFiles(prefix).earlier / STATE_FOLDER / store.files.folder.name
            shutil.rmtree(store.files.folder, ignore_errors=True)
            if former.is_dir():
                shutil.copytree(former, store.files.folder)
            running.note(is_creation=not store.state())
            _close(environment, store, running, Recording())


def note_origins(environment: Environment, origins: Origins) -> None:
    """Tell the recording, if there is one, where the releases that are about to be installed come from."""
    if origins:
        _note(environment, {"origins": origins})


def note_fix(environment: Environment, rule_ids: Sequence[str]) -> str:
    """Tell the recording that a repair has put these rules in force. Return its id, or "" if there is none."""
    return _note(environment, {"fixed": rule_ids})


def note_continuation(environment: Environment, entry_id: str) -> None:
    """Tell the recording that its command finishes the work of an earlier one, which was interrupted."""
    _note(environment, {"continues": entry_id})


def recording_id(environment: Environment) -> str:
    """Return the id that this command's entry will have, or "" if the command is not being recorded."""
    running = Running.around(environment)
    return running.id if running else ""


def _note(environment: Environment, fields: Mapping[str, object]) -> str:
    running = Running.around(environment)
    if not running:
        return ""
    with suppress(OSError):
        running.note(**fields)
    return running.id


def _new_name() -> str:
    """Return a name for a command's file that no other has, and that sorts by time."""
    return f"{time.time_ns():x}{os.urandom(2).hex()}.jsonl"


def _header(actor: Actor, command: Sequence[str], *, is_creation: bool) -> dict[str, object]:
    return {"time": timestamp(time.time()), "actor": actor, "command": [*command], "is_creation": is_creation}


def _catch_up(environment: Environment, store: Store) -> None:
    look = Look(environment, store)
    look.catch_up()
    look.save()


def _close(environment: Environment, store: Store, running: Running, result: Recording) -> None:
    if not running.path.exists():  # the command has deleted the environment
        return
    with _harmlessly(), store.locked():
        running.note(requested=result.requested)
        look = Look(environment, store)
        look.close(running, result.ending)
        look.save()


@contextmanager
def _harmlessly() -> Iterator[None]:
    """Turn a failure to keep the history into a warning. A full or read-only disk is left to the command to report."""
    try:
        yield
    except OSError:
        pass
    except NewerFormatError as error:
        Console().warn(f"this is not added to the history: {error}")
    except Exception as error:
        Console().fault("this is not added to the history", error)
