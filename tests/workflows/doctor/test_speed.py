"""`doctor` imports while it reads, shares what it has learned between environments, and shows its progress."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from kit.sites import unpack

posix_only = pytest.mark.skipif(os.name == "nt", reason="it needs a pseudo-terminal, or Ctrl-C as a signal")
SLOW = "import time; time.sleep(1.5)"


@pytest.fixture
def bare(world):
    world.venv(sys.executable, None, enabled=False)
    (world.site() / "pip.pth").unlink()  # no package owns it
    return world


@pytest.fixture
def imports(bare):
    """Installs a package that notes each of its imports, and returns the function that runs doctor and counts them."""
    log = bare.folder / "imported"
    code = f"import os\nopen({str(log)!r}, 'a').write('x')\nint(open(os.path.join(__path__[0], 'data.txt')).read())"

    def install():
        shutil.rmtree(bare.site() / "app", ignore_errors=True)
        unpack(bare, "app 1", {"app/__init__.py": code, "app/data.txt": "1"})

    def count(status=0, **variables):
        log.write_text("")
        bare.unstated("doctor", "-p", bare.env, status=status, **variables)
        return len(log.read_text())

    install()
    count.install = install
    return count


def test_an_import_that_has_passed_serves_the_same_packages_installed_anew(imports):
    assert (imports(), imports()) == (1, 0)
    imports.install()
    assert imports() == 0
    assert imports(LD_LIBRARY_PATH="/opt/elsewhere") == 1


@pytest.mark.parametrize("is_anew", [False, True])
@pytest.mark.parametrize(
    ("touch", "status"),
    [
        (lambda folder: (folder / "data.txt").write_text("x"), 1),
        (lambda folder: (folder / "data.txt").unlink(), 1),
        (lambda folder: (folder / "more.txt").touch(), 0),
    ],
)
def test_it_serves_no_environment_whose_files_were_touched(bare, imports, touch, status, is_anew):
    imports()
    if is_anew:
        imports.install()
    time.sleep(0.05)  # files' times have a coarse clock
    touch(bare.site() / "app")
    assert imports(status) == 1


def test_an_import_that_passes_only_after_an_edit_serves_no_other_environment(bare):
    files = {"app/__init__.py": "int(open(__path__[0] + '/data.txt').read())", "app/data.txt": "x"}
    unpack(bare, "app 1", files)
    bare.unstated("doctor", "-p", bare.env, status=1)
    time.sleep(0.05)
    (bare.site() / "app/data.txt").write_text("1")
    bare.unstated("doctor", "-p", bare.env)
    unpack(bare, "app 1", files)
    bare.unstated("doctor", "-p", bare.env, status=1)


def start(world, *flags, **streams):
    argv = [sys.executable, "-m", "unstated", "doctor", "-p", world.env, *flags]
    return subprocess.Popen(argv, env=world.variables, stdout=subprocess.DEVNULL, **streams)


@posix_only
@pytest.mark.parametrize("flags", [[], ["--json"], ["--quiet"]])
def test_a_terminal_is_shown_the_progress_on_one_line(bare, flags):
    unpack(bare, "app 1", {"app.py": SLOW})
    ours, theirs = os.openpty()
    with start(bare, *flags, stderr=theirs) as process:
        assert process.wait() == 0
    os.write(theirs, b"$")
    shown = ""
    while not shown.endswith("$"):
        shown += os.read(ours, 4096).decode()
    os.close(ours), os.close(theirs)
    if flags:
        assert shown == "$"
    else:
        assert "unstated: tried 0 of 1 import" in shown and shown.endswith(" \r$") and "\n" not in shown


def test_a_pipe_is_shown_no_progress(bare):
    unpack(bare, "app 1", {"app.py": SLOW})
    assert bare.unstated("doctor", "-p", bare.env).stderr == ""


@posix_only
def test_ctrl_c_ends_the_imports_that_are_running(bare):
    note = bare.folder / "pid"
    unpack(bare, "app 1", {"app.py": f"import os, time\nos.symlink(str(os.getpid()), {str(note)!r})\ntime.sleep(600)"})
    heeds_it = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with start(bare, "--timeout", "600", stderr=subprocess.PIPE, preexec_fn=heeds_it) as process:
        while not note.is_symlink() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=120)[1] and process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink(note)), 0)


@pytest.mark.parametrize(("statement", "status"), [("print('a')", 1), ("print 'a'", 0)])
@pytest.mark.parametrize(
    "use", ["x = dep.gone", "if tuple(map(int, dep.__version__.split('.'))) < (2,):\n    raise OSError"]
)
def test_a_skeleton_is_no_evidence_if_its_functions_do_not_parse(bare, use, statement, status):
    unpack(bare, "dep 1", {"dep.py": "__version__ = '1'"})
    unpack(bare, "app 1; dep", {"app.py": f"import dep\n{use}\ndef run():\n    {statement}\n"})
    bare.unstated("doctor", "-p", bare.env, status=status, UNSTATED_VERIFY="0")
