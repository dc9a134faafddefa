"""A trained model, with what is derived from it once for all its analyses."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from studyrunner.analyses.sampling.activations import Activations
from studyrunner.analyses.statistics.linear_filter import LinearFilter, fit_linear_filter
from studyrunner.models.control import untrained
from studyrunner.models.network import Network
from studyrunner.systems.trajectories import Trajectories


@dataclass
class Trained:
    """What all analyses of one model share, so that its activations are gathered once."""

    network: Network
    train: Trajectories
    seed: int
    activations: Activations = field(default_factory=Activations)

    @functools.cached_property
    def untrained(self) -> Network:
        return untrained(self.network, self.train, self.seed)

    @functools.cached_property
    def linear_filter(self) -> LinearFilter:
        """The best fixed linear filter of the model's window, fitted on its training split."""
        return fit_linear_filter(self.train, self.network.model.context)

    @functools.cached_property
    def precise(self) -> Network:
        return self.network.precise()
