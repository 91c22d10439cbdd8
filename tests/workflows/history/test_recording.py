"""Each command that changes an environment leaves one entry in its history, and so does a change made without us."""

import base64
import json
import os
import shutil

import pytest

from kit import faulty
from kit.packages import SITE, make_sdist, make_wheel, write_files
from unstated.base.errors import NewerFormatError
from unstated.base.storage import sha256_of
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history import store
from unstated.facts.machine.history.glance import is_up_to_date
from unstated.facts.machine.history.reading import History
from unstated.facts.machine.history.recording import note_origins, recording, recording_rebuild


def entries(prefix):
    return [*History(Environment.at(prefix)).newest_first()][::-1]


def summary(prefix):
    return [(each.actor, [f"{c.movement} {c.package}" for c in each.changes]) for each in entries(prefix)]


def test_pip(each_venv):
    world = each_venv
    old, _, _ = world.wheels("dep 1", "dep 2", "app 1; dep")
    sdist = make_sdist(world.index, "built 1", "")
    world.server.login = "Basic " + base64.b64encode(b"me:hunter2hunter2").decode()
    index = world.variables["PIP_INDEX_URL"].replace("//", "//me:hunter2hunter2@")
    world.pip("install", "app", "dep==1", "built", "--index-url", index)
    world.server.login = None
    world.pip("install", "app>=1")
    world.pip("install", "-U", "dep")
    world.pip("install", "--force-reinstall", "dep")
    world.pip("uninstall", "-y", "app")
    world.pip("install", "dep==1", UNSTATED_OFF="1")
    assert summary(world.env) == [
        ("pip", ["came app 1", "came built 1", "came dep 1"]),
        ("pip", ["moved dep 2"]),
        ("pip", ["reinstalled dep 2"]),
        ("pip", ["went app 1"]),
        ("outside", ["moved dep 1"]),
    ]
    first = entries(world.env)[0]
    assert first.requested == ["dep==1", "built", "app>=1"] and first.command[:3] == ["pip", "install", "app"]
    _, built, dep = (change.after for change in first.changes)
    assert (dep.url, dep.sha256) == (f"{world.server.url}/simple/{old.name}", sha256_of(old))
    assert (built.url, built.sha256) == (f"{world.server.url}/simple/{sdist.name}", sha256_of(sdist))
    assert not [path for path in world.env.glob("share/**/*.*") if "hunter2" in path.read_text()]


def test_a_repair_is_inside_the_entry_of_its_install_and_a_fix_has_its_own(venv):
    faulty.publish(venv)
    venv.pip("install", "app")
    venv.unstated("fix", "--undo", "-p", venv.env)
    assert summary(venv.env) == [("pip", ["came app 1", "came dep 1.2.1"]), ("fix", ["moved dep 2.1"])]
    install = entries(venv.env)[0]
    assert install.fixed and install.changes[1].after.url.endswith("dep-1.2.1-py3-none-any.whl")


def test_a_failed_install_that_changed_something(venv):
    venv.wheels("app 1")
    venv.rule("app", '[[rule.steps]]\nrun = ["python", "-c", "raise SystemExit(1)"]\ncheck = ["false"]')
    venv.pip("install", "app", status=1)
    assert [(each.ending, len(each.changes)) for each in entries(venv.env)] == [("failed", 1)]


def test_conda_with_pip_over_it_and_a_clone(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    for version in "12":
        info = f"{SITE}/dep-{version}.dist-info"
        files = {f"{info}/METADATA": f"Metadata-Version: 2.1\nName: dep\nVersion: {version}\n", f"{SITE}/dep.py": ""}
        listed = "".join(f"dep-{version}.dist-info/{name},,\n" for name in ("METADATA", "INSTALLER", "RECORD"))
        listed += "dep.py,,\n"
        world.channel.add(f"dep {version}", {**files, f"{info}/INSTALLER": "conda", f"{info}/RECORD": listed})
    world.wheels("dep 3")
    world.conda("create", "python", "dep=1")
    world.conda("install", "dep=2", UNSTATED_OFF="1")
    world.conda("install", "--revision", "0")
    world.pip("install", "-U", "dep")
    found = entries(world.env)
    assert summary(world.env)[1:] == [
        ("outside", ["moved dep 2"]),
        ("conda", ["moved dep 1"]),
        ("pip", ["went dep 1", "came dep 3"]),
    ]
    assert [each.revisions for each in found] == [[0], [1], [2], ()] and found[0].is_creation
    assert found[1].command[:2] == ["conda", "install"] and found[1].changes[0].before.spec == "dep=1"
    world.conda("create", "--clone", world.env, env=world.folder / "clone")
    cloned = summary(world.folder / "clone")
    assert cloned[:-1] == summary(world.env) and cloned[-1][1] == ["came dep 1"]  # conda has linked its own dep again


@pytest.fixture
def place(tmp_path):
    write_files(tmp_path, {"env/pyvenv.cfg": "", "env/site/.keep": ""})
    return Environment(tmp_path / "env", None, "3.12.0", (tmp_path / "env/site",))


def put(place, name, version):
    for folder in place.site.glob(f"{name}-*"):
        shutil.rmtree(folder)
    write_files(place.site, {f"{name}-{version}.dist-info/RECORD": f"{name}.py,sha256={version},1\n"})


def listed(place):
    return [(each.number, each.actor, [str(c.package) for c in each.changes]) for each in History(place).newest_first()]


def test_two_at_once_each_get_their_own_packages(place, monkeypatch):
    with recording(place, "pip", ["first"]):
        note_origins(place, {"a 1": {"url": "https://example.org/a"}})
        put(place, "a", 1)
        with monkeypatch.context() as another_process:
            another_process.delenv("UNSTATED_RECORDING")
            with recording(place, "fix", ["second"]):
                put(place, "b", 1)
            assert listed(place) == [(1, "fix", ["b 1"])]
    assert listed(place) == [(2, "pip", ["a 1"]), (1, "fix", ["b 1"])]


def test_a_killed_command_gets_its_entry_at_the_next_look(place, tmp_path):
    with recording(place, "pip", ["pip", "install", "a"]):
        put(place, "a", 1)
        shutil.copytree(place.prefix, tmp_path / "killed")
    copy = place._replace(prefix=tmp_path / "killed", sites=(tmp_path / "killed/site",))
    [running] = copy.state.glob("history/running/*")
    running.write_bytes(running.read_bytes() + b'\n{"origins": {"a 1": {"ur')
    [entry] = History(copy).newest_first()
    assert (entry.command, entry.ending) == (["pip", "install", "a"], "interrupted") and not running.exists()


@pytest.mark.parametrize("damage", ["1.json", "2.json", "state.json", "an old state"])
@pytest.mark.parametrize("text", ["", '{"format": 1, "chan', '{"changes": [[null, {"name": 1}]], "packages": 3}'])
def test_a_damaged_file_costs_no_other_entry(place, damage, text):
    folder = place.state / "history"
    for version in (1, 2):
        with recording(place, "pip", []):
            earlier = (folder / "state.json").read_text()
            put(place, "a", version)
    (folder / damage.replace("an old state", "state.json")).write_text(earlier if " " in damage else text)
    put(place, "a", 3)
    whole = [(3, "outside", ["a 3"]), (2, "pip", ["a 2"]), (1, "pip", ["a 1"])]
    assert listed(place) == [each for each in whole if f"{each[0]}.json" != damage]


def test_a_later_format_is_left_alone_and_stops_no_install(place, caplog):
    write_files(place.state, {"history/state.json": json.dumps({"format": 2})})
    with recording(place, "pip", []):
        put(place, "a", 1)
    assert "newer unstated" in caplog.text and (place.state / "history/state.json").read_text() == '{"format": 2}'
    with pytest.raises(NewerFormatError):
        History(place)


def test_only_the_newest_entries_are_kept(place, monkeypatch):
    monkeypatch.setattr(store, "KEPT", 3)
    for version in range(1, 6):
        with recording(place, "pip", []):
            put(place, "a", version)
    assert History(place).numbers == [3, 4, 5]


def test_a_rebuilt_environment_keeps_its_history(tmp_path):
    prefix = tmp_path / "env"
    for version in "12":
        if prefix.exists():
            prefix.rename(tmp_path / ".env.unstated-earlier")
        with recording_rebuild(prefix, ["unstated", "setup"]):
            write_files(prefix, {f"conda-meta/a-{version}-0.json": json.dumps({"url": "https://example.org/a"})})
    assert summary(prefix) == [("setup", ["came a 1"]), ("setup", ["moved a 2"])]
    assert [each.is_creation for each in entries(prefix)] == [True, False]


def test_a_wheel_that_is_only_copied_is_no_change(venv):
    make_wheel(venv.index, "app 1")
    venv.pip("install", "app")
    [folder] = venv.site().glob("app-1.dist-info")
    folder.touch()
    [entry] = entries(venv.env)
    assert History(Environment.at(venv.env)).packages["app"].url == entry.changes[0].after.url != ""


def imported_by(venv, *arguments):
    result = venv.pip(*arguments, PYTHONPROFILEIMPORTTIME="1")
    return {line.rpartition(" ")[2] for line in result.stderr.splitlines()}


def test_an_install_that_adds_nothing_to_the_history_does_not_load_it(venv):
    make_wheel(venv.index, "app 1")
    recorder = "unstated.facts.machine.history.recording"
    assert recorder in imported_by(venv, "install", "app")
    assert recorder in imported_by(venv, "install", "app==1")
    assert [each.requested for each in entries(venv.env)] == [["app==1"]]
    assert recorder not in imported_by(venv, "install", "app==1")


CHANGES = {
    "a package comes": lambda place: put(place, "b", 1),
    "a package moves": lambda place: put(place, "a", 2),
    "a package is written again": lambda place: os.utime(place.site / "a-1.dist-info", (1, 1)),
    "a package goes": lambda place: shutil.rmtree(place.site / "a-1.dist-info"),
    "a rule": lambda place: write_files(place.state, {"rules/a.toml": "#"}),
    "a declined rule": lambda place: write_files(place.state, {"declined": "a"}),
    "a killed command": lambda place: write_files(place.state, {"history/running/1.jsonl": "{}"}),
    "a killed rollback": lambda place: place.state_files.rolling_back.write(),
    "a damaged state": lambda place: write_files(place.state, {"history/state.json": "{"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_glance_notices(place, change):
    with recording(place, "pip", []) as entry:
        entry.requested = ["a<2"]
        put(place, "a", 1)
    assert is_up_to_date(place, ["a<2", "other"]) and not is_up_to_date(place, ["a<3"])
    assert not is_up_to_date(place._replace(python_version="3.13.0"), [])
    CHANGES[change](place)
    assert not is_up_to_date(place, [])


@pytest.mark.parametrize("name", ["a-1-0.json", "b-1-0.json", "history"])
def test_a_glance_notices_conda(tmp_path, name):
    write_files(tmp_path, {"conda-meta/a-1-0.json": '{"url": "a"}'})
    History(Environment.at(tmp_path))
    assert is_up_to_date(Environment.at(tmp_path), [])
    write_files(tmp_path, {f"conda-meta/{name}": '{"url": "b"}'})
    os.utime(tmp_path / "conda-meta" / name, (1, 1))
    assert not is_up_to_date(Environment.at(tmp_path), [])
