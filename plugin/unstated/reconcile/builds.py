"""Builds a package from source once the environment holds what it must be built against."""

from __future__ import annotations

import json
import os
import shlex
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.console import without_passwords
from unstated.index.files import applicable
from unstated.machine.installed import declared_requirements, distributions
from unstated.model.facts import SOURCE, Package
from unstated.model.rules import Build, Rule
from unstated.model.specs import Need, Spec
from unstated.planner.plan import Match, matches_for
from unstated.reconcile.fingerprint import cache_key, fingerprint, scripts_in
from unstated.reconcile.installers import pip_install
from unstated.reconcile.prebuilt import install_prebuilt, makers_wheel
from unstated.reconcile.session import Session
from unstated.reconcile.supply import supply_needs
from unstated.reconcile.toolchain import Toolchain
from unstated.reconcile.work import BUILD_RECIPE
from unstated.storage import read_text


def run_builds(session: Session, deferred: Mapping[str, dict[str, Any]]) -> None:
    """Those that an install left to us, and those of installed packages that are stale or fail their check."""
    journal, packages = session.journal, session.plan.facts.packages
    for name, entry in list(journal.builds.items()):
        gone = name not in packages or packages[name].version != entry["version"]
        superseded = session.changed is not None and name in session.changed and name not in deferred
        if (gone if entry.get("state") == "done" else superseded) and not session.dry_run:
            del journal.builds[name]
            journal.save()
    for name, entry in deferred.items():  # all at once, so that a failure or a kill forgets none of them
        journal.builds[name] = {**entry, "source": [*map(without_passwords, entry["source"])], "state": "owed"}
        journal.save()
    for name in dict.fromkeys([*journal.builds, *session.plan.builds()]):
        entry = {**session.journal.builds.get(name, {}), **deferred.get(name, {})}
        owed = entry.get("state", "done") != "done"
        package = Package(name, entry["version"], SOURCE, entry.get("requested", False)) if owed else packages.get(name)
        # A package that never got built is retried on request, not by every later install.
        if package and (session.concerns(name) or name in packages):
            _Builder(session, package._replace(origin=SOURCE), entry).ensure()


def source_of(session: Session, package: Package) -> list[str]:
    """pip's arguments for getting an installed package again from where it came (PEP 610)."""
    found = distributions(session.environment).get(package.name)
    origin = json.loads(read_text(found[1] / "direct_url.json") or "{}") if found else {}
    if not origin:
        return [f"{package.name}=={package.version}"]
    url, vcs = origin["url"], origin.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    url += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return ["-e", url] if origin.get("dir_info", {}).get("editable") else [url]


class _Builder:
    def __init__(self, session: Session, package: Package, entry: dict[str, Any]) -> None:
        self.session, self.package, self.entry = session, package, entry
        self.matches = [match for match in matches_for(package, session.plan.facts, session.book) if match.rule.build]
        self.builds: list[tuple[Rule, Build]] = [(m.rule, m.rule.build) for m in self.matches if m.rule.build]
        self.against = sorted({name for _, build in self.builds for name in build.against})
        with_cuda = [
            (match, match.rule.build.cuda) for match in self.matches if match.rule.build and match.rule.build.cuda
        ]
        self.toolchains = [Toolchain(session, match, parts, self.against) for match, parts in with_cuda]

    @property
    def fingerprint(self) -> str:
        recipe = [
            [build.requires, dict(build.env), scripts_in(build.env.values(), rule)] for rule, build in self.builds
        ]
        return fingerprint(
            self.session, [recipe, [toolchain.available() for toolchain in self.toolchains]], self.against
        )

    def ensure(self) -> None:
        session = self.session
        if not self._is_due():
            return
        needs: list[tuple[Match, Need]] = [
            (m, need) for m in self.matches if m.rule.build for need in m.rule.build.needs
        ]
        source = self.entry.get("source") or source_of(session, self.package)
        by_name = source[0] == f"{self.package.name}=={self.package.version}"
        prebuilt = makers_wheel(session, self.package) if by_name else None
        if not prebuilt:
            supply_needs(session, needs)
        packages = session.plan.facts.packages
        against = " and ".join(str(packages[name]) for name in self.against if name in packages)
        ids = ", ".join(rule.id for rule, _ in self.builds)
        action = f"build {self.package}{f' against {against}' if against else ''}"
        if not session.begin(f"{f'take {prebuilt.filename} from its maker' if prebuilt else action} [{ids}]"):
            return
        self._record("started", source)
        log = session.log(self.package.name)
        session.console.say(f"  log: {log}")
        built = (
            install_prebuilt(session, prebuilt, log) if prebuilt else self._build(source, [n for _, n in needs], log)
        )
        built = built and self._complete(log)
        if not built or not self._passes(log):
            problem = "fails its check" if built else "could not be built"
            raise session.failure(f"{self.package} {problem} [{ids}]", log)
        self._record("done", source)
        session.console.say(f"  installed {session.plan.facts.packages.get(self.package.name, self.package)}")

    def _is_due(self) -> bool:
        session, entry = self.session, self.entry
        if entry.get("state", "done") != "done":
            return True
        if not self.matches or not session.concerns(self.package.name, *self.against):
            return False
        if not all(demand.match.package.name != self.package.name for demand in session.plan.unmet):
            return False
        if entry and self.against and entry.get("fingerprint") != self.fingerprint:
            return True
        return not self._passes(session.log(f"{self.package.name}.check"))

    def _passes(self, log: Path) -> bool:
        checks = [self.session.argv(build.check, rule) for rule, build in self.builds if build.check]
        return all(self.session.succeeds(argv, log) for argv in checks)

    def _build(self, source: Sequence[str], needs: list[Need], log: Path) -> bool:
        """pip does the build and keeps the wheel, in a cache folder that is named for what it was built against."""
        session, name = self.session, self.package.name
        variables = self._variables(needs)
        # A wheel that links a library of the environment's has that environment's path in it.
        linked = [str(session.environment.prefix)] if "LDFLAGS" in variables else []
        chosen = {
            key: value
            for key, value in sorted(os.environ.items())
            if key.startswith(f"{name.upper().replace('-', '_')}_")
        }
        key = cache_key(
            session, [self.fingerprint, linked, chosen, source, [t.identity for t in self.toolchains]], needs
        )
        arguments = ["--no-deps", "--force-reinstall", "--no-binary", name, "--verbose", *source]
        if "PIP_NO_CACHE_DIR" not in session.variables:
            arguments += ["--cache-dir", str(session.book.settings.cache_dir / "builds" / key)]
        with tempfile.TemporaryDirectory(prefix="unstated-") as folder:
            packages = session.plan.facts.packages
            stand_ins = {n: self._stand_in(packages[n], Path(folder)) for n in self.against if n in packages}
            requires = [requirement for _, build in self.builds for requirement in build.requires]
            recipe = {"requires": requires, "stand_ins": stand_ins}
            return pip_install(session, arguments, log, {**variables, BUILD_RECIPE: json.dumps(recipe)})

    def _stand_in(self, package: Package, folder: Path) -> str:
        """A wheel with the package's name that holds only a pointer to this environment's own copy."""
        stem = f"{package.name.replace('-', '_')}-{package.version}"
        files = {
            f"~{stem}.pth": "".join(f"{site}\n" for site in self.session.environment.sites),
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{stem}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{stem}.dist-info/RECORD"])
        path = folder / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)
        return f"{package.name} @ {path.as_uri()}"

    def _variables(self, needs: list[Need]) -> dict[str, str]:
        """What the user has set wins over the rules."""
        session, prefix = self.session, self.session.environment.prefix
        memory = max((build.memory_per_job for _, build in self.builds), default=1)
        variables = {"PIP_USE_PEP517": "1"}
        for rule, build in self.builds:
            jobs = {"MAX_JOBS": "{jobs}", "CMAKE_BUILD_PARALLEL_LEVEL": "{jobs}", "MAKEFLAGS": "-j{jobs}"}
            for name, value in {**jobs, **build.env}.items():
                if name not in os.environ:
                    variables[name] = session.expand(value, rule, memory)
        for toolchain in self.toolchains:
            variables.update(toolchain.variables())
        for need in needs:
            provider, found = session.book.provider(need), session.needs.find(need)
            if found and provider.variable and provider.variable not in session.variables:
                variables.setdefault(provider.variable, str(found))
            if found and prefix in found.parents and provider.kind != "program":
                libraries = shlex.quote(str(prefix / provider.library_folder))
                for name, value, separator in [
                    ("CPPFLAGS", f"-I{shlex.quote(str(prefix / 'include'))}", " "),
                    ("LDFLAGS", f"-L{libraries} -Wl,-rpath,{libraries}", " "),
                    ("PKG_CONFIG_PATH", str(prefix / "lib" / "pkgconfig"), os.pathsep),
                ]:
                    before = variables.get(name) or session.variables.get(name)
                    variables[name] = separator.join(filter(None, [before, value]))
        return variables

    def _complete(self, log: Path) -> bool:
        """The resolve went by what the source said without being run. Install any requirement that it left out."""
        session = self.session
        found = distributions(session.environment).get(self.package.name)
        if not found:
            return False
        self.package = self.package._replace(version=found[0])
        if not self.entry.get("complete"):
            return True
        packages = session.plan.facts.packages
        facts, extras = session.plan.facts, self.entry.get("extras", ())
        declared = applicable(declared_requirements(found[1]), facts.platform, facts.python or "", extras)
        lacking = [str(each) for each in declared if not facts.has(Spec.parse(f"{each.name}{each.specifier}"))]
        if not lacking:
            return True
        self._record("done", self.entry["source"])  # or the nested install would start this build again
        held = [f"{name}=={packages[name].version}" for name in self.against if name in packages]
        if pip_install(session, [*lacking, *held], log, {}):
            return True
        self._record("started", self.entry["source"])
        return False

    def _record(self, state: str, source: Sequence[str]) -> None:
        self.session.journal.builds[self.package.name] = {
            **self.entry,
            "package": self.package.name,
            "version": self.package.version,
            "state": state,
            "source": [*map(without_passwords, source)],
            "fingerprint": self.fingerprint,
        }
        self.session.journal.save()
