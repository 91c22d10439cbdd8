"""`unstated doctor`, `conda doctor` and `unstated explain -`."""

import json
import subprocess
import sys

import pytest

from kit.faulty import dep_source, publish, publish_to_channel
from kit.packages import make_wheel
from kit.sites import unpack
from kit.steps import COMPILE
from unstated.checks.tracebacks import frames


@pytest.fixture
def foreign(world):
    """As uv leaves one: no pip, no hook, no bytecode, and everything marked as requested."""
    world.venv(sys.executable, None, enabled=False)
    world.add = lambda description, files: unpack(world, description, files, info={"INSTALLER": "uv", "REQUESTED": ""})
    return world


def findings(world, *arguments, status=1):
    return json.loads(world.unstated("doctor", "--json", "-p", world.env, *arguments, status=status).stdout)["findings"]


def test_it_gives_the_evidence_changes_nothing_and_fix_fixes_it(foreign):
    publish(foreign)
    foreign.add("app 1; dep", {"app/__init__.py": "\nfrom dep import old"})
    foreign.add("dep 2.1", {"dep/__init__.py": dep_source("2.1")})
    before = sorted(foreign.env.rglob("*"))
    [finding] = findings(foreign)
    place = str(foreign.site() / "app/__init__.py"), 2
    assert (finding["code"], finding["severity"], finding["sure"]) == ("missing-name", "error", True)
    assert (finding["file"], finding["line"]) == place and finding["rule"]["package"] == "app"
    assert "{}:{}".format(*place) in foreign.unstated("doctor", "-p", foreign.env, status=1).stdout
    assert sorted(foreign.env.rglob("*")) == before
    foreign.unstated("fix", "-p", foreign.env)
    assert findings(foreign, status=0) == []


def test_an_edit_is_seen_and_a_damaged_cache_is_done_without(foreign):
    foreign.add("app 1", {"app/__init__.py": "from . import inner", "app/inner.py": ""})
    assert findings(foreign, status=0) == []
    (foreign.site() / "app/inner.py").write_text("import yaml")
    assert len(findings(foreign)) == 1
    for path in foreign.folder.glob("home/.cache/unstated/**/*.json"):
        path.write_bytes(path.read_bytes()[:-9])
    assert len(findings(foreign)) == 1


def test_what_a_dependency_expects_of_its_dependent_is_only_a_note(foreign):
    foreign.add("app 1; plugin", {"app.py": ""})
    foreign.add("plugin 1", {"plugin.py": "import matplotlib"})
    assert [finding["severity"] for finding in findings(foreign, status=0)] == ["note"]


def test_files_owned_twice_but_not_a_namespace(foreign):
    stub = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
    foreign.add("one 1", {"both/__init__.py": "a = 1", "space/__init__.py": stub, "tests/__init__.py": "a = 1"})
    foreign.add("two 1", {"both/__init__.py": "b = 1"})
    foreign.add("three 1", {"space/__init__.py": f"{stub}\n", "tests/__init__.py": "b = 1"})
    assert [finding["message"] for finding in findings(foreign)] == ["one 1 and two 1 both own both/__init__.py"]


def test_two_builds_that_differ_only_in_a_compiled_module(venv):
    for name in ("vision", "vision-extra"):
        make_wheel(venv.index, f"{name} 1", {"cv/__init__.py": "SAME = 1", "cv/cv.abi3.so": name})
    assert "both own cv/cv.abi3.so" in venv.pip("install", "vision", "vision-extra").stderr


def test_rules_and_declared_requirements_count_too(foreign):
    foreign.add("app 1; dep<2", {"app.py": ""})
    foreign.add("dep 2", {"dep.py": ""})
    foreign.rule("app", 'requires = ["six"]\n[[rule.steps]]\nrun = ["python", "-c", "0"]')
    assert sorted(finding["code"] for finding in findings(foreign)) == [
        "requirement-missing",
        "step-not-done",
        "unmet-rule",
    ]


def test_a_probe_finds_what_only_running_shows_and_survives_a_hang(foreign):
    foreign.add("late 1", {"late.py": "\nint('x')"})
    foreign.add("slow 1", {"slow.py": "import time; time.sleep(600)"})
    foreign.unstated("doctor", "-p", foreign.env, UNSTATED_VERIFY="0")
    found = findings(foreign, "--probe", "--timeout", "3")
    assert [(each["package"], each["severity"], each["line"]) for each in found] == [
        ("late", "error", 2),
        ("slow", "warning", None),
    ]


def test_a_warning_is_no_frame():
    assert frames('a.py:1: UserWarning: old\nb.py:2: in f\n  File "c.py", line 3') == [("b.py", 2), ("c.py", 3)]


def test_conda_doctor(world):
    publish_to_channel(world)
    world.conda("create", "app", UNSTATED_INFER="0")
    assert "app 1 imports dep.old" in world.conda("doctor").stdout
    if "--fix" not in world.run(*world.conda_argv, "doctor", "--help").stdout:
        pytest.skip("this conda's doctor has no --fix")
    world.conda("doctor", "unstated", "--fix", "--yes")
    assert world.conda_packages()["dep"] == "1.2.1"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ModuleNotFoundError: No module named 'cv2'", "Install: opencv-python-headless"),
        ("ModuleNotFoundError: No module named 'imghdr'\r\n", "Python 3.13 removed"),
        ("AttributeError: module 'numpy' has no attribute 'float'.", "numpy<1.24"),
        ("ImportError: cannot import name 'x' from 'yaml.a' (/a/b.py)", "pyyaml is too new"),
        ("\x1b[31mImportError: libGL.so.1: cannot open shared object file\x1b[0m", "conda install libgl"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'", "conda install ffmpeg"),
        ("a.c:9:10: fatal error: portaudio.h: No such file or directory", "conda install portaudio"),
        ("Building wheel for x\nModuleNotFoundError: No module named 'Cython'", "Its build needs: Cython"),
        (
            "File \"/s/flask/app.py\", line 3\nImportError: cannot import name 'url_quote' from 'werkzeug.urls'",
            "werkzeug<3",
        ),
        ("ZeroDivisionError: division by zero", "no rule or table knows"),
    ],
)
def test_explain_reads_an_error(world, text, said):
    variables = {**world.variables, "UNSTATED_SHIPPED_RULES": "1"}
    argv = [sys.executable, "-m", "unstated", "explain", "-"]
    result = subprocess.run(argv, input=text, env=variables, capture_output=True, text=True)
    assert said in result.stdout + result.stderr and result.returncode == ("no rule" in said)


def test_a_steps_output_that_has_been_deleted(venv):
    venv.wheels("lib 1", "torch 1")
    venv.rule("lib", f'requires = ["torch"]\n{COMPILE}')
    venv.pip("install", "lib")
    assert findings(venv, status=0) == []
    (venv.site() / "lib/built.py").unlink()
    assert [finding["code"] for finding in findings(venv)] == ["step-not-done"]


def test_one_problem_is_one_finding(foreign):
    foreign.add("app 1; dep", {"app.py": "from dep import old, older"})
    foreign.add("dep 2.1", {"dep/__init__.py": ""})
    foreign.rule("app", 'constrains = ["dep<2"]')
    assert [(each["code"], each["line"], each["rule"]["id"]) for each in findings(foreign)] == [
        ("missing-name", 1, "app-rule")
    ]
