"""This module writes the lock's lines from which plain pip or uv installs the same files as an attempt did."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple, Sequence
from urllib.parse import quote, urlsplit, urlunsplit

from unstated.base.console import without_secrets
from unstated.facts.index.client import local_path
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repository, other_than
from unstated.facts.machine.installed import source_of
from unstated.facts.machine.installed_files import DistInfo
from unstated.facts.manifests.origins import is_public
from unstated.installers.addresses import portable, relative
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.origins import Origin
from unstated.model.facts import Package
from unstated.model.specs import canonical
from unstated.model.versions import parse_version
from unstated.workflows.setup.attempt import Attempt
from unstated.workflows.setup.own_pip import PIP


class _Line(NamedTuple):
    """A line locks one package."""

    text: str
    hashes: Sequence[str] = ()
    repository: Repository | None = None  # the repository that pip must search for the package


class PipLines:
    """This class makes a lock's pip part: options and requirements in `lines`, and what those omit in `remarks`."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._repositories = attempt.requirements.repositories
        self._project = attempt.project.folder
        self.remarks: list[str] = []
        origins = [*map(self._origin_of, self._packages())]
        listed = [each for each in origins if not each.pin.location]
        self._named = self._to_name([each.repository for each in listed if each.repository])
        self._repositories.fetch(each.pin.name for each in listed if len(self._named) > 1)
        found = [self._located(each) if each.pin.location else self._listed(each) for each in origins]
        if attempt.own_build:
            self.remarks += attempt.own_build.remarks
            found += map(_Line, attempt.own_build.lock_lines)
        # pip takes hashes for all lines or for none.
        with_hashes = any(each.hashes for each in origins) and all(line.hashes for line in found)
        texts = [" ".join([each.text, *(f"--hash={h}" for h in each.hashes if with_hashes)]) for each in found]
        self.lines = [*self._options(), *texts] if texts else []

    def _packages(self) -> Iterator[Package]:
        """Yield the packages to lock, without the project itself, whose name may be another package's on an index."""
        session = self._attempt.session
        others = self._attempt.by_hand | self._attempt.own_names
        if PIP not in self._attempt.resolved:  # it is only the environment's own tool
            others.add(PIP)
        for name, package in sorted(session.snapshot.owners.packages.items()):
            if not package.conda_name and name in session.snapshot.metadata_folders and name not in others:
                yield package

    def _origin_of(self, package: Package) -> Origin:
        """Return where a package came from. Look that up now if a rule's step or a repair has installed it."""
        origin = self._attempt.origins.get(package.name)
        version = parse_version(package.version)
        if origin and (origin.pin.location or parse_version(origin.pin.version) == version):
            return origin
        *editable, source = source_of(self._attempt.session.environment, package)
        if "://" in source:
            return Origin(Pin(package.name, package.version, (), source, bool(editable)))
        listing = sorted(self._repositories.listing(package.name).items(), key=lambda item: not item[0].is_default)
        for repository, files in listing:
            same = [file for file in files if parse_version(file.version) == version and file.suits(*self._target())]
            if same:
                return Origin(Pin(package.name, package.version, same), repository)
        return Origin(Pin(package.name, package.version))

    def _to_name(self, used: Sequence[Repository]) -> list[Repository]:
        """Return the repositories that the lock names in its options: those in use, and the default index.

        The default index is also needed for builds. An index that is limited to certain packages is never named, since
        it would then serve all packages. An index from the user's settings is not named if that would hide the
        credentials that the settings give for it. The lock names that index's files by URL instead.
        """
        shared = [each for each in self._repositories.shared if each.is_private or not _has_a_secret(each.written)]
        return [each for each in shared if each.is_default or any(each.is_at(other.address) for other in used)]

    def _options(self) -> Iterator[str]:
        """Yield the lock's option lines: its indexes, find-links pages, trusted hosts and binary formats."""
        simple = [each for each in self._named if each.kind == "simple"]
        first = next((each for each in simple if each.is_default), simple[-1] if simple else None)
        if all(each.kind != "simple" for each in self._repositories.shared):
            yield "--no-index"
        for each in sorted(self._named, key=lambda each: each is not first):
            if each is first:
                option = "--index-url"
            elif each in simple:
                option = "--extra-index-url"
            else:
                option = "--find-links"
            if not (each is first and is_public(each.address)):
                self._remark_on_credentials(each, without_secrets(each.written))
                yield f"{option} {_quoted(without_secrets(each.written))}"
        options = self._repositories.index.pip.options
        hosts = {urlsplit(each.address).hostname for each in self._repositories.ordered}
        yield from (f"--trusted-host {each}" for each in options.trusted_hosts if each.partition(":")[0] in hosts)
        if options.format_control.no_binary:
            yield f"--no-binary {','.join(sorted(options.format_control.no_binary))}"

    def _remark_on_credentials(self, repository: Repository, written: str) -> None:
        remark = f"The credentials for {written} are left out: give them in pip's settings or in .netrc."
        if without_secrets(repository.address) != repository.address and "${" not in written:
            self.remarks = list(dict.fromkeys([*self.remarks, remark]))

    def _listed(self, origin: Origin) -> _Line:
        """Return the line for a package from an index: a pin, or the file's URL if a pin could select another file."""
        pin = origin.pin
        repository = origin.repository
        hashes = origin.hashes or sorted({f"sha256:{file.sha256}" for file in pin.files if file.sha256})
        if not repository or not pin.files or not self._needs_its_address(pin, repository):
            return _Line(f"{pin.name}=={pin.version}", hashes)
        file = self._installed_file(pin)
        self._remark_on_credentials(repository, without_secrets(repository.written))
        return _Line(self._address_of(pin.name, file, repository), [f"sha256:{file.sha256}"] if file.sha256 else ())

    def _needs_its_address(self, pin: Pin, repository: Repository) -> bool:
        """Return whether a pin needs its file's address, because by name and version pip or uv might find another."""
        if not any(repository.is_at(each.address) for each in self._named):
            return True
        others = [each for each in self._named if not each.is_at(repository.address)]
        is_held = pin.name in self._repositories.ties or self._repositories.strategy != "unsafe-best-match"
        if others and is_held and not repository.is_default:
            return True  # a namesake may appear at the default index any day
        index = self._repositories.index
        own = list(pin.files)
        for each in others:
            files = index.files_now_at(each.page(pin.name), pin.name, each.absent)
            same = [file for file in files if parse_version(file.version) == parse_version(pin.version)]
            hides_it = files and not same and each.kind == "simple" and not each.is_default  # from uv
            rivals = [file for file in other_than(same, own) if file.suits(*self._target())]
            if hides_it or rivals:
                return True
        return False

    def _target(self) -> tuple[str, str]:
        return self._attempt.requirements.platform, self._attempt.python.value

    def _installed_file(self, pin: Pin) -> File:
        """Return the pin's wheel whose tags the installed package has, or else the sdist."""
        found = self._attempt.session.snapshot.metadata_folders.get(pin.name)
        wheel = DistInfo(Package(pin.name, pin.version), found[1]).metadata_file("WHEEL") if found else ""
        tags = set(re.findall(r"(?m)^Tag: *(\S+)", wheel))
        return max(pin.files, key=lambda file: (file.is_wheel, len(tags.intersection(map(str, file.tags)))))

    def _address_of(self, name: str, file: File, repository: Repository) -> str:
        """Return the line that names one file of a repository, by its path or by its address and hash."""
        path = local_path(file.url)
        if path:
            is_relative = repository.written.startswith(".") or path.is_relative_to(self._project)
            return relative(path, self._project) if is_relative else f"{name} @ {path.as_uri()}"
        parts = urlsplit(file.url)
        written = urlsplit(without_secrets(repository.written))
        is_on_its_host = parts.netloc.rpartition("@")[2] == urlsplit(repository.address).netloc.rpartition("@")[2]
        login = "".join(written.netloc.rpartition("@")[:2]) if is_on_its_host else ""
        parts = parts._replace(netloc=login + parts.netloc.rpartition("@")[2], fragment="")
        return f"{name} @ {urlunsplit(parts)}" + (f"#sha256={file.sha256}" if file.sha256 else "")

    def _located(self, origin: Origin) -> _Line:
        """Return the line for a package that came from a folder, an archive or a git repository."""
        pin = origin.pin
        written = without_secrets(origin.written or portable(pin.location, self._project))
        if pin.is_editable:
            # Only in this form do both pip and uv take a space.
            return _Line(f"-e file:{quote(written)}" if " " in written else f"-e {written}")
        if not re.match(r"[A-Za-z][\w+]+:|\$", written):
            return _Line(written, origin.hashes)
        sha256 = [each.replace(":", "=") for each in origin.hashes if len(origin.hashes) == 1 and "#" not in written]
        return _Line(f"{canonical(pin.name)} @ {'#'.join([written, *sha256])}", origin.hashes)


def _quoted(value: str) -> str:
    """Quote an option's value if it has a space, since pip splits an option's line as a shell would."""
    return f'"{value}"' if " " in value else value


def _has_a_secret(written: str) -> bool:
    redacted = without_secrets(written)
    return redacted != written and "${" not in redacted
