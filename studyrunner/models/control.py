"""The untrained network that analyses compare a model with."""

from __future__ import annotations

import torch

from studyrunner.models.network import Network
from studyrunner.systems.trajectories import Trajectories, stream


def untrained(network: Network, train: Trajectories, seed: int) -> Network:
    """The same architecture and normalisation with fresh random weights, as a control."""
    twin = Network(network.model, train, seed, "untrained control")
    twin.load_state_dict(dict(network.named_buffers(recurse=False)), strict=False)
    other = Network(network.model, train, seed, "second control") if network.model.fixed else None
    for fresh, again in zip(twin.parameters(), other.parameters() if other else (), strict=False):
        # Weights that no seed changes were loaded by the user's own code: shuffle them.
        if torch.equal(fresh, again):
            fresh.data = fresh.data.flatten()[stream(seed, "shuffle").permutation(fresh.numel())].view_as(
                fresh
            )
    twin.core.to(network.device)
    return twin
