"""A patch records our edit of a TOML file without the rest of the file, and can be taken out of a later version."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from typing import Any, Iterator, Mapping, Sequence

from unstated.installers.project_tools.document import Document, Keys, is_alike

Patch = Mapping[str, Any]  # docs/other-tools.md gives the format


def patch_between(before: str, after: str) -> Patch:
    """Return the patch for an edit: the `values` that the edit has set, and the `spans` of text that it has written.

    The spans are kept only if all that they replaced is a version's digits and signs, which hold no secret.
    """
    spans = [*_spans(before.splitlines(keepends=True), after.splitlines(keepends=True), 0)]
    is_safe = all(re.fullmatch(r"[\s\d.*^~<>=!|,\"']*", replaced) for _, _, replaced in spans)
    return {"values": [*_values(Document(before).data, Document(after).data, ())], "spans": spans if is_safe else []}


def reverted(text: str, patch: Patch) -> str:
    """Return a file's text with a patch taken out. A value that the user has changed since stays as it is."""
    document = Document(text)
    for change in reversed(patch["values"]):
        _revert(document, change)
    # Cutting our own text out restores the exact earlier layout, so that is preferred where it means the same.
    cut = _without(text, patch["spans"])
    try:
        return cut if is_alike(Document(cut).data, document.data) and cut != text else document.text
    except ValueError:
        return document.text


def _values(old: Any, new: Any, keys: Keys) -> Iterator[dict[str, Any]]:
    """Yield a change for each value, table or array item in which the new document differs from the old."""
    if old == new:
        return
    if isinstance(new, dict) and isinstance(old, (dict, type(None))):
        if old is None:
            yield {"keys": keys, "after": {}}
        for key, value in new.items():
            yield from _values((old or {}).get(key), value, (*keys, key))
    elif isinstance(new, list) and isinstance(old, (list, type(None))):
        if old is None:
            yield {"keys": keys, "after": []}
        for number, item in enumerate(new):
            earlier = old[number] if old and number < len(old) else None
            if isinstance(item, dict) and isinstance(earlier, dict):
                yield from _values(earlier, item, (*keys, number))
            elif item != earlier:
                yield {"keys": keys, "item": item, "before": earlier}
    else:
        yield {"keys": keys, "after": new, "before": old}


def _revert(document: Document, change: Mapping[str, Any]) -> None:
    """Undo one change of a patch, unless the value is no longer the one that we wrote."""
    keys = change["keys"]
    now = document.get(keys)
    if "item" in change:
        if not isinstance(now, list) or change["item"] not in now:
            return
        keys = [*keys, now.index(change["item"])]
    elif now != change["after"]:
        return
    if change.get("before") is None:
        document.delete(keys)
    else:
        document.put(keys, change["before"])


def _spans(old: Sequence[str], new: Sequence[str], start: int, *, by_line: bool = True) -> Iterator[list[Any]]:
    """Yield each difference as its offset in the new text, the text that we wrote, and the text that it replaced."""
    for kind, first, last, new_first, new_last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        replaced = "".join(old[first:last])
        written = "".join(new[new_first:new_last])
        if kind == "replace" and by_line:
            yield from _spans(_words(replaced), _words(written), start, by_line=False)
        elif kind != "equal":
            yield [start, written, replaced]
        start += len(written)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|\W", text)


def _without(text: str, spans: Sequence[Sequence[Any]]) -> str:
    """Return a text in which each span is put back as it was, at the match nearest to the span's recorded offset."""
    for start, written, replaced in reversed(spans):
        places = [found.start() for found in re.finditer(f"(?={re.escape(written)})", text)]
        if places:
            _, place = min((abs(place - start), place) for place in places)
            text = text[:place] + replaced + text[place + len(written) :]
    return text
