"""This module reads an install command as its author meant it, where a word processor or a slip has changed it."""

from __future__ import annotations

import re

from unstated.facts.manifests.excerpts import Excerpt
from unstated.facts.manifests.words import Word

_INSTALLS = re.compile(r"\b(?P<pip>pip[\d.]*|mim) install |\b(conda|(micro)?mamba) (env )?(install|create) ")
_SLIPS = [
    (re.compile("[\u201c\u201d]"), '"'),
    (re.compile("[\u2018\u2019]"), "'"),
    (re.compile("(?<= )[\u2013\u2014](?=[A-Za-z] )"), "-"),
    (re.compile("(?<= )[\u2013\u2014]-?(?=[a-z])"), "--"),
    (re.compile(r"(?<=[\w\]]) *([=<>~!]=) *(?=\d)"), r"\1"),  # numpy == 1.24
    (re.compile(r"(?<=[\w\]]), +(?=[A-Za-z][\w.-]*(?![^\[]*\]))"), " "),  # numpy, six
    (re.compile(r"( (?!install )[A-Za-z][\w-]*) +(?=\d+(\.\d+)+( |$))"), r"\1=="),  # numpy 1.24
    (re.compile(r"( (?!install )[A-Za-z][\w.=-]*\w)\.$"), r"\1"),  # the end of a sentence
]
_SLIPS_WITH_PIP = [
    (re.compile(r"( [A-Za-z][\w.-]*)=(?=\d)"), r"\1=="),  # conda's spelling
    (re.compile(r"(?<= install) +(?=[\w./-]+\.txt( |$))"), " -r "),
]
_ENDS_A_COMMAND = re.compile(r"&&|\|\||[;|#]")
# The index has a package under nearly every English word, and none of these is one that instructions mean.
_ENGLISH = re.compile(
    r"(?i)a|all|also|an|and|any|are|as|before|by|can|commands?|dependenc(y|ies)|does|each|etc|fails|failed|first|following"
    r"|for|from|if|in|is|it|librar(y|ies)|may|missing|of|on|or|other|required|requirements?|should|that|the|them|then|these"
    r"|this|to|using|via|when|which|will|with|works|x{3,}|(the|your|some|my)[_-](\w+[_-])?(package|module|lib)\w*"
    r"|(package|module|pkg)s?([_-]?name)?"
)


def without_slips(command: Excerpt) -> Excerpt:
    """Return a typed line with the slips in its first install put right. The rest of the line is left alone."""
    install = _INSTALLS.search(command.text)
    if not install:
        return command
    following = _ENDS_A_COMMAND.search(command.text, install.end())
    end = following.start() if following else len(command.text)
    own = command.part(install.start(), end)
    for pattern, template in [*_SLIPS, *(_SLIPS_WITH_PIP if install["pip"] else [])]:
        own = own.substituted(pattern, template)
    parts = (command.part(0, install.start()), own, command.part(end))
    return Excerpt(command.source, "".join(part.text for part in parts), [s for part in parts for s in part.spans])


def start_of_prose(arguments: list[Word]) -> Word | None:
    """Return the first of an install's arguments that is an English word or a blank to fill in, and no package."""
    return next((word for word in arguments if _ENGLISH.fullmatch(word.text.rstrip(".,:"))), None)
