"""The constants that take observations to the units that a network works in."""

from __future__ import annotations

import numpy as np

from studyrunner.errors import StepError
from studyrunner.spec.models import Constants, Model
from studyrunner.systems.trajectories import Trajectories


def normalisation(model: Model, train: Trajectories) -> dict[str, np.ndarray]:
    """For each feature: the `shift` and `scale` that normalise it, its `mean` in the user's units, and its
    bins' `low` end and `bin_width` in normalised ones. Saved weights hold them by these names."""
    mean, deviation, least, greatest = train.summary.copy()
    ones = np.ones(len(mean))
    shift = mean.copy() if model.normalise == "standard" else 0 * ones
    spread = np.hypot(deviation, mean - shift)
    scale = ones if model.normalise == "none" else np.where(spread > 1e-13 * np.abs(mean), spread, ones)
    if isinstance(model.normalise, Constants):
        shift, scale = (_for_each(values, len(mean), key) for key, values in model.normalise)
    span = (greatest - least) / scale
    low, bin_width = (least - shift) / scale, np.where(span > 0, span, 1e-9) / (model.bins or 1)
    return {"shift": shift, "scale": scale, "mean": mean, "low": low, "bin_width": bin_width}


def _for_each(values: list[float], features: int, key: str) -> np.ndarray:
    if len(values) not in (1, features):
        raise StepError(
            f"normalise.{key} has {len(values)} numbers. Give one, or one for each of the {features} features"
        )
    return np.broadcast_to(values, features).astype(float)
