"""This module offers conda's solver the packages that only PyPI has, as a record for each wheel and Python."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

from conda.base.context import context
from conda.core.package_cache_data import PackageCacheData
from conda.models.channel import Channel
from conda.models.records import PackageRecord

from unstated.base.console import megabytes
from unstated.base.errors import UnstatedError
from unstated.base.storage import channel_url
from unstated.conda_plugin.command import Command
from unstated.conda_plugin.repack import repack
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import File, abi_tag, applicable, releases
from unstated.model.facts import PYPI_CHANNEL, REPACKED
from unstated.model.pythons import PYTHONS
from unstated.model.specs import Spec
from unstated.model.versions import from_conda, repodata_spec
from unstated.planner.guards import record as new_record


class Stubs:
    """Stubs makes conda records that stand for wheels.

    A wheel's requirements are read only once the solver has chosen the wheel, and until then its record has none.
    """

    def __init__(self, command: Command, platform: str, specs: Sequence[Any]) -> None:
        self._command = command
        self._platform = platform
        self._asked = {spec.name: Spec(spec.name, from_conda(str(spec.version or ""))) for spec in specs}
        self.index = Index(command.book.settings.cache_dir, offline=context.offline)
        self._channel = command.book.settings.cache_dir / PYPI_CHANNEL
        self._wheels: dict[str, list[tuple[File, str]]] = {}
        self._offered: dict[tuple[str, str, str], File] = {}
        self._requirements: dict[tuple[str, str], list[str]] = {}

    def records(self, listed: set[str], adopted: Sequence[Any]) -> list[dict[str, Any]]:
        """Return the records to offer for the `listed` names, and for the `adopted` packages, which came from PyPI.

        Each PyPI-only package that these depend on is added to `listed`.
        """
        found = {
            (r.name, r.version, r.build): {**_fields(r), "depends": list(r.depends), "constrains": list(r.constrains)}
            for r in adopted
        }
        installed = {record.name for record in adopted}
        pending = sorted(listed)
        while pending:
            name = pending.pop()
            try:
                wheels = self._wheels_of(name)
            except Unreachable as error:
                if name not in installed:
                    raise
                self._command.console.warn(f"{name} stays as it is: {error}")
                wheels = self._wheels[name] = []
            for file, python in wheels:
                record = self._record(file, python)
                key = (record["name"], record["version"], record["build"])
                found.setdefault(key, record)
                self._offered[key] = file
                more = {spec.split()[0] for spec in record["depends"]} & self._command.book.pypi_only - listed
                listed |= more
                pending += more
        # A tracked feature makes every solver prefer a channel's own package, whatever the channel priority.
        # It would also make them prefer an installed release to any update, so an installed package gets none.
        return [r if r["name"] in installed else {**r, "track_features": "unstated"} for r in found.values()]

    def _wheels_of(self, name: str) -> list[tuple[File, str]]:
        """Return each wheel of a package that suits the platform, with a Python that the wheel is for."""
        if name not in self._wheels:
            wheels = [file for file in self.index.files(name) if file.is_wheel]
            self._wheels[name] = [(f, python) for python in PYTHONS for f in releases(wheels, self._platform, python)]
            for file, _ in self._wheels[name]:
                known = self.index.known_requirements(file)
                if known is not None:
                    self._requirements[name, file.version] = known
            likely = (
                file for file, _ in self._wheels[name] if self._asked.get(name, Spec(name)).contains(file.version)
            )
            self._learn(next(likely, None))
        return self._wheels[name]

    def _learn(self, file: File | None) -> bool:
        """Read a wheel's requirements, and return whether they were unknown until now."""
        if file is None or (file.name, file.version) in self._requirements:
            return False
        self._requirements[file.name, file.version] = self.index.requirements(file)
        return True

    def _record(self, file: File, python: str) -> dict[str, Any]:
        """Return the conda record that stands for a wheel on one Python."""
        depends = [f"python {python}.*"]
        if file.glibc:
            depends.append(f"__glibc >={file.glibc}")
        for spec in applicable(self._requirements.get((file.name, file.version), ()), self._platform, python):
            depends.append(repodata_spec(self._command.book.names.conda(spec), spec.versions))
        digits = python.replace(".", "")
        compiled = any(tag.abi.startswith("cp") for tag in file.tags)
        return new_record(
            file.name,
            file.version,
            build=f"{REPACKED}{digits}_{file.sha256[:7] or 0}",
            build_number=int(python.partition(".")[2]),  # prefers the newer Python
            depends=depends,
            constrains=[f"python_abi {python}.* *_{abi_tag(python)}"] if compiled else [],
            noarch="python",
            size=file.size,
        )

    def were_complete(self, records: Iterable[Any]) -> bool:
        """Return whether the solver knew the requirements of every wheel that it chose, and read any that it lacked."""
        learned = [self._learn(self._offered.get((each.name, each.version, each.build))) for each in records]
        return not any(learned)

    def adopt(self, record: Any, installed: Mapping[str, Any]) -> Any:
        """Return a copy of a wheel's record that points to our permanent channel of repacked wheels.

        If the same version and build is installed already, return the installed record instead.
        """
        same = installed.get(record.name)
        if same and (same.version, same.build) == (record.version, record.build):
            return same
        folder = f"{channel_url(self._channel)}/{self._platform}"
        filename = f"{record.name}-{record.version}-{record.build}.conda"
        depends = {"depends": record.depends, "constrains": record.constrains}
        return PackageRecord(
            **_fields(record),
            **depends,
            channel=Channel(folder),
            subdir=self._platform,
            fn=filename,
            url=f"{folder}/{filename}",
        )

    def repack(self, record: Any) -> None:
        """Download a record's wheel and repack it at the record's URL, unless that conda package is there already."""
        path = self._channel / self._platform / record.fn
        if path.exists() or (
            context.offline and any(cached.is_extracted for cached in PackageCacheData.query_all(record))
        ):
            return
        self.records({record.name}, ())
        file = self._offered.get((record.name, record.version, record.build))
        if not file:
            raise UnstatedError(f"the index no longer has the wheel of {record.name} {record.version}")
        size = f" ({megabytes(file.size)})" if file.size else ""
        self._command.console.say(f"fetching {file.filename}{size} and repacking it for conda")
        index = {
            **_fields(record),
            "depends": list(record.depends),
            "constrains": list(record.constrains),
            "subdir": self._platform,
        }
        try:
            with self.index.downloaded(file) as wheel:
                repack(wheel, index, Path(path))
        except OSError as error:
            raise UnstatedError(
                f"can't write {path}: {error.strerror}. UNSTATED_CACHE_DIR chooses another place."
            ) from None


def _fields(record: Any) -> dict[str, Any]:
    return {
        "noarch": "python",
        **{name: getattr(record, name) for name in ("name", "version", "build", "build_number", "size")},
    }
