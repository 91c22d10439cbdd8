"""This module puts the parts of a rule into words, for `unstated explain` and `unstated plan`."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

from unstated.model.rule_json import as_json
from unstated.model.rules import BuildSettings, Download, Rule, Shim, Step
from unstated.model.shell import typed

_CONDITIONS = {
    "origin": "it is installed from {}",
    "platform": "the platform is {}",
    "python": "Python is {}",
    "present": "the environment has {}",
    "absent": "the environment lacks {}",
    "host": "the machine has {}",
    "in_conda": "the environment is{} conda's",
    "requested": "it is{} asked for by name",
    "gpu": "a GPU is{} at hand",
}
_SENTENCES = {
    "requires": "It adds {}.",
    "constrains": "It keeps {}, where that is installed.",
    "needs": "It needs {} on the machine.",
    "conflicts": "It can't be installed beside {}.",
    "covers": "It stands in for {}, and its files win.",
    "build": "Its source build {}.",
    "step": "After the install, the step is: {}",
    "check": "That step is checked with: {}",
    "shim": "A shim acts {}.",
    "offers": "It offers {}",
    "error": "Without the rule you would see: {}",
    "source": "It is reported at {}",
}


class Detail(NamedTuple):
    """A detail is one part of a rule in words, with a label that says which part."""

    label: str
    text: str


def sentences(rule: Rule, platform: str) -> Iterator[str]:
    """Yield all that a rule says, as sentences. Its commands are quoted for the platform."""
    table = as_json(rule)
    conditions = [
        _CONDITIONS[key].format({"True": "", "False": " not"}.get(text, text)) for key, text in _listed(**table["when"])
    ]
    if conditions:
        yield f"It applies when {' and '.join(conditions)}."
    details = _listed(**{key: table[key] for key in ("requires", "constrains", "needs", "conflicts", "covers")})
    if rule.build:
        details += build_details(rule.build)
    for step in rule.steps:
        details += step_details(step, platform)
    details += map(shim_detail, rule.shims)
    if rule.download:
        details.append(download_detail(rule.download, platform))
    details += _listed(error=rule.error, source=rule.source)
    for detail in details:
        yield _SENTENCES[detail.label].format(detail.text)


def build_details(build: BuildSettings) -> list[Detail]:
    """Describe what a source build is given."""
    variables = [f"{name}={value}" for name, value in build.env.items()]
    parts = {"gets": build.requires, "is done against": build.against, "needs": build.needs, "sets": variables}
    return [Detail("build", f"{verb} {text}") for verb, text in _listed(**parts)]


def step_details(step: Step, platform: str) -> list[Detail]:
    """Describe a step's command and the step's check."""
    return _listed(step=f"{step.title}: {typed(step.run, platform)}".lstrip(": "), check=typed(step.check, platform))


def shim_detail(shim: Shim) -> Detail:
    """Describe what a shim does at import."""
    module = shim.before or shim.after
    moment = "after" if shim.after else "before"
    event = f"`import {module}`" if module else "its import"
    deeds = _listed(loads=" ".join(shim.preload), runs=shim.file and shim.file.name)
    return Detail("shim", f"{moment} {event}, {', '.join(f'{verb} {what}' for verb, what in deeds)}")


def download_detail(download: Download, platform: str) -> Detail:
    """Describe an optional download."""
    return Detail("offers", f"{download.what}: {typed(download.run, platform)}")


def _listed(**fields: Any) -> list[Detail]:
    """Return a detail for each field that is set. False counts as set."""
    return [
        Detail(key, ", ".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value))
        for key, value in fields.items()
        if value or value is False
    ]
