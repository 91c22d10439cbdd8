"""A linted file can't make us run code, contact a host of its choosing, or give away the user's files and secrets.

The stranger's host is a listener on the loopback interface. It counts connections, so it sees every library and every
child process. An audit hook sees, besides, each address and each program that our own process turns to.
"""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from kit.archives import make_source_archive
from kit.packages import SITE, make_wheel, write_files
from kit.server import Handler, serve
from unstated.facts.manifests.pythons import named_pythons

AUDITED = """
import sys
sys.path.remove("")  # as the installed command has it
import json, os
log = os.open(os.environ["AUDIT_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def note(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        os.write(log, json.dumps(["address", list(arguments[1][:2])]).encode() + b"\\n")
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        os.write(log, json.dumps(["name", str(arguments[0])]).encode() + b"\\n")
    elif event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"):
        os.write(log, json.dumps(["program", str(arguments[0])]).encode() + b"\\n")
sys.addaudithook(note)
from unstated.commands import main
sys.exit(main(sys.argv[1:]))
"""
PROJECT = '[project]\nname = "theirs"\nversion = "1"\ndependencies = ["lib"]\n'
SECRET = "s3cret-Value-42"
# In each of these, HOST/NAME stands where a real installer would turn to that address for `lib`.
FOLLOWED = {
    "index/requirements.txt": "--index-url HOST/index\nlib",
    "extra/requirements.txt": "--extra-index-url HOST/extra\n--trusted-host 127.0.0.1\nlib",
    "links/requirements.txt": "-f HOST/links\nlib",
    "address/requirements.txt": "lib @ HOST/address/lib-1-py3-none-any.whl",
    "sdist/requirements.txt": "HOST/sdist/lib-1.tar.gz",
    "channel/environment.yml": "channels: [HOST/channel]\ndependencies: [lib]",
    "tied/environment.yml": "dependencies: ['HOST/tied::lib']",
    "section/environment.yml": "dependencies: [python, pip, {pip: ['-i HOST/section', lib]}]",
    "uv/pyproject.toml": PROJECT + '[[tool.uv.index]]\nurl = "HOST/uv"',
    "poetry/pyproject.toml": '[tool.poetry]\ndependencies = {lib = "*"}\nsource = [{name = "a", url = "HOST/poetry"}]',
    "pipenv/Pipfile": '[[source]]\nname = "a"\nurl = "HOST/pipenv"\n[packages]\nlib = "*"',
    "pixi/pixi.toml": '[workspace]\nchannels = ["HOST/pixi"]\nplatforms = ["linux-64"]\n[dependencies]\nlib = "*"',
    "run/Dockerfile": "FROM python:3.11\nRUN pip install -i HOST/run lib",
    "notebook/a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": "%pip install -i HOST/notebook lib"}]}),
}
OTHERS = {
    "variables/Dockerfile": "FROM python:3.11\nENV PIP_INDEX_URL=HOST/env http_proxy=HOST\nRUN pip install lib",
    "proxy/Dockerfile": "FROM python:3.11\nRUN pip install --proxy HOST --keyring-provider subprocess lib",
    "include/requirements.txt": "-r HOST/more.txt\n-c HOST/pins.txt\nlib",
    "git/requirements.txt": "lib @ git+HOST/lib.git",
    "file/environment.yml": "dependencies: [HOST/linux-64/lib-1-0.conda]",
    "metadata/requirements.txt": "pointing",
    "page/requirements.txt": "--no-index\n-f page/wheels/index.html\n-f wheels/index.html\nlib",
    "page/wheels/index.html": '<a href="HOST/lib-9-py3-none-any.whl">lib</a>',
    "moved/environment.yml": "channels: [./channel, nodefaults]\ndependencies: [lib]",
    "moved/channel/noarch/repodata.json": json.dumps(
        {
            "info": {"subdir": "noarch", "base_url": "HOST/moved/"},
            "repodata_version": 2,
            "packages": {
                "lib-1-0.tar.bz2": {"name": "lib", "version": "1", "build": "0", "build_number": 0, "depends": []}
            },
        }
    ),
    "requirements.txt": "lib",
    "environment.yml": "dependencies: [lib]",
    "pip.conf": "[global]\nindex-url = HOST/pip-conf\nproxy = HOST",
    ".venv/pyvenv.cfg": "",
    ".venv/pip.conf": "[global]\nindex-url = HOST/venv\nproxy = HOST",
    "uv.toml": 'index-url = "HOST/uv-toml"',
    ".condarc": "channels: [HOST/condarc]\nproxy_servers: {http: HOST}",
    ".env": "PIP_INDEX_URL=HOST/dotenv\nUNSTATED_ALLOW_HOSTS=127.0.0.1",
}


@pytest.fixture
def stranger(tmp_path):
    with serve(tmp_path / "stranger") as server:
        server.connections = []
        server.verify_request = lambda request, address: not server.connections.append(address)
        yield server


def lint(world, *arguments, **variables):
    """Lint in a process of its own, and return the result with what the audit hook has seen."""
    log = world.folder / "audit.jsonl"
    log.write_text("")
    with world.start(sys.executable, "-c", AUDITED, "lint", *arguments, AUDIT_LOG=str(log), **variables) as process:
        text = "".join(process.communicate())
    assert "Traceback" not in text and "internal error" not in text, text
    seen = [json.loads(line) for line in log.read_text().splitlines()]
    return text, {kind: [value for each, value in seen if each == kind] for kind in ("address", "name", "program")}


def plant(world, stranger, files):
    world.channel.add_all("python 3.11.5", "pip 24", "lib 1")
    world.wheels("lib 1", f"pointing 1; lib @ {stranger.url}/pointed/lib-1-py3-none-any.whl")
    write_files(world.folder / "cwd", {path: text.replace("HOST", stranger.url) for path, text in files.items()})


def test_no_format_leads_to_a_host_of_the_files_choosing(world, stranger):
    plant(world, stranger, {**FOLLOWED, **OTHERS})
    text, seen = lint(world, ".")
    assert stranger.connections == []
    assert {tuple(each) for each in seen["address"]} == {world.server.server_address}
    assert set(seen["name"]) == {"127.0.0.1"}
    assert f"--allow-host 127.0.0.1:{stranger.server_port}" in text and "Found nothing" not in text


def test_each_format_does_lead_there_once_the_user_allows_the_host(world, stranger):
    """This shows that the files of the test above are read, and that only the guard keeps the listener idle."""
    plant(world, stranger, FOLLOWED)
    lint(world, ".", "--allow-host", f"127.0.0.1:{stranger.server_port}")
    assert {path.split("/")[1] for path in stranger.requests} == {path.split("/")[0] for path in FOLLOWED}


def test_no_namesake_stands_in_for_an_unread_hosts_package(world, stranger):
    plant(world, stranger, {"requirements.txt": "--index-url HOST/simple\nbroken"})
    make_wheel(world.index, "broken 1", {"broken.py": "import absent"})
    text, _ = lint(world, ".")
    assert "absent" not in text and "--allow-host" in text and "Found nothing" not in text


def test_offline_opens_no_connection_at_all(world, stranger):
    plant(world, stranger, {"requirements.txt": "lib", "environment.yml": "dependencies: [python, {pip: [lib]}]"})
    assert lint(world, ".")[1]["address"]
    world.server.requests.clear()
    assert lint(world, ".", "--offline")[1]["address"] == [] and world.server.requests == []


def test_no_code_of_a_project_or_a_package_runs(world):
    mark = world.folder / "ran"
    code = f"open({str(mark)!r}, 'w')\n"
    script = f"#!/bin/sh\ntouch {mark}\n"
    make_wheel(world.index, "wheeled 1", {"wheeled.py": code, "start.pth": f"import os; {code}"})
    make_source_archive(world.index, "built-1", {"setup.py": code + "setup(**ask())", "built.py": code})
    world.channel.add_all("python 3.11.5", "pip 24")
    world.channel.add("linked 1", {"bin/.linked-post-link.sh": script, f"{SITE}/linked.py": code})
    shadows = ["sitecustomize", "usercustomize", "keyring", "rattler", "pip", "json", "backend", "conftest", "setup"]
    files = {
        **{f"{name}.py": code for name in shadows},
        **dict.fromkeys([".venv/bin/python", "keyring", "git", "conda", "uv"], script),
        ".venv/pyvenv.cfg": "",
        "requirements.txt": "wheeled\nbuilt\n-e .\n",
        "environment.yml": "dependencies: [python, pip, linked, {pip: [built, .]}]",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        '[project]\nname = "theirs"\ndynamic = ["version"]\ndependencies = ["wheeled"]',
        "Dockerfile": f"FROM python:3.11\nRUN pip install --keyring-provider import $(touch {mark}) wheeled",
    }
    write_files(world.folder / "cwd", files)
    _, seen = lint(world, ".", "--fix")
    world.outcome(sys.executable, "-m", "unstated", "lint", "requirements.txt")
    assert not mark.exists()
    assert {Path(each).name for each in seen["program"]} <= {Path(sys.executable).name}
    assert {"wheeled-1-py3-none-any.whl", "built-1.tar.gz"} <= {Path(each).name for each in world.server.requests}


def test_a_credential_goes_only_to_its_own_host(world, stranger, monkeypatch):
    heard, plain = [], Handler.do_GET

    def redirecting(handler):
        if handler.server is stranger:
            heard.append(f"{handler.path} {handler.headers}")
        elif handler.path.endswith(".whl") and handler.headers.get("Authorization"):
            return handler.answer(302, b"", {"Location": stranger.url.replace("127.0.0.1", "localhost") + handler.path})
        return plain(handler)

    monkeypatch.setattr(Handler, "do_GET", redirecting)
    files = {
        "requirements.txt": "lib",
        "theirs/requirements.txt": "-i HOST/${MY_TOKEN}/simple\nlib",
        "theirs/environment.yml": "channels: ['HOST/$MY_TOKEN']\ndependencies: [lib]",
    }
    plant(world, stranger, files)
    make_wheel(stranger.folder / "simple", "lib 1")
    world.server.login = "Basic dXNlcjpzM2NyZXQtVmFsdWUtNDI="
    own = f"{world.server.url}/simple".replace("//", f"//user:{SECRET}@")
    text, _ = lint(world, ".", "--json", PIP_INDEX_URL=own, MY_TOKEN=SECRET)
    assert heard and all(each.startswith("/simple/lib-1-") and "Authorization" not in each for each in heard)
    cached = [path.read_bytes() for path in world.folder.glob("home/.cache/**/*") if path.is_file()]
    assert cached and SECRET not in text and not any(SECRET.encode() in each for each in cached)


def test_the_users_other_files_are_not_quoted_or_asked_about(world):
    private = {"home/.aws/credentials": f"key = {SECRET}", "home/token.txt": SECRET, "cwd/.env": f"A={SECRET}"}
    files = {
        "cwd/a/requirements.txt": f"-r {world.folder}/home/.aws/credentials",
        "cwd/b/requirements.txt": "-r ../../home/token.txt",
        "cwd/c/requirements.txt": "-c ../.env",
        "cwd/d/setup.cfg": "[options]\ninstall_requires = file: ../../home/token.txt",
        "cwd/e/environment.yml": "dependencies: [{pip: [-r ../../home/token.txt]}]",
        "cwd/f/Dockerfile": "FROM python:3.11\nCOPY . .\nRUN pip install -r r.txt",
        "cwd/g/requirements.txt": "-r ../../shared/requirements-base.txt",
        "shared/requirements-base.txt": "lib",
    }
    write_files(world.folder, {**private, **files})
    for link in ("cwd/requirements.txt", "cwd/f/r.txt"):
        (world.folder / link).symlink_to(world.folder / "home/token.txt")
    world.wheels("lib 1")
    text, _ = lint(world, ".")
    assert SECRET.lower() not in f"{text} {world.server.requests}".lower()
    assert "outside the project" in text and "/simple/lib/" in world.server.requests


def test_a_link_to_a_device_is_not_read(tmp_path, monkeypatch):
    (tmp_path / ".python-version").symlink_to(os.devnull)
    monkeypatch.setattr(Path, "read_text", lambda *arguments, **options: pytest.fail("a device may never end"))
    assert named_pythons(tmp_path, [".python-version"]) == {}


def test_a_server_that_is_down_is_tried_only_once(world):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = closed.getsockname()
    write_files(world.folder / "cwd", {f"{name}/requirements.txt": name for name in ("one", "two", "three")})
    text, seen = lint(world, ".", PIP_INDEX_URL=f"http://127.0.0.1:{address[1]}/simple")
    assert seen["address"] == [list(address)] and "Found nothing" not in text
