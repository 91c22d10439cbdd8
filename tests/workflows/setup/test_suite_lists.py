"""Which packages `setup` takes for a project's tests, from its lists, its settings, its tests and the command."""

import shlex

import pytest

from kit.suites import LIBRARY, suite_of

PROJECT = LIBRARY["pyproject.toml"]
EXTRAS = PROJECT + '[project.optional-dependencies]\nunit = ["pytest", "a"]\nfast = ["b"]\ndocs = ["c"]\n'
PIPED = "pip install pytest a"


@pytest.fixture
def wanted(tmp_path, book_of):
    def run(files, command="", python="3.9", base=LIBRARY):
        found = suite_of(tmp_path, {**base, **files}).wanted(python, shlex.split(command), book_of().modules)
        return " ".join(sorted(each.entry.requirement for each in found))

    return run


LISTS = {
    "an extra": ({"pyproject.toml": EXTRAS.replace("unit", "testing")}, "a pytest"),
    "an extra that names another": ({"pyproject.toml": EXTRAS + 'test = ["pkg[unit,fast]"]'}, "a b pytest"),
    "a group that includes another": (
        {"pyproject.toml": PROJECT + '[dependency-groups]\nx = ["a"]\ntests = ["pytest", {include-group = "x"}]'},
        "a pytest",
    ),
    "a list for development, less its linters": (
        {"requirements-dev.txt": "pytest\nblack\nflake8-bugbear\nSphinx\na>=2\n"},
        "a>=2 pytest",
    ),
    "the file for tests, and not the one for development": (
        {"requirements/test.txt": "nose\na", "requirements/dev.txt": "b"},
        "a nose pytest",
    ),
    "a compiled list, less what only its linters need": (
        {"requirements-dev.txt": "a==1\n    # via black\nblack==1\n    # via -r dev.in\npytest==7\n"},
        "pytest==7",
    ),
    "setup.py's variables": (
        {"setup.py": "BASE = ['pytest']\nmore = {}\nmore['test'] = BASE + ['a']\nsetup(extras_require=more)"},
        "a pytest",
    ),
    "tests_require": ({"setup.py": "setup(tests_require=['nose', 'a'])"}, "a nose pytest"),
    "setup.cfg": ({"setup.cfg": "[options.extras_require]\ntests =\n  pytest\n  a\n"}, "a pytest"),
    "a Pipfile": ({"Pipfile": '[packages]\nb = "*"\n[dev-packages]\npytest = "*"\na = "*"\n'}, "a pytest"),
    "tox's factors, references and extras": (
        {
            "pyproject.toml": EXTRAS,
            "tox.ini": "[tox]\nenvlist = lint,py{27,39}-{min,x}\n[base]\ndeps = d\n[testenv]\nextras = unit\ndeps =\n"
            "  {[base]deps}\n  py27: e\n  min: f==1\n  !min: f\n  -r{toxinidir}/more.txt\n"
            "commands = coverage run -m pytest {posargs}\n[testenv:lint]\ndeps = g\ncommands = flake8\n",
            "more.txt": "h",
        },
        "a d f h pytest",
    ),
    "tox that leaves the install to Poetry": (
        {
            "pyproject.toml": '[tool.poetry]\nname = "pkg"\n[tool.poetry.dev-dependencies]\na = "*"\n',
            "tox.ini": "[testenv]\ndeps = pytest\ncommands =\n  poetry install -v\n  poetry run pytest\n",
        },
        "a pytest",
    ),
    "tox that lists only tools": (
        {"tox.ini": "[testenv]\ndeps = pip-tools\ncommands = pytest\n", "test-requirements.txt": "a"},
        "a pytest",
    ),
    "tox with a runner of the project's own": ({"tox.ini": "[testenv]\ndeps = a\ncommands = just go\n"}, "a pytest"),
    "tox in TOML": (
        {"tox.toml": 'env_list = ["3.9"]\n[env_run_base]\ndeps = ["a"]\ncommands = [["pytest"]]\n'},
        "a pytest",
    ),
    "nox": (
        {
            "pyproject.toml": EXTRAS,
            "noxfile.py": "import nox\nMORE = ['d']\n@nox.session\ndef lint(s):\n  s.install('e')\n  s.run('flake8')\n"
            "@nox.session(python=['3.9'])\ndef tests(s):\n  s.install('-e', '.[unit]', *MORE)\n"
            "  if s.posargs:\n    s.install('f')\n  s.run('pytest')\n",
        },
        "a d pytest",
    ),
    "Hatch": (
        {"hatch.toml": '[envs.default]\ndependencies = ["a"]\n[envs.default.scripts]\ntest = "pytest {args}"\n'},
        "a pytest",
    ),
    "GitHub Actions": (
        {
            ".github/workflows/ci.yml": "jobs:\n  docs:\n    steps: [{run: pip install b}]\n  unit:\n    steps:\n"
            f"    - run: {PIPED}\n    - {{if: runner.os == 'Windows', run: pip install c}}\n    - run: make test\n",
            "Makefile": "PY = python\ntest:\n\t@$(PY) -m pytest\n",
        },
        "a pytest",
    ),
    "Travis": ({".travis.yml": f"install:\n- {PIPED}\nscript: py.test\n"}, "a pytest"),
    "GitLab": ({".gitlab-ci.yml": f"before_script: [{PIPED}]\nunit:\n  script: [pytest]\n"}, "a pytest"),
    "pytest's settings": (
        {"pytest.ini": "[pytest]\nminversion = 6\naddopts = --cov=pkg -n 2 -p no:warnings\ntimeout = 9\n"},
        "pytest-cov pytest-timeout pytest-xdist pytest>=6",
    ),
    "fixtures, marks and pytest_plugins": (
        {
            "tests/conftest.py": "import pytest\npytest_plugins = ['pytest_django']\n"
            "@pytest.fixture\ndef benchmark(): pass\n",
            "tests/test_more.py": "import pytest\n@pytest.mark.asyncio\nasync def test_a(mocker, benchmark): pass\n"
            "@pytest.mark.parametrize('freezer', [1])\ndef test_b(freezer, db): pass\n",
        },
        "pytest pytest-asyncio pytest-django pytest-mock",
    ),
    "tests that are only another test's data": ({"tests/data/test_x.py": "def test_a(mocker): pass"}, "pytest"),
    "tests under another name": (
        {"pytest.ini": "[pytest]\npython_files = *test_*.py", "tests/unittest_x.py": "def test_a(mocker): pass"},
        "pytest pytest-mock",
    ),
    "tests that their package imports": (
        {"pkg/tests/__init__.py": "from pkg.tests import test_x", "pkg/tests/test_x.py": "def test_a(mocker): pass"},
        "pytest pytest-mock",
    ),
}


@pytest.mark.parametrize(("files", "expected"), LISTS.values(), ids=LISTS)
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "BOM and CRLF"])
def test_a_library_gets_what_its_tests_need(wanted, files, expected, start, end):
    assert wanted({name: start + text.replace("\n", end) for name, text in files.items()}) == expected


def test_tox_gives_each_python_its_own_list(wanted):
    tox = "[tox]\nenvlist = py37,py311\n[testenv]\ndeps =\n  pytest\n  py37: a\ncommands = pytest\n"
    assert [wanted({"tox.ini": tox}, python=python) for python in ("3.7", "3.12")] == ["a pytest", "pytest"]


COMMANDS = {
    "python main.py": "",
    "pytest --benchmark-disable": "a pytest pytest-benchmark",
    "sh -c 'cd tests && python3 -W error -m pytest -n4'": "a pytest pytest-xdist",
    "python -m unittest discover": "a",
    "nosetests --with-coverage": "a coverage nose",
    "python manage.py test": "a",
    "python -m pkg.runtests": "a",
    "poetry run pytest": "a poetry pytest",
    "make test": "a coverage pytest",
    "./check.sh": "a nose2",
    "tox -e py": "tox",
}


@pytest.mark.parametrize(("command", "expected"), COMMANDS.items())
def test_an_application_gets_them_only_for_a_command_that_runs_tests(wanted, command, expected):
    files = {
        "main.py": "",
        "requirements-test.txt": "a",
        "Makefile": "all:\n\tflake8\ntest: unit\nunit:\n\tcoverage run -m pytest\n",
        "check.sh": "#!/bin/sh\nnose2\n",
    }
    assert wanted(files, command, base={}) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python3.9 -m pytest", "3.9"),
        ("sh -c 'tox -e py310-unit -- -e py38'", "3.10"),
        ("tox -e py38,py39", None),
        ("python3 -m pytest", None),
        ("/usr/bin/python3.9 x.py", None),
        ("python3.99 x.py", None),
    ],
)
def test_a_command_may_name_its_python(tmp_path, command, expected):
    assert suite_of(tmp_path, LIBRARY).python_of(shlex.split(command)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [("noxfile.py", "import nox\ndef ("), (".travis.yml", "script:\n  - [pytest"), ("tox.toml", "a = 1\n[env")],
)
def test_a_broken_list_is_reported_and_the_others_are_read(tmp_path, book_of, name, text):
    suite = suite_of(tmp_path, {**LIBRARY, name: text, "test-requirements.txt": "pytest\na"})
    assert [each.name for each in suite.wanted("3.9", (), book_of().modules)] == ["pytest", "a"]
    [unread] = suite.unread_beside([])
    assert unread.place == f"{name}:2"


def test_a_tool_with_environments_of_its_own_gets_a_note(tmp_path):
    suite = suite_of(tmp_path, LIBRARY)
    [note] = suite.remarks_on(["sh", "-c", "python -m tox -e py"])
    assert note.startswith("tox makes environments") and not suite.remarks_on(["pytest"])


@pytest.mark.parametrize("text", ["script: &a [pytest, *a]", "a: &a {<<: *a}\njobs: {<<: *a}\n# test"])
def test_a_ci_file_that_contains_itself_is_passed_over(wanted, text):
    assert wanted({".travis.yml": text}) == "pytest"


def test_lists_that_refer_to_themselves_or_multiply_come_to_an_end(wanted):
    files = {
        "tox.ini": "[testenv]\ndeps =\n  {[testenv]deps}\n  a\ncommands = make test\n[tox]\nenvlist = py39\n",
        "Makefile": "A = $(A) $(A)\ntest: test\n\tmake test\n\tpytest $(A)\n",
    }
    assert "pytest" in wanted(files).split()
    assert wanted({"tox.ini": "[tox]\nenvlist = " + "{a,b}" * 40}) == "pytest"


@pytest.mark.parametrize(
    ("setting", "refused"),
    [
        ("PIP_EXTRA_INDEX_URL=https://wheels.example/simple", ["inhouse"]),
        ("PIP_INDEX_URL={env:OURS}", ["inhouse"]),
        ("PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu", []),
        ("PIP_INDEX_URL=https://mirrors.aliyun.com/pypi/simple/", []),
        ("UV_INDEX_STRATEGY=unsafe-best-match", []),
    ],
)
def test_an_index_of_a_list_puts_only_unknown_packages_in_doubt(tmp_path, book_of, setting, refused):
    tox = f"[testenv]\ndeps =\n  pytest\n  PyYAML\n  inhouse\nsetenv = {setting}\ncommands = pytest\n"
    found = suite_of(tmp_path, {**LIBRARY, "tox.ini": tox}).wanted("3.9", (), book_of().modules)
    assert len(found) == 3 and [each.name for each in found if each.entry.refusal] == refused


def test_a_package_that_may_be_private_is_not_supplied_from_another_list(tmp_path):
    tox = "[testenv]\ndeps = -r test-requirements.txt\nsetenv = PIP_INDEX_URL=https://ours.example\ncommands = pytest\n"
    files = {"tox.ini": tox, "test-requirements.txt": "inhouse", "requirements-more.txt": "helper"}
    suite = suite_of(tmp_path, {**LIBRARY, **files})
    assert [suite.package_for("inhouse"), suite.package_for("helper")] == ["", "helper"]
