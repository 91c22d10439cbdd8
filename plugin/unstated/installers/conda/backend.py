"""This backend installs with conda, or else with the mamba or micromamba that made the environment."""

from __future__ import annotations

import os
import re
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable, Collection, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import command_line, megabytes
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended
from unstated.base.settings import UNREQUESTED, WITHOUT_RULES, as_variables
from unstated.base.storage import read_text, scratch_folder, write_atomically
from unstated.checks.trees import Folder, Tree
from unstated.facts.index.client import Unreachable
from unstated.facts.machine.environment import Environment, conda_records, is_conda_base
from unstated.facts.machine.history.glance import history_file
from unstated.facts.machine.installed import history_specs
from unstated.facts.machine.installed_files import channel_of, conda_record
from unstated.facts.machine.leftovers import set_aside_broken_record
from unstated.facts.manifests.conda_specs import parse_conda_spec
from unstated.installers.conda.answers import Transaction
from unstated.installers.conda.cli import CondaCli, Run, channel_options
from unstated.installers.conda.restoring import explicit, located, restore_specs
from unstated.installers.conda_records import Record
from unstated.installers.failures import InstallerFailure, NoSolution
from unstated.installers.pip.backend import Pip
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Backend, Fetched, Release, Staged
from unstated.installers.rattler.driver import Rattler, Request, write_history
from unstated.installers.runner import without_retry
from unstated.installers.session import Session
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import Package
from unstated.model.history import Installed
from unstated.model.specs import Need, Spec
from unstated.model.versions import from_conda, minor, parse_version
from unstated.planner.actions import Match
from unstated.planner.effects import suppliers


class _Solved(NamedTuple):
    """This holds the transaction from a successful dry run, and the specs, options and variables of that run."""

    transaction: Transaction
    specs: Sequence[str]
    options: Sequence[str]
    variables: Mapping[str, str]


class Conda(Backend):
    """Conda is the Installer of a conda environment's own packages.

    Where a channel has the same releases as the Python index, a package's releases are listed from the index, by pip's
    backend, since that is far quicker.
    """

    ecosystem = CONDA_CHANNELS

    def __init__(self, session: Session) -> None:
        self._session = session
        self._index = Pip(session)
        self._prefix = session.environment.prefix

    @classmethod
    def owns(cls, session: Session) -> bool:
        return True

    def create(self, python: str) -> None:
        """Create the environment with Python and pip. py-rattler does this, so the machine needs no conda."""
        specs = [f"python {python}.*", "pip"]
        Rattler(self._session.runner).create(self._prefix, Request(specs))
        write_history(self._prefix, specs)

    def command(self, specs: Sequence[Spec]) -> str:
        return command_line(["conda", "install", "-p", self._prefix, *self._spelled(specs)])

    def pins(self) -> list[Spec]:
        """Return the latest spec for each installed conda package in the history, and those of the `pinned` file."""
        facts = self._session.snapshot.facts
        pinned = read_text(self._prefix / "conda-meta" / "pinned").splitlines()
        found = []
        for texts in (history_specs(self._prefix), pinned):
            versions = {}
            for text in texts:
                with suppress(ValueError):
                    parsed = parse_conda_spec(text)
                    versions[parsed.name] = parsed.version
            found += [self._session.book.names.spec(name, from_conda(version)) for name, version in versions.items()]
        return [spec for spec in found if facts.has(spec) and facts.packages[spec.name].conda_name]

    def install(
        self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None, causes: Sequence[Match] = ()
    ) -> None:
        """Install the specs with conda.

        With a `policy`, the specs are not recorded in conda's history. The user's pins on the packages that may change
        version are then passed as specs too, since conda may relax a pin that is only in the history.
        """
        movable = None
        pins = []
        variables = {}
        if policy:
            packages = self._session.snapshot.facts.packages
            movable = {packages[name].conda_name for name in policy.movable if name in packages}
            others = policy.movable.intersection(packages).difference(spec.name for spec in specs)
            pins = [pin for pin in policy.pins if pin.versions and pin.name in others and packages[pin.name].conda_name]
            variables[UNREQUESTED] = "-"
        try:
            solved = self._solve([*specs, *pins], [], movable, variables)
        except InstallerFailure as failure:
            what = " ".join(self._spelled(specs))
            message = f"conda could not install {what} {reason}\nTo see why: {self.command(specs)}"
            raise type(failure)(message, cause=failure.cause, output=failure.output) from None
        self._carry_out(solved, specs, reason)

    def add(self, specs: Sequence[Spec], reason: str, causes: Sequence[Match] = ()) -> bool:
        """Add programs and libraries, and return False if an installed package would have to change its version.

        Another build of the same version is let through: conda-forge's libsqlite, for one, has a build that bars ICU.
        """
        try:
            solved = self._solve(specs, ["--freeze-installed"], (), WITHOUT_RULES)
        except InstallerFailure:
            return False
        self._carry_out(solved, specs, reason)
        return True

    def remove(self, packages: Sequence[Package]) -> None:
        names = [package.conda_name for package in packages]
        self._change(
            f"remove {' '.join(names)}", WITHOUT_RULES, lambda conda, run: conda.remove(self._prefix, names, run)
        )

    def put_back(self, packages: Sequence[Package]) -> None:
        specs = [f"{package.conda_name}={package.version}={package.build}" for package in packages]
        options = [*channel_options(self._own_channels()), "--no-deps"]
        self._change(
            f"put back {' '.join(specs)}",
            {UNREQUESTED: "-", "UNSTATED_INFER": "0"},
            lambda conda, run: conda.install(self._prefix, specs, run, options),
        )

    def fetch_again(self, packages: Sequence[Installed], folder: Path) -> list[Fetched]:
        conda = CondaCli.find(self._prefix)
        if not conda:
            raise UnstatedError("no conda or mamba was found")
        found = []
        for package in packages:
            try:
                found.append(located(conda, package))
            except UnstatedError as error:
                raise UnstatedError(f"{package} can no longer be had: {error}") from None
        lines = explicit(found, self._session.book.settings)
        try:
            if lines:
                self._change("get all the files", WITHOUT_RULES, lambda conda, run: conda.fetch(lines, run))
        except UnstatedError as error:
            raise UnstatedError(without_retry(error)) from None
        return [*map(Fetched, found)]

    def exchange(self, gone: Sequence[Installed], fetched: Sequence[Fetched]) -> None:
        """Remove the packages, and then link the others, since a later removal could take files that they share.

        In base, conda may not run without a package that is to go, so only the package's record is dropped there.
        """
        packages = [each.package for each in fetched]
        present = {record.name: record for record in conda_records(self._prefix)}
        names = [package.name for package in gone if package.name in present]
        earlier = read_text(history_file(self._prefix))
        if names and not (packages and is_conda_base(self._prefix)):
            self._change(
                f"remove {' '.join(names)}", WITHOUT_RULES, lambda conda, run: conda.remove(self._prefix, names, run)
            )
        # conda would not link again a package that it has a record of, and mamba would keep the record of another.
        again = [each for each in packages if present.get(each.name) == (each.name, each.version, each.build)]
        conda = CondaCli.find(self._prefix)
        self.forget([*gone, *(again if conda and conda.runs_plugins else packages)], 0)
        if packages:
            lines = explicit(packages, self._session.book.settings)
            variables = {**WITHOUT_RULES, "CONDA_PATH_CONFLICT": "clobber"}
            self._change(
                "put the earlier packages back", variables, lambda conda, run: conda.link(self._prefix, lines, run)
            )
        restore_specs(self._prefix, earlier, gone, packages)

    def forget(self, packages: Sequence[Installed], since: int) -> None:
        names = {package.name for package in packages}
        for path in (self._prefix / "conda-meta").glob("*-*-*.json*"):  # conda renames what it unlinks to NAME.c~
            if path.name.rsplit("-", 2)[0] in names:
                path.unlink()
        self._session.refresh()

    def restore_files(self, package: Package, damaged: Sequence[Path]) -> None:
        """Write a package's damaged files again, from conda's package cache."""
        environment = self._session.environment
        extracted = Path(conda_record(environment, package).get("extracted_package_dir", ""))
        for path in damaged:
            inside = [Path("site-packages", path.relative_to(environment.site)), path.relative_to(self._prefix)]
            sources = [extracted / each for each in inside if extracted.is_absolute() and (extracted / each).exists()]
            if not sources:
                raise UnstatedError(
                    f"{path} was overwritten. Type: conda install --force-reinstall {package.conda_name}"
                )
            write_atomically(path, sources[0].read_bytes(), like=sources[0])

    def recover(self) -> None:
        if not self._session.dry_run:
            set_aside_broken_record(self._prefix, self._session.console)
            self._session.refresh()

    def releases(self, package: Package) -> list[Release]:
        """Return the releases of a package that suit the environment's Python.

        Raise Unreachable if none can be listed.
        """
        channel = "" if package.is_wheel else channel_of(self._session.environment, package)
        if not channel:
            return self._index.releases(package)
        if channel.endswith(tuple(self._session.book.assumptions.like_the_index)):
            with suppress(Unreachable):
                listed = self._index.releases(package)
                if any(parse_version(each.version) == parse_version(package.version) for each in listed):
                    return listed
        conda = CondaCli.find(self._prefix)
        records = conda.search(channel, package.conda_name) if conda else None
        if records is None:
            raise Unreachable(f"conda could not list the releases of {package.conda_name}")
        by_version = {record.version: record.file for record in records if self._fits_python(record)}
        return [Release(file, version, file.uploaded, True, CONDA_CHANNELS) for version, file in by_version.items()]

    @contextmanager
    def opened(self, release: Release, top: str) -> Iterator[Tree]:
        with scratch_folder() as folder:
            yield Folder(str(self.stage(release, folder).site))

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        if isinstance(wanted, Need):
            specs = suppliers([wanted], self.ecosystem, self._session.snapshot.facts, self._session.book)
            if not specs:
                raise UnstatedError(f"no conda package is known to have {wanted}")
            self._create_scratch(folder, specs)
            return Staged(folder)
        if isinstance(wanted, Spec):
            self._create_scratch(
                folder, [wanted, Spec("python", f"=={minor(self._session.snapshot.facts.python or '')}.*")]
            )
            return Staged(Environment.at(folder).site, is_alone=False)
        try:
            from conda_package_handling.api import extract
        except ImportError:
            raise Unreachable("reading a conda package takes conda's own Python: use `conda unstated`") from None
        with self._session.index.downloaded(wanted.file) as path:
            extract(str(path), str(folder))
        places = ("site-packages", "lib/python*/site-packages", "Lib/site-packages")
        return Staged(next((site for place in places for site in folder.glob(place)), folder))

    def _create_scratch(self, prefix: Path, specs: Sequence[Spec]) -> None:
        """Create a scratch environment from the channel of the real environment's Python, with no rules in force."""
        spelled = self._spelled(specs)
        options = channel_options(self._own_channels())
        self._change(
            f"get {specs[0]}",
            {**WITHOUT_RULES, "CONDA_REGISTER_ENVS": "false"},
            lambda conda, run: conda.create(prefix, spelled, run, options),
        )

    def _solve(
        self,
        specs: Sequence[Spec],
        options: Sequence[str],
        movable: Collection[str] | None,
        variables: Mapping[str, str],
    ) -> _Solved:
        """Find a way to install the specs in which only `movable` packages move, or any if that is None.

        The channel of the environment's Python is tried alone first, so that channels are not mixed without need.
        Raise InstallerFailure if there is no such way.
        """
        conda = CondaCli.find(self._prefix)
        if not conda:
            raise InstallerFailure("found no conda")
        spelled = self._spelled(specs)
        variables = {**as_variables(self._session.book.settings), **variables}

        def solve(options: Sequence[str]) -> _Solved:
            transaction = conda.solve_install(self._prefix, spelled, options, variables)
            if movable is not None and not transaction.moved.issubset(movable):
                raise NoSolution("conda would move other packages", blamed=sorted(transaction.moved))
            return _Solved(transaction, spelled, options, variables)

        if own := self._own_channels():
            with suppress(InstallerFailure):
                return solve([*options, *channel_options(own, overrides=True)])
        return solve(options)

    def _carry_out(self, solved: _Solved, specs: Sequence[Spec], reason: str) -> None:
        """Announce a solved install of these specs, ask the user to confirm it, and run it.

        If nobody can be asked, the install goes ahead by default, except in conda's base environment.
        """
        session = self._session
        action = f"install {' '.join(self._spelled(specs))}"
        if not session.begin(f"{action} with conda ({_summary(solved.transaction)}) {reason}"):
            return
        if not session.console.confirm("Go ahead?", unattended=not is_conda_base(self._prefix)):
            raise UnstatedError(f"not installed. To do it yourself: {self.command(specs)}")
        self._change(
            action, solved.variables, lambda conda, run: conda.install(self._prefix, solved.specs, run, solved.options)
        )

    def _change(self, action: str, variables: Mapping[str, str], command: Callable[[CondaCli, Run], Ended]) -> None:
        """Run a conda command with a log, refresh the session, and raise UnstatedError if the command has failed."""
        session = self._session
        conda = CondaCli.find(self._prefix)
        if not conda:
            raise UnstatedError(f"found no conda to {action} with")
        log = session.runner.log("conda")
        # conda runs as in the user's shell, and not in the activated environment that it changes.
        unactivated = {name: os.environ.get(name, "") for name in ("PATH", "CONDA_PREFIX")}
        history = self._prefix / "conda-meta" / "history"
        before = read_text(history)
        done = command(conda, lambda argv: session.runner.run(argv, log, {**unactivated, **variables}))
        added = read_text(history)[len(before) :]
        if UNREQUESTED in variables and " specs: " in added and not conda.runs_plugins:
            write_atomically(history, before + re.sub(r"(?m)^# (update|install) specs: .*\n", "", added))
        session.refresh()
        if not done:
            raise session.runner.failure(f"conda could not {action}", log)

    def _spelled(self, specs: Sequence[Spec]) -> list[str]:
        """Return the specs in conda's syntax, using the conda name of each package that conda has installed."""
        installed = {name: package.conda_name for name, package in self._session.snapshot.facts.packages.items()}
        named = (spec._replace(written=installed.get(spec.name) or spec.written) for spec in specs)
        return list(dict.fromkeys(self.ecosystem.spell(spec, self._session.book.names) for spec in named))

    def _own_channels(self) -> list[str]:
        """Return the channel that the environment's Python is from, as a list that is empty if that is unknown."""
        python = self._session.snapshot.facts.packages.get("python")
        channel = channel_of(self._session.environment, python) if python else ""
        return [channel] if channel else []

    def _fits_python(self, record: Record) -> bool:
        abis = [spec.split()[1] for spec in record.depends if spec.startswith("python_abi ")]
        return all(abi.startswith(f"{minor(self._session.snapshot.facts.python or '')}.") for abi in abis)


def _summary(transaction: Transaction) -> str:
    """Describe a transaction by its size and by the packages that it replaces."""
    details = [f"{len(transaction.linked)} packages", f"{megabytes(transaction.download_size)} to download"]
    for old in sorted(transaction.unlinked):
        replacement = "" if old.name in transaction.moved else " with another build of that version"
        details.append(f"replacing {old.name} {old.version}{replacement}")
    return ", ".join(details)
