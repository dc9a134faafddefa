"""Dormand and Prince's eighth-order method on a batch, with a step size and error test for each trajectory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

TOLERANCE = 1e-11  # relative, for each step
MAX_STEPS = 2000  # between two points
Derivative = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (t, y) -> dy/dt, with y as (entry, trajectory)


class Stuck(Exception):
    """One trajectory cannot be continued."""

    def __init__(self, row: int, time: float, cause: str) -> None:
        self.row, self.time, self.cause = row, time, cause


def integrate(
    bind: Callable[[np.ndarray], Derivative], y: np.ndarray, start: np.ndarray, span: np.ndarray, count: int
) -> np.ndarray:
    """`y` after each of `count` spans, as (trajectory, span, entry). `bind(rows)` gives the derivative for
    those trajectories alone. Each runs at its own pace, so none waits for another's hard stretch."""
    y, left, sizes, peak = y.copy(), span.copy(), span.copy(), np.abs(y)
    out = np.empty((len(span), count, len(y)))
    reached, tries, rows = np.zeros(len(span), int), np.zeros(len(span), int), np.arange(len(span))
    while len(rows):
        t = start[rows] + (reached[rows] + 1) * span[rows] - left[rows]
        # Equal steps to the next point waste less than a sliver at the end.
        h = left[rows] / np.ceil(left[rows] / sizes[rows])
        with np.errstate(all="ignore"):
            new, error, slope = _step(bind(rows), t, y.take(rows, 1), h, peak.take(rows, 1))
            sizes[rows] = h * np.clip(0.9 * error ** (-1 / 8), 0.2, 10)
        tries[rows] += 1
        for stuck, cause in (
            (~np.isfinite(slope).all(0), "the derivative is not finite"),
            (sizes[rows] < 1e-14 * span[rows], "the state blows up or meets a singularity"),
            (
                tries[rows] > MAX_STEPS,
                f"the system is too stiff or abrupt for {MAX_STEPS} steps between points (try a smaller dt)",
            ),
        ):
            if stuck.any():
                raise Stuck(rows[stuck][0], t[stuck][0], cause)
        moved = rows[error <= 1]
        y[:, moved] = new[:, error <= 1]
        left[moved] -= h[error <= 1]
        arrived = moved[left[moved] <= 0]
        out[arrived, reached[arrived]] = y[:, arrived].T
        reached[arrived] += 1
        left[arrived], tries[arrived] = span[arrived], 0
        np.maximum(peak, np.abs(y), out=peak)
        rows = rows[reached[rows] < count]
    return out


def _step(
    derivative: Derivative, t: np.ndarray, y: np.ndarray, h: np.ndarray, peak: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new state, its error in units of the tolerance, and the slope at the start."""
    from scipy.integrate import DOP853 as method

    slopes = np.empty((method.n_stages, *y.shape))

    def blend(weights: np.ndarray) -> np.ndarray:
        return (weights @ slopes[: len(weights)].reshape(len(weights), y.size)).reshape(y.shape)

    for stage in range(method.n_stages):
        slopes[stage] = derivative(t + method.C[stage] * h, y + h * blend(method.A[stage, :stage]))
    new = y + h * blend(method.B)
    size = np.maximum(np.abs(y), np.abs(new))
    # Relative to each entry's own magnitude, so units do not matter, and never below rounding error.
    scale = TOLERANCE * (size + 1e-2 * peak) + 1e-16 * size.max(0) + 1e-300
    fifth, third = (np.square(blend(weights[:-1]) / scale).max(0) for weights in (method.E5, method.E3))
    error = h * fifth / np.sqrt(fifth + 0.01 * third + 1e-300)
    return new, np.where(np.isfinite(error) & np.isfinite(new).all(0), error, np.inf), slopes[0]
