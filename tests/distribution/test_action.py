"""The GitHub Action's own shell steps, run as a runner runs them, and the pre-commit hooks' own commands."""

import json
import re
import shlex
import sys
import sysconfig
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kit.packages import make_wheel, source_files, write_files

ROOT = Path(__file__).parents[2]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}
HOOKS = {hook["id"]: hook for hook in YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")}


class Job:
    """A job runs the steps that have a script. This Python stands for the one that setup-python gives."""

    def __init__(self, world):
        self.world = world
        self.temp = world.folder / "runner temp"
        self.temp.mkdir()
        self.values = {"runner.temp": str(self.temp), "steps.python.outputs.python-path": sys.executable}

    def run(self, step, inputs=None, **variables):
        given = {name: each["default"] for name, each in ACTION["inputs"].items()} | (inputs or {})
        values = self.values | {f"inputs.{name}": value for name, value in given.items()}
        for name, text in STEPS[step]["env"].items():
            variables[name] = re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values[found[1]], text)
        write_files(self.temp, {"step.sh": STEPS[step]["run"], "output": ""})
        result = self.world.run(
            *("bash", "--noprofile", "--norc", "-eo", "pipefail", self.temp / "step.sh"),
            RUNNER_OS="Linux",
            RUNNER_TEMP=str(self.temp),
            GITHUB_OUTPUT=str(self.temp / "output"),
            GITHUB_WORKSPACE=str(self.world.folder / "cwd"),
            **variables,
        )
        outputs = (line.split("=", 1) for line in (self.temp / "output").read_text().splitlines())
        self.values |= {f"steps.{step}.outputs.{name}": value for name, value in outputs}
        return result


@pytest.fixture
def job(world):
    job = Job(world)
    job.values["steps.install.outputs.python"] = sys.executable
    return job


def release(world, version, code):
    make_wheel(world.index, f"dep {version}", {"dep/__init__.py": code})


@pytest.fixture
def project(world):
    make_wheel(world.index, "lib 1; dep", {"lib/__init__.py": "from dep import old\n"})
    release(world, "1", "old = 1\n")
    return write_files(world.folder / "cwd", {"my app/requirements.txt": "lib==1\n"})


def test_no_script_has_an_expression():
    scripts = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert len(scripts) == 2 and not any("${{" in script for script in scripts)


def test_a_release_breaks_a_file_that_nobody_touched(world, project):
    # The checkout is a stand-in that lends out this one, since our dependencies are on no index of a test's.
    lend = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    checkout = write_files(world.folder / "action", source_files("stand-in 1", f"files = {{'lent.pth': {lend!r}}}"))
    write_files(project, {f"{name}.py": "open('ran', 'w')\n" for name in ("venv", "pip", "unstated")})
    job = Job(world)
    of_the_job = {"PIP_TARGET": str(project / "target"), "PIP_REQUIRE_HASHES": "1", "PYTHONPATH": str(project)}
    job.run("install", GITHUB_ACTION_PATH=str(checkout), **of_the_job)
    assert Path(job.values["steps.install.outputs.python"]).is_relative_to(job.temp)
    inputs = {"paths": "my app\n", "sarif-file": "out/found.sarif"}

    assert "::error" not in job.run("lint", inputs).stdout
    release(world, "2", "new = 1\n")
    said = job.run("lint", inputs, status=1).stdout

    assert re.search(r"(?m)^::error .*file=my app/requirements.txt,line=1,.*dep<2", said)
    [run] = json.loads((project / "out/found.sarif").read_text())["runs"]
    [result] = run["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20app/requirements.txt"
    assert any((job.temp / "unstated-cache").iterdir())
    assert not (project / "ran").exists() and not (project / "target").exists()


def test_inputs_stay_text(job, project):
    write_files(project, {"-$(touch ran).txt": "a b c\n", "--ignore=U110": ""})
    said = job.run("lint", {"paths": "-$(touch ran).txt\n\nmy app", "options": "--select U1\n--offline"}, status=1)
    assert "title=unstated (U110),file=-$(touch ran).txt," in said.stdout
    assert "--ign*" in job.run("lint", {"options": "--ign*"}, status=2).stderr
    assert not (project / "ran").exists()


def test_an_outage_is_named_and_fails_the_job_only_under_solve(world, job, project):
    world.server.status = 503
    assert re.match(r"::notice .*Not checked: .*503", job.run("lint").stdout)
    assert re.search(r"(?m)^::error .*503", job.run("lint", {"options": "--solve"}, status=1).stdout)


def test_the_quick_hook_asks_no_index_and_the_other_resolves(world, project):
    def run(hook, status):
        _, *arguments = shlex.split(HOOKS[hook]["entry"])
        return world.unstated(*arguments, "my app/requirements.txt", status=status).stdout

    release(world, "2", "new = 1\n")
    run("unstated-lint", status=0)
    assert world.server.requests == []
    assert "dep<2" in run("unstated-lint-resolve", status=1)


def test_the_workflows_in_the_docs_use_the_actions_inputs():
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text())
    documents = [YAML(typ="safe").load(block) for block in blocks]
    steps = [step for each in documents for job in each.get("jobs", {}).values() for step in job["steps"]]
    inputs = {name for step in steps if "/unstated@" in step["uses"] for name in step.get("with", ())}
    hooks = {hook["id"] for each in documents for repository in each.get("repos", ()) for hook in repository["hooks"]}
    assert inputs and inputs <= ACTION["inputs"].keys()
    assert hooks == HOOKS.keys()
