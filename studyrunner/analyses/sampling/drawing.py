"""Choosing the windows that an analysis gets."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from studyrunner.analyses.sampling.folds import folds_of
from studyrunner.analyses.sampling.inputs import AnalysisInputs
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.errors import StepError
from studyrunner.systems.trajectories import Trajectories


def draw_windows(
    build: Callable[[np.ndarray, np.ndarray], Samples],
    data: Trajectories,
    length: int,
    count: int,
    subject: AnalysisInputs,
) -> Samples:
    """Up to `count` of the stretches of `length` steps in which some position counts."""
    rows, starts = data.runs(length)
    order, chosen = subject.rng("windows").permutation(len(rows)), np.zeros(0, int)
    for at in range(0, len(order), size := max(2 * count, 2000)):
        batch = order[at : at + size]
        tried = build(rows[batch], starts[batch])
        chosen = np.concatenate(
            [chosen, batch[(tried.complete & tried.passes(use_model=False)).any(1).numpy()]]
        )[:count]
        if len(chosen) == count:
            break
    if not len(chosen):
        where = tried.options.where
        raise StepError(
            "no sample passes the filter and has the neighbours that prev and next need",
            where.text if where else "",
        )
    if subject.replicate:
        present, owner = np.unique(rows[chosen], return_inverse=True)
        copies = subject.rng(f"replicate {subject.replicate}").multinomial(
            len(present), np.full(len(present), 1 / len(present))
        )
        chosen = np.repeat(chosen, copies[owner])
    chosen = chosen[np.argsort(folds_of(data)[rows[chosen]], kind="stable")]
    return build(rows[chosen], starts[chosen])
