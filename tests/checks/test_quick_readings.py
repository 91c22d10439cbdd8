"""The quick readings of a source agree with what parsing it shows."""

import ast
import inspect
import io
import tokenize
from importlib.util import decode_source

import pytest

from unstated.checks.call_hints import members_hinted
from unstated.checks.calls import members_used
from unstated.checks.conditions import Conditions
from unstated.checks.long_strings import NEWLINE, with_strings_on_one_line, without_long_strings
from unstated.checks.nodes import nodes_in
from unstated.checks.outline import decoded
from unstated.model.target_python import TargetPython

CONDITIONS = Conditions(TargetPython("3.12.1", "linux-64"))
CALLS = [
    ("import dep\ndep.go(1, fast=len(x))", "go(fast=)"),
    ("import os, dep as d\ndef f():\n    return d.go(\n        ')',  # (\n        fast = 1,\n    )", "go(fast=)"),
    ("from dep import (\n    other,  # )\n    go as run,\n)\nrun(fast=1)", "go(fast=)"),
    ("from dep import other, \\\n    go\ngo(fast=1)", "go(fast=)"),
    ("for _ in x: import dep\n@dep.go(fast=1)\ndef f(): pass", "go(fast=)"),
    ("import dep\nprint(f'{dep.go(fast=1)}')", "go(fast=)"),
    ("import dep\nprint(f'''\n{dep.go(fast=1)}''')", "go(fast=)"),
    ("import dep\nrun = dep.go\nagain = (\n    run\n)\nagain(fast=1)", "go(fast=)"),
    ("import dep\nclass Own(\n    dep.Base,\n): pass\ndef f(): Own(fast=1)", "Base(fast=)"),
    ("import dep\n(\n    dep.Client((1, 2))\n    .close()\n)", "Client.close"),
    ("import dep\ndef f():\n    one = two = dep.Client()\n    pass\n    one.close()", "Client.close"),
]
STRINGS = [
    '"""a\nb"""\nc = r"""\n\\""""\nd = 1',
    "# '''\na = \"'''\"\nb = '''\n\"\"\"\n'''",
    'a = "b\\\n\'\'\'"\nc = 1\nd = """\n"""',
    'a = 1, """\n""", """\n\\\\"""\n',
]


def is_dep(top):
    return top == "dep"


@pytest.mark.parametrize(("source", "member"), CALLS)
def test_a_member_that_parsing_finds_is_hinted_at(source, member):
    assert [use[1:] for use in members_used(source, CONDITIONS, is_dep)] == [("dep", member)]
    assert ("dep", member) in members_hinted(source, is_dep)


def test_comments_strings_and_inner_calls_give_no_hint():
    source = '"""dep.go(a=1)"""\nimport dep, own\ndep.go(own.go(b=1), "c=1")  # dep.go(d=1)'
    assert members_hinted(source, is_dep) == []


def test_a_call_that_is_too_deep_to_read_is_left_to_the_parser():
    assert members_hinted(f"import dep\ndep.go(a={'(' * 20}{')' * 20})", is_dep) is None


def test_an_item_that_is_set_is_no_alias():
    assert members_used("import dep\nx[0] = dep.go\nx[1](fast=1)", CONDITIONS, is_dep) == []


@pytest.mark.parametrize("source", STRINGS)
def test_long_strings_are_found_where_the_tokenizer_finds_them(source):
    expected = source
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.STRING and token.string.endswith(('"""', "'''")):
            expected = expected.replace(token.string, token.string.replace("\n", NEWLINE), 1)
    assert with_strings_on_one_line(source) == f"\n{expected}"
    bare = without_long_strings(source)
    assert (bare.count("\n"), bare.count(NEWLINE)) == (expected.count("\n") + 1, expected.count(NEWLINE))


def test_every_node_that_holds_anything_is_visited_in_order():
    tree = ast.parse(inspect.getsource(inspect))
    empty = (ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop)
    assert nodes_in(tree) == [node for node in ast.walk(tree) if not isinstance(node, empty)]


@pytest.mark.parametrize(
    "data", [b"a = '\xc3\xa9'\n", b"\xef\xbb\xbfa = 1", b"#!x\n# coding: latin-1\na = '\xc3\xa9'", b"a = 1\rb = 2\r\n"]
)
def test_a_source_is_decoded_as_python_decodes_it(data):
    assert decoded(data) == decode_source(data)
