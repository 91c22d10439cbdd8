"""A history whose files hold a value of the wrong kind is told to be damaged, and gives no traceback."""

import json
import venv

import pytest

from kit.packages import SITE, write_files
from unstated import api
from unstated.base.errors import UnstatedError


@pytest.fixture
def prefix(tmp_path):
    """A venv whose one entry has brought dep."""
    venv.create(tmp_path / "env", symlinks=True)
    api.history(tmp_path / "env")
    write_files(tmp_path / "env" / SITE, {"dep-1.dist-info/METADATA": "Name: dep\nVersion: 1\n"})
    assert len(api.history(tmp_path / "env").installs) == 1
    return tmp_path / "env"


def change(prefix, name, fields):
    path = prefix / "share/unstated/history" / name
    path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))


@pytest.mark.parametrize(
    "fields",
    [
        {"ending": 3},
        {"pythons": ["3.9"]},
        {"revisions": ["one"]},
        {"files": ["declined"]},
        {"files": {"declined": []}},
        {"changes": [[0, {"name": "dep", "version": "1"}]]},
        {"changes": [[None, {"name": "dep", "version": "1", "direct": {"url": "x", "dir_info": 1}}]]},
    ],
)
def test_an_entry(prefix, fields):
    change(prefix, "1.json", fields)
    assert api.history(prefix).text == "The record of install 1 is damaged."
    with pytest.raises(UnstatedError, match="install 1 is damaged"):
        api.rollback(prefix, dry_run=True)


@pytest.mark.parametrize("fields", [{"python": 3}, {"revisions": "one"}, {"number": None}, {"files": 3}])
def test_the_state_is_made_again_from_the_entries(prefix, fields):
    change(prefix, "state.json", fields)
    write_files(prefix / SITE, {"other-1.dist-info/METADATA": "Name: other\nVersion: 1\n"})
    assert [(each.number, each.pythons) for each in api.history(prefix).installs] == [(1, [])]
    write_files(prefix / SITE, {"third-1.dist-info/METADATA": "Name: third\nVersion: 1\n"})
    assert [each.name for each in api.rollback(prefix, dry_run=True).changes] == ["third"]


def test_another_python_is_shown_and_named_in_the_refusal(prefix):
    change(prefix, "1.json", {"pythons": ["3.9", "3.12"]})
    assert "~ Python 3.9 -> 3.12" in api.history(prefix).text
    with pytest.raises(UnstatedError, match=r"setup --python-version 3\.9"):
        api.rollback(prefix, dry_run=True)
