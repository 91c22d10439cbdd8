"""`unstated setup` on a file's conda channels, with real conda as the control. Every channel is on loopback."""

import base64
import json
import random
import shutil
import ssl
import sys
from contextlib import contextmanager

import pytest

from kit.packages import PYTHON, Channel, make_sdist, write_files
from kit.server import serve
from kit.tools import program
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.source import Unreadable
from unstated.installers.rattler.channels import is_public

SECRET = "s3cr3t-Planted-91x"
LOCK = "unstated-lock.yml"
OLD, NEW = ((year - 1970) * 31_557_600_000 for year in (2023, 2026))
OLDER_RATTLER = """
import sys, unstated.base.settings
change = "import rattler, runpy; rattler.{} = lambda: 0; "
exec(change)
import unstated.base.settings as settings
settings.tool_command = lambda name: [sys.executable, "-c", change + "runpy._run_module_as_main(%r)" % name]
"""


@pytest.fixture
def world(world):
    """A channel's name leads to the world's server, and the user's only channel is its stand-in for conda-forge."""
    world.project, world.forge = world.folder / "cwd", channel(world, "conda-forge")
    world.forge.add_python()
    world.wheels("setuptools 70", "dep 99")
    world.variables.update(UV=str(program("uv")), PATH=f"{sys.prefix}/bin:{world.variables['PATH']}")
    configure(world, channels=["conda-forge"], channel_alias=world.server.url, default_channels=["conda-forge"])
    return world


def configure(world, **settings):
    path = world.folder / "home/.condarc"
    path.write_text(json.dumps({**json.loads(path.read_text()), "remote_max_retries": 0, **settings}))


def channel(world, name, *descriptions, server=None):
    made = Channel((server or world.server).folder / name)
    for description in descriptions:
        offer(made, description)
    return made


def offer(channel, description, **fields):
    """The package's file says which channel it is from, so that namesakes differ."""
    name = description.split()[0]
    channel.add(description, {f"share/from/{name}": channel.folder.name}, **{"timestamp": OLD, **fields})


@contextmanager
def other_server(world, *, login=False):
    with serve(world.folder / "other") as server:
        server.login = login and "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
        server.host = server.url.removeprefix("http://")
        yield server


def describe(world, channels, *dependencies, **more):
    document = {"channels": channels, "dependencies": [f"python={PYTHON}", *dependencies], **more}
    write_files(world.project, {"environment.yml": json.dumps(document, indent=1), "main.py": "import os\n"})


def setup(world, *, status=0, **variables):
    options = ["--json", "--yes", "--python-version", PYTHON, "--date", "2024-09-01", "-p", world.env]
    result = world.unstated("setup", *options, status=status, **variables)
    return {**json.loads(result.stdout), "said": result.text}


def installed(prefix):
    """Returns each package's channel, version and build."""
    records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    return {
        each["name"]: f"{(prefix / 'share/from' / each['name']).read_text()} {each['version']} {each['build']}"
        for each in records
        if each["name"] != "python"
    }


def by_conda(world, file="environment.yml", **variables):
    """Returns what plain conda installs, with nothing in its cache."""
    prefix = world.folder / "control"
    for folder in (prefix, world.folder / "pkgs"):
        shutil.rmtree(folder, ignore_errors=True)
    world.conda("env create", "-q", "-f", file, env=prefix, UNSTATED_OFF="1", **variables)
    return installed(prefix)


def files_with_the_secret(world):
    planted = {world.project / "environment.yml", world.folder / "home/.condarc"}
    files = (path for path in world.folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if path not in planted and SECRET.encode() in path.read_bytes()]


def test_the_first_channel_wins_and_a_tie_holds_also_in_the_lock(world):
    channel(world, "first", "dep 1; below", "below 1", "tied 3")
    channel(world, "second", "dep 2", "tied 2", "only 1")
    channel(world, "unlisted", "extra 1")
    for description in ("dep 1", "dep 3", "below 2", "tied 2", "extra 2", "common 1"):
        offer(world.forge, description)
    describe(world, ["first", "second"], "dep", "second::tied", "only", "unlisted::extra", "common")
    assert setup(world)["departures"] == []
    assert installed(world.env) == {
        "dep": "first 1 0",
        "below": "first 1 0",
        "tied": "second 2 0",
        "only": "second 1 0",
        "extra": "unlisted 1 0",
        "common": "conda-forge 1 0",
    }
    assert installed(world.env) == by_conda(world) == by_conda(world, LOCK)
    before = installed(world.env)
    offer(channel(world, "first", "dep 1; below", "below 1"), "dep 1.5")
    shutil.rmtree(world.env)
    assert LOCK in setup(world)["said"] and installed(world.env) == before


@pytest.mark.parametrize(("seed", "priority"), [(1, "flexible"), (2, "strict"), (3, "disabled")])
def test_generated_channels_give_what_conda_gives(world, seed, priority):
    chance, names = random.Random(seed), [f"p{number}" for number in range(12)]
    channels = {name: channel(world, name) for name in ("a", "b", "c")}
    lines = []
    for name in names:
        holders = chance.sample(sorted(channels), chance.randint(1, 3))
        versions = dict(zip(holders, chance.sample(range(1, 9), 3)))
        for holder, version in versions.items():
            offer(channels[holder], f"{name} {version}")
        one = chance.choice(holders)
        ties = [f"{one}::{name}", f"{name}[channel={one}]", f"{name}={versions[one]}", f"{name} {versions[one]} 0"]
        lines.append(name if priority == "strict" else chance.choice([name, name, *ties]))
    configure(world, channel_priority=priority)
    describe(world, chance.sample(sorted(channels), 3), *lines)
    setup(world)
    assert sorted(installed(world.env)) == sorted(names) and installed(world.env) == by_conda(world)


def test_a_strict_order_refuses_what_conda_refuses(world):
    channel(world, "own", "dep 1")
    offer(world.forge, "dep 2")
    configure(world, channel_priority="strict")
    describe(world, ["own", "conda-forge"], "dep>=2")
    refusal = world.conda("env create", "-f", "environment.yml", env=world.folder / "control", status=1)
    assert "strict repo priority" in refusal.text and "dep >=2" in setup(world, status=1)["said"]


def test_the_lock_has_the_variables_and_paths_that_move_with_the_project(world):
    offer(Channel(world.project / "vendor"), "dep 1")
    offer(world.forge, "dep 1")
    variables = {"MODE": "no", "THREADS": 4, "TOKENIZERS_PARALLELISM": "false", "API_TOKEN": SECRET}
    describe(world, ["./vendor", "conda-forge"], "dep", variables=variables)
    result = setup(world)
    assert [line for line in result["departures"] if "API_TOKEN" in line] and SECRET not in result["said"]
    assert files_with_the_secret(world) == [] and str(world.folder) not in (world.project / LOCK).read_text()
    world.process_options = {"cwd": world.project.rename(world.folder / "moved")}
    assert by_conda(world, LOCK) == installed(world.env) == {"dep": "vendor 1 0"}
    for prefix in (world.env, world.folder / "control"):
        found = json.loads((prefix / "conda-meta/state").read_text())["env_vars"]
        assert found == {"MODE": "no", "THREADS": "4", "TOKENIZERS_PARALLELISM": "false"}


@pytest.mark.parametrize("place", ["password", "variable", "token", "token variable", "settings", "line", "file"])
def test_no_secret_of_an_address_is_written(world, place):
    offer(world.forge, "dep 1")
    with other_server(world, login="token" not in place) as server:
        private = channel(world, f"t/{SECRET}/own" if "token" in place else "own", "dep 1", server=server)
        address = {
            "variable": f"http://me:${{WORD}}@{server.host}/own",
            "token": f"{server.url}/t/{SECRET}/own",
            "token variable": f"{server.url}/t/${{WORD}}/own",
        }.get(place, f"http://me:{SECRET}@{server.host}/own")
        line = {"line": f"{address}::dep", "file": f"{address}/{host_platform()}/dep-1-0.tar.bz2"}.get(place, "dep")
        configure(world, channels=[address] * (place == "settings") + ["conda-forge"])
        describe(world, [] if place in ("settings", "line", "file") else [address], line)
        said = setup(world, WORD=SECRET)["said"]
        assert installed(world.env) == {"dep": "own 1 0"} and files_with_the_secret(world) == []
        shutil.rmtree(world.env)
        if place in ("line", "file"):
            (world.project / LOCK).unlink()
        said += setup(world, WORD=SECRET)["said"]
        assert installed(world.env) == {"dep": "own 1 0"}
        for folder in (world.env, world.folder / "home/.cache"):
            shutil.rmtree(folder)
        archive = private.folder / host_platform() / "dep-1-0.tar.bz2"
        hidden = archive.rename(world.folder / "hidden")
        said += setup(world, status=1, WORD=SECRET)["said"]
        assert SECRET not in said and files_with_the_secret(world) == []
        hidden.rename(archive)
        if "variable" in place:
            assert by_conda(world, LOCK, WORD=SECRET) == {"dep": "own 1 0"}


@pytest.mark.parametrize("rest", ["::dep", f"/{host_platform()}/dep-1-0.tar.bz2"])
def test_a_lock_is_followed_with_the_credentials_of_a_line(world, rest):
    with other_server(world, login=True) as server:
        channel(world, "own", "dep 1", server=server)
        describe(world, ["conda-forge"], f"http://me:{SECRET}@{server.host}/own{rest}")
        setup(world)
        for folder in (world.env, world.folder / "home/.cache"):
            shutil.rmtree(folder)
        assert f"going by {LOCK}" in setup(world)["said"] and installed(world.env) == {"dep": "own 1 0"}


@pytest.mark.parametrize("status", [401, 403, 404, 503])
def test_an_outage_of_a_private_channel_lets_no_namesake_in(world, status):
    offer(world.forge, "dep 2")
    with other_server(world) as server:
        channel(world, "own", "dep 1", server=server)
        describe(world, [f"{server.url}/own", "conda-forge"], "dep")
        write_files(world.project, {"main.py": "import os"})
        server.status = status
        said = setup(world, status=1)["said"]
        assert f"could not read {server.url}/own: it answers {status}" in said
        assert not world.env.exists() and not list(world.project.glob("unstated-lock.*"))
        server.status = 200
        setup(world)
    assert installed(world.env) == {"dep": "own 1 0"}


def test_a_silent_channel_is_given_up_on(world):
    with other_server(world) as server:
        server.status = "silence"
        configure(world, remote_read_timeout_secs=1)
        describe(world, [f"{server.url}/own", "nodefaults"], "dep")
        assert f"could not read {server.url}/own: it gives no answer" in setup(world, status=1)["said"]


def test_an_outage_of_conda_forge_is_not_made_up_for_by_the_index(world):
    with other_server(world) as server:
        configure(world, channel_alias=server.url)
        describe(world, ["conda-forge"], "dep")
        write_files(world.project, {"main.py": "import dep"})
        server.status = 503
        assert "could not read conda-forge: it answers 503" in setup(world, status=1)["said"]
    assert not [path for path in world.server.requests if "/dep" in path]


def test_public_channels_that_do_not_answer_give_way_to_conda_forge(world):
    for description in ("dep 1", "tied 1", "plain 1"):
        offer(world.forge, description)
    with other_server(world) as server:
        server.status, mirror = 403, f"{server.url}/anaconda/cloud/pyg/"
        configure(world, custom_channels={"nvidia": server.url}, default_channels=["pkgs/main"])
        channels = ["pytorch", "nvidia/label/cuda-11.8.0", mirror, "defaults", "nodefaults"]
        describe(world, channels, "dep=1=cuda_0", "pytorch::tied", "defaults::plain")
        departures = "\n".join(setup(world)["departures"])
    assert installed(world.env) == dict.fromkeys(("dep", "tied", "plain"), "conda-forge 1 0")
    for words in ("channels pytorch, nvidia/label/cuda-11.8.0, http", "defaults channel", "took tied from", "of dep"):
        assert words in departures
    assert "pytorch" not in (world.project / LOCK).read_text().partition("\nchannels:")[2]


@pytest.mark.parametrize("where", ["file", "settings", "defaults"])
def test_what_a_private_channel_cannot_solve_is_not_taken_from_the_index(world, where):
    channel(world, "own", "dep 1; absent").add_python()
    settings = {"settings": {"channels": ["own"]}, "defaults": {"default_channels": [f"{world.server.url}/own"]}}
    configure(world, **settings.get(where, {}))
    describe(world, {"file": ["own"], "settings": [], "defaults": ["defaults"]}[where], "dep")
    write_files(world.project, {"main.py": "import dep"})
    assert "absent" in setup(world, status=1)["said"]
    assert not [path for path in world.server.requests if path.startswith("/simple/dep")]


def test_neither_the_date_nor_a_dropped_build_string_lets_a_namesake_in(world):
    own = channel(world, "own", "built 1")
    offer(own, "dep 1", timestamp=NEW)
    for description in ("dep 2", "built 1"):
        offer(world.forge, description)
    describe(world, ["own", "conda-forge"], "dep")
    assert "could not go by date for dep" in setup(world)["said"] and installed(world.env) == {"dep": "own 1 0"}
    describe(world, ["conda-forge", "own"], "built=1=elsewhere_0")
    setup(world)
    assert installed(world.env) == {"built": "own 1 0"}


def test_a_tie_to_a_group_of_channels_takes_from_any_of_them(world):
    channel(world, "one", "other 1")
    channel(world, "two", "dep 1")
    offer(world.forge, "dep 2")
    configure(world, custom_multichannels={"ours": [f"{world.server.url}/{name}" for name in ("one", "two")]})
    describe(world, ["conda-forge", "ours"], "ours::dep")
    setup(world)
    assert installed(world.env) == {"dep": "two 1 0"} == by_conda(world, LOCK)


def test_a_file_and_a_hash_are_held_to(world):
    own = channel(world, "own", "dep 1; below")
    for description in ("dep 1", "below 1"):
        offer(world.forge, description)
    file, record = f"{world.server.url}/own/{host_platform()}/dep-1-0.tar.bz2", own.records["dep-1-0.tar.bz2"]
    for line in (f"{file}#{'0' * 32}", f"dep[sha256={'0' * 64}]"):
        describe(world, ["conda-forge", "own"], line)
        setup(world, status=1)
    for line in (f"dep[sha256={record['sha256']}]", f"{file}#{record['md5']}"):
        describe(world, ["conda-forge", "own"], line)
        setup(world)
        assert installed(world.env) == {"dep": "own 1 0", "below": "conda-forge 1 0"} == by_conda(world, LOCK)


@pytest.mark.parametrize("line", [r"dep ^1\.2.*$", r"conda-forge::dep=^1\.2$=0"])
def test_a_version_may_be_a_regular_expression(world, line):
    for version in ("1.1", "1.2", "1.3"):
        offer(world.forge, f"dep {version}")
    describe(world, ["conda-forge"], line)
    world.unstated("lint", "environment.yml")
    setup(world)
    assert installed(world.env) == {"dep": "conda-forge 1.2 0"} == by_conda(world, CONDA_SOLVER="classic")


def test_pixis_channels_are_strict_and_its_ties_hold(world):
    channel(world, "own", "dep 1", "tied 2")
    for description in ("dep 2", "tied 1"):
        offer(world.forge, description)
    workspace = f'[workspace]\nname = "x"\nchannels = ["own", "conda-forge"]\nplatforms = ["{host_platform()}"]\n'
    lines = f'[dependencies]\npython = "{PYTHON}.*"\ntied = {{ version = "*", channel = "conda-forge" }}\n'
    write_files(world.project, {"pixi.toml": f'{workspace}{lines}dep = ">=2"\n', "main.py": "import os\n"})
    setup(world, status=1)
    write_files(world.project, {"pixi.toml": f'{workspace}{lines}dep = "*"\n'})
    setup(world)
    assert installed(world.env) == {"dep": "own 1 0", "tied": "conda-forge 1 0"}


def test_an_explicit_list_is_installed_as_it_stands(world):
    channel(world, "own", "dep 1; absent")
    files = [f"conda-forge/{host_platform()}/python-{PYTHON}.0-0.tar.bz2", f"own/{host_platform()}/dep-1-0.tar.bz2"]
    text = "@EXPLICIT\n" + "".join(f"{world.server.url}/{file}\n" for file in files)
    write_files(world.project, {"requirements.txt": text, "main.py": "import os\n"})
    setup(world)
    assert installed(world.env) == {"dep": "own 1 0"}
    assert not [path for path in world.server.requests if "repodata" in path]


def test_a_no_break_space_is_named(world):
    write_files(world.project, {"environment.yml": "name:\xa0demo\nchannels:\n  - own\n"})
    with pytest.raises(Unreadable, match="line 1 has a no-break space"):
        read_manifest(world.project / "environment.yml")


def test_certificates_are_checked_as_condas_settings_say(world):
    key, certificate = world.folder / "key.pem", world.folder / "certificate.pem"
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    world.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *names)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with other_server(world) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        channel(world, "own", "dep 1", server=server)
        describe(world, [f"https://{server.host}/own"], "dep")
        assert "certificate" in setup(world, status=1)["said"]
        for verify, variables in (
            (False, {}),
            (str(certificate), {}),
            (True, {"REQUESTS_CA_BUNDLE": str(certificate)}),
        ):
            configure(world, ssl_verify=verify)
            setup(world, **variables)
            assert installed(world.env) == {"dep": "own 1 0"}
            for folder in (world.env, world.folder / "home/.cache"):
                shutil.rmtree(folder)


def test_conda_that_is_set_to_be_offline_reaches_no_channel(world):
    channel(world, "own", "dep 1")
    configure(world, offline=True)
    describe(world, ["own"], "dep")
    assert "conda is set to be offline" in setup(world, status=1)["said"]
    assert not [path for path in world.server.requests if not path.startswith("/simple")]


def test_a_variable_that_is_not_set_is_named(world):
    describe(world, [f"{world.server.url}/t/${{WORD}}/own"], "dep")
    assert "${WORD} is not set" in setup(world, status=1)["said"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("channels: conda-forge", ".condarc: channels must be a list"),
        ("proxy_servers: [a]", ".condarc: proxy_servers must be a mapping"),
        (f"channels:\n  - a\n token: {SECRET}", ".condarc:3: "),
    ],
)
def test_bad_settings_are_named(world, text, cause):
    write_files(world.folder, {"home/.condarc": text})
    describe(world, [f"{world.server.url}/conda-forge", "nodefaults"])
    said = setup(world, status=2, CONDA_CHANNEL_ALIAS=world.server.url)["said"]
    assert cause in said and SECRET not in said


@pytest.mark.parametrize(("function", "command"), [("solve", "setup"), ("MatchSpec", "lint")])
def test_a_type_error_of_rattler_is_our_own_fault(world, function, command):
    """The stand-in takes no arguments, as an older release lacks those that we pass."""
    older = write_files(world.folder / "older", {"sitecustomize.py": OLDER_RATTLER.format(function)})
    offer(world.forge, "dep 1")
    describe(world, ["conda-forge"], "dep")
    options = ["environment.yml"] if command == "lint" else ["--yes", "--python-version", PYTHON]
    with world.start(sys.executable, "-m", "unstated", command, *options, PYTHONPATH=str(older)) as process:
        said = "".join(process.communicate())
    assert process.returncode and "internal error" in said and "TypeError" in said
    assert "not a conda spec" not in said and "could not take" not in said


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("conda-forge/linux-64", True),
        ("nvidia/label/cuda-12.1.0", True),
        ("https://m.test/anaconda/cloud/pytorch/", True),
        ("https://m.test/anaconda/pkgs/main/", True),
        ("https://m.test/anaconda/cloud/ours", False),
        ("https://m.test/pytorch", False),
        ("./pytorch", False),
        ("ours/label/pytorch", False),
    ],
)
def test_only_what_is_known_counts_as_public(name, expected):
    assert is_public(name) == expected


@pytest.mark.parametrize(("more", "moves"), [("", True), ("; seaborn", False)])
def test_what_the_channels_lacked_on_the_day_comes_from_the_index_unless_conda_needs_it(world, more, moves):
    offer(world.forge, f"common 1{more}")
    offer(world.forge, "seaborn 2", timestamp=NEW)
    world.wheels("seaborn 1")
    describe(world, ["conda-forge"], "common", "seaborn")
    departures = " ".join(setup(world)["departures"])
    assert ("took seaborn from the index" in departures) is moves
    assert (installed(world.env) == {"common": "conda-forge 1 0"}) is moves


@pytest.mark.parametrize("is_in_the_channel", [True, False])
def test_a_long_build_for_a_line_of_condas_waits_for_condas_later_packages(world, is_in_the_channel):
    if is_in_the_channel:
        offer(world.forge, "h5py 2", timestamp=NEW + 200 * 86_400_000)
    make_sdist(world.index, "h5py 1", "")
    describe(world, ["conda-forge"], "h5py")
    result = setup(world)
    versions = {each["name"]: each["version"] for each in result["packages"]}
    assert versions["h5py"] == ("2" if is_in_the_channel else "1") and "of a later date come first" in result["said"]


def test_the_index_is_tried_once_for_a_package_that_only_conda_could_have(world):
    describe(world, ["conda-forge"], "dep", "regridder")
    write_files(world.project, {"main.py": "import dep, regridder"})
    result = world.unstated("setup", "--yes", "--python-version", PYTHON, "-p", world.env, status=1)
    assert result.text.count("with the index's releases") == 1
