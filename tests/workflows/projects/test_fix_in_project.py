"""`fix` writes to the file of a real uv, Poetry or pixi project."""

import signal
import time

import pytest

from kit.packages import make_sdist, make_wheel, write_files
from kit.projects import FILES, Subject


@pytest.fixture(params=FILES)
def subject(request, world):
    return Subject(world, request.param)


@pytest.fixture
def uv(world):
    return Subject(world, "uv")


def test_a_fix_lasts_and_can_be_undone(subject):
    world = subject.world
    subject.sync()
    before = subject.texts()
    assert "dep<2" in world.unstated("doctor", status=1).stdout
    assert "+" in world.unstated("fix", "--dry-run").stderr and subject.texts() == before
    assert "app-rule" in world.unstated("fix", "--yes").stderr
    subject.check()
    assert "# ours" in subject.file.read_text() and "Nothing to fix" in world.unstated("fix", "--yes").stdout
    world.unstated("fix", "--undo")
    assert subject.texts() == before
    subject.check("import dep, importlib.util as u; assert dep.VERSION == '2' and not u.find_spec('extra')")
    world.unstated("fix", "--yes")
    subject.remove_environment()
    subject.sync()
    subject.check()


def test_a_project_with_no_environment_yet(subject):
    subject.file.write_text(subject.file.read_text() + ("\n[tool.uv]\n" if subject.tool == "uv" else ""))
    assert "has no environment yet" in subject.world.unstated("doctor", status=2).stderr
    subject.world.unstated("fix", "--yes")
    subject.check()


def test_without_consent_the_file_stays_and_a_later_fix_writes_it(uv):
    uv.sync()
    before = uv.texts()
    said = uv.world.unstated("fix", "-p", uv.world.project / ".venv", status=1).stderr
    assert "with uv" in said and '+    "dep<2"' in said and "unstated fix --yes" in said and uv.texts() == before
    uv.world.process_options["cwd"] = uv.world.folder
    uv.world.unstated("fix", "--yes", "-p", uv.world.project / ".venv")
    del uv.world.process_options["cwd"]
    uv.sync()
    uv.check()


def test_what_is_inferred_goes_into_the_file_too(world):
    subject = Subject(world, "uv", rule=False)
    make_wheel(world.index, "app 1; dep", {"app/__init__.py": "from dep import OLD"})
    make_wheel(world.index, "dep 1", {"dep/__init__.py": "OLD = 1"})
    subject.sync()
    world.unstated("fix", "--yes")
    subject.remove_environment()
    subject.check("import app")


def test_the_users_pin_wins(uv):
    uv.file.write_text(uv.file.read_text().replace('"app==1",', '"app==1", "dep==2",'))
    uv.sync()
    before = uv.texts()
    assert "dep" in uv.world.unstated("fix", "--yes", status=1).stderr
    assert uv.texts() == before


def test_an_undo_keeps_what_the_user_has_written_since(uv):
    uv.sync()
    before = uv.file.read_text()
    uv.world.unstated("fix", "--yes")
    uv.file.write_text(f"# later\n{uv.file.read_text()}")
    uv.world.unstated("fix", "--undo")
    assert uv.file.read_text() == f"# later\n{before}"


@pytest.mark.parametrize("mishap", ["dead index", "SIGINT", "SIGTERM", "SIGKILL"])
def test_a_mishap_leaves_the_files_as_they_were(uv, mishap):
    world = uv.world
    uv.sync()
    before, installed = uv.texts(), world.pip_packages(world.site(world.project / ".venv"))
    world.server.status = 500 if mishap == "dead index" else "silence"
    with world.start(*world.conda_argv[:2], "unstated", "fix", "--yes", UV_HTTP_RETRIES="0") as process:
        while mishap != "dead index" and not any("extra" in path for path in world.server.requests):
            time.sleep(0.05)
        if mishap != "dead index":
            process.send_signal(getattr(signal, mishap))
            world.server.status = 200
        said = process.communicate()[1]
    assert process.returncode and "Traceback" not in said
    assert world.pip_packages(world.site(world.project / ".venv")) == installed
    for _ in range(200):  # after a kill, another process puts them back
        time.sleep(0.1 * (uv.texts() != before))
    assert uv.texts() == before
    world.server.status = 200
    world.unstated("fix", "--yes")
    uv.check()
    world.unstated("fix", "--undo")
    assert uv.texts() == before


def test_a_build_against_another_package_is_written_down_for_uv(uv):
    world = uv.world
    make_sdist(world.index, "ops 1; extra", "import dep; seen = dep.VERSION, os.environ['MODE']")
    world.rule("ops", 'requires = ["dep"]\nbuild = { against = ["dep"], env = { MODE = "fast" } }')
    uv.file.write_text(uv.file.read_text().replace('"app==1",', '"app==1", "ops",'))
    world.run("uv", "sync", status=1)
    world.unstated("fix", "--yes")
    check = "import ops; assert ops.SEEN == ('1', 'fast')"
    uv.check(check)
    uv.remove_environment()
    uv.check(check)
    assert "match-runtime" in uv.file.read_text()


def test_what_the_file_cannot_say_is_told(uv):
    uv.world.rule("app", '[[rule.steps]]\ntitle = "set it up"\nrun = ["python", "-c", "pass"]')
    uv.sync()
    assert "pyproject.toml can't set it up for app 1" in uv.world.unstated("fix", "--yes").stderr


def test_uv_is_given_the_index_of_a_build_that_fits(uv):
    world = uv.world
    world.wheels("torch 2.14.1")
    make_wheel(world.server.folder / "whl/cu126", "torch 2.14.1+cu126")
    write_files(world.folder, {"home/.config/unstated/config.toml": f'mirrors.pytorch = "{world.server.url}/whl"'})
    uv.file.write_text(uv.file.read_text().replace('"app==1",', '"torch",'))
    uv.sync()
    world.unstated("fix", "--yes", UNSTATED_CUDA="12.4")
    uv.remove_environment()
    uv.check("import torch; assert torch.VERSION == '2.14.1+cu126'")


def test_exec_adds_and_fixes(subject):
    subject.file.write_text("".join(line for line in subject.file.read_text().splitlines(True) if "app" not in line))
    subject.world.unstated("exec", "--", subject.tool, "add", "app")
    subject.remove_environment()
    subject.sync()
    subject.check()
