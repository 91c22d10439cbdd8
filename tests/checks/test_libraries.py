"""Extension modules made by the real compiler, and modules that open a library by name."""

import platform
import sys

import pytest

from kit.libraries import make_library
from kit.sites import session_of, unpack

OLD_ABI = 'const char *a[] = {"_ARRAY_API", "numpy.core._multiarray_umath", "module compiled against ABI version", %s};'


@pytest.fixture
def found(world, book_of):
    world.venv(sys.executable, None, enabled=False)
    world.providers('["libbar.so.1"]\nkind = "library"\napt = "libbar1"')

    def found(files):
        unpack(
            world,
            "app 1",
            {path: data.read_bytes() if hasattr(data, "read_bytes") else data for path, data in files.items()},
        )
        return [
            (f.code, f.sure) for f in session_of(world, book_of()).snapshot.survey().findings(["app"], with_unsure=True)
        ]

    return found


def package(extension, imported=True):
    return {"app/__init__.py": "from . import _ext" * imported, "app/_ext.abi3.so": extension}


@pytest.mark.parametrize("imported", [True, False])
def test_a_missing_soname_counts_where_an_import_reaches_it(world, found, imported):
    extension = make_library(world.folder / "_ext.so", [make_library(world.folder / "away/libbar.so.1")])
    assert found(package(extension, imported)) == [("missing-library", True)] * imported
    world.python("import app", status=int(imported))


def test_a_library_that_some_wheel_ships_may_be_loaded_already(world, found):
    library = make_library(world.folder / "away/libbar.so.1")
    unpack(world, "dep 1", {"dep/lib/libbar.so.1": library.read_bytes()})
    assert found(package(make_library(world.folder / "_ext.so", [library]))) == [("missing-library", False)]


def test_a_symbol_version(world, found):
    def library(folder, version):
        (world.folder / "map").write_text(f"{version} {{ global: f; }};")
        return make_library(
            world.folder / folder / "libbar.so.1", [], f"-Wl,--version-script={world.folder}/map", code="void f() {}"
        )

    new, old = library("new", "BAR_2"), library("old", "BAR_1")
    extension = make_library(
        world.folder / "_ext.so", [new], f"-Wl,-rpath,{old.parent}", code="void f(); void g() { f(); }"
    )
    assert found(package(extension)) == [("symbol-version", True)]
    assert "BAR_2" in world.run(world.env / "bin/python", "-c", "import app", status=1).stderr


@pytest.mark.parametrize(("glibc", "flag"), [("2.41", "execstack"), ("2.40", "execstack"), ("2.41", "noexecstack")])
def test_an_executable_stack(world, found, monkeypatch, glibc, flag):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    extension = make_library(world.folder / "_ext.so", [], f"-Wl,-z,{flag}")
    assert found(package(extension)) == [("executable-stack", True)] * ((glibc, flag) == ("2.41", "execstack"))


@pytest.mark.parametrize(
    ("numpy", "more", "expected"), [("2.1", "0", 1), ("1.26", "0", 0), ("2.1", '"numpy._core"', 0)]
)
def test_the_numpy_abi(world, found, numpy, more, expected):
    unpack(world, f"numpy {numpy}")
    extension = make_library(world.folder / "_ext.so", code=OLD_ABI % more)
    assert found(package(extension)) == [("numpy-abi", True)] * expected


def test_a_file_that_is_cut_short_is_skipped(world, found):
    assert found(package(make_library(world.folder / "_ext.so").read_bytes()[:200])) == []


@pytest.mark.parametrize(
    ("source", "sure"),
    [
        ("ctypes.CDLL('libbar.so.1')", True),
        ("ctypes.cdll.LoadLibrary('libunheard.so.3')", True),
        ("path = ctypes.util.find_library('bar')\nif not path:\n    raise OSError", True),
        (
            "for name in ('bar', 'bar.dll'):\n    if ctypes.util.find_library(name): break\nelse:\n    raise OSError",
            True,
        ),
        ("def load():\n    return ctypes.CDLL('libbar.so.1')\nlib = load()", True),
        ("def load():\n    return ctypes.CDLL('libbar.so.1')", False),
        ("try:\n    ctypes.CDLL('libbar.so.1')\nexcept OSError:\n    pass", False),
        ("ctypes.CDLL('libc.so.6')", None),
    ],
)
def test_a_library_opened_by_name(world, found, source, sure):
    assert found({"app.py": f"import ctypes.util\n{source}"}) == [("missing-library", sure)] * (sure is not None)
    world.python("import app", status=int(bool(sure)))
