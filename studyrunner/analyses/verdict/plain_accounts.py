"""Judging a hypothesis's predictions on what they add to the plainest account of the model.

At a small time step nearly all of a prediction is a straight line through the last two points, which every
force law shares. So a miss is measured against the part that is the hypothesis's own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from studyrunner.analyses.verdict.agreement import agreement, winsorised

ROUNDING = 1e-9  # of a feature's spread
NEGLIGIBLE = 0.05  # an addition below this share of what the truth adds is none
MODEL_ERROR = (
    0.1  # of the addition: what an accurate model may miss without its counting against a hypothesis
)
ROUGH = 1.25 * MODEL_ERROR  # a model that errs by more is not accurate
MANY_INPUTS = 64
# (values (sample, column), which samples to keep) -> what a linear filter leaves of those
SubsetFilter = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Predictions:
    """One output's values on each sample: the model's, the hypothesis's and the true next observation."""

    model: Tensor
    hypothesis: Tensor
    truth: Tensor


@dataclass(frozen=True)
class PredictionEvidence:
    """The verdict's metrics of the same names, for one output."""

    prediction: float
    overlooked: float
    overlooked_limit: float
    beyond_linear: float
    true_law: float


def _typical(values: Tensor) -> float:
    return float(winsorised(values).abs().mean())


def _rms(values: Tensor) -> float:
    return float(winsorised(values).square().mean().sqrt())


def addition(own: Tensor, truth: Tensor, extrapolations: list[Tensor]) -> Tensor:
    """What the predictions `own` add, on each sample, to the nearest of a constant and the `extrapolations`.

    Predictions that are one of these accounts add nothing to it, and answer for what the truth adds.
    """
    rounding = ROUNDING * _typical(truth - truth.mean()) + 1e-13 * _typical(truth)
    pairs = [(own - own.median(), truth - truth.median())]
    pairs += [(own - account, truth - account) for account in extrapolations]
    parts = [added if _typical(added) > NEGLIGIBLE * _typical(true) else true for added, true in pairs]
    return min((part for part in parts if _typical(part) > rounding), key=_typical, default=parts[0])


def _covariance(a: Tensor, b: Tensor) -> float:
    """The mean product of two vectors' entries, less two standard errors, and at least 0."""
    products = winsorised(a) * winsorised(b)
    return max(0.0, float(products.mean() - 2 * products.std(correction=0) / math.sqrt(len(products))))


def _shared(a: Tensor, b: Tensor) -> float:
    """The size of a part that two vectors have in common. Independent noise in either one drops out."""
    return min(math.sqrt(_covariance(a, b)), _rms(a), _rms(b))


def _along(miss: Tensor, part: Tensor) -> float:
    """The size of the miss's component along a part of the prediction: that part's being too strong or weak."""
    length = _rms(part)
    return abs(float((winsorised(miss) * winsorised(part)).mean())) / length if length else 0.0


def _basis(inputs: Tensor) -> Tensor:
    """Orthonormal columns (sample, direction) that span the centred inputs (sample, entry)."""
    centred = inputs - inputs.mean(0)
    standard = centred / centred.std(0, correction=0).clamp(min=1e-300)
    axes, strengths, _ = torch.linalg.svd(standard, full_matrices=False)
    return axes[:, strengths > ROUNDING * strengths[0]]


def beyond_linear_filter(values: Tensor, inputs: Tensor) -> Tensor:
    """What is left of values (sample, column) after the best affine function of inputs (sample, entry)."""
    basis, values = _basis(inputs), values - values.mean(0)
    return values - basis @ (basis.T @ values)


def filter_on_subsets(inputs: Tensor) -> SubsetFilter:
    """`beyond_linear_filter` of these inputs (sample, entry), for any values and any of the samples.

    Many inputs are decomposed only once. Leaving a sample out is then the same as giving it a term of its own.
    """
    if inputs.shape[1] <= MANY_INPUTS:
        return lambda values, keep: beyond_linear_filter(values[keep], inputs[keep])
    basis = _basis(inputs)
    rest = torch.eye(len(inputs), dtype=inputs.dtype) - 1 / len(inputs) - basis @ basis.T

    def beyond(values: Tensor, keep: Tensor) -> Tensor:
        left = rest @ torch.where(keep[:, None], values - values[keep].mean(0), 0)
        own_terms = rest[~keep]
        inverse = torch.linalg.pinv(own_terms[:, ~keep], atol=ROUNDING, hermitian=True)
        return (left - own_terms.T @ (inverse @ left[~keep]))[keep]

    return beyond


def judge_predictions(
    values: Predictions, extrapolations: list[Tensor], beyond_filter: SubsetFilter
) -> PredictionEvidence:
    """Hold a hypothesis against the model on one output. `beyond_filter` takes out what is linear in the inputs."""
    added = addition(values.hypothesis, values.truth, extrapolations)
    scale, spread = _rms(added), _rms(values.truth - values.truth.mean())
    if not scale:
        return PredictionEvidence(*[math.nan] * 5)
    miss, true_miss = values.model - values.hypothesis, values.truth - values.hypothesis
    is_rough = _rms(values.model - values.truth) > ROUGH * scale

    # A miss that the truth shares is something that the model has learned, and the hypothesis lacks.
    learned = _covariance(miss, true_miss) / _rms(true_miss) if _rms(true_miss) > ROUNDING * scale else 0
    overlooked = max(learned, _along(miss, added) - MODEL_ERROR * scale)
    # A discrete rule is right only to leading order, and its next order grows with the size of the first.
    limit = min(0.15, 0.05 + 0.25 * scale / spread) if spread else 0.15

    columns = torch.stack([values.model, values.hypothesis, values.truth], 1)
    # Wild samples would bend the filter, and so spread over all the others.
    tame = torch.stack([part == winsorised(part) for part in (added, miss, true_miss)]).all(0)
    model, own, truth = beyond_filter(columns, tame).T
    curved = max(_rms(own), _shared(model, truth), NEGLIGIBLE * scale)
    curved_miss = max(_shared(model - own, truth - own), _along(model - own, own) if is_rough else 0)
    return PredictionEvidence(
        prediction=agreement(_typical(miss), _typical(added)),
        overlooked=overlooked / scale,
        overlooked_limit=limit,
        beyond_linear=agreement(curved_miss, curved),
        true_law=agreement(_typical(true_miss), _typical(added)),
    )
