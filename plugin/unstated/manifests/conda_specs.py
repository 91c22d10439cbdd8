"""A conda spec, read with no conda installed. The tests hold this to conda's own MatchSpec."""

from __future__ import annotations

import re

from unstated.manifests.entries import CONDA, Entry
from unstated.manifests.source import Place
from unstated.model.versions import from_conda

_SPEC = re.compile(r"(?:(?P<channel>.+)::)?(?P<name>[\w.*+-]+)\s*(?P<rest>[^\[]*?)\s*(?:\[(?P<fields>.*)\])?")
_VERSION = re.compile(r"(?:[=<>!~]=|[=<>])?[\w.*+!-]+")


def conda_entry(text: str, place: Place, layout: str) -> Entry:
    def refused(fault: str, name: str = "") -> Entry:
        return Entry(CONDA, place, layout, text, name, fault=fault)

    spec = text.partition("#")[0].strip()
    if spec.endswith((".conda", ".tar.bz2")):
        name, version, build = [*re.sub(r".*/|\.conda$|\.tar\.bz2$", "", spec).rsplit("-", 2), "", ""][:3]
        return Entry(CONDA, place, layout, text, name, from_conda(version), location=spec, build=build)
    if spec.startswith(("-", "git+", ".", "/")) or " @ " in spec or (re.match(r"\w+://", spec) and "::" not in spec):
        return refused("this is for pip, and belongs in the `pip:` section")
    found = _SPEC.fullmatch(spec)
    if not found:
        return refused("this is not a conda spec")
    name, rest = found["name"].lower(), found["rest"]
    fields: dict[str, str] = {
        key: a or b or c
        for key, a, b, c in re.findall(r"""(\w+)\s*=\s*(?:'(.*?)'|"(.*?)"|([^,\s]+))""", found["fields"] or "")
    }
    if ";" in rest:
        return refused("conda has no markers", name)
    if "[" in spec and not fields:
        return refused("conda has no extras", name)
    rest = re.sub(r"\s*([,|])\s*", r"\1", re.sub(r"([=<>!~])\s+", r"\1", rest))
    parts = re.fullmatch(r"(.*?[^=<>!~,|\s])(?:[=\s]+([^-=<>!~,|\s][^=<>!~,|\s]*))?", rest)
    version, build = (parts.group(1), parts.group(2) or "") if parts else (rest, "")
    if version and not all(_VERSION.fullmatch(part.strip("()")) for part in re.split("[,|]", version)):
        return refused(f"{version!r} is not a version range", name)
    if version[:1].isalpha():
        return refused(f"conda takes {version!r} for a version of {name}", name)
    if build and re.fullmatch(r"=[^=,|]*", version):  # with a build, `=1.2` is exact
        version = version[1:]
    version = fields.get("version", version)
    channel = fields.get("channel", found["channel"] or "")
    return Entry(
        CONDA, place, layout, text, name, from_conda(version), channel=channel, build=fields.get("build", build)
    )
