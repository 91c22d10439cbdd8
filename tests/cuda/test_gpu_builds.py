"""Which switches a source build with CUDA parts gets."""

import ast

import pytest

from kit.gpus import rocminfo
from kit.packages import PYTHON, make_sdist, make_wheel, write_files
from unstated.base.console import Console
from unstated.executor.toolchain import Toolchain
from unstated.facts.machine.environment import Environment
from unstated.installers.session import Session
from unstated.planner.actions import Build

NAMES = "FORCE_CUDA", "FORCE_ONLY_CPU", "TORCH_CUDA_ARCH_LIST", "CMAKE_ARGS", "CUDAARCHS"
RECORD = f"seen = {{name: value for name, value in os.environ.items() if name in {NAMES}}}"
RULE = """
requires = ["torch"]
[rule.build]
against = ["torch"]
cuda = { on = { FORCE_CUDA = "1", TORCH_CUDA_ARCH_LIST = "{architectures}" }, off = { FORCE_ONLY_CPU = "1" } }
check = ["python", "-c", "import torch_scatter"]
"""
H100 = {"UNSTATED_CUDA": "12.8", "UNSTATED_GPU": "9.0"}


@pytest.fixture
def venv(venv):
    make_sdist(venv.index, "torch-scatter 2.1", RECORD)
    venv.rule("torch-scatter", RULE)
    nvcc = "#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.1'"
    host = {"bin/nvcc": nvcc, "include/cuda_runtime.h": "", "bin/c++": "#!/bin/sh\necho 'g++ (Any) 12.1.0'"}
    toolkit = write_files(venv.folder / "cuda", host)
    venv.variables.update(CUDA_HOME=str(toolkit), CXX=str(toolkit / "bin/c++"))
    return venv


def seen(world, module="torch_scatter"):
    return ast.literal_eval(world.python(f"import {module}; print({module}.SEEN)"))


def offer(world, folder, description, files=None, index="pyg", **options):
    make_wheel(world.server.folder / "vendor" / folder, description, files, **options)
    write_files(world.folder, {"home/.config/unstated/config.toml": f'mirrors.{index} = "{world.server.url}/vendor"'})


@pytest.mark.parametrize(
    ("torch", "version_file", "variables"),
    [
        ("2.6.0+rocm6.2.4", "hip = '6.2.41134'", {}),
        ("2.6.0a0+df5bbc09d1.nv24.12", "", H100),
        ("2.6.0.dev20241101+cu124", "", H100),
        ("2.6.0", "cuda: Optional[str] = '12.6'", H100),
        ("2.6.0", "cuda = None\nhip = '6.2.41134'", {}),
    ],
)
def test_a_torch_that_we_do_not_know_is_left_to_itself(venv, torch, version_file, variables):
    venv.pip("install", make_wheel(venv.folder, f"torch {torch}", {"torch/version.py": version_file}))
    for variant in ("cpu", "cu124"):
        offer(venv, f"torch-2.6.0+{variant}", f"torch-scatter 2.1+pt26{variant}")
    assert "CPU only" not in venv.pip("install", "torch-scatter", **variables).stderr
    assert seen(venv) == {}


@pytest.mark.parametrize(
    "switches", [{"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "9.0"}, {"TORCH_CUDA_ARCH_LIST": "9.0"}]
)
def test_the_users_switches_stand_and_so_does_what_they_built(venv, switches):
    venv.wheels("torch 2.6.0")
    offer(venv, "torch-2.6.0+cu124", "torch-scatter 2.1+pt26cu124")
    venv.pip("install", "torch", "torch-scatter", **switches)
    venv.unstated("fix", "-p", venv.env)
    assert (seen(venv), venv.builds()) == (switches, ["torch-scatter"])


def test_a_cpu_build_is_announced_and_named_cards_are_built_for(venv):
    venv.wheels("torch 2.6.0")
    assert "is built for the CPU only: no NVIDIA driver" in venv.pip("install", "torch", "torch-scatter").stderr
    assert seen(venv) == {"FORCE_ONLY_CPU": "1"}
    venv.unstated("fix", "-p", venv.env, UNSTATED_CUDA="", UNSTATED_GPU="9.0,8.0")
    built = {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "8.0;9.0", "CUDAARCHS": "80;90"}
    assert seen(venv) == built
    venv.unstated("fix", "-p", venv.env)  # on a login node
    assert seen(venv) == built


def test_a_vendors_cpu_wheel_is_announced(venv):
    venv.pip("install", make_wheel(venv.folder, "torch 2.6.0+cpu"))
    offer(venv, "torch-2.6.0+cpu", "torch-scatter 2.1+pt26cpu")
    assert "for the CPU only" in venv.pip("install", "torch-scatter").stderr
    assert venv.builds() == []


def test_a_vendors_wheel_that_fails_its_check_gives_way_to_a_build(venv):
    venv.wheels("torch 2.6.0")
    broken = {"torch_scatter/__init__.py": "raise ImportError('undefined symbol')"}
    offer(venv, "torch-2.6.0+cu124", "torch-scatter 2.1+pt26cu124", broken)
    venv.pip("install", "torch", "torch-scatter", **H100)
    assert seen(venv)["TORCH_CUDA_ARCH_LIST"] == "9.0"


@pytest.mark.parametrize(("torch", "abi"), [("2.6.0+cu124", "FALSE"), ("2.6.0+cu126", "TRUE")])
def test_the_cxx_abi_goes_by_the_variant(venv, torch, abi):
    make_sdist(venv.index, "flash-attn 2.7", "pass")
    venv.rule("flash-attn", 'build = { against = ["torch"] }')
    tag = "cp{0}-cp{0}-linux_x86_64".format(PYTHON.replace(".", ""))
    for each in ("TRUE", "FALSE"):
        offer(venv, "v2.7", f"flash-attn 2.7+cu12torch2.6cxx11abi{each}", index="flash-attn", tag=tag)
    venv.pip("install", make_wheel(venv.folder, f"torch {torch}"))
    venv.pip("install", "flash-attn", **H100)
    assert venv.pip_packages()["flash-attn"].endswith(abi)


def test_a_build_against_nothing_takes_a_toolkit_that_the_driver_runs(venv):
    make_sdist(venv.index, "llm 1", RECORD)
    venv.rule("llm", 'when.gpu = true\nbuild.cuda.on.CMAKE_ARGS = "-DCUDA=on"')
    venv.pip("install", "llm", UNSTATED_CUDA="13.0", UNSTATED_GPU="7.0,12.0")
    assert seen(venv, "llm") == {"CMAKE_ARGS": "-DCUDA=on", "CUDAARCHS": "70;90"}


def test_on_rocm_the_torch_that_we_add_is_rocms(venv):
    venv.wheels("torch 2.8.0; nvidia-cublas-cu12", "nvidia-cublas-cu12 12.8")
    offer(venv, "rocm6.4", "torch 2.8.0+rocm6.4; pytorch-triton-rocm==3.4", index="pytorch")
    offer(venv, "rocm6.4", "pytorch-triton-rocm 3.4", index="pytorch")
    path = f"{rocminfo(venv.folder / 'rocm', 'gfx90a')}:{venv.variables['PATH']}"
    venv.pip("install", "torch-scatter", PATH=path, UNSTATED_CUDA="")
    assert venv.pip_packages() == {"torch": "2.8.0+rocm6.4", "pytorch-triton-rocm": "3.4", "torch-scatter": "2.1"}
    assert seen(venv) == {}


def test_on_windows_msvc_is_the_compiler(venv, book_of, monkeypatch):
    venv.wheels("torch 2.6.0")
    venv.pip("install", "torch", "torch-scatter")
    book = book_of(**H100, PATH=str(venv.folder), CXX="")
    session = Session(Environment.at(venv.env), book, Console())
    [build] = session.snapshot.plan.of(Build)
    monkeypatch.setattr("unstated.facts.machine.needs.host_platform", lambda: "win-64")
    variables = Toolchain(session, build.match, build.settings.cuda, ["torch"]).variables()
    assert (variables["FORCE_CUDA"], variables.get("CXX")) == ("1", None)
