"""This module reads pixi.toml, and the same tables under [tool.pixi] in pyproject.toml."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatch
from typing import Callable, Iterator

from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.dependency_tables import field_of, option_entry, row_entry, rows_of
from unstated.facts.manifests.entries import CONDA, PIXI, DeclaredIndex, Entry, Manifest, Reading
from unstated.facts.manifests.origins import finished, location_in, strategy_in, unhonoured
from unstated.facts.manifests.source import check_count
from unstated.facts.manifests.toml_file import Node, TomlFile
from unstated.model.source import Source
from unstated.model.specs import canonical


def read_pixi(source: Source, reading: Reading) -> list[Manifest]:
    """Return a manifest for each environment of a pixi.toml, the default environment first."""
    return pixi_environments(TomlFile(source).root, Manifest(source), lambda name: [], reading)


def pixi_environments(
    root: Node, project: Manifest, group: Callable[[str], list[Entry]], reading: Reading
) -> list[Manifest]:
    """Return a manifest for each environment in pixi's tables, the default environment first.

    In a pyproject.toml, `project` has the standard dependencies, and `group` returns a feature's extra and group.
    """
    workspace = root.get("workspace") or root.get("project")
    found = []
    environments = {"default": root.get("environments", "default"), **dict(root.get("environments").pairs())}
    check_count(len(environments), project.source)
    for node in environments.values():
        is_table = isinstance(node.value, dict)
        names = [item.text for item in (node.get("features") if is_table else node).items()]
        has_default = not (is_table and node.get("no-default-feature"))
        features = [root.get("feature", name) for name in names]
        if has_default:
            features.insert(0, root)
        manifest = replace(project, is_environment=True, conda=[], pip=list(project.pip) if has_default else [])
        manifest.channels = [
            (each.get("channel") if isinstance(each.value, dict) else each).text
            for table in (*features, workspace)
            for each in table.get("channels").items()
        ]
        name, manifest.platform = _platform(workspace, features, reading.platform)
        manifest.pip += [entry for each in names for entry in group(each)]
        for feature in features:
            _take(feature, name, manifest)
        _take_options([workspace, *features], manifest)
        found.append(finished(manifest))
    return found


def _platform(workspace: Node, features: list[Node], wanted: str) -> tuple[str, str]:
    """Choose the platform that an environment is read for, and return its name in the file and its subdir."""
    subdirs: dict[str, str] = {}
    for node in (each for table in (workspace, *features) for each in table.get("platforms").items()):
        if isinstance(node.value, dict):
            name, subdir = node.get("name").text, node.get("platform").text
            subdirs.setdefault(name or subdir, subdir or name)
        else:
            subdirs.setdefault(node.text, node.text)
    offered = list(subdirs)
    for nodes in filter(None, (feature.get("platforms").items() for feature in features)):
        named = {
            (each.get("name") or each.get("platform") if isinstance(each.value, dict) else each).text for each in nodes
        }
        offered = [name for name in offered if name in named or subdirs[name] in named]
    name = next((name for name in offered if subdirs[name] == wanted), offered[0] if offered else wanted)
    return name, subdirs.get(name, name)


def _take(feature: Node, platform_name: str, manifest: Manifest) -> None:
    """Add a pixi feature's packages to the manifest. A platform-specific line replaces a package's general line."""
    system = manifest.platform.partition("-")[0]
    selectors = (platform_name, manifest.platform, system, "win" if system == "win" else "unix")
    targets = [node for key, node in feature.get("target").pairs() if any(fnmatch(each, key) for each in selectors)]
    conda: dict[str, Entry] = {}
    pip: dict[str, Entry] = {}
    for table in (feature, *targets):
        conda.update((entry.name, entry) for entry in _conda_entries_of(table))
        pip.update(_pip_entries_of(table))
    manifest.conda += conda.values()
    manifest.pip += pip.values()


def every_pixi_entry(root: Node) -> Iterator[Entry]:
    """Yield the packages that pixi's tables list, in every feature and for every platform."""
    for feature in [root, *(node for _, node in root.get("feature").pairs())]:
        for table in [feature, *(node for _, node in feature.get("target").pairs())]:
            yield from _conda_entries_of(table)
            yield from _pip_entries_of(table).values()


def _conda_entries_of(table: Node) -> Iterator[Entry]:
    for key in ("host-dependencies", "build-dependencies", "dependencies"):
        yield from _conda_entries(table.get(key))


def _pip_entries_of(table: Node) -> dict[str, Entry]:
    return {canonical(name): _pip_entry(name, row) for name, row in rows_of(table.get("pypi-dependencies"))}


def _pip_entry(name: str, row: Node) -> Entry:
    written = field_of(row, "version").text
    entry = row_entry(name, row, PIXI, "" if written.strip() == "*" else written, field_of(row, "env-markers").text)
    return replace(entry, index=field_of(row, "index").text)


def pixi_indexes(tables: list[Node]) -> list[DeclaredIndex]:
    """Return the indexes in the `pypi-options` of these tables, in pixi's order: the extra ones, then the main one."""
    extra: list[DeclaredIndex] = []
    main: list[DeclaredIndex] = []
    for table in tables:
        options = table.get("pypi-options")
        extra += [DeclaredIndex(url.text, url.place) for url in options.get("extra-index-urls").items()]
        url = options.get("index-url")
        if url:
            main = [DeclaredIndex(url.text, url.place, is_default=True)]
    return [*extra, *main]


def _take_options(tables: list[Node], manifest: Manifest) -> None:
    """Apply the `pypi-options` and `exclude-newer` of these tables to the manifest."""
    every = [table.get("pypi-options") for table in tables]
    manifest.indexes = [*pixi_indexes(tables), *(index.as_explicit() for index in manifest.indexes)]
    manifest.index_strategy = strategy_in(max(every, key=lambda options: bool(options.get("index-strategy"))))
    for options in every:
        manifest.refusals = [*manifest.refusals, *unhonoured(options, ["dependency-overrides"], "use `pixi install`")]
        links = (each.get("url") or each.get("path") for each in options.get("find-links").items())
        manifest.pip += [option_entry(each.place, "--find-links", each.text) for each in links if each]
        manifest.pip = [_with_isolation(entry, options.get("no-build-isolation")) for entry in manifest.pip]
    manifest.is_dated |= any(table.get("exclude-newer") for table in tables)


def _with_isolation(entry: Entry, unisolated: Node) -> Entry:
    """Mark the entry if `no-build-isolation`, which is a flag or a list of names, covers its package."""
    if isinstance(unisolated.value, bool):
        is_covered = unisolated.value
    else:
        is_covered = canonical(entry.name) in map(canonical, unisolated.texts)
    return replace(entry, has_build_settings=True) if is_covered else entry


def _conda_entries(table: Node) -> Iterator[Entry]:
    for name, node in table.pairs():
        if not isinstance(node.value, dict):
            yield conda_entry(f"{name} {_closed_up(node.text)}".removesuffix(" *"), node.place, PIXI)
        elif location_in(node) or node.get("workspace"):
            yield Entry(CONDA, node.place, PIXI, name, name, location=location_in(node) or ".")
        else:
            channel, build = node.get("channel").text, node.get("build").text
            text = f"{name} {_closed_up(node.get('version').text) or '*'} {build}".strip()
            yield replace(conda_entry(text, node.place, PIXI), channel=channel)


def _closed_up(versions: str) -> str:
    return re.sub(r"\s*([<>=!~,|]+)\s*", r"\1", versions)
