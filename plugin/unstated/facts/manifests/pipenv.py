"""This module reads Pipfile and Pipfile.lock."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from unstated.base.toml_positions import Keys, Span
from unstated.facts.manifests.dependency_tables import field_of, option_entry, row_entry, rows_of
from unstated.facts.manifests.entries import (
    PIPFILE,
    UNEDITABLE,
    DeclaredIndex,
    Entry,
    Layout,
    Manifest,
    Reading,
    Refusal,
)
from unstated.facts.manifests.markers import all_of
from unstated.facts.manifests.origins import PUBLIC_INDEX, ending_in_default, finished, hashed, is_public, tied
from unstated.facts.manifests.source import Unreadable, check_count
from unstated.facts.manifests.toml_file import Node, TomlFile, toml_at
from unstated.model.source import Place, Source
from unstated.model.versions import minor

_MARKER_KEYS = (
    *("os_name", "sys_platform", "platform_machine", "platform_python_implementation", "platform_release"),
    *("platform_system", "platform_version", "python_version", "python_full_version", "implementation_name"),
    "implementation_version",
)
_NO_CATEGORIES = ("source", "requires", "scripts", "pipenv", "pipfile", "build-system", "_meta")
_NEWEST_SPEC = 6


class _JsonFile:
    """This class parses a Pipfile.lock and finds the spans of its keys, to give it the interface of a TOML file."""

    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            document = json.loads(source.text)
        except json.JSONDecodeError as error:
            raise Unreadable(Place(source, error.pos, error.pos), f"not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise Unreadable(Place(source), "the JSON is nested too deeply, or has too long a number") from None
        if not isinstance(document, dict) or "default" not in document:
            raise Unreadable(Place(source), "it does not have the shape of a Pipfile.lock")
        self.root = Node(self, (), document)
        self.spans: dict[Keys, Span] = {}
        keys: list[str] = []
        for token in re.finditer(r'"((?:\\.|[^"\\])*)"(\s*:)?|[{}]', source.text):
            if token[0] in "{}":
                keys = [*keys, ""] if token[0] == "{" else keys[:-1]
            elif token[2]:
                keys[-1] = token[1]
                self.spans.setdefault(tuple(keys), token.span(1))


def read_pipfile(source: Source, reading: Reading) -> list[Manifest]:
    """Return a Pipfile's `packages`, and then each other category as a manifest on top of them."""
    root = TomlFile(source).root
    return _categories(root, root, root.get("source"), "packages", root.get("pipenv"))


def read_pipfile_lock(source: Source, reading: Reading) -> list[Manifest]:
    """Return what `pipenv sync` installs, and then each other category as a manifest on top of that."""
    root = _JsonFile(source).root
    meta = root.get("_meta")
    settings = toml_at(source.path.with_name("Pipfile"), reading).get("pipenv")
    manifests = _categories(root, meta, meta.get("sources"), "default", settings)
    spec = meta.get("pipfile-spec")
    if isinstance(spec.value, int) and spec.value > _NEWEST_SPEC:
        manifests[0].refusals.append(Refusal(spec.place, f"pipfile-spec {spec.value} is newer than any known here"))
    return manifests


def _categories(root: Node, meta: Node, sources: Node, first: str, settings: Node) -> list[Manifest]:
    """Return a manifest for the category `first`, and then a manifest for each other category.

    pipenv takes a package from the first source, unless the package names another or pipenv is told to search all.
    """
    is_lock = first == "default"
    searches_all = bool(settings.get("install_search_all_sources"))
    indexes = [
        DeclaredIndex(_address(each), each.get("url").place, each.get("name").text, number > 0 and not searches_all)
        for number, each in enumerate(sources.items())
    ]
    known = [*indexes, DeclaredIndex(PUBLIC_INDEX, root.place, "pypi")]

    def entries(category: str) -> list[Entry]:
        found = []
        for name, row in rows_of(root.get(category)):
            entry = tied(_entry(name, row, UNEDITABLE if is_lock else PIPFILE), field_of(row, "index").text, known)
            is_free = entry.index or entry.location or entry.refusal or searches_all or not indexes
            entry = entry if is_free else replace(entry, index=indexes[0].address)
            found.append(entry if category == first else replace(entry, group=category))
        return found

    requires = meta.get("requires")
    python = minor(requires.get("python_version").text or requires.get("python_full_version").text)
    main = Manifest(
        root.file.source,
        pip=[*entries(first), *_options(sources, settings)],
        indexes=ending_in_default(indexes),
        is_lock=is_lock,
        python=f"=={python}.*" if python.replace(".", "").isdigit() else "",
    )
    others = [
        name for name, node in root.pairs() if name not in (first, *_NO_CATEGORIES) and isinstance(node.value, dict)
    ]
    check_count(len(others), main.source)
    return [finished(main), *(finished(replace(main, pip=entries(name), base=main)) for name in others)]


def _entry(name: str, row: Node, layout: Layout) -> Entry:
    versions = field_of(row, "version").text.strip()
    if versions == "*":
        versions = ""
    elif versions[:1].isdigit():
        versions = f"=={versions}"
    markers = [f"{key} {field_of(row, key).text}" for key in _MARKER_KEYS if field_of(row, key)]
    entry = row_entry(name, row, layout, versions, all_of(field_of(row, "markers").text, *markers))
    return hashed(entry, [] if entry.location.startswith("git+") else field_of(row, "hashes").texts)


def _address(source: Node) -> str:
    """Return a source's address with each variable spelled as pip does. pipenv also takes one with no braces."""
    if not source.get("url"):
        raise Unreadable(source.get("name").place, "this source has no url")
    return re.sub(r"\$(\w+)", r"${\1}", source.get("url").text)


def _options(sources: Node, settings: Node) -> list[Entry]:
    pre = settings.get("allow_prereleases")
    found = [option_entry(pre.place, "--pre")] if pre else []
    for source in (each for each in sources.items() if each.get("verify_ssl").value is False):
        host = re.match(r"\w+://(?:[^/]*@)?([^/]+)", _address(source))
        if host and not is_public(_address(source)):
            found.append(option_entry(source.get("verify_ssl").place, "--trusted-host", host[1]))
    return found
