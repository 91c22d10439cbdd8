"""The command that `rules update` advises, when it lacks consent, works as it is shown."""

import zipfile

import pytest

from unstated.base.storage import METADATA

RULE = 'package = "app"\n[[rule]]\nid = "app-step"\nwhy = "Because."\n[[rule.steps]]\nrun = ["python", "-V"]\n'


@pytest.fixture
def address(world):
    path = world.index / "conda_unstated-9-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("conda_unstated-9.dist-info/METADATA", "")
        wheel.writestr("unstated/metadata/rules/app.toml", RULE)
        for name in ("providers.toml", "names.toml", "modules.toml"):
            wheel.write(METADATA / name, f"unstated/metadata/{name}")
    return f"{world.server.url}/simple/{path.name}"


def hint(world, *arguments, **variables):
    return world.unstated("rules", "update", *arguments, status=1, **variables).stderr.rpartition("change: ")[2].strip()


def test_an_address_is_repeated_only_if_it_can_be_shown_whole(world, address):
    assert hint(world, address) == f"unstated rules update --yes {address}"
    world.server.login = "Basic VE9LRU46"
    with_token = address.replace("//", "//TOKEN@")
    said = hint(world, with_token)
    assert "--yes SOURCE" in said and "with its credentials" in said and "TOKEN" not in said and address not in said
    assert hint(world, UNSTATED_RULES_SOURCE=with_token) == "unstated rules update --yes"
