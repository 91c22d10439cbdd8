"""Which Python a file is judged for, and what has no wheel there, going by the index's files."""

import sysconfig

import pytest

from kit.packages import _tar, make_wheel, write_files

LINUX = "--platform=linux-64"
EXTENSION = "from setuptools import Extension, setup\nsetup(name={name!r}, ext_modules=[Extension('a', ['a.c'])])\n"


def compiled(world, description, *pythons, platform="manylinux2014_x86_64"):
    for python in pythons:
        tag = f"cp{python.replace('.', '')}"
        make_wheel(world.index, description, tag=f"{tag}-{tag}{'m' * (len(tag) == 4 and tag < 'cp38')}-{platform}")


def sdist(world, description, setup=EXTENSION, **more):
    name, version = description.split()
    files = {
        "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n",
        "setup.py": setup.format(name=name),
        "a.c": "",
        **more,
    }
    _tar(world.index / f"{name}-{version}.tar.gz", {f"{name}-{version}/{path}": text for path, text in files.items()})


def test_with_no_python_named_the_file_is_judged_for_one_that_its_pins_have_wheels_for(world, linted):
    compiled(world, "old 1", "3.7", "3.8", "3.9", "3.10")
    compiled(world, "older 1", "3.8", "3.9")
    assert linted("old==1\nolder==1", LINUX) == ["1 U203 note"]
    assert linted.python == "3.9" and "have wheels for Python 3.8 to 3.9" in linted.said and linted.status == 0
    assert linted('old==1\nolder==1; python_version < "3.10"', LINUX) == ["1 U203 note"] and linted.python == "3.10"
    write_files(linted.folder, {"runtime.txt": "python-3.8.2"})
    assert linted("old==1\nolder==1", LINUX) == [] and linted.python == "3.8"


def test_a_named_python_with_no_wheel_is_an_error_that_names_the_ways_out(world, linted):
    compiled(world, "old 1", "3.8", "3.9")
    compiled(world, "old 2", "3.12")
    compiled(world, "old 3", "3.12")
    write_files(linted.folder, {".python-version": "\ufeff3.12.1\r\n"})
    assert linted("old==1\nabsent\nold2", LINUX) == ["1 U201 error", "2 U002 error", "3 U002 error"]
    assert "no wheel for Python 3.12 on linux-64; it has wheels for Python 3.8 to 3.9 => " in linted.said
    assert "say to 2," in linted.said and "no index has a package called absent" in linted.said


def test_pins_that_only_a_python_before_3_6_has_wheels_for_get_a_warning(world, linted):
    compiled(world, "ancient 1", "3.5")
    assert linted("ancient==1", LINUX) == ["1 U201 warning"] and "it has wheels for Python 3.5" in linted.said


def test_a_guessed_python_gives_way_where_an_indirect_package_has_no_wheel_yet(world, linted):
    world.wheels("app 1", "app 2; core")
    compiled(world, "core 1", "3.12", "3.13")
    world.rule("app", 'versions = "<2"\nrequires = ["absent"]')
    assert linted("app", LINUX) == [] and linted.python == "3.13"


def test_the_python_is_one_that_had_come_out_by_the_date(world, linted):
    world.wheels("app 1")
    linted("app", "--exclude-newer=2022-01-01")
    assert linted.python == "3.10"


def test_conda_takes_a_python_that_the_pip_section_has_no_wheel_for(world, linted):
    world.channel.add_all("python 3.11.5", "python 3.13.1", "pip 25")
    compiled(world, "old 1", "3.11", platform=sysconfig.get_platform().replace("-", "_").replace(".", "_"))
    text = "dependencies:\n- python>=3.8\n- pip\n- pip: [old==1]"
    assert linted(text, name="a.yml") == ["4 U202 warning"] and "conda takes Python 3.13" in linted.said
    assert linted(text, "--fix", "--unsafe-fixes", name="a.yml") == []
    assert "- python=3.11\n" in (linted.folder / "a.yml").read_text()
    assert linted(text.replace(">=3.8", "=3.13"), name="a.yml") == ["4 U201 error"]


def test_an_sdist_is_judged_by_what_its_build_takes(world, linted):
    sdist(world, "pure 1", "from setuptools import setup\nsetup(name={name!r})")
    sdist(world, "usual 1")
    sdist(world, "small 1")
    sdist(world, "cythonic 1", **{"pyproject.toml": '[build-system]\nrequires = ["setuptools", "Cython"]'})
    sdist(world, "dead 1", "print 'building'\n")
    for name in ("small", "cythonic"):
        compiled(world, f"{name} 1", "3.9")
    found = linted("pure\nusual\nsmall\ncythonic\ndead", LINUX, "--python-version=3.12")
    assert found == ["3 U201 note", "4 U201 warning", "5 U201 error"]
    assert "written for Python 2" in linted.said and world.builds() == []


@pytest.mark.parametrize(
    ("start", "package", "expected"),
    [
        ("FROM python:3.12-slim", "usual", ["2 U212 error"]),
        ("FROM python:3.12", "usual", []),
        ("FROM python:3.12-slim", "pure glibc", []),
        ("FROM python:3.12-alpine", "glibc", ["2 U201 error"]),
        ("FROM python:3.12-alpine", "musl", []),
        ("FROM python:3.12-alpine", "both", ["2 U201 warning", "2 U212 error"]),
        ("FROM --platform=linux/arm64 python:3.12", "glibc", ["2 U201 error"]),
    ],
)
def test_an_image_has_its_own_libc_platform_and_compilers(world, linted, start, package, expected):
    sdist(world, "pure 1", "from setuptools import setup\nsetup(name={name!r})")
    sdist(world, "usual 1")
    sdist(world, "both 1")
    compiled(world, "both 1", "3.12")
    compiled(world, "glibc 1", "3.12")
    compiled(world, "musl 1", "3.12", platform="musllinux_1_2_x86_64")
    assert linted(f"{start}\nRUN pip install {package}", LINUX, name="Dockerfile") == expected


def test_a_finding_says_on_which_platforms_it_holds(world, linted):
    compiled(world, "unix 1", "3.12")
    compiled(world, "unix 1", "3.12", platform="macosx_11_0_universal2")
    world.wheels("app 1; dep if sys_platform == 'darwin'", "dep 2")
    world.rule("app", 'constrains = ["dep<2"]')
    platforms = [f"--platform={each}" for each in ("linux-64", "osx-arm64", "win-64")]
    found = linted("unix\napp\nabsent", "--python-version=3.12", *platforms)
    assert found == ["1 U201 error", "2 U211 warning", "3 U002 error"]
    assert [each["platforms"] for each in linted.findings] == [
        ["win-64"],
        ["osx-arm64"],
        ["linux-64", "osx-arm64", "win-64"],
    ]
    assert linted.findings[1]["message"].startswith("on osx-arm64: ") and "on " not in linted.findings[2]["message"]


def test_a_vendors_index_that_does_not_answer_hides_only_what_it_may_have(world, linted):
    """The test's own server is the proxy, and refuses to reach the vendor."""
    compiled(world, "old 1", "3.9")
    compiled(world, "torch 2.3.1", "3.8")
    text = "--extra-index-url https://download.pytorch.org/whl/cu121\nold==1\ntorch==2.3.1\nonly-there"
    proxy = {"https_proxy": world.server.url}
    assert linted(text, LINUX, **proxy) == ["2 U203 note"] and linted.python == "3.9"
    assert "judged torch and only-there" in linted.gaps
    assert linted(text, LINUX, "--python-version=3.12", **proxy) == ["2 U201 error"]
