"""What one analysis of one model works from."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from studyrunner.analyses.sampling.trained import Trained
from studyrunner.models.network import Network
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.study import Variant
from studyrunner.systems.trajectories import Trajectories, stream


@dataclass
class AnalysisInputs:
    """`hypotheses` are those the analysis uses; `predictions` serve `predicted('name')`.

    In a `dry_run`, filters are tried but not applied, as a few trajectories may hold nothing that passes.
    A `replicate` above 0 resamples the trajectories, for a bootstrap.
    """

    trained: Trained
    splits: dict[str, Trajectories]
    hypotheses: list[Variant[Hypothesis]] = field(default_factory=list)
    predictions: dict[str, Hypothesis] = field(default_factory=dict)
    dry_run: bool = False
    replicate: int = 0

    @property
    def network(self) -> Network:
        return self.trained.network

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness that belongs to the analysis, and is the same for every model and seed."""
        return stream(self.trained.train.system.seed, purpose)
