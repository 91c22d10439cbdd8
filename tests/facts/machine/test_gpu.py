import subprocess

import pytest

from kit.gpus import nvidia_smi, rocminfo
from kit.packages import write_files
from unstated.base.errors import InputError
from unstated.facts.machine.gpu import find_amd_cards, find_gpu
from unstated.model.facts import Gpu

MIXED = "575.64", "12.9", "6.1", "12.0"
LIBCUDA = """
static int cards[][2] = {%s};
int cuInit(int flags) { return sizeof cards ? 0 : 100; }
int cuDriverGetVersion(int *answer) { *answer = 12060; return 0; }
int cuDeviceGetCount(int *answer) { *answer = sizeof cards / sizeof *cards; return 0; }
int cuDeviceGet(int *answer, int number) { *answer = number; return 0; }
int cuDeviceGetAttribute(int *answer, int part, int device) { *answer = cards[device][part - 75]; return 0; }
"""


@pytest.fixture
def machine(world, book_of, monkeypatch):
    """Its programs and its libcuda are those in one folder, whatever the host has."""
    folder = write_files(world.folder / "bin", {".keep": ""})
    monkeypatch.setattr("unstated.facts.machine.gpu.WSL", world.folder / "wsl")
    monkeypatch.setattr("unstated.facts.machine.gpu.host_library", lambda names: next(folder.glob(names[0]), None))
    return lambda **variables: book_of(**{"PATH": str(folder), "UNSTATED_CUDA": "", "ROCM_PATH": "/none", **variables})


def libcuda(world, cards):
    argv = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", world.folder / "bin/libcuda.so.1"]
    subprocess.run(argv, input=LIBCUDA % cards, text=True, check=True)


@pytest.mark.parametrize(
    ("smi", "variables", "expected"),
    [
        (("550.54.15", "", "9.0", "7.5", "9.0"), {}, Gpu("12.4", ("7.5", "9.0"))),
        (("535.104.05", "13.0", "8.0"), {}, Gpu("13.0", ("8.0",))),  # forward compatibility
        (("470.57", "11.4", "[N/A]"), {}, Gpu("11.4")),
        (MIXED, {"CUDA_VISIBLE_DEVICES": "1"}, Gpu("12.9", ("12.0",))),
        (MIXED, {"CUDA_VISIBLE_DEVICES": "GPU-1a"}, Gpu("12.9", ("12.0",))),
        (MIXED, {"CUDA_VISIBLE_DEVICES": "0, 7,1"}, Gpu("12.9", ("6.1",))),
        (MIXED, {"CUDA_VISIBLE_DEVICES": "MIG-5"}, Gpu("12.9", ("6.1", "12.0"))),
        (MIXED, {"CUDA_VISIBLE_DEVICES": "-1"}, None),
        (MIXED, {"CUDA_VISIBLE_DEVICES": ""}, None),
        (MIXED, {"UNSTATED_CUDA": "none"}, None),
        (MIXED, {"UNSTATED_GPU": "none"}, None),
        (MIXED, {"UNSTATED_GPU": "gfx90a"}, None),
        (MIXED, {"UNSTATED_CUDA": "12.4"}, Gpu("12.4", ("6.1", "12.0"))),
        (MIXED, {"UNSTATED_GPU": "9.0;8.0+PTX"}, Gpu("12.9", ("8.0", "9.0"))),
        (None, {"UNSTATED_GPU": "7.0, 9.0"}, Gpu("12.9", ("7.0", "9.0"))),
        (None, {"UNSTATED_GPU": "8.0", "UNSTATED_CUDA": "12.2"}, Gpu("12.2", ("8.0",))),
        (None, {"CONDA_OVERRIDE_CUDA": "11.8"}, Gpu("11.8")),
        (None, {}, None),  # also a container that was given no GPU
    ],
)
def test_the_driver_and_the_cards(world, machine, smi, variables, expected):
    if smi:
        nvidia_smi(world.folder / "bin", *smi)
    assert find_gpu(machine(**variables)) == expected


def test_a_libcuda_with_no_card_is_no_gpu(world, machine):
    libcuda(world, "")
    assert find_gpu(machine()) is None


def test_a_jetson(world, machine):
    libcuda(world, "{8, 7}")
    assert find_gpu(machine()) == Gpu("12.6", ("8.7",))


def test_cuda_numbers_mixed_cards_in_its_own_order(world, machine):
    nvidia_smi(world.folder / "bin", *MIXED)
    libcuda(world, "{12, 0}")
    assert find_gpu(machine(CUDA_VISIBLE_DEVICES="0")) == Gpu("12.9", ("12.0",))


def test_amd_cards(world, machine):
    assert find_amd_cards(machine()) == ()
    assert find_amd_cards(machine(UNSTATED_GPU="GFX90a,gfx942")) == ("gfx90a", "gfx942")
    rocminfo(world.folder / "bin", "gfx1100")
    assert find_amd_cards(machine()) == ("gfx1100",)
    nvidia_smi(world.folder / "bin", *MIXED)
    assert find_amd_cards(machine()) == ()


def test_a_card_must_be_a_compute_capability(machine):
    with pytest.raises(InputError, match="UNSTATED_GPU is 'A100'; expected compute capabilities such as"):
        machine(UNSTATED_GPU="A100")
