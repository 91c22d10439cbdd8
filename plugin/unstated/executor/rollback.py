"""This module returns an environment to an earlier state, and finishes a return that was interrupted.

Every file is fetched before the first change. The marker then holds all that the rest needs, and each step can be
repeated, so a later run does them all again, with no network. docs/files.md gives the marker's format.
"""

from __future__ import annotations

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Collection, Iterable, Mapping, NamedTuple, Sequence

from unstated.base.console import some_of
from unstated.base.errors import UnstatedError
from unstated.base.storage import write_atomically
from unstated.executor import outputs, steps
from unstated.executor.run import execute
from unstated.executor.shims import write_shims
from unstated.facts.distributions.archives import as_installed
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.contents import contents_of, name_of, origin_key
from unstated.facts.machine.history.ownership import paths_of, unowned
from unstated.facts.machine.history.recording import note_continuation, note_origins, recording_id
from unstated.installers import backend_of, side_prefixes
from unstated.installers.protocol import Backend, Fetched
from unstated.installers.session import Session
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI
from unstated.model.history import Installed, PackageChange
from unstated.model.scope import Scope

_WHERE_FILES_ARE_SOUGHT = (
    "A file is sought where it came from. pip's indexes and PIP_FIND_LINKS=FOLDER may supply a copy of a wheel.\n"
    "No password is stored, so a private index or channel must be in your pip or conda settings."
)


class Rollback(NamedTuple):
    """A rollback says what must change for an environment to be as it was before an entry of its history."""

    number: int  # of that entry
    changes: Sequence[PackageChange]  # each from the present package to the earlier one
    files: Mapping[str, str | None]  # the earlier text of each of our rule files that has changed
    lifted: Sequence[str]  # the rules that an `unstated fix` has put in force since
    entries: Sequence[str]  # the ids of the entries that are taken back


class _Work(NamedTuple):
    """This is a rollback whose files are at hand, as its marker holds it."""

    rollback: Rollback
    fetched: Sequence[Fetched]
    outgoing: Mapping[str, Sequence[str]]  # the files of each present package that is to go, by its key
    entry: str  # the id of the command that began it
    is_placed: bool = False  # whether the packages are back, so that only the executor's work may be left

    def save(self, environment: Environment) -> None:
        """Write the marker."""
        changes = [[each and each.as_json() for each in change] for change in self.rollback.changes]
        fetched = [{**each._asdict(), "package": each.package.as_json()} for each in self.fetched]
        rollback = {**self.rollback._asdict(), "changes": changes}
        environment.state_files.rolling_back.write(**{**self._asdict(), "rollback": rollback, "fetched": fetched})

    @classmethod
    def load(cls, environment: Environment) -> _Work | None:
        """Return what the marker holds, or None if there is no sound marker."""
        fields = environment.state_files.rolling_back.read()
        try:
            pairs = fields["rollback"]["changes"]
            changes = [PackageChange(*(each and Installed.from_json(each) for each in pair)) for pair in pairs]
            rollback = Rollback(**{**fields["rollback"], "changes": changes})
            fetched = [Fetched(**{**row, "package": Installed.from_json(row["package"])}) for row in fields["fetched"]]
            return cls(rollback, fetched, dict(fields["outgoing"]), fields["entry"], fields["is_placed"])
        except (KeyError, TypeError, ValueError, AttributeError):
            return None


def interrupted(environment: Environment) -> Rollback | None:
    """Return the rollback that has begun its changes and has not ended, if there is one."""
    work = _Work.load(environment)
    return work.rollback if work else None


def is_placed(environment: Environment) -> bool:
    """Return whether an unfinished rollback has got as far as to put all its packages back."""
    work = _Work.load(environment)
    return bool(work and work.is_placed)


def roll_back(session: Session, rollback: Rollback) -> None:
    """Carry out a rollback. The caller holds the lock, records the command, and then calls `clean_up`.

    Raise UnstatedError, with nothing changed, if a file can't be had.
    """
    environment = session.environment
    unfinished = _Work.load(environment)
    folder = environment.state_files.fetched / (recording_id(environment) or "files")
    fetched: list[Fetched] = []
    try:
        for is_conda in (True, False):
            if any(change.package.is_conda == is_conda for change in rollback.changes):
                wanted = _of(is_conda, (change.after for change in rollback.changes))
                fetched += _backend(session, is_conda).fetch_again(wanted, folder)
    except BaseException as error:
        shutil.rmtree(folder if unfinished else folder.parent, ignore_errors=True)
        if isinstance(error, UnstatedError):
            raise UnstatedError(f"nothing was changed, since {error}\n{_WHERE_FILES_ARE_SOUGHT}") from None
        raise
    present = filter(None, (change.before for change in rollback.changes))
    outgoing = {each.key: [*map(str, paths_of(environment, each))] for each in present}
    if unfinished:
        for key, paths in (*unfinished.outgoing.items(), ("", _incoming(environment, unfinished))):
            outgoing[key] = [*outgoing.get(key, ()), *paths]
    work = _Work(rollback, fetched, outgoing, recording_id(environment))
    since = _began(environment) if unfinished else None
    work.save(environment)
    _carry_out(session, work, since)


def resume(session: Session) -> None:
    """Finish the rollback that was interrupted, if there is one. The caller then calls `clean_up`."""
    environment = session.environment
    work = _Work.load(environment)
    if work and session.begin(f"finish the rollback to before install {work.rollback.number}, which was interrupted"):
        note_continuation(environment, work.entry)
        _carry_out(session, work if work.is_placed else _without_the_users(session, work), _began(environment))


def clean_up(environment: Environment) -> None:
    """Delete the fetched files and the marker, unless they are needed to put the packages back."""
    work = _Work.load(environment)
    if not work or work.is_placed:
        shutil.rmtree(environment.state_files.fetched, ignore_errors=True)
        environment.state_files.rolling_back.clear()


def _began(environment: Environment) -> int:
    return environment.state_files.rolling_back.path.stat().st_mtime_ns


def _without_the_users(session: Session, work: _Work) -> _Work:
    """Leave out of an interrupted rollback each package of which the user has installed a third version since."""
    now = contents_of(session.environment, {}, {})
    theirs = set()
    for change in work.rollback.changes:
        package = now.get(change.package.key)
        if package and package.version not in [each.version for each in change if each]:
            session.console.warn(f"{package} has been installed since, and is left as it is")
            theirs.add(package.key)
    changes = [change for change in work.rollback.changes if change.package.key not in theirs]
    fetched = [each for each in work.fetched if each.package.key not in theirs]
    return work._replace(rollback=work.rollback._replace(changes=changes), fetched=fetched)


def _carry_out(session: Session, work: _Work, since: int | None) -> None:
    """Put the packages and the rule files back, and run the executor. `since` is when an interrupted run began."""
    origins = {
        origin_key(each.name, each.version): {name: getattr(each, name) for name in ("url", "sha256", "listed_at")}
        for each in _of(False, (each.package for each in work.fetched if not each.source))
    }
    note_origins(session.environment, origins)
    if not work.is_placed:
        if since is not None:
            _clear_away(session, work, since)
        _place(session, work)
        _verify(session, work)
        _restore_rules(session, work.rollback)
        work._replace(is_placed=True).save(session.environment)
    deferred = {
        package.name: {
            "package": package.name,
            "version": package.version,
            "requested": package.requested,
            "source": source,
        }
        for package, _, source in work.fetched
        if source
    }
    names = (change.name for change in work.rollback.changes)
    scope = session.scope
    session.scope = Scope.of_install(key for name in names for key in (name, *session.book.names.keys(name)))
    try:
        session.refresh()
        execute(session, deferred)
    finally:
        session.scope = scope
        session.refresh()


def _clear_away(session: Session, work: _Work, since: int) -> None:
    """Make the packages that an interrupted run may have left half written count as not installed."""
    for is_conda in (True, False):
        own = [change for change in work.rollback.changes if change.package.is_conda == is_conda]
        if own:
            _backend(session, is_conda).forget([change.package for change in own], since)
    # A part of pip would be taken for all of it. conda's files stay for now, since conda may run on them.
    outgoing = [path for key, paths in work.outgoing.items() if not key.startswith("conda:") for path in paths]
    _delete_unowned(session, [*outgoing, *_incoming(session.environment, work)])


def _incoming(environment: Environment, work: _Work) -> list[str]:
    """Return the files that the fetched wheels put into site-packages."""
    names = []
    for each in work.fetched:
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(each.location) as wheel:
            names += wheel.namelist()
    return [str(environment.site / as_installed(name)) for name in names]


def _place(session: Session, work: _Work) -> None:
    """Exchange the packages. pip's go first and come last, since they may lie over conda's."""
    changes = work.rollback.changes
    pips = [change for change in changes if not change.package.is_conda]
    has_conda = len(pips) < len(changes)
    leaving = [change.name for change in pips if not change.after or (has_conda and change.name != "pip")]
    _take_out(session, leaving)
    if has_conda:
        gone = _of(True, (change.before for change in changes if not change.after))
        _backend(session, True).exchange(gone, [each for each in work.fetched if each.package.is_conda])
        session.environment = Environment.at(session.environment.prefix)._replace(project=session.environment.project)
        session.refresh()
        covered = [each.package for each in work.fetched if each.package.is_overwritten]
        _take_out(session, {name_of(folder) for each in covered for folder in each.provides} - {"pip"}, of_conda=True)
    wheels = [each for each in work.fetched if each.location and not each.package.is_conda]
    if wheels:
        _backend(session, False).exchange([], wheels)
    _delete_unowned(session, [path for paths in work.outgoing.values() for path in paths])


def _take_out(session: Session, names: Collection[str], *, of_conda: bool = False) -> None:
    """Have pip or uv remove those of the named packages that they have installed, or else conda's of these names."""
    present = names if of_conda else contents_of(session.environment, {}, {})
    packages = [Installed(name, "") for name in sorted(names) if name in present]
    if packages:
        _backend(session, False).exchange(packages, [])


def _delete_unowned(session: Session, paths: Sequence[str]) -> None:
    """Delete those of the outgoing packages' files that an interrupted installer has left, and that nobody else has."""
    outputs.remove(session.environment, unowned(session.environment, map(Path, paths)))
    session.refresh()


def _verify(session: Session, work: _Work) -> None:
    """Raise UnstatedError unless the packages are the earlier ones, except for those that the executor is to build."""
    now = contents_of(session.environment, {}, {})
    to_build = {each.package.key for each in work.fetched if each.source}
    wrong = []
    for change in work.rollback.changes:
        found, wanted = now.get(change.package.key), change.after
        if not found or not wanted:
            is_right = found is wanted
        elif wanted.is_conda:
            is_right = (found.version, found.build) == (wanted.version, wanted.build)
        else:  # an editable package is whatever its folder now holds
            is_right = found.version == wanted.version or wanted.is_editable
        if not is_right and change.package.key not in to_build:
            wrong.append(change.name)
    if wrong:
        raise UnstatedError(f"the installers have not put back {some_of(wrong)}\nTo retry: {session.runner.retry}")


def _restore_rules(session: Session, rollback: Rollback) -> None:
    """Put back our rule files, and take back what a fix has made for packages that stay, as `fix --undo` would."""
    environment, book = session.environment, session.book
    files = environment.state_files
    for name, text in rollback.files.items():
        path = environment.state / name
        if path != files.declined and path.parent != files.rules:
            continue
        if text:
            write_atomically(path, text)
        else:
            path.unlink(missing_ok=True)
            book.retract(path.stem)
    book.enter(environment.state)
    session.refresh()
    lifted = {match.rule.id for match in session.snapshot.plan.matches}.intersection(rollback.lifted)
    if lifted:
        write_atomically(files.declined, "\n".join(sorted(book.declined | lifted)))
        book.enter(environment.state)
        session.refresh()
    dropped = [*rollback.lifted, *(Path(name).stem for name, text in rollback.files.items() if not text)]
    steps.forget_gone(session, dropped)
    side_prefixes(session).prune(without=dropped)
    write_shims(session, without=dropped)
    fixes: list[dict[str, Any]] = files.fixes.read().get("mends", [])
    kept = [fix for fix in fixes if fix.get("entry") not in rollback.entries or fix.get("revisions")]
    if kept != fixes:
        files.fixes.write(mends=kept)


def _of(is_conda: bool, packages: Iterable[Installed | None]) -> list[Installed]:
    return [package for package in packages if package and package.is_conda == is_conda]


def _backend(session: Session, is_conda: bool) -> Backend:
    return backend_of(session, CONDA_CHANNELS if is_conda else PYPI)
