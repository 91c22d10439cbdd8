"""A wheel on an index is read in parts, and no part is fetched twice."""

import random
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.archives import deflate
from kit.packages import make_wheel
from kit.server import Handler
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.hosts import Hosts
from unstated.model.facts import Package

LIB = Package("lib", "1")
BINARY = random.Random(0).randbytes(4_000_000)
MODULES = {f"lib/part{number}.py": f"number = {number}" for number in range(50)}


@pytest.fixture
def wheel(world, served):
    return served(deflate(make_wheel(world.index, "lib 1; six", {**MODULES, "lib/_fast.so": BINARY, "last.py": "z"})))


def count_suffixes_from_the_end(monkeypatch):
    plain = Handler.do_GET

    def with_suffixes(handler):
        wanted = handler.headers.get("Range", "")
        if wanted.startswith("bytes=-"):
            size = (handler.server.folder / handler.path.lstrip("/")).stat().st_size
            handler.headers.replace_header("Range", f"bytes={max(0, size + int(wanted[6:]))}-{size - 1}")
        plain(handler)

    monkeypatch.setattr(Handler, "do_GET", with_suffixes)


@pytest.mark.parametrize(("has_suffixes", "requests"), [(True, 2), (False, 3)])
def test_the_code_is_fetched_in_few_requests_and_no_binary(world, new_run, wheel, monkeypatch, has_suffixes, requests):
    if has_suffixes:
        count_suffixes_from_the_end(monkeypatch)
    fetcher = new_run()
    [lib] = fetcher.open_all([(LIB, wheel)]).distributions
    assert {path: lib.text(path) for path in MODULES} == MODULES and lib.requirements == ["six"]
    assert lib.size("lib/_fast.so") == len(BINARY) and lib.cost("lib/_fast.so") > 3_000_000
    assert len(world.server.requests) == requests and fetcher.bytes_fetched < 200_000


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("offline", [True, False])
def test_a_second_run_asks_for_nothing(world, new_run, wheel, ranges, offline):
    def read(fetcher, answer):
        [lib] = fetcher.open_all([(LIB, wheel)]).distributions
        return lib.text("lib/part7.py"), lib.remembered("lib/_fast.so", "length", answer)

    world.server.ranges = ranges
    assert read(new_run(), lambda file: len(file.read())) == ("number = 7", len(BINARY))
    world.server.requests.clear()
    assert read(new_run(offline=offline), lambda file: "asked again") == ("number = 7", len(BINARY))
    assert world.server.requests == []


def test_the_head_of_a_binary_costs_only_the_head(new_run, wheel):
    fetcher = new_run()
    with fetcher.open(LIB, wheel).open("lib/_fast.so") as file:
        assert (file.seek(0, 2), file.seek(100), file.read(4)) == (len(BINARY), 100, BINARY[100:104])
        assert fetcher.bytes_fetched < 500_000
        assert (file.seek(-3, 2), file.read(), file.seek(0), file.read(3))[1::2] == (BINARY[-3:], BINARY[:3])


def test_a_large_binary_is_not_held_in_memory(world, new_run, served):
    file = served(deflate(make_wheel(world.index, "lib 1", {"big.so": (BINARY[:30_000] + bytes(970_000)) * 60})))
    lib = new_run().open(LIB, file)
    tracemalloc.start()
    with lib.open("big.so") as stream:
        stream.seek(59_000_000)
        assert stream.read(4) == BINARY[:4]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000_000


def test_the_resolver_and_the_fetcher_share_one_download(world, book_of, wheel):
    world.server.ranges = False
    book = book_of()
    index = Index(book.settings.cache_dir, hosts=Hosts(book))
    [file] = index.files("lib")
    with Fetcher(index) as fetcher:
        assert index.requirements(file) == ["six"] and fetcher.open(LIB, wheel).text("last.py") == "z"
        assert len(BINARY) < fetcher.bytes_fetched < 1.1 * len(BINARY)


@pytest.mark.parametrize("ranges", [True, False])
def test_what_is_past_the_limit_is_named_as_unread(world, new_run, wheel, ranges):
    world.server.ranges = ranges
    fetcher = new_run(UNSTATED_DOWNLOAD_LIMIT="1MB")
    for lib in fetcher.open_all([(LIB, wheel)]).distributions:
        with pytest.raises(OSError, match="download limit"):
            lib.read("lib/_fast.so")
    assert "limit of 1 MB; UNSTATED_DOWNLOAD_LIMIT" in fetcher.unread["lib"] and fetcher.bytes_fetched <= 1_000_000


def test_an_outage_is_reported_and_not_remembered_as_an_answer(world, new_run, wheel):
    def length(file):
        try:
            return len(file.read())
        except OSError:
            return "damaged"

    fetcher = new_run()
    [lib] = fetcher.open_all([(LIB, wheel)]).distributions
    world.server.status = 429
    assert lib.remembered("lib/_fast.so", "length", length) == "damaged" and "429" in fetcher.unread["lib"]
    world.server.status = 200
    assert new_run().open(LIB, wheel).remembered("lib/_fast.so", "length", length) == len(BINARY)


def test_a_file_with_no_hash_is_read_anew_once_it_has_changed(world, new_run, served):
    for text in ("old = 1", "new = 1"):
        file = served(make_wheel(world.index, "lib 1", {"lib.py": text, "big": BINARY}), with_hash=False)
        assert new_run().open(LIB, file).text("lib.py") == text
    assert new_run(offline=True).open(LIB, file).text("lib.py") == "new = 1"


def test_one_index_cannot_plant_bytes_under_anothers_hash(world, new_run, served, wheel):
    planted = served(make_wheel(world.server.folder / "other", "lib 1", {"last.py": "planted", "big": BINARY}))
    assert new_run().open(LIB, planted._replace(sha256=wheel.sha256)).text("last.py") == "planted"
    assert new_run().open(LIB, wheel).text("last.py") == "z"


@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: bytes(len(data))])
def test_a_damaged_cache_is_rebuilt(new_run, wheel, cached_files, damage):
    new_run().open_all([(LIB, wheel)])
    for path in cached_files():
        path.write_bytes(damage(path.read_bytes()))
    fetcher = new_run()
    assert fetcher.open(LIB, wheel).text("lib/part7.py") == "number = 7" and not fetcher.unread


def test_the_cache_keeps_within_its_limit_by_dropping_what_was_used_longest_ago(world, new_run, served, cached_files):
    files = [served(make_wheel(world.index, f"lib {number}", {"big": BINARY[:400_000]})) for number in range(4)]
    for file in files:
        new_run(UNSTATED_CACHE_LIMIT="1MB").open(LIB, file)
    fetcher = new_run(offline=True)
    assert sum(path.stat().st_size for path in cached_files()) <= 1_000_000
    assert fetcher.open(LIB, files[-1]).has("big")
    with pytest.raises(Unreachable, match="offline"):
        fetcher.open(LIB, files[0])


def test_runs_can_share_a_cache_that_is_being_emptied(book_of, wheel):
    book = book_of(UNSTATED_CACHE_LIMIT="0")
    indexes = [Index(book.settings.cache_dir, hosts=Hosts(book)) for _ in range(6)]
    assert all(index.pip for index in indexes)

    def run(index):
        with Fetcher(index) as fetcher:
            [lib] = fetcher.open_all([(LIB, wheel)]).distributions
            return {path: lib.text(path) for path in MODULES}

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, indexes)) == [MODULES] * 6


def test_a_member_that_escapes_or_expands_without_reason_is_not_read(world, new_run, served):
    path = deflate(make_wheel(world.index, "lib 1", {"../outside.py": "", "/root.py": "", "huge.py": " " * 40_000_000}))
    fetcher = new_run()
    [lib] = fetcher.open_all([(LIB, served(path))]).distributions
    assert [name for name in lib.files if name.endswith(".py")] == ["huge.py"]
    assert lib.text("huge.py") == "" and "expands more than 100 times" in fetcher.unread["lib"]


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", zipfile.stringEndArchive + b"\xff" * 18])
def test_a_file_that_is_no_wheel_is_named(world, new_run, served, content):
    path = make_wheel(world.index, "lib 1")
    path.write_bytes(content)
    assert new_run().open_all([(LIB, served(path))]) == ([], {"lib": f"{path.name} is not a sound wheel"})
