"""Each system is told of its own package managers."""

import pytest

from unstated.facts.machine.host import package_managers
from unstated.model.specs import Need
from unstated.planner.wording import system_commands


@pytest.fixture
def advice_on(book_of, monkeypatch):
    def advice(platform, need):
        book = book_of(PATH="")
        monkeypatch.setattr("unstated.facts.machine.host.host_platform", lambda: platform)
        return "\n".join(system_commands([Need(need)], package_managers(), book))

    return advice


@pytest.mark.parametrize(
    ("platform", "managers"),
    [("win-64", ["winget"]), ("osx-arm64", ["brew"]), ("linux-64", ["apt-get", "dnf", "brew"])],
)
def test_a_missing_program(advice_on, platform, managers):
    said = advice_on(platform, "ffmpeg")
    assert [name for name in ("apt-get", "dnf", "brew", "winget") if f"{name} install " in said] == managers


def test_windows_is_told_what_to_do_where_winget_has_no_package(advice_on):
    said = advice_on("win-64", "pdftoppm")
    assert "no winget package for pdftoppm" in said and "PATH" in said and "Type:" not in said
    assert said.endswith("In a conda environment: conda install poppler")


def test_the_build_tools_get_a_command_of_their_own(book_of):
    needs = [Need("cmake"), Need("cc"), Need("g++"), Need("git")]
    first, second, *_ = system_commands(needs, package_managers("win-64"), book_of())
    assert first == "Type: winget install Kitware.CMake Git.Git"
    assert second.startswith("Type: winget install Microsoft.VisualStudio.2022.BuildTools --override ")


def test_an_export_advises_the_system_that_it_is_for(world):
    world.rule("app", 'needs = ["ffmpeg"]')
    said = world.unstated("export", "--format=uv", "--offline", "--platform=win-64", "app==1").text
    assert "winget install Gyan.FFmpeg" in said and "apt-get" not in said
