"""`unstated setup` on projects with tests, with real uv and a real pytest."""

import pytest

from kit.packages import make_sdist, make_wheel
from kit.server import serve
from kit.setups import project, setup, with_an_index
from kit.suites import LIBRARY, add_plugin, add_pytest
from unstated.workflows.setup.suite_search import NO_HOST, OWN_VERDICT

PYTEST = "--", "sh", "-c", "python -m pytest -q"
APPLICATION = {"requirements.txt": "lib", "main.py": "import lib"}


@pytest.fixture
def world(world):
    add_pytest(with_an_index(world).index)
    return world


def test_a_library_gets_its_test_dependencies_unless_told_not_to(world):
    project(world, {**LIBRARY, "requirements.txt": "lib", "tox.ini": "[testenv]\ndeps = six\ncommands = pytest\n"})
    result = setup(world, "--dry-run")
    assert result["has"].keys() == {"lib", "six", "pytest"}
    assert "tox.ini:2: took for its tests (tox's py): six" in result["notes"]
    assert setup(world, "--dry-run", "--no-tests")["has"].keys() == {"lib"}


def test_a_library_is_installed_for_its_tests_and_a_failure_of_that_is_only_reported(world):
    backend = '[build-system]\nrequires = []\nbuild-backend = "absent"\n'
    files = {**LIBRARY, "pyproject.toml": LIBRARY["pyproject.toml"] + backend, "pkg/__init__.py": "import lib"}
    project(world, {**files, "requirements.txt": "lib"})
    [build] = setup(world)["builds"]
    assert build["optional"] and "absent" in build["error"]


def test_a_library_gets_the_program_that_a_rule_knows_it_to_need(world):
    world.channel.add("tool 1", {"bin/acme-tool": "#!/bin/sh\necho ran"})
    world.providers('"acme-tool" = { kind = "program", conda = "tool", apt = "tool" }')
    world.rule("pkg", 'needs = ["acme-tool"]')
    wheel = make_wheel(world.folder, "pkg 1", {})
    backend = f"import shutil\ndef build_editable(to, *_, **__): shutil.copy('{wheel}', to); return '{wheel.name}'"
    table = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["tools"]\n'
    files = {"pyproject.toml": LIBRARY["pyproject.toml"] + table, "tools/backend.py": backend}
    data = {"tests/data/egg/setup.py": "setup(name='egg', py_modules=['egg'])", "tests/data/egg/egg.py": ""}
    project(world, {**LIBRARY, **files, **data, "tests/test_egg.py": "def test_it():\n  import egg"})
    assert [each["folder"] for each in setup(world)["builds"]] == ["."]
    assert world.python("import pkg, os; os.system('acme-tool')", env=world.venv_path) == "ran"


def test_a_missing_fixture_an_unknown_option_and_a_failed_collection_are_evidence(world):
    add_plugin(world.index, "pyfakefs 1", "@pytest.fixture\ndef fs(): pass")
    add_plugin(world.index, "pytest-acme 1", "def pytest_addoption(parser): parser.addoption('--acme')")
    world.wheels("helper 1", "unused 1")
    files = {
        "pytest.ini": "[pytest]\naddopts = --acme=1",
        "requirements-more.txt": "helper\npytest-acme\nunused",
        "tests/test_a.py": "__import__('hel' + 'per')\ndef test_a(fs): pass",
    }
    project(world, {**APPLICATION, **files})
    result = setup(world, *PYTEST)
    assert result["has"].keys() == {"lib", "pytest", "pyfakefs", "pytest-acme", "helper"}
    assert result["verified"] == "command" and result["said"].count("trying Python") == 1


def test_a_test_dependency_never_costs_the_project_its_own_requirements(world):
    make_sdist(world.index, "broken 1", "raise SystemExit('no')")
    files = {"requirements.txt": "lib==1", "requirements-test.txt": "app\nbroken\nsix", "test_a.py": "def test_a(): 1"}
    project(world, {**APPLICATION, **files})
    result = setup(world, *PYTEST)
    assert result["has"].keys() == {"lib", "pytest", "six"} and result["has"]["lib"] == "1"
    [check] = [each for each in result["checks"] if each["outcome"] == "failed"]
    assert check["detail"] == "could not install app, broken"


def test_tests_that_fail_by_their_own_assertions_end_the_search(world):
    project(world, {**APPLICATION, "test_a.py": "def test_a(): assert 1 == 2\ndef test_b(): pass"})
    result = setup(world, *PYTEST, status=1)
    assert result["verified"] is None and result["date"] == "2024-09-01" and OWN_VERDICT in result["notes"]
    assert result["said"].count("trying Python") <= 4  # its own date, a later and an earlier one, and its own again
    assert "1 failed, 1 passed" in result["problems"][0]


def test_an_assertion_that_holds_only_for_an_earlier_release_is_met(world):
    test = "import lib\ndef test_a(): assert hasattr(lib, 'O' + 'LD')"
    project(world, {**APPLICATION, "test_a.py": test}, day="2025-06-01")
    assert setup(world, *PYTEST)["has"]["lib"] == "1"


def test_a_package_of_a_list_with_its_own_index_is_not_taken_from_the_public_one(world):
    make_wheel(world.index, "inhouse 1")
    listed = f"--extra-index-url {(world.folder / 'private').as_uri()}\ninhouse\npytest"
    project(world, {**LIBRARY, "requirements.txt": "lib", "requirements-test.txt": listed})
    result = setup(world, "--dry-run")
    assert result["has"].keys() == {"lib", "pytest"}
    assert any(note.startswith("left out of its test dependencies: inhouse (") for note in result["notes"])
    assert not [path for path in world.server.requests if "inhouse" in path]


def test_a_monorepo_gets_one_attempt_and_a_true_account(world):
    files = {
        "README.md": "# Install\n```sh\npip install -e ./core\n```\n",
        "tox.ini": "[testenv]\ndeps = pytest\ncommands =\n  pip install {toxinidir}/core\n  pytest\n",
        "core/core/__init__.py": "import lib",
        "core/tests/test_core.py": "import core\ndef test_it():\n  import made_by_a_fixture",
        "more/plug/plug/__init__.py": "import six",
        "more/plug/tests/test_plug.py": "import lib.plug\ndef test_it(): pass",
    }
    for folder, name in (("core", "core"), ("more/plug", "plug")):
        wheel = make_wheel(world.folder, f"{name} 1", {})
        files[f"{folder}/tools/backend.py"] = (
            f"import shutil\ndef build_editable(to, *_, **__): shutil.copy('{wheel}', to); return '{wheel.name}'"
        )
        files[f"{folder}/pyproject.toml"] = (
            f'[project]\nname = "{name}"\nversion = "1"\ndependencies = ["lib", "late; python_version < \'3\'"]\n'
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["tools"]\n'
        )
    project(world, files)
    result = setup(world)
    assert result["has"].keys() == {"core", "lib", "pytest"} and result["said"].count("trying Python") == 1
    assert not result["problems"] and not [note for note in result["notes"] if "left out" in note]
    assert not [line for line in result["departures"] if "late" in line]
    assert [each["subject"] for each in result["checks"] if each["outcome"] != "passed"] == ["the imports of more/plug"]


def test_an_optional_part_whose_package_only_the_tests_list_is_worth_one_more_attempt(world):
    make_wheel(world.index, "mounter 1", {"mounter.py": "raise OSError('Unable to find libmount')"})
    files = {"pkg/__init__.py": "import lib\nfrom . import core", "pkg/core.py": "", "pkg/mount.py": "import mounter"}
    project(world, {**LIBRARY, **files, "requirements.txt": "lib", "requirements-test.txt": "mounter\npytest"})
    result = setup(world)
    assert result["said"].count("trying Python") == 2
    assert "pkg/mount.py:1: OSError: Unable to find libmount" in result["problems"]


def test_no_attempt_repeats_another_or_goes_by_a_list_of_tools(world):
    files = {
        "README.md": "# Install\n```sh\npip install -r requirements.txt\npip install lib\n```\nIt needs Python 3.9+.",
        "requirements.txt": "lib",
        "requirements-tools.txt": "six",
        "requirements_copy.txt": "# the same\nlib",
        "main.py": "from lib import absent",
    }
    project(world, files)
    said = setup(world, "--date", "2024-09-01", status=1)["said"]
    assert said.count("trying Python") == 1


@pytest.mark.parametrize(("served", "taken"), [("inhouse 1", {"helper"}), ("other 1", set())])
def test_a_package_that_the_lists_own_index_is_seen_to_lack_comes_from_the_public_one(world, served, taken):
    world.wheels("inhouse 9", "helper 1")
    with serve(world.folder / "private") as private:
        make_wheel(private.folder / "simple", served)
        tox = f"[testenv]\ndeps = -r more.txt\nsetenv = PIP_EXTRA_INDEX_URL={private.url}/simple\ncommands = pytest\n"
        project(world, {**LIBRARY, "requirements.txt": "lib", "tox.ini": tox, "more.txt": "inhouse\nhelper\nsix"})
        assert setup(world, "--dry-run")["has"].keys() == {"lib", "pytest", "six", *taken}


def test_a_command_that_cannot_reach_its_host_ends_the_search(world):
    project(world, {**APPLICATION, "main.py": "import lib\nraise OSError(101, 'Network is unreachable')"})
    result = setup(world, "--", "python", "main.py", status=1)
    assert result["said"].count("trying Python") == 1 and NO_HOST in result["notes"]


@pytest.mark.parametrize(
    "command",
    [
        "python mian.py",
        "python -m pytest -q tests/test_no.py::test_a",
        "python train.py",
        "python load.py b.csv",
        "python data.py",
    ],
)
def test_a_command_that_lacks_its_input_ends_the_search_and_costs_no_rebuild(world, command):
    train = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('data')\nparser.parse_args()"
    project(
        world,
        {**APPLICATION, "train.py": train, "data.py": "open('data/a.csv')", "load.py": "import sys\nopen(sys.argv[1])"},
    )
    said = setup(world, "--", *command.split(), status=1)["said"]
    assert said.count("trying Python") == 1 and "searching" not in said
    assert "the environment stays" in setup(world, "--", *command.split(), status=1)["said"]


def test_a_crash_of_pytest_is_named_by_its_exception(world):
    conftest = "def pytest_sessionstart():\n    raise ValueError('no ' + 'way')"
    project(world, {**APPLICATION, "conftest.py": conftest, "test_a.py": "def test_a(): pass"})
    result = setup(world, "--date", "2024-09-01", "--budget", "1", *PYTEST, status=1)
    assert result["problems"] == ["the command fails: ValueError: no way"]


def test_a_missing_output_file_does_not_hide_another_error(world):
    project(world, {**APPLICATION, "main.py": "import lib\ngetattr(lib, 'O' + 'LD')"}, day="2025-06-01")
    assert setup(world, "--", "python", "main.py", "--out=runs/a.csv")["has"]["lib"] == "1"
