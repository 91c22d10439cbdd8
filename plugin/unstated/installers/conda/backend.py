"""The conda backend. It runs conda, or else the mamba or micromamba that made the environment."""

from __future__ import annotations

import json
import os
import re
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping, Sequence

from unstated.base.console import command_line, megabytes
from unstated.base.errors import UnstatedError
from unstated.base.processes import query
from unstated.base.settings import UNREQUESTED, WITHOUT_RULES, as_variables
from unstated.base.storage import read_text, scratch_folder, write_atomically
from unstated.checks.trees import Folder, Tree
from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File
from unstated.facts.machine.environment import Environment, is_conda_base
from unstated.facts.machine.installed import channel_of, conda_record, history_specs
from unstated.facts.machine.leftovers import set_aside_broken_record
from unstated.facts.manifests.conda_specs import parse_conda_spec
from unstated.installers.conda.cli import conda_command, dry_run
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Installer, Release, Staged
from unstated.installers.session import Session
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import Package
from unstated.model.specs import Need, Spec
from unstated.model.versions import from_conda, minor, parse_version
from unstated.planner.plan import suppliers


class Conda:
    """An Installer. `index` lists the releases of a channel that has the index's, since that is far quicker."""

    ecosystem = CONDA_CHANNELS

    def __init__(self, session: Session, index: Installer) -> None:
        self._session, self._index, self._prefix = session, index, session.environment.prefix

    def command(self, specs: Sequence[Spec]) -> str:
        return command_line(["conda", "install", "-p", self._prefix, *self._spelled(specs)])

    def pins(self) -> list[Spec]:
        """The last word on each name in the history, and the `pinned` file."""
        session, found = self._session, []
        for texts in (history_specs(self._prefix), read_text(self._prefix / "conda-meta" / "pinned").splitlines()):
            versions = {}
            for text in texts:
                with suppress(ValueError):
                    name, versions[name], _ = parse_conda_spec(text)
            found += [session.book.names.spec(name, from_conda(version)) for name, version in versions.items()]
        return [
            spec
            for spec in found
            if session.snapshot.facts.has(spec) and session.snapshot.facts.packages[spec.name].conda_name
        ]

    def install(self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None) -> None:
        """Under a policy the specs stay out of the history, and conda is told the pins that it feels free to bend."""
        packages, movable, pins, variables = self._session.snapshot.facts.packages, None, [], {}
        if policy:
            movable = {packages[name].conda_name for name in policy.movable | policy.along if name in packages}
            others = policy.movable.intersection(packages).difference(spec.name for spec in specs)
            pins = [pin for pin in policy.pins if pin.versions and pin.name in others and packages[pin.name].conda_name]
            variables = {UNREQUESTED: "-"}
        if not self._install(specs, pins, reason, movable, [], variables):
            what = " ".join(self._spelled(specs))
            raise UnstatedError(f"conda could not install {what} {reason}\nTo see why: {self.command(specs)}")

    def add(self, specs: Sequence[Spec], reason: str) -> bool:
        """Another build of a version is let through: conda-forge's libsqlite, for one, has a build that bars ICU."""
        return self._install(specs, (), reason, (), ["--freeze-installed"], WITHOUT_RULES)

    def remove(self, packages: Sequence[Package]) -> None:
        names = [package.conda_name for package in packages]
        self._run(
            ["remove", "-y", "-p", str(self._prefix), "--force", *names], f"remove {' '.join(names)}", WITHOUT_RULES
        )

    def put_back(self, packages: Sequence[Package]) -> None:
        specs = [f"{package.conda_name}={package.version}={package.build}" for package in packages]
        arguments = ["install", "-y", "-p", str(self._prefix), *self._own_channel(), "--no-deps", *specs]
        self._run(arguments, f"put back {' '.join(specs)}", {UNREQUESTED: "-", "UNSTATED_INFER": "0"})

    def restore_files(self, package: Package, damaged: Sequence[Path]) -> None:
        """From conda's package cache."""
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
        channel = "" if package.is_wheel else channel_of(self._session.environment, package)
        if not channel:
            return self._index.releases(package)
        if channel.endswith(tuple(self._session.book.table("assumptions")["like_the_index"])):
            with suppress(Unreachable):
                listed = self._index.releases(package)
                if any(parse_version(each.version) == parse_version(package.version) for each in listed):
                    return listed
        search = ["search", "--json", "--override-channels", "-c", channel, package.conda_name]
        try:
            answer = json.loads(query(*(conda_command(self._prefix) or ["conda"]), *search, seconds=180).stdout)
            records = answer[package.conda_name] if package.conda_name in answer else answer["result"]["pkgs"]
        except (ValueError, KeyError, TypeError):
            raise Unreachable(f"conda could not list the releases of {package.conda_name}") from None
        return list({record["version"]: _release(record) for record in records if self._fits_python(record)}.values())

    @contextmanager
    def opened(self, release: Release, top: str) -> Iterator[Tree]:
        with scratch_folder() as folder:
            yield Folder(str(self.stage(release, folder).site))

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        if isinstance(wanted, Need):
            specs = suppliers([wanted], self.ecosystem, self._session.snapshot.facts, self._session.book)
            if not specs:
                raise UnstatedError(f"no conda package is known to have {wanted}")
            self._create(folder, specs)
            return Staged(folder)
        if isinstance(wanted, Spec):
            self._create(folder, [wanted, Spec("python", f"=={minor(self._session.snapshot.facts.python or '')}.*")])
            return Staged(Environment.at(folder).site, is_alone=False)
        try:
            from conda_package_handling.api import extract
        except ImportError:
            raise Unreachable("reading a conda package takes conda's own Python: use `conda unstated`") from None
        with self._session.index.downloaded(wanted.file) as path:
            extract(str(path), str(folder))
        places = ("site-packages", "lib/python*/site-packages", "Lib/site-packages")
        return Staged(next((site for place in places for site in folder.glob(place)), folder))

    def _install(
        self,
        specs: Sequence[Spec],
        pins: Sequence[Spec],
        reason: str,
        movable: Collection[str] | None,
        options: Sequence[str],
        variables: Mapping[str, str],
    ) -> bool:
        """False where conda finds no way that removes or changes only the `movable` conda packages."""
        session, conda, own = self._session, conda_command(self._prefix), self._own_channel()
        if not conda:
            return False
        variables = {**as_variables(session.book.settings), **variables}
        for channels in [["--override-channels", *own], []] if own else [[]]:  # its own alone first, not to mix them
            arguments = ["install", "-y", "-p", str(self._prefix), *options, *channels, *self._spelled([*specs, *pins])]
            answer = dry_run([*conda, *arguments], variables)
            unlinked, linked = answer.versions("UNLINK"), answer.versions("LINK")
            if answer.solved and (movable is None or all(name in movable for name, _ in unlinked - linked)):
                break
        else:
            return False
        size = megabytes(sum(record.get("size", 0) for record in answer.actions.get("FETCH", ())))
        details = [f"{len(linked)} packages", f"{size} to download"]
        for old in sorted(unlinked):
            details.append(f"replacing {' '.join(old)}{' with another build of that version' if old in linked else ''}")
        action = f"install {' '.join(self._spelled(specs))}"
        if session.begin(f"{action} with conda ({', '.join(details)}) {reason}"):
            if not session.console.confirm("Go ahead?", unattended=not is_conda_base(self._prefix)):
                raise UnstatedError(f"not installed. To do it yourself: {self.command(specs)}")
            self._run(arguments, action, variables)
        return True

    def _create(self, prefix: Path, specs: Sequence[Spec]) -> None:
        arguments = ["create", "-y", "-p", str(prefix), *self._own_channel(), *self._spelled(specs)]
        self._run(arguments, f"get {specs[0]}", {**WITHOUT_RULES, "CONDA_REGISTER_ENVS": "false"})

    def _run(self, arguments: Sequence[str], action: str, variables: Mapping[str, str]) -> None:
        session, conda = self._session, conda_command(self._prefix)
        if not conda:
            raise UnstatedError(f"found no conda to {action} with")
        log = session.runner.log("conda")
        own = {name: os.environ.get(name, "") for name in ("PATH", "CONDA_PREFIX")}  # conda runs as the user has it
        history = self._prefix / "conda-meta" / "history"
        before = read_text(history)
        done = session.runner.run([*conda, *arguments], log, {**own, **variables})
        added = read_text(history)[len(before) :]
        if UNREQUESTED in variables and " specs: " in added and "mamba" in conda[0]:  # no plugin of ours runs in it
            write_atomically(history, before + re.sub(r"(?m)^# (update|install) specs: .*\n", "", added))
        session.refresh()
        if not done:
            raise session.runner.failure(f"conda could not {action}", log)

    def _spelled(self, specs: Sequence[Spec]) -> list[str]:
        """One that is installed goes by the name that it was installed under."""
        installed = {name: package.conda_name for name, package in self._session.snapshot.facts.packages.items()}
        named = (spec._replace(written=installed.get(spec.name) or spec.written) for spec in specs)
        return list(dict.fromkeys(self.ecosystem.spell(spec, self._session.book.names) for spec in named))

    def _own_channel(self) -> list[str]:
        """conda's arguments for the channel of the environment's Python."""
        python = self._session.snapshot.facts.packages.get("python")
        channel = channel_of(self._session.environment, python) if python else ""
        return ["-c", channel] if channel else []

    def _fits_python(self, record: Mapping[str, Any]) -> bool:
        abis = [spec.split()[1] for spec in record.get("depends", ()) if spec.startswith("python_abi ")]
        return all(abi.startswith(f"{minor(self._session.snapshot.facts.python or '')}.") for abi in abis)


def _release(record: Mapping[str, Any]) -> Release:
    stamp = record.get("timestamp") or 0
    date = datetime.fromtimestamp(stamp / 1000 if stamp > 1e11 else stamp, timezone.utc).isoformat() if stamp else ""
    file = File(record["fn"], record["url"], record.get("sha256") or "", record.get("size") or 0)
    return Release(file, record["version"], date, True, CONDA_CHANNELS)
