"""Training a group of models, with checkpoints, and storing and loading their weights."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from studyrunner.engine.groups import Member, stacks
from studyrunner.engine.store import Store
from studyrunner.errors import StepError
from studyrunner.models.network import Network
from studyrunner.models.training.learner import Learner
from studyrunner.models.training.trainer import Trainer, Windows, initial
from studyrunner.models.weights import from_arrays, to_arrays
from studyrunner.systems.trajectories import Trajectories

CHECKPOINT_SECONDS = 10


def _checkpoint(step: Member) -> str:
    return f"{step.key}.checkpoint"


def _publish(step: Member, store: Store, network: Network, curve: dict[str, list[float]] | None) -> None:
    meta = {"parameters": sum(p.numel() for p in network.parameters()), "curve": curve}
    store.save(step.key, meta, to_arrays(network))
    store.path(_checkpoint(step)).unlink(missing_ok=True)


def stored_network(step: Member, data: Trajectories, store: Store) -> Network:
    """The step's trained network, on the CPU."""
    return from_arrays(Network(step.model.spec, data, step.seed), store.arrays(step.key))


def train_group(
    group: Sequence[Member], data: Trajectories, store: Store
) -> Iterator[tuple[Member, StepError]]:
    """Train and store each model, and yield those that diverge."""
    networks = {step: initial(step.model.spec, data, step.seed) for step in group}
    if not group[0].model.spec.training:
        for step, network in networks.items():
            _publish(step, store, network, None)
        return
    learners = {step: Learner(network, step.seed) for step, network in networks.items()}
    steps = {learner: step for step, learner in learners.items()}
    windows = Windows(networks[group[0]], data, group[0].device)
    trainers = [
        Trainer([learners[step] if step else None for step in stack], windows) for stack in stacks(group)
    ]
    for trainer in trainers:
        for slot, learner in trainer.learners.items():
            if store.has(_checkpoint(steps[learner])):
                trainer.restore(slot, store.arrays(_checkpoint(steps[learner])))
        trainer.launch()
    saved = reported = time.monotonic()
    while trainers:
        if saving := (now := time.monotonic()) >= saved + CHECKPOINT_SECONDS:
            saved = now
        if now > reported + 0.5:
            shares = [1 if one.finished else one.done / one.training.steps for one in steps]
            store.report_progress(group[0].key, sum(shares) / len(shares))
            reported = now
        for trainer in trainers:
            for learner in trainer.collect():
                try:
                    _publish(steps[learner], store, learner.network, learner.finish())
                except StepError as error:
                    yield steps[learner], error
            for slot, learner in trainer.learners.items():
                if saving and not learner.finished:
                    store.save(_checkpoint(steps[learner]), {"step": learner.done}, trainer.snapshot(slot))
            if not trainer.finished:
                trainer.launch()
        trainers = [trainer for trainer in trainers if not trainer.finished]
    store.path(group[0].key, "progress").unlink(missing_ok=True)
