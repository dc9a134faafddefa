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


class Integrator:
    """Remembers each trajectory's step size and magnitude from one interval to the next."""

    def __init__(self) -> None:
        self.sizes: np.ndarray | None = None
        self.peak: np.ndarray | float = 0.0

    def advance(
        self, bind: Callable[[np.ndarray], Derivative], y: np.ndarray, start: np.ndarray, span: np.ndarray
    ) -> np.ndarray:
        """`y` after `span`. `bind(rows)` gives the derivative for those trajectories alone."""
        y, left = y.copy(), span.copy()
        self.peak = peak = np.maximum(self.peak, np.abs(y))
        sizes = self.sizes = span.copy() if self.sizes is None else self.sizes
        rows = np.flatnonzero(left > 0)
        for _ in range(MAX_STEPS):
            if not len(rows):
                return y
            t, remaining = start[rows] + span[rows] - left[rows], left[rows]
            # Equal steps to the end of the interval waste less than a sliver at the end.
            h = remaining / np.ceil(remaining / sizes[rows])
            with np.errstate(all="ignore"):
                new, error, slope = _step(bind(rows), t, y[:, rows], h, peak[:, rows])
                sizes[rows] = h * np.clip(0.9 * error ** (-1 / 8), 0.2, 10)
            for index in np.flatnonzero(~np.isfinite(slope).all(0))[:1]:
                raise Stuck(rows[index], t[index], "the derivative is not finite")
            for index in np.flatnonzero((error > 1) & (h < 1e-14 * span[rows]))[:1]:
                raise Stuck(rows[index], t[index], "the state blows up or meets a singularity")
            accepted = error <= 1
            y[:, rows[accepted]] = new[:, accepted]
            left[rows[accepted]] -= h[accepted]
            rows = rows[left[rows] > 0]
        cause = (
            f"the system is too stiff or too abrupt for {MAX_STEPS} steps between points (try a smaller dt)"
        )
        raise Stuck(rows[0], start[rows[0]] + span[rows[0]] - left[rows[0]], cause)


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
