import copy
import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unstated._compat import parse_toml
from unstated.base.errors import InputError
from unstated.base.storage import METADATA, RULE_SCHEMA
from unstated.rulebook.files import read_document
from unstated.rulebook.schema import faults, has_format

HEAD = 'package = "lib"\n[[rule]]\nid = "first"\nwhy = "So."\n[[rule]]\nid = "second"\nwhy = "So."\n'


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ('require = ["six"]', ":8: rule[1].require: unknown key; did you mean requires?"),
        ('versions = "1.2"', ":8: rule[1].versions: expected a version range"),
        ("requires = [\"six; os_name == 'nt'\"]", ":8: rule[1].requires[0]: expected a name and a version range"),
        ('when = { origin = ["pip"] }', ":8: rule[1].when.origin[0]: expected one of conda, wheel, source"),
        ('[[rule.steps]]\nrun = ["a"]\n[[rule.steps]]\nrun = "a b"', ":11: rule[1].steps[1].run: expected a list"),
        (
            '[[rule.steps]]\nrun = ["a"]\noutputs = ["../x"]',
            ":10: rule[1].steps[0].outputs[0]: expected a pattern inside",
        ),
        ('[[rule]]\nid = "third"', ":8: rule[2].why: is missing"),
        ('shims = [{ before = "a" }]', ":8: rule[1].shims[0]: expected either"),
        ("requires = [six]", ":8: not valid TOML"),
    ],
)
def test_a_problem_has_a_file_a_line_a_key_and_a_cause(tmp_path, tail, expected):
    path = tmp_path / "lib.toml"
    path.write_text(HEAD + tail)
    document, [problem] = read_document(path)
    assert not document
    assert str(problem).startswith(f"{path}{expected}")


def test_files_as_windows_saves_them(tmp_path):
    path = tmp_path / "lib.toml"
    path.write_bytes(HEAD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_document(path) == (parse_toml(HEAD), [])
    path.write_bytes(HEAD.encode("utf-16"))
    assert "UTF-8" in read_document(path)[1][0].cause


FORMATS = jsonschema.FormatChecker([])
for name in ("specifier", "requirement", "need"):
    FORMATS.checks(name)(lambda text, name=name: not isinstance(text, str) or has_format(text, name))
VALIDATOR = jsonschema.Draft202012Validator(json.loads(RULE_SCHEMA.read_text()), format_checker=FORMATS)
SAMPLES = [parse_toml((METADATA / f"rules/{name}.toml").read_text()) for name in ("onnxruntime-training", "horovod")]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 10_000),
    st.sampled_from([None, "", "a b", "<2", 0, 1, True, [], ["x"], {}, {"x": "y"}]),
)
def test_our_checker_agrees_with_jsonschema(sample, position, value):
    document = copy.deepcopy(sample)
    everywhere = list(places(document))
    owner, key = everywhere[position % len(everywhere)]
    if value is None:
        del owner[key]
    else:
        owner[key] = value
    assert (not faults(document)) == VALIDATOR.is_valid(document)


def test_what_ships_is_sound(book_of):
    VALIDATOR.check_schema(VALIDATOR.schema)
    book = book_of(UNSTATED_SHIPPED_RULES="1")
    assert book.check() == []
    for rule in book.all_rules():
        assert rule.source.startswith("https://") and rule.file.stem == rule.package
        commands = [word for step in rule.steps for word in (*step.run, *step.check)]
        commands += [*rule.build.check, *rule.build.env.values()] if rule.build else []
        assert all((rule.file.parent / word[len("{here}/") :]).is_file() for word in commands if "{here}" in word)


def test_the_catalogue_is_up_to_date(world):
    written = world.unstated("rules", "list", "--markdown", UNSTATED_SHIPPED_RULES="1").stdout
    assert (METADATA.parent / "docs/catalogue.md").read_text() == written, "./dev unstated rules list --markdown"


def test_a_rule_that_has_no_proof_cannot_ship(book_of):
    assert [rule.id for rule in book_of(UNSTATED_SHIPPED_RULES="1").all_rules() if not rule.proof] == []


def test_every_row_of_the_cuda_tables_has_a_source():
    def rows(value):
        for owner, key in places(value):
            if isinstance(owner, list) and isinstance(owner[key], dict):
                yield owner[key]

    tables = [parse_toml(path.read_text()) for path in (METADATA / "cuda").glob("*.toml")]
    found = [
        row for table in tables for key in table if f"{key}_source" not in table for row in rows({key: table[key]})
    ]
    assert found and all(row["source"] for row in found)


def test_an_edit_is_seen_and_a_sites_rule_replaces_a_shipped_one(world, book_of):
    path = world.rules / "mine.toml"
    for why in ("One.", "Two."):
        path.write_text(f'package = "Flask"\n[[rule]]\nid = "flask-werkzeug-3"\nwhy = "{why}"')
        assert [
            rule.why for rule in book_of(UNSTATED_SHIPPED_RULES="1").rules_for("flask") if rule.id == "flask-werkzeug-3"
        ] == [why]


def test_a_cache_that_cannot_be_written_is_done_without(world, book_of):
    world.rule("lib", "")
    assert len(book_of(UNSTATED_CACHE_DIR=str(world.rules / "lib.toml/cache")).rules_for("lib")) == 1


@pytest.mark.parametrize("variable", ["UNSTATED_STEPS", "UNSTATED_CUDA", "UNSTATED_OFF"])
def test_a_wrong_setting_is_named(book_of, variable):
    with pytest.raises(InputError, match=f"{variable} is 'maybe'"):
        book_of(**{variable: "maybe"})


def test_rows_stand_for_rules_and_a_fault_in_one_has_its_line(tmp_path):
    text = 'package = "a"\n[[rule]]\nid = "a-{n}"\nwhy = "W."\nsoft = false\nconstrains = ["b<{n}"]\nrows = [%s]\n'
    path = tmp_path / "a.toml"
    path.write_text(text % '{ n = "1" }, { n = "2", soft = true }')
    rules = [(rule["id"], rule["constrains"], rule["soft"]) for rule in read_document(path)[0]["rule"]]
    assert rules == [("a-1", ["b<1"], False), ("a-2", ["b<2"], True)]
    path.write_text(text % '{ n = "1" }, { n = "x" }')
    assert [(problem.line, problem.key) for problem in read_document(path)[1]] == [(6, "rule[0].constrains[0]")]
