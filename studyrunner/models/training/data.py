"""The training split as a network takes it."""

from __future__ import annotations

import torch
from torch import Tensor

from studyrunner.models.network import Network
from studyrunner.systems.trajectories import Trajectories


class TrainingData:
    """Every window of the training split, normalised and on the device. Windows are known by number."""

    def __init__(self, network: Network, train: Trajectories, device: str = "cpu") -> None:
        model = network.model
        self.device, self.context = device, model.context
        self.spread = train.summary[1]  # each feature's deviation, in the user's units
        supervised = 1 if model.last_only else model.context
        self.targets = supervised + model.horizon - 1
        length = model.context + model.steps_after(train.system)
        rows, steps = train.runs(length)
        self.starts = torch.from_numpy(train.offsets[rows] + steps).to(device)
        points = network.encode(torch.from_numpy(train.series["obs"])).to(device)
        self.views = points.unfold(0, length, 1).mT  # (start, time, feature)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, picks: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and the targets of the windows with these numbers: both (*picks.shape, time, feature)."""
        windows = self.views.index_select(0, self.starts.index_select(0, picks.flatten().to(self.device)))
        windows = windows.unflatten(0, picks.shape)
        return windows[..., : self.context, :], windows[..., -self.targets :, :]
