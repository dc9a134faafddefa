"""Ridge regression and CCA for every position at once, from second moments gathered fold by fold.

Moments take the same memory for any number of samples. A fit uses the first fold, chooses its ridge
strength on the second and is scored on the third.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

STRENGTHS = (1e-10, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 1e3)  # on standardised features
# Random networks hold almost any smooth function of a few inputs, but faintly. A probe held to these
# strengths reads only what is there at a size that later layers could use.
STRONG_RIDGE = STRENGTHS[5:]
CONSTANT = 1e-8  # a deviation below this share of the mean is no variation
FEWEST = 3  # samples in each fold, for a position to count


@dataclass
class Moments:
    """Sums over samples, (fold, position, ...), taken about `x0` and `y0` so that offsets do not cancel.

    The columns of y come in blocks of `degree`: one target's powers. `yy` holds only those blocks.
    """

    n: Tensor
    x: Tensor
    y: Tensor
    xx: Tensor
    xy: Tensor
    yy: Tensor
    x0: Tensor
    y0: Tensor

    def using(self, columns: Sequence[int]) -> Moments:
        """With only these columns of x."""
        at = list(columns)
        return replace(
            self, x=self.x[..., at], xx=self.xx[:, :, at][..., at], xy=self.xy[:, :, at], x0=self.x0[:, at]
        )


class MomentAccumulator:
    def __init__(self, degree: int = 1) -> None:
        self.degree = degree
        self.moments: Moments

    def add(self, fold: int, x: Tensor, y: Tensor, mask: Tensor) -> None:
        """x and y are (sample, position, column); the mask is (sample, position)."""
        if not hasattr(self, "moments"):
            positions, w, k, d = mask.shape[1], x.shape[2], y.shape[2], self.degree
            sums = (
                torch.zeros(3, positions, *s, dtype=torch.float64)
                for s in ((), (w,), (k,), (w, w), (w, k), (k // d, d, d))
            )
            self.moments = Moments(*sums, x.mean(0).double(), y.mean(0).double())  # type: ignore[call-arg]
        m, everywhere = self.moments, bool(mask.all())
        x, y = (
            _centred(value, origin, None if everywhere else mask) for value, origin in ((x, m.x0), (y, m.y0))
        )
        m.n[fold] += mask.sum(0)
        m.x[fold] += x.sum(1)
        m.y[fold] += y.sum(1)
        m.xx[fold].baddbmm_(x.mT, x)
        m.xy[fold].baddbmm_(x.mT, y)
        if self.degree == 1:
            m.yy[fold] += y.square_().sum(1)[..., None, None]
        else:
            blocks = y.unflatten(2, (-1, self.degree))
            m.yy[fold] += torch.einsum("tnka,tnkb->tkab", blocks, blocks)


def _centred(value: Tensor, origin: Tensor, mask: Tensor | None) -> Tensor:
    value = (
        value.transpose(0, 1)
        .to(torch.float64, memory_format=torch.contiguous_format, copy=True)
        .sub_(origin[:, None])
    )
    return value if mask is None else value.mul_(mask.T[..., None])


@dataclass(frozen=True)
class Fit:
    """`residual` and `total` are sums of squares (choose or score, position, target), NaN where the
    target is constant or has too few samples."""

    weights: Tensor
    x_mean: Tensor
    y_mean: Tensor
    residual: Tensor
    total: Tensor

    @property
    def r2(self) -> Tensor:
        return 1 - self.residual / self.total

    @property
    def explained(self) -> Tensor:
        """The share of all targets' summed variance, (choose or score, position)."""
        return 1 - self.residual.nansum(-1) / self.total.nansum(-1)

    def split(self, widths: list[int]) -> list[Fit]:
        """One fit for each run of targets."""
        parts = (part.split(widths, -1) for part in (self.weights, self.y_mean, self.residual, self.total))
        return [Fit(weights, self.x_mean, *rest) for weights, *rest in zip(*parts, strict=True)]

    def __call__(self, x: Tensor) -> Tensor:
        return torch.einsum("ntw,twk->ntk", x - self.x_mean, self.weights) + self.y_mean


def fit(moments: Moments, in_sample: float | None = None, among: Sequence[float] = STRENGTHS) -> Fit:
    """With `in_sample`, all folds are pooled and scored in sample, at that strength on the raw features.
    Otherwise the strength is the best `among` those given.

    Above degree 1, each target is the mix of its powers that the features predict best (the first
    canonical pair), chosen on the fitting fold.
    """
    pooled = in_sample is not None
    sums = [moments.n, moments.x, moments.y, moments.xx, moments.xy, moments.yy]
    n, x, y, xx, xy, yy = (part.sum(0).expand_as(part) if pooled else part for part in sums)
    degree, count = yy.shape[-1], n.clamp(min=1)[..., None]
    # Second moments about the fitting fold's means, which is where the intercept puts them.
    own_x, own_y = x / count, y / count
    dx, dy = own_x - own_x[0], own_y - own_y[0]
    blocks, shifts = own_y.unflatten(2, (-1, degree)), dy.unflatten(2, (-1, degree))
    xx = xx / count[..., None] - _outer(own_x, own_x) + _outer(dx, dx)
    xy = xy / count[..., None] - _outer(own_x, own_y) + _outer(dx, dy)
    spread = yy / count[..., None, None] - _outer(blocks, blocks)
    yy = spread + _outer(shifts, shifts)

    x_mean, y_mean = moments.x0 + own_x[0], moments.y0 + own_y[0]
    variance = xx[0].diagonal(dim1=1, dim2=2)
    varies = variance > (CONSTANT * x_mean).square() + 1e-14 * own_x[0].square()
    unit = varies * (1.0 if in_sample else variance.clamp(min=1e-300).rsqrt())
    values, vectors = torch.linalg.eigh((xx[0] * _outer(unit, unit)).nan_to_num(0, 0, 0))
    basis = unit[..., None] * vectors
    strengths = torch.tensor(STRENGTHS[:1] if pooled else among, dtype=torch.float64)[:, None, None]
    strengths = in_sample / count[:1] if in_sample else strengths
    shrink = 1 / (values.clamp(min=0) + strengths)  # (strength, position, direction)
    xx, xy = basis.mT @ xx @ basis, (basis.mT @ xy).unflatten(3, (-1, degree))

    varied = spread[..., 0, 0] > (CONSTANT * y_mean[:, ::degree]).square() + 1e-14 * blocks[..., 0].square()
    usable = varied.all(0) & (n >= FEWEST).all(0)[:, None]
    if degree == 1:
        cross, yy, spread = xy[None, ..., 0], yy[None, ..., 0, 0], spread[None, ..., 0, 0]
    else:
        mix = _canonical(xy[0], spread[0], shrink)
        cross = torch.einsum("ftwkd,atkd->aftwk", xy, mix)
        yy, spread = (torch.einsum("ftkde,atkd,atke->aftk", part, mix, mix) for part in (yy, spread))
    weights = shrink[..., None] * cross[:, 0]  # (strength, position, direction, target)
    residual = torch.stack(
        [yy[:, f] + (weights * (xx[f] @ weights - 2 * cross[:, f])).sum(2) for f in (1, 2)], 1
    )
    total = spread[:, 1:].expand_as(residual)
    best = (residual[:, 0] / total[:, 0]).nan_to_num(torch.inf).argmin(0)[None, None]
    residual, total = (
        torch.where(usable, part.take_along_dim(best, 0)[0], torch.nan) for part in (residual, total)
    )
    return Fit(
        basis @ weights.take_along_dim(best.transpose(1, 2), 0)[0],
        x_mean,
        y_mean,
        residual.clamp(min=0),
        total,
    )


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return a[..., :, None] * b[..., None, :]


def _canonical(xy: Tensor, spread: Tensor, shrink: Tensor) -> Tensor:
    """The mix a of each target's powers that maximises aᵀ Σyx (Σxx + λ)⁻¹ Σxy a / aᵀ Σyy a."""
    values, vectors = torch.linalg.eigh(spread.nan_to_num(0, 0, 0))
    whiten = (
        vectors
        * torch.where(values > 1e-10 * values[..., -1:], values.clamp(min=1e-300).rsqrt(), 0)[..., None, :]
    )
    white = torch.einsum("twkd,tkde->twke", xy, whiten)
    predictable = torch.einsum("atw,twkde->atkde", shrink, _outer(white, white))
    return (whiten @ torch.linalg.eigh(predictable.nan_to_num(0, 0, 0)).eigenvectors[..., -1:])[..., 0]


def best(scores: Tensor) -> int:
    """The index of the highest score; undefined ones come last."""
    return int(scores.nan_to_num(-torch.inf).argmax())
