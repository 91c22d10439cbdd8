"""This module arranges a document as a tree of sections and runs of commands, and finds the sections on installing."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterator

from unstated.facts.manifests.excerpts import Character, Excerpt, characters_at
from unstated.facts.manifests.guides.cues import Label, Topic, label_of, plain, sentences, topic_of, warns_against
from unstated.facts.manifests.guides.documents import SUMMARY_LEVEL, Block, Kind
from unstated.facts.manifests.guides.slips import without_slips
from unstated.model.source import Place

_LONGEST_LINE = 10_000
_LONGEST_STATEMENT = 200  # lines
_PROMPT = re.compile(r"(\([\w.-]+\) ?)?(\[[^\[\]]*\]|[\w.-]+@\S+|~\S*)?[$%] +|>+ +|[!%](?=[a-z])|\$(?=(pip|conda)\b)")
_STARTS_A_COMMAND = re.compile(
    r"(sudo )?((pip[\d.]*|uv pip|mim|conda|(micro)?mamba|apt(-get)?|yum|dnf|brew)( -\S+)*( env)? "
    r"(install|create|update) |python[\d.]* (-m (pip|venv) |setup\.py )|git (clone|submodule) "
    r"|(poetry|pipenv|pdm) install\b|uv sync\b)"
)
_STARTS_INLINE_CODE = re.compile(r"cd \S|((ba)?sh|source) \S+\.sh\b|\./\S+\.sh\b|make( [\w-]+)?$|(wget|curl|gdown) ")
_INLINE_CODE = re.compile(r"(?<!`)`{1,3}(?!`)([^`]+)`{1,3}|<code>([^<]+)</code>")
_REMARK_IN_BRACKETS = re.compile(r"(?<=[\w.]) +\([A-Za-z][^()$]*\) *$")
_PLACEHOLDER = re.compile(r"<[A-Za-z][\w ./-]*>")
_MARKUP = re.compile(r"(?i)\s*(</?(br|pre|code|p|li)\s*/?>|```)\s*")
_CONTINUES = re.compile(r"(\\| \^| `)$")  # in a POSIX shell, in cmd and in PowerShell
_OPENS = re.compile(r"(if|for|while|until) .*; *(then|do)$|case \S+ in$")
_HERE_DOCUMENT = re.compile(r"<<-? *[\"']?([A-Z_]+)\b")
_ACTIVATES = re.compile(r"(?i)(scripts|bin)[/\\]activate")
_OF_WINDOWS = ("bat", "batch", "cmd", "doscon", "powershell", "ps1", "pwsh")
_NOT_SHELL = ("bibtex", "diff", "docker", "dockerfile", "json", "latex", "toml", "yaml", "yml")


@dataclass(eq=False)
class Passage:
    """A passage is a section, a block of code, or a run of commands under one comment or sentence."""

    label: Label
    topic: Topic = Topic.UNKNOWN
    level: int = 0  # of its heading; 0 if it is no section
    children: list[Passage] = field(default_factory=list)
    commands: list[Excerpt] = field(default_factory=list)
    prose: list[Block] = field(default_factory=list)  # a section's own text, and its code, which may be a mere list

    def sections(self) -> Iterator[Passage]:
        """Yield this section and all below it, in the document's order, less those on another topic."""
        yield self
        for child in self.children:
            if child.level and child.topic is not Topic.OTHER:
                yield from child.sections()


def passages_of(blocks: list[Block]) -> Passage:
    """Return the tree of a document's passages. Its title is no topic, since it is the project's name."""
    root = Passage(Label())
    open_sections = [root]
    lead_in = ""
    headings = [block for block in blocks if block.kind is Kind.HEADING]
    is_titled = bool(headings) and len(headings) > 1 and headings[0].level < min(each.level for each in headings[1:])
    for block in blocks:
        section = open_sections[-1]
        if block.kind is Kind.HEADING:
            open_sections = [each for each in open_sections if each.level < block.level]
            section = Passage(label_of(block.text), topic_of(block.text), block.level)
            if block is headings[0] and (is_titled or block.level == 1) and section.topic is not Topic.INSTALL:
                section = Passage(Label(), level=block.level)
            open_sections[-1].children.append(section)
            open_sections.append(section)
            section.prose.append(block)
        elif block.kind is Kind.END_OF_FOLD:
            open_sections = [each for each in open_sections if each.level < SUMMARY_LEVEL]
        elif block.kind is Kind.CODE:
            section.children.append(_of_code(block, lead_in))
            section.prose.append(block)
        else:
            section.children += _of_prose(block)
            section.prose.append(block)
        lead_in = block.text if block.kind in (Kind.PARAGRAPH, Kind.ITEM) else ""
    return root


def _label_before(lead_in: str) -> Label:
    """Return the label that a paragraph gives to what follows it: its last sentence's, or its opening "Optional"."""
    *earlier, last = sentences(plain(lead_in[-1000:])) or [""]
    opening = re.match(r"(?i)\W*(optional|(option|method) \w\b)", earlier[0]) if earlier else None
    return label_of(f"{opening[0]} {last}" if opening else last)


def _of_code(block: Block, lead_in: str) -> Passage:
    """Return a block of code, with one child for each run of commands that a comment or a blank line sets apart."""
    passage = Passage(_label_before(lead_in))
    if warns_against(lead_in):
        return passage
    if block.language in _OF_WINDOWS:
        passage.label = passage.label._replace(systems=frozenset(["win"]))
    if block.language in _NOT_SHELL and not any(_STARTS_A_COMMAND.match(line.text) for line in block.lines):
        return passage
    has_prompts = any(line.text.startswith("$ ") for line in block.lines)
    comment = ""
    run: Passage | None = None
    for lines in _statements([*_logical_lines(block.lines)]):
        text = lines[0].text
        if not text or re.match(r"#|//|(?i:or)\W*$", text):
            is_disabled = _STARTS_A_COMMAND.match(text.lstrip("#/ "))  # such a line says nothing of the next
            comment = f"{'' if run else comment} {text}" if text and not is_disabled else ""
            run = None
        elif _PROMPT.match(text) or not has_prompts or _STARTS_A_COMMAND.match(text) or text.startswith("cd "):
            remark = lines[-1].text.partition(" #")[2]
            if bracketed := _REMARK_IN_BRACKETS.search(lines[-1].text.partition(" #")[0]):
                remark = bracketed[0]
                lines[-1] = Place(lines[-1].source, lines[-1].start, lines[-1].start + bracketed.start())
            if not run:
                run = Passage(label_of(comment))
                passage.children.append(run)
            if remark:
                # After a command, "or" offers other words for that command, and "if" mostly advises on it.
                label = label_of(re.sub(r"(?i)\b(or|if|instead)\b.*", "", remark))
                label = label._replace(hardware=label_of(remark).hardware)
                run.children.append(Passage(label, commands=[_command(lines)]))
            else:
                run.children.append(Passage(Label(), commands=[_command(lines)]))
            if run.label.systems and len(run.children) == 1 and _ACTIVATES.search(text):
                comment, run = "", None  # the comment has told only how that system activates an environment
    return passage


def _logical_lines(lines: list[Place]) -> Iterator[list[Place]]:
    """Yield each line together with those that a backslash or `&&` joins to it."""
    pending: list[Place] = []
    for line in lines:
        if len(line.text) < _LONGEST_LINE:
            pending.append(line)
        if pending and not (_CONTINUES.search(line.text) or line.text.endswith("&&")):
            yield pending
            pending = []
    if pending:
        yield pending


def _statements(logical: list[list[Place]]) -> Iterator[list[Place]]:
    """Yield the logical lines, with those of an `if`, a loop or a here-document as one, if its end follows."""
    start = 0
    while start < len(logical):
        end = _end_of_statement(logical, start)
        yield [line for lines in logical[start : end + 1] for line in lines]
        start = end + 1


def _end_of_statement(logical: list[list[Place]], start: int) -> int:
    first = _without_prompt(logical[start][0].text)
    document = _HERE_DOCUMENT.search(first)
    if not document and not _OPENS.match(first):
        return start
    ends = (document[1],) if document else ("fi", "done", "esac")
    depth = 1
    for number in range(start + 1, min(start + _LONGEST_STATEMENT, len(logical))):
        text = _without_prompt(logical[number][0].text)
        depth += bool(not document and _OPENS.match(text)) - (text in ends)
        if not depth:
            return number
    return start


def _without_markup(line: Place) -> Place:
    """Return a line without the HTML tags and the fences at its ends, such as `<pre>` and `<br>`."""
    start, end = 0, len(line.text)
    found = [*_MARKUP.finditer(line.text)] if end < _LONGEST_LINE else []
    for tag in found:
        start = tag.end() if tag.start() == start else start
    for tag in reversed(found):
        end = tag.start() if tag.end() == end and tag.start() >= start else end
    return Place(line.source, line.start + start, line.start + end)


def _command(lines: list[Place]) -> Excerpt:
    """Return a command as a shell would get it, without its prompt. A `<placeholder>` becomes an unknown variable."""
    source = lines[0].source
    characters: list[Character] = []
    for line in map(_without_markup, lines):
        prompt = re.match(r"> +", line.text) if characters else None  # the shell's, for a further line
        end = line.start + len(_CONTINUES.sub("", line.text))
        characters += characters_at(source, line.start + (prompt.end() if prompt else 0), end)
        characters.append(Character("\n" if end == line.end else " ", line.end, line.end))
    whole = Excerpt.of(source, characters[:-1])
    whole = whole._replace(text=whole.text.replace("\xa0", " "))
    prompt = _PROMPT.match(whole.text)
    whole = whole.part(prompt.end() if prompt else 0)
    return without_slips(whole.substituted(_PLACEHOLDER, "${_}"))


def _of_prose(block: Block) -> Iterator[Passage]:
    """Yield the commands in a paragraph: inline code, and lines that are commands though they are not marked so."""
    before = ""
    for lines in _logical_lines(block.lines):
        line = lines[0]
        if line.text.startswith("|"):  # a table offers a choice that only its reader can make
            continue
        bare = _without_markup(line).text if "`" not in line.text and line.text.count("<code>") < 2 else line.text
        if _STARTS_A_COMMAND.match(_without_prompt(bare)) and not re.search(":$|`$|</code>", bare):
            if not warns_against(before):
                yield Passage(_label_before(before), commands=[_command(lines)])
            before = ""
            continue
        offset = 0
        for found in _INLINE_CODE.finditer(line.text):
            start, end = found.span(found.lastindex or 0)
            code = _without_prompt(line.text[start:end].strip())
            if _STARTS_A_COMMAND.match(code) or _STARTS_INLINE_CODE.match(code):
                lead_in = f"{before} {line.text[offset : found.start()]}"
                if re.match(r"(?i)\W*optional", line.text[found.end() :]):
                    lead_in += " (optional)"
                place = Place(line.source, line.start + start, line.start + end)
                if not warns_against(lead_in):
                    yield Passage(_label_before(lead_in), commands=[_command([place])])
                before = ""
                offset = found.end()
        before = f"{before} {line.text[offset:]}"[-1000:]


def _without_prompt(text: str) -> str:
    prompt = _PROMPT.match(text)
    return text[prompt.end() :] if prompt else text
