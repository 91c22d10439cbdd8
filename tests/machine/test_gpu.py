import pytest

from kit.packages import write_files
from unstated.machine.gpu import find_gpu
from unstated.model.facts import Gpu


@pytest.mark.parametrize(
    ("script", "variables", "expected"),
    [
        ("echo '550.54.15, 9.0'; echo '550.54.15, 7.5'", {}, Gpu("12", "7.5")),
        ("echo '580.65.06, 12.0'", {}, Gpu("13", "12.0")),
        (
            "[ -n \"$1\" ] && echo 'not a valid field' || echo '| Driver Version: 470.57  CUDA Version: 11.4 |'",
            {},
            Gpu("11.4"),
        ),
        ("echo '550.54.15, 9.0'", {"UNSTATED_CUDA": "none"}, None),
        ("exit 9", {"CONDA_OVERRIDE_CUDA": "11.8"}, Gpu("11.8")),
    ],
)
def test_the_driver(world, book_of, monkeypatch, script, variables, expected):
    monkeypatch.setattr("unstated.machine.gpu.KERNEL_MODULE", world.folder / "absent")
    folder = write_files(world.folder / "bin", {"nvidia-smi": f"#!/bin/sh\n{script}"})
    assert find_gpu(book_of(**{"PATH": str(folder), "UNSTATED_CUDA": "", **variables})) == expected


def test_the_kernels_word_where_there_is_no_nvidia_smi(world, book_of, monkeypatch):
    write_files(
        world.folder, {"version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 2023"}
    )
    monkeypatch.setattr("unstated.machine.gpu.KERNEL_MODULE", world.folder / "version")
    assert find_gpu(book_of(PATH=str(world.folder), UNSTATED_CUDA="")) == Gpu("12")
