"""The readers, against conda's and pip's own."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pip._internal.network.session import PipSession
from pip._internal.req.constructors import install_req_from_parsed_requirement
from pip._internal.req.req_file import parse_requirements

from kit.packages import write_files
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.source import Unreadable
from unstated.model.versions import contains


def joined(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


CONDA_SPECS = joined(
    ["", "conda-forge::", "pytorch/label/x::"],
    ["numpy", "PyYAML", "_libgcc_mutex", "dgl-cuda11.1"],
    [
        "",
        "=1.2",
        "==1.2",
        " 1.2",
        " 1.2.*",
        "=1.2.*",
        "==1.2.*",
        ">=1.2,<2",
        " >= 1.2 , <2",
        "~=1.2",
        "=>1.2",
        "=<1.2",
        "===1.2",
        "!=1.2.3",
        "=1.2=py37_0",
        " 1.2.* cuda*",
        "=*=cuda*",
        "[version='>=1.2',build=x]",
    ],
)


@given(CONDA_SPECS, st.sampled_from(["1.1", "1.2", "1.2.3", "1.20", "2.0"]), st.booleans())
def test_conda_specs(text, version, is_inside_conda):
    with mock.patch("unstated.facts.manifests.conda_specs._is_inside_conda", return_value=is_inside_conda):
        ours, theirs = conda_entry(text, None, "block"), pytest.importorskip("conda.models.match_spec").MatchSpec(text)
    assert (ours.fault, ours.name, ours.build) == ("", theirs.name, theirs.get_raw_value("build") or "")
    assert contains(ours.versions, version) == (not theirs.version or theirs.version.match(version))


LINES = st.one_of(
    joined(
        ["", "  "],
        ["rich", "A_b.c[x,y]", "lib @ https://example.org/lib-1.zip#sha256=0 "],
        [""],
        ["", " ; python_version < '3.9'", " --hash=sha256:00", " \\\n    --hash=sha256:00 \\\n    --hash=sha256:11"],
        ["", "  # note", "  # note \\\n"],
    ),
    joined(["six", "six "], ["==1.2", ">= 1, <2", " (>=1)", "==1.\\\n2"], ["", "\t# note"]),
    st.sampled_from(
        ["", "# a comment \\", "-f https://example.org/#x", "--pre", "-e git+https://example.org/r.git#egg=named"]
    ),
)


@given(st.lists(LINES, max_size=6), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_requirements_files(tmp_path_factory, lines, newline, encoding):
    path = tmp_path_factory.getbasetemp() / "requirements.txt"
    path.write_bytes("\n".join(lines).replace("\n", newline).encode(encoding))
    with PipSession() as session:
        parsed = list(parse_requirements(str(path), session))
    theirs = [
        (r.name, str(r.specifier), bool(r.markers), int(p.comes_from.split()[-1][:-1]))
        for p in parsed
        for r in [install_req_from_parsed_requirement(p)]
    ]
    entries = [entry for entry in read_manifest(path).pip if entry.name]
    assert [(e.name, e.versions, bool(e.marker), e.place.line) for e in entries] == theirs
    assert all(entry.place.text[:3] == entry.text[:3] for entry in entries)


def test_includes_are_relative_to_the_file_that_names_them(tmp_path):
    files = {
        "environment.yml": "dependencies:\n- pip:\n  - -r file:a/one.txt\n  - -r a/two.txt\nvariables: {N: 1}",
        "a/one.txt": "first\n--requirement=two.txt\n-c../limits.txt",
        "a/two.txt": "\nsecond",
        "limits.txt": "first<2",
    }
    manifest = read_manifest(write_files(tmp_path, files) / "environment.yml")
    found = [(entry.text, entry.place.source.path.name, entry.place.line, entry.constraint) for entry in manifest.pip]
    assert found == [
        ("first", "one.txt", 1, False),
        ("second", "two.txt", 2, False),
        ("first<2", "limits.txt", 1, True),
    ]
    assert manifest.variables == {"N": "1"}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.yml", "dependencies:\n  - a\n - b", 3, "not valid YAML"),
        ("a.yml", "name: x\ndependencies: numpy", 2, "must be a list"),
        ("a.yml", "dependencies:\n  - pip:\n      rich: 1", 3, "must be a list"),
        ("a.yml", "dependencies:\n  - 3.11", 2, "must be text"),
        ("a.yml", "- numpy", 1, "must be a mapping"),
        ("a.yml", "", 1, "empty"),
        ("a.yml", BOMB, 7, "aliases"),
        ("a.yml", "dependencies: &a [*a]", 1, "holds itself"),
        ("a.yml", "dependencies: " + "[" * 5000, 1, "nested too deeply"),
        ("a.txt", "rich\n-r a.txt", 2, "includes itself"),
        ("a.txt", "#" * (2 << 20), 1, "size limit"),
        ("a.txt", "r\0i\0", 1, "not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable(tmp_path, name, content, line, cause):
    with pytest.raises(Unreadable, match=cause) as error:
        read_manifest(write_files(tmp_path, {name: content}) / name)
    assert error.value.place.line == line
