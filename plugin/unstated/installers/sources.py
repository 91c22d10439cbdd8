"""This module gathers a project's indexes: from its own files first, then from the user's settings for uv and pip."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from unstated.base.console import without_secrets
from unstated.base.errors import InputError
from unstated.facts.index.client import ABSENT, Index, Unreachable, local_path
from unstated.facts.index.repositories import Kind, Repositories, Repository, bare
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.indexes import as_pips, without_name
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.entries import DeclaredIndex, Entry, Manifest, Option
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.origins import PUBLIC_INDEX, is_public
from unstated.facts.manifests.tool_indexes import uv_settings
from unstated.installers.addresses import (
    Address,
    absent_statuses,
    address_of,
    is_vendors,
    portable,
    refusal,
    with_login,
)
from unstated.model.source import Place
from unstated.rulebook import Rulebook

_FOR_PIPS_PARSER = ("--trusted-host", "--only-binary", "--no-binary", "--pre", "--require-hashes")
_WITH_NO_EFFECT = ("--prefer-binary", "--use-feature", "--no-require-hashes")
_INCLUDES = ("--requirement", "--constraint")  # the readers follow them, or refuse them


class Sources:
    """Sources are the indexes and find-links pages that one manifest's packages may come from, in their order."""

    def __init__(
        self, manifest: Manifest, others: Sequence[Manifest], project: Path, environment: Environment, book: Rulebook
    ) -> None:
        """Read a manifest's sources, and raise InputError for an option that can't be honoured.

        `others` are the project's other files, which may name an index and so lead to its credentials.
        """
        self.project = project
        self.outages: dict[str, str] = {}  # why each other address that was asked does not answer; "" if it does
        self.mirror_outages: dict[str, str] = {}  # the same, for the public mirrors that the project names
        self._book = book
        self._declared = [index for each in (manifest, *others) for index in each.indexes]
        self._options = _own_options(manifest)
        words = [f"{o.name}={o.value}".rstrip("=") for _, o in self._options if o.name in _FOR_PIPS_PARSER]
        self.index = Index(book.settings.cache_dir, options=words, prefix=environment.prefix, reuses_pages=True)
        self._options[:0] = self._options_of_constraints()
        self._is_uvs = manifest.index_strategy == "first-index"
        self._uv_tables = [(node.value or {}, node.folder) for node in uv_settings(project)]
        self._of_uv = list(self._uv_repositories())
        ordered, self._strategy = self._arrange(manifest)
        self._ordered = ordered
        if manifest.is_lock:
            self._ordered = _with_logins(ordered, [*self._logins(others)])

    def repositories(self) -> Repositories:
        """Return a new set of the repositories, in which no package has been assigned to a single one yet."""
        return Repositories(self.index, self._ordered, self._strategy)

    @property
    def has_private(self) -> bool:
        """Return whether the project names an index of its own."""
        return any(each.is_private for each in self._ordered)

    def of_entry(self, entry: Entry) -> Repository:
        """Return the repository that an entry names as its only source.

        If the entry names the public index and the user has a mirror of that index, return the mirror.
        """
        if is_public(entry.index) or self._is_a_dead_mirror(entry.index):
            return self._users_default()
        address = address_of(entry.index, entry.place, self.project)
        named = [*map(self._of_declared, (each for each in self._declared if "${" not in each.address))]
        known = [each for each in (*self._ordered, *named) if each.kind != "links" and each.is_at(address.usable)]
        logins = [each for each in known if "@" in urlsplit(each.address).netloc]
        if logins or (known and "@" not in urlsplit(address.usable).netloc):
            return (logins or known)[0]
        path = local_path(address.usable)
        is_folder_of_files = path and not (path / entry.name).is_dir() and any(path.glob("*.*"))
        is_find_links = any(each.kind == "links" and each.is_at(address.usable) for each in self._ordered)
        is_flat = is_folder_of_files or is_find_links
        return self._repository(address, "flat" if is_flat else "simple")._replace(is_explicit=True)

    def pip_settings(self) -> dict[str, str]:
        """Return the repositories as PIP_* variables, for the pips and builds that the executor starts."""
        shared = [each for each in self._ordered if not each.is_explicit]
        simple = [each.address for each in reversed(shared) if each.kind == "simple"]
        first = next((each.address for each in shared if each.is_default), "".join(simple[:1]))
        links = [each.address for each in shared if each.kind != "simple"]
        found = as_pips(first, [each for each in simple if each != first], links, none=not simple)
        options = self.index.pip.options
        more = {
            "PIP_TRUSTED_HOST": " ".join(options.trusted_hosts),
            "PIP_ONLY_BINARY": ",".join(sorted(options.format_control.only_binary)),
        }
        # pip passes over an empty variable, and would then take the extra indexes that the file has replaced.
        return {"PIP_EXTRA_INDEX_URL": " ", **found, **{name: value for name, value in more.items() if value}}

    def _options_of_constraints(self) -> Iterator[tuple[Entry, Option]]:
        """Yield the index options in the constraints files of pip's settings, which pip reads before any other file."""
        for path in filter(None, map(local_path, self.index.pip.options.constraints)):
            yield from read_manifest(path).index_options()

    def _arrange(self, manifest: Manifest) -> tuple[list[Repository], str]:
        """Return the repositories in the order that uv should search them, and uv's `index-strategy`.

        pip's extra indexes are reversed, since pip takes the later index's file when two indexes have equal files.
        """
        declared = [*map(self._of_declared, manifest.indexes)]
        first, extra, links = self._pip_repositories()
        by_tools = [each for each in (*declared, *self._of_uv) if not each.is_default]
        strategy = self._strategy_for(manifest, [each for each in by_tools if each.kind != "links"])
        defaults = list(first) if self._has("--index-url") else []
        defaults += [each for each in declared if each.is_default]
        defaults += [each for each in self._of_uv if each.is_default and each.is_private]
        if first:
            defaults.append(self._users_default())
        # Under uv's ways the first index that has a name hides the rest, which a folder of copies must not do.
        last = [each for each in extra if local_path(each.address) and strategy != "unsafe-best-match"]
        ordered = [*by_tools, *(each for each in reversed(extra) if each not in last), *defaults[:1], *last, *links]
        if self._has("--no-index") or any(table.get("no-index") for table, _ in self._uv_tables):
            ordered = [each for each in ordered if each.kind == "links"]
        unique: dict[tuple[str, bool], Repository] = {}
        for each in ordered:
            key = bare(each.address).rstrip("/"), each.is_explicit
            earliest = unique.get(key, each)
            unique[key] = earliest._replace(is_default=earliest.is_default or each.is_default)
        return list(unique.values()), strategy

    def _logins(self, others: Sequence[Manifest]) -> Iterator[Repository]:
        """Yield the indexes whose URLs have credentials in the user's pip settings or the project's other files."""
        found = [self._of_setting(each, "simple") for each in (*self.index.pip.indexes, *self.index.pip.find_links)]
        for manifest in others:
            for index in manifest.indexes:
                with suppress(InputError):
                    found.append(self._of_declared(index))
            for entry, option in manifest.index_options():
                with suppress(InputError):
                    found.append(self._repository(address_of(option.value, entry.place, self.project)))
        yield from (each for each in found if without_secrets(each.address) != each.address)

    def _strategy_for(self, manifest: Manifest, by_tools: Sequence[Repository]) -> str:
        """Return uv's `index-strategy`: the user's setting, or else the strategy that imitates the manifest's tool."""
        tables = [part for table, _ in self._uv_tables for part in (table, table.get("pip", {}))]
        told = [*(table.get("index-strategy") for table in tables), os.environ.get("UV_INDEX_STRATEGY")]
        if any(told):
            return str([*filter(None, told)][-1])
        if all(each.is_explicit for each in by_tools):
            return "unsafe-best-match"
        if any(not each.is_explicit and not each.is_default for each in manifest.indexes):
            return manifest.index_strategy
        return "unsafe-first-match" if self._has("--extra-index-url") else "first-index"

    def _has(self, *names: str) -> bool:
        return any(option.name in names for _, option in self._options)

    def _pip_repositories(self) -> tuple[list[Repository], list[Repository], list[Repository]]:
        """Return pip's main index, extra indexes and links. In a file, `--index-url` replaces every earlier index."""
        pip = self.index.pip
        indexes = [self._of_setting(each, "simple") for each in pip.indexes]
        links = [self._of_setting(each, "links") for each in pip.find_links]
        for entry, option in self._options:
            if option.name in ("--index-url", "--extra-index-url", "--find-links"):
                address = address_of(option.value, entry.place, self.project)
                path = local_path(address.usable)
                if path and not path.exists():  # pip then looks from the working folder
                    address = address_of(option.value, entry.place, self.project, self.project)
                    path = local_path(address.usable)
                if path and not path.exists():
                    raise refusal(entry.place, f"there is no {option.value}")
                if option.name == "--find-links":
                    links.append(self._repository(address, "links"))
                    continue
                is_dead = self._is_a_dead_mirror(address.usable)
                found = self._users_default()._replace(is_default=False) if is_dead else self._repository(address)
                indexes = [*indexes, found] if option.name == "--extra-index-url" else [found]
        links = [each for each in links if (path := local_path(each.address)) is None or path.exists()]
        return [each._replace(is_default=True) for each in indexes[:1]], indexes[1:], links

    def _uv_repositories(self) -> Iterator[Repository]:
        """Yield the repositories of uv's settings in uv's own order: its variables first, then the nearest file."""
        for variable in ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX_URL"):
            for word in os.environ.get(variable, "").split():
                name = word[: -len(without_name(word))].rstrip("=")
                found = self._of_setting(without_name(word), "simple", name)
                yield found._replace(is_default=variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
        links = os.environ.get("UV_FIND_LINKS", "").split(",")
        yield from (self._of_setting(each.strip(), "links") for each in links if each.strip())
        for table, folder in reversed(self._uv_tables):
            for part in (table.get("pip", {}), table):
                yield from self._of_uv_table(part, folder)

    def _of_uv_table(self, table: Mapping[str, Any], folder: Path) -> Iterator[Repository]:
        """Yield the repositories that one table of uv's settings names. Its relative paths start from `folder`."""
        rows = [*table.get("index", ()), *({"url": each} for each in table.get("extra-index-url", ()))]
        if "index-url" in table:
            rows.append({"url": table["index-url"], "default": True})
        rows += [{"url": each, "format": "links"} for each in table.get("find-links", ())]
        for row in rows:
            if folder == self.project and self._is_a_dead_mirror(row["url"]):
                continue
            address = address_of(row["url"], Place.at(folder), self.project, folder)
            found = self._repository(address, row.get("format", "simple"), row.get("name", ""))
            yield found._replace(
                is_explicit=bool(row.get("explicit")),
                is_default=bool(row.get("default")),
                is_private=found.is_private and folder == self.project,
                absent=(*found.absent, *row.get("ignore-error-codes", ())),
            )

    def _of_declared(self, index: DeclaredIndex) -> Repository:
        address = address_of(index.address, index.place, self.project)
        if is_public(index.address) or self._is_a_dead_mirror(index.address):
            found = self._users_default()
        else:
            found = self._repository(address, "flat" if index.is_flat else "simple", index.name)
        same = [each.absent for each in self._of_uv if each.is_at(found.address)]
        return found._replace(
            is_explicit=index.is_explicit, is_default=index.is_default, absent=[*same, found.absent][0]
        )

    def _is_a_dead_mirror(self, address: str) -> bool:
        """Return whether an address is a public mirror, with no packages of its own, that does not answer."""
        if address not in self.mirror_outages and not is_public(address) and Vocabulary(self._book).is_mirror(address):
            try:
                self.index.files_now_at(f"{address.rstrip('/')}/pip/", "pip", ABSENT)
                self.mirror_outages[address] = ""
            except Unreachable as outage:
                self.mirror_outages[address] = str(outage)
        return bool(self.mirror_outages.get(address))

    def _users_default(self) -> Repository:
        """Return the public index, or the user's mirror of it. The settings of the manifest's own tool count first."""
        of_pip = [self._of_setting(each, "simple") for each in self.index.pip.indexes[:1] if not is_public(each)]
        of_uv = [each for each in self._of_uv if each.is_default and not each.is_private]
        found = [*of_uv, *of_pip] if self._is_uvs else [*of_pip, *of_uv]
        return [*found, self._of_setting(PUBLIC_INDEX, "simple")][0]._replace(is_default=True)

    def _of_setting(self, text: str, kind: Kind, name: str = "") -> Repository:
        usable = bare(text) if local_path(text) else text
        found = self._repository(Address(usable, portable(usable, self.project)), kind, name)
        return found._replace(is_private=False)

    def _repository(self, address: Address, kind: Kind = "simple", name: str = "") -> Repository:
        return Repository(
            with_login(address.usable, name),
            address.written,
            kind,
            is_private=not (is_vendors(address.usable, self._book) or is_public(address.usable)),
            absent=absent_statuses(address.usable, self._book),
        )


def _with_logins(ordered: Sequence[Repository], logins: Sequence[Repository]) -> list[Repository]:
    """Return a lock's repositories with the credentials from `logins` added, since a lock stores none."""
    whole = {without_secrets(each.address).rstrip("/"): each.address for each in logins}
    found = [each._replace(address=whole.get(each.address.rstrip("/"), each.address)) for each in ordered]
    return [*found, *(each._replace(is_explicit=True, is_default=False) for each in logins)]


def _own_options(manifest: Manifest) -> list[tuple[Entry, Option]]:
    """List a manifest's options that stand on lines of their own. Raise InputError for one that we can't honour."""
    found = [(each, option) for each in manifest.pip if not each.name and not each.location for option in each.options]
    known = (*_FOR_PIPS_PARSER, *_WITH_NO_EFFECT, *_INCLUDES)
    for entry, option in found:
        if option.name not in (*known, "--index-url", "--extra-index-url", "--find-links", "--no-index", "--hash"):
            raise refusal(entry.place, f"{option.name} can't be honoured")
    return found
