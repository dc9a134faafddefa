"""The three folds that keep fitting, choosing and scoring apart."""

from __future__ import annotations

import numpy as np

from studyrunner.systems.trajectories import Trajectories, stream

FIT, VALIDATION, TEST = range(3)  # the folds: a half, a quarter and a quarter of the trajectories
TOO_FEW = (
    "fitting, choosing and scoring need separate trajectories, and too few have samples. Use a larger split"
)


def folds_of(data: Trajectories) -> np.ndarray:
    """Each trajectory's fold."""
    return np.array([FIT, TEST, VALIDATION, FIT])[stream("folds").permutation(len(data)) % 4]
