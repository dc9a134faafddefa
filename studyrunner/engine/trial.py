"""Trying every kind of step on a few trajectories, so that faults show before anything is trained."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from studyrunner.engine.graph import Analyse, Simulate, Step, Train
from studyrunner.engine.simulate import trajectories
from studyrunner.engine.worker import explain, load_torch
from studyrunner.errors import StepError
from studyrunner.results.runs import grouped
from studyrunner.spec.reading.document import Keys
from studyrunner.systems.trajectories import Trajectories

TRAJECTORIES = 48
BASE_BYTES = 350e6  # Python with torch


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: float


@dataclass
class DryRun:
    costs: dict[str, Cost] = field(default_factory=dict)  # by step key
    faults: list[tuple[Keys, StepError]] = field(default_factory=list)


def size(step: Train) -> float:
    """Proportional to the time that it takes, among models of one architecture."""
    model = step.model.spec
    return (
        model.architecture.size(model.context)
        * model.context
        * model.batch
        * (model.training.steps if model.training else 0)
    )


def _trained(step: Step) -> Train | None:
    return step.trained if isinstance(step, Analyse) else step if isinstance(step, Train) else None


def _kin(step: Step) -> tuple[object, ...]:
    """Steps of one kin differ only in their seed or in numbers that their model sweeps."""
    if (train := _trained(step)) is None:
        return (step.key,)
    words = tuple(value for value in train.model.coordinates.values() if isinstance(value, str))
    return train.model.name, words, step.analysis.label if isinstance(step, Analyse) else None


def _owner(step: Step) -> str:
    return train.model.label if (train := _trained(step)) else step.key


def trials(pending: Sequence[Step]) -> list[list[Step]]:
    """The steps to try, in groups that share a model: of each kin, those of its smallest and largest model."""
    chosen: list[Step] = [step for step in pending if isinstance(step, Simulate)]
    for kin in grouped((step for step in pending if _trained(step)), _kin):
        sizes = [size(train) for step in kin if (train := _trained(step))]
        chosen += [kin[index] for index in {int(np.argmin(sizes)), int(np.argmax(sizes))}]
    return grouped(chosen, _owner)


def spread_costs(pending: Sequence[Step], measured: dict[str, Cost]) -> dict[str, Cost]:
    """A cost for every step, interpolated by size between the ones of its kin that were tried."""
    costs: dict[str, Cost] = {}
    for kin in grouped(pending, _kin):
        sizes = {step.key: size(train) if (train := _trained(step)) else 0 for step in kin}
        known = sorted(
            (sizes[key], measured[key].seconds, measured[key].bytes) for key in sizes.keys() & measured.keys()
        )
        at, seconds, memory = np.array(known or [(0, 0.1, BASE_BYTES)]).T
        costs |= {
            key: Cost(float(np.interp(x, at, seconds)), float(np.interp(x, at, memory)))
            for key, x in sizes.items()
        }
    return costs


def attempt(steps: Sequence[Step]) -> DryRun:
    """Run in a worker: one of `trials`' groups."""
    outcome = DryRun()
    where: Keys = ()
    made: dict[str, Trajectories] = {}

    def data(step: Simulate) -> Trajectories:
        nonlocal where
        outer, where = where, ("systems", step.part)
        if step.key not in made:
            began = time.perf_counter()
            made[step.key] = small = trajectories(step, TRAJECTORIES)
            scope = small.scope(np.zeros(1, int), np.zeros((1, 1), int))
            for name in step.system.definitions():
                scope[name]  # also those that only analyses would evaluate
            more = (step.system.splits[step.split].trajectories or len(small)) / len(small)
            held = sum(array.nbytes for array in small.arrays().values())
            # A small batch is mostly overhead, so time grows far more slowly than the count.
            outcome.costs[step.key] = Cost(
                (time.perf_counter() - began) * max(1, more / 60), 100e6 + 4 * held * more
            )
        where = outer
        return made[step.key]

    try:
        if (train := _trained(steps[0])) is None:
            assert isinstance(steps[0], Simulate)
            data(steps[0])
            return outcome
        load_torch(train.device)
        from studyrunner.engine import rehearse

        where = ("models", train.model.name)
        trained, cost = rehearse.model(train, data(train.data))
        outcome.costs[train.key] = cost
        for step in (step for step in steps if isinstance(step, Analyse)):
            splits = {name: data(split) for name, split in step.splits.items()}
            try:
                outcome.costs[step.key] = rehearse.analysis(step, trained, splits)
            except Exception as error:
                outcome.faults.append((("analyses", step.analysis.name), explain(error)))
    except Exception as error:
        outcome.faults.append((where, explain(error)))
    return outcome
