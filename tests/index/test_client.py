import os

import pytest

from kit.packages import make_wheel
from unstated.index.client import Index, Unreachable
from unstated.index.files import File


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


@pytest.mark.parametrize(
    ("tag", "platform", "python", "suits"),
    [
        ("cp311-cp311-manylinux_2_27_x86_64.manylinux_2_28_x86_64", "linux-64", "3.11", True),
        ("cp311-cp311-manylinux2014_x86_64", "linux-64", "3.12", False),
        ("cp311-cp311-musllinux_1_1_x86_64", "linux-64", "3.11", False),
        ("cp313-cp313t-manylinux2014_x86_64", "linux-64", "3.13", False),
        ("cp38-abi3-macosx_11_0_universal2", "osx-arm64", "3.12", True),
        ("cp311-cp311-win_amd64", "win-64", "3.11.4", True),
        ("cp311-cp311-win_amd64", "linux-64", "3.11", False),
        ("py2.py3-none-any", "linux-aarch64", "3.9", True),
    ],
)
def test_tags(tag, platform, python, suits):
    assert File(f"lib-1-{tag}.whl", "").suits(platform, python) == suits
