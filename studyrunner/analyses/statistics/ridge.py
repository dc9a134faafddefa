"""Ridge regression (Hoerl and Kennard 1970) and CCA (Hotelling 1936) for every position at once, from moments.

The weights are β = (Σxx + λI)⁻¹ Σxy. In the eigenbasis of Σxx that is a division, so one decomposition serves
every λ and every target, and the error on another fold follows from that fold's Σxx, Σxy and Σyy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from studyrunner.analyses.statistics.moments import Covariances, Moments, outer

STRENGTHS = (1e-10, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 1e3)  # λ, on standardised features


@dataclass(frozen=True)
class HeldOut:
    """Fit on the first fold, choose the best of `strengths` on the second, and score on the third.

    With `across_positions`, one probe serves all positions.
    """

    strengths: Sequence[float] = STRENGTHS
    across_positions: bool = False

    def folds(self, moments: Moments) -> Moments:
        """The sums to fit, choose and score with."""
        return moments

    def penalty(self, variance: Tensor, n: Tensor) -> tuple[Tensor, Tensor]:
        """The factor (position, feature) that scales each feature, and the candidates for λ (strength, 1, 1)."""
        strengths = torch.tensor(self.strengths, dtype=torch.float64)
        return variance.clamp(min=1e-300).rsqrt(), strengths[:, None, None]


@dataclass(frozen=True)
class InSample:
    """Fit and score on all folds together, with scikit-learn's `alpha` on the raw features; 0 is least squares."""

    alpha: float
    across_positions: bool = False

    def folds(self, moments: Moments) -> Moments:
        """The sums to fit, choose and score with."""
        return moments.pooled()

    def penalty(self, variance: Tensor, n: Tensor) -> tuple[Tensor, Tensor]:
        """The factor (position, feature) that scales each feature, and λ (1, position or 1, 1)."""
        if not self.alpha:  # least squares is the same at any scale, and steadier on standardised features
            return HeldOut(STRENGTHS[:1]).penalty(variance, n)
        return torch.ones_like(variance), self.alpha / n[None, :, None]


Protocol = HeldOut | InSample
HELD_OUT = HeldOut()
# Random networks hold almost any smooth function of a few inputs, but faintly. A probe held to these
# strengths reads only what is there at a size that later layers could use.
STRONG_RIDGE = HeldOut(STRENGTHS[5:])


@dataclass(frozen=True)
class Fit:
    """`weights` are (position, feature, target). `residual` and `total` are mean squares (validation or test,
    position, target), NaN where the target is constant or has too few samples."""

    weights: Tensor
    x_mean: Tensor
    y_mean: Tensor
    residual: Tensor
    total: Tensor

    @property
    def r2(self) -> Tensor:
        """R² (validation or test, position, target)."""
        return 1 - self.residual / self.total

    @property
    def explained(self) -> Tensor:
        """The share of all targets' summed variance, (validation or test, position)."""
        return 1 - self.residual.nansum(-1) / self.total.nansum(-1)

    def split(self, widths: list[int]) -> list[Fit]:
        """One fit for each run of targets."""
        parts = (part.split(widths, -1) for part in (self.weights, self.y_mean, self.residual, self.total))
        return [Fit(weights, self.x_mean, *rest) for weights, *rest in zip(*parts, strict=True)]

    def __call__(self, x: Tensor) -> Tensor:
        """The predictions (sample, position, target) from features (sample, position, feature)."""
        return torch.einsum("ntw,twk->ntk", x - self.x_mean, self.weights) + self.y_mean


def fit(moments: Moments, protocol: Protocol = HELD_OUT) -> Fit:
    """A probe for each position and target, at the strength that does best on the validation fold.

    Above degree 1, each target is the mix of its powers that the features predict best (the first
    canonical pair), chosen on the fitting fold.
    """
    data = protocol.folds(moments).covariances()
    scale, strengths = protocol.penalty(data.sigma_xx[0].diagonal(dim1=1, dim2=2), data.n[0])
    scale = data.x_varies * scale
    eigenvalues, eigenvectors = torch.linalg.eigh(
        (data.sigma_xx[0] * outer(scale, scale)).nan_to_num(0, 0, 0)
    )
    basis = scale[..., None] * eigenvectors
    shrink = 1 / (eigenvalues.clamp(min=0) + strengths)  # (strength, position, direction)
    sigma_xx = basis.mT @ data.sigma_xx @ basis
    sigma_xy, sigma_yy, variance_y = _one_value_for_each_target(data, basis, shrink)

    beta = shrink[..., None] * sigma_xy[:, 0]  # (strength, position, direction, target)
    residual = torch.stack(
        [
            sigma_yy[:, fold] + (beta * (sigma_xx[fold] @ beta - 2 * sigma_xy[:, fold])).sum(2)
            for fold in (1, 2)
        ],
        1,
    )
    total = variance_y[:, 1:].expand_as(residual)
    chosen = (residual[:, 0] / total[:, 0]).nan_to_num(torch.inf).argmin(0)[None, None]
    residual, total = (
        torch.where(data.y_usable, part.take_along_dim(chosen, 0)[0], torch.nan) for part in (residual, total)
    )
    weights = basis @ beta.take_along_dim(chosen.transpose(1, 2), 0)[0]
    return Fit(weights, data.mu_x, data.mu_y, residual.clamp(min=0), total)


def _one_value_for_each_target(
    data: Covariances, basis: Tensor, shrink: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Σxy in the eigenbasis, Σyy and the targets' own variance, with each target's powers mixed into one value.
    All gain a first axis for the strength, on which the mix depends."""
    degree = data.sigma_yy.shape[-1]
    sigma_xy = (basis.mT @ data.sigma_xy).unflatten(3, (-1, degree))
    if degree == 1:
        return sigma_xy[None, ..., 0], data.sigma_yy[None, ..., 0, 0], data.variance_y[None, ..., 0, 0]
    mix = _canonical(sigma_xy[0], data.variance_y[0], shrink)
    sigma_yy, variance_y = (
        torch.einsum("ftkde,atkd,atke->aftk", part, mix, mix) for part in (data.sigma_yy, data.variance_y)
    )
    return torch.einsum("ftwkd,atkd->aftwk", sigma_xy, mix), sigma_yy, variance_y


def _canonical(sigma_xy: Tensor, sigma_yy: Tensor, shrink: Tensor) -> Tensor:
    """The mix a (strength, position, target, power) that maximises aᵀ Σyx (Σxx + λ)⁻¹ Σxy a / aᵀ Σyy a."""
    values, vectors = torch.linalg.eigh(sigma_yy.nan_to_num(0, 0, 0))
    inverse_roots = torch.where(values > 1e-10 * values[..., -1:], values.clamp(min=1e-300).rsqrt(), 0)
    whiten = vectors * inverse_roots[..., None, :]
    white = torch.einsum("twkd,tkde->twke", sigma_xy, whiten)
    predictable = torch.einsum("atw,twkde->atkde", shrink, outer(white, white))
    return (whiten @ torch.linalg.eigh(predictable.nan_to_num(0, 0, 0)).eigenvectors[..., -1:])[..., 0]


def best(scores: Tensor) -> int:
    """The index of the highest score; undefined ones come last."""
    return int(scores.nan_to_num(-torch.inf).argmax())
