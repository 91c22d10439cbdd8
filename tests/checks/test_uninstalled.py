"""The static checks read wheels, conda packages and a project that are not installed, for any target."""

import tarfile
import zipfile
from contextlib import ExitStack

import pytest

from kit.libraries import make_library
from kit.packages import Channel, make_sdist, make_wheel, write_files
from unstated.checks.checker import Purpose
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.registry import run_checks
from unstated.checks.survey import Survey
from unstated.facts.distributions.archives import SourceArchive, Wheel
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.model.facts import Package
from unstated.model.target_python import TargetPython

OLD_WINDOWS = TargetPython("3.8.10", "win-64")
LINUX = TargetPython("3.12.1", "linux-64")
APP = """import sys
import helper
if sys.platform == "win32" and sys.version_info < (3, 9):
    from dep import old
"""


@pytest.fixture
def wheel(tmp_path):
    with ExitStack() as stack:

        def make(description, files):
            archive = stack.enter_context(zipfile.ZipFile(make_wheel(tmp_path / "wheels", description, files)))
            return Wheel(Package(*description.partition(";")[0].split()), archive)

        yield make


@pytest.fixture
def dep(tmp_path):
    Channel(tmp_path / "channel").add("dep 2; helper", {"Lib/site-packages/dep/__init__.py": "new = 1", "bin/dep": ""})
    [archive] = tmp_path.glob("channel/*/dep-2-0.tar.bz2")
    with Fetcher(Index(tmp_path / "cache")) as fetcher:
        yield fetcher.open(Package("dep", "2").as_conda("dep"), File(archive.name, archive.as_uri()))


@pytest.fixture
def check(book_of):
    def run(target, *distributions):
        return run_checks(Survey.of_uninstalled(distributions, target, book_of()), Purpose.REPORT)

    return run


def test_a_missing_name_is_found_for_the_target_alone(wheel, dep, check):
    helper = wheel("helper 1", {"helper-1.data/purelib/helper.py": ""})
    distributions = wheel("app 1; dep", {"app/__init__.py": APP}), helper, dep
    [finding] = check(OLD_WINDOWS, *distributions)
    assert (finding.code, finding.sure, str(finding.place)) == ("missing-name", True, "app-1/app/__init__.py:4")
    assert (finding.package.name, finding.provider, finding.symbol) == ("app", dep.package, "old")
    assert check(OLD_WINDOWS._replace(platform="osx-arm64"), *distributions) == []
    assert check(OLD_WINDOWS._replace(version="3.9.1"), *distributions) == []


@pytest.mark.parametrize(
    ("module", "target", "codes"),
    [
        ("imp", OLD_WINDOWS, []),
        ("cgi", TargetPython("3.13.1", "osx-arm64"), ["removed-stdlib"]),
        ("winreg", OLD_WINDOWS, []),
        ("fcntl", OLD_WINDOWS, ["undeclared-import"]),
        ("tomllib", OLD_WINDOWS, ["undeclared-import"]),
    ],
)
def test_the_standard_library_is_the_targets(wheel, check, module, target, codes):
    assert [finding.code for finding in check(target, wheel("app 1", {"app.py": f"import {module}"}))] == codes


def test_a_wheel_and_a_conda_package_own_one_module(wheel, dep, check):
    [finding] = check(OLD_WINDOWS, dep, wheel("other 1", {"dep/__init__.py": "other = 1"}))
    assert finding.message == "dep 2 and other 1 both own dep/__init__.py"


def test_a_binary_in_a_wheel_is_read(wheel, check):
    marks = "_ARRAY_API numpy.core._multiarray_umath module compiled against ABI version"
    app = wheel("app 1; numpy", {"app/__init__.py": "from . import _ext", "app/_ext.cp38-win_amd64.pyd": marks})
    assert [finding.code for finding in check(OLD_WINDOWS, app, wheel("numpy 2", None))] == ["numpy-abi"]


@pytest.mark.parametrize(("core", "codes"), [("core", ["numpy-abi"]), ("_core", [])])
def test_a_cython_module_that_only_compares_the_size_of_a_dtype(wheel, check, core, codes):
    marks = f"numpy.{core}.multiarray failed to import flatiter size changed, may indicate binary incompatibility"
    app = wheel("app 1; numpy", {"app/__init__.py": "from . import _ext", "app/_ext.cp38-win_amd64.pyd": marks})
    assert [finding.code for finding in check(OLD_WINDOWS, app, wheel("numpy 2", None))] == codes


@pytest.mark.parametrize(
    ("called", "codes"),
    [("_ZN3c105ErrorC2ESs", ["other-abi"]), ("_ZN3c105ErrorC2Ei", []), ("_ZN3c109elsewhereEv", [])],
)
def test_an_extension_that_calls_what_torch_has_changed(tmp_path, wheel, check, called, codes):
    c10 = make_library(tmp_path / "libc10.so", code="void _ZN3c105ErrorC2Ei() {}")
    extension = make_library(tmp_path / "_ext.so", [c10], code=f"void {called}(); void f() {{ {called}(); }}")
    torch = wheel("torch 2.5", {"torch/__init__.py": "", "torch/lib/libc10.so": c10.read_bytes()})
    app = wheel("app 1", {"app/__init__.py": "import torch\nfrom . import _ext", "app/_ext.so": extension.read_bytes()})
    assert [finding.code for finding in check(LINUX, app, torch)] == codes


@pytest.mark.parametrize(("version", "bounds"), [("1+pt21cu118", ["torch==2.1.*"]), ("1+cu12torch2.10", [])])
def test_a_wheel_whose_version_records_another_torch(wheel, check, version, bounds):
    found = check(LINUX, wheel(f"app {version}", {"app.py": ""}), wheel("torch 2.10.0", None))
    assert [str(finding.rule.constrains[0]) for finding in found] == bounds


def test_a_library_is_found_in_any_distribution_and_followed_in_its_own(tmp_path, wheel, check):
    bar = make_library(tmp_path / "libbar.so.1")
    own = make_library(tmp_path / "libown.so", [bar, make_library(tmp_path / "libm.so.6")])
    files = {
        "app/_ext.so": make_library(tmp_path / "_ext.so", [own]).read_bytes(),
        "app.libs/libown.so": own.read_bytes(),
    }
    app = wheel("app 1", {"app/__init__.py": "from . import _ext", **files})
    assert [(finding.code, finding.module) for finding in check(LINUX, app)] == [("missing-library", "libbar.so.1")]
    assert check(LINUX, app, wheel("bar 1", {"bar/lib/libbar.so.1": bar.read_bytes()})) == []


def test_a_folder_that_a_pth_file_adds_is_searched(wheel, check):
    provider = wheel("win 1", {"win.pth": "Win\\lib\n", "win/lib/winapi.py": ""})
    assert check(OLD_WINDOWS, wheel("app 1; win", {"app.py": "import winapi"}), provider) == []


def test_a_project_is_checked_as_any_distribution(tmp_path, dep, check):
    files = {"pyproject.toml": '[project]\nname = "mine"', "src/mine/__init__.py": "\nfrom dep import old"}
    [finding] = check(OLD_WINDOWS, ProjectDistribution(write_files(tmp_path / "mine", files), ["dep"]), dep)
    assert (finding.package.name, str(finding.place)) == ("mine", f"{tmp_path}/mine/src/mine/__init__.py:2")


def test_each_kind_gives_its_modules_and_requirements(tmp_path, wheel, dep):
    spaced = wheel("app 1; dep<2", {"space/app/__init__.py": "", "tests/a.py": "", "_fast.abi3.so": ""})
    assert (spaced.top_level_modules, spaced.outermost_modules) == (["_fast", "space"], ["space.app", "_fast"])
    assert spaced.requirements == ["dep<2"]
    assert (dep.top_level_modules, dep.conda_depends) == (["dep"], ["helper"])
    with tarfile.open(make_sdist(tmp_path, "lib 1; dep", "", more={"src/lib/__init__.py": "x = 1"})) as archive:
        source = SourceArchive.of_tar(Package("lib", "1"), archive, "lib")
    assert (source.top_level_modules, source.requirements) == (["lib"], ["dep"])
    assert source.read("lib/__init__.py") == b"x = 1"
