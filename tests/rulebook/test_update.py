"""`unstated rules update`."""

import json
import zipfile

import pytest

from kit.faulty import publish
from unstated.base.storage import METADATA, sha256_of

BOUND = 'package = "app"\n[[rule]]\nid = "app-dep"\nwhy = "Because."\nconstrains = ["dep<2"]\n'
STEP = BOUND + '[[rule.steps]]\nrun = ["python", "{here}/../scripts/go.py"]\n'


@pytest.fixture
def world(world):
    world.variables["UNSTATED_SHIPPED_RULES"] = "1"
    return world


def bundle(world, version, rule=BOUND, **more):
    path = world.index / f"conda_unstated-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"conda_unstated-{version}.dist-info/METADATA", "")
        for name in ("providers.toml", "names.toml", "modules.toml"):
            wheel.write(METADATA / name, f"unstated/metadata/{name}")
        for name, text in {"rules/app.toml": rule, **more}.items():
            wheel.writestr(f"unstated/metadata/{name}", text)
    return path


def update(world, *arguments, **options):
    return world.unstated("rules", "update", *arguments, **options)


def rules(world):
    return [rule["id"] for rule in json.loads(world.unstated("rules", "list", "--json").stdout)["rules"]]


def test_a_hooked_pip_goes_by_it_until_it_is_rolled_back(world, newest_pip):
    publish(world)
    shipped = rules(world)
    result = json.loads(update(world, "--json", bundle(world, "9")).stdout)
    assert (result["version"], result["added"], result["removed"]) == ("9", ["app-dep"], sorted(shipped))
    world.venv(*newest_pip)
    assert "[app-dep]" in world.pip("install", "app").stderr
    update(world, bundle(world, "10", BOUND.replace("app-dep", "later")))
    assert rules(world) == ["later"]
    update(world, "--rollback")
    assert rules(world) == ["app-dep"]
    assert "The shipped rules are in force" in update(world, "--rollback").stdout and rules(world) == shipped
    assert "nothing to roll back" in update(world, "--rollback", status=1).stderr


def test_a_configured_address_is_asked_only_by_the_command(world):
    path = bundle(world, "9")
    address = f"{world.server.url}/simple/{path.name}"
    world.variables["UNSTATED_RULES_SOURCE"] = f"{address}#sha256={sha256_of(path)}"
    assert "app-dep" not in rules(world) and not world.server.requests
    assert "does not have the hash" in update(world, f"{address}#sha256=00", status=1).stderr
    update(world)
    assert rules(world) == ["app-dep"]


def test_what_it_would_run_takes_consent_once(world):
    path = bundle(world, "9", STEP, **{"scripts/go.py": "1"})
    said = update(world, path, status=1).stderr
    assert "[app-dep] runs python" in said and "scripts/go.py is new" in said and "app-dep" not in rules(world)
    update(world, "--yes", path)
    update(world, bundle(world, "10", STEP, **{"scripts/go.py": "1"}))
    assert (
        "go.py is new, or has changed"
        in update(world, bundle(world, "11", STEP, **{"scripts/go.py": "2"}), status=1).stderr
    )


def test_a_bad_one_changes_nothing(world):
    shipped = rules(world)
    assert "rules/app.toml:5" in update(world, bundle(world, "9", BOUND.replace("dep<2", "<")), status=2).stderr
    assert "those of" in update(world, bundle(world, "0.0.1"), status=1).stderr
    assert "not a sound wheel" in update(world, __file__, status=2).stderr
    assert "absent.whl" in update(world, "absent.whl", status=1).stderr
    assert "set rules_source" in update(world, status=2).stderr
    assert rules(world) == shipped
