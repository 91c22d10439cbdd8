"""The library check names the DLLs and dylibs that a package would not get, installed or not."""

import io
import random
import sys
import zipfile
from contextlib import ExitStack

import pytest

from kit.binaries import REEXPORT, WEAK, dll, dylib, universal
from kit.packages import make_wheel, write_files
from unstated.checks.native_failures import lacks_behind
from unstated.checks.snapshot import Snapshot
from unstated.checks.survey import Survey
from unstated.facts.distributions.archives import Wheel
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.macho import dylibs_in
from unstated.facts.machine.pe import exports_in, imports_in
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.scope import Scope
from unstated.model.specs import Need
from unstated.model.target_python import TargetPython
from unstated.planner.actions import Install, WriteShim
from unstated.planner.effects import suppliers
from unstated.planner.wording import system_commands

IMPORT = "from . import _ext\n"
ADDS_A_FOLDER = "import os\nos.add_dll_directory(os.environ['VENDOR'])\n"
OPENS = "import ctypes\nfrom .where import PATH_OF_IT\nlibrary = ctypes.CDLL(PATH_OF_IT)\n"
OF_SWIG = f'if __package__ or "." in __name__:\n    {IMPORT}else:\n    import _ext\n'
OF_DELVEWHEEL = "def _delvewheel_patch_1_9_0():\n    import os\n    os.add_dll_directory('x')\n\n\n"


def extension(*dlls, code="", **more):
    return {"app/__init__.py": code + IMPORT, "app/_ext.pyd": dll({name: ["f"] for name in dlls}), **more}


def lacks(findings):
    return [(each.module, *filter(None, [each.code == "absent-symbol" and each.symbol])) for each in findings]


def test_the_tables_of_a_pe_file_are_read():
    data = dll({"KERNEL32.dll": ["Sleep"], "Other.DLL": ["a", "b"]}, ["z", "y"])
    assert imports_in(io.BytesIO(data)) == {"kernel32.dll": ["Sleep"], "other.dll": ["a", "b"]}
    assert exports_in(io.BytesIO(data)) == ["y", "z"]


def test_only_the_required_dylibs_of_the_targets_processor_are_read():
    arm = dylib("@rpath/a.dylib", (WEAK, "@rpath/b.dylib"), (REEXPORT, "/c.dylib"))
    both = universal(x86_64=dylib("/intel.dylib", processor="x86_64"), arm64=arm)
    assert dylibs_in(io.BytesIO(both), "osx-arm64") == ["@rpath/a.dylib", "/c.dylib"]
    assert dylibs_in(io.BytesIO(both), "osx-64") == ["/intel.dylib"]
    assert dylibs_in(io.BytesIO(arm), "osx-64") == []


def test_a_damaged_binary_raises_nothing():
    chance = random.Random(1)
    for whole in (dll({"other.dll": ["a"]}), dylib("/a.dylib", "/b.dylib"), universal(arm64=dylib("/a.dylib"))):
        for _ in range(100):
            data = bytearray(whole[: chance.choice([len(whole), chance.randrange(len(whole))])])
            for at in chance.sample(range(len(data)), min(len(data), 8)):
                data[at] = chance.randrange(256)
            assert isinstance(imports_in(io.BytesIO(data)), dict)
            assert isinstance(exports_in(io.BytesIO(data)) or [], list)
            assert isinstance(dylibs_in(io.BytesIO(data), "osx-arm64"), list)


@pytest.fixture
def uninstalled(tmp_path, book_of):
    """Gives the findings of importing the first of some wheels."""
    with ExitStack() as stack:

        def check(platform, wheels):
            distributions = [
                Wheel(
                    Package(*name.partition(";")[0].split()),
                    stack.enter_context(zipfile.ZipFile(make_wheel(tmp_path / "wheels", name, files))),
                )
                for name, files in wheels.items()
            ]
            survey = Survey.of_uninstalled(distributions, TargetPython("3.12.1", platform), book_of())
            return survey.findings([distributions[0].name], with_unsure=True)

        yield check


BUNDLER = {"other/__init__.py": "", "other/.libs/msvcp140.dll": dll(), "other/core.dll": dll()}
MKL = {"mkl-1.data/data/Library/bin/mkl_rt.2.dll": dll()}
ON_WINDOWS = {
    "what comes with Windows, Python or a driver": (
        {"app 1": extension("KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll", "python312.dll", "nvcuda.dll")},
        [],
    ),
    "the runtime": ({"app 1": extension("MSVCP140.dll", "VCRUNTIME140.dll")}, [("msvcp140.dll",)]),
    "its own copy": ({"app 1": {**extension("MSVCP140.dll"), "app.libs/msvcp140.dll": dll()}}, []),
    "through its own DLL": (
        {"app 1": {**extension("a.dll"), "app.libs/a.dll": dll({"a.dll": ["f"], "vcomp140.dll": ["f"]})}},
        [("vcomp140.dll",)],
    ),
    "a DLL that no import reaches": ({"app 1": {**extension(), "app/plugin.dll": dll({"gone.dll": ["f"]})}}, []),
    "an optional extension": (
        {"app 1": {**extension("gone.dll"), "app/__init__.py": f"try:\n    {IMPORT}except ImportError:\n    pass"}},
        [],
    ),
    "an extension of SWIG's": (
        {"app 1": {**extension("msvcp140.dll"), "app/__init__.py": OF_SWIG}},
        [("msvcp140.dll",)],
    ),
    "a stranger's runtime": ({"app 1": extension("msvcp140.dll"), "other 1": BUNDLER}, [("msvcp140.dll",)]),
    "a requirement's runtime": ({"app 1; other": extension("msvcp140.dll"), "other 1": BUNDLER}, []),
    "another package's DLL": ({"app 1": extension("core.dll"), "other 1": BUNDLER}, []),
    "a symbol that it lacks": (
        {"app 1": extension("core.dll"), "other 1": {"other/core.dll": dll(exports=["g"])}},
        [("core.dll", "f")],
    ),
    "a wheel that is not searched": ({"app 1; mkl": extension("mkl_rt.2.dll"), "mkl 1": MKL}, [("mkl_rt.2.dll",)]),
    "a wheel that it searches": ({"app 1; mkl": extension("mkl_rt.2.dll", code=ADDS_A_FOLDER), "mkl 1": MKL}, []),
    "a library opened by ctypes": (
        {
            "app 1": {
                "app/__init__.py": OPENS,
                "app/where.py": "PATH_OF_IT = 1",
                "app/bin/lib_app.dll": dll({"vcomp140.dll": ["f"]}),
                "app/bin/app_cuda.dll": dll({"gone.dll": ["f"]}),
            }
        },
        [("vcomp140.dll",)],
    ),
}


@pytest.mark.parametrize("case", ON_WINDOWS)
def test_wheels_for_windows(uninstalled, case):
    wheels, expected = ON_WINDOWS[case]
    assert lacks(uninstalled("win-64", wheels)) == expected


def for_a_mac(*needs, **more):
    return {"app/__init__.py": IMPORT, "app/_ext.so": dylib(*needs), **more}


OMP = "@rpath/libomp.dylib"
WITH_OMP = {"other/__init__.py": "", "other/.dylibs/libomp.dylib": dylib()}
ON_MACOS = {
    "the system's": ({"app 1": for_a_mac("/usr/lib/libSystem.B.dylib", "/System/Library/A.framework/A")}, []),
    "libomp": ({"app 1": for_a_mac(OMP)}, [(OMP,)]),
    "a weak link": ({"app 1": for_a_mac((WEAK, OMP))}, []),
    "its own copy": ({"app 1": {**for_a_mac("@loader_path/.dylibs/libomp.dylib"), "app/.dylibs/libomp.dylib": ""}}, []),
    "a stranger's copy": ({"app 1": for_a_mac(OMP), "other 1": WITH_OMP}, [(OMP,)]),
    "a requirement's copy": ({"app 1; other": for_a_mac(OMP), "other 1": WITH_OMP}, []),
    "a framework": ({"app 1": for_a_mac("@rpath/Qt.framework/Qt"), "qt 1": {"app/Qt.framework/Qt": dylib()}}, []),
}


@pytest.mark.parametrize("case", ON_MACOS)
def test_wheels_for_macos(uninstalled, case):
    wheels, expected = ON_MACOS[case]
    assert lacks(uninstalled("osx-arm64", wheels)) == expected


def test_conda_is_not_offered_for_a_library_that_is_linked_by_its_full_path(uninstalled):
    [finding] = uninstalled("osx-arm64", {"app 1": for_a_mac("/opt/homebrew/opt/libomp/lib/libomp.dylib")})
    assert (finding.advice, finding.rule) == ("To get it: `brew install libomp`.", None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("msvcr120.dll", "winget install Microsoft.VCRedist.2013.x64"),
        ("mkl_rt.2.dll", "the wheel mkl>=2022,<2026"),
        ("cudnn64_9.dll", "nvidia-cudnn-cu12>=9,<10"),
        ("libomp140.x86_64.dll", "Only Visual Studio"),
        ("vendor.dll", "No table says which package has vendor.dll"),
    ],
)
def test_the_advice_names_the_package(uninstalled, name, words):
    [finding] = uninstalled("win-64", {"app 1": extension(name)})
    assert finding.message.startswith(f"app 1 has _ext.pyd, and that needs {name}")
    assert finding.error.startswith("ImportError: DLL load failed while importing _ext")
    assert words in finding.advice


class Windows:
    """The folders of a Windows machine with a virtual environment, whose python.exe is really this Python."""

    def __init__(self, folder, book_of):
        self.folder, self._book_of = folder, book_of
        self.env = folder / "env"
        self.site = self.env / "Lib/site-packages"
        files = {"env/pyvenv.cfg": f"home = {folder / 'home'}\n", "env/.condarc": "subdir: win-64"}
        write_files(folder, {**files, "Windows/System32/KERNEL32.dll": dll(exports=["g"]), "tools/.keep": ""})
        (self.env / "Scripts").mkdir()
        (self.env / "Scripts/python.exe").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (self.env / "Scripts/python.exe").chmod(0o755)

    def install(self, description, files):
        with zipfile.ZipFile(make_wheel(self.folder / "wheels", description, files)) as wheel:
            wheel.extractall(self.site)

    def snapshot(self, python="3.12.1", **variables):
        book = self._book_of(SYSTEMROOT=str(self.folder / "Windows"), PATH=str(self.folder / "tools"), **variables)
        return Snapshot(Environment(self.env, self.env / "Scripts/python.exe", python, (self.site,)), book, Scope())

    def findings(self, python="3.12.1"):
        return self.snapshot(python).survey().findings(["app"], with_unsure=True)


@pytest.fixture
def windows(tmp_path, book_of):
    return Windows(tmp_path / "windows", book_of)


@pytest.mark.parametrize(
    ("folder", "is_searched"),
    [
        ("env/Lib/site-packages/app", True),
        ("home", True),
        ("Windows/System32", True),
        ("env", False),
        ("env/Scripts", False),
        ("env/Library/bin", False),
        ("tools", False),
    ],
)
def test_pythons_own_search_order_is_followed(windows, folder, is_searched):
    windows.install("app 1", extension("kernel32.dll", "vendor.dll"))
    write_files(windows.folder, {f"{folder}/Vendor.DLL": dll()})
    assert lacks(windows.findings()) == ([] if is_searched else [("vendor.dll",)])


def test_a_dll_on_path_is_pointed_out_and_serves_only_an_old_python(windows):
    windows.install("app 1", extension("vendor.dll"))
    write_files(windows.folder, {"tools/vendor.dll": dll()})
    [finding] = windows.findings()
    assert str(windows.folder / "tools/vendor.dll") in finding.advice
    assert windows.findings("3.7.9") == []


@pytest.mark.parametrize(
    ("name", "code", "is_sure"),
    [
        ("vendor.dll", ADDS_A_FOLDER, False),
        ("vendor.dll", OF_DELVEWHEEL, True),
        ("msvcp140.dll", ADDS_A_FOLDER, True),
        ("nvcuda.dll", "", False),
        ("mfplat.dll", "", True),
    ],
)
def test_a_package_that_adds_folders_leaves_a_doubt(windows, name, code, is_sure):
    windows.install("app 1", extension(name, code=code))
    assert [(each.module, each.sure) for each in windows.findings()] == [(name, is_sure)]


def test_a_runtime_that_is_too_old_is_named_with_the_symbol(windows):
    windows.install("app 1", extension("msvcp140.dll"))
    write_files(windows.folder, {"Windows/System32/msvcp140.dll": dll(exports=["older"])})
    [finding] = windows.findings()
    assert (finding.code, finding.symbol) == ("absent-symbol", "f")
    assert f"{windows.folder / 'Windows/System32/msvcp140.dll'} does not have that" in finding.message
    write_files(windows.folder, {"home/msvcp140.dll": dll()})
    assert windows.findings() == []


def test_a_need_takes_the_releases_that_have_the_dll_and_is_met_by_the_wheels_copy(windows):
    windows.install("app 1", extension("mkl_rt.2.dll"))
    [finding] = windows.findings()
    before = windows.snapshot()
    assert [str(spec) for spec in suppliers(finding.rule.needs, PYPI, before.facts, before.book)] == ["mkl>=2022,<2026"]
    assert not before.needs.met(Need("mkl_rt.2.dll"))
    write_files(windows.env, {"Library/bin/mkl_rt.2.dll": dll()})
    assert windows.snapshot().needs.find(Need("mkl_rt.2.dll")) == windows.env / "Library/bin/mkl_rt.2.dll"


def test_the_cuda_rules_supply_nvidias_dlls_only_where_there_is_a_driver(windows):
    windows.install("app 1", extension("cublas64_12.dll", "cudnn64_9.dll"))
    plan = windows.snapshot(UNSTATED_CUDA="12.4").plan
    assert [action.spec.name for action in plan.of(Install)] == ["nvidia-cublas-cu12", "nvidia-cudnn-cu12"]
    assert [action.shim.file.name for action in plan.of(WriteShim)] == ["cuda_dlls.py"]
    assert windows.snapshot().plan.actions == []


def test_each_of_nvidias_dlls_has_a_row_in_the_cuda_table(book_of):
    book = book_of()
    assert set(book.native.cuda.values()) <= {soname for row in book.cuda.libraries for soname in row.sonames}


def test_path_is_not_advised_for_a_dll(book_of):
    lines = list(system_commands([Need("msvcr120.dll")], {"winget": "winget install"}, book_of()))
    assert lines == ["Type: winget install Microsoft.VCRedist.2013.x64"]


def test_a_library_has_no_soname_on_windows(book_of):
    said = "\n".join(system_commands([Need("libmagic.so.1")], {"winget": "winget install"}, book_of()))
    assert "no winget package for libmagic;" in said


def test_the_module_that_did_not_load_is_that_of_the_innermost_frame(windows):
    for name in ("app", "other"):
        windows.install(f"{name} 1", {f"{name}/__init__.py": "", f"{name}/sub/_ext.pyd": dll({f"{name}.dll": ["f"]})})
    survey = windows.snapshot().survey()
    error = "ImportError: DLL load failed while importing _ext: The specified module could not be found."
    for names in (("app", "other"), ("other", "app")):
        frames = "".join(f'  File "{windows.site / name}/__init__.py", line 1, in <module>\n' for name in names)
        assert lacks(lacks_behind(frames + error, survey)) == [(f"{names[-1]}.dll",)]
    assert lacks_behind(error.replace("_ext", "_unknown"), survey) == []
