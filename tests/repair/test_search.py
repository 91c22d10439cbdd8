"""`unstated fix -- COMMAND`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.faulty import publish, publish_to_channel
from kit.libraries import offer_libbar
from kit.packages import make_sdist, make_wheel
from kit.steps import COMPILE
from unstated.model.bisection import bound_at, nearest_working
from unstated.model.versions import contains

LATE = "import dep\ndef run():\n    assert dep.VERSION < '1.2', 'too new'"
CHECK = ["--", "python", "-c", "import app; app.run()"]


def fix(world, *arguments, **options):
    return world.unstated("fix", "--yes", "-p", world.env, *arguments, **options)


def test_the_smallest_change_is_applied_and_printed_as_a_rule_that_proves(venv):
    publish(venv, LATE, "app 1; dep; bystander")
    venv.wheels("bystander 1", "bystander 2")
    venv.pip("install", "app")
    assert "would install dep<1.2" in fix(venv, "--dry-run", *CHECK).stderr
    assert venv.pip_packages()["dep"] == "2.1"
    rule = fix(venv, "--print-rule", *CHECK).stdout
    assert venv.pip_packages() == {"app": "1", "dep": "1.1", "bystander": "2"}
    assert "passes as it is" in fix(venv, *CHECK).stdout
    (venv.rules / "app.toml").write_text(rule)
    assert "app-1-dep: proven" in venv.unstated("rules", "prove", "--no-edges").stdout
    fix(venv, "--undo")
    assert venv.pip_packages()["dep"] == "2.1"


def test_faults_stack_and_an_old_release_gets_what_it_requires(venv):
    source = "import dep, second\ndef run():\n    assert dep.VERSION < '2', 'one'\n"
    source += "    assert second.VERSION < '2', 'two'\n    import six"
    publish(venv, source, "app 1; dep; second")
    venv.wheels("second 1; helper", "second 2", "helper 1", "six 1")
    venv.pip("install", "app")
    result = json.loads(fix(venv, "--json", *CHECK).stdout)
    assert venv.pip_packages() == {"app": "1", "dep": "1.2.1", "second": "1", "helper": "1", "six": "1"}
    assert sorted(result["rules"][0]["constrains"]) == ["dep<2", "second<2"]


def test_dates_lead_straight_to_the_dependents_time(venv):
    publish(venv, "import dep\ndef run():\n    assert dep.VERSION == '1.0'")
    venv.server.dates = {"app-1-": "2020-06", "dep-0": "2019-01", "dep-1.0": "2020-01", "dep-": "2023-01"}
    venv.pip("install", "app")
    assert "dep 1.0: passes" in next(line for line in fix(venv, *CHECK).stderr.splitlines() if "try 1 " in line)


def test_with_no_luck_nothing_is_changed(venv):
    publish(venv, "import dep\ndef run():\n    import six\n    raise ValueError('never')")
    venv.wheels("six 1")
    venv.pip("install", "app")
    before = {
        path: path.stat().st_mtime_ns
        for path in venv.site().rglob("*")
        if "__pycache__" not in path.parts and path.is_file()
    }
    assert "nothing was changed" in fix(venv, *CHECK, status=1).stderr
    assert {path: path.stat().st_mtime_ns for path in before} == before and venv.pip_packages() == {
        "app": "1",
        "dep": "2.1",
    }


def test_what_was_pinned_stays_until_it_is_allowed_to_move(venv):
    publish(venv, LATE)
    venv.pip("install", "app", "dep==2.1")
    assert "--allow dep" in fix(venv, *CHECK, status=1).stderr
    assert venv.pip_packages()["dep"] == "2.1"
    fix(venv, "--allow", "dep", *CHECK)
    assert venv.pip_packages()["dep"] == "1.1"


def test_overwritten_files_are_put_back(venv):
    make_wheel(venv.index, "app 1", {"app/__init__.py": "def run(): pass"})
    make_wheel(venv.index, "impostor 1", {"app/__init__.py": "other = 1"})
    venv.pip("install", "app")
    venv.pip("install", "impostor", UNSTATED_OFF="1")
    fix(venv, *CHECK)
    venv.python(CHECK[-1])


def test_a_library_that_only_the_source_names_comes_from_conda(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    offer_libbar(world)
    source = "import ctypes\ndef run():\n try: ctypes.CDLL('libbar.so.0')\n except OSError: raise LookupError from None"
    make_wheel(world.index, "app 1", {"app.py": source})
    world.conda("create", "python")
    world.pip("install", "app")
    fix(world, *CHECK)
    world.python(CHECK[-1])
    fix(world, "--undo")
    assert world.conda_packages() == {} and not list(world.site().glob("_unstated_shims*"))


def test_a_command_that_hangs_ends_with_the_budget(venv):
    said = fix(venv, "--budget", "1", "--", "python", "-c", "import time; time.sleep(600)", status=1).stderr
    assert "--budget" in said


@pytest.mark.parametrize("command", [["no-such-program"], ["python", "-I", "x.py"]])
def test_a_command_that_cannot_be_searched_with(venv, command):
    assert command[-2:][0] in fix(venv, "--", *command, status=2).stderr


def test_under_conda_with_packages_that_only_the_channel_has(world):
    publish_to_channel(world, LATE)
    world.conda("create", "app")
    fix(world, *CHECK)
    assert world.conda_packages() == {"app": "1", "dep": "1.1"}
    world.conda("update", "--all")
    assert world.conda_packages()["dep"] == "1.1"


@given(st.sets(st.tuples(*[st.integers(0, 3)] * 3), min_size=2, max_size=15), st.data())
def test_the_bound_is_the_loosest(numbers, data):
    every = [".".join(map(str, each)) for each in sorted(numbers)]
    last = data.draw(st.integers(0, len(every) - 2))
    working = every[data.draw(st.integers(0, last)) : last + 1]
    found = nearest_working(every[-2::-1], working.__contains__)
    assert found == working[-1]
    assert [version for version in every if contains(bound_at(found, every[-1], every), version)] == every[: last + 1]


def test_a_command_that_fails_once_changes_nothing(venv):
    publish(venv, "import dep, os\ndef run():\n    if not os.path.exists('ran'):\n        open('ran', 'w'); 1 + ''")
    venv.pip("install", "app")
    assert "no package is to blame" in fix(venv, *CHECK).stderr
    assert venv.pip_packages()["dep"] == "2.1" and not list(venv.folder.rglob("inferred-*"))


@pytest.mark.parametrize("rule", [False, True])
def test_a_local_fork_is_never_replaced(venv, rule):
    publish(venv, LATE)
    fork = make_wheel(venv.folder / "fork", "dep 2.1", {"dep/__init__.py": "VERSION = '2.1'; FORK = True"})
    venv.pip("install", "app", fork)
    if rule:
        venv.rule("app", 'constrains = ["dep<1.2"]')
    fix(venv, *CHECK, status=1)
    venv.python("from dep import FORK")


def test_the_known_cure_comes_first_and_takes_along_what_must_move(venv):
    source = "import frames\ndef run():\n    import numpy; getattr(numpy, 'bool8')"
    make_wheel(venv.index, "app 1; six", {"app.py": f"import six\n{source}"})
    make_wheel(venv.index, "numpy 1.26", {"numpy.py": "bool8 = 1"})
    venv.wheels("numpy 2.0", "frames 1; numpy", "frames 2; numpy>=2", "six 1", "six 2")
    venv.pip("install", "app", "frames")
    assert json.loads(fix(venv, "--json", *CHECK).stdout)["tries"] == 1
    assert venv.pip_packages() == {"app": "1", "six": "2", "frames": "1", "numpy": "1.26"}


def test_an_upgrade_is_tried(venv):
    publish(venv, "import dep\ndef run():\n    assert dep.VERSION >= '2'")
    venv.pip("install", "dep==1.0")
    venv.pip("install", "app")
    fix(venv, *CHECK)
    assert venv.pip_packages()["dep"] == "2.1"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import app, subprocess; subprocess.run(['frobnicate'])", "install frob"),
        ("import app; undefined", "NameError"),
        ("import app, unheard_of", "No table says"),
        ("import app; from collections import Mapping", "Python<3.10"),
    ],
)
def test_no_versions_are_searched_where_none_can_help(venv, code, said):
    publish(venv, "import dep")
    venv.providers('[frobnicate]\nkind = "program"\napt = "frob"\ndnf = "frob"\nbrew = "frob"')
    venv.pip("install", "app")
    text = fix(venv, "--", "python", "-c", code, status=1).stderr
    assert said in text and ", dep " not in text


def test_a_data_package_that_the_failing_file_looks_for(venv):
    source = "try:\n    import six\nexcept ImportError:\n    six = None\ndef run():\n    assert six, 'no dictionary'"
    make_wheel(venv.index, "app 1", {"app.py": source})
    venv.wheels("six 1")
    venv.pip("install", "app")
    assert json.loads(fix(venv, "--json", *CHECK).stdout)["tries"] == 1


def test_an_install_that_fails_in_a_build(world, newest_pip):
    world.venv(*newest_pip, enabled=False)
    make_sdist(world.index, "native 1", "import six")
    world.wheels("six 1")
    world.pip("install", "native", status=1)
    fix(world, "--", "python", "-m", "pip", "install", "native")
    assert world.pip_packages() == {"native": "1"}


def test_a_written_rules_fix_is_taken_back_whole(venv):
    venv.wheels("lib 1; dep", "dep 1", "dep 2", "torch 1")
    venv.rule("lib", f'requires = ["torch"]\nconstrains = ["dep<2"]\n{COMPILE}')
    venv.pip("install", "lib", UNSTATED_OFF="1")
    fix(venv)
    assert venv.pip_packages() == {"lib": "1", "dep": "1", "torch": "1"}
    fix(venv, "--undo")
    assert venv.pip_packages() == {"lib": "1", "dep": "2"} and not (venv.site() / "lib/built.py").exists()
    fix(venv)
    venv.python("import lib.built")
