"""The shipped CUDA tables, on tiny wheels that have the real names and versions."""

import json
import sys

import pytest

from kit.libraries import make_library
from kit.packages import PYTHON, make_sdist, make_wheel, write_files
from kit.server import serve
from unstated.base.processes import query
from unstated.base.storage import METADATA

DRIVER = {"UNSTATED_CUDA": "12.4"}
SONAMES = {
    11: {
        "cuda-runtime": "libcudart.so.11.0",
        "cublas": "libcublas.so.11",
        "cufft": "libcufft.so.10",
        "curand": "libcurand.so.10",
    },
    12: {
        "cuda-runtime": "libcudart.so.12",
        "cublas": "libcublas.so.12",
        "cufft": "libcufft.so.11",
        "curand": "libcurand.so.10",
    },
}
IS_LOADED = "import {}, sys; print('{}' in open('/proc/self/maps').read())"


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")

    def make(soname, *needs):
        path = folder / "-".join(["needing", *needs]) / soname
        return (
            path if path.exists() else make_library(path, [make_library(folder / need) for need in needs])
        ).read_bytes()

    return make


@pytest.fixture
def world(world, library):
    for major, sonames in SONAMES.items():
        for stem, soname in {**sonames, "cuda-nvrtc": f"libnvrtc.so.{major}"}.items():
            make_wheel(
                world.index, f"nvidia-{stem}-cu{major} {major}.0", {f"nvidia/{stem}/lib/{soname}": library(soname)}
            )
        for cudnn in (8, 9):
            make_wheel(
                world.index,
                f"nvidia-cudnn-cu{major} {cudnn}.9",
                {f"nvidia/cudnn/lib/libcudnn.so.{cudnn}": library(f"libcudnn.so.{cudnn}")},
            )
    world.wheels(
        *(f"onnxruntime-gpu {version}" for version in ("1.18.0", "1.19.2", "1.27.0")),
        "torch 2.3.1; nvidia-cudnn-cu12<9; nvidia-curand-cu12",
        "torch 2.10.0; nvidia-cudnn-cu12>=9",
        "torch 2.14.1",
    )
    return world


def mirror(world, **indexes):
    lines = [f'{name.replace("_", "-")} = "{url}"' for name, url in indexes.items()]
    write_files(world.folder / "home", {".config/unstated/config.toml": "\n".join(["[mirrors]", *lines])})


def nvidia(world):
    return sorted(name for name in world.pip_packages() if name.startswith("nvidia"))


def test_takes_what_the_driver_runs_and_loads_its_libraries(each_venv):
    world = each_venv
    assert "the driver runs CUDA 12.4" in world.pip("install", "onnxruntime-gpu", **DRIVER).stderr
    assert world.pip_packages()["onnxruntime-gpu"] == "1.19.2"
    assert nvidia(world) == sorted(f"nvidia-{stem}-cu12" for stem in [*SONAMES[12], "cudnn"])
    assert not [path for path in world.server.requests if "1.27.0" in path]
    assert world.python(IS_LOADED.format("onnxruntime_gpu", "libcudnn.so.9"), **DRIVER) == "True"
    assert world.python(IS_LOADED.format("json", "libcudnn.so.9"), **DRIVER) == "False"
    assert (
        world.python(IS_LOADED.format("onnxruntime_gpu", "libcudnn.so.9")) == "False"
    )  # moved to where there is no driver


def test_with_no_driver_nothing_is_added(venv):
    assert "no NVIDIA driver" in venv.pip("install", "onnxruntime-gpu").stderr
    assert venv.pip_packages() == {"onnxruntime-gpu": "1.27.0"}
    assert not list(venv.site().glob("_unstated_shims*"))


def test_a_pin_that_the_driver_cannot_run(venv):
    assert "the driver runs CUDA 12.4" in venv.pip("install", "onnxruntime-gpu==1.27.0", "--dry-run", **DRIVER).stderr
    assert "warning" in venv.pip("install", "torch==2.14.1", **DRIVER).stderr  # torch is of use on the CPU
    assert venv.pip_packages() == {"torch": "2.14.1"}


def test_the_driver_binds_what_another_package_pins(venv):
    venv.wheels("app 1; torch==2.10.0", "app 2; torch==2.14.1")
    venv.pip("install", "app", **DRIVER)
    assert venv.pip_packages()["torch"] == "2.10.0"


@pytest.mark.parametrize(
    "commands", [["torch==2.3.1 onnxruntime-gpu"], ["torch==2.3.1", "onnxruntime-gpu"], ["app onnxruntime-gpu"]]
)
def test_one_cudnn(venv, commands):
    venv.wheels("app 1; torch==2.3.1")
    said = "".join(venv.pip("install", *specs.split(), **DRIVER).stderr for specs in commands)
    assert "mixes CUDA majors" in said
    assert venv.pip_packages()["onnxruntime-gpu"] == "1.18.0"
    assert nvidia(venv) == [
        "nvidia-cublas-cu11",
        "nvidia-cuda-runtime-cu11",
        "nvidia-cudnn-cu12",
        "nvidia-cufft-cu11",
        "nvidia-curand-cu12",
    ]


def test_pins_that_cannot_agree(each_venv):
    said = each_venv.pip(
        "install", "torch==2.3.1", "onnxruntime-gpu==1.19.2", status=1, UNSTATED_STRICT="1", **DRIVER
    ).stderr
    assert "onnxruntime-gpu 1.19.2 uses cuDNN 9 and torch 2.3.1 uses cuDNN 8" in said
    assert each_venv.pip_packages() == {}


def test_a_vendors_feed_gives_one_major(each_venv, library):
    world = each_venv
    provider = {"onnxruntime/capi/libonnxruntime_providers_cuda.so": library("provider.so", "libcublas.so.12")}
    make_wheel(world.server.folder / "ort/onnxruntime-cuda-12/pypi/simple", "onnxruntime-gpu 1.18.0; six", provider)
    world.wheels("six 1")
    make_wheel(world.server.folder / "ort/onnxruntime-cuda-12/pypi/simple", "six 2")
    mirror(world, onnxruntime=f"{world.server.url}/ort")
    said = world.pip("install", "torch==2.3.1", "onnxruntime-gpu", **DRIVER).stderr
    assert "from its vendor index" in said and "mixes" not in said
    assert all(name.endswith("cu12") for name in nvidia(world))
    assert world.pip_packages()["six"] == "1"
    assert "Nothing to fix" in world.unstated("fix", "-p", world.env, **DRIVER).stdout


@pytest.fixture
def with_pytorch_index(venv):
    for variant in ("cpu", "cu126"):
        folder = venv.server.folder / "whl" / variant
        make_wheel(folder, f"torch 2.14.1+{variant}")
        make_wheel(folder, f"torchvision 0.29.1+{variant}; torch==2.14.1")
    venv.wheels("torchvision 0.29.1; torch==2.14.1", "lib 1")
    venv.rule("lib", 'requires = ["torch"]')
    mirror(venv, pytorch=f"{venv.server.url}/whl")
    return venv


def test_torch_and_its_family_come_in_the_build_that_fits(with_pytorch_index):
    with_pytorch_index.pip("install", "torchvision", **DRIVER)
    assert with_pytorch_index.pip_packages() == {"torch": "2.14.1+cu126", "torchvision": "0.29.1+cu126"}


@pytest.mark.parametrize(
    ("spec", "version"), [("lib", "2.14.1+cpu"), ("torch", "2.14.1"), ("torch==2.14.1+cu126", "2.14.1+cu126")]
)
def test_with_no_driver_only_a_torch_that_we_add_is_the_cpu_build(with_pytorch_index, spec, version):
    with_pytorch_index.pip("install", spec)
    assert with_pytorch_index.pip_packages()["torch"] == version


class TestACpuBuildAtHand:
    CARD = (("UNSTATED_CUDA", "12.8"), ("UNSTATED_GPU", "12.0"))

    @pytest.fixture
    def machine(self, venv):
        """The main index's torch needs a newer driver, and the vendor has an earlier release that fits."""
        for wheel in venv.index.glob("torch-2.[13][0.]*"):
            wheel.unlink()
        make_wheel(venv.server.folder / "whl/cu128", "torch 2.10.0+cu128")
        make_wheel(venv.server.folder / "whl/cpu", "torch 2.13.0+cpu")
        venv.links = str(make_wheel(venv.folder / "links", "torch 2.13.0+cpu").parent)
        mirror(venv, pytorch=f"{venv.server.url}/whl")
        venv.variables.update(self.CARD)
        return venv

    @staticmethod
    def taken(world, spec="torch", **variables):
        """Returns the version that a hooked pip installs, which `plan` has to foretell."""
        plan = json.loads(world.unstated("plan", "--json", "-p", world.env, spec, **variables).stdout)
        world.pip("install", spec, **variables)
        assert {each["name"]: each["version"] for each in plan["packages"]} == world.pip_packages()
        return world.pip_packages()["torch"]

    @pytest.mark.parametrize("index", ["simple", "nothing"])
    def test_gives_way_to_one_that_uses_the_card(self, machine, index):
        variables = {"PIP_FIND_LINKS": machine.links, "PIP_INDEX_URL": f"{machine.server.url}/{index}"}
        assert self.taken(machine, **variables) == "2.10.0+cu128"

    def test_is_taken_if_it_is_pinned(self, machine):
        assert self.taken(machine, "torch==2.13.0+cpu", PIP_FIND_LINKS=machine.links) == "2.13.0+cpu"

    def test_is_taken_from_the_index_of_cpu_builds_that_the_user_named(self, machine):
        assert self.taken(machine, PIP_INDEX_URL=f"{machine.server.url}/whl/cpu") == "2.13.0+cpu"

    def test_is_the_last_resort(self, machine):
        next((machine.server.folder / "whl/cu128").iterdir()).unlink()
        assert self.taken(machine, PIP_FIND_LINKS=machine.links) == "2.13.0+cpu"


def test_a_users_own_index_keeps_the_vendors_out(with_pytorch_index):
    world = with_pytorch_index
    mirror(world)
    assert "is a CUDA build, 2 to 4 GB" in world.pip("install", "lib").stderr
    mirror(world, pytorch=f"{world.server.url}/whl")
    world.pip("install", "--force-reinstall", "--no-index", "-f", world.index, "torch", **DRIVER)
    assert world.pip_packages()["torch"] == "2.10.0"
    assert not [path for path in world.server.requests if path.startswith("/whl")]


def test_a_vendors_index_that_is_down(venv):
    with serve(venv.folder) as gone:
        mirror(venv, pytorch=gone.url)
    assert "going on without the pytorch index" in venv.pip("install", "torch", **DRIVER).stderr
    assert venv.pip_packages()["torch"] == "2.10.0"


TAG = "cp{0}-cp{0}-linux_x86_64".format(PYTHON.replace(".", ""))


@pytest.mark.parametrize(
    ("name", "index", "folder", "local", "tag"),
    [
        ("torch-scatter", "pyg", "torch-2.10.0+cu128", "+pt210cu128", "py3-none-any"),
        ("mmcv", "mmcv", "cu128/torch2.10", "", "py3-none-any"),
        ("flash-attn", "flash_attn", "v2.2", "+cu12torch2.10cxx11abiTRUE", TAG),
    ],
)
def test_a_vendors_wheel_for_this_torch_saves_the_build(venv, name, index, folder, local, tag):
    make_sdist(venv.index, f"{name} 2.2", "pass")
    make_wheel(venv.server.folder / "vendor" / folder, f"{name} 2.2{local}", tag=tag)
    venv.rule(name, 'requires = ["torch"]\nbuild = { against = ["torch"] }')
    mirror(venv, **{index: f"{venv.server.url}/vendor"})
    venv.pip("install", name, **DRIVER)
    assert (venv.pip_packages()[name], venv.builds()) == (f"2.2{local}", [])


def toolkit(world, release):
    nvcc = f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'"
    return write_files(world.folder / f"cuda-{release}", {"bin/nvcc": nvcc, "include/cuda_runtime.h": ""})


def test_a_cuda_build_gets_torchs_nvcc_and_a_gcc_that_it_takes(venv):
    make_sdist(venv.index, "ops 1", "seen = [os.environ.get(name) for name in ('MODE', 'CUDA_HOME', 'CUDAHOSTCXX')]")
    venv.rule(
        "ops",
        'requires = ["torch"]\n[rule.build]\nagainst = ["torch"]\n'
        'cuda = { on = { MODE = "gpu" }, off = { MODE = "cpu" } }',
    )
    versions = {"c++": 99, "g++": 99, "clang++": 99, "g++-14": 14}
    host = write_files(
        venv.folder / "host", {name: f"#!/bin/sh\necho 'g++ (Any) {v}.1.0'" for name, v in versions.items()}
    )
    machine = {**DRIVER, "PATH": f"{host}:{venv.variables['PATH']}"}
    said = venv.pip("install", "ops", CUDA_HOME=str(toolkit(venv, "11.8")), **machine).stderr
    assert "without its CUDA parts" in said and "CUDA 12.8 and a gcc no newer than 14" in said
    assert venv.python("import ops; print(ops.SEEN[0])") == "cpu"
    fitting = toolkit(venv, "12.8")
    venv.unstated("fix", "-p", venv.env, CUDA_PATH=str(fitting), **machine)
    assert venv.python("import ops; print(*ops.SEEN)") == f"gpu {fitting} {host}/g++-14"


@pytest.fixture
def home_built(venv, library):
    files = {
        "ops/__init__.py": "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/libops.so')",
        "ops/libops.so": library("libops.so", "libcublas.so.11"),
        "ops/cut.so": library("libops.so", "libcublas.so.11")[:200],
    }
    return make_wheel(venv.folder / "elsewhere", "ops 1", files)


def test_the_sonames_of_any_wheel_are_supplied(venv, home_built):
    venv.pip("install", home_built, **DRIVER)
    assert nvidia(venv) == ["nvidia-cublas-cu11"]
    venv.python("import ops", **DRIVER)


def test_a_toolkit_beats_a_download(venv, home_built, library):
    venv.pip("install", home_built, UNSTATED_INFER="0", **DRIVER)
    venv.python("import ops", status=1, **DRIVER)
    home = write_files(
        venv.folder / "cuda", {f"lib64/{name}": library(name) for name in ("libcublas.so.11", "libcublasLt.so.11")}
    )
    venv.server.requests.clear()
    assert "skipped" in venv.unstated("fix", "--yes", "-p", venv.env, CUDA_HOME=str(home), **DRIVER).stderr
    assert venv.server.requests == []
    venv.python("import ops", **DRIVER)


def test_under_conda_the_libraries_and_a_cuda_torch_enter_the_solve(each_solver):
    world = each_solver
    world.channel.add_python()
    world.channel.add_all("cudatoolkit 11.8", "cudnn 8.9", "cudnn 9.1")
    world.channel.add("pytorch 2.4; cudnn 8.*; __cuda", build="cuda118")
    world.channel.add("pytorch 2.5", build="cpu")
    world.wheels("onnxruntime-training 1.19.2")
    world.rule("onnxruntime-training", 'requires = ["torch"]', head="pypi_only = true")
    world.rule("onnxruntime-training", 'when.gpu = true\nsoft = true\nconda_builds = { torch = "cuda*" }')
    world.conda("create", "onnxruntime-training", **DRIVER)
    assert world.conda_packages() == {
        "onnxruntime-training": "1.19.2",
        "pytorch": "2.4",
        "cudatoolkit": "11.8",
        "cudnn": "8.9",
    }
    assert (
        "leaves no room"
        in world.conda(
            "create", "--dry-run", "onnxruntime-training", "pytorch=2.5", env=world.folder / "b", **DRIVER
        ).stderr
    )
    world.conda("create", "onnxruntime-training", env=world.folder / "b")
    assert world.conda_packages(world.folder / "b") == {"onnxruntime-training": "1.19.2", "pytorch": "2.5"}


@pytest.mark.parametrize(
    "commands", [["torch==2.6.0+cu126 torchaudio==2.6.0"], ["torch==2.6.0+cu126", "torchaudio"], ["app"]]
)
def test_torchaudio_gets_torchs_very_variant(each_venv, commands):
    world, family = each_venv, ("torch 2.6.0{}", "torchaudio 2.6.0{}; torch==2.6.0")
    world.wheels(*(each.format("") for each in family), "app 1; torchaudio; torch==2.6.0+cu126")
    for each in family:
        make_wheel(world.server.folder / "whl/cu126", each.format("+cu126"))
    mirror(world, pytorch=f"{world.server.url}/whl")
    for specs in commands:
        world.pip("install", *specs.split(), **DRIVER)
    assert world.pip_packages()["torchaudio"] == "2.6.0+cu126"


def test_xla_is_shown_ptxas_and_libdevice(venv, library):
    parts = {"nvidia/cuda_nvcc/bin/ptxas": "#!/bin/sh", "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc": ""}
    make_wheel(venv.index, "nvidia-cuda-nvcc-cu12 12.9", parts)
    venv.wheels("tensorflow 2.18.0", *(f"nvidia-{stem}-cu12 12.0" for stem in ("nvjitlink", "cusparse", "cusolver")))
    venv.pip("install", "tensorflow", **DRIVER)
    show = "import tensorflow, os; print(os.environ['XLA_FLAGS'])"
    assert venv.python(show, XLA_FLAGS="--a") == f'--a --xla_gpu_cuda_data_dir="{venv.site()}/nvidia/cuda_nvcc"'
    assert venv.python(show, XLA_FLAGS="--xla_gpu_cuda_data_dir=/mine") == "--xla_gpu_cuda_data_dir=/mine"


def test_what_a_library_opens_by_name_is_loaded_with_it(venv, library):
    files = {f"nvidia/cuda_nvrtc/lib/{name}": library(name) for name in ("libnvrtc.so.12", "libnvrtc-builtins.so.12.9")}
    make_wheel(venv.index, "nvidia-cuda-nvrtc-cu12 12.9", files)
    venv.wheels("onnxruntime-gpu 1.22.0")
    venv.pip("install", "onnxruntime-gpu==1.22.0", **DRIVER)
    venv.python("import onnxruntime_gpu, ctypes; ctypes.CDLL('libnvrtc-builtins.so.12.9')", **DRIVER)


@pytest.mark.parametrize(("has_device", "told"), [(False, None), (False, "12.4"), (True, None)])
def test_a_container_that_was_given_no_gpu_loads_nothing(venv, has_device, told):
    venv.pip("install", "onnxruntime-gpu", **DRIVER)
    machine = (
        f"import _unstated_shims as s; s.KERNEL_MODULE, s.MAKES_DEVICES = '/', ''; s.DEVICES = {['/'] * has_device}; "
    )
    assert venv.python(machine + IS_LOADED.format("onnxruntime_gpu", "libcudnn"), UNSTATED_CUDA=told) == str(has_device)


def test_on_windows_the_dll_folders_are_added(tmp_path):
    shim = {"_unstated_shims/shim.py": (METADATA / "shims/cuda_dlls.py").read_text()}
    dlls = ["torch/lib/cudart64_12.dll", "nvidia/cublas/bin/cublas64_12.dll", "nvidia/cu13/bin/x86_64/cufft64_12.dll"]
    write_files(tmp_path, {**shim, **dict.fromkeys(dlls, "")})
    code = (
        "import os, runpy, sys; os.add_dll_directory = print; runpy.run_path(sys.argv[1]); print(os.get_exec_path()[0])"
    )
    added = query(sys.executable, "-c", code, tmp_path / "_unstated_shims/shim.py", variables={}).stdout.splitlines()
    assert {str((tmp_path / dll).parent) for dll in dlls} <= set(added)
    assert added[0] == added[-1] == str(tmp_path / "torch/lib")


def test_an_export_keeps_the_build_that_was_chosen(with_pytorch_index):
    world, flags = with_pytorch_index, ["--cuda", "12.4", "--gpu", "8.0", "--python-version", PYTHON]
    world.unstated("export", "torchvision", "--format", "constraints", "-o", world.folder / "c.txt", *flags)
    world.pip("install", "torchvision", "-c", world.folder / "c.txt", UNSTATED_OFF="1")
    assert world.pip_packages() == {"torch": "2.14.1+cu126", "torchvision": "0.29.1+cu126"}
    mirror(world)
    assert '"torch==2.10.0"' in world.unstated("export", "torch", "--format", "uv", *flags).stdout
    pixi = world.unstated("export", "cupy", "--format", "pixi", "--offline", *flags).stdout
    assert '[system-requirements]\ncuda = "12.4"' in pixi


def test_condas_own_packages_are_held_to_the_cards(each_solver):
    world = each_solver
    world.channel.add_python()
    world.channel.add_all("cuda-version 12.9; __cuda", "cuda-version 13.0; __cuda", "cudnn 9.10", "cudnn 9.14")
    world.channel.add("lib 1; cuda-version; cudnn")
    world.conda("create", "lib", UNSTATED_CUDA="13.0", UNSTATED_GPU="6.1")
    assert world.conda_packages() == {"lib": "1", "cuda-version": "12.9", "cudnn": "9.10"}
    world.conda("create", "lib", env=world.folder / "b", UNSTATED_CUDA="", UNSTATED_GPU="8.0")
    assert world.conda_packages(world.folder / "b") == {"lib": "1", "cuda-version": "13.0", "cudnn": "9.14"}
