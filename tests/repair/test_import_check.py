"""The import check: when it runs, what it can reach, and what follows from a failure."""

import json

import pytest

from kit.faulty import publish
from kit.packages import make_wheel
from unstated.base.storage import sha256_of

AT_IMPORT = "import dep\nif not dep.VERSION.startswith('1'):\n    raise TypeError('too new')"


def counting(world, source=""):
    """Publishes an app whose imports are counted."""
    code = f"open({str(world.folder / 'builds')!r}, 'a').write('import ')\n{source}"
    return make_wheel(world.index, "app 1", {"app.py": code})


def test_a_failure_that_reading_cannot_see_is_fixed_and_can_be_undone(each_venv):
    publish(each_venv, AT_IMPORT)
    assert "warning" not in each_venv.pip("install", "app").stderr
    assert each_venv.pip_packages() == {"app": "1", "dep": "1.2.1"}
    each_venv.unstated("fix", "--undo", "-p", each_venv.env)
    [finding] = json.loads(each_venv.unstated("doctor", "--json", "-p", each_venv.env, status=1).stdout)["findings"]
    assert (finding["code"], finding["line"]) == ("import-fails", 3) and "too new" in finding["message"]
    each_venv.unstated("fix", "-p", each_venv.env)
    each_venv.python("import app")


def test_one_that_cannot_be_fixed_gets_the_error_and_the_next_command(venv):
    publish(venv, AT_IMPORT)
    said = venv.pip("install", "app", "dep==2.1").stderr
    assert "warning: app 1: `import app` fails: TypeError: too new" in said and " -- python -c 'import app'" in said


def test_it_sees_no_secret_no_home_no_working_folder_and_no_network(venv):
    seen = venv.folder / "seen"
    source = f"""
import os, socket
try:
    socket.getaddrinfo("host.invalid", 80)
except OSError as error:
    open({str(seen)!r}, "w").write(repr([dict(os.environ), os.getcwd(), str(error)]))
"""
    make_wheel(venv.index, "app 1", {"app.py": source})
    venv.pip("install", "app", SOME_TOKEN="s3cret")
    text = seen.read_text()
    assert "has no network" in text and not any(
        word in text for word in ("s3cret", "/simple", f"{venv.folder}/home'", "/cwd")
    )


@pytest.mark.parametrize(
    "source", ["import os; os.environ['SOME_TOKEN']", "import socket; socket.create_connection(('host.invalid', 80))"]
)
def test_a_failure_that_the_confinement_has_caused_is_no_warning(venv, source):
    counting(venv, source)
    assert "warning" not in venv.pip("install", "app", SOME_TOKEN="x").stderr and venv.builds() == ["import"]


@pytest.mark.parametrize(
    "how", ["--only-binary=:all:", "--no-deps", "hash", "UNSTATED_VERIFY", "newer than its Python"]
)
def test_where_nothing_is_run(venv, how):
    wheel = counting(venv)
    (venv.folder / "cwd/r.txt").write_text(f"app==1 --hash=sha256:{sha256_of(wheel)}" if how == "hash" else "app")
    venv.server.json, venv.server.dates = True, {"app": "2099-01" if "newer" in how else "2020-01"}
    flags, verify = [how] if how.startswith("--") else [], "0" if how == "UNSTATED_VERIFY" else "1"
    venv.pip("install", "-r", "r.txt", *flags, UNSTATED_VERIFY=verify)
    assert venv.pip_packages() == {"app": "1"} and venv.builds() == []


def test_the_result_is_kept_by_what_was_installed(venv, newest_pip):
    counting(venv)
    venv.pip("install", "app")
    venv.pip("install", "app")
    venv.pip("install", "app", env=venv.venv(*newest_pip, venv.folder / "second"))
    assert venv.builds() == ["import"]
