"""A fix changes what it means to, and nothing else."""

import pytest
from poetry.core.factory import Factory

from kit.packages import write_files

POETRY = '[tool.poetry]\nname = "x"\nversion = "1"\ndescription = ""\nauthors = []\n'
TABLE = f"{POETRY}[tool.poetry.dependencies]\n"
OPTIONAL = 'flask = { version = "2.2.2", optional = true }\n'


@pytest.fixture
def fixed(linter, tmp_path):
    """Fixes a file in place, and returns its text and the codes that are left."""

    def fix(name, text, unsafe=False):
        path, fixer = write_files(tmp_path, {name: text}) / name, linter()
        left = fixer.fix(path, unsafe=unsafe)
        assert not [finding for finding in left if finding.fix and finding.fix.safe]
        path.write_text(fixer.edited[path].text if fixer.edited else text)
        return path.read_text(), [finding.code for finding in left]

    return fix


def poetry_requires(folder):
    return {each.name: each for each in Factory().create_poetry(folder).package.requires}


@pytest.mark.parametrize("key", ["dependencies.flask", '"dependencies" . flask', "dependencies.'flask'"])
def test_a_dotted_key_keeps_its_table(fixed, tmp_path, key):
    assert fixed("pyproject.toml", f'{POETRY}{key} = "2.2.2"\n')[1] == []
    assert str(poetry_requires(tmp_path)["werkzeug"].constraint) == "<3"


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("pyproject.toml", f'{POETRY}dependencies.flask = "2.2.2"\ndependencies.werkzeug = "3.0.1"\n', "dependencies"),
        ("pyproject.toml", f'{POETRY}group.a.dependencies.flask = "2.2.2"\n', "group.a.dependencies"),
        ("pixi.toml", 'pypi-dependencies.flask = "==2.2.2"\n', "pypi-dependencies"),
        ("Pipfile", 'packages.flask = "==2.2.2"\n', "packages"),
    ],
)
def test_every_tool_s_dotted_keys_are_kept(fixed, name, text, line):
    after, left = fixed(name, text, unsafe=True)
    assert (after.splitlines()[-1], left) == (f'{line}.werkzeug = "<3"', [])


def test_what_an_optional_dependency_needs_is_optional_too(fixed, tmp_path):
    extras = '[tool.poetry.extras]\nweb = ["Flask"]\nall = [\n  "a",\n  \'flask\',\n]\nother = ["a"]\n'
    assert fixed("pyproject.toml", f'{TABLE}{OPTIONAL}a = {{ version = "*", optional = true }}\n{extras}')[1] == []
    werkzeug = poetry_requires(tmp_path)["werkzeug"]
    assert (str(werkzeug.constraint), werkzeug.is_optional(), sorted(werkzeug.in_extras)) == (
        "<3",
        True,
        ["all", "web"],
    )


@pytest.mark.parametrize(
    "text",
    [
        f'{TABLE}flask.version = "2.2.2"\n',
        f'{POETRY}[tool.poetry.dependencies.flask]\nversion = "2.2.2"\n',
        f'{POETRY}dependencies = {{ flask = "2.2.2" }}\n',
        f'{POETRY}dependencies = {{\n  flask = "2.2.2",\n  a = "*"\n}}\n',
        f'{TABLE}{OPTIONAL}werkzeug = "*"\n[tool.poetry.extras]\nweb = ["flask"]\n',
        f'{TABLE}{OPTIONAL}Werkzeug = "*"\n[tool.poetry.extras]\nweb = ["flask"]\n',
    ],
)
def test_where_no_clean_edit_exists_none_is_offered(fixed, text):
    assert fixed("pyproject.toml", text) == (text, ["U211"])


@pytest.mark.parametrize("main", ["werkzeug", "flask"])
def test_an_extra_s_bound_stays_in_the_extra(fixed, main):
    start = f'[project]\nname = "x"\ndependencies = ["{main}"]\n[project.optional-dependencies]\nold = ["flask==2.2.2"'
    assert fixed("pyproject.toml", f"{start}]\n") == (f'{start}, "werkzeug<3"]\n', [])


def test_a_marked_line_s_bound_has_its_marker(fixed):
    text = 'werkzeug\nflask==2.2.2; os_name == "posix"\n'
    assert fixed("requirements.txt", text) == (f'{text}werkzeug<3; os_name == "posix"\n', [])


@pytest.mark.parametrize(
    ("image", "user"), [("jupyter/base-notebook", "${NB_UID}"), ("mambaorg/micromamba:2", "$MAMBA_USER")]
)
def test_apt_runs_as_root_and_the_image_s_user_comes_back(fixed, image, user):
    lines = fixed("Dockerfile", f"FROM {image}\nRUN pip install pyzbar\n")[0].splitlines()
    assert (lines[1], lines[3:]) == ("USER root", [f"USER {user}", "RUN pip install pyzbar"])
    assert "apt-get install -y libzbar0" in lines[2]


@pytest.mark.parametrize("line", ["USER app", 'RUN if [ "$DEBUG" ]; then apt-get install -y gdb; fi'])
def test_a_system_package_goes_where_it_is_always_installed(fixed, line):
    lines = fixed("Dockerfile", f"FROM python:3.12-slim\n{line}\nRUN pip install pyzbar\n")[0].splitlines()
    assert lines[1].startswith("RUN apt-get update && apt-get install -y libzbar0") and lines[2] == line
