"""`rules update` asks before it takes anything that can run."""

import zipfile

import pytest

from unstated.base.storage import METADATA

RULE = 'package = "app"\n[[rule]]\nid = "app-rule"\nwhy = "Because."\n'
STEP = '[[rule.steps]]\nrun = ["python", "{here}/go.json"]\n'
SHIM = '[[rule.shims]]\nafter = "app"\nfile = "../shims/a.py"\n'
PROOF = '[rule.proof]\ninstall = ["app"]\ncheck = "import app"\n'
FILES = {"shims/a.py": "1", "scripts/a.py": "2", "rules/go.json": "1"}


def update(world, version, rule, *options, files=None, rows=None, status=0):
    path = world.folder / f"conda_unstated-{version}-py3-none-any.whl"
    tables = {name: (METADATA / name).read_text() for name in ("providers.toml", "names.toml", "modules.toml")}
    tables = {name: text + (rows or {}).get(name, "") for name, text in tables.items()}
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"conda_unstated-{version}.dist-info/METADATA", "")
        for name, text in {**tables, **FILES, **(files or {}), "rules/app.toml": rule}.items():
            wheel.writestr(f"unstated/metadata/{name}", text)
    return world.unstated("rules", "update", *options, path, status=status).stderr


@pytest.mark.parametrize(
    ("before", "after", "listed"),
    [
        (RULE, RULE + 'build.requires = ["tool"]', "installs tool for the build"),
        (RULE, RULE + 'requires = ["other"]', "installs other"),
        (RULE, RULE + 'needs = ["cmake"]', "installs cmake"),
        (RULE, "pypi_only = true\n" + RULE, "conda may take app from PyPI"),
        (RULE + PROOF, RULE + PROOF.replace("import app", "import os\\nos.nice(1)"), r"'import os\nos.nice(1)'"),
        (RULE + PROOF, RULE + PROOF.replace('["app"]', '["other"]'), "installs other with pip"),
        (RULE + PROOF, RULE + PROOF + 'before = ["other"]', "installs other with pip"),
        (RULE + PROOF, RULE + PROOF + 'env.CC = "mine"', "sets CC=mine"),
        (RULE + SHIM, RULE + SHIM + 'preload = ["libx.so"]', "loads libx.so"),
        (RULE + SHIM, RULE + SHIM.replace("shims/", "scripts/"), "loads ../scripts/a.py"),
        (RULE + STEP, RULE.replace('"app"', '"numpy"') + STEP, "runs python"),
        (RULE + 'versions = "==1"\n' + STEP, RULE + STEP, "runs python"),
        (
            RULE + 'build.env.FROM = "https://a@b.example"',
            RULE + 'build.env.FROM = "https://c@b.example"',
            "a part looks secret",
        ),
    ],
)
def test_a_change_of_a_rule_is_listed(world, before, after, listed):
    update(world, "9", before, "--yes")
    assert listed in update(world, "10", after, status=1)


def test_a_row_of_a_table_and_a_data_file_that_is_run_are_listed(world):
    update(world, "9", RULE + STEP, "--yes")
    rows = {
        "providers.toml": '\n[tool]\nkind = "program"\nconda = "one"\n',
        "names.toml": '\nzzz = "two"\n',
        "modules.toml": '\nzzz = "three"\n',
    }
    said = update(world, "10", RULE + STEP, rows=rows, files={"rules/go.json": "2"}, status=1)
    assert all(each in said for each in ('"one"', '"two"', '"three"', "rules/go.json is new, or has changed"))
    assert "To trust 4 changes" in said


def test_a_bound_and_new_words_take_no_consent(world):
    update(world, "9", RULE + STEP + PROOF, "--yes")
    changed = RULE.replace("Because.", "For a reason.") + 'constrains = ["dep<2"]\n' + STEP + PROOF
    assert update(world, "10", changed, files={"rules/evidence.json": "{}"}) == ""
