"""`fix` succeeds only on checks that have run, and names what it has left unchecked."""

import pytest

from kit.packages import make_wheel
from unstated.model.checks import Outcome, is_success
from unstated.model.findings import Finding
from unstated.repair.verdict import import_checks


def fix(venv, **options):
    return venv.unstated("fix", "-p", venv.env, **options)


def test_an_import_that_fails_for_an_optional_need_is_no_success(venv):
    make_wheel(venv.index, "app 1", {"app/__init__.py": "raise RuntimeError('no player')"})
    venv.pip("install", "app", UNSTATED_OFF="1")
    venv.providers('[player]\nkind = "program"\napt = "player"\n')
    venv.rule("app", 'needs = ["player"]\npartial = true')
    said = fix(venv, UNSTATED_SYSTEM="never", status=1)
    assert "failed: the import of app" in said.stderr and not said.stdout


@pytest.mark.parametrize("setting", ["UNSTATED_VERIFY", "UNSTATED_INFER"])
def test_imports_that_are_turned_off_are_named(venv, setting):
    make_wheel(venv.index, "app 1", {"app/__init__.py": "raise RuntimeError('broken')"})
    venv.pip("install", "app", UNSTATED_OFF="1")
    assert f"not checked: the imports: {setting}=0" in fix(venv, **{setting: "0"}).stderr
    assert "broken" in fix(venv, status=1).stderr


def test_an_import_that_wants_a_setting_is_named_and_no_failure(venv):
    make_wheel(venv.index, "app 1", {"app/__init__.py": "import os; os.environ['APP_LICENCE']"})
    venv.pip("install", "app", UNSTATED_OFF="1")
    assert "not checked: the import of app" in fix(venv, APP_LICENCE="x").stderr


def test_an_import_that_was_stopped_is_no_success():
    stopped = Finding("import-fails", "`import app` was stopped after 60 s", sure=False)
    checks = [*import_checks({"app": stopped, "dep": None})]
    assert [check.outcome for check in checks] == [Outcome.NOT_RUN, Outcome.PASSED] and not is_success(checks)
