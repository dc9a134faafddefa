"""The dry run of a split: simulate a few trajectories, and estimate what all of them will take."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from studyrunner.engine.estimates import NO_USAGE, Usage, extrapolated, measured, refuse_if_too_large
from studyrunner.engine.step import Cost
from studyrunner.systems.trajectories import Trajectories

TRAJECTORIES = 48  # that stand in for a split
SLIGHT_SECONDS = 0.2  # a split that cannot take longer is not timed again
APART = 10  # a second timing has at most so many times the trajectories of the first
MOST_BYTES = 30e6  # and they hold at most so much
STORED_BYTES_A_SECOND = 400e6
IDLE_BYTES = 100e6  # Python with NumPy


def ratio(data: Trajectories) -> float:
    """How many times more trajectories the split has than this stand-in for it."""
    return 1 if data.system.data else (data.system.splits[data.split].trajectories or len(data)) / len(data)


def real_bytes(data: Trajectories) -> float:
    """The size of the split that `data` stands in for."""
    return ratio(data) * sum(array.nbytes for array in data.arrays().values())


def few_trajectories(simulate: Callable[[int], Trajectories]) -> tuple[Trajectories, Callable[[], Cost]]:
    """A stand-in for the split of which `simulate(most)` gives some, and the way to the cost of all of it."""
    data, usage = measured(functools.partial(simulate, TRAJECTORIES), TRAJECTORIES, TRAJECTORIES)
    scope = data.scope(np.zeros(1, int), np.zeros((1, 1), int))
    for name in data.system.definitions():
        scope[name]  # also those that only analyses would evaluate
    return data, functools.partial(_cost, simulate, data, usage)


def _cost(simulate: Callable[[int], Trajectories], data: Trajectories, usage: Usage) -> Cost:
    real, small, large = usage.count * ratio(data), NO_USAGE, usage
    more = int(min(APART * usage.count, real, real * MOST_BYTES / real_bytes(data)))
    # A small batch is mostly overhead, so time grows far more slowly than the count.
    if usage.seconds * ratio(data) > SLIGHT_SECONDS and ratio(data) > 1:
        other = more if more >= 2 * usage.count else usage.count // 4
        again = measured(functools.partial(simulate, other), other, other)[1]
        small, large = sorted((usage, again), key=lambda one: one.count)
    cost = extrapolated(small, large, real)
    needed = IDLE_BYTES + max(cost.bytes, real_bytes(data))
    refuse_if_too_large(f"the split {data.split}", needed, "Give it fewer trajectories or steps")
    return Cost(cost.seconds + real_bytes(data) / STORED_BYTES_A_SECOND, needed)
