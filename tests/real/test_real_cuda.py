"""Real CUDA wheels and a real nvcc. None of this takes a GPU."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from unstated.facts.machine.fatbin import read_fatbins, union

pytestmark = pytest.mark.real
CARDS = {"UNSTATED_CUDA": "12.8", "UNSTATED_GPU": "7.5,9.0"}
EXTENSION = "torch-spline-conv==1.2.2"


@pytest.fixture(scope="module")
def cuobjdump(tmp_path_factory):
    """CUDA 13's stops with "Invalid ELF" on onnxruntime-gpu 1.22."""
    prefix = tmp_path_factory.mktemp("cuobjdump") / "env"
    subprocess.run([sys.executable, "-m", "conda", "create", "-qy", "-p", prefix, "cuda-cuobjdump=12.9"], check=True)

    def targets(library):
        listing = subprocess.run([prefix / "bin/cuobjdump", library], capture_output=True, text=True)
        found = re.findall(r"Fatbin (elf|ptx) code:\s+=+\s+arch = sm_(\d+)(\d)([af]?)", listing.stdout)
        return [{f"{major}.{minor}{s}" for each, major, minor, s in found if each == kind} for kind in ("elf", "ptx")]

    return targets


@pytest.mark.parametrize(
    "spec",
    ["torch==2.6.0", "torch==2.8.0", "onnxruntime-gpu==1.18.0", "onnxruntime-gpu==1.22.0", "cupy-cuda12x==13.6.0"],
)
def test_our_targets_are_cuobjdumps(real, cuobjdump, spec):
    folder = real.env.parent / "wheel"
    real.run(sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder, spec)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if ".so" in name])
    ours = {path: union(read_fatbins(path)) for path in folder.rglob("*.so*")}
    assert {path: [set(each.sass), set(each.ptx)] for path, each in ours.items()} == {p: cuobjdump(p) for p in ours}
    assert any(each.sass for each in ours.values())


def assert_built_for_the_cards(real, cuobjdump):
    libraries = [*real.env.glob("lib/python3.11/site-packages/torch_spline_conv/_[bw]*_cuda.so")]
    assert [cuobjdump(path) for path in libraries] == [[{"7.5", "9.0"}, set()]] * 2
    real.python("-c", "import torch_spline_conv")
    said = real.unstated("doctor", "--json", status=1, **{**CARDS, "UNSTATED_GPU": "8.6"})
    findings = json.loads(said[said.index("{") :])["findings"]
    assert [each["package"] for each in findings if each["code"] == "no-kernel-image"] == ["torch-spline-conv"]


def test_pip_compiles_for_the_cards(real, any_python, cuobjdump):
    toolkit = real.env.parent / "toolkit"
    create = [sys.executable, "-m", "conda", "create", "-qy", "-p", toolkit]
    real.run(*create, "cuda-nvcc", "cuda-libraries-dev", "cuda-version=12.8", UNSTATED_OFF="1")
    real.venv(any_python("3.11"))
    real.pip("install", "torch==2.8.0", "numpy", EXTENSION, CUDA_HOME=str(toolkit), **CARDS)
    assert_built_for_the_cards(real, cuobjdump)


def test_conda_brings_the_toolchain(real, cuobjdump):
    real.conda("create", "python=3.11", "pip", "pytorch=2.5.1=cuda126*", **CARDS)
    real.pip("install", EXTENSION, **CARDS)
    assert_built_for_the_cards(real, cuobjdump)


def test_nvrtc_13_0_compiles_after_the_preload(real, any_python):
    real.venv(any_python("3.11"))
    machine = {"UNSTATED_CUDA": "13.0", "CUDA_HOME": ""}
    real.pip("install", "cupy-cuda13x==13.6.0", "nvidia-cuda-nvrtc==13.0.88", **machine)
    code = "import cupy; from cupy_backends.cuda.libs import nvrtc as n; "
    code += "n.compileProgram(n.createProgram('__global__ void f() {}', 'f.cu', [], []), [])"
    real.python("-c", code, **machine)


def test_tensorflow_gets_ptxas_and_libdevice(real, any_python):
    real.venv(any_python("3.11"))
    real.pip("install", "tensorflow==2.18.0", **CARDS)
    code = "import os, tensorflow; print(os.environ['XLA_FLAGS'])"
    folder = re.search(r'data_dir="(.*)"', real.python("-c", code, **CARDS))[1]
    assert "release 12" in real.run(f"{folder}/bin/ptxas", "--version")
    real.run("test", "-s", f"{folder}/nvvm/libdevice/libdevice.10.bc")
