"""These tests play the scenario files on the planner, in this process, with resolvelib and rattler as the solvers.

They cover the commands that only resolve a request. The hooks' own tests play every command through pip and conda.
"""

import asyncio
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import rattler
from rattler.exceptions import SolverError

from kit.scenarios import scenarios
from unstated import api
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import host_platform
from unstated.facts.machine.installed import facts_of
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Unresolvable

TESTS = Path(__file__).parent


def versions_in(command):
    return dict(entry.split() for entry in command["has"].split(",") if entry)


def with_rules(world, scenario):
    for package, body in scenario["rules"].items():
        world.rule(package, body)
    world.venv(sys.executable, None, enabled=False)


def lay_out(world, versions):
    """Make the environment hold exactly these releases."""
    shutil.rmtree(world.site())
    (world.env / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages").mkdir()
    for name, version in versions.items():
        with zipfile.ZipFile(world.index / f"{name}-{version}-py3-none-any.whl") as wheel:
            wheel.extractall(world.site())


@scenarios(TESTS / "pip_hook/scenarios.toml")
def test_plan_foretells_what_a_hooked_pip_installs(world, book_of, scenario):
    world.wheels(*scenario["packages"])
    with_rules(world, scenario)
    before, played = {}, 0
    for command in scenario["commands"]:
        specs = [word for word in shlex.split(command["run"])[1:] if word != "-q"]
        if not any(word.startswith("-") for word in specs):  # `plan` has none of pip's other options
            lay_out(world, before)
            book_of(UNSTATED_SKIP=command.get("skip", ""))
            if command.get("status"):
                with pytest.raises(api.UnstatedError):
                    api.plan(specs, prefix=world.env)
            else:
                planned = {package.name: package.version for package in api.plan(specs, prefix=world.env).packages}
                assert {**before, **planned} == versions_in(command), command["run"]
            played += 1
        before = versions_in(command)
    assert played


def solve_with_rattler(world, resolution, added):
    def match_spec(spec):
        return f"{spec.name} {spec.versions}"

    required = [*resolution.roots.values(), *(each.spec for each in added if each.required)]
    solving = rattler.solve(
        [world.channel.folder.as_uri()],
        [*map(match_spec, required)],
        constraints=[match_spec(each.spec) for each in added],
        platforms=[host_platform(), "noarch"],
        gateway=rattler.Gateway(cache_dir=world.folder / "repodata"),
    )
    try:
        records = asyncio.run(solving)
    except SolverError:
        raise Unresolvable([each.cause for each in added if each.cause]) from None
    found = [Package(record.name.normalized, str(record.version)) for record in records]
    packages = {package.name: package.as_conda(package.name) for package in found}
    return Resolved(packages, frozenset(packages), added)


@scenarios(TESTS / "conda_plugin/scenarios.toml")
def test_the_planner_makes_the_new_environment_that_conda_makes(world, book_of, scenario):
    world.channel.add_all(*scenario["packages"])
    with_rules(world, scenario)
    command = scenario["commands"][0]
    verb, *words = shlex.split(command["run"])
    assert verb == "create"
    book = book_of()
    resolution = Resolution(facts_of(Environment.at(world.env), book)._replace(in_conda=True), book)
    asked = dict(word.partition("=")[::2] for word in words if not word.startswith("-"))
    if "python" in asked:
        resolution.before = resolution.before._replace(python=asked["python"])
    for name, version in asked.items():
        resolution.ask(Spec(name, version and f"=={version}"))
    if command.get("status"):
        with pytest.raises(Unresolvable):
            resolution.solve(lambda added: solve_with_rattler(world, resolution, added))
        return
    resolved = resolution.solve(lambda added: solve_with_rattler(world, resolution, added))
    left_out = {"python", *(asked if "--only-deps" in words else ())}
    found = {name: package.version for name, package in resolved.packages.items() if name not in left_out}
    assert found == versions_in(command)
