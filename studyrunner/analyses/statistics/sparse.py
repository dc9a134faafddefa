"""Sparse regression that outliers do not sway: the best subset of each size, under Cauchy weights.

The weights come from iteratively reweighted least squares (Holland and Welsch 1977).
"""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

EXHAUSTIVE = 3000  # subsets of one size; beyond that, the last best is grown and its members swapped
CAUCHY_WIDTH = 3.5  # median absolute residuals, which is 95% efficient under Gaussian noise


def _residuals(gram: np.ndarray, cross: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """Each subset's weighted sum of squared residuals, up to a constant."""
    blocks = gram[subsets[:, :, None], subsets[:, None, :]] + 1e-12 * np.eye(subsets.shape[1])
    return -(np.linalg.solve(blocks, cross[subsets][..., None])[..., 0] * cross[subsets]).sum(1)


def _best_subset(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, size: int, smaller: list[int]
) -> list[int]:
    weighted = x * weights[:, None]
    gram, count = weighted.T @ x, x.shape[1]
    lengths = np.sqrt(gram.diagonal()) + 1e-300
    gram, cross = gram / lengths / lengths[:, None], y @ weighted / lengths

    def best(candidates: np.ndarray) -> list[int]:
        return sorted(candidates[_residuals(gram, cross, candidates).argmin()].tolist())

    def grown(members: list[int], without: list[int]) -> np.ndarray:
        """The members with each other term in turn: (subset, member)."""
        others = np.delete(np.arange(count), without)
        return np.column_stack([np.tile(np.array(members, int), (len(others), 1)), others])

    if math.comb(count, size) <= EXHAUSTIVE:
        return best(_subsets(count, size))
    chosen = best(grown(smaller, smaller))
    for _ in range(2 * size):
        swaps = [grown([*chosen[:at], *chosen[at + 1 :]], chosen) for at in range(size)]
        chosen, before = best(np.vstack([chosen, *swaps])), chosen
        if chosen == before:
            break
    return chosen


@functools.lru_cache(32)
def _subsets(count: int, size: int) -> np.ndarray:
    return np.array(list(itertools.combinations(range(count), size)))


def _median(values: np.ndarray) -> np.ndarray:
    """`np.median` along the first axis, which is several times slower on the few thousand values of a fit."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _typical(values: np.ndarray) -> np.ndarray:
    """The median size along the first axis; the mean where most values are zero."""
    sizes = np.abs(values)
    median = _median(sizes)
    return median if median.all() else np.where(median > 0, median, sizes.mean(0) + 1e-300)


def _reweighted_fit(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients (term) and the rows' final weights (row), starting from these weights."""
    for _ in range(10):
        root = np.sqrt(weights)
        coefficients = np.linalg.lstsq(x * root[:, None], y * root)[0]
        residual = y - x @ coefficients
        weights = 1 / (1 + np.square(residual / (CAUCHY_WIDTH * _typical(residual))))
    return coefficients, weights


def sparse_fit(
    x: np.ndarray, y: np.ndarray, x_validation: np.ndarray, y_validation: np.ndarray, most: int, gain: float
) -> np.ndarray:
    """Coefficients (term), mostly zero, for terms x (row, term) and a target y (row). Their number is that
    with the least median error on the validation rows, where each term costs a factor of `gain`."""
    scale = _typical(x)
    x, x_validation = x / scale, x_validation / scale
    # Rows far out in any term start with little weight, or they alone would pick the subset.
    start = 1 / np.maximum(1, np.abs(x).max(1) / 10) ** 2
    # A network's rounding error.
    floor = 1e-6 * np.median(np.abs(y_validation - np.median(y_validation))) + 1e-300
    result, lowest = np.zeros(x.shape[1]), math.log(np.median(np.abs(y_validation)) + floor)
    subset: list[int] = []
    for size in range(1, min(most, x.shape[1]) + 1):
        weights, smaller = start, subset
        for _ in range(3):
            subset = _best_subset(x, y, weights, size, smaller)
            coefficients, weights = _reweighted_fit(x[:, subset], y, weights)
        error = np.median(np.abs(y_validation - x_validation[:, subset] @ coefficients))
        cost = math.log(error + floor) + size * math.log(gain)
        if cost < lowest:
            result, lowest = np.zeros(x.shape[1]), cost
            result[subset] = coefficients
    return result / scale
