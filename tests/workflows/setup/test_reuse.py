"""What a second `setup` may take from the cache, and what it must do again."""

import os
import shutil
import sys
from datetime import date
from pathlib import Path

import pytest

from kit.packages import PYTHON, make_wheel, write_files
from kit.setups import project, setup, with_an_index
from kit.tools import program
from unstated.base.processes import Ended
from unstated.facts.index.repositories import Repositories, Repository
from unstated.facts.manifests.origins import PUBLIC_INDEX
from unstated.installers.uv.program import python_of_machine
from unstated.installers.uv.recent import RecentAnswer, settled_sources

PAST = {"exclude-newer": "2022-07-16T23:59:59Z"}


def sources(*more, lines=("lib>=1",), arguments=(), table=PAST):
    repositories = Repositories(None, [Repository(each, each) for each in (PUBLIC_INDEX, *more)], "first-index")
    return settled_sources(repositories, lines, arguments, table)


def test_imports_are_not_run_again_among_the_same_files_but_are_among_others(world):
    with_an_index(world)
    runs = world.folder / "runs"

    def publish(more):
        make_wheel(world.index, "noisy 1", {"noisy.py": f"open({str(runs)!r}, 'a').write('x'); {more}"})

    def anew(status=0):
        shutil.rmtree(world.venv_path, ignore_errors=True)
        world.lock.unlink(missing_ok=True)
        return setup(world, status=status)["verified"]

    publish("A = 1")
    project(world, {"requirements.txt": "noisy==1", "main.py": "from noisy import A"})
    assert (anew(), runs.read_text()) == ("imports", "x")
    assert (anew(), runs.read_text()) == ("imports", "x")
    assert (setup(world)["verified"], runs.read_text()) == ("imports", "xx")  # it may have been edited since
    publish("B = 1")
    assert anew(status=1) is None


@pytest.mark.parametrize(
    "given",
    [
        {"table": {}},
        {"table": {"exclude-newer": f"{date.today()}T23:59:59Z"}},
        {"table": {"exclude-newer": "7 days"}},
        {"table": {**PAST, "find-links": ["http://127.0.0.1/links"]}},
        {"lines": ["lib @ git+https://example.org/lib"]},
        {"lines": ["-e ."]},
        {"arguments": ["--constraint=http://127.0.0.1/c.txt"]},
    ],
)
def test_a_resolve_that_may_change_is_not_kept(given):
    assert sources() is not None
    assert sources(**given) is None


def test_a_resolve_with_another_index_is_not_kept():
    assert sources("http://127.0.0.1/simple") is None


def test_a_kept_resolve_goes_with_its_local_files(tmp_path):
    write_files(tmp_path, {"c.txt": "# see a/b\nlib<2", "simple/lib/index.html": ""})

    def now():
        return sources((tmp_path / "simple").as_uri(), arguments=[f"--constraint={tmp_path / 'c.txt'}"])

    first = now()
    write_files(tmp_path, {"simple/lib/lib-2.tar.gz": ""})
    second = now()
    write_files(tmp_path, {"c.txt": "lib<3"})
    assert len({repr(first), repr(second), repr(now())}) == 3
    write_files(tmp_path, {"c.txt": "-c other.txt"})
    assert now() is None


def test_a_kept_resolve_lasts_for_a_day(tmp_path):
    RecentAnswer(tmp_path, "request").save(Ended(0, "pins", "warnings"))
    assert RecentAnswer(tmp_path, "request").load() == Ended(0, "pins", "warnings")
    assert RecentAnswer(tmp_path, "another").load() is None
    os.utime(next(tmp_path.iterdir()), (0, 0))
    assert RecentAnswer(tmp_path, "request").load() is None


def test_a_python_is_found_behind_a_shim_that_is_switched_off(tmp_path, monkeypatch):
    shim = write_files(tmp_path, {f"python{PYTHON}": "#!/bin/sh\necho 'command not found' >&2; exit 127"})
    (shim / f"python{PYTHON}").chmod(0o755)
    uv = str(program("uv"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(shim), os.path.dirname(sys.executable)]))
    assert python_of_machine(uv, PYTHON).parent == Path(sys.executable).parent
