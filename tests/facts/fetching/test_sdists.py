"""An sdist is read without being run, and says only what is sure."""

import sys

import pytest

from kit.archives import make_source_archive
from unstated.facts.index.client import Index
from unstated.facts.index.sdists import read_sdist
from unstated.model.facts import SOURCE, Package

STANDARD = sys.stdlib_module_names - {"imp", "distutils"}
OLD = "Metadata-Version: 1.1\nName: lib\nVersion: 1\n"
NEW = "Metadata-Version: 2.2\nName: lib\nVersion: 1\n"
SETUP = "from setuptools import setup, Extension\n"
EGG = {"PKG-INFO": OLD, "lib.egg-info/top_level.txt": "lib\n"}


@pytest.fixture
def sdist(world, book_of):
    def read(files):
        make_source_archive(world.index, "lib-1", files)
        first, cached = (Index(book_of().settings.cache_dir, only_reads=True, reuses_pages=True) for _ in range(2))
        [file] = first.files("lib")
        found = read_sdist(first, file)
        assert read_sdist(cached, file) == found and len(world.server.requests) == 2
        return found

    return read


@pytest.mark.parametrize(
    ("files", "requires"),
    [
        ({"PKG-INFO": NEW + "Requires-Dist: six\n", "setup.py": "setup(**computed())"}, ("six",)),
        ({"PKG-INFO": NEW, "setup.py": "setup(**computed())"}, ()),
        ({"PKG-INFO": NEW + "Dynamic: requires-dist\n", "setup.py": "setup(**computed())"}, None),
        ({"PKG-INFO": OLD, "pyproject.toml": '[project]\nname = "lib"\ndependencies = ["six"]'}, ("six",)),
        ({"PKG-INFO": OLD, "setup.py": "NEEDS = ['six']\nsetup(install_requires=NEEDS)"}, ("six",)),
        ({"PKG-INFO": OLD, "setup.py": "setup(install_requires=read())"}, None),
        ({"PKG-INFO": OLD, "setup.py": "setup(name='lib')"}, ()),
        ({**EGG, "lib.egg-info/requires.txt": "six\n", "setup.py": "setup(install_requires=read())"}, ("six",)),
        (
            {
                **EGG,
                "lib.egg-info/requires.txt": "six\nenum34\n",
                "setup.py": "deps = ['six']\nif PY2:\n    deps.append('enum34')\nsetup(install_requires=deps)",
            },
            None,
        ),
    ],
)
def test_requirements_are_known_or_honestly_unknown(sdist, files, requires):
    assert sdist(files).requires == requires


FORGIVING = """
class Build(build_ext):
    def run(self):
        try:
            build_ext.run(self)
        except Exception:
            print("going on without the speed-ups")
"""


@pytest.mark.parametrize(
    ("script", "languages"),
    [
        ("setup(ext_modules=[Extension('a', ['a.c'])])", ("c",)),
        ("mods = [Extension('a', ['a.cpp'])]\nif __name__ == '__main__':\n    setup(ext_modules=mods)", ("c++",)),
        ("setup(ext_modules=cythonize('a.pyx'))", ("c",)),
        ("setup(rust_extensions=[RustExtension('a')])", ("rust",)),
        ("setup(ext_modules=[Extension('a', ['a.c'], optional=True)])", ()),
        ("setup(ext_modules=[] if PYPY else [Extension('a', ['a.c'])])", ()),
        ("mods = [Extension('a', ['a.c'])]\nif PURE:\n    mods = []\nsetup(ext_modules=mods)", ()),
        ("try:\n    setup(ext_modules=[Extension('a', ['a.c'])])\nexcept BuildFailed:\n    setup()", ()),
        (FORGIVING + "setup(ext_modules=[Extension('a', ['a.c'])], cmdclass={'build_ext': Build})", ()),
    ],
)
def test_only_an_extension_that_the_build_insists_on_needs_a_compiler(sdist, script, languages):
    assert sdist({"setup.py": SETUP + script}).languages == languages


@pytest.mark.parametrize(
    ("backend", "files", "languages"),
    [
        ("maturin", {}, ("rust",)),
        ("mesonpy", {"meson.build": "project(\n  'c',\n  'cpp', 'fortran',\n  version: '1')"}, ("c++", "fortran")),
        ("scikit_build_core.build", {"CMakeLists.txt": "project(${NAME} LANGUAGES CXX)"}, ("c++",)),
        ("hatchling.build", {"setup.py": "setup(ext_modules=[Extension('a', ['a.c'])])"}, ()),
    ],
)
def test_other_backends(sdist, backend, files, languages):
    system = f'[build-system]\nrequires = []\nbuild-backend = "{backend}"'
    assert sdist({"pyproject.toml": system, **files}).languages == languages


def test_the_headers_and_programs_that_a_build_always_calls_for(sdist):
    code = '#include "own.h"\n#ifdef FAST\n#include <fftw3.h>\n#endif\n/*\n#include <gmp.h>\n*/\n#include <sql.h>\n'
    script = SETUP + "flags = ask('pg_config --libs')\nsetup(ext_modules=[Extension('a', ['src/a.c'])])"
    assert sdist({"setup.py": script, "src/a.c": code, "src/own.h": ""}).needs == ("pg_config", "sql.h")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"setup.py": "print 'building'"}, "written for Python 2"),
        ({"setup.py": "setup(use_2to3=True)"}, "use_2to3"),
        ({"setup.py": "if sys.version_info >= (3,):\n    extra['use_2to3'] = True\nsetup(**extra)"}, "use_2to3"),
        ({"setup.py": "from pkg_resources import parse_requirements"}, "pkg_resources"),
        ({"setup.py": "from setuptools import setup, Feature"}, "Feature"),
        ({"setup.py": "setup(install_requires=['six >= 1.'])", "lib.egg-info/requires.txt": "six>=1."}, "`six>=1.`"),
        ({"setup.py": "def main():\n    import numpy\nmain()"}, "imports numpy"),
        ({"setup.py": "def main():\n    if ASKED:\n        return\n    import numpy\nmain()"}, None),
        ({"setup.py": "def later():\n    import numpy\nsetup(cmdclass=later)"}, None),
        ({"setup.py": "import imp"}, "imports imp"),
        ({"setup.py": "import numpy as np"}, "imports numpy"),
        ({"setup.py": "import lib", "lib/__init__.py": "from .core import x", "lib/core.py": "import six"}, "six"),
        ({"setup.py": "with open('requirements.txt') as f:\n    pass"}, "reads requirements.txt"),
        ({"setup.py": "def read(name):\n    return open(join(HERE, name)).read()\nsetup(a=read('A.md'))"}, "A.md"),
        ({"setup.py": "from distutils.core import setup\nimport os, helper", "tools/helper.py": ""}, None),
        ({"setup.py": "try:\n    import numpy\nexcept ImportError:\n    pass"}, None),
        ({"setup.py": "dist.fetch_build_eggs(['numpy'])\nimport numpy"}, None),
        ({"setup.py": "import numpy", "pyproject.toml": '[build-system]\nrequires = ["oldest-supported-numpy"]'}, None),
        ({"setup.py": "from Cython import Build", "pyproject.toml": '[build-system]\nrequires = ["Cython"]'}, None),
        ({"setup.py": "if os.path.exists('A.md'):\n    text = open('A.md').read()"}, None),
        ({"setup.py": "open('version.txt', 'w').write('1')\nopen('A.md')", "A.md": ""}, None),
        ({"setup.py": "if OLD_SETUPTOOLS:\n    extra['use_2to3'] = True"}, None),
        ({"setup.py": "syntax of some future Python"}, None),
    ],
)
def test_only_a_sure_failure_is_named(sdist, files, cause):
    causes = [failure.cause for failure in sdist(files).failures("3.12", "82.0", STANDARD)]
    assert len(causes) == bool(cause) and all(cause in each for each in causes)


def test_an_older_setuptools_still_builds_it(sdist):
    assert sdist({"setup.py": "import pkg_resources\nsetup(use_2to3=True)"}).failures("3.9", "57.5", STANDARD) == []


@pytest.mark.parametrize(
    ("files", "listed"),
    [
        (
            {**EGG, "src/lib/__init__.py": "", "src/lib/fast.pyx": "", "docs/conf.py": ""},
            "lib/__init__.py lib/fast.pyc",
        ),
        ({"other/__init__.py": "", "tests/__init__.py": "", "lib.py": ""}, "lib.py other/__init__.py"),
        ({**EGG, "py2/lib/__init__.py": "", "py3/lib/__init__.py": ""}, "lib.pyc"),
        ({**EGG, "lib.c": ""}, "lib.pyc"),
        ({"deep/down/module.py": ""}, None),
    ],
)
def test_its_modules_are_those_that_it_would_install(world, new_run, served, files, listed):
    file = served(make_source_archive(world.index, "lib-1", {"setup.py": "raise SystemExit", **files}))
    opened = new_run().open_all([(Package("lib", "1", SOURCE), file)])
    assert [" ".join(sorted(each.files)) for each in opened.distributions] == ([listed] if listed else [])
    assert bool(opened.unread) == (not listed)
