"""This module reads an environment.yml as conda does, and keeps the place of every value."""

from __future__ import annotations

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from unstated.base.state import CONDA_LOCK
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import BLOCK, FLOW, Layout, Manifest, PipSection
from unstated.facts.manifests.requirements import pip_entry
from unstated.facts.manifests.source import Unreadable
from unstated.model.source import Place, Source

NODE_LIMIT = 200_000  # with every alias spelled out


def read_environment(source: Source) -> Manifest:
    """Read an environment.yml. Raise Unreadable for invalid YAML or a wrong shape.

    The caller fills the manifest's `pip` from its `pip_sections`.
    """
    reader = _Reader(source)
    manifest = Manifest(source, is_environment=True, is_lock=source.path.name == CONDA_LOCK)
    for key, value in reader.pairs(reader.compose(), "the file"):
        manifest.keys.append(reader.place(key))
        if key.value == "channels":
            manifest.channels = [reader.text(item, "a channel") for item in reader.items(value, "channels")]
        elif key.value == "variables" and not _is_null(value):
            pairs = reader.pairs(value, "variables")
            manifest.variables = {name.value: reader.text(text, "a variable's value") for name, text in pairs}
        elif key.value == "dependencies":
            reader.dependencies(value, manifest)
    return manifest


def composed(source: Source) -> Any:
    """Parse any YAML file into nodes, which keep their places. Raise Unreadable if it is invalid or too large."""
    return _Reader(source).compose()


def _is_null(node: Any) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source

    def compose(self) -> Any:
        """Parse the YAML into nodes. Nothing is constructed, so no tag runs code and no alias is expanded."""
        text = re.sub("[\udc80-\udcff]", "?", self._source.text)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                root = YAML(typ="safe", pure=True).compose(text)
            if root is None:
                raise Unreadable(Place(self._source, 0, 0), "the file is empty")
            self._size(root, {})
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            offset = min(mark.index if mark else getattr(error, "position", 0), len(text.rstrip()))
            cause = getattr(error, "problem", None) or str(error).splitlines()[0]
            if (space := text.find("\xa0", 0, offset + 1)) >= 0:
                line = Place(self._source, space, space).line
                cause += f"; line {line} has a no-break space, which YAML takes for a letter"
            raise Unreadable(Place(self._source, offset, offset), f"not valid YAML: {cause}") from None
        except RecursionError:
            raise Unreadable(Place(self._source, 0, 0), "the YAML is nested too deeply, or holds itself") from None
        return root

    def _size(self, node: Any, known: dict[int, int]) -> int:
        if isinstance(node, ScalarNode):
            return 1
        if id(node) not in known:
            children = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
            known[id(node)] = 1 + sum(self._size(child, known) for child in children)
            if known[id(node)] > NODE_LIMIT:
                raise Unreadable(self.place(node), f"its aliases spell out to more than {NODE_LIMIT:,} values")
        return known[id(node)]

    def place(self, node: Any) -> Place:
        return Place(self._source, node.start_mark.index, node.end_mark.index)

    def pairs(self, node: Any, what: str) -> list[tuple[Any, Any]]:
        if not isinstance(node, MappingNode):
            raise Unreadable(self.place(node), f"{what} must be a mapping of keys to values")
        for key, _ in node.value:
            self.text(key, "a key")
        return list(node.value)

    def items(self, node: Any, what: str) -> list[Any]:
        if not isinstance(node, SequenceNode) and not _is_null(node):
            raise Unreadable(self.place(node), f"{what} must be a list, each item after `- `")
        return [] if _is_null(node) else list(node.value)

    def text(self, node: Any, what: str) -> str:
        if not isinstance(node, ScalarNode):
            raise Unreadable(self.place(node), f"{what} must be plain text")
        return str(node.value)

    def _spec(self, node: Any, holder: Any) -> tuple[str, Place, Layout]:
        text = self.text(node, "a package").strip()
        if not str(node.tag).endswith(":str"):
            raise Unreadable(self.place(node), f"a package must be text, not {text or 'nothing'}")
        return text, self.place(node), FLOW if holder.flow_style else BLOCK

    def dependencies(self, node: Any, manifest: Manifest) -> None:
        manifest.conda, manifest.pip_sections = [], []
        for item in self.items(node, "dependencies"):
            if not isinstance(item, MappingNode):
                manifest.conda.append(conda_entry(*self._spec(item, node)))
                continue
            for key, value in self.pairs(item, "a section"):
                if key.value == "pip":
                    items = [pip_entry(*self._spec(line, value)) for line in self.items(value, "the pip section")]
                    manifest.pip_sections.append(PipSection(self.place(key), items))
                else:
                    manifest.other_sections.append(self.place(key))
