"""What a worker does for a simulation, and reading back what steps stored."""

from __future__ import annotations

import functools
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
