"""Judging claims against the metrics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Scope, Source
from studyrunner.results.intervals import estimate
from studyrunner.results.records import ClaimResult, Estimate, Measured
from studyrunner.spec.checks.claims import EVERY, meant
from studyrunner.spec.study import Claim


def _find(metrics: Sequence[Measured], analysis: str, metric: str, where: dict[str, Any]) -> list[Measured]:
    found = [m for m in metrics if (m.analysis, m.metric) == (analysis, metric)]
    for key, wanted in where.items():
        named = meant(wanted, (m.where[key] for m in found if key in m.where))
        found = [m for m in found if m.where.get(key) in named]
    if not found:
        raise StepError(
            f"{analysis}.{metric} has no such value: its step failed or was not run, or a coordinate is wrong"
        )
    for key in {key for m in found for key in m.where} - where.keys():
        if len({m.where.get(key) for m in found}) > 1:
            raise StepError(f"{analysis}.{metric} has several values of {key}; say which")
    for measured in found:
        if measured.value is None:
            raise StepError(f"{analysis}.{metric} is undefined: {measured.reason}")
    return found


class _OneSeed(Source):
    def __init__(self, found: dict[Any, list[Measured]], seed: str) -> None:
        super().__init__()
        self.found, self.seed = found, seed

    def metric(self, analysis: str, metric: str, where: dict[str, Any]) -> np.ndarray:
        # Fixed weights have one value, which stands beside every seed of the others.
        values = np.array(
            [m.per_seed.get(self.seed, m.value) for m in self.found[analysis, metric, tuple(where.items())]]
        )
        return values[None, None] if EVERY in where.values() else values[None]


def _value(claim: Claim, metrics: Sequence[Measured]) -> Estimate:
    references = [node.value for node in claim.value.tree.walk() if node.kind == "metric"]
    try:
        found = {
            reference: _find(metrics, reference[0], reference[1], dict(reference[2]))
            for reference in references
        }
        seeds = dict.fromkeys(seed for values in found.values() for m in values for seed in m.per_seed)
        values = {seed: Scope(_OneSeed(found, seed))(claim.value) for seed in seeds}
    except StepError as error:
        return Estimate(value=None, reason=error.message)
    if any(value.size > 1 for value in values.values()):
        return Estimate(value=None, reason="the value is a vector; reduce it with mean, min, max or sum")
    return estimate({seed: value.item() for seed, value in values.items()})


def judge(name: str, claim: Claim, metrics: Sequence[Measured]) -> ClaimResult:
    result = _value(claim, metrics)
    bounds = claim.within or (claim.above, claim.below)
    low, high = -np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]

    def inside(value: float) -> bool:
        return low <= value <= high if claim.within else low < value < high

    status: Any
    if result.value is None:
        status = "undefined"
    elif result.ci is None:
        status = "provisional"
    elif all(map(inside, result.ci)):
        status = "supported"
    elif any(map(inside, result.ci)) or (result.ci[0] <= low and high <= result.ci[1]):
        status = "inconclusive"
    else:
        status = "refuted"
    return ClaimResult(
        id=name,
        text=claim.text or name,
        expression=claim.value.text,
        bounds=bounds,
        status=status,
        holds=None if result.value is None else inside(result.value),
        published=claim.published,
        headline=claim.headline,
        group=claim.group,
        **dict(result),
    )
