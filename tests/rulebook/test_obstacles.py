"""One table says why a name can't be installed as written, and every command tells of it."""

import json

import pytest

from kit.packages import make_wheel
from kit.setups import project, setup, with_an_index
from unstated.model.obstacles import Circumstances

LINUX = Circumstances("linux-64")


@pytest.mark.parametrize(
    ("installer", "name", "versions", "circumstances", "remedies"),
    [
        ("pip", "PIL", "==1.1.7", LINUX, ["Ask for pillow instead."]),
        ("pip", "os", "", LINUX, ["Leave it out."]),
        ("pip", "torch", "", LINUX, []),
        ("conda", "torch", "", LINUX, ["Ask for pytorch instead."]),
        ("pip", "tensorflow_gpu", "", LINUX, ["Ask for tensorflow instead."]),
        ("pip", "tensorflow-gpu", "==1.15.0", LINUX, []),
        ("pip", "mediapipe", "==0.9", LINUX, ["Move to mediapipe 0.10.5 or later."]),
        ("pip", "mediapipe", "==0.9", LINUX._replace(has_own_index=True), []),
        ("pip", "textract", "==1.6.5", LINUX, ["Move to textract 2 or later, or install with pip<24.1."]),
        ("pip", "textract", "==1.6.5", LINUX._replace(pip="23.2"), []),
        ("pip", "pyobjc_framework_Cocoa", "", LINUX, ["Leave it out on other systems."]),
        ("pip", "pyobjc_framework_Cocoa", "", Circumstances("osx-arm64"), []),
        ("conda", "samtools", "", LINUX._replace(channels={"conda-forge"}), ["Add `-c bioconda`."]),
        ("conda", "samtools", "", LINUX._replace(channels={"bioconda"}), []),
        ("conda", "samtools", "", LINUX, []),
    ],
)
def test_judge(book_of, installer, name, versions, circumstances, remedies):
    found = book_of().obstacles.judge(installer, name, versions, circumstances)
    assert [obstacle.remedy for obstacle in found] == remedies


def test_explain_gives_each_installers_name(world):
    found = json.loads(world.unstated("explain", "cv2", "--json").stdout)["obstacles"]
    remedies = {each["installer"]: each["remedy"] for each in found}
    assert remedies == {"pip": "Ask for opencv-python instead.", "conda": "Ask for opencv instead."}
    assert "This module is part of Python. Leave it out." in world.unstated("explain", "os").stdout


def test_setup_keeps_a_pin_that_does_install(world):
    world = with_an_index(world)
    world.wheels("tensorflow 2.15")
    make_wheel(world.index, "tensorflow-gpu 1.15")
    project(world, {"requirements.txt": "tensorflow-gpu==1.15\n"})
    result = setup(world, "--dry-run")
    assert (result["has"], result["departures"]) == ({"tensorflow-gpu": "1.15"}, [])
