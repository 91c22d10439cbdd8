"""These fixtures install a released commit as a user has it, to be run beside this one and then upgraded."""

import compileall
import functools
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

# The last release gives the interface. The earlier ones are here for the formats that only they have written.
RELEASES = {
    "2b5e07f": "2b5e07f5482c05425de289c2ee87ef0ce1209217",
    "ea17c54": "ea17c542ef9d06363ea1a17c4be46c3ed6061ed0",
    "5c77eb3": "5c77eb37918a0712c6ec5a36c87153782fb11dd0",
}
LAST = [*RELEASES][-1]
ROOT = Path(__file__).parents[2]


class Tool:
    """A tool is a Python of its own, with the tests' libraries and a copy of one release's code in `folder`."""

    def __init__(self, prefix, name, code):
        self.name = name
        self.folder = prefix / "code"
        self.python = prefix / "bin/python"
        self.argv = [self.python, "-m", "unstated"]
        venv.EnvBuilder(symlinks=True).create(prefix)
        site = next(prefix.glob("lib/python*/site-packages"))
        (site / "tool.pth").write_text(f"{self.folder / 'plugin'}\n{sysconfig.get_path('purelib')}\n")
        self._install(code)

    def upgrade(self):
        """Replace the release's code, in place, by this checkout's."""
        shutil.rmtree(self.folder)
        self._install(ROOT)

    def _install(self, code):
        for name in ("plugin", "metadata"):
            shutil.copytree(code / name, self.folder / name)


@pytest.fixture(scope="session")
def code_of(tmp_path_factory):
    """Return a function that unpacks and compiles a release, once."""

    @functools.lru_cache(maxsize=None)
    def unpack(name):
        git = ["git", "-C", ROOT]
        if subprocess.run([*git, "cat-file", "-e", RELEASES[name]], capture_output=True).returncode:
            pytest.skip("this copy lacks the released commit: git fetch --unshallow")
        folder = tmp_path_factory.mktemp(name)
        archive = subprocess.check_output([*git, "archive", RELEASES[name], "plugin", "metadata"])
        subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive, check=True)
        compileall.compile_dir(folder / "plugin", quiet=1)
        return folder

    return unpack


@pytest.fixture
def released(request, tmp_path, code_of):
    """Return the last release, or the one that the test names by an indirect parameter."""
    name = getattr(request, "param", LAST)
    return Tool(tmp_path / "tool", name, code_of(name))
