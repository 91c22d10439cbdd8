"""`uv pip install`, asked what it would do and told what to add."""

from __future__ import annotations

import os
import re
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended, query, run_attached
from unstated.base.storage import scratch_folder
from unstated.checks.symptoms import cure_of, diagnose
from unstated.facts.index.files import releases
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.indexes import as_pips, index_variables, without_name
from unstated.facts.machine.project import is_set
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.installers.command_lines import Argument, ToolCommand
from unstated.installers.declared.precedence import STRATEGY, uvs_strategy
from unstated.installers.gpu_builds import gpu_builds
from unstated.installers.project.tool import failed_build
from unstated.installers.session import Session
from unstated.model.facts import SOURCE, Facts, Package
from unstated.model.scope import Scope
from unstated.model.specs import Spec, canonical
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.rulebook import Rulebook
from unstated.rulebook.schema import has_format

# A flag replaces its variable, whose parts are divided in this way.
_VARIABLES = {
    "--constraints": ("UV_CONSTRAINT", " "),
    "--overrides": ("UV_OVERRIDE", " "),
    "--find-links": ("UV_FIND_LINKS", ","),
}


def environment_of(command: ToolCommand) -> Environment | None:
    """Returns the one that uv will install into, if it finds any."""
    is_system = bool(command.has("--system")) or is_set("UV_SYSTEM_PYTHON")
    request = command.value("--python") or os.environ.get("UV_PYTHON")
    options = command.words("--no-config", "--config-file", "--no-cache", "--cache-dir", "--no-managed-python")
    options += ("--no-project", *["--system"] * is_system, *filter(None, [request]))
    found = query(command.program, "python", "find", *options)
    places = {name: command.value(name) for name in ("--target", "--prefix")}
    scheme = [word for name, place in places.items() if place for word in (name, os.path.abspath(place))]
    return Environment.of_python(Path(found.stdout.strip()), scheme) if found else None


def _given(command: ToolCommand, flag: str) -> list[str]:
    """Returns the user's values of an option, from the flag or else from its variable."""
    variable, separator = _VARIABLES[flag]
    values = command.values(flag) or [os.environ.get(variable, "")]
    return [part for value in values for part in value.split(separator) if part]


def _with_more(command: ToolCommand, flag: str, ours: Sequence[str]) -> ToolCommand:
    """Adds our values to the user's."""
    values = [*_given(command, flag), *ours]
    return command.without(flag).plus(*(Argument(flag, value) for value in values)) if ours else command


class UvPip:
    """A Wrapped. A source build that a rule has a say in, or that fails for a known reason, is left to the executor."""

    def __init__(self, command: ToolCommand, environment: Environment, book: Rulebook, console: Console) -> None:
        self._command = command
        index = without_name(command.value("--index-url", "--default-index"))
        extra = [*map(without_name, command.values("--index", "--extra-index-url"))]
        told = as_pips(index, extra, command.values("--find-links"), none=bool(command.has("--no-index", "--offline")))
        # These bind the repairs that follow the install too.
        files = [name if "://" in name else Path(name).absolute().as_uri() for name in _given(command, "--constraints")]
        told.update(
            {"PIP_CONSTRAINT": " ".join([*os.environ.get("PIP_CONSTRAINT", "").split(), *files])} if files else {}
        )
        # With nothing on the command line, uv's own settings say it all.
        strategy = command.value("--index-strategy")
        settings = {**index_variables(environment), **told, STRATEGY: strategy or uvs_strategy(None)}
        self.pip_settings: Mapping[str, str] = settings if told or strategy else {}
        self.may_import = not (command.has("--no-build") or ":all:" in command.values("--only-binary"))
        self.deferred: dict[str, dict[str, Any]] = {}
        self._session = Session(environment, book, console, Scope.of_install(), pip_settings=self.pip_settings)
        self._left_out: dict[str, Package] = {}
        self._gpu_pins: list[Spec] = []
        self._answers: dict[object, dict[str, Package]] = {}

    def before(self) -> Facts:
        session, names = self._session, list(self._dry_run(()))
        known = [name for name in names if session.book.cuda.knows(name)]
        if known and (session.snapshot.facts.gpu() or session.snapshot.facts.amd_cards()):
            self._prefer_gpu_builds(known)
        return session.snapshot.facts

    def _prefer_gpu_builds(self, names: Sequence[str]) -> None:
        """Unless another package's pin leaves no room for them."""
        plain, builds = self._command, gpu_builds(names, self.asked(), self._session)
        pages = [f"{build.address}/{build.spec.name}/" for build in builds if build.address]
        self._command = _with_more(plain, "--find-links", pages)
        self._gpu_pins, self._answers = [build.spec for build in builds], {}
        try:
            self._dry_run(())
        except Unresolvable:
            self._command, self._gpu_pins = plain, []
        for spec in self._gpu_pins:
            self._session.console.say(f"takes {spec}, which fits this machine's GPU")

    def asked(self) -> list[Spec]:
        """A word may also be the value of an option that we don't know, so it counts only if uv has the package."""
        words = self._command.values("")
        specs = [Spec.parse(word) for word in words if word[:1].isalnum() and has_format(word, "requirement")]
        for name in self._command.values("--requirements"):
            with suppress(Unreadable):
                entries = read_manifest(Path(name), read_source).pip
                specs += [
                    Spec(canonical(each.name), each.versions) for each in entries if each.name and not each.constraint
                ]
        known = {*self._dry_run(()), *self._session.snapshot.facts.packages}
        return [spec for spec in specs if spec.name in known]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        facts, named = self._session.snapshot.facts, {spec.name for spec in self.asked()}
        resolution = Resolution(facts, self._session.book)
        arriving = {
            name: package._replace(origin=SOURCE) if self._is_built(package, resolution) else package
            for name, package in self._dry_run(added).items()
        }
        reached = {name: package for name, package in facts.packages.items() if name in named}
        packages = {name: each._replace(requested=name in named) for name, each in {**reached, **arriving}.items()}
        return Resolved(packages, frozenset(arriving), added)

    def _is_built(self, package: Package, resolution: Resolution) -> bool:
        if package.build or not resolution.may_build(package.name, package.version):
            return False
        facts = self._session.snapshot.facts
        with suppress(UnstatedError):
            files = releases(
                self._session.index.files(package.name), facts.platform, facts.python or "", f"=={package.version}"
            )
            return bool(files) and not files[0].is_wheel
        return False

    def install(self, resolved: Resolved) -> int:
        arriving = [resolved.packages[name] for name in sorted(resolved.arriving)]
        self._left_out.update({package.name: package for package in arriving if package.origin == SOURCE})
        while True:
            # What is left out no longer brings its own requirements.
            others = [
                each for each in arriving if self._left_out and each.name not in self._left_out and not each.build
            ]
            added = [*resolved.added, *(Requirement(Spec(each.name, f"=={each.version}")) for each in others)]
            with self._with(added) as command:
                status = run_attached(command.argv, stdout=1).status
                if not status or not self._leaves_out(query(*command.argv)):
                    break
        for name, package in self._left_out.items():
            entry = {"package": name, "version": package.version, "requested": resolved.packages[name].requested}
            self.deferred[name] = {**entry, "source": [f"{name}=={package.version}"], "complete": True}
        return status

    def environment(self) -> Environment | None:
        return None if self._command.has("--dry-run") else self._session.environment

    def _dry_run(self, added: Sequence[Requirement]) -> dict[str, Package]:
        """What would be installed. `build` is set for what comes from a folder or an address."""
        key = tuple(each[:2] for each in added)
        while key not in self._answers:
            with self._with(added) as command:
                plain = command.without("--dry-run", "--color", "--no-color", "--quiet", "--output-format")
                answer = query(*plain.argv, "--dry-run", "--color=never")
            if answer:
                rows = re.findall(r"^ [+~] ([\w.-]+)(?:==(\S+))?( [@(].*)?$", answer.stderr, re.MULTILINE)
                found = {canonical(n): Package(canonical(n), v or "0", build=url and "url") for n, v, url in rows}
                self._answers[key] = {**found, **self._left_out}
            elif not self._leaves_out(answer):
                raise Unresolvable([each.cause for each in added if each.cause])
        return self._answers[key]

    def _leaves_out(self, answer: Ended) -> bool:
        """Whether a build has failed that we may do better. If so, uv is no longer asked for that package."""
        package, session = failed_build(answer.stderr), self._session
        if not package or package.name in self._left_out:
            return False
        causes = (
            diagnose(answer.stderr, session.book, session.snapshot.facts, building=True)
            if session.book.settings.infer
            else []
        )
        has_rule = Resolution(session.snapshot.facts, session.book).may_build(package.name, package.version)
        if has_rule or any(cure_of(cause).build for cause in causes):
            session.console.say(f"uv can't build {package}; going to install the rest, and then to build it")
            self._left_out[package.name] = package
        return package.name in self._left_out

    @contextmanager
    def _with(self, added: Sequence[Requirement]) -> Iterator[ToolCommand]:
        bounds = [*self._gpu_pins, *(each.spec for each in added if not each.required)]
        files = {"--constraints": [spec.name + spec.versions for spec in bounds]}
        files["--overrides"] = [f"{name} ; sys_platform == 'never'" for name in self._left_out]
        command = self._command.plus(*(Argument("", str(each.spec)) for each in added if each.required))
        with scratch_folder() as folder:
            for flag, lines in files.items():
                (path := folder / f"{flag[2:]}.txt").write_text("\n".join(lines), encoding="utf-8")
                # uv divides the value at spaces.
                command = _with_more(command, flag, [path.as_uri() if " " in str(path) else str(path)] if lines else [])
            yield command
