"""`unstated exec` with real uv and micromamba."""

import re
import shlex
import shutil
import sys

import pytest

from kit.packages import make_sdist, make_wheel, write_files


@pytest.fixture
def uv(world):
    world.variables.update(UV_DEFAULT_INDEX=world.index_url, VIRTUAL_ENV=str(world.env))
    world.run("uv", "venv", "--python", sys.executable, world.env)
    world.wheels("app 1; dep", "dep 1", "dep 2", "extra 1")
    return world


def install(world, *arguments, **options):
    return world.unstated("exec", "--", "uv", "pip", "install", *arguments, **options)


def test_the_rules_are_in_uvs_own_solve(uv):
    uv.rule(
        "app", 'requires = ["extra"]\nconstrains = ["dep<2"]\n[[rule.steps]]\nrun = ["python", "-c", "import extra"]'
    )
    assert "adds extra" in install(uv, "app", "--dry-run").stderr and uv.pip_packages() == {}
    said = install(uv, "-r", write_files(uv.folder, {"r.txt": "app\n"}) / "r.txt").stderr
    assert uv.pip_packages() == {"app": "1", "dep": "1", "extra": "1"}
    assert "+ dep==2" not in said and "going to run" in said


def test_a_pin_wins_with_a_warning(uv):
    uv.rule("app", 'constrains = ["dep<2"]')
    assert "you asked for dep==2" in install(uv, "app", "dep==2").stderr
    assert uv.pip_packages() == {"app": "1", "dep": "2"}


def test_a_rule_does_not_break_an_installed_package(uv):
    uv.wheels("user 1; dep>=2")
    uv.rule("app", 'constrains = ["dep<2"]')
    install(uv, "user")
    assert "the installed user 1 requires dep>=2" in install(uv, "app").stderr
    assert uv.pip_packages() == {"app": "1", "dep": "2", "user": "1"}


def test_with_nothing_to_fix_it_is_uv_as_ever(uv):
    assert "unstated" not in install(uv, "-q", "app").text
    assert "absent" in install(uv, "absent", status=1).stderr
    assert uv.unstated("exec", "--", "uv", "pip", "freeze").stdout == "app==1\ndep==2\n"
    assert "no command called" in uv.unstated("exec", "--", "absent-tool", status=2).stderr


def test_what_is_inferred_is_fixed_with_uv(uv):
    make_wheel(uv.index, "app 1; dep", {"app/__init__.py": "from dep import OLD"})
    make_wheel(uv.index, "dep 1", {"dep/__init__.py": "OLD = 1"})
    install(uv, "--index-url", uv.index_url, "app", UV_DEFAULT_INDEX=None)
    assert (uv.site() / "dep-1.dist-info/INSTALLER").read_text().strip() == "uv"


@pytest.mark.parametrize("has_rule", [True, False])
def test_a_source_build(uv, has_rule):
    make_sdist(uv.index, "ops 1; extra", "import setuptools_scm; seen = setuptools_scm.VERSION")
    uv.wheels("setuptools-scm 7")
    if has_rule:
        uv.rule("ops", 'build.requires = ["setuptools-scm"]')
    install(uv, "ops")
    assert uv.python("import ops, extra; print(ops.SEEN)") == "7"


def test_the_cuda_build_that_fits(uv):
    uv.wheels("torch 2.14.1")
    make_wheel(uv.server.folder / "whl/cu126", "torch 2.14.1+cu126")
    write_files(uv.folder, {"home/.config/unstated/config.toml": f'mirrors.pytorch = "{uv.server.url}/whl"'})
    install(uv, "torch", UNSTATED_CUDA="12.4")
    assert uv.pip_packages() == {"torch": "2.14.1+cu126"}


def test_micromamba(world):
    world.channel.add_python()
    world.channel.add_all("app 1; dep; python", "dep 1", "dep 2", "extra 1", "absent 2")
    world.rule("app", 'requires = ["extra"]\nconstrains = ["dep<2", "absent<2"]')
    world.rule("app", '[[rule.steps]]\nrun = ["python", "-c", "import extra"]')
    said = world.unstated(
        "exec", "--", "micromamba", "--log-level", "error", "create", "-y", "-p", world.env, "app"
    ).stderr
    assert world.conda_packages() == {"app": "1", "dep": "1", "extra": "1"} and "going to run" in said


@pytest.mark.parametrize("way", ["UV_CONSTRAINT", "UV_OVERRIDE", "-c", "--constraint"])
def test_our_bounds_add_to_the_users(uv, way):
    uv.wheels("app 2; dep; other", "other 1", "other 2")
    make_sdist(uv.index, "ops 1", "")
    uv.rule("app", 'constrains = ["dep<2"]')
    uv.rule("ops", 'build.env = { A = "1" }')  # which takes an override of ours
    write_files(uv.project, {"limits.txt": "other<2\n"})
    flags, variables = ([way, "limits.txt"], {}) if way.startswith("-") else ([], {way: "limits.txt"})
    install(uv, "app", "ops", *flags, TMPDIR=str(write_files(uv.folder / "a b", {"x": ""})), **variables)
    assert uv.pip_packages() == {"app": "2", "dep": "1", "other": "1", "ops": "1"}


def test_the_users_constraint_wins_over_a_rule(uv):
    uv.rule("app", 'constrains = ["dep<2"]')
    write_files(uv.project, {"limits.txt": "dep==2\n"})
    assert "the request stands as it is" in install(uv, "app", UV_CONSTRAINT="limits.txt").stderr
    assert uv.pip_packages() == {"app": "1", "dep": "2"}


def test_a_vendors_page_adds_to_the_users_links(uv):
    uv.wheels("torch 2.14.1")
    make_wheel(uv.server.folder / "whl/cu126", "torch 2.14.1+cu126")
    make_wheel(uv.folder / "links", "own 1")
    write_files(uv.folder, {"home/.config/unstated/config.toml": f'mirrors.pytorch = "{uv.server.url}/whl"'})
    install(uv, "torch", "own", UNSTATED_CUDA="12.4", UV_FIND_LINKS=str(uv.folder / "links"))
    assert uv.pip_packages() == {"torch": "2.14.1+cu126", "own": "1"}


@pytest.mark.parametrize(
    "command",
    ["--no-cache pip install app", "--color never pip -nq install -- app", "--directory in pip install -rr.txt"],
)
def test_uvs_own_options_may_come_first(uv, command):
    uv.rule("app", 'constrains = ["dep<2"]')
    write_files(uv.project, {"in/r.txt": "app\n"})
    uv.unstated("exec", "--", "uv", *command.split())
    assert uv.pip_packages() == {"app": "1", "dep": "1"}


@pytest.mark.parametrize("is_on_the_line", [False, True])
def test_a_repair_takes_no_namesake_from_a_later_index(uv, is_on_the_line):
    private, address = uv.server.folder / "private", f"{uv.server.url}/private"
    make_wheel(private, "lib 1; core", {"lib/__init__.py": "from core import old"})
    make_wheel(private, "core 2")
    for folder, version in ((private, "1"), (uv.index, "1.5")):
        make_wheel(folder, f"core {version}", {"core/__init__.py": "old = 1"})
    options, variables = (["--index", address], {}) if is_on_the_line else ([], {"UV_INDEX": address})
    said = uv.unstated("exec", "--", "uv", "pip", "install", *options, "lib", **variables).stderr
    assert ("different packages called core" in said) == is_on_the_line
    assert uv.pip_packages()["core"] == ("2" if is_on_the_line else "1")


@pytest.mark.parametrize("has_pip", [False, True])
def test_the_command_to_force_a_repair_names_the_users_index(uv, has_pip):
    private, address = uv.server.folder / "private", f"{uv.server.url}/private"
    make_wheel(private, "lib 1; core", {"lib/__init__.py": "from core import old"})
    make_wheel(private, "core 2")
    for folder, version in ((private, "1"), (uv.index, "1.5")):
        make_wheel(folder, f"core {version}", {"core/__init__.py": "old = 1"})
    if has_pip:
        install(uv, uv.wheels("pip 1")[0])
    said = install(uv, "--index", address, "lib").stderr
    uv.run(*shlex.split(re.search(r"To force it: (.*)", said)[1]))
    assert uv.pip_packages()["core"] == "1"


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_an_added_packages_dependency_comes_from_the_first_index_that_has_it(uv, newest_pip, installer):
    private, address = uv.server.folder / "private", f"{uv.server.url}/private"
    make_wheel(private, "lib 1", {"lib/__init__.py": "import yaml"})
    make_wheel(private, "core 1")
    make_wheel(uv.index, "pyyaml 1; core; dep", {"yaml/__init__.py": ""})
    uv.wheels("core 9")
    if installer == "pip":  # as after `uv venv --seed`
        shutil.copytree(newest_pip[1], uv.site(), dirs_exist_ok=True)
    install(uv, "--index", address, "lib")
    assert (uv.site() / "pyyaml-1.dist-info/INSTALLER").read_text().strip() == installer
    assert (uv.pip_packages()["core"], uv.pip_packages()["dep"]) == ("1", "2")
    assert not [path for path in uv.server.requests if path.startswith("/simple/core-")]
