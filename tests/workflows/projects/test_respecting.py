"""`exec` and `fix` keep to the project, the groups, the lock and the modes that the user has given the tool."""

import json
import sys
from base64 import b64encode

import pytest
import tomlkit

from kit.packages import PYTHON, make_sdist, make_wheel, write_files
from kit.projects import HEAD, Subject
from unstated.facts.machine.host import host_platform

BOTH_POETRYS = ["poetry-tables", "poetry-1"]


@pytest.fixture
def uv(world):
    return Subject(world, "uv")


def test_a_fix_that_the_lock_lacks_is_not_called_fixed(uv):
    uv.sync()
    for _ in range(2):  # the second finds the environment in order
        said = uv.world.unstated("fix", status=1)
        assert "Fixed" not in said.stdout and "Nothing to fix" not in said.stdout
        assert "is not fixed" in said.stderr and "dep<2" in said.stderr and "fix --yes" in said.stderr
    assert "Fixed" in uv.world.unstated("fix", "--yes").stdout
    uv.check()


def test_nor_is_an_environment_that_lacks_the_projects_packages(uv):
    uv.world.run("uv", "lock")
    uv.world.run("uv", "venv")
    assert "app is missing" in uv.world.unstated("fix", status=1).stderr


@pytest.mark.parametrize("kind", ["uv", *BOTH_POETRYS])
def test_a_fix_moves_nothing_else_and_installs_no_other_group(world, kind):
    subject = Subject(world, kind)
    world.wheels("other 1", "linter 1")
    subject.require("other")
    subject.require("linter", "dev")
    subject.sync(*["--no-dev"] if kind == "uv" else ["--only", "main"])
    world.wheels("other 2", "linter 2")
    world.unstated("fix", "--yes")
    expected = {"app": "1", "dep": "1", "extra": "1", "other": "1"}
    assert subject.installed() == expected and subject.locked() == {**expected, "linter": "1"}


@pytest.mark.parametrize("kind", ["uv", *BOTH_POETRYS])
def test_an_undo_keeps_a_later_upgrade(world, kind):
    subject = Subject(world, kind)
    world.wheels("other 1")
    subject.require("other")
    subject.sync()
    before = subject.file.read_text()
    world.unstated("fix", "--yes")
    world.wheels("other 2", "dep 3")
    world.run(*["uv", "sync", "-P"] if kind == "uv" else ["poetry", "update", "--no-cache"], "other")
    world.unstated("fix", "--undo")
    assert subject.installed() == subject.locked() == {"app": "1", "dep": "2", "other": "2"}
    assert subject.file.read_text() == before


def test_an_undo_keeps_a_later_key_in_its_table_and_a_package_that_is_now_needed(uv):
    uv.sync()
    uv.world.unstated("fix", "--yes")
    document = tomlkit.parse(uv.file.read_text())
    document["tool"]["uv"]["package"] = False
    uv.file.write_text(tomlkit.dumps(document))
    uv.world.wheels("other 1; extra")
    uv.world.run("uv", "add", "other")
    uv.world.unstated("fix", "--undo")
    document = tomlkit.parse(uv.file.read_text())
    assert document["tool"]["uv"].keys() == {"index", "package"} and "package" not in document["project"]
    assert document["project"]["dependencies"] == ["app==1", "other>=1"]
    assert uv.installed() == uv.locked() == {"app": "1", "dep": "2", "extra": "1", "other": "1"}


def test_a_record_of_format_1_is_undone(uv):
    uv.sync()
    before, lock = (text.decode() for text in uv.texts())
    uv.world.unstated("fix", "--yes")
    path = uv.world.project / ".venv/share/unstated/revisions.json"
    [row] = json.loads(path.read_text())["revisions"]
    old = {"id": row["id"], "before": before, "after": uv.file.read_text(), "lock": lock, "moved": ["dep", "extra"]}
    path.write_text(json.dumps({"format": 1, "revisions": [old]}))
    uv.world.wheels("dep 3")
    uv.world.unstated("fix", "--undo")
    assert uv.texts() == (before.encode(), lock.encode()) and uv.installed() == {"app": "1", "dep": "2"}


@pytest.mark.parametrize("flag", ["--check", "--dry-run"])
def test_a_command_that_only_looks_changes_nothing(uv, flag):
    uv.sync()
    before = uv.texts(), uv.installed()
    assert "unstated" not in uv.world.unstated("exec", "--", "uv", "sync", flag).text.replace(str(uv.world.folder), "")
    assert (uv.texts(), uv.installed()) == before


@pytest.mark.parametrize("mode", ["--frozen", "--locked", "UV_FROZEN", "UV_LOCKED", "PIXI_FROZEN"])
def test_a_frozen_project_stays_as_it_is(world, mode):
    subject = Subject(world, "pixi" if "PIXI" in mode else "uv")
    command = ["pixi", "install"] if "PIXI" in mode else ["uv", "sync"]
    subject.sync()
    before = subject.texts()
    flags, variables = ([mode], {}) if mode.startswith("-") else ([], {mode: "true"})
    assert f"without {mode}" in world.unstated("exec", "--", *command, *flags, **variables).stderr
    assert subject.texts() == before and subject.installed() == {"app": "1", "dep": "1", "extra": "1"}
    if variables:
        assert f"without {mode}" in world.unstated("fix", "--yes", status=1, **variables).stderr
        assert subject.texts() == before
        world.unstated("fix", "--yes")
        assert "extra" in subject.lock.read_text()


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("uv", "uv sync --project ../cwd"),
        ("uv", "uv --no-cache --directory ../cwd sync"),
        ("poetry", "poetry -P ../cwd install"),
        ("poetry-1", "poetry install -C../cwd"),
        ("pixi", "pixi i --manifest-path ../cwd/pixi.toml"),
    ],
)
def test_exec_is_about_the_project_that_the_command_names(world, kind, command):
    subject = Subject(world, kind)
    here = write_files(world.folder / "here", {subject.file.name: subject.file.read_text()})
    before = subject.file.read_text()
    world.process_options["cwd"] = here
    world.unstated("exec", "--", *command.split())
    assert [path.read_text() for path in here.iterdir()] == [before]
    assert subject.installed() == {"app": "1", "dep": "1", "extra": "1"} and "extra" in subject.file.read_text()


def test_a_workspaces_member_gets_the_package_and_its_root_the_bound(uv):
    root = uv.file.read_text().replace('  "app==1",  # ours\n', "")
    uv.file.write_text(f'{root}\n[tool.uv.workspace]\nmembers = ["parts/*"]\n')
    member = f'{HEAD.replace("mine", "part")}dependencies = ["app"]\n'
    uv.world.process_options["cwd"] = write_files(uv.world.project / "parts/one", {"pyproject.toml": member})
    before = uv.file.read_text()
    assert "parts/one/pyproject.toml:" in uv.world.unstated("exec", "--", "uv", "sync").stderr
    uv.sync()
    assert uv.installed() == {"app": "1", "dep": "1", "extra": "1"}
    uv.world.unstated("fix", "--undo")
    assert uv.installed() == {"app": "1", "dep": "2"}
    assert (uv.file.read_text(), (uv.world.project / "parts/one/pyproject.toml").read_text()) == (before, member)


def test_what_a_group_needs_stays_in_that_group(uv):
    uv.world.wheels("other 1")
    uv.file.write_text(uv.file.read_text().replace("app==1", "other"))
    uv.require("app", "dev")
    uv.world.unstated("exec", "--", "uv", "sync", "--only-dev")
    assert "Nothing to fix" in uv.world.unstated("fix", "--yes").stdout
    assert uv.installed() == {"app": "1", "dep": "1", "extra": "1"}
    uv.sync("--no-dev")
    assert uv.installed() == {"other": "1"}


def test_the_commands_index_holds_for_the_fix(uv):
    uv.file.write_text(uv.file.read_text().partition("[[tool")[0])
    dead = f"{uv.world.server.url}/none"
    uv.world.unstated("exec", "--", "uv", "sync", "--default-index", uv.world.index_url, UV_DEFAULT_INDEX=dead)
    assert uv.installed() == {"app": "1", "dep": "1", "extra": "1"} and dead not in uv.lock.read_text()


def test_options_that_only_add_takes_are_not_given_to_the_lock(uv):
    write_files(uv.world.project, {"more.txt": "app\n", "bounds.txt": "dep<9\n"})
    said = uv.world.unstated("exec", "--", "uv", "add", "-r", "more.txt", "--constraint", "bounds.txt").stderr
    assert uv.installed() == {"app": "1", "dep": "1", "extra": "1"}, said


def test_a_lock_that_would_move_elsewhere_is_left(uv):
    uv.world.wheels("other 1", "other 2")
    uv.require("other")
    uv.sync()
    uv.file.write_text(uv.file.read_text().replace('"other"', '"other<2"'))
    before = uv.texts()
    assert "move other from 2 to 1" in uv.world.unstated("fix", "--yes", status=1).stderr and uv.texts() == before


def test_a_failed_sync_that_the_rules_cannot_finish_fails(uv):
    uv.sync()
    make_sdist(uv.world.index, "ops 1", "raise SystemExit('no luck')")
    uv.require("ops", "dev")
    assert "no luck" in uv.world.unstated("exec", "--", "uv", "sync", status=1).stderr


def test_a_package_tied_to_an_index_is_never_taken_from_another(uv):
    world = uv.world
    for version in "12":
        make_wheel(world.server.folder / "private", f"dep {version}", {"dep/__init__.py": "PRIVATE = 1"})
    uv.require("dep")
    index = f'[[tool.uv.index]]\nname = "own"\nurl = "{world.server.url}/private"\nexplicit = true\n'
    uv.file.write_text(f'{uv.file.read_text()}\n{index}\n[tool.uv.sources]\ndep = {{ index = "own" }}\n')
    uv.sync()
    assert "ties dep to a source" in world.unstated("fix", status=1).stderr
    world.unstated("fix", "--yes")
    assert uv.installed()["dep"] == "1"
    uv.check("from dep import PRIVATE")
    assert not [path for path in world.server.requests if path.startswith("/simple/dep")]


def test_poetry_leaves_a_package_that_was_changed_by_hand(world):
    subject = Subject(world, "poetry")
    world.wheels("other 1")
    subject.require("other")
    subject.sync()
    patched = make_wheel(world.folder / "own", "other 1.1", {"other/__init__.py": "PATCHED = 1"})
    world.run(
        "uv", "pip", "install", "--no-index", "--python", next(world.folder.glob("home/.cache/*/v*/*-py3*")), patched
    )
    world.unstated("fix", "--yes")
    assert subject.installed() == {"app": "1", "dep": "1", "extra": "1", "other": "1.1"}


@pytest.mark.parametrize("kind", BOTH_POETRYS)
def test_each_of_poetrys_alternatives_is_bounded(world, kind):
    subject = Subject(world, kind)
    subject.file.write_text(f'{subject.file.read_text()}dep = "^2.0 || ^1.0"\n')
    subject.sync()
    world.unstated("fix", "--yes")
    assert subject.locked()["dep"] == "1" and 'dep = "^1.0,<2"' in subject.file.read_text()


def test_only_a_failure_for_another_python_is_tried_again_with_a_marker(uv):
    world = uv.world
    uv.sync()
    (wheel,) = world.index.glob("extra-*")
    wheel.unlink()
    said = world.unstated("fix", "--yes", status=1).stderr
    assert said.count("the change:") == 1 and "python_version" not in said
    uv.file.write_text(uv.file.read_text().replace(f">={PYTHON}", ">=3.8"))
    metadata = f"Metadata-Version: 2.1\nName: extra\nVersion: 1\nRequires-Python: >={PYTHON}\n"
    make_wheel(world.index, "extra 1", info={"METADATA": metadata})
    uv.sync("--python", sys.executable)
    world.unstated("fix", "--yes")
    assert f"extra ; python_version == '{PYTHON}'" in uv.file.read_text()


@pytest.mark.parametrize("command", ["fix --yes", "exec -- uv sync"])
def test_two_runs_at_once_take_turns(uv, command):
    world = uv.world
    uv.file.write_text(f"{uv.file.read_text()}\n[tool.uv]\n")
    argv = [sys.executable, "-m", "unstated", *command.split()]
    processes = [world.start(*argv, UV_PROJECT_ENVIRONMENT=name) for name in (".venv", ".venv", "other")]
    said = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], said
    assert uv.file.read_text().count('"extra"') == uv.file.read_text().count('"dep<2"') == 1
    assert uv.installed() == uv.installed(world.project / "other") == {"app": "1", "dep": "1", "extra": "1"}
    world.run("uv", "lock", "--check")


def test_no_login_is_written_or_shown(uv):
    world, secret = uv.world, "hunter2-Planted9"
    world.wheels("torch 2.14.1")
    make_wheel(world.server.folder / "whl/cu126", "torch 2.14.1+cu126")
    url = world.server.url.replace("://", f"://me:{secret}@")
    world.server.login = "Basic " + b64encode(f"me:{secret}".encode()).decode()
    write_files(world.folder, {"home/.config/unstated/config.toml": f'mirrors.pytorch = "{url}/whl"'})
    uv.require("torch")
    uv.file.write_text(uv.file.read_text().replace(world.server.url, url))
    world.variables["UNSTATED_CUDA"] = "12.4"

    def run(*arguments, status=0):
        said = world.unstated(arguments[0], "-v", *arguments[1:], status=status).text
        state = [path for path in (world.project / ".venv/share/unstated").rglob("*") if path.is_file()]
        assert secret not in said and [path for path in state if secret.encode() in path.read_bytes()] == []
        assert uv.file.read_text().count(secret) == 1 and secret not in uv.lock.read_text()

    run("exec", "--", "uv", "sync", "--index", f"{url}/simple")
    assert uv.installed() == {"app": "1", "dep": "1", "extra": "1", "torch": "2.14.1+cu126"}
    assert {"revisions.json", "mends.json"} <= {p.name for p in (world.project / ".venv/share/unstated").iterdir()}
    run("fix", "--undo")
    world.server.status = 403
    run("fix", "--yes", status=1)


def test_what_a_search_finds_is_not_called_fixed_until_the_lock_has_it(world):
    subject = Subject(world, "uv", rule=False)
    subject.sync()
    command = ["--", "python", "-c", "import dep; assert dep.VERSION == '1', 'dep is too new'"]
    assert "it lacks dep" in world.unstated("fix", *command, status=1).stderr
    subject.sync()
    assert "Fixed" in world.unstated("fix", "--yes", *command).stdout
    assert subject.locked()["dep"] == "1"


def test_pixis_named_environment_gets_the_fix_in_its_feature(world):
    subject = Subject(world, "pixi")
    features = '[environments]\ntest = ["test"]\n\n[feature.test.dependencies]'
    subject.file.write_text(subject.file.read_text().replace("[dependencies]", features))
    before = subject.file.read_text()
    world.unstated("exec", "--", "pixi", "install", "-e", "test")
    prefix, document = world.project / ".pixi/envs/test", tomlkit.parse(subject.file.read_text())
    assert world.conda_packages(prefix) == {"app": "1", "dep": "1", "extra": "1"}
    assert "dependencies" not in document and not prefix.with_name("default").exists()
    world.channel.add_all("dep 3; python")
    world.unstated("fix", "--undo", "-p", prefix)
    assert world.conda_packages(prefix) == {"app": "1", "dep": "2"} and subject.file.read_text() == before


@pytest.mark.parametrize("is_project", [True, False])
def test_a_search_runs_no_namesake_from_a_later_index(world, is_project):
    subject, private = Subject(world, "uv", rule=False), world.server.folder / "private"
    make_wheel(private, "lib 1; core", {"lib/__init__.py": "def f():\n    import core\n    core.old()\n"})
    make_wheel(private, "core 2")
    make_wheel(private, "core 1", {"core/__init__.py": "def old(): pass"})
    for version in ("1", "1.5"):
        make_wheel(world.index, f"core {version}", {"core/__init__.py": "def old(): pass"}, "py312.py3-none-any")
    if is_project:
        first = f'[[tool.uv.index]]\nurl = "{world.server.url}/private"\n[[tool.uv.index]]'
        subject.file.write_text(subject.file.read_text().replace("app==1", "lib").replace("[[tool.uv.index]]", first))
        subject.sync()
    else:
        subject.file.unlink()
        world.variables.update(UV_INDEX=f"{world.server.url}/private", UV_DEFAULT_INDEX=world.index_url)
        world.run("uv", "venv")
        world.run("uv", "pip", "install", "lib")
    world.unstated("fix", "--yes", "-p", ".venv", "--", "python", "-c", "import lib; lib.f()")
    assert subject.installed() == {"lib": "1", "core": "1"}
    assert not [path for path in world.server.requests if path.startswith("/simple/core-")]


@pytest.mark.parametrize("is_mirror", [False, True])
def test_pip_takes_no_namesake_from_poetrys_supplemental_source(world, is_mirror):
    subject = Subject(world, "poetry-tables")
    make_wheel(world.server.folder / "later", "extra 1" if is_mirror else "extra 9")
    source = f'[[tool.poetry.source]]\nname = "later"\nurl = "{world.server.url}/later"\npriority = "supplemental"\n'
    subject.file.write_text(f"{subject.file.read_text()}\n{source}")
    subject.sync()
    said = world.unstated("fix", status=1).stderr
    assert ("different packages called extra" in said) != is_mirror
    assert subject.installed().get("extra") == ("1" if is_mirror else None)


@pytest.mark.parametrize("kind", ["uv", "poetry", "poetry-tables"])
def test_what_a_fix_adds_holds_only_under_the_marker_of_its_cause(world, kind):
    subject, marker = Subject(world, kind), "sys_platform != 'win32'"
    text = subject.file.read_text().replace('"app==1"', f'"app==1; {marker}"')
    subject.file.write_text(text.replace('app = "1"', f'app = {{ version = "1", markers = "{marker}" }}'))
    subject.sync()
    before = subject.file.read_text()
    world.unstated("fix", "--yes")
    assert subject.installed() == {"app": "1", "dep": "1", "extra": "1"}
    marked = [line for line in subject.file.read_text().splitlines() if marker in line]
    assert len(marked) == (2 if kind == "uv" else 3)  # uv's bound is a constraint, which installs nothing
    world.unstated("fix", "--undo")
    assert subject.file.read_text() == before


def test_what_one_of_pixis_targets_needs_is_not_asked_of_the_others(world):
    subject, here = Subject(world, "pixi"), host_platform()
    write_files(world.channel.folder, {"win-64/repodata.json": '{"info": {"subdir": "win-64"}, "packages": {}}'})
    text = subject.file.read_text().replace("[dependencies]", f"[target.{here}.dependencies]")
    subject.file.write_text(text.replace(f'["{here}"]', f'["{here}", "win-64"]'))
    subject.sync()
    world.unstated("fix", "--yes")
    assert subject.installed() == {"app": "1", "dep": "1", "extra": "1"}
    assert "dependencies" not in tomlkit.parse(subject.file.read_text())
