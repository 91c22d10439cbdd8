"""This module tells from an installer's output whether an index failed to answer, or merely lacks a package."""

from __future__ import annotations

import re

from unstated.base.console import without_secrets

_NO_ANSWER = re.compile(
    r"\b429 Too Many|HTTP status|\b(429|5\d\d) (Client|Server) Error|HTTP error (429|5\d\d)|too many 5\d\d error"
    r"|Failed to fetch\b|Failed to download (`|distribution)|error sending request|Request failed"
    r"|All attempts to connect to|Max retries exceeded|Received some unexpected (JSON|HTML)"
    r"|Network connectivity|because the network was disabled"
)
# uv, Poetry and pip go on after a 401 or a 403, and end with the words for a package that does not exist.
_REFUSAL = re.compile(
    r"\b(401 Unauthorized|403 Forbidden)|Authorization error accessing"
    r"|\b40[13] (Client|Server) Error|HTTP error 40[13]"
)


def outage_in(output: str, *, counts_refusals: bool = True) -> str:
    """Return the line of a failed command's output that tells of an outage, or an empty string.

    With `counts_refusals` off, an HTTP refusal such as 403 is not an outage. A caller that queries each index itself
    turns it off, since a vendor's index answers 403 for a package that it does not have.
    """
    if "Hash mismatch" in output:  # uv reports that as a failed download
        return ""
    for line in reversed(output.splitlines()):
        if _NO_ANSWER.search(line) or (counts_refusals and _REFUSAL.search(line)):
            return without_secrets(re.sub(r"^\W*((hint|cause|error|help): )?", "", line).strip())
    return ""
