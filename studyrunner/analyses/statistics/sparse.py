"""Sparse regression that outliers do not sway: the best subset of each size, under Cauchy weights.

The weights come from iteratively reweighted least squares (Holland and Welsch 1977).
"""

from __future__ import annotations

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
    scaled = x * np.sqrt(weights)[:, None]
    scaled /= np.linalg.norm(scaled, axis=0) + 1e-300
    gram, cross, everyone = scaled.T @ scaled, scaled.T @ (y * np.sqrt(weights)), range(x.shape[1])

    def best(candidates: list[list[int]]) -> list[int]:
        return sorted(candidates[int(_residuals(gram, cross, np.array(candidates)).argmin())])

    if math.comb(x.shape[1], size) <= EXHAUSTIVE:
        return best(list(map(list, itertools.combinations(everyone, size))))
    chosen = best([[*smaller, new] for new in everyone if new not in smaller])
    for _ in range(2 * size):
        swaps = [
            [*chosen[:at], *chosen[at + 1 :], new]
            for at in range(size)
            for new in everyone
            if new not in chosen
        ]
        chosen, before = best([chosen, *swaps]), chosen
        if chosen == before:
            break
    return chosen


def _typical(values: np.ndarray) -> np.ndarray:
    """The median size along the first axis; the mean where most values are zero."""
    median = np.median(np.abs(values), axis=0)
    return np.where(median > 0, median, np.abs(values).mean(0) + 1e-300)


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
