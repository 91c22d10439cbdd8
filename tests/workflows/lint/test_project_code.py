"""Lint tries the code beside a file on the packages that the file resolves to."""

import pytest

from kit.packages import SITE, make_sdist, make_wheel, write_files
from unstated import api
from unstated.checks.project import demands, listing

OLD = """
def gone(): pass
def kept(): pass
def draw(size=1, color=None): pass
"""
NEW = """
def kept(): pass
def draw(size=1): pass
"""
LISTED = {"requirements.txt": "lib\n"}
LACKING = {**LISTED, "main.py": "import lib\nimport yaml\n"}
REMOVED = {**LISTED, "main.py": "from lib import gone\n"}


@pytest.fixture
def lint(world, book_of, monkeypatch):
    """Lints a project's first file, on an index where lib 2 has less than lib 1."""
    make_wheel(world.index, "lib 1", {"lib/__init__.py": OLD, "lib/old.py": "", "lib/sub.py": "X = 1\n"})
    make_wheel(world.index, "lib 2", {"lib/__init__.py": NEW, "lib/sub.py": "Y = 1\n"})
    make_wheel(world.index, "PyYAML 6", {"yaml/__init__.py": ""})
    world.wheels("toml 1", "other 1")
    book_of()
    monkeypatch.chdir(world.folder / "cwd")

    def run(files, python="3.12", **options):
        write_files(world.folder / "cwd", {".git/HEAD": "", **files})
        return api.lint(next(iter(files)), python_version=python, **options)

    return run


def found(result):
    return [(each.code, each.severity) for each in result.findings]


def test_an_import_that_nothing_supplies_is_added(lint, world):
    files = {
        "requirements.txt": "lib\nother; os_name == 'posix'\n",
        "main.py": "import lib, helper\nimport yaml\nopen('ran', 'w')\n",
        "helper.py": "import yaml\n",
    }
    [finding] = lint(files).findings
    assert (finding.code, finding.severity, finding.line) == ("U441", "error", 1)
    assert finding.message.startswith("main.py:2 imports yaml,") and finding.mend == "add `PyYAML`"
    assert lint(files, fix=True).ok
    assert (world.folder / "cwd/requirements.txt").read_text() == "lib\nPyYAML\nother; os_name == 'posix'\n"
    assert not (world.folder / "cwd/ran").exists()


def test_a_package_is_never_guessed_from_a_module(lint):
    [finding] = lint({**LISTED, "main.py": "import lib, other\n"}).findings
    assert (finding.severity, finding.fix) == ("note", None) and "no table says which package has other" in finding.mend


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("from lib import gone", "lib.gone"),
        ("import lib.old", "lib.old"),
        ("import lib as short\nshort.gone()", "lib.gone"),
        ("import lib\nclass A:\n    def f(self):\n        self.gone = 1\nlib.gone()", "lib.gone"),
        ("import lib.sub\nlib.sub.X.real", "lib.sub.X"),
        ("from lib import sub\nsub.X", "lib.sub.X"),
        ("from lib import draw\ndraw(size=2, color=1)", "lib.draw(color=)"),
        ("import lib\ndef main():\n    lib.gone()\nif __name__ == '__main__':\n    main()", "lib.gone"),
    ],
)
def test_what_a_release_has_removed_gets_a_bound(lint, world, code, named):
    files = {"requirements.txt": "other\nlib\nPyYAML\n", "main.py": code}
    [finding] = lint(files).findings
    assert (finding.code, finding.severity, finding.line) == ("U442", "error", 2)
    assert f" {named}, which lib 2 does not have" in finding.message and finding.message.startswith("main.py:")
    assert not lint(files, fix=True).findings
    assert (world.folder / "cwd/requirements.txt").read_text() == "other\nlib<2\nPyYAML\n"


def test_one_finding_has_every_use_of_an_indirect_package(lint, world):
    world.wheels("top 1; lib")
    files = {"requirements.txt": "top\n", "main.py": "import a\nfrom lib import gone\n", "a.py": "import lib.old\n"}
    [finding] = lint(files).findings
    assert finding.message == "main.py:2 imports lib.gone and lib.old (a.py:1), which top 1 → lib 2 does not have"
    assert finding.mend == "add `lib<2`"


@pytest.mark.parametrize("code", ["import tensorflow as tf\ntf.placeholder()", "from tensorflow.contrib import slim"])
def test_the_table_knows_what_a_lazy_package_has_lost(lint, world, code):
    lazy = "import sys\nglobals().update()\nsys.meta_path.append(None)\n"
    for version in ("1.15", "2.0"):
        make_wheel(world.index, f"tensorflow {version}", {"tensorflow/__init__.py": lazy})
    [finding] = lint({"requirements.txt": "tensorflow\n", "main.py": code}).findings
    assert (finding.code, finding.severity, finding.mend) == ("U442", "error", "change line 1 to `tensorflow<2`")


def test_a_part_of_a_package_that_needs_more(lint, world):
    make_wheel(world.index, "parts 1", {"parts/__init__.py": "import os\n", "parts/needy.py": "import toml\n"})
    [finding] = lint({"requirements.txt": "parts", "main.py": "import parts.needy\n"}).findings
    assert (finding.code, finding.severity, finding.mend) == ("U444", "error", "add `toml`")
    again = lint({"requirements.txt": "parts", "install.sh": "pip install toml"})
    assert ("U444", "error") not in found(again)


@pytest.mark.parametrize(
    ("code", "python", "more", "severity"),
    [
        ("from collections import Mapping", "3.9", {}, None),
        ("from collections import Mapping", "3.12", {}, "error"),
        ("import collections\nclass A(collections.Mapping): pass", None, {}, "error"),
        ("from collections import Mapping", None, {"README.md": "It needs Python 3.6."}, "note"),
        ("from collections import Mapping", None, {"README.md": "It needs Python 3.6 or later."}, "error"),
        ("import sre_parse", None, {}, "note"),
        ("import tomllib", "3.10", {}, "error"),
        ("import sys\nif sys.version_info >= (3, 11):\n    import tomllib", "3.10", {}, None),
        (
            "try:\n    from collections.abc import Set\nexcept ImportError:\n    from collections import Set",
            None,
            {},
            None,
        ),
    ],
)
def test_the_standard_library_is_that_of_the_target(lint, code, python, more, severity):
    expected = [("U443", severity)] if severity else []
    assert found(lint({**LISTED, "main.py": code, **more}, python)) == expected


def test_a_backport_is_added(lint, world):
    make_wheel(world.index, "legacy-cgi 2", {"cgi.py": ""})
    assert lint({**LISTED, "main.py": "import cgi"}, "3.13", fix=True).ok
    assert (world.folder / "cwd/requirements.txt").read_text() == "lib\nlegacy-cgi\n"


def main(code):
    return {**LISTED, "main.py": f"import lib\n{code}\n"}


def library(dependencies, more=""):
    head = f'[build-system]\nrequires = []\n[project]\nname = "pkg"\nversion = "1"\ndependencies = {dependencies}\n'
    return {"pyproject.toml": head + more}


SILENT = {
    "guarded": main("try:\n    import yaml\n    from lib import gone\nexcept ImportError:\n    yaml = None"),
    "lazy": main("def later():\n    import yaml"),
    "for type checkers": main("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import yaml, lib.old"),
    "for another platform": main("import sys\nif sys.platform == 'cygwin':\n    import yaml"),
    "probed": main("if hasattr(lib, 'gone'):\n    lib.gone()"),
    "caught": main("try:\n    lib.draw(color=1)\nexcept TypeError:\n    pass"),
    "patched": main("lib.gone = print\nlib.gone()\nfrom lib import gone"),
    "patched in a loop": main("for name in names:\n    setattr(lib, name, 1)\nfrom lib import gone"),
    "shadowed": main("def show(lib):\n    lib.gone()"),
    "added by another package": main("lib.never_there()"),
    "planted": main("import sys\nsys.modules.update({'yaml': lib})\nimport yaml"),
    "of a host program": main("import bpy\nfrom google.colab import drive"),
    "generated": main("import service_pb2, _speedups"),
    "on a changed path": main("import sys\nsys.path.append('/opt/tool')\nimport tool"),
    "installed by the code": main("import os\nos.system('pip install pyyaml')\nimport yaml"),
    "ignored by git": {**main("import settings"), ".gitignore": "settings.py\n"},
    "copied from an example": {**main("import settings"), "settings.py.example": ""},
    "compiled": {**LACKING, "yaml.pyx": ""},
    "vendored": {**LACKING, "third_party/yaml/__init__.py": ""},
    "a vendored fork": {**REMOVED, "third_party/lib/__init__.py": OLD},
    "a submodule": {**LACKING, ".gitmodules": '[submodule "y"]\n\tpath = deps/yaml\n'},
    "installed by the README": {**LACKING, "README.md": "```\npip install -U \\\n  pyyaml\n```"},
    "installed by the system": {**LACKING, "Dockerfile": "FROM debian\nRUN apt-get install python3-yaml"},
    "in tests and examples": {**main(""), "tests/test_a.py": "import yaml", "examples/a.py": "import lib.old"},
    "in a folder with its own list": {**main(""), "web/requirements.txt": "PyYAML", "web/app.py": "import yaml"},
    "in a script with its own list": {**LISTED, "main.py": "# /// script\n# dependencies = []\n# ///\nimport yaml"},
    "an optional backend": {**library('["lib"]'), "pkg/__init__.py": "import lib", "pkg/as_yaml.py": "import yaml"},
    "an optional backend, by its requirements": {
        **LISTED,
        **library('["lib"]'),
        "pkg/__init__.py": "import lib",
        "pkg/as_yaml.py": "import yaml",
    },
    "a list for development": {"requirements-dev.txt": "other", "main.py": "import yaml"},
    "constraints": {"constraints.txt": "other", "main.py": "import yaml"},
    "a list for the documents": {"docs/requirements.txt": "other", "docs/main.py": "import yaml"},
    "a list of tools beside the real one": {
        "requirements.txt": "other",
        **library('["lib", "PyYAML"]'),
        "pkg/__init__.py": "import lib, yaml",
    },
    "a module of the project above": {"app/requirements.txt": "lib", "app/main.py": "import lib, up", "up.py": ""},
}


@pytest.mark.parametrize("files", SILENT.values(), ids=SILENT)
def test_healthy_code_has_no_finding(lint, files):
    assert found(lint(files)) == []


DOUBTFUL = {
    "a stray script": {**main(""), "plot.py": "import yaml\nimport toml"},
    "a function": main("def later():\n    lib.gone()"),
    "a notebook": {
        **LISTED,
        "a.ipynb": '{"cells": [{"cell_type": "code", "source": ["import lib, yaml"]}], "nbformat": 4, "metadata": {}}',
    },
    "one script of several": {**LISTED, "a.py": "import lib, yaml", "b.py": "import lib"},
    "a library's loose script": {**library('["lib"]'), "pkg/__init__.py": "import lib", "main.py": "import lib.old"},
    "what it is a plugin of": {**LACKING, "setup.py": "setup(name='yaml-plugin')"},
    "beside a list that was not read": {**LACKING, "requirements.txt": "lib\n-r ${MORE}  # unstated: ignore"},
    "installed apart by custom": main("import torch"),
    "beside what the README installs": {**main("import torch, yaml"), "README.md": "conda install pytorch"},
    "beside a host program": main("import bpy, yaml"),
    "named in the README": {**LACKING, "README.md": "## Requirements\n\n- PyYAML\n"},
    "brought by what the README installs": {**LACKING, "README.md": "pip install mmengine"},
    "in another list": {**LACKING, "requirements-gpu.txt": "PyYAML"},
    "in the list above": {"a/requirements.txt": "lib", "a/main.py": "import lib, yaml", "requirements.txt": "other"},
    "in a folder of lists": {"requirements/base.txt": "lib", "main.py": "import lib, yaml"},
    "on a base image": {**LACKING, "Dockerfile": "FROM some/image\nCOPY . .\nRUN pip install -r requirements.txt"},
    "held back by constraints": {**REMOVED, "constraints.txt": "lib==1"},
    "held back by the README": {**REMOVED, "README.md": "pip install 'lib<2'"},
}


@pytest.mark.parametrize("files", DOUBTFUL.values(), ids=DOUBTFUL)
def test_what_is_not_sure_is_one_note(lint, files):
    [finding] = lint(files).findings
    assert finding.code.startswith("U44") and finding.severity == "note" and finding.fix != "safe"


SURE = {
    "the only script": {**LISTED, "scan.py": "import lib, yaml"},
    "a script that the README runs": {**LISTED, "a.py": "import yaml", "b.py": "import lib", "README": "python a.py"},
    "what most scripts import": {**LISTED, "a.py": "import c", "b.py": "import c", "c.py": "import lib, yaml"},
    "a library": {**library('["lib"]'), "src/pkg/__init__.py": "from . import a", "src/pkg/a.py": "import yaml"},
    "a command": {
        **library('["lib"]', '[project.scripts]\npkg = "pkg.tool:go"'),
        "pkg/__init__.py": "",
        "pkg/tool.py": "def go():\n    import yaml",
    },
    "what a server is given by name": {
        **main("lib.run('app.api:app')"),
        "app/__init__.py": "",
        "app/api.py": "import yaml",
    },
    "with a namesake in a package": {**LACKING, "pkg/__init__.py": "", "pkg/yaml.py": ""},
    "with git's usual list": {**LACKING, ".gitignore": "# yaml\n*.yaml\n"},
    "with a folder of data": {**LACKING, "yaml/a.yml": ""},
    "with a guide to building the documents": {**LACKING, "docs/README.md": "pip install some-theme"},
    "with an image that the README's readers do not use": {
        **LACKING,
        "README.md": "Run `pip install -r requirements.txt`",
        "Dockerfile": "FROM some/image\nCOPY . .\nRUN pip install -r requirements.txt",
    },
    "with a plain README": {
        **LACKING,
        "README.md": "It reads YAML.\n## Install\npip install -U pip\npip install -r requirements.txt\n",
        "requirements-dev.txt": "pytest",
    },
}


@pytest.mark.parametrize("files", SURE.values(), ids=SURE)
def test_what_the_start_lacks_is_an_error(lint, files):
    assert found(lint(files)) == [("U441", "error")]


def test_a_package_may_stand_in_for_another(lint, world):
    make_wheel(world.index, "twin 1", {"twin.py": "import sys\ndef pose():\n    sys.modules['yaml'] = sys\n"})
    files = {"requirements.txt": "twin", "main.py": "import early\nimport yaml", "early.py": "import twin\ntwin.pose()"}
    assert found(lint(files)) == []


def test_a_build_may_make_the_module(lint, world):
    make_sdist(world.index, "pillow-simd 1", "")
    result = lint({"requirements.txt": "lib\npillow-simd\n", "main.py": "import lib, PIL"})
    assert not [code for code, _ in found(result) if code == "U441"]


@pytest.mark.parametrize(
    ("module", "limit"), [(listing, "MOST_FOLDERS"), (listing, "MOST_NAMES"), (demands, "MOST_FILES")]
)
def test_a_project_past_a_limit_is_named_as_not_checked(lint, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    result = lint({**LACKING, "a/b.py": ""})
    assert result.ok and "Not checked: requirements.txt:1:1: the code beside it, since" in result.text


def test_a_home_is_not_searched(lint, world, monkeypatch):
    monkeypatch.setenv("HOME", str(world.folder / "cwd"))
    result = lint(LACKING)
    assert result.ok and "a home or temporary folder is no project's own" in result.text


def test_main_code_that_cannot_be_read_is_named(lint):
    result = lint({**LISTED, "main.py": "import lib\ndef (:\n"})
    assert result.ok and "Not checked: main.py: line 2 is not valid Python" in result.text


def test_a_package_that_was_not_read_may_bring_the_module(lint):
    result = lint({**LACKING, "requirements.txt": "lib\ntool @ git+https://example.org/tool\n"})
    assert [severity for code, severity in found(result) if code == "U441"] == ["note"]


def test_an_environment_file_gets_the_package_from_conda(lint, world):
    world.channel.add("python 3.12.0", {})
    world.channel.add("lib 1; python")
    world.channel.add("python-dateutil 2; python", {f"{SITE}/dateutil/__init__.py": ""})
    text = f"channels:\n- {world.channel.folder.as_uri()}\ndependencies:\n- python=3.12\n- lib\n"
    files = {"environment.yml": text, "main.py": "import lib, dateutil"}
    assert found(lint(files)) == [("U441", "error")]
    assert lint(files, fix=True).ok
    assert (world.folder / "cwd/environment.yml").read_text() == f"{text}- python-dateutil\n"
