"""What a worker does for a simulation or a training step."""

from __future__ import annotations

import functools
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from studyrunner.engine.graph import Simulate, Train
from studyrunner.engine.store import Store
from studyrunner.systems.simulate import simulate
from studyrunner.systems.trajectories import Trajectories

if TYPE_CHECKING:
    from studyrunner.models.network import Network

CHECKPOINT_SECONDS = 10
PREVIEW = (5, 400)  # trajectories and steps for the report


def trajectories(step: Simulate, most: int | None = None) -> Trajectories:
    """Simulate or read the split. `most` limits how many are simulated."""
    if step.system.data:
        from studyrunner.systems.recordings import recorded  # imports pandas

        data = recorded(step.part, step.pruned, step.split, step.columns, step.context)
    else:
        count = step.system.splits[step.split].trajectories
        data = simulate(step.part, step.pruned, step.split, min(filter(None, (count, most))))
    return replace(data, system=step.system)


def run_simulation(step: Simulate, store: Store) -> None:
    data = trajectories(step)
    preview = []
    for row in range(min(len(data), PREVIEW[0])):
        steps = np.arange(-data.margin[0], min(data.lengths[row] - data.margin[1], PREVIEW[1]))
        scope = data.scope(np.array([row]), steps[None])
        preview.append(
            {
                "t": np.broadcast_to(scope["t"], (1, len(steps)))[0].tolist(),
                "obs": scope["obs"][0, :, :4].T.tolist(),
            }
        )
    meta = {
        "count": len(data),
        "points": int(data.lengths.sum()),
        "features": data.features,
        "preview": preview,
    }
    store.save(step.key, meta, data.arrays())


@functools.lru_cache(maxsize=4)
def _arrays(root: Path, key: str) -> dict[str, np.ndarray]:
    return Store(root).arrays(key)


def stored_trajectories(step: Simulate, store: Store) -> Trajectories:
    return Trajectories.from_arrays(step.system, step.split, _arrays(store.root, step.key))


def stored_network(step: Train, store: Store) -> Network:
    from studyrunner.models.network import Network
    from studyrunner.models.weights import from_arrays

    network = Network(step.model.spec, stored_trajectories(step.data, store), step.seed)
    return from_arrays(network, store.arrays(step.key))


def run_training(step: Train, store: Store) -> None:
    from studyrunner.models.training import Trainer, flushing_denormals, initial
    from studyrunner.models.weights import to_arrays

    data, training = stored_trajectories(step.data, store), step.model.spec.training
    network, curve, checkpoint = initial(step.model.spec, data, step.seed), None, f"{step.key}.checkpoint"
    if training:
        trainer = Trainer(network, data, step.seed, step.device)
        if store.has(checkpoint):
            trainer.restore(store.arrays(checkpoint))
        saved = reported = time.monotonic()
        with flushing_denormals():
            while not trainer.finished:
                trainer.step()
                if (now := time.monotonic()) > reported + 0.5:
                    store.report_progress(step.key, trainer.done / training.steps)
                    reported = now
                if now > saved + CHECKPOINT_SECONDS:
                    store.save(checkpoint, {"step": trainer.done}, trainer.snapshot())
                    saved = now
        curve = trainer.finish()
    store.save(
        step.key,
        {"parameters": sum(p.numel() for p in network.parameters()), "curve": curve},
        to_arrays(network),
    )
    for path in (store.path(checkpoint), store.path(step.key, "progress")):
        path.unlink(missing_ok=True)
