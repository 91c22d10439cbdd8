"""Our edit of a TOML file is kept without the rest of that file, and can be taken out of a later version of it."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from typing import Any, Iterator, Mapping, Sequence

from unstated.installers.project.document import Document, Keys, is_alike

Patch = Mapping[str, Any]  # docs/other-tools.md gives the format


def patch_between(before: str, after: str) -> Patch:
    """Returns the `values` that the edit has set, and the `spans` of text that it has written.

    A span is kept with what it has replaced only if that is a version's digits and signs, which hold no secret.
    """
    spans = [*_spans(before.splitlines(keepends=True), after.splitlines(keepends=True), 0)]
    is_safe = all(re.fullmatch(r"[\s\d.*^~<>=!|,\"']*", theirs) for _, _, theirs in spans)
    return {"values": [*_values(Document(before).data, Document(after).data, ())], "spans": spans if is_safe else []}


def reverted(text: str, patch: Patch) -> str:
    """Takes the edit out. A value that the user has changed since is theirs, and stays."""
    document = Document(text)
    for change in reversed(patch["values"]):
        _revert(document, change)
    # Cutting our own text gives the very layout of before, where that is seen to mean the same.
    cut = _without(text, patch["spans"])
    try:
        return cut if is_alike(Document(cut).data, document.data) and cut != text else document.text
    except ValueError:
        return document.text


def _values(old: Any, new: Any, keys: Keys) -> Iterator[dict[str, Any]]:
    if old == new:
        return
    if isinstance(new, dict) and isinstance(old, (dict, type(None))):
        yield from [{"keys": keys, "after": {}}] if old is None else ()
        for key, value in new.items():
            yield from _values((old or {}).get(key), value, (*keys, key))
    elif isinstance(new, list) and isinstance(old, (list, type(None))):
        yield from [{"keys": keys, "after": []}] if old is None else ()
        for number, item in enumerate(new):
            earlier = old[number] if old and number < len(old) else None
            if isinstance(item, dict) and isinstance(earlier, dict):
                yield from _values(earlier, item, (*keys, number))
            elif item != earlier:
                yield {"keys": keys, "item": item, "before": earlier}
    else:
        yield {"keys": keys, "after": new, "before": old}


def _revert(document: Document, change: Mapping[str, Any]) -> None:
    keys, now = change["keys"], document.get(change["keys"])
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
    """Yields where each is in the new text, our text there, and what stood in its place."""
    for kind, first, last, new_first, new_last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        theirs, ours = "".join(old[first:last]), "".join(new[new_first:new_last])
        if kind == "replace" and by_line:
            yield from _spans(_words(theirs), _words(ours), start, by_line=False)
        elif kind != "equal":
            yield [start, ours, theirs]
        start += len(ours)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|\W", text)


def _without(text: str, spans: Sequence[Sequence[Any]]) -> str:
    for start, ours, theirs in reversed(spans):
        places = [found.start() for found in re.finditer(f"(?={re.escape(ours)})", text)]
        if places:
            place = min((abs(place - start), place) for place in places)[1]
            text = text[:place] + theirs + text[place + len(ours) :]
    return text
