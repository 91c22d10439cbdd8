"""lint reports what would fail in use, once another release has shown that it used to work."""

import json
import sys

import pytest

from kit.packages import SITE, make_wheel, write_files

DATES = {"dep-1": "2020-01", "dep-2": "2021-01", "dep-3": "2022-01", "app-1.0": "2020-06", "app-1.": "2022-06"}
MAIN = "import dep\nclass App:\n    def __init__(self):\n        dep.get(proxies=1)\n"
HELPER = "import dep\ndef helper():\n    dep.get(proxies=1)\n"


@pytest.fixture
def lint(world):
    world.server.dates = DATES
    for version, parameters in [("1", "proxies"), ("2", "proxies"), ("3", "proxy")]:
        code = f"__version__ = '{version}'\ndef get({parameters}=None): pass"
        make_wheel(world.index, f"dep {version}", {"dep/__init__.py": code})

    def run(code, text="app==1.0\n", later=None, later_code="import dep", modules=0, beside=None):
        more = {f"app/part{number}.py": "" for number in range(modules)}
        make_wheel(world.index, "app 1.0; dep", {"app/__init__.py": code, **more})
        if later:
            make_wheel(world.index, later, {"app/__init__.py": later_code})
        write_files(world.folder / "cwd", {"requirements.txt": text, **({"main.py": beside} if beside else {})})
        arguments = ["lint", "--json", "--python-version", "3.12", "requirements.txt"]
        said = world.outcome(sys.executable, "-m", "unstated", *arguments)
        assert "Traceback" not in said.stderr, said.stderr
        return [finding for finding in json.loads(said.stdout)["findings"] if finding["code"] != "U002"]

    return run


def brief(findings):
    return [(finding["code"], finding["severity"], finding["mend"]) for finding in findings]


def test_a_failure_of_the_main_class_is_a_warning_with_the_loosest_bound(lint, world):
    found = lint(MAIN)
    assert brief(found) == [("U421", "warning", "add `dep<3`")]
    assert found[0]["message"] == (
        "app 1.0 passes proxies= to get(), which dep 3 does not take, so `App()` fails (app/__init__.py:4)"
    )
    assert lint(MAIN) == found  # from the cache
    assert lint(MAIN, "app==1.0\ndep<3\n") == []


def test_a_pair_that_a_project_has_pinned_gets_only_a_note(lint):
    assert brief(lint(MAIN, "app==1.0\ndep==3\n", beside="import app")) == [("U421", "note", "try `dep<3`")]


@pytest.mark.parametrize(
    ("circumstances", "severity"),
    [
        ({}, "warning"),
        ({"modules": 30}, "note"),
        ({"modules": 30, "later": "app 1.1; dep"}, "warning"),
        ({"modules": 30, "later": "app 1.1; dep", "later_code": HELPER}, "note"),
        ({"beside": "import app\napp.other()\n"}, "note"),
        ({"modules": 30, "beside": "import app\napp.helper()\n"}, "warning"),
        ({"modules": 30, "beside": "from app import helper\nhelper()\n"}, "warning"),
    ],
)
def test_another_public_function_is_graded_by_how_likely_it_is_to_be_called(lint, circumstances, severity):
    found = lint(f"{HELPER}def other(): pass\n", **circumstances)
    assert [(each["code"], each["severity"]) for each in found] == [("U421", severity)]


def test_a_long_file_gets_only_a_note_on_another_public_function(lint, world):
    others = [f"other{number}" for number in range(5)]
    for name in others:
        make_wheel(world.index, f"{name} 1")
    assert brief(lint(HELPER, "\n".join(["app", *others]))) == [("U421", "note", "try `dep<3`")]


def test_a_later_bound_joins_the_finding_on_another_function(lint):
    found = lint(HELPER, later="app 1.1; dep<3")
    assert brief(found) == [("U421", "warning", "add `dep<3`")]
    assert "its release 1.1 added the bound dep<3" in found[0]["message"]


@pytest.mark.parametrize(("month", "count"), [("2022-06", 1), ("2021-06", 0)])
def test_a_later_bound_counts_only_if_it_came_after_the_release_that_it_excludes(lint, world, month, count):
    world.server.dates = {**DATES, "app-1.": month}
    assert brief(lint("import dep", later="app 1.1; dep<3")) == [("U424", "note", "try `dep<3`")] * count


def test_a_requirement_of_a_patch_release_is_a_note(lint):
    found = lint("def save():\n    import writer\n", later="app 1.0.1; dep; writer")
    assert brief(found) == [("U424", "note", "try `writer`")]


def test_a_use_that_never_worked_is_dead_code(lint):
    assert lint(MAIN.replace("proxies", "typo")) == []


def test_a_refusal_on_import_is_an_error(lint):
    code = "import dep\nassert tuple(map(int, dep.__version__.split('.'))) < (2,)\n"
    assert brief(lint(code)) == [("U422", "error", "add `dep<2`")]


def test_a_conda_package_is_read_behind_its_metapackages(world):
    for version, parameter in [("1", "proxies"), ("2", "proxies"), ("3", "proxy")]:
        world.channel.add(f"dep {version}", {f"{SITE}/dep/__init__.py": f"def get({parameter}=None): pass"})
    world.channel.add("app-slim 1; dep", {f"{SITE}/app/__init__.py": MAIN})
    world.channel.add("app-standard 1; app-slim", {"share/standard": ""})
    world.channel.add("app 1; app-standard", {"share/app": ""})
    write_files(world.folder / "cwd", {"environment.yml": "dependencies:\n  - app\n"})
    said = world.outcome(sys.executable, "-m", "unstated", "lint", "--json", "--python-version=3.12", "environment.yml")
    assert ("U421", "warning", "add `dep<3`") in brief(json.loads(said.stdout)["findings"])


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("def app():\n    import yaml\n", 1),
        ("def plot():\n    import yaml\n", 0),
        ("def app():\n    try:\n        import yaml\n    except ImportError:\n        raise SystemExit\n", 0),
    ],
)
def test_an_undeclared_import_in_the_main_function_is_a_note(lint, code, count):
    found = [(kind, severity, mend.lower()) for kind, severity, mend in brief(lint(code))]
    assert found == [("U425", "note", "try `pyyaml`")] * count


@pytest.mark.parametrize(("command", "severity"), [("app", "error"), ("uploader", "note")])
def test_a_librarys_side_command_gives_only_a_note(world, command, severity):
    files = {"app/__init__.py": "from . import a, b", "app/a.py": "", "app/b.py": "", "app/cli.py": "import yaml"}
    info = {"entry_points.txt": f"[console_scripts]\n{command} = app.cli:main\n"}
    make_wheel(world.index, "app 1", files, info=info)
    write_files(world.folder / "cwd", {"requirements.txt": "app\n"})
    said = world.outcome(
        sys.executable, "-m", "unstated", "lint", "--json", "--python-version=3.12", "requirements.txt"
    )
    assert [(each["code"], each["severity"]) for each in json.loads(said.stdout)["findings"]] == [("U402", severity)]
