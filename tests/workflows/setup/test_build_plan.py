"""Which parts of a project's tree are built, how, and in which order. Nothing is installed or run."""

import pytest

from kit.packages import write_files
from unstated.facts.manifests.guides.alternatives import Machine
from unstated.workflows.setup.build_plan import BuildPlan, Weight
from unstated.workflows.setup.build_requests import tools_of
from unstated.workflows.setup.project_files import read_project_files
from unstated.workflows.setup.source_tree import SourceTree
from unstated.workflows.setup.used_code import used_code

CYTHONIZE = (
    "from distutils.core import setup\nfrom Cython.Build import cythonize\nsetup(ext_modules=cythonize('*.pyx'))"
)


def compiling(module, more=""):
    return f"from setuptools import setup, Extension\nsetup(ext_modules=[Extension({module!r}, ['a.c'])], {more})"


def package(folder, name, *requires, code="import six"):
    script = f"from setuptools import setup\nsetup(name={name!r}, packages=[{name!r}], install_requires={[*requires]})"
    return {f"{folder}/setup.py": script, f"{folder}/{name}/__init__.py": code}


@pytest.fixture
def plan_of(tmp_path, book_of):
    def plan(files, command=()):
        folder = tmp_path / "tree"
        write_files(folder, files)
        book = book_of()
        project = read_project_files(folder, None, lambda: "uv", book, Machine("linux-64"))
        return BuildPlan(SourceTree(folder), project.code.imports, project.manifests[0], book.modules, (), command)

    return plan


def builds(plan):
    return [f"{plan.tree.name_of(each.part.folder / each.part.file)} {each.mode}" for each in plan.builds]


APP = {"requirements.txt": "six"}
CASES = {
    "a Cython module below the main code": (
        {**APP, "train.py": "from net.fast import core", "net/fast/core.pyx": "", "net/fast/setup.py": CYTHONIZE},
        ["net/fast/setup.py in place"],
    ),
    "a build script of another name": (
        {**APP, "train.py": "from ops.nms import run", "ops/nms.pyx": "", "ops/build.py": CYTHONIZE},
        ["ops/build.py in place"],
    ),
    "a script for each system": (
        {
            **APP,
            "train.py": "import ops.nms",
            "ops/nms.pyx": "",
            "ops/build_windows.py": CYTHONIZE,
            "ops/setup_ext.py": CYTHONIZE,
        },
        ["ops/setup_ext.py in place"],
    ),
    "a .pyx file with no script": ({**APP, "train.py": "import walks", "walks.pyx": ""}, ["walks.pyx in place"]),
    "a .pyx file that the code compiles itself": ({**APP, "train.py": "import pyximport, walks", "walks.pyx": ""}, []),
    "a C module in folders with no __init__.py": (
        {**APP, "train.py": "import native.grid.sample as s", "native/grid/setup.py": compiling("sample")},
        ["native/grid/setup.py in place"],
    ),
    "a function that is named as an extension is": (
        {**APP, "train.py": "from util import sample", "util.py": "", "native/setup.py": compiling("sample")},
        [],
    ),
    "an extension that is imported from the environment": (
        {**APP, "train.py": "import fastops", "ops/setup.py": compiling("fastops", "name='fastops'")},
        ["ops/setup.py install"],
    ),
    "an extension that nothing uses": ({**APP, "train.py": "import six", "ops/setup.py": compiling("fastops")}, []),
    "a copy of a package that the file lists": (
        {**APP, "train.py": "import six", **package("third_party/six", "six")},
        [],
    ),
    "the top's extensions, beside its scripts": (
        {**APP, "train.py": "from net import core", "net/__init__.py": "", "setup.py": compiling("net.core")},
        ["setup.py in place"],
    ),
    "a library that is one extension": (
        {"setup.py": compiling("boxes", "name='boxes', install_requires=['six']")},
        ["setup.py editable"],
    ),
    "what the README builds": (
        {
            **APP,
            "README.md": "# Install\n```sh\npip install -r requirements.txt\ncd ops\npython setup.py build_ext -i\n```",
            "train.py": "import six",
            "ops/setup.py": compiling("fastops"),
        },
        ["ops/setup.py in place"],
    ),
    "a package in a subfolder": (package("python", "masks"), ["python/setup.py editable"]),
    "siblings, each after what it requires": (
        {**package("a", "app", "sdk==1.dev0"), **package("b", "sdk", "api"), **package("c", "api")},
        ["c/setup.py editable", "b/setup.py editable", "a/setup.py editable"],
    ),
    "siblings beside a stray script": (
        {
            **package("python/core", "core"),
            "js/schema/tool.py": "import six",
            "README.md": "`python js/schema/tool.py`",
        },
        ["python/core/setup.py editable"],
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_the_builds_of_a_tree(plan_of, files, expected):
    assert builds(plan_of(files)) == expected


def test_siblings_that_require_each_other_are_both_built(plan_of):
    plan = plan_of({**package("a", "one", "two"), **package("b", "two", "one")})
    assert sorted(builds(plan)) == ["a/setup.py editable", "b/setup.py editable"] and plan.names == {"one", "two"}


def test_a_command_adds_the_package_whose_tests_it_names(plan_of):
    files = {**APP, "train.py": "import six", **package("libs/x", "ex", "why"), **package("libs/y", "why")}
    files["libs/x/tests/test_a.py"] = ""
    assert builds(plan_of(files)) == []
    plan = plan_of(files, ["sh", "-c", "pytest -q libs/x/tests/test_a.py::test_one"])
    assert builds(plan) == ["libs/y/setup.py editable", "libs/x/setup.py editable"]


def test_only_what_the_main_code_imports_weighs(plan_of):
    files = {**APP, "a/setup.py": compiling("sure"), "b/setup.py": compiling("maybe")}
    plan = plan_of({**files, "train.py": "import sure\ntry:\n import maybe\nexcept ImportError:\n pass"})
    assert [(each.weight, each.is_imported_by_main) for each in plan.builds] == [
        (Weight.IMPORTED, True),
        (Weight.OPTIONAL, False),
    ]


def test_a_submodule_that_is_not_checked_out_is_one_build(plan_of, tmp_path):
    (tmp_path / "tree/raster").mkdir(parents=True)
    steps = "# Install\n```sh\npip install six\ncd raster\npip install .\npython setup.py build_ext --inplace\n```"
    plan = plan_of({".gitmodules": '[submodule "r"]\n\tpath = raster\n', "README.md": steps, "train.py": "import six"})
    assert len(plan.builds) == 1 and "raster is not checked out" in plan.notes[0]


def test_a_build_gets_the_tools_that_it_uses_and_does_not_declare(plan_of, book_of):
    plan = plan_of({**APP, "train.py": "import fast", "fast.pyx": "cimport numpy as np", "setup.py": CYTHONIZE})
    tools = tools_of(plan.builds[0], book_of(), "linux-64", "3.8")
    assert {spec.name for spec in tools} == {"setuptools", "cython", "numpy"}


def test_only_the_code_that_the_environment_is_for_is_checked(tmp_path, book_of):
    def part(name, code):
        script = f"from setuptools import setup\nsetup(name='acme-{name}', packages=['acme.{name}'])"
        return {f"parts/{name}/setup.py": script, f"parts/{name}/src/acme/{name}/__init__.py": code}

    files = {
        "setup.py": "from setuptools import setup\nsetup(name='top', packages=['top'], install_requires=['acme-api'])",
        "top/__init__.py": "import acme.api",
        "top/vendor/other/ext.py": "import sphinx",
        "docs/conf.py": "import django",
        "examples/deep/er/than/all/show.py": "import acme.extra, acme.api, redis\nfrom acme import extra",
        **part("api", ""),
        **part("extra", "import redis, flask"),
    }
    folder = write_files(tmp_path / "tree", files)
    book = book_of()
    project = read_project_files(folder, None, lambda: "uv", book, Machine("linux-64"))
    plan = BuildPlan(SourceTree(folder), project.code.imports, project.manifests[0], book.modules)
    code = used_code(project.code, plan, book.modules)
    assert {use.module: use.file.partition("/")[0] for use in code.uses} == {"acme.api": "top", "redis": "examples"}
    assert [each.place for each in code.unread] == ["parts/extra"]
