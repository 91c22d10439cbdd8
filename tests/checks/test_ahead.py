"""Reading ahead leaves the checks after an install nothing to parse, and changes none of their findings."""

import zipfile

import pytest

from kit.packages import make_wheel
from kit.sites import session_of, unpack
from unstated.checks import outline
from unstated.checks.change import Change
from unstated.checks.checker import Purpose
from unstated.checks.registry import run_checks
from unstated.repair.selection import InstalledSelection, Research, rehearse

APP = {"app/__init__.py": "from app import core\n", "app/core.py": "import dep\ndef run(): dep.go(fast=True)\n"}
DEP = {"dep/__init__.py": "def go(fast=False): pass\n"}
CHANGE = Change(["app"], ["app", "dep"], dates={"app": "2020-01-01", "dep": "2024-01-01"})


@pytest.fixture
def session(world, newest_pip, book_of):
    world.venv(*newest_pip)
    return session_of(world, book_of())


@pytest.fixture
def parsed(monkeypatch):
    """The texts that are parsed."""
    texts = []
    parse = outline.ast.parse
    monkeypatch.setattr(outline.ast, "parse", lambda text, *more: texts.append(text) or parse(text, *more))
    return texts


def wheels_of(world, app=APP, dep=DEP):
    return [make_wheel(world.folder / "coming", *each) for each in (("app 1; dep", app), ("dep 1", dep))]


def findings_after_installing(wheels, world, session):
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(world.site())
    survey = session.snapshot.survey()
    selection = InstalledSelection(Research(session, CHANGE), survey)
    return [each.message for each in run_checks(survey, Purpose.REPAIR, CHANGE, selection=selection)]


def test_nothing_is_left_to_parse(world, session, parsed):
    wheels = wheels_of(world)
    rehearse(session, CHANGE, wheels, lambda: False)
    assert APP["app/core.py"] in parsed
    parsed.clear()
    assert findings_after_installing(wheels, world, session) == []
    assert [text for text in parsed if "run" in text] == []


def test_a_wheel_is_read_in_place_of_the_release_that_it_replaces(world, session, parsed):
    unpack(world, "dep 0", {"dep/__init__.py": "import old"})
    rehearse(session, CHANGE, wheels_of(world, dep={"dep/__init__.py": "import new"}), lambda: False)
    assert "import new" in parsed and "import old" not in parsed


def test_a_fault_is_found_all_the_same(world, session):
    wheels = wheels_of(world, app={"app/__init__.py": "from dep import gone\n"})
    rehearse(session, CHANGE, wheels, lambda: False)
    [message] = findings_after_installing(wheels, world, session)
    assert "gone" in message


def test_another_build_of_a_release_is_not_taken_for_sound(world, session, parsed):
    rehearse(session, CHANGE, wheels_of(world), lambda: False)
    parsed.clear()
    findings_after_installing(wheels_of(world, dep={"dep/__init__.py": "def go(fast=None): pass\n"}), world, session)
    assert any("def run" in text for text in parsed)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data.replace(b"fast=True", b"fast=Tru!")])
def test_a_bad_wheel_is_passed_over(world, session, damage):
    app, dep = wheels_of(world)
    app.write_bytes(damage(app.read_bytes()))
    rehearse(session, CHANGE, [app, dep], lambda: False)
    rehearse(session, CHANGE, [world.folder / "absent.whl"], lambda: False)
    assert not [*session.book.settings.cache_dir.glob("sound/*")]


def test_no_file_is_parsed_once_it_is_told_to_stop(world, session, parsed):
    rehearse(session, CHANGE, wheels_of(world), lambda: bool(parsed))
    assert len(parsed) == 1
