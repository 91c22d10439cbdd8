"""This module holds all that is particular to pixi: its commands, pixi.lock, and pixi.toml or [tool.pixi]."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Collection, Iterator, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from unstated.base.processes import query
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import PIXI
from unstated.installers.command_lines import ToolCommand
from unstated.installers.project_tools.base import Invocation, ProjectTool, ranks_under
from unstated.installers.project_tools.lock import Lock, Locked
from unstated.installers.project_tools.requirements import (
    MAIN,
    Group,
    Members,
    Wanted,
    is_direct,
    plain_entry,
    with_bound,
)
from unstated.model.specs import canonical
from unstated.model.versions import as_conda

if TYPE_CHECKING:
    from unstated.installers.project_tools.document import Document, Keys

_CARRIED = (
    *("--auth-file", "--pypi-keyring-provider", "--run-post-link-scripts", "--tls-no-verify", "--tls-root-certs"),
    *("--skip", "--skip-with-deps", "--only"),
)


class Pixi(ProjectTool):
    """Pixi has conda and PyPI packages, in features that make up named environments. It locks as it installs."""

    name = PIXI
    installing_verbs = ("add", "install", "update", "a", "i")
    options_that_install_nothing = ("--dry-run", "--no-install", "--no-lockfile-update", "--script")
    has_targets = True
    mirrors_its_lock = True

    # The user's own command

    @classmethod
    def find_manifest(cls, command: ToolCommand) -> Path | None:
        answer = query(command.program, "info", "--json", *command.words("--manifest-path", "--workspace"))
        try:
            return Path(os.path.abspath(json.loads(answer.stdout)["project_info"]["manifest_path"]))
        except (ValueError, KeyError, TypeError):
            return None

    @classmethod
    def carried_options(cls, command: ToolCommand) -> tuple[str, ...]:
        return command.words(*_CARRIED)

    def environments_after(self, command: ToolCommand) -> list[Environment]:
        folder = self.default_prefix().parent
        if command.has("--all"):
            return self._environments_at(sorted(folder.glob("*")))
        return self._environments_at(folder / name for name in command.values("--environment") or ["default"])

    # Reading the file and the lock

    @property
    def _own(self) -> Keys:
        """Return the keys of pixi's tables: the top of a pixi.toml, or tool.pixi in a pyproject.toml."""
        return () if self.project.manifest.name == "pixi.toml" else ("tool", PIXI)

    def read_own_table(self) -> Mapping[str, Any]:
        return super().read_own_table() if self._own else self.read_document()

    @staticmethod
    def parse_lock(text: str, environment_name: str) -> Lock:
        """Return the releases that a pixi.lock has for one environment.

        Only the lists of URLs at the top of the file are parsed, since the `packages` section would take seconds.
        """
        from ruamel.yaml import YAML  # YAML is slow to import
        from ruamel.yaml.error import YAMLError

        try:
            document = YAML(typ="safe").load(re.split(r"(?m)^packages:", text)[0])
        except YAMLError:
            return Lock()
        environments = document.get("environments", {}) if isinstance(document, dict) else {}
        releases = []
        for platform, rows in environments.get(environment_name, {}).get("packages", {}).items():
            for row in rows:
                with suppress(ValueError):  # the row names a folder or a repository
                    releases.append(_release_in(row, platform))
        return Lock(releases)

    def groups(self, environment_name: str) -> dict[Group, Members]:
        """Return the features of the named environment. To pixi, an extra is a feature too."""
        features: dict[Group, Members] = {}
        for group, members in super().groups(environment_name).items():
            feature = MAIN if group == MAIN else Group("group", group.name)
            features[feature] = {**features.get(feature, {}), **members}
        entry = self.read_own_table().get("environments", {}).get(environment_name, [])
        if not isinstance(entry, dict):
            entry = {"features": entry}
        used = [] if entry.get("no-default-feature") else [MAIN]
        used += [Group("group", name) for name in entry.get("features", ())]
        return {group: features.get(group, {}) for group in used}

    def _own_groups(self, own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
        features = {MAIN: own, **{Group("group", name): table for name, table in own.get("feature", {}).items()}}
        for group, feature in features.items():
            for table in (feature, *feature.get("target", {}).values()):
                names = (*table.get("dependencies", ()), *table.get("pypi-dependencies", ()))
                yield group, {canonical(name): table is feature for name in names}

    def locked_indexes(self, name: str) -> list[str]:
        return []  # the lock has only the addresses of files

    def rank_indexes(self, indexes: Sequence[str], strategy: str | None) -> list[list[str]]:
        own = self.read_own_table()
        options = own.get("pypi-options") or own.get("workspace", {}).get("pypi-options", {})
        return ranks_under(options.get("index-strategy", "first-index"), indexes)

    # Editing the file

    def want(self, document: Document, wanted: Wanted) -> None:
        is_for_one_target = bool(wanted.platform) and len(document.get(self._platforms(document), ())) > 1
        for group in wanted.groups:
            feature = self._own if group == MAIN else (*self._own, "feature", group.name)
            if is_for_one_target:
                _want_in(document, (*feature, "target", wanted.platform), feature, wanted)
                continue
            _want_in(document, feature, feature, wanted)
            for target in document.get((*feature, "target"), ()):  # a target's entry overrides the feature's
                if entry := _entry_in(document, (*feature, "target", target), wanted):
                    _narrow(document, entry, wanted)

    def need_cuda(self, document: Document, version: str, platform: str) -> None:
        # Every pixi reads system-requirements, and only a newer pixi reads a platform that is a table.
        platforms = document.get(self._platforms(document), ())
        if all(isinstance(each, str) for each in platforms):
            keys = (*self._own, "system-requirements", "cuda")
            document.put(keys, document.get(keys, version))
            return
        rows = [each if isinstance(each, dict) else {"platform": each} for each in platforms]
        here = [number for number, row in enumerate(rows) if row.get("platform", row.get("name")) == platform]
        if here and not any("cuda" in rows[number] for number in here):
            keys = (*self._platforms(document), here[0])
            if isinstance(document.get(keys), dict):
                document.put((*keys, "cuda"), version)
            else:
                document.put(keys, {"platform": platform, "cuda": version})

    def _platforms(self, document: Document) -> Keys:
        """Return the keys of the list of platforms, which an older file has under `project`."""
        table = "workspace" if document.get((*self._own, "workspace")) else "project"
        return (*self._own, table, "platforms")

    # Running the tool

    def default_prefix(self) -> Path:
        return self.project.root / ".pixi" / "envs" / "default"

    def create(self) -> None:
        self._run_to_create("install")

    def locking(self, environment: Environment, upgrading: Sequence[str] = ()) -> Invocation:
        return Invocation("install", [f"--environment={environment.prefix.name}"])

    def catching_up(
        self, environment: Environment, selection: Sequence[str], left_out: Collection[str]
    ) -> list[Invocation]:
        return [self.locking(environment)]

    def command_line(self, invocation: Invocation, environment: Environment) -> list[str]:
        return [*super().command_line(invocation, environment), f"--manifest-path={self.project.manifest}"]

    def add_command(self, specs: Sequence[str], *, is_conda: bool) -> list[str]:
        return super().add_command(specs if is_conda else ["--pypi", *specs], is_conda=is_conda)


def _release_in(row: Mapping[str, str], platform: str) -> Locked:
    """Return the release whose file a row of the lock names. Raise ValueError if the row names no such file."""
    from packaging.utils import parse_sdist_filename, parse_wheel_filename  # the pip hook lacks these

    file = unquote(urlsplit(row.get("conda") or row.get("pypi") or "").path.rpartition("/")[2])
    if "conda" in row:
        conda_name, conda_version, _ = file.rsplit("-", 2)
        return Locked(conda_name, conda_version, platform, is_conda=True)
    name, version, *_ = parse_wheel_filename(file) if file.endswith(".whl") else parse_sdist_filename(file)
    return Locked(name, str(version), platform)


def _table_for(wanted: Wanted) -> str:
    return "dependencies" if wanted.conda_name else "pypi-dependencies"


def _entry_in(document: Document, section: Keys, wanted: Wanted) -> Keys | None:
    """Return the keys of the wanted package's entry in a feature or a target, if it has one."""
    return document.entry((*section, _table_for(wanted)), wanted.conda_name or wanted.spec.name)


def _want_in(document: Document, section: Keys, feature: Keys, wanted: Wanted) -> None:
    """Bound or add the wanted package in a feature or in one of its targets.

    A target's new entry starts from the feature's own entry, which it overrides.
    """
    if entry := _entry_in(document, section, wanted):
        _narrow(document, entry, wanted)
        return
    general = _entry_in(document, feature, wanted)
    start = document.get(general) if general and not is_direct(document.get(general)) else "*"
    keys = (*section, _table_for(wanted), wanted.conda_name or wanted.spec.name)
    document.put(keys, _narrowed(start, wanted), wanted.reason)


def _narrow(document: Document, entry: Keys, wanted: Wanted) -> None:
    """Add the wanted range to an existing entry, field by field so that the entry keeps its layout.

    An entry that names a repository, a folder or a file is left unchanged.
    """
    old = document.get(entry)
    if is_direct(old):
        return
    new = _narrowed(old, wanted)
    if isinstance(old, dict):
        for key, value in new.items():
            document.put((*entry, key), value)
    else:
        document.put(entry, new)


def _narrowed(old: Any, wanted: Wanted) -> Any:
    """Return an entry with the wanted range, build and extras added."""
    fields = dict(old) if isinstance(old, dict) else {"version": old}
    versions = fields.setdefault("version", "*")
    if bound := as_conda(wanted.spec.versions) if wanted.conda_name else wanted.spec.versions:
        # In conda's syntax a comma binds more tightly than a bar, so each alternative gets the bound.
        alternatives = [f"({versions})"] if "(" in versions else versions.split("|")
        fields["version"] = "|".join(with_bound(each, bound) for each in alternatives)
    fields.setdefault("build", wanted.spec.build)
    fields.setdefault("extras", wanted.extras)
    return {key: value for key, value in fields.items() if value} if isinstance(old, dict) else plain_entry(fields)
