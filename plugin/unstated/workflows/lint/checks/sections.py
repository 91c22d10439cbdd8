"""These checks look at the structure of an environment.yml."""

from __future__ import annotations

import difflib
import re
from typing import Iterator

from unstated.facts.manifests.entries import BLOCK, Manifest, PipSection
from unstated.model.findings import NOTE, WARNING, Code, Edit, Finding, Fix, fix
from unstated.model.source import Place
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits

REPEATED_PIP_SECTION = Code(
    "U101",
    "repeated-pip-section",
    """conda keeps only the last `- pip:` section, and says nothing of the others. Their packages are never installed.
    The fix, which is safe, moves their lines into the last one.""",
)
IGNORED_KEY = Code(
    "U102",
    "ignored-key",
    """A top-level key that conda does not know is ignored: a misspelling, or a `pip:` section that is not an item of
    `dependencies`. A key that is given twice makes conda refuse the file.""",
)
SELECTOR = Code(
    "U103",
    "selector",
    """`# [linux]` is a selector to conda-build and conda-lock. To `conda env create` it is a comment, so the package
    is asked for on every platform. `- sel(linux): name` is micromamba's form, and conda does not install it. Keep a
    file for each platform, or move the package to the `pip:` section, where markers work.""",
)
PIP_NOT_LISTED = Code(
    "U104",
    "pip-not-listed",
    """With a `pip:` section and no `pip` among the conda packages, conda adds one and warns. The fix, which is safe,
    lists it.""",
)
_KEYS = ("name", "channels", "dependencies", "prefix", "variables")
_OTHER_TOOLS = ("platforms", "category", "pip-repositories", "channel_priority")
_SELECTOR = re.compile(r"\s+#\s*(\[[^\]]*\b(?:linux|osx|win|unix|x86|arm64|aarch64|ppc64le|py)[^\]]*\])")


def check(context: LintContext) -> Iterator[Finding]:
    """Yield findings for the sections, keys and selectors that conda ignores or misreads."""
    manifest = context.manifest
    yield from _pip_sections(manifest)
    yield from _keys(manifest)
    yield from _selectors(manifest)
    lists_pip = any(entry.name == "pip" for entry in manifest.conda)
    if manifest.pip and manifest.pip_sections and manifest.conda and not lists_pip:
        yield PIP_NOT_LISTED.at(
            manifest.pip_sections[-1].key,
            "there is a pip section, but pip is not among the conda packages",
            NOTE,
            advice="add `pip`",
            fix=fix(edits.add_after(manifest.conda[-1], "pip"), safe=True),
        )


def _pip_sections(manifest: Manifest) -> Iterator[Finding]:
    for section in manifest.pip_sections[:-1]:
        last = manifest.pip_sections[-1]
        yield REPEATED_PIP_SECTION.at(
            section.key,
            f"conda keeps only the last pip section (line {last.key.line}), so this one is never installed",
            advice="merge the sections",
            fix=_merge(section, last),
        )
    for section in manifest.pip_sections:
        after = [entry for entry in manifest.conda if entry.place.start > section.key.start]
        if after and not section.items:
            message = f"this section is empty, so conda is asked for {after[0].name} and what follows"
            yield IGNORED_KEY.at(section.key, message, WARNING, advice="indent pip's packages under it")


def _selectors(manifest: Manifest) -> Iterator[Finding]:
    for key in manifest.other_sections:
        is_selector = key.text.startswith("sel(")
        what = "this selector, which is micromamba's" if is_selector else f"a section called {key.text}"
        yield (SELECTOR if is_selector else IGNORED_KEY).at(key, f"conda installs nothing from {what}", WARNING)
    for entry in [*manifest.conda, *(item for section in manifest.pip_sections for item in section.items)]:
        found = _SELECTOR.match(entry.place.source.text, entry.place.end, entry.place.lines.end)
        if found and manifest.keys:
            place = Place(entry.place.source, *found.span(1))
            yield SELECTOR.at(
                place, f"conda does not apply this selector: it installs {entry.name} on every platform", WARNING
            )


def _keys(manifest: Manifest) -> Iterator[Finding]:
    seen: set[str] = set()
    for place in manifest.keys:
        key = place.text.strip("\"'")
        close = difflib.get_close_matches(key, _KEYS, 1)
        if key in seen:
            yield IGNORED_KEY.at(place, f"`{key}` is given twice, and conda refuses the file")
        elif key == "pip":
            yield IGNORED_KEY.at(
                place, "conda ignores a top-level `pip:`", advice="write `- pip:` as an item of `dependencies`"
            )
        elif key not in (*_KEYS, *_OTHER_TOOLS):
            advice = f"did you mean `{close[0]}`?" if close else ""
            yield IGNORED_KEY.at(place, f"conda ignores `{key}`", WARNING if close else NOTE, advice=advice)
        seen.add(key)


def _merge(section: PipSection, last: PipSection) -> Fix | None:
    items = [*section.items, *last.items[:1]]
    if not section.items or not last.items or any(item.layout != BLOCK for item in items):
        return None
    source, header = section.key.source, section.key.lines
    body = Place(source, header.end, section.items[-1].place.lines.end)
    if (
        not all(re.match(r" *- +pip *: *(#|$)", key.lines.text) for key in (section.key, last.key))
        or body.end < body.start
    ):
        return None
    old, new = (len(text) - len(text.lstrip()) for text in (item.place.lines.text for item in (items[0], items[-1])))
    comment = "".join(header.text.partition("#")[1:])
    moved = (comment and source.newline + " " * new + comment) + re.sub(rf"(?<=[\r\n]) {{{old}}}", " " * new, body.text)
    ending = 2 if source.text.startswith("\r\n", body.end) else 1
    there = Place(source, last.key.lines.end, last.key.lines.end)
    return fix(Edit(Place(source, header.start, body.end + ending), ""), Edit(there, moved), safe=True)
