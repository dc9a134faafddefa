"""Which data each of a study's seeds draws afresh."""

from __future__ import annotations

from studyrunner.spec.systems import System


def is_redrawn(system: System, split: str) -> bool:
    """Whether each seed gets its own trajectories. Recordings cannot be redrawn, and `train` is shared."""
    return not system.data and split != "train"


def data_seed(system: System, seed: int) -> int:
    """The seed of a study's seed's own draws. They all differ, and seed 1 uses the system's as it is."""
    return system.seed + ((seed ^ 1) << 64)
