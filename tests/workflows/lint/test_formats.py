"""The formats beside environment.yml and requirements files."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.packages import write_files
from unstated import api
from unstated.facts.manifests.toml_file import TomlFile
from unstated.model.source import Source


def notebook(*cells, python="3.11.4"):
    listed = [{"cell_type": "code", "outputs": [], "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": listed, "metadata": {"language_info": {"version": python}}}, indent=1)


PIXI = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
# Each file, and what --fix adds to it.
FILES = {
    "inline": ("pyproject.toml", '[project]\nname = "x"\ndependencies = ["a", "flask==V"]\n', ', "werkzeug<3"'),
    "list": ("pyproject.toml", '[project]\ndependencies = [\n  "flask==V",  # web\n]\n', '\n  "werkzeug<3",'),
    "no-comma": ("pyproject.toml", "[project]\ndependencies = [\n  'flask==V'\n]\n", "  'werkzeug<3',\n"),
    "extra": ("pyproject.toml", '[project.optional-dependencies]\nweb = ["Flask==V"]\n', ', "werkzeug<3"'),
    "group": ("pyproject.toml", '[dependency-groups]\na = [{include-group = "b"}]\nb = ["flask==V"]', ', "werkzeug<3"'),
    "uv": ("pyproject.toml", '[tool.uv]\ndev-dependencies = ["flask==V"]', ', "werkzeug<3"'),
    "poetry": ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.9"\nflask = "V"\n', '\nwerkzeug = "<3"'),
    "poetry-group": (
        "pyproject.toml",
        '[tool.poetry.group.a.dependencies]\nflask = {version = "V"}',
        '\nwerkzeug = "<3"',
    ),
    "tool-pixi": ("pyproject.toml", '[tool.pixi.pypi-dependencies]\nflask = "==V"\n', '\nwerkzeug = "<3"'),
    "pixi": ("pixi.toml", f'{PIXI}[dependencies]\npython = "3.11.*"\nflask = "==V"\n', '\nwerkzeug = "<3"'),
    "pixi-pypi": ("pixi.toml", f'{PIXI}[target.unix.pypi-dependencies]\nflask = "==V"\n', '\nwerkzeug = "<3"'),
    "feature": ("pixi.toml", '[environments]\na = ["b"]\n[feature.b.dependencies]\nflask = "V"', '\nwerkzeug = "<3"'),
    "pipfile": ("Pipfile", '[packages]\na = "*"\n[dev-packages]\n"flask" = "==V"\n', '\nwerkzeug = "<3"'),
    "pipfile-bare": ("Pipfile", '[packages]\nflask = "V"\n', '\nwerkzeug = "<3"'),
    "toml-1.1": (
        "pixi.toml",
        f'{PIXI}[pypi-dependencies]\nflask = "==V"\n[tasks]\na = {{\n  cmd = "b",  # c\n}}\n',
        '\nwerkzeug = "<3"',
    ),
    "setup.cfg": ("setup.cfg", "[options]\ninstall_requires =\n    flask==V  # web\n    a\n", "\n    werkzeug<3"),
    "docker": ("Dockerfile", "FROM python:3.11\nRUN pip install -q \\\n  # web\n  flask==V && ls\n", ' "werkzeug<3"'),
    "lower": ("web.dockerfile", "from any\nrun python3 -m pip --no-cache-dir install 'flask==V'", ' "werkzeug<3"'),
    "here": ("Containerfile", "FROM any\nRUN <<END\nset -e\nuv pip install flask==V\nEND\n", ' "werkzeug<3"'),
    "exec": ("Dockerfile", 'FROM any\nRUN ["pip", "install", "flask==V"]\n', ', "werkzeug<3"'),
    "%pip": ("a.ipynb", notebook("import os", '# "é"\n%pip install -q flask==V\nx = 1'), ' \\"werkzeug<3\\"'),
    "!pip": ("a.ipynb", notebook("!{sys.executable} -m pip install flask==V > /dev/null"), ' \\"werkzeug<3\\"'),
    "%conda": ("a.ipynb", notebook("%conda install -y -c conda-forge flask=V"), ' \\"werkzeug<3\\"'),
    "%%bash": ("a.ipynb", notebook("%%bash\npip install flask==V"), ' \\"werkzeug<3\\"'),
}


def serious(linter, tmp_path, files, **options):
    """The codes of the first file's errors and warnings."""
    path = write_files(tmp_path, files) / next(iter(files))
    return sorted(finding.code for finding in linter(**options).lint(path) if finding.severity != "note")


@pytest.mark.parametrize(("name", "text", "added"), FILES.values(), ids=FILES)
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["clean", "windows"])
def test_found_on_its_own_line_and_fixed_in_its_format(linter, tmp_path, name, text, added, start, end):
    path = tmp_path / name
    path.write_bytes((start + text.replace("V", "3.1.0").replace("\n", end)).encode())
    assert linter().lint(path) == []
    text = text.replace("V", "2.2.2").replace("\n", end)
    path.write_bytes((start + text).encode())
    [finding] = linter().lint(path)
    assert finding.code == "U211" and "2.2.2" in finding.place.text
    assert "2.2.2" in text.split(end)[finding.place.line - 1]
    fixer = linter()
    assert fixer.fix(path, unsafe=False) == []
    assert fixer.edited[path].text.replace(added.replace("\n", end), "", 1) == text


@pytest.mark.parametrize(
    ("dockerfile", "codes"),
    [
        ("FROM python:3.12-slim\nRUN pip install opencv-python", ["U212", "U212"]),
        ("FROM python:3.12\nRUN pip install opencv-python", ["U212"]),
        ("FROM python:3.12-slim\nRUN pip install opencv-python\nRUN apt-get -y install ffmpeg", []),
        ("FROM python:3.12-slim\nRUN apt-get install -y our-own\nRUN pip install opencv-python", []),
        ("FROM python:3.12-slim\nRUN pip install opencv-python-headless", []),
        ("FROM registry.example:5000/ours:1\nRUN pip install opencv-python psycopg2 cupy-cuda11x", []),
        ("ARG V=3.12\nFROM python:${V}-slim\nRUN pip install uwsgi", ["U212"]),
        ("FROM python:3.12\nRUN pip install uwsgi psycopg2", []),
        ("FROM python:3.12-slim\nRUN pip install psycopg2 && apt-get install gcc libpq-dev", ["U212", "U212"]),
        ("FROM python:3.12-slim\nENV P='gcc libpq-dev'\nRUN apt-get install $P && pip install psycopg2", []),
        ("FROM python:3.12 AS b\nRUN pip install uwsgi\nFROM python:3.12-slim\nCOPY --from=b /venv /venv", []),
        ("FROM python:3.12 AS b\nRUN pip install pyzbar\nFROM python:3.12-slim\nCOPY --from=b /venv /venv", ["U212"]),
        ("FROM python:3.12 AS b\nRUN pip install pyzbar\nFROM b\nRUN apt-get install libzbar0", []),
        ("FROM nvidia/cuda:12.1.1-runtime-ubuntu22.04\nRUN pip install cupy-cuda11x", ["U302"]),
        ("FROM nvidia/cuda:12.1.1-runtime-ubuntu22.04\nRUN pip install cupy-cuda12x", []),
        ("FROM nvidia/cuda:12.1.1-cudnn8-runtime-ubuntu22.04\nRUN pip install onnxruntime-gpu==1.20.1", ["U303"]),
        ("FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\nRUN pip install onnxruntime-gpu==1.20.1", []),
        ("FROM python:3.12-slim\nRUN pip install git+https://example.org/a && apt-get install git", ["U212"]),
        ("FROM python:3.12-alpine\nRUN pip install 'a @ git+https://example.org/a'", ["U212"]),
        ("FROM python:3.12-slim\nRUN apt-get install git && pip install git+https://example.org/a", []),
        ("FROM python:3.12\nRUN pip install git+https://example.org/a", []),
        ("FROM ours\nRUN pip install git+https://example.org/a", []),
        ("FROM python:3.11\nRUN pip install numpy<2", ["U114"]),
        ("FROM python:3.11\nRUN pip install flask==2.2.2\nRUN pip install werkzeug==2.2.3", []),
        ("FROM python:3.11\nRUN pip install flask==2.2.2\nRUN pip install flask==3.1.0", []),
        ("FROM python:3.11\nRUN if [ $A ]; then pip install a==1 sklearn; fi; pip install $B ./c", []),
        ("FROM python:3.11\nRUN pip install torch -i https://download.pytorch.org/whl/cpu && pip install a", []),
        ("FROM python:3.11\nRUN pip install torch a -i https://download.pytorch.org/whl/cpu", ["U121"]),
    ],
)
def test_a_dockerfile_is_a_machine(linter, tmp_path, dockerfile, codes):
    assert serious(linter, tmp_path, {"Dockerfile": dockerfile}) == codes


def test_the_files_that_a_dockerfile_copies_are_judged_on_its_image_and_it_is_fixed(linter, tmp_path):
    dockerfile = "FROM python:3.12-slim\nCOPY deps/web.txt /tmp/r.txt\nRUN pip install -r /tmp/r.txt\n"
    path = write_files(tmp_path, {"Dockerfile": dockerfile, "deps/web.txt": "a\nopencv-python\n"}) / "Dockerfile"
    assert {(each.place.source.path.name, each.place.line) for each in linter().lint(path)} == {("web.txt", 2)}
    fixer = linter()
    assert fixer.fix(path, unsafe=False) == []
    assert "apt-get install -y libgl1 libglib2.0-0 &&" in fixer.edited[path].text.splitlines()[1]


@pytest.mark.parametrize(
    ("command", "codes"),
    [
        ("pipenv install --system --deploy", ["U212"]),
        ("pipenv sync", ["U212"]),
        ("pdm sync", ["U212"]),
        ("pipenv --version", []),
    ],
)
def test_a_dockerfile_that_installs_a_project(linter, tmp_path, command, codes):
    files = {"Dockerfile": f"FROM python:3.12-slim\nCOPY . .\nRUN {command}\n"}
    files["Pipfile" if "pipenv" in command else "pyproject.toml"] = (
        '[packages]\npyzbar = "*"' if "pipenv" in command else '[project]\nname = "x"\ndependencies = ["pyzbar"]'
    )
    assert serious(linter, tmp_path, files) == codes


BUILT = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "x"\n'


@pytest.mark.parametrize(
    ("files", "codes"),
    [
        ({"pyproject.toml": BUILT + 'dependencies = ["flask>=1,<2.3", "scikit-image", "pydub", "flash-attn"]'}, []),
        ({"pyproject.toml": BUILT + '[project.optional-dependencies]\na = ["b==1", "pywin32"]\nc = ["b==2"]'}, []),
        ({"pyproject.toml": BUILT + 'dependencies = ["sklearn"]'}, ["U130"]),
        ({"pyproject.toml": '[tool.ruff]\nselect = ["E"]'}, []),
        (
            {
                "pyproject.toml": BUILT
                + 'dependencies = ["flask==2.2.2"]\n[tool.uv]\nconstraint-dependencies = ["werkzeug<3"]'
            },
            [],
        ),
        (
            {
                "pyproject.toml": BUILT + 'dependencies = ["flask==2.2.2"]',
                "uv.lock": '[[package]]\nname = "werkzeug"\nversion = "2.3.8"',
            },
            [],
        ),
        (
            {
                "pyproject.toml": BUILT + 'dependencies = ["flask==2.2.2"]',
                "uv.lock": '[[package]]\nname = "werkzeug"\nversion = "3.0.1"',
            },
            ["U211"],
        ),
        ({"requirements.txt": "mmdet>=3\nmmcv-lite"}, ["U211", "U211"]),
    ],
)
def test_a_project(linter, tmp_path, files, codes):
    assert serious(linter, tmp_path, files) == codes


def test_it_says_which_python_and_which_cell(tmp_path):
    files = {"requirements.txt": "a", ".python-version": "3.10", "n.ipynb": notebook("", "x", "%pip install sklearn")}
    result = api.lint(write_files(tmp_path, {**files, "other.ipynb": "not ours"}))
    assert [(each.python, each.why) for each in result.pythons] == [
        ("3.11", "named by the file"),
        ("3.10", "named by .python-version"),
    ]
    assert [finding.cell for finding in result.findings] == [3]
    assert "cell 3: " in result.text and "for Python 3.10 (named by .python-version)" in result.text


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("pyproject.toml", "[project]\nname = x", 2, "not valid TOML"),
        ("pyproject.toml", '[project]\n\ndependencies = "a"', 3, "project.dependencies must be a list"),
        (
            "pyproject.toml",
            '[project]\ndependencies = [\n"a",\n3]',
            4,
            "each item of project.dependencies must be text",
        ),
        ("pixi.toml", "a = " + "[" * 5000, 1, "nested too deeply"),
        ("pixi.toml", "[environments]\n" + "".join(f"e{n} = []\n" for n in range(1001)), 1, "more than 1,000"),
        ("setup.cfg", "[options]\na = 1\nb\n", 3, "not a valid setup.cfg"),
        ("a.ipynb", '{"cells":\n[}', 2, "not valid JSON"),
        ("a.ipynb", "[" * 5000, 1, "nested too deeply"),
        ("a.ipynb", '{"cells": [3]}', 1, "shape of a notebook"),
        ("Dockerfile", "FROM a\n" * 200, 101, "more than 100 stages"),
        ("Dockerfile", "#" * (1 << 20) + "\n", 1, "size limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_its_line_and_cause(linter, tmp_path, name, text, line, cause):
    [finding] = linter().lint(write_files(tmp_path, {name: text}) / name)
    assert (finding.code, finding.place.line) == ("U001", line) and cause in finding.message


_PIECES = (
    "FROM RUN ARG ENV COPY pip install conda apt-get -r -e -i --from=0 <<A A $A ${A:-b} a==1 ' \" \\ \n # && ( ; < ["
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*_PIECES.split(" "), "\nRUN pip install", "\nFROM python:3.9"]), max_size=25))
def test_no_shell_text_ends_in_a_traceback(linter, tmp_path_factory, pieces):
    folder, text = tmp_path_factory.mktemp("text"), " ".join(pieces)
    for name, content in (("Dockerfile", f"FROM a\n{text}"), ("a.ipynb", notebook(f"!pip install {text}"))):
        assert all(each.code != "U001" for each in linter().lint(write_files(folder, {name: content}) / name))


def test_every_toml_value_has_its_place(tmp_path):
    text = 'a.b = 1979-05-27 07:32:00.5 # ]\n[["c d".e]]\n[["c d".e]]\n'
    text += 'f = [[1.5], {g = """x"\n""", h = \'#\'}]\n["c d".e.i]\nj = 1'
    places = TomlFile(Source(tmp_path, text)).places
    assert places["a", "b"].text == "a.b = 1979-05-27 07:32:00.5"
    assert places["c d", "e", 1, "f", 1, "h"].text == "h = '#'"
    assert places["c d", "e", 1, "i", "j"].line == 7
