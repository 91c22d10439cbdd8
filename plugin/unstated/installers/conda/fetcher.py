"""This script runs in conda's Python, and puts files into its package cache. Each argument is `URL` or `URL#SHA256`.

`conda install --download-only` would link such files too.
"""

from __future__ import annotations

import sys

if __name__ == "__main__":
    from conda.base.context import context
    from conda.core.package_cache_data import ProgressiveFetchExtract
    from conda.exceptions import CondaError
    from conda.models.match_spec import MatchSpec

    context.__init__()
    parts = (address.partition("#") for address in sys.argv[1:])
    specs = [MatchSpec(url, sha256=sha256) if sha256 else MatchSpec(url) for url, _, sha256 in parts]
    try:
        ProgressiveFetchExtract(specs).execute()
    except CondaError as error:
        sys.exit(str(error).strip())
