"""Source builds."""

import json

import pytest

from kit.libraries import make_library
from kit.packages import make_sdist, make_wheel, source_files, write_files
from unstated.facts.machine.elf import read_elf

# Like Horovod's, this build exits 0 whether or not it can see torch.
BUILD = """
try:
    import torch
    seen = torch.VERSION, torch.__file__, os.environ.get("WITH_TORCH")
except ImportError:
    pass
"""
RULE = """
when = { present = ["torch"] }
urls = ["example/native"]
[rule.build]
against = ["torch"]
env = { WITH_TORCH = "1" }
check = ["python", "-c", "import native; assert native.SEEN"]
"""


@pytest.fixture
def world(world):
    world.wheels("torch 1", "torch 2", "six 1")
    make_sdist(world.index, "native 1; six", BUILD)
    world.rule("native", RULE)
    return world


def built_against(world, env=None):
    return world.python("import native; print(native.SEEN[0])", env=env)


def test_is_built_against_the_torch_that_is_installed_in_the_end(each_venv):
    world = each_venv
    world.wheels("picky 1; torch<2")
    world.pip("install", "native", "torch", "picky")
    assert world.pip_packages() == {"native": "1", "six": "1", "torch": "1", "picky": "1"}
    assert world.python("import native, torch; print(native.SEEN == ('1', torch.__file__, '1'))") == "True"
    assert "native==1" in world.pip("freeze").stdout


def test_only_a_matching_wheel_is_reused(world, each_pip):
    plain, first, second = (world.venv(*each_pip, env=world.folder / name) for name in ("plain", "first", "second"))
    world.pip("install", "native", env=plain, UNSTATED_OFF="1")  # leaves a useless wheel in pip's cache
    world.pip("install", "native", "torch==1", env=first)
    count = len(world.builds())
    world.pip("install", "native", "torch==1", env=second)
    assert (built_against(world, second), len(world.builds())) == ("1", count)
    world.pip("install", "torch==2", env=second)
    assert (built_against(world, second), len(world.builds())) == ("2", count + 1)


def test_fix_rebuilds_what_fails_its_check(venv):
    venv.pip("install", "native", "torch", UNSTATED_OFF="1")
    assert venv.python("import native; print(native.SEEN)") == "None"
    venv.unstated("fix", "-p", venv.env)
    assert built_against(venv) == "2"
    assert "Nothing to fix" in venv.unstated("fix", "-p", venv.env).stdout


def test_is_built_again_when_torch_arrives(venv):
    venv.pip("install", "native")
    venv.pip("install", "torch")
    assert built_against(venv) == "2"


@pytest.mark.parametrize("how", ["path", "editable", "git"])
def test_paths_and_repositories(each_venv, how):
    """Only its address tells which package the repository is, and only its build what it requires."""
    world = each_venv
    files = source_files("native 3; six", BUILD, ["torch>=1"], static=how != "git")
    folder = write_files(world.folder / "example/native", files)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m source") * (how == "git"):
        world.run("git", "-C", folder, *words.split())
    location = {"path": [folder], "editable": ["-e", folder], "git": [f"git+{folder.as_uri()}"]}[how]
    world.pip("install", "torch==1", *location, UNSTATED_INFER="0")  # inference would read torch 2's requirements
    assert world.pip_packages() == {"native": "3", "six": "1", "torch": "1"}
    assert built_against(world) == "1"
    assert not [path for path in world.server.requests if "torch-2" in path]
    assert json.loads((world.site() / "native-3.dist-info/direct_url.json").read_text())["url"] == folder.as_uri()


def test_build_requirements_and_variables_are_that_packages_alone(each_venv):
    world = each_venv
    world.wheels("cython 0.29", "cython 3")
    code = "import cython; seen = cython.VERSION, os.environ.get('FLAG'), os.environ.get('MAX_JOBS', '').isdigit()"
    for name in ("old", "bystander"):
        make_sdist(world.index, f"{name} 1", code, ["cython"])
    world.rule("old", 'build = { requires = ["cython<3"], env = { FLAG = "on" } }')
    world.pip("install", "old", "bystander")
    assert world.python("import old, bystander; print(*old.SEEN, *bystander.SEEN)") == "0.29 on True 3 None False"
    assert world.pip_packages() == {"old": "1", "bystander": "1"}


def test_a_wheel_is_not_built(venv):
    make_wheel(venv.index, "native 2", {"native.py": "SEEN = 'prebuilt'"})
    venv.pip("install", "native", "torch")
    assert venv.builds() == []


def test_a_failed_build_is_retried_only_on_request(venv):
    make_sdist(venv.index, "native 2", f"assert 'FIXED' in os.environ, 'the cause'\n{BUILD}")
    said = venv.pip("install", "native", "torch", status=1).stderr
    assert "the cause" in said and "To retry:" in said
    venv.pip("install", "six")
    venv.unstated("fix", "-p", venv.env, FIXED="1")
    assert built_against(venv) == "2"
    assert ["the cause" in log.read_text() for log in venv.env.glob("share/unstated/logs/failed/*/*")] == [True]


def test_a_wheel_that_fails_its_check_is_not_kept(venv):
    make_sdist(venv.index, "native 2", "seen = os.environ.get('FIXED')")
    assert "fails its check" in venv.pip("install", "native", "torch", status=1).stderr
    venv.unstated("fix", "-p", venv.env, FIXED="1")


def test_builds_come_in_the_order_of_their_requirements(each_venv):
    make_sdist(each_venv.index, "above 1; native", "pass")
    each_venv.rule("above", 'build = { check = ["python", "-c", "import above, native"] }')
    each_venv.pip("install", "above", "torch")
    assert each_venv.builds() == ["native", "above"]


def test_a_cached_wheel_does_not_load_from_the_environment_that_built_it(world, newest_pip):
    first, second = (world.venv(*newest_pip, env=world.folder / name) for name in ("the-first-environment", "second"))
    library = make_library(world.folder / "ext.so", (), f"-Wl,-rpath,{first}/lib")
    make_sdist(world.index, "linked 1", f"files = {{'linked/ext.so': open('{library}', 'rb').read()}}")
    world.rule("linked", "build = {}")
    for env in (first, second):
        world.pip("install", "linked", env=env)
    elf = read_elf(world.site(second) / "linked/ext.so")
    assert (world.builds(), elf.runpath or elf.rpath) == (["linked"], ("$ORIGIN/../../..",))


def test_the_index_options_reach_the_build_and_no_password_is_kept(venv):
    venv.server.login = "Basic dXNlcjpzM2NyZXQ="
    index = f"{venv.server.url}/simple".replace("//", "//user:s3cret@")
    write_files(venv.folder, {"cwd/requirements.txt": f"--index-url {index}\nnative\ntorch"})
    venv.pip("install", "-r", "requirements.txt", PIP_INDEX_URL=f"{venv.server.url}/nothing")
    assert built_against(venv) == "2"
    assert not [path for path in (venv.env / "share").rglob("*.*") if "s3cret" in path.read_text()]


def test_a_program_from_a_wheel_runs_in_an_isolated_build(venv):
    venv.providers('[frob]\nkind = "program"\nwheel = "frob"\napt = "frob"\ndnf = "frob"\nbrew = "frob"')
    script = {"entry_points.txt": "[console_scripts]\nfrob = frob:main"}
    make_wheel(venv.index, "frob 1", {"frob.py": "def main(): print('ran')"}, info=script)
    make_sdist(venv.index, "bound 1", "import subprocess; seen = subprocess.check_output(['frob'], text=True)")
    venv.rule("bound", 'build = { needs = ["frob"] }')
    venv.pip("install", "bound")
    assert venv.python("import bound; print(bound.SEEN.strip())") == "ran"
