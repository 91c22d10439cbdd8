"""This module lets a request's later passes reuse the channels that libmamba has loaded, which is most of the work."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Sequence


class LoadedIndex:
    """A LoadedIndex keeps libmamba's index of the channels between passes, if whole repodata was loaded.

    Shards are loaded for the specs of one pass only, and the other solvers load little.
    """

    def __init__(self) -> None:
        self._index: Any = None
        self._channels: list[Any] = []  # the channels that the index holds, less the temporary one
        self._temporary: list[Any] = []  # the repos of the last pass's temporary channel

    def release(self) -> None:
        """Let go of the kept index, to free its memory."""
        self._index = None

    def share_with(self, solver: Any, temporary: Any = None) -> None:
        """Make a solver reuse the kept index in its next pass, or else keep the index that the solver loads.

        `temporary` is the pass's temporary channel. Without one the pass is conda's own, and loads everything as usual.
        """
        collect = getattr(type(solver), "_collect_all_metadata", None)
        if not collect:
            return

        def collect_all_metadata(*positional: Any, **arguments: Any) -> Any:
            del solver._collect_all_metadata
            if positional or not {"channels", "in_state"} <= arguments.keys():  # as under the classic solver
                return collect(solver, *positional, **arguments)
            channels = [channel for channel in arguments["channels"] if channel != temporary]
            if temporary and self._index and channels == self._channels:
                with suppress(AttributeError, TypeError):  # these are libmamba's internals, and may move
                    return self._renewed(temporary, arguments["channels"], arguments["in_state"])
            self.release()
            index, is_whole = _watching_shards(solver, lambda: collect(solver, **arguments))
            if is_whole and hasattr(index, "db") and hasattr(index, "repos"):
                self._index = index
                self._channels = channels
                self._temporary = _repos_of([temporary] if temporary else [], index)
            return index

        solver._collect_all_metadata = collect_all_metadata

    def _renewed(self, temporary: Any, channels: list[Any], state: Any) -> Any:
        """Return the kept index, with this pass's temporary channel in place of the last pass's.

        The installed packages are loaded again too, since a solve leaves its pins among them.
        """
        index = self._index
        self._index = None  # an index that fails to be renewed must not be used again
        for info in [info for info in index.repos if info in self._temporary or info.url_no_cred == "installed"]:
            index.repos.remove(info)
            index.db.remove_repo(info.repo)
        urls = {url: type(temporary)(url) for url in temporary.urls(subdirs=index.subdirs)}
        self._temporary = index._load_channels(urls, try_solv=False)
        place = len(_repos_of(channels[: channels.index(temporary)], index))
        index.repos[place:place] = self._temporary
        index.repos.append(index._load_installed((*state.installed.values(), *state.virtual.values())))
        index._set_repo_priorities()
        self._index = index
        return index


def _watching_shards(solver: Any, load: Any) -> tuple[Any, bool]:
    """Call `load`, and return the index that it loads, and whether the solver used whole repodata and no shards."""
    build = getattr(solver, "_build_repodata_subset", None)
    subsets = []

    def build_repodata_subset(*args: Any, **kwargs: Any) -> Any:
        subsets.append(build and build(*args, **kwargs))
        return subsets[-1]

    solver._build_repodata_subset = build and build_repodata_subset
    try:
        return load(), all(subset is None for subset in subsets)
    finally:
        solver._build_repodata_subset = build


def _repos_of(channels: Sequence[Any], index: Any) -> list[Any]:
    """Return the repos of libmamba's index that belong to these channels."""
    urls = {url for channel in channels for url in channel.base_urls}
    return [info for info in index.repos if info.channel and info.channel.base_url in urls]
