"""This module makes a local channel that lasts for one pass of the solver."""

from __future__ import annotations

import json
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterable, Iterator

from conda.base.context import context
from conda.core.subdir_data import SubdirData
from conda.models.channel import Channel

from unstated.base.storage import channel_url, scratch_folder, write_atomically


@contextmanager
def temporary_channel(platform: str, records: Iterable[dict[str, Any]], filename: str) -> Iterator[Any]:
    """Yield a temporary channel that lists these records. conda's cached copy of its repodata is removed with it."""
    packages = {f"{r['name']}-{r['version']}-{r['build']}.conda": {**r, "subdir": platform} for r in records}
    with scratch_folder() as folder:
        url = channel_url(folder)
        copies = []
        try:
            for subdir, listed in (("noarch", {}), (platform, packages)):
                repodata = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": listed, "repodata_version": 1}
                write_atomically(Path(folder, subdir, filename), json.dumps(repodata))
                data = SubdirData(Channel(f"{url}/{subdir}"), repodata_fn=filename)
                copies.append(Path(data.cache_path_json))
                if context.offline or context.use_index_cache:
                    # libmamba then reads only conda's copy, even of a folder.
                    with context._override("use_index_cache", False):
                        data.repo_fetch.fetch_latest_path()
            yield Channel(url)
        finally:
            for copy in copies:
                for path in copy.parent.glob(f"{copy.stem}.*"):
                    with suppress(OSError):
                        path.unlink()
