"""On-device training with the real Windows builds, from the registries that pip and conda are set to."""

import os
import shutil
from pathlib import Path

import pytest

from kit.packages import write_files
from kit.world import python_in

pytestmark = pytest.mark.real
CHECK = Path(__file__).parents[1] / "real/checks/ondevice_train.py"


@pytest.fixture
def real(world):
    for name in ("PIP_CONFIG_FILE", "PIP_INDEX_URL", "UNSTATED_SHIPPED_RULES", "CONDA_PKGS_DIRS", "CONDA_ROOT"):
        del world.variables[name]
    world.variables.update({k: v for k, v in os.environ.items() if k.startswith("PIP_") or k.endswith("_CA_BUNDLE")})
    write_files(world.folder, {"home/.condarc": "channels: [conda-forge]\nregister_envs: false\n"})
    yield world
    shutil.rmtree(world.env, ignore_errors=True)  # it is gigabytes


def trains(world):
    return "on-device: loss" in world.run(python_in(world.env), CHECK).stdout


def test_pip_takes_the_last_release_for_windows(real, any_python, newest_pip):
    real.venv(any_python("3.11"), newest_pip[1])
    real.pip("install", "-q", "--no-compile", "onnxruntime-training")
    assert real.pip_packages()["onnxruntime-training"] == "1.15.1" and trains(real)


def test_pip_says_which_pythons_have_a_build(real, newest_pip):
    real.venv(*newest_pip)
    said = real.pip("install", "onnxruntime-training", status=1).text
    assert "onnxruntime-training has wheels for Python 3.8, 3.9, 3.10, 3.11." in said
    assert "onnxruntime-training-cpu has wheels for Python 3.8, 3.9, 3.10, 3.11, 3.12." in said


def test_conda_says_which_python_has_a_build(real):
    said = real.conda("create", "python=3.12", "onnxruntime-training", status=1).text
    assert "ask for python=3.11" in said and "use onnxruntime-training-cpu instead" in said
