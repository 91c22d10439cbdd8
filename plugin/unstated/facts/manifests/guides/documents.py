"""This module splits a Markdown, reStructuredText, Org or plain document into headings, prose and code."""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import takewhile
from typing import Iterable, Iterator, NamedTuple

from unstated.model.source import Place, Source

SUMMARY_LEVEL = 20  # of the title of a folded part
BOLD_LEVEL = 30  # of a line in bold, which many documents have in place of a heading
_TITLE_TAG = re.compile(r"(?i)<(?:h([1-6])|summary)\b[^<>]*>(.*)")
_BOLD_LINE = re.compile(r"(\*\*|__|<b>|<strong>)[^*_<]{2,80}(\*\*|__|</b>|</strong>):?")
_TIGHT_HEADING = re.compile(r"(?m)^(#{2,6})(?=[A-Z])")  # which GitHub once showed as a heading
_BULLET = re.compile(r"\s*([-*+•]|\d+[.)]|#\.)\s+")
_UNDERLINE = re.compile(r"""([-=~^"'`#*+_.:])\1{2,}\s*""")
_CODE_DIRECTIVE = re.compile(r"\s*\.\. +(?:code|code-block|sourcecode|prompt|parsed-literal):: *(\S*)")


class Kind(Enum):
    """This enum names the kinds of block in a document."""

    HEADING = auto()
    PARAGRAPH = auto()
    ITEM = auto()  # of a list
    CODE = auto()
    END_OF_FOLD = auto()  # `</details>`


class Block(NamedTuple):
    """A block is a heading, a paragraph, an item or a piece of code. Its lines lack the marks of lists and quotes."""

    kind: Kind
    lines: list[Place]
    level: int = 0  # of a heading
    language: str = ""  # of code

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)


def blocks_of(source: Source) -> list[Block]:
    """Return a document's blocks in order. Its format is told from its suffix, or else from its first headings."""
    suffix = source.path.suffix.lower()
    if suffix == ".org":
        return list(_org(_lines(source)))
    looks_like_markdown = re.search(r"(?m)^(```|#+ )", source.text)
    if suffix == ".rst" or (suffix not in (".md", ".markdown") and not looks_like_markdown):
        return list(_restructured(_lines(source)))
    return [each for block in _markdown(source) for each in _with_titles(block)]


def _lines(source: Source) -> list[Place]:
    return [source.line_at(start) for start in source.line_starts]


def _markdown(source: Source) -> Iterator[Block]:
    """Yield the blocks of Markdown. HTML is taken for text, since its tags often stand right beside a fence."""
    from markdown_it import MarkdownIt

    lines = _lines(source)
    text = _TIGHT_HEADING.sub(r"\1 ", _without_comments(source.text))
    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(text)
    for number, token in enumerate(tokens):
        if not token.map or token.type not in ("inline", "fence", "code_block"):
            continue
        first = token.map[0] + (token.type == "fence")
        places = [*map(_place_in, lines[first:], token.content.rstrip("\n").split("\n"))]
        if re.match(r"(pip[\d.]*|conda|python[\d.]*|git|cd) [^{]", token.info.strip()):  # code in a language's place
            yield Block(Kind.CODE, [_place_in(lines[token.map[0]], token.info), *places])
        elif token.type != "inline":
            yield Block(Kind.CODE, places, language="".join(re.findall(r"\w+", token.info.lower())[:1]))
        elif tokens[number - 1].type == "heading_open":
            yield Block(Kind.HEADING, places, int(tokens[number - 1].tag[1]))
        else:
            is_item = number > 1 and tokens[number - 2].type == "list_item_open"
            yield Block(Kind.ITEM if is_item else Kind.PARAGRAPH, places)


def _without_comments(text: str) -> str:
    """Return the text with its HTML comments taken out, and with the same lines."""
    first, *others = text.split("<!--")
    kept = [first]
    for part in others:
        comment, end, rest = part.partition("-->")
        kept.append(re.sub(r"[^\r\n]", "", comment) + rest if end else f"<!--{part}")
    return "".join(kept)


def _place_in(line: Place, content: str) -> Place:
    """Return where the parser's text for a line stands in that line."""
    text = content.strip()
    offset = line.text.rfind(text)
    if offset < 0:  # a comment was in its midst
        return Place(line.source, line.start, line.start + len(line.text.partition("<!--")[0]))
    return Place(line.source, line.start + offset, line.start + offset + len(text))


def _with_titles(block: Block) -> Iterator[Block]:
    """Yield a block, split at each line that serves as a heading by its HTML tag or by being in bold."""
    if block.kind in (Kind.HEADING, Kind.CODE):
        yield block
        return
    pending: list[Place] = []
    for line in block.lines:
        tag = _TITLE_TAG.search(line.text[:500])
        if tag:
            title = Block(Kind.HEADING, [line], int(tag[1] or SUMMARY_LEVEL))
        elif block.kind is Kind.PARAGRAPH and _BOLD_LINE.fullmatch(line.text):
            title = Block(Kind.HEADING, [line], BOLD_LEVEL)
        elif "</details>" in line.text:
            title = Block(Kind.END_OF_FOLD, [line])
        else:
            pending.append(line)
            continue
        if pending:
            yield block._replace(lines=pending)
        pending = []
        yield title
    if pending:
        yield block._replace(lines=pending)


def _indent(line: Place) -> int:
    return len(line.text.expandtabs()) - len(line.text.expandtabs().lstrip())


def _stripped(line: Place, start: int = 0) -> Place:
    """Return a line from an offset on, without the spaces around it."""
    text = line.text[start:]
    first = line.start + start + len(text) - len(text.lstrip())
    return Place(line.source, first, first + len(text.strip()))


def _prose(lines: Iterable[Place]) -> Iterator[Block]:
    """Yield the paragraphs and items of some lines in which there is no heading and no code."""
    block: Block | None = None
    for line in lines:
        bullet = _BULLET.match(line.text)
        if block and (bullet or not line.text.strip()):
            yield block
            block = None
        if line.text.strip():
            block = block or Block(Kind.ITEM if bullet else Kind.PARAGRAPH, [])
            block.lines.append(_stripped(line, bullet.end() if bullet else 0))
    if block:
        yield block


def _restructured(lines: list[Place]) -> Iterator[Block]:
    """Yield the blocks of reStructuredText or plain text. A heading's level is the order of its underline's sign."""
    levels: dict[str, int] = {}
    prose: list[Place] = []
    number = 0
    while number < len(lines):
        line = lines[number]
        text = line.text.rstrip()
        number += 1
        following = lines[number].text if number < len(lines) else ""
        directive = _CODE_DIRECTIVE.match(text)
        is_markup = text.lstrip().startswith(".. ")
        if _UNDERLINE.fullmatch(text):
            continue
        if text.strip() and _UNDERLINE.fullmatch(following):
            has_overline = number > 1 and lines[number - 2].text.strip() == following.strip()
            level = levels.setdefault(following[0] * (1 + has_overline), len(levels) + 1)
            found = Block(Kind.HEADING, [_stripped(line)], level)
        elif directive or (text.endswith("::") and not is_markup):
            body = _indented_after(lines, number, line)
            number += len(body)
            prose += [] if directive else [line]
            code = [_stripped(each) for each in body if not re.match(r"\s*:[\w-]+:", each.text)]
            found = Block(Kind.CODE, code, language=directive[1].lower() if directive else "")
        elif is_markup and "::" not in text:  # a comment or a link's target
            number += len(_indented_after(lines, number, line))
            continue
        else:
            prose.append(line)
            continue
        yield from _prose(prose)
        prose = []
        yield found
    yield from _prose(prose)


def _indented_after(lines: list[Place], start: int, opener: Place) -> list[Place]:
    """Return the lines from `start` on that are blank, or indented further than the text of their opener."""
    bullet = _BULLET.match(opener.text)
    margin = bullet.end() if bullet else _indent(opener)
    rest = (lines[number] for number in range(start, len(lines)))
    return list(takewhile(lambda line: not line.text.strip() or _indent(line) > margin, rest))


def _org(lines: list[Place]) -> Iterator[Block]:
    """Yield the blocks of an Org file."""
    prose: list[Place] = []
    remaining = iter(lines)
    for line in remaining:
        stars = re.match(r"(\*+) ", line.text)
        opening = re.match(r"(?i)\s*#\+begin_(?:src|example) *(\w*)", line.text)
        if stars:
            found = Block(Kind.HEADING, [_stripped(line, stars.end())], len(stars[1]))
        elif opening:
            code = takewhile(lambda each: not each.text.strip().lower().startswith("#+end_"), remaining)
            found = Block(Kind.CODE, [*map(_stripped, code)], language=opening[1].lower())
        else:
            prose.append(line)
            continue
        yield from _prose(prose)
        prose = []
        yield found
    yield from _prose(prose)
