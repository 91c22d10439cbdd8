"""This module reads the output of a failed test run: what the runner lacked, and how its tests have failed."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

from unstated.checks.symptoms import missing_modules
from unstated.facts.manifests.suites.table import Feature, plugins_missed_in

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNKNOWN_OPTIONS = re.compile(r"error: (?:unrecognized arguments|no such option): (.*)")
_LACKED: dict[Feature, re.Pattern[str]] = {
    "fixtures": re.compile(r"fixture '(\w+)' not found"),
    "marks": re.compile(r"'(\w+)' (?:not found in `markers`|not a registered marker)|Unknown pytest\.mark\.(\w+)"),
    "keys": re.compile(r"Unknown config (?:option|ini key): (\w+)"),
    "names": re.compile(r'Error importing plugin "([\w.]+)"'),
}
_PROGRAM = re.compile(
    r"(?m)^(?:\S*sh|\S+\.sh|g?make(?:\[\d+\])?): (?:(?:line )?\d+: )?(?:exec: )?([\w.+-]+): "
    r"(?:(?:[Cc]ommand )?not found|No such file or directory)"
)
# pytest's summary line and headings of failures, and unittest's and nose's headings.
_SUMMARY = re.compile(r"(?m)^[= ]*((?:\d+ [a-z ]+,? ?){1,9}) in \d[\d.]* ?s")
_UNITTEST_SUMMARY = re.compile(r"(?m)^FAILED \((.*(?:failures|errors)=.*)\)")
_FAILED_TEST = re.compile(r"(?m)^(?:FAILED|ERROR|FAIL):? ([^\s(]\S*)|^_{3,} (\S.*) _{3,}$")
_RAISED = re.compile(
    r"(?m)^(?:E   |FAILED \S+ - |ERROR \S+ - )?((?:\w+\.)*\w*(?:Error|Exception|Warning|NotFound|gaierror))(?::|$)"
    r"|^\S+\.py:\d+: (\w+)$"
)
_ASSERTS = re.compile(r"(?m)^(E   |FAILED \S+ - )(assert |Failed: )")
_NOT_COLLECTED = re.compile(r"ERROR collecting|errors? during collection|Failed to import test module|INTERNALERROR")
# No release of any package would cure these: a test's own verdict, or a network that can't be reached.
_OWN = re.compile(
    r"(.*\.)?(AssertionError|Failed|MismatchError|Connect\w*Error|NewConnectionError|MaxRetryError|NameResolutionError"
    r"|ProxyError|URLError|gaierror)"
)
_UNREACHED = re.compile(
    r"Tunnel connection failed|Name or service not known|[Ff]ailure in name resolution|nodename nor servname"
    r"|Network is unreachable|No route to host|Could not resolve host|Cannot connect to proxy"
)


class SuiteOutput(NamedTuple):
    """This record holds what a failed command's output says of a test run. It is empty for any other output."""

    modules: Sequence[str] = ()  # that were not found
    programs: Sequence[str] = ()  # that a shell or `make` has not found
    features: Sequence[tuple[Feature, str]] = ()  # that the runner does not know
    plugins: Sequence[str] = ()  # that the runner's own words point at
    summary: str = ""  # the runner's count of its tests, if it got that far
    failures: int = 0  # the tests that ran and failed; 0 if the run broke down before that
    failed_tests: frozenset[str] = frozenset()
    is_own_verdict: bool = False  # every failure is a test's own assertion, or its want of a network


def read_output(output: str) -> SuiteOutput:
    """Return what the output of a failed command says of a test run."""
    text = _COLOUR.sub("", output.replace("\r\n", "\n"))
    features: list[tuple[Feature, str]] = []
    for line in _UNKNOWN_OPTIONS.findall(text):
        features += [("options", option_in(word)) for word in line.split() if word.startswith("-")]
    for feature, pattern in _LACKED.items():
        features += [(feature, "".join(found.groups(""))) for found in pattern.finditer(text)]
    summaries = _SUMMARY.findall(text) or _UNITTEST_SUMMARY.findall(text)
    summary = "".join(summaries[-1:])
    counts = re.findall(r"(\d+) (?:failed|error)|(?<!expected )(?:failures|errors)=(\d+)", summary)
    failures = 0 if _NOT_COLLECTED.search(text) else sum(int("".join(count)) for count in counts)
    raised = {"".join(found) for found in _RAISED.findall(text)}
    has_a_verdict = bool(raised or _ASSERTS.search(text)) and all(map(_OWN.fullmatch, raised))
    is_lacking = any(feature == "fixtures" for feature, _ in features)
    return SuiteOutput(
        modules=[*dict.fromkeys(missing_modules(re.sub(r"(?m)^SKIP.*|^.*could not import .*", "", text)))],
        programs=[*dict.fromkeys(_PROGRAM.findall(text))],
        features=[*dict.fromkeys(features)],
        plugins=plugins_missed_in(text),
        summary=summary.strip(", "),
        failures=failures,
        failed_tests=frozenset("".join(found) for found in _FAILED_TEST.findall(text)),
        is_own_verdict=bool(failures) and has_a_verdict and not is_lacking,
    )


def is_for_want_of_a_host(error: str) -> bool:
    """Return whether an error says that a host can't be reached.

    A refused connection does not count, since the command's own server may have crashed.
    """
    return bool(_UNREACHED.search(error))


def option_in(word: str) -> str:
    """Return the option in a word such as `--cov=pkg` or `-n4`, without its value."""
    return word.partition("=")[0] if word.startswith("--") else word[:2]
