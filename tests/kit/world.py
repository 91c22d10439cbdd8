"""One test's machine: a home, a channel, an index, a folder of rules, and the commands that a user would type."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from kit import forks
from kit.packages import ON_WINDOWS, Channel, make_wheel, write_files
from unstated.facts.machine.environment import Environment, conda_records
from unstated.pip_hook import switch

INHERITED = ("PATH", "LANG", "TMPDIR", "SSL_CERT_FILE")
if ON_WINDOWS:
    INHERITED += ("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE")


def python_in(env):
    """The Python of a venv or a conda environment."""
    if not ON_WINDOWS:
        return env / "bin/python"
    return env / ("python.exe" if (env / "conda-meta").is_dir() else "Scripts/python.exe")


class World:
    conda_argv = (os.environ.get("UNSTATED_TEST_CONDA", sys.executable), "-m", "conda")

    def __init__(self, folder, server, broker=None):
        self.folder, self.server, self.broker = folder, server, broker
        self.env = folder / "env"
        self.process_options = {}
        self.index = server.folder / "simple"
        self.rules = folder / "rules"
        self.rules.mkdir()
        self.channel = Channel(folder / "channel")
        condarc = {
            "channels": [self.channel.folder.as_uri()],
            "add_pip_as_python_dependency": False,
            "notify_outdated_conda": False,
            "number_channel_notices": 0,
            "register_envs": False,
        }
        write_files(folder, {"home/.condarc": json.dumps(condarc), "cwd/.keep": "", "builds": ""})
        self.variables = {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "HOME": str(folder / "home"),
            "CONDA_ROOT": str(folder / "home"),  # keeps the private conda's own .condarc out
            "CONDA_PKGS_DIRS": str(folder / "pkgs"),
            "CONDA_ENVS_PATH": str(folder / "envs"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{server.url}/simple",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_ROOT_USER_ACTION": "ignore",
            "UNSTATED_RULES": str(self.rules),
            "UNSTATED_SHIPPED_RULES": "0",
            "UNSTATED_CUDA": "none",
            "BUILD_COUNTER": str(folder / "builds"),
        }
        if ON_WINDOWS:  # there, the system is asked for the user's folders, and HOME does not move them
            home = folder / "home"
            self.variables.update(USERPROFILE=str(home), UV_CACHE_DIR=str(home / "uv"), PIP_CACHE_DIR=str(home / "pip"))
            temporary = write_files(folder / "Temp", {".keep": ""})
            self.variables.update(TEMP=str(temporary), TMP=str(temporary))
            # libmamba by itself finds no package if its cache's path has a letter outside ASCII.
            self.variables["CONDA_PKGS_DIRS"] = str(folder.parent / f"pkgs{folder.name.split()[-1]}")
            for name, short in (("APPDATA", "APPDATA"), ("LOCAL_APPDATA", "LOCALAPPDATA")):
                self.variables[f"WIN_PD_OVERRIDE_{name}"] = self.variables[short] = str(home / short)

    def rule(self, package, body, head=""):
        """Adds a rule, called PACKAGE-rule, then PACKAGE-rule2 and so on."""
        path = self.rules / f"{package}.toml"
        text = path.read_text("utf-8") if path.exists() else f'package = "{package}"\n{head}\n'
        number = text.count("[[rule]]") + 1
        path.write_text(
            f'{text}\n[[rule]]\nid = "{package}-rule{number if number > 1 else ""}"\nwhy = "Because."\n{body}\n',
            encoding="utf-8",
        )

    def providers(self, text):
        write_files(self.rules, {"tables/providers.toml": text})

    def wheels(self, *descriptions):
        return [make_wheel(self.index, description) for description in descriptions]

    def builds(self):
        """What has been built, or has counted itself, so far."""
        return (self.folder / "builds").read_text().split()

    def start(self, *argv, **variables):
        """Start a command as an ordinary process, which the test may signal or give a terminal."""
        merged = {name: value for name, value in {**self.variables, **variables}.items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        options = {**pipes, "cwd": self.folder / "cwd", "text": True, **self.process_options}
        if ON_WINDOWS:  # Python writes to a pipe in the machine's code page, and uv in UTF-8
            options["errors"] = "replace"
            if argv[:3] == self.conda_argv:  # conda by itself raises on a letter that the code page lacks
                merged.setdefault("PYTHONIOENCODING", ":backslashreplace")
        return subprocess.Popen(list(map(str, argv)), env=merged, **options)

    def outcome(self, *argv, **variables):
        """Run a command to its end, with forks where they can stand in, and return the result without judging it."""
        if self.broker and self.process_options.keys() <= {"cwd", "stdin"}:
            variables = {forks.VARIABLE: str(self.broker.folder), **variables}
        with self.start(*argv, **variables) as process:
            stdout, stderr = process.communicate()
        result = subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
        result.text = stdout + stderr
        return result

    def run(self, *argv, status=0, **variables):
        """Run a command, and fail unless it exits with the status and reports no internal error."""
        result = self.outcome(*argv, **variables)
        assert result.returncode == status, result.text
        assert "internal error" not in result.text, result.text
        return result

    def conda(self, command, *arguments, env=None, **options):
        yes = ["-y"] if command in ("create", "install", "update", "remove", "env create") else []
        return self.run(*self.conda_argv, *command.split(), *yes, "-p", env or self.env, *arguments, **options)

    def needs_of_conda(self, pattern):
        """Skips the test on another conda that lacks these files. The usual one must have all."""
        other = os.environ.get("UNSTATED_TEST_CONDA")
        if other and not any(Path(other).parents[1].glob(f"lib/python3.*/site-packages/{pattern}")):
            pytest.skip(f"this conda has no {pattern}")

    def unstated(self, *arguments, **options):
        return self.run(sys.executable, "-m", "unstated", *arguments, **options)

    def python(self, code, env=None, **options):
        return self.run(python_in(env or self.env), "-c", code, **options).stdout.strip()

    def pip(self, *arguments, env=None, **options):
        return self.run(python_in(env or self.env), "-m", "pip", *arguments, **options)

    def venv(self, python, pip, env=None, *, enabled=True, system_site=False):
        """`pip` is a folder that holds pip."""
        env = env or self.env
        if str(python) == sys.executable:
            venv.EnvBuilder(system_site_packages=system_site, symlinks=not ON_WINDOWS).create(self.folder / "cwd" / env)
        else:
            self.run(python, "-m", "venv", "--without-pip", *["--system-site-packages"] * system_site, env)
        (self.site(env) / "pip.pth").write_text(f"{pip or ''}\n{forks.PTH_LINE}")
        if enabled:
            switch.enable(Environment.at(env))
        return env

    def site(self, env=None):
        return next((env or self.env).glob("Lib/site-packages" if ON_WINDOWS else "lib/python*/site-packages"))

    def conda_packages(self, env=None):
        return {name: version for name, version, _ in conda_records(env or self.env) if name != "python"}

    def pip_packages(self, folder=None):
        found = (path.stem.rsplit("-", 1) for path in Path(folder or self.site()).glob("*.dist-info"))
        return {name.replace("_", "-"): version for name, version in found}

    def history(self):
        lines = (self.env / "conda-meta/history").read_text().splitlines()
        return [line for line in lines if " specs: " in line]
