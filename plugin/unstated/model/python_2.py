"""This module knows Python 2's language: its own modules and builtins, and how to make its syntax parse in Python 3."""

from __future__ import annotations

import re

# The top-level modules of Python 2.7's standard library that Python 3 has renamed or dropped, and that code often uses.
OWN_MODULES = frozenset(
    """
    __builtin__ _winreg anydbm BaseHTTPServer Bastion bsddb CGIHTTPServer commands compiler ConfigParser Cookie
    cookielib copy_reg cPickle cStringIO dbhash Dialog dircache DocXMLRPCServer dumbdbm dummy_thread exceptions
    FileDialog fpformat future_builtins gdbm hotshot htmlentitydefs htmllib HTMLParser httplib ihooks imputil markupbase
    md5 mhlib mimetools MimeWriter mimify multifile mutex new popen2 posixfile Queue repr rexec rfc822 robotparser
    ScrolledText sets sgmllib sha SimpleHTTPServer SimpleXMLRPCServer SocketServer statvfs StringIO thread
    tkColorChooser tkFileDialog tkFont Tkconstants Tkinter tkMessageBox tkSimpleDialog ttk urllib2 urlparse UserDict
    UserList UserString whichdb xmlrpclib
    """.split()  # noqa: SIM905 - a list of so many words is unreadable
)
# The names that Python 2's standard modules have, and that their namesakes in Python 3 lack.
OWN_NAMES = {
    "itertools": {"ifilter", "ifilterfalse", "imap", "izip", "izip_longest"},
    "os": {"getcwdu"},
    "string": {"letters", "lowercase", "maketrans", "uppercase"},
    "sys": {"maxint", "setdefaultencoding"},
    "urllib": {"quote", "quote_plus", "unquote", "unquote_plus", "urlencode", "urlopen", "urlretrieve"},
}
OWN_BUILTINS = frozenset(
    {"basestring", "cmp", "execfile", "long", "raw_input", "reduce", "reload", "unichr", "unicode", "xrange"}
)
# The standard modules of Python 3 that Python 2.7 lacks, and that it has no common backport of.
LATER_MODULES = re.compile(
    r"(urllib\.(request|parse|error)|collections\.abc|importlib\.(util|machinery)|unittest\.mock|asyncio|secrets)\b"
)

_TOKEN = re.compile(
    r"""
      (?P<prefix>\b[uUbB]?[rR]?)? (?P<string> '''(?:\\.|[^\\])*?''' | \"\"\"(?:\\.|[^\\])*?\"\"\"
                                            | '(?:\\.|[^'\\\n])*' | "(?:\\.|[^"\\\n])*" )
    | (?P<blank> \#[^\n]* | [ \t\f]+ | \\\n )
    | (?P<other> \d[\w.]* | \.\d\w* | \w+ | <> | >> | . )
    """,
    re.VERBOSE | re.DOTALL,
)
# Python takes a full-width letter for the plain one in a name, but only after it has looked for keywords.
_LATER_KEYWORDS = {"async": "\uff41sync", "await": "\uff41wait", "nonlocal": "\uff4eonlocal"}
_IN_PLACE_OF_A_COMMA = {"except": " as ", "raise": " or "}


def as_python_3(source: str) -> str:
    """Return Python 2 source in a form that Python 3 parses, with the same imports and names on the same lines.

    The result is for reading only: it would not do the same if it were run.
    """
    rewriter = _Rewriter()
    indented = re.sub(r"(?m)^[ \t]+", lambda found: found[0].expandtabs(8), source)
    for token in _TOKEN.finditer(indented):
        if token["blank"]:
            rewriter.parts.append(token["blank"])
        elif token["string"]:
            rewriter.take(_plain_string(token["string"]))
        else:
            rewriter.take(token["other"])
    return "".join(rewriter.parts)


def _plain_string(literal: str) -> str:
    """Return a string literal, which has lost its prefix, without the escapes that Python 3 may reject."""
    return re.sub(r"\\(.)", lambda found: f"_{found[1]}" if found[1] in "uUNx" else found[0], literal, flags=re.DOTALL)


class _Rewriter:
    """A rewriter takes Python 2's tokens one by one, and collects their Python 3 counterparts in `parts`."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._statement: list[str] = []  # the tokens of the simple statement, or of the clause's head, so far
        self._closers: list[str] = []  # what each open bracket is to be closed with; "" drops a parameter's brackets
        self._parameters: list[int] = []  # the depth of each list of parameters that is being read
        self._in_backticks = False

    def take(self, token: str) -> None:
        """Rewrite the next token that is no blank or comment."""
        if token == "\n" and self._closers:
            self.parts.append(token)
            return
        if self._statement in (["print"], ["exec"]) and token not in ("(", ">>", "=", ".", ";", "\n"):
            self.parts.append(",")  # the statement becomes a tuple
        ends_a_lambda = token == ":" and self._parameters[-1:] == [len(self._closers)]
        self.parts.append(self._rewritten(token))
        if ends_a_lambda:
            self._parameters.pop()
        if token in ("\n", ";", ":") and not self._closers and not ends_a_lambda:
            self._statement = []
        else:
            self._statement.append(token)

    def _rewritten(self, token: str) -> str:
        if token in ("(", "[", "{"):
            return self._opening(token)
        if token in (")", "]", "}") and self._closers:
            if self._parameters[-1:] == [len(self._closers)]:
                self._parameters.pop()
            return self._closers.pop()
        if token == "lambda":
            self._parameters.append(len(self._closers))
        if token == "`":
            self._in_backticks = not self._in_backticks
            return "(" if self._in_backticks else ")"
        if token == "," and self._statement and not self._closers:
            return _IN_PLACE_OF_A_COMMA.get(self._statement[0], token)
        if token[0].isdigit():
            return re.sub(r"^0(?=\d+$)", "0o", token.rstrip("lL"))
        return "!=" if token == "<>" else _LATER_KEYWORDS.get(token, token)

    def _opening(self, token: str) -> str:
        """Return an opening bracket, or nothing if it starts a tuple among a function's parameters."""
        is_in_parameters = bool(self._parameters) and not any(self._closers[self._parameters[-1] :])
        if token == "(" and is_in_parameters and self._statement[-1] in ("lambda", "(", ","):
            self._closers.append("")
            return " "
        self._closers.append({"(": ")", "[": "]", "{": "}"}[token])
        if len(self._statement) == 2 and self._statement[0] == "def":
            self._parameters.append(len(self._closers))
        return token
