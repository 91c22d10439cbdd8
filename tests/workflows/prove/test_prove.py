"""`unstated rules prove`."""

import json

import pytest

from kit.faulty import publish, publish_to_channel
from kit.packages import make_wheel, write_files
from kit.tools import program

PROOF = 'error = "cannot import name ...old"\n[rule.proof]\ninstall = ["app==2"]\ncheck = "import app"\n'


@pytest.fixture
def world(world):
    """app 1 to 3 want `old`; app 4 does not."""
    publish(world)
    for version, source in (("2", "from dep import old"), ("3", "from dep import old"), ("4", "")):
        make_wheel(world.index, f"app {version}; dep", {"app/__init__.py": source})
    return world


def prove(world, *arguments, status=0):
    return json.loads(world.unstated("rules", "prove", "--json", *arguments, status=status).stdout)["rules"]


def evidence(world):
    return json.loads(world.unstated("explain", "app", "--json").stdout)["rules"][0]["evidence"]


def test_a_right_rule_is_proven_recorded_and_not_run_again_on_resume(world):
    world.rule("app", f'versions = "<4"\nconstrains = ["dep<2"]\n{PROOF}')
    assert evidence(world) == "not-run"
    [result] = prove(world)
    assert result["result"] == "proven"
    assert result["edges"] == [
        "1 is fixed",
        "3 is fixed",
        "4, past the range, lacks this fault",
        "dep 1.2.1, within the bound, works",
        "dep 2.0, past the bound, fails",
    ]
    assert (result["breaks"], result["open_edges"]) == ("import", [])
    world.server.requests.clear()
    assert prove(world, "--resume", "--record") == [result] and not world.server.requests
    assert evidence(world) == "proven"
    path = world.rules / "app.toml"
    path.write_text(path.read_text().replace("Because", "Reworded"))
    assert evidence(world) == "proven"
    path.write_text(path.read_text().replace("dep<2", "dep<3"))
    assert evidence(world) == "not-run"


@pytest.mark.parametrize(
    ("body", "result", "detail"),
    [
        (f'constrains = ["dep<2.1"]\n{PROOF}', "wrong", "with it, the check fails"),
        (f'constrains = ["dep<2"]\n{PROOF}'.replace("app==2", "app==4"), "unneeded", "passes without it"),
        (f'constrains = ["dep<2"]\n{PROOF}'.replace("cannot import", "other"), "wrong", "not its `error`"),
        (f'versions = "<3"\nconstrains = ["dep<2"]\n{PROOF}', "wrong", "3, past the range, fails the same way"),
        (f'versions = ">=2,<4"\nconstrains = ["dep<2"]\n{PROOF}', "wrong", "1, before the range, fails the same way"),
        (f'constrains = ["dep<2"]\n{PROOF}', "wrong", "4 works without it, as far as 4"),
        (
            f'versions = "<4"\nconstrains = ["dep<1.2"]\n{PROOF}',
            "wrong",
            "dep 1.2, past the bound, works, as far as 1.2.1",
        ),
    ],
    ids=["wrong-bound", "unneeded", "another-error", "ends-early", "begins-late", "too-wide", "bound-too-tight"],
)
def test_a_bad_rule_fails(world, body, result, detail):
    world.rule("app", body)
    [found] = prove(world, "app-rule", status=1)
    assert found["result"] == result and detail in found["detail"]


def test_what_cannot_run_here_is_marked(world):
    world.rule("app", f'{PROOF}only_on = "gpu"')
    world.rule("app", "")
    assert [each["result"] for each in prove(world)] == ["not-run", "no-proof"]
    assert "needs a GPU" in world.unstated("explain", "app-rule").stdout
    assert "nothing-rule" in world.unstated("rules", "prove", "nothing-rule", status=2).stderr


def test_a_need_that_this_machine_meets_is_not_called_unneeded(world):
    world.providers('[sh]\nkind = "program"')
    world.rule("app", f'needs = ["sh"]\n{PROOF}'.replace("app==2", "app==4"))
    assert [each["result"] for each in prove(world)] == ["not-run"]


def test_a_rule_that_hides_the_fault_can_be_lifted(world):
    world.rule("app", f'constrains = ["dep<2"]\n{PROOF}skip = ["app-rule2"]')
    world.rule("app", 'constrains = ["dep<2"]')
    assert prove(world, "--no-edges", "app-rule")[0]["result"] == "proven"


def test_under_conda(world):
    publish_to_channel(world)
    world.rule("app", f'constrains = ["dep<2"]\n{PROOF}installer = "conda"'.replace("app==2", "app"))
    assert prove(world, "--no-edges")[0]["result"] == "proven"


def test_a_feature_that_fails_is_told_from_an_import_and_makes_a_pin_a_warning(world):
    world.variables["UV"] = str(program("uv"))
    make_wheel(world.index, "app 5; dep", {"app/__init__.py": "def run():\n    from dep import old"})
    proof = PROOF.replace("app==2", "app==5").replace("import app", "import app; app.run()")
    world.rule("app", f'versions = ">=5"\nconstrains = ["dep<2"]\n{proof}')
    write_files(world.folder / "cwd", {"requirements.txt": "app==5\ndep==2"})
    assert "error[U211]" in world.unstated("lint", "--offline", status=1).stdout
    assert prove(world, "--uv", "--record")[0]["breaks"] == "feature"
    assert "warning[U211]" in world.unstated("lint", "--offline", status=1).stdout
    assert "it imports, and a feature fails" in world.unstated("explain", "app").stdout


def test_a_refusal_is_no_proof(world):
    proof = PROOF.replace('"app==2"', '"app==2", "dep==2"')
    world.rule("app", f'constrains = ["dep<2"]\n{proof}refused = true')
    assert prove(world, "--record")[0]["result"] == evidence(world) == "refusal"
