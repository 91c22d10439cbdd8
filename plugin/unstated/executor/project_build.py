"""This module builds a part of the user's own project, with the same recipes and retries as any other source build."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.console import command_line
from unstated.base.errors import UnstatedError
from unstated.base.processes import ask_python, end_of
from unstated.base.storage import METADATA, read_text
from unstated.checks.tracebacks import last_error
from unstated.executor.compilers import compiler_variables
from unstated.executor.packages import install_packages, supply_needs
from unstated.executor.python_flags import escape_prefix_in_flags
from unstated.executor.recipe import Recipe
from unstated.executor.retries import Retries
from unstated.executor.tree_files import TreeWatch, is_extension_module, is_generated_by_cython
from unstated.facts.index.client import Unreachable
from unstated.installers import wheel_installer
from unstated.installers.failures import BuildFailure, InstallerFailure, Outage
from unstated.installers.runner import headline
from unstated.installers.session import Session
from unstated.model.rules import BuildSettings, Rule
from unstated.model.specs import Spec
from unstated.planner.actions import BuildProject, Match, Supply
from unstated.planner.effects import requirements_of
from unstated.rulebook.learned import inferred_rule

_COMPILER_FAILED = re.compile(r"error: [Cc]ommand .* (failed with|returned non-zero)|CompileError|ninja: build stopped")
_FIRST_ERROR = re.compile(
    r"(?m)^[ \t]*(\S+:\d+:(?:\d+:)? (?:fatal )?error: .*|\S+\.(?:pyx|pxd|pxi):\d+:\d+: .*|\S+ cannot find -l.*)"
)
_NO_FOLDER = re.compile(r"could not create '([^']+\.(?:so|pyd))': No such file")
_WITHOUT_CUDA = METADATA / "scripts" / "without_cuda.py"
_REGENERATE = "CYTHON_FORCE_REGEN"
_NO_HEADER = re.compile(r"fatal error: '?(\w+)/[\w/]+\.h(?:: No such file|' file not found)")
# A script that imports only distutils has no `develop` command, unless setuptools is imported first.
_WITH_SETUPTOOLS = "import setuptools, runpy; runpy.run_path('setup.py', run_name='__main__')"
# It loads each file as an import would, and does not run the module's own start-up code.
_LOAD = """import ctypes, sys
for name in sys.argv[1].split():
    __import__(name)
for file in sys.argv[2:]:
    ctypes.CDLL(file)
"""


class Way(Enum):
    """A way is how a part of a project is built."""

    ISOLATED = "isolated"
    IN_THE_ENVIRONMENT = "in the environment"
    DEVELOP = "develop"
    IN_PLACE = "in place"
    WITHOUT_CUDA = "in place, without its CUDA modules"


class NoCuda(UnstatedError):
    """A build has to compile CUDA code, and there is nothing to compile that for."""


class BuiltProject(NamedTuple):
    """This result says in which way a part of a project has been built, and what that has taken."""

    way: Way
    rules: Sequence[Rule]  # the inferred ones
    commands: Sequence[str]  # that do the same by hand, in the part's folder
    is_plain: bool  # `pip install` does the same with no more ado
    why_no_cuda: str = ""  # why its CUDA modules have been left out, if they have


def build_project(session: Session, action: BuildProject, watch: TreeWatch) -> BuiltProject:
    """Build a part of the project. After a failure, infer a rule from the log and try again under that rule.

    Raise BuildFailure, whose `cause` is that of the first try, once a failure suggests nothing new. Raise NoCuda if
    the build can't do without CUDA, and none can be used.
    """
    why_no_cuda = Recipe(session, action.match.package, [action.match]).why_no_cuda() if action.needs_cuda else ""
    if not why_no_cuda:
        action = replace(action, cuda_modules=())
    elif not action.cuda_modules:
        raise NoCuda(why_no_cuda)
    session.begin(action.title)
    for prefix in (session.environment.prefix, session.environment.state_files.python):
        escape_prefix_in_flags(prefix)
    builder = _Builder(session, _with_what_can_be_had(session, action), watch)
    try:
        return builder.run()._replace(why_no_cuda=why_no_cuda)
    finally:
        for rule in builder.retries.rules:  # they are about this checkout as it is now, so they are not stored
            session.book.retract(rule.id)


def _with_what_can_be_had(session: Session, action: BuildProject) -> BuildProject:
    """Supply the compilers and libraries that the build names, and return the action without those that can't be had.

    The build may do without them, and its log will tell if it can't.
    """
    rule, package = action.match
    settings = rule.build or BuildSettings()
    for need in settings.needs:
        try:
            supply_needs(session, [Supply(action.match, need, for_build=True)])
        except Unreachable:
            raise
        except UnstatedError as error:
            session.console.say(f"  going on without {need}: {headline(error)}")
    settings = settings._replace(needs=tuple(filter(session.snapshot.needs.met, settings.needs)))
    return replace(action, match=Match(rule._replace(build=settings), package))


class _Builder:
    """A builder tries the ways of building one part of a project, until one works or no failure suggests more."""

    def __init__(self, session: Session, action: BuildProject, watch: TreeWatch) -> None:
        self._session = session
        self._action = action
        self._watch = watch
        self._made_folders: list[Path] = []
        self._with_headers: list[str] = []  # the packages whose headers the build needs and does not name
        self.retries = Retries(session, action.match.package, is_private=True, written_on=action.day)

    def run(self) -> BuiltProject:
        """Build the part, and raise BuildFailure if that can't be done."""
        action = self._action
        ways = self._ways()
        may_be_isolated = action.in_environment and action.declares_tools and action.mode != "in place"
        first: InstallerFailure | None = None
        while True:
            try:
                return self._build(ways)
            except Outage:
                raise
            except InstallerFailure as failure:
                if failure.log and (self._make_missing_folder(failure.log) or self._add_headers(failure.log)):
                    continue
                first = first or failure
                if failure.log and self.retries.learn_from(failure.log):
                    continue
                if not may_be_isolated:
                    raise BuildFailure(str(failure), None, cause=first.cause, log=failure.log) from None
                may_be_isolated = False
                ways = [Way.ISOLATED]

    def _ways(self) -> list[Way]:
        """Return the ways to try, in order. An old setup.py may need the environment's packages or setuptools."""
        action, book = self._action, self._session.book
        if action.mode == "in place":
            return [Way.WITHOUT_CUDA if action.cuda_modules else Way.IN_PLACE]
        here = [Way.IN_THE_ENVIRONMENT]
        if action.file == "setup.py":
            old = Spec(book.assumptions.setup_py_backend, f"<{book.builds.editable_since}")
            is_too_old = action.mode == "editable" and self._session.snapshot.facts.has(old)
            here = [Way.DEVELOP] if is_too_old else [*here, Way.DEVELOP]
        return here if action.in_environment else [Way.ISOLATED, *here]

    def _build(self, ways: Sequence[Way]) -> BuiltProject:
        """Try each way in turn. Raise the first way's failure, with the log of the last way that was tried."""
        session, action = self._session, self._action
        recipe = Recipe(session, action.match.package, [action.match])
        supply_needs(session, recipe.needs)
        failures: list[InstallerFailure] = []
        for way in ways:
            if way is not Way.ISOLATED:
                backend = [session.book.assumptions.setup_py_backend] if action.file.endswith(".py") else []
                self._add_tools([*backend, *recipe.requires, *self._with_headers])
            variables = recipe.variables()
            variables.update(compiler_variables(session, variables))
            variables.update(self._headers(variables))
            log = session.runner.log("project")  # the log of an earlier try is kept under failed/
            try:
                with self._watch:
                    self._build_in(way, log, variables, recipe)
                self._load_modules(log)
                return self._result(way, variables, recipe)
            except Outage:
                raise
            except InstallerFailure as failure:
                failures.append(failure)
            failures[0].log = log
            if way is not Way.ISOLATED and _COMPILER_FAILED.search(end_of(log)):
                break  # another way would compile the same code with the same tools
        raise failures[0]

    def _build_in(self, way: Way, log: Path, variables: Mapping[str, str], recipe: Recipe) -> None:
        session, action = self._session, self._action
        for folder in self._made_folders:
            self._watch.make_folder(folder)
        if _REGENERATE in variables and not action.runs_cython:
            self._regenerate(log)
        if way in (Way.DEVELOP, Way.IN_PLACE, Way.WITHOUT_CUDA):
            argv = [str(session.environment.python), *self._arguments(way)]
            if not session.runner.run(argv, log, variables, cwd=action.folder):
                raise self._failure(log)
            return
        try:
            wheel_installer(session).install_editable(
                action.folder,
                log,
                is_isolated=way is Way.ISOLATED,
                variables=variables,
                build_constraints=recipe.requires,
                is_editable=action.mode == "editable",
            )
        except BuildFailure as failure:
            failure.cause = _first_error(log) or failure.cause
            raise

    def _arguments(self, way: Way) -> list[str]:
        """Return Python's arguments for a way that needs no installer."""
        file = self._action.file
        if way is Way.DEVELOP:
            has_develop = "setuptools" in read_text(self._action.folder / file)
            return [*([file] if has_develop else ["-c", _WITH_SETUPTOOLS]), "develop", "--no-deps"]
        if file.endswith(".pyx"):
            return ["-m", "Cython.Build.Cythonize", "--inplace", file]
        wrapper = [str(_WITHOUT_CUDA), ",".join(self._action.cuda_modules)] if way is Way.WITHOUT_CUDA else []
        return [*wrapper, file, "build_ext", "--inplace"]

    def _headers(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return CPATH with the headers of the packages that the build has failed to find."""
        runner = self._session.runner
        folders = [ask_python(runner.environment.python, code).stdout.strip() for code in self._header_finders]
        if not any(folders):
            return {}
        folders.insert(0, {**runner.variables, **variables}.get("CPATH", ""))
        return {"CPATH": os.pathsep.join(filter(None, folders))}

    @property
    def _header_finders(self) -> list[str]:
        return [self._session.book.builds.headers[name] for name in self._with_headers]

    def _add_headers(self, log: Path) -> bool:
        """Return whether the build has failed for want of a package's headers, which the next try will have."""
        found = _NO_HEADER.search(read_text(log))
        if not found or found[1] not in self._session.book.builds.headers or found[1] in self._with_headers:
            return False
        self._with_headers.append(found[1])
        return True

    def _regenerate(self, log: Path) -> None:
        """Run Cython anew, for a build that only compiles the C files which an older Cython has generated."""
        session = self._session
        for path in filter(is_generated_by_cython, self._watch.present):
            if path.suffix in (".c", ".cpp"):
                options = ["--cplus"] if path.suffix == ".cpp" else []
                argv = [str(session.environment.python), "-m", "cython", *options, str(path.with_suffix(".pyx"))]
                session.runner.run(argv, log, cwd=self._action.folder)

    def _load_modules(self, log: Path) -> None:
        """Raise BuildFailure if a module that was built into the tree lacks a symbol, or a library from outside it."""
        session = self._session
        modules = [str(path) for path in self._watch.made if is_extension_module(path) and path.suffix == ".so"]
        if not modules or not session.book.settings.verify:
            return
        argv = [str(session.environment.python), "-E", "-c", _LOAD, " ".join(self._action.linked), *modules]
        if session.runner.run(argv, log, cwd=session.environment.prefix):
            return
        error = last_error(end_of(log))
        lacking = re.search(r"([\w+.-]+): cannot open shared object", error)
        folders = (self._action.folder, session.environment.site)  # the project's own code may load it from there first
        is_lacking = lacking and not any(any(folder.rglob(lacking[1])) for folder in folders)
        if is_lacking or "undefined symbol" in error:
            cause = f"what it has compiled does not load: {error.replace(f'{self._action.folder}{os.sep}', '')}"
            raise BuildFailure(cause, None, log=log)

    def _make_missing_folder(self, log: Path) -> bool:
        """Return whether the build has failed for want of a folder for its module, which the next try will have."""
        found = _NO_FOLDER.search(end_of(log))
        folder = Path(os.path.normpath(self._action.folder / found[1])).parent if found else None
        if not folder or self._action.folder not in folder.parents or folder in self._made_folders:
            return False
        self._made_folders.append(folder)
        return True

    def _failure(self, log: Path) -> BuildFailure:
        cause = _first_error(log) or last_error(end_of(log))
        return BuildFailure(str(self._session.runner.failure("the build has failed", log)), None, cause=cause, log=log)

    def _result(self, way: Way, variables: Mapping[str, str], recipe: Recipe) -> BuiltProject:
        action = self._action
        target = ["-e", "."] if action.mode == "editable" else ["."]
        if way is Way.ISOLATED:
            words = ["pip", "install", "--no-deps", *target]
        elif way is Way.IN_THE_ENVIRONMENT:
            words = ["pip", "install", "--no-deps", "--no-build-isolation", *target]
        else:
            words = ["python", *self._arguments(way)]
        stated = dict.fromkeys(name for build in recipe.builds for name in build.settings.env if name in variables)
        settings = [f"{name}={command_line([variables[name]])}" for name in stated]
        if self._with_headers:
            asked = (f"$({command_line(['python', '-c', code])})" for code in self._header_finders)
            settings.append(f'CPATH="{":".join(asked)}"')
        folders = [command_line(["mkdir", "-p", each.relative_to(action.folder)]) for each in self._made_folders]
        commands = [*folders, " ".join([*settings, command_line(words)])]
        if way is Way.WITHOUT_CUDA:  # no command of the project's does that
            commands = []
        is_plain = way is Way.ISOLATED and not (settings or folders)
        return BuiltProject(way, list(self.retries.rules), commands, is_plain)

    def _add_tools(self, requirements: Sequence[str]) -> None:
        """Install a build's unmet requirements into the environment.

        If that fails for any reason but an unreachable index, print the error and return, so the build is still tried.
        """
        session, action = self._session, self._action
        package, facts = action.match.package, session.snapshot.facts
        unmet = tuple(spec for spec in map(Spec.parse, requirements) if not facts.has(spec))
        rule = inferred_rule(package, "build", f"{action.script} can't be built without it", requires=unmet)
        actions = requirements_of(Match(rule, package), facts, session.book)
        try:
            install_packages(session, [replace(each, ecosystem=package.ecosystem) for each in actions])
        except Unreachable:
            raise
        except UnstatedError as error:
            session.console.say(headline(error))


def _first_error(log: Path) -> str:
    """Return the first error of a compiler, of Cython or of the linker in a log, if it has one."""
    errors = (found[1] for found in _FIRST_ERROR.finditer(read_text(log)))
    return next(errors, "")
