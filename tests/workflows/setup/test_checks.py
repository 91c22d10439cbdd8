"""Which of a project's imports belong to its main code, and how each ends in a real environment."""

import json
import os
import random
import sys
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest

from kit.packages import write_files
from kit.sites import session_of, unpack
from unstated.checks.imports import ImportCheck, is_excused
from unstated.checks.project import code as code_module
from unstated.checks.project import code_files
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.project.uses import failing_uses
from unstated.checks.standard_library import is_standard
from unstated.facts.index.files import File
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.entries import Manifest
from unstated.model.findings import ERROR
from unstated.model.source import Place
from unstated.workflows.setup import date_and_python

BUILT = '[project]\nname = "pkg"\nversion = "1"\n'
SCRIPT = "\nif __name__ == '__main__': pass"


def read_code(folder, platform=None):
    return code_module.read_code(ProjectDistribution(folder), platform or host_platform())


def notebook(*cells, **more):
    return json.dumps({"cells": [{"cell_type": "code", "source": [cell], **more} for cell in cells]})


def modules(folder, files):
    """Returns the other packages that the main code imports, and those that only the rest does."""
    uses = [use for use in read_code(write_files(folder, files)).uses if not is_standard(use.module)]
    main = {use.module for use in uses if use.is_main}
    return " ".join(sorted(main)), " ".join(sorted({use.module for use in uses} - main))


@pytest.fixture
def site(world):
    world.venv(sys.executable, None, enabled=False)
    return world


@pytest.fixture
def check(site, book_of):
    def run(files, **limits):
        code = read_code(write_files(site.folder / "cwd", files))
        session = session_of(site, book_of())
        check = ImportCheck(session.environment, session.book, session.runner.variables)
        return failing_uses(code.uses, check, session.environment.python_version, session.book.modules, **limits)

    return run


LAYOUTS = {
    "scripts at the top": (
        {"train.py": "import a, helper", "helper.py": "import b", "plot.py": "import c"},
        "a b c",
        "",
    ),
    "what is beside the main code": (
        {
            "main.py": "import a",
            "docs/conf.py": "import b",
            "examples/x.py": "import c",
            "scripts/convert.py": "import d",
            "data/prepare.py": "import e",
            "test_main.py": "import f",
            "noxfile.py": "import g",
            "main_old.py": "import h",
            "x.ipynb": notebook("import i"),
            "setup.py": "import j",
            "env/pyvenv.cfg": "",
            "env/z.py": "import k",
        },
        "a",
        "b c d e f g h i",
    ),
    "a utility that the main code imports": ({"main.py": "import tools.x", "tools/x.py": "import a"}, "a", ""),
    "a module that nothing imports": (
        {"main.py": "from lib import x", "lib/__init__.py": "", "lib/x.py": "import a", "lib/y.py": "import b"},
        "a",
        "b",
    ),
    "a module that only a function imports": ({"main.py": "def f(): import late", "late.py": "import a"}, "", "a"),
    "a library": (
        {
            "pyproject.toml": BUILT + '[project.scripts]\npkg = "pkg.tool:go"\nui = "pkg.ui:go [ui]"',
            "src/pkg/__init__.py": "from .core import x",
            "src/pkg/core.py": "import a",
            "src/pkg/tool.py": "def go(): import b\ndef other(): import c",
            "src/pkg/ui.py": "import d",
            "release.py": "import e",
        },
        "a b",
        "c d e",
    ),
    "commands in setup.py": (
        {
            "setup.py": "setup(entry_points={'console_scripts': ['x=pkg.x:f', 'y = pkg.y:f']})",
            "pkg/__init__.py": "",
            "pkg/x.py": "import a",
            "pkg/y.py": "import b",
            "pkg/z.py": "import c",
        },
        "a b",
        "c",
    ),
    "a package that is used through its parts": (
        {
            "pyproject.toml": BUILT + 'dependencies = ["a"]\n[project.optional-dependencies]\nplot = ["b>=1", "a"]',
            "pkg/__init__.py": "",
            "pkg/core.py": "import a",
            "pkg/plot.py": "import b",
            "pkg/console.py": "import msvcrt, c",
            "pkg/backends/__init__.py": "",
            "pkg/backends/x.py": "import d",
        },
        "a",
        "b d",
    ),
    "packages beside a script": (
        {
            "README.md": ">>> from shown.api import f",
            "download.py": "import a",
            "shown/__init__.py": "import b",
            "tested/__init__.py": "import c",
            "tests/test_it.py": "import tested",
            "stray/__init__.py": "import d",
        },
        "a b c",
        "d",
    ),
    "several distributions in one namespace": (
        {
            "api/setup.py": "setup()",
            "api/src/acme/redis/__init__.py": "import redis, acme.sdk",
            "sdk/setup.py": "setup()",
            "sdk/src/acme/sdk/__init__.py": "import a, redis",
        },
        "a redis",
        "",
    ),
    "a package with the name of an example": ({"demo/__init__.py": "import a"}, "a", ""),
    "what the README runs": (
        {
            "README.md": "```\npython -u fit.py --x 1\nsh scripts/go.sh\npython -m pkg.job\npython examples/x.py\n```"
            "\n- `./stray.py` is old python code, see stray.py",
            "scripts/go.sh": "python \\\n long.py",
            "fit.py": "import a",
            "long.py": "import b",
            "pkg/job.py": "import c",
            "train.py": "import d",
            "stray.py": "import e",
            "examples/x.py": "import f",
        },
        "a b c d",
        "e f",
    ),
    "an application that a framework is given by name": (
        {
            "README.md": "cd web; python manage.py runserver",
            "web/manage.py": "import os; os.environ.setdefault('SETTINGS', 'conf.settings')",
            "web/conf/__init__.py": "",
            "web/conf/settings.py": "APPS = ['shop']",
            "web/shop/__init__.py": "",
            "web/shop/models.py": "import a",
            "web/unused/__init__.py": "import b",
        },
        "a",
        "b",
    ),
    "code in a folder": ({"code/fit.py": "import a, near", "code/near.py": "", "code/x/y.py": "import b"}, "a", "b"),
    "only notebooks": ({"A.IPYNB": notebook("%time x = 1\nif 1:\n  !ls\nimport a", "%%bash\nimport b")}, "a", ""),
    "a folder on sys.path": (
        {"train.py": "import sys\nsys.path.append('core')\nimport net", "core/net.py": "import a"},
        "a",
        "",
    ),
    "a module that extends sys.path": (
        {
            "train.py": "import _init_paths, net, wandb",
            "_init_paths.py": "import sys\ndef add(path): sys.path.insert(0, path)\nadd('./lib')",
            "lib/net.py": "import a",
            "loggers/wandb.py": "import sys; sys.path.append('.')",
        },
        "a wandb",
        "",
    ),
    "a package that works on sys.path": (
        {
            "pkg/__init__.py": "import sys, importlib.util, yaml\ndef load(place): sys.path.append(place)",
            "pkg/importlib/__init__.py": "",
            "pkg/yaml.py": "",
        },
        "yaml",
        "",
    ),
    "a script in a package": (
        {
            "README.md": "python p/go.py",
            "p/__init__.py": "",
            "p/go.py": "import near" + SCRIPT,
            "p/near.py": "import a",
        },
        "a",
        "",
    ),
    "a deep file with a dependency's name": (
        {
            "train.py": "import wandb, yaml, loggers.base",
            "loggers/base.py": "import comet",
            "loggers/comet.py": "",
            "loggers/wandb.py": "import wandb",
            "tests/stubs/yaml/__init__.py": "",
        },
        "comet wandb yaml",
        "",
    ),
    "a plain folder with a dependency's name": (
        {"train.py": "import wandb\nfrom datasets import load", "wandb/run/x.py": "", "datasets/get.py": ""},
        "datasets wandb",
        "",
    ),
    "a module that only Windows imports": (
        {
            "pkg/__init__.py": "import sys\nWIN = sys.platform.startswith('win')\nif WIN: from . import _console",
            "pkg/_console.py": "import a\nfrom . import _keys",
            "pkg/_keys.py": "import b",
            "build_windows.py": "import c",
        },
        "",
        "",
    ),
    "deliberately bad imports": (
        {
            "main.py": "",
            "tests/test_x.py": "import a, helper\nwith pytest.raises(ImportError): import b",
            "tests/helper.py": "import c",
            "tests/data/bad.py": "import d",
        },
        "",
        "a c",
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_main_code_is_what_runs_at_the_start(tmp_path, name):
    files, main, others = LAYOUTS[name]
    assert modules(tmp_path, files) == (main, others)
    assert read_code(tmp_path).unread == []


# Each is a start of main.py, which may or may not fail. `lib` is installed, and `gone` is not.
STATEMENTS = [
    "import gone",
    "from lib import gone",
    "import lib; lib.gone",
    "import lib; lib.made = 1; lib.made",
    "import lib\ndef f(): return lib.gone",
    "import lib\nif hasattr(lib, 'gone'): lib.gone",
    "import lib\ntry: lib.gone\nexcept AttributeError: pass",
    "import importlib; importlib.import_module('gone')",
    "import sys; sys.modules['planted'] = sys\nimport planted",
    "def f(): import gone",
    "def f(): import gone\nif __name__ == '__main__': f()",
    "import os\ndef f():\n if os.name != 'nt': return\n import gone\nf()",
    "import sys\ndef f():\n if len(sys.argv) < 5: return\n import gone\nf()",
    "import sys\nif len(sys.argv) > 5: sys.exit('usage')\nimport gone",
    "class C: import gone",
    "try: import gone\nexcept ImportError: gone = None",
    "try: import gone\nexcept ImportError: raise SystemExit('install it')",
    "try: import gone\nexcept KeyError: pass",
    "try: import gone\nexcept ImportError: import lib",
    "try: import lib\nexcept ImportError: import gone",
    "try: import gone\nexcept ImportError: import gone_too",
    "try: import gone\nexcept ImportError: pass\nelse: import gone_too",
    "from contextlib import suppress\nwith suppress(ImportError): import gone",
    "import warnings\nwith warnings.catch_warnings(): import gone",
    "from typing import TYPE_CHECKING\nif TYPE_CHECKING: import gone",
    "import sys\nif sys.version_info >= (3, 7): import gone",
    "import sys\nif sys.version_info >= (3, 7): import lib\nelse: import gone",
    "import sys\nOLD = sys.version_info[:2] < (3, 8)\nif not OLD: import gone",
    "import sys\nif sys.platform == 'win32': import gone\nelse: import lib",
    "import sys\nif sys.platform == 'win32': import lib\nelse: import gone",
    "import platform\nif platform.system().lower() != 'windows': import gone",
    "import os, signal\nif os.name == 'nt': signal.SIGBREAK",
    "import signal\nfrom sys import platform as p\nx = signal.SIGBREAK if 'win32' in p else signal.SIGINT",
    "import os, signal\nx = os.sep == '\\\\' and signal.SIGBREAK",
    "import os, lib\ndef is_windows(): return os.name == 'nt'\nif is_windows(): lib.gone",
    "import lib\nif " + " + ".join(["lib.here"] * 2500) + ": pass",
    "import lib\nif " + " + ".join(["1"] * 2500) + ": pass\nimport gone",
    "x = 0\nif x: pass\n" + "elif x: pass\n" * 400 + "import gone",
]


@pytest.mark.parametrize("text", STATEMENTS, ids=lambda text: text[:70])
def test_a_main_use_fails_when_python_does(site, check, text):
    unpack(site, "lib 1", {"lib.py": "here = 1"})
    fails = any(each.severity == ERROR for each in check({"main.py": text}))
    site.run(site.env / "bin/python", "main.py", status=int(fails))


@pytest.mark.parametrize("seed", range(12))
def test_generated_projects_fail_when_python_does(site, check, seed):
    chance = random.Random(seed)
    unpack(site, "lib 1", {"lib.py": "here = 1"})
    names = ["near", "pkg.a", "pkg.b", "pkg.lib", "plain.gone", "pkg.sub.c"]
    forms = ["import {}"] * 3 + ["def f(): import {}", "try: import {}\nexcept Exception: pass", "if False: import {}"]
    files = {"pkg/__init__.py": "", "pkg/sub/__init__.py": ""}
    for number, name in enumerate(["main", *names]):
        imported = chance.sample([*names[number:], "lib", "lib", "gone"], 3)
        files[name.replace(".", "/") + ".py"] = "\n".join(chance.choice(forms).format(each) for each in imported)
    files["main.py"] += "\nimport pkg.a, near"
    fails = any(each.severity == ERROR for each in check(files))
    site.run(site.env / "bin/python", "main.py", status=int(fails))


@pytest.mark.parametrize(("platform", "expected"), [("win-64", {"a", "c"}), ("osx-arm64", {"b"}), ("linux-64", set())])
def test_the_branches_are_those_of_the_given_platform(tmp_path, platform, expected):
    text = "import os, platform\nif os.name == 'nt': import a\nelif platform.system() == 'Darwin': import b"
    uses = read_code(write_files(tmp_path, {"main.py": text, "build_windows.py": "import c"}), platform).uses
    assert {use.module for use in uses if not is_standard(use.module)} == expected


def test_a_package_of_a_monorepo_that_nothing_uses_does_not_steer(tmp_path):
    files = {"core/setup.py": "setup()", "core/core/__init__.py": "import os", "core/core/more.py": "import six"}
    files.update({"exporters/grpc/setup.py": "setup()", "exporters/grpc/sender/__init__.py": "import grpc"})
    files.update({"wire/setup.py": "setup()", "wire/wire/__init__.py": "", "wire/wire/_v1.py": "import google"})
    steers = {use.module: use.steers for use in read_code(write_files(tmp_path, files)).uses}
    assert steers["six"] and not steers["grpc"] and not steers["google"]


def test_a_module_that_a_script_imports_as_its_neighbour_finds_the_scripts_other_neighbours(tmp_path):
    files = {"pyproject.toml": BUILT, "pkg/__init__.py": "", "runs/__init__.py": "", "runs/scores/__init__.py": ""}
    files["runs/train.py"] = f"import registry{SCRIPT}"
    files.update({"runs/registry.py": "from scores.long import f", "runs/scores/long.py": "import six\nf = 1"})
    assert {use.module for use in read_code(write_files(tmp_path, files)).uses} == {"six"}


def test_a_package_beside_a_librarys_source_folder_is_no_main_code(tmp_path):
    files = {"pyproject.toml": BUILT, "src/pkg/__init__.py": "import six", "tasks/__init__.py": "import invoke"}
    assert modules(tmp_path, files) == ("six", "invoke")


def test_a_name_in_a_function_steers_the_search_and_does_not_decide(tmp_path):
    text = (
        "import a as x\ntry: import b\nexcept ImportError: pass\nif flag: import c\ndef f(y):\n import d\n return x.e"
    )
    found = read_code(write_files(tmp_path, {"main.py": text, "docs/conf.py": "import g"}))
    assert {(use.module, use.name, use.place, use.is_main, use.steers) for use in found.uses} == {
        ("a", "", "main.py:1", True, True),
        ("a", "e", "main.py:7", False, True),
        ("d", "", "main.py:6", False, False),
        ("g", "", "docs/conf.py:1", False, False),
    }


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("import os; os.abort()", "crashes Python with signal 6"),
        ("import os; os._exit(0)", "ends Python"),
        ("raise SystemExit('no licence')", "no licence"),
        ("import time; time.sleep(600)", "hangs"),
    ],
)
def test_the_imports_after_one_that_ends_python_are_tried(site, check, text, error):
    unpack(site, "bad 1", {"bad.py": text})
    first, second = check({"main.py": "import bad, json, gone"}, seconds_each=3 if error == "hangs" else 180)
    assert error in first.message and first.sure
    assert (second.module, second.sure) == ("gone", True)


def test_an_absent_module_that_the_table_knows_comes_with_its_rule(check):
    known, unknown, large = check({"main.py": "\nimport yaml\nimport gone", "docs/x.py": "import torch"})
    assert (str(known.place), known.code) == ("main.py:2", "undeclared-import")
    assert [spec.name for spec in known.rule.requires] == ["pyyaml"]
    assert (unknown.rule, large.rule) == (None, None)


def test_what_was_not_tried_has_not_passed(site, check):
    [failure] = check({"main.py": "import json"}, seconds_in_all=0)
    assert (failure.sure, is_excused(failure)) == (False, False)
    (site.site() / "end.pth").write_text("import os, sys; '--probes' in sys.argv and os._exit(0)")
    [failure] = check({"main.py": "import json"})
    assert (failure.sure, is_excused(failure)) == (False, False) and "can't start" in failure.message


def test_a_dependencys_argument_parser_is_no_failure(site, check):
    unpack(
        site,
        "tool 1",
        {"tool.py": "import argparse; p = argparse.ArgumentParser(); p.add_argument('x'); p.parse_args()"},
    )
    [failure] = check({"main.py": "import tool"})
    assert (failure.sure, is_excused(failure)) == (False, True)


def test_the_main_code_is_read_however_many_files_there_are(tmp_path, monkeypatch):
    monkeypatch.setattr(code_module, "MOST_FILES", 5)
    files = {f"data/{number}.py": "" for number in range(10)}
    files.update({"train.py": "import zoo.deep.net", "zoo/deep/net.py": "import a"})
    assert modules(tmp_path, files) == ("a", "")
    [unread] = read_code(tmp_path).unread
    assert not unread.is_main and unread.place.endswith("and 5 more")


def test_a_large_notebook_is_read(tmp_path):
    write_files(tmp_path, {"A.IPYNB": notebook("!pip install b\nimport a", outputs=["x" * (50 << 20)])})
    code = read_code(tmp_path)
    assert ([use.module for use in code.uses], code.installing, code.unread) == (["a"], [tmp_path / "A.IPYNB"], [])


def test_what_can_not_be_read_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(code_files, "LARGEST_SCRIPT", 100)
    files = {"main.py": "import big, cut, pkg.lost", "big.py": "#" * 101, "cut.py": "import a\nx = (", "x.ipynb": "{"}
    write_files(tmp_path, {**files, "pkg/__init__.py": "", "data/null.py": "\0", "data/two.py": "print 'x'"})
    (tmp_path / "data/link.py").symlink_to("nowhere")
    os.mkfifo(tmp_path / "data/pipe.py")
    unread = read_code(tmp_path).unread
    assert {each.place for each in unread if each.is_main} == {"big.py", "cut.py", "pkg/lost.py"}
    others = {"x.ipynb", "data/null.py", "data/two.py", "data/link.py", "data/pipe.py"}
    assert {each.place for each in unread if not each.is_main} == others
    assert "line 2 is not valid Python" in next(each.why for each in unread if each.place == "cut.py")


def test_a_module_that_the_build_makes_is_not_missed(tmp_path):
    files = {
        "pyproject.toml": BUILT,
        "pkg/__init__.py": "from ._version import v\nfrom .fast import f",
        "pkg/fast.pyx": "",
    }
    assert read_code(write_files(tmp_path, files)).unread == []


@pytest.mark.parametrize(
    ("line", "oldest"),
    [
        ("type Pair = tuple[int, int]", "3.12"),
        ("def first[T](items: list[T]): pass", "3.12"),
        ("def first[T = int](items: list[T]): pass", "3.13"),
        ("greeting = t'{name}'", "3.14"),
        ("lazy import json", "3.15"),
    ],
)
def test_newer_syntax_is_not_python_2(tmp_path, line, oldest):
    code = read_code(write_files(tmp_path, {"main.py": f"{line}\nimport a"}))
    assert (code.is_python_2, code.unread) == (False, []) and any(
        (use.module, use.name, use.place) == ("a", "", "main.py:2") for use in code.uses
    )
    assert code.oldest_python == oldest or sys.version_info >= (3, 13)


@pytest.mark.parametrize("line", ["print 'x'", 'print "a %s" % b', "try: pass\nexcept OSError, e: pass", "x = 0777"])
def test_python_2_is_known_by_its_syntax(tmp_path, line):
    assert read_code(write_files(tmp_path, {"main.py": line})).is_python_2 or sys.version_info >= (3, 14)


def test_the_environments_python_must_compile_the_main_code(check):
    [failure] = check({"main.py": "import json\nx.cuda(async=True)"})
    assert failure.severity == ERROR and f"{failure.place}: {failure.message}".startswith("main.py: Python 3.")
    assert "line 2" in failure.message
    assert check({"main.py": "if (x := 1): pass"}) == []


def project_of(folder, book, files, platform="linux-64", python="", uploaded=()):
    code = read_code(write_files(folder, files))
    evidence = SimpleNamespace(folder=folder, code=code, hints={}, code_date="", settled_date="", date_of=lambda _: "")
    pinned = [[File._make([""] * len(File._fields))._replace(uploaded=each) for each in uploaded]] if uploaded else []
    requirements = SimpleNamespace(
        book=book, platform=platform, specs=[], conda={}, pinned_files=lambda: pinned, departures=[]
    )
    requirements.depart = requirements.departures.append
    return evidence, Manifest(Place.at(folder).source, python=python), requirements


@pytest.mark.parametrize(("platform", "first"), [("linux-64", "3.6"), ("osx-arm64", "3.8")])
def test_only_the_pythons_of_the_platform_are_offered(tmp_path, book_of, platform, first):
    offered = date_and_python.pythons(*project_of(tmp_path, book_of(), {"main.py": ""}, platform), "2018-01-01")
    assert offered[0].value == first == min((each.value for each in offered), key=lambda each: int(each[2:]))
    pinned = project_of(tmp_path, book_of(), {}, platform, "==3.6.*")
    assert date_and_python.pythons(*pinned, "2018-01-01")[0].value == first and bool(pinned[2].departures) == (
        first != "3.6"
    )


def test_a_python_that_is_weeks_old_is_not_that_of_today(tmp_path, book_of, monkeypatch):
    monkeypatch.setattr(date_and_python, "today", lambda: datetime(2023, 12, 1).date())
    assert date_and_python.pythons(*project_of(tmp_path, book_of(), {"main.py": ""}), "2023-12-01")[0].value == "3.11"


def test_code_that_later_pythons_reject_gets_its_own(tmp_path, book_of):
    offered = date_and_python.pythons(*project_of(tmp_path, book_of(), {"main.py": "x.cuda(async=True)"}), "2021-01-01")
    assert [each.value for each in offered] == ["3.6"]


@pytest.mark.parametrize(
    "uploaded", ["2024-03-01T20:00:00Z", "2024-03-02T05:00:00.5+09:00", "2024-02-29T20:00:00-08:00"]
)
def test_a_pins_day_is_in_utc(tmp_path, book_of, uploaded):
    assert date_and_python.dates(*project_of(tmp_path, book_of(), {}, uploaded=["", uploaded]))[0].value == "2024-03-01"


@pytest.mark.parametrize("zone", ["EAST-14", "WEST+12"])
def test_today_is_in_utc(world, zone):
    before = datetime.now(timezone.utc).date().isoformat()
    text = "from unstated.workflows.setup.date_and_python import later; print(later('9999-12-31', 365))"
    said = world.run(sys.executable, "-c", text, TZ=zone).stdout.strip()
    assert said in (before, datetime.now(timezone.utc).date().isoformat())


@pytest.mark.parametrize(("day", "first"), [("2025-03-17", "3.12"), ("2025-11-01", "3.14")])
def test_a_python_that_ci_tested_before_its_release_is_passed_over(tmp_path, book_of, day, first):
    found = project_of(tmp_path, book_of(), {"main.py": ""})
    found[0].hints = {".github/workflows/tests.yml": ["3.14"]}
    assert date_and_python.pythons(*found, day)[0].value == first


@pytest.mark.parametrize(("own", "first"), [({}, "3.8"), ({".python-version": ["3.7"]}, "3.7")])
def test_the_python_of_the_day_is_taken_from_a_matrix_unless_the_project_names_its_own(tmp_path, book_of, own, first):
    found = project_of(tmp_path, book_of(), {"main.py": ""})
    found[0].hints = {**own, ".travis.yml": ["3.6", "3.7", "3.8", "3.9"]}
    assert date_and_python.pythons(*found, "2021-01-21")[0].value == first


def test_a_file_that_imports_itself_needs_no_package(tmp_path):
    files = {"main.py": "", "tests/test_a.py": "import six\nif __name__ == '__main__':\n  import test_a"}
    assert modules(tmp_path, files) == ("", "six")


def test_the_lack_of_what_only_a_function_imports_is_worth_no_other_attempt(check):
    code = "import curses, json\ndef f():\n  import absent\n  absent.run(curses.ACS_HLINE, json.gone)"
    found = {(each.entry, each.symbol): each.severity for each in check({"main.py": code})}
    assert found == {("absent", ""): "note", ("absent", "run"): "note", ("json", "gone"): "warning"}
