"""`doctor --report` gives a maintainer the facts, and nothing private."""

import json
import re

import pytest

from kit import faulty
from kit.packages import make_wheel
from unstated.workflows.doctor.report import without_homes


def test_the_report(world, newest_pip):
    home = world.folder / "marguerite"
    world.variables["HOME"] = str(home)
    world.env = home / "project/env"
    world.venv(*newest_pip)
    faulty.publish(world)
    world.pip("install", "app", make_wheel(home / "```", "local 1"), UNSTATED_INFER="0")
    private = {
        "PIP_EXTRA_INDEX_URL": f"{world.server.url.replace('//', '//me:hunter2@')}/simple",
        "UV_PUBLISH_TOKEN": "abc1",
        "PIP_CONFIG_SETTINGS": "jobs=4 token=xyz9",
    }
    options = {"UNSTATED_CUDA": "12.4", "UNSTATED_GPU": "8.6", "status": 1, **private}
    report = world.unstated("doctor", "--report", "-p", world.env, **options).stdout
    for fact in (
        "## Machine",
        "NVIDIA 8.6; the driver runs CUDA 12.4",
        "~/project/env (a venv)",
        "error[",
        "+ dep 2.1",
    ):
        assert fact in report
    assert re.search(r"app 1 +pip 127\.0\.0\.1", report.partition("## Versions that matter")[2].partition("##")[0])
    assert "## Recent installs\n\n````text\n1  " in report
    assert not [word for word in ("marguerite", "hunter2", "abc1", "xyz9") if word in report]
    as_json = json.loads(world.unstated("doctor", "--report", "--json", "-p", world.env, **options).stdout)
    assert as_json["report"].startswith("## Machine") and as_json["findings"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/srv/ann lee/env, file:///srv/ann%20lee/x.whl", "~/env, file://~/x.whl"),
        ("/srv/ann lee2/env", "/srv/ann lee2/env"),
        ("/scratch/ann lee/env", "/scratch/USER/env"),
        ("/usr/lib:/home/bob/lib file:///Users/bob/x", "/usr/lib:~/lib file://~/x"),
        (r"at C:\Users\bob\env", r"at ~\env"),
        ("https://example.org/home/page", "https://example.org/home/page"),
    ],
)
def test_home_folders(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/srv/ann lee")
    assert without_homes(text) == expected
