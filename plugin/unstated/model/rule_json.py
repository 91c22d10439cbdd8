"""This module writes a rule as JSON.

The keys are released, and a proof's fingerprint hashes them, so they stay when a field is renamed.
"""

from __future__ import annotations

from typing import Any, Iterable

from unstated.model.rules import BuildSettings, Conditions, CudaParts, Proof, Rule, Shim, Step


def as_json(rule: Rule) -> dict[str, Any]:
    """Return the rule as a table, under the keys that a rule file uses."""
    return dict(
        id=rule.id,
        package=rule.package,
        why=rule.why,
        source=rule.source,
        versions=rule.versions,
        error=rule.error,
        when=_conditions(rule.when),
        **_lists(requires=rule.requires, constrains=rule.constrains, needs=rule.needs),
        **_lists(conflicts=rule.conflicts, covers=rule.covers, urls=rule.urls),
        build=rule.build and _build(rule.build),
        steps=[*map(_step, rule.steps)],
        shims=[*map(_shim, rule.shims)],
        download=rule.download and {"what": rule.download.what, "run": list(rule.download.run)},
        proof=rule.proof and _proof(rule.proof),
        soft=rule.soft,
        partial=rule.partial,
        file=str(rule.file),
        inferred=rule.inferred,
        derived=rule.derived,
    )


def _conditions(when: Conditions) -> dict[str, Any]:
    lists = _lists(origin=when.origin, platform=when.platform, present=when.present, absent=when.absent, host=when.host)
    return dict(lists, python=when.python, in_conda=when.in_conda, requested=when.requested, gpu=when.gpu)


def _build(build: BuildSettings) -> dict[str, Any]:
    lists = _lists(requires=build.requires, against=build.against, needs=build.needs, check=build.check)
    return dict(lists, env=dict(build.env), memory_per_job=build.memory_per_job, cuda=_cuda(build.cuda))


def _step(step: Step) -> dict[str, Any]:
    lists = _lists(run=step.run, check=step.check, against=step.against, outputs=step.outputs)
    return dict(lists, title=step.title, by_hand=step.by_hand, env=step.env, cache=step.cache, cuda=_cuda(step.cuda))


def _shim(shim: Shim) -> dict[str, Any]:
    file = shim.file and str(shim.file)
    return dict(_lists(preload=shim.preload), before=shim.before, after=shim.after, file=file, cuda=shim.cuda)


def _proof(proof: Proof) -> dict[str, Any]:
    lists = _lists(install=proof.install, before=proof.before, skip=proof.skip)
    where = {"python": proof.python, "installer": proof.installer, "only_on": proof.only_on, "env": dict(proof.env)}
    return dict(lists, **where, check=proof.check, refused=proof.refused, edges=proof.edges)


def _cuda(parts: CudaParts | None) -> dict[str, Any] | None:
    return {"on": dict(parts.on), "off": dict(parts.off)} if parts else None


def _lists(**fields: Iterable[object]) -> dict[str, list[str]]:
    return {key: [*map(str, values)] for key, values in fields.items()}
