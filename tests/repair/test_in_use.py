"""An install mends what is sure to fail in use, warns of what is likely to, and leaves a healthy request alone."""

import re

import pytest

from kit.packages import SITE, make_wheel

DATES = {"dep-1": "2020-01", "dep-2": "2021-01", "dep-3": "2022-06", "app-1.0": "2021-02", "app-": "2022-07"}
# The keyword is passed on through a dictionary, which the check of imports does not follow.
CALL = "options = {'proxies': 1}\n{indent}dep.get(**options)"
MAIN = "import dep\nclass App:\n    def __init__(self):\n        " + CALL.replace("{indent}", " " * 8)
BRANCH = "import dep\ndef helper(rarely=False):\n    if rarely:\n        " + CALL.replace("{indent}", " " * 8)


@pytest.fixture
def venv(venv):
    venv.server.dates = DATES
    for version, parameter in [("1", "proxies"), ("2", "proxies"), ("3", "proxy")]:
        make_wheel(venv.index, f"dep {version}", {"dep/__init__.py": f"def get({parameter}=None): pass"})
    return venv


def ours(outcome):
    return [line for line in (outcome.stdout + outcome.stderr).splitlines() if line.startswith("unstated:")]


def test_a_failure_of_the_main_class_is_mended(venv):
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": MAIN})
    (line,) = ours(venv.pip("install", "app"))
    assert "dep<3" in line and "proxies=" in line and "warning" not in line
    venv.python("import app; app.App()")


def test_the_users_pin_wins_over_a_mend(venv):
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": MAIN})
    assert "that takes dep<3, and you asked for dep==3" in venv.pip("install", "app", "dep==3").stderr
    assert venv.pip_packages()["dep"] == "3"


def test_a_mend_that_breaks_an_import_is_taken_back(venv):
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": MAIN})
    make_wheel(venv.index, "dep 2", {"dep/__init__.py": "def get(proxies=None): pass\nint('unfit')"})
    assert "taken back" in venv.pip("install", "app").stderr
    assert venv.pip_packages()["dep"] == "3"
    venv.python("import app")


def test_a_mend_brings_the_bound_that_the_older_release_needs(venv):
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": MAIN})
    make_wheel(venv.index, "dep 2; base", {"dep/__init__.py": "from base import old\ndef get(proxies=None): pass"})
    make_wheel(venv.index, "base 1", {"base.py": "old = 1"})
    make_wheel(venv.index, "base 2", {"base.py": "new = 1"})
    assert "warning" not in venv.pip("install", "app").stderr
    venv.python("import app; app.App()")


def test_a_failure_in_a_branch_gets_one_line_and_no_change(venv):
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": BRANCH})
    (line,) = ours(venv.pip("install", "app"))
    assert "warning" in line and "`helper()` may fail" in line and line.endswith("install 'dep<3'")
    assert venv.pip_packages()["dep"] == "3"
    venv.unstated("fix", "--yes", "-p", venv.env)
    assert venv.pip_packages()["dep"] == "3"


@pytest.mark.parametrize("code", [MAIN.replace("'proxies'", "'never'"), MAIN.replace("'proxies'", "'proxy'")])
def test_dead_code_and_sound_code_are_left_in_silence(venv, code):
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": code})
    assert not ours(venv.pip("install", "app"))
    assert venv.pip_packages()["dep"] == "3"


@pytest.mark.parametrize(("month", "version"), [("2022-07", "2"), ("2021-03", "3")])
def test_a_later_releases_bound_applies_unless_it_was_a_precaution(venv, month, version):
    venv.server.dates = {**DATES, "app-": month}
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": "import dep"})
    make_wheel(venv.index, "app 1.1; dep<3", {"app/__init__.py": "import dep"})
    assert "warning" not in venv.pip("install", "app==1.0").stderr
    assert venv.pip_packages()["dep"] == version


@pytest.mark.parametrize(("has_ranges", "version"), [(True, "2"), (False, "3")])
def test_a_large_later_release_is_read_only_in_part(venv, has_ranges, version):
    venv.server.ranges = has_ranges
    make_wheel(venv.index, "app 1.0; dep", {"app/__init__.py": "import dep"})
    make_wheel(venv.index, "app 1.1; dep<3", {"app/__init__.py": "import dep", "app/weights": bytes(3_000_000)})
    assert "warning" not in venv.pip("install", "app==1.0").stderr
    assert venv.pip_packages()["dep"] == version


@pytest.mark.parametrize(("newest", "version"), [("core>=6.8,<6.9", "6.4.3"), ("core>=6.8", "6.8.0")])
def test_companions_that_have_drifted_apart_are_put_in_step(venv, newest, version):
    venv.server.dates = {"gui-6.4": "2021-01", "gui-6.8": "2023-01", "core-6.4": "2021-01", "core-6.8": "2023-02"}
    for description in ("gui 6.4.1; core>=6.4", f"gui 6.8.0; {newest}", "core 6.4.0", "core 6.4.3", "core 6.8.0"):
        make_wheel(venv.index, description)
    make_wheel(venv.index, "gui 6.9.0; core>=6.8")
    assert "warning" not in venv.pip("install", "gui==6.4.1").stderr
    assert venv.pip_packages()["core"] == version


def test_a_companion_that_comes_later_is_fitted_to_its_host(venv):
    code = "try:\n    from render.scopes import Scope\nexcept ImportError:\n    Scope = None"
    make_wheel(venv.index, "app 1.0", {"app/__init__.py": "", "app/_render.py": code})
    make_wheel(venv.index, "render 0.2", {"render/__init__.py": "", "render/scopes.py": "class Scope: ..."})
    make_wheel(venv.index, "render 1.0", {"render/__init__.py": ""})
    venv.server.dates = {**DATES, "render-0": "2020-01", "render-1": "2023-01"}
    venv.pip("install", "app")
    venv.pip("install", "render")
    venv.python("from app._render import Scope; assert Scope")


def test_a_package_is_held_back_for_a_companion_that_the_user_keeps(venv):
    new = "def helper():\n    import dep\n    dep.get(proxy=1)"
    make_wheel(venv.index, "app 1.0; dep>=2 if extra == 'io'", {"app/__init__.py": new.replace("proxy", "proxies")})
    make_wheel(venv.index, "app 2.0; dep>=3 if extra == 'io'", {"app/__init__.py": new})
    venv.pip("install", "dep==2")
    assert "warning" not in venv.pip("install", "app").stderr
    assert venv.pip_packages()["dep"] == "2"
    venv.python("import app; app.helper()")


@pytest.mark.parametrize(("table", "count"), [("MINIMUM = {'dep': '3.1'}", 1), ("", 0)])
def test_an_extras_minimum_gets_a_line_if_the_code_states_it_too(venv, table, count):
    make_wheel(venv.index, "dep 3.1")
    make_wheel(venv.index, "app 2.0; dep>=3.1 if extra == 'io'", {"app.py": f"{table}\ndef read():\n    import dep"})
    venv.pip("install", "dep==3")
    lines = ours(venv.pip("install", "app"))
    assert [line.endswith("install 'dep>=3.1'") for line in lines] == [True] * count


def test_a_hook_that_its_host_no_longer_calls_so_is_mended(venv):
    for version, parameters in [("7", "path, config"), ("9", "file, config")]:
        files = {"pytest/__init__.py": "", "_pytest/hookspec.py": f"def pytest_collect({parameters}): pass"}
        make_wheel(venv.index, f"pytest {version}", {**files, "_pytest/__init__.py": ""})
    files = {"plug/__init__.py": "", "plug/hooks.py": "import pytest\ndef pytest_collect(path): pass"}
    make_wheel(venv.index, "plug 1; pytest", files, info={"entry_points.txt": "[pytest11]\nplug = plug.hooks"})
    venv.server.dates = {"pytest-7": "2020-01", "plug": "2021-01", "pytest-9": "2023-01"}
    assert "pytest_collect()" in ours(venv.pip("install", "plug"))[0]
    assert venv.pip_packages()["pytest"] == "7"


def test_a_function_gets_the_backport_of_a_module_that_python_has_removed(venv):
    if venv.python("import sys; print(sys.version_info < (3, 12))").strip() == "True":
        pytest.skip("this Python has imp")
    make_wheel(venv.index, "app 1.0", {"app.py": "def load():\n    import imp"})
    make_wheel(venv.index, "zombie-imp 1", {"imp.py": ""})
    assert "warning" not in venv.pip("install", "app").stderr
    venv.python("import app; app.load()")


def test_packages_of_earlier_installs_are_not_looked_up(venv):
    names = [f"other{number}" for number in range(3)]
    venv.wheels(*(f"{name} 1" for name in names))
    make_wheel(venv.index, "app 2.0; dep")
    venv.pip("install", *names)
    venv.server.requests.clear()
    assert not ours(venv.pip("install", "app", UNSTATED_CACHE_DIR=str(venv.folder / "empty")))
    assert venv.server.requests and not [each for each in venv.server.requests if "other" in str(each)]


@pytest.mark.parametrize(("code", "is_asked"), [("import dep\ndef go(): dep.get(proxy=1)", False), (MAIN, True)])
def test_a_date_is_looked_up_only_if_it_could_matter(each_venv, code, is_asked):
    each_venv.server.dates = DATES
    make_wheel(each_venv.index, "dep 3", {"dep/__init__.py": "def get(proxy=None): pass"})
    make_wheel(each_venv.index, "app 1.0; dep", {"app/__init__.py": code})
    each_venv.pip("install", "app")
    pages = [each for each in each_venv.server.requests if re.search(r"/(app|dep)/(?!\w)", str(each))]
    assert (len(pages) > 2) == is_asked  # pip asks for two


def test_under_conda(world):
    world.channel.add_python()
    world.channel.add("app 1; python; dep", {f"{SITE}/app/__init__.py": MAIN}, timestamp=1_610_000_000_000)
    for version, parameter, timestamp in [("2", "proxies", 1_600_000_000_000), ("3", "proxy", 1_660_000_000_000)]:
        files = {f"{SITE}/dep/__init__.py": f"def get({parameter}=None): pass"}
        world.channel.add(f"dep {version}; python", files, timestamp=timestamp)
    assert "warning" not in world.conda("create", "app").stderr
    assert world.conda_packages() == {"app": "1", "dep": "2"}
