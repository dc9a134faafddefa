"""The recent past of each trajectory, which an equation with `delay` reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# A quintic in the fraction of a step, from its values and then its slopes at the start, the middle and the end.
_FRACTIONS, _DEGREES = np.array([[0], [0.5], [1]]), np.arange(6)
_TO_POWERS = np.linalg.inv(
    np.vstack([_FRACTIONS**_DEGREES, _DEGREES * _FRACTIONS ** np.maximum(_DEGREES - 1, 0)])
)


class History:
    """One polynomial for each step taken, in a ring that holds what the `longest` delay can still reach.

    Before the start `t`, the state is `y` (entry, trajectory).
    """

    def __init__(self, t: np.ndarray, y: np.ndarray, longest: np.ndarray) -> None:
        self.longest, self.counts = longest, np.ones(len(t), int)
        self.starts, self.lengths = (t - longest)[None], longest[None].copy()  # (place, trajectory)
        self.powers = np.zeros((1, len(t), len(_DEGREES), len(y)))
        self.powers[0, :, 0] = y.T

    def __call__(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The state (entry, trajectory) of those trajectories at the earlier times `t`."""
        place = self._step_at(rows, t.real) % len(self.starts)
        s, powers = (t - self.starts[place, rows]) / self.lengths[place, rows], self.powers[place, rows].T
        y = powers[:, -1]
        for degree in reversed(_DEGREES[:-1]):
            y = y * s + powers[:, degree]
        return y

    def _step_at(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The number of the last step that starts by `t`, found by bisection."""
        capacity, counts = len(self.starts), self.counts[rows]
        step, stride = np.maximum(counts - capacity, 0), capacity // 2
        while stride:
            later = np.minimum(step + stride, counts - 1)
            step = np.where(self.starts[later % capacity, rows] <= t, later, step)
            stride //= 2
        return step

    def reach(self, rows: np.ndarray, t: np.ndarray, margin: np.ndarray) -> np.ndarray:
        """How far past `t` one step may read: to the end of the next recorded step, so that it misses nothing
        that the solver once had to resolve. A step that ends within `margin` of `t` counts as over."""
        place = np.minimum(self._step_at(rows, t + margin) + 1, self.counts[rows] - 1) % len(self.starts)
        return self.starts[place, rows] + self.lengths[place, rows] - t

    def record(
        self,
        rows: np.ndarray,
        t: np.ndarray,
        h: np.ndarray,
        states: Sequence[np.ndarray],
        slopes: Sequence[np.ndarray],
    ) -> None:
        """Add a step, by its states and slopes (entry, trajectory) at `t`, `t + h/2` and `t + h`."""
        capacity, counts = len(self.starts), self.counts[rows]
        oldest = counts % capacity
        ends = self.starts[oldest, rows] + self.lengths[oldest, rows]
        if ((counts >= capacity) & (ends >= t - self.longest[rows])).any():
            self._grow()
        known = np.stack([*(state - states[0] for state in states), *(h * slope for slope in slopes)])
        powers = np.tensordot(_TO_POWERS, known, 1)
        powers[0] = states[0]
        place = counts % len(self.starts)
        self.starts[place, rows], self.lengths[place, rows] = t, h
        self.powers[place, rows] = powers.transpose(2, 0, 1)
        self.counts[rows] += 1

    def _grow(self) -> None:
        """Double the ring. A second copy puts each step at its new place; the other places become the oldest."""
        capacity = len(self.starts)
        self.starts, self.lengths, self.powers = (
            np.concatenate([ring, ring]) for ring in (self.starts, self.lengths, self.powers)
        )
        vacant = (self.counts + np.arange(capacity)[:, None]) % (2 * capacity)
        np.put_along_axis(self.starts, vacant, -np.inf, 0)
