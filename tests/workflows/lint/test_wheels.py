"""Old pins, against the table of releases."""

import pytest

from unstated.model.checks import Outcome


def test_pins_of_2016_have_no_wheel_for_a_python_of_today(linter, file_of):
    path = file_of("numpy==1.11.1\nscipy==0.17.1\nsix==1.10.0\n")
    for python, said in ((None, "3.15"), ("3.11", "3.11")):
        findings = [finding for finding in linter(python=python).lint(path) if finding.code == "U201"]
        assert [(finding.place.line, finding.severity) for finding in findings] == [(1, "warning"), (2, "warning")]
        for finding in findings:
            assert f"no wheel for Python {said} " in finding.message and "Python 2.7 to 3.5" in finding.message
    assert linter(python="3.5").lint(path) == []


@pytest.mark.parametrize("pin", ["pillow==3.3.0", "numpy==1.8.2", "lxml<4"])
def test_a_compiled_release_from_before_the_table_has_no_wheel_for_a_later_python(linter, file_of, pin):
    [finding] = linter(python="3.11").lint(file_of(pin))
    assert finding.code == "U201" and "none after Python 3." in finding.message


@pytest.mark.parametrize(("pin", "python"), [("torchvision==0.2.1", "3.11"), ("pillow==3.3.0", "3.6")])
def test_an_old_release_that_may_have_a_wheel_is_named_as_unchecked(linter, file_of, pin, python):
    path, judge = file_of(pin), linter(python=python)
    assert [finding for finding in judge.lint(path) if finding.code == "U201"] == []
    [gap] = [check for check in judge.checks[path] if check.outcome is Outcome.NOT_RUN]
    assert pin in gap.detail
