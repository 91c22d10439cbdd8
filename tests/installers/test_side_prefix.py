"""A plain venv gets libraries, headers and programs from a conda channel."""

import json
import os
import pty
import shutil
import signal
import time

import pytest

from kit.libraries import make_library
from kit.packages import Channel, make_sdist, make_wheel, write_files
from unstated.installers.rattler.channels import connection, name_of, user_channels

AUTO = {"UNSTATED_SYSTEM": "auto"}
PROVIDERS = """
"libbar.so.0" = { kind = "library", conda = "bar", apt = "libbar0" }
"bar.h" = { kind = "header", conda = "bar", apt = "libbar-dev" }
barify = { kind = "program", conda = "bar-tools", apt = "barify" }
"""
OPENS = "import ctypes, ctypes.util; ANSWER = ctypes.CDLL(ctypes.util.find_library('bar') or 'absent').bar()"
RUNS = "import subprocess\ndef run(): return subprocess.check_output(['barify'], text=True).strip()"
COMPILES = """
import subprocess
flags = f"{os.environ.get('CPPFLAGS', '')} {os.environ.get('LDFLAGS', '')}"
source = b'#include <bar.h>\\nint twice() { return 2 * bar(); }'
subprocess.run(f"cc -shared -fPIC -xc - {flags} -lbar -o made.so", shell=True, check=True, input=source)
files = {"built/made.so": open("made.so", "rb").read()}
"""


def offer(channel, folder):
    """libbar needs a newer libdep than the host's."""
    dep = make_library(folder / "new/libdep.so.1", code="int dep() { return 21; }")
    bar = make_library(
        folder / "libbar.so.0", [dep], "-Wl,-rpath,$ORIGIN", code="int dep(); int bar() { return dep(); }"
    )
    files = {
        "lib/libbar.so.0": bar.read_bytes(),
        "lib/libbar.so": bar.relative_to(folder),
        "include/bar.h": "int bar();",
    }
    channel.add("bar 1; dep", files)
    channel.add("dep 1", {"lib/libdep.so.1": dep.read_bytes()})
    tools = {"bin/barify": "#!/bin/sh\necho $BAR_DATA; helper", "bin/helper": "#!/bin/sh\necho helped"}
    channel.add("bar-tools 1", {**tools, "etc/conda/activate.d/bar.sh": 'export BAR_DATA="$CONDA_PREFIX/data"'})


@pytest.fixture
def venv(venv):
    offer(venv.channel, venv.folder)
    venv.providers(PROVIDERS)
    for name, code, need in (("lib", OPENS, "libbar.so.0"), ("twin", OPENS, "libbar.so.0"), ("tool", RUNS, "barify")):
        make_wheel(venv.index, f"{name} 1", {f"{name}/__init__.py": code})
        venv.rule(name, f'needs = ["{need}"]')
    venv.side = venv.env / "share/unstated/system"
    return venv


def works(world, env=None):
    return world.python("import lib; print(lib.ANSWER)", env=env) == "21"


def test_a_library_is_shared_outlasts_the_cache_and_goes_with_its_last_user(venv, newest_pip):
    other = venv.venv(*newest_pip, env=venv.folder / "other")
    for env in (venv.env, other):
        assert "warning" not in venv.pip("install", "lib", env=env, **AUTO).stderr
    assert len({next(env.glob("share/**/libbar.so.0")).stat().st_ino for env in (venv.env, other)}) == 1
    shutil.rmtree(venv.folder / "home/.cache")
    shutil.rmtree(venv.channel.folder)
    venv.pip("install", "twin")
    venv.unstated("doctor", "-p", venv.env)
    assert works(venv) and json.loads((venv.side.parent / "journal.json").read_text())["system"]["bar-lib"]["users"]
    venv.pip("uninstall", "-y", "lib")
    venv.python("import twin")
    venv.pip("uninstall", "-y", "twin")
    assert not venv.side.exists() and not (venv.side.parent / "journal.json").exists()


def test_the_hosts_library_of_the_same_name_stays_apart(venv):
    host = make_library(venv.folder / "host/libdep.so.1", code="int old() { return 1; }")
    venv.variables["LD_LIBRARY_PATH"] = str(host.parent)
    venv.pip("install", "lib", **AUTO)
    hosts = "import ctypes; assert ctypes.CDLL('libdep.so.1').old() == 1"
    for code in (f"{hosts}; import lib", f"import lib; {hosts}"):
        assert venv.python(f"{code}; print(lib.ANSWER)") == "21"


def test_a_program_alone_is_shown_and_sees_its_own_prefix(venv):
    venv.pip("install", "tool", **AUTO)
    shown = venv.python("import tool, shutil; print(tool.run(), shutil.which('helper'))")
    assert shown.split() == [f"{venv.side}/bar-tools/data", "helped", "None"]
    assert venv.python("import shutil; print(shutil.which('barify'))") == "None"


def test_a_program_comes_with_those_that_the_table_puts_beside_it(venv):
    venv.providers(PROVIDERS.replace('apt = "barify"', 'apt = "barify", beside = ["helper", "absent"]'))
    venv.pip("install", "tool", **AUTO)
    assert venv.python("import tool, os; os.system('helper')") == "helped"


def test_what_the_host_has_comes_first(venv):
    host = write_files(venv.folder / "host", {"barify": "#!/bin/sh\necho host"})
    venv.pip("install", "tool", PATH=f"{host}:{venv.variables['PATH']}", **AUTO)
    assert not venv.side.exists()


def test_with_no_rule(venv):
    (venv.rules / "twin.toml").unlink()
    venv.pip("install", "lib", **AUTO)
    venv.pip("install", "twin", **AUTO)
    venv.pip("uninstall", "-y", "lib")
    venv.python("import twin")


def test_a_header_is_for_that_one_build(venv):
    make_sdist(venv.index, "built 1", COMPILES)
    venv.rule("built", 'build.needs = ["bar.h"]')
    said = venv.pip("install", "built", status=1).stderr
    assert "apt-get install libbar-dev" in said and venv.pip_packages() == {}
    venv.run("sh", "-c", said.partition("into this environment: ")[2].splitlines()[0])
    assert venv.python("import built, ctypes; print(ctypes.CDLL(built.__path__[0] + '/made.so').twice())") == "42"
    venv.pip("uninstall", "-y", "built")
    assert not venv.side.exists()


def test_without_consent_the_command_is_given_and_can_be_undone(venv):
    said = venv.pip("install", "lib").stderr
    assert "apt-get install libbar0" in said and "unstated fix --yes" in said
    assert "unstated fix --yes" in venv.unstated("doctor", "-p", venv.env, status=1).stdout
    venv.unstated("fix", "-p", venv.env, status=1)
    assert "would take bar" in venv.unstated("fix", "-p", venv.env, "--dry-run").stderr and not venv.side.exists()
    venv.unstated("fix", "-p", venv.env, "--yes")
    assert works(venv)
    venv.unstated("fix", "-p", venv.env, "--undo")
    assert not venv.side.exists()


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked_with_the_size(venv, answer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    venv.process_options = {"stdin": terminal, "stderr": terminal}
    with venv.start(venv.env / "bin/python", "-m", "pip", "install", "lib") as process:
        process.communicate()
    assert "Take bar from conda-forge (2 packages, under 1 MB to download)?" in os.read(keyboard, 1 << 16).decode()
    os.close(keyboard), os.close(terminal)
    assert venv.side.exists() == (answer == "y")


@pytest.mark.parametrize("how", ["never", "--no-index", "CONDA_OFFLINE", "condarc"])
def test_offline_modes_never_reach_out(venv, how):
    offer(Channel(venv.server.folder / "channel"), venv.folder)
    condarc = {"channels": [f"{venv.server.url}/channel"], "offline": how == "condarc"}
    write_files(venv.folder, {"home/.condarc": json.dumps(condarc)})
    variables = {"never": {"UNSTATED_SYSTEM": "never"}, "CONDA_OFFLINE": {how: "true"}}.get(how, {})
    options = ["--no-index", "-f", venv.index] if how == "--no-index" else []
    said = venv.pip("install", "lib", *options, **{**AUTO, **variables}).stderr
    assert "libbar0" in said and "With no root" not in said
    assert not [path for path in venv.server.requests if path.startswith("/channel")]


@pytest.mark.parametrize("mishap", ["dead channel", "cut package", "kill"])
def test_a_mishap_leaves_nothing_behind(venv, mishap):
    venv.pip("install", "lib")
    sound, fix = (
        shutil.copytree(venv.channel.folder, venv.folder / "sound", symlinks=True),
        ["fix", "--yes", "-p", venv.env],
    )
    if mishap == "kill":
        venv.channel.add("bar 2", {"bin/.bar-post-link.sh": f"#!/bin/sh\ntouch {venv.folder}/begun; sleep 60"})
        with venv.start(*venv.conda_argv[:2], "unstated", *fix) as process:
            while not (venv.folder / "begun").exists() and process.poll() is None:
                time.sleep(0.1)
            process.send_signal(signal.SIGKILL)
        assert "libbar.so.0" in venv.unstated("doctor", "-p", venv.env, status=1).stdout
    else:
        for path in venv.channel.folder.glob("*/repodata.json" if mishap == "dead channel" else "*/bar-1*"):
            path.write_bytes(path.read_bytes()[:40])
        failure = "could not read" if mishap == "dead channel" else "could not take bar from"
        assert f"{failure} {venv.channel.folder.as_uri()}: " in venv.unstated(*fix, status=1).stderr
        assert not venv.side.exists() and not (venv.side.parent / "journal.json").exists()
    shutil.rmtree(venv.channel.folder)
    shutil.copytree(sound, venv.channel.folder)
    venv.unstated(*fix)
    assert works(venv)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".condarc": "channels: [defaults]"}, ["conda-forge"]),
        (
            {".condarc": "channels: [bioconda]\nchannel_alias: https://m.test/c/"},
            ["https://m.test/c/bioconda", "https://m.test/c/conda-forge"],
        ),
        ({".condarc": "\ufeffchannels:\r\n- https://m.test/own\r\n- defaults\r\n"}, ["https://m.test/own"]),
        ({".mambarc": "mirrored_channels: {conda-forge: [https://m.test/a]}"}, ["https://m.test/a"]),
        (
            {".pixi/config.toml": '[mirrors]\n"https://any.test/conda-forge" = ["https://m.test/p"]'},
            ["https://m.test/p"],
        ),
        ({".config/unstated/config.toml": 'mirrors.conda-forge = "https://m.test/u"'}, ["https://m.test/u"]),
    ],
)
def test_the_users_own_channels(world, book_of, monkeypatch, files, expected):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    write_files(world.folder / "home", {".condarc": "proxy_servers: {https: http://proxy.test}", **files})
    assert [name_of(channel.address) for channel in user_channels(book_of().settings)] == expected
    assert connection().variables == ({} if ".condarc" in files else {"https_proxy": "http://proxy.test"})


def test_a_keg_only_formula_meets_the_need(venv):
    venv.providers(PROVIDERS.replace('apt = "', 'brew = "bar", apt = "'))
    keg = write_files(venv.folder / "brew/opt/bar", {"bin/barify": "#!/bin/sh\necho keg"})
    make_library(keg / "lib/libbar.so.0", code="int bar() { return 21; }")
    make_sdist(venv.index, "built 1", "import shutil; seen = shutil.which('barify')")
    venv.rule("built", 'build.needs = ["barify"]')
    venv.pip("install", "built", "lib", HOMEBREW_PREFIX=str(venv.folder / "brew"))
    assert works(venv) and venv.python("import built; print(built.SEEN)") == str(keg / "bin/barify")
