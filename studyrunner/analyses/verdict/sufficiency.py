"""For a hypothesis without a formula: do its intermediates account for the model's predictions?"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from studyrunner.analyses.sampling.derivatives import last_predictions
from studyrunner.analyses.sampling.folds import FIT
from studyrunner.analyses.sampling.predictors import Predictor
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.verdict.agreement import agreement, size
from studyrunner.analyses.verdict.perturbation import (
    last_counted,
    perturbed,
    possible,
    typical_steps,
    windows_of,
)
from studyrunner.analyses.verdict.plain_accounts import beyond_linear_filter
from studyrunner.expr.functions import entries
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.variants import Variant

WINDOWS = 600  # to fit on, and as many to score on
REWEIGHTINGS = 4
ROWS_A_TERM = 5  # with fewer, the products are left out


@dataclass(frozen=True)
class _Rows:
    """The last two inputs, the intermediates, and what is to be explained from them: each (row, column)."""

    inputs: Tensor
    held: Tensor
    target: Tensor

    def terms(self, centre: _Rows, products: bool) -> Tensor:
        inputs, held = self.inputs - centre.inputs.mean(0), self.held - centre.held.median(0).values
        crossed = (inputs[:, :, None] * held[:, None]).flatten(1)
        return torch.cat([inputs, held, crossed] if products else [inputs, held], 1)


def _rows(samples: Samples, hypothesis: Variant[Hypothesis]) -> tuple[_Rows, _Rows]:
    """Rows for the model's predictions and, on the data alone, for the truth.

    Unless the hypothesis infers something, half of the model's rows come from perturbed inputs.
    """
    predictor, network = Predictor(samples, hypothesis), samples.subject.network
    on = windows_of(samples, max(samples.context, predictor.lookback + 1))
    parts = []
    for obs in [on] if predictor.inferred else [on, perturbed(samples, on)]:
        held = entries(torch, *predictor(obs, last=True).intermediates.values())[:, -1]
        kept = slice(None) if obs is on else possible(samples, held)
        held, seen = held[kept].nan_to_num(0, 0, 0), obs[kept, -samples.context :]
        parts.append((network.visible(seen)[:, -2:].flatten(1), held, last_predictions(network, seen)))
    model = _Rows(*(torch.cat(same) for same in zip(*parts, strict=True)))
    return model, _Rows(parts[0][0], parts[0][1], samples.target[:, -1])


def _miss(x: Tensor, y: Tensor, new_x: Tensor, new_y: Tensor) -> float:
    """The typical error on new rows of an affine map, fitted under Cauchy weights so that outliers do not sway it."""
    varies = x.std(0, correction=0) > 1e-12 * x.abs().amax(0)
    x, new_x = (functional.pad(part[:, varies], (1, 0), value=1) for part in (x, new_x))
    scale, weights = x.square().mean(0).sqrt(), torch.ones(len(x), 1, dtype=x.dtype)
    for _ in range(REWEIGHTINGS):
        solution = torch.linalg.lstsq(x / scale * weights, y * weights, driver="gelsd").solution
        lengths = (y - x / scale @ solution).norm(dim=1, keepdim=True)
        weights = (1 + (lengths / (3 * lengths.median() + 1e-300)).square()).rsqrt()
    return size(new_y - new_x / scale @ solution)


def _explained(known: _Rows, new: _Rows, units: Tensor) -> float:
    y, new_y = (((rows.target - known.target.mean(0)) / units).nan_to_num(0, 0, 0) for rows in (known, new))
    products = len(y) >= ROWS_A_TERM * (known.inputs.shape[1] + 1) * (known.held.shape[1] + 1)
    x, new_x = (rows.terms(known, products) for rows in (known, new))
    width = known.inputs.shape[1]
    return agreement(_miss(x, y, new_x, new_y), _miss(x[:, :width], y, new_x[:, :width], new_y))


@torch.no_grad()
def sufficiency(samples: Samples, hypothesis: Variant[Hypothesis]) -> float:
    """The share that the intermediates explain of what the model adds to a linear filter of its last two inputs.

    They are given the simplest formula: affine in them, with coefficients that are affine in those inputs.
    They do not answer for the model's own error, where they explain the truth that it is near to.
    """
    folds = [
        last_counted(samples, among, WINDOWS, last=True)
        for among in (samples.folds == FIT, samples.folds != FIT)
    ]
    (model, truth), (new_model, new_truth) = (_rows(fold, hypothesis) for fold in folds)
    units = typical_steps(folds[1])[1]
    score = _explained(model, new_model, units)
    added = size(beyond_linear_filter(new_truth.target, new_truth.inputs) / units)
    error = size((new_model.target[: len(new_truth.target)] - new_truth.target) / units)
    is_accurate = error < added / 2 and score >= 1 - 2 * error / added
    return max(score, _explained(truth, new_truth, units)) if is_accurate else score
