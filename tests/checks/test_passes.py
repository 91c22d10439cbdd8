"""When an import that has passed is run again, and when it is not."""

import os
import sys

import pytest

from kit.packages import make_wheel, write_files
from unstated.checks.imports import Import, ImportCheck
from unstated.facts.machine.environment import Environment
from unstated.model.facts import Package

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a pass depends on every package")


@pytest.fixture
def scene(world, newest_pip, book_of):
    """`app` counts its imports. `install` uses a plain pip, and `check` gives the count after a check."""

    class Scene:
        def app(self, code=""):
            make_wheel(
                world.index, "app 1", {"app.py": f"open({str(world.folder / 'runs')!r}, 'a').write('x')\n{code}"}
            )

        def install(self, *names, env="env"):
            if not (world.folder / env).exists():
                world.venv(*newest_pip, world.folder / env, enabled=False)
            world.pip("install", "--force-reinstall", "--no-cache-dir", *names, env=world.folder / env)

        def check(self, env="env", stamp=None):
            check = ImportCheck(Environment.at(world.folder / env), book_of(), os.environ)
            self.failures = check.failures([Import(Package("app", "1"), ["app"])], stamp=stamp)
            return len((world.folder / "runs").read_text())

    world.wheels("other 1", "dep 1")
    return Scene()


@on_linux
def test_a_pass_holds_in_another_environment_and_beside_an_unrelated_package(scene):
    scene.app("import dep")
    scene.install("app", "dep")
    scene.install("app", "dep", "other", env="second")
    assert (scene.check(), scene.check(), scene.check("second")) == (1, 1, 1)


def test_a_package_that_has_gone_counts_however_the_import_has_depended_on_it(scene, world):
    scene.app("import os; assert os.path.exists(os.path.dirname(__file__) + '/other')")
    make_wheel(world.index, "other 1", {"other/words.txt": ""})
    scene.install("app", "other")
    scene.install("app", env="second")
    assert scene.check() == 1 and not scene.failures
    assert scene.check("second") == 2 and scene.failures


@pytest.mark.parametrize("is_rebuilt", [True, False])
def test_a_file_outside_site_packages_counts(scene, world, is_rebuilt):
    scene.app("import os, sys; open(os.path.join(sys.prefix, 'share', 'words.txt')).close()")
    make_wheel(world.index, "dep 1", {"dep.py": "", "dep-1.data/data/share/words.txt": ""})
    scene.install("app", "dep")
    assert (scene.check(), scene.check()) == (1, 1) and not scene.failures
    if is_rebuilt:
        make_wheel(world.index, "dep 1", {"dep.py": ""})
        scene.install("dep")
    else:
        (world.env / "share/words.txt").unlink()
    assert scene.check() == 2 and scene.failures


@pytest.mark.parametrize(
    "code",
    [
        "try: import other\nexcept ImportError: pass",
        "import importlib.util; importlib.util.find_spec('other')",
        "import importlib.metadata as m\ntry: m.version('Other')\nexcept ImportError: pass",
        "import importlib.metadata as m; m.entry_points()",
        "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import other'])",
        "import pkgutil; list(pkgutil.iter_modules())",
    ],
)
def test_a_package_that_the_import_has_looked_for_counts_once_it_is_there(scene, code):
    scene.app(code)
    scene.install("app")
    assert (scene.check(), scene.check()) == (1, 1)
    scene.install("other")
    assert (scene.check(), scene.check()) == (2, 2)


def test_another_build_of_a_dependency_counts_though_its_version_and_size_are_the_same(scene, world):
    scene.app("from dep import old")
    make_wheel(world.index, "dep 1", {"dep.py": "old = 1"})
    scene.install("app", "dep")
    assert scene.check() == 1 and not scene.failures
    make_wheel(world.index, "dep 1", {"dep.py": "new = 1"})
    scene.install("dep")
    assert scene.check() == 2 and "cannot import name 'old'" in scene.failures[0].message


@pytest.mark.parametrize("file", ["dep.py", "unlisted.py"])
def test_a_pass_that_is_owed_to_a_users_edit_is_not_kept(scene, world, file):
    scene.app(f"from {file[:-3]} import old")
    make_wheel(world.index, "dep 1", {"dep.py": "new = 1"})
    scene.install("app", "dep")
    scene.install("app", "dep", env="second")
    write_files(world.site(), {file: "old = 100"})
    assert scene.check() == 1 and not scene.failures
    assert scene.check("second") == 2 and scene.failures
    assert scene.check() == 3


@pytest.mark.parametrize("damage", [lambda file: file.write_text("new = 100"), lambda file: file.unlink()])
def test_a_pass_does_not_hold_where_a_file_of_it_has_been_changed(scene, world, damage):
    scene.app("from dep.part import old")
    make_wheel(world.index, "dep 1", {"dep/__init__.py": "", "dep/part.py": "old = 1"})
    scene.install("app", "dep")
    assert scene.check() == 1 and not scene.failures
    damage(world.site() / "dep/part.py")
    assert scene.check() == 2 and scene.failures


def test_a_data_file_that_the_import_reads_counts_too(scene, world):
    scene.app("import dep, pathlib; assert pathlib.Path(dep.__file__).with_name('level.txt').read_text() == 'high'")
    make_wheel(world.index, "dep 1", {"dep/__init__.py": "", "dep/level.txt": "low"})
    scene.install("app", "dep")
    scene.install("app", "dep", env="second")
    write_files(world.site(), {"dep/level.txt": "high"})
    assert scene.check() == 1 and not scene.failures
    assert scene.check("second") == 2 and scene.failures


def test_a_data_file_counts_where_the_caller_vouches_for_the_modules(scene, world):
    scene.app("import dep, pathlib; assert pathlib.Path(dep.__file__).with_name('level.txt').read_text() == 'high'")
    make_wheel(world.index, "dep 1", {"dep/__init__.py": "", "dep/level.txt": "low"})
    scene.install("app", "dep")
    write_files(world.site(), {"dep/level.txt": "high"})
    assert (scene.check(stamp="edited"), scene.check(stamp="edited")) == (1, 1) and not scene.failures
    write_files(world.site(), {"dep/level.txt": "lower"})
    assert scene.check(stamp="edited") == 2 and scene.failures


def test_a_new_module_on_pythonpath_counts(scene, world, monkeypatch):
    scene.app("import dep")
    scene.install("app", "dep")
    monkeypatch.setenv("PYTHONPATH", str(write_files(world.folder / "mine", {"unrelated.py": ""})))
    assert (scene.check(), scene.check()) == (1, 1)
    write_files(world.folder / "mine", {"dep.py": "raise ValueError"})
    assert scene.check() == 2 and scene.failures


def test_a_pass_of_code_outside_site_packages_is_not_kept(scene, world):
    scene.app("import mine")
    scene.install("app")
    write_files(world.site(), {"mine.pth": str(write_files(world.folder / "source", {"mine.py": ""}))})
    assert (scene.check(), scene.check()) == (1, 2) and not scene.failures
