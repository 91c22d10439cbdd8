"""A skeleton differs from a whole syntax tree only inside its functions."""

import argparse
import ast
import inspect

import pytest

from unstated.checks.skeleton import parse_skeleton

SOURCES = [
    'def f(\n    a=(1, 2),  # why: not\n) -> int:\n    """A\ndef g():\n    b\n    """\n\n# about h\ndef h(): ...',
    "class A:\n    async def f(self):\n        return [\n    1,\n]\n    y = 2\n",
    "def f():\n    x = \\\ng()\nz = 3\n",
    "def f(a=')'):\n    return 1\ndef g(a='('):\n    return 2\nif z:\n\tdef h():\n\t\treturn 3\n",
    inspect.getsource(argparse),
]


def outside_functions(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            node.body = []
        if isinstance(node, ast.stmt):
            node.end_col_offset = 0
    return ast.dump(tree, include_attributes=True)


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_a_skeleton_keeps_the_statements_and_their_lines(source):
    assert outside_functions(parse_skeleton(source)) == outside_functions(ast.parse(source))


def test_the_block_of_a_function_is_not_parsed():
    assert ast.unparse(parse_skeleton("def f(a):\n    print a\n")) == "def f(a):\n    pass"
    assert parse_skeleton("print a\n") is None
