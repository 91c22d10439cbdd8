"""This script runs in conda's Python, and puts the files that an explicit file lists into its package cache.

`conda install --download-only` would link such files too.
"""

from __future__ import annotations

import sys
from pathlib import Path

if __name__ == "__main__":
    from conda.base.context import context
    from conda.core.package_cache_data import ProgressiveFetchExtract
    from conda.exceptions import CondaError
    from conda.models.match_spec import MatchSpec

    context.__init__()
    _, *addresses = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    parts = (address.partition("#") for address in addresses)
    specs = [MatchSpec(url, sha256=sha256) if sha256 else MatchSpec(url) for url, _, sha256 in parts]
    try:
        ProgressiveFetchExtract(specs).execute()
    except CondaError as error:
        sys.exit(str(error).strip())
