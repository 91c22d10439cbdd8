"""A missing DLL is named and supplied, and Windows' own loader then agrees with the check."""

import json

from kit.binaries import dll
from kit.packages import make_wheel, write_files

TAG = "py3-none-win_amd64"


def offer_app(world, needs):
    files = {"app/__init__.py": "from . import _ext", "app/_ext.pyd": dll(needs, module="_ext")}
    make_wheel(world.index, "app 1", files, TAG)


def fails_to_import(world, **variables):
    return (
        "DLL load failed" in world.run(world.env / "Scripts/python.exe", "-c", "import app", status=1, **variables).text
    )


def test_a_dll_is_taken_from_its_wheel_and_loads_with_no_activation(venv):
    offer_app(venv, {"mkl_rt.2.dll": ["f"]})
    for version, name in (("2025", "mkl_rt.2.dll"), ("2026", "mkl_rt.3.dll")):
        folder = f"mkl-{version}.data/data/Library/bin"
        files = {f"{folder}/{name}": dll({"beside.dll": ["f"]}), f"{folder}/beside.dll": dll()}
        make_wheel(venv.index, f"mkl {version}", files, TAG)
    venv.pip("install", "app", UNSTATED_OFF="1")
    assert fails_to_import(venv)
    venv.pip("uninstall", "-y", "app")
    assert "needs mkl_rt.2.dll (MKL)" in venv.pip("install", "app").text
    assert venv.python("import app; print(app._ext.__name__)") == "app._ext"
    venv.unstated("doctor", "-p", venv.env)


def test_a_dll_on_path_is_named_and_not_taken(venv):
    offer_app(venv, {"vendor.dll": ["f"]})
    write_files(venv.folder, {"tools/vendor.dll": dll()})
    path = f"{venv.folder / 'tools'};{venv.variables['PATH']}"
    said = venv.pip("install", "app", PATH=path).text
    assert "has _ext.pyd, and that needs vendor.dll" in said and "Python does not search PATH" in said
    assert fails_to_import(venv, PATH=path)
    write_files(venv.site(), {"app/vendor.dll": dll()})
    venv.python("import app")
    venv.unstated("doctor", "-p", venv.env)


def test_a_doubt_is_named_once_the_import_has_failed(venv):
    code = "import os\nos.add_dll_directory(os.getcwd())\nfrom . import _ext"
    files = {"app/__init__.py": code, "app/_ext.pyd": dll({"vendor.dll": ["f"]}, module="_ext")}
    make_wheel(venv.index, "app 1", files, TAG)
    said = venv.pip("install", "app").text
    assert "DLL load failed" in said and "has _ext.pyd, and that needs vendor.dll" in said


def test_a_missing_symbol_is_named(venv):
    make_wheel(venv.index, "core 1", {"core/__init__.py": "", "core/core.dll": dll(exports=["older"])}, TAG)
    offer_app(venv, {"core.dll": ["newer"]})
    venv.pip("install", "app", "core", UNSTATED_OFF="1")
    [finding] = json.loads(venv.unstated("doctor", "--json", "-p", venv.env, status=1).stdout)["findings"]
    assert finding["code"] == "absent-symbol" and "needs newer of core.dll" in finding["message"]


def test_nvidias_dlls_come_with_a_driver(venv):
    offer_app(venv, {"cublas64_12.dll": ["f"]})
    make_wheel(venv.index, "nvidia-cublas-cu12 12.4", {"nvidia/cublas/bin/cublas64_12.dll": dll()}, TAG)
    assert "It is in the wheel nvidia-cublas-cu12" in venv.pip("install", "app").text
    assert fails_to_import(venv)
    venv.unstated("fix", "--yes", "-p", venv.env, UNSTATED_CUDA="12.4")
    venv.python("import app")


def test_a_conda_environment_takes_condas_package(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    world.channel.add("llvm-openmp 1", {"Library/bin/libomp.dll": dll()})
    offer_app(world, {"libomp.dll": ["f"]})
    world.conda("create", "python")
    world.pip("install", "app", UNSTATED_OFF="1")
    world.unstated("fix", "--yes", "-p", world.env)
    assert "llvm-openmp" in world.conda_packages()
    world.python("import app")


def offer_by_a_computed_name(world, needs, code="load()"):
    code = f"import importlib\ndef load(): importlib.import_module('._ext', __name__)\n{code}"
    make_wheel(world.index, "app 1", {"app/__init__.py": code, "app/_ext.pyd": dll(needs, module="_ext")}, TAG)
    make_wheel(world.index, "tbb 2022", {"tbb-2022.data/data/Library/bin/tbb12.dll": dll()}, TAG)


def test_a_module_that_reading_misses_gets_its_dll_and_the_dlls_removal_is_named(venv):
    offer_by_a_computed_name(venv, {"tbb12.dll": ["f"]})
    assert "needs tbb12.dll (TBB)" in venv.pip("install", "app").text
    venv.python("import app")
    venv.pip("uninstall", "-y", "tbb", UNSTATED_OFF="1")
    assert "has _ext.pyd, and that needs tbb12.dll" in venv.unstated("doctor", "-p", venv.env, status=1).stdout


def test_a_command_gets_the_dll_of_a_module_that_it_loads_late(venv):
    offer_by_a_computed_name(venv, {"tbb12.dll": ["f"]}, code="")
    venv.pip("install", "app")
    venv.unstated("fix", "--yes", "-p", venv.env, "--", "python", "-c", "import app; app.load()")
    venv.python("import app; app.load()")


def test_a_command_is_told_of_a_dll_that_no_package_has(venv):
    offer_by_a_computed_name(venv, {"vendor.dll": ["f"]}, code="")
    venv.pip("install", "app")
    said = venv.unstated("fix", "--yes", "-p", venv.env, "--", "python", "-c", "import app; app.load()", status=1).text
    assert "has _ext.pyd, and that needs vendor.dll" in said


def test_a_command_to_type_is_given_once(venv):
    offer_app(venv, {"mfc140u.dll": ["f"]})
    for said in (venv.pip("install", "app").text, venv.unstated("doctor", "-p", venv.env, status=1).stdout):
        assert said.count("winget install Microsoft.VCRedist.2015+.x64") == 1
