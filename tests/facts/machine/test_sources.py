import pytest

from kit.packages import write_files
from unstated.facts.machine.sources import Project, read_project

EXTRA = ("six", 'torch>=2 ; (extra == "gpu")')


@pytest.mark.parametrize(
    "files",
    [
        {
            "PKG-INFO": "Name: lib\nVersion: 1.2\n\nName: not this",
            "lib.egg-info/requires.txt": "six\n\n[gpu]\ntorch>=2",
        },
        {
            "pyproject.toml": '[project]\nname = "lib"\nversion = "1.2"\n'
            'dependencies = ["six"]\noptional-dependencies.gpu = ["torch>=2"]'
        },
        {
            "setup.py": "import torch\nNEEDS = ['six']\n"
            "setuptools.setup(name='lib', version=find(), install_requires=NEEDS, extras_require={'gpu': 'torch>=2'})",
            "lib/__init__.py": "__version__ = '1.2'",
        },
    ],
)
def test_reads_without_running(tmp_path, files):
    assert read_project(write_files(tmp_path, files)) == Project("lib", "1.2", EXTRA)


def test_files_that_do_not_parse_say_nothing(tmp_path):
    assert not read_project(
        write_files(tmp_path, dict.fromkeys(["setup.py", "setup.cfg", "pyproject.toml"], "print 'a' ["))
    ).name
