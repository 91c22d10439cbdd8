"""What is read from the fat binaries of installed libraries."""

import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.gpus import fatbin, library_with
from kit.packages import make_wheel
from unstated.facts.machine.fatbin import read_fatbins, union, usual
from unstated.model.architectures import Architectures


def on(cards, cuda="12.8"):
    return {"UNSTATED_CUDA": cuda, "UNSTATED_GPU": cards}


@pytest.mark.parametrize(
    ("sass", "ptx", "card", "driver", "runs"),
    [
        ("8.0", "", "8.9", "12.4", True),
        ("8.6", "", "8.0", "12.4", False),
        ("8.0", "", "9.0", "12.4", False),
        ("9.0a", "9.0a", "12.0", "12.8", False),
        ("10.0a", "", "10.3", "13.0", False),
        ("10.0f", "10.0f", "10.3", "13.0", True),
        ("", "10.0f", "12.0", "13.0", False),
        ("", "8.0", "9.0", "12.4", True),
        ("", "8.0", "9.0", "12.2", False),
        ("", "8.0", "9.0", "12", True),
        ("", "8.0", "7.5", "12.4", False),
        ("8.0 8.6", "", "8.7", "12.6", False),
        ("8.7", "", "8.9", "12.6", False),
    ],
)
def test_what_runs_where(sass, ptx, card, driver, runs):
    assert Architectures(tuple(sass.split()), tuple(ptx.split()), "12.4").runs_on(card, driver) == runs


def test_a_few_kernels_for_one_card_are_not_the_librarys_targets(tmp_path):
    library_with(tmp_path, *[fatbin("sm_75 sm_100f compute_75", (8, 7))] * 5, fatbin("sm_90a"))
    found = read_fatbins(tmp_path / "lib.so")
    assert union(found) == Architectures(("7.5", "9.0a", "10.0f"), ("7.5",))
    assert usual(found) == Architectures(("7.5", "10.0f"), ("7.5",), "12.8")


def test_a_windows_library(tmp_path):
    code = fatbin("sm_86")
    head = b"MZ".ljust(60) + struct.pack("<I4s2xH12xH2x", 64, b"PE", 1, 0)
    (tmp_path / "a.dll").write_bytes(head + struct.pack("<8sI8xI16x", b".nv_fatb", len(code), 128) + code)
    assert union(read_fatbins(tmp_path / "a.dll")).sass == ("8.6",)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    return folder / "damaged.so", library_with(folder, fatbin("sm_80 compute_80"))


@given(st.integers(0, 150), st.binary(min_size=1, max_size=8), st.booleans())
def test_a_damaged_library_yields_no_more_than_it_had(sound, offset, noise, is_cut):
    path, data = sound
    at = data.index(fatbin("sm_80 compute_80")) + offset
    path.write_bytes(data[:at] if is_cut else data[:at] + noise + data[at + len(noise) :])
    assert sum(read_fatbins(path).values()) <= 1


def findings(world, status, **variables):
    result = world.unstated("doctor", "--json", "-p", world.env, status=status, **variables)
    return [each for each in json.loads(result.stdout)["findings"] if each["severity"] != "note"]


def with_libraries(world, description, **libraries):
    name = description.split()[0]
    files = {f"{name}/lib/{key}.so": library_with(world.folder / key, *code) for key, code in libraries.items()}
    make_wheel(world.index, description, {f"{name}/__init__.py": "", **files}, tag="py3-none-manylinux1_x86_64")


def test_a_package_that_no_table_knows(venv):
    with_libraries(venv, "ops 1", libops=[fatbin("sm_80 sm_90")], libcublas=[fatbin("compute_50")])
    assert "warning" not in venv.pip("install", "ops", **on("8.6")).stderr
    assert findings(venv, 0, **on("8.6")) == findings(venv, 0) == []
    said = venv.pip("install", "--force-reinstall", "ops", **on("12.0")).stderr
    assert "ops 1 has no code for this GPU (compute capability 12.0); it is built for 8.0, 9.0 [no-kernel" in said
    [finding] = findings(venv, 1, **on("12.0"))
    assert (finding["code"], finding["severity"]) == ("no-kernel-image", "error")
    assert finding["file"].endswith("libops.so") and "TORCH_CUDA_ARCH_LIST='12.0'" in finding["mend"]
    assert [each["severity"] for each in findings(venv, 1, **on("6.1,9.0"))] == ["warning"]


def test_ptx_takes_a_driver_that_can_read_it(venv):
    with_libraries(venv, "ops 1", libops=[fatbin("sm_80 compute_80", (8, 7))])
    venv.pip("install", "ops")
    assert findings(venv, 0, **on("9.0", "12.8")) == []
    assert "only PTX of CUDA 12.8" in findings(venv, 1, **on("9.0", "12.4"))[0]["message"]


def test_a_package_with_a_library_for_each_card(venv):
    with_libraries(venv, "ops 1", libold=[fatbin("sm_60")] * 3, libnew=[fatbin("sm_120")])
    venv.pip("install", "ops")
    assert findings(venv, 0, **on("6.1,12.0")) == []


def test_a_release_that_fits_is_named_once(venv):
    with_libraries(venv, "torch 2.8.0", libtorch_cuda=[fatbin("sm_70 sm_120")], libtorch_cuda_linalg=[fatbin("sm_60")])
    assert venv.pip("install", "torch", **on("6.1")).stderr.count("has no code for this GPU") == 1
    [finding] = findings(venv, 1, **on("6.1"))
    assert finding["mend"] == "torch==2.8.0 fits, as the cu126 build of the pytorch index."


def test_lint_takes_the_cards(world):
    (world.folder / "cwd/requirements.txt").write_text("torch==2.6.0\n")
    assert "U307" in world.unstated("lint", "--offline", "--gpu", "12.0", status=1).stdout
    assert "U307" in world.unstated("lint", "--offline", status=1, UNSTATED_GPU="8.0,12.0").stdout
    world.unstated("lint", "--offline", "--gpu", "8.0,9.0")
    assert "--gpu is 'H100'" in world.unstated("lint", "--gpu", "H100", status=2).stderr


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("RuntimeError: CUDA error: no kernel image is available for execution on the device", "unstated doctor"),
        ("InternalError: Graph execution error: libdevice not found at ./libdevice.10.bc", "nvidia-cuda-nvcc"),
    ],
)
def test_explain_knows_the_errors(world, error, advice):
    (world.folder / "log").write_text(error)
    with (world.folder / "log").open() as log:
        world.process_options["stdin"] = log
        assert advice in world.unstated("explain", "-").stdout
