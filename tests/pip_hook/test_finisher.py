"""What an install loads, and the process that works beside pip."""

import os
import re
import signal
import time

import pytest

from kit.beside_pip import AT_THE_WRITE, install
from kit.packages import make_wheel
from kit.world import python_in
from unstated.facts.machine.host import job_count

needs_two_cores = pytest.mark.skipif(os.name != "posix" or job_count() < 2, reason="the process starts after pip")


@pytest.fixture
def drifted(venv):
    """`app` works only with the older `dep`, which the checks after the install find."""
    make_wheel(venv.index, "app 1; dep", {"app.py": "from dep import old"})
    make_wheel(venv.index, "dep 1", {"dep.py": "old = 1"})
    make_wheel(venv.index, "dep 2", {"dep.py": "new = 1"})
    return venv


@needs_two_cores
def test_the_process_that_runs_beside_pip_makes_the_repair(drifted):
    output = install(drifted, "app").stdout
    assert "running: 1" in output and "started: 1 left: 0" in output
    assert drifted.pip_packages() == {"app": "1", "dep": "1"}
    assert len([*drifted.env.glob("share/unstated/history/[0-9]*.json")]) == 1


@needs_two_cores
def test_if_that_process_dies_another_makes_the_repair(drifted):
    assert "started: 2 left: 0" in install(drifted, "app", code="children[0].kill(); children[0].wait()").stdout
    assert drifted.pip_packages() == {"app": "1", "dep": "1"}


@needs_two_cores
@pytest.mark.parametrize("error", ["OSError('no room')", "KeyboardInterrupt"])
def test_if_pip_fails_that_process_ends_without_a_word(drifted, error):
    result = install(drifted, "app", code=f"raise {error}", status=1)
    assert "started: 1 left: 0" in result.stdout and "unstated:" not in result.stderr
    assert drifted.pip_packages() == {}


def test_an_install_that_has_passed_before_starts_no_process_and_loads_no_rule(venv, newest_pip):
    venv.wheels("lib 1")
    venv.pip("install", "lib")
    second = venv.venv(*newest_pip, venv.folder / "second")
    said = venv.run(python_in(second), "-X", "importtime", "-m", "pip", "install", "lib").stderr
    loaded = set(re.findall(r"\| +unstated\.([\w.]+)", said))
    assert venv.pip_packages(venv.site(second)) == {"lib": "1"} and "planner.resolution" in loaded
    assert not loaded & {"base.processes", "model.rules", "model.cuda_rows", "planner.actions", "checks.survey"}


def test_a_wheel_that_has_passed_elsewhere_is_still_kept_from_overwriting(venv, newest_pip):
    make_wheel(venv.index, "first 1", {"shared.py": "a = 1"})
    make_wheel(venv.index, "second 1", {"shared.py": "b = 1"})
    venv.pip("install", "second", env=venv.venv(*newest_pip, venv.folder / "elsewhere"))
    venv.pip("install", "first")
    assert "would overwrite each other's files" in venv.pip("install", "second", status=1).stderr


# Newer Pythons load this codec to read a .pth file. Older ones start without it.
WITHOUT_THE_CODEC = """
import codecs, encodings, runpy, sys
sys.modules.pop("encodings.utf_8_sig", None), encodings._cache.clear()
codecs.register(len), codecs.unregister(len)  # this empties the interpreter's own cache
runpy.run_module("pip", run_name="__main__")
"""


def test_nothing_is_left_to_import_once_pip_forbids_it_on_a_machine_with_no_settings(venv):
    """Reading a .condarc loads a codec, which would hide that the history needs it later."""
    (venv.folder / "home/.condarc").unlink()
    venv.wheels("lib 1")
    process = venv.start(python_in(venv.env), "-c", WITHOUT_THE_CODEC, "install", "lib", UNSTATED_INFER="0")
    said = "".join(filter(None, process.communicate()))
    assert process.returncode == 0 and "unstated" not in said.replace(str(venv.folder), ""), said
    assert len([*venv.env.glob("share/unstated/history/[0-9]*.json")]) == 1


INTERRUPT = """
import os, re, signal
def interrupt(child):
    while not int(re.search(r"SigCgt:\\s*(\\w+)", open(f"/proc/{child.pid}/status").read())[1], 16) & 2:
        pass  # until Python has set its handler
    child.send_signal(signal.SIGINT)
    child.wait()
"""


@needs_two_cores
@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it reads /proc")
def test_a_sigint_as_that_process_starts_prints_no_traceback(drifted):
    code = AT_THE_WRITE.format("pass").replace("append(self)", "append(self); children[1:] or interrupt(self)")
    process = drifted.start(python_in(drifted.env), "-c", INTERRUPT + code, "install", "app")
    output, errors = process.communicate()
    assert "started: 2 left: 0" in output and "KeyboardInterrupt" not in errors, errors


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_ctrl_c_does_not_wait_for_an_import(venv):
    began, ended = venv.folder / "began", venv.folder / "ended"
    code = f"import time; open({str(began)!r}, 'w'); time.sleep(50); open({str(ended)!r}, 'w')"
    make_wheel(venv.index, "slow 1", {"slow.py": code})
    venv.process_options = {"start_new_session": True}
    process = venv.start(python_in(venv.env), "-m", "pip", "install", "slow")
    while not began.exists() and process.poll() is None:
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert began.exists() and not ended.exists()
