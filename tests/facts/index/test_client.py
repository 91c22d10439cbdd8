import os
import re
import shutil
import sys
import zlib

import pytest
from packaging.tags import mac_platforms

from kit.packages import make_wheel, write_files
from kit.server import Handler
from unstated.base.console import logger
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import File, releases
from unstated.facts.index.sdists import metadata_in


@pytest.fixture
def index(world, book_of):
    make_wheel(world.index, "lib 1; six>=1", {"big": os.urandom(1 << 20)})
    return Index(book_of().settings.cache_dir)


@pytest.mark.parametrize("ranges", [True, False])
def test_reads_requirements_with_or_without_ranges(world, index, ranges):
    world.server.ranges = ranges
    assert index.requirements(*index.files("lib")) == ["six>=1"]


def test_a_file_that_is_not_what_the_index_listed(world, index):
    [file] = index.files("lib")
    make_wheel(world.index, "lib 1")
    with pytest.raises(Unreachable, match="hash"), index.downloaded(file):
        pass


def test_a_password_is_used_and_never_shown_or_kept(world, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{world.server.url}/simple".replace("//", "//user:s3cret@"))
    world.server.login = "Basic dXNlcjpzM2NyZXQ="
    assert index.requirements(*index.files("lib")) == ["six>=1"]
    world.server.login = "another"
    with pytest.raises(Unreachable, match="401") as error:
        index.files("other")
    assert "s3cret" not in str(error.value) + "".join(
        path.read_text() for path in world.folder.glob("home/.cache/**/*.json")
    )


def test_a_token_as_the_user_name(world, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{world.server.url}/simple".replace("//", "//TOKEN@"))
    world.server.login = "Basic VE9LRU46"
    assert index.requirements(*index.files("lib")) == ["six>=1"]


def test_an_index_under_install_in_the_environments_own_pip_conf(world, index, monkeypatch):
    write_files(world.env, {"pip.conf": f"[install]\nindex-url = {world.server.url}/simple"})
    for name in ("PIP_INDEX_URL", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name)
    private = Index(world.folder / "cache", prefix=world.env)
    assert not private.vendors({}).default_index and [file.version for file in private.files("lib")] == ["1"]


def test_a_cutoff_date_and_pre(world, index):
    world.wheels("lib 2", "lib 3rc1")
    world.server.dates = {"lib-1": "2020-01", "lib": "2023-01"}

    def listed(**variables):
        index = Index(world.folder / "cache", variables=variables)
        return [file.version for file in releases(index.files("lib"), "linux-64", "3.12", index.versions())]

    assert listed() == ["2", "1"] and listed(PIP_PRE="1") == ["3rc1", "2", "1"]
    assert listed(PIP_UPLOADED_PRIOR_TO="2021-01-01T00:00:00+00:00") == ["1"]


def test_a_yanked_release_counts_only_if_it_is_pinned():
    files = [File("lib-1-py3-none-any.whl", ""), File("lib-2-py3-none-any.whl", "", yanked=True)]
    assert [releases(files, "linux-64", "3.12", asked)[0].version for asked in ("", "==2")] == ["1", "2"]


@pytest.mark.parametrize("page", ['<html><body><a href="/login">Sign in</a></body></html>', '{"files": 7}', "\0\1"])
def test_garbage_is_named_as_the_cause(world, index, page):
    write_files(world.server.folder, {"garbage/lib": page})
    with pytest.raises(Unreachable, match="not a package index page"):
        index.files_at([f"{world.server.url}/garbage/lib"], "lib")


@pytest.mark.parametrize(
    ("tag", "platform", "python", "suits"),
    [
        ("cp311-cp311-manylinux_2_27_x86_64.manylinux_2_28_x86_64", "linux-64", "3.11", True),
        ("cp311-cp311-manylinux2014_x86_64", "linux-64", "3.12", False),
        ("cp311-cp311-musllinux_1_1_x86_64", "linux-64", "3.11", False),
        ("cp313-cp313t-manylinux2014_x86_64", "linux-64", "3.13", False),
        ("cp38-abi3-macosx_11_0_universal2", "osx-arm64", "3.12", True),
        ("cp36-cp36m-macosx_10_6_intel", "osx-64", "3.6", True),
        ("cp36-cp36m-macosx_10_6_intel", "osx-arm64", "3.6", False),
        ("cp311-cp311-win_amd64", "win-64", "3.11.4", True),
        ("cp311-cp311-win_amd64", "linux-64", "3.11", False),
        ("py2.py3-none-any", "linux-aarch64", "3.9", True),
    ],
)
def test_tags(tag, platform, python, suits):
    assert File(f"lib-1-{tag}.whl", "").suits(platform, python) == suits


@pytest.mark.parametrize(("platform", "machine"), [("osx-64", "x86_64"), ("osx-arm64", "arm64")])
def test_a_mac_takes_the_formats_that_pip_does(platform, machine):
    pips = set(mac_platforms((14, 0), machine))
    formats = {
        tag.split("_", 3)[3] for other in ("x86_64", "arm64", "i386", "ppc") for tag in mac_platforms((10, 5), other)
    }
    tags = {f"macosx_11_0_{each}" for each in formats | {"arm64"}}
    assert {tag for tag in tags if File(f"lib-1-py3-none-{tag}.whl", "").suits(platform, "3.11")} == tags & pips


def test_lists_the_sdists_that_pip_does(world, index):
    endings = ["tar.gz", "tgz", "tar", "zip", "tar.bz2", "tbz", "tar.xz", "txz", "egg", "exe", "rpm"]
    names = [f"old-2to3-{number}.{ending}" for number, ending in enumerate(endings, 1)]
    names += ["Old_2to3-20.0-1.tar.gz", "old-2to3-21.0-beta.zip", "old-2to3-22.macosx10.zip", "old-2to3-more-23.zip"]
    write_files(world.server.folder / "links", dict.fromkeys(names, ""))
    page = f"{world.server.url}/links.html"
    said = world.run(sys.executable, "-m", "pip", "index", "versions", "--pre", "-f", page, "old-2to3").stdout
    pips = re.search("Available versions: (.*)", said)[1].split(", ")
    pips = [version for version in pips if version[0].isdigit()]  # before 24.1, pip takes any text for a version
    assert sorted(file.version for file in index.files_at([page], "old-2to3")) == sorted(pips)


@pytest.mark.parametrize("kind", ["bztar", "xztar"])
def test_reads_an_sdist_in_another_compression(world, index, kind):
    write_files(world.folder, {"old-1/PKG-INFO": "Metadata-Version: 2.2\nName: old\nVersion: 1\nRequires-Dist: six\n"})
    shutil.make_archive(str(world.index / "old-1"), kind, world.folder, "old-1")
    assert metadata_in(index, *index.files("old"))["requires-dist"] == ["six"]


@pytest.mark.parametrize("base", ["/simple/", "{}/simple/"])
def test_links_start_from_the_pages_base(world, index, base):
    page = f'<head><base href="{base.format(world.server.url)}"></head><a href="lib-1-py3-none-any.whl">lib</a>'
    write_files(world.server.folder, {"elsewhere/page": page})
    assert index.requirements(*index.files_at([f"{world.server.url}/elsewhere/page"], "lib")) == ["six>=1"]


def test_a_saved_page_stands_in_for_an_outage_only_with_a_warning(world, index, caplog, monkeypatch):
    monkeypatch.setattr(logger, "propagate", True)
    index.files("lib"), index.files("absent")
    world.server.status = 429
    later = Index(world.folder / "home/.cache/unstated")
    assert [file.version for file in later.files("lib")] == ["1"]
    assert "answered 429" in caplog.text and "may be out of date" in caplog.text
    with pytest.raises(Unreachable, match="429"):
        later.files("absent")
    with pytest.raises(Unreachable, match="429"):
        later.files_now_at(f"{world.server.url}/simple/lib/", "lib", ())


def test_pips_cache_serves_a_page_only_once_the_index_has_confirmed_it(world, index, monkeypatch):
    answered, plain = [], Handler.answer

    def with_etag(handler, status, body, headers=None):
        tag = f'"{zlib.crc32(body)}"'
        if status == 200 and handler.headers.get("If-None-Match") == tag:
            status, body = 304, b""
        answered.append(status)
        dated = {"ETag": tag, "Cache-Control": "max-age=600", "Date": handler.date_time_string()}
        plain(handler, status, body, {**(headers or {}), **dated})

    def listed():
        variables = {"PIP_TRUSTED_HOST": "127.0.0.1"}  # pip caches no other plain HTTP
        files = Index(world.folder / "cache", variables=variables).files_now_at(
            f"{world.server.url}/simple/lib/", "lib", ()
        )
        return [file.version for file in files]

    monkeypatch.setattr(Handler, "answer", with_etag)
    assert listed() == listed() == ["1"] and answered == [200, 304]
    world.wheels("lib 2")
    assert listed() == ["1", "2"]
    world.server.status = 429
    with pytest.raises(Unreachable, match="429"):
        listed()


def test_a_pip_that_has_changed_its_session_is_named(index, monkeypatch):
    monkeypatch.setattr("pip._internal.commands.install.InstallCommand._build_session", lambda self: None)
    with pytest.raises(Unreachable, match=r"pip \S+ has changed _build_session.*Update unstated"):
        index.files("lib")


@pytest.mark.parametrize(("control", "statuses"), [("max-age=600", [200]), ("no-cache", [200, 304])])
def test_lint_uses_a_page_for_as_long_as_the_index_allows(world, index, monkeypatch, control, statuses):
    answered, plain = [], Handler.answer

    def with_etag(handler, status, body, headers=None):
        answered.append(304 if handler.headers.get("If-None-Match") == '"1"' else status)
        plain(handler, answered[-1], b"" if answered[-1] == 304 else body, {"ETag": '"1"', "Cache-Control": control})

    monkeypatch.setattr(Handler, "answer", with_etag)
    for _ in range(2):
        assert [file.version for file in Index(world.folder / "cache", reuses_pages=True).files("lib")] == ["1"]
    assert answered == statuses


def test_lint_waits_for_a_silent_server_briefly_and_only_once(world, index, monkeypatch):
    monkeypatch.setattr("unstated.facts.index.transport._TO_FIRST_ANSWER", 0.1)
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "3600")
    world.server.status = "silence"
    hasty = Index(world.folder / "cache", only_reads=True)
    for name in ("lib", "other"):
        with pytest.raises(Unreachable, match="can't reach"):
            hasty.files(name)
    assert len(world.server.requests) <= 1


def test_metadata_that_is_announced_and_absent_is_read_from_the_wheel(index):
    [file] = index.files("lib")
    assert index.requirements(file._replace(has_metadata=True)) == ["six>=1"]
