"""This module parses conda specs, with conda's own MatchSpec inside conda and with py-rattler's elsewhere."""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

from unstated.facts.manifests.entries import CONDA, Entry, Layout, Option
from unstated.model.source import Place
from unstated.model.versions import from_conda

_SLIPS = {"=>": ">=", "=<": "<", "===": "=="}  # what conda makes of them; py-rattler refuses them
_VERSION_PATTERN = re.compile(r"""(^[^\s\[=]+(?: +|=)|version *= *['"]?)(\^[^\s'"]*?\$)(?=$|[\s'",=\]\[])""")


class CondaSpec(NamedTuple):
    """A conda spec has a name, a version and a build, each in conda's syntax."""

    name: str
    version: str = ""
    build: str = ""


def parse_conda_spec(text: str) -> CondaSpec:
    """Split a conda spec into its parts. Raise ValueError, which says why, if conda would reject the spec."""
    text = re.sub(r"(?<=\w) *(=>|=<|===)(?=\d)", lambda found: _SLIPS[found[1]], text, count=1)
    return _as_conda_reads(text) if _is_inside_conda() else _as_rattler_reads(text)


def _as_conda_reads(text: str) -> CondaSpec:
    from conda.models.match_spec import MatchSpec

    try:
        spec = MatchSpec(text)
    except ValueError as error:  # conda's InvalidSpec is one
        raise _refusal(error) from None
    return CondaSpec(*(spec.get_raw_value(field) or "" for field in CondaSpec._fields))


def _as_rattler_reads(text: str) -> CondaSpec:
    """Parse a spec with py-rattler, bypassing it for a regular expression as version, which only conda accepts."""
    import rattler
    from rattler.exceptions import InvalidMatchSpecError

    if file := re.fullmatch(r".*/([^/]+)-([^/-]+)-([^/-]+)\.(conda|tar\.bz2)", text):  # it would give the name alone
        return CondaSpec(file[1].lower(), file[2], file[3])
    pattern = _VERSION_PATTERN.search(text)
    try:
        if pattern:
            re.compile(pattern[2])
            text = f"{text[: pattern.start(2)]}0{text[pattern.end(2) :]}"
        spec = rattler.MatchSpec(text, exact_names_only=False)
    except (InvalidMatchSpecError, re.error) as error:
        raise _refusal(error) from None
    return CondaSpec(spec.name.normalized, pattern[2] if pattern else spec.version or "", spec.build or "")


def _refusal(error: Exception) -> ValueError:
    return ValueError(re.sub(r"^(Invalid spec '.*?': )+", "", str(error)).partition("\n")[0])


def file_fields(text: str) -> dict[str, str]:
    """Return the keys in a spec's brackets that pick one file: md5, sha256 and build_number."""
    return dict(re.findall(r"""[\[, ](md5|sha256|build_number) *= *['"]?([<>=!]*\w+)""", text.partition("#")[0]))


def _is_inside_conda() -> bool:
    """Return whether this process is conda. Elsewhere, conda's MatchSpec takes half a second to load its plugins."""
    return "conda.base.context" in sys.modules


def conda_entry(text: str, place: Place, layout: Layout) -> Entry:
    """Return the entry for one conda package of a file. What conda would reject becomes the entry's `fault`.

    pip's syntax gets a fault of its own, since that is the usual mistake.
    """

    def refused(fault: str) -> Entry:
        return Entry(CONDA, place, layout, text, re.split(r"[^\w.-]", spec.rpartition("::")[2])[0].lower(), fault=fault)

    spec = text.partition("#")[0].strip()
    if spec.endswith((".conda", ".tar.bz2")):
        name, version, build = [*re.sub(r".*/|\.conda$|\.tar\.bz2$", "", spec).rsplit("-", 2), "", ""][:3]
        digest = text.partition("#")[2].lower().removeprefix("sha256:") if f"{spec}#" in text else ""
        if digest and not re.fullmatch(r"([\da-f]{32}){1,2}", digest):
            return Entry(CONDA, place, layout, text, name, location=spec, fault="what follows `#` is no MD5 or SHA-256")
        options = _as_options({"md5" if len(digest) == 32 else "sha256": digest})
        return Entry(CONDA, place, layout, text, name, from_conda(version), location=spec, build=build, options=options)
    if spec.startswith(("-", "git+", ".", "/")) or " @ " in spec or (re.match(r"\w+://", spec) and "::" not in spec):
        return Entry(CONDA, place, layout, text, fault="this is for pip, and belongs in the `pip:` section")
    if ";" in spec:
        return refused("conda has no markers")
    if re.search(r"\[[^=]*\]", re.sub(r"""(['"]).*?\1""", "", spec)):
        return refused("conda has no extras")
    try:
        name, version, build = parse_conda_spec(spec)
    except ValueError as error:
        return refused(f"this is not a conda spec ({error})")
    if version.lstrip("=")[:1].isalpha():
        return refused(f"conda takes {version.lstrip('=')!r} for a version of {name}")
    channel = re.search(r"""^(.+):[^:]*:[^:]+$|channel *= *['"]?([^'",\]]+)""", spec)  # as written, not as an address
    written = (channel[1] or channel[2]) if channel else ""
    options = _as_options(file_fields(spec))
    return Entry(CONDA, place, layout, text, name, from_conda(version), channel=written, build=build, options=options)


def _as_options(fields: dict[str, str]) -> tuple[Option, ...]:
    return tuple(Option("--hash", f"{key}:{fields[key].lower()}") for key in ("md5", "sha256") if fields.get(key))
