"""This module finds the Python, the packages and the files that the sentences and lists of a document name."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Iterator

from unstated.facts.manifests.entries import UNEDITABLE, Entry, NamedPython
from unstated.facts.manifests.guides.cues import Necessity, label_of, plain, sentences
from unstated.facts.manifests.guides.documents import Block, Kind
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.requirements import pip_entry
from unstated.model.source import Place
from unstated.model.versions import minor, parse_version

_NUMBER = r"\d{1,4}\.(?:\d{1,4}|[x*])(?:\.(?:\d{1,4}|[x*]))?(?:\.\d{1,4})?(?!\d)"
_NAMED_RELEASE = re.compile(
    rf"(?i)(?<![\w./-])(?P<name>[a-z][\w-]{{0,40}}?)[ (:]{{0,3}}(?:versions? ?)?(?P<sign>[<>=~]=|=>|[<>=])? ?[v=]?"
    rf"(?P<first>{_NUMBER})(?P<others>(?:(?:,? (?:and|or|&) |, ?| ?/ ?)v?{_NUMBER}){{0,8}})"
    rf"(?: ?(?:-|\u2013|~|to|through) ?v?(?P<last>{_NUMBER}))?"
    rf"(?P<open>\+(?!\w)|\)? ?\(?(?:or|and) (?:any )?(?:later|higher|above|newer|greater|up)\b| ?(?:及|或)?以上)?"
    rf"(?:,? ?(?:and )?(?P<cap><=?) ?(?P<limit>{_NUMBER}))?"
)
_IS_LOOSE = re.compile(r"(?i)\b(at least|minimum|recent|should (also )?work|compatible with|other versions)\b")
_WARNS = re.compile(r"(?i)\b(not|no longer|dropped|deprecated|bugs?|issues?|errors?|incompatible|avoid)\b|n't")
_SAYS_TESTED = re.compile(
    r"(?i)\b(tested|developed|implemented|written|built|run|runs|trained|requires?|based)\b.{0,40}"
    r"\b(python|pytorch|tensorflow|with|using|under|on|in)\b"
)
_FILE = re.compile(r"(?i)(?<![\w/.-])(?:\./)?((?:[\w-]+/)*[\w.-]*(?:requirements[\w.-]*\.txt|env[\w.-]*\.ya?ml))\b")


@dataclass
class Prose:
    """This class collects what the text of a document says of the install. The first mention of a package counts."""

    vocabulary: Vocabulary
    python: NamedPython | None = None
    packages: dict[str, Entry] = field(default_factory=dict)
    files: list[tuple[str, Place]] = field(default_factory=list)

    def read(self, block: Block, *, is_on_installing: bool) -> None:
        """Read one block. Outside a section on installing, only a sentence such as "tested with…" counts."""
        if block.kind is Kind.CODE:
            for line in block.lines if is_on_installing else []:
                self._read_list(line)
            return
        if is_on_installing and block.kind is Kind.PARAGRAPH and len(block.lines) > 1:
            for line in block.lines:  # a list may lack its bullets
                self._read_list(line)
        for sentence in sentences(plain(_without_commands(block.text))):
            if not self._is_statement(sentence):
                continue
            if is_on_installing or _SAYS_TESTED.search(sentence):
                self._read_releases(sentence, block)
            if is_on_installing:
                self._read_names(sentence, block)
                self.files += [(name, _line_with(name, block)) for name in _FILE.findall(sentence)]

    def _is_statement(self, sentence: str) -> bool:
        label = label_of(sentence)
        return label.necessity is Necessity.STATED and not _WARNS.search(sentence)

    def _read_list(self, line: Place) -> None:
        """Read a line that holds nothing but one package, perhaps with its release."""
        text = plain(line.text.partition(" #")[0].replace("|", " ")).lstrip("- ")  # it may be a table's row
        is_a_command = re.search(r"\s\w+://", line.text)
        if not is_a_command and re.fullmatch(r"[A-Za-z][\w.-]*[ :(]*([<>=~ v]*\d[\w.+*]*\)?)?", text):
            block = Block(Kind.ITEM, [line])
            self._read_releases(text, block)
            self._read_names(text, block)

    def _read_releases(self, sentence: str, block: Block) -> None:
        is_loose = bool(_IS_LOOSE.search(sentence))
        pythons = []
        for found in _NAMED_RELEASE.finditer(re.sub(r"(?i)\bpytorch[ -](?=lightning|geometric)", "pytorch-", sentence)):
            if found["name"].lower() in ("python", "python3", "cpython"):
                pythons.append(_python_range(found, is_loose=is_loose))
                continue
            package = self.vocabulary.package_called(found["name"])
            if package and (block.kind is Kind.ITEM or self.vocabulary.is_used(package)):
                self._add(package, _release_range(found, is_loose=is_loose), _line_with(found["first"], block))
        if any(pythons) and not self.python:
            self.python = NamedPython([*filter(None, pythons)][-1], _line_with("ython", block))

    def _read_names(self, sentence: str, block: Block) -> None:
        """Add the packages that an item starts with, or that a sentence lists and the project is known to use."""
        for number, part in enumerate(_parts(sentence)):
            words = part.split()
            package = self.vocabulary.package_called(words[0]) if words else ""
            is_listed = block.kind is Kind.ITEM and len(words) == 1
            is_named = len(words) == 1 or (block.kind is Kind.ITEM and not number)
            if package and (is_listed or (is_named and self.vocabulary.is_used(package))):
                self._add(package, "", _line_with(words[0], block))

    def _add(self, package: str, versions: str, place: Place) -> None:
        if package not in self.packages or (versions and not self.packages[package].versions):
            entry = pip_entry(package + versions, place, UNEDITABLE)
            if not entry.fault:
                self.packages[package] = replace(entry, is_instructed=True)


def _without_commands(text: str) -> str:
    return re.sub(r"`[^`]{0,20}\b(install|create) [^`]*`", "", text)


def _parts(sentence: str) -> Iterator[str]:
    """Yield the members of an enumeration, without their remarks in brackets."""
    for part in re.split(r"[,;:]| and | - | with ", re.sub(r"\([^()]*\)", "", sentence)):
        yield part.strip(" .")


def _line_with(text: str, block: Block) -> Place:
    return next((line for line in block.lines if text in line.text), block.lines[0])


def _numbers(found: re.Match[str]) -> list[str]:
    """Return the releases that a mention lists, the oldest first, without any `.x`."""
    written = re.findall(_NUMBER, f"{found['first']} {found['others']} {found['last'] or ''}", re.IGNORECASE)
    return sorted((re.sub(r"(?i)\.[x*].*", "", each) for each in written), key=parse_version)


def _cap(found: re.Match[str]) -> str:
    return f",{found['cap']}{found['limit'].rstrip('.xX*')}" if found["cap"] else ""


def _release_range(found: re.Match[str], *, is_loose: bool) -> str:
    """Return the range for a package's mention. Of several releases that are named, the newest is taken."""
    numbers = _numbers(found)
    sign = found["sign"] or ""
    if sign in ("<", "<=", "~="):
        return sign + numbers[-1]
    if sign in (">", ">=", "=>") or found["open"] or (is_loose and not sign):
        return f">={numbers[0]}{_cap(found)}"
    return f"=={numbers[-1]}" if numbers[-1].count(".") > 1 else f"=={numbers[-1]}.*"


def _python_range(found: re.Match[str], *, is_loose: bool) -> str:
    """Return the range of minor versions for a mention of Python, or "" if it names no minor version."""
    numbers = [minor(each) for each in _numbers(found) if re.match(r"(2\.7|3\.\d+)", each)]
    if not numbers:
        return ""
    after_the_last = f"{numbers[-1][0]}.{parse_version(numbers[-1]).minor + 1}"
    if found["sign"] in ("<", "<="):
        return f"<{numbers[-1] if found['sign'] == '<' else after_the_last}"
    if found["sign"] in (">", ">=", "=>") or found["open"] or (is_loose and len(numbers) == 1):
        return f">={numbers[0]}{_cap(found)}"
    return f"=={numbers[0]}.*" if len(numbers) == 1 else f">={numbers[0]},<{after_the_last}"
