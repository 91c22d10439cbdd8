import json
import os
import signal
import sys
import time

import pytest

from kit.libraries import make_library
from kit.packages import SITE, make_wheel
from kit.steps import COMPILE, step
from unstated.facts.machine.elf import read_elf


@pytest.fixture
def conda(world):
    world.channel.add_python()
    world.channel.add("lib 1; python")
    for version in "12":  # of two sizes, or Python would take one's bytecode for the other's
        world.channel.add(f"pytorch {version}", {f"{SITE}/torch.py": f"VERSION = '{version}'".ljust(20 + int(version))})
    return world


def test_runs_once_follows_torch_and_goes_with_the_package(conda):
    conda.rule("lib", f'requires = ["torch"]\n{COMPILE}')
    conda.conda("create", "python", "lib", "pytorch=1")
    conda.conda("install", "lib")
    assert conda.builds() == ["step"]
    conda.conda("install", "pytorch=2")
    assert conda.python("import lib.built; print(lib.built.FOR)") == "2"
    conda.conda("create", "lib", "pytorch=1", env=conda.folder / "second")
    assert conda.python("import lib.built; print(lib.built.FOR)", env=conda.folder / "second") == "1"
    assert conda.builds() == ["step", "step"]
    conda.conda("remove", "lib")
    assert not (conda.site() / "lib").exists()


def test_sees_the_environments_compilers(conda):
    conda.channel.add("gxx 1", {"etc/conda/activate.d/gxx.sh": 'export CXX="$CONDA_PREFIX/bin/its-c++"'})
    conda.rule("lib", 'requires = ["gxx"]\n' + step("open('{prefix}/share/seen', 'w').write(os.environ['CXX'])"))
    env = conda.folder / 'it\'s a "näme" $HOME'
    conda.conda("create", "lib", CXX="other")
    assert (conda.env / "share/seen").read_text() == f"{conda.env}/bin/its-c++"
    conda.env.rename(env)
    assert "Nothing to fix" in conda.unstated("fix", "-p", env).stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_failure_is_loud_and_is_retried(conda, flags):
    conda.rule("lib", step("print('last words 100%s'); assert 'FIXED' in os.environ"))
    result = conda.conda("create", "lib", *flags, status=1)
    said = json.loads(result.stdout)["message"] if flags else result.stderr
    assert "last words 100%s" in said and f"unstated fix --yes -p {conda.env}" in said
    assert conda.conda_packages() == {"lib": "1"}
    conda.conda("install", "lib", FIXED="1")  # an empty transaction
    assert conda.builds() == ["step", "step"]


def test_a_step_that_does_not_pass_its_check_has_failed(venv):
    venv.wheels("lib 1")
    venv.rule("lib", step("pass", "import lib.built"))
    assert "its check failed" in venv.pip("install", "lib", status=1).stderr
    venv.pip("install", "lib", status=1)


@pytest.fixture
def unmended(venv):
    venv.wheels("lib 1", "torch 1")
    venv.rule("lib", f'requires = ["torch"]\n{COMPILE}')
    assert "UNSTATED_STEPS=never" in venv.pip("install", "lib", UNSTATED_STEPS="never").stderr
    return venv


def test_fix(unmended):
    world = unmended
    assert "UNSTATED_STEPS=ask" in world.pip("install", "lib", UNSTATED_STEPS="ask").stderr
    assert len(json.loads(world.unstated("fix", "--dry-run", "--json", "-p", world.env).stdout)["actions"]) == 1
    assert world.builds() == []
    world.unstated("fix", VIRTUAL_ENV=str(world.env))
    assert "Nothing to fix" in world.unstated("fix", "--python", world.env / "bin/python").stdout
    (world.site() / "lib/built.py").unlink()
    world.unstated("fix", "-p", world.env)
    world.python("import lib.built")
    assert world.builds() == ["step"]


def test_a_damaged_journal_or_cache_is_not_believed(unmended):
    world = unmended
    world.unstated("fix", "-p", world.env)
    for path in [
        world.env / "share/unstated/journal.json",
        *world.folder.glob("home/.cache/unstated/steps/*/[0-9a-f]*"),
    ]:
        path.write_text("[")
    (world.site() / "lib/built.py").write_text("FOR = 'something else'")
    assert "is damaged" in world.unstated("fix", "-p", world.env).stderr
    assert world.python("import lib.built; print(lib.built.FOR)") == "1"


def test_a_journal_of_a_later_format_is_left_alone(unmended):
    journal = unmended.env / "share/unstated/journal.json"
    journal.write_text('{"format": 3}')
    assert "newer unstated" in unmended.unstated("fix", "-p", unmended.env, status=1).stderr
    assert journal.read_text() == '{"format": 3}'


def test_runs_at_once_do_the_step_once(unmended):
    runs = [unmended.start(sys.executable, "-m", "unstated", "fix", "--yes", "-p", unmended.env) for _ in range(4)]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0] * 4
    assert unmended.builds() == ["step"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_step_ends_with_its_run_and_is_taken_up_again(venv, stop):
    venv.wheels("lib 1")
    pid = venv.folder / "pid"
    venv.rule(
        "lib", step(f"import time; open('{pid}', 'w').write(str(os.getpid())); time.sleep(int(os.environ['NAP']))")
    )
    venv.pip("install", "lib", UNSTATED_OFF="1")
    with venv.start(sys.executable, "-m", "unstated", "fix", "-p", venv.env, NAP="60") as run:
        wait_for(lambda: pid.exists() and pid.read_text())
        run.send_signal(stop)
        assert "Traceback" not in run.communicate()[1]
    wait_for(lambda: not os.path.exists(f"/proc/{pid.read_text()}/fd/1"))
    venv.unstated("fix", "-p", venv.env, NAP="0")
    assert venv.builds() == ["step", "step"]


def wait_for(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def test_a_large_download_is_offered_and_not_run(venv):
    venv.wheels("lib 1")
    venv.rule("lib", """download = { what = "its data (9 GB)", run = ["sh", "-c", "echo x > $BUILD_COUNTER"] }""")
    assert "its data (9 GB). Type: sh -c 'echo x > $BUILD_COUNTER'" in venv.pip("install", "lib").stderr
    venv.unstated("fix", "--yes", "-p", venv.env)
    assert venv.builds() == []


def test_a_step_imports_nothing_from_the_working_directory(unmended):
    (unmended.folder / "cwd/torch.py").write_text("raise SystemExit('planted')")
    unmended.unstated("fix", "-p", unmended.env, PYTHONPATH=".")


def test_cached_outputs_belong_to_the_new_environment(world, newest_pip):
    first, second = (world.venv(*newest_pip, env=world.folder / name) for name in ("the-first-environment", "second"))
    library = make_library(world.folder / "ext.so", (), f"-Wl,-rpath,{first}/lib")
    world.wheels("lib 1")
    run = f"import lib, shutil, sys; os.chdir(lib.__path__[0]); shutil.copy('{library}', '.')"
    run += "; open('where', 'w').write(sys.prefix)"
    world.rule("lib", step(run, "import lib; open(lib.__path__[0] + '/where')"))
    for env in (first, second):
        world.pip("install", "lib", env=env)
    assert world.builds() == ["step"]
    assert (world.site(second) / "lib/where").read_text() == str(second)
    elf = read_elf(world.site(second) / "lib/ext.so")
    assert (elf.runpath or elf.rpath) == ("$ORIGIN/../../..",)


def test_another_build_under_the_same_version_is_another_torch(unmended):
    world = unmended
    world.unstated("fix", "-p", world.env)
    other = make_wheel(world.folder / "other", "torch 1", {"torch/__init__.py": "VERSION = 'rebuilt'"})
    world.pip("install", "--force-reinstall", other)
    assert world.python("import lib.built; print(lib.built.FOR)") == "rebuilt"


def test_sees_the_variables_that_activation_sets_and_not_those_unset(world):
    world.channel.add_python()
    world.channel.add("lib 1; python", {"etc/conda/env_vars.d/lib.json": '{"FROM_PACKAGE": "1", "GONE": "1"}'})
    world.conda("create", "lib")
    (world.env / "conda-meta/state").write_text('{"env_vars": {"GONE": "***unset***"}}')
    world.rule("lib", step("assert os.environ['FROM_PACKAGE'] == '1' and 'GONE' not in os.environ"))
    world.unstated("fix", "-p", world.env)
    assert world.builds() == ["step"]
