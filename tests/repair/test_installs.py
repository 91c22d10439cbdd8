"""Faults that no rule knows, fixed by the install itself."""

import json
import shutil

import pytest

from kit.faulty import publish, publish_to_channel
from kit.libraries import offer_libbar
from kit.packages import SITE, make_sdist, make_wheel, write_files

FIXED = {"app": "1", "dep": "1.2.1"}


def test_the_loosest_bound_is_found_and_remembered(each_venv, each_pip):
    world = each_venv
    publish(world)
    said = world.pip("install", "app").stderr
    assert "dep<2" in said and "[inferred-app-1-dep]" in said
    assert world.pip_packages() == FIXED
    assert [path.parent.name for path in world.site().glob("*/REQUESTED")] == ["app-1.dist-info"]
    second = world.venv(*each_pip, world.folder / "second")
    assert "going to" not in world.pip("install", "app", env=second).stderr
    assert world.pip_packages(world.site(second)) == FIXED
    shutil.rmtree(world.folder / "home/.cache")
    assert "going to" not in world.pip("install", "-U", "dep").stderr
    assert world.pip_packages() == FIXED


def test_faults_stack_and_are_undone_as_one(venv):
    publish(venv, "import yaml\nfrom dep import old")
    make_wheel(venv.index, "PyYAML 6", {"yaml.py": "import six"})
    venv.wheels("six 1")
    venv.pip("install", "app")
    venv.python("import app")
    venv.unstated("fix", "--undo", "-p", venv.env)
    assert venv.pip_packages() == {"app": "1", "dep": "2.1"}
    assert "unstated" not in venv.pip("install", "app").stderr
    assert "no fix to take back" in venv.unstated("fix", "--undo", "-p", venv.env, status=1).stderr
    venv.unstated("fix", "-p", venv.env)
    venv.python("import app")


@pytest.mark.parametrize(
    ("earlier", "request_", "reason"),
    [([], ["app", "dep==2.0"], "you asked for dep==2.0"), (["dep==2.0"], ["app"], "did not bring it in")],
)
def test_a_pin_and_what_was_there_before_stay(venv, earlier, request_, reason):
    publish(venv)
    if earlier:
        venv.pip("install", *earlier)
    said = venv.pip("install", *request_).stderr
    assert reason in said and "app/__init__.py:1" in said and "-m pip install 'dep<2'" in said
    assert venv.pip_packages()["dep"] == "2.0"


def test_another_packages_requirement_is_not_broken(venv):
    publish(venv)
    venv.wheels("other 1; dep>=2")
    assert "warning: app 1 imports dep.old" in venv.pip("install", "app", "other").stderr
    assert venv.pip_packages() == {"app": "1", "dep": "2.1", "other": "1"}


def test_a_fix_that_breaks_another_import_is_taken_back(venv):
    publish(venv)
    make_wheel(venv.index, "dep 3", {"dep/__init__.py": "new = 1"})
    make_wheel(venv.index, "other 1; dep", {"other.py": "from dep import new"})
    assert "taken back" in venv.pip("install", "app", "other").stderr
    venv.python("import other")
    assert not list(venv.folder.rglob("inferred-*"))


def test_a_fix_that_takes_a_release_which_is_itself_broken_is_taken_back(venv):
    make_wheel(venv.index, "app 1; dep", {"app.py": "from dep import old"})
    make_wheel(venv.index, "dep 1", {"dep.py": "import nowhere_to_be_had\nold = 1"})
    make_wheel(venv.index, "dep 2", {"dep.py": ""})
    assert "taken back" in venv.pip("install", "app", UNSTATED_VERIFY="0").stderr
    assert venv.pip_packages() == {"app": "1", "dep": "2"}


def test_an_upgrade_that_breaks_a_dependent_is_held_back(venv):
    publish(venv)
    venv.pip("install", "app", "dep==1.0")
    venv.pip("install", "-U", "dep")
    assert venv.pip_packages() == FIXED


@pytest.mark.parametrize(("released", "version"), [("2021-01", "1.2.1"), ("2024-01", "2.1"), (None, "1.2.1")])
def test_a_name_in_a_function_counts_unless_it_went_before_the_release(venv, released, version):
    publish(venv, "import dep\ndef run():\n    return dep.old")
    venv.server.dates = {"app": released, "dep-2": "2023-01", "dep": "2020-01"} if released else {}
    assert "warning" not in venv.pip("install", "app").stderr
    assert venv.pip_packages()["dep"] == version


def test_no_name_is_guessed_and_no_code_is_run(venv):
    marker = venv.folder / "ran"
    make_wheel(venv.index, "app 1", {"app.py": f"open({str(marker)!r}, 'w')\nimport lookalike"})
    venv.wheels("lookalike 1")
    assert "imports lookalike" in venv.pip("install", "app").stderr
    assert venv.pip_packages() == {"app": "1"} and not marker.exists()


@pytest.mark.parametrize("switch", [{"UNSTATED_INFER": "0"}, {"UNSTATED_SKIP": "inferred-app-1-dep"}])
def test_it_can_be_switched_off(venv, switch):
    publish(venv)
    assert "unstated" not in venv.pip("install", "app", **switch).stderr
    assert venv.pip_packages()["dep"] == "2.1"


def test_an_index_with_no_ranges_and_only_sources(venv):
    publish(venv)
    for wheel in venv.index.glob("dep-1*"):
        wheel.unlink()
    make_sdist(
        venv.index, "dep 1.5", "files = {'dep/sub.py': ''}", more={"src/dep/__init__.py": "", "src/dep/sub.py": ""}
    )
    make_wheel(venv.index, "app 2; dep", {"app.py": "import dep.sub"})
    venv.server.ranges = False
    venv.pip("install", "app")
    assert venv.pip_packages() == {"app": "2", "dep": "1.5"}


def test_offline_it_says_what_it_found(venv):
    publish(venv)
    venv.pip("install", "app", UNSTATED_INFER="0")
    venv.server.status = 500
    said = venv.unstated("fix", "-p", venv.env, status=1).stderr
    assert "imports dep.old" in said and "answered 500" in said


def test_under_conda(world):
    publish_to_channel(world, "import yaml\nfrom dep import old")
    world.channel.add("pyyaml 6; python", {f"{SITE}/yaml.py": ""})
    assert json.loads(world.conda("create", "app", "--json").stdout)["success"]
    assert world.conda_packages() == {**FIXED, "pyyaml": "6"}
    assert len(world.history()) == 1
    second = world.folder / "second"
    assert "going to" not in world.conda("create", "app", env=second).stderr
    assert world.conda_packages(second) == world.conda_packages()
    world.unstated("fix", "--undo", "-p", world.env)
    assert world.conda_packages() == {"app": "1", "dep": "2.1"}


def test_conda_leaves_what_was_there_before(world):
    publish_to_channel(world)
    world.conda("create", "dep")
    assert "conda install -p" in world.conda("install", "app").stderr
    assert world.conda_packages() == {"app": "1", "dep": "2.1"}


def test_a_library_comes_from_conda(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    offer_libbar(world)
    make_wheel(world.index, "reader 1", {"reader.py": "import ctypes; ctypes.CDLL('libbar.so.0')"})
    world.conda("create", "python")
    world.pip("install", "reader")
    world.python("import reader")


class TestBuilds:
    def test_each_missing_module_is_added_in_turn(self, each_venv):
        make_sdist(each_venv.index, "native 1", "import six, yaml")
        each_venv.wheels("six 1")
        make_wheel(each_venv.index, "PyYAML 6", {"yaml.py": ""})
        each_venv.pip("install", "native")
        assert each_venv.pip_packages() == {"native": "1"}
        assert len(list(each_venv.folder.glob("home/.cache/unstated/learned/*"))) == 2

    @pytest.mark.parametrize(("released", "status"), [("2022-01", 0), ("2026-01", 1)])
    def test_an_unknown_failure_gets_the_tools_of_its_day(self, venv, released, status):
        make_sdist(venv.index, "native 1", "import Cython; assert Cython.VERSION < '3', 'odd Cython'", ["Cython"])
        venv.wheels("Cython 0.29", "Cython 3.2")
        venv.server.json, venv.server.dates = True, {"native": released, "Cython": "2020-01"}
        assert ("of-its-day" in venv.pip("install", "native", status=status).stderr) == (not status)

    @pytest.mark.parametrize(("header", "added"), [("six/api.h", True), ("unheard/of.h", False)])
    def test_a_header_that_a_python_package_has(self, venv, header, added):
        error = f"a.c:1:2: fatal error: {header}: No such file or directory"
        make_sdist(venv.index, "native 1", f"import importlib.util as u; assert u.find_spec('six'), {error!r}")
        venv.wheels("six 1")
        venv.pip("install", "native", status=int(not added))

    def test_a_setting_fixes_a_new_cmake(self, venv):
        error = "Compatibility with CMake < 3.5 has been removed from CMake."
        make_sdist(venv.index, "native 1", f"assert 'CMAKE_POLICY_VERSION_MINIMUM' in os.environ, {error!r}")
        venv.pip("install", "native")
        venv.python("import native")

    @pytest.mark.parametrize("has_rule", [False, True])
    def test_the_error_of_the_first_try_is_shown_and_its_log_is_kept(self, venv, has_rule):
        error = "Compatibility with CMake < 3.5 has been removed from CMake."
        make_sdist(venv.index, "native 1", f"assert 'CMAKE_POLICY_VERSION_MINIMUM' in os.environ, {error!r}")
        if has_rule:  # then the first try is ours, and not pip's
            venv.rule("native", 'build.env.ANY = "1"')
        said = venv.pip("install", "native").stderr
        [log] = venv.env.glob("share/unstated/logs/failed/native/*.log")
        assert error in said.partition("trying native")[0] and str(log) in said and error in log.read_text()

    def test_a_fix_that_does_not_help_is_tried_once(self, venv):
        make_sdist(venv.index, "native 1", "raise SystemExit(\"No module named 'six'\")")
        venv.wheels("six 1")
        assert venv.pip("install", "native", status=1).stderr.count("trying native") == 1
        assert not list(venv.folder.rglob("inferred-*"))

    def test_a_header_that_we_cannot_install_gets_its_command(self, venv):
        write_files(
            venv.rules,
            {"tables/providers.toml": '["bar.h"]\nkind = "header"\napt = "b-dev"\ndnf = "b-dev"\nbrew = "b-dev"'},
        )
        make_sdist(
            venv.index, "native 1; six", "raise SystemExit('a.c:1:2: fatal error: bar.h: No such file or directory')"
        )
        venv.wheels("six 1")
        assert "install b-dev" in venv.pip("install", "native", status=1).stderr
        assert venv.pip_packages() == {}
