"""Adaptive integration of a batch, with a step size for each trajectory and an error test for each entry."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from studyrunner.systems.solvers import Derivative, DormandPrince

MAX_STEPS = 2000  # between two points
NEGLIGIBLE = 1e-80  # an entry that starts at 0 has no scale yet, so errors this small pass


class Stuck(Exception):
    """One trajectory cannot be continued."""

    def __init__(self, row: int, time: float, cause: str) -> None:
        self.row, self.time, self.cause = row, time, cause


def integrate(
    bind: Callable[[np.ndarray], Derivative], y: np.ndarray, start: np.ndarray, span: np.ndarray, count: int
) -> np.ndarray:
    """`y` after each of `count` spans, as (trajectory, span, entry). `bind(rows)` gives the derivative for
    those trajectories alone. Each runs at its own pace, so none waits for another's hard stretch."""
    solver = DormandPrince()
    y, elapsed, sizes, peak = y.copy(), np.zeros_like(span), span.copy(), np.abs(y)
    floor = np.maximum(NEGLIGIBLE * np.where((peak > 0) & (peak < 1), peak, 1), 1e-300)
    out = np.empty((len(span), count, len(y)))
    reached, tries, rows = np.zeros(len(span), int), np.zeros(len(span), int), np.arange(len(span))
    while len(rows):
        t = start[rows] + reached[rows] * span[rows] + elapsed[rows]
        # Equal steps to the next point waste less than a sliver at the end.
        left = span[rows] - elapsed[rows]
        h = left / np.ceil(left / sizes[rows])
        with np.errstate(all="ignore"):
            old = y.take(rows, 1)
            base = solver.tolerance * 1e-2 * peak.take(rows, 1) + floor.take(rows, 1)
            step = solver.step(bind(rows), t, old, h, base)
            error = solver.error(step, solver.tolerance * np.maximum(np.abs(old), np.abs(step.end)) + base)
            error = np.where(np.isfinite(error) & np.isfinite(step.end).all(0), error, np.inf)
            sizes[rows] = h * np.clip(0.9 * error ** (-1 / solver.error_order), 0.2, 10)
        tries[rows] += 1
        for stuck, cause in (
            (~np.isfinite(step.slope).all(0), "the derivative is not finite"),
            (sizes[rows] < 1e-14 * span[rows], "the state blows up or meets a singularity"),
            (
                tries[rows] > MAX_STEPS,
                f"the system is too stiff or abrupt for {MAX_STEPS} steps between points (try a smaller dt)",
            ),
        ):
            if stuck.any():
                raise Stuck(rows[stuck][0], t[stuck][0], cause)
        accepted = error <= 1
        moved = rows[accepted]
        y[:, moved] = step.end[:, accepted]
        elapsed[moved] += h[accepted]
        arrived = rows[accepted & (h == left)]
        out[arrived, reached[arrived]] = y[:, arrived].T
        reached[arrived] += 1
        elapsed[arrived], tries[arrived], peak[:, arrived] = 0, 0, 0
        np.maximum(peak, np.abs(y), out=peak)
        rows = rows[reached[rows] < count]
    return out
