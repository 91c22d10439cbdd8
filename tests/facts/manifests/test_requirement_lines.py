"""A line of a requirements file loses nothing, and what can't be read is named."""

import pytest
from pip._internal.req.req_file import build_parser

from kit.packages import write_files
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.entries import Option


@pytest.fixture
def read(tmp_path):
    return lambda text, name="requirements.txt": read_manifest(write_files(tmp_path, {name: text}) / name)


@pytest.mark.parametrize(
    ("line", "name", "extras", "location", "marker"),
    [
        ("-e .[dev]", "", ("dev",), ".", ""),
        ('--editable=".[test, dev]"', "", ("dev", "test"), ".", ""),
        ("./lib[x]", "", ("x",), "./lib", ""),
        ("./lib[x];os_name=='nt'", "", ("x",), "./lib", "os_name=='nt'"),
        ("-e file:lib[x]", "", ("x",), "file:lib", ""),
        ("-e ${ROOT}/lib[x]", "", ("x",), "${ROOT}/lib", ""),
        ("a-1-py3-none-any.whl[x] --hash=sha256:00", "a", ("x",), "a-1-py3-none-any.whl", ""),
        ("a @ https://${TOKEN}@example.org/x.whl", "a", (), "https://${TOKEN}@example.org/x.whl", ""),
        ("a[x] @ ${WHERE} ; os_name == 'nt'", "a", ("x",), "${WHERE}", 'os_name == "nt"'),
        ("https://example.org/a;b.zip ; os_name == 'nt'", "", (), "https://example.org/a;b.zip", "os_name == 'nt'"),
        ("-e git+ssh://h/r#egg=a[x]&subdirectory=s", "a", ("x",), "git+ssh://h/r#egg=a&subdirectory=s", ""),
    ],
)
def test_a_location_keeps_its_name_extras_and_marker(read, line, name, extras, location, marker):
    [entry] = read(line).pip
    assert (entry.name, entry.extras, entry.location, entry.marker, entry.fault) == (name, extras, location, marker, "")
    assert entry.text == line


def test_hashes_and_variables_stay(read, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    index, pin = read("--pypi-url https://${TOKEN}@example.org\na==1 --hash sha256:00 \\\n --hash=sha256:11").pip
    assert index.options == (Option("--index-url", "https://${TOKEN}@example.org"),)
    assert pin.hashes == ("sha256:00", "sha256:11")


@pytest.mark.parametrize("option", build_parser().option_list, ids=str)
def test_every_option_that_pip_takes_in_a_file_is_taken(read, option):
    value = "${X}" if option.takes_value() else ""
    [entry] = read(f"{option.get_opt_string()} {value}").pip
    assert (entry.options, entry.fault) == ((Option(option.get_opt_string(), value),), "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--no-deps", "a requirements file can't hold the option --no-deps"),
        ("--of-tomorrow", "has no option --of-tomorrow"),
        ("-i", "-i needs a value"),
        ("--pre=1", "--pre takes no value"),
    ],
)
def test_an_option_that_pip_rejects_gets_its_cause(read, line, cause):
    assert cause in read(line).pip[0].fault


@pytest.mark.parametrize("line", ["-r https://example.org/r.txt", "-c HTTP://example.org/c.txt", "-r ${X}"])
def test_an_include_that_cannot_be_followed_is_refused(read, line):
    for manifest in (read(f"a\n\n{line}"), read(f"dependencies:\n- pip:\n  - {line}", "environment.yml")):
        [refusal] = manifest.refusals
        assert refusal.place.line == 3 and line[3:] in refusal.what


ROWS = "numpy      1.26.4   py312h8753938_0    conda-forge\nrich    13.7.1    pypi_0    pypi\n"


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (f"# packages in environment at /x:\n#\n# Name    Version    Build  Channel\n{ROWS}", "conda list"),
        (ROWS, "conda list"),
        ("Package Version\n------- -------\nrich    13.7.1\n", "pip list"),
    ],
)
def test_a_printed_table_is_refused_by_name(read, text, command):
    [refusal] = read(text).refusals
    assert f"`{command}`" in refusal.what


def test_one_slip_makes_no_table(read):
    manifest = read("rich\nnumpy 1.26\n")
    assert (manifest.refusals, [bool(entry.fault) for entry in manifest.pip]) == ([], [False, True])
