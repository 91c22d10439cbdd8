"""Dockerfiles and notebooks are read as their own programs read them."""

import json

import pytest
from pip._internal.commands import create_command

from kit.packages import write_files
from unstated import api
from unstated.facts.manifests.projects import read_any

PIP_OPTIONS = [
    (spelling, option.takes_value())
    for option in create_command("install").parser.option_list_all
    for spelling in [*option._short_opts, *option._long_opts]
    if option.dest not in ("help", "dry_run", "requirements", "constraints", "editables")
]


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]})


@pytest.fixture
def installed(tmp_path):
    """Returns what a file installs, where it has no fault and no unread part."""

    def read(text, name="Dockerfile", **others):
        manifest = read_any(write_files(tmp_path, {name: text, "requirements.txt": "listed==1", **others}) / name)
        assert (manifest.refusals, [entry.fault for entry in manifest.pip if entry.fault]) == ([], [])
        return [entry.requirement for entry in manifest.pip if entry.name]

    return read


def test_no_option_of_pip_s_hides_a_package_or_passes_for_one(installed):
    lines = [
        f"RUN pip install {name} {'2024-01-01' * has_value} p{n}==1" for n, (name, has_value) in enumerate(PIP_OPTIONS)
    ]
    assert installed("\n".join(["FROM a", *lines])) == [f"p{number}==1" for number in range(len(lines))]


@pytest.mark.parametrize(
    "command",
    [
        "pip install --no-cache-dir -r requirements.txt",
        "pip install --no-cache-dir listed==1",
        "pip install --no-cache -Uqrrequirements.txt",
        "pip install --requirement=./requirements.txt",
        "pip --timeout 100 install listed==1",
        "python3.11 -I -m pip --no-cache-dir install listed==1 2>&1 | tee log",
        "/opt/venv/bin/pip3 install >/dev/null listed==1",
        "uv --no-cache pip install --system --python 3.11 -r requirements.txt",
        "sudo -H env A=b pip install listed==1",
        "$SUDO pip install listed==1",
        "${CONDA_RUN} python -m pip install listed==1",
        "conda run -n a pip install listed==1",
        'P="pip --no-cache-dir install" && $P listed==1',
        "cd /tmp && (cd /app; pip install -r requirements.txt)",
        "bash -lc 'source activate a && pip install listed==1'",
        '["sh", "-c", "pip install listed==1"]',
        'su app -c "pip install listed==1"',
        "runuser -l app -c 'pip install listed==1'",
        'eval "pip install listed==1"',
        '["pip", "install", "--no-cache-dir", "listed==1"]',
        "--mount=type=bind,source=requirements.txt,target=/r.txt pip install -r /r.txt",
        "echo 'pip install other' && pip install listed==1  # pip install more",
        "echo $((1<<4))\nRUN pip install listed==1",
        "echo $(( 1 << 4 ))\nRUN pip install listed==1",
        "cat <<A > a && cat <<B > b\nx\nA\nRUN pip install other\nB\nRUN pip install listed==1",
        "cat > r.txt <<END\nlisted==1\nEND\nRUN pip install -r r.txt",
        "true\nCOPY <<EOF /r.txt\nlisted==1\nEOF\nRUN pip install -r /r.txt",
        "<<-'END'\n\tset -e\n\tpip install listed==1\n\tEND",
    ],
)
def test_an_install_is_found_however_it_is_written(installed, command):
    assert installed(f"FROM a\nWORKDIR /app\nCOPY requirements.txt .\nRUN {command}\n") == ["listed==1"]


@pytest.mark.parametrize(("path", "expected"), [("/web", "web"), ("/worker", "worker")])
def test_two_files_of_one_name_are_told_apart(installed, path, expected):
    copies = "COPY web/requirements.txt /web/\nCOPY worker/requirements.txt /worker/"
    files = {f"{name}/requirements.txt": name for name in ("web", "worker")}
    assert installed(f"FROM a\n{copies}\nRUN pip install -r {path}/requirements.txt", **files) == [expected]


@pytest.mark.parametrize(
    ("command", "codes"),
    [("list", ["U120"]), ("set global.timeout 9", ["U120"]), ("set global.extra-index-url https://example.org", [])],
)
def test_only_a_configured_index_counts_as_one(linter, file_of, command, codes):
    path = file_of(f"FROM a\nRUN pip config {command} && pip install a==1+cu118", "Dockerfile")
    assert [finding.code for finding in linter().lint(path)] == codes


@pytest.mark.parametrize(
    "cell",
    [
        'usage = """\n!pip install flask==2.2.2\npip install flask==2.2.2\n"""',
        "print('!pip install flask==2.2.2')",
        "x = (1\n%pip install flask==2.2.2\n)",
        "# !pip install flask==2.2.2",
        "%%writefile install.sh\npip install flask==2.2.2",
        "%%markdown\n!pip install flask==2.2.2",
    ],
)
def test_text_that_a_notebook_does_not_run_is_neither_judged_nor_edited(tmp_path, cell):
    text = notebook(cell, "%pip install rich")
    result = api.lint(write_files(tmp_path, {"a.ipynb": text}), fix=True)
    assert (result.findings, result.ok, (tmp_path / "a.ipynb").read_text()) == ([], True, text)


def test_a_notebook_installs_from_a_file_that_it_writes(installed):
    assert installed(notebook("%%writefile r.txt\na==1", "s = '''\n'''\n!pip install -r r.txt"), "a.ipynb") == ["a==1"]


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("Dockerfile", "FROM a\nRUN pip install -r absent.txt", "absent.txt"),
        ("Dockerfile", "FROM a\nRUN pip install -r $FILE", "$FILE"),
        ("Dockerfile", "FROM a\nRUN pip install -r https://example.org/r.txt", "on the network"),
        ("Dockerfile", "FROM a\nRUN pip install 'a", "can't be parsed"),
        ("requirements.txt", "-r https://example.org/r.txt", "on the network"),
        ("requirements.txt", "# Name  Version  Build  Channel\nnumpy  1.26.4  py312_0  conda-forge", "`conda list`"),
        ("ci.yml", "name: a\njobs: {a: {steps: [run: pip install a]}}", "no `dependencies`"),
        ("a.ipynb", notebook("!pip install -r absent.txt"), "absent.txt"),
        ("setup.py", "from setuptools import setup\nsetup(install_requires=computed())", "install_requires"),
    ],
)
def test_an_unread_part_is_named_and_is_no_success(tmp_path, name, text, named):
    path = write_files(tmp_path, {name: text}) / name
    result = api.lint(path, select=["U2"])
    [finding] = result.findings
    assert (finding.code, result.ok) == ("U003", False) and named in finding.message
    silenced = api.lint(path, ignore=["U003", "U1"])
    assert silenced.ok and "Not checked: " in silenced.text and "Found nothing" not in silenced.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Dockerfile", "FROM a\nRUN if [ $A ]; then pip install a; fi"),
        ("Dockerfile", "FROM a\nRUN pip install $PACKAGES"),
        ("Dockerfile", "FROM a\nRUN pip install --of-tomorrow a"),
        ("Dockerfile", "FROM a\nRUN cat r.txt | xargs pip install"),
        ("Dockerfile", "FROM a\nRUN ./install.sh"),
        ("Dockerfile", "pip install a"),
        ("pyproject.toml", '[project]\nname = "a"\ndynamic = ["version", "dependencies"]'),
        ("a.ipynb", notebook("import os\nos.system('pip install a')")),
        ("a.ipynb", notebook('subprocess.check_call(\n    [sys.executable, "-m", "pip", "install", "a"]\n)')),
    ],
)
def test_what_only_a_run_can_tell_is_named(tmp_path, name, text):
    result = api.lint(write_files(tmp_path, {name: text}))
    assert result.ok and f"Not checked: {tmp_path / name}:" in result.text and "Found nothing" not in result.text


def test_a_folder_s_notebooks_are_read_or_named(tmp_path):
    write_files(tmp_path, {"A.IPYNB": notebook("%pip install sklearn"), "large.ipynb": ""})
    with (tmp_path / "large.ipynb").open("r+b") as file:
        file.truncate(70 << 20)
    result = api.lint(tmp_path)
    assert [(finding.file[-7:], finding.code) for finding in result.findings] == [
        ("A.IPYNB", "U130"),
        ("e.ipynb", "U001"),
    ]
    assert "size limit" in result.findings[1].message and not result.ok


@pytest.mark.parametrize("command", ["poetry sync", "poetry --no-ansi install --no-root", "uv -q sync --frozen"])
def test_a_projects_tool_is_followed_in_each_spelling(installed, command):
    project = {"pyproject.toml": '[project]\nname = "a"\nversion = "1"\ndependencies = ["own==1"]\n'}
    assert installed(f"FROM a\nWORKDIR /app\nCOPY . .\nRUN {command}", **project) == ["own==1"]


@pytest.mark.parametrize(
    "command",
    [
        "pip-sync requirements.txt",
        "poetry -C other install",
        "poetry update",
        "uv sync --project other",
        "uv --directory other sync",
        "xvfb-run script -c 'pip install six'",
        "sed -i /six/d requirements.txt && pip install -r requirements.txt",
    ],
)
def test_an_install_that_is_not_followed_is_named(tmp_path, command):
    files = {"Dockerfile": f"FROM python:3.11\nWORKDIR /app\nCOPY . .\nRUN {command}\n", "requirements.txt": "six"}
    write_files(tmp_path, {**files, "pyproject.toml": '[project]\nname = "a"\nversion = "1"\ndependencies = ["six"]\n'})
    assert read_any(tmp_path / "Dockerfile").unchecked


def test_a_fix_leaves_a_line_with_the_remarks_below_it(tmp_path):
    path = (
        write_files(tmp_path, {"requirements.txt": "flask==2.2.2\n    # via app\n# more\nsix\n"}) / "requirements.txt"
    )
    api.lint(path, fix=True)
    assert path.read_text() == "flask==2.2.2\n    # via app\nwerkzeug<3\n# more\nsix\n"
