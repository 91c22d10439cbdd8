"""What may be expected of a tool that sits in every install. docs/files.md lists the points, in this order."""

import base64
import json
import os
import pty
import shutil
import sys

import pytest

from kit import busy, faulty
from kit.packages import SITE, make_sdist, make_wheel, write_files
from kit.steps import COUNTED_STEP, step
from unstated.executor.shared_files import _differs
from unstated.facts.machine.installed_files import record_rows
from unstated.rulebook import evidence


def files_under(folder):
    files = (p for p in folder.rglob("*") if "__pycache__" not in p.parts and p.is_file())
    return {str(p.relative_to(folder)) for p in files if p.parent != folder / "share/unstated/history"}


def test_no_harm_with_nothing_to_fix(venv, newest_pip):
    faulty.publish(venv, app="import dep")
    plain = venv.venv(*newest_pip, env=venv.folder / "plain")
    said = venv.pip("install", "app", UNSTATED_SHIPPED_RULES="1").text
    assert said == venv.pip("install", "app", "--no-cache-dir", env=plain, UNSTATED_OFF="1").text
    assert files_under(venv.env) == files_under(plain)


@pytest.mark.parametrize("module", ["planner.plan", "checks.survey"])
@pytest.mark.parametrize("installer", ["pip", "conda"])
def test_no_harm_from_a_fault_of_our_own(world, newest_pip, installer, module):
    sabotage = f"""
import sys
def watch(frame, event, argument):
    if frame.f_globals.get("__name__") == "unstated.{module}" and frame.f_code.co_name in ("make_plan", "findings"):
        raise ZeroDivisionError
sys.addaudithook(lambda event, names: event == "import" and names[0] == "unstated.{module}" and sys.settrace(watch))
"""
    write_files(world.folder, {"sabotage/sitecustomize.py": sabotage, f"home/.local/{SITE}/usercustomize.py": sabotage})
    if installer == "pip":
        faulty.publish(world, app="import dep")
        argv = [world.venv(*newest_pip) / "bin/python", "-m", "pip", "install", "app"]
    else:
        faulty.publish_to_channel(world, app="import dep")
        argv = [*world.conda_argv, "create", "-y", "-p", world.env, "app"]
    with world.start(*argv, PYTHONPATH=str(world.folder / "sabotage")) as run:
        said = run.communicate()[1]
    assert run.returncode == 0 and "internal error: ZeroDivisionError" in said, said
    world.python("import app")


def test_the_users_word_wins(venv):
    venv.wheels("app 1; dep", "dep 1", "dep 2", "extra 1")
    venv.rule("app", 'constrains = ["dep<2"]\nrequires = ["extra"]')
    said = venv.pip("install", "app", "dep==2", status=1, UNSTATED_STRICT="1").stderr
    assert all(words in said for words in ("dep==2", "dep<2", "UNSTATED_SKIP=app-rule")) and not venv.pip_packages()
    venv.pip("install", "app", "--no-deps")
    assert venv.pip_packages() == {"app": "1"}
    venv.pip("install", "app", "dep==2", UNSTATED_SKIP="app-rule")
    assert venv.pip_packages() == {"app": "1", "dep": "2"}


def test_a_pin_that_works_earns_one_warning_and_the_rest_of_the_rule_holds(each_venv):
    each_venv.wheels("app 1; dep", "dep 1", "dep 2", "extra 1")
    each_venv.rule("app", 'constrains = ["dep<2"]\nrequires = ["extra"]')
    assert each_venv.pip("install", "app", "dep==2").stderr.count("warning") == 1
    assert each_venv.pip_packages() == {"app": "1", "dep": "2", "extra": "1"}


def test_a_pin_under_which_the_import_fails_fails_the_install_unless_the_rule_is_lifted(venv):
    faulty.publish(venv)
    venv.rule("app", 'constrains = ["dep<2"]')
    said = venv.pip("install", "app", "dep==2.1", status=1).stderr
    assert "cannot import name 'old'" in said and "UNSTATED_SKIP=app-rule" in said and "inferred" not in said
    venv.pip("install", "app", "dep==2.1", UNSTATED_VERIFY="0")
    venv.pip("uninstall", "-y", "app", "dep")
    assert "unstated" not in venv.pip("install", "app", UNSTATED_SKIP="app-rule").stderr
    assert venv.pip_packages() == {"app": "1", "dep": "2.1"}


def test_strict_fails_on_a_warning_after_the_install_too(venv):
    make_wheel(venv.index, "app 1", {"app.py": "import unheard_of"})
    assert "UNSTATED_STRICT" in venv.pip("install", "app", status=1, UNSTATED_STRICT="1").stderr


def test_a_question_in_a_notebook_is_not_asked(venv):
    faulty.publish(venv)
    venv.pip("install", "app", UNSTATED_OFF="1")
    keyboard, terminal = pty.openpty()
    venv.process_options = {"stdin": terminal, "stderr": terminal}
    with venv.start(sys.executable, "-m", "unstated", "fix", "-p", venv.env, JPY_PARENT_PID="1") as run:
        run.communicate(timeout=120)
    screen = os.read(keyboard, 1 << 16).decode()
    os.close(keyboard), os.close(terminal)
    assert run.returncode == 0 and "[Y/n]" not in screen and venv.pip_packages()["dep"] == "1.2.1"


def test_an_unproven_rule_yields(venv):
    venv.wheels("app 1; dep", "dep 1", "dep 2")
    venv.rule("app", 'constrains = ["dep<2"]\nsoft = true')
    assert "warning" in venv.pip("install", "app", "dep==2").stderr
    assert venv.pip_packages() == {"app": "1", "dep": "2"}


def test_an_unproven_need_is_met_if_it_can_be(venv):
    venv.wheels("app 1")
    make_wheel(venv.index, "tool-wheel 1", info={"entry_points.txt": "[console_scripts]\nsome-tool = os:getcwd"})
    venv.providers('[some-tool]\nkind = "program"\nwheel = "tool-wheel"')
    venv.rule("app", 'needs = ["some-tool"]\nsoft = true')
    assert "warning" not in venv.pip("install", "app").stderr
    assert venv.pip_packages() == {"app": "1", "tool-wheel": "1"}


def test_a_shipped_rule_that_can_stop_an_install_has_a_real_run_on_record(book_of):
    def can_stop(rule):
        bounds = [spec for spec in (*rule.requires, *rule.constrains) if spec.versions]
        return not rule.soft and (bounds or rule.conflicts or rule.needs)

    rules = filter(can_stop, book_of(UNSTATED_SHIPPED_RULES="1").all_rules())
    assert [rule.id for rule in rules if not evidence.on_record(rule)] == []


def test_a_second_transaction_shows_its_size_and_asks(world, newest_pip):
    world.channel.add_python(pip=newest_pip[1])
    world.channel.add("tool 1", {"bin/some-tool": "#!/bin/sh\n"})
    world.providers('[some-tool]\nkind = "program"\nconda = "tool"')
    world.wheels("app 1")
    world.rule("app", 'needs = ["some-tool"]')
    world.conda("create", "python")
    assert "may then add or change more" in world.pip("install", "app", "--dry-run").stderr
    for answer, status, installed in (("n", 0, {}), ("y", 0, {"tool": "1"})):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, f"{answer}\n".encode())
        world.process_options = {"stdin": terminal, "stderr": terminal}
        with world.start(world.env / "bin/python", "-m", "pip", "install", "app") as run:
            run.communicate()
        screen = os.read(keyboard, 1 << 16).decode()
        os.close(keyboard), os.close(terminal)
        assert "MB to download" in screen and "Go ahead? [Y/n]" in screen
        assert (run.returncode, world.conda_packages()) == (status, installed)


def test_only_what_is_trusted_runs(venv):
    """Not a rule in the working directory, nor a step in a learned one, nor a package named like an import."""
    make_wheel(venv.index, "app 1", {"app.py": "import squatted"})
    venv.wheels("squatted 1")
    venv.rule("app", COUNTED_STEP)
    rule = (venv.rules / "app.toml").read_text()
    places = ["cwd", "cwd/rules", "cwd/metadata/rules", "home/.cache/unstated/learned", "env/share/unstated/rules"]
    write_files(venv.folder, {f"{place}/app.toml": rule for place in places})
    venv.variables["UNSTATED_RULES"] = None
    assert "imports squatted" in venv.pip("install", "app").stderr
    assert venv.builds() == [] and venv.pip_packages() == {"app": "1"}


def test_the_systems_package_manager_is_never_run(venv):
    counting = '#!/bin/sh\necho "$0" >> "$BUILD_COUNTER"\n'
    write_files(venv.folder / "bin", dict.fromkeys(("sudo", "apt-get", "apt"), counting))
    venv.providers('[some-tool]\nkind = "program"\napt = "its-deb"')
    venv.wheels("app 1")
    venv.rule("app", 'needs = ["some-tool"]')
    said = venv.pip("install", "app", PATH=str(venv.folder / "bin")).stderr
    assert "apt-get install its-deb" in said and venv.builds() == []


def test_a_fixed_environment_stands_alone_and_is_unedited_and_is_left_clean(world, newest_pip):
    job = busy.ByPip(world, newest_pip)
    job.make(world.env)
    empty = files_under(world.site())
    world.run(*job.argv(world.env))
    rows = [row for folder in world.site().glob("*.dist-info") for row in record_rows(folder) if row[1]]
    assert rows and not [path for path, recorded in rows if _differs(path, recorded)]
    world.pip("uninstall", "-y", "lib")
    assert not [name for name in files_under(world.site()) - empty if name.startswith(("lib", "_unstated"))]
    world.run(*job.argv(world.env))
    for folder in (world.rules, world.folder / "home/.cache"):
        shutil.rmtree(folder)
    (world.site() / "_unstated_pip.json").write_text(json.dumps({"format": 1, "folder": "/gone", "python": "/gone"}))
    job.check(world.env)


def test_a_clone_works_without_the_plugin(world):
    job, clone = busy.ByConda(world), world.folder / "clone"
    job.make(world.env)
    world.run(*job.argv(world.env))
    world.conda("create", "--clone", world.env, env=clone, UNSTATED_OFF="1")
    shutil.rmtree(world.env)
    job.check(clone)


def test_no_driver_no_cuda(venv):
    venv.wheels("onnxruntime-gpu 1.19.2")
    assert "no NVIDIA driver" in venv.pip("install", "onnxruntime-gpu").stderr
    assert not [path for path in venv.server.requests if "nvidia" in path]
    assert not (venv.site() / "_unstated_shims").exists()


def test_credentials_reach_no_log_journal_cache_or_report(world, newest_pip):
    job = busy.ByPip(world, newest_pip)
    job.make(world.env)
    leak = "import os; print(os.environ['PIP_INDEX_URL'], flush=True); 1 / 0"
    make_sdist(world.index, "failing 1", leak)
    world.rule("failing", "build = {}")
    world.wheels("leaking 1")
    world.rule("leaking", step(leak))
    world.server.login = "Basic " + base64.b64encode(b"me:s3cr@t").decode()
    world.variables["PIP_INDEX_URL"] = f"{world.server.url.replace('//', '//me:s3cr%40t@')}/simple"
    where = ["-p", world.env]
    results = [
        world.run(*job.argv(world.env)),
        world.pip("install", "failing", status=1),
        world.pip("install", "leaking", status=1),
        world.unstated("doctor", "--json", *where, status=1),
        world.unstated("fix", "--json", *where, "--budget", "2", "--", sys.executable, "-c", leak, status=1),
        world.unstated("plan", "--json", "app", "lib"),
        world.unstated("export", "--format", "uv", "app", "lib"),
    ]
    assert "/simple" in results[2].text and not [result.text for result in results if "s3cr" in result.text]
    ours = [*(world.env).rglob("*"), *(world.folder / "home/.cache/unstated").rglob("*")]
    assert not [path for path in ours if path.is_file() and b"s3cr" in path.read_bytes()]
