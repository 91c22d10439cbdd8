"""On Windows, the advice is in Windows' own terms, and can be typed there."""

import os
import shutil
import subprocess
import sys

import pytest

from kit.packages import make_sdist, make_wheel, write_files
from kit.steps import COUNTED_STEP
from unstated.base.console import to_type
from unstated.base.processes import ask_python
from unstated.facts.machine.msvc import lacks_msvc

BUILD_TOOLS = 'Type: winget install Microsoft.VisualStudio.2022.BuildTools --override "'
EXTENSION = {"setup.py": "setup(ext_modules=[Extension('ext', ['ext.c'])])"}
HERE = f"cp3{sys.version_info.minor}"


@pytest.fixture
def bare(venv):
    """A machine with no compiler, whatever this one has."""
    system = os.path.join(os.environ["SYSTEMROOT"], "system32")
    venv.variables.update({"PATH": system, "PROGRAMFILES(X86)": str(venv.folder)})
    return venv


def test_a_missing_program(bare):
    bare.wheels("app 1")
    bare.rule("app", 'needs = ["ffmpeg"]')
    said = bare.pip("install", "app").text
    assert "Type: winget install Gyan.FFmpeg" in said and "In a conda environment: conda install ffmpeg" in said
    assert "apt" not in said


def test_a_step_that_compiles_is_refused_before_any_change(bare):
    bare.wheels("lib 1")
    bare.rule("lib", f'needs = ["g++"]\n{COUNTED_STEP}')
    said = bare.pip("install", "lib", status=1).text
    assert "nothing was changed" in said and BUILD_TOOLS in said and not bare.pip_packages()
    bare.pip("install", "lib", VCINSTALLDIR=str(bare.folder))
    assert bare.builds() == ["step"]


def test_a_build_that_compiles_is_told_of_wheels_and_goes_on(bare):
    for name in ("old", "pinned", "other", "plain"):
        make_sdist(bare.index, f"{name} 2", "", more=None if name == "plain" else EXTENSION)
    for name in ("old", "pinned"):
        make_wheel(bare.index, f"{name} 1", tag=f"{HERE}-{HERE}-win_amd64")
    for tag in ("cp39-cp39-win_amd64", "cp310-cp310-manylinux2014_x86_64"):
        make_wheel(bare.index, "other 2", tag=tag)
    said = bare.pip("install", "-q", "old", "pinned==2", "other", "plain", "--no-build-isolation").stderr
    assert said.count(BUILD_TOOLS) == 3 and "plain" not in said
    assert "old 1 has a wheel, which needs none: add --only-binary old to the command." in said
    assert "pinned 1 has a wheel, which needs none, but is not ==2." in said
    assert "other has wheels for Python 3.9." in said
    assert bare.pip_packages() == dict.fromkeys(["old", "pinned", "other", "plain"], "2")


def test_a_package_with_no_build_for_this_python(venv):
    for tag in ("cp38-cp38-win_amd64", "cp39-cp39-win_amd64", f"{HERE}-{HERE}-manylinux2014_x86_64"):
        make_wheel(venv.index, "train 1", tag=tag)
    make_wheel(venv.index, "train-cpu 2", tag=f"{HERE}-{HERE}-win_amd64")
    venv.rule("train", 'requires = ["six"]', head='instead = ["train-cpu"]')
    said = venv.pip("install", "train", status=1).text
    assert f"there is no build of train for Python 3.{sys.version_info.minor} on win-64." in said
    assert "train has wheels for Python 3.8, 3.9." in said and "Type: pip install train-cpu" in said


@pytest.mark.parametrize(("answer", "is_lacking"), [("print(r'C:\\VS')", False), ("pass", True), ("exit(1)", False)])
def test_vswhere_is_asked(tmp_path, monkeypatch, answer, is_lacking):
    from pip._vendor.distlib.scripts import ScriptMaker

    folder = tmp_path / "Microsoft Visual Studio/Installer"
    write_files(tmp_path, {"vswhere": f"#!python\n{answer}\n"})
    folder.mkdir(parents=True)
    ScriptMaker(str(tmp_path), str(folder)).make("vswhere")
    for name in ("DISTUTILS_USE_SDK", "VCINSTALLDIR", "VS140COMNTOOLS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PROGRAMFILES(X86)", str(tmp_path))
    assert lacks_msvc.__wrapped__() is is_lacking


def test_a_path_with_a_space_is_typed_as_the_shell_needs_it(tmp_path, monkeypatch):
    program = shutil.copy(os.environ["COMSPEC"], tmp_path)
    monkeypatch.setenv("PSMODULEPATH", str(tmp_path))
    monkeypatch.delenv("SHELL", raising=False)
    monkeypatch.setenv("PROMPT", "$P$G")
    assert subprocess.call(to_type([program, "/c", "exit", "7"]), shell=True) == 7
    monkeypatch.delenv("PROMPT")
    assert to_type([program, "/c"]) == f'& "{program}" /c'


def test_an_offered_download_can_be_typed(venv):
    venv.wheels("app 1")
    venv.rule("app", 'download = { what = "a model", run = ["python", "-c", "import sys; sys.exit(1 < 2 and 7)"] }')
    said = venv.pip("install", "app").text
    command = said.partition("Type: ")[2].partition(" [app-rule]")[0]
    assert subprocess.call(command, shell=True, cwd=venv.env / "Scripts") == 7


def test_an_isolated_python_can_tell_any_path(tmp_path):
    assert ask_python(sys.executable, "import os; print(os.getcwd())", cwd=tmp_path).stdout == f"{tmp_path}\n"
    assert "\u0141" in str(tmp_path)
