"""How long a step must be before a trajectory is more than a straight line."""

from __future__ import annotations

import numpy as np

from studyrunner.systems.trajectories import Trajectories

CURVED = (
    0.01  # the share of the variance that a straight line must miss, for a model to have something to learn
)
STRIDES = [1, *(digit * 10**power for power in range(7) for digit in (2, 5, 10))]
FEWEST_STEPS = 10  # that the longest trajectory must keep


def advised_step(data: Trajectories) -> float | None:
    """The shortest round multiple of `dt` over which extrapolation along a line misses `CURVED` of the
    observed variance. None if `dt` itself does, or if the trajectories are too short for any."""
    obs, variance = data.series["obs"], np.square(data.summary[1])
    varies = variance > 0
    for stride in STRIDES:
        if data.lengths.max() < FEWEST_STEPS * stride or not varies.any():
            break
        rows, steps = data.runs(2 * stride + 1)
        at = data.offsets[rows] + steps
        missed = np.square(obs[at + 2 * stride] - 2 * obs[at + stride] + obs[at]).mean(0)
        if (missed[varies] / variance[varies]).mean() >= CURVED:
            dt = np.median(data.scope(rows, steps[:, None])["dt"])
            return float(stride * dt) if stride > 1 else None
    return None
