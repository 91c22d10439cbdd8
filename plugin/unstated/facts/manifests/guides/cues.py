"""This module tells from a heading, a sentence or a comment what the commands under it are for."""

from __future__ import annotations

import html
import re
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from unstated.model.cuda import CPU, cuda_in

GPU = "gpu"  # any CUDA
OTHER_HARDWARE = "other hardware"
_LONGEST = 2000  # characters of a sentence that are looked at

_INSTALL = re.compile(
    r"install|\bset(ting)?[ -]?up\b|requirement|requisit|dependenc|\benv(ironment)?\b|\bbuild(ing)?\b|compil"
    r"|from source|安装|环境|依赖|インストール|설치"
)
_START = re.compile(r"get(ting)?[ -]start|quick[ -]?start|instructions|preparation$|how to (run|use|start)|快速开始")
_ANOTHER_TOPIC = re.compile(
    r"troubleshoot|\bfaq|known (issue|problem)|common (issue|problem|error)|docker|container|singularity|colab|deploy"
    r"|contribut|\bdevelop(ment|ers?|ing)?\b|\bdev\b|\btests?\b|\btesting\b|\bdocs\b|documentation|\blint|releas(e|ing)"
    r"|uninstall|upgrad|\bupdat(e|es|ing)\b|change ?log|\bnews\b|citation|licen[cs]e|acknowledg|related|third-party"
    r"|常见问题|更新"
)
_DATA = re.compile(r"\bdata(sets?)?\b|weights|checkpoint|pre-?trained|download|数据")
_SYSTEMS = {
    "linux": r"linux|ubuntu|debian|centos|fedora|red ?hat|rhel|\bwsl|unix|posix",
    "osx": r"mac ?os|\bmacs?\b|\bos ?x\b|apple|\bm[1-4] (chip|mac)|homebrew|unix|posix",
    "win": r"windows|powershell",
}
_OTHER_HARDWARE = re.compile(r"rocm|\bamd\b|\b[xnt]pus?\b|ascend|jetson|raspberry|directml|intel (arc|gpu)")
_NEGATION = re.compile(r"\b(not|no|without|except|non|other than|unless)\b|n't")
_OPTIONAL = re.compile(r"optional|可选")
_CONDITIONAL = re.compile(
    r"\b(if|in case|when|should) you(?! (haven't|have not|don't (already |yet )?have|do not have))|\bin case\b"
    r"|\bif (needed|necessary|required|desired|using|th\w+|it|an?)\b|\b(may|might) (also )?(need|want|have|wish)"
    r"|\b(can|could) also\b|^\W*(in order )?to (use|enable|contribute|develop|update|upgrade|get the latest)\b"
    r"|\bfor\b(?! training).{0,40}"
    r"\b(support|only|develop\w*|contribut\w*|testing|tests|docs|documentation|faster|speed\w*)\b"
    r"|\bonly (needed|required|if|for)\b|\b(additional|extra)(ly)? |nightly|\bdevelopment\b|如果"
)
_ALTERNATIVE = re.compile(
    r"^\W*or\b|\bor\W*$|alternative|\binstead\b(?! of)|otherwise|\bas well\W*$|\bprefer\b|\balso possible"
    r"|\b(can|could|may) also (be )?(install|use|creat|set|build|run)|\b(option|method|way|choice) *#?([2-9]|[b-e])\b"
    r"|或者|方[法式案] ?[二三2-9]"
)
_WARNS_AGAINST = re.compile(
    r"(\b(do not|don't|never|avoid|(should|must) ?(not|n't)|instead of|rather than)( (directly|just|simply))?"
    r"( (use|using|run|running|type|do|try|install(ing)?( \S+){0,2} (with|via|using|by)))?"
    r"( this| the following)?( command)?|(,|\(|\band) ?not|不要(使用|运行)?)\W*$"
)
_TOOLS = r"(pip3?|pypi|(ana|mini)?conda|(micro)?mamba|source|poetry|uv|pixi|pipenv|git(hub)?|venv|virtualenv|script)"
_BY_A_TOOL = re.compile(
    rf"\b(using|use|with|via|from|through|by|as a|for)( the| an?)? {_TOOLS}\b|^[\W\d]*{_TOOLS}\b"
    r"|\bmanual|\bautomatic|editable|\b(option|method) *#?[1a]\b"
)


class Topic(Enum):
    """This enum says what a heading announces."""

    INSTALL = auto()
    START = auto()  # how to begin, which may be the install or the use
    DATA = auto()
    OTHER = auto()  # something in which no command is a part of the install, such as a FAQ
    UNKNOWN = auto()


class Necessity(IntEnum):
    """This enum says how firmly the instructions ask for a step. The higher value is the less firm."""

    STATED = 0
    CONDITIONAL = 1  # "if you want to…"
    OPTIONAL = 2


class Label(NamedTuple):
    """A label is what the words before some commands say of them."""

    necessity: Necessity = Necessity.STATED
    systems: frozenset[str] = frozenset()  # the only ones that they are for, as "linux", "osx" and "win"
    hardware: str = ""  # CPU, GPU, OTHER_HARDWARE or a CUDA version
    is_alternative: bool = False  # to what comes before
    names_a_tool: bool = False  # as "With conda" does, which may be one of several ways

    def under(self, outer: Label) -> Label:
        """Return the label with what the heading or the sentence above it says too."""
        return self._replace(
            necessity=max(self.necessity, outer.necessity),
            systems=self.systems or outer.systems,
            hardware=self.hardware or outer.hardware,
        )

    def suits(self, platform: str) -> bool:
        """Return whether the commands are for this platform's system."""
        return not self.systems or platform.partition("-")[0] in self.systems


def plain(text: str) -> str:
    """Return a short text without its markup, its images and the addresses of its links."""
    text = re.sub(r"!\[[^\[\]]*\]\([^()]*\)|\]\([^()]*\)|\]\[[^\[\]]*\]|\w+://\S+", "", text[:_LONGEST])
    text = html.unescape(re.sub(r"</?[A-Za-z][^<>]*>", " ", text))
    text = text.replace("≥", ">=").replace("≤", "<=").replace("\u2019", "'")
    return " ".join(re.sub(r"[*`\[\]\\]|(?<!\w)_+|_+(?!\w)", "", text).split())


def sentences(text: str) -> list[str]:
    """Split a text at the ends of its sentences."""
    return [each for each in re.split(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?。])\s+", text) if each]


def topic_of(title: str) -> Topic:
    """Return what a heading announces."""
    text = plain(title).lower()
    if _ANOTHER_TOPIC.search(re.sub(r"\(.*|without docker", "", text)):
        return Topic.OTHER
    if _DATA.search(text) and not re.search(r"install|environment|requirement|dependenc", text):
        return Topic.DATA
    if _INSTALL.search(text):
        return Topic.INSTALL
    return Topic.START if _START.search(text) else Topic.UNKNOWN


def label_of(words: str) -> Label:
    """Return what a heading, a sentence or a comment says of the commands that it stands before."""
    text = plain(words).lower()
    is_negated = bool(_NEGATION.search(text))
    main = re.sub(r"\(or [^()]*\)", "", text)  # "a terminal (or PowerShell on Windows)" is for every system
    systems = frozenset(name for name, pattern in _SYSTEMS.items() if re.search(pattern, main) and not is_negated)
    hardware = _hardware_in_words(text, is_negated=is_negated)
    names_a_tool = bool(_BY_A_TOOL.search(text))
    is_alternative = bool(_ALTERNATIVE.search(text))
    necessity = Necessity.STATED
    if _OPTIONAL.search(text):
        necessity = Necessity.OPTIONAL
    elif _CONDITIONAL.search(text) and not (systems or hardware or (names_a_tool and "if you" in text)):
        necessity = Necessity.CONDITIONAL
    return Label(necessity, systems, hardware, is_alternative, names_a_tool)


def warns_against(words: str) -> bool:
    """Return whether the words before a command tell the reader not to run it."""
    return bool(_WARNS_AGAINST.search(plain(words[-200:]).lower()))


def _hardware_in_words(text: str, *, is_negated: bool) -> str:
    cuda = re.search(r"\b(?:cuda ?(\d+\.\d)|cuda|gpus?|nvidia)\b", text)
    says_cpu = bool(re.search(r"\bcpu\b", text))
    if _OTHER_HARDWARE.search(text):
        return "" if is_negated or says_cpu or re.search("cuda|nvidia gpu", text) else OTHER_HARDWARE
    if cuda and is_negated:
        return CPU if re.search(r"\b(no|without|have)( an?)?( nvidia)? (cuda|gpu)", text) else ""
    if cuda:
        return "" if says_cpu else cuda[1] or GPU
    return CPU if says_cpu else ""


def hardware_in_command(command: str) -> str:
    """Return the hardware that a command's own words are for, as in `Label.hardware`, or "" if they do not tell."""
    text = command.lower()
    if re.search(r"rocm|[/+\[][xnt]pu\b", text):
        return OTHER_HARDWARE
    if toolkit := re.search(r"(?:cudatoolkit|pytorch-cuda|cuda-version|cuda)=+(\d+\.\d)", text):
        return toolkit[1]
    if variant := re.search(r"(?<![a-z])cu(?:da)?(\d{2,3})(?!\d)", text):
        return cuda_in(f"cu{variant[1]}")
    if re.search(r"cpuonly|[-_/+\[]cpu\b", text):
        return CPU
    return GPU if re.search(r"[-_\[](gpu|cuda)\b", text) else ""
