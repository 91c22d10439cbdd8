"""These tests hold a program that kit/forks starts to what an ordinary start of it does."""

import json
import os
import signal
import sys
import time

import pytest

from kit import forks
from kit.packages import write_files

# The client takes a script of this name for pip, so a fork of pip's template runs it.
SCRIPT = "seams/runner.py"
DESCRIBE = """
import json, locale, os, site, sys, sysconfig, tempfile, time
import pip._internal.locations as locations, pip._internal.utils.virtualenv as virtualenv
print(json.dumps({
    "is_fork": "pip._vendor.rich" in SEEN,
    "sys": [sys.argv, sys.path, sys.prefix, sys.base_prefix, sys.executable, sys.dont_write_bytecode, [*sys.flags]],
    "streams": [sys.stdin.read(), sys.stdout.encoding, sys.stdout.errors, sys.stdout.line_buffering],
    "process": [os.getcwd(), dict(os.environ, KIT_FORKS=""), time.tzname, tempfile.gettempdir(), __name__, __file__],
    "places": [sysconfig.get_paths(), site.ENABLE_USER_SITE, locations.site_packages, locations.USER_CACHE_DIR],
    "rest": [virtualenv.running_under_virtualenv(), locale.getpreferredencoding(), len(sys.meta_path)],
}))
"""


@pytest.fixture
def forking(venv):
    if not venv.broker:
        pytest.skip("this run starts nothing by forking")
    return venv


def both_ways(world, code, *options, **variables):
    """Return the outcomes of a script, first in a fork and then in an ordinary process."""
    script = write_files(world.folder, {SCRIPT: f"import sys; SEEN = {{*sys.modules}}\n{code}"}) / SCRIPT
    argv = [world.env / "bin/python", *options, script, "an argument"]
    return [world.outcome(*argv, **variables, **way) for way in ({}, {forks.VARIABLE: None})]


@pytest.mark.parametrize("options", [(), ("-I", "-B")], ids=str)
def test_a_fork_sees_what_a_new_python_sees(forking, options):
    outcomes = both_ways(forking, DESCRIBE, *options, TZ="EAST-14", TMPDIR=str(forking.folder))
    forked, ordinary = (json.loads(outcome.stdout or outcome.stderr) for outcome in outcomes)
    assert forked.pop("is_fork") and not ordinary.pop("is_fork")
    assert forked == ordinary


@pytest.mark.parametrize(
    "code",
    [
        "import atexit; atexit.register(print, 'last'); sys.exit(3)",
        "import threading; threading.Timer(0.05, print, ['late']).start()",
        "sys.exit('a message')",
        "raise ValueError('a message')",
        "raise KeyboardInterrupt",
        "import os; os.kill(os.getpid(), 9)",
        "import os; os.execvp('sh', ['sh', '-c', 'echo replaced; exit 4'])",
    ],
)
def test_a_fork_ends_as_a_new_python_does(forking, code):
    forked, ordinary = ((o.returncode, o.stdout, o.stderr.splitlines()[-1:]) for o in both_ways(forking, code))
    assert forked == ordinary


@pytest.mark.parametrize("variables", [{"PYTHONPATH": "elsewhere"}, {"MSGPACK_PUREPYTHON": "1"}, {}], ids=str)
def test_no_fork_stands_in_where_an_import_could_differ(forking, variables):
    if not variables:
        write_files(forking.folder, {"seams/csv.py": ""})
    outcomes = both_ways(forking, "print('pip._vendor.rich' in SEEN)", **variables)
    assert [outcome.text for outcome in outcomes] == ["False\n", "False\n"]


def test_a_fork_dies_with_its_client(forking):
    write_files(forking.folder, {SCRIPT: "import os, time; print(os.getpid(), flush=True); time.sleep(60)"})
    argv = forking.env / "bin/python", forking.folder / SCRIPT
    with forking.start(*argv, **{forks.VARIABLE: str(forking.broker.folder)}) as client:
        assert int(client.stdout.readline()) != client.pid
        start = time.monotonic()
        os.kill(client.pid, signal.SIGKILL)
        client.communicate()  # which waits until the fork's end of the pipe is closed
    assert time.monotonic() - start < 30


def test_unstated_is_forked_with_its_modules_loaded(forking):
    code = "# run_module('unstated.\nimport sys; print('unstated.repair.run' in sys.modules)"
    assert forking.run(sys.executable, "-c", code).stdout == "True\n"
