"""A real pytest and generated plugins for a local index, and a project's suite as `setup` reads it."""

from importlib import metadata

from kit.packages import make_wheel, write_files
from unstated.base.settings import load_settings
from unstated.checks.project.code import read_code
from unstated.checks.project.distribution import ProjectDistribution
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.entries import Manifest
from unstated.model.source import Place
from unstated.rulebook import Rulebook
from unstated.workflows.setup.suite import read_suite

LIBRARY = {
    "pyproject.toml": '[project]\nname = "pkg"\nversion = "1"\n',
    "pkg/__init__.py": "",
    "tests/test_pkg.py": "import pkg\ndef test_it(): pass\n",
}


def suite_of(folder, files):
    distribution = ProjectDistribution(write_files(folder, files))
    main = Manifest(Place.at(folder).source)
    return read_suite(distribution, read_code(distribution, host_platform()), main, Rulebook(load_settings()))


def add_pytest(index):
    """Packs the pytest that runs these tests, with its dependencies, into one wheel."""
    names = "pytest", "pluggy", "iniconfig", "packaging", "pygments"
    files = {str(file): file.read_binary() for name in names for file in metadata.files(name) if file.suffix == ".py"}
    scripts = "[console_scripts]\npytest = pytest:console_main\n"
    make_wheel(index, f"pytest {metadata.version('pytest')}", files, info={"entry_points.txt": scripts})


def add_plugin(index, description, code):
    module = description.split()[0].replace("-", "_")
    registered = {"entry_points.txt": f"[pytest11]\n{module} = {module}\n"}
    make_wheel(index, f"{description}; pytest", {f"{module}.py": f"import pytest\n{code}"}, info=registered)
