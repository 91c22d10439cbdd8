"""lint reads the packages that a file resolves to, and says which line to change, and how."""

import json
import sys

import pytest

from kit.gpus import fatbin, library_with
from kit.libraries import make_library
from kit.packages import SITE, make_sdist, make_wheel, metadata_of, write_files
from unstated.rulebook import evidence

OLD_ABI = "_ARRAY_API numpy.core._multiarray_umath module compiled against ABI version"


class Project:
    def __init__(self, world):
        self.world = world
        self.folder = world.folder / "cwd"

    def wheel(self, description, code="", more=None):
        files = {f"{description.split()[0].replace('-', '_')}/__init__.py": code, **(more or {})}
        make_wheel(self.world.index, description, files)

    def conda(self, description, code=""):
        name, version = description.partition(";")[0].split()
        metadata = {f"{SITE}/{name}-{version}.dist-info/METADATA": metadata_of(name, version, [])}
        self.world.channel.add(f"{description}; python", {f"{SITE}/{name}/__init__.py": code, **metadata})

    def dep(self, add=None):
        """`old` goes in 3, and `new` comes in 2.1."""
        for version, code in [("1", "old = 1"), ("2", "old = 1"), ("2.1", "old = new = 1"), ("3", "new = 1")]:
            (add or self.wheel)(f"dep {version}", code)

    def lint(self, text, *arguments, name="requirements.txt", python="3.12"):
        write_files(self.folder, {name: text})
        self.path = self.folder / name
        chosen = ["--python-version", python] if python else []
        said = self.world.outcome(
            sys.executable, "-m", "unstated", "lint", "--solve", "--json", *chosen, *arguments, name
        )
        assert said.returncode in (0, 1) and "Traceback" not in said.stderr, said.stderr
        return [finding for finding in json.loads(said.stdout)["findings"] if finding["code"] != "U002"]

    def brief(self, text, *arguments, **options):
        return [(f["line"], f["code"], f["severity"], f["mend"]) for f in self.lint(text, *arguments, **options)]

    def fixed(self, text, *arguments, **options):
        assert self.lint(text, "--fix", *arguments, **options) == []
        return self.path.read_text()


@pytest.fixture
def project(world):
    return Project(world)


def test_a_missing_name_gets_its_chain_its_error_and_the_loosest_bound(project):
    project.dep()
    project.wheel("other 1")
    project.wheel("app 1; lib", "import lib")
    project.wheel("lib 1; dep", "\nfrom dep import old")
    [finding] = project.lint("other\napp==1\n")
    assert (finding["line"], finding["code"], finding["severity"], finding["fix"]) == (2, "U401", "error", "safe")
    assert finding["message"] == "app 1 → lib 1 → dep 3, which has no dep.old (lib/__init__.py:2)"
    assert finding["error"] == "ImportError: cannot import name 'old' from 'dep'"
    assert project.fixed("app==1\nother\n") == "app==1\ndep<3\nother\n"
    assert project.fixed("app==1\ndep>=1\n") == "app==1\ndep>=1,<3\n"


@pytest.mark.parametrize(("name", "pin", "moved"), [("old", "3", "2.1"), ("new", "1", "2.1")])
def test_the_users_pin_is_moved_as_little_as_will_do(project, name, pin, moved):
    project.dep()
    project.wheel("app 1; dep", f"from dep import {name}")
    [finding] = project.lint(f"app\ndep=={pin}\n")
    assert (finding["mend"], finding["fix"]) == (f"change line 2 to `dep=={moved}`", "unsafe")
    assert project.fixed(f"app\ndep=={pin}\n", "--unsafe-fixes") == f"app\ndep=={moved}\n"


def test_where_another_package_forbids_the_bound_a_newer_release_is_named(project):
    project.dep()
    project.wheel("modern 1; dep>=3")
    for version, name in [("1", "old"), ("2", "old"), ("3", "new"), ("4", "new")]:
        project.wheel(f"app {version}; dep", f"from dep import {name}")
    assert project.brief("app==1\nmodern\n") == [(1, "U401", "error", "change line 1 to `app==3`")]


def test_a_fault_that_the_mend_uncovers_is_mended_too(project):
    project.wheel("base 1", "gone = 1")
    project.wheel("base 2")
    project.wheel("dep 1; base", "from base import gone\nold = 1")
    project.wheel("dep 2")
    project.wheel("app 1; dep", "from dep import old")
    [finding] = project.lint("app\n")
    assert finding["mend"].startswith("add `dep<2`, and add `base<2`. Less than that uncovers another fault: dep 1 ")
    assert sorted(project.fixed("app\n").split()) == ["app", "base<2", "dep<2"]


def test_a_removed_standard_module_with_no_backport_names_the_pythons(project):
    project.wheel("app 1", "import binhex")
    assert project.brief("app\n") == [(1, "U403", "error", "Use a Python before 3.11.")]
    assert project.brief("app\n", python="3.10") == []
    assert [severity for _, _, severity, _ in project.brief("app\n", python=None)] == ["note"]


OLD_HOOK = """import sys
__path__ = []
class Finder:
    def find_module(self, name, path=None): ...
{}
sys.meta_path.append(Finder())
"""


def test_an_import_hook_that_python_no_longer_asks(project):
    for version, more in [("1", ""), ("2", "    def find_spec(self, name, path, target=None): ...")]:
        project.wheel(f"compat {version}", more={"hooked.py": OLD_HOOK.format(more)})
    project.wheel("app 1; compat", "from hooked.moves import queue")
    project.wheel("plain 1; compat", "import hooked")
    project.wheel("patched 1; compat", "import sys\nsys.modules['hooked.moves'] = sys\nimport hooked.moves")
    assert project.brief("app\ncompat==1\n") == [(2, "U403", "error", "change line 2 to `compat==2`")]
    assert project.brief("app\ncompat==1\n", python="3.11") == []
    assert project.brief("plain\npatched\ncompat==1\n") == []


def test_a_venv_of_an_old_python_keeps_the_setuptools_that_it_has(project):
    project.wheel("setuptools 79", more={"pkg_resources/__init__.py": ""})
    project.wheel("setuptools 82")
    project.wheel("app 1", "import pip, pkg_resources")
    project.wheel("declares 1; setuptools", "import pkg_resources")
    assert project.brief("app\ndeclares\n", python="3.11") == []
    assert project.brief("app\n") == [(1, "U402", "error", "add `setuptools<82`")]
    assert project.brief("declares\n") == [(1, "U401", "error", "add `setuptools<82`")]


def test_what_was_not_read_gives_no_error(project):
    project.wheel("app 1; native", "import native._speedups\nfrom native import _fast")
    make_sdist(project.world.index, "native 1", "pass", more={"native/__init__.py": "import _native_cffi"})
    assert project.brief("app\n") == []
    project.wheel("plugin 1", "import host.api, helper")
    [(_, code, severity, _)] = project.brief("plugin\nhost @ git+file:///nowhere/host\n")
    assert (code, severity) == ("U402", "note")


def test_a_fault_that_no_line_imports_is_no_error(project):
    project.dep()
    project.wheel("unused 1; dep", "from dep import old")
    project.wheel("app 1; unused; dep", "x = 1", {"app/extra.py": "from dep import old"})
    [finding] = project.lint("app\n")
    assert (finding["severity"], finding["message"].rpartition(", so ")[2]) == ("note", "`import app.extra` fails")
    project.world.wheels("a 1", "b 1", "c 1")
    assert project.brief("a==1\napp==1\nb==1\nc==1\ndep==3\nunused==1\n") == []


def test_a_rule_and_the_reading_give_one_finding(project):
    project.dep()
    project.wheel("app 1; dep", "from dep import old")
    project.world.rule("app", 'constrains = ["dep<2.1"]\nsource = "https://example.org/1"')
    [finding] = project.lint("app\n")
    assert (finding["code"], finding["severity"], finding["mend"]) == ("U211", "error", "add `dep<2.1`")
    assert "which has no dep.old" in finding["message"] and finding["source"] == "https://example.org/1"
    assert project.lint("app  # unstated: ignore[U211]\n") == []
    for code in ("U211", "U401"):
        [selected] = project.lint("app\n", f"--select={code}")
        assert (selected["code"], selected["message"]) == (code, finding["message"])


def test_an_extension_for_numpy_1(project):
    project.world.wheels("numpy 1.26", "numpy 2.0")
    project.wheel("app 1; numpy", "from . import _ext", {"app/_ext.abi3.so": OLD_ABI})
    assert project.brief("app\n") == [(1, "U404", "error", "add `numpy<2`")]


def test_a_system_library_is_judged_by_what_the_file_can_say(project, tmp_path):
    extension = make_library(tmp_path / "_ext.so", [make_library(tmp_path / "libodbc.so.2")])
    project.wheel("app 1", "from . import _ext", {"app/_ext.abi3.so": extension.read_bytes()})
    assert project.brief("app\n") == [(1, "U405", "note", "on the host, install unixodbc (apt)")]
    slim = "FROM python:3.12-slim\n{}RUN pip install app\n"
    assert project.brief(slim.format(""), name="Dockerfile") == [(2, "U405", "error", "apt-get install unixodbc")]
    assert project.brief(slim.format("RUN apt-get install -y unixodbc\n"), name="Dockerfile") == []
    assert project.brief("app\n", "--platform", "osx-arm64") == []


def test_two_owners_of_one_module(project):
    project.wheel("one 1", more={"shared.py": "one = 1"})
    project.wheel("two 1", more={"shared.py": "two = 1"})
    project.wheel("app 1; two")
    assert [finding[1:3] for finding in project.brief("one\ntwo\n")] == [("U408", "warning")]
    assert [finding[1:3] for finding in project.brief("one\napp\n")] == [("U408", "note")]


def test_a_package_that_is_used_through_its_parts(project):
    project.dep()
    broken = "from dep import old"
    project.wheel("front 1; dep", more={"front/api.py": broken, "front/a.py": "", "front/b.py": ""})
    project.wheel("most 1; dep", more={"most/a.py": broken, "most/b.py": broken, "most/c.py": ""})
    project.wheel("adapters 1", more={"adapters/django.py": "import django", "adapters/core.py": ""})
    assert project.brief("front\nmost\nadapters\n") == [(line, "U401", "error", "add `dep<3`") for line in (1, 2)]


def test_gpu_code_is_read_only_for_named_cards(project, tmp_path):
    project.wheel("app 1", more={"app/kernels_cuda.so": library_with(tmp_path / "built", fatbin("sm_70 sm_80"))})
    assert [finding[1:3] for finding in project.brief("app\n", "--gpu", "9.0")] == [("U407", "error")]
    assert project.brief("app\n", "--gpu", "8.6") == project.brief("app\n") == []


def test_a_bound_goes_to_the_installer_of_its_package(project):
    project.world.channel.add_all("python 3.12.1", "pip 24")
    project.dep(project.conda)
    project.wheel("app 1; dep", "from dep import old")
    text = "dependencies:\n- python\n- pip\n- lib\n{}- pip:\n  - app\n"
    project.conda("lib 1; dep")
    assert project.fixed(text.format(""), name="environment.yml") == text.format("- dep<3\n")


def test_a_conda_package_that_links_another_version_of_a_library(project, tmp_path):
    channel = project.world.channel
    channel.add_all("python 3.12.1")
    for version, number in [("4.3", 5), ("4.4", 5), ("4.5", 6)]:
        library = make_library(tmp_path / f"libtiff.so.{number}")
        channel.add(f"libtiff {version}", {f"lib/{library.name}": library.read_bytes()})
    extension = make_library(tmp_path / "_ext.so", [tmp_path / "libtiff.so.5"]).read_bytes()
    channel.add("app 1; libtiff", {f"{SITE}/app/__init__.py": "from . import _ext", f"{SITE}/app/_ext.so": extension})
    found = project.brief("dependencies:\n- python\n- app\n", name="environment.yml")
    assert found == [(3, "U405", "warning", "add `libtiff<4.5`")]


def test_a_wheel_that_needs_a_newer_library_than_condas(project, tmp_path):
    channel = project.world.channel
    channel.add_all("python 3.12.1", "pip 24")
    for version in (1, 2, 3):
        (tmp_path / "map").write_text(f"BAR_{min(version, 2)} {{ global: f; }};")
        library = make_library(tmp_path / "libbar.so.1", [], f"-Wl,--version-script={tmp_path}/map", code="void f() {}")
        channel.add(f"bar {version}", {"lib/libbar.so.1": library.read_bytes()})
    extension = make_library(tmp_path / "_ext.so", [library], code="void f(); void g() { f(); }")
    project.wheel("app 1", "from . import _ext", {"app/_ext.abi3.so": extension.read_bytes()})
    found = project.brief("dependencies:\n- python\n- pip\n- bar==1\n- pip:\n  - app\n", name="environment.yml")
    assert found == [(6, "U405", "error", "change line 4 to `bar==2`")]


def test_a_frozen_lists_leftover_is_a_note_beside_code_that_does_not_use_it(project):
    project.dep()
    project.wheel("app 1; dep", "from dep import old")
    project.world.wheels("a 1", "b 1", "c 1", "d 1")
    frozen = "app==1\na==1\nb==1\nc==1\nd==1\ndep==3\n"
    for code, severity in [("import a", "note"), ("import a, app", "error")]:
        write_files(project.folder, {"main.py": code})
        assert [finding[1:3] for finding in project.brief(frozen)] == [("U401", severity)]


@pytest.mark.parametrize(("more", "codes"), [("", []), ('requires = ["other"]', ["U210", "U211"])])
def test_a_rule_is_silent_where_the_name_that_it_misses_is_there(project, book_of, more, codes):
    project.dep()
    project.wheel("app 1; dep", "from dep import new")
    error = "ImportError: cannot import name 'new' from 'dep'"
    project.world.rule("app", f'constrains = ["dep<3"]\nerror = "{error}"\n{more}')
    [rule] = book_of().rules_for("app")
    proof = {"fingerprint": evidence.fingerprint(rule), "breaks": evidence.IMPORT}
    evidence.record(rule.file.parent, {rule.id: proof}, {rule.id})
    assert sorted(finding["code"] for finding in project.lint("app\n")) == codes
