"""Poetry's ranges, against poetry-core."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from poetry.core.constraints.version import Version, parse_constraint

from unstated.facts.manifests.poetry_ranges import poetry_range

RELEASES = [f"{major}.{minor}.{patch}" for major in range(5) for minor in range(5) for patch in range(5)]
NUMBERS = st.lists(st.integers(0, 3), min_size=1, max_size=3).map(lambda parts: ".".join(map(str, parts)))
CLAUSES = st.one_of(
    st.tuples(st.sampled_from(["", "^", "~", "==", "!=", ">", ">= ", "<", "<="]), NUMBERS).map("".join),
    st.tuples(st.sampled_from(["", "!="]), NUMBERS, st.just(".*")).map("".join),
)
RANGES = st.lists(st.lists(CLAUSES, min_size=1, max_size=2).map(",".join), min_size=1, max_size=3).map(" || ".join)


@given(RANGES)
def test_a_range_admits_what_poetry_does_or_says_that_it_is_wider(written):
    versions, is_exact = poetry_range(written)
    constraint, ours = parse_constraint(written), {*SpecifierSet(versions).filter(RELEASES)}
    theirs = {release for release in RELEASES if constraint.allows(Version.parse(release))}
    assert ours == theirs if is_exact else ours >= theirs


@pytest.mark.parametrize(
    ("written", "versions"),
    [
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("~1.2", ">=1.2,<1.3"),
        ("1.4", "==1.4"),
        ("*", ""),
        ("^1 || ^2", ">=1,<3"),
        ("^3.0 || ^1.2", ">=1.2,<4,!=2.*"),
        ("^1.0.0-beta.1", ">=1.0.0-beta.1,<2"),
        ("1.2.x", "==1.2.*"),
        ("1!2.0", "==1!2.0"),
        ("2.1.0+cu118", "==2.1.0+cu118"),
        ("(>=20.4.3,<20.4.5 || >=20.4.7)", ">=20.4.3,!=20.4.5.*,!=20.4.6.*"),
    ],
)
def test_each_spelling(written, versions):
    found = poetry_range(written)
    assert (SpecifierSet(found.versions), found.is_exact) == (SpecifierSet(versions), True)


def test_every_alternative_of_python_counts():
    versions, is_exact = poetry_range("^3.9 || ~2.7", of_python=True)
    assert is_exact and [*SpecifierSet(versions).filter(["2.7.18", "3.8.1", "3.9.0", "3.12.1"])] == [
        "2.7.18",
        "3.9.0",
        "3.12.1",
    ]
