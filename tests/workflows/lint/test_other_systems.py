"""lint and plan judge wheels for Windows and macOS from their files, on any machine."""

import re

import pytest

from kit.binaries import dll, dylib
from kit.packages import make_sdist, make_wheel
from unstated.model.shell import typed_with

IMPORT = "from . import _ext"
MAC = "--platform", "osx-arm64", "--python-version", "3.12"


@pytest.fixture
def needs_openmp(world):
    windows = {"app/__init__.py": IMPORT, "app/_ext.pyd": dll({"libiomp5md.dll": ["f"]})}
    make_wheel(world.index, "app 1", windows, "py3-none-win_amd64")
    macos = {"app/__init__.py": IMPORT, "app/_ext.so": dylib("@rpath/libomp.dylib")}
    make_wheel(world.index, "app 1", macos, "py3-none-macosx_12_0_arm64")


@pytest.mark.parametrize(
    ("platform", "library", "advice"),
    [("win-64", "libiomp5md.dll", "the wheel intel-openmp"), ("osx-arm64", "libomp.dylib", "`brew install libomp`")],
)
def test_lint_names_the_library_and_its_package(linted, needs_openmp, platform, library, advice):
    assert linted("app", "--platform", platform, "--python-version", "3.12") == ["1 U405 note"]
    assert library in linted.said and advice in linted.said


def test_plan_names_a_missing_libomp(world, needs_openmp):
    said = world.unstated("plan", "app", *MAC).stdout
    assert "app 1 has _ext.so, and that needs @rpath/libomp.dylib" in said and "`brew install libomp`" in said
    assert "libomp" not in world.unstated("plan", "app", *MAC, UNSTATED_INFER="0").stdout


def test_a_pin_with_only_intel_wheels_is_said_to_be_one(world, linted):
    make_wheel(world.index, "app 1", tag="py3-none-macosx_10_9_x86_64")
    make_wheel(world.index, "app 2", tag="py3-none-macosx_10_9_universal2")
    assert linted("app==1", *MAC) == ["1 U201 error"]
    assert "only for Intel" in linted.said and "say to 2" in linted.said
    assert "only for Intel" in world.unstated("plan", "app==1", *MAC, status=1).text
    assert linted("app==2", *MAC) == []
    make_sdist(world.index, "app 1", "")
    assert linted("app==1", *MAC, UNSTATED_CACHE_DIR=str(world.folder / "anew")) == ["1 U201 note"]
    assert "only for Intel" in linted.said
    assert (
        "only for Intel" in world.unstated("plan", "app==1", *MAC, UNSTATED_CACHE_DIR=str(world.folder / "anew")).text
    )


def test_a_python_that_apple_silicon_never_had(world, linted):
    world.wheels("app 1")
    assert linted("app", "--platform", "osx-arm64", "--python-version", "3.7") == ["1 U204 warning"]
    assert linted("app", "--platform", "osx-arm64", "--python-version", "3.8") == []
    assert linted("app", "--platform", "osx-64", "--python-version", "3.7") == []
    said = world.unstated("plan", "app", "--platform", "osx-arm64", "--python-version", "3.7").stdout
    assert "there is no Python 3.7 for osx-arm64" in said


@pytest.mark.parametrize(
    ("platform", "need", "called", "advice", "absent"),
    [
        ("linux-64", "libmagic.so.1", "libmagic.so.1", "install libmagic1 (apt)", "winget"),
        ("osx-arm64", "libmagic.so.1", "libmagic", "install libmagic (brew)", "apt"),
        ("osx-arm64", "cc", "cc", "run `xcode-select --install`", "winget"),
        ("win-64", "ffmpeg", "ffmpeg", "install Gyan.FFmpeg (winget)", "apt"),
    ],
)
def test_a_need_is_put_in_the_platforms_terms(world, linted, platform, need, called, advice, absent):
    world.wheels("app 1")
    world.rule("app", f'needs = ["{need}"]')
    target = "--platform", platform, "--python-version", "3.12"
    assert linted("app", *target) == ["1 U212 note"]
    assert f"needs {called}, which" in linted.said and f"on the host, {advice}" in linted.said
    said = world.unstated("plan", "app", *target).stdout
    assert re.search(rf"needs: +{called}[ ,]", said) and f"{absent}:" not in said


@pytest.mark.parametrize(("platform", "quote"), [("linux-64", "'"), ("win-64", '"')])
def test_a_command_is_quoted_for_the_platform(world, linted, platform, quote):
    world.wheels("app 1")
    world.rule("app", 'steps = [{ run = ["python", "-c", "import app"] }]')
    target = "--platform", platform, "--python-version", "3.12"
    linted("app", *target)
    command = f"python -c {quote}import app{quote}"
    assert command in linted.said and command in world.unstated("plan", "app", *target).stdout


def test_a_builds_variables_are_set_as_the_platform_sets_them():
    words = ["pip", "install", "a<2"]
    assert typed_with({"A": "b c"}, words, "linux-64") == "A='b c' pip install 'a<2'"
    assert typed_with({"A": "b c"}, words, "win-64") == 'set "A=b c" && pip install "a<2"'
