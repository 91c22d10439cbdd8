"""pip's options keep their meaning."""

import json
import os

import pytest

from kit.packages import make_sdist, make_wheel, write_files
from kit.steps import step
from unstated.base.storage import sha256_of

FIXED = {"lib": "1", "proto": "3", "six": "1"}
MADE = step("import lib; open(lib.__path__[0] + '/made.py', 'w')", "import lib.made")


@pytest.fixture
def world(world):
    world.wheels("lib 1; proto", "proto 2", "proto 3", "proto 4", "six 1")
    world.rule("lib", f'requires = ["six"]\nconstrains = ["proto<4"]\n{MADE}')
    return world


def test_constraints_win(each_venv):
    world = each_venv
    write_files(world.folder / "cwd", {"low.txt": "proto<3", "high.txt": "proto>=4", "requirements.txt": "lib"})
    assert "your constraints say proto>=4" in world.pip("install", "lib", "-c", "high.txt", status=1).stderr
    world.pip("install", "-r", "requirements.txt", "-c", "low.txt")
    assert world.pip_packages() == {**FIXED, "proto": "2"}


def test_the_report_owns_stdout(each_venv):
    report = json.loads(each_venv.pip("install", "-q", "--report", "-", "lib").stdout)
    requested = {item["metadata"]["name"]: item["requested"] for item in report["install"]}
    assert requested == {"lib": True, "proto": False, "six": False}
    assert each_venv.builds() == ["step"]


def test_target(each_venv):
    world = each_venv
    make_sdist(world.index, "native 1; lib", "import six; seen = six.__file__")
    world.rule("native", 'build = { against = ["six"] }')
    world.pip("install", "--target", "there", "native")
    there = world.folder / "cwd/there"
    assert (world.pip_packages(), world.pip_packages(there)) == ({}, {**FIXED, "native": "1"})
    assert world.python("import lib.made, native; print(native.SEEN)", PYTHONPATH=str(there)).startswith(str(there))


def test_a_targets_data_files_arrive(venv):
    make_wheel(venv.index, "data 1", {"data.py": "", "data-1.data/data/share/kernel.json": "{}"})
    venv.pip("install", "--target", venv.folder / "target", "data")
    assert (venv.folder / "target/share/kernel.json").exists()


def test_another_platforms_rules(venv):
    venv.wheels("portable 1", "colorama 1")
    venv.rule("portable", 'when = { platform = ["win"] }\nrequires = ["colorama"]')
    target = venv.folder / "target"
    venv.pip("install", "--target", target, "--platform", "win_amd64", "--only-binary", ":all:", "portable")
    assert venv.pip_packages(target) == {"portable": "1", "colorama": "1"}


def test_a_date_and_build_constraints_reach_the_pips_that_come_later(venv):
    if "UNSTATED_TEST_PIP" in os.environ and "--uploaded-prior-to" not in venv.pip("install", "--help").stdout:
        pytest.skip("this pip has no --uploaded-prior-to")
    venv.wheels("late 1", "late 2", "tool 1", "tool 2")
    venv.server.dates, venv.server.json = {"late-2": "2024-01", "": "2020-01"}, True
    static = "Metadata-Version: 2.1\nName: ext\nVersion: 1\n"
    code = "import importlib.metadata as m; seen = m.version('tool')"
    make_sdist(venv.index, "ext 1; late", code, ["tool"], more={"PKG-INFO": static})
    venv.rule("ext", "build = {}")
    (venv.folder / "cwd/tools.txt").write_text("tool<2")
    venv.pip("install", "--uploaded-prior-to", "2022-01-01", "--build-constraint", "tools.txt", "ext")
    assert venv.pip_packages() == {"ext": "1", "late": "1"}
    assert venv.python("import ext; print(ext.SEEN)") == "1"


def test_constraints_and_options_reach_the_pips_that_come_later(each_venv):
    world = each_venv
    world.wheels("late 1", "late 2")
    static = "Metadata-Version: 2.1\nName: ext\nVersion: 1\nRequires-Python: <3\n"
    make_sdist(world.index, "ext 1; late", "pass", more={"PKG-INFO": static})
    world.rule("ext", "build = {}")
    (world.folder / "cwd/pins.txt").write_text("late<2")
    world.pip("install", "-c", "pins.txt", "--ignore-requires-python", "--pre", "--only-binary", "late", "ext")
    assert world.pip_packages() == {"ext": "1", "late": "1"}


def test_user(world, each_pip):
    world.venv(*each_pip, system_site=True)
    world.pip("install", "--user", "lib")
    assert world.pip_packages(world.site(world.folder / "home/.local")) == FIXED
    world.python("import lib.made")
    assert "Nothing to fix" in world.unstated("fix", "-p", world.env, "--user").stdout


def test_another_python(each_venv, each_pip):
    bare = each_venv.venv(each_pip[0], None, env=each_venv.folder / "bare", enabled=False)
    each_venv.pip("--python", bare / "bin/python", "install", "lib")
    assert each_venv.pip_packages(each_venv.site(bare)) == FIXED
    each_venv.python("import lib.made", env=bare)


def test_hash_mode_prints_the_lines_to_add(each_venv):
    world = each_venv
    lines = [
        f"{n}=={v} --hash=sha256:{sha256_of(world.index / f'{n}-{v}-py3-none-any.whl')}"
        for n, v in (("lib", 1), ("proto", 3))
    ]
    file = write_files(world.folder, {"locked.txt": "\n".join(lines)}) / "locked.txt"
    said = world.pip("install", "-r", file, status=1).stderr
    assert world.pip_packages() == {}
    file.write_text("\n".join([*lines, said[said.index("six==1") : said.index("Then install again")]]))
    world.pip("install", "-r", file)
    assert world.pip_packages() == FIXED


def test_extras_and_force_reinstall(each_venv):
    each_venv.pip("install", "--force-reinstall", "lib[anything]")
    assert each_venv.pip_packages() == FIXED


def test_condarc_and_config_file_reach_pip(each_venv):
    world = each_venv
    rules = world.variables.pop("UNSTATED_RULES")
    write_files(
        world.folder / "home",
        {
            ".config/unstated/config.toml": f'rules = ["{rules}"]\nsteps = "auto"',
            ".condarc": "plugins:\n  unstated_steps: never",
        },
    )
    world.pip("install", "lib")
    assert (world.pip_packages(), world.builds()) == (FIXED, [])
