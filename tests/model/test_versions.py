import pytest
from hypothesis import given
from hypothesis import strategies as st

from unstated.model.versions import as_conda, complement, contains, from_conda, overlap, within

versions = st.lists(st.integers(0, 3), min_size=1, max_size=3).map(lambda parts: ".".join(map(str, parts)))
clause = st.one_of(
    st.tuples(st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), versions).map("".join),
    st.tuples(st.sampled_from(["==", "!="]), versions, st.just(".*")).map("".join),
    versions.map(lambda version: f"~={version}.0"),
)
ranges = st.lists(clause, min_size=1, max_size=2).map(",".join)
GRID = [f"{a}.{b}.{c}{d}" for a in range(5) for b in range(5) for c in range(5) for d in ("", ".0.5", ".5")]


@given(ranges, versions)
def test_a_version_is_either_inside_or_outside(text, version):
    assert contains(text, version) != any(contains(other, version) for other in complement(text))


@given(ranges, ranges)
def test_overlap_and_within_agree_with_trying_every_version(first, second):
    inside = [version for version in GRID if contains(first, version)]
    assert overlap(first, second) == any(contains(second, version) for version in inside)
    assert within(first, second) == all(contains(second, version) for version in inside)


@given(ranges, versions)
def test_conda_reads_our_spelling_the_same_way(text, version):
    version = ".".join([*version.split("."), "0", "0", "0"][:4])  # conda does not pad a version for `1.0.*`
    assert (
        pytest.importorskip("conda.models.version").VersionSpec(as_conda(text)).match(version)
        == contains(text, version)
        == contains(from_conda(as_conda(text)), version)
    )


@pytest.mark.parametrize(
    ("text", "version"), [(">=2026", "2026d"), ("==1.1.1", "1.1.1w"), ("==2.13.0", "2.13.0+cpu"), ("<2", "custom")]
)
def test_loose_versions(text, version):
    assert contains(text, version)
