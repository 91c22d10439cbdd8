"""A wheelhouse is saved beside an environment, and sets up a copy of the project with no index, channel or cache."""

import json
import platform
import shutil

import pytest

from kit.libraries import make_library
from kit.packages import make_sdist, make_wheel, source_files, write_files
from kit.setups import project, setup, with_an_index
from unstated.base.errors import InputError, NewerFormatError
from unstated.base.storage import sha256_of
from unstated.facts.machine.host import host_platform
from unstated.workflows.setup.wheelhouse.contents import Contents, begin, finish, open_wheelhouse


@pytest.fixture
def world(world):
    return with_an_index(world)


def move_to_a_node(world, *, with_lock=True):
    """Leave only the project's files and the wheelhouse, at other paths, and return the wheelhouse."""
    node = world.folder / "a node"
    ignored = shutil.ignore_patterns(".venv", ".git", *([] if with_lock else ["unstated-lock.*"]))
    shutil.copytree(world.project, node / "project", ignore=ignored)
    house = (world.folder / "house").rename(node / "house")
    for folder in (world.project, world.index, world.channel.folder, world.folder / "home" / ".cache"):
        shutil.rmtree(folder)
    world.project = world.process_options["cwd"] = node / "project"
    world.venv_path = world.project / ".venv"
    del world.variables["UV"]
    world.server.requests.clear()
    return house


def test_a_node_gets_wheels_builds_git_packages_and_its_own_build_with_no_source(world):
    script = {"built-1.data/scripts/tool": "#!python\nimport built; print(built.SEEN)"}
    make_sdist(world.index, "built 1", f"seen = 'at home'\nfiles = {script!r}")
    world.wheels("builder 1", "asked 1")
    repository = write_files(world.folder / "repository", source_files("cloned 1", "seen = 'git'"))
    for command in ("init -q", "add -A", "-c user.name=n -c user.email=n@example.org commit -qm x"):
        world.run("git", "-C", repository, *command.split())
    own = source_files("own 1", "import builder, asked", ["builder"])
    own["backend.py"] += "def get_requires_for_build_editable(config_settings=None): return ['asked']\n"
    index = world.variables["PIP_INDEX_URL"].replace("//", "//me:${TOKEN}@")
    listed = f"--index-url {index}\nlib\nbuilt\ncloned @ git+{repository.as_uri()}\n-e ."
    project(world, {**own, "requirements.txt": listed, "main.py": "import lib, built, cloned"})
    first = setup(world, "--wheelhouse", "../house", TOKEN="very-secret-token")
    locked = world.lock.read_bytes()
    shutil.rmtree(repository)
    house = move_to_a_node(world, with_lock=False)
    assert not [path for path in house.rglob("*.*") if b"very-secret-token" in path.read_bytes()]
    (house / "bin" / "uv").chmod(0o644)
    (world.folder / "builds").write_text("")

    there = setup(world, "--wheelhouse", house, "--", "tool")
    assert there["has"] == first["has"] and there["verified"] == "command" and there["wheelhouse"] == str(house)
    assert world.server.requests == [] and world.builds() == ["own"]
    assert (world.project / "unstated-lock.txt").read_bytes() == locked
    assert str(world.venv_path) in world.pip("--version", env=world.venv_path).stdout
    assert "saved without ipykernel" in setup(world, "--wheelhouse", house, "--kernel", status=2)["error"]
    write_files(world.project, {"requirements.txt": f"{listed}\nsix"})
    assert "other requirements" in setup(world, "--wheelhouse", house, status=2)["error"]


def test_a_node_gets_a_conda_environment(world):
    world.channel.add_python()
    world.channel.add("dep 1; python")
    project(world, {"environment.yml": "dependencies:\n- dep\n- pip: [lib]", "main.py": "import dep, lib"})
    first = setup(world, "--wheelhouse", "../house")
    house = move_to_a_node(world)
    there = setup(world, "--wheelhouse", house)
    assert there["has"] == first["has"] and there["verified"] == "imports" and world.server.requests == []
    assert setup(world, "--check", "--wheelhouse", house)["checks"][-1]["subject"] == "the wheelhouse"
    lock = world.project / "unstated-lock.yml"
    lock.write_text(lock.read_text().replace("lib==1", "lib==2"))
    assert "is not the lock that" in setup(world, "--wheelhouse", house, status=2)["error"]


README = """# Install
For the CPU:
```
pip install lib==1
```
With CUDA 12.1:
```
pip install lib==2
```
Then:
```
sudo apt-get install barify
cd native && python setup.py build_ext --inplace
```
"""
# It stands for a build that compiles, and needs the supplied program to do so.
NATIVE = """import subprocess
if False:
    from setuptools import Extension, setup
    setup(ext_modules=[Extension("fast", ["fast.c"])])
open("made.txt", "w").write(subprocess.check_output(["barify"], text=True))
"""


def test_a_node_with_a_gpu_gets_the_instructions_packages_programs_and_builds(world):
    world.providers('barify = { kind = "program", conda = "bar-tools", apt = "barify" }')
    world.channel.add("bar-tools 1", {"bin/barify": "#!/bin/sh\nprintf bar"})
    native = {"native/setup.py": NATIVE, "native/fast.c": "", ".gitignore": "made.txt"}
    project(world, {"README.md": README, "main.py": "import lib", **native})
    first = setup(world, "--wheelhouse", "../house", UNSTATED_CUDA="none")
    assert first["has"]["lib"] == "1" and "a compiler" in first["notes"][-1]
    (world.project / "native/made.txt").unlink()
    house = move_to_a_node(world)
    node = {"UNSTATED_CUDA": "12.4"}
    there = setup(world, "--wheelhouse", house, **node)
    assert there["has"] == first["has"] and world.server.requests == []
    assert (world.project / "native/made.txt").read_text() == "bar"

    setup(world, "--check", "--wheelhouse", house, **node)
    write_files(world.project, {"native/fast.c": "int x;"})
    shutil.rmtree(world.venv_path / "share/unstated/system")
    [problem] = setup(world, "--check", "--wheelhouse", house, status=1, **node)["problems"]
    assert "it lacks barify" in problem and "fast.c has changed" in problem


LINKS = """
import subprocess
flags = f"{os.environ.get('CPPFLAGS', '')} {os.environ.get('LDFLAGS', '')}"
source = b'#include <bar.h>\\nint twice() { return 2 * bar(); }'
subprocess.run(f"cc -shared -fPIC -xc - {flags} -lbar -o made.so", shell=True, check=True, input=source)
files = {"built/made.so": open("made.so", "rb").read()}
"""


def test_a_node_gets_the_library_that_a_saved_build_links_to(world):
    bar = make_library(world.folder / "libbar.so.0", code="int bar() { return 21; }").read_bytes()
    world.channel.add("bar 1", {"lib/libbar.so.0": bar, "lib/libbar.so": bar, "include/bar.h": "int bar();"})
    world.providers('"bar.h" = { kind = "header", conda = "bar", apt = "libbar-dev" }')
    make_sdist(world.index, "built 1", LINKS)
    world.rule("built", 'build.needs = ["bar.h"]')
    project(world, {"requirements.txt": "built", "main.py": "import built"})
    setup(world, "--wheelhouse", "../house")
    setup(world, "--wheelhouse", move_to_a_node(world))
    twice = "import built, ctypes; print(ctypes.CDLL(built.__path__[0] + '/made.so').twice())"
    assert world.python(twice, env=world.venv_path) == "42" and world.builds() == ["built"]


def test_newest_renews_a_wheelhouse_and_keeps_the_users_files(world):
    project(world, {"requirements.txt": "lib", "main.py": "import lib"})
    house = world.folder / "house"
    setup(world, "--wheelhouse", house)
    write_files(house, {"wheels/mine.txt": ""})
    setup(world, "--wheelhouse", house, "--newest")
    assert sorted(path.name[:5] for path in (house / "wheels").glob("[lm]*")) == ["lib-3", "mine."]


@pytest.fixture
def house(tmp_path):
    folder = write_files(tmp_path / "house", {"unstated-lock.txt": "lib==1"})
    make_wheel(folder / "wheels", "lib 1")
    files = {path.relative_to(folder).as_posix(): sha256_of(path) for path in folder.rglob("*.*")}
    finish(folder, Contents(host_platform(), "", "r", "unstated-lock.txt", ["lib==1"], [], [], [], files), None)
    open_wheelhouse(folder).verify()
    return folder


@pytest.mark.parametrize(
    ("fields", "error", "said"),
    [
        ({"platform": "linux-s390x"}, InputError, "is for linux-s390x"),
        ({"glibc": "9.0"}, InputError, f"needs glibc 9.0, and this machine has .*{platform.libc_ver()[1]}"),
        ({"format": 2}, NewerFormatError, "newer unstated"),
        ({"pip": "lib==1"}, InputError, "damaged: its field pip"),
        ({"files": {"../x": "0"}}, InputError, "lies outside"),
        ({"files": {"unstated-lock.txt": "0", "gone": "0"}}, InputError, "does not have its hash.*gone is missing"),
    ],
)
def test_a_wheelhouse_that_will_not_do_is_refused(house, fields, error, said):
    index = house / "unstated-wheelhouse.json"
    index.write_text(json.dumps({**json.loads(index.read_text()), **fields}))
    with pytest.raises(error, match=said):
        open_wheelhouse(house).verify()


def test_only_a_new_or_unfinished_folder_is_saved_into(tmp_path):
    assert open_wheelhouse(tmp_path / "new") is None
    write_files(tmp_path, {"theirs/notes.txt": ""})
    with pytest.raises(InputError, match="no wheelhouse"):
        open_wheelhouse(tmp_path / "theirs")
    begin(tmp_path / "cut")
    make_wheel(tmp_path / "cut" / "wheels", "lib 1")
    assert open_wheelhouse(tmp_path / "cut") is None
