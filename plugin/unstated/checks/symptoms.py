"""This module reads a traceback or a build log for the cause of the failure."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from unstated.checks.tracebacks import from_last_error
from unstated.facts.machine.host import host_platform, package_managers
from unstated.model.facts import Facts
from unstated.model.findings import Finding
from unstated.model.rules import BuildSettings, Rule, rules_of
from unstated.model.specs import Need, Spec, name_in
from unstated.model.tables import Provider
from unstated.model.versions import complement, contains
from unstated.planner.wording import system_commands
from unstated.rulebook import Rulebook

LONGEST_OUTPUT = 60_000  # characters, from the end
_SETUP = "`unstated setup` makes an environment with the Python of a project's own day."
_NEWER_PYTHON = "Use Python {} or later, or an older release of the package that needs it."
_BUILD = re.compile(
    r"subprocess-exited-with-error|Failed (building|to build)|build backend|Building wheel"
    r"|setup\.py|fatal error: |CMake Error"
)
_MODULE = re.compile(r"""No module named ['"]?([\w.]+)|Cannot import '([\w.]+)'""")
_NAME = re.compile(
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"
    r"|module ['\"]?(?P<of>[\w.]+)['\"]? has no attribute ['\"]?(?P<attribute>\w+)"
)
_ON_THE_HOST = {
    "header": r"fatal error: '?([\w./+-]+)'?(?:: No such file| file not found)"
    r"|Cannot open include file: '([\w./+-]+)'",
    "library": r"([\w+.-]+\.so[\d.]*): cannot open shared object|cannot find -l([\w+-]+)",
    "program": (
        r"No such file or directory: '(?:\S*/bin/)?(?:\w+-(?:conda-)?linux-gnu-)?([\w.+-]+)'"
        r"|([\w.+-]+): (?:command )?not found"
        r"|'([\w.+-]+?)(?:\.exe)?' is not recognized as (?:an internal or external command|(?:the|a) name of a cmdlet)"
        r"|(?:command|execute) (?:PosixPath\()?'([\w.+-]+)'\)?(?: failed: No such file|: No such file|, make sure)"
        r"""|(?:Couldn't|Could not|Cannot|Unable to) find (?:the )?["'`]?([\w.+-]+)"""
        r"""|["'`]([\w.+-]+)["'`] (?:was |is )?not found"""
        r"|\b([\w.+-]+) (?:executable )?(?:is not installed|(?:was )?not found)"
    ),
    "pkg-config": (
        r"No package '([\w.+-]+)' found|Package '?([\w.+-]+)'?,? (?:was not found|required by)"
        r'|Dependency "([\w.+-]+)" not found'
    ),
}


# Programs whose names are ordinary words too. An error must show that it speaks of a program.
_EVERYDAY_WORDS = {"dot", "flex", "go", "make", "node", "patch", "R"}
_OF_A_PROGRAM = r"command|execut|binary|program|PATH|install|No such file|: not found"


def is_build_log(text: str) -> bool:
    """Return whether a text looks like the output of a source build, and not of a program's run."""
    return bool(_BUILD.search(text))


def missing_modules(text: str) -> list[str]:
    """Return the modules that an error text says could not be found, in the order in which it names them."""
    return ["".join(groups).rstrip(".") for groups in _MODULE.findall(text)]


def diagnose(text: str, book: Rulebook, facts: Facts, *, building: bool) -> list[Finding]:
    """Return the causes that an error text shows, the likeliest first.

    Each cause has a rule that is about no package yet, and that may hold nothing but the reason.
    """
    text = re.sub(r"\x1b\[[\d;]*m", "", text[-LONGEST_OUTPUT:])
    rows = [row for row in book.table("symptoms")["symptom"] if _applies(row, text, facts.python, building)]
    known = [_from_row(row, building) for row in rows]
    rest = _without_lines_of([row for row in rows if row.get("final")], text)
    causes = [
        *known,
        *_names(rest, book, building),
        *_modules(rest, book, facts, building),
        *_on_the_host(rest, book, facts, building),
    ]
    if building:
        causes.sort(key=lambda each: not cure_of(each).build)
    else:
        ending = from_last_error(text)
        of_the_end = {row["id"] for row in rows if re.search(row["pattern"], ending)}
        causes.sort(key=lambda each: not (is_fix(cure_of(each)) or each.module or each.code in of_the_end))
    return list({each.code: each for each in reversed(causes)}.values())[::-1]


def of_its_day(text: str, released: str, book: Rulebook, python: str | None) -> list[Finding]:
    """Return a cause that bounds the build tools in a log to the releases from before the date `released`.

    This is the last resort for a failed build. Only a tool that has had a breaking release since then is bounded.
    """
    bounds: dict[str, str] = {}
    for row in book.table("symptoms")["older_build_tools"]:
        is_older = bool(released) and released < row["since"]
        if is_older and contains(row.get("python", ""), python or "0") and re.search(row["sign"], text):
            bounds.setdefault(name_in(row["requires"]), row["requires"])
    why = f"Its build may take the tools of its day, {released[:10]}."
    return [_cause("of-its-day", why, build=BuildSettings(requires=tuple(bounds.values())))] if bounds else []


def cure_of(cause: Finding) -> Rule:
    """Return the rule of a cause that `diagnose` has found. Every such cause has a rule."""
    assert cause.rule
    return cause.rule


def is_fix(rule: Rule) -> bool:
    """Return whether a rule asks for anything that can be installed."""
    return bool(rule.requires or rule.constrains or rule.needs)


def remedy(cause: Finding, book: Rulebook) -> list[str]:
    """Return the lines that tell the user what to install or type for a cause."""
    rule = cure_of(cause)
    lines = []
    build = rule.build or BuildSettings()
    if rule.requires or rule.constrains:
        verb = "With conda, install" if rule.when.origin else "Install"
        lines.append(f"{verb}: {' '.join(map(str, (*rule.requires, *rule.constrains)))}")
    if build.requires or build.against:
        lines.append(f"Its build needs: {' '.join((*build.requires, *build.against))}")
    if build.env:
        lines.append(f"Build it with: {' '.join(f'{name}={value!r}' for name, value in build.env.items())}")
    lines += system_commands([*rule.needs, *build.needs], package_managers(), book, host_platform())
    return [*lines, *cause.advice.splitlines()]


def explanation(cause: Finding, book: Rulebook) -> str:
    """Return the text that explains a cause: its message, its remedy and the source of that knowledge."""
    return "\n".join(filter(None, [cause.message, *remedy(cause, book), cure_of(cause).source]))


def _cause(topic: str, why: str, advice: str = "", **keys: Any) -> Finding:
    return Finding(topic, why, rule=Rule(topic, "", why, **keys), advice=advice)


def _wanting(topic: str, why: str, building: bool, key: str, wanted: Spec | Need) -> Finding:
    """Return a cause whose rule asks for `wanted`: under `key` for a run, and in the build settings for a build."""
    if not building:
        return _cause(topic, why, "", **{key: (wanted,)})
    build = BuildSettings(needs=(wanted,)) if isinstance(wanted, Need) else BuildSettings(requires=(str(wanted),))
    return _cause(topic, why, build=build)


def _applies(row: Mapping[str, Any], text: str, python: str | None, building: bool) -> bool:
    has_a_remedy = building or bool(row.keys() & {"requires", "constrains", "needs", "advice"})
    return has_a_remedy and contains(row.get("python", ""), python or "0") and bool(re.search(row["pattern"], text))


def _from_row(row: Mapping[str, Any], building: bool) -> Finding:
    unused = "needs" if building and "build" in row else "build"
    table = {key: value for key, value in row.items() if key != unused}
    [rule] = rules_of({"package": "", "rule": [table]}, Path())
    return Finding(rule.id, rule.why, rule=rule, advice=row.get("advice", ""))


def _without_lines_of(rows: Sequence[Mapping[str, Any]], text: str) -> str:
    """Return a text without the lines that some rows explain, so that no other cause is read into those."""
    return "\n".join(line for line in text.split("\n") if not any(re.search(row["pattern"], line) for row in rows))


def _names(text: str, book: Rulebook, building: bool) -> Iterator[Finding]:
    for found in reversed(list(_NAME.finditer(text))):
        module = found["module"] or found["of"]
        name = found["name"] or found["attribute"]
        topic = f"{module}.{name}"
        row = next((r for r in book.table("removed")["removed"] if r["module"] == module and name in r["names"]), None)
        since = book.table("symptoms")["added_to_python"].get(topic)
        if since:
            yield _cause(topic, f"Uses {topic}, which came with Python {since}.", _NEWER_PYTHON.format(since))
            continue
        if not row and module.partition(".")[0] in sys.stdlib_module_names and not book.modules.row(module):
            continue  # no package's release decides what it has
        if not row:
            why = f"Uses {topic}, which the installed release does not have."
            yield _cause(topic, why)._replace(module=module, symbol=name)
            continue
        bound = complement(row["versions"])[-1]
        why = f"Uses {topic}, which {row['package'].replace('python', 'Python')} {bound.lstrip('<')} removed."
        if row["package"] == "python":
            yield _cause(topic, why, f"Take a newer release of the package that uses it, or Python{bound}. {_SETUP}")
        else:
            yield _wanting(topic, why, building, "constrains", Spec(row["package"], bound))


def _modules(text: str, book: Rulebook, facts: Facts, building: bool) -> Iterator[Finding]:
    for module in dict.fromkeys(reversed(missing_modules(text))):
        row = book.modules.row(module)
        gone = f"Imports {module}, which Python {row.removed} removed." if row and row.removed else ""
        why = gone or f"{'Its build imports' if building else 'Imports'} {module}, and does not declare it."
        since = book.table("symptoms")["added_to_python"].get(module)
        if since:
            yield _cause(module, f"Imports {module}, which came with Python {since}.", _NEWER_PYTHON.format(since))
        elif not row:
            advice = "" if "." in module else f"No table says which package has {module}."
            yield _cause(module, why, advice)._replace(module=module)
        elif not row.package:
            yield _cause(module, why, f"Use a Python before {row.removed}. {_SETUP}")
        elif building and row.by_hand and row.package.name in facts.packages:
            yield _cause(module, why, build=BuildSettings(against=(row.package.name,)))
        elif not building and facts.has(row.package):
            why = f"Imports {module}, which the installed {row.package.name} does not have."
            yield _cause(module, why)._replace(module=module)
        elif row.by_hand:
            yield _cause(module, why, f"First install the build of {row.package} that you want.")
        else:
            yield _wanting(module, why, building, "requires", row.package)


def _in_the_same_folder(header: str, rows: dict[str, Provider]) -> Provider | None:
    """Return the provider of another header in a header's folder. A library's headers share one folder.

    The build may have put that folder on its search path, so a bare file name is matched too.
    """
    folder, _, file = header.rpartition("/")
    alike = (
        name
        for name in rows
        if (name.partition("/")[0] == folder.partition("/")[0] if folder else name.endswith(f"/{file}"))
    )
    return next((rows[name] for name in alike if "/" in name and not name.startswith(("sys/", "linux/"))), None)


def _on_the_host(text: str, book: Rulebook, facts: Facts, building: bool) -> Iterator[Finding]:
    """Yield a cause for each header, library, program or pkg-config file that an error text says is missing."""
    for kind, pattern in _ON_THE_HOST.items():
        rows = {name: row for row in book.providers.values() if row.kind == kind for name in (*row.names, row.name)}
        what = kind.replace("pkg-config", "development files of")
        for name in dict.fromkeys("".join(groups).rstrip(".") for groups in re.findall(pattern, text)):
            if name in _EVERYDAY_WORDS and not _is_called_a_program(name, text):
                continue
            row = _provider_of(name, kind, rows)
            why = f"{'Its build needs' if building else 'Needs'} the {what} {name}."
            package = _package_with_header(name, book) if building and not row and kind == "header" else None
            if row and not (building and facts.host_has(Need(row.name))):
                yield _wanting(row.name, why, building, "needs", Need(row.name))
            elif package:
                yield _wanting(name, why, building, "requires", package)
            elif name == "Python.h":
                yield _cause(name, why, "Install this Python's headers: python3-dev or python3-devel.")
            elif not row and (kind == "header" or ".so" in name):
                yield _cause(name, why, f"Install the package that has {name}.")


def _is_called_a_program(name: str, text: str) -> bool:
    lines = (line for line in text.splitlines() if re.search(rf"\b{name}\b", line))
    return any(re.search(_OF_A_PROGRAM, line) for line in lines)


def _provider_of(name: str, kind: str, rows: dict[str, Provider]) -> Provider | None:
    """Return the provider of a missing file, which a linker names without its `lib` and `.so`."""
    row = rows.get(name) or next((rows[each] for each in rows if each.startswith(f"lib{name}.so")), None)
    if not row and kind == "header":
        return _in_the_same_folder(name, rows)
    return row


def _package_with_header(header: str, book: Rulebook) -> Spec | None:
    """Return the Python package that is named like a header's folder, as for numpy/arrayobject.h."""
    row = book.modules.row(header.partition("/")[0]) if "/" in header else None
    return row.package if row and not row.by_hand else None
