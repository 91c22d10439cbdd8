"""Fixtures that open the files on the world's server, as one run of `lint` would."""

from contextlib import ExitStack

import pytest

from unstated.base.storage import sha256_of
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.index.client import Index
from unstated.facts.index.hosts import Hosts
from unstated.planner.resolution import PackageFile


@pytest.fixture
def new_run(book_of):
    """Each call ends the last run, and returns the fetcher of a new one with the same cache."""
    with ExitStack() as stack:

        def start(*, offline=False, channels=None, **variables):
            stack.close()
            book = book_of(**variables)
            index = Index(book.settings.cache_dir, offline=offline, hosts=Hosts(book))
            return stack.enter_context(Fetcher(index, channels=channels))

        yield start


@pytest.fixture
def served(world):
    def file_at(path, *, with_hash=True):
        url = f"{world.server.url}/{path.relative_to(world.server.folder).as_posix()}"
        return PackageFile(path.name, url, sha256_of(path) if with_hash else "")

    return file_at


@pytest.fixture
def cached_files(world):
    return lambda: [path for path in world.folder.glob("home/.cache/unstated/files/**/*") if path.is_file()]
