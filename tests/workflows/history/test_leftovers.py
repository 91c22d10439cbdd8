"""What a killed installer has left is told apart from what belongs to a package, or to the user."""

import os

import pytest

from kit.packages import write_files
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.ownership import unowned
from unstated.installers.pip.metadata import delete_scratch


@pytest.fixture
def place(tmp_path):
    write_files(tmp_path, {"site/lib/a.py": "", "site/lib/old.py": "", "site/lib-1.dist-info/RECORD": "lib/a.py,,\n"})
    return Environment(tmp_path, None, "3.12.0", (tmp_path / "site",))


def test_a_file_is_owned_under_each_of_its_paths_and_a_hard_link_is_not(place):
    (place.prefix / "alias").symlink_to("site")
    (place.prefix / "former").mkdir()
    os.link(place.site / "lib/a.py", place.prefix / "former/a.py")
    paths = [place.prefix / name for name in ("site/lib/a.py", "alias/lib/a.py", "former/a.py", "site/lib/old.py")]
    assert sorted(filter(os.path.exists, unowned(place, paths))) == paths[2:]


def test_only_scratch_files_since_the_start_are_deleted(place):
    write_files(place.site, {"~ib/a.py": "", "lib/.tmp55nOj3": "", "lib/~ub/b.py": ""})
    everything = {*place.site.rglob("*")}
    delete_scratch(place, max(path.stat().st_ctime_ns for path in everything) + 1)
    assert {*place.site.rglob("*")} == everything
    delete_scratch(place, 0)
    assert {path.name for path in place.site.rglob("*")} == {"lib", "a.py", "old.py", "lib-1.dist-info", "RECORD"}
