"""This module does one `unstated export`, from the request to the text of the file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Sequence
from urllib.parse import urlsplit

from unstated.base.console import Console, without_secrets
from unstated.base.errors import InputError, UnstatedError
from unstated.base.settings import as_variables
from unstated.base.storage import write_atomically
from unstated.facts.manifests.entries import Manifest
from unstated.facts.manifests.origins import is_public
from unstated.installers.conda.cli import CondaCli, NewEnvironment
from unstated.installers.conda_records import as_packages
from unstated.installers.failures import InstallerFailure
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

Format = Literal["uv", "constraints", "pixi", "environment", "channel"]
_INSTALLERS: dict[Format, list[str]] = {"uv": ["pip"], "constraints": ["pip"], "channel": ["conda"]}


def request_in(
    specs: Sequence[str], files: Sequence[Path], installer: str | None, machine: Machine
) -> tuple[list[str], str, list[Manifest]]:
    """Return all the specs of a request, the installer whose names they use, and the files that name sources."""
    requests, sourced = requests_in(specs, files, installer or "pip", machine)
    if len(requests) > 1 or (installer and installer not in requests):
        raise InputError("an export is for conda's packages or for pip's, and these are not all of one kind")
    [(installer, texts)] = requests.items()
    return texts, installer, sourced


def export(
    specs: Sequence[str],
    kind: Format,
    installer: str | None,
    output: Path | None,
    channels: list[str],
    machine: Machine,
    *,
    offline: bool,
    sourced: Sequence[Manifest] = (),
) -> dict[str, Any]:
    """Export the rules for these specs in another tool's format, and return the fields of the JSON report.

    The result is written to `output`, if that is given.
    """
    console = Console()
    installers = _INSTALLERS.get(kind, ["conda", "pip"])
    installer = installer or installers[0]
    if installer not in installers:
        raise InputError(f"--format {kind} is for {installers[0]}'s packages, and these are {installer}'s")
    _check_output(kind, output)
    if kind != "constraints":
        _refuse_own_sources(sourced, kind)
        sourced = [_constraints_of(manifest) for manifest in sourced]
    in_conda = "conda" in installers
    request = resolve_request(specs, installer, machine, Target(), offline=offline, in_conda=in_conda, sourced=sourced)
    spelled = [f"python={minor(request.plan.facts.python or '')}"]
    spelled += [CONDA_CHANNELS.spell(spec, request.book.names) for spec in request.specs if spec.name != "python"]
    plan = request.plan
    detours = [*(each.spec for each in request.resolved.added), *request.chosen]
    if ECOSYSTEMS[installer] is CONDA_CHANNELS:  # only conda can read its channels
        if not offline and (conda := CondaCli.find()):
            wanted = NewEnvironment(spelled, channels, plan.facts.platform, overrides_channels=True)
            plan, detours = _solved_by_conda(conda, wanted, request)
        else:
            console.warn("with no conda to solve with, only the rules of the named packages are exported")
    content = ExportPlan(plan, request.book, request.specs, detours, request.pages, request.client, request.constraints)
    if output and kind == "channel":
        result = write_channel(content, output, spelled, channels)
    else:
        result = FORMATS[kind](content, channels)
    unsaid = list(dict.fromkeys([*result.unsaid, *content.beyond_any_format()]))
    complete = f"unstated fix {result.environment}" if unsaid else None
    usage = f"Use: {result.use}"
    remarks = [f"It can't {' '.join(each.split())}" for each in unsaid]
    if complete:
        remarks.append(f"To complete the install: {complete}")
    text = ""
    if kind != "channel":
        text = without_secrets("".join(f"# {remark}\n" for remark in [usage, *remarks]) + result.text)
    if output:
        remarks.insert(0, usage)  # without an output file, the printed text shows this line
        if text:
            write_atomically(output, text)
    for line in [*request.notes, *remarks]:
        console.say(line)
    return {"format": kind, "text": text, "use": result.use, "unsaid": unsaid, "complete": complete}


def _check_output(kind: Format, output: Path | None) -> None:
    """Raise InputError if a channel has no folder to go into, or if a file would be overwritten."""
    if kind == "channel" and not output:
        raise InputError("--format channel writes a folder; name it with -o")
    if kind != "channel" and output and output.exists():
        raise InputError(f"{output} exists already, and is left as it is")


def _constraints_of(manifest: Manifest) -> Manifest:
    """Return a manifest with only its constraints.

    The other tool is told of none of the file's indexes, so the plan must not ask them either.
    """
    return replace(manifest, pip=[entry for entry in manifest.pip if entry.constraint and entry.name], indexes=[])


def _refuse_own_sources(manifests: Sequence[Manifest], kind: Format) -> None:
    """Raise InputError if a file names an index, a repository or an address of its own.

    An export can't name those, so the other tool would take a public package of the same name.
    """
    located = [entry for manifest in manifests for entry in manifest.pip if entry.name and entry.location]
    if located:
        entry = located[0]
        raise InputError(
            f"{entry.place}: --format {kind} can't say that {entry.name} comes from {entry.location}."
            " Use --format constraints, beside this file"
        )
    vendors = {urlsplit(index.base).netloc for index in sound_rulebook().cuda.indexes} if manifests else set()
    options = [each for manifest in manifests for each in manifest.index_options()]
    for entry, (name, address) in options:
        if address and name != "--trusted-host" and not is_public(address) and urlsplit(address).netloc not in vendors:
            raise InputError(
                f"{entry.place}: --format {kind} can't say that packages come from {address}."
                " Use --format constraints, beside this file"
            )


def _solved_by_conda(conda: CondaCli, wanted: NewEnvironment, request: Planned) -> tuple[Plan, list[Spec]]:
    """Return the plan for conda's solution, and the bounds that avoid releases which would otherwise trigger a rule.

    The bounds are found by comparing conda's solutions with and without the plugin.
    """
    ruled = _conda_plan(conda, wanted, request, off=False)
    if request.book.pypi_only & ruled.facts.packages.keys():  # without the plugin, conda has no such package
        plain = ruled
    else:
        plain = _conda_plan(conda, wanted, request, off=True)
    applying = [match.rule for match in ruled.matches]
    bounds: list[Spec] = []
    for action in plain.unmet:
        if action.match.rule not in applying:
            bounds += [spec for spec in escapes(action.match) if ruled.facts.has(spec)][:1]
    return ruled, bounds


def _conda_plan(conda: CondaCli, wanted: NewEnvironment, request: Planned, *, off: bool) -> Plan:
    """Return the plan for the environment that conda would create, with our plugin on or `off`."""
    book = request.book
    try:
        transaction = conda.solve_create(wanted, as_variables(book.settings._replace(off=off)))
    except InstallerFailure as error:
        raise UnstatedError(f"conda can't solve this: {error}\nTo see that in full: {wanted.command}") from None
    packages = as_packages(transaction.linked, book.names, {spec.name for spec in request.specs})
    return make_plan(request.plan.facts._replace(packages=packages, python=packages["python"].version), book)
