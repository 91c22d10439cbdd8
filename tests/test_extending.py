"""The check and the backend that docs/architecture.md shows each take one file and one line, and work everywhere."""

import os
import re
import shutil
import sys

import pytest

from kit.packages import make_wheel
from kit.setups import project, with_an_index
from unstated.base.storage import METADATA, PACKAGE

PAGE = (METADATA.parent / "docs/architecture.md").read_text(encoding="utf-8")
CHECK, BACKEND = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
TELLING = """
    def command(self, specs):
        return f"frugally {super().command(specs)}"

    def create(self, python):
        print("frugal creates", file=__import__("sys").stderr)
        super().create(python)

    def install(self, specs, *arguments, **options):
        print("frugal installs", *specs, file=__import__("sys").stderr)
        super().install(specs, *arguments, **options)
"""


def register(file, start, entry):
    text = file.read_text()
    assert start in text
    file.write_text(text.replace(start, f'{start}    "{entry}",\n'))


@pytest.fixture
def extended(world):
    """Return a function that runs a copy of unstated which has the page's check and backend."""
    source = world.folder / "source"
    shutil.copytree(PACKAGE.parent, source / "plugin")
    shutil.copytree(METADATA, source / "metadata")
    package = source / "plugin/unstated"
    (package / "checks/legacy.py").write_text(CHECK)
    register(package / "checks/registry.py", "_MODULES = (\n", "legacy")
    (package / "installers/frugal.py").write_text(BACKEND + TELLING)
    register(package / "installers/__init__.py", "BACKENDS = (\n", "unstated.installers.frugal:Frugal")
    world.env = world.folder / "frugal-env"
    start = f"import sys; sys.path.insert(0, {os.fspath(source / 'plugin')!r}); from unstated.commands import main"

    def run(*arguments, status=0):
        return world.run(sys.executable, "-c", f"{start}; sys.exit(main())", *arguments, "-p", world.env, status=status)

    return run


def publish(world):
    make_wheel(world.index, "app 1", {"app/__init__.py": "", "legacy.cfg": ""})
    make_wheel(world.index, "six 1")


def test_doctor_shows_the_finding_and_fix_cures_it(world, newest_pip, extended):
    publish(world)
    world.venv(*newest_pip)
    world.pip("install", "app")
    world.unstated("doctor", "-p", world.env)  # what it caches must not hide the new check's finding
    said = extended("doctor", status=1).stdout
    assert f"error[needs-six]: app 1 needs six\n  at {world.site()}" in said and "yourself: frugally " in said
    assert "frugal installs six" in extended("fix", "--yes").stderr
    world.python("import six")
    extended("doctor")


def test_setup_creates_and_repairs_through_them(world, extended):
    publish(with_an_index(world))
    project(world, {"requirements.txt": "app", "main.py": "import app"})
    said = extended("setup", "--yes").stderr
    assert "frugal creates" in said and "frugal installs six" in said
    world.python("import six")
