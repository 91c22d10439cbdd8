"""`unstated setup` on code for Python 2.7 and 3.5. The installs use a real Python 2.7 and its pip."""

import ast
import json
import shutil
import tarfile

import pytest

from kit.packages import make_wheel, write_files
from kit.setups import project, with_an_index
from kit.tools import python_of
from unstated.checks.project.code import read_code
from unstated.checks.project.distribution import ProjectDistribution
from unstated.facts.machine.host import host_platform
from unstated.model.python_2 import as_python_3
from unstated.model.pythons import old_on

BOTH = "py2.py3-none-any"
needs_python_2 = pytest.mark.skipif("2.7" not in old_on(host_platform()), reason="conda-forge lacks Python 2.7 here")


@pytest.fixture
def world(world):
    with_an_index(world)
    world.server.dates = {"dep-2": "2017-06", "": "2016-01"}
    for description in ("dep 1", "dep 2", "tool 1"):
        make_wheel(world.index, description, tag=BOTH)
    return world


def offer_python_2(world):
    """Puts into the world's channel a Python 2.7 that links to a real one, and has a site-packages of its own."""
    real = python_of("2.7").parent.parent
    linked = [*real.glob("lib/lib*"), *real.glob("lib/python2.7/*"), *real.glob("include/python2.7")]
    files = {str(path.relative_to(real)): path for path in linked if path.name != "site-packages"}
    start = '#!/bin/sh\nhere="$(cd "$(dirname "$0")/.." && pwd)"\nPYTHONHOME="$here" exec {} "$@"\n'
    script = start.format(real / "bin/python2.7")
    world.channel.add("python 2.7.15", {**files, "bin/python": script, "bin/python2.7": script})
    for name, patterns in (("pip", ["pip*"]), ("setuptools", ["setuptools*", "pkg_resources"]), ("wheel", ["wheel*"])):
        paths = [path for each in patterns for path in real.glob(f"lib/python2.7/site-packages/{each}")]
        world.channel.add(f"{name} 20; python", {str(path.relative_to(real)): path for path in paths})


def old_sdist(world, name, arguments):
    script = f"print 'building'\nfrom setuptools import setup\nsetup(name={name!r}, version='1', {arguments})\n"
    folder = write_files(world.folder / f"{name}-1", {"setup.py": script, f"{name}.py": "import dep\n"})
    with tarfile.open(world.index / f"{name}-1.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)


def setup(world, *arguments, status=0, **variables):
    result = world.unstated("setup", "--json", "--yes", *arguments, status=status, **variables)
    found = json.loads(result.stdout)
    return {**found, "has": {each["name"]: each["version"] for each in found.get("packages", ())}}


@needs_python_2
def test_python_2_code_gets_python_2_and_the_releases_of_its_day(world):
    offer_python_2(world)
    old_sdist(world, "old", "py_modules=['old'], install_requires=['d' + 'ep']")
    project(world, {"requirements.txt": "old\n", "main.py": "import old, urllib2\nprint 'hello'\n"}, "2016-09-01")
    result = setup(world, "--", "python", "main.py")
    assert (result["python"], result["verified"]) == ("2.7", "command")
    assert (result["has"]["old"], result["has"]["dep"]) == ("1", "1")
    shutil.rmtree(world.venv_path)  # a clone follows the lock, which lists conda packages
    world.run("bash", "-c", f"{setup(world)['activate']} && python main.py")
    write_files(world.project, {"main.py": "from old import absent\nprint 'hello'\n"})
    result = setup(world, "--budget", "1", status=1)
    assert result["verified"] is None and "absent" in result["problems"][0]


@needs_python_2
@pytest.mark.parametrize(
    ("files", "day", "python"),
    [
        ({"main.py": "import dep\nprint 'x'"}, "2021-01-01", "2.7"),
        ({"main.py": "import dep, cPickle"}, "2018-06-01", "2.7"),
        ({"main.py": "import dep\ndef f(): return xrange(3)"}, "2018-06-01", "2.7"),
        ({"main.py": "import dep", "README.md": "It runs on Python 2.7."}, "2018-06-01", "2.7"),
        ({"main.py": "import dep, cPickle", "README.md": "A fork runs on Python 3."}, "2018-06-01", "2.7"),
        ({"main.py": "import dep", "fig/a.py": "print 1", "fig/b.py": "print 2"}, "2018-06-01", "2.7"),
        ({"main.py": "import dep", "README.md": "It runs on Python 2.7 and 3.6."}, "2018-06-01", "3.6"),
        ({"main.py": "import dep\ntry: import cPickle\nexcept ImportError: pass"}, "2018-06-01", "3.6"),
        ({"main.py": "import dep\nprint(f'{xrange}')"}, "2018-06-01", "3.6"),
    ],
)
def test_the_code_and_its_files_choose_the_python(world, files, day, python):
    project(world, {"requirements.txt": "dep", **files}, day)
    assert setup(world, "--dry-run")["python"] == python


@needs_python_2
def test_an_undated_copy_of_a_later_release_does_not_get_past_the_date(world):
    mirror = world.folder / "mirror"
    (mirror / "dep").mkdir(parents=True)
    wheel = next(world.index.glob("dep-2-*"))
    shutil.copy(wheel, mirror / "dep")
    write_files(mirror, {"dep/index.html": f'<a href="{wheel.name}">{wheel.name}</a>'})
    project(world, {"requirements.txt": "dep", "main.py": "import dep\nprint 'x'"}, "2016-09-01")
    assert setup(world, "--dry-run", PIP_EXTRA_INDEX_URL=mirror.as_uri())["has"]["dep"] == "1"


def test_a_platform_without_python_2_is_told_before_anything_is_fetched(world):
    project(world, {"requirements.txt": "dep", "main.py": "import dep\nprint 'x'"}, "2016-09-01")
    start = (
        "import sys, unstated.model.pythons as p, runpy; p._OLD_ON['2.7'] = (); sys.argv[1:] = ['setup', '--yes'];"
        "runpy.run_module('unstated', run_name='__main__')"
    )
    result = world.run(python_of(None), "-c", start, status=1)
    assert "needs Python 2.7" in result.stderr and "linux-64 container" in result.stderr
    assert world.server.requests == [] and not world.venv_path.exists()


@pytest.mark.parametrize(
    "code",
    [
        "print 'a', b",
        "print >>sys.stderr, 'a' % (\n1)",
        "if a: print 'it\\'s'",
        "try: pass\nexcept (A, B), error: pass",
        "raise ValueError, 'no'",
        "exec code in scope",
        "x = 0777 + 10L; y = ur'a'; z = a <> b",
        "x = `y`",
    ],
)
def test_python_2_syntax_parses_with_its_imports_on_their_lines(code):
    tree = ast.parse(as_python_3(f"{code}\nimport last\n"))
    assert (tree.body[-1].names[0].name, tree.body[-1].lineno) == ("last", code.count("\n") + 2)


def test_python_2_imports_a_neighbour_before_a_package(tmp_path):
    files = {"main.py": "import pkg.a\nprint 1", "pkg/__init__.py": "", "pkg/a.py": "import b, dep", "pkg/b.py": ""}
    code = read_code(ProjectDistribution(write_files(tmp_path, files)), "linux-64", "2.7")
    assert {use.module for use in code.uses if not use.source} == {"dep"}
