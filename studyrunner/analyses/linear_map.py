"""The equivalent linear map (Golden 2025), always beside the true Jacobian."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.errors import StepError
from studyrunner.expr.functions import describe
from studyrunner.results.findings import Findings
from studyrunner.spec.analyses import LinearMap
from studyrunner.spec.hypotheses import Hypothesis

CHECKED_SAMPLES = 100  # in the curve `rebuilt`


def isotropic(maps: Tensor) -> Tensor:
    """trace / size (...), of matrices (..., output, feature): how much each scales its input."""
    return maps.diagonal(dim1=-2, dim2=-1).mean(-1)


def rotation_score(maps: Tensor) -> Tensor:
    """The antisymmetric part's share of what is left without the isotropic part; for 2 x 2, a² / (a² + g₁² + g₂²)."""
    rest = maps - isotropic(maps)[..., None, None] * torch.eye(maps.shape[-1])
    return ((maps - maps.mT) / 2).square().sum((-2, -1)) / rest.square().sum((-2, -1))


def hypothesis_maps(samples: Samples, hypothesis: Hypothesis) -> Tensor:
    """(sample, lag, output, feature), with zeros for the lags that it does not use."""
    fitted, size = samples.fitted(hypothesis), samples.obs.shape[2]
    values = fitted.on_data(samples)
    maps = samples.obs.new_zeros(len(samples), max(samples.context, len(hypothesis.linear_map)), size, size)
    for lag, expr in enumerate(fitted.algorithm.linear_map):
        if (value := values(expr)).ndim == 2:
            value = value[..., None, None] * torch.eye(size)
        if value.shape[2:] != (size, size):
            raise StepError(
                f"a lag's map must be a {size} x {size} matrix or a scalar, not {describe(value)}", expr.text
            )
        maps[:, lag] = value[:, 0]
    return maps


def distance(maps: Tensor, reference: Tensor) -> Tensor:
    """‖J - H‖ / ‖H‖ over all lags (sample), for maps J and a reference H that are (sample, lag, output, feature)."""
    padded = torch.nn.functional.pad(maps, (0, 0, 0, 0, 0, reference.shape[1] - maps.shape[1]))
    return (padded - reference).flatten(1).norm(dim=1) / reference.flatten(1).norm(dim=1)


def analyse(subject: Subject, options: LinearMap) -> Findings:
    """The metrics of the frozen map and of the true Jacobian, with their weights by lag as curves."""
    findings, samples = Findings(), subject.samples(options)
    keep, terms = samples.mask[:, 0], samples.terms
    maps, true, output = terms.maps[keep], samples.jacobians[keep], terms.output[keep]
    content = (maps @ samples.obs[keep].flip(1)[..., None])[..., 0]
    rebuilt = content.sum(1) + terms.positional[keep] + terms.bias[keep]
    findings.add("reconstruction_error", (rebuilt - output).norm() / output.norm())
    for name in ("positional", "bias"):
        findings.add(f"{name}_share", np.median(getattr(terms, name)[keep].norm(dim=1) / output.norm(dim=1)))
    findings.curve("rebuilt", output[:CHECKED_SAMPLES], rebuilt[:CHECKED_SAMPLES])
    _by_lag(findings, maps, true)
    for hypothesis in subject.hypotheses:
        reference = hypothesis_maps(samples, hypothesis.spec)[keep]
        findings.add("distance", np.median(distance(maps, reference)), **about(hypothesis))
        findings.add("jacobian_distance", np.median(distance(true, reference)), **about(hypothesis))
        weights = isotropic(reference).mean(0)[: samples.context]
        findings.curve("hypothesis", np.arange(samples.context), weights, **about(hypothesis))
    if maps.shape[-1] > 1:
        _newest_matrices(findings, maps.mean(0), true.mean(0), samples.data.features)
    return findings


def _by_lag(findings: Findings, maps: Tensor, true: Tensor) -> None:
    frozen, jacobian, scores = isotropic(maps), isotropic(true), np.median(rotation_score(maps), 0)
    lags = np.arange(len(scores))
    no_rotation = "the map is a multiple of the identity, with nothing left to rotate"
    for lag, score in enumerate(scores):
        findings.add("isotropic", frozen[:, lag].mean(), lag=lag)
        findings.add("jacobian_isotropic", jacobian[:, lag].mean(), lag=lag)
        findings.add("rotation_score", score, no_rotation, lag=lag)
    findings.curve("frozen", lags, frozen.mean(0), *np.quantile(frozen, [0.25, 0.75], axis=0))
    findings.curve("jacobian", lags, jacobian.mean(0))
    if len(lags) == 2:  # each window's weights are then a point in a plane
        findings.curve("frozen_pairs", frozen[:, 1], frozen[:, 0])
        findings.curve("jacobian_pairs", jacobian[:, 1], jacobian[:, 0])


def _newest_matrices(findings: Findings, maps: Tensor, true: Tensor, features: list[str]) -> None:
    lags = min(2, len(maps))
    findings.grid(
        "blocks",
        torch.cat([part[:lags].transpose(0, 1).flatten(1) for part in (maps, true)]),
        [f"{kind} {name}" for kind in ("frozen", "true") for name in features],
        [f"{name}, lag {lag}" for lag in range(lags) for name in features],
    )
