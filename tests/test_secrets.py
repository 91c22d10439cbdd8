"""A secret lies in each place that can hold one. Every command runs, also into failure, and repeats none of them."""

import base64
import json
import re
import shutil
import sys
import zipfile
from fnmatch import fnmatch

import pytest

from kit.commands import commands_of
from kit.packages import PYTHON, make_sdist, make_wheel, write_files
from kit.tools import program
from unstated.base.storage import METADATA

# Each secret names its place, so that a failure tells where it came from.
SECRET = re.compile(rb"Zq7([\w-]+?)7qZ")
HEAD = f'[project]\nname = "mine"\nversion = "0"\nrequires-python = ">={PYTHON}"\n'
WHEEL = "wheels/direct-1-py3-none-any.whl"
# `{@PLACE}` is the server's address with a password, `{PLACE}` a secret, and `{}` the plain address.
PROJECTS = {
    "requirements": {
        "requirements.txt": "--index-url {@index}/simple\n--extra-index-url {@extra_index}/more\n"
        "--find-links {}/wheels.html?token={find_links}\n-r more.txt\napp==1\n",
        "more.txt": f"direct @ {{@direct}}/{WHEEL}?private_token={{query}}\n",
    },
    "variables": {
        "requirements.txt": "--index-url http://user:${PLAIN}@{host}/simple\napp==1\n"
        f"direct @ {{}}/{WHEEL}?private_token=${{CI_JOB_TOKEN}}\n"
    },
    "uv": {
        "pyproject.toml": f'{HEAD}dependencies = ["app==1", "direct"]\n'
        '[tool.uv]\nindex-url = "{@tool_uv}/simple"\n'
        '[[tool.uv.index]]\nname = "private"\nurl = "{@uv_index}/simple"\nexplicit = true\n'
        f'[tool.uv.sources]\napp = {{ index = "private" }}\ndirect = {{ url = "{{@uv_source}}/{WHEEL}" }}\n'
    },
    "poetry": {
        "pyproject.toml": '[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "private"\n'
        f'url = "{{@poetry_source}}/simple"\n[tool.poetry.dependencies]\npython = "^{PYTHON}"\n'
        f'app = {{ version = "1", source = "private" }}\ndirect = {{ url = "{{@poetry_url}}/{WHEEL}" }}\n'
    },
    "pipenv": {
        "Pipfile": '[[source]]\nname = "private"\nurl = "{@pipfile}/simple"\n'
        '[[source]]\nname = "other"\nurl = "http://user:${PLAIN}@{host}/more"\n[packages]\n'
        f'app = {{ version = "==1", index = "private" }}\ndirect = {{ file = "{{}}/{WHEEL}?token={{pipfile_file}}" }}\n'
    },
    "conda": {
        "environment.yml": "channels:\n- {}/t/{channel_token}/private\n- {@channel}/conda-forge\n- nodefaults\n"
        "dependencies:\n- python\n- tool\n- pip:\n  - --extra-index-url {@pip_section}/more\n  - app==1\n"
        "variables:\n  API_TOKEN: {conda_variable}\n  DATABASE_URL: postgres://user:{conda_address}@{host}/db\n"
    },
}
SCRIPTS = {
    "Dockerfile": f"FROM python:{PYTHON}\nENV PIP_EXTRA_INDEX_URL={{@docker_env}}/more\nARG GIT_TOKEN={{docker_arg}}\n"
    "RUN pip install -i {@docker_run}/simple --proxy user:{docker_proxy}@{host} app==1 git+{@docker_git}/a.git\n"
    "ENV API_TOKEN {docker_plain_env}\nRUN conda install -c {}/t/{docker_channel}/private tool\n",
    "a.ipynb": json.dumps(
        {"nbformat": 4, "cells": [{"cell_type": "code", "source": ["%pip install -i {@notebook}/simple app==1"]}]}
    ),
}
MALFORMED = [
    ("requirements.txt", "app @@ {@line}/a.whl?token={query}"),
    ("requirements.txt", "--index-urll={@option}/simple\n--proxy user:{proxy}@{host}"),
    ("requirements.txt", "-r {@included}/absent.txt?token={query}"),
    ("requirements.txt", "app @ git+{@git}/absent.git@main"),
    ("pyproject.toml", '[tool.uv]\nindex-url = "{@toml}/simple" oops'),
    ("pyproject.toml", f'{HEAD}dependencies = ["app @@ {{@requirement}}/a.whl"]'),
    ("environment.yml", "dependencies: [python]\nvariables:\n  API_TOKEN: {yaml}: oops\nchannels: [{@channel}/a"),
    ("environment.yml", "dependencies: [python]\nvariables:\n  API_TOKEN: {first}\n  API_TOKEN: {second}"),
]
SETTINGS = {
    "home/.config/pip/pip.conf": "[global]\nindex-url = {@pip_conf}/simple\n",
    "home/.config/uv/uv.toml": '[[index]]\nurl = "{@uv_toml}/simple"\ndefault = true\n',
    "home/.netrc": "machine 127.0.0.1 login user password {netrc}\n",
    "home/.config/unstated/config.toml": 'mirrors.pytorch = "{@mirror}/whl"\n',
    "home/.condarc": "channels: ['{}/t/{condarc}/private']\nchannel_alias: {@alias}\n"
    "default_channels: ['{}/conda-forge']\nproxy_servers:\n  http: {@conda_proxy}\n"
    "add_pip_as_python_dependency: false\nnotify_outdated_conda: false\nnumber_channel_notices: 0\n"
    "register_envs: false\nremote_max_retries: 0\n",
}
VARIABLES = {
    "PIP_EXTRA_INDEX_URL": "http://{pip_variable}@{host}/more",
    "UV_EXTRA_INDEX_URL": "{@uv_variable}/more",
    "UV_INDEX_PRIVATE_USERNAME": "user",
    "UV_INDEX_PRIVATE_PASSWORD": "{uv_password}",
    "POETRY_HTTP_BASIC_PRIVATE_USERNAME": "user",
    "POETRY_HTTP_BASIC_PRIVATE_PASSWORD": "{poetry_password}",
    "http_proxy": "{@http_proxy}",
    "https_proxy": "{@https_proxy}",
    "CI_JOB_TOKEN": "{ci_token}",
    "PLAIN": "{plain_variable}",
}
# A command that repeats its arguments and a variable, and passes only with dep 1.
ECHO = "import os, sys; print(sys.argv, os.environ['CI_JOB_TOKEN']); import dep; assert dep.VERSION == '1'"
COMMAND = ("python", "echo.py", "--password", "{argument}", "--api-key={option}", "{@operand}/a?sig={signature}")
# These are the other tools' own. They keep there what they would keep without us.
FOREIGN = ["served/*", "pkgs/*", "*/conda-meta/history", "*.dist-info/direct_url.json"]
FOREIGN += [f"home/.cache/{name}/*" for name in ("pip", "uv", "pypoetry")]


class Spy:
    """Plants the secrets, runs commands, and looks for the secrets after each."""

    def __init__(self, world):
        self.world, self.planted, self.leaks = world, set(), {}
        self.project = world.folder / "cwd"

    def filled(self, text):
        host = self.world.server.url.removeprefix("http://")
        text = str(text).replace("{host}", host).replace("{}", f"http://{host}")
        text = re.sub(r"\{@(\w+)\}", rf"http://user:{{\1}}@{host}", text)
        return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: f"Zq7{found[1].replace('_', '-')}7qZ", text)

    def plant(self, files, folder=None):
        write_files(folder or self.project, {name: self.filled(text) for name, text in files.items()})
        self.planted |= {(folder or self.project) / name for name in files}

    def run(self, *argv, status=0, stdin=None):
        words = [*map(self.filled, argv)]
        process = self.world.outcome(*words) if stdin is None else self.fed(words, stdin)
        said = process.text
        self.search(" ".join(map(str, argv[2:])), said.encode())
        self.search_files()
        assert process.returncode in (status if isinstance(status, tuple) else (status,)), said
        assert "internal error" not in said, said
        return said

    def fed(self, words, text):
        self.plant({"input.txt": text}, self.world.folder)
        return self.world.outcome("sh", "-c", '"$@" < ../input.txt', "sh", *words)

    def unstated(self, command, *arguments, **options):
        """Runs it verbosely, which shows all that a quiet run does."""
        return self.run(sys.executable, "-m", "unstated", *command.split(), "-v", *arguments, **options)

    def both_ways(self, command, *arguments, **options):
        self.unstated(command, "--json", *arguments, **options)
        return self.unstated(command, *arguments, **options)

    def search_files(self):
        for path in self.world.folder.rglob("*"):
            name = path.relative_to(self.world.folder)
            is_foreign = any(fnmatch(str(name), pattern) for pattern in FOREIGN)
            if path.is_file() and not path.is_symlink() and not is_foreign and path not in self.planted:
                self.search(str(name), str(name).encode() + b"\n" + path.read_bytes())

    def search(self, where, data):
        for token in re.findall(rb"Basic ((?:[\w+/=]{4})+)", data):
            data += b"\n" + base64.b64decode(token)
        for line in data.splitlines():
            for found in SECRET.finditer(line):
                excerpt = line[max(0, found.start() - 120) : found.end() + 40].decode(errors="replace")
                self.leaks.setdefault((found[1].decode(), where), excerpt)


@pytest.fixture
def spy(world):
    spy = Spy(world)
    world.wheels("app 1; dep", "dep 1", "dep 2", "extra 1", "setuptools 70")
    make_wheel(world.server.folder / "wheels", "direct 1")
    world.rule("app", 'requires = ["extra"]\n[rule.proof]\ninstall = ["app==1"]\ncheck = "import extra"')
    world.server.dates, world.server.json = {"": "2024-01"}, True
    world.channel.add_python()
    world.channel.add_all("tool 1; python", "app 1; python", "extra 1; python")
    for channel in ("t/{channel_token}/private", "t/{condarc}/private", "conda-forge"):
        shutil.copytree(world.channel.folder, world.server.folder / spy.filled(channel))
    programs = write_files(world.folder, {"bin/.keep": "", "tmp/.keep": ""}) / "bin"
    for name, path in {"uv": program("uv"), "poetry": program("poetry"), "python": sys.executable}.items():
        (programs / name).symlink_to(path)
    spy.plant(SETTINGS, world.folder)
    write_files(spy.project, {"main.py": "import app", "echo.py": ECHO})
    del world.variables["PIP_CONFIG_FILE"], world.variables["PIP_INDEX_URL"]
    world.variables.update({name: spy.filled(value) for name, value in VARIABLES.items()})
    world.variables.update(PATH=f"{programs}:{world.variables['PATH']}", TMPDIR=str(world.folder / "tmp"))
    world.variables.update(UV_PYTHON_DOWNLOADS="never", POETRY_KEYRING_ENABLED="false", PYTHONDONTWRITEBYTECODE="1")
    world.variables.update(PIP_RETRIES="0", UV_HTTP_RETRIES="0")
    return spy


def assert_no_leak(spy):
    report = "\n".join(f"{place} in {where}:\n    {text}" for (place, where), text in spy.leaks.items())
    assert len(spy.leaks) == 0, report


def test_the_search_finds_a_secret_in_output_and_in_a_file(spy):
    code = "import base64; print('{shown}'); open('a', 'wb').write(b'Basic ' + base64.b64encode(b'user:{kept}'))"
    spy.run(sys.executable, "-c", code)
    assert {place for place, _ in spy.leaks} == {"shown", "kept"}


def test_every_command_is_run_here():
    with open(__file__) as file:
        tried = set(re.findall(r'spy\.(?:unstated|both_ways)\("([a-z ]+)"', file.read()))
    assert {" ".join(words) for words, _ in commands_of()} == tried


@pytest.mark.parametrize("kind", PROJECTS)
def test_reading_a_project(spy, kind):
    spy.plant(PROJECTS[kind])
    name = next(iter(PROJECTS[kind]))
    assert "needs extra" in spy.both_ways("lint", status=1)
    assert "extra" in spy.unstated("lint", "--diff", "--unsafe-fixes", status=1)
    for spy.world.server.status in (200, 401):
        spy.unstated("lint", "--solve", "--format=sarif", status=(1, 2))
        spy.unstated("plan", "--json", "-r", name, status=(0, 1, 2))
        spy.unstated("export", "--format=uv", "-r", name, "-o", f"{spy.world.server.status}.toml", status=(0, 1, 2))
    assert_no_leak(spy)


def test_linting_scripts(spy):
    spy.plant(SCRIPTS)
    said = spy.both_ways("lint", *SCRIPTS, status=1)
    assert all(f"--> {name}" in said for name in SCRIPTS), said
    spy.unstated("lint", *SCRIPTS, "--format=github", "--solve", status=1)
    assert "extra" in spy.unstated("lint", *SCRIPTS, "--diff", "--unsafe-fixes", status=1)
    spy.unstated("lint", *SCRIPTS, "--fix", "--unsafe-fixes", status=(0, 1))
    assert spy.filled("{docker_run}") in (spy.project / "Dockerfile").read_text()  # the user's own file keeps its own
    assert_no_leak(spy)


@pytest.mark.parametrize(("name", "text"), MALFORMED)
def test_a_file_that_is_wrong(spy, name, text):
    spy.plant({name: text})
    spy.unstated("lint", status=(0, 1, 2))
    spy.unstated("lint", "--diff", status=(0, 1, 2))
    spy.unstated("plan", "--json", "-r", name, status=(0, 1, 2))
    spy.unstated("setup", "--yes", "--python-version", PYTHON, "--budget=1", status=(1, 2))
    assert_no_leak(spy)


@pytest.mark.parametrize("kind", PROJECTS)
def test_setup(spy, kind):
    spy.plant(PROJECTS[kind])
    options = "--yes", "--python-version", PYTHON, "--date=2024-06-01", "--budget=1"
    spy.world.server.status = 401
    spy.unstated("setup", *options, status=1)
    spy.world.server.status = 200
    spy.unstated("setup", "--dry-run", *options)
    spy.unstated("setup", "--json", "--dockerfile", *options)
    assert list(spy.project.glob("unstated-lock.*")) and (spy.project / "unstated.Dockerfile").exists()
    spy.unstated("setup", *options, "--", *COMMAND, status=(0, 1))
    assert_no_leak(spy)


def test_setup_of_a_project_whose_build_fails(spy):
    code = f"raise SystemExit(str([os.environ.get(name) for name in {[*VARIABLES][:-1]}]))"
    make_sdist(spy.world.index, "native 1", code)
    spy.plant({"requirements.txt": "--index-url {@index}/simple\nnative", "main.py": "import native"})
    assert "native" in spy.both_ways("setup", "--yes", "--python-version", PYTHON, "--budget=1", status=1)
    assert_no_leak(spy)


def test_a_hooked_pip_and_its_environment(spy, newest_pip):
    world, env = spy.world, ("-p", spy.world.env)
    pip = world.venv(*newest_pip, enabled=False) / "bin/python", "-m", "pip", "install"
    spy.unstated("enable", *env)
    make_sdist(
        world.index, "native 1", f"print([os.environ[name] for name in {[*VARIABLES][:-1]}])\nos.environ['FIXED']"
    )
    world.rule("native", 'build.env.ANY = "1"')
    assert "To retry" in spy.run(*pip, "-i", "{@pip_argument}/simple", "app", "native", status=1)
    spy.both_ways("doctor", *env, status=1)
    spy.both_ways("fix", "--yes", *env, status=1)
    world.variables["FIXED"] = "1"
    spy.unstated("fix", "--yes", *env)
    world.server.status = 401
    spy.unstated("fix", "--yes", "--json", *env, "--", *COMMAND, status=1)
    world.server.status = 200
    spy.unstated("fix", "--yes", "--print-rule", *env, "--", *COMMAND)
    spy.unstated("fix", "--undo", "--json", *env)
    assert "native" in spy.both_ways("history", *env)
    spy.unstated("history", "1", *env)
    spy.unstated("doctor", "--report", *env, status=(0, 1))
    spy.unstated("rollback", "--yes", "1", *env)
    spy.unstated("rollback", "--yes", "--json", *env, status=(0, 1))
    spy.unstated("disable", *env)
    assert_no_leak(spy)


def test_the_conda_plugin(spy):
    create = *spy.world.conda_argv, "create", "-y", "-p", spy.world.env
    spy.world.rule("tool", 'requires = ["absent"]')
    assert "tool-rule" in spy.run(*create, "-c", "{@conda_argument}/conda-forge", "tool", status=(0, 1))
    assert "app-rule" in spy.run(*create, "app")
    spy.both_ways("doctor", "-p", spy.world.env, status=(0, 1))
    assert_no_leak(spy)


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_exec_and_fix_in_a_project(spy, tool):
    spy.plant(PROJECTS[tool])
    install = (tool, "sync" if tool == "uv" else "install", "-q")
    spy.run(*install)
    spy.planted.add(spy.project / f"{tool}.lock")  # the tool's own, with whatever it puts there
    spy.leaks.clear()
    assert "extra" in spy.unstated("fix", "--dry-run")
    spy.world.server.status = 401
    spy.unstated("fix", "--yes", "--json", status=1)
    spy.world.server.status = 200
    spy.unstated("fix", "--yes")
    spy.unstated("fix", "--undo")
    assert "app-rule" in spy.unstated("exec", "--yes", "--", *install)
    assert_no_leak(spy)


def test_exec_of_uv_pip(spy):
    spy.run("uv", "venv", "--python", sys.executable)
    install = "--", "uv", "pip", "install", "--default-index", "{@uv_argument}/simple", "app"
    spy.world.server.status = 401
    spy.unstated("exec", *install, status=(1, 2))
    spy.world.server.status = 200
    assert "app-rule" in spy.unstated("exec", *install)
    spy.unstated("exec", "--", "absent-tool", *COMMAND[2:], status=2)
    assert_no_leak(spy)


def test_rules_update(spy):
    path = spy.world.server.folder / "conda_unstated-9-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("conda_unstated-9.dist-info/METADATA", "")
        wheel.write(spy.world.rules / "app.toml", "unstated/metadata/rules/app.toml")
        for name in ("providers.toml", "names.toml", "modules.toml"):
            wheel.write(METADATA / name, f"unstated/metadata/{name}")
    address = f"{{@bundle}}/{path.name}?private_token={{bundle_query}}"
    assert "To trust" in spy.both_ways("rules update", address, status=1)
    spy.unstated("rules update", f"{address}#sha256=00", status=1)
    spy.unstated("rules update", address.replace(path.name, "absent.whl"), status=1)
    spy.unstated("rules update", address.replace(path.name, WHEEL), status=2)
    spy.unstated("rules update", "--rollback", address, status=2)
    spy.world.variables["UNSTATED_RULES_SOURCE"] = spy.filled(address)
    assert "are in force" in spy.unstated("rules update", "--yes")
    assert_no_leak(spy)


def test_the_other_commands_and_bad_usage(spy):
    spec = f"direct @ {{@spec}}/{WHEEL}?token={{spec_query}}"
    spy.both_ways("plan", spec, "app", status=(0, 2))
    spy.unstated("plan", "{}/t/{spec_channel}/private::tool", "--installer=conda", status=(0, 2))
    spy.unstated("plan", "--unknown={@unknown}", "--password", "{unknown_option}", status=2)
    spy.unstated("plan", "--cuda=12.4", "torch==2.14.1+cu126", status=(0, 1))
    for kind in ("constraints", "pixi", "environment", "channel"):
        channel = "--channel={}/t/{channel_token}/private"
        spy.unstated("export", f"--format={kind}", "--json", channel, f"--output={kind}", "app")
    spy.both_ways("explain", "{@subject}/a", status=(1, 2))
    log = "ERROR: {@log}/simple\nModuleNotFoundError: No module named 'six' (token in {}/a?token={log_query})"
    spy.both_ways("explain", "-", stdin=log, status=(0, 1))
    spy.unstated("rules list", "--json")
    spy.unstated("rules check")
    spy.unstated("completion", "bash")
    spy.world.server.status = 401
    spy.unstated("rules prove", "--json", "--uv", status=1)
    spy.world.server.status = 200
    spy.unstated("rules prove", "--record", "--uv", status=(0, 1))
    assert_no_leak(spy)
