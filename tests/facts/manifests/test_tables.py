"""What the tables and locks of uv, Poetry, pipenv, pdm and pixi say of each package's source, marker and group."""

import json
import sys

import pytest

from kit.packages import make_wheel, write_files
from kit.tools import program
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.projects import read_all, read_any
from unstated.facts.manifests.selection import applies
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.installers.uv.exporting import lock_exporter

PUBLIC, PRIVATE = "https://pypi.org/simple", "https://private.example/simple"
WITH_TOKEN = "https://me:${TOKEN}@private.example/simple"
HASH, COMMIT = "sha256:" + "a" * 64, "b" * 40
PROJECT = '[project]\nname = "app"\nversion = "1"\n'
POETRY_SOURCE = f'[[tool.poetry.source]]\nname = "own"\nurl = "{PRIVATE}"\npriority = "explicit"\n'
UV_INDEX = f'[[tool.uv.index]]\nname = "own"\nurl = "{PRIVATE}"\nexplicit = true\n'


def read(folder, files):
    """Reads the first of the files."""
    return read_any(write_files(folder, files) / next(iter(files)))


def taken(manifest, platform="linux-64", python="3.12"):
    """Returns where each requirement that counts there comes from."""
    entries = [entry for entry in manifest.pip if entry.name and applies(entry, platform, python)]
    assert len({entry.name for entry in entries}) == len(entries)
    return {entry.requirement: entry.location or entry.index for entry in entries}


def poetry_lock(*rows, version="2.1"):
    return "".join(f"[[package]]\n{row}\n" for row in rows) + f'[metadata]\nlock-version = "{version}"\n'


TIED = {
    "uv": {"pyproject.toml": f'{PROJECT}dependencies = ["Acme==1"]\n{UV_INDEX}[tool.uv.sources]\nacme.index = "own"'},
    "poetry": {
        "pyproject.toml": f'{POETRY_SOURCE}[tool.poetry.dependencies]\nAcme = {{version = "1", source = "own"}}'
    },
    "poetry-2": {
        "pyproject.toml": f'{PROJECT}dependencies = ["Acme (==1)"]\n{POETRY_SOURCE}'
        '[tool.poetry.dependencies]\nacme = {source = "own"}'
    },
    "pdm": {
        "pyproject.toml": f'{PROJECT}dependencies = ["Acme==1"]\n[tool.pdm]\ndistribution = false\n'
        f'[[tool.pdm.source]]\nname = "own"\nurl = "{PRIVATE}"\ninclude_packages = ["acme"]'
    },
    "first-source": {"Pipfile": f'[[source]]\nname = "own"\nurl = "{PRIVATE}"\n[packages]\nAcme = "==1"'},
    "pixi": {"pixi.toml": f'[pypi-dependencies]\nAcme = {{version = "==1", index = "{PRIVATE}"}}'},
    "script": {
        "a.py": '# /// script\n# dependencies = ["Acme==1"]\n# [tool.uv]\n# sources.acme.index = "own"\n#\n'
        f'# index = [{{name = "own", url = "{PRIVATE}"}}]\n# ///\n'
    },
    "poetry.lock": {
        "poetry.lock": poetry_lock(
            f'name = "Acme"\nversion = "1"\ngroups = ["main"]\nfiles = [{{file = "a.whl", hash = "{HASH}"}}]\n'
            f'[package.source]\ntype = "legacy"\nurl = "{PRIVATE}"\nreference = "own"'
        )
    },
    "Pipfile.lock": {
        "Pipfile.lock": json.dumps(
            {
                "_meta": {"sources": [{"name": "pypi", "url": PUBLIC}, {"name": "own", "url": PRIVATE}]},
                "default": {"Acme": {"version": "==1", "index": "own", "hashes": [HASH]}},
            }
        )
    },
    "uv.lock": {
        "uv.lock": f'version = 1\n[[package]]\nname = "Acme"\nversion = "1"\nsource = {{registry = "{PRIVATE}"}}\n'
        f'wheels = [{{url = "{PRIVATE}/a.whl", hash = "{HASH}"}}]'
    },
    "pylock": {
        "pylock.toml": f'lock-version = "1.0"\n[[packages]]\nname = "Acme"\nversion = "1"\nindex = "{PRIVATE}"\n'
        f'wheels = [{{url = "{PRIVATE}/a.whl", hashes.sha256 = "{HASH[7:]}"}}]'
    },
}


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", " \r\n")], ids=["clean", "windows"])
@pytest.mark.parametrize("files", TIED.values(), ids=TIED)
def test_a_package_stays_tied_to_its_index_with_its_hashes(tmp_path, files, start, end):
    manifest = read(tmp_path, {name: start + text.replace("\n", end) for name, text in files.items()})
    [entry] = [entry for entry in manifest.pip if not entry.constraint]
    assert (entry.requirement, entry.index, manifest.refusals) == ("Acme==1", PRIVATE, [])
    assert entry.hashes == ((HASH,) if manifest.is_lock else ()) and "Acme" in entry.place.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", 'version = 1\n[[package]]\nname = "a"\nversion = "1"\nsource.git = "{url}?subdirectory=s#{id}"'),
        ("pdm.lock", '[[package]]\nname = "a"\nversion = "1"\ngit = "{url}"\nrevision = "{id}"\nsubdirectory = "s"'),
        (
            "poetry.lock",
            '[[package]]\nname = "a"\nversion = "1"\n[package.source]\ntype = "git"\nurl = "{url}"\n'
            'reference = "main"\nresolved_reference = "{id}"\nsubdirectory = "s"',
        ),
        (
            "pylock.toml",
            '[[packages]]\nname = "a"\n[packages.vcs]\ntype = "git"\nurl = "{url}"\ncommit-id = "{id}"\n'
            'subdirectory = "s"',
        ),
        ("Pipfile.lock", '{{"default": {{"a": {{"git": "{url}", "ref": "{id}", "subdirectory": "s"}}}}}}'),
    ],
)
def test_a_repository_is_taken_at_its_commit(tmp_path, name, text):
    url = "ssh://git@private.example/a.git"
    manifest = read(tmp_path, {name: text.format(url=url, id=COMMIT)})
    assert taken(manifest) == {"a": f"git+{url}@{COMMIT}#subdirectory=s"}


def test_a_lock_gets_its_credentials_from_the_project_unexpanded(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    project = TIED["poetry"]["pyproject.toml"].replace(PRIVATE, WITH_TOKEN)
    assert taken(read(tmp_path, {**TIED["poetry.lock"], "pyproject.toml": project})) == {"Acme==1": WITH_TOKEN}


def test_the_public_index_alone_ties_nothing(tmp_path):
    manifest = read(tmp_path, {"Pipfile": TIED["first-source"]["Pipfile"].replace(PRIVATE, PUBLIC)})
    assert (taken(manifest), manifest.indexes) == ({"Acme==1": ""}, [])


@pytest.mark.parametrize(
    ("files", "what"),
    [
        ({"pyproject.toml": TIED["uv"]["pyproject.toml"].replace(UV_INDEX, "")}, "`own`, which is not declared"),
        ({"pyproject.toml": f'{PROJECT}dependencies = ["a"]\n[tool.uv.sources]\na.workspace = true'}, "no such member"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\na = "~1.2 || ^3.1"'}, "no range of PEP 440"),
        ({"Pipfile": '[packages]\na = {hg = "https://private.example/a"}'}, "only git's"),
        ({"pyproject.toml": '[tool.pdm.resolution]\noverrides.a = "1"'}, "`overrides` can't be honoured"),
        ({"pixi.toml": '[pypi-options]\ndependency-overrides.a = "==1"'}, "`dependency-overrides` can't be"),
        ({"a.py": '# /// script\n# tool.uv.override-dependencies = ["a"]\n# ///'}, "with `uv run`"),
        ({"uv.lock": "version = 2"}, "version 2 of this format"),
        (
            {"poetry.lock": poetry_lock('name = "acme"\nversion = "1"\ngroups = ["main"]'), **TIED["poetry"]},
            "from another source than this; run `poetry lock`",
        ),
    ],
)
def test_what_can_not_be_honoured_is_refused_by_name(tmp_path, files, what):
    [refusal] = read(tmp_path, files).refusals
    assert what in refusal.what and refusal.place.text


def test_pylocks_default_groups_decide_its_markers(tmp_path):
    markers = {
        "a": "'default' in dependency_groups",
        "b": "'docs' in dependency_groups or 'x' in extras",
        "c": "sys_platform == 'win32' and 'default' in dependency_groups",
    }
    rows = (
        f'[[packages]]\nname = "{name}"\nmarker = "{marker}"\ndirectory.path = "{name}"\n'
        for name, marker in markers.items()
    )
    manifest = read(tmp_path, {"pylock.toml": 'lock-version = "1.0"\ndefault-groups = ["default"]\n' + "".join(rows)})
    assert (taken(manifest), [*taken(manifest, "win-64")]) == ({"a": "./a"}, ["a", "c"])


def test_poetrys_lock_has_one_release_for_each_python(tmp_path):
    rows = [
        'name = "a"\nversion = "1"\ngroups = ["main"]\nmarkers = "python_version < \'3.10\'"',
        'name = "a"\nversion = "2"\ngroups = ["main"]\nmarkers = "python_version >= \'3.10\'"',
        'name = "b"\nversion = "1"\ngroups = ["main", "docs"]\nmarkers = {main = "sys_platform == \'win32\'"}',
        'name = "c"\nversion = "1"\ngroups = ["main"]\nmarkers = "extra == \'x\'"',
    ]
    project = "[tool.poetry.group.docs]\noptional = true"
    manifest = read(tmp_path, {"poetry.lock": poetry_lock(*rows), "pyproject.toml": project})
    assert ([*taken(manifest)], [*taken(manifest, "win-64", "3.9")]) == (["a==2"], ["a==1", "b==1"])


def test_an_older_lock_of_poetrys_has_its_markers_on_the_edges(tmp_path):
    edges = (
        'win = {version = "*", markers = "platform_system == \'Windows\'"}\nopt = {version = "*", optional = true}\n'
        'b = [{version = "<2", markers = "python_version < \'3.10\'"}, {version = ">=2", python = ">=3.10"}]'
    )
    rows = [
        f'name = "a"\nversion = "1"\n[package.dependencies]\n{edges}\n[package.extras]\nx = ["opt (>=1)"]',
        'name = "win"\nversion = "1"\n[package.dependencies]\ndeep = "*"',
        *(f'name = "{name}"\nversion = "{version}"' for name, version in ("b1", "b2", ("deep", 1), ("opt", 1))),
    ]
    project = '[tool.poetry.dependencies]\na = {version = "1", extras = ["x"]}'
    manifest = read(tmp_path, {"poetry.lock": poetry_lock(*rows, version="2.0"), "pyproject.toml": project})
    assert {*taken(manifest)} == {"a==1", "b==2", "opt==1"}
    assert {*taken(manifest, "win-64", "3.9")} == {"a==1", "b==1", "opt==1", "win==1", "deep==1"}


def test_uv_says_what_its_lock_installs_and_nothing_is_run_or_written(world):
    world.wheels("a 1; win if sys_platform == 'win32'", "win 1; deep", "deep 1", "dev 1", "docs 1")
    tables = '[project.optional-dependencies]\nx = ["docs"]\n[dependency-groups]\ndev = ["dev"]\n'
    folder = write_files(world.folder / "cwd", {"pyproject.toml": f'{PROJECT}dependencies = ["a"]\n{tables}'})
    index = world.variables["PIP_INDEX_URL"]
    world.run(program("uv"), "lock", "--python", sys.executable, UV_DEFAULT_INDEX=index)
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project = (folder / "pyproject.toml").read_text().replace('version = "1"', 'dynamic = ["version"]') + backend
    write_files(folder, {"pyproject.toml": project, "backend.py": "open('ran', 'w')", ".python-version": "3.4"})
    before = {path: path.read_bytes() for path in folder.rglob("*")}
    world.server.requests.clear()
    manifest = read_any(folder / "uv.lock", export_uv_lock=lock_exporter(lambda: str(program("uv"))))
    assert taken(manifest) == {"a==1": index, "dev==1": index}
    assert {*taken(manifest, "win-64")} == {"a==1", "dev==1", "win==1", "deep==1"}
    assert {entry.name: entry.group for entry in manifest.pip if entry.group} == {"dev": "dev"}
    assert {path: path.read_bytes() for path in folder.rglob("*")} == before and world.server.requests == []


BY_PYTHON = (
    f'{PROJECT}dependencies = ["six==1.16.0+own"]\n{UV_INDEX}[tool.uv.sources]\n'
    'six = [{index = "own", marker = "python_version >= \'3.10\'"}]'
)


def test_a_source_holds_only_under_its_marker(tmp_path):
    manifest = read(tmp_path, {"pyproject.toml": BY_PYTHON})
    assert [[*taken(manifest, python=each).values()] for each in ("3.12", "3.9")] == [[PRIVATE], [""]]


def test_lint_sees_a_source_that_has_a_python_marker(world):
    write_files(world.folder / "cwd", {"pyproject.toml": BY_PYTHON})
    arguments = ["lint", "--offline", "pyproject.toml", "--python-version"]
    assert "U120" not in world.unstated(*arguments, "3.12").text
    write_files(world.folder / "cwd", {"pyproject.toml": BY_PYTHON.partition(UV_INDEX)[0]})
    assert "U120" in world.unstated(*arguments, "3.12", status=1).text


def test_a_workspaces_member_brings_its_own_sources(tmp_path):
    root = (
        f'{PROJECT}dependencies = ["lib"]\n{UV_INDEX}[tool.uv.workspace]\nmembers = ["libs/*"]\n'
        '[tool.uv.sources]\nlib.workspace = true\nacme.index = "own"'
    )
    member = '[project]\nname = "lib"\nversion = "1"\ndependencies = ["acme", "six"]'
    manifest = read(tmp_path, {"pyproject.toml": root, "libs/lib/pyproject.toml": member})
    assert taken(manifest) == {"lib": "./libs/lib", "acme": PRIVATE} and manifest.pip[0].is_editable


@pytest.mark.parametrize(
    "linux", ['{platform = "linux-64", cuda = "12"}', '{name = "gpu", platform = "linux-64", cuda = "12"}']
)
def test_pixis_platform_may_be_a_table(tmp_path, linux):
    targets = '[target.osx-arm64.dependencies]\nmac = "*"\n[target.linux-64.dependencies]\ntux = "*"'
    write_files(tmp_path, {"pixi.toml": f'[workspace]\nplatforms = ["osx-arm64", {linux}]\n{targets}'})
    [manifest] = read_all(tmp_path / "pixi.toml", Reading(read_source, "linux-64"))
    assert (manifest.platform, [entry.name for entry in manifest.conda]) == ("linux-64", ["tux"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n# /// script\n# dependencies = []\n", "a.py:2:1: no `# ///` ends"),
        ("\n# /// script\n# dependencies = [1 2]\n# ///", "a.py:3:21: not valid TOML"),
        ("# /// script\n# ///\n\n# /// script\n# ///", "a.py:4:1: a script can have only one"),
    ],
)
def test_a_scripts_bad_block_gets_its_line(tmp_path, text, cause):
    with pytest.raises(Unreadable, match=cause):
        read(tmp_path, {"a.py": text})


def test_a_plan_and_an_export_refuse_what_they_cannot_honour(world):
    make_wheel(world.index, "acme 1")
    write_files(world.folder / "cwd", {**TIED["uv"], "uv.lock": "version = 2"})
    assert f"come from {PRIVATE}" in world.unstated("export", "--format=uv", "-r", "pyproject.toml", status=2).text
    assert "version 2 of this format" in world.unstated("plan", "-r", "uv.lock", status=2).text
