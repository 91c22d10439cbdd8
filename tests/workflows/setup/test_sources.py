"""`setup` takes each package from where the files and the user's settings say, or it fails."""

import base64
import shutil
import ssl

import pytest

from kit.packages import make_sdist, make_wheel, source_files, write_files
from kit.server import serve
from kit.setups import mark_of, marked, project, replays, setup, with_an_index
from unstated.base.storage import sha256_of

MAIN = {"main.py": "import acme_core"}
TIES = {
    "uv": '[project]\nname = "x"\nversion = "1"\ndependencies = ["acme-core", "six"]\n'
    '[tool.uv.sources]\nacme-core = {{ index = "own" }}\n'
    '[[tool.uv.index]]\nname = "own"\nurl = "{url}"\nexplicit = true\n',
    "uv, first index": '[project]\nname = "x"\nversion = "1"\ndependencies = ["acme-core", "six"]\n'
    '[[tool.uv.index]]\nname = "own"\nurl = "{url}"\n',
    "rye": '[project]\nname = "x"\nversion = "1"\ndependencies = ["acme-core", "six"]\n'
    '[[tool.rye.sources]]\nname = "own"\nurl = "{url}"\n',
    "hatch": '[project]\nname = "x"\nversion = "1"\ndependencies = ["acme-core", "six"]\n'
    '[tool.hatch.envs.default.env-vars]\nUV_EXTRA_INDEX_URL = "{url}"\n',
    "poetry": "[tool.poetry]\npackage-mode = false\n"
    '[tool.poetry.dependencies]\nacme-core = {{ version = "*", source = "own" }}\nsix = "*"\n'
    '[[tool.poetry.source]]\nname = "own"\nurl = "{url}"\npriority = "explicit"\n',
}


@pytest.fixture
def world(world):
    """The public index has namesakes of the private acme-core 3.1: an earlier one, its twin and a later one."""
    with_an_index(world)
    with serve(world.folder / "private") as world.private:
        world.private.simple = f"{world.private.url}/simple"
        world.wheel = marked(world.private.folder / "simple", "acme-core 3.1", "private")
        for version in ("3.0", "3.1", "9.0"):
            marked(world.index, f"acme-core {version}", "public")
        yield world


def forget_the_twin(world):
    next(world.index.glob("acme_core-3.1-*")).unlink()


@pytest.mark.parametrize("tool", TIES)
def test_a_tied_package_comes_from_its_index_and_so_it_does_from_the_lock(world, tool):
    project(world, {"pyproject.toml": TIES[tool].format(url=world.private.simple), **MAIN})
    assert setup(world)["has"] == {"acme-core": "3.1", "six": "1"}
    assert [mark_of(world, "acme_core", env) for env in (None, *replays(world))] == ["private"] * 3


def test_a_requirements_file_keeps_the_ties_of_its_project(world):
    text = TIES["uv"].format(url=world.private.simple)
    project(world, {"pyproject.toml": text, "requirements.txt": "acme-core==3.1", **MAIN})
    setup(world)
    assert mark_of(world, "acme_core") == "private"


def test_a_tied_package_that_its_index_lacks_is_an_error(world):
    world.wheel.unlink()
    project(world, {"pyproject.toml": TIES["uv"].format(url=world.private.simple), **MAIN})
    assert "acme-core" in setup(world, status=1)["error"]
    assert not world.venv_path.exists() and not world.lock.exists()


def test_a_path_and_a_git_repository_are_not_taken_for_their_namesakes(world):
    world.wheels("near 9", "far 9")
    far = write_files(world.folder / "far", source_files("far 1", "seen = 'git'"))
    for command in ("init -qb main", "add -A", "-c user.name=n -c user.email=n@example.org commit -qm x"):
        world.run("git", "-C", far, *command.split())
    write_files(world.project / "my libs/near", source_files("near 1", "seen = 'path'"))
    sources = (
        f'near = {{ path = "my libs/near", editable = true }}\nfar = {{ git = "{far.as_uri()}", branch = "main" }}'
    )
    text = f'[project]\nname = "x"\nversion = "1"\ndependencies = ["near", "far"]\n[tool.uv.sources]\n{sources}'
    project(world, {"pyproject.toml": text, "main.py": "import far"})
    assert setup(world)["has"] == {"far": "1", "near": "1"}
    lock, commit = world.lock.read_text(), world.run("git", "-C", far, "rev-parse", "HEAD").stdout.strip()
    assert f"@{commit}" in lock and "./my%20libs/near" in lock and str(world.project) not in lock
    for env in replays(world):
        assert world.python("import far, near; print(far.SEEN, near.SEEN)", env=env) == "git path"


def test_extra_indexes_and_links_add_up_and_the_lock_names_them(world):
    forget_the_twin(world)
    marked(world.private.folder / "second", "other 1", "second")
    for name in ("a", "b"):
        marked(world.project / name, f"in-{name} 1", name)
    extra = [f"--extra-index-url {world.private.url}/{name}" for name in ("simple", "second")]
    lines = [*extra, "-f ./a", "--find-links b", "acme-core==3.1", "other", "in-a", "in-b", "six"]
    project(world, {"requirements.txt": "\n".join(lines), **MAIN})
    result = setup(world)
    assert result["has"] == {"acme-core": "3.1", "other": "1", "in-a": "1", "in-b": "1", "six": "1"}
    assert result["departures"] == [] and str(world.project) not in world.lock.read_text()
    for env in replays(world):
        assert world.pip_packages(world.site(env)) == result["has"] and mark_of(world, "acme_core", env) == "private"


@pytest.mark.parametrize("option", ["--extra-index-url {url}", "--find-links {folder}", "--index-url {url}"])
def test_of_two_files_with_one_name_it_takes_the_one_that_pip_takes(world, option):
    line = option.format(url=world.private.simple, folder=world.wheel.parent)
    project(world, {"requirements.txt": f"{line}\nacme-core==3.1", **MAIN})
    world.lock.write_text((world.project / "requirements.txt").read_text())
    pips = mark_of(world, "acme_core", next(replays(world)))
    world.lock.unlink()
    setup(world)
    assert [mark_of(world, "acme_core", env) for env in (None, *replays(world))] == [pips] * 3


@pytest.mark.parametrize("status", [401, 403, 503])
def test_an_outage_is_no_absence(world, status):
    forget_the_twin(world)
    project(world, {"requirements.txt": f"--extra-index-url {world.private.simple}\nacme-core<4", **MAIN})
    world.private.status = status
    assert str(status) in setup(world, status=1, PIP_RETRIES="0", UV_HTTP_RETRIES="0")["error"]
    assert not world.venv_path.exists() and not world.lock.exists()
    world.private.status = 200
    assert setup(world)["has"] == {"acme-core": "3.1"}


def test_a_private_release_that_is_gone_does_not_become_a_public_one(world):
    forget_the_twin(world)
    world.wheel.unlink()
    project(world, {"requirements.txt": f"--extra-index-url {world.private.simple}\nacme-core==3.1", **MAIN})
    assert "requirements.txt:2: acme-core==3.1 is not at" in setup(world, status=1)["error"]


def test_a_hash_chooses_the_file_or_refuses_all(world):
    head = f"--extra-index-url {world.private.simple}\nacme-core==3.1 --hash=sha256:"
    project(world, {"requirements.txt": head + "0" * 64, **MAIN})
    assert "requirements.txt:2" in setup(world, status=1)["error"] and not world.venv_path.exists()
    for file, mark in ((world.wheel, "private"), (next(world.index.glob("acme_core-3.1-*")), "public")):
        write_files(world.project, {"requirements.txt": head + sha256_of(file)})
        setup(world)
        assert [mark_of(world, "acme_core", env) for env in (None, *replays(world))] == [mark] * 3


def test_under_hashes_every_dependency_needs_one(world):
    project(world, {"requirements.txt": f"app==1 --hash=sha256:{sha256_of(next(world.index.glob('app-*')))}"})
    assert "so must lib" in setup(world, status=1)["error"]


def test_an_sdist_with_another_hash_is_not_built(world):
    make_sdist(world.index, "ops 1", "pass")
    project(world, {"requirements.txt": f"ops==1 --hash=sha256:{'0' * 64}"})
    setup(world, status=1)
    assert world.builds() == []


def test_a_variable_is_filled_in_for_use_and_stays_one_in_what_is_written(world):
    token = "t0ken-of-the-test-1234"
    world.private.login = f"Basic {base64.b64encode(f'me:{token}'.encode()).decode()}"
    address = world.private.simple.replace("//", "//me:${TOKEN}@")
    project(world, {"requirements.txt": f"--index-url {address}\nacme-core", **MAIN})
    assert "TOKEN, which is not set" in setup(world, status=2)["error"]
    result = setup(world, "--dockerfile", TOKEN=token)
    assert address in world.lock.read_text() and token not in str(result)
    assert "--mount=type=secret,id=TOKEN" in (world.project / "unstated.Dockerfile").read_text()
    assert [mark_of(world, "acme_core", env) for env in (None, *replays(world, TOKEN=token))] == ["private"] * 3


def test_a_private_index_of_the_users_settings_is_not_dropped_from_the_lock(world):
    world.private.login = f"Basic {base64.b64encode(b'me:pa55word-of-the-test').decode()}"
    public, own = world.variables["PIP_INDEX_URL"], world.private.simple.replace("//", "//me:pa55word-of-the-test@")
    project(world, {"requirements.txt": "acme-core==3.1", **MAIN})
    world.variables["PIP_INDEX_URL"] = own
    setup(world)
    assert "pa55word" not in world.lock.read_text()
    assert [mark_of(world, "acme_core", env) for env in replays(world)] == ["private"] * 2
    shutil.rmtree(world.venv_path)
    assert "401" in setup(world, status=1, PIP_INDEX_URL=public, UV_NO_CACHE="1")["error"]
    assert "going by unstated-lock.txt" in setup(world, UV_NO_CACHE="1")["said"]


@pytest.mark.parametrize("listed", ["pyproject.toml", "requirements.txt"])
def test_a_package_that_is_added_for_an_import_keeps_its_tie(world, listed):
    marked(world.private.folder / "simple", "six 1", "private")
    text = TIES["uv"].format(url=world.private.simple).replace("acme-core = {", "six = {")
    text = text.replace('["acme-core", "six"]', '["lib"]\noptional-dependencies.more = ["six"]')
    project(world, {listed: "lib", "pyproject.toml": text, "main.py": "import six"})
    setup(world)
    assert mark_of(world, "six") == "private"


def test_the_index_in_the_users_constraints_counts(world):
    project(world, {"requirements.txt": "acme-core", "c.txt": f"-i {world.private.simple}", **MAIN})
    assert setup(world, PIP_CONSTRAINT="c.txt")["has"] == {"acme-core": "3.1"}


def test_a_token_in_an_indexs_path_is_written_nowhere(world):
    token = "t0ken-of-the-test-1234"
    marked(world.private.folder / token, "acme-core 3.1", "private")
    project(world, {"requirements.txt": f"-i {world.private.url}/${{TOKEN}}\nacme-core==3.1", **MAIN})
    setup(world, TOKEN=token)
    written = [*world.project.rglob("*"), *(world.folder / "home/.cache/unstated").rglob("*")]
    assert not [path for path in written if path.is_file() and token.encode() in path.read_bytes()]


def test_a_token_in_a_query_stays_out_of_the_environment(world):
    token, address = "t0ken-of-the-test-1234", f"{world.private.simple}/{world.wheel.name}?private_token=${{TOKEN}}"
    project(world, {"requirements.txt": f"acme-core @ {address}", **MAIN})
    setup(world, TOKEN=token)
    assert not [path for path in world.project.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
    assert "nothing has changed" in setup(world, TOKEN=token)["said"] and address in world.lock.read_text()


@pytest.mark.parametrize("tool", [*TIES, "pip"])
def test_a_plan_asks_the_files_sources(world, tool):
    name, text = ("pyproject.toml", TIES[tool]) if tool in TIES else ("r.txt", "-i {url}\nacme-core")
    write_files(world.project, {name: text.format(url=world.private.simple)})
    assert "acme-core 3.1" in world.unstated("plan", "-r", name).stdout


@pytest.mark.parametrize("file", ["requirements.txt", "pyproject.toml"])
def test_a_lock_without_its_password_is_followed_with_the_projects(world, file):
    world.private.login = f"Basic {base64.b64encode(b'me:pa55word-of-the-test').decode()}"
    address = world.private.simple.replace("//", "//me:pa55word-of-the-test@")
    texts = {"requirements.txt": f"-i {address}\nacme-core", "pyproject.toml": TIES["uv"].format(url=address)}
    project(world, {file: texts[file], **MAIN})
    setup(world)
    assert "pa55word" not in world.lock.read_text()
    shutil.rmtree(world.venv_path)
    assert setup(world, UV_NO_CACHE="1")["said"].count("trying") == 1 and mark_of(world, "acme_core") == "private"


def test_the_extra_of_an_editable_project_is_installed(world):
    files = source_files("mine 1; six", "pass", static=False)
    table = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["six"]\noptional-dependencies.dev = ["late"]\n'
    project(world, {**files, "pyproject.toml": files["pyproject.toml"] + table, "requirements.txt": "-e .[dev]"})
    assert setup(world)["has"] == {"mine": "1", "six": "1", "late": "1"}
    assert "-e .\n" in world.lock.read_text() and world.builds() == ["mine"]


@pytest.mark.parametrize("line", ["-r https://example.org/more.txt", "six --global-option=x", "./gone.whl"])
def test_what_cannot_be_honoured_is_refused_with_its_line(world, line):
    project(world, {"requirements.txt": f"lib\n{line}"})
    with world.start(world.conda_argv[0], "-m", "unstated", "setup", "--yes") as process:
        assert "requirements.txt:2: " in process.communicate()[1]
    assert process.returncode and not world.venv_path.exists()


@pytest.mark.parametrize("as_json", [False, True])
def test_an_index_with_no_dates_works_and_that_is_said(world, as_json):
    world.server.dates, world.server.json = {}, as_json
    project(world, {"requirements.txt": "app\nsix==1", "main.py": "import app, lib"})
    result = setup(world)
    assert (result["has"], result["verified"]) == ({"app": "1", "lib": "3", "six": "1"}, "imports")
    assert "could not go by date" in result["notes"][0] and result["departures"] == []


def test_an_undated_extra_index_leaves_the_rest_at_their_date(world):
    marked(world.private.folder / "simple", "other 1", "private")
    project(world, {"requirements.txt": f"--extra-index-url {world.private.simple}\nother\nlib"})
    assert setup(world)["has"] == {"other": "1", "lib": "1"}


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_a_day_is_the_same_in_every_time_zone(world, zone, monkeypatch):
    hours = {"lib-1": "2024-02-01T00", "lib-2": "2025-02-01T20", "lib-3": "2025-02-02T03"}
    times = {name: f"{hour}:00:00Z" for name, hour in hours.items()}
    monkeypatch.setattr("kit.server.Handler.date_of", lambda _, file: times.get(file.name[:5], times["lib-1"]))
    project(world, {"requirements.txt": "lib"})
    assert setup(world, "--date", "2025-02-01", TZ=zone)["has"] == {"lib": "2"}


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "UV_CONSTRAINT"])
def test_the_users_constraints_hold_beside_a_rules(world, variable):
    world.wheels("six 2")
    world.rule("lib", 'requires = ["six"]\nconstrains = ["six<2"]')
    project(world, {"requirements.txt": "lib", "held.txt": "lib<3"}, "2026-09-01")
    assert setup(world, **{variable: str(world.project / "held.txt")})["has"] == {"lib": "2", "six": "1"}


def test_only_binary_builds_nothing(world):
    world.wheels("ops 1")
    make_sdist(world.index, "ops 2", "pass")
    project(world, {"requirements.txt": "ops"})
    assert setup(world, PIP_ONLY_BINARY=":all:")["has"] == {"ops": "1"} and world.builds() == []


def test_the_users_own_file_for_uv_counts(world):
    write_files(world.folder, {"home/.config/uv/uv.toml": f'[[index]]\nurl = "{world.private.simple}"\n'})
    project(world, {"requirements.txt": "acme-core", **MAIN})
    assert setup(world)["has"] == {"acme-core": "3.1"} and mark_of(world, "acme_core") == "private"


def test_pips_proxy_is_used(world):
    """The server is its own proxy, and nothing listens at the index's port."""
    project(world, {"requirements.txt": "lib"})
    assert setup(world, PIP_INDEX_URL="http://127.0.0.1:1/simple", PIP_PROXY=world.server.url)["has"] == {"lib": "1"}


@pytest.mark.parametrize("setting", ["PIP_CERT", "PIP_TRUSTED_HOST"])
def test_pips_trust_reaches_uv(world, setting):
    authority, own = world.folder / "authority.pem", world.folder / "own.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    world.run(*request, "-subj", "/CN=tests", "-keyout", f"{authority}.key", "-out", authority)
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE", "-subj", "/CN=index"]
    world.run(*request, *leaf, "-CA", authority, "-CAkey", f"{authority}.key", "-keyout", f"{own}.key", "-out", own)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, f"{own}.key")
    world.private.socket = context.wrap_socket(world.private.socket, server_side=True)
    project(world, {"requirements.txt": "acme-core", **MAIN})
    told = {"PIP_INDEX_URL": world.private.simple.replace("http:", "https:"), "PIP_RETRIES": "0"}
    setup(world, status=1, **told, UV_HTTP_RETRIES="0")
    value = str(authority) if setting == "PIP_CERT" else "127.0.0.1"
    assert setup(world, **told, **{setting: value})["has"] == {"acme-core": "3.1"}


def test_a_uv_that_is_too_old_is_not_used(world):
    old = write_files(world.folder, {"old/uv": "#!/bin/sh\necho uv 0.9.24"}) / "old/uv"
    make_wheel(world.index, "uv 0.9.24")
    project(world, {"requirements.txt": "lib"})
    assert "uv>=0.9.25" in setup(world, status=1, UV=str(old), PATH="/usr/bin:/bin")["error"]


MIRROR = "http://pypi.tuna.tsinghua.edu.cn/simple"
TABLE = '[project]\nname = "x"\nversion = "1"\ndependencies = ["six"]\n'
MIRRORED = {
    "pip": {"requirements.txt": f"-i {MIRROR}\nsix"},
    "pip, extra": {"requirements.txt": f"--extra-index-url {MIRROR}\nsix"},
    "uv": {"pyproject.toml": f'{TABLE}[[tool.uv.index]]\nurl = "{MIRROR}"\ndefault = true'},
    "uv, setting": {"pyproject.toml": f'{TABLE}[tool.uv]\nindex-url = "{MIRROR}/"'},
}


@pytest.mark.parametrize(("form", "status"), [*((form, 503) for form in MIRRORED), ("pip", 200)])
def test_the_users_index_stands_in_for_a_public_mirror_only_in_an_outage(world, form, status):
    marked(world.index, "six 1", "user's")
    marked(world.folder / "proxy/simple", "six 1", "mirror")
    make_wheel(world.folder / "proxy/simple", "setuptools 70")
    project(world, {**MIRRORED[form], "main.py": "import six"})
    with serve(world.folder / "proxy") as proxy:
        proxy.status = status
        variables = {"http_proxy": proxy.url, "no_proxy": "127.0.0.1,localhost", "PIP_TRUSTED_HOST": MIRROR[7:-7]}
        departures = setup(world, **variables)["departures"]
    assert mark_of(world, "six") == ("mirror" if status == 200 else "user's")
    assert any("in place of the mirror" in line for line in departures) == (status != 200)
