"""`unstated fix -- COMMAND` tries what the evidence points at, runs the command little, and blames the right code."""

import json

import pytest

from kit.packages import SITE, make_sdist, make_wheel
from unstated.checks.modules import Modules
from unstated.checks.trees import Folder
from unstated.repair.absences import Name, member_in, supports
from unstated.repair.demands import demanded_ranges
from unstated.repair.statements import modules_behind

FRAMES = {
    "1.0": "class Frame:\n    def append(self): pass\ndef total(): return 3",
    "1.5": "class Frame:\n    def append(self): pass\ndef total(): return 3",
    "2.0": "class Frame:\n    pass\ndef total(): return 4",
    "3.0": "class Frame:\n    pass\ndef total(): return 4",
}
APPEND = "import frames; frames.Frame().append()"
TOTAL = "import frames, other; assert frames.total() == 3"


def fix(world, code, *options, **keys):
    """Return the result of a fix, with the number of times that the command has really run."""
    counter = world.folder / "runs"
    counter.write_text("")
    command = ["python", "-c", f"open({str(counter)!r}, 'a').write('.')\n{code}"]
    result = world.unstated("fix", "--yes", "--json", "-p", world.env, *options, "--", *command, **keys)
    result.runs = len(counter.read_text())
    return result


def stored(world):
    return {path.stem: path.read_text() for path in world.folder.rglob("inferred-*.toml")}


def publish_frames(world):
    for version, source in FRAMES.items():
        make_wheel(world.index, f"frames {version}", {"frames/__init__.py": source})
    world.wheels("other 1", "other 2")


@pytest.mark.parametrize(("code", "version"), [(APPEND, "1.5"), (TOTAL, "1.0")])
def test_an_upgrade_under_the_users_script_takes_three_runs_and_leaves_no_rule(venv, code, version):
    publish_frames(venv)
    venv.pip("install", "frames==1.0", "other==1")
    venv.pip("install", "-U", "frames", "other")
    result = fix(venv, code)
    assert result.runs == json.loads(result.stdout)["runs"] == 3 and not stored(venv)
    assert venv.pip_packages() == {"frames": version, "other": "2"}
    venv.pip("install", "-U", "frames")
    assert venv.pip_packages()["frames"] == "3.0"


@pytest.mark.parametrize("code", [APPEND, "import frames; assert frames.total() == 3"])
def test_the_same_under_conda(world, code):
    world.channel.add_python()
    for version in ("1.5", "2.0"):
        world.channel.add(f"frames {version}; python", {f"{SITE}/frames/__init__.py": FRAMES[version]})
    world.conda("create", "frames=1.5")
    world.conda("update", "frames")
    assert world.conda_packages() == {"frames": "2.0"}
    assert fix(world, code).runs == 3 and not stored(world)
    assert world.conda_packages() == {"frames": "1.5"}


@pytest.mark.parametrize(("had", "version"), [("frames==1.0", "1.0"), (None, "1.5")])
def test_a_package_that_the_search_adds_may_have_to_be_an_older_one(venv, had, version):
    publish_frames(venv)
    make_wheel(venv.index, "app 1; frames if extra == 'tables'", {"app.py": f"def run():\n    {APPEND}"})
    venv.pip("install", "app", *filter(None, [had]))
    if had:
        venv.pip("uninstall", "-y", "frames")
    fix(venv, "import app; app.run()")
    assert venv.pip_packages()["frames"] == version


def test_the_package_to_blame_is_bisected_out_of_one_install(venv):
    for name in "abcd":
        for version in (1, 2):
            make_wheel(venv.index, f"{name} {version}", {f"{name}.py": f"V = {version}"})
    venv.pip("install", *(f"{name}==1" for name in "abcd"))
    venv.pip("install", "-U", *"abcd", UNSTATED_OFF="1")
    fix(venv, "import a, b, c, d; assert c.V == 1")
    assert venv.pip_packages() == {"a": "2", "b": "2", "c": "1", "d": "2"}


def test_a_pin_in_the_way_is_named_at_once(venv):
    publish_frames(venv)
    venv.pip("install", "frames==1.0")
    venv.pip("install", "frames>=2", "other")
    result = fix(venv, f"import other\n{APPEND}", status=1)
    assert result.runs == 1 and "It takes frames<2, but you asked for frames>=2" in result.text
    assert "--allow frames" in result.text and "has changed frames. If the command passed before" in result.text
    fix(venv, APPEND, "--allow", "frames")
    assert venv.pip_packages()["frames"] == "1.5"


def test_an_earlier_pin_gives_way_to_what_a_later_install_needs(venv):
    make_wheel(venv.index, "app 1; dep", {"app.py": "import dep\ndef run(): return getattr(dep, 'new')"})
    make_wheel(venv.index, "dep 1", {"dep.py": ""})
    make_wheel(venv.index, "dep 3", {"dep.py": "new = 1"})
    venv.pip("install", "dep==1")
    venv.pip("install", "app")
    assert fix(venv, "import app; app.run()").runs == 3
    assert venv.pip_packages()["dep"] == "3"


def test_an_import_that_fails_under_try_is_blamed_on_the_package_that_lacks_it(venv):
    source = "try:\n    from export.scopes import scope\nexcept ImportError:\n    scope = None\n"
    source += "def save():\n    if not scope:\n        raise ValueError('requires the export package')"
    make_wheel(venv.index, "charts 5", {"charts/__init__.py": "", "charts/_io.py": source})
    make_wheel(venv.index, "export 0.2", {"export/__init__.py": "", "export/scopes.py": "scope = 1"})
    make_wheel(venv.index, "export 1.0; driver", {"export/__init__.py": "import driver"})
    venv.wheels("driver 1", "driver 2")
    venv.pip("install", "charts==5", "export", UNSTATED_INFER="0")
    assert fix(venv, "import charts._io; charts._io.save()").runs == 3
    [(name, text)] = stored(venv).items()
    assert name == "inferred-charts-5-export" and 'constrains = ["export<1"]' in text
    said = venv.unstated("explain", "export", "-p", venv.env).stdout
    assert f"drop it: rm {next(venv.env.rglob(f'{name}.toml'))}" in said


def test_a_dependency_in_which_the_error_arises_is_not_blamed(venv):
    make_wheel(venv.index, "base 1; frames if extra == 'test'", {"base.py": "def check(ok): assert ok"})
    for version in (1, 2):
        source = f"import base\ndef run(): base.check({version} == 1)"
        make_wheel(venv.index, f"frames {version}; base if python_version > '3'", {"frames.py": source})
    venv.pip("install", "frames==1")
    venv.pip("install", "-U", "frames")
    assert fix(venv, "import frames; frames.run()").runs == 3 and not stored(venv)


@pytest.mark.parametrize("owner", ["self", "super()"])
def test_a_member_that_a_base_class_has_lost_is_read_in_the_bases_package(venv, owner):
    model = f"import other\nfrom frames import Frame\nclass Model(Frame):\n    def fit(self): {owner}.append()"
    make_wheel(venv.index, "app 1; frames; other", {"app.py": model})
    publish_frames(venv)
    venv.pip("install", "app", UNSTATED_OFF="1")
    assert fix(venv, "import app; app.Model().fit()").runs == 3
    assert venv.pip_packages()["frames"] == "1.5" and list(stored(venv)) == ["inferred-app-1-frames"]


def test_a_chain_blames_the_release_that_stays(venv):
    make_wheel(venv.index, "frames 1; base", {"frames.py": "import base\ndef old(): base.Array().item()"})
    make_wheel(venv.index, "frames 2; base", {"frames.py": "import base"})
    make_wheel(venv.index, "base 1", {"base.py": "class Array:\n    def item(self): pass"})
    make_wheel(venv.index, "base 2", {"base.py": "class Array:\n    pass"})
    venv.pip("install", "frames")
    assert fix(venv, "import frames; frames.old()").runs == 4
    assert venv.pip_packages() == {"frames": "1", "base": "1"} and list(stored(venv)) == ["inferred-frames-1-base"]


@pytest.mark.parametrize(
    ("message", "added"),
    [
        ("install it with pip install 'app[excel]'", {"sheets", "cells"}),
        ("Missing optional dependency 'sheets'.", {"sheets"}),
        ("run: pip install stranger", set()),
    ],
)
def test_what_an_error_asks_for_is_supplied_if_the_metadata_lists_it(venv, message, added):
    source = "import importlib.util as u\ndef run():\n"
    source += f"    if not u.find_spec('{'sheets' if added else 'stranger'}'): raise ImportError({message!r})"
    make_wheel(venv.index, "app 1; sheets if extra == 'excel'; cells if extra == 'excel'", {"app.py": source})
    venv.wheels("sheets 1", "cells 1", "stranger 1")
    venv.pip("install", "app")
    assert fix(venv, "import app; app.run()", status=int(not added)).runs == (3 if added else 1)
    assert venv.pip_packages().keys() == {"app", *added}


def test_an_optional_package_that_was_sought_in_another_file_is_supplied(venv):
    files = {
        "app/__init__.py": "from app._extras import links\ndef run():\n    assert links, 'Not enabled: not installed'",
        "app/_extras.py": "import importlib.util\nlinks = importlib.util.find_spec('link_it')",
    }
    make_wheel(venv.index, "app 1; link-it-py if extra == 'web'; cells if extra == 'excel'", files)
    make_wheel(venv.index, "link-it-py 1", {"link_it.py": ""})
    venv.pip("install", "app")
    assert fix(venv, "import app; app.run()").runs == 3
    assert venv.pip_packages().keys() == {"app", "link-it-py"}


def test_a_childs_error_that_demands_a_version_is_met(venv):
    source = "import dep\nif dep.V != 2: raise RuntimeError('app needs dep>=2,<3')"
    make_wheel(venv.index, "app 1; dep", {"app.py": source})
    for version in (1, 2, 3, 4):
        make_wheel(venv.index, f"dep {version}", {"dep.py": f"V = {version}"})
    venv.pip("install", "app", UNSTATED_VERIFY="0")
    assert fix(venv, "import subprocess; subprocess.run(['python', '-m', 'app'], check=True)").runs == 3
    assert venv.pip_packages()["dep"] == "2" and list(stored(venv)) == ["inferred-app-1-dep"]


@pytest.mark.parametrize("known_by", ["rule", "signature"])
def test_an_old_release_takes_along_the_bound_that_it_does_not_state(venv, known_by):
    old = {"frames/__init__.py": f"import numpy\nassert numpy.V == 1\n{FRAMES['1.5']}"}
    if known_by == "rule":
        venv.rule("frames", 'versions = "<2"\nconstrains = ["numpy<2"]')
    else:
        old["frames/_fast.so"] = "_ARRAY_API numpy.core.multiarray module compiled against ABI version"
    make_wheel(venv.index, "frames 1.5; numpy", old)
    make_wheel(venv.index, "frames 2.0; numpy", {"frames/__init__.py": FRAMES["2.0"]})
    for version in (1, 2):
        make_wheel(venv.index, f"numpy {version}", {"numpy.py": f"V = {version}"})
    venv.pip("install", "frames")
    assert fix(venv, APPEND).runs == 3 and not stored(venv)
    assert venv.pip_packages() == {"frames": "1.5", "numpy": "1"}


@pytest.mark.parametrize(
    ("message", "demand"),
    [
        ("Pandas requires version '3.1.0' or newer of 'openpyxl' (version '3.0.5' currently", ("openpyxl", ">=3.1.0")),
        ("tokenizers>=0.11.1,!=0.11.3,<0.14 is required", ("tokenizers", ">=0.11.1,!=0.11.3,<0.14")),
        ("needs lib>=1.*, or other~=2", ("lib", ">=1")),
        ("Numba needs NumPy 1.24 or less", ("NumPy", "<1.25")),
        ("requires `accelerate>=0.26.0`: run pip", ("accelerate", ">=0.26.0")),
        ("A NumPy version >=1.17.3 and <1.25.0 is required", ("NumPy", ">=1.17.3,<1.25.0")),
        ("mysqlclient 1.4.3 or newer is required; you have 1.0.2", ("mysqlclient", ">=1.4.3")),
    ],
)
def test_a_demanded_range_is_read(message, demand):
    assert demand in demanded_ranges(message)


def test_a_line_is_traced_to_the_modules_behind_its_names():
    source = "import a.x, b as c, d\nfrom e import f\nwith a.x.open() as g:\n    h = f(g)\nd.go()\nassert h.size"
    assert [modules_behind(source, line) for line in (6, 5, 1)] == [{"a", "e"}, {"d"}, set()]


def test_a_source_build_ends_with_the_budget(venv):
    make_wheel(venv.index, "dep 2", {"dep.py": "V = 2"})
    make_sdist(venv.index, "dep 1", "import time; time.sleep(600)")
    make_wheel(venv.index, "app 1; dep", {"app.py": "import dep\ndef run(): assert dep.V == 1"})
    venv.pip("install", "app")
    assert "The time ran out" in fix(venv, "import app; app.run()", "--budget", "4", status=1).text


@pytest.mark.parametrize(
    ("error", "holder", "old", "new"),
    [
        (
            "'C' object has no attribute 'x'",
            "C",
            "class B:\n  def f(self): self.x = 1\nclass C(B): pass",
            "class C: pass",
        ),
        ("type object 'C' has no attribute 'x'", "C", "class C:\n  x: int = 1", "class C:\n  def f(self): x = 1"),
        ("f() got an unexpected keyword argument 'k'", "f", "def f(*, k): pass", "def f(j): pass"),
        (
            "C.f() missing 1 required positional argument: 'k'",
            "C",
            "class C:\n def f(s, k=1): 0",
            "class C:\n def f(s, k): 0",
        ),
        ("f() takes 1 positional argument but 2 were given", "f", "def f(a, b): pass", "def f(a): pass"),
    ],
)
def test_a_release_is_read_for_the_member_that_an_error_misses(tmp_path, error, holder, old, new):
    for name, source, expected in (("old", old, True), ("new", new, False)):
        (package := tmp_path / name / "lib").mkdir(parents=True)
        (package / "__init__.py").write_text(f"from .moved import {holder}")
        (package / "moved.py").write_text(source)
        modules = Modules([Folder(str(package.parent))], "3.12")
        assert supports(modules, Name("lib.core", holder), member_in(f"TypeError: {error}")) is expected
