"""This module finds out what an sdist, a folder or an address requires on an old Python."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path

from unstated.base.processes import end_of
from unstated.base.storage import digest, read_json, read_text, scratch_folder, write_if_possible
from unstated.facts.distributions.base import requirements_in
from unstated.facts.index.client import Index, local_path
from unstated.facts.index.files import File
from unstated.facts.index.sdists import SourceTree, read_sdist
from unstated.facts.machine.sources import Project, read_project
from unstated.installers.failures import BuildFailure, CheckoutFailure
from unstated.installers.old_pip.command import run_pip
from unstated.installers.runner import Runner
from unstated.model.specs import canonical, name_in
from unstated.model.versions import minor
from unstated.rulebook import Rulebook

_FORMAT = 1  # of the cached answers
_LONGEST_EGG_INFO = 30  # seconds; a setup.py that takes longer is compiling something
# This runs in the old Python. As under pip, setuptools is imported first, so that a distutils script has `egg_info`.
_EGG_INFO = """
import glob, os, shutil, sys, setuptools, setuptools.archive_util
archive, answer = sys.argv[1:]
setuptools.archive_util.unpack_archive(archive, "source")
os.chdir(os.path.dirname((glob.glob("source/setup.py") + glob.glob("source/*/setup.py"))[0]))
sys.argv = ["setup.py", "egg_info", "--egg-base", answer]
sys.path[0] = os.getcwd()
exec(compile(open("setup.py", "rb").read(), "setup.py", "exec"), {"__name__": "__main__", "__file__": "setup.py"})
shutil.copy(glob.glob(os.path.join(answer, "*.egg-info", "PKG-INFO"))[0], answer)
"""


def sdist_requirements(index: Index, file: File, runner: Runner, book: Rulebook, *, may_run: bool) -> list[str]:
    """Return what an sdist requires, followed by the names of what its build imports.

    An old pip builds in the environment itself, so both must be there. Where the files leave a doubt and `may_run` is
    set, setup.py is asked, unless the package is known to be slow to build.
    """
    python = minor(runner.environment.python_version or "")
    entry = runner.settings.cache_dir / "old-pip" / f"{digest([_FORMAT, file.filename, file.sha256, python])}.json"
    known = read_json(entry).get("requires") if file.sha256 else None
    if isinstance(known, list):
        return known
    sdist = read_sdist(index, file)
    requires = sdist.requires
    if requires is None and may_run and file.name not in book.slow_builds.names:
        requires = _asked_of_setup_py(index.remote(file).whole(), file.filename, runner)
    stated = re.search(r"setup_requires\W+?[\[(]([^\])]*)", SourceTree(index.remote(file)).text("setup.py"))
    for_the_build = [*sdist.build_requires, *re.findall(r"""["'](\w[^"']*)["']""", stated[1] if stated else "")]
    rows = map(book.modules.row, sdist.build.imports)
    for_the_build += [row.package.name for row in rows if row and row.package and not row.removed]
    names = [name_in(line) for line in for_the_build if ";" not in line]
    found = [*(sdist.likely_requires if requires is None else requires), *(each for each in names if each != file.name)]
    if requires is not None:
        write_if_possible(entry, json.dumps({"requires": found}))
    return found


def _asked_of_setup_py(archive: Path, filename: str, runner: Runner) -> tuple[str, ...] | None:
    """Return the requirements that an sdist's setup.py gives on this Python, or None if it fails or takes long."""
    with scratch_folder() as folder:
        (folder / filename).write_bytes(archive.read_bytes())
        (answer := folder / "answer").mkdir()
        argv = [str(runner.environment.python), "-c", _EGG_INFO, filename, str(answer)]
        ended = runner.run(argv, folder / "log", seconds=_LONGEST_EGG_INFO, cwd=folder)
        return read_project(answer).requires if ended else None


def describe_location(address: str, runner: Runner, *, may_run: bool) -> tuple[Project, str]:
    """Return the metadata of a folder, an archive or a repository, and its address with the commit if it has one.

    Raise BuildFailure or CheckoutFailure if pip can't install it into a scratch folder.
    """
    if not may_run:
        raise BuildFailure(f"only a build can tell what {address} requires", None, output=address)
    with scratch_folder() as folder:
        log = folder / "log"
        is_done = run_pip(runner, ["install", "--no-deps", "--target", str(folder / "site"), address], log, {})
        records = [*folder.glob("site/*.dist-info"), *folder.glob("site/*.egg-info")]
        if is_done and records:
            return _project_in(records[0]), _with_its_commit(address, records[0])
        output = end_of(log)
        cause = "".join(re.findall(r"(?im)^\s*((?:fatal|\w*error):.*)", output)[:1])[:300] or "it fails"
        path = local_path(address)
        if path and path.is_dir():  # its setup.py may import what the environment does not have yet
            stated = read_project(path)
            if stated.name:
                return stated, address
        if re.search(r"git (clone|checkout|fetch).* Check the logs", output):
            raise CheckoutFailure(f"{address} can't be fetched: {cause}", cause=cause, output=address)
        raise BuildFailure(f"{address} can't be built: {cause}", None, cause=cause, output=address)


def _project_in(record: Path) -> Project:
    """Return the metadata in a .dist-info or an .egg-info folder."""
    name, version = record.stem.split("-")[:2]
    if record.suffix == ".dist-info":
        return Project(canonical(name), version, tuple(requirements_in(read_text(record / "METADATA"))))
    with suppress(OSError):
        (record.parent / "PKG-INFO").write_bytes((record / "PKG-INFO").read_bytes())
    return Project(canonical(name), version, read_project(record.parent).requires)


def _with_its_commit(address: str, record: Path) -> str:
    origin = read_json(record / "direct_url.json")
    vcs = origin.get("vcs_info")
    if not vcs:
        return address
    below = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}{below}"
