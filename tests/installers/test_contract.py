"""These tests hold every backend to the protocol. For a new one, write a class like those below, and list it."""

import shlex
import sys
import time

import pytest

from kit.packages import SITE, make_wheel, write_files
from kit.tools import program
from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.storage import sha256_of
from unstated.facts.index.repositories import Repositories, Repository
from unstated.facts.index.resolver import Resolver
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.contents import contents_of
from unstated.installers import backend_of, installers_of
from unstated.installers.failures import BuildFailure, NoSolution
from unstated.installers.known_commands import install_in
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.installers.solving import solve_with_rules
from unstated.installers.uv.command import UvPip
from unstated.installers.uv.resolver import Request, UvResolver
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI
from unstated.model.specs import Need, Spec
from unstated.model.versions import minor
from unstated.planner.resolution import Resolution

PACKAGES = ("app 1; dep", "dep 1", "dep 2", "strict 1; dep<2")


class WithPip:
    ecosystem, can_add_unnamed = PYPI, True
    pins = ()  # pip and uv keep no record of the ranges that they were given

    def make(self, world, pip):
        world.wheels(*PACKAGES)
        make_wheel(world.index, "tool 1", info={"entry_points.txt": "[console_scripts]\nsome-tool = os:getcwd"})
        world.venv(*pip, enabled=False)
        world.pip("install", "app")


class WithConda:
    ecosystem, can_add_unnamed = CONDA_CHANNELS, True
    pins = ("dep<2",)

    def make(self, world, pip):
        world.channel.add_python()
        world.channel.add_all(*(f"{package}; python" for package in PACKAGES))
        world.channel.add("tool 1", {"bin/some-tool": "#!/bin/sh\n", f"{SITE}/tool.py": ""})
        world.conda("create", "app")


class WithUv(WithPip):
    can_add_unnamed = False

    def make(self, world, pip):
        world.wheels(*PACKAGES)
        make_wheel(world.index, "tool 1", info={"entry_points.txt": "[console_scripts]\nsome-tool = os:getcwd"})
        world.variables.update(UV=str(program("uv")), UV_DEFAULT_INDEX=world.variables.pop("PIP_INDEX_URL"))
        world.run(program("uv"), "venv", "--python", sys.executable, world.env)
        world.run(program("uv"), "pip", "install", "--python", world.env, "app")


class WithMicromamba(WithConda):
    def make(self, world, pip):
        world.conda_argv = (program("micromamba"),)
        world.channel.add("pip 1")  # it brings that with any Python that is asked for
        super().make(world, pip)


BACKENDS = {"pip": WithPip(), "conda": WithConda(), "uv": WithUv(), "micromamba": WithMicromamba()}


class Subject:
    """A backend, in an environment that holds app and dep 2."""

    def __init__(self, world, book, ecosystem, **options):
        self.world, self.book, self.ecosystem = world, book, ecosystem
        self.session = Session(Environment.at(world.env), book, Console(yes=True), **options)
        self.installer = installers_of(self.session)[ecosystem]

    def package(self, name):
        return self.session.snapshot.facts.packages[name]

    def installed(self):
        return {
            name: each.version
            for name, each in self.session.snapshot.facts.packages.items()
            if name not in ("python", "pip")
        }


@pytest.fixture(params=BACKENDS)
def subject(request, world, newest_pip, book_of, monkeypatch):
    monkeypatch.setattr("unstated.installers.conda.cli.RUNS_IN_CONDA", request.param != "micromamba")
    world.providers('[some-tool]\nkind = "program"\nconda = "tool"\nwheel = "tool"')
    BACKENDS[request.param].make(world, newest_pip)
    made = Subject(world, book_of(), BACKENDS[request.param].ecosystem)
    made.backend = BACKENDS[request.param]
    return made


def test_a_change_can_be_made_and_taken_back(subject):
    before, dep = subject.installed(), subject.package("dep")
    subject.installer.install([Spec.parse("strict")], "for a test", UpgradePolicy(frozenset({"dep"})))
    assert subject.installed() == {"app": "1", "dep": "1", "strict": "1"}
    assert "strict" in subject.session.announced[0] and "for a test" in subject.session.announced[0]
    assert subject.session.snapshot.owners.is_named(subject.package("strict")) != subject.backend.can_add_unnamed
    subject.installer.remove([subject.package("strict")])
    subject.installer.put_back([dep])
    assert subject.installed() == before and not subject.session.snapshot.owners.is_named(subject.package("dep"))


def test_a_failure_or_a_dry_run_changes_nothing(subject):
    before = subject.installed()
    for spec in ("strict", "absent"):
        with pytest.raises(UnstatedError, match=spec):
            subject.installer.install([Spec.parse(spec)], "", UpgradePolicy(frozenset()))
    rehearsal = Subject(subject.world, subject.book, subject.ecosystem, dry_run=True)
    rehearsal.installer.install([Spec.parse("dep<2")], "")
    subject.installer.recover()
    subject.session.refresh()
    assert len(rehearsal.session.announced) == 1 and subject.installed() == before


def test_a_need_is_staged_and_added(subject, tmp_path):
    need = Need("some-tool")
    assert (subject.installer.stage(need, tmp_path / "staged").site / "bin/some-tool").exists()
    assert not subject.session.snapshot.needs.met(need)
    assert subject.installer.add([Spec.parse("tool")], "") and subject.session.snapshot.needs.met(need)


def test_other_releases_are_listed_read_and_staged(subject, tmp_path):
    releases = {release.version: release for release in subject.installer.releases(subject.package("dep"))}
    assert releases.keys() == {"1", "2"}
    with subject.installer.opened(releases["1"], "dep") as tree:
        assert tree.read("dep/__init__.py") == b"VERSION = '1'\n"
    for name, wanted in (("release", releases["1"]), ("spec", Spec.parse("dep<2"))):
        assert "'1'" in (subject.installer.stage(wanted, tmp_path / name).site / "dep/__init__.py").read_text()
    assert subject.installed()["dep"] == "2"


def test_files_are_restored(subject):
    file = subject.world.site() / "dep/__init__.py"
    file.unlink()
    subject.installer.restore_files(subject.package("dep"), [file])
    assert file.read_text() == "VERSION = '2'\n"


def test_an_earlier_release_is_fetched_and_exchanged_also_after_a_kill(subject, tmp_path):
    backend, environment = backend_of(subject.session, subject.ecosystem), subject.session.environment

    def present(name):
        return next(each for each in contents_of(environment, {}, {}).values() if each.name == name)

    earlier = present("dep")
    subject.installer.install([Spec.parse("strict")], "", UpgradePolicy(frozenset({"dep"})))
    absent = earlier._replace(version="3", url=earlier.url.replace("dep-2", "dep-3"), sha256="")
    with pytest.raises(UnstatedError, match=r"dep[ -]3"):
        backend.fetch_again([earlier, absent], tmp_path / "refused")
    fetched = backend.fetch_again([earlier], tmp_path / "fetched")
    assert subject.installed() == {"app": "1", "dep": "1", "strict": "1"}

    subject.world.server.status = 403  # the files are at hand
    backend.exchange([present("strict")], fetched)
    assert subject.installed() == {"app": "1", "dep": "2"} and present("dep").is_same(earlier)
    backend.forget([earlier], time.time_ns())
    assert subject.installed() == {"app": "1"}
    (subject.world.site() / "dep/__init__.py").unlink()
    backend.exchange([], fetched)
    assert subject.installed()["dep"] == subject.world.python("import dep; print(dep.VERSION)") == "2"


def test_the_command_to_type_works_and_its_pin_is_not_overridden(subject):
    first, *arguments = shlex.split(subject.installer.command([Spec.parse("dep<2")]))
    start = subject.world.conda_argv if first == "conda" else [program("uv") if first == "uv" else first]
    subject.world.run(*start, *arguments, CONDA_ALWAYS_YES="1")
    subject.session.refresh()
    pins = [str(pin) for pin in subject.installer.pins() if pin.versions]
    assert subject.installed()["dep"] == "1"
    assert subject.session.snapshot.owners.is_named(subject.package("dep")) or first == "uv"
    assert tuple(pins) == subject.backend.pins


def test_a_pin_of_the_policy_holds_though_the_package_may_move(subject):
    policy = UpgradePolicy(frozenset({"dep"}), [Spec.parse("dep>=2")])
    with pytest.raises(UnstatedError):
        subject.installer.install([Spec.parse("strict")], "", policy)
    assert subject.installed() == {"app": "1", "dep": "2"}


@pytest.mark.parametrize("subject", ["pip", "uv"], indirect=True)
def test_a_wheel_installers_failure_says_which_kind_it_is(subject):
    world, folder = subject.world, subject.world.folder / "project"
    with pytest.raises(NoSolution) as failure:
        subject.installer.install([Spec.parse("absent")], "")
    assert failure.value.absent == ["absent"] and "absent" in failure.value.log.read_text()
    backend = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    write_files(folder, {"pyproject.toml": backend, "own.py": "raise ValueError('no compiler')"})
    with pytest.raises(BuildFailure) as failure:
        subject.installer.install_editable(
            folder, world.folder / "log", is_isolated=True, variables={}, build_constraints=["dep<2"]
        )
    assert failure.value.cause == "ValueError: no compiler"


@pytest.mark.parametrize("subject", ["pip", "uv", "conda"], indirect=True)
def test_a_new_environment_is_created_and_then_owned_by_its_backend(subject):
    if subject.ecosystem is PYPI:  # for a machine whose own Python has no headers
        subject.world.channel.add_python()
    subject.world.channel.add("pip 1")
    prefix, backend = subject.world.folder / "new", type(subject.installer)
    python = minor(subject.session.environment.python_version)
    backend(Session(Environment.bare(prefix), subject.book, Console(yes=True))).create(python)
    session = Session(Environment.at(prefix), subject.book, Console(yes=True))
    assert minor(session.environment.python_version) == python
    assert type(backend_of(session, subject.ecosystem)) is backend


@pytest.mark.parametrize("subject", ["uv"], indirect=True)
def test_a_resolve_returns_each_packages_file(subject):
    session, world = subject.session, subject.world
    command = install_in([str(program("uv")), "pip", "install", "--python", str(world.env), "strict"])
    _, by_uv = solve_with_rules(UvPip(command, session.environment, subject.book, session.console), subject.book)
    resolution = Resolution(session.snapshot.facts, subject.book)
    resolution.ask(Spec("strict"))
    by_us = resolution.solve(Resolver(resolution, subject.book, session.index).resolve)
    repositories = Repositories(session.index, [Repository(f"{world.server.url}/simple", "")], "first-index")
    compiled = UvResolver(str(program("uv")), repositories, world.folder, session.runner).resolve(Request(["strict"]))
    for files in (by_uv.files, by_us.files, {name: pin.file for name, pin in compiled.pins.items()}):
        assert files.keys() == {"strict", "dep"}
        assert files["dep"].filename == "dep-1-py3-none-any.whl" and files["dep"].url.startswith(world.server.url)
        assert files["dep"].sha256 == sha256_of(world.index / files["dep"].filename)
