"""`unstated.api`: the same answers as the commands give, as values, and in silence."""

import json
import logging
import sys
from pathlib import Path

import pytest

from kit.faulty import publish
from kit.packages import write_files
from unstated import api
from unstated.base.console import logger


@pytest.fixture
def broken(venv, book_of, monkeypatch):
    """This process has the world's settings, and a logger that no command has set up."""
    publish(venv)
    venv.pip("install", "app", UNSTATED_OFF="1")
    book_of()
    monkeypatch.setattr(logger, "handlers", [logging.NullHandler()])
    monkeypatch.setattr(logger, "propagate", True)
    return venv


def assert_matches(value, fields):
    """Each JSON field is an attribute with the same value."""
    if isinstance(fields, dict) and not isinstance(value, dict):
        for name, field in fields.items():
            assert_matches(getattr(value, name), field)
    elif isinstance(fields, list):
        for pair in zip(value, fields, strict=True):
            assert_matches(*pair)
    else:
        assert value == fields


def test_results_match_the_json(broken, capfd):
    broken.rule("app", 'constrains = ["dep<2"]')
    file = write_files(broken.folder, {"requirements.txt": "app\ndep==2.1"}) / "requirements.txt"
    calls = [
        (api.plan(["app"]), 0, "plan", "app"),
        (api.doctor(broken.env), 1, "doctor", "-p", broken.env),
        (api.fix(broken.env, dry_run=True), 0, "fix", "--dry-run", "-p", broken.env),
        (api.lint([file]), 1, "lint", file),
    ]
    assert capfd.readouterr() == ("", "")
    for result, status, *command in calls:
        assert_matches(result, json.loads(broken.unstated(*command, "--json", status=status).stdout))
    assert [(each.name, each.version) for each in calls[0][0].packages] == [("app", "1"), ("dep", "1.2.1")]
    assert [(each.code, each.line) for each in calls[3][0].findings] == [("U211", 1)]


def test_fix_logs_and_does_not_print(broken, capfd, caplog):
    with caplog.at_level(logging.INFO, "unstated"):
        assert "dep<2" in api.fix(python=broken.env / "bin/python").actions[0]
    assert api.doctor(broken.env).ok and "going to install dep<2" in caplog.text and capfd.readouterr() == ("", "")
    assert "running" in broken.unstated("fix", "--undo", "-v", "-p", broken.env).stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda: api.plan(["not a spec!"]),
        lambda: api.plan(["app"], platform="mars"),
        lambda: api.plan(["app"], installer="apt"),
        lambda: api.doctor("/absent"),
        lambda: api.fix(python=sys.executable, command="python x.py"),
        lambda: api.lint(".", select=["nonsense"]),
    ],
)
def test_bad_input_raises_our_own_error(book_of, call):
    book_of()
    with pytest.raises(api.InputError):
        call()


def test_it_is_typed():
    assert Path(api.__file__).with_name("py.typed").exists()


@pytest.mark.parametrize(
    ("spec", "version"),
    [
        ("numpy=1.2=py37_0", "1.2"),
        ("conda-forge::numpy>=1.2,<=1.5", "1.5"),
        ("numpy 1.24|1.26", "1.26"),
        ("conda-forge:ns:numpy", None),
        (r"numpy ^1\.2.*$", None),
        ("numpy[version='<=1.5',build=py*]", "1.5"),
        ("conda-forge/linux-64::numpy==1.3", "1.3"),
        ("https://example.org/channel/linux-64/numpy-1.2-0.conda", "1.2"),
        ("NumPy 1.2 py*", "1.2"),
    ],
)
def test_plan_takes_what_conda_takes(book_of, spec, version):
    book_of()
    assert [(each.name, each.version) for each in api.plan(spec, installer="conda").packages] == [("numpy", version)]


def test_a_pre_release_is_planned_where_pip_would_take_it(world, book_of):
    world.wheels("pre 1.0rc1", "pre 0.9", "early 1.0b1")
    book_of()
    planned = [api.plan(spec).packages[0].version for spec in ("pre==1.0rc1", "pre", "early")]
    assert planned == ["1.0rc1", "0.9", "1.0b1"]
