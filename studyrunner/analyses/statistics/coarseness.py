"""How long a step must be before a trajectory is more than a straight line."""

from __future__ import annotations

import numpy as np

from studyrunner.systems.trajectories import Trajectories

# The share of the variance that a straight line must miss, for a model to have something to learn.
CURVED = 0.01
STRIDES = [1, *(digit * 10**power for power in range(7) for digit in (2, 5, 10))]
FEWEST_STEPS = 10  # that the longest trajectory must keep


def advised_step(data: Trajectories) -> float | None:
    """The shortest round multiple of `dt` over which extrapolation along a line misses `CURVED` of the
    observed variance. None if `dt` itself does, if the trajectories are too short for any, or if they
    are not smooth: a random walk is no more curved at a longer step."""
    obs, variance = data.series["obs"], np.square(data.summary[1])
    varies = variance > 0
    for stride in STRIDES:
        if data.lengths.max() < FEWEST_STEPS * stride or not varies.any():
            break
        rows, steps = data.runs(2 * stride + 1)
        at = data.offsets[rows] + steps
        by_line, by_repeating = (
            (np.square(error).mean(0)[varies] / variance[varies]).mean()
            for error in (obs[at + 2 * stride] - 2 * obs[at + stride] + obs[at], obs[at + stride] - obs[at])
        )
        if by_line >= CURVED:
            dt = np.median(data.scope(rows, steps[:, None])["dt"])
            return float(stride * dt) if stride > 1 and by_line < by_repeating else None
    return None
