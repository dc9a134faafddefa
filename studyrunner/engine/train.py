"""What a worker does for a crew of training steps."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from studyrunner.engine.graph import Train
from studyrunner.engine.groups import stacks
from studyrunner.engine.simulate import stored_trajectories
from studyrunner.engine.store import Store
from studyrunner.errors import StepError
from studyrunner.models.network import Network
from studyrunner.models.training.learner import Learner
from studyrunner.models.training.trainer import Trainer, Windows, initial
from studyrunner.models.weights import to_arrays

CHECKPOINT_SECONDS = 10


def _checkpoint(step: Train) -> str:
    return f"{step.key}.checkpoint"


def _publish(step: Train, store: Store, network: Network, curve: dict[str, list[float]] | None) -> None:
    meta = {"parameters": sum(p.numel() for p in network.parameters()), "curve": curve}
    store.save(step.key, meta, to_arrays(network))
    store.path(_checkpoint(step)).unlink(missing_ok=True)


def run_trainings(crew: Sequence[Train], store: Store) -> Iterator[tuple[Train, StepError]]:
    """Train and store each model, and yield those that diverge."""
    data = stored_trajectories(crew[0].data, store)
    networks = {step: initial(step.model.spec, data, step.seed) for step in crew}
    if not crew[0].model.spec.training:
        for step, network in networks.items():
            _publish(step, store, network, None)
        return
    learners = {step: Learner(network, step.seed) for step, network in networks.items()}
    steps = {learner: step for step, learner in learners.items()}
    windows = Windows(networks[crew[0]], data, crew[0].device)
    trainers = [
        Trainer([learners[step] if step else None for step in stack], windows) for stack in stacks(crew)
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
            store.report_progress(crew[0].key, sum(shares) / len(shares))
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
    store.path(crew[0].key, "progress").unlink(missing_ok=True)
