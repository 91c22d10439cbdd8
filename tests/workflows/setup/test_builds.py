"""`setup` compiles a project's extensions with the real setuptools and compiler, and takes siblings from the tree."""

import shutil
from pathlib import Path

import pytest
import setuptools

from kit.packages import PYTHON, make_wheel, write_files
from kit.setups import project, setup, with_an_index

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
ONCE = ("--date", "2024-09-01", "--budget", "5")
HEAD = "from setuptools import setup, Extension\n"


def c_module(name, value):
    return (
        f'#include <Python.h>\nstatic PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}", NULL, -1}};\n'
        f"PyMODINIT_FUNC PyInit_{name}(void) {{ PyObject *made = PyModule_Create(&definition);\n"
        f'PyModule_AddIntConstant(made, "VALUE", {value}); return made; }}\n'
    )


@pytest.fixture
def world(world):
    """The index's setuptools is the real one."""
    site = Path(setuptools.__file__).parent.parent
    paths = [path for name in ("setuptools", "_distutils_hack") for path in (site / name).rglob("*")]
    files = {
        path.relative_to(site).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and not {"__pycache__", "tests"} & set(path.relative_to(site).parts)
    }
    entry_points = next(site.glob("setuptools-*-info/entry_points.txt")).read_text()
    with_an_index(world).wheels("wheel 1")
    make_wheel(world.index, "setuptools 80", files, info={"entry_points.txt": entry_points})
    return world


def checks(result):
    return {check["subject"]: check["outcome"] for check in result["checks"]}


def test_an_extension_in_a_subfolder_is_compiled_in_place_and_again_once_it_changes(world):
    script = HEAD + "setup(ext_modules=[Extension('sample', ['sample.c'])])"
    files = {"native/grid/setup.py": script, "native/grid/sample.c": c_module("sample", 1)}
    project(world, {**files, "requirements.txt": "lib", "train.py": "import lib, native.grid.sample"})
    show = "import native.grid.sample as s; print(s.VALUE)"
    result = setup(world, *ONCE)
    assert result["verified"] == "imports" and world.run(world.venv_path / "bin/python", "-c", show).stdout == "1\n"
    assert result["said"].index("own code will run") < result["said"].index("trying Python")
    assert "(cd native/grid && python setup.py build_ext --inplace)" in world.lock.read_text()
    write_files(world.project, {"native/grid/sample.c": c_module("sample", 2)})
    assert "sample.c has changed" in setup(world, *ONCE)["said"]
    assert world.run(world.venv_path / "bin/python", "-c", show).stdout == "2\n"


def test_a_script_that_forgets_numpys_headers_gets_them(world):
    files = {"numpy/__init__.py": "def get_include(): return __path__[0] + '/include'"}
    make_wheel(world.index, "numpy 1", {**files, "numpy/include/numpy/arrayobject.h": "#define SEVEN 7"})
    script = HEAD + "setup(ext_modules=[Extension('net.fast', ['fast.c'])])"
    code = "#include <numpy/arrayobject.h>\n" + c_module("fast", "SEVEN")
    project(
        world,
        {
            "setup.py": script,
            "fast.c": code,
            "net/__init__.py": "",
            "train.py": "import lib, net.fast",
            "requirements.txt": "lib",
        },
    )
    assert setup(world, *ONCE)["has"]["numpy"] == "1" and "get_include()" in world.lock.read_text()
    world.run(world.venv_path / "bin/python", "-c", "import net.fast; assert net.fast.VALUE == 7")


def test_a_module_that_compiles_and_does_not_load_is_a_failure(world):
    code = "int gone(void);\n" + c_module("fast", "gone()")
    script = HEAD + "setup(ext_modules=[Extension('net.fast', ['fast.c'])])"
    files = {"setup.py": script, "fast.c": code, "net/__init__.py": "", "train.py": "import lib, net.fast"}
    project(world, {**files, "requirements.txt": "lib"})
    assert "undefined symbol: gone" in setup(world, *ONCE, status=1)["problems"][0]


@pytest.mark.parametrize(("imported", "status"), [("cpu", 0), ("gpu", 1)])
def test_with_no_gpu_the_modules_that_need_no_cuda_are_still_compiled(world, imported, status):
    script = HEAD + "import os\nhome = os.environ['CUDAHOME']\n"
    script += "setup(ext_modules=[Extension('nms.cpu', ['cpu.c']), Extension('nms.gpu', ['kernel.cu'])])"
    files = {"setup.py": script, "cpu.c": c_module("cpu", 1), "kernel.cu": "", "nms/__init__.py": ""}
    project(world, {**files, "requirements.txt": "lib", "train.py": f"import lib, nms.cpu, nms.{imported}"})
    result = setup(world, *ONCE, status=status, UNSTATED_CUDA="none")
    assert checks(result)["the project's own build, for the GPU"] == "not run"
    assert "nms.gpu" in result["builds"][0]["skipped"]
    world.run(world.venv_path / "bin/python", "-c", "import nms.cpu")


@pytest.mark.parametrize(("code", "status"), [("import ops", 1), ("try:\n import ops\nexcept ImportError:\n pass", 0)])
def test_an_extension_with_only_cuda_code_is_skipped_and_never_run(world, code, status):
    script = f"open('ran', 'w')\n{HEAD}setup(name='ops', ext_modules=[Extension('ops', ['kernel.cu'])])"
    project(world, {"cuda/setup.py": script, "requirements.txt": "lib", "train.py": f"import lib\n{code}"})
    result = setup(world, *ONCE, status=status, UNSTATED_CUDA="none")
    assert "UNSTATED_GPU" in result["builds"][0]["skipped"] and not (world.project / "cuda/ran").exists()


def test_cuda_code_is_compiled_for_the_users_cards(world):
    nvcc = "#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.1'"
    toolkit = write_files(world.folder / "cuda", {"bin/nvcc": nvcc, "include/cuda_runtime.h": ""})
    host = write_files(world.folder / "host", {"c++": "#!/bin/sh\necho 'g++ (Any) 12.1.0'"})
    script = (
        "import os\nopen('../seen', 'w').write(os.environ['TORCH_CUDA_ARCH_LIST'] + ' ' + os.environ['CUDA_HOME'])\n"
    )
    script += f"if not os.environ:\n {HEAD} setup(ext_modules=[Extension('ops', ['kernel.cu'])])"
    project(world, {"cuda/setup.py": script, "requirements.txt": "lib", "train.py": "import lib, cuda.ops"})
    machine = {"UNSTATED_CUDA": "12.4", "UNSTATED_GPU": "8.6,9.0", "PATH": f"{host}:{world.variables['PATH']}"}
    setup(world, *ONCE, CUDA_HOME=str(toolkit), **machine)
    assert (world.project / "seen").read_text() == f"8.6;9.0 {toolkit}"


def test_a_sibling_comes_from_the_tree_though_the_index_has_its_name(world):
    world.wheels("api 1")
    files = {}
    for name, requires in (("sdk", ["api==2.dev0", "lib<2"]), ("api", ["lib"])):
        fields = f"name={name!r}, version='2.dev0', packages=[{name!r}], install_requires={requires}"
        files.update({f"{name}-dir/setup.py": f"{HEAD}setup({fields})", f"{name}-dir/{name}/__init__.py": "import os"})
    project(world, files)
    result = setup(world, "--date", "2026-06-01")
    assert [each["folder"] for each in result["builds"]] == ["api-dir", "sdk-dir"] and result["has"]["lib"] == "1"
    found = world.run(world.venv_path / "bin/python", "-I", "-c", "import sdk, api; print(api.__file__)")
    assert "api-dir" in found.stdout


def test_a_failed_build_is_named_as_the_cause_of_a_missing_module(world):
    script = HEAD + "setup(name='fast', ext_modules=[Extension('fast', ['fast.c'])])"
    files = {"ops/setup.py": script, "ops/fast.c": "#error broken", "train.py": "import lib, fast"}
    project(world, {**files, "requirements.txt": "lib"})
    result = setup(world, "--date", "2024-09-01", "--budget", "120", "--", "python", "train.py", status=1)
    assert "the build of ops/setup.py has failed" in result["said"]
    assert result["problems"][-1].endswith("'fast', which the project's own build was to give")


@pytest.mark.parametrize("listed", [{}, {"requirements.txt": "-e ./packages/core"}])
def test_a_change_in_what_a_subfolders_package_requires_renews_the_lock(world, listed):
    def script(*requires):
        fields = f"name='core', version='1', packages=['core'], install_requires={[*requires]}"
        return {"packages/core/setup.py": f"{HEAD}setup({fields})"}

    project(world, {**script("lib"), **listed, "packages/core/core/__init__.py": "import lib"})
    result = setup(world, "--date", "2026-06-01")
    assert result["has"]["lib"] == "3"
    assert listed or "packages/core/setup.py:2: added lib, which packages/core requires" in result["departures"]
    write_files(world.project, script("lib<2", "six"))
    assert checks(setup(world, "--check", status=1))["the lock's freshness"] == "failed"
    assert setup(world, "--date", "2026-06-01")["has"].items() >= {("lib", "1"), ("six", "1")}
    setup(world, "--check")


def test_an_environment_that_is_put_back_has_its_compiled_modules_again(world):
    script = HEAD + "setup(ext_modules=[Extension('sample', ['sample.c'])])"
    files = {"native/setup.py": script, "native/sample.c": c_module("sample", 1)}
    project(world, {**files, "requirements.txt": "lib", "train.py": "import lib, native.sample"})
    setup(world, *ONCE)
    write_files(world.project, {"native/sample.c": c_module("sample", 2)})
    show = world.venv_path / "bin/python", "-c", "import native.sample as s; print(s.VALUE)"
    interrupt = "import os, signal, time; os.kill(os.getppid(), signal.SIGINT); time.sleep(60)"
    world.unstated("setup", "--yes", "--python-version", PYTHON, *ONCE, "--", "python", "-c", interrupt, status=130)
    assert world.run(*show).stdout == "1\n"
    setup(world, *ONCE)
    assert world.run(*show).stdout == "2\n" and not [*world.project.glob("native/*.old*")]


def test_check_fails_for_an_environment_whose_build_has_failed(world):
    script = HEAD + "setup(ext_modules=[Extension('sample', ['sample.c'])])"
    files = {"native/setup.py": script, "native/sample.c": c_module("sample", 1)}
    project(world, {**files, "requirements.txt": "lib", "train.py": "import lib, native.sample"})
    setup(world, *ONCE)
    write_files(world.project, {"native/sample.c": "#error broken"})
    setup(world, *ONCE, status=1)
    assert "the build of native/setup.py" in setup(world, "--check", status=1)["problems"][-1]
