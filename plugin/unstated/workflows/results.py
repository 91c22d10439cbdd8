"""`unstated.api` returns these results. Each attribute is a released JSON field, unless its comment says otherwise."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from unstated.model.checks import Check, Outcome, is_success
from unstated.model.findings import NOTE

_COMMON = ("code", "severity", "message", "file", "line", "rule", "mend")

_INSTRUCTIONS = ("taken", "needs", "left_over")
_MOST_LISTED = 15


@dataclass(frozen=True)
class FindingReport:
    """A report is a finding in the form that `doctor` and `lint` publish."""

    code: str
    severity: str
    message: str
    file: str
    line: int | None
    rule: Mapping[str, Any] | str | None  # the whole rule from `doctor`, its id from `lint`
    mend: str
    # From `doctor`:
    sure: bool = True
    package: str = ""
    version: str = ""
    reached_from: Sequence[str] = ()
    # From `lint`:
    name: str = ""
    column: int | None = None
    end_line: int | None = None
    end_column: int | None = None
    error: str = ""
    source: str = ""
    fix: str | None = None
    cell: int | None = None  # of a notebook, counted from 1; `line` is that of its JSON
    platforms: Sequence[str] = ()  # those that were asked for, and on which it holds


@dataclass(frozen=True)
class PlannedPackage:
    """A planned package is one that would be installed. Its version is None where no index was asked."""

    name: str
    version: str | None
    origin: str


@dataclass(frozen=True)
class PlanResult:
    """This result lists the packages that would be installed, and the rules that affect the install."""

    platform: str
    python: str | None
    cuda: str | None
    packages: list[PlannedPackage]
    rules: list[dict[str, Any]]
    notes: list[str]
    text: str  # what the command prints; not in the JSON
    ok: bool  # no rule has had to give way to the request; not in the JSON

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        packages = [_fields(package, "name", "version", "origin") for package in self.packages]
        return {**_fields(self, "platform", "python", "cuda"), "packages": packages, **_fields(self, "rules", "notes")}


@dataclass(frozen=True)
class _Findings:
    findings: list[FindingReport]
    text: str  # what the command prints; not in the JSON

    @property
    def ok(self) -> bool:
        """Return whether there is no error and no warning among the findings."""
        return all(finding.severity == NOTE for finding in self.findings)


@dataclass(frozen=True)
class DoctorResult(_Findings):
    """This result lists what is wrong with an environment, the gravest finding first."""

    prefix: str
    report: str = ""  # in the JSON only if it was asked for

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        names = (*_COMMON, "sure", "package", "version", "reached_from")
        findings = [_fields(finding, *names) for finding in self.findings]
        return {"prefix": self.prefix, "findings": findings, **({"report": self.report} if self.report else {})}


@dataclass(frozen=True)
class JudgedPython:
    """This record says which Python a file was linted for, and why."""

    file: str
    python: str
    why: str


@dataclass(frozen=True)
class LintResult(_Findings):
    """This result lists what is wrong with some files, in the order of their lines."""

    fixed: int  # how many fixes were made, or would be; not in the JSON
    diff: str  # those fixes; not in the JSON
    pythons: list[JudgedPython]
    checks: list[Check]  # one for each file, and one for each part that was not read or could not be judged

    @property
    def ok(self) -> bool:
        """Return whether every file was read, and gave no error and no warning."""
        return super().ok and is_success(self.checks)

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        names = (*_COMMON, "name", "column", "end_line", "end_column", "error", "source", "fix", "cell", "platforms")
        pythons = [_fields(each, "file", "python", "why") for each in self.pythons]
        findings = [_fields(finding, *names) for finding in self.findings]
        return {"findings": findings, "pythons": pythons, "checks": [check.as_json() for check in self.checks]}


@dataclass(frozen=True)
class FixResult:
    """This result says what was done to an environment, or would be. `tries` and `rules` come from a search."""

    prefix: str
    dry_run: bool
    actions: list[str]
    tries: int
    rules: list[dict[str, Any]]
    rule_files: str  # the `rules` as TOML; not in the JSON
    checks: list[Check] = field(default_factory=list)  # none after an undo, or a search with a command
    runs: int = 0  # of the command, with the first one and any control

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        checks = [check.as_json() for check in self.checks]
        return {**_fields(self, "prefix", "dry_run", "actions", "tries", "runs", "rules"), "checks": checks}


@dataclass(frozen=True)
class Instruction:
    """An instruction is a command or a remark in a README, a guide or a script. `file` is relative to the project."""

    file: str
    line: int
    text: str
    why: str = ""

    def __str__(self) -> str:
        text = self.text if len(self.text) < 120 else f"{self.text[:117]}…"
        return f"{self.file}:{self.line}: {text}" + (f" ({self.why})" if self.why else "")


@dataclass(frozen=True)
class ProjectBuild:
    """This record describes one build in a project's own tree, which works unless `skipped` or `error` is set."""

    folder: str  # relative to the project's
    file: str
    mode: str  # "editable", "install" or "in place"
    why: str
    optional: bool
    skipped: str  # why, if it is
    error: str

    def as_json(self) -> dict[str, Any]:
        """Return the build as `--json` prints it."""
        return _fields(self, "folder", "file", "mode", "why", "optional", "skipped", "error")

    def __str__(self) -> str:
        path = self.file if self.folder == "." else f"{self.folder}/{self.file}"
        line = f"{path} ({self.mode}{', optional' if self.optional else ''}): {self.why}"
        if self.skipped:
            return f"{line}. Skipped: {self.skipped}"
        return f"{line}. It has failed" if self.error else line


@dataclass(frozen=True)
class SetupResult:
    """This result describes the environment that was made for a project, or would be.

    `verified` says what its success rests on: "command", "imports" or None.
    """

    prefix: str
    file: str | None
    python: str
    python_why: str
    date: str
    date_why: str
    packages: list[PlannedPackage]
    departures: list[str]
    problems: list[str]
    verified: str | None
    lock: str
    activate: str
    dry_run: bool
    ok: bool
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    taken: list[Instruction] = field(default_factory=list)
    needs: list[Instruction] = field(default_factory=list)  # the programs and libraries that the instructions install
    left_over: list[Instruction] = field(default_factory=list)
    builds: list[ProjectBuild] = field(default_factory=list)
    check: bool = False  # whether it is the result of `--check`, whose packages are the lock's
    kernel: str | None = None  # the name of the Jupyter kernel that `--kernel` has registered
    wheelhouse: str | None = None  # the folder that `--wheelhouse` has saved or used

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        names = (
            "prefix file python python_why date date_why departures problems verified lock activate dry_run ok notes"
            " check kernel wheelhouse"
        )
        packages = [_fields(package, "name", "version", "origin") for package in self.packages]
        checks = [check.as_json() for check in self.checks]
        instructions = {
            key: [_fields(each, "file", "line", "text", "why") for each in getattr(self, key)] for key in _INSTRUCTIONS
        }
        builds = [each.as_json() for each in self.builds]
        return {
            **_fields(self, *names.split()),
            **instructions,
            "packages": packages,
            "checks": checks,
            "builds": builds,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> SetupResult:
        """Read a result back from the document that `as_json` has made."""
        packages = [PlannedPackage(**package) for package in fields["packages"]]
        builds = [ProjectBuild(**build) for build in fields.get("builds", ())]
        instructions = {key: [Instruction(**each) for each in fields.get(key, ())] for key in _INSTRUCTIONS}
        return cls(
            **{
                **fields,
                **instructions,
                "packages": packages,
                "builds": builds,
                "checks": [*map(Check.from_json, fields.get("checks", ()))],
            }
        )

    @property
    def text(self) -> str:
        """Return the account that `unstated setup` prints."""
        if self.check:
            lines = [f"{check.outcome.value.capitalize()}: {check}" for check in self.checks]
            return "\n".join([*lines, f"{self.lock} is in order." if self.ok else "The check has not passed."])
        lines = [f"Python {self.python}: {self.python_why}.", f"The releases of {self.date}: {self.date_why}."]
        sections = {
            "Taken from its instructions:": [*map(str, self.taken)],
            "Needs of the system:": [*map(str, self.needs)],
            "Left to you:": _first_few(self.left_over),
            "It would run the project's code, to build:" if self.dry_run else "Builds:": [*map(str, self.builds)],
            "Departures from what is written:": self.departures,
            "Notes:": self.notes,
            "What fails:": _first_few(self.problems),
            "Not checked:": [str(check) for check in self.checks if check.outcome is Outcome.NOT_RUN],
        }
        for heading, items in sections.items():
            if items:
                lines += [heading, *(f"  {item}" for item in items)]
        if self.dry_run:
            listed = ", ".join(f"{package.name} {package.version or ''}".strip() for package in self.packages)
            return "\n".join([*lines, f"Would make {self.prefix}, with {listed or 'no packages'}."])
        verdicts = {
            "command": "Verified: the command passes.",
            "imports": "Verified: what its code imports, and the names that it uses. The code itself was not run.",
        }
        if self.kernel:
            lines.append(f"Its Jupyter kernel starts, and is named {self.kernel}.")
        verdict = verdicts.get(self.verified or "", "Not verified.")
        return "\n".join([*lines, verdict, f"The lock is {self.lock}. To use the environment: {self.activate}"])


def _first_few(items: Sequence[object]) -> list[str]:
    rest = len(items) - _MOST_LISTED
    return [*map(str, items[:_MOST_LISTED]), *([f"and {rest} more, which --json lists"] if rest > 0 else [])]


def _fields(result: object, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}
