"""This module decides what counts as a secret, and takes secrets out of text.

All other code calls `console.without_secrets`.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Mapping, Sequence
from urllib.parse import quote, quote_plus, unquote

MASK = "****"
_SHORTEST = 8  # a shorter value turns up by chance, so it is a secret only by its place

# A name holds a secret if a word of it ends with one of the first, or if its last word is one of the second.
_ENDINGS = (
    *("token", "secret", "passwd", "password", "passphrase", "credential", "credentials", "signature", "authorization"),
    *("apikey", "apikeyid", "accesskey", "accesskeyid"),
)
_LAST_WORDS = ("key", "pass", "pat", "sig", "auth", "jwt", "sas", "hmac")
_ENDS_OF_NO_SECRET = ("_file", "_path", "_dir", "_name", "_type", "_url", "_stdin")

# Every install passes its command and its addresses through here, and compiling the patterns would take longer than all
# the rest. So each is compiled at its first use, and is used only on a text that has the signs which it needs.
# `$ecret` is a password, so a name with no braces has to be in capitals, or to say what it holds.
_REFERENCE = r"(?:\$\{\w+\}|\$\(\w+\)|%[A-Za-z_]\w*%|\$[A-Z_][A-Z0-9_]*|\$[a-z_]*(?:token|pass|user|key|secret)[a-z_]*)"
_REFERENCES = rf"{_REFERENCE}+"
_PIP_REFERENCE = r"\$\{([A-Z0-9_]+)\}"

_SCHEME = r"[A-Za-z][A-Za-z0-9+]{0,15}://"
# urllib3 reports an address as `url: /path`.
_ADDRESS = rf"({_SCHEME}|url: (?=/))((?:(?!{_SCHEME})[^\s\"])*)"
_HOST = r"(?:(?:[\w-]+\.)+[A-Za-z]{2,}|localhost|\d+(?:\.\d+){3}|\[[\da-fA-F:]+\])(?::\d+)?(?![\w.:@-])"
_HOST_AND_PORT = rf"(?:\[.*\]|[^:]*)(?::(?:\d*|{_REFERENCE}))?"
_CONDA_TOKEN = re.compile(r"/t/([\w-]+)(?![\w.%-])(?!/\d+(?![\w.-]))")  # a forum's topic has a number after it
_QUERY = r"\?(?=[\w.%-]+[=&])([^\s\"'`<>#\\]*)"
_PROXY = r"(?<![^\s=\"'])([\w.%-]+:[^\s/\"']+)@(?=[\w.-]+:\d{1,5}\b)"
_SETTING = r"(?<![\w?&-])(--[\w-]+[= ]|[A-Z][A-Z0-9_]*=)([\"']?)([^\s\"'`\\-][^\s\"'`\\]*)"
# As YAML, TOML, JSON and a Dockerfile's ENV have it. A bare value after `=` would be a piece of code.
_ENTRY = (
    r"(?<![\w./-])((?:ENV +(?=\w+ )|(?=\w+[\"']?(?:: | *= *[\"'])))([A-Za-z]\w*)[\"']? *[:=]? *[\"']?)(\w[^\s\"'`\\,]*)"
)
_VERSION = r"v?\d+(\.\d+)+([.+]?[a-z]+\d*)*"
_HEADER = r"(?i)\b((?:authorization: *(?:bearer|basic|token) |(?:private-token|x-api-key): *))([^\s\"']+)"


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Return whether a variable, an option or a query's parameter of this name holds a secret."""
    name = name.lower()
    words = re.split("[^a-z]", name.replace("api_key", "apikey").replace("access_key", "accesskey"))
    name = name.replace("-", "_")
    sounds_so = words[-1] in _LAST_WORDS or name.endswith("_pwd") or any(word.endswith(_ENDINGS) for word in words)
    return sounds_so and not name.endswith(_ENDS_OF_NO_SECRET) and not name.startswith("no_")


def _may_name_a_secret(text: str) -> bool:
    """Return whether a text has a sign that could end a name, and a word that could make it a secret's name."""
    has = text.lower().__contains__
    return any(map(has, "=: ")) and any(map(has, (*_ENDINGS, *_LAST_WORDS, "pwd")))


class Secrets:
    """This class removes secrets from text: those known by their position, as in a URL, and remembered values."""

    def __init__(self) -> None:
        # Each maps a value to what is written in its place.
        self._anywhere: dict[str, str] = {}
        self._in_addresses: dict[str, str] = {}
        self._as_credentials: dict[str, str] = {}

    def expand(self, text: str, variables: Mapping[str, str]) -> str:
        """Fill in each `${NAME}` that has a value, as pip does in a requirements file, and remember the value."""
        for name in re.findall(_PIP_REFERENCE, text):
            value, reference = variables.get(name), f"${{{name}}}"
            if not value:
                continue
            self.remember(name, value, reference)
            forms = dict.fromkeys(_spellings(value), reference)
            self._as_credentials.update(forms)
            if not re.fullmatch(_VERSION, value) and len(value) >= (4 if is_secret_name(name) else _SHORTEST):
                self._in_addresses.update(forms)
        return re.sub(_PIP_REFERENCE, lambda found: variables.get(found[1]) or found[0], text)

    def remember(self, name: str, value: str, stand_in: str = MASK) -> None:
        """Hide a value in all text from now on, if its name marks it as a secret and it is no common word."""
        if is_secret_name(name) and _is_distinctive(value) and "://" not in value:
            for spelling in _spellings(value):
                self._anywhere.setdefault(spelling, stand_in)

    def remember_command(self, argv: Sequence[str]) -> None:
        """Remember the secret arguments of a command, which its output may repeat."""
        for previous, word in zip(["", *argv], argv):
            name, equals, value = word.partition("=")
            if equals:
                self.remember(name, value)
            if _is_secret_argument(previous, word):
                self.remember(previous, word)

    def redact(self, text: str) -> str:
        """Return the text without its secrets.

        Each address in the text stays valid, so that a tool can still read it.
        """
        if self._in_addresses and ("://" in text or "url: /" in text):
            text = re.sub(_ADDRESS, lambda found: _replaced(found[0], self._in_addresses), text)
        text = _replaced(text, self._anywhere)
        if ("@" in text or "/t/" in text) and ("://" in text or "url: /" in text):
            text = re.sub(_ADDRESS, self._redact_address, text)
        if "?" in text:
            text = re.sub(_QUERY, self._redact_query, text)
        if "@" in text:
            text = re.sub(_PROXY, lambda found: self._userinfo(found[1], ""), text)
        if not _may_name_a_secret(text):
            return text
        text = re.sub(_HEADER, lambda found: found[0] if re.match(_REFERENCES, found[2]) else found[1] + MASK, text)
        return re.sub(_ENTRY, _redact_entry, re.sub(_SETTING, _redact_setting, text))

    def redact_command(self, argv: Sequence[str]) -> list[str]:
        """Return the words of a command, also without the value that follows an option such as `--password`."""
        words = [self.redact(word) for word in argv]
        return [MASK if _is_secret_argument(previous, word) else word for previous, word in zip(["", *words], words)]

    def _redact_address(self, found: re.Match[str]) -> str:
        scheme, rest = found.groups()
        if scheme.lower().endswith("file://"):
            return found[0]
        end = _end_of_userinfo(rest)
        userinfo = self._userinfo(rest[:end], scheme) if end >= 0 else ""
        return scheme + userinfo + re.sub(_CONDA_TOKEN, self._redact_conda_token, rest[end + 1 :])

    def _userinfo(self, written: str, scheme: str) -> str:
        """Return the part of a URL's `user:password` that is safe to show, with the `@`."""
        user, colon, password = written.partition(":")
        if "ssh" in scheme.lower() and not re.fullmatch(_REFERENCES, password):
            return f"{user}@"
        token = self._reference(written) or self._reference(user)
        if colon and self._reference(password):
            return f"{self._reference(user) or user}:{self._reference(password)}@"
        if token and password in ("", "x-oauth-basic"):
            return f"{token}{colon}{password}@"
        return f"{token}@" if self._reference(written) else ""

    def _redact_conda_token(self, found: re.Match[str]) -> str:
        name, is_deep = found[1], "/" in found.string[: found.start()]
        is_filed_by_initial = is_deep and name[0] in "tT" and not re.search(r"[\da-f]{8}", name)  # /source/t/torch/
        if is_filed_by_initial or name.isdigit():
            return found[0]
        return f"/t/{self._reference(name)}" if self._reference(name) else ""

    def _redact_query(self, found: re.Match[str]) -> str:
        query = found[1] if found[1].endswith(")") and "$(" in found[1] else found[1].rstrip(".,;:)]")
        kept = []
        for parameter in query.split("&"):
            name, _, value = parameter.partition("=")
            if not value or not (is_secret_name(name) or name in ("code", "pwd")):
                kept.append(parameter)
            elif self._reference(value):
                kept.append(f"{name}={self._reference(value)}")
        return ("?" if kept else "") + "&".join(kept) + found[1][len(query) :]

    def _reference(self, value: str) -> str:
        """Return the value if it is a `${NAME}` reference, else the reference that it was expanded from, else ""."""
        return value if re.fullmatch(_REFERENCES, value) else self._as_credentials.get(value, "")


def _spellings(value: str) -> list[str]:
    return [value, quote(value), quote(value, safe=""), quote_plus(value), unquote(value)]


def _is_distinctive(value: str) -> bool:
    """Return whether a value is unlikely to turn up by chance, unlike a word, a number or a variable."""
    is_plain = len(value) < 16 and re.fullmatch(r"[A-Za-z][a-z_.-]*|[\d.]*", value)
    return len(value) >= _SHORTEST and not is_plain and not (value[0] in "$%" and re.fullmatch(_REFERENCES, value))


def _is_secret_argument(option: str, word: str) -> bool:
    is_secret_option = option[:2] == "--" and is_secret_name(option[2:]) and re.fullmatch(r"--[\w-]+", option)
    return bool(is_secret_option) and not word.startswith("-") and _is_secret_value(option, word)


def _is_secret_value(name: str, value: str) -> bool:
    """Return whether the value of a secret-sounding option is a secret.

    Any password is a secret, but `--sort-key name` and `--eos-token 2` hold none.
    """
    return not re.match(_REFERENCES, value) and (_is_distinctive(value) or bool(re.search("(?i)passw|secret", name)))


def _redact_setting(found: re.Match[str]) -> str:
    start, quotation, value = found.groups()
    name = start[:-1].lstrip("-")
    could_be_prose = start.endswith(" ") and not _is_distinctive(value)
    is_secret = is_secret_name(name) and _is_secret_value(name, value) and not could_be_prose and "://" not in value
    return start + quotation + MASK if is_secret else found[0]


def _redact_entry(found: re.Match[str]) -> str:
    """Mask the value of a matched `name: value` entry whose name marks it as a secret.

    Leave what may be the version of a package such as `google_auth`, or a message's `key: name`.
    """
    start, name, value = found.groups()
    is_named_so = is_secret_name(name) and name.lower() not in ("key", "signature", "authorization")
    is_secret = is_named_so and _is_distinctive(value) and not re.fullmatch(_VERSION, value) and "://" not in value
    return start + MASK if is_secret else found[0]


def _replaced(text: str, stand_ins: Mapping[str, str]) -> str:
    """Replace each value that is not part of a longer word or of a variable's name, the longest first."""
    present = sorted(filter(text.__contains__, list(stand_ins)), key=len, reverse=True)
    if not present:
        return text
    alone = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{{2}})|(?![A-Za-z0-9])){}(?:(?<![A-Za-z0-9])|(?![A-Za-z0-9]))"
    patterns = [re.escape(value) if len(value) >= 16 else alone.format(re.escape(value)) for value in present]
    return re.sub("|".join([r"\$\{\w+\}", *patterns]), lambda found: stand_ins.get(found[0], found[0]), text)


def _end_of_userinfo(rest: str) -> int:
    """Return the position of the `@` before the host in the text after `://`, or -1.

    A later `@` may start a revision.
    """
    authority = rest.partition("/")[0]
    if re.match(r"[^:@]*[?#]", authority) or re.match(r"[\w.-]+:\d+[?#]", authority):
        return -1
    end = authority.rfind("@")
    if (
        re.compile(_HOST).match(rest, end + 1) and re.fullmatch(_HOST_AND_PORT, authority[end + 1 :])
    ) or ":" not in authority:
        return end
    # What stands in the host's place may be a piece of a password that has a slash.
    later = [at.start() for at in re.finditer(r"(?<!\.git)@", rest) if at.start() > len(authority)]
    before_a_host = [at for at in later if re.compile(_HOST).match(rest, at + 1)]
    if before_a_host:
        return before_a_host[0]
    return later[0] if later and end < 0 and not re.fullmatch(_HOST_AND_PORT, authority) else end
