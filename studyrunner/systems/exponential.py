"""The exponential of a matrix whose entries may differ by many orders of magnitude."""

from __future__ import annotations

import numpy as np

from studyrunner.expr.functions import expm

_TERMS = 6  # enough for rounding error at a norm of 2^-8


def transition(matrices: np.ndarray) -> np.ndarray:
    """exp of each of `matrices` (..., n, n), accurate in every entry at that entry's own scale.

    SciPy's is accurate relative to the largest entry, so a fast or large part of a system can swamp the rest. It
    is kept where a series confirms it, as it alone gives a strong decay such as exp(-50) to all its digits.
    """
    with np.errstate(all="ignore"):
        library = expm(np, matrices)
        series, scale = _series(matrices)
        confirmed = (np.abs(library - series) <= 1e-9 * scale).all((-2, -1), keepdims=True)
    return np.where(confirmed, library, series)


def _series(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exponential by scaling and squaring, and the largest magnitude of each entry on the way there.

    It only multiplies and adds, so a change of units changes nothing but the number of squarings. It works on
    exp(A) - I, in which a slow mode is not rounded away however many squarings a fast one needs.
    """
    identity = np.eye(matrices.shape[-1])
    norm = np.abs(np.nan_to_num(matrices, posinf=0, neginf=0)).sum(-1).max()
    squarings = max(0, int(np.frexp(norm)[1])) + 8
    small = np.ldexp(matrices, -squarings)
    change = np.zeros_like(small)
    for term in range(_TERMS, 0, -1):
        change = small @ (identity + change) / term
    scale = np.abs(change)
    for _ in range(squarings):
        change = 2 * change + change @ change
        scale = np.maximum(scale, np.abs(change))
    return identity + change, identity + scale
