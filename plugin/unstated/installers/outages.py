"""An installer's output tells an index that did not answer from one that lacks a package."""

from __future__ import annotations

import re

from unstated.base.console import without_secrets
from unstated.base.errors import UnstatedError

# uv, Poetry and pip go on after a 401 or a 403, and end with the words for a package that does not exist.
_SIGNS = re.compile(
    r"\b(401 Unauthorized|403 Forbidden|429 Too Many)|HTTP status server error|Authorization error accessing"
    r"|\b(401|403|429|5\d\d) (Client|Server) Error|HTTP error (401|403|429|5\d\d)|too many 5\d\d error"
    r"|Failed to fetch:|error sending request|Request failed after \d+ retries|All attempts to connect to"
    r"|Max retries exceeded|Network connectivity is disabled|because the network was disabled"
)


class Outage(UnstatedError):
    """An index has refused or failed to answer, so nothing is known of what it has."""


def outage_in(output: str) -> str:
    """Returns the line of a failed command's output that tells of an outage, if there is one."""
    line = next((line for line in reversed(output.splitlines()) if _SIGNS.search(line)), "")
    return without_secrets(re.sub(r"^\W*((hint|cause|error|help): )?", "", line).strip())
