"""--timeout ends the reading of packages too, and what it has cut short is neither a finding nor taken for sound."""

import time

import pytest

from kit.packages import make_wheel, write_files
from unstated import api
from unstated.facts.fetching.wheel import FetchedWheel


@pytest.mark.parametrize("step", ["prepare", "read"])
def test_reading_stops_at_the_time_limit_and_says_so(world, tmp_path, monkeypatch, step):
    for name in ("PIP_INDEX_URL", "PIP_CONFIG_FILE", "UNSTATED_SHIPPED_RULES"):
        monkeypatch.setenv(name, world.variables[name])
    monkeypatch.setenv("UNSTATED_CACHE_DIR", str(tmp_path / "kept"))
    make_wheel(world.index, "top 1", {"top/__init__.py": "import top.part", "top/part.py": "import yaml"})
    file = write_files(tmp_path / "project", {"requirements.txt": "top\n"}) / "requirements.txt"
    clock, plain = time.monotonic, getattr(FetchedWheel, step)
    with monkeypatch.context() as slow:

        def taking_an_hour(*arguments):
            slow.setattr(time, "monotonic", lambda: clock() + 3600)
            return plain(*arguments)

        slow.setattr(FetchedWheel, step, taking_an_hour)
        result = api.lint(file, python_version="3.12")
    assert not result.findings and "Found nothing" not in result.text
    assert "the packages' imports" in result.text and "raise --timeout" in result.text
    assert [finding.code for finding in api.lint(file, python_version="3.12").findings] == ["U402"]
