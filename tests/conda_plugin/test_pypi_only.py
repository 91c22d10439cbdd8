"""Packages that only PyPI has, under their conda names."""

import shutil

import pytest

from kit.packages import PYTHON, make_wheel
from kit.steps import step

TAG = "cp{0}-cp{0}-any".format(PYTHON.replace(".", ""))


@pytest.fixture
def world(world):
    world.channel.add_python()
    world.channel.add_all("python 3.16", "six 1", "pytorch 1", "pytorch 2")
    files = {
        "only/__init__.py": "def main(): print('entry point')",
        "only-2.data/scripts/only-script": "#!python\nimport sys; print(sys.prefix)",
    }
    make_wheel(world.index, "only 1", tag=TAG)
    make_wheel(
        world.index,
        "only 2; six; absent if os_name == 'java'",
        files,
        TAG,
        {"entry_points.txt": "[console_scripts]\nonly = only:main"},
    )
    made = step("import only; open(only.__path__[0] + '/made.py', 'w')", "import only.made")
    world.rule("only", f'requires = ["torch<2"]\n{made}', head="pypi_only = true")
    return world


def test_installs_and_removes_as_a_conda_package(each_solver):
    world = each_solver
    world.conda("create", "only")
    assert world.conda_packages() == {"only": "2", "six": "1", "pytorch": "1"}
    assert world.run(world.env / "bin/only").stdout == "entry point\n"
    assert world.run(world.env / "bin/only-script").stdout == f"{world.env}\n"
    world.server.status = 500  # later commands have no need of the index
    world.conda("install", "python")
    assert world.conda_packages()["only"] == "2"
    world.conda("remove", "only")
    assert world.conda_packages() == {}
    assert not list(world.env.rglob("only"))


@pytest.mark.parametrize("folder", ["t/tom", "linux-64/noarch", "tom@example.org", "a b#c%41?"])
def test_folders_that_mean_something_in_a_channels_url(each_solver, folder):
    """To conda, /t/NAME is a token, and clusters keep homes in places such as /home/t/tom."""
    world, home = each_solver, each_solver.folder / folder
    home.mkdir(parents=True)
    world.variables.update(TMPDIR=str(home), UNSTATED_CACHE_DIR=str(home / "cache"))
    world.conda("create", "only")
    world.conda("install", "python")
    assert world.conda_packages() == {"only": "2", "six": "1", "pytorch": "1"}
    shutil.rmtree(world.folder / "pkgs")
    world.conda("create", "--clone", world.env, env=world.folder / "clone")
    world.python("import only.made", env=world.folder / "clone")


def test_updates_and_goes_back(world):
    world.conda("create", "only=1")
    world.conda("install", "only=2")
    make_wheel(world.index, "only 3", tag=TAG)
    world.conda("install", "only")
    assert world.conda_packages()["only"] == "2"
    world.conda("update", "only")
    assert world.conda_packages()["only"] == "3"


def test_an_update_goes_on_without_the_index(world):
    world.conda("create", "only")
    world.channel.add("six 2")
    shutil.rmtree(world.folder / "home/.cache/unstated/index")
    world.server.status = 502
    assert "only stays as it is" in world.conda("update", "--all").stderr
    assert world.conda_packages() == {"only": "2", "six": "2", "pytorch": "1"}


def test_doctor_clone_and_export(world):
    world.conda("create", "only")
    report = world.conda("doctor").stdout
    assert "no packages with missing files" in report and "no packages with altered files" in report

    clone = world.folder / "clone"
    shutil.rmtree(world.folder / "pkgs")
    world.conda("create", "--clone", world.env, env=clone, UNSTATED_OFF="1")
    world.python("import only.made", env=clone)

    exported = world.folder / "exported.yml"
    exported.write_text(world.conda("export").stdout)
    assert "pip:" not in exported.read_text()
    for folder in ("pkgs", "home/.cache"):
        shutil.rmtree(world.folder / folder)
    elsewhere = world.folder / "elsewhere"
    world.conda("env create", "-f", exported, env=elsewhere, UNSTATED_CACHE_DIR=str(world.folder / "another cache"))
    assert world.conda_packages(elsewhere) == world.conda_packages()
    world.python("import only.made", env=elsewhere)


def test_works_offline_once_seen(world):
    world.conda("create", "only")
    world.server.requests.clear()
    world.conda("create", "--offline", "only", env=world.folder / "second")
    assert world.server.requests == []
    world.python("import only.made", env=world.folder / "second")


def test_a_dry_run_repacks_nothing(world):
    assert "unstated-pypi" in world.conda("create", "--dry-run", "only").stdout
    assert not list(world.folder.rglob("*.conda"))


def test_a_channels_own_package_wins(world):
    world.channel.add("only 0.5; python 3.12.*")
    world.conda("create", "only")
    assert world.conda_packages()["only"] == "0.5"
    assert world.server.requests == []


def test_an_unlisted_name_never_reaches_the_index(world):
    world.wheels("unlisted 1")
    assert "PackagesNotFound" in world.conda("create", "unlisted", status=1).stderr
    assert world.server.requests == []


def test_comes_as_a_dependency(each_solver):
    each_solver.channel.add("app 1; only")
    each_solver.conda("create", "app")
    assert each_solver.conda_packages()["only"] == "2"


def test_no_wheel_for_this_python(world):
    said = world.conda("create", "only", "python=3.16", status=1).stderr
    assert "no build of only for Python 3.16" in said and f"ask for python={PYTHON}" in said
    assert not world.env.exists()


def test_an_index_that_is_down_is_named(world):
    world.server.status = 502
    assert f"{world.server.url}/simple/only/" in world.conda("create", "only", status=1).stderr
