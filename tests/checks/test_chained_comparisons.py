"""A test of the Python's version between two bounds is decided for each Python."""

import ast

import pytest

from unstated.checks.project.branches import Branches


@pytest.mark.parametrize(
    ("test", "pythons"),
    [
        ("(3, 5, 3) <= sys.version_info < (3, 7)", {"3.6"}),
        ("(3, 4) < sys.version_info <= (3, 5, 2)", set()),
        ("(3, 4) < sys.version_info < newest", None),
    ],
)
def test_the_pythons_on_which_a_chain_holds(test, pythons):
    assert Branches("linux-64", {}).pythons_for(ast.parse(test, mode="eval").body) == pythons
