"""A rule says what some versions of a package need and do not state. docs/rules.md describes each key."""

from __future__ import annotations

import re
from enum import Enum
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from unstated.model.specs import Need, Spec, canonical

PLACEHOLDER = re.compile(r"\{(prefix|site|python|here|jobs|architectures)\}")  # in a command or a variable


class Conditions(NamedTuple):
    """The conditions are a rule's `when` table. The rule applies only if every condition that is set holds."""

    origin: tuple[str, ...] = ()
    platform: tuple[str, ...] = ()
    python: str = ""
    present: tuple[Spec, ...] = ()
    absent: tuple[Spec, ...] = ()
    host: tuple[Need, ...] = ()
    in_conda: bool | None = None
    requested: bool | None = None
    gpu: bool | None = None


class CudaParts(NamedTuple):
    """These environment variables switch a build's compiling of CUDA code on and off."""

    on: Mapping[str, str]
    off: Mapping[str, str]


class Step(NamedTuple):
    """A step is a command that must run after a package's install, with a check that shows it to have worked."""

    run: tuple[str, ...]
    check: tuple[str, ...]
    title: str
    by_hand: str
    env: Mapping[str, str]
    against: tuple[str, ...]
    outputs: tuple[str, ...]
    cache: bool
    cuda: CudaParts | None


class BuildSettings(NamedTuple):
    """The build settings say what a package's source build must be given."""

    requires: tuple[str, ...] = ()
    against: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    env: Mapping[str, str] = {}
    check: tuple[str, ...] = ()
    memory_per_job: float = 1
    cuda: CudaParts | None = None


class Shim(NamedTuple):
    """A shim is a run-time fix that is tied to a module's import: libraries to preload, or a Python file to run."""

    before: str = ""
    after: str = ""
    preload: tuple[str, ...] = ()
    file: Path | None = None
    cuda: int | None = None  # the libraries are those of this CUDA major, and are loaded only where there is a driver


class Download(NamedTuple):
    """A download is large, optional data for a package. We offer its command, and never run that command."""

    what: str
    run: tuple[str, ...]


class Proof(NamedTuple):
    """A proof is an install and a check by which `unstated rules prove` shows that a rule is needed and works."""

    install: tuple[str, ...]
    check: str  # Python source
    python: str = ""
    installer: str = "pip"
    before: tuple[str, ...] = ()  # an earlier install
    env: Mapping[str, str] = {}
    refused: bool = False  # the rule's work is to stop the install
    edges: bool = True
    only_on: str = ""
    skip: tuple[str, ...] = ()  # other rules, which would hide the fault


class CudaTopic(Enum):
    """This enum names what a rule that is derived from the CUDA tables is about. Each value begins the rule's id."""

    PAIR = "pair"  # the package must go with the release and the variant that it was compiled against
    DRIVER = "cuda-driver"  # the build does not run on this machine's driver or cards
    CUDNN = "cuda-cudnn"  # two packages need different majors of cuDNN
    LIBRARIES = "cuda-libraries"  # the package needs CUDA libraries that it neither brings nor finds

    def rule_id(self, package: str) -> str:
        """Return the id of this topic's rule for a package, as UNSTATED_SKIP takes it."""
        return f"{self.value}-{package}"

    def rule(self, package: str, why: str, source: str = "", versions: str = "") -> Rule:
        """Return this topic's rule for a package, with no requirements or bounds yet. The caller adds those."""
        return Rule(self.rule_id(package), package, why, source, versions, derived=True, cuda_topic=self)


class Rule(NamedTuple):
    """A rule says what some versions of one package need and do not state, when that applies, and why."""

    id: str
    package: str
    why: str
    source: str = ""
    versions: str = ""
    error: str = ""
    when: Conditions = Conditions()
    requires: tuple[Spec, ...] = ()
    constrains: tuple[Spec, ...] = ()
    needs: tuple[Need, ...] = ()
    conflicts: tuple[str, ...] = ()
    covers: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    build: BuildSettings | None = None
    steps: tuple[Step, ...] = ()
    shims: tuple[Shim, ...] = ()
    download: Download | None = None
    proof: Proof | None = None
    soft: bool = False
    partial: bool = False
    file: Path = Path()
    inferred: bool = False  # from installed files or an error, and not written by anyone
    derived: bool = False  # made from the tables and the rest of the environment, not read from a file
    cuda_topic: CudaTopic | None = None  # set on a rule that is derived from the CUDA tables


def rules_of(document: Mapping[str, Any], file: Path) -> list[Rule]:
    """Return the rules in a parsed rule file that the schema has accepted."""
    return [_rule(table, canonical(document["package"]), file) for table in document.get("rule", ())]


def _rule(table: Mapping[str, Any], package: str, file: Path) -> Rule:
    requires, constrains = _specs(table, "requires"), _specs(table, "constrains")
    builds = [Spec.parse(name)._replace(build=pattern) for name, pattern in table.get("conda_builds", {}).items()]
    mentioned = [spec.name for spec in (*requires, *constrains)]
    return Rule(
        id=table["id"],
        package=package,
        why=table["why"],
        source=table.get("source", ""),
        versions=table.get("versions", "").replace(" ", ""),
        error=table.get("error", ""),
        when=_conditions(table.get("when", {})),
        requires=requires,
        constrains=(*constrains, *builds),
        needs=_needs(table, "needs"),
        conflicts=_names(table, "conflicts"),
        covers=_names(table, "covers"),
        urls=tuple(table.get("urls", ())),
        build=_build(table["build"]) if "build" in table else None,
        steps=tuple(_step({"against": mentioned, **step}) for step in table.get("steps", ())),
        shims=tuple(_shim(shim, file.parent) for shim in table.get("shims", ())),
        download=Download(table["download"]["what"], tuple(table["download"]["run"])) if "download" in table else None,
        proof=_proof(table["proof"]) if "proof" in table else None,
        partial=table.get("partial", False),
        soft=table.get("soft", False),
        file=file,
    )


def _conditions(table: Mapping[str, Any]) -> Conditions:
    return Conditions(
        origin=tuple(table.get("origin", ())),
        platform=tuple(table.get("platform", ())),
        python=table.get("python", ""),
        present=_specs(table, "present"),
        absent=_specs(table, "absent"),
        host=_needs(table, "host"),
        in_conda=table.get("in_conda"),
        requested=table.get("requested"),
        gpu=table.get("gpu"),
    )


def _step(table: Mapping[str, Any]) -> Step:
    return Step(
        run=tuple(table["run"]),
        check=tuple(table.get("check", ())),
        by_hand=table.get("by_hand", ""),
        title=table.get("title", ""),
        env=table.get("env", {}),
        against=_names(table, "against"),
        outputs=tuple(table.get("outputs", ())),
        cache=table.get("cache", True),
        cuda=_cuda(table),
    )


def _build(table: Mapping[str, Any]) -> BuildSettings:
    return BuildSettings(
        requires=tuple(table.get("requires", ())),
        against=_names(table, "against"),
        needs=_needs(table, "needs"),
        env=table.get("env", {}),
        check=tuple(table.get("check", ())),
        memory_per_job=table.get("memory_per_job", 1),
        cuda=_cuda(table),
    )


def _proof(table: Mapping[str, Any]) -> Proof:
    return Proof(**{**table, **{key: tuple(table.get(key, ())) for key in ("install", "before", "skip")}})


def _cuda(table: Mapping[str, Any]) -> CudaParts | None:
    return CudaParts(table["cuda"].get("on", {}), table["cuda"].get("off", {})) if "cuda" in table else None


def _shim(table: Mapping[str, Any], folder: Path) -> Shim:
    file = folder / table["file"] if "file" in table else None
    return Shim(table.get("before", ""), table.get("after", ""), tuple(table.get("preload", ())), file)


def _specs(table: Mapping[str, Any], key: str) -> tuple[Spec, ...]:
    return tuple(map(Spec.parse, table.get(key, ())))


def _needs(table: Mapping[str, Any], key: str) -> tuple[Need, ...]:
    return tuple(map(Need.parse, table.get(key, ())))


def _names(table: Mapping[str, Any], key: str) -> tuple[str, ...]:
    return tuple(map(canonical, table.get(key, ())))
