"""A conda package on a channel is listed from its info part, and its payload is fetched only to be read."""

import hashlib
import random
import shutil
from pathlib import PurePath

import pytest

from kit.archives import make_conda_package
from unstated.facts.fetching.fetcher import ChannelAccess
from unstated.facts.index import tars
from unstated.model.facts import Package

LIB = Package("lib", "1").as_conda("lib")
BINARY = random.Random(0).randbytes(2_500_000)
SITE = "lib/python3.11/site-packages"
FORMATS = pytest.mark.parametrize("ending", ["conda", "tar.bz2"])


@pytest.fixture
def package(world, served):
    def make(files, ending="conda"):
        return served(make_conda_package(world.server.folder / f"channel/linux-64/lib-1-0.{ending}", files, ["zlib"]))

    return make


@FORMATS
def test_a_package_with_no_code_is_only_listed(new_run, package, ending):
    fetcher = new_run()
    [lib] = fetcher.open_all([(LIB, package({"lib/libx.so.1": BINARY}, ending))]).distributions
    assert (lib.files, lib.conda_depends) == (["../lib/libx.so.1"], ["zlib"])
    assert lib.content("../lib/libx.so.1") == (hashlib.sha256(BINARY).hexdigest(), len(BINARY))
    assert fetcher.bytes_fetched < (200_000 if ending == "conda" else 1_400_000)


@FORMATS
def test_code_and_answers_are_kept_but_not_the_payload(world, new_run, package, cached_files, ending):
    files = {f"{SITE}/lib/__init__.py": "x = 1", "lib/libx.so.1": BINARY, "lib/libx.so": PurePath("libx.so.1")}
    file = package(files, ending)

    def read(answer):
        [lib] = new_run().open_all([(LIB, file)]).distributions
        return lib.text("lib/__init__.py"), lib.remembered("../../libx.so", "length", answer)

    assert read(lambda stream: len(stream.read())) == ("x = 1", len(BINARY))
    world.server.requests.clear()
    assert read(lambda stream: "asked again") == ("x = 1", len(BINARY)) and world.server.requests == []
    assert sum(path.stat().st_size for path in cached_files()) < len(BINARY) * 0.6


def test_a_noarch_package_and_a_file_that_is_not_code(new_run, package):
    lib = new_run().open(LIB, package({"site-packages/lib/data.json": "{}", "python-scripts/run": "go"}))
    assert (lib.text("lib/data.json"), lib.text("../python-scripts/run")) == ("{}", "go")


def test_no_name_or_link_leads_out_of_the_package(world, new_run, package):
    secret = world.folder / "secret.py"
    secret.write_text("hidden")
    links = {
        f"{SITE}/a.py": secret,
        f"{SITE}/b.py": PurePath("../" * 20 + str(secret)),
        f"{SITE}/c.py": PurePath("c.py"),
    }
    lib = new_run().open(LIB, package({**links, "../" * 20 + f"{world.folder}/written.so": "x"}))
    assert [lib.text(path) for path in lib.files] == ["", "", ""] and not (world.folder / "written.so").exists()


def test_a_payload_that_expands_without_reason_is_unread(new_run, package, monkeypatch):
    monkeypatch.setattr(tars, "_ANY_RATIO", 1_000_000)
    opened = new_run().open_all([(LIB, package({"padding": bytes(2_000_000), f"{SITE}/lib.py": ""}))])
    assert opened == ([], {"lib": "lib-1-0.conda expands more than 100 times"})


@pytest.mark.parametrize("is_same", [True, False])
def test_condas_own_copy_is_used_if_it_has_the_hash(world, new_run, package, is_same):
    file = package({f"{SITE}/lib.py": "x = 1"})
    copy = make_conda_package(world.folder / "pkgs" / file.filename, {f"{SITE}/lib.py": "x = 2"})
    if is_same:
        shutil.copy(world.server.folder / "channel/linux-64" / file.filename, copy)
    assert new_run().open(LIB, file).text("lib.py") == "x = 1" and (world.server.requests == []) == is_same


def test_a_channels_login_is_used_and_never_kept(world, new_run, package, cached_files):
    file = package({f"{SITE}/lib.py": "x = 1"})
    world.server.login = "Basic dXNlcjpzM2NyZXQ="
    assert "401" in new_run().open_all([(LIB, file)]).unread["lib"]
    channel = f"{world.server.url}/channel"
    access = ChannelAccess({channel: channel.replace("//", "//user:s3cret@")})
    assert new_run(channels=access).open(LIB, file).text("lib.py") == "x = 1"
    assert not [path for path in cached_files() if b"s3cret" in path.read_bytes()]


@FORMATS
def test_a_damaged_cache_is_rebuilt(new_run, package, cached_files, ending):
    file = package({f"{SITE}/lib.py": "x = 1"}, ending)
    new_run().open_all([(LIB, file)])
    [pack] = [path for path in cached_files() if path.name == "pack"]
    pack.write_bytes(b"x = 2")
    assert new_run().open(LIB, file).text("lib.py") == "x = 1"


@FORMATS
def test_a_file_that_is_no_package_is_named(world, new_run, package, served, ending):
    path = world.server.folder / "channel/linux-64" / package({}, ending).filename
    path.write_bytes(path.read_bytes()[:-60])
    assert new_run().open_all([(LIB, served(path))]).unread == {"lib": f"{path.name} is not a sound archive"}
