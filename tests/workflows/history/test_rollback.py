"""A rollback brings back the same files from the same sources, or changes nothing."""

import base64
import json
import os
import shutil
import sys
import time

import pytest

from kit import faulty
from kit.packages import Channel, make_sdist, make_wheel, source_files, write_files
from kit.states import publish, publish_to_channel, state_of
from kit.steps import COMPILE
from kit.tools import program
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.reading import History


def roll_back(world, *arguments, **options):
    return world.unstated("rollback", "--yes", "-p", world.env, *arguments, **options).text


def installs(world):
    return json.loads(world.unstated("history", "--json", "-p", world.env).stdout)["installs"]


def test_an_upgrade_under_pip(each_venv):
    world = each_venv
    old, *_ = publish(world, "dep 1", "dep 2; extra", "extra 1", "app 1; dep")
    world.pip("install", "app", "dep==1")
    before = state_of(world.env)
    world.pip("install", "-U", "dep")
    after = state_of(world.env)
    shown = world.unstated("history", "-p", world.env).stdout
    assert "pip install -U dep\n    ~ dep 1 -> 2  pip    from 127.0.0.1:" in shown and "+ extra 1" in shown
    assert old.name in world.unstated("history", "1", "-p", world.env).stdout

    assert "~ dep 2 -> 1" in roll_back(world, "--dry-run")
    refused = world.unstated("rollback", "-p", world.env, status=1).text  # there is no terminal to ask at
    assert "- extra 1" in refused and "rollback 2 --yes" in refused and state_of(world.env) == after

    write_files(world.folder, {"constraints.txt": "dep>=2"})
    assert "Rolled back" in roll_back(world, PIP_CONSTRAINT=str(world.folder / "constraints.txt"))
    assert state_of(world.env) == before
    last = installs(world)[-1]
    assert (last["number"], last["by"], last["command"]) == (3, "rollback", ["unstated", "rollback", "2"])
    assert last["changes"][0]["after"]["source"] == f"{world.server.url}/simple/{old.name}"
    assert "is already as it was" in roll_back(world, "2")
    roll_back(world)
    assert state_of(world.env) == after and not (world.env / "share/unstated/rollback").exists()


def test_a_venv_of_uv_whose_sources_are_not_known(world):
    publish(world, "dep 1", "dep 2; extra", "extra 1")
    make_wheel(world.index, "dep 1", {"dep.py": "other = 1"}, tag="py2.py3-none-any").rename(world.folder / "twin.whl")
    uv = program("uv")
    world.variables.update(UV=str(uv), UV_DEFAULT_INDEX=world.variables.pop("PIP_INDEX_URL"))
    world.run(uv, "venv", "--python", sys.executable, world.env)
    world.run(uv, "pip", "install", "--python", world.env, "dep==1")
    before = state_of(world.env)
    assert not installs(world)
    world.run(uv, "pip", "install", "--python", world.env, "-U", "dep")
    assert "a change made without unstated" in world.unstated("history", "-p", world.env).stdout
    (world.folder / "twin.whl").rename(world.index / "dep-1-py2.py3-none-any.whl")
    roll_back(world)
    assert state_of(world.env) == before
    world.unstated("exec", "--", uv, "pip", "install", "--python", world.env, "-U", "dep")
    roll_back(world)
    assert state_of(world.env) == before


@pytest.mark.parametrize("mishap", ["gone", "replaced", "outage"])
def test_nothing_changes_if_a_file_can_no_longer_be_had(venv, mishap):
    wheel, *_ = publish(venv, "dep 1", "dep 2", "app 1", "app 2")
    venv.pip("install", "app==1", "dep==1")
    venv.pip("install", "-U", "app", "dep")
    after = state_of(venv.env)
    wheel.unlink()
    if mishap == "replaced":
        make_wheel(venv.index, "dep 1", {"dep.py": ""})
    venv.server.status = 403 if mishap == "outage" else 200
    text = roll_back(venv, status=1)
    assert "nothing was changed" in text and "dep 1: " in text and ("app 1: " in text) == (mishap == "outage")
    assert state_of(venv.env) == after and len(installs(venv)) == 2
    assert not [*venv.env.glob("share/unstated/roll*")]


def test_each_kind_of_source(venv):
    [direct] = publish(venv, "direct 1")
    make_sdist(venv.index, "built 1", "")
    folder = write_files(venv.folder / "local", source_files("local 1", ""))
    editable = write_files(venv.folder / "edited", source_files("edited 1", ""))
    repository = write_files(venv.folder / "repository", source_files("kept 1", ""))
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "One"]):
        venv.run(*git, *arguments)
    address = f"{venv.server.url}/simple/{direct.name}"
    venv.pip("install", address, "built", folder, "-e", editable, f"git+{repository.as_uri()}")
    before = state_of(venv.env)
    venv.pip("uninstall", "-y", "direct", "built", "local", "edited", "kept")
    write_files(repository, source_files("kept 2", ""))
    venv.run(*git, "commit", "-qam", "Two")
    write_files(folder, source_files("local 2", ""))
    assert "local has changed since it was installed" in roll_back(venv, status=1)
    write_files(folder, source_files("local 1", ""))
    assert f"{editable.as_uri()}, editable" in roll_back(venv)
    assert state_of(venv.env) == before


def test_a_package_that_shares_files_with_one_that_goes(venv):
    make_wheel(venv.index, "plain 1", {"shared.py": "WHO = 'plain'"})
    make_wheel(venv.index, "headless 1", {"shared.py": "WHO = 'headless'"})
    venv.pip("install", "plain")
    before = state_of(venv.env)
    venv.pip("install", "headless", UNSTATED_OFF="1")
    assert "= plain 1, again" in roll_back(venv) and state_of(venv.env) == before


def test_steps_shims_and_builds_come_back(venv):
    publish(venv, "torch 1", "torch 2", "lib 1; torch", "lib 2; torch")
    make_sdist(venv.index, "ext 1; torch", "import torch; seen = torch.VERSION")
    venv.rule(
        "lib",
        f'versions = "<2"\n{COMPILE}\nagainst = ["torch"]\n[[rule.shims]]\nbefore = "lib"\nfile = "shim.py"',
    )
    write_files(venv.rules, {"shim.py": "import os; os.environ['SEEN'] = '1'"})
    venv.rule("ext", '[rule.build]\nagainst = ["torch"]')
    venv.pip("install", "lib==1", "torch==1", "ext")
    before = state_of(venv.env)
    for _ in range(2):
        venv.pip("install", "-U", "lib", "torch")
        assert venv.python("import lib, ext, os; print(ext.SEEN, os.environ.get('SEEN'))") == "2 None"
        roll_back(venv)
        assert venv.python("import lib.built, ext, os; print(lib.built.FOR, ext.SEEN, os.environ['SEEN'])") == "1 1 1"
        assert state_of(venv.env) == before


def test_a_fix_goes_with_its_rules(venv):
    faulty.publish(venv)
    venv.pip("install", "app", UNSTATED_INFER="0")
    before = state_of(venv.env)
    venv.unstated("fix", "--yes", "-p", venv.env)
    rules = [*venv.env.glob("share/unstated/rules/*")]
    roll_back(venv)
    assert state_of(venv.env) == before and rules and not any(path.exists() for path in rules)
    assert "no fix to take back" in venv.unstated("fix", "--undo", "-p", venv.env, status=1).text
    roll_back(venv)
    assert venv.python("import app, dep; print(dep.VERSION)") == "1.2.1" and all(path.exists() for path in rules)


def test_a_private_index_leaves_no_secret(venv):
    publish(venv, "dep 1", "dep 2")
    venv.server.login = "Basic " + base64.b64encode(b"me:hunter2hunter2").decode()
    index = venv.variables["PIP_INDEX_URL"].replace("//", "//me:hunter2hunter2@")
    venv.pip("install", "dep==1", "--index-url", index)
    venv.pip("install", "dep==2", f"--index-url={index}")
    texts = [roll_back(venv, status=1), roll_back(venv, "-v", PIP_INDEX_URL=index)]
    assert "401" in texts[0] and venv.pip_packages() == {"dep": "1"}
    for arguments in (["history"], ["history", "1", "--json"], ["doctor", "--report"]):
        texts.append(venv.unstated(*arguments, "-p", venv.env, PIP_INDEX_URL=index).text)
    texts += [path.read_text(errors="replace") for path in venv.env.rglob("*") if path.is_file()]
    assert not [text for text in texts if "hunter2" in text]


@pytest.fixture
def conda(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    publish_to_channel(world, "dep 1", "dep 2; extra", "extra 1", "app 1; dep", "other 1")
    world.conda("create", "python", "app", "dep=1")
    return world


def test_an_upgrade_under_conda_with_a_pip_side(conda):
    publish(conda, "side 1", "side 2", "dep 3")
    conda.pip("install", "side==1")
    before = state_of(conda.env)
    conda.conda("install", "dep=2", "other")
    conda.pip("install", "-U", "side", "dep")
    after = state_of(conda.env)
    assert "made the environment" in roll_back(conda, "1", status=1)
    roll_back(conda, "3")
    assert state_of(conda.env) == before
    roll_back(conda)
    assert state_of(conda.env) == after
    roll_back(conda)
    specs = json.loads(conda.conda("env export", "--from-history", "--json").stdout)["dependencies"]
    assert sorted(specs) == ["app", "dep=1", "python"]
    conda.conda("install", "dep=2")
    assert conda.conda_packages() == {"app": "1", "dep": "2", "extra": "1"}


def test_pip_over_a_package_of_conda_and_a_removal_alone(conda):
    publish(conda, "dep 3")
    before = state_of(conda.env)
    conda.pip("install", "-U", "dep")
    roll_back(conda)
    assert state_of(conda.env) == before
    conda.conda("install", "other")
    roll_back(conda)
    conda.conda("install", "app")
    assert state_of(conda.env) == before


def test_a_file_of_conda_that_is_gone(conda):
    publish(conda, "side 1")
    conda.conda("install", "dep=2")
    conda.pip("install", "side")
    after = state_of(conda.env)
    shutil.rmtree(conda.folder / "pkgs")
    next(conda.channel.folder.glob("*/dep-1-*")).unlink()
    text = roll_back(conda, "2", status=1)
    assert "nothing was changed" in text and "dep-1-0" in text and state_of(conda.env) == after


def test_an_install_that_only_condas_own_history_knows(world):
    world.channel.add_python()
    publish_to_channel(world, "dep 1", "dep 2")
    world.conda("create", "python", "dep=1", UNSTATED_OFF="1")
    before = state_of(world.env)
    world.conda("install", "dep=2", UNSTATED_OFF="1")
    assert "without unstated, conda's revision 1" in world.unstated("history", "-p", world.env).stdout
    roll_back(world)
    assert state_of(world.env) == before


def test_with_micromamba_alone(world):
    world.conda_argv = (program("micromamba"),)
    world.channel.add_python()
    publish_to_channel(world, "dep 1", "dep 2; extra", "extra 1", "pip 1")
    world.conda("create", "python", "dep=1")
    before = state_of(world.env)
    world.unstated("history", "-p", world.env)
    world.conda("install", "dep=2")
    code = "import sys, unstated.installers.conda.cli as cli; cli.RUNS_IN_CONDA = False; from unstated import api\n"
    code += (
        "print([each.movement for each in api.rollback(sys.argv[1]).changes], len(api.history(sys.argv[1]).installs))"
    )
    assert world.run(sys.executable, "-c", code, world.env).text == "['moved', 'went'] 3\n"
    assert state_of(world.env) == before and "micromamba" in (world.env / "share/unstated/logs/conda.log").read_text()


def test_bad_requests(venv):
    assert "no install to take back" in roll_back(venv, status=1)
    publish(venv, "dep 1", "dep 2")
    venv.pip("install", "dep==1")
    venv.pip("install", "dep==2")
    assert "has no install 0; it has 1 to 2" in roll_back(venv, "0", status=2)
    assert "has no install 3" in venv.unstated("history", "3", "-p", venv.env, status=2).text
    write_files(venv.env, {"share/unstated/history/2.json": "{"})
    assert "install 2 is damaged" in roll_back(venv, "1", status=1) and "2 is damaged" in roll_back(venv, status=1)
    assert venv.pip_packages() == {"dep": "2"}


@pytest.mark.parametrize("tool", ["conda", "micromamba"])
def test_a_private_channel_leaves_no_secret_even_after_a_kill(world, tool):
    world.channel = Channel(world.server.folder / "private")
    world.channel.add_python()
    # While dep 1 is being linked, its script keeps what is in the temporary folder, and kills the rollback once.
    script = 'cat "$TMPDIR"/*/*.txt >> "$HOME/seen"; [ ! -f "$HOME/pid" ] || kill -9 $(cat "$HOME/pid"; rm "$HOME/pid")'
    world.channel.add("dep 1; python", {"bin/.dep-post-link.sh": script})
    world.channel.add_all("dep 2; python", "pip 1")
    world.server.login = "Basic " + base64.b64encode(b"me:hunter2hunter2").decode()
    home, temporary = world.folder / "home", world.folder / "temporary"
    settings = json.loads((home / ".condarc").read_text())
    settings["channels"] = [world.server.url.replace("//", "//me:hunter2hunter2@") + "/private"]
    write_files(world.folder, {"home/.condarc": json.dumps(settings), "temporary/.keep": ""})
    world.variables["TMPDIR"] = str(temporary)
    if tool == "micromamba":
        world.conda_argv = (program(tool),)
    world.conda("create", "python", "dep=1")
    world.unstated("history", "-p", world.env)
    world.conda("install", "dep=2")
    shutil.rmtree(world.folder / "pkgs")

    code = f"import os, sys, unstated.installers.conda.cli as cli; cli.RUNS_IN_CONDA = {tool == 'conda'}\n"
    code += "from unstated import api; open(sys.argv[2], 'w').write(str(os.getpid())); api.rollback(sys.argv[1])"
    killed = world.start(sys.executable, "-c", code, world.env, home / "pid")
    said = killed.communicate()
    assert killed.returncode == -9, said
    deadline = time.monotonic() + 60
    while [*temporary.glob("*/*.txt")] and time.monotonic() < deadline:
        time.sleep(0.1)
    assert "@EXPLICIT" in (home / "seen").read_text() and not [*temporary.glob("*/*.txt")]
    world.run(sys.executable, "-c", code, world.env, os.devnull)
    assert world.conda_packages()["dep"] == "1"
    kept = [*world.env.glob("share/unstated/**/*.*"), world.env / "conda-meta/history"]
    assert not [path for path in kept if "hunter2" in path.read_text()]


def test_a_pin_holds_again_after_a_rollback(venv):
    publish(venv, "dep 1", "dep 2", "app 1", "app 2")
    venv.pip("install", "dep<2", "app==1")
    venv.pip("install", "-U", "dep")
    venv.pip("install", "app<2")
    roll_back(venv)
    assert next(History(Environment.at(venv.env)).newest_first()).requested == ["app==1", "dep<2"]


def test_a_local_wheel_that_is_deleted(venv):
    wheel = make_wheel(venv.folder / "my wheels", "local 1")
    venv.pip("install", wheel)
    before = state_of(venv.env)
    moved = wheel.parent.rename(venv.folder / "moved")
    assert f"local 1 came from {wheel}, which is gone" in roll_back(venv)
    assert "PIP_FIND_LINKS=FOLDER" in roll_back(venv, status=1)
    roll_back(venv, PIP_FIND_LINKS=str(moved))
    assert state_of(venv.env) == before
