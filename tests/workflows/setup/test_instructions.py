"""How `setup` reads the install that a README, a guide, a script, a Makefile or a Dockerfile states."""

import pytest

from kit.libraries import make_library
from kit.packages import PYTHON, make_wheel, write_files
from kit.server import serve
from kit.setups import files_of, mark_of, marked, project, setup, with_an_index
from unstated.base.settings import load_settings
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.rulebook import Rulebook

SETUP_PY = "from setuptools import setup\nsetup(name='app', packages=['app'])\n"
VENDOR = "https://download.pytorch.org/whl"


def fenced(*lines):
    return "\n".join(["```sh", *lines, "```\n"])


def readme(*lines):
    return "# App\n\n## Installation\n\n" + fenced(*lines)


@pytest.fixture
def read(tmp_path):
    """Returns the first manifest of a project, whose README may be given alone."""

    def read(text, files=(), **machine):
        written = {"main.py": "import os", **({"README.md": text} if text else {}), **dict(files)}
        return files_of(write_files(tmp_path / "app", written), **machine).manifests[0]

    return read


def asked(manifest):
    return [entry.text for entry in (*manifest.conda, *manifest.pip)]


def built(manifest):
    return [(each.folder.name, each.mode, each.is_optional) for each in manifest.builds]


def left(manifest):
    return {each.text: each.why for each in manifest.left_over}


MARKDOWN = readme("$ pip install one==1 \\", "    two", "Collecting one")


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"README.md": MARKDOWN}, 6),
        ({"readme.MD": "\ufeff" + MARKDOWN.replace("\n", "\r\n")}, 6),
        ({"README.md": "## Setup\n\n\n\nRun `pip install one==1 two` first."}, 5),
        ({"README.md": "## 安装\n\n    pip3 install one==1 two"}, 3),
        ({"README.rst": "Install\n=======\n\n.. code-block:: bash\n\n   pip install one==1 two\n"}, 6),
        ({"README.rst": "Install\r\n-------\r\n\r\nType::\r\n\r\n  python -m pip install one==1 two\r\n"}, 6),
        ({"README.org": "* Install\n#+BEGIN_SRC sh\npip install one==1 two\n#+END_SRC"}, 3),
        ({"README.md": "See [how to install](docs/a.md).", "docs/a.md": MARKDOWN}, 6),
        ({"INSTALL.md": fenced("pip install one==1 two")}, 2),
        ({"install.sh": "#!/bin/sh\r\nV=1\r\npip install one==$V two\r\n"}, 3),
        ({"Makefile": "PIP = pip\ninstall: deps\ndeps:\n\t@$(PIP) install one==1 two\ndocs:\n\tpip install no"}, 4),
        ({"Dockerfile": "FROM python:3.9\nRUN pip install one==1 two"}, 2),
    ],
)
def test_each_format_gives_the_same_request_with_its_line(read, files, line):
    manifest = read("", files)
    assert asked(manifest) == ["one==1", "two"]
    assert manifest.taken[0].place.line == line


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (readme("pip install one==1", "pip install one==2"), ["one==2"]),
        (readme("pip install one==1", "pip install one"), ["one==1"]),
        (readme("pip install one two", "pip uninstall -y one"), ["two"]),
        (readme("pip install -U pip", "pip install one"), ["one"]),
        (readme("# pip install no  # optional", "pip install one"), ["one"]),
        (readme("pip install one", "pip install no (only for plots)"), ["one"]),
        (readme("pip install one", "# optional", "pip install no"), ["one"]),
        (readme("pip install one") + "\nOr with conda:\n" + fenced("conda install one"), ["one"]),
        (readme("pip install one") + "\nOn Windows:\n" + fenced("pip install no"), ["one"]),
        (readme("pip install one") + "\n## FAQ\n" + fenced("pip install no"), ["one"]),
        (readme("pip install one") + "\n<!--\n" + fenced("pip install no") + "-->", ["one"]),
        (readme("pip install one flash-attn"), ["one"]),
        (readme("pip install -U openmim", "mim install one==1"), ["one==1"]),
    ],
)
def test_commands_count_in_order_and_only_where_they_are_meant(read, text, expected):
    assert asked(read(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        readme("pip install one == 1.0, two"),
        readme("pip install one=1.0 two."),
        readme("pip install one 1.0 two"),
        readme("pip install \u2014upgrade \u201cone==1.0\u201d \u2018two\u2019"),
        readme("pip install one==1.0 ^", "  two"),
        readme("$ pip install one==1.0 \\", "> two"),
        readme("$ pip install one==1.0", "Collecting one", "pip install two"),
        readme("pip install one==1.0", "# On Windows:", "v\\Scripts\\activate", "pip install two"),
        "##Setup\n```\npip install one==1.0 two\n```",
        "## Setup\n```pip install one==1.0\npip install two\n```",
        "## Setup\n<pre><code>pip install one==1.0\npip install two</code></pre>",
        "## Setup\npip install one==1.0<br>\npip install two <br/>",
        "## Setup\nOpen a terminal (or PowerShell on Windows):\n" + fenced("pip install one==1.0 two"),
        "## Setup\nFor training and testing, run:\n" + fenced("pip install one==1.0 two"),
    ],
)
def test_a_command_is_read_as_its_author_meant_it(read, text):
    manifest = read(text)
    assert (asked(manifest), left(manifest)) == (["one==1.0", "two"], {})


@pytest.mark.parametrize(
    "text",
    [
        "## Setup\n\npip install one and then run the code",
        "## Setup\n\nconda install one or pip install one",
        readme("pip install one", "pip install package_name"),
        readme("pip install one") + "\npip install the packages that are missing",
        "## Setup\n\nDo NOT run `pip install no`, which is a stranger's. Run `pip install one`.",
        "## Setup\n\nUse `pip install one` instead of `pip install no`.",
        "## Setup\n\nDon't forget to run `pip install one`, not `pip install no`.",
        readme("pip install one") + "\nNever use:\n" + fenced("pip install no"),
        readme("cat > notes <<EOF", "pip install no", "EOF", "pip install one"),
        readme('if [ -n "$X" ]; then', "  pip install no", "fi", "pip install one"),
        readme("pip install one", "pip install https://example.org/no-1-cp37-cp37m-win_amd64.whl"),
        readme("pip install one") + "\n## Prerequisites\n- Git\n- Docker",
    ],
)
def test_no_package_is_taken_from_words_that_do_not_ask_for_it(read, text):
    assert asked(read(text)) == ["one"]


@pytest.mark.parametrize("line", ["pip install lists/a.txt", "pip install \u2013r lists/a.txt"])
def test_a_files_name_is_never_taken_for_a_package(read, line):
    assert asked(read(readme(line), {"lists/a.txt": "one"})) == ["one"]


def test_a_makefiles_variables_and_its_branch_for_windows(read):
    lines = ["ALL = one \\", "\ttwo", "ALL += three", "install:", "ifeq ($(OS),Windows_NT)", "\tpip install no", "else"]
    text = "\n".join([*lines, "\tpip install $(ALL)", "endif"])
    assert asked(read("", {"Makefile": text})) == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"install.sh": "if test -d x; then pip install one; fi"}, "needed only in some cases"),
        ({"README.md": "## Setup\nOn Windows:\n" + fenced("pip install one")}, "it is for another system"),
    ],
)
def test_an_only_install_that_is_not_taken_is_listed(read, files, why):
    assert left(read("", files))["pip install one"] == why


def test_a_folder_with_extras_is_named_relative_to_its_instructions(read):
    files = {"docs/install.md": fenced("pip install -e '.[all]'"), "setup.py": SETUP_PY}
    [entry] = read("See [installing](docs/install.md).", files).pip
    assert (entry.location, entry.extras) == ("..", ("all",))


@pytest.mark.parametrize("line", ["uv sync --extra eval", "uv sync --all-groups", "poetry install -E gpu", "uv sync"])
def test_a_tools_extras_are_not_said_to_be_taken(read, line):
    manifest = read(readme(line), {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["one"]'})
    assert asked(manifest) == ["one"] and list(left(manifest)) == ([line] if " -" in line else [])


def test_the_projects_unpacked_archive_stands_for_the_checkout(read):
    text = readme("cd app-1.0.0", "python setup.py develop") + fenced("cd other-2.0", "pip install .")
    manifest = read(text, {"setup.py": SETUP_PY})
    assert built(manifest) == [("app", "editable", False)]
    assert left(manifest) == {"pip install .": "the project has no package at other-2.0"}


def test_githubs_closed_protocol_gives_way_to_https(read):
    [entry] = read(readme("pip install git+git://github.com/a/dep.git")).pip
    assert entry.location == "git+https://github.com/a/dep.git"


def test_apts_package_stands_only_for_what_it_holds():
    needs = Vocabulary(Rulebook(load_settings())).needs_of("ffmpeg")
    assert [need.name for need in needs] == ["ffmpeg", "ffprobe"]


def test_a_table_names_releases(read):
    manifest = read("## Requirements\n| Name | Version |\n|---|---|\n| Python | 3.7 |\n| numpy | 1.19.5 |")
    assert (manifest.named_python.versions, asked(manifest)) == ("==3.7.*", ["numpy==1.19.5"])


def test_no_secret_of_the_instructions_is_shown_or_set(read):
    lines = ["export HF_TOKEN=hf_S3CRETabc", "curl -u me:S3CRET https://example.org/a", "wandb login 01S3CRET"]
    manifest = read(readme(*lines, "docker login -u me -p S3CRET", "pip install -e ."), {"setup.py": SETUP_PY})
    assert len(left(manifest)) == 3
    assert "S3CRET" not in str(left(manifest))
    assert manifest.builds[0].variables == ()


def test_a_wheel_in_the_checkout_is_installed(world):
    with_an_index(world)
    text = readme("cd wheels", "pip install own-1-py3-none-any.whl")
    project(world, {"README.md": text, "main.py": "import own"})
    folder = world.project
    wheel = make_wheel(folder / "wheels", "own 1", {"own/__init__.py": ""})
    assert setup(world)["has"]["own"] == "1"
    assert f"./wheels/{wheel.name}" in (folder / "unstated-lock.txt").read_text().splitlines()


@pytest.mark.parametrize(("cuda", "build"), [("", "cpu"), ("11.8", "cu118"), ("12.4", "cu121")])
def test_the_build_for_this_machine_is_chosen(read, cuda, build):
    lines = [f"pip install torch --index-url {VENDOR}/{each}" for each in ("cu118", "rocm5.6", "cu121", "cpu")]
    [entry] = read(readme(*lines), cuda=cuda).pip
    assert [option.value for option in entry.command_sources] == [f"{VENDOR}/{build}"]


@pytest.mark.parametrize(("cuda", "expected"), [("", "tensorflow"), ("12.4", "tensorflow-gpu")])
def test_an_alternative_with_no_label_serves_a_machine_with_no_gpu(read, cuda, expected):
    text = readme("pip install tensorflow-gpu") + "\nor\n" + fenced("pip install tensorflow")
    assert asked(read(text, cuda=cuda)) == [expected]


@pytest.mark.parametrize(
    ("sentence", "python", "expected"),
    [
        ("Tested with Python 3.7.4 and PyTorch 1.7.1.", "==3.7.*", ["torch==1.7.1"]),
        ("* Python 3.8 or later\n* PyTorch >= 1.5", ">=3.8", ["torch>=1.5"]),
        ("It needs Python 3.8-3.10.", ">=3.8,<3.11", []),
        ("It supports Python 3.7 & 3.9+.", ">=3.7", []),
        ("Python 3.9 is fine. PyTorch 1.2 does not work.", "==3.9.*", []),
    ],
)
def test_prose_names_the_python_and_releases(read, sentence, python, expected):
    manifest = read(f"## Requirements\n\n{sentence}\n", {"main.py": "import torch"})
    assert (manifest.named_python.versions, asked(manifest)) == (python, expected)


def test_prose_narrows_an_open_requirement_and_never_moves_a_pin(read):
    manifest = read("## Setup\n\nWe use gym (0.10.5) and numpy 1.14.5.", {"requirements.txt": "gym\nnumpy==1.16.0"})
    assert asked(manifest) == ["gym==0.10.5", "numpy==1.16.0"]


def test_prose_takes_no_name_for_the_index_from_an_import_or_from_conda(read):
    files = {
        "requirements.txt": "one",
        "environment.yml": "dependencies: [python=3.6, inhouse]",
        "main.py": "import unheard",
    }
    assert asked(read("## Requirements\n\n- Python 3.6\n- inhouse 1.0\n- unheard 2.0", files)) == ["one"]


def test_builds_have_their_folder_their_variables_and_their_order(read):
    text = readme(
        "git clone https://example.org/me/app && cd app",
        "cd ops",
        "FORCE_CUDA=1 sh make.sh",
        "cd ..",
        "pip install -e .",
    )
    files = {"setup.py": SETUP_PY, "ops/setup.py": "", "ops/make.sh": "python setup.py build_ext --inplace"}
    manifest = read(text, files)
    assert built(manifest) == [("ops", "in place", False), ("app", "editable", False)]
    assert manifest.builds[0].variables == (("FORCE_CUDA", "1"),)


def test_a_new_block_starts_at_the_top_once_a_folder_has_served(read):
    clones = ("git clone https://example.org/a/app", "git clone https://example.org/b/dep", "cd dep")
    text = readme(*clones, "git checkout v2", "pip install .") + "\nThen:\n" + fenced("pip install -r lists/a.txt")
    text += "\nThen:\n" + fenced("mkdir weights && cd weights") + "\nLast:\n" + fenced("pip install -e .")
    manifest = read(text, {"lists/a.txt": "one", "setup.py": SETUP_PY})
    assert asked(manifest) == ["git+https://example.org/b/dep@v2", "one"]
    assert built(manifest) == [("app", "editable", False)]


def test_the_checkout_stands_in_for_the_published_release(read):
    manifest = read(readme("pip install app"), {"setup.py": SETUP_PY, "requirements.txt": "one"})
    assert (asked(manifest), built(manifest)) == (["one"], [("app", "editable", True)])


def test_the_top_of_a_monorepo_is_no_package(read):
    files = {"pyproject.toml": "[tool.black]", "api/setup.py": SETUP_PY}
    text = readme("pip install app") + "\nTo develop it, use the clone instead:\n" + fenced("pip install -e ./api")
    assert built(read(text, files)) == [("api", "editable", False)]


def test_what_is_not_done_is_listed_with_the_reason(read):
    lines = ["pip install one", "wget https://example.org/w.pt", "sudo apt-get install -y unheard ffmpeg", "cmake .."]
    manifest = read(readme(*lines, "python setup.py develop --no_ext", "weights.pth"), {"setup.py": SETUP_PY})
    assert left(manifest) == {
        "wget https://example.org/w.pt": "a download, which is never started",
        "apt install unheard": "it takes root",
        "cmake ..": "setup does not run it",
        "python setup.py develop --no_ext": "it is built without --no_ext",
    }
    assert [each.name for each in manifest.system] == ["ffmpeg"]


def test_a_variable_that_is_not_set_for_the_user_is_named(read):
    lines = ["V=1", "pip install one==$V", "export WITH_OPS=1", "pip install two", "export PYTHONPATH=src"]
    assert left(read(readme(*lines))) == {
        "pip install two": "its packages are installed without WITH_OPS being set",
        "export PYTHONPATH=src": "it is for your own shell",
    }


def test_the_file_that_the_readme_points_at_comes_first(read):
    text = "## Install\n\nUse mamba for faster installs:\n" + fenced("mamba env create -f envs/a.yml")
    text += "\n### Robot\n" + fenced("conda env create -f envs/b.yml")
    files = {"requirements.txt": "no", "envs/a.yml": "dependencies: [one]", "envs/b.yml": "dependencies: [no]"}
    manifest = read(text, files)
    assert (manifest.source.path.name, asked(manifest)) == ("a.yml", ["one"])
    assert left(manifest) == {"conda env create -f envs/b.yml": "it is for another environment"}


@pytest.mark.parametrize(
    "name", ["docs/requirements.txt", "requirements-lint.txt", "examples/requirements.txt", "tasks/requirements.txt"]
)
def test_a_file_for_something_else_is_never_the_main_one(read, name):
    assert asked(read("", {name: "no", "setup.py": SETUP_PY})) == []


def test_every_pip_list_of_an_environment_counts(read):
    assert asked(read("", {"environment.yml": "dependencies:\n- pip: [one]\n- pip: [two]"})) == ["one", "two"]


def test_no_file_outside_the_checkout_is_read(read, tmp_path):
    write_files(tmp_path, {"other.txt": "no", "other.sh": "pip install no"})
    text = readme("pip install one", "pip install -r ../other.txt", f"sh {tmp_path}/other.sh", "sh loop.sh")
    assert asked(read(text, {"loop.sh": "sh loop.sh"})) == ["one"]


def test_a_readme_is_followed_and_none_of_its_lines_is_run(world):
    with_an_index(world)
    mirror = "http://pypi.tuna.tsinghua.edu.cn/simple"
    text = readme("touch ran", "pip install lib==1 $(touch ran)", f"pip install six -i {mirror}")
    project(world, {"README.md": text, "main.py": "from lib import OLD"}, "2026-03-01")
    with serve(world.folder / "proxy") as proxy:
        found = setup(world, http_proxy=proxy.url, no_proxy="127.0.0.1,localhost")
    assert not proxy.requests
    assert (found["has"]["lib"], found["has"]["six"]) == ("1", "1")
    assert [(each["file"], each["line"]) for each in found["taken"]] == [("README.md", 7), ("README.md", 8)]
    assert found["left_over"][0]["text"] == "touch ran"
    assert not list(world.folder.rglob("ran"))


@pytest.mark.parametrize("status", [200, 503])
def test_a_package_of_the_readmes_own_index_never_comes_from_the_public_one(world, status):
    with_an_index(world)
    marked(world.index, "acme-core 9", "public")
    with serve(world.folder / "private") as private:
        marked(private.folder / "simple", "acme-core 1", "private")
        private.status = status
        text = readme(f"pip install -r requirements.txt -i {private.url}/simple")
        project(world, {"README.md": text, "requirements.txt": "acme-core", "main.py": "import acme_core"})
        if status == 200:
            setup(world)
            assert mark_of(world, "acme_core") == "private"
        else:
            assert "acme-core can't be looked up" in setup(world, status=1)["error"]
            assert not world.venv_path.exists()


def test_without_the_vendors_index_and_a_git_host_the_rest_comes_from_the_index(world):
    with_an_index(world)
    world.wheels("torch 1.9.1")
    with serve(world.folder / "away") as away:
        away.status = 503
        text = readme(f"pip install torch==1.9.1+cu111 -f {away.url}/whl.html", f"pip install git+{away.url}/dep.git")
        project(world, {"README.md": text, "main.py": "import torch"})
        found = setup(world, "--dry-run")
    assert found["has"]["torch"] == "1.9.1"
    for expected in ("README.md:6: took torch from the index", "README.md:7: left out git+"):
        assert any(line.startswith(expected) for line in found["departures"]), found["departures"]


def test_apts_packages_are_supplied_without_root(world):
    with_an_index(world)
    library = make_library(world.folder / "libbar.so.0", code="int bar() { return 21; }")
    world.channel.add("bar 1", {"lib/libbar.so.0": library.read_bytes()})
    world.channel.add("bar-tools 1", {"bin/barify": "#!/bin/sh\necho barified"})
    world.providers(
        '"libbar.so.0" = { kind = "library", conda = "bar", apt = "libbar0" }\n'
        'barify = { kind = "program", conda = "bar-tools", apt = "barify" }'
    )
    code = "import ctypes, os; assert ctypes.CDLL('libbar.so.0').bar() == 21 and not os.system('barify')"
    project(world, {"README.md": readme("sudo apt-get install libbar0 barify", "pip install six"), "main.py": code})
    found = setup(world)
    assert [each["text"] for each in found["needs"]] == ["libbar.so.0", "barify"]
    world.unstated("fix", "--yes", "-p", world.venv_path)
    world.unstated("doctor", "-p", world.venv_path)
    world.python(code, env=world.venv_path, PATH=f"{world.venv_path}/bin:/usr/bin:/bin")


def test_a_python_that_is_overruled_is_not_said_to_be_taken_and_no_display_is_no_fault(world):
    with_an_index(world)
    code = "class NoSuchDisplayException(Exception): pass\nraise NoSuchDisplayException('Cannot connect to None')"
    make_wheel(world.index, "windowed 1", {"windowed/__init__.py": code})
    text = readme("pip install windowed six") + "\nTested with Python 3.7."
    project(world, {"README.md": text, "main.py": "import windowed, six"})
    found = setup(world)
    assert [each["text"] for each in found["taken"]] == ["pip install windowed six"]
    assert [each["why"] for each in found["left_over"]] == [f"Python {PYTHON} was taken instead"]
