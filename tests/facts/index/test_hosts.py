"""Which addresses may be asked for a stranger's file. Nothing here is asked but the world's own server."""

import pytest
from pip._internal.models.index import PyPI

from kit.packages import write_files
from unstated.base.errors import InputError
from unstated.facts.index.hosts import Hosts

OWN = "https://packages.example.org"
UPLOADS = f"https://{PyPI.file_storage_domain}/packages/a.whl"


@pytest.fixture
def book(book_of):
    return book_of(PIP_INDEX_URL=f"{OWN}/simple", TOKEN="distinctive-123")


@pytest.mark.parametrize(
    ("url", "is_admitted"),
    [
        (f"{OWN}/another/simple/", True),
        ("https://user:word@PACKAGES.example.org:443/simple", True),
        (f"{PyPI.simple_url}/lib/", True),
        (UPLOADS, True),
        ("./wheels", True),
        ("file:///srv/wheels", True),
        (f"{OWN}:8443/simple", False),
        ("http://packages.example.org:443/simple", False),
        (f"{OWN}.example.com/simple", False),
        (f"{OWN}@example.com/simple", False),
        ("https://example.com\\@packages.example.org/simple", False),
        ("https://example.com#@packages.example.org/simple", False),
        ("https://packages.example\t.org/simple", False),
        ("git+https://packages.example.org/lib.git", False),
        ("file://example.com/share", False),
        ("file:////example.com/share", False),
        ("\\\\example.com\\share", False),
    ],
)
def test_admits(book, url, is_admitted):
    assert Hosts(book).admits(url) == is_admitted


def test_a_vendor_is_admitted_by_its_folder_and_not_by_its_host(book):
    hosts = Hosts(book)
    for vendor in book.cuda.indexes:
        assert hosts.admits(f"{vendor.base}/page") and not hosts.admits(f"{vendor.base}-other/page")
        assert not hosts.admits(f"{vendor.base}/../page") and not hosts.admits(f"{vendor.base}/%2e%2e/page")


def test_uvs_settings_count_if_they_are_the_users(world, book, monkeypatch):
    files = {"home/.config/uv/uv.toml": "mine", "cwd/uv.toml": "theirs"}
    write_files(world.folder, {path: f'index-url = "https://{name}.example.org/s"' for path, name in files.items()})
    monkeypatch.chdir(world.folder / "cwd")
    assert [Hosts(book).admits(f"https://{name}.example.org/s") for name in files.values()] == [True, False]


def test_an_allowed_host(book_of):
    hosts = Hosts(book_of(UNSTATED_ALLOW_HOSTS="a.example.org"), allowed=["b.example.org:81"])
    ports = ["a.example.org:5", "b.example.org:81", "b.example.org"]
    assert [hosts.admits(f"http://{each}/") for each in ports] == [True, True, False]
    with pytest.raises(InputError, match="expected a host"):
        Hosts(book_of(), allowed=["*"])


def test_only_a_trusted_page_vouches_for_its_files(world, book):
    hosts = Hosts(book)
    pages = {"own": f"{OWN}/simple/lib/", "upload": UPLOADS, "project": str(world.folder / "cwd/index.html")}
    for name, page in pages.items():
        hosts.admit_listed(page, [f"https://example.com/{name}.whl"])
    assert [hosts.admits(f"https://example.com/{name}.whl") for name in pages] == [True, False, False]


def test_a_server_that_the_user_reaches_by_https_is_never_asked_in_the_clear(book):
    assert Hosts(book).as_sent(f"{OWN}/simple/lib/".replace("https", "http")) == f"{OWN}/simple/lib/"


def test_a_variable_or_a_login_goes_only_to_a_host_of_the_users(book):
    hosts = Hosts(book)
    assert hosts.expand(f"{OWN}/${{TOKEN}}/") == f"{OWN}/distinctive-123/"
    assert hosts.expand(f"{PyPI.simple_url}/${{TOKEN}}/") == f"{PyPI.simple_url}/${{TOKEN}}/"
    assert hosts.as_sent(PyPI.simple_url.replace("https://", "http://user:word@")) == PyPI.simple_url
