"""This module reads the links of an HTML page. The pip hook uses it, so it needs only the standard library."""

from __future__ import annotations

from html.parser import HTMLParser
from urllib.parse import urljoin


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []
        self.base: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found.append(dict(attrs))
        elif tag == "base" and self.base is None:
            self.base = dict(attrs).get("href")


def anchors_in(html: str, address: str) -> tuple[list[dict[str, str | None]], str]:
    """Return the attributes of each <a> tag in the page's order, and the address that the links are relative to."""
    parser = _Anchors()
    parser.feed(html)
    return parser.found, urljoin(address, parser.base or "")
