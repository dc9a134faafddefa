"""Causal evidence: what happens when a hypothesis's intermediates are swapped or erased inside the model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from studyrunner.analyses.sampling.folds import TEST, VALIDATION
from studyrunner.analyses.sampling.predictors import prediction
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.statistics.probes import Targets, moments_of, recent_inputs
from studyrunner.analyses.statistics.ridge import STRONG_RIDGE, Fit, best, fit
from studyrunner.analyses.verdict.behaviour import WINDOWS, agreement, size, swapped_prediction
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.systems.counterfactuals import next_observation

RANDOM_SUBSPACES = 3
POSITIONS = {VALIDATION: 3000, TEST: 12_000}  # in each edited pass, at most: choosing takes many passes


@dataclass(frozen=True)
class Subspace:
    """Where a site holds the intermediates: a probe that reads them, and directions (position,
    intermediate, unit) that write them."""

    site: str
    read: Fit
    write: Tensor

    def shift(self, samples: Samples, donors: Tensor | None) -> Tensor:
        """What to add to the site to give each sample its donor's intermediates or, without donors, their mean."""
        held = self.read(samples.site(self.site))
        return torch.einsum(
            "ntk,tkw->ntw", (self.read.y_mean if donors is None else held[donors]) - held, self.write
        )


def _subspaces(samples: Samples, site: str, own: Tensor, others: Tensor) -> tuple[Subspace, Subspace]:
    """Two ways to write. The first regresses the site on the intermediates together with the `others`, so
    that an edit leaves those as they were. The second is the smallest edit that changes what is read."""
    states = samples.site(site)
    forward = moments_of(samples, states, own)
    backward = fit(moments_of(samples, torch.cat([own, others], 2), states), among=[1e-7])
    firm = fit(forward, among=STRONG_RIDGE)
    return Subspace(site, fit(forward), backward.weights[:, : own.shape[2]]), Subspace(
        site, firm, torch.linalg.pinv(firm.weights.nan_to_num(), rtol=1e-3)
    )


class _Fold:
    """Some samples of one fold, each with a donor from another trajectory."""

    def __init__(self, samples: Samples, fold: int, hypothesis: Hypothesis) -> None:
        self.samples = samples = samples.only(fold, min(WINDOWS, max(48, POSITIONS[fold] // samples.context)))
        self.donors = torch.arange(len(samples)).roll(len(samples) // 2)
        self.counts = samples.mask[:, -1] & samples.mask[self.donors, -1]
        expected = _expected(samples, hypothesis, self.donors)
        self.expected = None if expected is None else expected[self.counts, -1]
        if self.expected is not None and not size(self.expected) > 0:
            self.expected = None

    def effect(self, site: str, shift: Tensor) -> Tensor:
        edited = self.samples.predict(
            {site: lambda part, value: value + shift[part] * self.samples.complete[part, :, None]}
        )
        return (edited - self.samples.pred)[self.counts, -1]

    def interchange(self, effect: Tensor) -> float:
        return (
            math.nan
            if self.expected is None
            else agreement(size(effect - self.expected), size(self.expected))
        )

    def relative(self, effect: Tensor) -> float:
        """An effect's size, against the expected one or else the model's own error."""
        samples = self.samples
        scale = (
            size(self.expected)
            if self.expected is not None
            else size((samples.pred - samples.target)[self.counts, -1])
        )
        return size(effect) / scale if scale else math.nan


def _expected(samples: Samples, hypothesis: Hypothesis, donors: Tensor) -> Tensor | None:
    """How the prediction should change: as the hypothesis says or, if it has no formula and its
    intermediates depend on the parameters alone, as the system would under the donor's parameters."""
    data = samples.data
    if (swapped := swapped_prediction(samples, hypothesis, donors)) is not None:
        own = prediction(hypothesis, samples.world.within(hypothesis.local), swapped.shape[2])
        return (swapped - own).expand_as(samples.target)
    sources = hypothesis.sources(data.system)
    if (
        sources & {"t", "step", "obs", *data.series}
        or not data.system.steps_from_state
        or (data.system.tokens and data.system.state)
    ):
        return None
    theirs = {
        name: value[samples.rows[donors.numpy()], None]
        for name, value in data.constants.items()
        if name in sources
    }
    worlds = [
        torch.from_numpy(next_observation(data, samples.rows, samples.steps[:, -1:], changes))
        for changes in (theirs, {})
    ]
    return worlds[0] - worlds[1]


def causal_evidence(
    samples: Samples, targets: Targets, label: str, hypothesis: Hypothesis, sites: Sequence[str]
) -> dict[str, float]:
    """The site is chosen on one fold and tested on another. Empty if the intermediates are just the inputs."""
    inputs = recent_inputs(samples, 2)
    beyond = fit(moments_of(samples, inputs, targets.values)).r2[0].nanmean(0) < 0.999
    columns = [column for column in targets.independent(label) if beyond[column]]
    if not columns:
        return {}
    own = targets.values[..., columns]
    others = inputs
    for rival in (name for name in targets.columns if name != label):
        more = torch.cat([others, targets.values[..., targets.independent(rival)]], 2)
        # A rival that all but determines these intermediates cannot be held fixed while they change.
        if fit(moments_of(samples, more, own)).r2[0].nanmean(0).nan_to_num(0).max() < 0.95:
            others = more
    choosing, scoring = (_Fold(samples, fold, hypothesis) for fold in (VALIDATION, TEST))
    if not (choosing.counts.any() and scoring.counts.any()):
        return {}
    pairs = [_subspaces(samples, site, own, others) for site in sites]
    rng = samples.subject.rng("random subspaces")

    def test(name: str, subspaces: list[Subspace], swap: bool) -> dict[str, float]:
        def score(fold: _Fold, subspace: Subspace, turn: Tensor | None = None) -> float:
            shift = subspace.shift(fold.samples, fold.donors if swap else None)
            effect = fold.effect(subspace.site, shift if turn is None else shift @ turn)
            return fold.interchange(effect) if swap else fold.relative(effect)

        chosen = subspaces[best(torch.tensor([score(choosing, subspace) for subspace in subspaces]))]
        square = (RANDOM_SUBSPACES, *[chosen.write.shape[2]] * 2)
        turns = torch.linalg.qr(torch.from_numpy(rng.standard_normal(square))).Q
        return {
            name: score(scoring, chosen),
            f"{name}_control": sum(score(scoring, chosen, turn) for turn in turns) / len(turns),
        }

    found = test("erasure", [careful for careful, _ in pairs], swap=False)
    if choosing.expected is not None:
        found |= test("interchange", [subspace for pair in pairs for subspace in pair], swap=True)
    return {name: value for name, value in found.items() if math.isfinite(value)}
