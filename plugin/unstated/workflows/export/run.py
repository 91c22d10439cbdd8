"""One export, from the request to the file's text."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Sequence
from urllib.parse import urlsplit

from unstated.base.console import Console, command_line, without_secrets
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import as_variables
from unstated.base.storage import scratch_folder, write_atomically
from unstated.facts.manifests.entries import Manifest
from unstated.facts.manifests.origins import is_public
from unstated.installers.conda.cli import conda_command, dry_run
from unstated.model.ecosystems import CONDA_CHANNELS, ECOSYSTEMS
from unstated.model.specs import Spec
from unstated.model.versions import minor
from unstated.planner.plan import Plan, escapes, make_plan
from unstated.workflows.export.channel import write_channel
from unstated.workflows.export.formats import FORMATS
from unstated.workflows.export.plan import ExportPlan
from unstated.workflows.plan.files import requests_in
from unstated.workflows.plan.request import Planned, resolve_request
from unstated.workflows.target import Machine, Target, sound_rulebook

_INSTALLERS = {"uv": ["pip"], "constraints": ["pip"], "channel": ["conda"]}


def request_in(
    specs: Sequence[str], files: Sequence[Path], installer: str | None, machine: Machine
) -> tuple[list[str], str, list[Manifest]]:
    """Returns all the specs, the installer whose names they are, and the files that name sources."""
    requests, sourced = requests_in(specs, files, installer or "pip", machine)
    if len(requests) > 1 or (installer and installer not in requests):
        raise InputError("an export is for conda's packages or for pip's, and these are not all of one kind")
    [(installer, texts)] = requests.items()
    return texts, installer, sourced


def export(
    specs: Sequence[str],
    kind: str,
    installer: str | None,
    output: Path | None,
    channels: list[str],
    machine: Machine,
    *,
    offline: bool,
    sourced: Sequence[Manifest] = (),
) -> dict[str, Any]:
    """Writes `output`, if that is given, and returns the fields of the JSON."""
    console, installers = Console(), _INSTALLERS.get(kind, ["conda", "pip"])
    installer = installer or installers[0]
    if installer not in installers:
        raise InputError(f"--format {kind} is for {installers[0]}'s packages, and these are {installer}'s")
    if kind == "channel" and not output:
        raise InputError("--format channel writes a folder; name it with -o")
    if kind != "channel" and output and output.exists():
        raise InputError(f"{output} exists already, and is left as it is")
    if kind != "constraints":
        _refuse_own_sources(sourced, kind)
    in_conda, asked = "conda" in installers, sourced if kind == "constraints" else [*map(_constraints_of, sourced)]
    request = resolve_request(specs, installer, machine, Target(), offline=offline, in_conda=in_conda, sourced=asked)
    spelled = [f"python={minor(request.plan.facts.python or '')}"]
    spelled += [CONDA_CHANNELS.spell(spec, request.book.names) for spec in request.specs if spec.name != "python"]
    plan, detours = request.plan, [*(each.spec for each in request.resolved.added), *request.chosen]
    if ECOSYSTEMS[installer] is CONDA_CHANNELS:  # whose channels only conda can read
        if not offline and conda_command():
            plan, detours = _solved_by_conda(request, spelled, channels)
        else:
            console.warn("with no conda to solve with, only the rules of the named packages are exported")
    content = ExportPlan(plan, request.book, request.specs, detours, request.pages, request.client, request.constraints)
    result = (
        write_channel(content, output, spelled, channels)
        if output and kind == "channel"
        else FORMATS[kind](content, channels)
    )
    unsaid = list(dict.fromkeys([*result.unsaid, *content.beyond_any_format()]))
    complete = f"unstated fix {result.environment}" if unsaid else None
    remarks = [f"Use: {result.use}", *(f"It can't {' '.join(each.split())}" for each in unsaid)]
    remarks += [f"To complete the install: {complete}"] if complete else []
    text = "" if kind == "channel" else "".join(f"# {remark}\n" for remark in remarks) + result.text
    text = without_secrets(text)
    if output and text:
        write_atomically(output, text)
    for line in [*request.notes, *remarks[0 if output else 1 :]]:
        console.say(line)
    return {"format": kind, "text": text, "use": result.use, "unsaid": unsaid, "complete": complete}


def _constraints_of(manifest: Manifest) -> Manifest:
    """The other tool is told of no index of the file's, so the plan asks none either."""
    return replace(manifest, pip=[entry for entry in manifest.pip if entry.constraint and entry.name], indexes=[])


def _refuse_own_sources(manifests: Sequence[Manifest], kind: str) -> None:
    """An export names no index, repository or address of the file's, so its tool would take a public namesake."""
    for entry in (entry for manifest in manifests for entry in manifest.pip if entry.name and entry.location):
        raise InputError(
            f"{entry.place}: --format {kind} can't say that {entry.name} comes from {entry.location}."
            " Use --format constraints, beside this file"
        )
    vendors = {urlsplit(index.base).netloc for index in sound_rulebook().cuda.indexes} if manifests else set()
    for entry, (name, address) in (each for manifest in manifests for each in manifest.index_options()):
        if address and name != "--trusted-host" and not is_public(address) and urlsplit(address).netloc not in vendors:
            raise InputError(
                f"{entry.place}: --format {kind} can't say that packages come from {address}."
                " Use --format constraints, beside this file"
            )


def _solved_by_conda(request: Planned, specs: list[str], channels: list[str]) -> tuple[Plan, list[Spec]]:
    """The plan for conda's solution, and the bounds by which the plugin has kept rules from applying to it."""
    ruled = _conda_plan(request, specs, channels, off=False)
    plain = (
        ruled
        if request.book.pypi_only & ruled.facts.packages.keys()
        else _conda_plan(request, specs, channels, off=True)
    )
    avoided = [action.match for action in plain.unmet if action.match.rule not in [m.rule for m in ruled.matches]]
    return ruled, [spec for match in avoided for spec in [*filter(ruled.facts.has, escapes(match))][:1]]


def _conda_plan(request: Planned, specs: list[str], channels: list[str], *, off: bool) -> Plan:
    conda, facts, book = conda_command() or [], request.plan.facts, request.book
    sources = ["--override-channels", *(word for channel in channels for word in ("-c", channel))]
    with scratch_folder() as folder:
        argv = [*conda, "create", "-y", "-p", str(folder / "env"), *sources, *specs]
        answer = dry_run(argv, {**as_variables(book.settings._replace(off=off)), "CONDA_SUBDIR": facts.platform})
    if not answer.solved:
        in_full = command_line(["conda", "create", "--dry-run", "-n", "x", *sources, *specs])
        raise UnstatedError(f"conda can't solve this: {answer.reason}\nTo see that in full: {in_full}")
    packages = answer.packages(book.names, {spec.name for spec in request.specs})
    return make_plan(facts._replace(packages=packages, python=packages["python"].version), book)
